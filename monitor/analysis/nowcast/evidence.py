"""The labels that have come, beside those that were due."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from monitor.analysis import feeds
from monitor.analysis.nowcast.calibration import Calibration, Evidence
from monitor.analysis.nowcast.lesson import Lesson
from monitor.engine import cohorts
from monitor.engine.feeds import Feed
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER, Span
from monitor.tally import Tally
from monitor.values import iso

# Labels are said to have stopped coming as they used to when they are this far off, and chance is ruled out.
_FEWEST, _MOST, _DEVIATE = 2 / 3, 5 / 4, 3.5


class Moment(NamedTuple):
    made: Span  # from the window's start to just past the newest prediction
    now: int  # how far the labels are taken to have come
    newest_label: int
    width: int  # of a cohort


def moment(both: Mapping[str, Feed], span: Span, pane: int, clock: int, settings: EngineSettings) -> Moment:
    """Ages stop growing soon after the newest label, so labels that are held up do not count as absent."""
    labels, width = both["label"], cohorts.width(settings)
    newest = -FOREVER if labels.newest is None else labels.newest
    tick = min(pane, width // 4)  # while no label comes, each tick is one more nowcast to work out
    slack = min(labels.longest_pause // 2, 2 * width)  # which gets past the hour of a daily loader
    now = max(newest, min(clock // tick * tick, newest + slack))
    made = Span(span.start, min(span.end, (both["prediction"].newest or 0) + 1))
    return Moment(made, max(now, span.start), newest, width)


def silence(labels: Feed, settings: EngineSettings, clock: int) -> str | None:
    """A reason, once the label feed has been silent for longer than its rhythm allows."""
    if labels.newest is None or clock - labels.newest <= feeds.allowed_silence(labels, settings):
        return None
    return f"labels are not coming as they used to: none since {iso(labels.newest)}"


def weigh(lesson: Lesson, tally: Tally, waiting: Tally, moment: Moment, spread: float) -> Evidence:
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
    return Evidence(rows, labelled, come, doubt, spread)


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
