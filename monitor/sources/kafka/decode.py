"""Kafka's records as a batch of documents."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from monitor.base.errors import InputError
from monitor.sources import decoders, paths
from monitor.sources.decoders import Encoding
from monitor.sources.decoders.framing import Schema, SchemaId, text, unframed
from monitor.sources.decoders.registry import Registry
from monitor.sources.kafka import keys
from monitor.sources.kafka.batches import Record
from monitor.sources.records import Documents


class Decoder:
    """For the records of one topic at a time. It raises `Unavailable` while the registry is away."""

    def __init__(self, encoding: Encoding, registry: Registry | None = None) -> None:
        self._encoding, self._registry = encoding, registry
        try:
            self._read = encoding.reader()
        except ValueError as error:
            raise InputError(f"descriptor: {error}.") from None

    def __call__(self, records: Sequence[Record]) -> Documents:
        def locate(row: int) -> str:
            record = records[row]
            return f"topic {record.topic}, partition {record.partition}, offset {record.offset}"

        read_keys = cache(lambda whole: self._keys(records, whole))

        def envelope(path: str) -> list[Any] | None:
            if path == "$timestamp":
                return [None if record.timestamp == -1 else record.timestamp for record in records]
            if path == "$key":
                return read_keys(True)
            if path.startswith("$key."):
                return paths.follow(read_keys(False), path.removeprefix("$key."))
            if path.startswith("$header."):
                found = (dict(record.headers).get(path.removeprefix("$header.")) for record in records)
                return [None if each is None else text(each) for each in found]
            return None

        values = framed(records, "value")
        read = self._read or decoders.by_schema(
            schemas(self._registry, records, "value", values), self._encoding.format
        )
        documents = decoders.decode(values, read, locate)
        documents.envelope = lambda path: _unless_absent(envelope(path))
        return documents

    def _keys(self, records: Sequence[Record], whole: bool) -> list[Any]:
        raws = framed(records, "key")
        if self._encoding.key_format == "long":
            return [None if raw is None else keys.number(raw) for raw in raws]
        read = decoders.by_schema(schemas(self._registry, records, "key", raws))
        return [None if raw is None else keys.key(raw, read, whole) for raw in raws]


def _unless_absent(found: list[Any] | None) -> list[Any] | None:
    return found if found and any(each is not None for each in found) else None


def framed(records: Sequence[Record], part: str) -> list[bytes | None]:
    """The keys or the values, each behind its frame, which a header may hold instead."""
    header, found = f"__{part}_schema_id", []
    for record in records:
        raw = getattr(record, part)
        frame = dict(record.headers).get(header) if record.headers and raw is not None else None
        found.append(frame + raw if frame else raw)
    return found


def schemas(
    registry: Registry | None, records: Sequence[Record], part: str, raws: Sequence[bytes | None]
) -> dict[SchemaId, Schema]:
    """Those that the `framed` keys or values name."""
    ids = dict.fromkeys(keys.schema_of(raw) if part == "key" else unframed(raw)[0] for raw in raws if raw)
    named = [each for each in ids if each is not None]
    return registry.schemas(f"{records[0].topic}-{part}", named) if registry and named else {}
