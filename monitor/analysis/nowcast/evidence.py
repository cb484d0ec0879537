"""The labels that have come, beside those that were due."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from monitor.analysis import feeds
from monitor.analysis.nowcast.calibration import Calibration, Evidence
from monitor.analysis.nowcast.fit import Fit, by_place, spread_of
from monitor.analysis.segments import Segments
from monitor.base.figures import counted
from monitor.base.values import iso
from monitor.engine import cohorts, windows
from monitor.engine.feeds import Feed
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER, Span
from monitor.tally import Floats, Groups, Ints, Runs
from monitor.tally.arrays import distinct, in_order
from monitor.tasks.stats import Texts

ALONE, MOSTLY = "from scores alone", "mostly from scores"

# Labels are said to have stopped coming as they used to when they are this far off, and chance is ruled out.
_FEWEST, _MOST, _DEVIATE = 2 / 3, 5 / 4, 3.5
_TELLING = 30  # labels, from which on they can show a change
_NO_DOUBT = 1e-9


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


def newest_parts(of: windows.Window, clock: int, settings: EngineSettings) -> list[Span]:
    """Where a late change is looked for: the newest quarters of what has not settled, down to a cohort."""
    end, unsettled = of.until(clock).end, min(of.size, settings.wait)
    lengths = (unsettled * quarters // 4 // of.pane * of.pane for quarters in (3, 2, 1))
    return [Span(end - each, end) for each in lengths if each >= cohorts.width(settings)]


def silence(labels: Feed, settings: EngineSettings, clock: int) -> str | None:
    """A reason, once the label feed has been silent for longer than its rhythm allows."""
    if labels.newest is None or clock - labels.newest <= feeds.allowed_silence(labels, settings):
        return None
    return f"labels are not coming as they used to: none since {iso(labels.newest)}"


class Window(NamedTuple):
    """A span's predictions in the strata that have any, and what was fitted for those."""

    fitted: Ints  # for each segment, the one of the training data that it goes by
    predicted: Ints  # for each stratum
    band: Ints
    calibration: Calibration
    evidence: Evidence
    unheard: Floats  # for each segment, the share of its predictions that are newer than the newest label


def weigh(
    fit: Fit, segments: Segments, tally: Groups, waiting: Groups, moment: Moment, spread: Floats | None = None
) -> Window:
    """`waiting` has the cohorts of the predictions that have not settled."""
    assert fit.delays is not None
    fitted, width = np.maximum(segments.among(fit.segments), 0), moment.width
    pending = fit.grid.cells(waiting, "cohorts", fitted)
    made = pending if tally is waiting else fit.grid.cells(tally, "strata", fitted)
    window, of_pending = _counted(fit, fitted, tally, made, pending[:2], spread)
    strata, rows = window.evidence[:2]

    (owner, number), cohort = distinct(np.stack([pending[0], pending[2]]))
    starts = np.maximum(number * width, moment.made.start)
    ends = np.minimum((number + 1) * width, moment.made.end)
    is_heard = starts <= moment.newest_label
    share, leap = (each * is_heard for each in fit.delays.come(fitted[owner], starts, ends, moment.now))
    to_come = np.vstack([by_place(of_pending, pending[3] * (1 - each)[cohort], len(rows)) for each in share])
    come = np.where(rows > 0, 1 - to_come / rows, 0)
    whole = np.maximum(strata.sum(rows), 1e-300)
    owners, sizes = Runs(owner, len(segments)), by_place(cohort, pending[3], len(owner))[0]
    doubt = fit.delays.doubt(fitted, 1 - strata.sum(to_come) / whole, owners.sum(leap * sizes) / whole)
    come = np.where(come > 1e-9, np.minimum(come, 1), 0)
    return window._replace(
        evidence=window.evidence._replace(come=come, doubt=doubt, timed=True),
        unheard=owners.sum(sizes * ~is_heard) / whole,
    )


def as_it_stands(fit: Fit, segments: Segments, tally: Groups) -> Window:
    """Where nobody knows how long labels take."""
    fitted = np.maximum(segments.among(fit.segments), 0)
    made = fit.grid.cells(tally, "strata", fitted)
    return _counted(fit, fitted, tally, made, made[:2], spread_of(tally))[0]


def _counted(
    fit: Fit,
    fitted: Ints,
    tally: Groups,
    made: tuple[Ints, Ints, Ints, Floats],
    others: tuple[Ints, Ints],
    spread: Floats | None,
) -> tuple[Window, Ints]:
    """With no label due. And the stratum of each of some `others` cells."""
    grid, size = fit.grid, len(fit.grid.classes)
    outcomes = grid.cells(tally, "outcomes", fitted)
    (segment, stratum), place = distinct(np.hstack([made[:2], outcomes[:2], others]))
    of_made, of_outcomes, of_others = np.split(place, np.cumsum([len(made[0]), len(outcomes[0])]))
    labelled = by_place(of_outcomes, outcomes[3], len(segment), outcomes[2], size)
    evidence = Evidence(
        Runs(segment, len(fitted)),
        by_place(of_made, made[3], len(segment))[0],
        labelled,
        np.zeros_like(labelled),
        np.full((size, len(fitted)), _NO_DOUBT),
        fit.spread[fitted] if spread is None else spread,
        timed=False,
    )
    predicted, band = np.divmod(grid.strata.places[stratum], grid.bands.counts[fitted[segment]])
    calibration = fit.calibration.take(stratum, fitted)
    return Window(fitted, predicted, band, calibration, evidence, np.zeros(len(fitted))), of_others


def thin(window: Window, tally: Groups) -> Texts:
    """For each segment whose labels could hardly show a change, a note that says so."""
    strata, rows, _, come, _, spread, *_ = window.evidence
    ever = rows * window.calibration.rate
    due, in_all = (in_order(strata.sum(each)) / spread for each in (ever * come, ever))
    came = tally.amount("labelled")
    few = (np.maximum(came, due) < _TELLING) & (due < in_all / 2)
    notes = np.empty(strata.size, object)
    notes[window.unheard > 0.5] = f"{MOSTLY}: most of the predictions are newer than the newest label"
    notes[few] = [f"{MOSTLY}: only {counted(each, 'label')} so far" for each in came[few]]
    notes[few & (came == 0)] = f"{ALONE}: no label so far"
    return notes


def unusual(window: Window) -> Texts:
    """For each segment, why its labels cannot be taken at their word, if so."""
    strata, rows, labelled, come, doubt, spread, *_ = window.evidence
    due, by_class = rows * window.calibration.rate * come, strata.sum(labelled)
    came, expected = in_order(by_class), in_order(strata.sum(due))
    of_pace = in_order(strata.sum(due * (1 - come)) ** 2 * doubt)
    too_few = came < np.minimum(
        _FEWEST * expected, expected - _DEVIATE * np.sqrt(spread * expected + of_pace)
    )
    # More labels of a class may be the truth, but not more than all the predictions could have had by now.
    possible = np.maximum(strata.sum(rows * come), spread)
    shares = by_class / possible
    variance = in_order(spread * shares / possible + shares**2 * doubt)
    too_many = in_order(shares) > np.maximum(_MOST, 1 + _DEVIATE * np.sqrt(variance))
    reasons = np.empty(strata.size, object)
    for segment in np.flatnonzero(too_few | too_many):
        how = "not coming as" if too_few[segment] else "coming sooner than"
        reasons[segment] = (
            f"labels are {how} they used to: {came[segment]:,.0f} have come, "
            f"where {expected[segment]:,.0f} were due"
        )
    return reasons
