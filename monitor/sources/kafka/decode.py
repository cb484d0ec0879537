"""Kafka's records as a batch of documents."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from monitor.sources.kafka.batches import Record
from monitor.sources.records import Documents, decode_json

if TYPE_CHECKING:
    from monitor.sources.kafka.avro import Registry

FRAME = 5  # a schema registry's serializers put a zero byte and a schema's number before each value


def decode(records: Sequence[Record], registry: "Registry | None" = None) -> Documents:
    """Values are Avro if a registry is given, and JSON otherwise."""

    def locate(row: int) -> str:
        record = records[row]
        return f"topic {record.topic}, partition {record.partition}, offset {record.offset}"

    def envelope(path: str) -> list[Any] | None:
        if path == "$timestamp":
            return [None if record.timestamp == -1 else record.timestamp for record in records]
        if path == "$key":
            return [registry.key(record.key) if registry else text(record.key) for record in records]
        if path.startswith("$header."):
            name = path.removeprefix("$header.")
            return [text(dict(record.headers).get(name)) for record in records]
        return None

    values = [record.value for record in records]
    if registry:
        documents = registry.decode(values, locate)
    else:
        documents = decode_json(
            [value[FRAME:] if value and not value[0] else value for value in values], locate
        )
    documents.envelope = envelope
    return documents


def text(raw: bytes | None) -> str | bytes | None:
    """Bytes that are not text stay as they are, for the value rules to refuse."""
    try:
        return None if raw is None else raw.decode()
    except UnicodeError:
        return raw
