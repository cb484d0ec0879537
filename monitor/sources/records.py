"""A batch of records as a source gave them, before any field is mapped or any value rule applied."""

import json
import re
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from operator import contains
from typing import Any, Protocol, Self

import polars as pl
from pydantic_core import from_json

from monitor.base import values
from monitor.base.errors import InputError

MAX_RECORD_BYTES = 16 * 2**20
MAX_DEPTH = 200  # the JSON parser's own limit
TOO_LARGE = f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB"

_SHOWN_CHARACTERS = 2000
_IGNORED = re.compile(r"[\s_\ufeff\u200b]|(?<=\D)-(?=\D)|^#(?= )")  # `np.savetxt` starts with "# "


class Place(str):
    """Where a record is in a file or a table: the words, and what they are made of.

    >>> Place("a, b.csv", "line", 2).moved(10)
    'a, b.csv, line 12'
    """

    def __new__(cls, source: str, unit: str, number: int) -> Self:
        return super().__new__(cls, f"{source}, {unit} {number}")

    def __init__(self, source: str, unit: str, number: int) -> None:
        self.source, self.unit, self.number = source, unit, number

    def __reduce__(self) -> tuple[Any, ...]:
        return Place, (self.source, self.unit, self.number)

    def moved(self, by: int) -> "Place":
        return Place(self.source, self.unit, self.number + by)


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
    ready: dict[str, pl.Series] = field(default_factory=dict)  # the paths that a file's spelling has read

    def __len__(self) -> int:
        return len(self.documents)

    def names(self) -> list[str]:
        return list(dict.fromkeys(path for document in self.documents[:1000] for path in _paths(document)))

    def column(self, path: str) -> pl.Series | None:
        if path in self.ready:
            return self.ready[path]
        if path.startswith("$") and (enveloped := self.envelope(path)) is not None:
            return values.series(enveloped)
        found = [document.get(path) for document in self.documents]
        if "." in path:
            nested = _follow(self.documents, path)
            found = [
                inner if literal is None else literal for literal, inner in zip(found, nested, strict=True)
            ]
        if all(each is None for each in found) and not _any_has(self.documents, path):
            return None
        return values.series(found)

    def has(self, row: int, path: str) -> bool:
        return _any_has([self.documents[row]], path)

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
    # Where the frame has only the wanted columns: all that the source has, and one whole record of it.
    schema: Mapping[str, pl.DataType] | None = None
    whole: Callable[[int], dict[str, Any]] | None = None
    ready: dict[str, pl.Series] = field(default_factory=dict)  # the paths that a file's spelling has read

    def __len__(self) -> int:
        return self.frame.height

    def names(self) -> list[str]:
        return list(_paths(_shape(self.schema or self.frame.schema)))

    def column(self, path: str) -> pl.Series | None:
        if path in self.ready:
            return self.ready[path]
        name, steps = self._split(path)
        if name is None:
            return None
        column = self.frame.get_column(name)
        while steps and isinstance(column.dtype, pl.Struct) and steps[0] in column.struct.fields:
            column = column.struct.unnest().get_column(steps.pop(0))
        if not steps:
            return column.alias("")  # Polars would take a name like `^a$` for a pattern
        found = _follow(values.objects(column), ".".join(steps))
        return None if found.count(None) == len(found) else values.series(found)

    def has(self, row: int, path: str) -> bool:
        return self._split(path)[0] is not None

    def place(self, row: int) -> str:
        return self.locate(row)

    def document(self, row: int) -> Any:
        if row in self.originals:
            return self.originals[row]
        return self.whole(row) if self.whole else self.frame.row(row, named=True)

    def breaking(self, rows: Mapping[int, tuple[str, str]]) -> "Table":
        """The table with these rows broken, each given as the reason and the row's text."""
        if not rows:
            return self
        return replace(
            self,
            frame=pl.DataFrame([_nulled(column, list(rows)) for column in self.frame]),
            broken={row: why for row, (why, _) in rows.items()},
            originals={row: text[:_SHOWN_CHARACTERS] for row, (_, text) in rows.items()},
        )

    def _split(self, path: str) -> tuple[str | None, list[str]]:
        """The column that a path starts with, and the steps that lead on from it."""
        steps, names = path.split("."), self.frame.columns
        for end in range(len(steps), 0, -1):
            name = ".".join(steps[:end])
            alike = [name] if name in names else needed([name], names)
            if len(alike) > 1:
                raise InputError(
                    f"{name!r} could be the column {alike[0]!r} or {alike[1]!r}. Name one exactly."
                )
            if alike:
                return alike[0], steps[end:]
        return None, []


