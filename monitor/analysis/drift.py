"""How far a window's distributions are from the reference's."""

import math
from typing import NamedTuple

import numpy as np

from monitor import stats
from monitor.analysis import catalog
from monitor.analysis.sheets import Reference, Sheet
from monitor.metric import Values
from monitor.stats import Estimate, dot, undefined
from monitor.tally import Floats, Histogram, Tally, floats
from monitor.tasks import Task
from monitor.tasks.task import Distribution

_DECILES = np.arange(1, 10)


class Counts(NamedTuple):
    """The same bins, or classes, on both sides. None is empty on both."""

    reference: Floats
    window: Floats


def drift(window: Sheet, reference: Reference, task: Task) -> Sheet:
    """Distances for the distributions that the window's sheet can show."""
    with_labels = any(metric.labels and metric.name in window.metrics for metric in task.metrics)
    watched = [each for each in task.distributions if with_labels or not each.labels]
    values: dict[object, Values] = {segment: {} for segment in window.tallies}
    for each in watched:
        before = reference.of(each.labels)
        for segment, tally in window.tallies.items():
            values[segment] |= _distances(each, before.tallies[before.like(segment)], tally)
    metrics = {metric.name: metric for metric in catalog.distances(task) if with_labels or not metric.labels}
    return Sheet(metrics, window.tallies, {segment: values[segment] for segment in window.tallies})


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
        return Counts(*(np.array([table.get(each, 0.0) for each in classes]) for table in tables))
    before, now = reference.histogram(of.name), window.histogram(of.name)
    through = np.cumsum(before.counts)
    edges = np.unique(before.values[(10 * through).searchsorted(_DECILES * through[-1])])
    sides = np.array(
        [np.bincount(edges.searchsorted(each.values), each.counts, 10) for each in (before, now)]
    )
    return Counts(*sides[:, sides.any(axis=0)])


def psi(both: Counts) -> float:
    before, now = ((side + 0.5) / (side + 0.5).sum() for side in both)
    return dot(now - before, floats.log(now / before))


def js(both: Counts) -> float:
    shares = np.array([side / side.sum() for side in both])
    held = shares > 0
    divergence = dot(shares[held], floats.log((shares / shares.mean(axis=0))[held])) / 2 / math.log(2)
    return math.sqrt(min(1.0, max(0.0, divergence)))


def ks(reference: Histogram, window: Histogram) -> float:
    def furthest(ahead: Histogram, behind: Histogram) -> float:
        own, other = np.cumsum(ahead.counts), np.append(0, np.cumsum(behind.counts))
        return float(
            (own / own[-1] - other[behind.values.searchsorted(ahead.values, "right")] / other[-1]).max()
        )

    return max(furthest(reference, window), furthest(window, reference))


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
