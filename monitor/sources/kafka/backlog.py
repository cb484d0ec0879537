"""All that some topics hold now, read once, for the commands that end."""

import contextlib
from collections.abc import Iterator, Mapping

from monitor.errors import InputError, RunError
from monitor.sources.kafka.avro import Registry
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.consumer import Consumer, OutOfRange
from monitor.sources.kafka.decode import decode
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.records import Documents

_MOST_EMPTY_READS = 60  # of a second each


def backlog(
    kafka: KafkaSettings, formats: Mapping[str, str], newest: int | None = None
) -> Iterator[tuple[str, Documents, float]]:
    """Batches, each with its topic and the share that has been read. `newest` keeps so many of each topic."""
    registry = Registry(kafka.schema_registry.get_secret_value()) if kafka.schema_registry else None
    try:
        with contextlib.closing(Consumer(kafka, formats)) as consumer:
            topics, ends, problems = consumer.survey()
            if problems:
                raise InputError(f"{'; '.join(problems.values())}.")
            starts = consumer.beginnings(ends)
            if newest:
                share = {name: -(-newest // topic.partitions) for name, topic in topics.items()}
                starts = {each: max(start, ends[each] - share[each[0]]) for each, start in starts.items()}
            total, empty = sum(ends.values()) - sum(starts.values()), 0
            while starts := {each: start for each, start in starts.items() if start < ends[each]}:
                stretches = consumer.read(starts, ends)
                if (empty := 0 if stretches else empty + 1) > _MOST_EMPTY_READS:
                    raise Unavailable("Kafka has stopped giving records")
                starts |= {each: min(stretch.next_offset, ends[each]) for each, stretch in stretches.items()}
                done = 1 - sum(ends[each] - start for each, start in starts.items()) / total
                for topic, form in formats.items():
                    records = [
                        record
                        for partition, stretch in stretches.items()
                        for record in stretch.records
                        if partition[0] == topic and record.offset < ends[partition]
                    ]
                    if records:
                        yield topic, decode(records, registry if form == "avro" else None), done
    except OutOfRange:
        raise RunError("Kafka deleted records while they were being read. Try again.") from None
    except Unavailable as error:
        raise RunError(f"cannot read the topics. {error}.") from None
