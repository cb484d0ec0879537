"""The nowcast of every segment: the labels that have come, plus those that are expected, as metrics.

The tasks make their intervals from squared weights. Doubt is added to those, so the intervals are the plain
ones once no doubt is left.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.analysis.measure import shares
from monitor.analysis.nowcast.calibration import Belief, Calibration, Evidence, Outlook, foresee
from monitor.analysis.nowcast.evidence import Window
from monitor.analysis.nowcast.fit import Fit, Ranks, Scored, by_place, in_strata, scored
from monitor.tally import Bools, Floats, Groups, Ints, Runs, Tally, floats
from monitor.tally.arrays import changes, in_order, spread
from monitor.tally.table import Kind, Series
from monitor.tasks.binary import Binary
from monitor.tasks.classifier import Classifier
from monitor.tasks.curves import Curves
from monitor.tasks.metric import Values

# Intervals take a confusion matrix's cells to be unrelated, but one cell's gain is another's loss.
_PAIRED = 2
_TINY = 1e-300


class Beliefs(NamedTuple):
    """What some labels have shown of each segment, for a shorter or later window to start from."""

    known: Bools
    confusion: Belief
    ranks: Belief | None = None  # for each segment and class
    has_ranks: Bools | None = None

    def take(self, segments: Ints, classes: int) -> "Beliefs":
        """A segment of -1 is not known."""
        known, confusion = self.known[segments] & (segments >= 0), self.confusion.take(segments)
        if self.ranks is None or self.has_ranks is None:
            return Beliefs(known, confusion)
        return Beliefs(
            known, confusion, self.ranks.take(_problems(segments, classes)), self.has_ranks[segments] & known
        )


class Estimated(NamedTuple):
    values: Values
    rows: Floats  # how many predictions are expected to count
    beliefs: Beliefs


class _Matrix(NamedTuple):
    """What is expected, by class and by the `columns`: each segment's predicted classes."""

    strata: Runs  # by column
    columns: Runs  # by segment
    predicted: Ints
    weight: Floats
    squares: Floats

    def spreads(self) -> Floats:
        """Squared weight for each unit of weight: for each class and for the rest, by class and segment."""
        weight, squares = (_sides(self.columns.sum(each)) for each in (self.weight, self.squares))
        return np.where(squares > 0, squares / np.maximum(weight, _TINY), 1.0)


def estimate(
    fit: Fit,
    window: Window,
    tally: Groups,
    usable: Bools,
    before: Beliefs,
    task: Classifier,
    newest: Sequence[tuple[Window, Groups]] = (),
) -> Estimated:
    """Each tally has every class among its words. In the `newest` parts, a late change is looked for."""
    classes, calibration, evidence = fit.grid.classes, window.calibration, window.evidence
    start = before.confusion.where(before.known, calibration.belief)
    outlook = foresee(calibration, evidence, start, [(own.calibration, own.evidence) for own, _ in newest])
    matrix = _matrix(fit, window, tally, outlook)
    expected = _as_tally(classes, matrix, evidence.strata, outlook, usable)
    values = task.label_metrics(expected) | {
        "label_ratio": shares(expected, "label_ratio", task.class_names or ())
    }
    weight, beliefs = in_order(matrix.columns.sum(matrix.weight)), Beliefs(usable, outlook.latest)
    if isinstance(task, Binary):
        curves = _of_positives(fit, window, scored(tally, task.class_names[1:], task), outlook, matrix, task)
        has_scores = tally.has("score") & fit.has_scores[window.fitted]
        values |= task.rank_metrics(curves, None, has_scores.astype(float))
    elif fit.ranks and (ranked := usable & fit.ranks.usable[window.fitted] & tally.has("class_scores")).any():
        seen = values["class_recall"].keys
        assert seen is not None
        parts = [(own, scored(cells, classes, task)) for own, cells in ((window, tally), *newest)]
        curves, belief = _of_each_class(fit.ranks, parts, before, matrix, seen, task)
        values |= task.rank_metrics(curves, seen, ranked * weight / evidence.spread)
        beliefs = beliefs._replace(ranks=belief, has_ranks=ranked)
    counting = weight / np.maximum(evidence.strata.sum(evidence.rows), _TINY)
    return Estimated(values, np.rint(tally.amount("predictions") * np.where(usable, counting, 1)), beliefs)


