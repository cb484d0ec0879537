"""Predictions in hindsight, in consecutive periods, for a report and for causes."""

import math
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from monitor.analysis.periods import History, Period, Periods
from monitor.analysis.views import TIMELINES
from monitor.base.settings import MINUTE, SECOND
from monitor.engine.windows import Span
from monitor.offline import splits
from monitor.offline.evaluate import Evaluation
from monitor.offline.replay import Replay
from monitor.tally import EMPTY, Tally, merge, summed

_MOST = 400


def of_evaluation(result: Evaluation) -> History:
    """Its pieces. Where there are too many to draw, neighbours are put together."""
    pieces = list(result.periods())
    size, piece = math.ceil(len(pieces) / _MOST), result.split.piece
    groups = [pieces[at : at + size] for at in range(0, len(pieces), size)]
    found = [
        Period(piece(each[0][0]).start, piece(each[-1][0]).end, merge(tally for _, tally in each))
        for each in groups
    ]
    numbers = [*(each[0][0] for each in groups), pieces[-1][0] + 1]
    return History(
        Periods(result.model.settings, _within(found, result.span) if result.span else found),
        lambda start, end: result.total(range(numbers[start], numbers[end])),
        result.reference.tally if result.reference else None,
    )


def of_replay(result: Replay) -> History:
    """The predictions that its windows held, with the labels that had come by the last step."""
    settings, steps = result.model.settings, result.steps
    grain = settings.longest.pane if settings.features else settings.grain  # slices have no finer panes
    # With a default label, a prediction says nothing until its wait is over.
    until = steps[-1] if settings.default is None else settings.horizon(steps[-1]) // grain * grain
    since = (steps[0] - max(steps.step, settings.longest.size)) // grain * grain
    span = Span(max(result.span.start, since), min(result.span.end, until))
    if span.start >= span.end:
        return History(Periods(settings, []), lambda start, end: EMPTY)
    # Panes are aligned to the epoch, and only the short ones to every local midnight.
    split = splits.automatic(
        span, result.summary.rows, settings.timezone if grain <= 15 * MINUTE else "UTC", grain
    )
    first, last = split.numbers(pl.DataFrame({"ts": [span.start, span.end - 1]})).tolist()
    edges = [(each.start or 0, each.end or 0) for each in map(split.piece, range(first, last + 1))]
    common = int(np.gcd.reduce(np.ravel(edges))) // SECOND

    def known(names: Collection[str], start: int, end: int) -> Iterator[Tally]:
        for step, tallies in result.deltas.portions():
            if step * steps.step <= steps[-1]:
                for name in tallies.keys() & set(names):
                    yield tallies[name].between(max(start, since) // SECOND, min(end, until) // SECOND)

    def sliced(start: int, end: int) -> Tally:
        times = found[start].start or 0, found[end - 1].end or 0
        return summed(
            [*(each.tally for each in found[start:end]), summed(map(Tally.pooled, known(["slices"], *times)))]
        )

    total = summed(each.floored(common) for each in known(TIMELINES["settled"], since, until))
    found = [Period(*each, merge([total.between(*(at // SECOND for at in each)).pooled()])) for each in edges]
    found = [each for each in found if "predictions" in each.tally]
    reference = result.reference.tally if result.reference else None
    if settings.fixed and settings.fixed.end <= until:
        parts = (own for step, own in result.deltas.portions() if step * steps.step <= steps[-1])
        reference = summed(each["fixed"].pooled() for each in parts if "fixed" in each) or None
    return History(Periods(settings, _within(found, span)), sliced, reference)


def _within(periods: list[Period], span: Span) -> list[Period]:
    """The first and the last period reach no further than the predictions, to the minute if they are long."""
    unit = MINUTE if span.end - span.start > 100 * MINUTE else SECOND
    low, high = span.start // unit * unit, -(-span.end // unit) * unit
    return [Period(max(start or 0, low), min(end or 0, high), tally) for start, end, tally in periods]
