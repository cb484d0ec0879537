"""The plain data that the page's template lays out, and how its numbers are spelt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from monitor.outputs.console import number
from monitor.stats import Estimate

Tone = Literal["bad", "warning", "good", "plain"]
Figure = dict[str, Any]  # Plotly's `data` and `layout`


class Finding(NamedTuple):
    tone: Tone
    claim: str
    support: str = ""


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
    wide: bool = False


def figure(value: float | None) -> str:
    """A number for a sentence.

    >>> [figure(each) for each in (0.71130, 12.345, 0.0012345, 1234.5, 3.0)]
    ['0.711', '12.3', '0.00123', '1,234', '3']
    """
    if value is None or float(value).is_integer() or abs(value) >= 100:
        return number(value if value is None else float(round(value)))
    return f"{value:.3f}" if 0.1 <= abs(value) < 10 else f"{value:#.3g}"


def percent(share: float | None) -> str:
    """
    >>> percent(0.6607), percent(0.00123)
    ('66.1%', '0.12%')
    """
    if share is None:
        return "-"
    return (
        f"{100 * share:.2g}%" if 0 < share < 0.01 else f"{share:.2%}" if 0.99 < share < 1 else f"{share:.1%}"
    )


def interval(estimate: Estimate) -> str:
    return " to ".join(map(figure, estimate.bounds() or ()))


def counted(count: float, thing: str) -> str:
    return f"{count:,.0f} {thing}{'' if count == 1 else 's'}"