def _matrix(fit: Fit, window: Window, tally: Groups, outlook: Outlook) -> _Matrix:
    evidence, size = window.evidence, len(fit.grid.classes)
    is_first = changes(np.stack([evidence.strata.group, window.predicted]))
    segment, predicted = evidence.strata.group[is_first], window.predicted[is_first]
    strata, columns = Runs(is_first.cumsum() - 1, len(segment)), Runs(segment, tally.size)
    known, coming, unit = strata.sum(evidence.labelled), strata.sum(outlook.coming), evidence.spread[segment]
    # A class that is neither predicted nor likely to be labelled must not count in a macro average.
    likely = (columns.sum(known) > 0) | (columns.sum(coming) >= evidence.spread / 2)
    likely[predicted, segment] |= strata.sum(evidence.rows) > 0
    coming *= columns.spread(likely) & (coming > 1e-6 * unit)
    codes = np.array(list(map(tally.code, fit.grid.classes)))
    cells = np.stack(np.broadcast_arrays(segment, codes[:, None], codes[predicted])).reshape(3, -1)
    squares = tally.table("confusion").at(cells)[1].reshape(size, -1)
    return _Matrix(strata, columns, predicted, known + coming, unit * coming + squares)


def _as_tally(
    classes: tuple[str, ...], matrix: _Matrix, strata: Runs, outlook: Outlook, usable: Bools
) -> Groups:
    columns, label = matrix.columns, np.arange(len(classes))[:, None]
    weight = matrix.weight * columns.spread(usable)
    doubts = outlook.variance(matrix.strata, columns.group), outlook.variance(strata)
    cells, labels = (columns.group, label, matrix.predicted), (np.arange(columns.size), label)
    found = {
        "confusion": _series(weight, cells),
        "confusion^2": _series(np.where(weight > 0, matrix.squares + _PAIRED * doubts[0], 0), cells),
        "label_ratio": _series(by_label := columns.sum(weight), labels),
        "label_ratio^2": _series(
            np.where(by_label > 0, columns.sum(matrix.squares) + _PAIRED * doubts[1], 0), labels
        ),
    }
    return Groups(Tally(classes, found), columns.size)


def _series(table: Floats, keys: tuple[Ints, ...]) -> Series:
    whole = np.rint(table * floats.WEIGHT_UNIT)
    cells = np.stack(np.broadcast_arrays(*keys, 0))[:, whole > 0]
    order = np.lexsort(cells[::-1])
    return Series(Kind("weight"), len(keys) - 1, cells[:, order], floats.limbs(whole[whole > 0][order]))


def _of_positives(
    fit: Fit, window: Window, of: Scored, outlook: Outlook, matrix: _Matrix, task: Binary
) -> Curves:
    """Two classes share one score, so the strata already say what will become of each score."""
    evidence, width = window.evidence, int(fit.grid.bands.counts.max())
    place, places = evidence.strata.group * width + window.band, evidence.strata.size * width
    unlabelled = np.maximum(by_place(place, evidence.unlabelled, places)[0], _TINY)
    sides = list(map(fit.grid.classes.index, task.class_names[::-1]))
    own = of.runs.group * width + fit.grid.bands.of(of.runs.spread(window.fitted), of.codes)
    chance = np.array(
        [(by_place(place, outlook.coming[side], places)[0] / unlabelled)[own] for side in sides]
    )
    spreads = matrix.spreads()[:, sides[0]] + _doubt(window.calibration, evidence, outlook)[sides]
    variance = outlook.variance(evidence.strata)[sides[0]]
    return _curves(of, chance, spreads, variance, np.arange(of.runs.size), task.score_bits)


