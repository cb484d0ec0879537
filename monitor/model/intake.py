"""Taking events in: what a batch adds to a model. Only held events change, so replicas can do it at once."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from monitor.base.settings import spell
from monitor.engine import limits, losses
from monitor.engine.clock import LEAD, RECENT
from monitor.engine.deltas import deltas
from monitor.engine.eras import Eras
from monitor.engine.events import Batch, Events, Rejection
from monitor.engine.join import Changes, join
from monitor.engine.losses import Loss, Role
from monitor.engine.settings import EngineSettings
from monitor.engine.spellings import Spellings
from monitor.engine.windows import FOREVER
from monitor.model.checkpoint import Checkpoint
from monitor.stores.held import Held
from monitor.tally import Tally


class Taken(NamedTuple):
    outcomes: Counter[str]  # events: used, delayed, repeat or rejected; and records: no_label or tombstone
    rejections: Counter[str]  # records, by reason
    ages: dict[Role, list[int]]


class Joined(NamedTuple):
    taken: Taken
    tallies: Mapping[str, Tally]
    rejected: list[Rejection]
    counts: Counter[str]
    segments: dict[str, limits.LastSeen]  # here and in `classes`, only the entries that are new or changed
    classes: limits.LastSeen
    overflowing: set[str]
    full_ids: dict[str, int]
    losses: list[Loss]
    lead: int
    spellings: Spellings


def joined(
    batch: Batch,
    held: Held,
    before: Checkpoint,
    settings: EngineSettings,
    *,
    wall: int,
    lead: int,
    eras: Eras,
    closed_ids: Mapping[str, int],
) -> Joined:
    """Join a batch with the held events, and tally what that changes."""
    clock, since = before.clock, before.consumed.replayed_until
    settings = eras.in_force(settings, clock)
    horizon = -FOREVER if clock is None else settings.horizon(clock)
    segments, classes = {name: dict(each) for name, each in before.segments.items()}, dict(before.classes)
    stamps: dict[Role, pl.Series] = {"prediction": batch.predictions["ts"], "label": batch.labels["ts"]}
    new_stamps = {role: ts.filter(ts.is_between(since, horizon, "left")) for role, ts in stamps.items()}
    lost = [loss for role, late in new_stamps.items() for loss in losses.of_late(role, late, settings)]
    batch = limits.without_ids(timely(batch, settings, clock, wall), closed_ids, settings)
    batch = limits.within_class_limit(batch, settings, classes)
    outcomes, counts = Counter(no_label=len(batch.blank), tombstone=batch.tombstones), Counter[str]()
    tallies, overflowing, full_ids = dict[str, Tally](), set[str](), dict[str, int]()
    if len(ids := batch.events()["id"].unique()):
        earlier = held.get(ids, horizon)
        batch, full_ids = limits.within_id_limit(batch, earlier, settings)
        predictions, overflowing = limits.within_segment_limits(batch.predictions, settings, segments)
        after, changes = join(new := Events(eras.marked(predictions), batch.labels), earlier, settings)
        held.put(after)
        tallies, lead = deltas(changes, settings, eras=eras), max(lead, losses.lead(changes))
        counts.update(predictions=len(predictions), differing=changes.differing)
        outcomes.update(_outcomes(new, changes, -FOREVER if clock is None else clock - settings.grace))
        if clock is not None:
            lost += losses.of_delayed(changes, settings, clock, lead, since)
            for role, rows in zip(stamps, (changes.made, changes.received), strict=True):
                new_stamps[role] = pl.concat([new_stamps[role], rows["ts"].filter(rows["sign"] == 1)])
    outcomes["rejected"] = counts["rejected"] = len(batch.rejected)
    ages = {} if clock is None else {role: _ages(each, since, clock) for role, each in new_stamps.items()}
    return Joined(
        Taken(+outcomes, Counter(each.reason for each in batch.rejected), ages),
        tallies,
        batch.rejected,
        counts,
        {name: dict(each.items() - before.segments[name].items()) for name, each in segments.items()},
        dict(classes.items() - before.classes.items()),
        overflowing,
        full_ids,
        lost,
        lead,
        batch.spellings,
    )


def timely(batch: Batch, settings: EngineSettings, clock: int | None, wall: int) -> Batch:
    """The batch without future and late events."""
    detail = "it is stamped more than an hour ahead of this machine's clock"
    batch = batch.rejecting(batch.events().filter(pl.col("ts") > wall + LEAD), "future", detail)
    if clock is None:
        return batch
    detail = f"it came more than label_wait + grace ({spell(settings.wait + settings.grace)}) after its stamp"
    return batch.rejecting(batch.events().filter(pl.col("ts") < settings.horizon(clock)), "late", detail)


def _outcomes(new: Events, changes: Changes, overdue: int) -> dict[str, int]:
    events = sum(map(len, new))
    repeats = events - int(changes.made["sign"].sum()) - len(changes.received)
    delayed = min(sum(int((each["ts"] < overdue).sum()) for each in new), events - repeats)
    return {"used": events - repeats - delayed, "delayed": delayed, "repeat": repeats}


def _ages(stamps: pl.Series, since: int, clock: int) -> list[int]:
    """How old a feed's new events are: some from all over the batch."""
    new = stamps.filter(stamps >= since).to_numpy()
    return list(map(int, clock - new[:: 1 + len(new) // RECENT]))
