"""One segment's nowcast: the labels that have come, plus those that are expected, as metrics."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.analysis.nowcast.calibration import Belief, Calibration, Evidence, Outlook, foresee
from monitor.analysis.nowcast.lesson import Grid, Lesson, Ranks, in_groups, spread_of
from monitor.analysis.sheets import shares
from monitor.engine import cohorts
from monitor.engine.windows import Span
from monitor.metric import Values
from monitor.tally import Floats, Ints, Tally, floats
from monitor.tally.table import Kind, Series
from monitor.tasks.binary import Binary
from monitor.tasks.classifier import Classifier
from monitor.tasks.curves import Ranked, Scored

# Labels are said to have stopped coming as they used to when they are this far off, and chance is ruled out.
_FEWEST, _MOST, _DEVIATE = 2 / 3, 5 / 4, 3.5
# Intervals take a confusion matrix's cells to be unrelated, but one cell's gain is another's loss.
_PAIRED = 2


class Moment(NamedTuple):
    made: Span  # from the window's start to just past the newest prediction
    now: int  # how far the labels are taken to have come
    newest_label: int
    width: int  # of a cohort


class Beliefs(NamedTuple):
    """What a window has shown, for the next shorter one to start from."""

    confusion: Belief | None = None
    ranks: Belief | None = None


class Estimated(NamedTuple):
    values: Values
    rows: int  # how many predictions are expected to count
    beliefs: Beliefs


def gather_evidence(lesson: Lesson, tally: Tally, waiting: Tally, moment: Moment) -> Evidence:
    """`waiting` has the cohorts of the window's predictions that have not settled."""
    grid, width = lesson.grid, moment.width
    rows, labelled = grid.counts(tally)
    numbers, strata, amounts = grid.cells(waiting, "cohorts")
    distinct, cohort = np.unique(numbers, return_inverse=True)
    by_cohort = np.bincount(strata * len(distinct) + cohort, amounts, grid.size * len(distinct))
    by_cohort = by_cohort.reshape(grid.size, len(distinct))
    starts = np.maximum(distinct * width, moment.made.start)
    share, leap = lesson.delays.come(starts, np.minimum((distinct + 1) * width, moment.made.end), moment.now)
    heard = starts <= moment.newest_label
    pending = (by_cohort * (1 - share * heard)[:, None]).sum(axis=2)
    whole = max(float(rows.sum()), 1e-300)
    come = np.where(rows > 0, 1 - pending / np.where(rows > 0, rows, 1), 0)
    come = np.where(come > 1e-9, np.minimum(come, 1), 0)
    doubt = lesson.delays.doubt(
        1 - pending.sum(axis=1) / whole, (leap * heard * by_cohort.sum(axis=0)).sum(axis=1) / whole
    )
    return Evidence(rows, labelled, come, doubt, spread_of(tally))


def unusual(calibration: Calibration, evidence: Evidence) -> str | None:
    """Why the labels cannot be taken at their word, if so."""
    rows, labelled, come, doubt, spread = evidence
    due = rows * calibration.rate * come
    came, expected = float(labelled.sum()), float(due.sum())
    of_pace = float(((due * (1 - come)).sum(axis=1) ** 2 * doubt).sum())
    counted = f"{came:,.0f} have come, where {expected:,.0f} were due"
    if came < min(_FEWEST * expected, expected - _DEVIATE * math.sqrt(spread * expected + of_pace)):
        return f"labels are not coming as they used to: {counted}"
    # More labels of a class may be the truth, but not more than all the predictions could have had by now.
    possible = np.maximum((rows * come).sum(axis=1), spread)
    shares = labelled.sum(axis=1) / possible
    variance = float((spread * shares / possible + shares**2 * doubt).sum())
    if shares.sum() > max(_MOST, 1 + _DEVIATE * math.sqrt(variance)):
        return f"labels are coming sooner than they used to: {counted}"
    return None


def estimate(
    lesson: Lesson, tally: Tally, evidence: Evidence, before: Beliefs, task: Classifier
) -> Estimated:
    grid = lesson.grid
    outlook = foresee(lesson.calibration, evidence, before.confusion)
    confusion = _confusion(grid, tally, evidence, outlook)
    values = task.label_metrics(confusion) | shares(confusion, "label_ratio", task.class_names or ())
    classes = sorted({name for pair in confusion.table("confusion") for name in pair})
    weight, ranks = confusion.amount("confusion"), None
    if "class_scores" in tally:
        if lesson.ranks is not None:
            scored = list(task.scored(tally, grid.classes).values())
            curves, ranks = _of_each_class(lesson.ranks, scored, lesson.calibration, evidence, before.ranks)
            by_class = dict(zip(grid.classes, curves, strict=True))
            values |= task.rank_metrics({name: by_class[name] for name in classes}, weight / evidence.spread)
    elif "score" in tally and isinstance(task, Binary):
        found = task.scored(tally, grid.classes)
        by_class = {name: _of_second_class(lesson, each, evidence, outlook) for name, each in found.items()}
        values |= task.rank_metrics(by_class, weight / evidence.spread)
    counting = weight / max(float(evidence.rows.sum()), 1e-300)
    return Estimated(values, round(tally.amount("predictions") * counting), Beliefs(outlook.belief, ranks))


