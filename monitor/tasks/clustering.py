"""Clusters, judged against classes where there are labels, and by their shape where there are features."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from monitor.base import values
from monitor.base.values import Rule
from monitor.tally import (
    Floats,
    Groups,
    Ints,
    Terms,
    at,
    floats,
    sample,
    weighed,
    weights,
    words,
)
from monitor.tasks import confusion, lists, river_metrics, stats
from monitor.tasks.classes import named_class, one_class
from monitor.tasks.confusion import NO_LABELS, Matrix
from monitor.tasks.lists import MAX_ITEMS
from monitor.tasks.metric import Metric, Values
from monitor.tasks.river_metrics import OfClustering
from monitor.tasks.stats import Estimates
from monitor.tasks.task import LABEL_RATIO, PREDICTED_RATIO, Task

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

    @property
    def featured(self) -> tuple[str, ...]:
        return *self.headlines, "ari", "purity"

    def warnings(self, tally: Groups, values: Values) -> list[str]:
        if "silhouette" not in values or _MIXED not in (values["silhouette"].reasons[0] or ""):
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

    def label_metrics(self, tally: Groups) -> Values:
        cells = confusion.matrix(tally)
        found = {"purity": _purity(cells), "nmi": _nmi(cells), "ari": _ari(cells)}
        found = {name: each.unless(cells.empty, NO_LABELS) for name, each in found.items()}
        return found | river_metrics.measure(self.river_metrics, tally)

    def output_metrics(self, tally: Groups) -> Values:
        """Each group's points are compared in pairs, which costs far more than the loop over groups."""
        points, found = tally.histogram("points"), np.full((3, tally.size), np.nan)
        reasons = np.full(tally.size, "no predictions with features", object)
        for group in np.flatnonzero(points.runs.lengths).tolist():
            own = points.only(slice(*points.runs.edges[group : group + 2]))
            written = [tally.words[code] for code in own.classes[0][own.bins.argsort(kind="stable")]]
            found[:, group], reasons[group] = _of_sample(written)
        return {"silhouette": stats.around(found[0], found[1], found[2], -1, 1)._replace(reason=reasons)}


def _of_sample(written: list[str]) -> tuple[tuple[float, float, float], str | None]:
    """The silhouette, one row's variance and the rows; and what to say beside them."""
    points = json.loads(f"[{','.join(written[:SAMPLE])}]")
    lengths = Counter(len(point["features"]) for point in points)
    [(length, usual)] = lengths.most_common(1)
    notes = [f"from a sample of {SAMPLE:,} rows"] * (len(written) > SAMPLE)
    notes += [f"{len(points) - usual} {_MIXED} than {length} left out"] * (len(lengths) > 1)
    points = [point for point in points if len(point["features"]) == length]
    names, cluster = np.unique([point["prediction"] for point in points], return_inverse=True)
    if not 1 < len(names) < len(points):
        return (np.nan, np.nan, np.nan), "; ".join(["it needs two clusters, and one with two rows", *notes])
    features = np.array([point["features"] for point in points], float)
    return (*_silhouette(features, cluster), len(points)), "; ".join(notes) or None


def _by_name(features: Any) -> Any:
    return [features[name] for name in sorted(features)] if type(features) is dict else features


def _purity(of: Matrix) -> Estimates:
    order = np.lexsort((-of.weight, of.predicted))
    commonest = np.zeros(len(order), bool)
    commonest[order[lists.places(of.predicted[order]) == 0]] = True
    return of.share(commonest)


def _nmi(of: Matrix) -> Estimates:
    cells, whole = of.cells, of.cells.sum(of.weight)
    margins = [of.by_class(side, of.weight) for side in (of.actual, of.predicted)]
    share, of_class, of_cluster = np.stack(
        [of.weight, margins[0][of.actual], margins[1][of.predicted]]
    ) / cells.spread(whole)
    surprise = -floats.log(of_class * of_cluster)
    entropy, information = cells.sum(share * surprise) / 2, floats.log(share) + surprise
    value = stats.unit(cells.sum(share * information) / entropy)
    # A sample shows information where there is none. Miller and Madow's estimate of it moves the interval.
    free = cells.lengths - of.classes.sum(margins[0] != 0) - of.classes.sum(margins[1] != 0) + 1
    chance = np.maximum(free, 0) * cells.sum(of.squares) / whole**2 / 2 / entropy
    found = of.fraction(
        value, (information - cells.spread(value) * surprise / 2) / cells.spread(entropy * whole)
    )
    found = found.through(lambda each, chance: np.maximum(0.0, each - chance), chance)._replace(value=value)
    return found.unless(entropy <= 1e-15, "there is one cluster and one class")


def _ari(of: Matrix) -> Estimates:
    """A pair of rows counts for the product of their weights."""
    cells, each = of.cells, of.cells.spread
    whole, alone = cells.sum(of.weight), cells.sum(of.squares)
    classes, clusters = (of.by_class(side, of.weight)[side] for side in (of.actual, of.predicted))
    pairs = whole * whole - alone
    both, of_class, of_cluster = (
        cells.sum(of.weight * side) - alone for side in (of.weight, classes, clusters)
    )
    chance = np.where(pairs > 0, of_class * of_cluster / pairs, np.inf)
    room = (of_class + of_cluster) / 2 - chance
    value = (both - chance) / room
    of_chance = (
        2 * (classes * each(of_cluster) + clusters * each(of_class) - each(whole * chance)) / each(pairs)
    )
    gradient = (2 * of.weight - of_chance - each(value) * (classes + clusters - of_chance)) / each(room)
    gradient -= each(cells.sum(of.weight * gradient) / whole)
    rows = stats.effective(whole, alone)
    return stats.around(value, cells.sum(gradient**2 * of.squares) * rows, rows, -1, 1).unless(
        room <= 1e-12 * whole * whole, "the rows are all together, or all apart, in both clusters and classes"
    )


def _silhouette(features: Floats, cluster: Ints) -> tuple[float, float]:
    from scipy.spatial.distance import cdist

    size, rows = np.bincount(cluster), np.arange(len(cluster))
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
    return float(each_row.mean()), float(influence.var())
