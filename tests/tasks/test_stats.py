import math

import numpy as np
import pytest
import scipy.stats

from monitor.tally import Histogram, Runs
from monitor.tasks import stats

pytestmark = pytest.mark.filterwarnings("ignore:(divide by zero|invalid value) encountered:RuntimeWarning")


def each_alone(*numbers):
    """Each number as the array of a single group."""
    return np.array(numbers, float)[:, None]


def bounds(estimates, *z):
    return np.concatenate(estimates.bounds(*z))


def histogram(*groups):
    """From each group's whole values and their counts."""
    values, counts = (np.concatenate(each) for each in zip(*groups, strict=True))
    runs = Runs(np.repeat(np.arange(len(groups)), [len(own) for own, _ in groups]), len(groups))
    return Histogram(runs, np.zeros((0, len(values)), int), values.astype(int), counts.astype(float), None)


@pytest.mark.parametrize(("hits", "size"), [(0, 10), (3, 10), (10, 10), (1, 1), (390, 400)])
def test_a_proportion_has_wilsons_interval(hits, size):
    expected = scipy.stats.binomtest(hits, size).proportion_ci(method="wilson")
    found = stats.proportion(*each_alone(hits, size - hits, hits, size - hits), "")
    assert bounds(found) == pytest.approx(expected)


def test_the_unit_of_the_weights_changes_nothing():
    plain = stats.proportion(*each_alone(30, 10, 30, 10), "")
    assert bounds(stats.proportion(*each_alone(30_000, 10_000, 30e6, 10e6), "")) == pytest.approx(
        bounds(plain)
    )


def test_a_proportion_of_nothing_is_undefined():
    hits, misses = np.array([[0.0, 1], [0, 3]])
    found = stats.proportion(hits, misses, hits, misses, "no rows")
    np.testing.assert_array_equal(found.value, [math.nan, 0.25])
    assert found.reasons.tolist() == ["no rows", None]
    assert np.isnan(found.bounds()).tolist() == [[True, False]] * 2


@pytest.mark.parametrize("size", [6, 30, 400])
def test_a_mean_has_students_interval(size):
    values = np.random.default_rng(1).normal(size=size)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    found = stats.around(*each_alone(values.mean(), values.var(), size))
    assert bounds(found) == pytest.approx(tuple(expected), rel=0.01)


def test_one_row_has_a_value_and_no_interval():
    for found in (stats.around(*each_alone(3, 0, 1)), stats.quantile(histogram(([3], [1])), 0.5, np.ones(1))):
        assert found.value == 3
        assert np.isnan(bounds(found)).all()


def test_a_value_that_overflowed_is_undefined():
    found = stats.around(np.array([math.nan, 1e200]), np.array([1, math.nan]), np.full(2, 10))
    np.testing.assert_array_equal(found.value, [math.nan, 1e200])
    assert found.reasons.tolist() == ["the numbers are too large", None]
    assert np.isnan(bounds(found)).all()


def test_an_interval_goes_through_a_function_and_widens_with_confidence():
    squared = stats.around(*each_alone(4, 1, 50), low=0)
    root = squared.through(np.sqrt)
    assert bounds(root) == pytest.approx(np.sqrt(bounds(squared)))
    assert bounds(root, stats.deviate(0.0005))[0] < bounds(root, stats.deviate(0.025))[0] < 2


@pytest.mark.parametrize("share", [0, 0.3, 0.5, 0.95, 1])
def test_quantiles_are_numpys(share):
    groups = ([1, 2, 5, 9], [3, 1, 4, 2]), ([7], [1]), ([-4, 0, 30], [1, 50, 1])
    of = histogram(*groups)
    expected = [np.quantile(np.repeat(*each), share) for each in groups]
    assert stats.quantile(of, share, of.whole).value == pytest.approx(expected)
    inverted = [np.quantile(own, share, weights=weight, method="inverted_cdf") for own, weight in groups]
    assert stats.quantile(of, share, of.whole, weighted=True).value.tolist() == inverted
