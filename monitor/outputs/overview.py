"""A model as a person wants to see it first. The page and `monitor status` both draw this."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from monitor.analysis.damage import INCOMPLETE
from monitor.analysis.readings import ALL, CHECK_FAILING, Row, Snapshot
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.engine.windows import View
from monitor.metric import Metric
from monitor.settings import SECOND, spell

State = Literal["failing", "passing", "undefined"]

_FEATURED = 4
_WORST = 8
_REASONS = 5
_FAVOURITES = ("precision", "recall", "accuracy", "rmse", "r2", "bias")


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
            Fact(metric, row.reason or "-" if row.value is None else f"{row.value:.4f}")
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
        for row in takewhile(lambda row: row.dimension == ALL, block.rows)
        if row.class_ is None
    }


def featured(snapshot: Snapshot, settings: AnalysisSettings) -> list[Metric]:
    """The headline, then what the checks watch, then the best known; all as far as the events give them."""
    own = {each.name: each for each in settings.task.metrics if not each.classes}
    checked = [check.metrics[0].name for check in settings.all_checks if check.configured]
    rest = [name for name, each in own.items() if each.better and each.interval]
    names = [
        name
        for name in dict.fromkeys([*settings.task.headlines, *checked, *_FAVOURITES, *rest])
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


def _check_rows(snapshot: Snapshot) -> dict[str | None, list[Row]]:
    found = defaultdict(list)
    for block in snapshot.blocks:
        for row in takewhile(lambda row: row.metric == CHECK_FAILING, block.rows):
            found[row.class_].append(row)
    return found


def _verdict(check: Check, rows: list[Row]) -> Verdict:
    state: State = "passing"
    told = [row for row in rows if row.value]
    if told:
        state = "failing"
    elif all(row.value is None for row in rows):
        state, told = "undefined", rows[:1]
    reasons = [row.reason or "" if row.dimension == ALL else f"{_name(row)}: {row.reason}" for row in told]
    if len(reasons) > _REASONS:
        reasons[_REASONS:] = [f"and {len(reasons) - _REASONS:,} more segments"]
    return Verdict(check.name, state, check.severity, check.configured, _rule(check), reasons)


def _rule(check: Check) -> str:
    if check.rule == "quiet":
        return "both feeds keep their rhythm"
    metric = check.metrics[0].name + ("" if check.class_ is None else f" of {check.class_}")
    bound = f"{check.bound:.0%}" if check.relative else f"{check.bound:g}"
    demands = {
        "min": "at least",
        "max": "at most",
        "max_drop": "drops by at most",
        "max_rise": "rises by at most",
    }
    demand = f"{demands[check.rule]} {bound}" if check.rule in demands else f"at most {bound} above chance"
    where = "" if check.dimension == ALL else f" in each {check.dimension}"
    return f"{metric} {demand}{where} ({check.view}, {check.window})"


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
    """By the kinder end of the interval, so that a segment does not lead just for being small."""
    view, checks = _views(metric, settings, now)[0], _check_rows(snapshot)
    for check in settings.all_checks:
        failing = check.dimension != ALL and any(row.value for row in checks[check.name])
        if failing and check.window == window and check.metrics[0].better and check.class_ is None:
            metric, view = check.metrics[0], check.view
            break
    count = "labelled" if metric.labels and settings.default is None and view != "nowcast" else "predictions"
    failed = {row[:2] for rows in checks.values() for row in rows if row.value}
    before = {row[:2]: row.value for row in snapshot.rows("reference", ALL) if row.metric == metric.name}
    counted = snapshot.rows("recent" if view == "nowcast" else view, window)
    sizes = {row[:2]: row.value for row in counted if row.metric == count}
    found = [
        Slice(
            _name(row),
            sizes.get(row[:2]),
            row.value,
            row.lower,
            row.upper,
            before.get(row[:2], before.get((ALL, ALL))),
            row[:2] in failed,
        )
        for row in snapshot.rows(view, window)
        if row.metric == metric.name and row.dimension != ALL and row.value is not None
    ]

    def order(each: Slice) -> tuple[bool, bool, float]:
        kinder = each.lower if metric.better == "lower" else each.upper
        value = each.value if kinder is None else kinder
        return not each.failing, kinder is None, -value if metric.better == "lower" else value

    return Worst(metric.name, view, len(found), sorted(found, key=order)[:_WORST])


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


def _name(row: Row) -> str:
    return f"{row.dimension} = {row.segment}"
