"""What happened over all the periods: the headline's changes, and the falls that it does not show."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.analysis import changes, onset, signals
from monitor.analysis.changes import Change, Course
from monitor.analysis.explanation import Explanation
from monitor.analysis.measure import Measures
from monitor.analysis.periods import History, Periods
from monitor.analysis.settings import MIN_LABELLED
from monitor.engine.segments import WHOLE, Segment
from monitor.tasks.metric import Metric

_FOLLOWED = 24  # the largest segments, which are searched for changes of their own


class Story(NamedTuple):
    course: Course
    why: Sequence[Explanation | None]  # for each of its changes that is for the worse


class Fall(NamedTuple):
    metric: Metric
    change: Change
    why: Explanation


def of_whole(history: History, metric: Metric) -> Story:
    """Each change has the date and the causes that `monitor explain` would give it."""
    periods, signal = history.periods, signals.of_metric(metric)
    course = changes.course(periods, signal, WHOLE)
    why = [
        onset.of_change(history, metric, each) if changes.harm(metric, each.size) > 0 else None
        for each in course.changes
    ]
    dates = [(found and found.at) or each.at for each, found in zip(course.changes, why, strict=True)]
    if any(found and found.at for found in why) and all(one < other for one, other in pairwise(dates)):
        levels = partial(signals.levels, periods, signal, population=[WHOLE])
        course = course._replace(changes=changes.pooled(levels, [0, *dates, len(periods)]))
    return Story(course, why)


def hidden(periods: Periods, metric: Metric, known: Sequence[Change]) -> list[tuple[Segment, Change]]:
    """Segments' changes for the worse, other than the `known` ones of the whole population."""
    signal, whole = signals.of_metric(metric), periods.whole
    sizes = whole.size(metric)
    parts = [each for each in whole.segments.order if 2 * MIN_LABELLED <= sizes[each] < sizes[0]]
    followed = list(map(whole.segments.name, sorted(parts, key=lambda each: -sizes[each])[:_FOLLOWED]))
    falls = [
        (change.margin(course.z), course.z, part, change)
        for part in followed
        for course in [changes.course(periods, signal, part, len(followed))]
        for change in course.changes
        if changes.harm(metric, change.size) > 0
    ]
    found, told = [], _dates_of_falls(metric, known)
    for _, z, part, change in sorted(falls, key=lambda each: -each[0]):
        if own := _apart(told, change, z, periods, metric, part):
            told.append(change.at)
            found.append((part, own))
    return found


def of_others(history: History, headline: Metric, known: Sequence[Change]) -> list[Fall]:
    """The other featured metrics' falls, apart from the headline's `known` ones. The clearest tells each."""
    periods, others = history.periods, _others(history.periods, headline)
    falls = [
        (change.margin(course.z) / abs(change.size), course.z, metric, change)
        for metric in others
        for course in [changes.course(periods, signals.of_metric(metric), WHOLE, len(others))]
        for change in course.changes
        if changes.harm(metric, change.size) > 0
    ]
    found, told = [], _dates_of_falls(headline, known)
    for _, z, metric, change in sorted(falls, key=lambda each: -each[0]):
        if own := _apart(told, change, z, periods, metric, WHOLE):
            why = onset.of_change(history, metric, own)
            found.append(Fall(metric, _between(periods, metric, own.start, why.at or own.at, own.end), why))
            told.append(found[-1].change.at)
    return sorted(found, key=lambda each: each.change.at)


def beside(periods: Periods, fall: Fall, told: Collection[int]) -> dict[Metric, Change]:
    """The other featured metrics that got clearly worse then, and not at another of the `told` dates."""
    others, (start, at, end) = _others(periods, fall.metric), fall.change[:3]
    start, end = (
        max([start, *(each for each in told if each < at)]),
        min([end, *(each for each in told if each > at)]),
    )
    found = {each: _between(periods, each, start, at, end) for each in others}
    return {each: change for each, change in found.items() if _is_worse(each, change, len(others))}


def below_reference(history: History, headline: Metric, reference: Measures) -> Explanation | None:
    """Of the first other featured metric that is clearly worse than in the reference."""
    periods, others = history.periods, _others(history.periods, headline)
    for metric in others:
        before, now = (each.values[metric.name].take(np.array([0])) for each in (reference, periods.whole))
        is_clear = changes.margins(before, now, changes.deviate(len(others)))[0] > 0
        if is_clear and (found := onset.between(history, metric, 0, 0, len(periods))).rows:
            return found
    return None


def _others(periods: Periods, metric: Metric) -> list[Metric]:
    """They share one chance of a false alarm."""
    return [each for each in periods.featured if each != metric and each.better and each.interval]


def _is_worse(metric: Metric, change: Change, searches: int) -> bool:
    return changes.harm(metric, change.size) > 0 and change.margin(changes.deviate(searches)) > 0


def _dates_of_falls(metric: Metric, found: Sequence[Change]) -> list[int]:
    return [each.at for each in found if changes.harm(metric, each.size) > 0]


def _apart(
    told: Sequence[int], change: Change, z: float, periods: Periods, metric: Metric, part: Segment
) -> Change | None:
    """One cause shows in many places, at dates that differ by chance. A new one shows between the `told`."""
    start = max([change.start, *(at for at in told if at <= change.at)])
    end = min([change.end, *(at for at in told if at > change.at)])
    own = _between(periods, metric, start, change.at, end, part)
    return own if own.size * change.size > 0 and own.margin(z) > 0 else None


def _between(
    periods: Periods, metric: Metric, start: int, at: int, end: int, part: Segment = WHOLE
) -> Change:
    levels = partial(signals.levels, periods, signals.of_metric(metric), population=[part])
    return changes.pooled(levels, [start, at, end])[0]
