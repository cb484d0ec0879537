"""How far a window's distributions are from the reference's."""

import math
from typing import NamedTuple

import numpy as np

from monitor import stats
from monitor.analysis import catalog
from monitor.analysis.cache import Each, afresh
from monitor.analysis.sheets import Reference, Sheet
from monitor.engine.segments import Segment
from monitor.metric import Values
from monitor.stats import Estimate, undefined
from monitor.tally import Histogram, Tally
from monitor.tasks import Task
from monitor.tasks.task import Distribution

_DECILES = np.arange(1, 10)


class Counts(NamedTuple):
    """The same bins, or classes, on both sides. None is empty on both."""

    reference: list[float]
    window: list[float]


def drift(window: Sheet, reference: Reference, task: Task, each: Each = afresh) -> Sheet:
    """Distances for the distributions that the window's sheet can show."""
    with_labels = any(metric.labels and metric.name in window.metrics for metric in task.metrics)
    watched = [of for of in task.distributions if with_labels or not of.labels]

    def measure(segment: Segment, tally: Tally, reference: Reference) -> Values:
        values: Values = {}
        for of in watched:
            before = reference.of(of.labels)
            values |= _distances(of, before.tallies[before.like(segment)], tally)
        return values

    inputs = {segment: (segment, tally, reference) for segment, tally in window.tallies.items()}
    metrics = {metric.name: metric for metric in catalog.distances(task) if with_labels or not metric.labels}
    return Sheet(metrics, window.tallies, each(measure, inputs))


def _distances(of: Distribution, reference: Tally, window: Tally) -> Values:
    names = [f"{of.name}_{suffix}" for suffix in (("psi", "js", "ks") if of.numeric else ("psi", "js"))]
    if of.name not in window:
        return dict.fromkeys(names, undefined(f"no {of.what}"))
    if of.name not in reference:
        return dict.fromkeys(names, undefined(f"the reference has no {of.what}"))
    both = counts(of, reference, window)
    found = [psi(both), js(both)]
    if of.numeric:
        found.append(ks(reference.histogram(of.name), window.histogram(of.name)))
    return {name: Estimate(value) for name, value in zip(names, found, strict=True)}


def counts(of: Distribution, reference: Tally, window: Tally) -> Counts:
    if not of.numeric:
        tables = reference.table(of.name), window.table(of.name)
        classes = sorted(tables[0].keys() | tables[1].keys())
        return Counts(*([table.get(each, 0.0) for each in classes] for table in tables))
    before, now = reference.histogram(of.name), window.histogram(of.name)
    through = before.counts.cumsum()
    edges = before.values[(10 * through).searchsorted(_DECILES * through[-1])]
    # A value that spans two deciles has a bin to itself, or all that is below it would pass for it.
    edges = np.union1d(edges, np.nextafter(edges[1:][np.diff(edges) == 0], -np.inf))
    sides = [
        np.bincount(edges.searchsorted(each.values), each.counts, len(edges) + 1).tolist()
        for each in (before, now)
    ]
    held = [place for place, pair in enumerate(zip(*sides, strict=True)) if any(pair)]
    return Counts(*([side[place] for place in held] for side in sides))


def psi(both: Counts) -> float:
    return math.fsum((now - before) * math.log(now / before) for before, now in _shares(both, added=0.5))


def js(both: Counts) -> float:
    divergence = math.fsum(
        share * math.log2(2 * share / sum(pair)) for pair in _shares(both) for share in pair if share > 0
    )
    return math.sqrt(min(1.0, max(0.0, divergence / 2)))


def _shares(both: Counts, added: float = 0.0) -> list[tuple[float, float]]:
    before, now = (math.fsum(side) + added * len(side) for side in both)
    return [((one + added) / before, (other + added) / now) for one, other in zip(*both, strict=True)]


def ks(reference: Histogram, window: Histogram) -> float:
    """The window is furthest ahead at one of its own values, and furthest behind just before one."""
    before, now = (np.concatenate([[0], each.counts]).cumsum() for each in (reference, window))
    place = reference.values.searchsorted(window.values)
    shared = reference.values.take(place, mode="clip") == window.values
    below, through = before[place] / before[-1], before[place + shared] / before[-1]
    now /= now[-1]
    return float(np.maximum(now[1:] - through, below - now[:-1]).max())


def chance_psi(bins: int, rows: float, reference_rows: float, tail: float) -> float:
    """The PSI that two samples of one distribution exceed with this probability.

    It is chi-squared, scaled by the sizes; the quantile is Wilson and Hilferty's.
    """
    freedom = max(bins - 1, 1)
    spread = 2 / (9 * freedom)
    return (
        freedom
        * (1 - spread + stats.deviate(tail) * math.sqrt(spread)) ** 3
        * (1 / rows + 1 / reference_rows)
    )
