"""Plotly's figures, as the plain data that its JavaScript reads. Users' words go through `text`."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from monitor.base.terminal import printable
from monitor.outputs.report.parts import Figure
from monitor.tally import Floats

# The style sheets' variables, which page.js and figures.py look up.
BLUE, ORANGE, GREEN, RED, PURPLE = "--live", "--warn", "--final", "--bad", "--guess"
GREY, INK, CARD = "--faint", "--ink", "--card"
COLOURS = BLUE, ORANGE, GREEN, PURPLE, "--pink", "--olive", RED, INK

Trace = dict[str, Any]

_AXIS = {
    "gridcolor": "--rule",
    "zeroline": False,
    "automargin": True,
    "title": {"standoff": 8, "font": {"size": 12}},
}
_EDGE = {
    "showline": True,
    "linecolor": f"{GREY} 0.4",
    "ticks": "outside",
    "tickcolor": f"{GREY} 0.4",
    "ticklen": 4,
}
STYLE: dict[str, Any] = {  # the layout that all charts share, on the page and alone
    "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": GREY},
    "plot_bgcolor": CARD,
    "xaxis": _AXIS | _EDGE,
    "yaxis": _AXIS | {"ticklabelstandoff": 6},
    "legend": {"traceorder": "grouped", "tracegroupgap": 0, "itemwidth": 30},
    "hovermode": "x",
    "hoverlabel": {"bgcolor": CARD, "bordercolor": GREY, "font": {"color": INK}, "namelength": -1},
    "modebar": {"bgcolor": f"{CARD} 0", "color": GREY, "activecolor": INK},
}


def text(words: str, longest: int = 32) -> str:
    """Plotly reads tags and entities in every label, and beside MathJax also what lies between dollars.

    >>> text("<b>R&D</b>"), text("abcdefgh", 5), text("$1-$5")
    ('&lt;b&gt;R&amp;D&lt;/b&gt;', 'ab…gh', '&#36;1-&#36;5')
    """
    half = (longest - 1) // 2  # names that begin alike often differ at the end
    short = words if len(words) <= longest else f"{words[:half]}…{words[-half:]}"
    return html.escape(printable(short), quote=False).replace("$", "&#36;")


def faint(colour: str, opacity: float) -> str:
    return f"{colour} {opacity}"


def column(values: Iterable[Any]) -> list[Any]:
    """JSON has no NaN, and a chart has no use for more than seven digits."""
    return [
        (float(f"{each:.7g}") if np.isfinite(each) else None) if isinstance(each, float) else each
        for each in (values.tolist() if isinstance(values, np.ndarray) else values)
    ]


def line(
    name: str, x: Iterable[Any], y: Iterable[Any], colour: str, dash: str = "solid", **more: Any
) -> Trace:
    style = {"color": colour, "width": 1.5 if dash == "dot" else 2, "dash": dash}
    trace = {"name": text(name, 48), "x": column(x), "y": column(y), "mode": "lines", "line": style}
    return trace | more


def guide(name: str, x: Iterable[Any], y: Iterable[Any]) -> Trace:
    """A line to compare with."""
    return line(name, x, y, GREY, "dot", hoverinfo="skip")


def mark(name: str, x: float, y: float, colour: str, symbol: str = "circle") -> Trace:
    style = {"color": colour, "size": 11, "symbol": symbol, "line": {"color": CARD, "width": 1.5}}
    return line(name, [x], [y], colour, mode="markers", marker=style, cliponaxis=False)


def band(name: str, x: Sequence[Any], lower: Sequence[Any], upper: Sequence[Any], colour: str) -> Trace:
    """The interval of the line with this name, as one closed shape for each run of values."""
    runs: list[list[int]] = [[]]
    for place, bound in enumerate(lower):
        if bound is None:
            runs.append([])
        else:
            runs[-1].append(place)
    outline = [
        point
        for run in runs
        if run
        for point in (
            *((x[at], lower[at]) for at in run),
            *((x[at], upper[at]) for at in run[::-1]),
            (None, None),
        )
    ]
    return line(
        name,
        (each for each, _ in outline),
        (each for _, each in outline),
        colour,
        line={"width": 0},
        fill="toself",
        fillcolor=faint(colour, 0.14),
        hoverinfo="skip",
        showlegend=False,
    )


def bars(name: str, x: Iterable[Any], y: Iterable[Any], colour: str, **more: Any) -> Trace:
    trace = {"type": "bar", "name": text(name), "x": column(x), "y": column(y), "marker": {"color": colour}}
    return trace | more


def whiskers(values: Floats, lower: Floats, upper: Floats) -> dict[str, Any]:
    below, above = (column(np.nan_to_num(each)) for each in (values - lower, upper - values))
    return {"array": above, "arrayminus": below, "color": faint(INK, 0.55), "thickness": 1.2, "width": 3}


def has_intervals(traces: Iterable[Trace]) -> bool:
    """Whether a band or a whisker is drawn, for a caption to speak of."""
    return any(
        each["x"]
        if each.get("fill") == "toself"
        else "error_y" in each and any(each["error_y"]["array"] + each["error_y"]["arrayminus"])
        for each in traces
    )


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    return {"title": {"text": text(title, 60)}, **more} if title else more


def named(names: Sequence[str], title: str = "", **more: Any) -> dict[str, Any]:
    """An axis of places 0, 1, 2 and so on. As categories, names that look alike would be taken for one."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": [text(each, 22) for each in names]}
    return axis(title, type="linear", showgrid=False, ticklabeloverflow="allow", **ticks, **more)


def chart(traces: Iterable[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    # In a group of its own, a legend's entry is only as wide as its name.
    data = [{"legendgroup": each.get("name", ""), **each} for each in traces]
    return {"data": data, "layout": {"xaxis": x, "yaxis": y, **layout}}
