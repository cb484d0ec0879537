"""The report's charts as Plotly figures that stand alone, in the light theme."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

from plotly import graph_objects

from monitor.outputs import html
from monitor.outputs.report import plots
from monitor.outputs.report.parts import Card

_LINE = 100  # characters of a caption; Plotly wraps no text


def by_title(cards: Iterable[Card]) -> dict[str, graph_objects.Figure]:
    found, seen = {}, Counter[str]()
    for card in cards:
        seen[card.title] += 1
        found[card.title + f" ({seen[card.title]})" * (seen[card.title] > 1)] = _alone(card)
    return found


def _alone(card: Card) -> graph_objects.Figure:
    assert card.figure
    bands = plots.has_intervals(each for each in card.figure["data"] if "fill" in each)
    caption = card.caption + " Bands are 95% intervals." * bands
    lines = [plots.text(each, _LINE) for each in textwrap.wrap(caption.strip(), _LINE)]
    title = {"text": plots.text(card.title, _LINE), "subtitle": {"text": "<br>".join(lines)}}
    top = 60 + 16 * len(lines)
    style = plots.STYLE | {
        "paper_bgcolor": plots.CARD,
        "margin": {"l": 16, "r": 16, "t": top, "b": 16},
        "title": {
            "font": {"size": 16, "color": plots.INK},
            "subtitle": {"font": {"size": 12, "color": plots.GREY}},
            "x": 0,
            "y": 1,
            "yanchor": "top",
            "pad": {"l": 16, "t": 16},
        },
    }
    own = card.figure["layout"]
    layout = own | {"title": title, "height": top + own.get("height", 340), "template": {"layout": style}}
    return graph_objects.Figure(_painted(card.figure["data"]), _painted(layout))


def _painted(value: Any, is_colour: bool = False) -> Any:
    """Only under a key for colours: a class may be called "--ink".

    >>> _painted({"name": "--card", "marker": {"color": ["--card", "--live 0.5"]}})
    {'name': '--card', 'marker': {'color': ['rgba(255, 255, 255, 1)', 'rgba(37, 99, 235, 0.5)']}}
    """
    match value:
        case str() if is_colour:
            name, _, opacity = value.partition(" ")
            return "rgba({}, {}, {}, {})".format(*_palette()[name], opacity or 1)
        case list() | tuple():
            return [_painted(each, is_colour) for each in value]
        case dict():
            return {key: _painted(each, "color" in key) for key, each in value.items()}
    return value


@cache
def _palette() -> dict[str, bytes]:
    """The style sheets give each colour for the light theme first."""
    sheets = files(html) / "theme.css", files("monitor.outputs.report") / "page.css"
    found = re.findall(r"(--\w+): #(\w+);", "".join(each.read_text("utf-8") for each in sheets))
    return {
        name: bytes.fromhex(digits if len(digits) == 6 else "".join(2 * each for each in digits))
        for name, digits in reversed(found)
    }
