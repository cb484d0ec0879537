"""Clusters, judged against classes where there are labels, and by their shape where there are features."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from monitor import stats, values
from monitor.metric import Metric, Values
from monitor.stats import Estimate, dot, undefined
from monitor.tally import Floats, Ints, Tally, Terms, at, floats, sample, weighed, weights, words
from monitor.tasks import confusion, lists, river_metrics
from monitor.tasks.classes import named_class, one_class
from monitor.tasks.confusion import NO_LABELS, Matrix
from monitor.tasks.lists import MAX_ITEMS
from monitor.tasks.river_metrics import OfClustering
from monitor.tasks.task import LABEL_RATIO, PREDICTED_RATIO, Task
from monitor.values import Rule

SAMPLE = 2000

METRICS = (
    Metric("purity", "Share of the rows that have their cluster's commonest class.", better="higher"),
    Metric("nmi", "Mutual information of clusters and classes, over their mean entropy.", better="higher"),
    Metric("ari", "Agreement of clusters and classes on pairs of rows, beyond chance.", "number", "higher"),
    Metric(
        "silhouette",
        "How much nearer rows are to their own cluster than to the next.",
        "number",
        "higher",
        labels=False,
    ),
)

_MIXED = "vectors of another length"


class Clustering(Task):
    name: ClassVar = "clustering"
    free: ClassVar = frozenset({"river_metrics"})
    needs_labels: ClassVar = False
    one_output: ClassVar = True
    distributions: ClassVar = (PREDICTED_RATIO, LABEL_RATIO)

    # Without it no single vector has the wrong length: that would depend on which events came first.
    n_features: int | None = Field(None, ge=1, le=MAX_ITEMS)
    river_metrics: OfClustering = ()

    @property
    def outputs(self) -> Mapping[str, Rule]:
        least, most = self.n_features or 1, self.n_features or MAX_ITEMS
        features = lists.list_of(values.NUMBER, "numbers", least, most, listed=_by_name)
        return {"prediction": named_class(None), "features": features}

    @property
    def extras(self) -> frozenset[str]:
        return frozenset({"features"})

    @property
    def label(self) -> Rule:
        return one_class(None)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return *METRICS, *(each.metric for each in self.river_metrics)

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("nmi", "silhouette")

    def warnings(self, tally: Tally, values: Values) -> list[str]:
        if _MIXED not in (values.get("silhouette", Estimate(None)).reason or ""):
            return []
        return ["`features` differ in length: set `n_features` to reject the events with a wrong one"]

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        return weighed("predicted_ratio", words(rows["prediction"]), weight=weights(rows))

    def tally_samples(self, rows: pl.DataFrame) -> dict[str, Terms]:
        index = np.flatnonzero(rows["features"].is_not_null().to_numpy())
        points = rows.select("prediction", "features")[index].to_struct().struct.json_encode()
        # One more than is used shows whether the window had more.
        return at(index, {"points": sample(rows["id"].gather(index), SAMPLE + 1, points)})

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        actual, weight = words(rows["label"]), weights(rows)
        return weighed("confusion", actual, words(rows["prediction"]), weight=weight) | weighed(
            "label_ratio", actual, weight=weight
        )

    def label_metrics(self, tally: Tally) -> Values:
        cells, borrowed = confusion.matrix(tally), river_metrics.measure(self.river_metrics, tally)
        if not cells.classes:
            return borrowed | dict.fromkeys(("purity", "nmi", "ari"), undefined(NO_LABELS))
        return borrowed | {"purity": _purity(cells), "nmi": _nmi(cells), "ari": _ari(cells)}

    def output_metrics(self, tally: Tally) -> Values:
        kept = tally.sample("points")
        if not kept:
            return {"silhouette": undefined("no predictions with features")}
        points = json.loads(f"[{','.join(point for _, (point,) in kept[:SAMPLE])}]")
        lengths = Counter(len(point["features"]) for point in points)
        [(length, usual)] = lengths.most_common(1)
        notes = [f"from a sample of {SAMPLE:,} rows"] * (len(kept) > SAMPLE)
        notes += [f"{len(points) - usual} {_MIXED} than {length} left out"] * (len(lengths) > 1)
        points = [point for point in points if len(point["features"]) == length]
        found = _silhouette(
            np.array([point["features"] for point in points], float),
            np.unique([point["prediction"] for point in points], return_inverse=True)[1],
        )
        return {"silhouette": found._replace(reason="; ".join(filter(None, [found.reason, *notes])) or None)}


def _by_name(features: Any) -> Any:
    return [features[name] for name in sorted(features)] if type(features) is dict else features


def _purity(cells: Matrix) -> Estimate:
    order = np.lexsort((-cells.weight, cells.predicted))
    commonest = np.zeros(len(order), bool)
    commonest[order[lists.places(cells.predicted[order]) == 0]] = True
    return cells.share(commonest)


def _nmi(cells: Matrix) -> Estimate:
    whole = float(cells.weight.sum())
    share = cells.weight / whole
    sides = [cells.by_class(side, cells.weight)[side] / whole for side in (cells.actual, cells.predicted)]
    surprise = -floats.log(sides[0] * sides[1])
    entropy = dot(share, surprise) / 2
    if entropy <= 1e-15:
        return undefined("there is one cluster and one class")
    information = floats.log(share) + surprise
    value = min(1.0, max(0.0, dot(share, information) / entropy))
    # A sample shows information where there is none. Miller and Madow's estimate of it moves the interval.
    free = len(share) - len(set(cells.actual.tolist())) - len(set(cells.predicted.tolist())) + 1
    chance = max(free, 0) * float(cells.squares.sum()) / whole**2 / 2 / entropy
    estimate = cells.fraction(value, (information - value * surprise / 2) / entropy / whole)
    return estimate.through(lambda each: max(0.0, each - chance))._replace(value=value)


def _ari(cells: Matrix) -> Estimate:
    """A pair of rows counts for the product of their weights."""
    whole, alone = float(cells.weight.sum()), float(cells.squares.sum())
    classes, clusters = (cells.by_class(side, cells.weight)[side] for side in (cells.actual, cells.predicted))
    pairs = whole * whole - alone
    both, of_class, of_cluster = (
        dot(cells.weight, each) - alone for each in (cells.weight, classes, clusters)
    )
    chance = of_class * of_cluster / pairs if pairs > 0 else math.inf
    room = (of_class + of_cluster) / 2 - chance
    if room <= 1e-12 * whole * whole:
        return undefined("the rows are all together, or all apart, in both clusters and classes")
    value = (both - chance) / room
    of_chance = 2 * (classes * of_cluster + clusters * of_class - whole * chance) / pairs
    gradient = (2 * cells.weight - of_chance - value * (classes + clusters - of_chance)) / room
    gradient -= dot(cells.weight, gradient) / whole
    rows = stats.effective(whole, alone)
    return stats.around(value, dot(gradient**2, cells.squares) * rows, rows, -1, 1)


def _silhouette(features: Floats, cluster: Ints) -> Estimate:
    from scipy.spatial.distance import cdist

    size, rows = np.bincount(cluster), np.arange(len(cluster))
    if not 1 < len(size) < len(rows):
        return undefined("it needs two clusters, and one with two rows")
    # The silhouette has no unit, and this keeps the squares of huge or tiny features within a float.
    features = np.ldexp(features, -np.frexp(np.abs(features).max())[1])
    distances = [cdist(features, features[cluster == each]) for each in range(len(size))]
    mean = np.stack([each.mean(axis=1) for each in distances], axis=1)
    alone = size[cluster] == 1
    near = mean[rows, cluster] * size[cluster] / np.maximum(size[cluster] - 1, 1)
    following = np.where(cluster[:, None] == np.arange(len(size)), np.inf, mean).argmin(axis=1)
    far = mean[rows, following]
    larger = np.where(alone | (near + far == 0), np.inf, np.maximum(near, far))
    each_row = (far - near) / larger
    # A row also moves the mean through its distances from the others.
    slope = np.zeros_like(mean)
    slope[rows, cluster], slope[rows, following] = -far / larger / larger, near / larger / larger
    influence = each_row.copy()
    for each, block in enumerate(distances):
        influence[cluster == each] += np.einsum("i,ij", slope[:, each], block - mean[:, [each]]) / size[each]
    return stats.around(float(each_row.mean()), float(influence.var()), len(rows), -1, 1)
