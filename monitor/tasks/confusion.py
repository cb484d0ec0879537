"""Metrics of a confusion matrix. Variances come by the delta method, from the cells' squared weights."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from monitor.tally import Bools, Floats, Groups, Ints, Runs
from monitor.tally.arrays import distinct
from monitor.tasks import stats
from monitor.tasks.metric import Metric
from monitor.tasks.pairing import Paired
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


class Linear(NamedTuple):
    """A metric's value for each group, and how far a unit of weight in each cell would move it."""

    value: Floats
    gradient: Floats
    size: Floats  # the weight that it rests on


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

    @property
    def rows(self) -> Floats:
        return stats.effective(self.cells.sum(self.weight), self.cells.sum(self.squares))

    def fraction(self, value: Floats, gradient: Floats) -> Estimates:
        return stats.fraction(value, self.cells.sum(gradient**2 * self.squares), self.rows)

    def ratio(self, top: Floats | Bools, bottom: Floats | Bools | float = 1.0) -> Linear:
        """Of two sums in which each cell counts so many times."""
        below = self.cells.sum(self.weight * bottom)
        value = self.cells.sum(self.weight * top) / below
        return Linear(value, (top - self.cells.spread(value) * bottom) / self.cells.spread(below), below)


def matrix(tally: Groups, side: int = 0) -> Matrix:
    """A tally of pairs has two predicted classes in each cell: the candidate's, and then the baseline's."""
    table = tally.table("confusion")
    keys, place = distinct(np.hstack([table.keys[[0, 1]], table.keys[[0, 2 + side]]]))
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
    return of.fraction(*linear_average(of, of_fp, of_fn, over)[:2]).unless(of.empty, NO_LABELS)


def linear_average(of: Matrix, of_fp: float, of_fn: float, over: str) -> Linear:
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
    return Linear(value, gradient, of.cells.sum(of.weight))


def mcc(of: Matrix) -> Estimates:
    value, gradient, _ = linear_mcc(of)
    named = (of.classes.sum(of.by_class(side, of.weight) != 0) for side in (of.actual, of.predicted))
    return (
        of.fraction((value + 1) / 2, gradient / 2)
        .through(lambda half: 2 * half - 1)
        ._replace(value=value)
        .unless(np.isnan(value), "one class has nearly all the weight")
        .unless(np.minimum(*named) < 2, _ONE_CLASS)
        .unless(of.empty, NO_LABELS)
    )


def linear_mcc(of: Matrix) -> Linear:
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
    return Linear(np.where(np.minimum(of_labels, of_predictions) > 0, value, np.nan), gradient, whole)


def paired(pairs: Groups, metrics: Callable[[Matrix], dict[str, Linear]]) -> dict[str, Paired]:
    """From the joint counts of the label and both predicted classes."""
    own, base, cells = matrix(pairs), matrix(pairs, side=1), pairs.table("confusion")
    runs, differs, rows = cells.runs, cells.keys[2] != cells.keys[3], own.rows
    concord = runs.sum(cells.amount * ~differs) / runs.sum(cells.amount)

    def of(candidate: Linear, baseline: Linear) -> Paired:
        def variance(times: Floats | float) -> Floats:
            scaled = runs.spread(times + np.zeros(runs.size)) * baseline.gradient
            return runs.sum(cells.squares * (candidate.gradient - scaled) ** 2)

        moved = np.abs(candidate.gradient - baseline.gradient) * differs
        step = runs.sum(cells.squares * moved**2) / runs.sum(cells.amount * moved) * np.sqrt(concord)
        one_row = runs.sum(cells.squares) / runs.sum(cells.amount) / baseline.size
        step, gap = np.where(step > 0, step, one_row), candidate.value - baseline.value
        return Paired(
            candidate.value, baseline.value, variance, step, step**2 * gap / variance(1.0) ** 1.5, rows
        )

    theirs = metrics(base)
    return {name: of(each, theirs[name]) for name, each in metrics(own).items()}
