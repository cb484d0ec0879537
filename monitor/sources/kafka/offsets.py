"""A copy of the offsets in a consumer group, for the tools that watch lag. Nothing here reads it back."""

import logging
import threading
from collections.abc import Mapping

from kafka import OffsetAndMetadata, TopicPartition

from monitor.sources.kafka.client import Causes, Unavailable
from monitor.sources.kafka.connection import PATIENCE, Connection
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.kafka.topics import Partition

_EVERY = 1  # seconds
_RENEWAL = 600  # rounds, since Kafka lets the offsets of a group with no members expire

_log = logging.getLogger("monitor")


class Offsets:
    """It has a client and a thread of its own, so that a slow or refusing coordinator holds up nothing."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._group, self._connection = settings.group_id, Connection(settings, Causes(settings))
        self._connection.options["group_id"] = self._group
        self._offsets: Mapping[Partition, int] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._attend, name="offsets", daemon=True)
        self._thread.start()

    def offer(self, offsets: Mapping[Partition, int]) -> None:
        self._offsets = offsets

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)

    def _attend(self) -> None:
        committed: Mapping[Partition, int] = {}
        rounds, failing, is_last = 0, False, False
        while not is_last:
            is_last, rounds = self._closing.wait(_EVERY), rounds + 1
            if not (offsets := self._offsets) or (offsets == committed and rounds % _RENEWAL):
                continue
            try:
                self._commit(offsets)
                committed, failing = offsets, False
            except Unavailable as error:
                if not failing:
                    _log.warning(
                        "kafka.group_id: cannot commit to %s, and will keep trying. %s", self._group, error
                    )
                failing = True
        self._connection.close()

    def _commit(self, offsets: Mapping[Partition, int]) -> None:
        with self._connection.opened() as consumer:
            wanted = {
                TopicPartition(*each): OffsetAndMetadata(offset, "", -1) for each, offset in offsets.items()
            }
            consumer.commit(wanted, timeout_ms=PATIENCE * 1000)
