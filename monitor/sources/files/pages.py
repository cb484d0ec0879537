"""How large a Parquet file's rows are once unpacked, from its footer and the headers of its pages.

Polars tells none of this, and a few kilobytes can unpack to gigabytes. Fields go by the ids that they have in
the format's `parquet.thrift`.
"""

import io
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

_MAX_BYTES = 256 * 2**20
_MAX_VALUES = 50_000_000
_SMALL = 8 * 2**20  # a column's part of a row group that is not worth looking into
_DELTA_BYTE_ARRAY = 7

Fields = dict[int, Any]


@dataclass
class Column:
    """From each of `rows` on, a row takes that many `more` bytes than the one before."""

    rows: list[int] = field(default_factory=list)
    more: list[float] = field(default_factory=list)
    too_large: tuple[range, str] | None = None  # the first row group that is past a limit, and how

    def spread(self, size: int, start: int, count: int) -> None:
        self.rows += [start, start + count]
        self.more += [size / max(count, 1), -size / max(count, 1)]


def columns(path: Path) -> dict[str, Column]:
    found: dict[str, Column] = defaultdict(Column)
    try:
        with path.open("rb") as stream:
            stream.seek(-8, io.SEEK_END)
            stream.seek(-8 - int.from_bytes(stream.read(4), "little"), io.SEEK_END)
            footer, start = _struct(stream), 0
            widths = [element.get(2, 0) for element in footer[2] if 1 in element and not element.get(5)]
            for group in footer[4]:
                rows = range(start, start := start + group[3])
                for chunk, width in zip(group[1], widths, strict=True):
                    _add(found[chunk[3][3][0].decode()], stream, chunk[3], width, rows)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, MemoryError, RecursionError):
        return {}  # whether the file is damaged is for Polars to say
    return found


def cuts(columns: Collection[Column], start: int, end: int, most: int) -> list[int]:
    """Where to cut the rows from `start` to `end` into slices of about `most` bytes.

    >>> cuts([Column([0, 6, 9], [1, 9, -10])], 0, 9, 20)
    [0, 7, 9]
    """
    rows = np.array([row for column in columns for row in column.rows], np.int64).clip(start, end) - start
    more = [each for column in columns for each in column.more]
    sizes = np.bincount(rows, more, minlength=end - start)[: end - start].cumsum()
    return [start, *(np.flatnonzero(np.diff(sizes.cumsum() // most) > 0) + start + 1).tolist(), end]


def _add(column: Column, stream: IO[bytes], chunk: Fields, width: int, rows: range) -> None:
    """A chunk holds one leaf of a column, for one row group."""
    values, size, value_bytes = chunk[5], chunk[6], 8 + width
    if _DELTA_BYTE_ARRAY in chunk[2] and not width:
        # Each text is stored as its difference from the last, so its length is a guess. Writers leave out
        # a chunk's greatest value where it is long.
        value_bytes += 2**10 if 5 in chunk.get(12, {}) else 2**14
    pages = list(_pages(stream, chunk)) if size + values * value_bytes > _SMALL else []
    if not column.too_large and (excess := _excess(pages, values, len(rows), stored=chunk[7])):
        column.too_large = rows, excess
    # A page of lists need not say how many rows it has, so their size is spread over the whole group.
    if not pages or values != len(rows):
        pages = [(size + (values - len(rows)) * value_bytes, len(rows))]
    start = rows.start
    for size, count in pages:
        column.spread(size + count * value_bytes, start, count)
        start += count


def _excess(pages: list[tuple[int, int]], values: int, rows: int, stored: int) -> str | None:
    """To give one row, Polars unpacks its whole page, and sets room aside for all the lists of its group."""
    # Real lists that are this many and this long do not pack this well.
    if values > max(_MAX_VALUES, 250 * rows, 100 * stored):
        return f"packs {values:,} items of lists into {stored:,} bytes, and the limit is {_MAX_VALUES:,}"
    if any(size > _MAX_BYTES or count > _MAX_VALUES for size, count in pages):
        return f"has a page that unpacks to more than {_MAX_BYTES >> 20} MiB or {_MAX_VALUES:,} values"
    return None


def _pages(stream: IO[bytes], chunk: Fields) -> Iterator[tuple[int, int]]:
    """Each one's unpacked bytes and its values. A dictionary has none."""
    at, left = min(filter(None, (chunk[9], chunk.get(11)))), chunk[5]
    while left > 0:
        stream.seek(at)
        header = _struct(stream)
        count = (header.get(5) or header.get(8) or {1: 0})[1]
        yield header[2], count
        at, left = stream.tell() + max(header[3], 0), left - count


def _struct(stream: IO[bytes]) -> Fields:
    r"""In Thrift's compact protocol.

    >>> _struct(io.BytesIO(b"\x15\x05\x29\x18\x02id\x11\x00"))
    {1: -3, 3: [b'id'], 4: True}
    """
    fields, id = {}, 0
    while head := stream.read(1)[0]:
        step, kind = divmod(head, 16)
        id = id + step if step else _value(stream, 4)
        fields[id] = kind == 1 if kind < 3 else _value(stream, kind)
    return fields


def _value(stream: IO[bytes], kind: int) -> Any:
    match kind:
        case 4 | 5 | 6:  # an integer, with its sign in the lowest bit
            number = _varint(stream)
            return (number >> 1) ^ -(number & 1)
        case 12:
            return _struct(stream)
        case 8:
            return stream.read(_varint(stream))
        case 9 | 10:
            count, inner = divmod(stream.read(1)[0], 16)
            return [_value(stream, inner) for _ in range(_varint(stream) if count == 15 else count)]
        case 1 | 2 | 3:
            return stream.read(1)[0]
        case 7:  # a float
            return stream.read(8)[7]
    raise ValueError(kind)


def _varint(stream: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number
