"""The change detector, on series whose truth is staged."""

import numpy as np
import pytest

from monitor.analysis.changes import Series, search
from monitor.tasks import stats

ROWS = 400  # in each period, of variance 400, so that a period's standard error is 1


def cuts(values, **options):
    def levels(edges):
        periods = np.diff(edges)
        return stats.around(np.add.reduceat(values, edges[:-1]) / periods, ROWS + 0 * periods, ROWS * periods)

    size = len(values)
    series = Series(list(range(size)), values / ROWS**0.5, np.full(size, ROWS), size)
    return [each.at for each in search(series, levels, **options).changes]


def staged(*stretches, seed=0):
    """Each stretch is a level and its periods."""
    levels = np.repeat(*zip(*stretches, strict=True))
    return levels + np.random.default_rng(seed).normal(size=len(levels))


@pytest.mark.parametrize(("periods", "scatter", "most"), [(5, 1, 5), (30, 1, 5), (30, 5, 7)])
def test_noise_is_seldom_a_change(periods, scatter, most):
    assert sum(bool(cuts(scatter * staged((0, periods), seed=seed))) for seed in range(150)) <= most


@pytest.mark.parametrize(
    ("before", "after"), [(1, 1), (2, 1), (1, 3), (3, 2), (7, 1), (20, 1), (20, 2), (40, 20)]
)
def test_a_step_is_dated_to_the_period(before, after):
    assert sum(cuts(staged((0, before), (10, after), seed=seed)) == [before] for seed in range(20)) >= 18


def test_a_change_within_a_period_is_one_change():
    assert cuts(staged((0, 10), (20, 1), (40, 10))) == [10]
    assert cuts(staged((0, 10), (20, 5), (40, 10))) == [10, 15]


@pytest.mark.parametrize(
    ("stretches", "is_part", "expected"),
    [
        ([(0, 10), (-20, 1), (0, 10)], False, []),
        ([(0, 2), (-20, 1), (0, 1)], False, []),
        ([(-20, 1), (0, 20)], True, []),
        ([(-20, 1), (0, 20)], False, [1]),
        ([(0, 10), (20, 1), (0, 10)], False, [10, 11]),
        ([(0, 5), (-20, 15), (0, 5)], False, [5, 20]),
        ([(0, 10), (-20, 1), (20, 10)], False, [10, 11]),
        ([(0, 5), (-20, 1), (0, 10), (20, 5)], False, [16]),
    ],
)
def test_only_a_brief_good_spell_is_no_change(stretches, is_part, expected):
    assert cuts(staged(*stretches), worse=1, is_part=is_part) == expected
