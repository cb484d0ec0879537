"""Boxes with classes and scores, against true boxes. The definitions are COCO's.

A detection is tallied under its class, its score, and its outcome at every area and threshold. Equal
scores are one step of the precision-recall curve, so their order cannot matter.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from monitor import stats
from monitor.metric import Metric, Values
from monitor.stats import Estimate, dot, undefined
from monitor.tally import (
    Floats,
    Histogram,
    Ints,
    Tally,
    Terms,
    Words,
    at,
    histogram,
    means,
    total,
    weighed,
    weights,
    words,
)
from monitor.tally.arrays import starts
from monitor.tasks import boxes, confusion, curves
from monitor.tasks.boxes import AREAS, HIT, MISS, THRESHOLDS, BoxFormat, Outcomes
from monitor.tasks.lists import exploded
from monitor.tasks.task import Distribution, Task
from monitor.values import Rule

RECALLS = np.linspace(0, 1, 101)

# Each mean average precision's area, thresholds and help text.
MAPS = {
    "map": ("all", slice(None), "Mean average precision."),
    "map_iou50": ("all", slice(0, 1), "Mean average precision at an IoU of 0.5."),
    "map_iou75": ("all", slice(5, 6), "Mean average precision at an IoU of 0.75."),
    "map_small": ("small", slice(None), "Mean average precision for areas up to 32 x 32."),
    "map_medium": ("medium", slice(None), "Mean average precision for areas from 32 x 32 to 96 x 96."),
    "map_large": ("large", slice(None), "Mean average precision for areas from 96 x 96."),
}
METRICS = (
    *(Metric(name, what, better="higher") for name, (_, _, what) in MAPS.items()),
    Metric("mar_100", "Mean recall, with 100 detections for each image and class.", better="higher"),
    Metric("mean_iou", "Mean IoU of the detections that found a true box at an IoU of 0.5.", better="higher"),
    confusion.of_class("average_precision"),
)

_NO_BOXES = "no true boxes"


class Detection(Task):
    name: ClassVar = "detection"
    ranked: ClassVar = ("score", "scores")
    distributions: ClassVar = (
        Distribution("predicted_ratio", "predicted classes", labels=False, numeric=False),
        Distribution("score", "scores", labels=False, numeric=True),
        Distribution("label_ratio", "labels", labels=True, numeric=False),
    )

    box_format: BoxFormat = "xywh"

    @property
    def outputs(self) -> Mapping[str, Rule]:
        return {"prediction": boxes.detections(self.box_format)}

    @property
    def label(self) -> Rule:
        return boxes.truths(self.box_format)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return METRICS

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("map",)

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        found = exploded(rows["prediction"])
        row = found["row"].to_numpy()
        weight = weights(rows, row)
        scores = histogram(found["score"].to_numpy(), self.score_bits, weight=weight)
        return at(row, weighed("predicted_ratio", words(found["class"]), weight=weight) | {"score": scores})

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        true = exploded(rows["label"])
        found, outcome, iou = boxes.match(exploded(rows["prediction"]), true)
        row, true_row, names = found["row"].to_numpy(), true["row"].to_numpy(), words(true["class"])
        kinds = words(found["class"]), _spelt(outcome)
        scores = histogram(found["score"].to_numpy(), self.score_bits, *kinds, weight=weights(rows, row))
        box, area = np.nonzero(boxes.sought(true))
        sought = names.take(box), Words(list(AREAS), area)
        overlap, hits = (np.bincount(row, each, len(rows)).astype(float) for each in (iou, iou > 0))
        return (
            at(row, {"scores": scores})
            | at(true_row, weighed("label_ratio", names, weight=weights(rows, true_row)))
            | at(true_row[box], weighed("sought", *sought, weight=weights(rows, true_row[box])))
            | means("images", weights(rows), overlap=overlap, hits=hits)
            | {"overlap*hits": total(overlap * hits, weight=weights(rows))}
        )

    def label_metrics(self, tally: Tally) -> Values:
        sought, squares = tally.table("sought"), tally.squares("sought")
        detections: dict[str, dict[str, Histogram]] = defaultdict(dict)
        for (name, outcome), scores in tally.histograms("scores").items():
            detections[name][outcome] = scores
        by_class: dict[str, dict[str, tuple[Estimate, float]]] = defaultdict(dict)
        for name in sorted({name for name, _ in sought}):
            ranked = _ranked(detections[name])
            for area in AREAS:
                if weight := sought.get((name, area)):
                    curve = _curve(ranked, area, weight, squares[name, area] / weight)
                    for metric, (its_area, thresholds, _) in MAPS.items():
                        if its_area == area:
                            by_class[metric][name] = curve.mean(*curve.precision, thresholds)
                    if area == "all":
                        by_class["mar_100"][name] = curve.mean(*curve.recall, slice(None))
        rows, unlabelled = stats.size(tally, "images"), (undefined(_NO_BOXES), 0.0)
        values: Values = {
            metric: curves.macro(list(by_class[metric].values()), rows, _NO_BOXES + size, crowding=1)
            for metric in (*MAPS, "mar_100")
            for size in [" of this size" if by_class["map"] else ""]
        }
        values["mean_iou"] = stats.ratio(
            tally, "overlap", "hits", "overlap*hits", "images", "no detection found a true box", high=1
        )
        for name in sorted(detections):
            values["class_average_precision", name] = by_class["map"].get(name, unlabelled)[0]
        return values


def _spelt(outcome: Outcomes) -> Words:
    """Each detection's outcomes as a word of digits. Few such words occur."""
    width = len(AREAS) * len(THRESHOLDS)
    digits = outcome.reshape(-1, width) + ord("0")
    return words(pl.Series(digits.view(f"S{width}").ravel(), dtype=pl.Binary).cast(pl.String))


