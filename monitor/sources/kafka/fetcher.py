"""Fetches in the background, in portions that the link can carry, and keeps what has come."""

import contextlib
import struct
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple

from kafka import errors as kafka_errors
from kafka.protocol.consumer import FetchRequest, IsolationLevel

from monitor.sources.kafka.batches import Batch, batches
from monitor.sources.kafka.connection import Connection
from monitor.sources.kafka.topics import Leader, Partition, Problem, by_topic, named, on_wire, refusal

_FIRST_BYTES, _LEAST_BYTES = 2 * 2**20, 2**16
_QUICK, _SLOW = 1, 3  # seconds for a fetch, beyond which the next is twice or half as large
_LONGEST_TIMEOUT_MS = 600_000
_KEPT = 2  # fetches of a partition, for readers at two offsets that take turns
# The next metadata refresh tells what these mean.
_PASSING = (kafka_errors.OffsetOutOfRangeError, kafka_errors.NodeNotReadyError)


class Wanted(NamedTuple):
    leader: Leader
    offset: int


class _Fetched(NamedTuple):
    leader: Leader
    start: int
    batches: list[Batch]


class _Request(NamedTuple):
    wanted: Mapping[Partition, Wanted]
    answer: Future[Any]


class Fetcher:
    """It has a connection of its own, or every other request would wait behind a large fetch."""

    def __init__(self, over: Connection) -> None:
        self._connection = over
        self._requests: dict[int, _Request] = {}  # by broker
        self._fetched: dict[Partition, deque[_Fetched]] = defaultdict(partial(deque, maxlen=_KEPT))
        self._replicas: dict[Partition, int] = {}  # where leaders have sent a client with a `client_rack`
        self._bytes, self._timeouts = _FIRST_BYTES, 0

    def at_hand(self, partition: Partition, wanted: Wanted) -> list[Batch]:
        """The batches that have come from this offset on. Those of an earlier leader may be gone by now."""
        for leader, start, found in self._fetched[partition]:
            if leader == wanted.leader and start <= wanted.offset < found[-1].end:
                return found
        return []

    def release(self, partition: Partition, offset: int) -> None:
        """Let go of a fetch that has been read to its end."""
        kept = [each for each in self._fetched[partition] if each.batches[-1].end != offset]
        self._fetched[partition] = deque(kept, maxlen=_KEPT)

    def fetch(self, wanted: Mapping[Partition, Wanted], seconds: float) -> dict[Partition, Problem | None]:
        """Ask for what is not at hand, and wait so long for it. The answer has the partitions that failed."""
        failed = self._collect()
        lacking: dict[int, dict[Partition, Wanted]] = defaultdict(dict)
        for partition, each in wanted.items():
            if partition not in failed and not self.at_hand(partition, each):
                lacking[self._replicas.get(partition, each.leader.broker)][partition] = each
        for broker in lacking.keys() - self._requests.keys():
            self._requests[broker] = _Request(lacking[broker], self._send(broker, lacking[broker]))
        if not seconds:
            return failed
        wait([self._requests[broker].answer for broker in lacking], seconds)
        return failed | self._collect()

    def _send(self, broker: int, wanted: Mapping[Partition, Wanted]) -> Future[Any]:
        with self._connection.opened() as consumer:
            options = consumer.config
            entry = partial(
                FetchRequest.FetchTopic.FetchPartition,
                partition_max_bytes=options["max_partition_fetch_bytes"],
            )
            topics = by_topic(
                (
                    each,
                    entry(partition=each[1], current_leader_epoch=on_wire(leader.epoch), fetch_offset=offset),
                )
                for each, (leader, offset) in wanted.items()
            )
            request = FetchRequest(
                max_wait_ms=options["fetch_max_wait_ms"],
                min_bytes=options["fetch_min_bytes"],
                max_bytes=min(self._bytes, options["fetch_max_bytes"]),
                isolation_level=IsolationLevel.READ_COMMITTED,
                topics=[FetchRequest.FetchTopic(topic=name, partitions=parts) for name, parts in topics],
                rack_id=options["client_rack"],
                min_version=4,
                max_version=12,  # the last that names its topics
            )
            # However little is asked for, a broker sends a whole batch.
            usual = options["request_timeout_ms"]
            timeout_ms = max(usual, min(usual << self._timeouts, _LONGEST_TIMEOUT_MS))
            answer = self._connection.send(broker, request, timeout_ms)
        answer.add_done_callback(partial(self._adapt, request.max_bytes, time.monotonic()))
        return answer

    def _adapt(self, asked: int, sent: float, answer: Future[Any]) -> None:
        seconds = time.monotonic() - sent
        if timed_out := isinstance(answer.exception(), kafka_errors.RequestTimedOutError):
            self._timeouts += 1
        if timed_out or seconds > _SLOW:
            self._bytes = max(_LEAST_BYTES, asked // 2)
        elif seconds < _QUICK and not answer.exception():
            self._bytes, self._timeouts = 2 * asked, 0

    def _collect(self) -> dict[Partition, Problem | None]:
        failed: dict[Partition, Problem | None] = {}
        for broker in [broker for broker, request in self._requests.items() if request.answer.done()]:
            wanted, answer = self._requests.pop(broker)
            served = {each for each in wanted if self._replicas.pop(each, None) == broker}
            if isinstance(error := answer.exception(), Exception):
                why = f"broker {broker} does not give its records. {self._connection.causes.explain(error)}"
                failed |= dict.fromkeys(
                    wanted, None if type(error) in _PASSING else Problem("no_leader", why)
                )
                continue
            for topic in answer.result().responses:
                for part in topic.partitions:
                    partition = topic.topic, part.partition_index
                    if (error_type := kafka_errors.for_code(part.error_code)) is not kafka_errors.NoError:
                        failed[partition] = None if error_type in _PASSING else refusal(partition, error_type)
                    elif part.preferred_read_replica >= 0:
                        self._replicas[partition] = part.preferred_read_replica
                    elif part.records and (problem := self._keep(partition, wanted[partition], part)):
                        failed[partition] = problem
                    elif part.records and partition in served:
                        self._replicas[partition] = broker
        return failed

    def _keep(self, partition: Partition, wanted: Wanted, part: Any) -> Problem | None:
        found: list[Batch] = []
        with contextlib.suppress(kafka_errors.CorruptRecordError, struct.error):  # those before it are whole
            found.extend(batches(part.records, part.aborted_transactions or ()))
        if not found or found[-1].end <= wanted.offset:
            return Problem("unreadable", f"{named(partition)} has no whole batch at offset {wanted.offset}")
        self._fetched[partition].append(_Fetched(*wanted, found))
        return None
