"""A batch of records as a source gave them, before any field is mapped or any value rule applied."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import repeat
from operator import contains
from typing import Any, Protocol, Self

import polars as pl

from monitor.base import values
from monitor.base.errors import InputError
from monitor.sources import paths

MAX_RECORD_BYTES = 16 * 2**20
TOO_LARGE = f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB"
SHOWN_CHARACTERS = 2000  # of a broken record

_IGNORED = re.compile(r"[\s_\ufeff\u200b]|(?<=\D)-(?=\D)|^#(?= )")  # `np.savetxt` starts with "# "


class Place(str):
    """Where a record is in a file or a table: the words, and what they are made of.

    >>> Place("a, b.csv", "line", 2).moved(10)
    'a, b.csv, line 12'
    """

    def __new__(cls, source: str, unit: str, number: int, within: str = "") -> Self:
        return super().__new__(cls, f"{source}, {unit} {number}{within}")

    def __init__(self, source: str, unit: str, number: int, within: str = "") -> None:
        self.source, self.unit, self.number, self.within = source, unit, number, within

    def __reduce__(self) -> tuple[Any, ...]:
        return Place, (self.source, self.unit, self.number, self.within)

    def moved(self, by: int) -> "Place":
        return Place(self.source, self.unit, self.number + by, self.within)


class Records(Protocol):
    @property
    def broken(self) -> Mapping[int, str]:
        """The rows that could not be decoded, and why."""

    @property
    def tombstones(self) -> Collection[int]:
        """The rows that have no value, as Kafka marks a key's deletion."""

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
    return text[:SHOWN_CHARACTERS]


@dataclass
class Documents:
    """Records that each have their own fields, as JSON's have."""

    documents: list[dict[str, Any]]
    locate: Callable[[int], str]
    broken: dict[int, str] = field(default_factory=dict)
    originals: dict[int, str] = field(default_factory=dict)  # the text of each broken record
    tombstones: set[int] = field(default_factory=set)
    # The values of `$key`, `$timestamp` or `$header.NAME`, where records come in an envelope.
    envelope: Callable[[str], list[Any] | None] = lambda path: None
    ready: dict[str, pl.Series] = field(default_factory=dict)  # the paths that a file's spelling has read
    _opened: dict[str, list[Any]] = field(default_factory=dict, init=False)  # so that text is parsed once

    def __len__(self) -> int:
        return len(self.documents)

    def names(self) -> list[str]:
        return list(
            dict.fromkeys(path for document in self.documents[:1000] for path in paths.names(document))
        )

    def column(self, path: str) -> pl.Series | None:
        if path in self.ready:
            return self.ready[path]
        if path.startswith("$") and (enveloped := self.envelope(path)) is not None:
            return values.series(enveloped)
        found = [document.get(path) for document in self.documents]
        if "." in path:
            nested = self._follow(path)
            found = [
                inner if literal is None else literal for literal, inner in zip(found, nested, strict=True)
            ]
        if all(each is None for each in found) and not self._any_has(slice(None), path):
            return None
        return values.series(found)

    def has(self, row: int, path: str) -> bool:
        return self._any_has(slice(row, row + 1), path)

    def place(self, row: int) -> str:
        return self.locate(row)

    def document(self, row: int) -> Any:
        return self.originals.get(row, self.documents[row])

    def _follow(self, path: str) -> list[Any]:
        parent, dot, step = path.rpartition(".")
        return paths.into(self._holders(parent) if dot else self.documents, step)

    def _holders(self, path: str) -> list[Any]:
        if path not in self._opened:
            self._opened[path] = paths.opened(self._follow(path))
        return self._opened[path]

    def _any_has(self, rows: slice, path: str) -> bool:
        if any(map(contains, self.documents[rows], repeat(path))):
            return True
        parent, dot, name = path.rpartition(".")
        return bool(dot) and any(type(each) is dict and name in each for each in self._holders(parent)[rows])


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
    tombstones: Collection[int] = ()
    ready: dict[str, pl.Series] = field(default_factory=dict)  # the paths that a file's spelling has read

    def __len__(self) -> int:
        return self.frame.height

    def names(self) -> list[str]:
        return list(paths.names(_shape(self.schema or self.frame.schema)))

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
        found = paths.follow(values.objects(column), ".".join(steps))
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
            originals={row: text[:SHOWN_CHARACTERS] for row, (_, text) in rows.items()},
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
