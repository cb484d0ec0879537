"""Events and tallies that may not fit in memory. Past a size they go to a temporary file."""

import io
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from monitor.base.errors import RunError
from monitor.engine.events import Events, filled
from monitor.tally import Tally, codec, merge
from monitor.tally.arrays import starts

MOST_BYTES = 96 * 2**20  # of events in memory
MOST_CELLS = 2**21  # of tallies in memory

_BUCKETS = 256
_PART_BYTES = 32 * 2**20
_KEY_CELLS = 200
_SLICES, _CHUNKS = 64, 8  # to MOST_CELLS


class _Scratch:
    """A file with no name, so that it is gone however the process ends."""

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def keep(self, data: bytes) -> Callable[[], bytes]:
        try:
            start = self._file.seek(0, io.SEEK_END)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            folder = tempfile.gettempdir()
            raise RunError(
                f"cannot write to {folder}: {error.strerror}. Set TMPDIR to a folder with room."
            ) from None
        return partial(self._read, start, len(data))

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


class Buckets:
    """Events, given back in parts that each hold all the events of their keys."""

    def __init__(self, shapes: Events, keys: Callable[[Events], list[pl.Series]], joined: bool) -> None:
        self._most = MOST_BYTES * (1 if joined else 2)  # a join makes copies
        self._shapes, self._keys, self._scratch = shapes, keys, _Scratch()
        self._waiting: list[Events] = []
        self._waiting_bytes = 0
        self._spilled: dict[tuple[int, int], list[Callable[[], bytes]]] = defaultdict(list)
        self._bytes = Counter[int]()

    def add(self, events: Events) -> None:
        # Where columns are chunked unevenly, Polars would later copy the whole part to add one.
        self._waiting.append(events := Events(*(filled(frame).rechunk() for frame in events)))
        self._waiting_bytes += _size(events)
        if self._waiting_bytes > self._most:
            self._spill()

    def __len__(self) -> int:
        return len(self._groups()) if self._spilled else 1

    def __iter__(self) -> Iterator[Events]:
        if not self._spilled:
            self._waiting = [self._joined()]
            yield self._waiting[0]
            return
        for buckets in self._groups():
            yield Events(*(self._loaded(buckets, side, shape) for side, shape in enumerate(self._shapes)))

    def _joined(self) -> Events:
        sides = zip(self._shapes, *self._waiting, strict=True)
        return Events(*(pl.concat(frames, how="diagonal") for frames in sides))

    def _spill(self) -> None:
        events, self._waiting, self._waiting_bytes = self._joined(), [], 0
        for side, (frame, keys) in enumerate(zip(map(filled, events), self._keys(events), strict=True)):
            row_bytes = _size([frame]) // max(len(frame), 1)
            for bucket, rows in divided(frame, keys % _BUCKETS):
                self._spilled[bucket, side].append(self._scratch.keep(packed(rows)))
                self._bytes[bucket] += row_bytes * len(rows)

    def _groups(self) -> list[list[int]]:
        if self._waiting:
            self._spill()
        return _grouped(self._bytes, _PART_BYTES)

    def _loaded(self, buckets: list[int], side: int, shape: pl.DataFrame) -> pl.DataFrame:
        found = [
            pl.read_ipc_stream(read()) for bucket in buckets for read in self._spilled.get((bucket, side), ())
        ]
        return pl.concat([shape, pl.concat(found or [shape], how="diagonal", rechunk=True)], how="diagonal")


class _Slice(NamedTuple):
    name: str
    start: int
    end: int
    load: Callable[[], Tally]


