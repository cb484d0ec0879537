"""From bytes to records, and from records to rows, for Kafka and files alike."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from monitor.sources import paths
from monitor.sources.decoders import avro, inference, json, protobuf
from monitor.sources.decoders.framing import Read, Schema, SchemaId, unframed
from monitor.sources.records import MAX_RECORD_BYTES, SHOWN_CHARACTERS, TOO_LARGE, Documents, Records
from monitor.sources.rows import Lists, unfolded


class Format(NamedTuple):
    read: Read | None = None  # None where the bytes mean nothing without a schema
    schema_type: str | None = None  # the registry's name for it
    reader: Callable[[Schema], Read] | None = None
    # Where a record is a batch by itself: the records, their lists, and their faults.
    tensors: Callable[[Records, Collection[str] | None], tuple[Records, Lists, dict[int, str]]] | None = None


FORMATS = {
    "json": Format(json.read, "JSON", lambda schema: json.read),
    "avro": Format(None, "AVRO", avro.reader),
    "protobuf": Format(None, "PROTOBUF", protobuf.reader),
    "open_inference": Format(inference.read, tensors=inference.tensors),
}


class Encoding(NamedTuple):
    """How a topic's records are written."""

    format: str = "json"
    descriptor: Path | None = None
    message: str | None = None
    key_format: str | None = None

    @property
    def needs_registry(self) -> bool:
        return not (FORMATS[self.format].read or self.descriptor)

    def reader(self) -> Read | None:
        """None if it takes the registry. Raises ValueError for a descriptor that cannot be used."""
        if self.descriptor and self.message:
            return protobuf.described(self.descriptor, self.message)
        return FORMATS[self.format].read


class Batching(NamedTuple):
    """How a record holds several rows."""

    each: tuple[str, ...] = ()
    format: str | None = None  # one that has tensors
    names: frozenset[str] | None = None  # of the tensors that may be read. None for all.

    def __bool__(self) -> bool:
        return bool(self.each or self.format)

    @property
    def paths(self) -> tuple[str, ...]:
        """Where the lists are."""
        return (*self.each, *(inference.OUTPUTS if self.format else ()))


def decode(raws: Sequence[bytes | None], read: Read, locate: Callable[[int], str]) -> Documents:
    """A record from each. One that cannot be read is broken, and harms no other."""
    records = Documents([], locate)
    for row, raw in enumerate(raws):
        try:
            if raw is not None and len(raw) > MAX_RECORD_BYTES:
                raise ValueError(TOO_LARGE)
            document = None if raw is None else read(raw)
            if document is None:
                document = {}
                records.tombstones.add(row)
            elif type(document) is not dict:
                raise ValueError(
                    f"the record is {'not a JSON object' if read is json.read else 'a single value'}"
                )
        except ValueError as error:
            document = {}
            records.broken[row] = str(error)
            records.originals[row] = (raw or b"")[:SHOWN_CHARACTERS].decode(errors="backslashreplace")
        records.documents.append(document)
    return records


def decode_json(lines: Sequence[bytes | None], locate: Callable[[int], str]) -> Documents:
    return decode(lines, json.read, locate)


def by_schema(schemas: Mapping[SchemaId, Schema], format: str | None = None) -> Read:
    """Reads framed bytes, each with the schema that it names. That may have to be of one `format`."""
    readers = {id: _reader(schema, format) for id, schema in schemas.items()}

    def read(raw: bytes) -> Any:
        id, body = unframed(raw)
        if id is None:
            raise ValueError("the record does not start with a zero byte and a schema's number")
        if isinstance(reader := readers.get(id, "is not in the registry"), str):
            raise ValueError(f"schema {id} {reader}")
        try:
            return reader(body)
        except ValueError as error:
            raise ValueError(str(error).replace("its schema", f"schema {id}")) from None

    return read


def format_of(schema: Schema) -> str | None:
    return next((name for name, each in FORMATS.items() if each.schema_type == schema.type), None)


def rows_of(records: Records, batching: Batching) -> Records:
    if not batching:
        return records
    split = FORMATS[batching.format or "json"].tensors or (lambda *_: (records, {}, {}))
    records, tensors, faults = split(records, batching.names)
    lists = {
        path: list(map(paths.elements, column.to_list()))
        for path in batching.each
        if path not in tensors and (column := records.column(path)) is not None
    }
    if not (lists or tensors or faults) and all(records.column(each) is None for each in batching.paths):
        return records
    rows = unfolded(records, {**lists, **tensors}, faults, tensors.keys())
    return replace(rows, unread=lambda: split(records, None)[1])


@lru_cache(maxsize=1000)
def _reader(schema: Schema, format: str | None) -> Read | str:
    """Or why there is none."""
    own = format_of(schema)
    if own is None or format not in (None, own):
        return f"is {schema.type}, not {format}" + (f". Set `format: {own}`" if own else "")
    try:
        make = FORMATS[own].reader
        assert make
        return make(schema)
    except Exception as error:  # each library has its own kinds
        return f"cannot be used: {error}"
