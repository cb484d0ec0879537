"""Files and data frames as batches of records."""

import glob
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from monitor.errors import InputError
from monitor.sources.records import Records, Table, decode_json


@dataclass(frozen=True)
class Wanted:
    paths: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    times: frozenset[str] = frozenset()
    decimal: str | None = None
    time_format: str | None = None
    whole: bool = False


def paths_of(source: Any) -> list[Path]:
    if isinstance(source, list | tuple):
        return [path for each in source for path in paths_of(each)]
    if not isinstance(source, str | os.PathLike):
        return []
    if not (found := sorted(glob.glob(os.fspath(source)))):
        raise InputError(f"{source}: no such file.")
    return [Path(each) for each in found]


def read_files(
    source: Any, wanted: Wanted, progress: Callable[[float], None] | None = None
) -> Iterator[Records]:
    if isinstance(source, pl.DataFrame):
        yield Table(source, lambda row: f"the table, row {row + 1}")
    for path in paths_of(source):
        yield _read(path)


def _read(path: Path) -> Records:
    if path.suffix == ".parquet":
        return Table(pl.read_parquet(path), lambda row: f"{path}, row {row + 1}")
    if path.suffix == ".jsonl":
        return decode_json(path.read_bytes().splitlines(), lambda row: f"{path}, line {row + 1}")
    frame = pl.read_csv(path, infer_schema=False).fill_null("")
    return Table(frame, lambda row: f"{path}, line {row + 2}")
