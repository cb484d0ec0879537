"""The quantities that are followed from period to period."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from monitor.analysis.measure import Measures, shares
from monitor.analysis.periods import Periods
from monitor.analysis.settings import AnalysisSettings
from monitor.base.figures import figure, percent
from monitor.engine.segments import WHOLE, Segment
from monitor.tally import Floats
from monitor.tasks import stats
from monitor.tasks.metric import Metric
from monitor.tasks.stats import Estimates
from monitor.tasks.task import Distribution

_CLASSES = 6  # the largest are followed

Cell = TypeVar("Cell", bound=tuple[str, ...])


class Signal(NamedTuple):
    name: str
    metric: Metric  # itself, or else the count of the rows that it rests on
    read: Callable[[Measures], Estimates]
    spell: Callable[[float | None], str] = figure
    class_: str | None = None


def of_metric(metric: Metric) -> Signal:
    return Signal(metric.name, metric, lambda measures: measures.values[metric.name])


def by_period(periods: Periods, signal: Signal, segment: Segment) -> tuple[Estimates, Floats]:
    """Its value in each period, and the rows behind that."""
    edges = np.arange(len(periods) + 1)
    found = (
        periods.by_period
        if segment == WHOLE
        else periods.stretches(edges.tolist(), [signal.metric], [segment])
    )
    return signal.read(found).take(edges[:-1]), found.size(signal.metric)[edges[:-1]]


def levels(
    periods: Periods, signal: Signal, edges: Sequence[int], population: Sequence[Segment]
) -> Estimates:
    """Its value from each edge up to the next, in these segments together."""
    return signal.read(periods.stretches(edges, [signal.metric], population)).take(np.arange(len(edges) - 1))


def of_distribution(periods: Periods, of: Distribution) -> list[Signal]:
    """The mean of numbers, or the shares of classes."""
    if of.name not in periods.tally.whole:
        return []
    rows = replace(periods.settings.metrics["labelled" if of.labels else "predictions"], among=of.among)
    if of.numeric:
        return [Signal(f"the mean {of.name}", rows, partial(_mean, of))]
    task = periods.settings.task
    classes = largest(periods.tally.counts(of.name), _CLASSES)
    if task.name == "binary" and task.class_names:
        classes = [task.class_names[1]]
    what = "labels" if of.labels else "predictions"
    return [
        Signal(f"the share of “{name}” in the {what}", rows, partial(_share, of, name), percent, name)
        for name in classes
    ]


def of_output(settings: AnalysisSettings) -> list[Signal]:
    """The mean and the spread of the scores, or of the predicted numbers."""
    if (of := settings.task.output) is None:
        return []
    rows = settings.metrics["predictions"]
    return [
        Signal(f"the mean {of.name}", rows, partial(_mean, of)),
        Signal(f"the {of.name} spread", rows, partial(_spread, of)),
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


@np.errstate(all="ignore")
def _mean(of: Distribution, measures: Measures) -> Estimates:
    own = measures.tally.histogram(of.name)
    mean = own.runs.sum(own.values * own.counts) / own.whole
    variance = own.runs.sum((own.values - own.runs.spread(mean)) ** 2 * own.counts) / own.whole
    return stats.around(mean, variance, of.rows(measures.tally)).unless(own.whole == 0, f"no {of.what}")


@np.errstate(all="ignore")
def _spread(of: Distribution, measures: Measures) -> Estimates:
    """The standard deviation."""
    own = measures.tally.histogram(of.name)
    squares = (own.values - own.runs.spread(_mean(of, measures).value)) ** 2
    second, fourth = (own.runs.sum(each * own.counts) / own.whole for each in (squares, squares * squares))
    variance = np.nan_to_num((fourth - second * second) / second / 4)
    found = stats.around(np.sqrt(second), variance, measures.tally.amount("predictions"))
    return found.unless(own.whole == 0, f"no {of.what}")


@np.errstate(all="ignore")
def _share(of: Distribution, name: str, measures: Measures) -> Estimates:
    """It is 0 where the class is absent. A row's boxes or tags go together, so they count for one row."""
    tally = measures.tally
    found = shares(tally, of.name, [name]).at(tally.each_with([name]), f"no {of.what}")
    share, size = found.given
    return found._replace(given=(share, np.minimum(size, of.rows(tally))))
