"""A span of a model's own history, as a saved reference."""

import contextlib
from collections.abc import Iterator

from monitor.analysis import past
from monitor.analysis.damage import Contents, damage
from monitor.analysis.reader import Saved
from monitor.base.errors import InputError
from monitor.base.figures import counted
from monitor.base.settings import duration
from monitor.base.values import iso, one_time
from monitor.engine import parts
from monitor.engine.segments import whole_count
from monitor.engine.windows import FOREVER, Span
from monitor.model import Model
from monitor.stores import references
from monitor.tally import Tally, summed


def reference(model: Model | None, start: str | None, end: str | None) -> tuple[bytes, str, list[str]]:
    """The file's content, what it holds, and warnings."""
    if model is None or (clock := model.clock) is None:
        raise InputError("the model has no history yet.")
    settings, timelines, span = model.settings, model.timelines, _span(model, clock, start, end)
    ripe, _ = past.by_ripeness(settings, clock, span)
    tally = summed(
        [past.total(timelines, settings, clock, span), *map(Tally.pooled, timelines.parts("delays", ripe))]
    )
    tally = parts.tally_without(tally, unfilled := timelines.eras.unfilled(span.start))
    made, labelled = (whole_count(tally, name) for name in ("predictions", "labelled"))
    when = f"from {iso(span.start)} to {iso(span.end)}"
    if not made:
        raise InputError(f"the model has no predictions {when}.")
    warnings = [f"{each} is left out: it was added after {iso(span.start)}." for each in sorted(unfilled)]
    warnings += _doubts(model, Contents("reference", span, settings.longest.pane, made, labelled))
    data = references.encode(Saved(tally, *span), parts.settings_without(settings, unfilled))
    return data, f"{counted(made, 'prediction')}, {labelled:,} of them labelled, {when}", warnings


def _span(model: Model, clock: int, start: str | None, end: str | None) -> Span:
    """Its edges move outward to those of the longest window's panes."""
    settings, timelines, pane = model.settings, model.timelines, model.settings.longest.pane

    def moment(given: str, flag: str) -> int:
        try:
            return one_time(given, settings.timezone)
        except ValueError as error:
            raise InputError(f"{flag}: {error}.") from None

    last = model.horizon // pane * pane if end is None else -(-min(moment(end, "--to"), clock) // pane) * pane
    kept = -(-max(timelines.start(clock), timelines.eras.kept.get(pane, -FOREVER)) // pane) * pane
    oldest = (timelines.feeds["prediction"].earliest or 0) // pane * pane
    first = None if start else max(kept, oldest)
    with contextlib.suppress(ValueError):
        first = last - duration(start)
    first = (moment(start or "", "--from") if first is None else first) // pane * pane
    if first >= last:
        why = (
            "--from is not before --to"
            if end
            else f"only what is before {iso(last)} has settled. Give a --to"
        )
        raise InputError(f"the span is empty: {why}.")
    if max(first, oldest) < kept:
        raise InputError(
            f"--from: the state reaches back only to {iso(kept)}. "
            "For older events, use `monitor evaluate --save-reference` on your logs."
        )
    return Span(first, last)


def _doubts(model: Model, held: Contents) -> Iterator[str]:
    if held.span.end > model.horizon:
        lack = "may yet get labels" if model.settings.default is None else "count without their labels"
        yield f"The predictions after {iso(model.horizon)} have not settled, and {lack}."
    if reason := damage(model.timelines.losses, held, model.timelines, model.settings).reason:
        yield f"The span is {reason}."
