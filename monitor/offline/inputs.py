"""Reading a model's files, or tables, into parts that can be joined one at a time."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from monitor.base import values
from monitor.base.errors import InputError
from monitor.base.settings import SettingError, listed
from monitor.engine import limits, segments, spellings
from monitor.engine.events import Batch, Events
from monitor.engine.fields import Constant, Origin
from monitor.engine.spellings import Spellings
from monitor.engine.windows import FOREVER, Span
from monitor.model.intake import timely
from monitor.offline import columns
from monitor.offline.parts import Held, Parts, Progress
from monitor.outputs.summary import Summary
from monitor.sources.decoders import rows_of
from monitor.sources.events import read_events
from monitor.sources.files import Wanted, paths_of, read_files
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.records import Records
from monitor.sources.settings import EventSettings, Roles

_MOST_LABELS = 1000  # distinct ones that are reviewed


@dataclass
class Inputs:
    """The events that are stamped before `until`."""

    settings: EventSettings
    joined: bool  # False when each row counts as it stands
    until: int = FOREVER
    summary: Summary = field(default_factory=Summary)
    spans: dict[str, Span] = field(default_factory=dict)  # of the predictions' stamps, and of the labels'
    sources: int = 0
    predictions: int = 0
    stampless: int = 0  # labels that take their prediction's stamp
    timeless: int = 0  # predictions with no stamp
    segments: dict[str, set[str]] = field(default_factory=dict)  # a dimension's values, until past its limit
    classes: limits.LastSeen = field(default_factory=dict)
    spellings: Spellings = field(default_factory=dict)
    first_row: int = 0

    def __post_init__(self) -> None:
        self.held = Held(self.settings, self.joined)
        self.parts: Parts = self.held

    @property
    def span(self) -> Span | None:
        starts, ends = (
            [each.start for each in self.spans.values()],
            [each.end for each in self.spans.values()],
        )
        return Span(min(starts), max(ends)) if starts else None

    @property
    def has_labels(self) -> bool:
        return "label" in self.spans or bool(self.stampless)

    @property
    def spelt(self) -> dict[str, list[str]]:
        return spellings.since(self.spellings, -FOREVER)

    def add(self, batch: Batch, records: Records) -> None:
        batch = limits.within_class_limit(batch, self.settings, self.classes)
        known = (pl.col("ts") < self.until).fill_null(True)
        row = pl.col("row") + (self.first_row + self.summary.rows)
        events = Events(*(each.filter(known).with_columns(row) for each in batch[:2]))
        self.summary.rows += len(records)
        self.summary.reject(batch.rejected, records)
        self.summary.tombstones += batch.tombstones
        self.summary.doubt(list(batch.doubts))
        self.predictions += len(events.predictions)
        self.timeless += events.predictions["ts"].null_count()
        self.stampless += events.labels["ts"].null_count()
        for name, stamps in {"prediction": events.predictions["ts"], "label": events.labels["ts"]}.items():
            if len(known_stamps := stamps.drop_nulls().to_numpy()):
                self._reach(name, Span(int(known_stamps.min()), int(known_stamps.max()) + 1))
        for name in self.settings.limited:
            if self._has_room(name):
                self.segments[name].update(events.predictions[segments.column(name)].drop_nulls().unique())
        self.spellings = spellings.together(self.spellings, batch.spellings)
        self.held.add(events)

    def blank(self, first_row: int = 0) -> "Inputs":
        """For reading a share of the input apart."""
        return Inputs(self.settings, self.joined, self.until, classes=dict(self.classes), first_row=first_row)

    def absorb(self, later: "Inputs") -> None:
        """Take in all that is known of the next share, except its events."""
        self.summary.absorb(later.summary)
        self.predictions += later.predictions
        self.timeless += later.timeless
        self.stampless += later.stampless
        self.spellings = spellings.together(self.spellings, later.spellings)
        for name, span in later.spans.items():
            self._reach(name, span)
        for name, seen in later.segments.items():
            if self._has_room(name):
                self.segments[name] |= seen
        for name, newest in later.classes.items():
            if len(self.classes) < self.settings.limits.classes:
                self.classes.setdefault(name, newest)

    def _reach(self, name: str, span: Span) -> None:
        start, end = self.spans.get(name, span)
        self.spans[name] = Span(min(start, span.start), max(end, span.end))

    def _has_room(self, dimension: str) -> bool:
        return len(self.segments.setdefault(dimension, set())) <= self.settings.limited[dimension] + 1


def roles_of(settings: EventSettings, labels_apart: bool, timed: bool) -> list[Roles]:
    """Those of the file of predictions, and of the file of labels if there is one."""
    of_predictions = tuple(source.where for source in settings.predictions) or ({},)
    of_labels = tuple(source.where for source in settings.labels)
    waits = settings.label_wait is not None and (settings.task.waits or settings.label_wait > 0)
    roles = partial(Roles, live=False, joined=labels_apart or waits, timed=timed or waits)
    if labels_apart:
        return [
            roles(of_predictions, (), batching=settings.batching(settings.predictions)),
            roles((), of_labels or ({},), batching=settings.batching(settings.labels)),
        ]
    if settings.goes_by_scores and isinstance(settings.fields.get("label"), Constant) and not any(of_labels):
        return [roles(of_predictions, (), batching=settings.batching(settings.predictions))]
    batching = settings.batching([*settings.predictions, *settings.labels])
    return [roles(of_predictions, of_labels or of_predictions, batching=batching)]


class Entry(NamedTuple):
    """Predictions whose version is not one of their fields. Each record gives one for each of `versions`."""

    given: Any
    versions: Sequence[Mapping[str, Origin | None]] = ()  # what each lays over the model's `fields`


@dataclass
class Source:
    """A path, a table or a list of them, and what only the whole of it can show."""

    given: Any
    name: str
    roles: Roles
    search: columns.Search
    wanted: Wanted
    versions: Sequence[EventSettings] = ()  # as an entry's
    in_order: bool = False  # whether it is read from its start by one reader, who so knows each row's place
    labels: set[str] = field(default_factory=set)  # a classifier's, as they are spelt

    def read(self, batches: Iterable[Records], inputs: Inputs) -> None:
        settings = inputs.settings
        origin = settings.fields.get("label", "label")
        place = 0 if self.in_order else inputs.first_row
        for records in batches:
            self.search.look(records)
            batch = _together(
                [read_events(records, each, self.roles) for each in self.versions or [settings]]
            )
            inputs.add(self._with_ids(batch, place), records)
            place += len(records)
            if self.roles.labels and settings.task.class_names and len(self.labels) < _MOST_LABELS:
                raw = records.column(origin) if isinstance(origin, str) else None
                if raw is not None and not raw.dtype.is_nested():
                    spelt = values.text(raw if raw.dtype == pl.Object else raw.unique())
                    self.labels.update(spelt.drop_nulls().unique())

    def _with_ids(self, batch: Batch, place: int) -> Batch:
        """Two columns pair by their row. So do two files that have no ids."""
        if self.roles.joined or not (len(self.versions) > 1 or (self.versions and self.in_order)):
            return batch
        row = (pl.col("row") + place).cast(pl.String)
        ids = row if len(self.versions) > 1 else pl.coalesce("id", pl.lit("\0") + row)
        return batch._replace(predictions=batch.predictions.with_columns(id=ids))

    def absorb(self, later: "Source") -> None:
        self.search.met |= later.search.met
        self.search.names = self.search.names or later.search.names
        self.labels |= later.labels if len(self.labels) < _MOST_LABELS else set()

    def conclude(self, inputs: Inputs) -> None:
        inputs.sources += 1
        self.search.conclude()
        inputs.settings.task.review_labels(sorted(self.labels))


def _together(batches: Sequence[Batch]) -> Batch:
    """The same records, read for each version. One that any version rejects gives no event."""
    if len(batches) == 1:
        return batches[0]
    rejected = {each.row: each for batch in batches for each in batch.rejected}
    kept = ~pl.col("row").is_in(list(rejected))
    return batches[0]._replace(
        predictions=pl.concat(each.predictions for each in batches).filter(kept),
        labels=batches[0].labels.filter(kept),
        rejected=sorted(rejected.values()),
    )


def source_of(given: Any, settings: EventSettings, roles: Roles, labelled: bool) -> Source:
    given, laid_over = given if isinstance(given, Entry) else (given, ())
    versions = [settings.model_copy(update={"fields": {**settings.fields, **each}}) for each in laid_over]
    try:
        settings.refuse_constant_label(roles)
    except SettingError as error:
        raise InputError(f"{'.'.join(map(str, error.path))}: {error}.") from None
    files = paths_of(given)
    name = str(files[0] if len(files) == 1 else given) if files or isinstance(given, str) else "the table"
    needs = [need for each in versions or [settings] for need in columns.needs(each, roles, labelled)]
    return Source(
        given,
        name,
        roles,
        columns.Search(name, needs),
        columns.wanted(versions or [settings], roles),
        versions,
    )


def read_here(inputs: Inputs, sources: list[Source], progress: Progress) -> None:
    for source in sources:
        source.in_order = True
        source.read(
            read_files(source.given, source.wanted, partial(progress, f"reading {source.name}")), inputs
        )
        source.conclude(inputs)


Reader = Callable[[Inputs, list[Source], Progress], None]  # `read_here`, or Spark's


def read(
    settings: EventSettings,
    sources: tuple[Any, Any],
    roles: list[Roles],
    until: int,
    max_rejected: float,
    labelled: bool,
    progress: Progress,
    reader: Reader,
) -> Inputs:
    """`labelled` says whether a lone file is of no use without labels. The predictions may be entries."""
    _require_fraction(max_rejected)
    inputs = Inputs(settings, roles[0].joined, until)
    labelled = labelled or len(roles) > 1
    entries = [each for each in listed(sources[0]) if isinstance(each, Entry)] or [sources[0]]
    given = [*((each, roles[0]) for each in entries), *((sources[1], each) for each in roles[1:])]
    reader(inputs, [source_of(source, settings, each, labelled) for source, each in given], progress)
    vet(inputs, max_rejected)
    return inputs


def read_topics(
    settings: EventSettings, kafka: KafkaSettings, until: int, max_rejected: float, progress: Progress
) -> Inputs:
    from monitor.sources.kafka import backlog  # kafka-python is slow to load

    _require_fraction(max_rejected)
    inputs = Inputs(settings, joined=True, until=until, sources=len(settings.topics))
    decoders = backlog.decoders(kafka, settings.topics)
    with backlog.reading():
        for topic, records, done in backlog.backlog(kafka, settings.topics):
            roles = settings.roles(topic)
            rows = rows_of(decoders[topic](records), roles.batching)
            inputs.add(
                timely(read_events(rows, settings, roles), settings, None, time.time_ns() // 1000), rows
            )
            progress("reading the topics", done)
    vet(inputs, max_rejected)
    return inputs


def tell_if_unlabelled(inputs: Inputs) -> None:
    if inputs.settings.task.needs_labels and not (inputs.has_labels or inputs.settings.is_off("label")):
        inputs.summary.warn(
            ["There are no labels. If they are in this file, name them with --field label=COLUMN."]
        )


def _require_fraction(max_rejected: float) -> None:
    if not 0 <= max_rejected <= 1:
        raise InputError(f"--max-rejected: {max_rejected:g} is not a fraction from 0 to 1.")


def vet(inputs: Inputs, max_rejected: float) -> None:
    inputs.summary.enforce(max_rejected)
    if not inputs.predictions:
        why = (
            ""
            if not inputs.summary.rows
            else " that `where` keeps"
            if inputs.until == FOREVER
            else " before that time"
        )
        raise InputError("\n".join([f"the input has no predictions{why}.", *inputs.summary.rejections(5)]))
