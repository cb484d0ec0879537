"""All that some topics hold now, read once, for the commands that end."""

import contextlib
import time
from collections.abc import Collection, Iterator, Mapping

from monitor.base.errors import InputError, RunError
from monitor.sources.decoders import Encoding
from monitor.sources.decoders.registry import Registry
from monitor.sources.kafka.batches import Record
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.consumer import Consumer
from monitor.sources.kafka.decode import Decoder
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.kafka.topics import Metadata, Partition, Problem, named

_LONGEST_SILENCE = 120  # seconds


def backlog(
    kafka: KafkaSettings, topics: Collection[str], newest: int | None = None
) -> Iterator[tuple[str, list[Record], float]]:
    """Batches, each with its topic and the share that has been read. `newest` keeps so many of each topic."""
    with reading(), contextlib.closing(Consumer(kafka, topics)) as consumer:
        metadata = consumer.metadata()
        _refuse(metadata.problems)
        ends = {each: log.stable for each, log in metadata.logs.items()}
        starts = {each: log.start for each, log in metadata.logs.items()}
        if newest:
            share = {name: -(-newest // topic.partitions) for name, topic in metadata.topics.items()}
            starts = {each: max(start, ends[each] - share[each[0]]) for each, start in starts.items()}
        total, heard = sum(ends.values()) - sum(starts.values()), time.monotonic()
        while starts := {each: start for each, start in starts.items() if start < ends[each]}:
            fetched, problems = consumer.read(starts, metadata)
            _refuse({topic: each for topic, each in problems.items() if each.cause != "no_leader"})
            if not fetched:
                metadata = _looked_into(consumer, starts, metadata, heard)
                continue
            heard = time.monotonic()
            starts |= {each: min(part.end.offset, ends[each]) for each, part in fetched.items()}
            done = 1 - sum(ends[each] - start for each, start in starts.items()) / total
            for topic in topics:
                records = [
                    record
                    for partition, part in fetched.items()
                    for record in part.records
                    if partition[0] == topic and record.offset < ends[partition]
                ]
                if records:
                    yield topic, records, done


def registry_of(kafka: KafkaSettings) -> Registry | None:
    return Registry(kafka.schema_registry.get_secret_value()) if kafka.schema_registry else None


def decoders(kafka: KafkaSettings, encodings: Mapping[str, Encoding]) -> dict[str, Decoder]:
    registry = registry_of(kafka)
    return {topic: Decoder(each, registry) for topic, each in encodings.items()}


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """A command does not wait for Kafka or the registry. A key's schema is only fetched once it is read."""
    try:
        yield
    except Unavailable as error:
        raise RunError(f"cannot read the topics. {error}.") from None


def _refuse(problems: Mapping[str, Problem]) -> None:
    if problems:
        raise InputError(f"{'; '.join(each.text for each in problems.values())}.")


def _looked_into(
    consumer: Consumer, starts: Mapping[Partition, int], before: Metadata, heard: float
) -> Metadata:
    """After a read that gave nothing: the metadata to try again with, if that can help."""
    if time.monotonic() > heard + _LONGEST_SILENCE:
        raise Unavailable("Kafka has stopped giving records")
    logs = before.logs | consumer.metadata().logs
    for partition, offset in starts.items():
        if not logs[partition].start <= offset < logs[partition].end:
            raise RunError("Kafka deleted records while they were being read. Try again.")
        for start, end, why in logs[partition].unreadable:
            raise Unavailable(f"The batch at offsets {start} to {end - 1} of {named(partition)}: {why}")
    return before._replace(logs=logs)
