"""Boxes with classes and scores, against true boxes. The definitions are COCO's.

A detection is tallied under its class, its score, and its outcome at every size and threshold. Equal
scores are one step of the precision-recall curve, so their order cannot matter.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from monitor import stats
from monitor.metric import Metric, Values
from monitor.stats import dot, undefined
from monitor.tally import (
    Bools,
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
from monitor.tasks import boxes, confusion, curves, fingerprints
from monitor.tasks.boxes import HIT, MISS, SIZES, THRESHOLDS, BoxFormat, Outcomes
from monitor.tasks.curves import Area
from monitor.tasks.lists import exploded
from monitor.tasks.task import LABEL_RATIO, PREDICTED_RATIO, SCORE, Task
from monitor.values import Rule

RECALLS = np.linspace(0, 1, 101)

# Each mean average precision's size, thresholds and help text.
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
    predicts_classes: ClassVar = (
        "Spell them alike: names on both sides, or ids that start at the same number."
    )
    ranked: ClassVar = ("score", "scores")
    distributions: ClassVar = (PREDICTED_RATIO, SCORE, LABEL_RATIO)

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
        of_boxes = weighed("predicted_ratio", words(found["class"]), weight=weight) | {"score": scores}
        return at(row, of_boxes) | fingerprints.of_outputs(rows[["prediction"]])

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        true = exploded(rows["label"])
        found, outcome, iou = boxes.match(exploded(rows["prediction"]), true)
        row, true_row, names = found["row"].to_numpy(), true["row"].to_numpy(), words(true["class"])
        kinds = words(found["class"]), _spelt(outcome)
        scores = histogram(found["score"].to_numpy(), self.score_bits, *kinds, weight=weights(rows, row))
        box, size = np.nonzero(boxes.sought(true))
        sought = names.take(box), Words(list(SIZES), size)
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
        areas: dict[str, dict[str, Area]] = defaultdict(dict)  # by metric, then class
        for name in sorted({name for name, _ in sought}):
            ranked = _ranked(detections[name])
            by_size = {
                size: _curve(ranked, size, sought[name, size], squares[name, size])
                for size in SIZES
                if (name, size) in sought
            }
            areas["mar_100"][name] = by_size["all"].mean_recall()
            for metric, (size, thresholds, _) in MAPS.items():
                if size in by_size:
                    areas[metric][name] = by_size[size].mean_precision(thresholds)
        images, empty = stats.size(tally, "images"), f"{_NO_BOXES} of this size" if sought else _NO_BOXES
        values: Values = {
            name: curves.macro(areas[name].values(), images, empty) for name in (*MAPS, "mar_100")
        }
        values["mean_iou"] = stats.ratio(
            tally, "overlap", "hits", "overlap*hits", "images", "no detection found a true box", high=1
        )
        for name in sorted(detections):
            values["class_average_precision", name] = (
                areas["map"].get(name, Area(undefined(_NO_BOXES))).estimate
            )
        return values


def _spelt(outcome: Outcomes) -> Words:
    """Each detection's outcomes as a word of digits. Few such words occur."""
    width = len(SIZES) * len(THRESHOLDS)
    digits = outcome.reshape(-1, width) + ord("0")
    return words(pl.Series(digits.view(f"S{width}").ravel(), dtype=pl.Binary).cast(pl.String))


class Ranked(NamedTuple):
    """One class's detections, highest score first."""

    weight: Floats
    outcome: Outcomes  # by size, threshold and detection
    steps: Ints  # where each run of equal scores begins


def _ranked(detections: Mapping[str, Histogram]) -> Ranked:
    # A detection with no weight gives a class that was never detected a curve like any other.
    nothing = {str(MISS) * len(SIZES) * len(THRESHOLDS): Histogram(np.zeros(1), np.zeros(1))}
    detections = detections or nothing
    digits = np.frombuffer("".join(detections).encode(), np.uint8) - ord("0")
    scores, weight = (np.concatenate(each) for each in zip(*detections.values(), strict=True))
    order = np.argsort(-scores, kind="stable")
    word = np.repeat(np.arange(len(detections)), [len(each.values) for each in detections.values()])
    outcome = digits.reshape(len(detections), -1).T[:, word[order]].reshape(len(SIZES), len(THRESHOLDS), -1)
    return Ranked(weight[order], outcome, starts(scores[order]))


class Curve(NamedTuple):
    """One class at one size. Arrays go by threshold, then by detection."""

    precision: Floats  # average precision
    bias: Floats
    recall: Floats
    adds: Floats  # what each detection adds to the sum of precisions
    hit: Bools
    weight: Floats
    sought: float
    spread: float  # squared weight for each unit of weight

    def mean_precision(self, thresholds: slice) -> Area:
        precision, bias = (float(each[thresholds].mean()) for each in (self.precision, self.bias))
        return self._area(precision, self.adds[thresholds], self.hit[thresholds], bias)

    def mean_recall(self) -> Area:
        return self._area(float(self.recall.mean()), self.hit, self.hit, 0.0)

    def _area(self, value: float, adds: Floats | Bools, hit: Bools, bias: float) -> Area:
        """The variance is by the delta method, and takes boxes as independent."""
        found = hit.max(axis=0)
        pull, missed = adds.mean(axis=0) - value * found, max(0.0, self.sought - dot(self.weight, found))
        variance = self.spread * (dot(self.weight, pull * pull) + missed * value * value) / self.sought**2
        return curves.cautious(value, variance, self.sought / self.spread, bias)


def _curve(ranked: Ranked, size: str, sought: float, squares: float) -> Curve:
    outcome, spread = ranked.outcome[list(SIZES).index(size)], squares / sought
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
    bias = spread * raises[:, 0] / sought
    return Curve(average, bias, recall[:, -1], adds, hit, ranked.weight, sought, spread)
