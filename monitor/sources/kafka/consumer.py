"""Reads partitions from given offsets. Offsets are the caller's to keep; nothing is committed to Kafka."""

import contextlib
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from kafka import KafkaConsumer, TopicPartition
from kafka import errors as kafka_errors
from kafka.net.compat import KafkaNetClient

from monitor.errors import InputError
from monitor.sources.kafka.client import Causes, Unavailable, client_options
from monitor.sources.kafka.settings import KafkaSettings

Partition = tuple[str, int]  # a topic, and a number in it

_PATIENCE = 5  # seconds for any one request
_BATCH_RECORDS, _BATCH_BYTES, _BATCH_SECONDS = 50_000, 64 * 2**20, 1.0


class Topic(NamedTuple):
    id: str | None  # a topic that is deleted and made again gets a new one; old brokers give none
    partitions: int


class Survey(NamedTuple):
    """What the topics held at one moment."""

    topics: dict[str, Topic]
    ends: dict[Partition, int]
    problems: dict[str, str]  # why each of the other topics cannot be read


class Stretch(NamedTuple):
    """Consecutive records of one partition."""

    records: list[Any]
    next_offset: int  # beyond the last record, where transaction markers or aborted records follow it


class OutOfRange(Exception):
    """A partition no longer holds the offset that was asked for."""


class Consumer:
    """Every call returns within seconds, or raises `Unavailable`. The next call then connects afresh."""

    def __init__(self, settings: KafkaSettings, topics: Collection[str]) -> None:
        self._topics = list(topics)
        self._causes = Causes(settings)
        self._options = client_options(
            settings,
            KafkaConsumer.DEFAULT_CONFIG,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            bootstrap_timeout_ms=_PATIENCE * 1000,
            fetch_max_wait_ms=50,  # a waiting fetch holds up every other request to its broker
            fetch_max_bytes=16 * 2**20,
            kafka_client=self._make_client,
        ) | {"group_id": None}
        self._client: Any = None
        self._consumer: Any = None
        self._positions: dict[Partition, int] = {}

    def survey(self) -> Survey:
        # Partitions are listed every time: the clock must not pass the events of one that was just added.
        with self._connected() as consumer:
            cluster = self._refreshed_cluster()
            topics, problems, partitions = {}, {}, []
            for name in self._topics:
                numbers = cluster.partitions_for_topic(name)
                if name in cluster.unauthorized_topics:
                    problems[name] = f"this user may not read topic {name}"
                elif not numbers:
                    problems[name] = f"topic {name} does not exist"
                elif leaderless := numbers - (cluster.available_partitions_for_topic(name) or set()):
                    problems[name] = f"partition {min(leaderless)} of topic {name} has no leader"
                else:
                    topic_id = cluster.topic_id(name)
                    topics[name] = Topic(str(topic_id) if topic_id else None, len(numbers))
                    partitions += [TopicPartition(name, number) for number in numbers]
            return Survey(topics, consumer.end_offsets(partitions, timeout_ms=_PATIENCE * 1000), problems)

    def beginnings(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        with self._connected() as consumer:
            wanted = [TopicPartition(*partition) for partition in partitions]
            return dict(consumer.beginning_offsets(wanted, timeout_ms=_PATIENCE * 1000))

    def read(
        self, starts: Mapping[Partition, int], ends: Mapping[Partition, int]
    ) -> dict[Partition, Stretch]:
        """One batch from these partitions. It stops when it is full, or all of them have reached `ends`."""
        with self._connected() as consumer:
            self._place(starts)
            found: dict[Partition, list[Any]] = {partition: [] for partition in starts}
            behind = set(starts)
            count = size = 0
            deadline = time.monotonic() + _BATCH_SECONDS
            while behind and count < _BATCH_RECORDS and size < _BATCH_BYTES and time.monotonic() < deadline:
                polled = consumer.poll(timeout_ms=100, max_records=_BATCH_RECORDS // 10)
                for partition, records in polled.items():
                    found[partition] += records
                    count += len(records)
                    size += sum(record.serialized_value_size for record in records)
                # Transaction markers move a position without giving a record.
                for partition in polled or list(behind):
                    self._positions[partition] = consumer.position(TopicPartition(*partition), timeout_ms=0)
                    if self._positions[partition] >= ends[partition]:
                        behind.discard(partition)
            return {
                partition: Stretch(records, self._positions[partition])
                for partition, records in found.items()
                if self._positions[partition] > starts[partition]
            }

    def close(self) -> None:
        """Disconnect, and drop whatever was fetched ahead."""
        if self._consumer:
            self._consumer.close(autocommit=False, timeout_ms=1000)
        elif self._client:
            self._client.close()
        self._client = self._consumer = None
        self._positions = {}

    def _place(self, starts: Mapping[Partition, int]) -> None:
        """Partitions that are not wanted now are paused, which keeps what was fetched for them."""
        if not starts.keys() <= self._positions.keys():
            self._consumer.assign([TopicPartition(*partition) for partition in {*self._positions, *starts}])
        for partition, offset in starts.items():
            if self._positions.get(partition) != offset:
                self._consumer.seek(TopicPartition(*partition), offset)
                self._positions[partition] = offset
        paused = self._consumer.paused()
        self._consumer.resume(*(partition for partition in paused if partition in starts))
        self._consumer.pause(*(each for each in self._consumer.assignment() - paused if each not in starts))

    def _make_client(self, **options: Any) -> Any:
        """kafka-python's hook for its network client, which is the way to its metadata with a timeout."""
        self._client = KafkaNetClient(**options)
        # The option of this name does not get here by itself, and a misspelt topic would be created.
        self._client.cluster.config["allow_auto_create_topics"] = False
        return self._client

    def _refreshed_cluster(self) -> Any:
        cluster = self._client.cluster
        for topic in self._topics:
            cluster.add_topic(topic)
        answered = threading.Event()
        update = cluster.request_update()
        update.add_both(lambda _: answered.set())
        if not (answered.wait(_PATIENCE) or update.is_done):
            raise kafka_errors.KafkaTimeoutError(f"no answer in {_PATIENCE} s")
        # With a single topic, its absence is reported as a failure of the whole request.
        about_topic = (kafka_errors.InvalidMetadataError, kafka_errors.TopicAuthorizationFailedError)
        if update.failed() and not (len(self._topics) == 1 and isinstance(update.exception, about_topic)):
            raise update.exception
        self._causes.forget()
        return cluster

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            if not self._consumer:
                self._consumer = self._connect()
            yield self._consumer
        except (kafka_errors.OffsetOutOfRangeError, kafka_errors.LogTruncationError):
            self.close()
            raise OutOfRange from None
        except InputError:
            raise
        except Exception as error:  # codecs raise their own kinds, and leave a consumer that only spins
            problem = self._causes.explain(error)
            self.close()
            raise Unavailable(problem) from None

    def _connect(self) -> Any:
        try:
            return KafkaConsumer(**self._options)
        except (kafka_errors.KafkaConfigurationError, TypeError, ValueError) as error:
            self.close()
            raise InputError(f"kafka.options: {error}") from None
