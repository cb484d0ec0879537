import math
from bisect import bisect_left, bisect_right
from itertools import accumulate

import numpy as np
import pytest

from monitor.tally import Runs

LENGTHS = [[], [0], [0, 0], [1], [300], [0, 3, 0, 0, 1, 2, 700, 8, 9, 0, 129, 64, 0], [4, 4, 5]]
VALUES = {
    "counts": lambda rng, size: rng.integers(0, 5, size).astype(float),
    "fractions": lambda rng, size: rng.lognormal(0, 5, size),
    "signed": lambda rng, size: rng.normal(size=size),
    "huge counts": lambda rng, size: rng.integers(0, 2**52, size).astype(float),
    "huge debts": lambda rng, size: -rng.integers(0, 2**52, size).astype(float),
}


@pytest.fixture(params=LENGTHS, ids=str)
def runs(request):
    return Runs(np.repeat(np.arange(len(request.param)), request.param), len(request.param))


@pytest.fixture(params=VALUES)
def values(request, runs):
    return VALUES[request.param](np.random.default_rng(1), len(runs.group))


def apart(runs, values):
    return [values[runs.group == group].tolist() for group in range(runs.size)]


def test_a_sum_is_the_groups_own_to_the_bit(runs, values):
    groups, found = apart(runs, values), runs.sum(values).tolist()
    assert found == pytest.approx(list(map(math.fsum, groups)), rel=1e-13)
    assert found == [Runs(np.zeros(len(own), int), 1).sum(np.array(own))[0] for own in groups]


def test_running_and_remaining_go_term_by_term(runs, values):
    groups = apart(runs, values)
    assert apart(runs, runs.running(values)) == [list(accumulate(own)) for own in groups]
    assert apart(runs, runs.remaining(values)) == [list(accumulate(own[::-1]))[::-1] for own in groups]
    greatest = [list(accumulate(own[::-1], max))[::-1] for own in groups]
    assert apart(runs, runs.remaining(values, np.maximum)) == greatest


def test_rows_of_values_are_each_on_their_own(runs, values):
    rows = np.stack([values, values[::-1], 3 * values])
    for method in (runs.sum, runs.running, runs.remaining):
        assert method(rows).tolist() == [method(each).tolist() for each in rows]


def test_the_first_greatest(runs, values):
    cells = apart(runs, np.arange(len(values)))
    assert runs.first_greatest(values).tolist() == [max(own, key=values.item, default=-1) for own in cells]


@pytest.mark.parametrize(("side", "bisect"), [("left", bisect_left), ("right", bisect_right)])
def test_a_search_stays_in_its_group(runs, values, side, bisect):
    rising = values[np.lexsort((values, runs.group))]
    wanted = [-math.inf, math.inf, 0, 2.5, *values[::17]]
    for group, own in enumerate(apart(runs, rising)):
        found = runs.search(rising, np.full(len(wanted), group), np.array(wanted), side)
        assert found.tolist() == [(runs.group < group).sum() + bisect(own, each) for each in wanted]
