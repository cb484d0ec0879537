"""The sources, in shares for Spark's tasks to read.

A task opens a path itself. What only Spark can reach, a URL or a DataFrame, comes to it as bytes or Arrow
batches, of which it makes a temporary file. Either way the records come from the readers of one process.
"""

import contextlib
import io
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark import RDD
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, functions

from monitor.base.errors import InputError
from monitor.offline.spark import is_frame
from monitor.sources.files import Wanted, parts_of
from monitor.sources.files.blocks import TOP_BYTES, Lines, blocks, format_of
from monitor.sources.files.paths import is_data, is_url
from monitor.sources.files.streams import File, spooled
from monitor.sources.records import needed

SHARE_BYTES = 128 * 2**20  # at most; less where that leaves cores idle

_LEAST_BYTES = 8 * 2**20
_MOST_FETCHED = 2**31 - 1  # bytes of a file that Spark hands over whole
_ROOM = 2**36  # for the numbers of a file's rows, or a partition's
_ROWS_A_BYTE = 2**12  # more room, in a file that is cut


class Share(NamedTuple):
    source: int
    part: int  # the file or table, counted through all the sources
    first_row: int  # rows are numbered in the order of the input, with gaps
    content: Any  # a File, or a table
    is_cut: bool = False  # whether the part has other shares
    by_spark: bool = False  # whether Spark cut it, and so not between the batches of one process


class Remote(NamedTuple):
    url: str
    size: int


