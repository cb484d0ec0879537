"""The few differences that a person should see, and the segments in which a candidate is worse."""

from collections.abc import Sequence

import numpy as np

from monitor.analysis import catalog, comparison
from monitor.analysis.comparison import PAIRED, Compared
from monitor.analysis.periods import Periods
from monitor.analysis.readings import Contrast, Difference
from monitor.analysis.settings import MIN_LABELLED, AnalysisSettings
from monitor.engine import segments
from monitor.engine.segments import VERSION
from monitor.tally import Bools, Ints
from monitor.tally.arrays import find, picked
from monitor.tasks import stats
from monitor.tasks.binary import Binary
from monitor.tasks.metric import Metric

_TAIL = 0.025  # on each side, shared among the segments


def contrasts(
    of: Compared, settings: AnalysisSettings, first: Metric | None = None, doubt: str | None = None
) -> list[Contrast]:
    """One for each baseline, in one span. With a `doubt`, no difference is called clear."""
    found = []
    for dimension, baseline in settings.baselines.items():
        own, doubted = of.segments.of_dimension(dimension), doubt if dimension == VERSION else None
        columns = [
            _differences(of, settings, each, own, doubted)
            for each in _metrics(of, settings, dimension, first)
        ]
        # A headline that the events cannot give makes way for its stand-in.
        columns = [
            column
            for place, column in enumerate(columns)
            if any(each.difference is not None for each in column) or (first and not place)
        ] or columns[:1]
        rows = sorted(zip(*columns, strict=True), key=lambda row: _harm(row[0], settings), reverse=True)
        worse_in = []
        if dimension == VERSION and rows:
            crossed = [of.segments.of_dimension(name) for name in settings.by_version if name != VERSION]
            headline = settings.metrics[rows[0][0].metric]
            within = _differences(of, settings, headline, np.any([own & False, *crossed], axis=0), doubted)
            worse_in = [each for each in within if each.clearly == "worse"]
            worse_in.sort(key=lambda each: -abs(each.difference or 0))
        pooled = dimension == VERSION and bool(of.pooled is not None and of.pooled[0])
        found.append(
            Contrast(dimension, baseline, [each for row in rows for each in row], worse_in, pooled, doubted)
        )
    return found


def over_periods(periods: Periods) -> tuple[list[Contrast], tuple[int, int]]:
    """And the periods of the versions' comparison: unpaired, from the first that had both to the last."""
    settings, every = periods.settings, (0, len(periods))
    found = contrasts(comparison.compared(periods.whole, settings), settings)
    if VERSION not in settings.baselines or any(each.pooled for each in found):
        return found, every
    baseline = f"{VERSION}\0{settings.baselines[VERSION]}"
    named = [{word for word in each.tally.words if word.startswith(f"{VERSION}\0")} for each in periods]
    both = [place for place, words in enumerate(named) if baseline in words and len(words) > 1]
    span = (both[0], both[-1] + 1) if both else every
    shared = comparison.compared(periods.stretches(span, None), settings)
    narrowed = contrasts(shared, settings, doubt=None if both else comparison.APART)
    return [
        own if own.dimension == VERSION else each for own, each in zip(narrowed, found, strict=True)
    ], span


def _metrics(of: Compared, settings: AnalysisSettings, dimension: str, first: Metric | None) -> list[Metric]:
    checked = [
        check.metrics[0].compares
        for check in settings.all_checks
        if check.configured and (check.dimension in settings.by_version) == (dimension == VERSION)
    ]
    task = settings.task
    names = [first.name if first else None, *task.headlines, *checked, *task.featured]
    names += ["predicted_ratio"] * (dimension != VERSION)
    own = (settings.metrics[name] for name in dict.fromkeys(names) if name and name in of.sides)
    return [each for each in own if not each.classes or isinstance(task, Binary)]


def _differences(
    of: Compared, settings: AnalysisSettings, metric: Metric, chosen: Bools, doubt: str | None
) -> list[Difference]:
    """A metric by class is a binary model's, and the positive class stands for it."""
    groups: Ints = of.segments.order[(chosen & of.has_baseline)[of.segments.order]]
    class_ = settings.task.class_names[1] if metric.classes and settings.task.class_names else None
    keys = np.stack(np.broadcast_arrays(groups, *([of.tally.code(class_)] if class_ else [])))
    difference, relative = (of.at(each, keys) for each in catalog.comparisons(metric))
    every = of.values[f"{metric.name}_difference"].keys
    assert every is not None
    sides, rows = (
        [picked(each, find(every, keys), np.nan) for each in of.sides[metric.name]],
        of.size(metric)[groups],
    )

    judged = (rows >= MIN_LABELLED) & ~np.isnan(difference.value) & bool(metric.better and not doubt)
    least, most = difference.bounds(stats.deviate(_TAIL / max(1, judged.sum())))
    ways = ("worse", "better") if metric.better == "higher" else ("better", "worse")
    clearly = np.select([judged & (most < 0), judged & (least > 0)], ways, "")
    numbers = np.array([*sides, difference.value, *difference.bounds(), relative.value])
    found = []
    for group, own, size, way, reason in zip(
        groups, numbers.T, rows, clearly, difference.reasons, strict=True
    ):
        dimension, segment = of.segments.name(group)
        known: Sequence[float | None] = [None if np.isnan(each) else each for each in own.tolist()]
        named = dimension, segment, *who_and_where(dimension, segment, settings), metric.name, class_
        found.append(Difference._make([*named, *known, int(size), reason == PAIRED, str(way), reason]))
    return found


def who_and_where(dimension: str, segment: str, settings: AnalysisSettings) -> tuple[str, str]:
    if dimension in settings.baselines:
        return segment, ""
    fields, parts = [cut.field for cut in settings.dimensions[dimension]], segments.uncrossed(segment)
    place = fields.index(VERSION)
    del fields[place]
    return parts.pop(place), f"{','.join(fields)} = {','.join(parts)}"


def _harm(of: Difference, settings: AnalysisSettings) -> tuple[bool, bool, float]:
    sign = -1 if settings.metrics[of.metric].better == "higher" else 1
    return of.clearly == "worse", of.rows >= MIN_LABELLED, sign * (of.difference or 0)
