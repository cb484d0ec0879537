"""The plain data that the page's template lays out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from monitor.analysis.explanation import Row
from monitor.analysis.moved import Moved
from monitor.engine.segments import Segment

Tone = Literal["bad", "warning", "good", "plain"]
MARKS: dict[Tone, str] = {"bad": "Problem", "warning": "Look", "good": "Good", "plain": "Note"}
Figure = dict[str, Any]  # Plotly's `data` and `layout`


class Finding(NamedTuple):
    tone: Tone
    claim: str
    support: str = ""
    segments: Sequence[Segment] = ()  # those that it names


class Bar(NamedTuple):
    """A value and its interval, drawn in a table's cell. Each is a percentage of the cell's width."""

    value: float
    lower: float
    upper: float
    overall: float | None


class Line(NamedTuple):
    cells: Sequence[str | Bar]
    tone: Tone = "plain"


class Table(NamedTuple):
    heads: Sequence[str]
    lines: Sequence[Line]
    texts: Sequence[int] = (0,)  # the columns that hold words, not numbers


@dataclass(frozen=True)
class Card:
    title: str
    caption: str
    figure: Figure | None = None
    table: Table | None = None
    causes: Sequence[Row] = ()
    inputs: Sequence[Moved] = ()
    wide: bool = False
