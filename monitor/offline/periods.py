"""Predictions in hindsight, in consecutive periods, for a report."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from monitor.analysis.periods import Period
from monitor.analysis.views import TIMELINES
from monitor.base.settings import MINUTE, SECOND
from monitor.engine.windows import Span
from monitor.offline import splits
from monitor.offline.evaluate import Evaluation
from monitor.offline.replay import Replay
from monitor.tally import Tally, merge

_MOST = 400


def of_evaluation(result: Evaluation) -> list[Period]:
    """Its pieces. Where there are too many to draw, neighbours are put together."""
    pieces = list(result.periods())
    size = math.ceil(len(pieces) / _MOST)
    groups = (pieces[at : at + size] for at in range(0, len(pieces), size))
    found = [Period(each[0][0].start, each[-1][0].end, merge(tally for _, tally in each)) for each in groups]
    return _within(found, result.span) if result.span else found


def of_replay(result: Replay) -> list[Period]:
    """The predictions that its windows held, with the labels that had come by the last step."""
    settings, steps, grain = result.model.settings, result.steps, result.model.settings.grain
    # With a default label, a prediction says nothing until its wait is over.
    until = steps[-1] if settings.default is None else settings.horizon(steps[-1]) // grain * grain
    since = (steps[0] - max(steps.step, settings.longest.size)) // grain * grain
    span = Span(max(result.span.start, since), min(result.span.end, until))
    if span.start >= span.end:
        return []
    # Panes are aligned to the epoch, and only the short ones to every local midnight.
    split = splits.automatic(
        span, result.summary.rows, settings.timezone if grain <= 15 * MINUTE else "UTC", grain
    )
    first, last = split.numbers(pl.DataFrame({"ts": [span.start, span.end - 1]})).tolist()
    edges = [(each.start or 0, each.end or 0) for each in map(split.piece, range(first, last + 1))]
    common = int(np.gcd.reduce(np.ravel(edges))) // SECOND

    def known() -> Iterator[Tally]:
        for step, tallies in result.deltas:
            if step * steps.step <= steps[-1]:
                for name in tallies.keys() & TIMELINES["settled"]:
                    yield tallies[name].between(since // SECOND, until // SECOND).floored(common)

    deltas, sums = known(), []
    while batch := list(islice(deltas, 1000)):
        sums.append(merge(batch))
    total = merge(sums)
    found = [Period(*each, merge([total.between(*(at // SECOND for at in each)).pooled()])) for each in edges]
    return _within([each for each in found if "predictions" in each.tally], span)


def _within(periods: list[Period], span: Span) -> list[Period]:
    """The first and the last period reach no further than the predictions, to the minute if they are long."""
    unit = MINUTE if span.end - span.start > 100 * MINUTE else SECOND
    low, high = span.start // unit * unit, -(-span.end // unit) * unit
    return [Period(max(start or 0, low), min(end or 0, high), tally) for start, end, tally in periods]
