"""A model as a person wants to see it first. The page and `monitor status` both draw this."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from monitor.analysis import incident, ranking
from monitor.analysis.catalog import is_compared
from monitor.analysis.damage import INCOMPLETE
from monitor.analysis.history import History, Subject
from monitor.analysis.ranking import Side
from monitor.analysis.readings import ALL, Contrast, Row, Snapshot
from monitor.analysis.settings import AnalysisSettings
from monitor.base.figures import number
from monitor.base.settings import SECOND, spell
from monitor.engine.segments import WHOLE, Segment
from monitor.engine.windows import View
from monitor.outputs import trends
from monitor.outputs.trends import Trend
from monitor.tasks.metric import Metric
from monitor.tasks.task import qualities

_FEATURED = 4
_WORST = 8


class Slice(NamedTuple):
    dimension: str
    segment: str
    rows: float | None
    value: float
    lower: float | None
    upper: float | None
    reference: float | None
    fails: Sequence[str]  # the checks
    note: str | None = None  # of a nowcast


class Worst(NamedTuple):
    metric: str
    class_: str | None
    view: str
    of: int  # how many segments have a value
    segments: list[Slice]
    instead: str  # what to say if there are none


class Fact(NamedTuple):
    name: str
    text: str
    metric: str | None = None


class Overview(NamedTuple):
    trends: list[Trend]
    traffic: Trend
    worst: Worst
    feeds: list[Fact]
    drift: list[Fact]
    compared: Sequence[tuple[str, Contrast]] = ()  # each with its view

    def with_history(self, history: History) -> "Overview":
        *own, traffic = (trends.with_history(each, history) for each in (*self.trends, self.traffic))
        return self._replace(trends=own, traffic=traffic)


def damage_notices(snapshot: Snapshot, by_window: bool = True) -> list[str]:
    """A sentence for each way in which windows may have lost events."""
    windows = defaultdict(list)
    for (view, window), reason in snapshot.damaged.items():
        why = f"{reason}: a gap in the topics was skipped" if reason == INCOMPLETE else reason
        windows[why].append("the reference" if view == "reference" else f"{view} {window}")
    return [
        f"Some readings are {why}"
        + (f" ({', '.join(names)})" if by_window else "")
        + ". Checks that rest on the lost events are not judged."
        for why, names in windows.items()
    ]


def overview(snapshot: Snapshot, settings: AnalysisSettings, window: str) -> Overview:
    """Its lines have only their current readings."""
    now = whole(snapshot, window)
    bounded = [check for check in settings.all_checks if check.rule in ("min", "max")]

    def trend(metric: Metric) -> Trend:
        subjects = [
            Subject(view, metric.name, *lead(snapshot)) for view in views(metric, window, snapshot, settings)
        ]
        lines = [trends.line(each.view, each, window, snapshot, settings) for each in subjects]
        reference = incident.reference_of(subjects[0], snapshot)
        limits = [limit for each in subjects for limit in trends.limits(bounded, each, window, reference)]
        return Trend(metric.name, metric.help, lines, reference, limits)

    own = [trend(metric) for metric in featured(snapshot, settings)]
    counts = [
        trends.line(name, Subject(settings.soonest(settings.metrics[name]), name), window, snapshot, settings)
        for name in ("predictions", "labelled")
    ]
    return Overview(
        own,
        Trend("traffic", "Predictions made, and predictions that got a label, in each window.", counts),
        _worst(settings.metrics[own[0].metric], window, snapshot, settings),
        list(_feeds(now)),
        [
            Fact(name, row.reason or "-" if row.value is None else number(row.value), name)
            for name, metric in settings.metrics.items()
            if name.endswith(("_psi", "_ks")) and (row := now.get((settings.soonest(metric), name)))
        ],
        [(view, each) for (view, name), own in snapshot.contrasts.items() if name == window for each in own],
    )


def lead(snapshot: Snapshot) -> Segment:
    """Whose figures come first: the whole population's, unless that pools shadows with the baseline."""
    pooled = (each for own in snapshot.contrasts.values() for each in own if each.pooled)
    return next((Segment(each.dimension, each.baseline) for each in pooled), WHOLE)


def whole(snapshot: Snapshot, window: str) -> dict[tuple[str, str], Row]:
    """The whole population's plain rows in a window and in the reference, by view and metric."""
    return {
        (block.view, row.metric): row
        for block in snapshot.blocks
        if block.window in (window, ALL)
        for row in block.rows[block.rows.of_whole & block.rows.plain]
    }


