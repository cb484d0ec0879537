"""What a configuration would do, found out without running it."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import polars as pl

from monitor.analysis import warnings
from monitor.base.errors import InputError, RunError, suggest
from monitor.base.figures import counted
from monitor.config import Config, ModelConfig
from monitor.engine import limits, segments
from monitor.engine.events import Batch
from monitor.engine.segments import MISSING, VERSION
from monitor.engine.timelines import Timelines
from monitor.model import Model
from monitor.model.costs import costs
from monitor.model.intake import timely
from monitor.offline import columns
from monitor.outputs import series_count
from monitor.sources.decoders import rows_of
from monitor.sources.events import read_events
from monitor.sources.records import Records
from monitor.sources.rows import whole_records
from monitor.stores import references
from monitor.stores.fingerprints import needing_rebuild
from monitor.stores.store import Absent
from monitor.tools.inspect import opened

if TYPE_CHECKING:
    from monitor.sources.kafka.batches import Record

SAMPLE = 1000  # of each topic's newest records
_CLASSES = 10  # taken for granted, where no sample shows them


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    subject: str  # a model's name, "kafka" or "state"
    text: str


def validate(config: Config, offline: bool) -> Iterator[Finding]:
    """`offline` asks no server: neither Kafka nor PostgreSQL."""
    newest: dict[str, list[list[Record]]] = {}
    if not offline:
        yield from _of_kafka(config, newest)
    for name, settings in config.models.items():
        try:
            references.load(settings)
        except InputError as error:
            yield Finding("error", name, str(error))
        every: list[Batch] = []
        for topic in filter(newest.__contains__, settings.topics):
            try:
                yield from _of_records(name, config, topic, newest[topic], every)
            except RunError as error:
                yield Finding("error", "kafka", f"{error} To go without it, add --offline.")
        yield from (*_doubts(name, settings, every), _of_series(name, settings, every))
    if offline and not isinstance(config.state, Path):
        yield Finding("ok", "state", "it names no folder here, so --offline leaves it out.")
    else:
        yield from _of_state(config)


def _of_kafka(config: Config, sample: dict[str, list[list["Record"]]]) -> Iterator[Finding]:
    """Each topic by itself, so that one that is missing hides nothing about the others."""
    from monitor.sources.kafka.backlog import backlog  # kafka-python is slow to load

    for topic in dict.fromkeys(each for model in config.models.values() for each in model.topics):
        try:
            sample[topic] = [records for _, records, _ in backlog(config.kafka, [topic], SAMPLE)]
        except InputError as error:
            yield Finding("error", "kafka", str(error))
        except RunError as error:
            yield Finding("error", "kafka", f"{error} To go without it, add --offline.")
            return
    if sample:
        yield Finding("ok", "kafka", f"{counted(len(sample), 'topic')} can be read.")


def _of_records(
    name: str, config: Config, topic: str, newest: Sequence[Sequence["Record"]], every: list[Batch]
) -> list[Finding]:
    """Their events are added to `every`."""
    from monitor.sources.kafka import backlog

    settings, now = config.models[name], time.time_ns() // 1000
    decode, roles = backlog.decoders(config.kafka, settings.topics)[topic], settings.roles(topic)
    with backlog.reading():
        sample = [rows_of(decode(each), roles.batching) for each in newest]
        batches = [timely(read_events(each, settings, roles), settings, None, now) for each in sample]
        every += batches
        return list(_of_topic(name, settings, topic, sample, batches))


def _of_topic(
    name: str, settings: ModelConfig, topic: str, sample: Sequence[Records], batches: Sequence[Batch]
) -> Iterator[Finding]:
    size, roles = sum(len(whole_records(each)[0]) for each in sample), settings.roles(topic)
    made, labels, rejected = (sum(len(getattr(each, part)) for each in batches) for part in Batch._fields[:3])
    kept = (
        made
        + labels
        + rejected * (2 * rejected > size)
        + sum(len(each.blank) + each.tombstones for each in batches)
    )
    if not kept:
        why = f"`where` keeps none of the newest {size:,} records" if size else "there is no record"
        yield Finding("warning", name, f"{why} in {topic}, so its fields were not checked.")
        return
    given = f"{counted(made, 'prediction')} and {counted(labels, 'label')}"
    told = f"the newest {counted(size, 'record')} of {topic} give {given}"
    if not rejected:
        yield Finding("ok" if made or labels else "warning", name, f"{told}.")
    else:
        faults = [fault for each in batches for fault in each.rejected]
        [(reason, _)] = Counter(each.reason for each in faults).most_common(1)
        example = next(each.detail for each in faults if each.reason == reason)
        verb = "is" if rejected == 1 else "are"
        level: Literal["warning", "error"] = "error" if rejected > made + labels else "warning"
        yield Finding(
            level,
            name,
            f"{told}, and {rejected:,} {verb} rejected, most as {reason}: {example}.",
        )
    for doubt in dict.fromkeys(doubt for each in batches for doubt in each.doubts):
        yield Finding("warning", name, doubt)
    for need in dict.fromkeys(columns.needs(settings, roles, labelled=not roles.predictions)):
        is_optional = need.field in ("ts", "id") and need.field not in settings.fields  # Kafka has both
        if not is_optional and all(
            records.column(each) is None for records in sample for each in need.choices
        ):
            names = list(dict.fromkeys(each for records in sample for each in records.names()))
            may_come = need.field == "label" and bool(roles.predictions)
            text = f"none of those records has {need.choices[0]!r}, for `{need.field}`. "
            text += suggest(need.choices[0], names)
            yield Finding("warning" if may_come else "error", name, text)


def _of_series(name: str, settings: ModelConfig, batches: Sequence[Batch]) -> Finding:
    rows = [each.predictions for each in batches if len(each.predictions)]
    found = {
        dimension: limit for dimension, limit in settings.limited.items() if dimension in settings.dimensions
    }
    found[VERSION], classes = 2, limits.LastSeen()
    for dimension in found if rows else ():
        values = set(pl.concat(rows)[segments.column(dimension)])
        found[dimension] = 0 if (dimension, values) == (VERSION, {MISSING}) else len(values)
    for each in batches:
        limits.within_class_limit(each, settings, classes)
    count = len(settings.task.class_names or classes) or _CLASSES
    most = series_count.at_most(settings, settings.export, found, count)
    basis = "the segments and classes in the sample" if rows else "2 versions, and full dimensions"
    basis += f" and {_CLASSES} classes" * (
        not rows and not settings.task.class_names and any(each.classes for each in settings.task.metrics)
    )
    return Finding("ok", name, f"it will export up to {most:,} series, with {basis}.")


def _of_state(config: Config) -> Iterator[Finding]:
    try:
        with opened(config) as (catalog, load):
            for name, settings in config.models.items():
                if name not in catalog.names:
                    yield Finding("ok", name, "starts empty: the state does not have this model yet.")
                    continue
                try:
                    yield from _costs(load(name), settings)
                except InputError:
                    yield from _of_rebuild(
                        name, needing_rebuild(catalog.fingerprint(name), settings.fingerprint())
                    )
            for name in sorted(set(catalog.names) - config.models.keys()):
                yield Finding(
                    "ok", name, "costs nothing: it is no longer configured, and its state is left as it is."
                )
    except Absent:
        yield Finding("ok", "state", "there is none yet, so every model starts empty.")
    except RunError as error:
        yield Finding("error", "state", str(error))


def _of_rebuild(name: str, changes: Sequence[str]) -> Iterator[Finding]:
    for change in changes:
        yield Finding("error", name, f"needs a rebuild: {change}.")
    advice = (
        f"`monitor run --rebuild {name}` reads the topics again. What they no longer hold is lost history."
    )
    yield Finding("warning", name, advice)


def _costs(model: Model, now: ModelConfig) -> list[Finding]:
    eras = Timelines(now, saved=model.timelines.saved()).eras_after(model.settings, model.clock)
    found = costs(model.settings, now, eras, model.clock)
    return [Finding("warning" if each.is_grave else "ok", model.name, str(each)) for each in found] or [
        Finding("ok", model.name, "costs nothing: the state has these settings.")
    ]


def _doubts(name: str, settings: ModelConfig, batches: Sequence[Batch]) -> Iterator[Finding]:
    ids_read = (each.events()["id"] for each in batches)
    if any(each.str.starts_with('{"').any() for each in ids_read):
        yield Finding(
            "warning", name, "some ids are whole JSON objects. To read a field of a key, write $key.NAME."
        )
    if not batches or (rows := pl.concat(each.predictions for each in batches)).is_empty():
        return
    seen = {dimension: set(rows[segments.column(dimension)]) for dimension in settings.baselines}
    yield from (Finding("warning", name, each) for each in warnings.of_baselines(seen, settings))
    if settings.ids == "unique" and (ids := rows["id"].n_unique()) < len(rows) / 10:
        text = f"{len(rows):,} predictions have only {counted(ids, 'id')}. Is `fields.id` right?"
        yield Finding("warning", name, f"{text} For the ids of customers or sensors, set `ids: recurring`.")
