"""A metric is declared once. Gauges, tables, dashboards, checks and docs all come from the declaration."""

from dataclasses import dataclass
from typing import Literal

from monitor.tasks.stats import Estimates


@dataclass(frozen=True)
class Metric:
    name: str
    help: str
    # "target" is the user's own unit, such as a regression's labels have, and "count" grows with the window.
    unit: Literal["fraction", "count", "seconds", "target", "number"] = "fraction"
    better: Literal["higher", "lower"] | None = None
    labels: bool = True  # whether it needs labels
    interval: bool = True
    classes: int = 0  # 1 for a row a class, 2 for a row a class and predicted class
    compares: str | None = None  # the metric that it sets against a baseline's
    among: str | None = None  # the series that counts its rows, where they may be few of all


Values = dict[str, Estimates]  # by metric
