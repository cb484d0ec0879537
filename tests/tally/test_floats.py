import math
from fractions import Fraction

import numpy as np
import pytest

from monitor.tally import floats


def wide(seed, size=2000):
    """Floats of both signs and every size, subnormal ones too."""
    rng = np.random.default_rng(seed)
    return np.ldexp(rng.uniform(-1, 1, size), rng.integers(-1074, 1000, size))


@pytest.mark.parametrize("seed", range(3))
def test_a_sum_is_exact(seed):
    values = np.concatenate([wide(seed), [0.0, 5e-324, np.finfo(float).max, -np.finfo(float).max]])
    bins, n = floats.split(values)
    assert floats.exact_sum(bins.tolist(), n.tolist()) == sum(map(Fraction, values.tolist()))


@pytest.mark.parametrize("bad", [math.inf, math.nan])
def test_a_term_that_is_not_finite_leaves_no_sum(bad):
    bins, n = floats.split(np.array([1.0, bad]))
    assert math.isnan(floats.to_float(floats.exact_sum(bins.tolist(), n.tolist())))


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
