"""A model as a person wants to see it first. The page and `monitor status` both draw this."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from monitor.analysis import ranking
from monitor.analysis.damage import INCOMPLETE
from monitor.analysis.ranking import Side
from monitor.analysis.readings import ALL, Row, Snapshot
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.base.figures import number
from monitor.base.settings import SECOND, spell
from monitor.engine.segments import WHOLE
from monitor.engine.windows import View
from monitor.outputs.wording import rule, segment
from monitor.tasks.metric import Metric
from monitor.tasks.task import qualities

State = Literal["failing", "passing", "undefined"]

_FEATURED = 4
_WORST = 8
_REASONS = 5


class Point(NamedTuple):
    at: int  # where its window ends
    value: float | None
    lower: float | None = None
    upper: float | None = None


History = Mapping[tuple[str, str], Sequence[Point]]  # by view and metric, oldest first


class Line(NamedTuple):
    name: str
    points: list[Point]  # the last is the current reading


class Trend(NamedTuple):
    metric: str
    help: str
    lines: list[Line]  # one a view, the one to go by first
    reason: str | None = None  # why the first has no value, or what to know about it
    reference: float | None = None
    limits: tuple[float, ...] = ()  # the `min` and `max` of checks


class Verdict(NamedTuple):
    name: str
    state: State
    severity: str
    configured: bool
    rule: str
    reasons: list[str]


class Slice(NamedTuple):
    name: str
    rows: float | None
    value: float
    lower: float | None
    upper: float | None
    reference: float | None
    failing: bool


class Worst(NamedTuple):
    metric: str
    view: str
    of: int  # how many segments have a value
    segments: list[Slice]


class Fact(NamedTuple):
    name: str
    text: str


class Overview(NamedTuple):
    trends: list[Trend]
    traffic: Trend
    worst: Worst
    feeds: list[Fact]
    drift: list[Fact]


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


def overview(snapshot: Snapshot, settings: AnalysisSettings, window: str, history: History) -> Overview:
    now = whole(snapshot, window)

    def points(view: str, metric: str, otherwise: float | None = None) -> list[Point]:
        """`otherwise` is the value of an empty window, which has no rows."""
        row, end = now.get((view, metric)), snapshot.ends.get((view, window), 0)
        at = min(end, snapshot.at or 0)
        current = Point(at, row.value, row.lower, row.upper) if row else Point(at, otherwise if end else None)
        return [*(each for each in history.get((view, metric), ()) if each.at < at), current]

    def trend(metric: Metric) -> Trend:
        views = _views(metric, settings, now)
        lead, reference = now.get((views[0], metric.name)), now.get(("reference", metric.name))
        limits = tuple(
            check.bound
            for check in settings.all_checks
            if check.rule in ("min", "max") and (check.metrics, check.window) == ((metric,), window)
        )
        lines = [Line(view, points(view, metric.name)) for view in views]
        reason = lead.reason if lead else "the window is empty"
        return Trend(metric.name, metric.help, lines, reason, reference.value if reference else None, limits)

    trends = [trend(metric) for metric in featured(snapshot, settings)]
    counts = [
        Line(name, points(soonest(settings.metrics[name], settings), name, otherwise=0.0))
        for name in ("predictions", "labelled")
    ]
    return Overview(
        trends,
        Trend("traffic", "Predictions made, and predictions that got a label, in each window.", counts),
        _worst(snapshot, settings, window, settings.metrics[trends[0].metric], now),
        list(_feeds(now)),
        [
            Fact(metric, row.reason or "-" if row.value is None else number(row.value))
            for metric in settings.metrics
            if metric.endswith(("_psi", "_ks"))
            and (row := now.get((_views(settings.metrics[metric], settings, now)[0], metric)))
        ],
    )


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
    checked = [check.metrics[0].name for check in settings.all_checks if check.configured]
    names = [
        name
        for name in dict.fromkeys([*task.headlines, *checked, *task.featured, *qualities(task)])
        if name in own
    ]
    defined = {
        metric for (_, metric), row in whole(snapshot, settings.longest.name).items() if row.value is not None
    }
    return [own[name] for name in [name for name in names if name in defined] or names][:_FEATURED]


def soonest(metric: Metric, settings: AnalysisSettings) -> View:
    """Of the model's views that count what has happened, the one in which a change shows first."""
    order: tuple[View, ...] = ("arrived", "recent") if metric.labels else ("recent", "arrived")
    return next(
        (view for view in order if view in settings.shown_views and settings.shows(view, metric)), "settled"
    )


