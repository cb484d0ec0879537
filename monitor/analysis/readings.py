"""Readings: the one long table that every output shows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.tally.arrays import spread

ALL = "all"  # the dimension and segment of the whole population, and the window of the reference
CHECK_FAILING = "check_failing"

_TIME = pl.Datetime("us", "UTC")
COLUMNS = pl.Schema(
    [
        ("at", _TIME),
        *((name, pl.String) for name in ("model", "view", "window")),
        *((name, _TIME) for name in ("start", "end")),
        *((name, pl.String) for name in ("dimension", "segment", "metric", "class", "predicted_class")),
        *((name, pl.Float64) for name in ("value", "lower", "upper")),
        ("reason", pl.String),
    ]
)


class Row(NamedTuple):
    dimension: str
    segment: str
    metric: str
    class_: str | None  # for a check, its name
    predicted_class: str | None
    value: float | None
    lower: float | None
    upper: float | None
    reason: str | None


class Block(NamedTuple):
    """Rows that share a span. A view of a window has several: its metrics, its drift, its feeds, its checks.

    Rows that have not changed since the last snapshot are the same tuple, so outputs can cache by identity.
    """

    view: str
    window: str
    start: int | None
    end: int | None
    rows: tuple[Row, ...]


class Snapshot(NamedTuple):
    """A model's readings at one time."""

    at: int | None
    model: str
    blocks: tuple[Block, ...]
    ends: dict[tuple[str, str], int]  # by view and window, empty windows too
    warnings: tuple[str, ...] = ()  # what looks wrong with the set-up
    damaged: Mapping[tuple[str, str], str] = {}  # by view and window: why it may have lost events

    def rows(self, view: str, window: str) -> Iterator[Row]:
        for block in self.blocks:
            if (block.view, block.window) == (view, window):
                yield from block.rows


def table(snapshots: Iterable[Snapshot]) -> pl.DataFrame:
    heads, spans = [], []
    rows: list[Row] = []
    seen: dict[int, tuple[int, tuple[Row, ...]]] = {}  # holding the tuple keeps its id from being reused
    for snapshot in snapshots:
        for block in snapshot.blocks:
            if id(block.rows) not in seen:
                seen[id(block.rows)] = len(rows), block.rows
                rows += block.rows
            first, _ = seen[id(block.rows)]
            heads.append((snapshot.at, snapshot.model, *block[:4]))
            spans.append((first, first + len(block.rows)))
    if not rows:
        return pl.DataFrame(schema=COLUMNS)
    names, (head, row) = COLUMNS.names(), spread(*np.array(spans).T)
    return _frame(heads, names[:6])[head].hstack(_frame(rows, names[6:])[row])


def _frame(rows: Iterable[tuple[object, ...]], names: list[str]) -> pl.DataFrame:
    columns = zip(names, zip(*rows, strict=True), strict=True)
    return pl.DataFrame([pl.Series(name, column, dtype=COLUMNS[name]) for name, column in columns])
