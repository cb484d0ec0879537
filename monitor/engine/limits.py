"""Limits on segments, classes and the events of one id, which keep a wrong field from taking the machine."""

from collections.abc import Collection, Iterable, Mapping

import polars as pl

from monitor.base.errors import Notice
from monitor.base.values import shown
from monitor.engine.events import Batch, Events
from monitor.engine.segments import MISSING, OTHER, column
from monitor.engine.settings import EngineSettings

LastSeen = dict[str, int]  # the values that have a place, each with its newest stamp


def sightings(names: pl.Series, stamps: pl.Series) -> pl.DataFrame:
    """Each `name` with its `first` and `last` stamp."""
    seen = pl.DataFrame({"name": names, "ts": stamps.fill_null(0)}).drop_nulls()
    return seen.group_by("name").agg(first=pl.col("ts").min(), last=pl.col("ts").max())


def admit(last_seen: LastSeen, seen: pl.DataFrame, limit: int) -> bool:
    """Give the free places to the names that were seen first. True if some name is left without one."""
    if len(seen) > limit:
        known = pl.col("name").is_in(list(last_seen))
        seen = pl.concat([seen.filter(known), seen.filter(~known).bottom_k(limit + 1, by=["first", "name"])])
    overflow = False
    for _, name, last in sorted(seen.select("first", "name", "last").rows()):
        if name in last_seen or len(last_seen) < limit:
            last_seen[name] = max(last, last_seen.get(name, last))
        else:
            overflow = True
    return overflow


def release(last_seen: LastSeen, before: int) -> None:
    for name in [name for name, newest in last_seen.items() if newest < before]:
        del last_seen[name]


def segment_sightings(predictions: pl.DataFrame, dimension: str) -> pl.DataFrame:
    seen = sightings(predictions[column(dimension)], predictions["ts"])
    return seen.filter(pl.col("name") != MISSING)


def or_other(dimension: str, admitted: Iterable[str]) -> pl.Expr:
    """A dimension's column, with `(other)` for the values that have no place."""
    value = pl.col(column(dimension))
    return pl.when(value.is_in([*admitted, MISSING]).fill_null(True)).then(value).otherwise(pl.lit(OTHER))


def overflow_warning(dimension: str, settings: EngineSettings) -> str:
    limit = settings.limited[dimension]
    if dimension not in settings.dimensions:
        return (
            f"The feature {dimension.removeprefix('feature ')!r} has more than {limit} categories, so "
            f"the rest share {OTHER}. If it is an id, leave it out; if not, raise limits.categories."
        )
    return (
        f"{dimension!r} has more than {limit} values, so the rest share the segment {OTHER}. "
        "If it is an id, it makes a poor segment; if not, raise limits.segments."
    )


def within_segment_limits(
    predictions: pl.DataFrame, settings: EngineSettings, segments: Mapping[str, LastSeen]
) -> tuple[pl.DataFrame, set[str]]:
    """The predictions with `(other)` where it is due, and the dimensions where it is."""
    overflowing = {
        name
        for name, last_seen in segments.items()
        if predictions[column(name)].count()
        and admit(last_seen, segment_sightings(predictions, name), settings.limited[name])
    }
    return predictions.with_columns(or_other(name, segments[name]) for name in overflowing), overflowing


def within_class_limit(batch: Batch, settings: EngineSettings, last_seen: LastSeen) -> Batch:
    """The batch without the events that name a class with no place."""
    task, limit = settings.task, settings.limits.classes
    named = [
        events["row", "id", "ts"].with_columns(name=rule.classes(events[name]).cast(pl.List(pl.String)))
        for events, rules in ((batch.predictions, task.outputs), (batch.labels, {"label": task.label}))
        for name, rule in rules.items()
        if rule.classes and events[name].null_count() < len(events)
    ]
    if not named:
        return batch
    names = pl.concat(named).explode("name").drop_nulls("name")
    if not admit(last_seen, sightings(names["name"], names["ts"]), limit):
        return batch
    past = names.filter(~pl.col("name").is_in(list(last_seen)))
    return batch.rejecting(past, "too_many_classes", f"it names a new class, and limits.classes is {limit}")


def within_id_limit(
    batch: Batch, held: Events | None, settings: EngineSettings
) -> tuple[Batch, dict[str, int]]:
    """The batch without the events for which their id has no room, and the ids that are full.

    Every event of an id joins all its held ones again. So a full id stays closed until the horizon has passed
    half of them, which is the stamp given with it.
    """
    limit, new = settings.limits.events_per_id, batch.events()
    if len(new) + sum(map(len, held or ())) <= limit:
        return batch, {}
    events = pl.concat([*(each["id", "ts"] for each in held or ()), new], how="diagonal")
    counts = events["id"].value_counts().filter(pl.col("count") > limit)
    events = events.filter(pl.col("id").is_in(counts["id"].implode())).sort("row", maintain_order=True)
    has_room = pl.int_range(pl.len()).over("id") < limit
    middles = events.filter(has_room).group_by("id").agg(pl.col("ts").sort().get(pl.len() // 2))
    return _no_room(batch, events.filter(~has_room).drop_nulls("row"), limit), dict(middles.rows())


def without_ids(batch: Batch, full: Collection[str], settings: EngineSettings) -> Batch:
    if not full:
        return batch
    return _no_room(
        batch, batch.events().filter(pl.col("id").is_in(list(full))), settings.limits.events_per_id
    )


def full_id_warning(full: Collection[str], limit: int) -> str:
    others = f" and {len(full) - 1:,} more" if len(full) > 1 else ""
    return Notice(
        f"The id {shown(min(full))}{others} reached {limit:,} held events, so new ones are rejected. "
        "If it stands for a missing id, drop its records with `where`; if not, raise limits.events_per_id."
    ).about("full ids")


def _no_room(batch: Batch, events: pl.DataFrame, limit: int) -> Batch:
    for (id_,), own in events.group_by("id"):
        detail = f"the id {shown(id_)} has too many events held, and limits.events_per_id is {limit}"
        batch = batch.rejecting(own, "too_many_events", detail)
    return batch
