"""When a signal changed, and whether chance explains it.

1. Binary segmentation cuts the periods where their values differ most.
2. Cuts that the periods' own scatter explains are dropped, weakest first.
3. A cut stands only if the pooled tallies on its two sides differ too.
4. A brief good spell is no change, and two close steps in one direction are one.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.analysis import signals
from monitor.analysis.margins import least_difference
from monitor.analysis.periods import Periods
from monitor.analysis.settings import MIN_LABELLED
from monitor.analysis.signals import Signal
from monitor.engine.segments import WHOLE, Segment
from monitor.tally import Floats
from monitor.tasks import stats
from monitor.tasks.metric import Metric
from monitor.tasks.stats import Z95, Estimates

FALSE_ALARMS = 0.01  # the chance that one search finds something where there is nothing
SHOWS_SCATTER = 8  # periods; with fewer, a change would pass for scatter

_MOST_CHANGES = 4
_ONE_MOVE = 2  # periods between two steps in one direction
_BRIEF = 1 / 4  # of the periods around a spell
MEDIAN_DEVIATE = 0.6745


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
    judged: int = 0  # periods
    spell: Change | None = None  # the end of a brief good spell, which is not among the changes


class Series(NamedTuple):
    """The periods that have a value. Values are scaled so that a variance is one over the rows."""

    places: list[int]
    values: Floats
    rows: Floats
    periods: int  # all of them


def main(found: Sequence[Change], metric: Metric) -> Change | None:
    """The largest change for the worse, or else the largest."""
    return max(found, key=lambda each: (harm(metric, each.size) > 0, abs(each.size)), default=None)


def harm(metric: Metric, size: float) -> float:
    """How much worse a move of this size makes the metric. It is 0 where neither way is better."""
    return size * {"lower": 1, "higher": -1, None: 0}[metric.better]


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
    levels = partial(signals.levels, periods, signal, population=[segment])
    return search(
        _series(periods, signal, segment), levels, searches, harm(signal.metric, 1), segment != WHOLE
    )


def search(
    series: Series,
    levels: Callable[[Sequence[int]], Estimates],
    searches: int = 1,
    worse: float = 0,
    is_part: bool = False,
) -> Course:
    """`levels` pools the periods from each edge to the next. `worse` is the sign of a harmful move."""
    places, values, rows, end = series
    if len(places) < 2:
        return Course([], None)
    scatter, z = allowance(values, rows, (len(places) - 1) * searches)

    def cut_at(cuts: Sequence[int]) -> list[Change]:
        return pooled(levels, [0, *(places[cut] for cut in cuts), end])

    cuts, spell = dates(values, rows, z), None
    while cuts:
        found, lengths = cut_at(cuts), np.diff([0, *cuts, len(places)]).tolist()
        if min(sure := [each.margin(z) for each in found]) <= 0:
            del cuts[int(np.argmin(sure))]
        elif passing := _good_spell(found, lengths, worse, is_part, z):
            spell = found[passing.stop - 1]
            del cuts[passing]
        elif second := _second_step(found, lengths):
            del cuts[second]
        else:
            return Course(found, None, z, scatter, len(places), spell)
    return Course([], cut_at([best_cut(values, rows, 0, len(values))[0]])[0], z, scatter, len(places), spell)


def pooled(levels: Callable[[Sequence[int]], Estimates], edges: Sequence[int]) -> list[Change]:
    """A change at each of the inner edges."""
    found = levels(edges)
    sides = (found.take(np.array([cut, cut + 1])) for cut in range(len(edges) - 2))
    return list(map(Change, edges, edges[1:], edges[2:], sides))


def allowance(values: Floats, weights: Floats, comparisons: int) -> tuple[float, float]:
    """The values' scatter over that of sampling, and how many of sampling's errors a change must reach.

    Rows that are not independent, and days that differ, show in the jumps from one period to the next.
    """
    from scipy.special import stdtrit

    jumps = np.abs(np.diff(values)) / np.sqrt(1 / weights[1:] + 1 / weights[:-1])
    usual = jumps[jumps <= 3 * max(1.0, float(np.median(jumps)) / MEDIAN_DEVIATE)]
    if len(values) < SHOWS_SCATTER or (variance := float(np.mean(usual**2))) <= 1:
        return 1.0, deviate(comparisons)
    # Only the part beyond sampling is estimated (Satterthwaite), and neighbouring jumps share a period.
    freedom = 2 / 3 * len(usual) * (variance / (variance - 1)) ** 2
    return variance**0.5, variance**0.5 * -float(stdtrit(freedom, FALSE_ALARMS / 2 / comparisons))


def dates(values: Floats, weights: Floats, z: float) -> list[int]:
    """The places where a new level begins. A weight is one over its value's variance.

    >>> dates(np.array([0, 1, 0, -1, 9, 8, 9, 9, 0, 1.0]), np.ones(10), z=3)
    [4, 8]
    """
    edges = [0, len(values)]
    # Too many at first, since one side of a spike shows only once the other is cut.
    for _ in range(min(2 * _MOST_CHANGES, len(values) - 1)):
        best = (best_cut(values, weights, start, end) for start, end in pairwise(edges) if end - start > 1)
        edges = sorted([*edges, max(best, key=lambda each: each[1])[0]])
    while len(edges) > 2:
        for place in range(1, len(edges) - 1):
            edges[place], _ = best_cut(values, weights, edges[place - 1], edges[place + 1])
        strengths = [best_cut(values, weights, *around)[1] for around in zip(edges, edges[2:], strict=False)]
        if min(strengths) > z and len(strengths) <= _MOST_CHANGES:
            break
        del edges[1 + int(np.argmin(strengths))]
    return edges[1:-1]


def best_cut(values: Floats, weights: Floats, start: int, end: int) -> tuple[int, float]:
    """The cut of [start, end) whose sides differ by the most standard errors, and by how many."""
    weight, total = weights[start:end], (weights * (values - values[start]))[start:end]
    left, right = np.cumsum(weight)[:-1], np.cumsum(weight[::-1])[-2::-1]
    gap = np.cumsum(total)[:-1] / left - np.cumsum(total[::-1])[-2::-1] / right
    strengths = np.abs(gap) / np.sqrt(1 / left + 1 / right)
    return start + 1 + int(np.argmax(strengths)), float(strengths.max())


def _good_spell(
    found: Sequence[Change], lengths: Sequence[int], worse: float, is_part: bool, z: float
) -> slice | None:
    """The changes into and out of a brief stretch that was better than the level on both its sides."""
    for place, (into, out) in enumerate(pairwise(found)):
        before, spell, after = lengths[place : place + 3]
        is_brief = spell <= max(1, _BRIEF * (before + after))
        is_back = margins(into.sides.take(np.array([0])), out.sides.take(np.array([1])), z)[0] <= 0
        if is_brief and is_back and worse * into.size < 0 < worse * out.size:
            return slice(place, place + 2)
    # A segment's first periods have nothing before them. If it is poor from then on, its level shows that.
    is_first = is_part and lengths[0] <= min(2, lengths[1] / (SHOWS_SCATTER - 1))
    return slice(0, 1) if is_first and worse * found[0].size > 0 else None


def _second_step(found: Sequence[Change], lengths: Sequence[int]) -> int | None:
    """The periods that hold a change lie between the two levels, and would make two changes of it."""
    for place, (into, out) in enumerate(pairwise(found), 1):
        if into.size * out.size > 0 and lengths[place] <= _ONE_MOVE:
            return place
    return None


def _series(periods: Periods, signal: Signal, segment: Segment) -> Series:
    found, rows = signals.by_period(periods, signal, segment)
    lower, upper = found.bounds()
    if not (known := (rows > 0) & ~np.isnan(lower)).any():
        return Series([], rows[known], rows[known], len(periods))
    # Averages over many classes are biased on few rows, so the stub of a period would pass for a change.
    unbiased = MIN_LABELLED * max(1, len(periods.tally.counts("label_ratio")))
    known &= rows >= min(np.median(rows[known]) / 3, unbiased)
    values, errors = found.value[known], (upper / 2 - lower / 2)[known] / Z95
    # One error for all, scaled by size: a period's own would make its lucky values look certain.
    noise = max(float(np.median(errors * np.sqrt(rows[known]))), 1e-9 * float(np.abs(values).max())) or 1.0
    return Series(np.flatnonzero(known).tolist(), values / noise, rows[known], len(periods))
