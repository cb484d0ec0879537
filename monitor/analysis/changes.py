"""When a signal changed, and whether chance explains it.

1. river's Page-Hinkley detector reads the periods in order, and raises alarms.
2. Each alarm is dated at the cut that best divides the periods before it.
3. Cuts that the periods' own scatter explains are dropped, weakest first.
4. A cut stands only if the pooled tallies on its two sides differ too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.analysis import signals
from monitor.analysis.checks import least_difference
from monitor.analysis.periods import Periods
from monitor.analysis.signals import Signal
from monitor.engine.segments import Segment
from monitor.tally import Floats
from monitor.tasks import stats
from monitor.tasks.stats import Z95, Estimates

FALSE_ALARMS = 0.01  # the chance that one search finds something where there is nothing

_MOST_CHANGES = 4
_SHOWS_SCATTER = 8  # periods; with fewer, a change would pass for scatter
_UNBIASED = 1000  # rows
_MEDIAN_DEVIATE = 0.6745


class Change(NamedTuple):
    """Two stretches of periods: from `start` up to `at`, and from there up to `end`."""

    start: int
    at: int
    end: int
    sides: Estimates  # the level in each

    @property
    def levels(self) -> list[float | None]:
        return [None if np.isnan(each) else each for each in self.sides.value.tolist()]

    @property
    def size(self) -> float:
        before, after = self.levels
        return 0.0 if before is None or after is None else after - before

    def margin(self, z: float) -> float:
        before, after = map(self.sides.take, np.array([[0], [1]]))
        return float(margins(before, after, z)[0])


class Course(NamedTuple):
    changes: list[Change]
    largest: Change | None  # where there is no change: the best cut, which chance explains
    z: float = Z95  # how many standard errors a change needed
    scatter: float = 1.0  # between periods, over what sampling alone would give


def deviate(comparisons: int) -> float:
    """How many standard errors the largest of so many differences must reach."""
    return float(stats.deviate(FALSE_ALARMS / 2 / max(comparisons, 1)))


@np.errstate(all="ignore")
def margins(before: Estimates, after: Estimates, z: float) -> Floats:
    """How much of each change the data show for certain. It is above 0 if chance does not explain it."""
    rises, falls = least_difference(after, before, z), least_difference(before, after, z)
    return np.nan_to_num(np.where(after.value > before.value, rises, falls))


def course(periods: Periods, signal: Signal, segment: Segment, searches: int = 1) -> Course:
    """`searches` is how many courses share the chance of a false alarm."""
    if len(periods) < 2:
        return Course([], None)
    places, values, sizes, errors = _series(periods, signal, segment)
    if len(places) < 2:
        return Course([], None)
    # One error for all, scaled by size: a period's own would make its lucky values look certain.
    noise = max(float(np.median(errors * np.sqrt(sizes))), 1e-9 * float(np.abs(values).max())) or 1.0
    values = values / noise
    jumps = np.abs(np.diff(values)) / np.sqrt(1 / sizes[1:] + 1 / sizes[:-1])
    scatter = max(1.0, float(np.median(jumps)) / _MEDIAN_DEVIATE) if len(places) >= _SHOWS_SCATTER else 1.0
    z = deviate((len(places) - 1) * searches)

    def pooled(cuts: Sequence[int]) -> list[Change]:
        edges = [0, *(places[cut] for cut in cuts), len(periods)]
        levels = signals.levels(periods, signal, edges, [segment])
        sides = (levels.take(np.array([cut, cut + 1])) for cut in range(len(cuts)))
        return list(map(Change, edges, edges[1:], edges[2:], sides))

    cuts = dates(values, sizes / scatter**2, z)
    while cuts:
        found = pooled(cuts)
        if min(sure := [each.margin(z) for each in found]) > 0:
            return Course(found, None, z * scatter, scatter)
        del cuts[int(np.argmin(sure))]
    return Course([], pooled([_best_cut(values, sizes, 0, len(values))[0]])[0], z * scatter, scatter)


def dates(values: Floats, weights: Floats, z: float) -> list[int]:
    """The places where a new level begins. A weight is one over its value's variance.

    >>> dates(np.array([0, 1, 0, -1, 9, 8, 9, 9, 0, 1.0]), np.ones(10), z=3)
    [4, 8]
    """
    from river.drift import PageHinkley

    detector = PageHinkley(min_instances=2, delta=0.5, threshold=4, alpha=1)
    found, start = {_best_cut(values, weights, 0, len(values))[0]}, 0
    for at, deviation in enumerate((values - np.average(values, weights=weights)) * np.sqrt(weights)):
        detector.update(float(deviation))
        if detector.drift_detected:
            start = _best_cut(values, weights, start, at + 1)[0]
            found |= {start, at + 1}  # the detector starts afresh, and would miss the end of a spike

    edges = sorted({0, *found, len(values)})
    while len(edges) > 2:
        strengths = []
        for place in range(1, len(edges) - 1):
            edges[place], strength = _best_cut(values, weights, edges[place - 1], edges[place + 1])
            strengths.append(strength)
        if min(strengths) > z and len(strengths) <= _MOST_CHANGES:
            break
        del edges[1 + int(np.argmin(strengths))]
    return edges[1:-1]


def _best_cut(values: Floats, weights: Floats, start: int, end: int) -> tuple[int, float]:
    """The cut of [start, end) whose sides differ by the most standard errors, and by how many."""
    weight, total = weights[start:end], (weights * (values - values[start]))[start:end]
    left, right = np.cumsum(weight)[:-1], np.cumsum(weight[::-1])[-2::-1]
    gap = np.cumsum(total)[:-1] / left - np.cumsum(total[::-1])[-2::-1] / right
    strengths = np.abs(gap) / np.sqrt(1 / left + 1 / right)
    return start + 1 + int(np.argmax(strengths)), float(strengths.max())


def _series(periods: Periods, signal: Signal, segment: Segment) -> tuple[list[int], Floats, Floats, Floats]:
    """The periods that have a value, and for each the value, its rows and its standard error."""
    found, rows = signals.by_period(periods, signal, segment)
    lower, upper = found.bounds()
    [places] = ((rows > 0) & ~np.isnan(lower)).nonzero()
    values, sizes, errors = found.value[places], rows[places], (upper / 2 - lower / 2)[places] / Z95
    # Averages over many classes are biased on few rows, so the stub of a period would pass for a change.
    kept = sizes >= min(np.median(sizes) / 3, _UNBIASED) if len(sizes) >= _SHOWS_SCATTER else sizes > 0
    return places[kept].tolist(), values[kept], sizes[kept], errors[kept]
