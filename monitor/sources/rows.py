"""Records that each hold a batch, as a row for each element."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Any

import numpy as np
import polars as pl

from monitor.base import values
from monitor.sources import paths
from monitor.sources.records import MAX_RECORD_BYTES, Place, Records
from monitor.tally import Ints

INDEX = "$index"
MAX_ROWS = 100_000  # in one record
TOO_MANY = f"more than {MAX_ROWS:,} rows, which is the limit"

_FIELDS, _SHORT = 50, 200  # that a dead letter shows beside its row, and the characters in one

Lists = Mapping[str, Sequence[Any]]  # by path: what each record has there


@dataclass
class Rows:
    """The path of a list holds one element. All other fields repeat."""

    records: Records
    owners: Ints  # each row's record
    indexes: pl.Series  # null where a record has none of the lists, and so is one row
    elements: dict[str, list[Any]]  # by path
    tensors: Collection[str]  # the paths where a list of one value may be read as that value
    broken: dict[int, str]
    tombstones: set[int]
    unread: Callable[[], Iterable[str]] = list  # the names of all tensors, read or not
    ready: dict[str, pl.Series] = field(default_factory=dict)  # the paths that a file's spelling has read

    def __len__(self) -> int:
        return len(self.owners)

    def names(self) -> list[str]:
        shown = (dict(zip(self.elements, row, strict=True)) for row in self._first_rows())
        inside = tuple(f"{path}." for path in self.elements)
        own = (name for name in self.records.names() if not name.startswith(inside))
        return list(
            dict.fromkeys([*own, *(name for each in shown for name in paths.names(each)), *self.unread()])
        )

    def column(self, path: str) -> pl.Series | None:
        if path in self.ready:
            return self.ready[path]
        if path == INDEX and not self.indexes.has_nulls():
            return self.indexes
        if path == INDEX:
            return _either(self.indexes, self._repeated(path))
        if (start := self.list_of(path)) is None:
            return self._repeated(path)
        found, rest = self.elements[start], path[len(start) + 1 :]
        if start in self.tensors and not paths.is_place(rest.partition(".")[0]):
            found = list(map(unwrapped, found))
        found = paths.follow(found, rest) if rest else found
        return None if all(each is None for each in found) else values.series(found)

    def has(self, row: int, path: str) -> bool:
        if (start := self.list_of(path)) is None or self.indexes[row] is None:
            return self.records.has(int(self.owners[row]), path)
        parent, _, name = path[len(start) + 1 :].rpartition(".")
        element = [self.elements[start][row]]
        [holder] = paths.opened(paths.follow(element, parent) if parent else element)
        return not name or (type(holder) is dict and name in holder)

    def place(self, row: int) -> str:
        place, index = self.records.place(int(self.owners[row])), self.indexes[row]
        within = "" if index is None else f", index {index}"
        if isinstance(place, Place):
            return Place(place.source, place.unit, place.number, within)
        return place + within

    def document(self, row: int) -> Any:
        """Of a batch, only the row and the short fields, or each dead letter would cost as much as all."""
        whole = self.records.document(int(self.owners[row]))
        if self.indexes[row] is None:
            return whole
        own = {path: found[row] for path, found in self.elements.items() if found[row] is not None}
        short = {
            name: value
            for name, value in islice(whole.items(), _FIELDS)
            if type(value) in (int, float, bool) or (type(value) is str and len(value) <= _SHORT)
        }
        return short | own

    def _first_rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*(found[:1000] for found in self.elements.values()), strict=True))

    def list_of(self, path: str) -> str | None:
        starts = (each for each in self.elements if f"{path}.".startswith(f"{each}."))
        return max(starts, key=len, default=None)

    def _repeated(self, path: str) -> pl.Series | None:
        if (own := self.records.column(path)) is None:
            return None
        if own.dtype in (pl.String, pl.Binary, pl.Object) or own.dtype.is_nested():
            cells, counts = own.to_list(), np.bincount(self.owners, minlength=len(own)).tolist()
            fit = list(map(_repeatable, cells, counts))
            if own.dtype == pl.Object or any(type(each) is values.Unreadable for each in fit):
                return values.series([fit[owner] for owner in self.owners.tolist()])
        return own.gather(self.owners)


def unfolded(records: Records, lists: Lists, faults: Mapping[int, str], tensors: Collection[str]) -> Rows:
    """A record whose `lists` make no batch is one broken row, as is one that has a fault already."""
    faults, counts = {**faults, **records.broken}, np.full(len(records), -1)
    for record, cells in enumerate(zip(*lists.values(), strict=True)):
        try:
            counts[record] = -1 if record in faults else _length(dict(zip(lists, cells, strict=True)))
        except ValueError as error:
            faults[record] = str(error)
    sizes = np.where(counts < 0, 1, counts)
    owners, firsts = np.repeat(np.arange(len(records)), sizes), sizes.cumsum() - sizes
    indexes = values.only(pl.Series(np.arange(len(owners)) - firsts[owners]), pl.Series(counts[owners] >= 0))

    def elements(path: str) -> list[Any]:
        own = records.column(path) if path in tensors else None  # a field that is no tensor repeats
        found: list[Any] = []
        for cell, count, value in zip(
            lists[path], counts.tolist(), repeat(None) if own is None else own.to_list(), strict=False
        ):
            found += cell if count >= 0 and cell is not None else [_repeatable(value, count)] * abs(count)
        return found

    return Rows(
        records,
        owners,
        indexes,
        {path: elements(path) for path in lists},
        tensors,
        {int(firsts[record]): why for record, why in sorted(faults.items())},
        {int(firsts[record]) for record in records.tombstones},
    )


def whole_records(rows: Records) -> tuple[Records, Ints]:
    """The records that some rows came from, and each row's own."""
    return (rows.records, rows.owners) if isinstance(rows, Rows) else (rows, np.arange(len(rows)))


def _length(cells: Mapping[str, Any]) -> int:
    """That of all the lists that a record has, or -1 if it has none."""
    lengths = {}
    for path, cell in cells.items():
        if type(cell) is list:
            lengths[path] = len(cell)
        elif cell is not None:
            raise ValueError(f"{path}: {values.shown(cell)} is not a list, as `each` needs")
    if len(set(lengths.values())) > 1:
        told = ", ".join(f"{path} has {length:,}" for path, length in lengths.items())
        raise ValueError(f"its lists differ in length: {told}")
    for path, length in lengths.items():
        if length > MAX_ROWS:
            raise ValueError(f"{path} has {TOO_MANY}")
        return length
    return -1


def _repeatable(value: Any, rows: int) -> Any:
    """Every row reads its own copy, so a long value in a long batch would cost their product."""
    if rows > 1 and rows * len(value if isinstance(value, str | bytes) else repr(value)) > MAX_RECORD_BYTES:
        return values.Unreadable(f"a value too long to repeat in {rows:,} rows")
    return value


def unwrapped(element: Any) -> Any:
    """A tensor's row that is a list of one value is that value."""
    is_single = type(element) is list and len(element) == 1 and type(element[0]) is not list
    return element[0] if is_single else element


def _either(first: pl.Series, other: pl.Series | None) -> pl.Series:
    pairs = zip(first.to_list(), repeat(None) if other is None else other.to_list(), strict=False)
    return values.series([second if each is None else each for each, second in pairs])
