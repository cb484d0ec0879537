"""Metrics of a confusion matrix. Variances come by the delta method, from the cells' squared weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor import stats
from monitor.metric import Metric
from monitor.stats import Estimate, dot, undefined
from monitor.tally import Bools, Floats, Ints, Tally

NO_LABELS = "no labelled predictions"

# How much false positives and false negatives count against each score, and why a class may lack it.
F_SCORES = {
    "precision": (1.0, 0.0, "the class was never predicted"),
    "recall": (0.0, 1.0, "no label has the class"),
    "f1": (0.5, 0.5, "the class was neither predicted nor labelled"),
}
AVERAGES = {"macro": "every class alike", "micro": "all rows pooled", "weighted": "each class by its labels"}

ACCURACY = Metric("accuracy", "Share of labelled predictions that were right.", better="higher")
BALANCED_ACCURACY = Metric("balanced_accuracy", "Mean of the classes' recalls.", better="higher")
MCC = Metric("mcc", "Matthews correlation between predictions and labels.", "number", "higher")
COST = Metric(
    "cost", "Total cost of the mistakes, at the configured costs.", "count", "lower", interval=False
)


def averages(*kinds: str) -> list[Metric]:
    return [
        Metric(f"{name}_{kind}", f"{name.capitalize()} over the classes: {AVERAGES[kind]}.", better="higher")
        for name in F_SCORES
        for kind in kinds
    ]


def of_class(name: str, what: str = "") -> Metric:
    what = what or name.replace("_", " ")
    return Metric(f"class_{name}", f"One class against the rest: {what}.", better="higher", classes=1)


CLASS_SCORES = of_class("precision"), of_class("recall"), of_class("f1", "F1")


class Matrix(NamedTuple):
    """The cells that are not empty, so that a thousand classes cost no more than their rows."""

    classes: Sequence[str]
    actual: Ints
    predicted: Ints
    weight: Floats
    squares: Floats

    def by_class(self, side: Ints, amounts: Floats) -> Floats:
        return np.bincount(side, amounts, len(self.classes)).astype(float)

    def margins(self, amounts: Floats) -> tuple[Floats, Floats, Floats]:
        """Each class's true positives, false positives and false negatives."""
        right = self.actual == self.predicted
        hits, misses = amounts * right, amounts * ~right
        return (
            self.by_class(self.actual, hits),
            self.by_class(self.predicted, misses),
            self.by_class(self.actual, misses),
        )

    def share(self, chosen: Bools) -> Estimate:
        (hits, misses), squares = (
            [float(each[side].sum()) for side in (chosen, ~chosen)] for each in (self.weight, self.squares)
        )
        return stats.proportion(hits, misses, squares[0], squares[1], NO_LABELS)

    def fraction(self, value: float, gradient: Floats) -> Estimate:
        rows = stats.effective(float(self.weight.sum()), float(self.squares.sum()))
        return stats.fraction(value, dot(gradient**2, self.squares), rows)


def matrix(tally: Tally, name: str = "confusion") -> Matrix:
    weights, squares = tally.table(name), tally.squares(name)
    classes = sorted({each for pair in weights for each in pair})
    index = {each: place for place, each in enumerate(classes)}
    actual, predicted = (np.array([index[pair[side]] for pair in weights], np.int64) for side in (0, 1))
    return Matrix(
        classes,
        actual,
        predicted,
        np.array(list(weights.values())),
        np.array([squares.get(pair, 0.0) for pair in weights]),
    )


def f_score(
    counts: Sequence[float], squares: Sequence[float], of_fp: float, of_fn: float, empty: str
) -> Estimate:
    """tp / (tp + of_fp * fp + of_fn * fn), which is precision, recall, or any F-score between them."""
    (tp, fp, fn), (tp_squares, fp_squares, fn_squares) = counts, squares
    miss_squares = of_fp**2 * fp_squares + of_fn**2 * fn_squares
    return stats.proportion(tp, of_fp * fp + of_fn * fn, tp_squares, miss_squares, empty)


def accuracy(cells: Matrix) -> Estimate:
    return cells.share(cells.actual == cells.predicted)


def averaged(cells: Matrix, of_fp: float, of_fn: float, over: str) -> Estimate:
    """The mean `f_score` of the classes that were "seen", were "labelled", or are "weighted" by labels."""
    if not cells.classes:
        return undefined(NO_LABELS)
    tp, fp, fn = cells.margins(cells.weight)
    support = tp + fn
    share = {"seen": np.ones(len(tp)), "labelled": np.sign(support), "weighted": support}[over]
    whole = float(share.sum())
    below = tp + of_fp * fp + of_fn * fn
    below[below == 0] = 1  # an undefined score counts as 0
    scores = tp / below
    value = dot(share, scores) / whole
    slope = share / below / whole
    gradient = np.where(
        cells.actual == cells.predicted,
        (slope * (1 - scores))[cells.actual],
        -of_fn * (slope * scores)[cells.actual] - of_fp * (slope * scores)[cells.predicted],
    )
    if over == "weighted":
        gradient += (scores[cells.actual] - value) / whole
    return cells.fraction(value, gradient)


def mcc(cells: Matrix) -> Estimate:
    if not cells.classes:
        return undefined(NO_LABELS)
    labels, predictions = (cells.by_class(side, cells.weight) for side in (cells.actual, cells.predicted))
    if min(np.count_nonzero(labels), np.count_nonzero(predictions)) < 2:
        return undefined("only one class is labelled or predicted")
    whole, right = float(cells.weight.sum()), cells.actual == cells.predicted
    correct = float(cells.weight[right].sum())
    of_labels, of_predictions = dot(labels, whole - labels), dot(predictions, whole - predictions)
    if min(of_labels, of_predictions) <= 0:
        return undefined("one class has nearly all the weight")
    scale = math.sqrt(of_labels * of_predictions)
    value = (correct * whole - dot(labels, predictions)) / scale
    gradient = (
        right * whole + correct - predictions[cells.actual] - labels[cells.predicted]
    ) / scale - value * (
        (whole - labels[cells.actual]) / of_labels + (whole - predictions[cells.predicted]) / of_predictions
    )
    return (
        cells.fraction((value + 1) / 2, gradient / 2).through(lambda half: 2 * half - 1)._replace(value=value)
    )
