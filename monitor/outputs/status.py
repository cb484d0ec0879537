"""A daemon's page, in a terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from monitor.analysis.history import Point
from monitor.base.figures import number
from monitor.base.terminal import printable
from monitor.outputs.console import show, show_contrast
from monitor.outputs.overview import Fact
from monitor.outputs.page import Details
from monitor.outputs.trends import Trend
from monitor.outputs.wording import interval, segment, watched

_BARS = "▁▂▃▄▅▆▇█"
_SPARK = 16
_STATES = {"failing": ("FAIL", "bold red"), "passing": ("ok", "green"), "undefined": ("?", "dim")}


def show_model(shown: Details) -> None:
    console, (trends, traffic, worst, feeds, drift, compared) = Console(soft_wrap=True), shown.overview

    def say(*parts: str | tuple[str, str]) -> None:
        styled = [(part, "") if isinstance(part, str) else part for part in parts]
        console.print(
            Text.assemble(*((printable(text).replace("\n", "\\n"), style) for text, style in styled))
        )

    as_of = "" if shown.at is None else f", as of {shown.when(shown.at)} {shown.timezone}"
    say((shown.model, "bold underline"), f"  {shown.task}, window {shown.window}{as_of}")
    for notice in shown.notices:
        say((notice, "yellow"))
    say()
    for check in shown.checks:
        word, style = _STATES[check.state]
        severity = f" ({check.severity})" if check.state == "failing" else ""
        say((f"{word:6}", style), (check.name, "bold"), f"{severity}: {check.rule}")
        for reason in check.reasons:
            say(f"{'':6}{reason.text}")
            if reason.since:
                say((f"{'':6}{shown.since(reason.since)}", "bold"))
    say()
    heads = ["metric", "view", "value", "95% interval", "reference", "history"]
    title = "quality" + segment(*trends[0].lines[0].subject[2:4], " for the baseline, ")
    show(title, heads, (row for trend in trends for row in _rows(trend)), texts=(0, 1, 3, 5))
    for view, contrast in compared:
        show_contrast(contrast, f", in {view}")
    if worst.segments:
        show(
            f"worst segments, {len(worst.segments)} of {worst.of}, in {_named(worst.view)}",
            ["segment", "rows", watched(worst.metric, worst.class_), "95% interval", "reference", ""],
            (
                [
                    segment(each.dimension, each.segment),
                    each.rows,
                    each.value,
                    interval(each.lower, each.upper),
                    each.reference,
                    _with_note(f"FAIL {', '.join(each.fails)}" if each.fails else "", each.note),
                ]
                for each in worst.segments
            ),
            texts=(0, 3, 5),
        )
    counts = [Fact(line.name, number(line.points[-1].value)) for line in traffic.lines]
    for title, facts in {"traffic": counts, "feeds": feeds, "drift": drift, "events": shown.events}.items():
        if facts:
            say((f"{title:9}", "bold"), "; ".join(f"{name} {text}" for name, text, _ in facts))
    for why, count, examples in shown.rejections:
        say()
        say((f"{count:,} rejected as {why}", "yellow"))
        for letter in examples:
            say(f"{shown.when(letter.at)}  {letter.place}: {letter.detail}")
            say((f"  {letter.record}", "dim"))
    say()


def _rows(trend: Trend) -> list[list[object]]:
    rows: list[list[object]] = []
    for line in trend.lines:
        now = line.points[-1]
        beside = interval(now.lower, now.upper) if rows or now.value is not None else line.reason or ""
        if line.name == "nowcast" and now.value is not None:
            beside = _with_note(beside, line.reason)
        metric, reference = ("", "") if rows else (trend.metric, trend.reference)
        rows.append([metric, _named(line.name), now.value, beside, reference, sparkline(line.points)])
    return rows


def _with_note(text: str, note: str | None) -> str:
    return f"{text} ({note})".lstrip() if note else text


def sparkline(points: Sequence[Point]) -> str:
    """Its height is at least twice the narrowest interval's, so that noise looks flat.

    >>> sparkline([Point(0, 0.0), Point(1, None), Point(2, 0.5), Point(3, 1.0)])
    '▁ ▅█'
    """
    chosen = points[:: -max(1, -(-len(points) // _SPARK))][::-1]
    known = [each.value for each in chosen if each.value is not None]
    if len(known) < 2:
        return ""
    widths = [each.upper - each.lower for each in chosen if each.lower is not None and each.upper is not None]
    height = max(max(known) / 2 - min(known) / 2, min(widths, default=0)) or 1  # in halves, against overflow
    low = (max(known) / 2 + min(known) / 2 - height) / 2
    return "".join(
        " " if each.value is None else _BARS[round(7 * ((each.value / 2 - low) / height))] for each in chosen
    )


def _named(view: str) -> str:
    return "nowcast (estimate)" if view == "nowcast" else view
