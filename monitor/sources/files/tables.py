"""Data that comes with types: Parquet files, and pandas, Polars and Arrow tables."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from monitor import values
from monitor.errors import InputError
from monitor.sources.files.layout import column_names
from monitor.sources.files.streams import File
from monitor.sources.files.wanted import Wanted
from monitor.sources.records import Table, needed

BATCH_ROWS = 200_000

_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_FLOAT32_INSIDE = re.compile(r"[<:,] ?float\b.*\[pyarrow\]$")  # as in list<item: float>[pyarrow]


def read_parquet(file: File, wanted: Wanted, only: range | None = None) -> Iterator[Table]:
    """Folders above the file such as Spark's `country=DE` are columns too."""
    try:
        rows = pl.scan_parquet(file.path, glob=False, hive_partitioning=False)
        stored = rows.collect_schema()
        for name, _, value in (part.partition("=") for part in file.known_as.parent.parts if "=" in part):
            if name not in stored:
                constant = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                rows = rows.with_columns(pl.lit(constant, dtype=pl.String).alias(name))
        total = rows.select(pl.len()).collect().item()
        chosen = _chosen(rows, wanted)
        # Slices keep memory flat. `collect_batches` reads ahead by several row groups, four times as much.
        only = only or range(total or 1)
        for start in only[::BATCH_ROWS]:
            frame = chosen.slice(start, min(BATCH_ROWS, only.stop - start)).collect()
            file.done = (start + frame.height) / (total or 1)
            # Naming the file also keeps a temporary copy of it for as long as the batch lives.
            yield _table(frame, rows, start, lambda: file.name)
    except _UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file.name}: cannot read the file: it is damaged or cut off ({cause}).") from None


def read_frame(rows: pl.DataFrame | pl.LazyFrame, wanted: Wanted) -> Iterator[Table]:
    chosen, start = _chosen(rows.lazy(), wanted), 0
    frames: Iterator[pl.DataFrame]
    if isinstance(rows, pl.LazyFrame):
        frames = chosen.collect_batches(chunk_size=BATCH_ROWS)
    else:
        frames = chosen.collect().iter_slices(BATCH_ROWS)
    for frame in frames:
        yield _table(frame, rows.lazy(), start, lambda: "the table")
        start += frame.height
    if not start:
        yield _table(chosen.clear().collect(), rows.lazy(), 0, lambda: "the table")


def _chosen(rows: pl.LazyFrame, wanted: Wanted) -> pl.LazyFrame:
    names = rows.collect_schema().names()
    columns = names if wanted.whole else needed(wanted.columns, names) or names[:1]
    # By position, since Polars takes some names for patterns.
    return rows if columns == names else rows.select(pl.nth([names.index(name) for name in columns]))


def _table(frame: pl.DataFrame, rows: pl.LazyFrame, start: int, name: Callable[[], str]) -> Table:
    schema = rows.collect_schema()
    frame = pl.DataFrame({column.name: values.widened(column) for column in frame})
    whole = cache(lambda: frame if frame.width == len(schema) else rows.slice(start, frame.height).collect())
    return Table(
        frame,
        lambda row: f"{name()}, row {start + row + 1}",
        schema=schema,
        whole=lambda row: whole().row(row, named=True),
    )


def as_polars(table: Any, wanted: Wanted) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return _from_pandas(table, wanted)
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema"):
        return pl.DataFrame(table)
    raise InputError(
        f"Cannot read a {type(table).__name__}. Give a path, or a pandas, Polars or Arrow table."
    )


def _from_pandas(frame: Any, wanted: Wanted) -> pl.DataFrame:
    """Polars' own conversion needs pyarrow, and refuses a column of mixed types."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    names = column_names([str(name) for name in frame.columns], wanted, "the table")
    return pl.DataFrame({name: _from_pandas_column(frame.iloc[:, index]) for index, name in enumerate(names)})


def _from_pandas_column(column: Any) -> pl.Series:
    if getattr(column.dtype, "tz", None) is not None:
        return _from_pandas_column(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return pl.Series(column.to_numpy().astype("datetime64[us]"))
    if _FLOAT32_INSIDE.search(str(column.dtype)):
        return pl.Series(column.array.__arrow_array__())
    is_number = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    if is_number or column.iloc[:0].to_numpy().dtype == np.float32:  # `tolist` would add digits to those
        return pl.Series(column.to_numpy(), nan_to_null=True)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return values.series(
        [None if absent else cell if type(cell) is str else values.plain(cell) for cell, absent in cells]
    )
