"""Files to topics, as the records that a live service would have written, in the order of their stamps."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import polars as pl

from monitor.base import values
from monitor.base.errors import InputError
from monitor.config import ModelConfig
from monitor.engine.fields import paths
from monitor.offline import columns
from monitor.offline.inputs import roles_of
from monitor.outputs.summary import Summary
from monitor.sources.events import read_events
from monitor.sources.files import read_files
from monitor.sources.kafka.producer import Producer
from monitor.sources.records import Documents, Records
from monitor.sources.settings import Roles, Source


@dataclass(slots=True)
class Message:
    topic: str
    document: Any  # for a broken record, its text
    id: str | None = None
    stamp: int | None = None


@dataclass
class Outbox:
    config: ModelConfig
    summary: Summary = field(default_factory=Summary)
    predictions: list[Message] = field(default_factory=list)
    labels: list[Message] = field(default_factory=list)
    # Records that are rejected, or that `where` leaves to other models. The daemon should see them too.
    others: list[Message] = field(default_factory=list)

    def add(self, records: Records, roles: Roles) -> None:
        config = self.config
        batch = read_events(records, config, roles)
        self.summary.rows += len(records)
        self.summary.reject(batch.rejected, records)
        documents = _documents(records, sorted(columns.wanted([config], roles).paths))
        predictions, labels = (
            {row: (id_, ts) for row, id_, ts in each["row", "id", "ts"].rows()} for each in batch[:2]
        )
        if not config.task.outputs:  # a rating is both events in one record
            predictions = {}
        topics = self._topics(records, roles, config.predictions, "predictions")
        label_topics = self._topics(records, roles, config.labels or config.predictions, "labels")
        of_label = self._paths("label", "label_ts") - self._paths("id", "ts", *config.task.outputs)
        of_prediction = self._paths(*config.task.outputs) - self._paths("label")
        unclaimed = (
            self._stamps_regardless(records, roles) if len(predictions | labels) < len(records) else {}
        )
        for row, document in enumerate(documents):
            both = row in predictions and row in labels
            if row in predictions:
                own = _without(document, of_label) if both else document
                self.predictions.append(Message(topics[row], own, *predictions[row]))
            if row in labels:
                own = _without(document, of_prediction) if both else document
                self.labels.append(Message(label_topics[row], own, *labels[row]))
            elif row not in predictions:
                topic = (topics if roles.predictions and config.task.outputs else label_topics)[row]
                self.others.append(Message(topic, document, stamp=unclaimed.get(row)))

    def in_order(self) -> list[Message]:
        """A label with no time is given its prediction's, or else Kafka would give it today's."""
        stamps = [each.stamp for each in (*self.predictions, *self.labels) if each.stamp is not None]
        if not stamps:
            raise InputError("\n".join(["the input has no events to send.", *self.summary.rejections(5)]))
        predicted = {
            each.id: each.stamp for each in sorted(self.predictions, key=attrgetter("stamp"), reverse=True)
        }
        path = next(
            paths(self.config.fields.get("label_ts") or self.config.fields.get("ts", "ts")), "label_ts"
        )
        first, last = min(stamps), max(stamps)
        for label in self.labels:
            if label.stamp is None:
                label.stamp = predicted.get(label.id, last)
                label.document = {**label.document, path: values.iso(label.stamp or 0)}
        for other in self.others:
            other.stamp = first if other.stamp is None else other.stamp
        return sorted([*self.predictions, *self.labels, *self.others], key=attrgetter("stamp"))

    def _paths(self, *names: str) -> set[str]:
        return {path for name in names for path in paths(self.config.fields.get(name, name))}

    def _topics(self, records: Records, roles: Roles, sources: Sequence[Source], role: str) -> list[str]:
        """For each record, the first of the sources whose `where` keeps it."""
        topics = [sources[0].topic if sources else ""] * len(records)
        for source in reversed(sources) if len(sources) > 1 and getattr(roles, role) else ():
            only = roles._replace(**{role: (source.where,)})  # type: ignore[arg-type]
            for row in getattr(read_events(records, self.config, only), role)["row"]:
                topics[row] = source.topic
        return topics

    def _stamps_regardless(self, records: Records, roles: Roles) -> dict[int, int]:
        """The records' stamps with no `where`."""
        everything = roles._replace(predictions=roles.predictions and ({},), labels=roles.labels and ({},))
        batch = read_events(records, self.config, everything)
        return dict(
            pl.concat([batch.labels["row", "ts"], batch.predictions["row", "ts"]]).drop_nulls().rows()
        )


