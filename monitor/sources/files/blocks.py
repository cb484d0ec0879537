"""A large file in blocks that can be read apart.

A block is read as if it were a file of its own. That gives the file's records if every block can be read,
and all of them settle on the same `ways`. If not, the file must be read whole.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import IO, Any, Literal

import polars as pl

from monitor.base.errors import InputError
from monitor.sources.files import tables, text
from monitor.sources.files.delimited import Dialect, read_delimited, sniff
from monitor.sources.files.documents import is_json, is_spread, read_lines
from monitor.sources.files.implied import with_folders
from monitor.sources.files.paths import format_suffix
from monitor.sources.files.spelling import Spelling
from monitor.sources.files.streams import File, spooled
from monitor.sources.files.wanted import Wanted

TOP_BYTES = 2**20  # enough to tell a file's format and header by

Format = Literal["parquet", "jsonl"] | Dialect

_BOM = b"\xef\xbb\xbf"


def format_of(name: str, top: bytes, wanted: Wanted) -> Format | None:
    """None for a file that is only read from its start: packed, a workbook, a JSON array, or not UTF-8."""
    if top.startswith(b"PAR1"):
        return "parquet"
    top = top[: max(top.rfind(b"\n"), top.rfind(b"\r")) + 1]
    if wanted.encoding not in (None, "utf-8"):
        return None
    if b"\0" in top or len(top.decode(errors="ignore").encode()) < len(top):
        return None
    try:
        opening = text.opening(file := spooled(name, io.BytesIO(top)))
        if is_json(opening) or format_suffix(file.known_as) in (".jsonl", ".ndjson", ".json"):
            return None if is_spread(opening) else "jsonl"
        return sniff(file, wanted)
    except InputError:  # reading it whole will say what is wrong
        return None


@dataclass(kw_only=True)
class Rows(File):
    """Some rows of a Parquet file. Their places are the file's."""

    rows: range

    def spelling(self, wanted: Wanted) -> Spelling:
        return Spelling(partial(tables.read_parquet, self, wanted, self.rows), wanted)


@dataclass(kw_only=True)
class Lines(File):
    """The lines of a text file that end from `start` to before `end`. Their places count from the first."""

    format: Literal["jsonl"] | Dialect
    is_first: bool
    start: int = 0
    end: int | None = None

    def spelling(self, wanted: Wanted) -> Spelling:
        self.encoding = wanted.encoding
        if self.format == "jsonl":
            return Spelling(partial(with_folders, self, partial(read_lines, self)), wanted)
        dialect = self.format if self.is_first else replace(self.format, skip=0)
        read = partial(read_delimited, self, dialect, wanted)
        return Spelling(partial(with_folders, self, read), wanted, dialect.separator == ";")

    def head(self) -> bytes:
        return super().head() if self.is_first else b""

    def count(self) -> int:
        return sum(chunk.count(b"\n") for chunk in text.chunks(self, text.CHUNK_BYTES))

    @contextmanager
    def open(self) -> Iterator[tuple[Any, Callable[[], float]]]:
        with super().open() as (stream, done):
            start = self._line_start(stream, self.start)
            end = self.path.stat().st_size if self.end is None else self._line_start(stream, self.end)
            stream.seek(start)
            yield _Window(stream, self.start, end), done

    def _line_start(self, stream: IO[bytes], offset: int) -> int:
        if not offset:
            return 0
        stream.seek(low := max(offset - text.CHUNK_BYTES, 0))
        before = stream.read(offset - low)
        if not (found := max(before.rfind(b"\n"), before.rfind(b"\r")) + 1):
            raise InputError(f"{self.name}: a line is too long to cut the file there.")
        return low + found + (before.endswith(b"\r") and stream.read(1) == b"\n")


@dataclass
class _Window:
    """Its reads end where those of the whole file do, one of which ends at `start`."""

    stream: IO[bytes]
    start: int
    end: int

    def read(self, size: int) -> bytes:
        at = self.stream.tell()
        size = (self.start - at - 1) % size + 1 if self.start else size
        return self.stream.read(min(size, self.end - at))


def blocks(file: File, wanted: Wanted, size: int) -> list[File]:
    """Stretches of about `size` bytes, or the file alone. They are read in the batches that the file is."""
    try:
        total = file.path.stat().st_size
        if total < 2 * size:
            return [file]
        with file.path.open("rb") as stream:
            top = stream.read(TOP_BYTES)
        if (format := format_of(file.name, top, wanted)) is None:
            return [file]
        if format == "parquet":
            rows = pl.scan_parquet(file.path, glob=False).select(pl.len()).collect().item()
            cuts = _cuts(0, rows, rows * size // total, tables.BATCH_ROWS)
            found: list[File] = [Rows(file.name, file.path, rows=range(*each)) for each in cuts]
        else:
            cuts = _cuts(len(_BOM) * top.startswith(_BOM), total, size, text.CHUNK_BYTES)
            lines = partial(Lines, file.name, file.path, format=format)
            found = [lines(is_first=not a, is_last=False, start=a, end=b) for a, b in cuts[:-1]]
            found.append(lines(is_first=False, start=cuts[-1][0]))
    except (OSError, pl.exceptions.PolarsError):
        return [file]
    return found if len(found) > 1 else [file]


def _cuts(origin: int, total: int, size: int, batch: int) -> list[tuple[int, int]]:
    """Whole batches from the origin. A last block that would be less than one joins the one before.

    >>> _cuts(0, 95, 25, 10)
    [(0, 30), (30, 60), (60, 95)]
    """
    step = max(-(-size // batch), 1) * batch
    return list(pairwise([0, *range(origin + step, total - batch + 1, step), total]))
