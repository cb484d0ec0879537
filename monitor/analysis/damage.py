"""Which windows may have lost so many events that their readings cannot be trusted."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from monitor.engine.losses import Cause, Loss, Role
from monitor.engine.settings import EngineSettings
from monitor.engine.timelines import Timelines
from monitor.engine.windows import FOREVER, Span, View

INCOMPLETE = "incomplete"

_TOLERATED = 0.01  # of a window's predictions, or of its labels
_REASONS: dict[Cause, str] = {
    "gap": INCOMPLETE,
    "cut": f"{INCOMPLETE}: the topics no longer held the oldest {{}}s when the model began",
    "late": f"{INCOMPLETE}: {{}}s were rejected as late",
    "delayed": f"{INCOMPLETE}: {{}}s missed their predictions, because events came later than grace allows",
}


class Damage(NamedTuple):
    """The reason why a window may lack predictions, and why it may lack labels."""

    predictions: str | None = None
    labels: str | None = None
    partial: bool = False  # whether it is young, or lacks too little to matter

    @property
    def reason(self) -> str | None:
        return (
            INCOMPLETE if INCOMPLETE in (self.predictions, self.labels) else self.predictions or self.labels
        )

    @property
    def note(self) -> str | None:
        """What stands beside each value."""
        return self.reason or (INCOMPLETE if self.partial else None)

    def to(self, needs_labels: bool) -> str | None:
        """The reason, if a metric rests on what was lost."""
        return self.reason if needs_labels else self.predictions


class Contents(NamedTuple):
    """A window, and what it does hold."""

    view: View
    span: Span
    pane: int | None  # None for a fixed reference, which outlives its panes
    predictions: float
    labelled: float


def damage(
    losses: Sequence[Loss], window: Contents, timelines: Timelines, settings: EngineSettings
) -> Damage:
    span = window.span
    partial = timelines.earliest is None or span.start < timelines.earliest
    hits: dict[Role, dict[Cause, list[Loss]]] = defaultdict(lambda: defaultdict(list))
    for loss in losses:
        youth = (loss.cause, loss.role, loss.start) == ("cut", "prediction", -FOREVER)
        partial |= (youth or loss.cause == "gap") and span.overlaps(Span(loss.start, loss.end))
        if not youth and span.overlaps(_reach(loss, window.view, timelines, settings)):
            hits[loss.role][loss.cause].append(loss)

    def reason(role: Role, present: float) -> str | None:
        lost = {cause: _at_most(own, window, timelines, settings) for cause, own in hits[role].items()}
        tolerated = _TOLERATED * (present + sum(lost.values()))
        if sum(lost.values()) <= tolerated:
            return None
        return _REASONS["gap" if lost.get("gap", 0) > tolerated else max(lost, key=lost.__getitem__)].format(
            role
        )

    return Damage(reason("prediction", window.predictions), reason("label", window.labelled), partial)


def _reach(loss: Loss, view: View, timelines: Timelines, settings: EngineSettings) -> Span:
    """Where a view would have put the lost events, or their partners.

    Labels may come first by the whole wait, and a gap may hide that they do, so the final figures allow for
    it. Elsewhere the most that has been seen will do, or one loss would silence live checks for a whole wait.
    """
    if loss.role == "prediction":
        return Span(loss.start, loss.end + (settings.wait if view == "arrived" else 0))
    lead = settings.wait if loss.cause == "gap" and view in ("settled", "reference") else timelines.lead
    if view == "arrived":
        start, end = loss.start, loss.end + lead
    else:
        start, end = loss.start - settings.wait, min(loss.before, loss.end + lead)
    first = timelines.feeds["prediction"].earliest
    if loss.cause == "cut" and (first is None or end <= (start := max(start, first))):
        return Span(FOREVER, FOREVER)
    return Span(start, end)


def _at_most(
    losses: Sequence[Loss], window: Contents, timelines: Timelines, settings: EngineSettings
) -> float:
    """How many of these events, all lost in one way, a window can lack. What it holds often shows few."""
    cause, role, events = losses[0].cause, losses[0].role, float(sum(each.events for each in losses))
    stamps = Span(min(each.start for each in losses), max(each.end for each in losses))
    span, arrived = window.span, window.view == "arrived"
    unlabelled = FOREVER if arrived else window.predictions - window.labelled

    def unmatched(within: Span, pane: int) -> float:
        panes = Span(within.start // pane * pane, -(-within.end // pane) * pane)
        return timelines.count("feed", "received", panes) - timelines.count("feed", "matched", panes)

    if role == "prediction":  # `arrived` lacks one only where its label came, and found nothing
        return min(events, unmatched(span, window.pane)) if arrived and window.pane else events
    if not (arrived or window.predictions):
        return 0
    if cause == "delayed" and settings.ids != "unique":
        return min(events, unlabelled)
    if cause == "delayed":  # some may have come just before their predictions, which were as delayed
        return min(events, unmatched(stamps, settings.longest.pane)) if window.pane else events
    if cause == "cut" and _share_before(stamps.end + timelines.lead, window, timelines) <= _TOLERATED:
        return 0
    # What went before the other labels, or before its prediction, corrected nothing.
    came_first = cause == "cut" or stamps.end + timelines.lead <= span.start
    return min(events, unlabelled) if came_first and not settings.task.labels_add_up else events


def _share_before(time: int, window: Contents, timelines: Timelines) -> float:
    """The part of a window's events that is stamped before a time."""
    span, pane, first = window.span, window.pane, timelines.feeds["prediction"].earliest or 0
    if pane is None or time >= span.end:
        return 1
    if window.view == "arrived":
        return (time - max(span.start, first)) / (span.end - span.start)
    edge = time // pane * pane
    whole = timelines.count("outputs", "predictions", Span(span.start, edge))
    cut = timelines.count("outputs", "predictions", Span(edge, edge + pane))
    begun = max(edge, first)
    return (whole + cut * (time - begun) / (edge + pane - begun)) / max(1, window.predictions)
