"""The chart that an address asks for: any metric, class, segment and view, or those of a check."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from monitor.analysis import incident
from monitor.analysis.catalog import is_compared
from monitor.analysis.history import Subject
from monitor.analysis.readings import ALL, Failure, Row, Snapshot
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.base.errors import InputError, suggest
from monitor.engine.windows import View
from monitor.outputs import overview, trends
from monitor.outputs.trends import Trend
from monitor.outputs.wording import segment
from monitor.tasks.metric import Metric

Name = TypeVar("Name", bound=str)

KEYS = "check", "metric", "class", "predicted_class", "dimension", "segment", "view"  # of an address

_LINES = 10


class Focus(NamedTuple):
    """Without a segment it is the worst ten of the dimension, and likewise without a class."""

    metric: str
    view: View
    dimension: str = ALL
    segment: str | None = ALL
    class_: str | None = None
    predicted_class: str | None = None
    check: str | None = None


class Choices(NamedTuple):
    """What could take the place of each part of a focus."""

    metrics: Sequence[str]
    views: Sequence[str]
    dimensions: Sequence[str]
    segments: Sequence[str]
    classes: Sequence[str]


def chosen(name: str, known: Collection[Name], lack: str) -> Name:
    for each in known:
        if each == name:
            return each
    raise InputError(f"{lack} {name!r}. {suggest(name, known)}")


def check_of(query: Mapping[str, str], settings: AnalysisSettings) -> Check | None:
    checks = {each.name: each for each in settings.all_checks}
    return checks[chosen(query["check"], checks, "There is no check")] if "check" in query else None


def failure_of(check: Check, name: str | None, snapshot: Snapshot) -> Failure | None:
    """That of a segment, or else the worst."""
    return next(
        (each for each in snapshot.failures.get(check.name, ()) if name in (None, each.segment)), None
    )


def resolved(query: Mapping[str, str], window: str, snapshot: Snapshot, settings: AnalysisSettings) -> Focus:
    """A check gives what the address leaves out. With neither, it is the headline."""
    check = check_of(query, settings)
    given = {**(_of_check(check, query.get("segment"), snapshot) if check else {}), **query}
    name = given.get("metric") or overview.featured(snapshot, settings)[0].name
    metric = settings.metrics[chosen(name, settings.metrics, "There is no metric")]
    usual = overview.views(metric, window, snapshot, settings)[0]
    view = chosen(given.get("view", usual), settings.views_of(metric), f"{name} has no view")
    if "dimension" not in given and metric in settings.task.metrics:
        given |= zip(("dimension", "segment"), overview.lead(snapshot), strict=True)
    dimension = chosen(given.get("dimension", ALL), [ALL, *settings.dimensions], "There is no dimension")
    if dimension not in (possible := settings.dimensions_of(metric)):
        dimension, _ = possible[0], given.pop("segment", None)
    class_, predicted = (
        given.get(key) if metric.classes > place else None
        for place, key in enumerate(("class", "predicted_class"))
    )
    part = ALL if dimension == ALL else given.get("segment")
    return Focus(name, view, dimension, part, class_, predicted, check.name if check else None)


def trend(focus: Focus, window: str, snapshot: Snapshot, settings: AnalysisSettings) -> Trend:
    metric, subjects = settings.metrics[focus.metric], _subjects(focus, window, snapshot, settings)
    reference = None
    if is_one(focus, metric):
        views = dict.fromkeys([focus.view, *overview.views(metric, window, snapshot, settings)])
        names = {subjects[0]._replace(view=view): str(view) for view in views}
        is_level = metric.unit != "count" and not metric.compares
        reference = incident.reference_of(subjects[0], snapshot) if is_level else None
    else:
        names = {each: _name(each, focus) for each in subjects}
    lines = [trends.line(name, each, window, snapshot, settings) for each, name in names.items()]
    limits = chain(*(trends.limits(settings.all_checks, each, window, reference) for each in subjects))
    return Trend(metric.name, metric.help, lines, reference, list(dict.fromkeys(limits)))


def is_one(focus: Focus, metric: Metric) -> bool:
    return None not in (focus.segment, *(focus.class_, focus.predicted_class)[: metric.classes])


def choices(focus: Focus, window: str, snapshot: Snapshot, settings: AnalysisSettings) -> Choices:
    metric, rows = settings.metrics[focus.metric], _rows(focus, window, snapshot, settings)

    def named(own: str | None, found: Iterable[str | None]) -> list[str]:
        return sorted(each for each in {own, *found} if each is not None)

    return Choices(
        [name for name, each in settings.metrics.items() if settings.views_of(each)],
        settings.views_of(metric),
        settings.dimensions_of(metric),
        named(focus.segment, (row.segment for row in rows)) if focus.dimension != ALL else [],
        named(focus.class_, (row.class_ for row in rows)),
    )


def _of_check(check: Check, name: str | None, snapshot: Snapshot) -> dict[str, str]:
    """One that passes has no segment or class of its own to show. One of the feeds shows the predictions'."""
    metric = check.metrics[0].name if check.metrics else "prediction_age_seconds"
    own = {"metric": metric, "view": check.view, "dimension": check.dimension, "class": check.class_}
    if failure := failure_of(check, name, snapshot):
        own |= {
            "metric": failure.metric,
            "view": failure.view,
            "segment": failure.segment,
            "class": failure.class_,
        }
    return {key: value for key, value in own.items() if value is not None}


def _rows(focus: Focus, window: str, snapshot: Snapshot, settings: AnalysisSettings) -> list[Row]:
    """The dimension's. An empty window still has a history, so others then tell what there is to draw."""
    for view, name in ((focus.view, window), (focus.view, settings.longest.name), ("reference", ALL)):
        if rows := [
            row for row in snapshot.rows(view, name, focus.metric) if row.dimension == focus.dimension
        ]:
            return rows
    return []


def _subjects(focus: Focus, window: str, snapshot: Snapshot, settings: AnalysisSettings) -> list[Subject]:
    """The worst first. Segments are ranked as in the table of the worst, and classes by value."""
    metric = settings.metrics[focus.metric]
    if is_one(focus, metric):
        return [Subject(focus.view, focus.metric, focus.dimension, focus.segment or "", *focus[4:6])]
    rows = [
        row
        for row in _rows(focus, window, snapshot, settings)
        if all(own in (None, each) for own, each in zip(focus[3:6], (row.segment, *row[3:5]), strict=True))
    ]
    sign = 1 if metric.better == "higher" else -1
    rows.sort(key=lambda row: (row.value is None, row.class_ == row.predicted_class, sign * (row.value or 0)))
    if focus.segment is None and (focus.class_ or not metric.classes) and not is_compared(metric):
        worst = overview.ranked(metric, focus.class_, focus.view, window, snapshot, settings)
        places = {each[:2]: place for place, each in enumerate(worst)}
        rows.sort(key=lambda row: places.get(row[:2], len(places)))
    return [Subject(focus.view, row.metric, *row[:2], *row[3:5]) for row in rows[:_LINES]]


def _name(subject: Subject, focus: Focus) -> str:
    """By what sets it apart from the others."""
    parts = [
        segment(subject.dimension, subject.segment) if focus.segment is None else None,
        subject.class_ if focus.class_ is None else None,
        subject.predicted_class and f"predicted as {subject.predicted_class}",
    ]
    return ", ".join(filter(None, parts))
