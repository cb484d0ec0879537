"""Paths, globs and folders as a list of files."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from monitor.base.errors import InputError

_PACKED = {".gz", ".zst", ".zstd", ".bz2", ".xz", ".zip"}
_DATA = {".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".pq", ".xlsx"}


def paths_of(source: Any) -> list[Path]:
    """The files that a source names, in order. A table, a URL or standard input names none."""
    if isinstance(source, list | tuple):
        return [path for each in source for path in paths_of(each)]
    if not isinstance(source, str | os.PathLike) or os.fspath(source) == "-" or is_url(source):
        return []
    name = os.path.expanduser(os.fspath(source))
    # A file called `scores[1].csv` is not a pattern.
    if os.path.exists(name):
        return _in_folder(Path(name)) if os.path.isdir(name) else [Path(name)]
    matches = [Path(each) for each in sorted(glob.glob(name, recursive=True))]
    found = [
        path
        for match in matches
        if not match.name.startswith(("_SUCCESS", "~$"))
        for path in (_data_files(match) if match.is_dir() else [match])
    ]
    if not found:
        raise InputError(f"{source}: no such file.")
    return list(dict.fromkeys(found))


def is_url(source: Any) -> bool:
    return isinstance(source, str) and bool(re.match(r"[a-z][a-z0-9+.-]+://|(file|dbfs|hdfs):/", source))


def is_data(path: Path) -> bool:
    return format_suffix(path) in _DATA or (path.name.startswith("part-") and not format_suffix(path))


def format_suffix(path: Path) -> str:
    """
    >>> format_suffix(Path("scores.CSV.gz"))
    '.csv'
    """
    return (Path(path.stem) if path.suffix.lower() in _PACKED else path).suffix.lower()


def _in_folder(folder: Path) -> list[Path]:
    if not (found := _data_files(folder)):
        raise InputError(f"{folder}: the folder holds no file that ends in {', '.join(sorted(_DATA))}.")
    return found


def _data_files(folder: Path) -> list[Path]:
    # Spark's `_SUCCESS` and `_temporary`, Excel's `~$` locks and hidden files hold no records.
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
        and path.is_file()
        and is_data(path)
    ]
