"""Files and data frames as batches of records."""

import contextlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from monitor.base.errors import InputError
from monitor.sources.files import text
from monitor.sources.files.delimited import read_delimited, sniff
from monitor.sources.files.documents import is_json, read_json
from monitor.sources.files.implied import with_folders
from monitor.sources.files.paths import format_suffix, is_url, paths_of
from monitor.sources.files.spelling import Spelling
from monitor.sources.files.streams import File, file_at, spooled
from monitor.sources.files.tables import as_polars, read_frame, read_parquet
from monitor.sources.files.wanted import Wanted
from monitor.sources.records import Records
from monitor.sources.rows import whole_records

__all__ = ["Wanted", "parts_of", "paths_of", "read_files", "rereadable", "spelling_of"]

_PARQUET = b"PAR1"
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

log = logging.getLogger("monitor")


def read_files(
    source: Any, wanted: Wanted, progress: Callable[[float], None] | None = None
) -> Generator[Records]:
    """The records of a path, glob, folder, `-` or table, or of a list of those, in order."""
    parts = parts_of(source)
    sizes = [max(os.path.getsize(part), 1) if isinstance(part, os.PathLike) else 1 for part in parts]
    before, total, shown = 0, sum(sizes), 0.0
    for part, size in zip(parts, sizes, strict=True):
        for records, share in _read(part, wanted):
            yield records
            if progress:
                progress(shown := max(shown, (before + share * size) / total))
        before += size
    if progress:
        progress(1.0)


def rereadable(source: Any, copies: contextlib.ExitStack) -> Any:
    """Standard input or a pipe as a temporary file. Anything else can be read twice as it is."""
    if not isinstance(source, str | os.PathLike) or not (source == "-" or Path(source).is_fifo()):
        return source
    name = "standard input" if source == "-" else Path(source).name
    copy = Path(copies.enter_context(tempfile.TemporaryDirectory()), name)
    with (
        contextlib.nullcontext(_piped()) if source == "-" else open(source, "rb") as given,
        copy.open("wb") as file,
    ):
        shutil.copyfileobj(given, file)
    return str(copy)


def parts_of(source: Any) -> list[Any]:
    if isinstance(source, list | tuple):
        return [part for each in source for part in parts_of(each)]
    if isinstance(source, str | os.PathLike):
        return paths_of(source) or [os.fspath(source)]
    return [source]


def _read(part: Any, wanted: Wanted) -> Iterator[tuple[Records, float]]:
    """Each batch, with the share of the part that has been read."""
    if is_url(part):
        raise InputError(f"{part}: only --spark reads a URL. Without it, name a file on this machine.")
    if isinstance(part, str | os.PathLike):
        file = spooled("standard input", _piped()) if isinstance(part, str) else file_at(Path(part))
        for batch in spelling_of(file, wanted):
            yield batch, file.done
        if file.warning:
            log.warning(file.warning)
    else:
        frame, rows = as_polars(part, wanted), 0
        for batch in Spelling(partial(read_frame, frame, wanted), wanted):
            rows += len(whole_records(batch)[0])
            yield batch, rows / frame.height if isinstance(frame, pl.DataFrame) and rows else 0.0


def spelling_of(file: File, wanted: Wanted) -> Spelling:
    """A file's format is told by its content, so that a wrong name or none does no harm."""
    if file.head().startswith((_PARQUET, *_WORKBOOK)):
        file.unpack()
    if file.head().startswith(_PARQUET):
        return Spelling(partial(read_parquet, file, wanted), wanted)
    if file.head().startswith(_WORKBOOK):
        from monitor.sources.files.workbook import read_workbook

        tables = list(read_workbook(file, wanted))
        return Spelling(partial(with_folders, file, lambda: tables), wanted)
    file.encoding = wanted.encoding
    opening = text.opening(file)
    if is_json(opening) or format_suffix(file.known_as) in (".jsonl", ".ndjson", ".json"):
        return Spelling(partial(with_folders, file, partial(read_json, file, opening, wanted)), wanted)
    dialect = sniff(file, wanted)
    read = partial(read_delimited, file, dialect, wanted)
    return Spelling(partial(with_folders, file, read), wanted, dialect.separator == ";")


def _piped() -> BinaryIO:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("-: nothing is piped to standard input. Name a file, or pipe one in.")
    return sys.stdin.buffer
