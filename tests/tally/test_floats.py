import math
from fractions import Fraction

import numpy as np
import pytest

from monitor.tally import Groups, Words, floats, gather, total

LARGEST = np.finfo(float).max


def wide(seed, size=2000):
    """Floats of both signs and every size, subnormal ones too."""
    rng = np.random.default_rng(seed)
    return np.ldexp(rng.uniform(-1, 1, size), rng.integers(-1074, 1000, size))


def sums(*groups):
    """Each group's sum and what rounding it has left out."""
    group = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    tally = gather({"sum": total(np.concatenate(groups))}, [group], [Words([""], 0 * group)])
    return list(zip(*Groups(tally, len(groups)).precisely("sum"), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_splitting_loses_nothing(seed):
    values = np.concatenate([wide(seed), [0.0, 5e-324, LARGEST, -LARGEST]])
    bins, n = floats.split(values)
    for value, step, (low, middle, high) in zip(values.tolist(), bins.tolist(), n.T.tolist(), strict=True):
        assert (low + middle * 2**24 + high * 2**48) * Fraction(2) ** (16 * step) == Fraction(value)


@pytest.mark.parametrize("seed", range(3))
def test_a_sum_is_rounded_once_and_keeps_30_digits(seed):
    rng = np.random.default_rng(seed)
    groups = [wide(seed), wide(seed, 1), np.zeros(0), 1e9 + rng.normal(size=5000), rng.lognormal(0, 20, 300)]
    groups += [rng.normal(size=size) for size in range(40)]
    for values, (rounded, rest) in zip(groups, sums(*groups), strict=True):
        exact = sum(map(Fraction, values.tolist()))
        assert rounded == math.fsum(values)
        assert abs(Fraction(rounded) + Fraction(rest) - exact) <= abs(exact) / 10**30


@pytest.mark.parametrize(
    "values",
    [
        [LARGEST, 5e-324, -LARGEST],
        [1e300, 1.0, -1e300],
        [5e-324, 1e-320, -2e-310],
        [*wide(1, 200), 0.1, *-wide(1, 200)],
        [2.0**68, -(2.0**68 - 2.0**15), 1e-30, -(2.0**15)],
        [LARGEST],
        [-LARGEST],
    ],
    ids=["largest", "huge", "subnormal", "wide", "across bins", "highest", "lowest"],
)
def test_a_sum_survives_cancelling_and_the_ends_of_the_range(values):
    assert sums(values)[0][0] == float(sum(map(Fraction, values)))


@pytest.mark.parametrize("bad", [math.inf, math.nan, LARGEST])
def test_a_term_or_a_sum_that_is_not_finite_leaves_only_its_group_without_one(bad):
    (before, _), (own, _), (after, _) = sums([1.0], [1e308, bad], [2.0])
    assert math.isnan(own)
    assert (before, after) == (1, 2)


def test_a_product_is_exact():
    a, b = np.random.default_rng(1).lognormal(0, 20, (2, 200))
    for x, y, high, low in zip(a, b, *floats.product(a, b), strict=True):
        assert Fraction(high) + Fraction(low) == Fraction(x) * Fraction(y)


def test_logarithms_are_good_to_the_last_digits():
    values = np.abs(np.concatenate([wide(1), 1 + np.linspace(-1e-9, 1e-9, 10)]))
    values = values[values > 0]
    np.testing.assert_allclose(floats.log(values), np.log(values), rtol=1e-15)


@pytest.mark.parametrize("bits", [1, 7, 10, 51, 52])
def test_bins_keep_order_and_begin_at_their_lowest_value(bits):
    rng = np.random.default_rng(bits)
    near_one = 1 - rng.random(500) ** 20
    edges = [0.0, 0.5, 1.0, *(math.nextafter(x, to) for x in (0, 0.5, 1) for to in (-1, 2))]
    values = np.sort(np.concatenate([wide(bits), rng.random(500), near_one, edges])) + 0.0
    bins = floats.to_bins(values, bits)
    lowest = floats.from_bins(bins, bits)
    assert (bins[1:] >= bins[:-1]).all()
    assert (lowest <= values).all()
    assert (floats.to_bins(lowest + 0.0, bits) == bins).all()
    distance = np.where((values > 0.5) & (values <= 1), 1 - values, np.abs(values))
    assert (values - lowest <= 2.0**-bits * np.maximum(distance, np.finfo(float).tiny)).all()
