"""A candidate and a baseline on the same rows. What they get wrong together cancels in their difference."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monitor.tally import Floats, Groups, Terms, Words, at, count, total
from monitor.tasks import stats
from monitor.tasks.stats import Bounds, Estimates

_MOST_LEAN = 0.9


class Ratio(NamedTuple):
    """Each row's part in a metric that is one sum over another. Only the top may depend on the model."""

    top: Floats
    bottom: Floats


Means = Mapping[str, Floats | Ratio]  # by metric: each row's value, or NaN


class Paired(NamedTuple):
    """One metric, for each group."""

    candidate: Floats
    baseline: Floats
    variance: Callable[[Floats | float], Floats]  # of the candidate, less so many times the baseline
    step: Floats  # where they seldom differ, what one more such row would add
    skew: Floats  # of the difference, as it would vary from sample to sample
    rows: Floats
    reach: float = np.inf  # the most that the two can differ

    def difference(self) -> Estimates:
        def bounds(z: Floats, *given: Floats) -> Bounds:
            lower, upper = np.clip(_around(z, *given), -self.reach, self.reach)
            return lower, upper

        gap = self.candidate - self.baseline
        return Estimates(gap, bounds, (gap, self.variance(1.0), self.step, self.skew, self.rows))

    def relative(self) -> Estimates:
        ratio = self.candidate / self.baseline
        own = self.over(self.baseline)
        of_baseline = ((self.variance(1.0) + self.variance(-1.0)) / 2 - self.variance(0.0)) / self.baseline**2
        return Estimates(
            ratio, _by_factors, (ratio, of_baseline, own.variance(ratio), own.step, own.skew, own.rows)
        )

    def root(self) -> "Paired":
        candidate, baseline = np.sqrt(self.candidate), np.sqrt(self.baseline)

        def variance(times: Floats | float) -> Floats:
            return self.variance(times * candidate / baseline) / (4 * self.candidate)

        return self.over(candidate + baseline)._replace(
            candidate=candidate, baseline=baseline, variance=variance
        )

    def over(self, size: Floats) -> "Paired":
        def variance(times: Floats | float) -> Floats:
            return self.variance(times) / size**2

        return Paired(
            self.candidate / size,
            self.baseline / size,
            variance,
            self.step / size,
            self.skew,
            self.rows,
        )


def _around(z: Floats, value: Floats, variance: Floats, step: Floats, skew: Floats, rows: Floats) -> Bounds:
    """Student's interval, leaning to the side of the outliers. A few disagreements say little about their
    rate, so `step` widens it. For counts the two together give nearly Tango's score interval.
    """
    seen = np.maximum(variance, 0) * rows / (rows - 1)
    variance = seen + (z * step) ** 2
    lean = np.nan_to_num(z * skew * (seen / variance) ** 1.5).clip(-_MOST_LEAN, _MOST_LEAN)
    down, up = (stats.student_deviate(z, rows) * np.sqrt(variance * (1 + each)) for each in (-lean, lean))
    return value - down, value + up


def _by_factors(z: Floats, ratio: Floats, of_baseline: Floats, *given: Floats) -> Bounds:
    """A ratio has no bounds while the baseline, of this relative variance, could be zero."""
    ends = np.where(z * z * of_baseline < 1, _around(z, ratio, *given), np.nan)
    lower, upper = np.where(ratio > 0, ratio * np.exp(ends / ratio - 1), ends)
    return lower, upper


def tally_means(candidate: Means, baseline: Means, weight: Floats | None) -> dict[str, Terms]:
    """The sums, and the sums of the products, of each row's baseline (b), difference (d) and bottom (u)."""
    if not candidate:
        return {}
    own, base = (
        np.stack([each.top if isinstance(each, Ratio) else each for each in side.values()])
        for side in (candidate, baseline)
    )
    known = ~np.isnan(own + base)
    # A plain mean's bottoms are all 1. They are counted, and left as zeros here, which cost nothing.
    plain = np.array([weight is None and not isinstance(each, Ratio) for each in candidate.values()])[:, None]
    bottom = np.stack(
        [each.bottom if isinstance(each, Ratio) else np.ones(len(each)) for each in candidate.values()]
    )
    b, d, u = (
        np.where(known, each, 0.0) * (1 if weight is None else weight)
        for each in (base, own - base, bottom * ~plain)
    )
    sums = {
        "b": b,
        "d": d,
        "u": u,
        "bb": b * b,
        "bd": b * d,
        "dd": d * d,
        "bu": b * u,
        "du": d * u,
        "uu": u * u,
    }
    sums["ddd"] = sums["dd"] * d
    terms: dict[str, Terms] = {}
    for name, values in (sums | {"rows": known, "plain": known & plain, "differing": d != 0}).items():
        metric, row = values.nonzero()
        of = Words(list(candidate), metric)
        terms |= at(row, {name: total(values[metric, row], of) if name in sums else count(of)})
    return terms


def means(tally: Groups, names: Sequence[str]) -> dict[str, Paired]:
    keys = tally.each_with(names)
    series = "b", "d", "u", "bb", "bd", "dd", "bu", "du", "uu", "ddd", "rows", "plain", "differing"
    sums = np.stack([tally.table(each).at(keys)[0] for each in series]).reshape(len(series), tally.size, -1)
    return {name: _mean(sums[:, :, place]) for place, name in enumerate(names)}


def _mean(sums: Floats) -> Paired:
    b, d, u, bb, bd, dd, bu, du, uu, ddd, rows, plain, differing = sums
    u, bu, du, uu = np.where(plain > 0, [plain, b, d, plain], [u, bu, du, uu])

    def variance(times: Floats | float) -> Floats:
        more = 1 - times
        squares, level = dd + 2 * more * bd + more * more * bb, (d + more * b) / u
        found: Floats = (squares - 2 * level * (du + more * bu) + level * level * uu) / u**2
        return found

    # Where no row differs yet, one could by as much as a whole value.
    size = np.where(differing > 0, np.sqrt(dd / differing * (1 - differing / rows)), bb / np.abs(b))
    step, third = (
        np.where(np.isfinite(size), size, 1) / u,
        (ddd - 3 * dd * d / rows + 2 * d**3 / rows**2) / u**3,
    )
    return Paired((b + d) / u, b / u, variance, step, third / variance(1.0) ** 1.5, u * u / uu)
