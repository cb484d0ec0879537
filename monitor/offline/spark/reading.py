"""Spark's tasks read the shares. The events go into a shuffle, and a note of each share to one task."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import polars as pl
from pyspark.sql import SparkSession

from monitor.base.errors import RunError
from monitor.base.terminal import printable
from monitor.offline.inputs import Inputs, Source
from monitor.offline.parts import Held, Progress
from monitor.offline.spark import notes, parts, shares
from monitor.offline.spark.session import followed

_MOST_PARTITIONS = 2048  # every task sends a packet to each. One that gets too much spills.
_MANY_ROWS = 50_000_000

log = logging.getLogger("monitor")


def read(spark: SparkSession, inputs: Inputs, sources: list[Source], progress: Progress) -> None:
    found = [
        (index, part) for index, each in enumerate(sources) for part in shares.parts_in(spark, each.given)
    ]
    if not found:
        return
    total = sum(shares.size_of(part) for _, part in found)
    task = _Task(replace(inputs), [replace(each, given=None) for each in sources])
    whole: set[int] = set()
    while True:
        plan = shares.Plan(spark, shares.share_size(spark, total), whole)
        for number, (source, part) in enumerate(found):
            plan.add(source, number, part, sources[source].wanted)
        with followed(spark, "reading", progress):
            shuffled, outcome = _shuffle(spark, list(plan.shares()), task)
        if outcome.error:
            raise outcome.error
        if outcome.uncut:
            whole |= outcome.uncut.keys()
            for why in outcome.uncut.values():
                log.warning(printable(why))
        elif outcome.past_class_limit and not task.inputs.classes:
            task.inputs.classes = outcome.inputs.classes  # the classes that have a place are now known
        else:
            break
    for message in outcome.logged:
        log.warning(message)
    inputs.absorb(outcome.inputs)
    inputs.parts = shuffled
    for each in outcome.sources:
        each.conclude(inputs)
    model = inputs.settings.task
    if model.ranked and model.score_bits > 20 and inputs.predictions > _MANY_ROWS:
        log.warning("Exact ranking brings every distinct score to the driver. Consider --set score_bits=16.")


def _shuffle(spark: SparkSession, planned: list[Any], task: "_Task") -> tuple[parts.Shuffled, notes.Outcome]:
    context = spark.sparkContext
    tasks = sum(each.getNumPartitions() for each in planned)
    task = replace(task, partitions=min(max(tasks, context.defaultParallelism), _MOST_PARTITIONS))
    reads = [each.mapPartitions(task.read) for each in planned]
    sent = context.union(reads) if len(reads) > 1 else reads[0]  # a union costs each task a second Python
    arrived = sent.partitionBy(task.partitions + 1, int).values()
    [outcome] = context.runJob(arrived, task.sum_up, [task.partitions])
    held = arrived.filter(lambda each: not isinstance(each, notes.Note))
    unpacked = parts.unpacked(task.inputs.settings, task.inputs.joined)
    return parts.Shuffled(spark, held.mapPartitions(unpacked)), outcome


def _build() -> str:
    """Polars' hashes send ids to their partitions, and differ between its versions."""
    hashed = pl.Series(["id"]).hash().item()
    return (
        f"model-quality-monitor {version('model-quality-monitor')} and Polars {pl.__version__} ({hashed:x})"
    )


@dataclass
class _Task:
    """What a worker needs to know. The inputs and the sources are yet to be read."""

    inputs: Inputs
    sources: list[Source]
    partitions: int = 0  # of events. The notes go to the next one.
    build: str = field(default_factory=_build)

    def read(self, given: Iterable[shares.Share]) -> Iterator[tuple[int, Any]]:
        if _build() != self.build:
            raise RunError(f"a worker has {_build()}, but the driver {self.build}. Install the same on both.")
        held = Held(self.inputs.settings, self.inputs.joined)
        for share in given:
            yield self.partitions, notes.read(share, self.inputs, self.sources[share.source], held)
        yield from parts.packets(held, self.partitions)

    def sum_up(self, arrived: Iterable[notes.Note]) -> list[notes.Outcome]:
        return [notes.sum_up(arrived, self.inputs, self.sources)]
