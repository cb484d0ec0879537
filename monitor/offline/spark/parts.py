"""The parts that Spark's shuffle holds. Each job gets them from there, and not from the files again."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import polars as pl
from pyspark import RDD
from pyspark.sql import SparkSession

from monitor.engine.events import Events, no_events
from monitor.engine.settings import EngineSettings
from monitor.offline import spill
from monitor.offline.parts import Held, Progress, T, Tallied, ordered
from monitor.offline.spark.session import followed
from monitor.tally import Tally, merge

Packet = tuple[int, bytes]  # 0 for predictions or 1 for labels, and an Arrow stream of them

_KEYS_TOGETHER = 64  # pieces or steps, whose tallies are added up as one
_MOST_SUMS = 16  # tasks that add them up. The driver fetches from one at a time.
_SAMPLED = 64  # places of each part, to cut an order into even runs


def packets(held: Held, partitions: int) -> Iterator[tuple[int, Packet]]:
    for part in held:
        for side, (frame, keys) in enumerate(zip(part, held.keys(part), strict=True)):
            # The low bits are left for the task that gets them, which may have to spill.
            for partition, rows in spill.divided(frame, keys // 2**32 % partitions):
                yield partition, (side, spill.packed(rows))


def unpacked(settings: EngineSettings, joined: bool) -> Callable[[Iterable[Packet]], Iterator[Events]]:
    def parts(arrived: Iterable[Packet]) -> Iterator[Events]:
        held, nothing = Held(settings, joined), no_events(settings)
        for side, data in arrived:
            held.add(nothing._replace(**{Events._fields[side]: pl.read_ipc_stream(data)}))
        return iter(held)

    return parts


@dataclass
class Shuffled:
    spark: SparkSession
    parts: "RDD[Events]"

    def reduce(self, work: Callable[[Events], T], add: Callable[[T, T], T]) -> T:
        total: T = self.parts.map(work).treeReduce(add)
        return total

    def tally(
        self, work: Callable[[Events], Tallied], progress: Progress
    ) -> tuple[spill.Sorted, Counter[str]]:
        def terms(part: Events) -> Iterator[tuple[tuple[str, int], Any]]:
            tallies, counts = work(part)
            yield ("", 0), counts
            for name, tally in (item for each in tallies for item in each.items()):
                for group in {key // _KEYS_TOGETHER for key in tally.leading()}:
                    yield (name, group), tally.between(group * _KEYS_TOGETHER, (group + 1) * _KEYS_TOGETHER)

        def add(first: Any, second: Any) -> Any:
            return merge([first, second]) if isinstance(first, Tally) else first + second

        sums = self.parts.flatMap(terms).reduceByKey(
            add, min(-(-self.parts.getNumPartitions() // 4), _MOST_SUMS)
        )
        total, counts = spill.Sorted(), Counter[str]()
        with followed(self.spark, "joining", progress):
            for (name, _), found in sums.toLocalIterator():
                if name:
                    total.add({name: found})
                else:
                    counts = found
        return total, counts

    def in_order(self, work: Callable[[Events], np.ndarray], pick: Callable[[np.ndarray, int], T]) -> list[T]:
        runs, places = self.parts.getNumPartitions(), self.parts.map(lambda part: ordered([work(part)]))
        sample = ordered(places.map(lambda each: each[:: len(each) // _SAMPLED + 1]).collect())
        edges = sample[:: len(sample) // runs + 1][1:]

        def cut(each: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
            return enumerate(each[a:b] for a, b in pairwise([0, *each.searchsorted(edges), len(each)]))

        in_runs = (
            places.flatMap(cut).partitionBy(runs, int).values().mapPartitions(lambda each: [ordered(each)])
        )
        before = [0, *accumulate(in_runs.map(len).collect())]
        picked = in_runs.mapPartitionsWithIndex(
            lambda run, found: [pick(each, before[run]) for each in found]
        )
        return list(picked.collect())
