"""The quantities that a report follows from period to period."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from monitor import stats
from monitor.metric import Metric
from monitor.outputs.report.evidence import Evidence
from monitor.outputs.report.parts import figure, percent
from monitor.stats import Estimate, dot, undefined
from monitor.tally import Tally
from monitor.tasks.task import Distribution

_CLASSES = 6  # the largest are followed

Cell = TypeVar("Cell", bound=tuple[str, ...])


class Signal(NamedTuple):
    name: str
    measure: Callable[[Tally], Estimate]
    labelled: bool
    spell: Callable[[float | None], str] = figure
    class_: str | None = None


def of_metric(evidence: Evidence, metric: Metric) -> Signal:
    return Signal(metric.name, partial(evidence.measure, metric), metric.labels)


def of_distribution(evidence: Evidence, of: Distribution) -> list[Signal]:
    """The mean of numbers, or the shares of classes."""
    if of.name not in evidence.tally:
        return []
    if of.numeric:
        return [Signal(f"the mean {of.name}", partial(_mean, of), of.labels)]
    task = evidence.settings.task
    classes = largest(evidence.tally.table(of.name), _CLASSES)
    if task.name == "binary" and task.class_names:
        classes = [task.class_names[1]]
    what = "labels" if of.labels else "predictions"
    return [
        Signal(f"the share of “{name}” in the {what}", partial(_share, of, name), of.labels, percent, name)
        for name in classes
    ]


def largest(weights: Mapping[Cell, float], count: int, side: int = 0) -> list[str]:
    """The heaviest classes on one side of a table, in the order of their names.

    >>> largest({("10",): 5, ("9",): 2, ("8",): 1}, 2)
    ['9', '10']
    """
    totals: dict[str, float] = defaultdict(float)
    for key, weight in weights.items():
        totals[key[side]] += weight
    chosen = sorted(totals, key=lambda name: (-totals[name], name))[:count]
    return sorted(chosen, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _mean(of: Distribution, tally: Tally) -> Estimate:
    values, counts = tally.histogram(of.name)
    if not (weight := float(counts.sum())):
        return undefined(f"no {of.what}")
    with np.errstate(all="ignore"):
        mean = dot(values, counts) / weight
        variance = dot((values - mean) ** 2, counts) / weight
    return stats.around(mean, variance, tally.amount("labelled" if of.labels else "predictions"))


def _share(of: Distribution, name: str, tally: Tally) -> Estimate:
    weights, squares = tally.table(of.name), tally.squares(of.name)
    own, square = weights.get((name,), 0.0), squares.get((name,), 0.0)
    rest = sum(weights.values()) - own, sum(squares.values()) - square
    return stats.proportion(own, rest[0], square, rest[1], f"no {of.what}")