def folded(name: str) -> str:
    """A header without the differences that people pay no heed to.

    >>> folded(" Request ID") == folded("request_id") == folded("requestId")
    True
    """
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


def needed(asked: Iterable[str], names: Iterable[str]) -> list[str]:
    """The names that answer to any of those asked for."""
    keys = set(map(folded, asked))
    return [name for name in names if folded(name) in keys]


def _nulled(column: pl.Series, rows: list[int]) -> pl.Series:
    if column.dtype != pl.Object:
        return column.clone().scatter(rows, None)
    return values.series([None if row in rows else cell for row, cell in enumerate(column)]).alias(
        column.name
    )


def _shape(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _shape(dtype.to_schema()) if isinstance(dtype, pl.Struct) else None
        for name, dtype in schema.items()
    }


def decode_json(lines: Sequence[bytes | None], locate: Callable[[int], str]) -> Documents:
    """One JSON object from each line. A line that is anything else is broken, and harms no other."""
    records = Documents([], locate)
    for row, line in enumerate(lines):
        try:
            if line is None:
                raise ValueError("the record has no value")
            if len(line) > MAX_RECORD_BYTES:
                raise ValueError(TOO_LARGE)
            document = from_json(line.removeprefix(BOM_UTF8), cache_strings="keys")
            if type(document) is not dict:
                raise ValueError("the record is not a JSON object")
        except ValueError as error:
            document = {}
            records.broken[row] = _why(error)
            records.originals[row] = (line or b"")[:_SHOWN_CHARACTERS].decode(errors="backslashreplace")
        records.documents.append(document)
    return records


def _why(error: ValueError) -> str:
    why = str(error)
    if why.startswith("recursion limit"):
        return f"the record is nested more than {MAX_DEPTH} levels deep"
    return why.replace("at line 1 column", "in JSON at column")


def _any_has(documents: list[dict[str, Any]], path: str) -> bool:
    if any(map(contains, documents, repeat(path))):
        return True
    parent, dot, name = path.rpartition(".")
    return bool(dot) and any(type(holder) is dict and name in holder for holder in _follow(documents, parent))


def _follow(found: list[Any], path: str) -> list[Any]:
    """
    >>> _follow([{"a": [{"b": 1}, {"b": 2}]}], "a.b"), _follow([{"a": {"type": 1, "values": [3, 4]}}], "a.1")
    ([[1, 2]], [4])
    """
    for step in path.split("."):
        if step.isdecimal() and len(step) < 10:
            found = [_item(value, step) for value in map(values.one_object, found)]
        else:
            found = [value.get(step) if type(value) is dict else _of_each(value, step) for value in found]
    return found


def _item(value: Any, place: str) -> Any:
    if type(value) is list:
        return value[int(place)] if int(place) < len(value) else None
    return value.get(place) if type(value) is dict else None


def _of_each(value: Any, key: str) -> list[Any] | None:
    is_records = type(value) is list and all(type(each) is dict for each in value)
    return [each.get(key) for each in value] if is_records else None


def _paths(document: Mapping[str, Any], prefix: str = "") -> Iterable[str]:
    for name, value in document.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from _paths(value, f"{prefix}{name}.")