def _confusion(grid: Grid, tally: Tally, evidence: Evidence, outlook: Outlook) -> Tally:
    """The tally that is expected. Doubt is added to the squared weights, from which intervals are made."""
    size, place = len(grid.classes), {name: index for index, name in enumerate(grid.classes)}
    known, coming = (each.reshape(size, size, -1).sum(axis=2) for each in (evidence.labelled, outlook.coming))
    cells, squares = known + coming, evidence.spread * coming
    for (actual, predicted), square in tally.squares("confusion").items():
        squares[place[actual], place[predicted]] += square
    # A class that is neither predicted nor likely to be labelled must not count in a macro average.
    present = (evidence.rows.reshape(size, -1).sum(axis=1) + known.sum(axis=1) > 0) | (
        coming.sum(axis=1) >= 0.5
    )
    cells *= present[:, None] & (cells > 1e-6 * evidence.spread)
    tables = {
        "confusion": cells,
        "confusion^2": (cells > 0) * (squares + _PAIRED * outlook.variance(parts=size)),
        "label_ratio": cells.sum(axis=1),
        "label_ratio^2": cells.any(axis=1) * (squares.sum(axis=1) + _PAIRED * outlook.variance()[:, 0]),
    }
    order = np.argsort(grid.classes)
    found = {name: _series(table[np.ix_(*[order] * table.ndim)]) for name, table in tables.items()}
    return Tally(tuple(sorted(grid.classes)), {name: each for name, each in found.items() if each.n.size})


def _series(table: Floats) -> Series:
    whole = np.rint(table * floats.WEIGHT_UNIT)
    keys = np.array(whole.nonzero(), np.int64)
    bins = np.zeros_like(keys[:1])
    return Series(Kind("weight"), table.ndim, np.vstack([keys, bins]), floats.limbs(whole[whole != 0]))


def _of_second_class(lesson: Lesson, scored: Scored, evidence: Evidence, outlook: Outlook) -> Ranked:
    """Two classes share one score, so the strata already say what will become of each score."""
    unlabelled = (evidence.rows - evidence.labelled.sum(axis=0)).clip(0).reshape(2, -1).sum(axis=0)
    chance = outlook.coming.reshape(2, 2, -1).sum(axis=1) / np.where(unlabelled > 0, unlabelled, 1)
    groups = lesson.grid.group(cohorts.codes(scored.scores))
    return _curve(scored, groups, chance[::-1], _spreads(lesson.calibration, evidence, outlook)[::-1])


def _of_each_class(
    ranks: Ranks, scored: Sequence[Scored], whole: Calibration, evidence: Evidence, before: Belief | None
) -> tuple[list[Ranked], Belief]:
    """Each class against the rest is a small nowcast of its own."""
    groups, rows, labelled = in_groups(scored, ranks.edges)

    def sides(amounts: Floats) -> Floats:
        return np.stack([amounts, amounts.sum() - amounts], axis=1).clip(0)

    ever = (evidence.rows * whole.rate).sum(axis=1)
    due = (evidence.rows * whole.rate * evidence.come).sum(axis=1)
    come = (sides(due) / sides(ever).clip(1e-300)).clip(0, 1)[..., None]
    doubt = (sides(due * evidence.doubt) / sides(due).clip(1e-300)).clip(
        evidence.doubt.min(), evidence.doubt.max()
    )
    evidence = Evidence(rows, labelled, come, doubt, evidence.spread)
    outlook = foresee(ranks.calibration, evidence, before)
    parts = zip(scored, groups, outlook.chance, _spreads(ranks.calibration, evidence, outlook), strict=True)
    return [_curve(*each) for each in parts], outlook.belief


def _curve(scored: Scored, groups: Ints, chance: Floats, spreads: Floats) -> Ranked:
    unlabelled = (scored.rows - scored.positive - scored.negative).clip(0)
    positive, negative = np.stack(scored[2:]) + unlabelled * chance[:, groups] * (chance[:, groups] > 1e-9)
    held = np.flatnonzero(positive + negative > 0)[::-1]
    return Ranked(scored.scores[held], positive[held], negative[held], *spreads.tolist())


def _spreads(calibration: Calibration, evidence: Evidence, outlook: Outlook) -> Floats:
    """Each class's squared weight for a unit of weight. Only doubt about where it lies moves a curve."""
    expected = evidence.labelled + outlook.coming
    whole = expected.sum(axis=-1, keepdims=True).clip(1e-300)
    slope = calibration.features[..., 1, :]
    centred = slope - (expected * slope).sum(axis=-1, keepdims=True) / whole
    doubt = np.stack(
        [outlook.variance(centred[..., side, None, :])[..., side, 0] for side in (0, 1)], axis=-1
    )
    spreads: Floats = evidence.spread + doubt / (expected * centred**2 + 1e-6 * whole).sum(axis=-1)
    return spreads