class Sorted:
    """Named tallies, given back added up, one value of their leading key at a time."""

    def __init__(self) -> None:
        self._scratch = _Scratch()
        self._slices: list[_Slice] = []
        self._cells = Counter[int]()

    def add(self, tallies: Mapping[str, Tally]) -> None:
        for name, tally in tallies.items():
            cells = Counter[int]()
            for series in tally.series.values():
                first = starts(series.keys[0])
                counts = np.diff(first, append=series.n.shape[1])
                cells.update(dict(zip(series.keys[0, first].tolist(), counts.tolist(), strict=True)))
            self._cells += cells
            fits = self._cells.total() <= MOST_CELLS
            for keys in _grouped(cells, MOST_CELLS // (1 if fits else _SLICES)):
                part = tally.between(keys[0], keys[-1] + 1)
                load = (
                    partial(_same, part)
                    if fits
                    else partial(_decoded, self._scratch.keep(codec.encode(part)))
                )
                self._slices.append(_Slice(name, keys[0], keys[-1] + 1, load))

    def __iter__(self) -> Iterator[tuple[int, dict[str, Tally]]]:
        for keys, tallies in self.chunks():
            yield from _by_key(keys, tallies)

    def portions(self) -> Iterator[tuple[int, dict[str, Tally]]]:
        """The same, but a value with too many cells to add up at once comes several times, each with some."""
        for keys in self._groups():
            parts = self._within(keys)
            is_large = self._cells[keys[0]] > MOST_CELLS // _CHUNKS  # and so alone in its group
            for some in _in_portions(parts) if is_large else [parts]:
                yield from _by_key(keys, _added(some))

    def parts(self, start: int, end: int) -> Iterator[Tally]:
        """Tallies that add up to all the names' cells whose key is in [start, end)."""
        return (
            each.load().between(start, end) for each in self._slices if each.start < end and start < each.end
        )

    def chunks(self, without: Collection[str] = ()) -> Iterator[tuple[list[int], dict[str, Tally]]]:
        """Several values of the key at a time, with the key left in."""
        for keys in self._groups():
            yield keys, _added(self._within(keys, without))

    def _groups(self) -> list[list[int]]:
        # A key counts for some cells more, since each has its rows to be made.
        return _grouped(
            {key: cells + _KEY_CELLS for key, cells in self._cells.items()}, MOST_CELLS // _CHUNKS
        )

    def _within(self, keys: list[int], without: Collection[str] = ()) -> Iterator[tuple[str, Tally]]:
        start, end = keys[0], keys[-1] + 1
        for each in self._slices:
            if each.start < end and start < each.end and each.name not in without:
                yield each.name, each.load().between(start, end)


def _added(parts: Iterable[tuple[str, Tally]]) -> dict[str, Tally]:
    by_name = defaultdict(list)
    for name, tally in parts:
        by_name[name].append(tally)
    return {name: found[0] if len(found) == 1 else merge(found) for name, found in by_name.items()}


def _by_key(keys: list[int], tallies: Mapping[str, Tally]) -> Iterator[tuple[int, dict[str, Tally]]]:
    split = {name: tally.split() for name, tally in tallies.items()}
    for key in keys:
        yield key, {name: own[key] for name, own in split.items() if key in own}


def _in_portions(parts: Iterable[tuple[str, Tally]]) -> Iterator[list[tuple[str, Tally]]]:
    portion, cells = [], 0
    for name, tally in parts:
        portion.append((name, tally))
        if (cells := cells + len(tally)) > MOST_CELLS // 2:
            yield portion
            portion, cells = [], 0
    if portion:
        yield portion


def divided(frame: pl.DataFrame, buckets: pl.Series) -> Iterator[tuple[int, pl.DataFrame]]:
    parts = frame.with_columns(bucket=buckets).partition_by("bucket", as_dict=True, include_key=False)
    return ((bucket, rows) for (bucket,), rows in parts.items())


def packed(frame: pl.DataFrame) -> bytes:
    return frame.write_ipc_stream(None, compression="lz4").getvalue()


def _same(tally: Tally) -> Tally:
    return tally


def _decoded(read: Callable[[], bytes]) -> Tally:
    return codec.decode(read())


def _size(frames: Events | list[pl.DataFrame]) -> int:
    # Polars counts the characters of a text, but not the 16 bytes that point at them.
    return sum(int(frame.estimated_size()) + 16 * sum(map(_texts, frame)) for frame in frames)


def _texts(column: pl.Series) -> int:
    """How many it holds, at any depth."""
    if column.dtype == pl.List:
        return _texts(column.explode(empty_as_null=False, keep_nulls=False))
    if column.dtype == pl.Struct:
        return sum(map(_texts, column.struct.unnest()))
    return len(column) * (column.dtype == pl.String)


def _grouped(sizes: Mapping[int, int], most: int) -> list[list[int]]:
    """The keys in order, in groups that are no larger than `most`, unless one key is."""
    groups: list[list[int]] = []
    room = 0
    for key in sorted(sizes):
        if sizes[key] > room or not groups:
            groups.append([])
            room = most
        groups[-1].append(key)
        room -= sizes[key]
    return groups
