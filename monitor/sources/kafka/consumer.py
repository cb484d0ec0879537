"""Reads partitions from given offsets. Offsets are the caller's to keep; nothing is committed to Kafka.

It sends its own requests. kafka-python's `poll` lets one partition's fault stop all the others, unpacks any
number of bytes at once, and does not tell what waits behind an open transaction.
"""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from monitor.sources.kafka.batches import Batch, Record, unpacked
from monitor.sources.kafka.client import Causes
from monitor.sources.kafka.connection import Connection
from monitor.sources.kafka.fetcher import Fetcher, Wanted
from monitor.sources.kafka.metadata import MetadataClient
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.kafka.topics import Leader, Metadata, Partition, Position, Problem, Unreadable

_MOST_RECORDS, _MOST_BYTES, _MOST_SECONDS = 50_000, 16 * 2**20, 1.0  # in one read


class Fetched(NamedTuple):
    """Consecutive records of one partition."""

    records: list[Record]
    end: Position  # beyond the last record, where transaction markers or aborted records follow it


class Read(NamedTuple):
    fetched: dict[Partition, Fetched]
    problems: dict[str, Problem]  # by topic


@dataclass
class _Room:
    records: int
    bytes: int

    def __bool__(self) -> bool:
        return self.records > 0 and self.bytes > 0


class Consumer:
    """Every call returns within seconds, or raises `Unavailable`. The next call then connects afresh."""

    def __init__(self, settings: KafkaSettings, topics: Collection[str]) -> None:
        causes = Causes(settings)
        self._connections = Connection(settings, causes), Connection(settings, causes)
        self._metadata, self._fetcher = (
            MetadataClient(self._connections[0], topics),
            Fetcher(self._connections[1]),
        )
        self._check_crcs = bool(settings.options.get("check_crcs", True))
        # Another leader may have a sound copy.
        self._unreadable: dict[tuple[Partition, Leader], set[Unreadable]] = defaultdict(set)

    def metadata(self, readers: Iterable[tuple[Partition, Position]] = ()) -> Metadata:
        """It shows the batches that earlier reads could not unpack."""
        metadata = self._metadata.metadata(readers)
        damaged = {
            partition: metadata.logs[partition]._replace(unreadable=tuple(sorted(found)))
            for (partition, leader), found in self._unreadable.items()
            if partition in metadata.logs and metadata.logs[partition].leader == leader
        }
        return metadata._replace(logs=metadata.logs | damaged)

    def read(
        self,
        starts: Mapping[Partition, int],
        metadata: Metadata,
        most: int | None = None,
        scale: int = 1,
        rows: Mapping[str, int] = MappingProxyType({}),
    ) -> Read:
        """Records from these offsets, until there are enough or all have reached the ends in the metadata.

        The partitions that are least behind come first, so that a flood in one does not hold up the others.
        `scale` multiplies the limits on one read. A topic's record counts as its number of `rows`.
        """
        logs, read = metadata.logs, Read({}, {})
        behind = {
            partition: Wanted(logs[partition].leader, starts[partition])
            for partition in sorted(starts, key=lambda each: logs[each].stable - starts[each])
        }

        def fetch(seconds: float) -> None:
            for partition, problem in self._fetcher.fetch(behind, seconds).items():
                if behind.pop(partition, None) and problem:
                    read.problems[partition[0]] = problem

        room, deadline = (
            _Room(scale * min(most or _MOST_RECORDS, _MOST_RECORDS), scale * _MOST_BYTES),
            time.monotonic() + scale * _MOST_SECONDS,
        )
        while behind and room and (left := deadline - time.monotonic()) > 0:
            fetch(left)
            for partition, wanted in list(behind.items()):
                if not (room and (batches := self._fetcher.at_hand(partition, wanted))):
                    continue
                records, end = self._unpack(partition, wanted, batches, room, rows.get(partition[0], 1))
                if end.offset > wanted.offset:
                    earlier = read.fetched[partition].records if partition in read.fetched else []
                    read.fetched[partition] = Fetched(earlier + records, end)
                    self._fetcher.release(partition, end.offset)
                behind[partition] = wanted._replace(offset=end.offset)
                if not wanted.offset < end.offset < logs[partition].stable:
                    del behind[partition]
        fetch(0)  # the next records travel while these are worked on
        return read

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def _unpack(
        self, partition: Partition, wanted: Wanted, batches: list[Batch], room: _Room, rows: int
    ) -> Fetched:
        """As many records as there is room for, up to any batch that cannot be read."""
        records: list[Record] = []
        (topic, number), at = partition, Position(wanted.offset)
        for batch in batches[bisect_right(batches, at.offset, key=attrgetter("end")) :]:
            own: list[Record] = []
            end = batch.end
            try:
                for each in unpacked(batch.packed, self._check_crcs) if batch.packed else ():
                    if (offset := each.offset) < at.offset:
                        continue
                    if len(own) * rows >= room.records:
                        end = offset
                        break
                    own.append(
                        Record(topic, number, offset, each.timestamp, each.key, each.value, each.headers)
                    )
                    room.bytes -= each.size_in_bytes
            except Exception as error:  # each codec has its own kinds
                self._unreadable[partition, wanted.leader].add(Unreadable(at.offset, batch.end, str(error)))
                break
            records += own
            room.records -= len(own) * rows
            at = Position(end, batch.epoch if batch.epoch != -1 else None)
            if not room:
                break
        return Fetched(records, at)