def _of_each_class(
    ranks: Ranks,
    parts: Sequence[tuple[Window, Scored]],
    before: Beliefs,
    matrix: _Matrix,
    seen: Ints,
    task: Classifier,
) -> tuple[Curves, Belief]:
    """Each class against the rest is a small nowcast of its own. The first part is the whole window."""
    (calibration, evidence, stratum), *newest = (_against_the_rest(ranks, *each) for each in parts)
    belief, size = calibration.belief, evidence.family
    if before.ranks is not None and before.has_ranks is not None:
        belief = before.ranks.where(before.has_ranks.repeat(size), belief)
    outlook = foresee(calibration, evidence, belief, [each[:2] for each in newest])
    spreads = _by_problem(matrix.spreads()) + _doubt(calibration, evidence, outlook)
    variance, chosen = outlook.variance(evidence.strata)[0], seen[0] * size + seen[1]
    curves = _curves(parts[0][1], outlook.chance[:, stratum], spreads, variance, chosen, task.score_bits)
    return curves, outlook.latest


def _against_the_rest(ranks: Ranks, window: Window, of: Scored) -> tuple[Calibration, Evidence, Ints]:
    """A problem for each segment and class, and each score's stratum."""
    whole, size = window.evidence, len(window.evidence.doubt)
    fitted = _problems(window.fitted, size)
    problem, cell = spread(ranks.strata.edges[fitted], ranks.strata.edges[fitted + 1])
    strata, calibration = Runs(problem, len(fitted)), ranks.calibration.take(cell, fitted)
    stratum = strata.edges[of.runs.group] + ranks.bands.of(of.runs.spread(fitted), of.codes)
    ever = whole.rows * window.calibration.rate
    due = whole.strata.sum(ever * whole.come)
    come = (_sides(due) / np.maximum(_sides(whole.strata.sum(ever)), _TINY)).clip(0, 1)
    doubt = _sides(due * whole.doubt) / np.maximum(_sides(due), _TINY)
    doubt = doubt.clip(whole.doubt.min(axis=0), whole.doubt.max(axis=0))
    paced = strata.spread(_by_problem(come)), _by_problem(doubt), whole.spread.repeat(size)
    return (
        calibration,
        Evidence(strata, *in_strata(of, stratum, len(cell)), *paced, size, whole.timed),
        stratum,
    )


def _by_problem(by_class: Floats) -> Floats:
    return by_class.transpose(0, 2, 1).reshape(2, -1)


def _problems(segments: Ints, classes: int) -> Ints:
    return (segments[:, None] * classes + np.arange(classes)).ravel()


def _sides(by_class: Floats) -> Floats:
    return np.stack([by_class, in_order(by_class) - by_class]).clip(0)


def _curves(of: Scored, chance: Floats, spreads: Floats, variance: Floats, chosen: Ints, bits: int) -> Curves:
    """The `chosen` curves, from each side's chance at each score and the variance of the positives."""
    unlabelled = np.maximum(of.rows - of.labelled[0] - of.labelled[1], 0)
    positive, negative = of.labelled + unlabelled * np.where(chance > 1e-9, chance, 0)
    number = np.full(of.runs.size, -1)
    number[chosen] = np.arange(len(chosen))
    curve = of.runs.spread(number)
    held = (positive + negative > 0) & (curve >= 0)
    runs = Runs(curve[held], len(chosen))
    doubt = variance[chosen] / np.maximum(runs.sum(positive[held]) ** 2, _TINY)
    of_positives, of_negatives = spreads[:, chosen]
    return Curves(
        runs, of.bins[held], bits, positive[held], negative[held], of_positives, of_negatives, doubt
    )


def _doubt(calibration: Calibration, evidence: Evidence, outlook: Outlook) -> Floats:
    """For two sides, as squared weight for a unit of weight. What moves a curve is where a side lies."""
    strata, expected, slope = evidence.strata, evidence.labelled + outlook.coming, calibration.features[1]
    whole = np.maximum(strata.sum(expected), 1e-100)
    centred = slope - strata.spread(strata.sum(expected * slope) / whole)
    sides = np.array([outlook.variance(strata, contrast=centred[side])[side] for side in (0, 1)])
    doubt: Floats = sides / (strata.sum(expected * centred**2) + 1e-6 * whole * calibration.strata)
    return doubt
