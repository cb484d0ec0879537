"""Membership of a consumer group, which says whose turn each partition is. It reads and commits nothing.

It has a client and a thread of its own, so that a long batch never holds up a rebalance.
"""

import threading
import time
from collections.abc import Collection

from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.errors import KafkaTimeoutError

from monitor.base.errors import InputError
from monitor.sources.kafka.client import Causes, Unavailable
from monitor.sources.kafka.connection import Connection
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.kafka.topics import Partition

_SESSION_MS = 30_000
_SILENCE = 60  # seconds after which a replica that does not ask for its share leaves it to the others
_POLL, _RETRY = 0.2, 2  # seconds


def session_timeout(settings: KafkaSettings) -> float:
    """The seconds after which Kafka takes a silent member for dead."""
    milliseconds = settings.options.get("session_timeout_ms", _SESSION_MS)
    if type(milliseconds) is not int or milliseconds <= 0:
        raise InputError("kafka.options.session_timeout_ms: it should be a whole number above 0.")
    return milliseconds / 1000


class Group:
    def __init__(self, settings: KafkaSettings, topics: Collection[str]) -> None:
        self._topics, self._connection = list(topics), Connection(settings, Causes(settings))
        self._prefix = settings.group_id or settings.options.get("group_id", "model-quality-monitor")
        timeout = round(session_timeout(settings) * 1000)
        self._connection.options = self._options = {
            "session_timeout_ms": timeout,
            "heartbeat_interval_ms": min(1000, timeout // 3),
            "metadata_max_age_ms": 5000,  # which is how long a new partition waits for an owner
            "partition_assignment_strategy": [RoundRobinPartitionAssignor],
        } | self._connection.options
        self.problem: str | None = None
        self._share: frozenset[Partition] = frozenset()
        self._asked = time.monotonic()
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._attend, name="group", daemon=True)

    def join(self, suffix: str) -> str:
        """The answer is the group's name."""
        name = self._options["group_id"] = f"{self._prefix}-{suffix}"
        self.problem = f"joining the consumer group {name}"
        self._thread.start()
        return name

    def share(self) -> frozenset[Partition]:
        """The partitions that this member had when it last heard. Another may have them by now."""
        self._asked = time.monotonic()
        return self._share

    def leave(self) -> None:
        self._leaving.set()
        if self._thread.is_alive():
            self._thread.join(5)

    def _attend(self) -> None:
        while not self._leaving.wait(_POLL):
            if time.monotonic() > self._asked + _SILENCE:
                self._drop_out()
                continue
            try:
                self._share, self.problem = self._poll(), None
            except (Unavailable, InputError) as error:
                self.problem = f"the consumer group {self._options['group_id']}: {error}"
                self._drop_out()
                self._leaving.wait(_RETRY)
        self._drop_out()

    def _poll(self) -> frozenset[Partition]:
        """This lasts as long as a rebalance does.

        The consumer's own `poll` will not do. If it times out just before a rebalance ends, kafka-python
        drops the result, stops its heartbeats and never joins again.
        """
        with self._connection.opened() as consumer:
            if not consumer.subscription():
                consumer.subscribe(self._topics)
                self._connection.metadata(self._topics)  # or the first assignment would be of no partitions
            if not consumer._coordinator.poll(timeout_ms=3 * consumer.config["session_timeout_ms"]):
                raise KafkaTimeoutError("its coordinator does not answer")
            return frozenset(consumer.assignment())

    def _drop_out(self) -> None:
        self._share = frozenset()
        self._connection.close()