def featured(snapshot: Snapshot, settings: AnalysisSettings) -> list[Metric]:
    """The headline, what the checks watch, then what the task features; as far as the events give them."""
    task = settings.task
    own = {each.name: each for each in task.metrics if not each.classes}
    checked = [
        check.metrics[0].compares or check.metrics[0].name
        for check in settings.all_checks
        if check.configured
    ]
    names = [
        name
        for name in dict.fromkeys([*task.headlines, *checked, *task.featured, *qualities(task)])
        if name in own
    ]
    defined = {
        metric for (_, metric), row in whole(snapshot, settings.longest.name).items() if row.value is not None
    }
    return [own[name] for name in [name for name in names if name in defined] or names][:_FEATURED]


def views(metric: Metric, window: str, snapshot: Snapshot, settings: AnalysisSettings) -> list[View]:
    """The views that show a metric: the soonest that can be trusted, then the others."""
    found = [settings.soonest(metric)]
    if nowcast := next(snapshot.rows("nowcast", window, metric.name), None):
        soonest = next(snapshot.rows(found[0], window, metric.name), None)
        is_blind = found == ["settled"] or soonest is None or soonest.value is None
        found.insert(0 if is_blind and nowcast.value is not None else 1, "nowcast")
    is_final = "settled" in settings.views_of(metric)
    return [*found, "settled"] if is_final and "settled" not in found else found


def ranked(
    metric: Metric, class_: str | None, view: str, window: str, snapshot: Snapshot, settings: AnalysisSettings
) -> list[Slice]:
    """The segments that have a value. Those that fail a check of it lead, then those that fail another."""

    def read(view: str, window: str, name: str) -> Iterator[Row]:
        return (row for row in snapshot.rows(view, window, name) if row.class_ in (None, class_))

    count = "labelled" if metric.labels and settings.default is None and view != "nowcast" else "predictions"
    counted = read("recent" if view == "nowcast" else view, window, count)
    after = Side.of(metric, chain(read(view, window, metric.name), counted))
    names = dict.fromkeys([metric.name, *ranking.counts(metric)])
    before = Side.of(metric, (row for name in names for row in read("reference", ALL, name)))
    fails, places = defaultdict(list), dict[Segment, int]()
    for check, failures in snapshot.failures.items():
        for place, each in enumerate(failures):
            fails[part := Segment(*each[:2])].append(check)
            if (each.metric, each.class_) == (metric.name, class_):
                places.setdefault(part, place)
    order = ranking.worst_first(metric, after, (before, after))
    order.sort(key=lambda each: (each not in places, places.get(each, 0), not fails[each]))
    return [
        Slice(
            *each,
            after.rows.get(each),
            row.value,
            row.lower,
            row.upper,
            before.value(each if each in before.readings else WHOLE),
            fails[each],
            row.reason if view == "nowcast" else None,
        )
        for each in order
        if (row := after.readings[each]).value is not None
    ]


def _worst(metric: Metric, window: str, snapshot: Snapshot, settings: AnalysisSettings) -> Worst:
    """By what the first check that fails in a segment judges, or else by this metric."""
    view, class_ = views(metric, window, snapshot, settings)[0], None
    for check in sorted(settings.all_checks, key=lambda each: each.severity != "critical"):
        failures = snapshot.failures.get(check.name)
        if failures and check.dimension != ALL and not is_compared(check.metrics[0]):
            metric, class_, view = settings.metrics[failures[0].metric], failures[0].class_, failures[0].view
            break
    found = ranked(metric, class_, view, window, snapshot, settings)
    instead = "Name fields under “segments” in the configuration to see where the model does worst."
    if settings.segments:
        why = trends.line("", Subject(view, metric.name, class_=class_), window, snapshot, settings).reason
        instead = f"No segment has a value of {metric.name} yet" + f": {why}" * bool(why) + "."
    return Worst(metric.name, class_, view, len(found), found[:_WORST], instead)


def _feeds(now: Mapping[tuple[str, str], Row]) -> Iterator[Fact]:
    def span(seconds: float) -> str:
        return spell(seconds * SECOND) if seconds >= 10 else f"{seconds:.1f}s"

    for name, view, metric, form in (
        ("newest prediction", "recent", "prediction_age_seconds", lambda age: f"{span(age)} ago"),
        ("newest label", "recent", "label_age_seconds", lambda age: f"{span(age)} ago"),
        ("labelled so far", "recent", "label_coverage", "{:.1%}".format),
        ("median label delay", "arrived", "label_delay_p50_seconds", span),
        ("labels unmatched", "recent", "unmatched_ratio", "{:.1%}".format),
    ):
        row = now.get((view, metric))
        yield Fact(
            name, "-" if row is None or row.value is None else form(row.value), metric if row else None
        )