class Ranked(NamedTuple):
    """One class's detections, highest score first."""

    weight: Floats
    outcome: Outcomes  # by area, threshold and detection
    steps: Ints  # where each run of equal scores begins


def _ranked(detections: Mapping[str, Histogram]) -> Ranked:
    # A detection with no weight gives a class that was never detected a curve like any other.
    nothing = {str(MISS) * len(AREAS) * len(THRESHOLDS): Histogram(np.zeros(1), np.zeros(1))}
    detections = detections or nothing
    digits = np.frombuffer("".join(detections).encode(), np.uint8) - ord("0")
    scores, weight = (np.concatenate(each) for each in zip(*detections.values(), strict=True))
    order = np.argsort(-scores, kind="stable")
    word = np.repeat(np.arange(len(detections)), [len(each.values) for each in detections.values()])
    outcome = digits.reshape(len(detections), -1).T[:, word[order]].reshape(len(AREAS), len(THRESHOLDS), -1)
    return Ranked(weight[order], outcome, starts(scores[order]))


class Curve(NamedTuple):
    """One class in one area. A measure is its value at each threshold, and what each detection adds to it."""

    precision: tuple[Floats, Floats]
    recall: tuple[Floats, Floats]
    weight: Floats
    sought: float
    spread: float  # squared weight for each unit of weight

    def mean(self, value: Floats, adds: Floats, thresholds: slice) -> tuple[Estimate, float]:
        """A measure's mean over thresholds, and its variance if boxes are independent."""
        mean, found = float(value[thresholds].mean()), self.recall[1][thresholds].max(axis=0)
        pull = adds[thresholds].mean(axis=0) - mean * found
        missed = max(0.0, self.sought - dot(self.weight, found))
        variance = self.spread * (dot(self.weight, pull * pull) + missed * mean * mean) / self.sought**2
        return curves.cautious(mean, variance, self.sought / self.spread)


def _curve(ranked: Ranked, area: str, sought: float, spread: float) -> Curve:
    outcome = ranked.outcome[list(AREAS).index(area)]
    hit, miss = outcome == HIT, outcome == MISS
    new_hits, new_misses = (
        np.add.reduceat(each * ranked.weight, ranked.steps, axis=1) for each in (hit, miss)
    )
    hits, misses = new_hits.cumsum(axis=1), new_misses.cumsum(axis=1)
    seen = np.where(hits + misses > 0, hits + misses, 1)
    precision = hits / seen
    # Weights do not add up to the last bit, and a recall of 1 must not be missed for that.
    recall = np.where(hits > sought * (1 - 1e-12), 1.0, hits / sought)
    best = np.zeros((len(hits), hits.shape[1] + 1))
    best[:, :-1] = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    reached = np.array([each.searchsorted(RECALLS) for each in recall])
    average = np.take_along_axis(best, reached, axis=1).mean(axis=1)
    # One more detection at a score moves the precision at that score and at every lower one.
    raises, lowers = ((new_hits * each / seen**2)[:, ::-1].cumsum(axis=1)[:, ::-1] for each in (misses, hits))
    step = np.repeat(np.arange(len(ranked.steps)), np.diff(ranked.steps, append=len(ranked.weight)))
    adds = hit * (precision + raises)[:, step] - miss * lowers[:, step]
    return Curve((average, adds), (recall[:, -1], hit), ranked.weight, sought, spread)
