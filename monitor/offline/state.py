"""`replay --state`: the state of a daemon that had read these events, for `run` to continue from."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import SecretStr, TypeAdapter, ValidationError

from monitor.base.errors import InputError
from monitor.base.values import iso
from monitor.config import Config, ModelConfig
from monitor.engine import limits
from monitor.engine.clock import LEAD
from monitor.engine.deltas import deltas, in_batches
from monitor.engine.events import Events
from monitor.engine.join import join
from monitor.engine.segments import OTHER
from monitor.model import Model
from monitor.offline import joining
from monitor.offline.draft import Draft, FolderDraft
from monitor.offline.inputs import Inputs
from monitor.offline.options import Chosen
from monitor.offline.parts import Progress
from monitor.stores import rocks

_SPELLING = ("fields", "timezone", "time_format")  # a file may spell its events otherwise than the topics do


def fingerprint(used: ModelConfig, configured: ModelConfig) -> Mapping[str, Any]:
    """That of the configured model, if events read with the `used` settings make its state."""
    own, wanted = used.fingerprint(), configured.fingerprint()
    changed = [name for name in own | wanted if name not in _SPELLING and own.get(name) != wanted.get(name)]
    changed += [name for name in ("weight", "user") if name in used.fields and name not in configured.fields]
    if changed:
        raise InputError(
            f"--state: `run` could not continue from it: `{changed[0]}` is not as in the configuration. "
            "Make the change in the file."
        )
    return wanted


@contextlib.contextmanager
def opened(state: str | Path, name: str, discard_history: bool) -> Iterator[Draft]:
    """A model's draft, at a place that is spelt as the setting `state` is."""
    if isinstance(place := _place(state), Path):
        with rocks.Database(place) as folder:
            yield FolderDraft(folder, name, discard_history)
        return
    from monitor.offline.shared_draft import SharedDraft
    from monitor.stores.postgres.database import Database

    with (
        Database(place.get_secret_value()) as database,
        SharedDraft(database, name, discard_history) as draft,
    ):
        yield draft


def _place(state: str | Path) -> Path | SecretStr:
    """The error repeats nothing of it, since it may hold a password."""
    setting: TypeAdapter[Path | SecretStr] = TypeAdapter(Config.model_fields["state"].rebuild_annotation())
    with contextlib.suppress(ValidationError):
        place = setting.validate_python(state)
        # `Path` makes one slash of a URL's two.
        if not (isinstance(place, Path) and place.parts[:1] in (("postgresql:",), ("postgres:",))):
            return place
    raise InputError(
        "--state: write a folder, or postgresql://... In Python, give a URL as text, not as a Path."
    )


def write(
    draft: Draft, chosen: Chosen, shaped_by: Mapping[str, Any], inputs: Inputs, progress: Progress
) -> None:
    """Other models' state is left alone, and this one's is replaced only when the new one is whole."""
    settings, wall = chosen.settings, time.time_ns() // 1000
    model = draft.begin(settings, shaped_by)
    model.checkpoint.classes.update(inputs.classes)
    model.advance(clock := _resume_at(inputs, wall))
    model.checkpoint.consumed.replayed_until = clock
    future = 0
    for part in map(
        joining.preparation(inputs, settings.longest.size), inputs.held.shown("saving", progress)
    ):
        timely = Events(*(each.filter(pl.col("ts") <= wall + LEAD) for each in part))
        future += sum(map(len, part)) - sum(map(len, timely))
        _absorb(model, timely, clock)
        model.advance(clock)
        draft.save(model)
    draft.adopt(model)
    if future:
        inputs.summary.warn([f"{future:,} events are stamped in the future, and are left out of the state."])
    inputs.summary.notes.append(_advice(draft.database, model))


def _resume_at(inputs: Inputs, wall: int) -> int:
    """The clock at which the inputs stop being whole. Any later, and what the topics add could be late."""
    assert inputs.span is not None
    if "label" not in inputs.spans and not inputs.stampless and inputs.settings.task.needs_labels:
        return min(wall, inputs.span.start)
    newest = pl.col("ts").filter(pl.col("ts") < wall).max()
    by_part = [[events.select(newest).item() for events in part] for part in inputs.held]
    sides = ([stamp for stamp in side if stamp is not None] for side in zip(*by_part, strict=True))
    return min((int(max(side)) + 1 for side in sides if side), default=wall)


def _absorb(model: Model, events: Events, clock: int) -> None:
    """Count a part that has all the events of its ids, and hold those that can still find a partner."""
    settings = model.settings
    after, changes = join(events, None, settings)
    for some in in_batches(changes, settings):
        model.timelines.add(deltas(some, settings))
    model.held.put(Events(*(each.filter(pl.col("ts") >= model.horizon) for each in after)))
    in_panes = events.predictions.filter(pl.col("ts") >= model.timelines.start(clock) - settings.wait)
    for dimension, last_seen in model.checkpoint.segments.items():
        seen = limits.segment_sightings(in_panes, dimension).filter(pl.col("name") != OTHER)
        limits.admit(last_seen, seen, settings.limited[dimension])


def _advice(database: object, model: Model) -> str:
    assert model.clock is not None
    return (
        f"The state in {database} stands at {iso(model.clock)}. `monitor run` continues from it, and rejects "
        f"as late any events in the topics from before {iso(model.horizon)}."
    )
