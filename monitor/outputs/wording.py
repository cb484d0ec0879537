"""How every output words a number, a time, a segment and a check's rule, and which segment is worst."""

from collections.abc import Callable
from datetime import datetime
from typing import Protocol
from zoneinfo import ZoneInfo

from monitor.analysis.readings import ALL
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.base.settings import spell
from monitor.tasks.metric import Metric

_DEMANDS = {
    "min": "at least {}",
    "max": "at most {}",
    "max_drop": "drops by at most {}",
    "max_rise": "rises by at most {}",
    "drift": "at most {} above chance",
}


class Reading(Protocol):
    @property
    def value(self) -> float | None: ...
    @property
    def lower(self) -> float | None: ...
    @property
    def upper(self) -> float | None: ...


def number(value: float | None) -> str:
    """A number for a table.

    >>> [number(each) for each in (None, 8886.0, 0.71130, 1234.56, 1.2e-07)]
    ['-', '8,886', '0.7113', '1,235', '1.2e-07']
    """
    if value is None:
        return "-"
    if abs(value) < 1e15 and (value.is_integer() or abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.4f}" if 0.001 <= abs(value) < 10 else f"{value:.4g}"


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


def counted(count: float, thing: str) -> str:
    return f"{count:,.0f} {thing}{'' if count == 1 else 's'}"


def interval(lower: float | None, upper: float | None, spell: Callable[[float | None], str] = number) -> str:
    return "" if lower is None else f"{spell(lower)} to {spell(upper)}"


def moment(at: datetime | None, zone: str) -> str:
    return at.astimezone(ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00") if at else "-"


def segment(dimension: str, value: str, lead: str = "") -> str:
    """Nothing, for the whole population.

    >>> segment("country", "DE", " for "), segment("all", "all", " for ")
    (' for country = DE', '')
    """
    return "" if dimension == ALL else f"{lead}{dimension} = {value}"


def rule(check: Check) -> str:
    """What a check demands."""
    if check.rule == "quiet":
        return "both feeds keep their rhythm"
    metric = check.metrics[0].name + ("" if check.class_ is None else f" of {check.class_}")
    bound = f"{check.bound:.0%}" if check.relative else f"{check.bound:g}"
    return f"{metric} {_DEMANDS[check.rule].format(bound)}"


def describe_checks(settings: AnalysisSettings) -> list[str]:
    data = {
        "settled": f"its data is {spell(settings.wait + settings.grace)} old",
        "arrived": "it uses labels as they come",
        "nowcast": "it estimates what the current data will settle at",
    }
    return [
        f"check {check.name} watches {check.metrics[0].name if check.metrics else 'both feeds'} "
        f"in the view {check.view}, window {check.window}: {data.get(check.view, 'its data is current')}"
        for check in settings.all_checks
    ]


def worst_first(metric: Metric, of: Reading) -> tuple[bool, bool, float]:
    """A key to sort by: the kinder end of the interval, so that a segment does not lead for being small."""
    kinder, sign = (of.lower, -1) if metric.better == "lower" else (of.upper, 1)
    return of.value is None, kinder is None, sign * (of.value or 0.0 if kinder is None else kinder)
