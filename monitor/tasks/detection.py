"""Boxes with classes and scores, against true boxes. The definitions are COCO's.

A detection is tallied under its class, its score, and its outcome at every size and threshold. Equal
scores are one step of the precision-recall curve, so their order cannot matter.
"""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from monitor.base.values import Rule
from monitor.tally import (
    Bools,
    Floats,
    Groups,
    Ints,
    Runs,
    Terms,
    Words,
    at,
    count,
    histogram,
    means,
    total,
    weighed,
    weights,
    words,
)
from monitor.tally.arrays import distinct, find, in_order
from monitor.tasks import boxes, confusion, curves, fingerprints, stats
from monitor.tasks.boxes import HIT, MISS, SIZES, THRESHOLDS, BoxFormat, Outcomes
from monitor.tasks.curves import Areas
from monitor.tasks.lists import exploded
from monitor.tasks.metric import Metric, Values
from monitor.tasks.task import LABEL_RATIO, PREDICTED_RATIO, SCORE, Task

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

    @property
    def featured(self) -> tuple[str, ...]:
        return *self.headlines, "map_iou50", "mar_100", "mean_iou"

    def warnings(self, tally: Groups, values: Values) -> list[str]:
        """A far corner's coordinates always exceed the near one's. A size does so only now and then."""
        shapes = tally.counts("corners")
        if "box_format" in self.model_fields_set or shapes.get(("no",)) or shapes.get(("yes",), 0) < 20:
            return []
        return [
            "Every true box reads as two corners, but is taken for a corner and a size. "
            "Set `box_format` to xyxy, or to xywh if that is right."
        ]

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
        as_corners = ((true["width"] > true["x"]) & (true["height"] > true["y"])).to_numpy().astype(np.int64)
        telling = np.flatnonzero((true["x"] + true["y"] > 0).to_numpy())  # at the origin, both mean the same
        return (
            at(row, {"scores": scores})
            | at(true_row[telling], {"corners": count(Words(("no", "yes"), as_corners[telling]))})
            | at(true_row, weighed("label_ratio", names, weight=weights(rows, true_row)))
            | at(true_row[box], weighed("sought", *sought, weight=weights(rows, true_row[box])))
            | means("images", weights(rows), overlap=overlap, hits=hits)
            | {"overlap*hits": total(overlap * hits, weight=weights(rows))}
        )

    def label_metrics(self, tally: Groups) -> Values:
        sought, found = tally.table("sought"), tally.table("scores")
        keys, _ = distinct(np.hstack([sought.keys[:2], found.keys[:2]]))
        classes, detections = Runs(keys[0], tally.size), _detections(tally, keys)
        areas: dict[str, Areas] = {}
        for place, size in enumerate(SIZES):
            wanted = np.vstack([keys, np.full_like(keys[0], tally.code(size))])
            curve = _curve(detections, detections.outcomes[place], *sought.at(wanted))
            areas |= {name: curve.mean_precision(each[1]) for name, each in MAPS.items() if each[0] == size}
            if size == "all":
                areas["mar_100"] = curve.mean_recall()
        images, no_boxes = stats.size(tally, "images"), (~tally.has("sought"), _NO_BOXES)
        values = {
            name: curves.macro(each, classes, images, f"{_NO_BOXES} of this size").unless(*no_boxes)
            for name, each in areas.items()
        }
        return values | {
            "mean_iou": stats.ratio(
                tally, "overlap", "hits", "overlap*hits", "images", "no detection found a true box", high=1
            ),
            "class_average_precision": areas["map"].estimates.by(keys),
        }


def _spelt(outcome: Outcomes) -> Words:
    """Each detection's outcomes as a word of digits. Few such words occur."""
    width = len(SIZES) * len(THRESHOLDS)
    digits = outcome.reshape(-1, width) + ord("0")
    return words(pl.Series(digits.view(f"S{width}").ravel(), dtype=pl.Binary).cast(pl.String))


