"""Files to topics, as the records that a live service would have written, in the order of their stamps."""

import contextlib
import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any

import polars as pl

from monitor.base import values
from monitor.base.errors import InputError
from monitor.config import ModelConfig
from monitor.engine.fields import paths
from monitor.offline import columns
from monitor.offline.inputs import roles_of
from monitor.offline.scratch import scratch_database
from monitor.outputs.summary import Summary
from monitor.sources.decoders import FORMATS
from monitor.sources.events import read_events
from monitor.sources.files import read_files
from monitor.sources.kafka.producer import Producer
from monitor.sources.records import Documents, Records
from monitor.sources.rows import whole_records
from monitor.sources.settings import Roles, Source

# The kinds of message, in the order that they take at one stamp. The last are records that are rejected, or
# that `where` leaves to other models. The daemon should see them too.
_PREDICTION, _LABEL, _OTHER = range(3)
_SCHEMA = "CREATE TABLE messages (kind INTEGER, topic TEXT, document TEXT, id TEXT, stamp INTEGER)"
_BY_ID = f"CREATE INDEX IF NOT EXISTS predicted ON messages (id, stamp) WHERE kind = {_PREDICTION}"
_IN_ORDER = f"""
    SELECT topic, document, id, kind = {_LABEL} AND stamp IS NULL, CASE
        WHEN stamp IS NOT NULL THEN stamp
        WHEN kind = {_OTHER} THEN :first
        ELSE coalesce((SELECT min(stamp) FROM messages WHERE kind = {_PREDICTION} AND id = own.id), :last)
    END AS due
    FROM messages AS own ORDER BY due, kind, rowid
"""


@dataclass(slots=True)
class Message:
    topic: str
    document: Any  # for a broken record, its text
    id: str | None = None
    stamp: int | None = None


class Outbox:
    """Messages wait in a table on disk, which also sorts them."""

    def __init__(self, config: ModelConfig, database: sqlite3.Connection) -> None:
        self.config, self._database = config, database
        self.summary = Summary()
        self.counts = Counter[str]()  # by topic
        database.execute(_SCHEMA)

    def add(self, records: Records, roles: Roles) -> None:
        for kind, each in self._messages(records, roles):
            row = kind, each.topic, json.dumps(each.document, default=_plain), each.id, each.stamp
            self._database.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", row)
            self.counts[each.topic] += 1

    @property
    def oldest(self) -> int:
        return int(self._database.execute("SELECT min(stamp) FROM messages").fetchone()[0])

    def in_order(self) -> Iterator[Message]:
        """A label with no time is given its prediction's, or else Kafka would give it today's."""
        extent = f"SELECT min(stamp), max(stamp) FROM messages WHERE kind != {_OTHER}"
        [(first, last)] = self._database.execute(extent)
        if first is None:
            raise InputError("\n".join(["the input has no events to send.", *self.summary.rejections(5)]))
        path = next(
            paths(self.config.fields.get("label_ts") or self.config.fields.get("ts", "ts")), "label_ts"
        )

        def message(topic: str, kept: str, id: str | None, stampless: bool, stamp: int) -> Message:
            document = json.loads(kept)
            return Message(topic, {**document, path: values.iso(stamp)} if stampless else document, id, stamp)

        self._database.execute(_BY_ID)
        return starmap(message, self._database.execute(_IN_ORDER, {"first": first, "last": last}))

    def _messages(self, records: Records, roles: Roles) -> Iterator[tuple[int, Message]]:
        """Each with its kind."""
        config = self.config
        batch = read_events(records, config, roles)
        self.summary.rows += len(records)
        self.summary.reject(batch.rejected, records)
        whole, owners = whole_records(records)
        wanted = sorted(columns.wanted([config], roles).paths)
        documents = _documents(records, wanted) if whole is records else _documents(whole, ())
        predictions, labels = (
            {row: (id_, ts) for row, id_, ts in each["row", "id", "ts"].rows()} for each in batch[:2]
        )
        if not config.task.outputs:  # a rating is both events in one record
            predictions = {}
        elif config.task.is_own_label:
            labels = {}
        topics = self._topics(records, roles, config.predictions, "predictions")
        label_topics = self._topics(records, roles, config.labels or config.predictions, "labels")
        of_label = self._paths("label", "label_ts") - self._paths("id", "ts", *config.task.outputs)
        of_prediction = self._paths(*config.task.outputs) - self._paths("label")
        unclaimed = (
            self._stamps_regardless(records, roles) if len(predictions | labels) < len(records) else {}
        )
        if whole is not records:  # a batch goes whole, once to each topic, at the stamp of its first event
            sent = {
                (int(owners[row]), among[row]): (kind, *event)
                for kind, events, among in (
                    (_LABEL, labels, label_topics),
                    (_PREDICTION, predictions, topics),
                )
                for row, event in reversed(events.items())
            }
            usual = (topics if roles.predictions and config.task.outputs else label_topics)[:1]
            others = sorted(set(range(len(whole))) - {record for record, _ in sent})
            sent |= {(record, topic): (_OTHER, None, None) for record in others for topic in usual}
            for (record, topic), (kind, id_, stamp) in sorted(sent.items()):
                yield kind, Message(topic, documents[record], id_, stamp)
            return
        for row, document in enumerate(documents):
            both = row in predictions and row in labels
            if row in predictions:
                own = _without(document, of_label) if both else document
                yield _PREDICTION, Message(topics[row], own, *predictions[row])
            if row in labels:
                own = _without(document, of_prediction) if both else document
                yield _LABEL, Message(label_topics[row], own, *labels[row])
            elif row not in predictions:
                topic = (topics if roles.predictions and config.task.outputs else label_topics)[row]
                yield _OTHER, Message(topic, document, stamp=unclaimed.get(row))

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


@contextlib.contextmanager
def gathered(config: ModelConfig, predictions: Any, labels: Any) -> Iterator[Outbox]:
    for topic, encoding in config.topics.items():
        if not FORMATS[encoding.format].read:
            raise InputError(f"topic {topic} holds {encoding.format}, and `send` writes only JSON.")
    with scratch_database() as database:
        _fill(outbox := Outbox(config, database), predictions, labels)
        yield outbox


def _fill(outbox: Outbox, predictions: Any, labels: Any) -> None:
    config = outbox.config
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


def send(messages: Iterable[Message], producer: Producer, slack: int | None) -> Iterator[int]:
    """Yields how many have been sent so far. No message overtakes one that is older by more than `slack`."""
    oldest, unflushed, count = 0, 0, 0
    for message in messages:
        stamp = message.stamp or 0
        if unflushed >= 20_000 or (slack is not None and stamp > oldest + slack):
            producer.flush()
            yield count
            oldest, unflushed = stamp, 0
        producer.send(message.topic, *_record(message))
        unflushed, count = unflushed + 1, count + 1
    producer.flush()
    yield count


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
