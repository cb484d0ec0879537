import math

import numpy as np
import pytest
import scipy.stats

from monitor import stats
from monitor.tally import Histogram


@pytest.mark.parametrize(("hits", "size"), [(0, 10), (3, 10), (10, 10), (1, 1), (390, 400)])
def test_a_proportion_has_wilsons_interval(hits, size):
    expected = scipy.stats.binomtest(hits, size).proportion_ci(method="wilson")
    assert stats.proportion(hits, size - hits, hits, size - hits, "").bounds() == pytest.approx(expected)


def test_the_unit_of_the_weights_changes_nothing():
    plain = stats.proportion(30, 10, 30, 10, "")
    assert stats.proportion(30_000, 10_000, 30e6, 10e6, "").bounds() == pytest.approx(plain.bounds())


def test_a_proportion_of_nothing_is_undefined():
    assert stats.proportion(0, 0, 0, 0, "no rows") == stats.undefined("no rows")


@pytest.mark.parametrize("size", [6, 30, 400])
def test_a_mean_has_students_interval(size):
    values = np.random.default_rng(1).normal(size=size)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert stats.around(values.mean(), values.var(), size).bounds() == pytest.approx(
        tuple(expected), rel=0.01
    )


def test_one_row_has_a_value_and_no_interval():
    for estimate in (stats.around(3, 0, 1), stats.quantile(Histogram(np.array([3.0]), np.ones(1)), 0.5, 1)):
        assert (estimate.value, estimate.bounds()) == (3, None)


def test_a_value_that_overflowed_is_undefined():
    assert stats.around(math.nan, 1, 10).reason == "the numbers are too large"
    assert stats.around(1e200, math.nan, 10) == stats.Estimate(1e200)


def test_an_interval_goes_through_a_function_and_widens_with_confidence():
    squared = stats.around(4, 1, 50, low=0)
    root = squared.through(math.sqrt)
    assert root.bounds() == pytest.approx(np.sqrt(squared.bounds()))
    assert root.bounds(stats.deviate(0.0005))[0] < root.bounds(stats.deviate(0.025))[0] < 2


@pytest.mark.parametrize("share", [0, 0.3, 0.5, 0.95, 1])
def test_quantiles_are_numpys(share):
    values, counts = np.array([1.0, 2, 5, 9]), np.array([3, 1, 4, 2])
    found = stats.quantile(Histogram(values, counts.astype(float)), share, 10)
    assert found.value == pytest.approx(np.quantile(values.repeat(counts), share))
