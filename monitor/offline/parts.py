"""Events in parts that can each be joined alone. Who works through the parts is all that Spark changes."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from monitor.engine.events import Events, no_events
from monitor.engine.settings import EngineSettings
from monitor.offline.spill import Buckets, Sorted
from monitor.tally import Tally

T = TypeVar("T")

Progress = Callable[[str, float], None]  # a stage, and how much of it is done
Tallied = tuple[Iterable[Mapping[str, Tally]], Counter[str]]  # with what the summary needs to know

PLACE = np.dtype([("ts", np.int64), ("tie", np.int64)])  # an event's place in an order


def silently(stage: str, done: float) -> None:
    pass


class Parts(Protocol):
    """There is at least one part, and any may be empty. `work` may run elsewhere, and more than once."""

    def reduce(self, work: Callable[[Events], T], add: Callable[[T, T], T]) -> T:
        """The parts' results, added up in any order."""

    def tally(self, work: Callable[[Events], Tallied], progress: Progress) -> tuple[Sorted, Counter[str]]:
        """The parts' tallies and counts, added up."""

    def in_order(self, work: Callable[[Events], np.ndarray], pick: Callable[[np.ndarray, int], T]) -> list[T]:
        """All the parts' places are sorted. `pick` gets each run of them, and how many came before it."""


class Held:
    """The parts that this process holds."""

    def __init__(self, settings: EngineSettings, joined: bool) -> None:
        self.keys = functools.partial(_keys, settings, joined)
        self._buckets = Buckets(no_events(settings), self.keys, joined)

    def add(self, events: Events) -> None:
        self._buckets.add(events)

    def __iter__(self) -> Iterator[Events]:
        return iter(self._buckets)

    def shown(self, stage: str, progress: Progress) -> Iterator[Events]:
        for done, part in enumerate(self):
            progress(stage, done / len(self._buckets))
            yield part
        progress(stage, 1)

    def reduce(self, work: Callable[[Events], T], add: Callable[[T, T], T]) -> T:
        return functools.reduce(add, map(work, self))

    def tally(self, work: Callable[[Events], Tallied], progress: Progress) -> tuple[Sorted, Counter[str]]:
        total, counts = Sorted(), Counter[str]()
        for tallies, found in map(work, self.shown("joining", progress)):
            counts += found
            for each in tallies:
                total.add(each)
        return total, counts

    def in_order(self, work: Callable[[Events], np.ndarray], pick: Callable[[np.ndarray, int], T]) -> list[T]:
        return [pick(ordered(map(work, self)), 0)]


def ordered(places: Iterable[np.ndarray]) -> np.ndarray:
    every = np.concatenate([np.zeros(0, PLACE), *places])
    return every[np.lexsort((every["tie"], every["ts"]))]


def _keys(settings: EngineSettings, joined: bool, events: Events) -> list[pl.Series]:
    """A hash for each prediction and each label. Events that must meet have the same one."""
    if joined:
        return [each["id"].hash() for each in events]
    by_row = (pl.col("row") // 256).hash()  # a run of rows is never divided, however long they are
    if not (settings.task.samples or settings.paired_with):
        return [each.select(by_row).to_series() for each in events]
    # Pairs meet by their id, and a sample tells equal rows apart by numbering them.
    alike = pl.col(["id"] if settings.paired_with else list(settings.task.outputs))
    by_content = pl.struct(alike).struct.json_encode().hash()
    key = pl.when(pl.all_horizontal(alike.is_not_null())).then(by_content).otherwise(by_row)
    own = events.predictions.select("row", key=key)
    theirs = events.labels.select("row").join(own.unique("row"), "row", "left", maintain_order="left")
    return [own["key"], theirs.select(pl.col("key").fill_null(by_row)).to_series()]
