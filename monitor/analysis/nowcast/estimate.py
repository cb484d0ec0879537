"""One segment's nowcast: the labels that have come, plus those that are expected, as metrics.

The tasks make their intervals from squared weights. Doubt is added to those, so the intervals are the plain
ones once no doubt is left.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.analysis.nowcast.calibration import Belief, Calibration, Evidence, Outlook, foresee
from monitor.analysis.nowcast.lesson import Lesson, Ranks, in_groups
from monitor.analysis.sheets import shares
from monitor.engine import cohorts
from monitor.metric import Values
from monitor.tally import Floats, Ints, Tally, floats
from monitor.tally.table import Kind, Series
from monitor.tasks.binary import Binary
from monitor.tasks.classifier import Classifier
from monitor.tasks.curves import Ranked, Scored

# Intervals take a confusion matrix's cells to be unrelated, but one cell's gain is another's loss.
_PAIRED = 2
_TINY = 1e-300


class Beliefs(NamedTuple):
    """What some labels have shown, for a shorter or later window to start from."""

    confusion: Belief | None = None
    ranks: Belief | None = None


class Estimated(NamedTuple):
    values: Values
    rows: int  # how many predictions are expected to count
    beliefs: Beliefs


class _Matrix(NamedTuple):
    """What is expected, by class and predicted class."""

    weight: Floats
    squares: Floats

    def spreads(self) -> Floats:
        """Squared weight for each unit of weight: by class, for the class and then for the rest."""
        weight, squares = (_sides(each.sum(axis=1)) for each in self)
        return np.where(squares > 0, squares / weight.clip(_TINY), 1.0)


def estimate(
    lesson: Lesson, tally: Tally, evidence: Evidence, before: Beliefs, task: Classifier
) -> Estimated:
    classes, outlook = lesson.grid.classes, foresee(lesson.calibration, evidence, before.confusion)
    matrix = _matrix(classes, tally, evidence, outlook)
    confusion = _as_tally(classes, matrix, outlook)
    values = task.label_metrics(confusion) | shares(confusion, "label_ratio", task.class_names or ())
    weight, curves, ranks = float(matrix.weight.sum()), {}, None
    if isinstance(task, Binary):
        [(name, scored)] = task.scored(tally, classes).items()
        if len(scored.scores):
            curves[name] = _of_second_class(lesson, scored, evidence, outlook, matrix)
    elif lesson.ranks is not None and "class_scores" in tally:
        each = list(task.scored(tally, classes).values())
        found, ranks = _of_each_class(lesson.ranks, each, lesson.calibration, evidence, before.ranks, matrix)
        seen = {name for pair in confusion.table("confusion") for name in pair}
        curves = {name: curve for name, curve in sorted(zip(classes, found, strict=True)) if name in seen}
    if curves:
        values |= task.rank_metrics(curves, weight / evidence.spread)
    counting = weight / max(float(evidence.rows.sum()), _TINY)
    return Estimated(values, round(tally.amount("predictions") * counting), Beliefs(outlook.belief, ranks))


def _matrix(classes: Sequence[str], tally: Tally, evidence: Evidence, outlook: Outlook) -> _Matrix:
    size = len(classes)
    known, coming = (each.reshape(size, size, -1).sum(axis=2) for each in (evidence.labelled, outlook.coming))
    # A class that is neither predicted nor likely to be labelled must not count in a macro average.
    predicted = evidence.rows.reshape(size, -1).any(axis=1)
    likely = predicted | known.any(axis=1) | (coming.sum(axis=1) >= evidence.spread / 2)
    coming *= likely[:, None] & (coming > 1e-6 * evidence.spread)
    squares = evidence.spread * coming
    for pair, square in tally.squares("confusion").items():
        squares[tuple(map(classes.index, pair))] += square
    return _Matrix(known + coming, squares)


def _as_tally(classes: Sequence[str], matrix: _Matrix, outlook: Outlook) -> Tally:
    weight, squares = matrix
    tables = {
        "confusion": weight,
        "confusion^2": (weight > 0) * (squares + _PAIRED * outlook.variance(parts=len(classes))),
        "label_ratio": weight.sum(axis=1),
        "label_ratio^2": weight.any(axis=1) * (squares.sum(axis=1) + _PAIRED * outlook.variance()[:, 0]),
    }
    order = np.array(sorted(range(len(classes)), key=classes.__getitem__))
    found = {
        name: _series(table[order][:, order] if table.ndim == 2 else table[order])
        for name, table in tables.items()
    }
    return Tally(tuple(sorted(classes)), {name: each for name, each in found.items() if each.n.size})


def _series(table: Floats) -> Series:
    whole = np.rint(table * floats.WEIGHT_UNIT)
    keys = np.array(whole.nonzero(), np.int64)
    bins = np.zeros_like(keys[:1])
    return Series(Kind("weight"), table.ndim, np.vstack([keys, bins]), floats.limbs(whole[whole != 0]))


def _of_second_class(
    lesson: Lesson, scored: Scored, evidence: Evidence, outlook: Outlook, matrix: _Matrix
) -> Ranked:
    """Two classes share one score, so the strata already say what will become of each score."""
    unlabelled = (evidence.rows - evidence.labelled.sum(axis=0)).clip(0).reshape(2, -1).sum(axis=0)
    chance = outlook.coming.reshape(2, 2, -1).sum(axis=1) / unlabelled.clip(_TINY)
    spreads = matrix.spreads()[1] + _doubt(lesson.calibration, evidence, outlook)[::-1]
    groups = lesson.grid.group(cohorts.codes(scored.scores))
    return _curve(scored, groups, chance[::-1], spreads, outlook.variance()[1, 0])


def _of_each_class(
    ranks: Ranks,
    scored: Sequence[Scored],
    whole: Calibration,
    evidence: Evidence,
    before: Belief | None,
    matrix: _Matrix,
) -> tuple[list[Ranked], Belief]:
    """Each class against the rest is a small nowcast of its own."""
    groups, rows, labelled = in_groups(scored, ranks.edges)
    ever = evidence.rows * whole.rate
    due, doubt = (ever * evidence.come).sum(axis=1), evidence.doubt
    come = (_sides(due) / _sides(ever.sum(axis=1)).clip(_TINY)).clip(0, 1)
    doubt = (_sides(due * doubt) / _sides(due).clip(_TINY)).clip(doubt.min(), doubt.max())
    evidence = Evidence(rows, labelled, come[..., None], doubt, evidence.spread)
    outlook = foresee(ranks.calibration, evidence, before)
    spreads = matrix.spreads() + _doubt(ranks.calibration, evidence, outlook)
    return list(
        map(_curve, scored, groups, outlook.chance, spreads, outlook.variance()[:, 0, 0])
    ), outlook.belief


def _sides(by_class: Floats) -> Floats:
    return np.stack([by_class, by_class.sum() - by_class], axis=1).clip(0)


def _curve(scored: Scored, groups: Ints, chance: Floats, spreads: Floats, variance: float) -> Ranked:
    """`variance` is that of the positives' weight."""
    unlabelled = (scored.rows - scored.positive - scored.negative).clip(0)
    chance = np.where(chance > 1e-9, chance, 0)
    positive, negative = (
        scored.positive + unlabelled * chance[0, groups],
        scored.negative + unlabelled * chance[1, groups],
    )
    held = np.flatnonzero(positive + negative > 0)[::-1]
    doubt = float(variance / max(positive.sum() ** 2, _TINY))
    of_positive, of_negative = spreads.tolist()
    return Ranked(scored.scores[held], positive[held], negative[held], of_positive, of_negative, doubt)


def _doubt(calibration: Calibration, evidence: Evidence, outlook: Outlook) -> Floats:
    """For two sides, as squared weight for a unit of weight. What moves a curve is where a side lies."""
    expected, slope = evidence.labelled + outlook.coming, calibration.features[..., 1, :]
    whole = expected.sum(axis=-1, keepdims=True).clip(1e-100)
    centred = slope - (expected * slope).sum(axis=-1, keepdims=True) / whole
    sides = [outlook.variance(centred[..., side, None, :])[..., side, 0] for side in (0, 1)]
    doubt: Floats = np.stack(sides, axis=-1) / (expected * centred**2 + 1e-6 * whole).sum(axis=-1)
    return doubt
