"""What happened to a metric over all the periods: each change with its causes, and those of segments."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from monitor.analysis import changes, onset, signals
from monitor.analysis.changes import Change, Course
from monitor.analysis.explanation import Explanation
from monitor.analysis.periods import History, Periods
from monitor.analysis.settings import MIN_LABELLED
from monitor.engine.segments import WHOLE, Segment
from monitor.tasks.metric import Metric

_FOLLOWED = 24  # the largest segments, which are searched for changes of their own


class Story(NamedTuple):
    course: Course
    why: Sequence[Explanation | None]  # for each of its changes that is for the worse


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
    found, told = [], [each.at for each in known if changes.harm(metric, each.size) > 0]
    for _, z, part, change in sorted(falls, key=lambda each: -each[0]):
        # One cause shows in every dimension, at dates that differ by chance. A new one shows between them.
        start = max([change.start, *(at for at in told if at <= change.at)])
        end = min([change.end, *(at for at in told if at > change.at)])
        [own] = changes.pooled(
            partial(signals.levels, periods, signal, population=[part]), [start, change.at, end]
        )
        if own.size * change.size > 0 and own.margin(z) > 0:
            told.append(change.at)
            found.append((part, own))
    return found
