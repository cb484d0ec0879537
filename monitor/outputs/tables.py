"""Readings as files for programs. A file is written whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from monitor.analysis import readings
from monitor.analysis.readings import Snapshot
from monitor.base.errors import InputError, RunError

SUFFIXES = (".jsonl", ".csv", ".parquet")

_ROWS_AT_ONCE = 500_000
_AS_TEXT = pl.col(pl.Datetime("us", "UTC")).dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ")


def json_array(table: pl.DataFrame) -> bytes:
    return table.with_columns(_AS_TEXT).write_json().encode()


@contextlib.contextmanager
def collected(snapshots: Iterable[Snapshot]) -> Iterator[pl.LazyFrame]:
    """The snapshots' table. A long one waits on disk."""
    with tempfile.TemporaryDirectory() as folder:
        waiting: list[Snapshot] = []
        files: list[Path] = []
        rows = 0
        for snapshot in snapshots:
            waiting.append(snapshot)
            rows += sum(len(block.rows) for block in snapshot.blocks)
            if rows > _ROWS_AT_ONCE:
                files.append(Path(folder, f"{len(files)}.parquet"))
                with writing(Path(folder)):
                    readings.table(waiting).write_parquet(files[-1], compression="lz4")
                waiting, rows = [], 0
        yield pl.concat([*map(pl.scan_parquet, files), readings.table(waiting).lazy()])


def write(table: pl.LazyFrame, path: Path) -> None:
    with replacing(path) as file:
        match path.suffix.lower():
            case ".parquet":
                table.sink_parquet(file)
            case ".csv":
                table.with_columns(_inert(pl.col(pl.String))).with_columns(_AS_TEXT).sink_csv(file)
            case _:
                table.with_columns(_AS_TEXT).sink_ndjson(file)


def _inert(text: pl.Expr) -> pl.Expr:
    """A spreadsheet would run text that starts like a formula. A plain number is safe as it is."""
    number = text.str.contains(r"^[+-]?\d+(\.\d+)?$")
    return pl.when(number).then(text).otherwise(text.str.replace(r"^(\s*[=+\-@]|[\t\r])", "'${1}"))


def check_table(path: Path, flag: str, inputs: Iterable[Path]) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{flag}: {path} must end in one of {', '.join(SUFFIXES)}.")
    check_target(path, flag, inputs)


def check_target(path: Path, flag: str, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    if path.is_dir():
        raise InputError(f"{flag}: {path} is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"{flag}: there is no folder {path.parent}.")
    for each in inputs:
        if path.resolve() == each.resolve() or (path.exists() and each.exists() and path.samefile(each)):
            raise InputError(f"{flag}: {path} is also an input, or another output. Choose another name.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is complete."""
    target = path.resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.getpid()}.tmp")
    try:
        with writing(path):
            yield draft
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.ComputeError) as error:
        raise RunError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None
