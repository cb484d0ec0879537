"""How every output words an interval, a segment, a cause's kind and a check's rule."""

from collections.abc import Callable
from typing import Protocol

from monitor.analysis.readings import ALL
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.base.figures import number
from monitor.base.settings import spell

KINDS = {
    "worse": "the model got worse there",
    "mix": "the mix of rows changed",
    "new": "values not seen before",
    "everywhere": "no one slice holds it",
}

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


def interval(lower: float | None, upper: float | None, spell: Callable[[float | None], str] = number) -> str:
    return "" if lower is None else f"{spell(lower)} to {spell(upper)}"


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
    bound = f"{check.bound:.0%}" if check.relative else f"{check.bound:g}"
    if check.baseline:
        way = "below" if check.rule == "max_drop" else "above"
        name = watched(check.metrics[0].compares or "", check.class_)
        return f"{name} at most {bound} {way} that of {check.baseline}"
    return f"{_watched(check)} {_DEMANDS[check.rule].format(bound)}"


def watched(metric: str, class_: str | None) -> str:
    return metric if class_ is None else f"{metric} of {class_}"


def _watched(check: Check) -> str:
    return watched(check.metrics[0].name, "each feature" if check.features else check.class_)


def describe_checks(settings: AnalysisSettings) -> list[str]:
    data = {
        "settled": f"its data is {spell(settings.wait + settings.grace)} old",
        "arrived": "it uses labels as they come",
        "nowcast": "it estimates what the current data will settle at",
    }
    return [
        f"check {check.name} watches {_watched(check) if check.metrics else 'both feeds'} "
        f"in the view {check.view}, window {check.window}: {data.get(check.view, 'its data is current')}"
        for check in settings.all_checks
    ]
