"""Columns that a file does not store: folders such as `country=DE`, and pandas' `RangeIndex`."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from urllib.parse import unquote

import polars as pl

from monitor.sources.files.streams import File
from monitor.sources.records import Documents, Table, needed


def folders(file: File, stored: Iterable[str] = ()) -> dict[str, str | None]:
    """The values that a file's path names, as text. A column of the file's own wins.

    >>> from pathlib import Path
    >>> folders(File("logs/shop=007/city=K%C3%B6ln/day=1/a.csv", Path()), ["Day"])
    {'shop': '007', 'city': 'Köln'}
    """
    steps = (part.partition("=") for part in file.known_as.parent.parts)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, equals, value in steps
        if name and equals and not needed([unquote(name)], stored)
    }


def with_folders(file: File, read: Callable[[], Iterable[Table | Documents]]) -> Iterator[Table | Documents]:
    for batch in read():
        if isinstance(batch, Table):
            named = folders(file, batch.schema or batch.frame.columns)
            yield _widened(batch, named) if named else batch
        elif named := folders(file):
            rows = enumerate(batch.documents)
            yield replace(batch, documents=[{} if row in batch.broken else named | own for row, own in rows])
        else:
            yield batch


def _widened(table: Table, named: dict[str, str | None]) -> Table:
    more = [
        pl.repeat(value, len(table), dtype=pl.String, eager=True)
        .alias(name)
        .scatter(list(table.broken), None)
        for name, value in named.items()
    ]
    return replace(
        table,
        frame=table.frame.hstack(more),
        schema={**(table.schema or table.frame.schema), **dict.fromkeys(named, pl.String())},
        whole=lambda row: table.document(row) | named,
    )


def with_range_index(rows: pl.LazyFrame, total: int, pandas_metadata: str | bytes | None) -> pl.LazyFrame:
    """pandas keeps only the name, start and step of an index that counts evenly."""
    try:
        [index] = json.loads(pandas_metadata or "")["index_columns"]
        name, counted = index["name"], range(index["start"], index["stop"], index["step"])
        # Arrow passes the metadata on to a table that it has filtered or divided, where it is stale.
        if name is None or len(counted) != total or str(name) in rows.collect_schema():
            return rows
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return rows
    return rows.with_row_index(str(name)).with_columns(
        pl.nth(0).cast(pl.Int64) * counted.step + counted.start
    )
