"""Each segment against the whole population, at the same times: a version that came after a fall is not
worse for having missed the good days."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.analysis import changes, ranking
from monitor.analysis.changes import Change
from monitor.analysis.measure import Measures
from monitor.analysis.periods import Periods
from monitor.analysis.ranking import Side
from monitor.analysis.readings import Row
from monitor.analysis.settings import MIN_LABELLED
from monitor.engine.segments import WHOLE, Segment
from monitor.tally import Floats, Ints
from monitor.tasks.metric import Metric


class Standing(NamedTuple):
    segment: Segment
    estimate: Row  # over all the periods
    rows: float
    harm: float  # how much worse than the whole it is. Below 0, it is better.
    clear: bool  # whether chance does not explain that
    span: tuple[int, int] | None  # the periods in which it had others to be compared with

    @property
    def judged(self) -> bool:
        return self.estimate.value is not None and self.rows >= MIN_LABELLED

    @property
    def worse(self) -> bool:
        return self.clear and self.harm > 0


def side(measures: Measures, metric: Metric, span: int = 0) -> Side:
    rows = measures.rows
    return Side.of(metric, rows[(rows.span == span) & rows.of_metric(metric.name, *ranking.counts(metric))])


def sides(periods: Periods, metric: Metric, edges: Sequence[int]) -> tuple[Side, Side]:
    """The stretches before and after the middle one of three edges."""
    both = periods.stretches(
        edges, [metric, *map(periods.settings.metrics.__getitem__, ranking.counts(metric))]
    )
    return side(both, metric, 0), side(both, metric, 1)


def of_segments(
    periods: Periods, metric: Metric, known: Sequence[Change], change: tuple[Side, Side] | None
) -> list[Standing]:
    """Worst first, then those with too few rows to judge. `known` are the whole population's changes."""
    now, found = side(periods.whole, metric), {}
    if len(now.readings) < 2:
        return []
    each_period = periods.stretches(range(len(periods) + 1), [metric])
    edges = sorted({0, len(periods), *(each.at for each in known), *_comings_and_goings(each_period, metric)})
    measured = periods.whole if len(edges) == 2 else periods.stretches(edges, [metric])
    z = changes.deviate(len(now.readings) - 1) * _scatter(each_period, metric)
    weights, gaps, reaches = _gaps(measured, metric, z)
    for segment, groups in _groups(measured).items():
        if len(own := groups[weights[groups] > 0]):
            share, spans = weights[own] / weights[own].sum(), measured.segments.span[own]
            gap = float(share @ gaps[own])
            clear = abs(gap) > np.linalg.norm(share * reaches[int(gap < 0), own])
            found[segment] = changes.harm(metric, gap), bool(clear), (edges[spans[0]], edges[spans[-1] + 1])
    ranked = [
        Standing(each, now.readings[each], now.rows[each], *found.get(each, (0.0, False, None)))
        for each in ranking.worst_first(metric, now, change)
    ]
    return sorted(ranked, key=lambda each: not each.judged)


@np.errstate(all="ignore")
def _gaps(measured: Measures, metric: Metric, z: float) -> tuple[Floats, Floats, Floats]:
    """For each group: its rows, if it can be judged; its gap from its span's whole; and how far down and up
    chance reaches."""
    own, sizes, whole = measured.values[metric.name], measured.size(metric), measured.segments.span
    # A segment is part of the whole, so chance moves it less far from that than from the truth.
    rest = np.nan_to_num(np.maximum(0, 1 - sizes / sizes[whole]))
    gaps, reaches = own.value - own.value[whole], np.abs(np.array(own.bounds(z * np.sqrt(rest))) - own.value)
    return sizes * ((sizes >= MIN_LABELLED) & (rest > 0) & np.isfinite(gaps)), gaps, reaches


def _groups(measured: Measures) -> dict[Segment, Ints]:
    """Each segment's, in the order of their spans."""
    segments = measured.segments
    order = segments.word.argsort(kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(segments.word[order])) + 1)
    return {name: each for each in parts if (name := segments.name(each[0])) != WHOLE}


def _scatter(each_period: Measures, metric: Metric) -> float:
    """How much more the gaps jump from period to period than they would if the rows were independent."""
    weights, gaps, reaches = _gaps(each_period, metric, 1.0)
    [own] = ((weights > 0) & (reaches.sum(axis=0) > 0)).nonzero()
    own = own[each_period.segments.word[own].argsort(kind="stable")]
    errors, is_same = reaches[:, own].mean(axis=0), np.diff(each_period.segments.word[own]) == 0
    jumps = (np.abs(np.diff(gaps[own])) / np.hypot(errors[1:], errors[:-1]))[is_same]
    if min(len(jumps) + 1, each_period.segments.wholes) < changes.SHOWS_SCATTER:
        return 1.0
    return max(1.0, float(np.median(jumps)) / changes.MEDIAN_DEVIATE)


def _comings_and_goings(each_period: Measures, metric: Metric) -> set[int]:
    """Where segments begin and end, of those that are too large to miss a period by chance."""
    sizes, spans, found = each_period.size(metric), each_period.segments.span, set()
    for groups in _groups(each_period).values():
        if np.median(sizes[groups]) >= MIN_LABELLED:
            found |= {int(spans[groups[0]]), int(spans[groups[-1]]) + 1}
    return found
