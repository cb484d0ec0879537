"""Metrics of a confusion matrix. Variances come by the delta method, from the cells' squared weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.tally import Bools, Floats, Groups, Ints, Runs
from monitor.tally.arrays import distinct
from monitor.tasks import stats
from monitor.tasks.metric import Metric
from monitor.tasks.stats import Estimates

NO_LABELS = "no labelled predictions"
_ONE_CLASS = "only one class is labelled or predicted"

Outcomes = Sequence[Floats] | Floats  # true positives, false positives and false negatives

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

    cells: Runs  # by group
    weight: Floats
    squares: Floats
    classes: Runs  # those that each group has, as labels or as predictions
    keys: Ints  # their groups and names
    actual: Ints  # each cell's places among them
    predicted: Ints

    @property
    def empty(self) -> Bools:
        return np.logical_not(self.cells.lengths)

    def by_class(self, side: Ints, amounts: Floats) -> Floats:
        return np.bincount(side, amounts, len(self.classes.group)).astype(float)

    def margins(self, amounts: Floats) -> tuple[Floats, Floats, Floats]:
        """Each class's true positives, false positives and false negatives."""
        right = self.actual == self.predicted
        hits, misses = amounts * right, amounts * ~right
        return (
            self.by_class(self.actual, hits),
            self.by_class(self.predicted, misses),
            self.by_class(self.actual, misses),
        )

    def share(self, chosen: Bools) -> Estimates:
        hits, misses, *squares = (
            self.cells.sum(each * side) for each in (self.weight, self.squares) for side in (chosen, ~chosen)
        )
        return stats.proportion(hits, misses, squares[0], squares[1], NO_LABELS)

    def fraction(self, value: Floats, gradient: Floats) -> Estimates:
        rows = stats.effective(self.cells.sum(self.weight), self.cells.sum(self.squares))
        return stats.fraction(value, self.cells.sum(gradient**2 * self.squares), rows)


def matrix(tally: Groups) -> Matrix:
    table = tally.table("confusion")
    keys, place = distinct(np.hstack([table.keys[[0, 1]], table.keys[[0, 2]]]))
    return Matrix(
        table.runs, table.amount, table.squares, Runs(keys[0], tally.size), keys, *place.reshape(2, -1)
    )


def f_score(counts: Outcomes, squares: Outcomes, of_fp: float, of_fn: float, empty: str) -> Estimates:
    """tp / (tp + of_fp * fp + of_fn * fn), which is precision, recall, or any F-score between them."""
    (tp, fp, fn), (tp_squares, fp_squares, fn_squares) = counts, squares
    miss_squares = of_fp**2 * fp_squares + of_fn**2 * fn_squares
    return stats.proportion(tp, of_fp * fp + of_fn * fn, tp_squares, miss_squares, empty)


def accuracy(of: Matrix) -> Estimates:
    return of.share(of.actual == of.predicted)


def averaged(of: Matrix, of_fp: float, of_fn: float, over: str) -> Estimates:
    """The mean `f_score` of the classes that were "seen", were "labelled", or are "weighted" by labels."""
    tp, fp, fn = of.margins(of.weight)
    support = tp + fn
    share = {"seen": np.ones(len(tp)), "labelled": np.sign(support), "weighted": support}[over]
    whole = of.classes.sum(share)
    below = tp + of_fp * fp + of_fn * fn
    below[below == 0] = 1  # an undefined score counts as 0
    scores = tp / below
    value = of.classes.sum(share * scores) / whole
    slope = share / below / of.classes.spread(whole)
    gradient = np.where(
        of.actual == of.predicted,
        (slope * (1 - scores))[of.actual],
        -of_fn * (slope * scores)[of.actual] - of_fp * (slope * scores)[of.predicted],
    )
    if over == "weighted":
        gradient += (scores[of.actual] - of.cells.spread(value)) / of.cells.spread(whole)
    return of.fraction(value, gradient).unless(of.empty, NO_LABELS)


def mcc(of: Matrix) -> Estimates:
    classes, each = of.classes, of.cells.spread
    labels, predictions = (of.by_class(side, of.weight) for side in (of.actual, of.predicted))
    whole, right = of.cells.sum(of.weight), of.actual == of.predicted
    correct = of.cells.sum(of.weight * right)
    of_labels, of_predictions = (
        classes.sum(side * (classes.spread(whole) - side)) for side in (labels, predictions)
    )
    scale = np.sqrt(of_labels * of_predictions)
    value = (correct * whole - classes.sum(labels * predictions)) / scale
    gradient = (right * each(whole) + each(correct) - predictions[of.actual] - labels[of.predicted]) / each(
        scale
    )
    gradient -= each(value / of_labels) * (each(whole) - labels[of.actual])
    gradient -= each(value / of_predictions) * (each(whole) - predictions[of.predicted])
    return (
        of.fraction((value + 1) / 2, gradient / 2)
        .through(lambda half: 2 * half - 1)
        ._replace(value=value)
        .unless(np.minimum(of_labels, of_predictions) <= 0, "one class has nearly all the weight")
        .unless(np.minimum(classes.sum(labels != 0), classes.sum(predictions != 0)) < 2, _ONE_CLASS)
        .unless(of.empty, NO_LABELS)
    )
