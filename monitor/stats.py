"""Estimates and their intervals, from tallies alone and with no randomness.

Weighted rows count for their effective sample size. A "square" is a sum of squared weights, which without
weights is the count itself.
"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from monitor.tally import Floats, Histogram, Tally

Z95 = 1.959963984540054
QUANTILE_BITS = 7  # keeps a quantile within 1%

Interval = Callable[[float], tuple[float, float]]  # from a normal deviate to the bounds


class Estimate(NamedTuple):
    """A metric's value, or the reason why it has none."""

    value: float | None
    interval: Interval | None = None
    reason: str | None = None

    def through(self, rising: Callable[[float], float]) -> "Estimate":
        """The estimate of a rising function of this one."""
        if self.value is None:
            return self
        if (interval := self.interval) is None:
            return self._replace(value=rising(self.value))

        def bounds(z: float) -> tuple[float, float]:
            lower, upper = interval(z)
            return rising(lower), rising(upper)

        return Estimate(rising(self.value), bounds, self.reason)

    def bounds(self, z: float = Z95) -> tuple[float, float] | None:
        if self.value is None or self.interval is None:
            return None
        try:
            lower, upper = self.interval(z)
        except ArithmeticError:  # too few rows to show a spread, or a spread too large for a float
            return None
        if not math.isfinite(lower + upper):
            return None
        return min(lower, self.value), max(upper, self.value)


def undefined(reason: str) -> Estimate:
    return Estimate(None, None, reason)


def finite(value: float, interval: Interval | None = None) -> Estimate:
    return Estimate(value, interval) if math.isfinite(value) else undefined("the numbers are too large")


def deviate(tail: float) -> float:
    """The normal deviate that is exceeded with this probability."""
    return -NormalDist().inv_cdf(tail)


def wilson(share: float, size: float) -> Interval:
    def bounds(z: float) -> tuple[float, float]:
        pull = z * z / size
        centre = (share + pull / 2) / (1 + pull)
        half = math.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
        return max(0.0, centre - half), min(1.0, centre + half)

    return bounds


def fraction(value: float, variance: float, size: float, bias: float = 0.0) -> Estimate:
    """A value in [0, 1] with the interval of a proportion that has its variance.

    At 0 or 1 the sample shows no variance, and `size` rows stand in for it. A `bias` moves only the
    interval, so that the value stays the one that other tools give.
    """
    share = min(1.0, max(0.0, value - min(bias, value / 2)))
    spread = share * (1 - share)
    return Estimate(value, wilson(share, spread / variance if variance > 1e-30 and spread > 1e-12 else size))


def proportion(hits: float, misses: float, hit_squares: float, miss_squares: float, empty: str) -> Estimate:
    """hits / (hits + misses), undefined for the reason `empty` when there are neither."""
    whole = hits + misses
    if whole <= 0:
        return undefined(empty)
    share = hits / whole
    variance = ((1 - share) ** 2 * hit_squares + share**2 * miss_squares) / whole**2
    return fraction(share, variance, effective(whole, hit_squares + miss_squares))


def effective(weight: float, squares: float) -> float:
    """Kish's effective sample size."""
    return weight * weight / squares if squares > 0 else 0.0


def size(tally: Tally, among: str) -> float:
    """The effective sample size of rows that were tallied by `weighed` or `means`."""
    weight = tally.amount(among)
    return effective(weight, tally.amount(f"{among}^2")) if f"{among}^2" in tally else weight


def around(
    value: float, variance: float, rows: float, low: float = -math.inf, high: float = math.inf
) -> Estimate:
    """A value that is an average over `rows` rows, given one row's variance, and its possible range."""

    def bounds(z: float) -> tuple[float, float]:
        if rows < 2:
            raise ZeroDivisionError
        half = _student(z, rows - 1) * math.sqrt(max(variance, 0) / (rows - 1))
        # Losses are skewed, and their logarithm less so.
        if low == 0 and high == math.inf and value > 0:
            return value * math.exp(-half / value), value * math.exp(half / value)
        return max(low, value - half), min(high, value + half)

    return finite(value, bounds if math.isfinite(variance) else None)


def _student(z: float, freedom: float) -> float:
    """Student's t for a normal deviate, by Wallace's approximation, which errs on the wide side."""
    return math.sqrt(freedom * math.expm1((z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom))


def mean(
    tally: Tally, name: str, among: str, empty: str, low: float = 0.0, high: float = math.inf
) -> Estimate:
    """The mean of a value that was tallied by `means` and lies between `low` and `high`."""
    weight = tally.amount(among)
    if weight <= 0:
        return undefined(empty)
    value, rows = tally.amount(name) / weight, size(tally, among)
    variance = tally.amount(f"{name}^2") / weight - value * value
    if not math.isfinite(high - low):
        return around(value, variance, rows, low, high)
    width = high - low
    scaled = fraction((value - low) / width, variance / width**2 / max(rows - 1, 1), rows)
    return scaled.through(lambda share: low + width * share)._replace(value=value)


def ratio(
    tally: Tally, top: str, bottom: str, product: str, among: str, empty: str, high: float = math.inf
) -> Estimate:
    """The ratio of the sums of two values that were tallied by `means`, given the sum of their product."""
    weight, below = tally.amount(among), tally.amount(bottom)
    if weight <= 0 or below <= 0:
        return undefined(empty)
    value = tally.amount(top) / below
    residual = (
        tally.amount(f"{top}^2")
        - 2 * value * tally.amount(product)
        + value * value * tally.amount(f"{bottom}^2")
    )
    return around(value, residual / below * weight / below, size(tally, among), 0, high)


def quantile(values: Histogram, share: float, rows: float, weighted: bool = False) -> Estimate:
    """A quantile as NumPy gives it: between neighbouring rows, or the inverted distribution with weights."""
    through = np.cumsum(values.counts)

    def at(share: float) -> float:
        if weighted:
            return float(values.values[through.searchsorted(share * through[-1])])
        rank, part = divmod(share * (through[-1] - 1), 1)
        below, above = values.values[through.searchsorted([rank, rank + (part > 0)], side="right")]
        return float(below + part * (above - below))

    def bounds(z: float) -> tuple[float, float]:
        # The kth of n rows has k / (n + 1) of the population below it, and a bin reaches past its value.
        ranks = (each * (rows + 1) - 1 for each in wilson(share, rows)(z))
        lower, upper = (at(min(1.0, max(0.0, rank / (rows - 1)))) for rank in ranks)
        return lower, upper + abs(upper) * 2.0**-QUANTILE_BITS

    return Estimate(at(share), bounds)


def dot(a: Floats, b: Floats) -> float:
    """`a @ b`, in an order that does not depend on the BLAS build or its threads."""
    return float(np.add.reduce(a * b))
