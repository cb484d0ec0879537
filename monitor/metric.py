"""A metric is declared once. Gauges, tables, dashboards, checks and docs all come from the declaration."""

from dataclasses import dataclass
from typing import Literal

from monitor.stats import Estimate


@dataclass(frozen=True)
class Metric:
    name: str
    help: str
    # "target" is the unit of a regression's labels, and "count" grows with the window.
    unit: Literal["fraction", "count", "seconds", "target", "number"] = "fraction"
    better: Literal["higher", "lower"] | None = None
    labels: bool = True  # whether it needs labels
    interval: bool = True
    classes: int = 0  # 1 for a row a class, 2 for a row a class and predicted class


# A metric's name, followed by its class and predicted class if it has them.
Key = str | tuple[str, str] | tuple[str, str, str]
Values = dict[Key, Estimate]


def parts(key: Key) -> tuple[str, str | None, str | None]:
    """The metric, class and predicted class."""
    return (key, None, None) if isinstance(key, str) else (key[0], key[1], key[2] if len(key) == 3 else None)
