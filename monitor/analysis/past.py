"""The predictions that a model's timelines hold, by their own time, in periods."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

from monitor.analysis.measure import Reference
from monitor.analysis.periods import Period
from monitor.analysis.settings import AnalysisSettings
from monitor.engine import parts, slices
from monitor.engine.settings import EngineSettings
from monitor.engine.timelines import Timelines
from monitor.engine.windows import Span
from monitor.tally import Tally, summed

TIMELINES = ("outputs", "samples", "features", "labelled", "silent", "slices")  # that `total` reads

_MOST_PERIODS = 100


class Frozen(NamedTuple):
    """A copy of what a model remembers, for another thread to read."""

    settings: AnalysisSettings
    clock: int
    timelines: Timelines  # those that were not asked for are empty
    reference: Reference
    saved: Tally | None  # a saved or a fixed reference
    nowcasts: Mapping[str, Sequence[Any]]  # by window: each end, with what was said then of each metric


def periods(
    timelines: Timelines, settings: EngineSettings, clock: int, cut: int | None = None
) -> list[Period]:
    """As far back as the panes reach. They are made of the longest window's, and one begins at `cut`'s."""
    pane, first = settings.longest.pane, timelines.feeds["prediction"].earliest
    if first is None:
        return []
    start, end = max(timelines.start(clock), first // pane * pane), settings.longest.until(clock).end
    step = pane
    while end - start > _MOST_PERIODS * step:
        step *= 2
    inner = range(start // step * step + step, end, step) if cut is None else [cut // pane * pane]
    spans = map(Span._make, pairwise([start, *(each for each in inner if start < each < end), end]))
    found = (Period(*span, summed(_parts(timelines, settings, clock, span))) for span in spans)
    return [each for each in found if "predictions" in each.tally]


def total(timelines: Timelines, settings: EngineSettings, clock: int, span: Span) -> Tally:
    """With the features' slices, and without any part that began too late to hold all of it."""
    ripe, unripe = by_ripeness(settings, clock, span)
    sliced = chain(timelines.parts("slices", ripe), map(slices.unlabelled, timelines.parts("slices", unripe)))
    found = summed(chain(_parts(timelines, settings, clock, span), map(Tally.pooled, sliced)))
    return parts.tally_without(found, timelines.eras.unfilled(span.start))


def _parts(timelines: Timelines, settings: EngineSettings, clock: int, span: Span) -> Iterator[Tally]:
    ripe, _ = by_ripeness(settings, clock, span)
    for name, own in {
        "outputs": span,
        "samples": span,
        "features": span,
        "labelled": ripe,
        "silent": ripe,
    }.items():
        yield from map(Tally.pooled, timelines.parts(name, own))


def by_ripeness(settings: EngineSettings, clock: int, span: Span) -> tuple[Span, Span]:
    """With a default label, the labels so far are all of one kind until the wait is over."""
    until = span.end if settings.default is None else settings.span("settled", settings.longest, clock).end
    edge = min(max(until, span.start), span.end)
    return Span(span.start, edge), Span(edge, span.end)
