"""A batch of records as a source gave them, before any field is mapped or any value rule applied."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import polars as pl
from pydantic_core import from_json

from monitor import values

MAX_RECORD_BYTES = 16 * 2**20
_SHOWN_CHARACTERS = 2000


class Records(Protocol):
    @property
    def broken(self) -> Mapping[int, str]:
        """The rows that could not be decoded, and why. Their fields are all null."""

    def __len__(self) -> int: ...

    def names(self) -> list[str]:
        """The fields on offer, nested ones as dotted paths."""

    def column(self, path: str) -> pl.Series | None:
        """A field's raw values, or None if no record has it."""

    def has(self, row: int, path: str) -> bool:
        """Whether this record has the field, even as a null."""

    def place(self, row: int) -> str:
        """Where the record is: a file and line, or a topic, partition and offset."""

    def document(self, row: int) -> Any:
        """The whole record as plain Python data; for a broken one, its text."""


def excerpt(records: Records, row: int) -> str:
    """The start of a record, for a dead letter."""
    document = records.document(row)
    text = document if isinstance(document, str) else json.dumps(document, ensure_ascii=False, default=str)
    return text[:_SHOWN_CHARACTERS]


@dataclass
class Documents:
    """Records that each have their own fields: JSON or Avro."""

    documents: list[dict[str, Any]]
    locate: Callable[[int], str]
    broken: dict[int, str] = field(default_factory=dict)
    originals: dict[int, str] = field(default_factory=dict)  # the text of each broken record
    # The values of `$key`, `$timestamp` or `$header.NAME`, where records come in an envelope.
    envelope: Callable[[str], list[Any] | None] = lambda path: None

    def __len__(self) -> int:
        return len(self.documents)

    def names(self) -> list[str]:
        return list(dict.fromkeys(path for document in self.documents[:1000] for path in _paths(document)))

    def column(self, path: str) -> pl.Series | None:
        if path.startswith("$") and (enveloped := self.envelope(path)) is not None:
            return values.series(enveloped)
        found = [document.get(path) for document in self.documents]
        if "." in path:
            nested = _follow(self.documents, path)
            found = [
                inner if literal is None else literal for literal, inner in zip(found, nested, strict=True)
            ]
        if found.count(None) == len(found) and not any(self.has(row, path) for row in range(len(found))):
            return None
        return values.series(found)

    def has(self, row: int, path: str) -> bool:
        if path in self.documents[row]:
            return True
        if "." not in path:
            return False
        parent, _, name = path.rpartition(".")
        [holder] = _follow([self.documents[row]], parent)
        return isinstance(holder, dict) and name in holder

    def place(self, row: int) -> str:
        return self.locate(row)

    def document(self, row: int) -> Any:
        return self.originals.get(row, self.documents[row])


@dataclass
class Table:
    """Records that share their columns: CSV, Parquet, a spreadsheet or a data frame."""

    frame: pl.DataFrame
    locate: Callable[[int], str]
    broken: dict[int, str] = field(default_factory=dict)
    originals: dict[int, str] = field(default_factory=dict)  # the text of each broken record

    def __len__(self) -> int:
        return self.frame.height

    def names(self) -> list[str]:
        return list(_paths(self._shape))

    def column(self, path: str) -> pl.Series | None:
        if path in self._shape:
            return self.frame[path]
        name, _, rest = path.partition(".")
        if name not in self._shape:
            return None
        found = _follow(values.objects(self.frame[name]), rest)
        return None if found.count(None) == len(found) and path not in self.names() else values.series(found)

    def has(self, row: int, path: str) -> bool:
        return path.partition(".")[0] in self._shape or path in self._shape

    def place(self, row: int) -> str:
        return self.locate(row)

    def document(self, row: int) -> Any:
        return self.originals.get(row) or self.frame.row(row, named=True)

    @cached_property
    def _shape(self) -> dict[str, Any]:
        def fields(schema: Mapping[str, Any]) -> dict[str, Any]:
            return {
                name: fields(dtype.to_schema()) if isinstance(dtype, pl.Struct) else None
                for name, dtype in schema.items()
            }

        return fields(self.frame.schema)


def decode_json(lines: Sequence[bytes | None], locate: Callable[[int], str]) -> Documents:
    """One JSON object from each line. A line that is anything else is broken, and harms no other."""
    records = Documents([], locate)
    for row, line in enumerate(lines):
        try:
            if line is None:
                raise ValueError("the record has no value")
            if len(line) > MAX_RECORD_BYTES:
                raise ValueError(f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB")
            document = from_json(line, cache_strings="keys")
            if type(document) is not dict:
                raise ValueError("the record is not a JSON object")
        except ValueError as error:
            document = {}
            records.broken[row] = str(error).replace("at line 1 column", "in JSON at column")
            records.originals[row] = (line or b"")[:_SHOWN_CHARACTERS].decode(errors="backslashreplace")
        records.documents.append(document)
    return records


def _follow(found: list[Any], path: str) -> list[Any]:
    for step in path.split("."):
        index = int(step) if step.isdecimal() and len(step) < 10 else None
        found = [
            value.get(step)
            if type(value) is dict
            else value[index]
            if type(value) is list and index is not None and index < len(value)
            else None
            for value in found
        ]
    return found


def _paths(document: Mapping[str, Any], prefix: str = "") -> Iterable[str]:
    for name, value in document.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from _paths(value, f"{prefix}{name}.")
