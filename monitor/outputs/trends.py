"""What a chart of readings over time holds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from monitor.analysis import incident
from monitor.analysis.history import History, Point, Subject, if_empty
from monitor.analysis.readings import Row, Snapshot
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.outputs.wording import rule


class Line(NamedTuple):
    name: str
    subject: Subject
    points: list[Point]  # the last is the current reading
    reason: str | None = None  # why that has no value, or what to know about it


class Limit(NamedTuple):
    value: float
    text: str


class Trend(NamedTuple):
    metric: str
    help: str
    lines: list[Line]  # the one to go by first
    reference: float | None = None
    limits: Sequence[Limit] = ()
    since: int | None = None  # when a check of it began to fail


def line(name: str, subject: Subject, window: str, snapshot: Snapshot, settings: AnalysisSettings) -> Line:
    """With its current reading alone."""
    end = snapshot.ends.get((subject.view, window))
    at = min(end or 0, snapshot.at or 0)
    if row := next(matching(subject, window, snapshot), None):
        return Line(name, subject, [Point(at, row.value, row.lower, row.upper)], row.reason)
    value = if_empty(settings.metrics[subject.metric]) if end else None
    return Line(name, subject, [Point(at, value)], "the window is empty" if value is None else None)


def matching(subject: Subject, window: str, snapshot: Snapshot) -> Iterator[Row]:
    for block in snapshot.blocks:
        if (block.view, block.window) == (subject.view, window):
            rows = block.rows
            own = rows[rows.of_metric(subject.metric) & rows.of_segment(subject.dimension, subject.segment)]
            yield from (row for row in own if row[3:5] == subject[4:])


def limits(checks: Iterable[Check], subject: Subject, window: str, reference: float | None) -> list[Limit]:
    """The bounds of the checks that judge this very reading."""
    return [
        Limit(bound, f"{check.name}: {rule(check)}")
        for check in checks
        if (check.dimension, check.window) == (subject.dimension, window)
        and subject.view in (check.view, check.fallback)
        and subject.metric in [each.name for each in check.metrics]
        and subject.class_ in (check.classes or [None])
        and (bound := incident.bound_of(check, reference)) is not None
    ]


def with_history(trend: Trend, history: History) -> Trend:
    def longer(own: Line) -> Line:
        earlier = (each for each in history.get(own.subject, ()) if each.at < own.points[-1].at)
        return own._replace(points=[*earlier, own.points[-1]])

    return trend._replace(lines=list(map(longer, trend.lines)))
