"""Data that comes with types: Parquet and Arrow files, and pandas, Polars and Arrow tables."""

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


def read_columnar(file: File, wanted: Wanted) -> Iterator[Table]:
    """A Parquet or Arrow file. Folders such as `country=DE` above it are columns too, as Spark writes them."""
    try:
        if file.head().startswith(b"PAR1"):
            rows = pl.scan_parquet(file.path, glob=False, hive_partitioning=False)
        else:
            rows = pl.scan_ipc(file.path, glob=False, hive_partitioning=False)
        stored = rows.collect_schema()
        for name, _, value in (part.partition("=") for part in file.path.parent.parts if "=" in part):
            if name not in stored:
                constant = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                rows = rows.with_columns(pl.lit(constant, dtype=pl.String).alias(name))
        total, start = rows.select(pl.len()).collect().item(), 0
        # Each batch's `locate` holds on to the file, so that a temporary copy lasts as long as they do.
        for table in _batches(rows, wanted, lambda row: f"{file.name}, row {row + 1}"):
            start += len(table)
            file.done = start / max(total, 1)
            yield table
    except _UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file.name}: cannot read the file: it is damaged or cut off ({cause}).") from None


def read_frame(frame: pl.DataFrame | pl.LazyFrame, wanted: Wanted) -> Iterator[Table]:
    return _batches(frame, wanted, lambda row: f"the table, row {row + 1}")


def _batches(
    rows: pl.DataFrame | pl.LazyFrame, wanted: Wanted, locate: Callable[[int], str]
) -> Iterator[Table]:
    schema = rows.collect_schema()
    names = schema.names()
    columns = names if wanted.whole else needed(wanted.columns, names) or names[:1]

    def batch(frame: pl.DataFrame, start: int) -> Table:
        whole = cache(lambda: rows.slice(start, frame.height).lazy().collect())
        return Table(
            frame,
            lambda row: locate(start + row),
            schema=schema,
            whole=None if frame.width == len(names) else lambda row: whole().row(row, named=True),
        )

    chosen = (
        rows.select(pl.nth([names.index(name) for name in columns])) if len(columns) < len(names) else rows
    )
    start = 0
    for frame in (
        chosen.iter_slices(BATCH_ROWS)
        if isinstance(chosen, pl.DataFrame)
        else chosen.collect_batches(chunk_size=BATCH_ROWS)
    ):
        yield batch(frame, start)
        start += frame.height
    if not start:
        yield batch(pl.DataFrame(schema=chosen.collect_schema()), 0)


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
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return values.series(
        [None if absent else cell if type(cell) is str else _plain(cell) for cell, absent in cells]
    )


def _plain(cell: Any) -> Any:
    """NumPy's arrays and scalars, tuples and sets, at any depth, as JSON would give them."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, dict):
        return {str(key): _plain(value) for key, value in cell.items()}
    return [_plain(each) for each in cell] if isinstance(cell, list | tuple | set | frozenset) else cell