def gather(config: ModelConfig, predictions: Any, labels: Any) -> Outbox:
    for topic, format_ in config.topics.items():
        if format_ != "json":
            raise InputError(f"topic {topic} holds {format_}, and `send` writes only JSON.")
    outbox = Outbox(config)
    for source, roles in zip(
        (predictions, labels), roles_of(config, labels is not None, timed=True), strict=False
    ):
        roles = roles._replace(joined=True)
        batches = read_files(source, replace(columns.wanted([config], roles), whole=True))
        search = columns.Search(str(source), list(columns.needs(config, roles, labels is not None)))
        for records in batches:
            search.look(records)
            outbox.add(records, roles)
        search.conclude()
    return outbox


def send(messages: Sequence[Message], producer: Producer, slack: int | None) -> Iterator[int]:
    """Yields how many have been sent so far. No message overtakes one that is older by more than `slack`."""
    oldest, unflushed = 0, 0
    for count, message in enumerate(messages):
        stamp = message.stamp or 0
        if unflushed >= 20_000 or (slack is not None and stamp > oldest + slack):
            producer.flush()
            yield count
            oldest, unflushed = stamp, 0
        producer.send(message.topic, *_record(message))
        unflushed += 1
    producer.flush()
    yield len(messages)


def _record(message: Message) -> tuple[bytes, bytes | None, list[tuple[str, bytes]], int | None]:
    """The value, key, headers and timestamp. The last is left to Kafka if it can be: retention goes by it."""
    document = message.document
    if not isinstance(document, dict):
        return str(document).encode(errors="replace"), None, [], None
    envelope = {
        name: str(value).encode() for name, value in document.items() if name[:1] == "$" and value is not None
    }
    body = {
        name: value
        for name, value in document.items()
        if not name.startswith(("$key", "$timestamp", "$header."))
    }
    return (
        json.dumps(body, separators=(",", ":"), default=_plain).encode(),
        envelope.get("$key") or (message.id.encode() if message.id else None),
        [
            (name.removeprefix("$header."), value)
            for name, value in envelope.items()
            if name.startswith("$header.")
        ],
        (message.stamp or 0) // 1000 if "$timestamp" in envelope else None,
    )


def _plain(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def _documents(records: Records, wanted: Sequence[str]) -> list[Any]:
    """The records, with the wanted fields as they were read: the daemon does not know a file's spelling."""
    documents = [records.document(row) for row in range(len(records))]
    plain = Documents([each if isinstance(each, dict) else {} for each in documents], records.place)
    for path in wanted:
        if (read := records.column(path)) is not None:
            written = plain.column(path)
            for row, (value, was) in enumerate(
                zip(read.to_list(), [None] * len(read) if written is None else written.to_list(), strict=True)
            ):
                if value != was and row not in records.broken:
                    documents[row] = {**documents[row], path: value}
    return documents


def _without(document: Any, unwanted: set[str]) -> Any:
    """A copy that lacks these paths. In a list a null keeps the place."""
    if not unwanted or not isinstance(document, dict | list):
        return document

    def inside(name: object) -> set[str]:
        return {path.removeprefix(f"{name}.") for path in unwanted if path.startswith(f"{name}.")}

    if isinstance(document, list):
        return [
            None if str(at) in unwanted else _without(each, inside(at)) for at, each in enumerate(document)
        ]
    return {
        name: _without(each, inside(name)) if isinstance(each, dict | list) else each
        for name, each in document.items()
        if name not in unwanted
    }
