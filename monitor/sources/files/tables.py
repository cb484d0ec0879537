"""Data that comes with types: Parquet files, and pandas, Polars and Arrow tables."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.base import values
from monitor.base.errors import InputError
from monitor.sources.files import implied, pages
from monitor.sources.files.layout import column_names
from monitor.sources.files.streams import File
from monitor.sources.files.wanted import Wanted
from monitor.sources.records import MAX_RECORD_BYTES, TOO_LARGE, Place, Table, needed

BATCH_ROWS = 200_000
BATCH_BYTES = 32 * 2**20

_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_FLOAT32_INSIDE = re.compile(r"[<:,] ?float\b.*\[pyarrow\]$")  # as in list<item: float>[pyarrow]


def read_parquet(file: File, wanted: Wanted, only: range | None = None) -> Iterator[Table]:
    try:
        rows = pl.scan_parquet(file.path, glob=False, hive_partitioning=False)
        total = rows.select(pl.len()).collect().item()
        with file.path.open("rb") as stream:
            rows = implied.with_range_index(rows, total, pl.read_parquet_metadata(stream).get("pandas"))
        for name, value in implied.folders(file, rows.collect_schema()).items():
            rows = rows.with_columns(pl.lit(value, dtype=pl.String).alias(name))
        chosen, columns = _chosen(rows, wanted), pages.columns(file.path)
        read = {name: columns[name] for name in chosen.collect_schema() if name in columns}
        _refuse_too_large(file, read)
        record = _record_reader(rows, columns)
        # Slices keep memory flat. `collect_batches` reads ahead by several row groups, four times as much.
        only = only or range(total or 1)
        for first in only[::BATCH_ROWS]:
            cuts = pages.cuts(read.values(), first, min(first + BATCH_ROWS, only.stop), BATCH_BYTES)
            for start, end in pairwise(cuts):
                frame = chosen.slice(start, end - start).collect()
                file.done = (start + frame.height) / (total or 1)
                # Naming the file also keeps a temporary copy of it for as long as the batch lives.
                yield from _tables(frame, rows.collect_schema(), start, lambda: file.name, record)
    except _UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file.name}: cannot read the file: it is damaged or cut off ({cause}).") from None


def _refuse_too_large(file: File, columns: dict[str, pages.Column]) -> None:
    for name, column in columns.items():
        if column.too_large:
            rows, excess = column.too_large
            raise InputError(
                f"{file.name}, rows {rows.start + 1} to {rows.stop}: the column {name!r} {excess}. "
                "Leave out its longest values, or write the file with smaller row groups."
            )


def _record_reader(rows: pl.LazyFrame, columns: dict[str, pages.Column]) -> Callable[[int], dict[str, Any]]:
    """Gives a row with the columns that nobody asked for too, except those that are past a limit."""
    fits = [name not in columns or not columns[name].too_large for name in rows.collect_schema()]

    @lru_cache(1)
    def read(start: int, end: int) -> pl.DataFrame:
        return rows.select(pl.nth(np.flatnonzero(fits).tolist())).slice(start, end - start).collect()

    def record(row: int) -> dict[str, Any]:
        first = row - row % BATCH_ROWS
        cuts = pages.cuts(columns.values(), first, first + BATCH_ROWS, BATCH_BYTES)
        start, end = next(each for each in pairwise(cuts) if row < each[1])
        cells = read(start, end).slice(row - start, 1)
        return {each.name: each.to_list()[0] for each in cells if _sizes(each)[0] <= MAX_RECORD_BYTES}

    return record


def read_frame(rows: pl.DataFrame | pl.LazyFrame, wanted: Wanted) -> Iterator[Table]:
    chosen, schema, start = _chosen(rows.lazy(), wanted), rows.collect_schema(), 0
    frames: Iterator[pl.DataFrame]
    if isinstance(rows, pl.LazyFrame):
        frames = chosen.collect_batches(chunk_size=BATCH_ROWS)
    else:
        frames = chosen.collect().iter_slices(BATCH_ROWS)
    for frame in frames:
        record = _row_reader(rows.lazy(), start, frame.height)
        yield from _tables(frame, schema, start, lambda: "the table", record)
        start += frame.height
    if not start:
        yield from _tables(chosen.clear().collect(), schema, 0, lambda: "the table", lambda row: {})


def _row_reader(rows: pl.LazyFrame, start: int, count: int) -> Callable[[int], dict[str, Any]]:
    frame = cache(lambda: rows.slice(start, count).collect())
    return lambda row: frame().row(row - start, named=True)


def _chosen(rows: pl.LazyFrame, wanted: Wanted) -> pl.LazyFrame:
    names = rows.collect_schema().names()
    columns = names if wanted.whole else needed(wanted.columns, names) or names[:1]
    # By position, since Polars takes some names for patterns.
    return rows if columns == names else rows.select(pl.nth([names.index(name) for name in columns]))


def _tables(
    frame: pl.DataFrame,
    schema: pl.Schema,
    start: int,
    name: Callable[[], str],
    record: Callable[[int], dict[str, Any]],
) -> Iterator[Table]:
    """Batches of about BATCH_BYTES. In the frame, rows may share one copy of a value; later they do not."""

    def table(part: pl.DataFrame, first: int) -> Table:
        return Table(
            pl.DataFrame({column.name: values.widened(column) for column in part}),
            lambda row: Place(name(), "row", first + row + 1),
            schema=schema,
            whole=None if part.width == len(schema) else lambda row: record(first + row),
        )

    sizes = sum(map(_sizes, frame), np.zeros(frame.height, np.int64))
    too_large = sizes > MAX_RECORD_BYTES
    cuts = np.flatnonzero((np.diff(sizes.cumsum() // BATCH_BYTES) > 0) | too_large[:-1] | too_large[1:]) + 1
    for low, high in pairwise([0, *cuts.tolist(), frame.height]):
        if too_large[low:high].any():
            yield replace(table(frame.clear(1), start + low), broken={0: TOO_LARGE}, originals={0: ""})
        else:
            yield table(frame[low:high], start + low)


def _sizes(column: pl.Series) -> NDArray[np.int64]:
    """Each row's bytes: eight for every value at any depth, and those of its text.

    >>> _sizes(pl.Series([["ab", None], None, [], ["c"]])).tolist()
    [26, 8, 8, 17]
    """
    column = column.alias("")  # Polars takes some names for patterns
    inside = np.zeros(len(column), np.int64)
    match column.dtype:
        case pl.String():
            inside += column.str.len_bytes().fill_null(0).to_numpy()
        case pl.Categorical() | pl.Enum():
            inside += column.cat.len_bytes().fill_null(0).to_numpy()
        case pl.Binary():
            inside += column.bin.size().fill_null(0).to_numpy()
        case pl.Struct():
            return sum(map(_sizes, column.struct.unnest()), inside)
        case pl.Array():
            return _sizes(column.arr.to_list())
        case pl.Map():
            return _sizes(column.map.entries())
        case pl.List(inner=inner):
            lengths = column.list.len().fill_null(0).to_numpy().astype(np.int64)
            if inner.is_numeric():
                return 8 + 8 * lengths
            before = np.append(0, _sizes(column.explode(empty_as_null=False, keep_nulls=False)).cumsum())
            inside += np.diff(before[lengths.cumsum()], prepend=0)
    return 8 + inside


def as_polars(table: Any, wanted: Wanted) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return _from_pandas(table, wanted)
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema"):
        frame, metadata = pl.DataFrame(table), getattr(table.schema, "metadata", None) or {}
        return implied.with_range_index(frame.lazy(), frame.height, metadata.get(b"pandas")).collect()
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
