"""Estimates and their intervals, for many groups at once, from tallies alone and with no randomness.

Weighted rows count for their effective sample size. A "square" is a sum of squared weights, which without
weights is the count itself. Dividing by zero is expected here: call with NumPy's warnings off.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.tally import Bools, Floats, Groups, Histogram, Ints
from monitor.tally.arrays import find, picked

Z95 = 1.959963984540054
QUANTILE_BITS = 7  # keeps a quantile within 1%
TOO_LARGE = "the numbers are too large"

Texts = NDArray[np.object_]
Bounds = tuple[Floats, Floats]


class Estimates(NamedTuple):
    """A metric's values, one for each group or for each of `keys`. Where it has none, NaN and a reason."""

    value: Floats
    interval: Callable[..., Bounds] | None = None  # from a normal deviate and `given` to the bounds
    given: tuple[NDArray[Any], ...] = ()
    reason: Texts | None = None
    keys: Ints | None = None  # for a metric by class: the group, the class and perhaps the predicted class

    def unless(self, where: Bools, reason: str | Texts | Callable[[int], str]) -> "Estimates":
        """Undefined there. The last reason to be given stands."""
        if not where.any():
            return self
        return self.noting(where, reason)._replace(value=np.where(where, np.nan, self.value))

    def noting(self, where: Bools, reason: str | Texts | Callable[[int], str]) -> "Estimates":
        reasons = self.reasons.copy()
        if callable(reason):
            reasons[where] = list(map(reason, np.flatnonzero(where).tolist()))
        else:
            reasons[where] = reason if isinstance(reason, str) else reason[where]
        return self._replace(reason=reasons)

    @property
    def reasons(self) -> Texts:
        return np.empty(len(self.value), object) if self.reason is None else self.reason

    def by(self, keys: Ints) -> "Estimates":
        return self._replace(keys=keys)

    def take(self, rows: Ints) -> "Estimates":
        """A row of -1 is NaN."""
        reason = None if self.reason is None else picked(self.reason, rows, None)
        given = tuple(picked(each, rows) for each in self.given)
        return Estimates(picked(self.value, rows, np.nan), self.interval, given, reason)

    def part(self, rows: slice) -> "Estimates":
        reason = None if self.reason is None else self.reason[rows]
        return Estimates(self.value[rows], self.interval, tuple(each[rows] for each in self.given), reason)

    def at(self, keys: Ints, absent: str | Texts) -> "Estimates":
        """Those of a metric by class under other keys."""
        assert self.keys is not None
        rows = find(self.keys, keys)
        return self.take(rows).unless(rows < 0, absent).by(keys)

    def through(self, rising: Callable[..., Floats], *more: Floats) -> "Estimates":
        """The estimates of a rising function of these, and of `more` for each row."""
        interval, own = self.interval, len(self.given)

        def bounds(z: Floats, *given: Floats) -> Bounds:
            assert interval is not None
            lower, upper = interval(z, *given[:own])
            return rising(lower, *given[own:]), rising(upper, *given[own:])

        return self._replace(
            value=rising(self.value, *more), interval=interval and bounds, given=self.given + more
        )

    def bounds(self, z: Floats | float = Z95) -> Bounds:
        """NaN where there are too few rows to show a spread, or it is too large for a float."""
        if self.interval is None:
            return (np.full(len(self.value), np.nan),) * 2
        with np.errstate(all="ignore"):
            lower, upper = self.interval(z, *self.given)
            value = np.where(np.isfinite(lower + upper), self.value, np.nan)
        return np.minimum(lower, value), np.maximum(upper, value)


def undefined(size: int, reason: str) -> Estimates:
    return Estimates(np.full(size, np.nan), reason=np.full(size, reason, object))


def joined(parts: Sequence[Estimates]) -> Estimates:
    """Estimates that have one kind of interval, end to end."""
    if len(parts) == 1:
        return parts[0]
    given = tuple(map(np.concatenate, zip(*(each.given for each in parts), strict=True)))
    value, reason = np.concatenate([each.value for each in parts]), [each.reasons for each in parts]
    return Estimates(value, parts[0].interval, given, np.concatenate(reason))


def finite(value: Floats, interval: Callable[..., Bounds] | None = None, *given: Floats) -> Estimates:
    return Estimates(value, interval, given).unless(~np.isfinite(value), TOO_LARGE)


def deviate(tail: Any) -> Any:
    """The normal deviate that is exceeded with this probability."""
    from scipy.special import ndtri

    return -ndtri(tail)


def wilson(z: Floats | float, share: Floats | float, size: Floats) -> Bounds:
    pull = z * z / size
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
    return np.maximum(0.0, centre - half), np.minimum(1.0, centre + half)


def fraction(value: Floats, variance: Floats | float, size: Floats, bias: Floats | float = 0.0) -> Estimates:
    """A value in [0, 1] with the interval of a proportion that has its variance.

    At 0 or 1 the sample shows no variance, and `size` rows stand in for it. A `bias` moves only the
    interval, so that the value stays the one that other tools give.
    """
    share = unit(value - np.minimum(bias, value / 2))
    spread = share * (1 - share)
    return Estimates(
        value, wilson, (share, np.where((variance > 1e-30) & (spread > 1e-12), spread / variance, size))
    )


