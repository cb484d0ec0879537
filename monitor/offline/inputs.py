"""Reading a model's files, or tables, into parts that can be joined one at a time."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import polars as pl

from monitor import values
from monitor.engine import limits, segments
from monitor.engine.events import Batch, Events, no_events
from monitor.engine.windows import FOREVER, Span
from monitor.errors import InputError
from monitor.model import timely
from monitor.offline import columns
from monitor.offline.spill import Parts
from monitor.offline.summary import Summary
from monitor.settings import SettingError
from monitor.sources.events import read_events
from monitor.sources.files import paths_of, read_files
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.records import Records, Table
from monitor.sources.settings import EventSettings, Roles

Progress = Callable[[str, float], None]  # a stage, and how much of it is done


def silently(stage: str, done: float) -> None:
    pass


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

    def __post_init__(self) -> None:
        self.parts = Parts(no_events(self.settings), "id" if self.joined else "row")
        self.segments: dict[str, set[str]] = {name: set() for name in self.settings.dimensions}
        self.classes: limits.Roster = {}

    @property
    def span(self) -> Span | None:
        starts, ends = (
            [each.start for each in self.spans.values()],
            [each.end for each in self.spans.values()],
        )
        return Span(min(starts), max(ends)) if starts else None

    def add(self, batch: Batch, records: Records) -> None:
        batch = limits.within_class_limit(batch, self.settings, self.classes)
        known = (pl.col("ts") < self.until).fill_null(True)
        events = Events(
            *(each.filter(known).with_columns(pl.col("row") + self.summary.rows) for each in batch[:2])
        )
        self.summary.rows += len(records)
        self.summary.reject(batch.rejected, records)
        self.predictions += len(events.predictions)
        self.timeless += events.predictions["ts"].null_count()
        self.stampless += events.labels["ts"].null_count()
        for name, stamps in {"prediction": events.predictions["ts"], "label": events.labels["ts"]}.items():
            if len(known_stamps := stamps.drop_nulls().to_numpy()):
                start, end = self.spans.get(name, (FOREVER, -FOREVER))
                self.spans[name] = Span(
                    min(start, int(known_stamps.min())), max(end, int(known_stamps.max()) + 1)
                )
        for name, seen in self.segments.items():
            if len(seen) <= self.settings.limits.segments + 1:
                seen.update(events.predictions[segments.column(name)].unique())
        self.parts.add(events)


def roles_of(settings: EventSettings, labels_apart: bool, timed: bool) -> list[Roles]:
    """Those of the file of predictions, and of the file of labels if there is one."""
    of_predictions = tuple(source.where for source in settings.predictions) or ({},)
    of_labels = tuple(source.where for source in settings.labels)
    waits = settings.label_wait is not None and (bool(settings.task.outputs) or settings.label_wait > 0)
    roles = partial(Roles, live=False, joined=labels_apart or waits, timed=timed or waits)
    if labels_apart:
        return [roles(of_predictions, ()), roles((), of_labels or ({},))]
    return [roles(of_predictions, of_labels or of_predictions)]


def read_source(inputs: Inputs, source: Any, roles: Roles, labelled: bool, progress: Progress) -> None:
    settings, files = inputs.settings, paths_of(source)
    name = (
        "the table"
        if not files and not isinstance(source, str)
        else str(files[0] if len(files) == 1 else source)
    )
    try:
        settings.refuse_constant_label(roles)
    except SettingError as error:
        raise InputError(f"fields.label: {error}.") from None
    batches = read_files(source, columns.wanted(settings, roles), partial(progress, f"reading {name}"))
    inputs.sources += 1
    seen: set[str] = set()
    for records in with_columns(batches, list(columns.needs(settings, roles, labelled)), name):
        inputs.add(read_events(records, settings, settings.task, roles), records)
        origin = settings.fields.get("label", "label")
        if roles.labels and settings.task.class_names and isinstance(origin, str) and len(seen) < 1000:
            raw = records.column(origin)
            if raw is not None and not raw.dtype.is_nested():
                seen.update(
                    values.text(raw if raw.dtype == pl.Object else raw.unique()).drop_nulls().unique()
                )
    settings.task.review_labels(sorted(seen))


def with_columns(batches: Iterable[Records], needs: list[columns.Need], source: str) -> Iterator[Records]:
    """The batches, until it is clear that a column is missing: a table's at once, a log's at its end."""
    names: list[str] = []
    unmet = needs
    for records in batches:
        is_table = isinstance(records, Table)
        unmet = [
            need
            for need in (needs if is_table else unmet)
            if all(records.column(each) is None for each in need.choices)
        ]
        names = records.names() if unmet and (is_table or not names) else names
        if unmet and is_table:
            raise columns.missing(
                records.place(0).rpartition(", ")[0] if len(records) else source, unmet[0], names
            )
        yield records
    for need in unmet:
        if names and not need.of_tables_only:
            raise columns.missing(source, need, names)


def read(
    settings: EventSettings,
    sources: tuple[Any, Any],
    roles: list[Roles],
    until: int,
    max_rejected: float,
    labelled: bool,
    progress: Progress,
) -> Inputs:
    """`labelled` says whether a lone file is of no use without labels."""
    _require_fraction(max_rejected)
    inputs = Inputs(settings, roles[0].joined, until)
    for source, each in zip(sources, roles, strict=False):
        read_source(inputs, source, each, labelled or len(roles) > 1, progress)
    vet(inputs, max_rejected)
    return inputs


def read_topics(
    settings: EventSettings, kafka: KafkaSettings, until: int, max_rejected: float, progress: Progress
) -> Inputs:
    from monitor.sources.kafka.backlog import backlog  # kafka-python is slow to load

    _require_fraction(max_rejected)
    inputs = Inputs(settings, joined=True, until=until, sources=len(settings.topics))
    for topic, records, done in backlog(kafka, settings.topics):
        batch = read_events(records, settings, settings.task, settings.roles(topic))
        inputs.add(timely(batch, settings, None, time.time_ns() // 1000)[0], records)
        progress("reading the topics", done)
    vet(inputs, max_rejected)
    return inputs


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