@dataclass
class Plan:
    """The shares of the parts that were added. Those in `whole` are not cut."""

    spark: SparkSession
    size: int  # of a share, in bytes
    whole: Collection[int]
    _rows: int = 0
    _direct: list[Share] = field(default_factory=list)
    _bytes: int = 0  # of those
    _fetched: dict[str, list[Share]] = field(default_factory=dict)
    _cut: list["RDD[Share]"] = field(default_factory=list)

    def add(self, source: int, number: int, part: Any, wanted: Wanted) -> None:
        share, may_cut = Share(source, number, self._rows, part), number not in self.whole
        self._rows += _ROOM + size_of(part) * _ROWS_A_BYTE
        if isinstance(part, Remote):
            self._add_remote(share, part, wanted, may_cut and part.size >= 2 * self.size)
        elif is_frame(part):
            self._add_frame(share, part, wanted, may_cut)
        elif isinstance(part, Path):
            file = File(str(part), part.absolute())
            found = blocks(file, wanted, self.size) if may_cut else [file]
            room = (self._rows - share.first_row) // len(found)
            self._bytes += size_of(part)
            self._direct += [
                share._replace(first_row=share.first_row + index * room, content=each, is_cut=len(found) > 1)
                for index, each in enumerate(found)
            ]
        else:
            self._direct.append(share)

    def shares(self) -> Iterator["RDD[Share]"]:
        yield from self._cut
        if self._direct:
            context = self.spark.sparkContext
            tasks = max(-(-self._bytes // self.size), context.defaultParallelism)
            yield context.parallelize(self._direct, min(tasks, len(self._direct)))
        if known := self._fetched:
            files = self.spark.read.format("binaryFile").load(list(map(_literal, known)))
            yield files.select("path", "content").rdd.flatMap(
                lambda row: (
                    each._replace(content=spooled(row[0], io.BytesIO(row[1]))) for each in known[row[0]]
                )
            )

    def _add_frame(self, share: Share, frame: DataFrame, wanted: Wanted, may_cut: bool) -> None:
        batches = _batches(frame, wanted, functions.spark_partition_id() if may_cut else functions.lit(0))
        self._rows += batches.getNumPartitions() * _ROOM
        copy = partial(_as_parquet, "the table", frame.columns)
        share = share._replace(is_cut=may_cut and batches.getNumPartitions() > 1)
        self._cut.append(_copied(batches if may_cut else batches.coalesce(1), share, _ROOM, copy))

    def _add_remote(self, share: Share, file: Remote, wanted: Wanted, may_cut: bool) -> None:
        format = format_of(file.url, self._top(file.url), wanted) if may_cut else None
        offset, cut = functions.col("_metadata.file_block_start"), share._replace(is_cut=True)
        if format == "parquet":
            with contextlib.suppress(AnalysisException, Py4JJavaError):  # it has a type that Spark lacks
                frame = self.spark.read.parquet(_literal(file.url))
                copy = partial(_as_parquet, file.url, frame.columns)
                return self._cut.append(_copied(_batches(frame, wanted, offset), cut, _ROWS_A_BYTE, copy))
        elif format:
            is_last = offset + functions.col("_metadata.file_block_length") >= file.size
            lines = self.spark.read.text(_literal(file.url))
            lines = lines.select(
                lines["value"].cast("binary"), is_last.alias("is_last"), offset.alias("offset")
            )
            batches = _batches(lines, Wanted(paths=frozenset({"value", "is_last"})), lines["offset"])
            return self._cut.append(_copied(batches, cut, _ROWS_A_BYTE, partial(_as_lines, file.url, format)))
        if file.size > _MOST_FETCHED:
            raise InputError(
                f"{file.url}: the file has to be read whole, and Spark hands over at most 2 GiB at once. "
                "Save it as several files, or name it by a path that every worker has."
            )
        return self._fetched.setdefault(file.url, []).append(share)

    def _top(self, url: str) -> bytes:
        context: Any = self.spark.sparkContext
        path = context._jvm.org.apache.hadoop.fs.Path(url)
        with contextlib.closing(path.getFileSystem(context._jsc.hadoopConfiguration()).open(path)) as stream:
            return bytes(stream.readNBytes(TOP_BYTES))


def parts_in(spark: SparkSession, given: Any) -> list[Any]:
    """A source's paths, remote files and tables, in order."""
    found: list[Any] = []
    for part in parts_of(given):
        if is_url(part):
            found += _listed(spark, part)
        elif isinstance(part, str) or (isinstance(part, Path) and not part.is_file()):
            raise InputError(f"{part}: Spark's workers cannot read a pipe. Save it to a file first.")
        elif is_frame(part) and part.isStreaming:
            raise InputError("a streaming DataFrame has no end to evaluate. Read its source with spark.read.")
        else:
            found.append(part)
    return found


def size_of(part: Any) -> int:
    return part.size if isinstance(part, Remote) else part.stat().st_size if isinstance(part, Path) else 0


def share_size(spark: SparkSession, total: int) -> int:
    return min(max(total // (2 * spark.sparkContext.defaultParallelism), _LEAST_BYTES), SHARE_BYTES)


def _listed(spark: SparkSession, url: str) -> list[Remote]:
    try:
        files = spark.read.format("binaryFile").option("recursiveFileLookup", "true").load(url)
    except AnalysisException:
        raise InputError(f"{url}: no such file.") from None
    found = sorted(
        map(Remote._make, files.select("path", "length").collect()), key=lambda each: _steps(each.url)
    )
    # What was not named, but found in a folder, must look like data.
    found = [each for each in found if len(_steps(each.url)) <= len(_steps(url)) or is_data(Path(each.url))]
    if not found:
        raise InputError(f"{url}: there is no data file there.")
    return found


def _steps(url: str) -> list[str]:
    return [each for each in url.split("/") if each]


def _literal(url: str) -> str:
    """Spark takes every path for a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", url)


def _batches(frame: DataFrame, wanted: Wanted, position: Any) -> "RDD[Any]":
    """The wanted columns as Arrow streams, each with the position of the share that it belongs to."""
    names = list(dict.fromkeys(needed(wanted.columns, frame.columns) or frame.columns[:1]))
    if twice := [name for name in names if frame.columns.count(name) > 1]:
        raise InputError(f"the table: two columns are called {twice[0]!r}. Rename one of them.")

    def packed(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for each in batch[0].unique():
                rows = batch.filter(pc.equal(batch[0], each)).remove_column(0).rename_columns(names)
                with pa.ipc.new_stream(data := io.BytesIO(), rows.schema) as stream:
                    stream.write_batch(rows)
                yield pa.record_batch({"position": [each.as_py()], "data": [data.getvalue()]})

    # By number, since Spark takes a dot in a name for a path, and no heed of case.
    numbered = frame.select(position.cast("long"), "*").toDF(
        *(f"c{n}" for n in range(len(frame.columns) + 1))
    )
    chosen = numbered.select("c0", *(f"c{frame.columns.index(name) + 1}" for name in names))
    return chosen.mapInArrow(packed, "position long, data binary").rdd


def _copied(
    batches: "RDD[Any]", share: Share, room: int, copy: Callable[[int, Iterator[pa.Table]], File]
) -> "RDD[Share]":
    share = share._replace(content=None, by_spark=share.is_cut)

    def shares(rows: Iterable[Any]) -> Iterator[Share]:
        for position, found in groupby(rows, lambda row: row[0]):
            file = copy(position, (pa.ipc.open_stream(row[1]).read_all() for row in found))
            yield share._replace(first_row=share.first_row + position * room, content=file)

    return batches.mapPartitions(shares)


def _as_parquet(name: str, columns: list[str], position: int, tables: Iterator[pa.Table]) -> File:
    """The columns that are not wanted stay as names, to be suggested for one that is missing."""

    def widened(table: pa.Table) -> pa.Table:
        own = dict(zip(table.column_names, table.columns, strict=True))
        return pa.table({each: own[each] if each in own else pa.nulls(len(table)) for each in columns})

    copy, first = tempfile.NamedTemporaryFile(prefix="monitor-"), widened(next(tables))  # noqa: SIM115
    with pq.ParquetWriter(copy.name, first.schema, compression="none", use_dictionary=False) as writer:
        for table in chain([first], map(widened, tables)):
            writer.write_table(table)
    return File(name, Path(copy.name), copy)


def _as_lines(name: str, format: Any, position: int, tables: Iterator[pa.Table]) -> File:
    copy = tempfile.NamedTemporaryFile(prefix="monitor-")  # noqa: SIM115
    for table in tables:
        copy.write(b"\n".join([*pl.Series(table["value"]).to_list(), b""]))
    copy.flush()
    is_last = table["is_last"][0].as_py()
    return Lines(name, Path(copy.name), copy, is_last=is_last, format=format, is_first=not position)