def verdicts(snapshot: Snapshot, settings: AnalysisSettings) -> list[Verdict]:
    """Failing checks first."""
    rows = _check_rows(snapshot)
    found = [_verdict(check, rows[check.name]) for check in settings.all_checks]
    return sorted(found, key=lambda each: (each.state != "failing", each.severity != "critical"))


def _check_rows(snapshot: Snapshot) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = defaultdict(list)
    for block in snapshot.blocks:
        if check := block.rows.check:
            found[check] += block.rows
    return found


def _verdict(check: Check, rows: list[Row]) -> Verdict:
    state: State = "passing"
    told = [row for row in rows if row.value]
    if told:
        state = "failing"
    elif all(row.value is None for row in rows):
        state, told = "undefined", rows[:1]
    else:  # such as that the reference has caught up
        told = [row for row in rows if row.value == 0 and row.reason]
    reasons = [
        row.reason or "" if row.dimension == ALL else f"{segment(*row[:2])}: {row.reason}" for row in told
    ]
    if len(reasons) > _REASONS:
        reasons[_REASONS:] = [f"and {len(reasons) - _REASONS:,} more segments"]
    return Verdict(check.name, state, check.severity, check.configured, _rule(check), reasons)


def _rule(check: Check) -> str:
    where = "" if check.dimension == ALL else f" in each {check.dimension}"
    return rule(check) + f"{where} ({check.view}, {check.window})" * (check.rule != "quiet")


def _views(metric: Metric, settings: AnalysisSettings, now: Mapping[tuple[str, str], Row]) -> list[str]:
    """The views that show a metric: the soonest that can be trusted, then the others."""
    views: list[str] = [soonest(metric, settings)]
    if nowcast := now.get(("nowcast", metric.name)):
        views.insert(0 if views == ["settled"] and nowcast.value is not None else 1, "nowcast")
    return views if "settled" in views or "settled" not in settings.shown_views else [*views, "settled"]


def _worst(
    snapshot: Snapshot,
    settings: AnalysisSettings,
    window: str,
    metric: Metric,
    now: Mapping[tuple[str, str], Row],
) -> Worst:
    """Failing segments first."""
    view, checks = _views(metric, settings, now)[0], _check_rows(snapshot)
    for check in settings.all_checks:
        failing = check.dimension != ALL and any(row.value for row in checks[check.name])
        if failing and check.window == window and check.metrics[0].better and check.class_ is None:
            metric, view = check.metrics[0], check.view
            break
    count = "labelled" if metric.labels and settings.default is None and view != "nowcast" else "predictions"
    failed = {row[:2] for rows in checks.values() for row in rows if row.value}
    counted = snapshot.rows("recent" if view == "nowcast" else view, window, count)
    after = Side.of(metric, chain(snapshot.rows(view, window, metric.name), counted))
    names = metric.name, *ranking.counts(metric)
    before = Side.of(metric, (row for name in names for row in snapshot.rows("reference", ALL, name)))
    found = [
        Slice(
            segment(*each),
            after.rows.get(each),
            row.value,
            row.lower,
            row.upper,
            before.value(each if each in before.readings else WHOLE),
            each in failed,
        )
        for each in ranking.worst_first(metric, after, (before, after))
        if (row := after.readings[each]).value is not None
    ]
    found.sort(key=lambda each: not each.failing)
    return Worst(metric.name, view, len(found), found[:_WORST])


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
        yield Fact(name, "-" if row is None or row.value is None else form(row.value))