def unit(value: Floats) -> Floats:
    """Within [0, 1]. For short arrays `clip` takes several times as long."""
    return np.minimum(1.0, np.maximum(0.0, value))


def proportion(
    hits: Floats, misses: Floats, hit_squares: Floats, miss_squares: Floats, empty: str
) -> Estimates:
    """hits / (hits + misses), undefined for the reason `empty` when there are neither."""
    whole = hits + misses
    share = hits / whole
    variance = ((1 - share) ** 2 * hit_squares + share**2 * miss_squares) / whole**2
    return fraction(share, variance, effective(whole, hit_squares + miss_squares)).unless(whole <= 0, empty)


def effective(weight: Floats, squares: Floats) -> Floats:
    """Kish's effective sample size."""
    return np.where(squares > 0, weight * weight / squares, 0.0)


def row_count(tally: Groups, labels: bool) -> Floats:
    """The predictions, or with `labels` those that have one, if only by default."""
    return tally.amount("labelled") + tally.amount("defaulted") if labels else tally.amount("predictions")


def size(tally: Groups, among: str) -> Floats:
    """The effective sample size of rows that were tallied by `weighed` or `means`."""
    weight, weighted = tally.amount(among), tally.has(f"{among}^2")
    return (
        np.where(weighted, effective(weight, tally.amount(f"{among}^2")), weight)
        if weighted.any()
        else weight
    )


def around(
    value: Floats, variance: Floats, rows: Floats, low: float = -np.inf, high: float = np.inf
) -> Estimates:
    """A value that is an average over `rows` rows, given one row's variance, and its possible range."""
    return finite(value, partial(student, low=low, high=high), value, variance, rows)


def student_deviate(z: Floats | float, rows: Floats) -> Floats:
    """The t that is exceeded as seldom as z. NaN for fewer than two rows."""
    from scipy.special import ndtr, stdtrit

    # Few sizes and deviates are distinct, and each quantile takes microseconds.
    kinds, kind = np.unique(np.where(rows >= 2, rows - 1, 0) + 1j * ndtr(-z), return_inverse=True)
    found: Floats = -stdtrit(kinds.real, kinds.imag)[kind]
    return found


def student(
    z: Floats | float, value: Floats, variance: Floats | float, rows: Floats, low: float, high: float
) -> Bounds:
    error = np.sqrt(np.maximum(np.where(np.isfinite(variance), variance, np.nan), 0) / (rows - 1))
    half = student_deviate(z, rows) * error
    lower, upper = np.maximum(low, value - half), np.minimum(high, value + half)
    if (low, high) != (0, np.inf):
        return lower, upper
    factor = np.exp(half / value)  # losses are skewed, and their logarithm less so
    return np.where(value > 0, value / factor, lower), np.where(value > 0, value * factor, upper)


def mean(
    tally: Groups, name: str, among: str, empty: str, low: float = 0.0, high: float = np.inf
) -> Estimates:
    """The mean of a value that was tallied by `means` and lies between `low` and `high`."""
    weight, rows, width = tally.amount(among), size(tally, among), high - low
    value = tally.amount(name) / weight
    variance = tally.amount(f"{name}^2") / weight - value * value
    if width == np.inf:
        return around(value, variance, rows, low, high).unless(weight <= 0, empty)
    scaled = fraction((value - low) / width, variance / width**2 / np.maximum(rows - 1, 1), rows)
    return scaled.through(lambda share: low + width * share)._replace(value=value).unless(weight <= 0, empty)


def ratio(
    tally: Groups, top: str, bottom: str, product: str, among: str, empty: str, high: float = np.inf
) -> Estimates:
    """The ratio of the sums of two values that were tallied by `means`, given the sum of their product."""
    weight, below = tally.amount(among), tally.amount(bottom)
    value = tally.amount(top) / below
    residual = (
        tally.amount(f"{top}^2")
        - 2 * value * tally.amount(product)
        + value * value * tally.amount(f"{bottom}^2")
    )
    found = around(value, residual / below * weight / below, size(tally, among), 0, high)
    return found.unless((weight <= 0) | (below <= 0), empty)


def quantile(of: Histogram, share: float, rows: Floats, weighted: bool = False) -> Estimates:
    """As NumPy gives it: between neighbouring rows, or the inverted distribution with weights."""
    values, whole = np.append(of.values, np.nan), picked(of.through, of.runs.edges[1:] - 1)

    def at(share: Floats | float, group: Ints) -> Floats:
        if weighted:
            return values[of.runs.search(of.through, group, share * whole[group], "left")]
        rank, part = np.divmod(share * (whole[group] - 1), 1)
        below, above = values[of.runs.search(of.through, group, np.stack([rank, rank + (part > 0)]), "right")]
        between: Floats = below + part * (above - below)
        return between

    def bounds(z: Floats, group: Ints, rows: Floats) -> Bounds:
        # The kth of n rows has k / (n + 1) of the population below it, and a bin reaches past its value.
        ranks = np.stack(wilson(z, share, rows)) * (rows + 1) - 1
        lower, upper = at(unit(ranks / (rows - 1)), group)
        return np.where(rows == 1, np.nan, lower), upper + np.abs(upper) * 2.0**-QUANTILE_BITS

    group = np.arange(of.runs.size)
    return Estimates(at(share, group), bounds, (group, rows))