class Detections(NamedTuple):
    """Those of each group and class, highest score first."""

    runs: Runs
    weight: Floats
    outcomes: Outcomes  # by size, threshold and detection
    ties: Runs  # those with equal scores are one step
    steps: Runs  # by group and class


def _detections(tally: Groups, keys: Ints) -> Detections:
    scores = tally.histogram("scores")
    curve = find(keys, np.stack([scores.runs.group, scores.classes[0]]))
    steps, step = distinct(np.stack([curve, -scores.bins]))
    order = step.argsort(kind="stable")
    spelt, word = np.unique(scores.classes[1][order], return_inverse=True)
    digits = np.frombuffer("".join(tally.words[code] for code in spelt).encode(), np.uint8) - ord("0")
    outcomes = digits.reshape(-1, len(SIZES), len(THRESHOLDS)).transpose(1, 2, 0).take(word, axis=2)
    ties, size = Runs(step[order], steps.shape[1]), keys.shape[1]
    return Detections(Runs(curve[order], size), scores.counts[order], outcomes, ties, Runs(steps[0], size))


class Curve(NamedTuple):
    """Every class at one size. Arrays go by threshold, then by class or by detection."""

    of: Detections
    precision: Floats  # average precision
    bias: Floats
    recall: Floats
    adds: Floats  # what each detection adds to the sum of precisions
    hit: Bools
    sought: Floats
    spread: Floats  # squared weight for each unit of weight

    def mean_precision(self, thresholds: slice) -> Areas:
        precision, bias = _mean(self.precision[thresholds]), _mean(self.bias[thresholds])
        return self._area(precision, self.adds[thresholds], self.hit[thresholds], bias)

    def mean_recall(self) -> Areas:
        return self._area(_mean(self.recall), self.hit, self.hit, 0.0)

    def _area(self, value: Floats, adds: Floats | Bools, hit: Bools, bias: Floats | float) -> Areas:
        """The variance is by the delta method, and takes boxes as independent."""
        runs, weight, found = self.of.runs, self.of.weight, hit.max(axis=0)
        pull, missed = (
            _mean(adds) - runs.spread(value) * found,
            np.maximum(0, self.sought - runs.sum(weight * found)),
        )
        variance = self.spread * (runs.sum(weight * pull * pull) + missed * value * value) / self.sought**2
        return curves.cautious(value, variance, self.sought / self.spread, bias).unless(
            self.sought == 0, _NO_BOXES
        )


def _mean(by_threshold: Floats | Bools) -> Floats:
    mean: Floats = in_order(by_threshold) / len(by_threshold)
    return mean


def _curve(of: Detections, outcome: Outcomes, sought: Floats, squares: Floats) -> Curve:
    steps, spread, hit, miss = of.steps, squares / sought, outcome == HIT, outcome == MISS
    new_hits, new_misses = of.ties.sum(hit * of.weight), of.ties.sum(miss * of.weight)
    hits, misses = steps.running(new_hits), steps.running(new_misses)
    seen = np.where(hits + misses > 0, hits + misses, 1)
    precision = hits / seen
    # Weights do not add up to the last bit, and a recall of 1 must not be missed for that.
    recall = np.where(hits > steps.spread(sought) * (1 - 1e-12), 1.0, hits / steps.spread(sought))
    reached = RECALLS.searchsorted(recall, "right")
    newly = reached - np.roll(reached, 1, axis=1) * (steps.places > 0)
    average = steps.sum(newly * steps.remaining(precision, np.maximum)) / len(RECALLS)
    # One more detection at a score moves the precision at that score and at every lower one.
    raises, lowers = (new_hits * each / seen**2 for each in (misses, hits))
    adds = hit * of.ties.spread(precision + steps.remaining(raises)) - miss * of.ties.spread(
        steps.remaining(lowers)
    )
    return Curve(
        of,
        average,
        spread * steps.sum(raises) / sought,
        steps.reduce(np.maximum, recall),
        adds,
        hit,
        sought,
        spread,
    )
