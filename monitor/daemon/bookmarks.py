"""A model's place in its topics, and whether the topics still hold it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from monitor.engine.clock import End, Progress, ahead, earliest
from monitor.engine.losses import UNCOUNTED
from monitor.sources.kafka.topics import Log, Metadata, Partition, Position, named

# Format 1 has a fixed list of fields under `partitions`. Any others stand beside them.
_STORED = {
    "partitions": ("offset", "time", "first", "last_stamp", "lost_since"),
    "details": ("epoch", "lost"),
}


@dataclass
class Bookmark(Progress):
    first: int = 0  # the offset at which the model began
    epoch: int | None = None
    last_stamp: int | None = None
    lost_since: int | None = None  # the start of a skipped gap, until an event shows where it ends
    lost: int = UNCOUNTED  # the offsets in that gap

    @property
    def position(self) -> Position:
        return Position(self.offset, self.epoch)

    def continues(self, earlier: "Bookmark") -> bool:
        return self.offset >= earlier.offset and self.lost_since in (None, earlier.lost_since)


class Gap(NamedTuple):
    """Records that cannot be read, where a bookmark stands."""

    resume: int
    records: int  # at most
    what: str


def gap(partition: Partition, mark: Bookmark, log: Log) -> Gap | None:
    def offsets(end: int) -> str:
        return f"offsets {mark.offset} to {end - 1} of {named(partition)}"

    if mark.offset < log.start:
        what = f"{offsets(log.start)} were deleted before they were read"
        return Gap(log.start, log.start - mark.offset, what)
    if (shared := log.shared_with(mark.position)) is not None and shared < mark.offset:
        what = f"{named(partition)} was read to offset {mark.offset}, but lost its records from {shared} on"
        return Gap(max(shared, log.start), UNCOUNTED, f"{what}: it was truncated, or deleted and made again")
    for start, end, why in log.unreadable:
        if start <= mark.offset < (end := min(end, log.end)):
            return Gap(end, end - mark.offset, f"the batch at {offsets(end)} cannot be read: {why}")
    return None


class Bookmarks:
    def __init__(self, topics: Collection[str], stored: Mapping[str, Any]) -> None:
        self.topics = list(topics)
        self.ids: dict[str, str | None] = {}
        self.marks: dict[Partition, Bookmark] = {}
        self.complete = False  # whether the last metadata refresh showed that every partition can be read on
        self.logs: Mapping[Partition, Log] = {}
        self.recall(stored)

    def recall(self, stored: Mapping[str, Any]) -> None:
        """Take the stored places. A bookmark that has only moved on keeps the ends that it aims at."""
        kept = {topic: stored[topic] for topic in self.topics if topic in stored}
        marks = {}
        for topic, held in kept.items():
            for number, fields in held["partitions"].items():
                partition = topic, int(number)
                mark, old = (
                    Bookmark(**fields, **held.get("details", {}).get(number, {})),
                    self.marks.get(partition),
                )
                if old and self.ids[topic] == held["id"] and mark.continues(old):
                    mark.time = max(
                        (time for time in (mark.time, old.time) if time is not None), default=None
                    )
                    mark.ends, mark.recent = old.ends, old.recent if old.offset == mark.offset else []
                    mark.move(mark.offset)
                marks[partition] = mark
        self.ids, self.marks = {topic: held["id"] for topic, held in kept.items()}, marks
        self.logs = {each: log for each, log in self.logs.items() if each in marks}

    def places(self) -> dict[Partition, tuple[str | None, Position]]:
        """Each partition's position, with the id of the topic that it is a position in."""
        return {each: (self.ids[each[0]], mark.position) for each, mark in self.marks.items()}

    def stored(self) -> dict[str, Any]:
        topics: dict[str, Any] = {topic: {"id": id_, "partitions": {}} for topic, id_ in self.ids.items()}
        for (topic, number), mark in self.marks.items():
            for part, names in _STORED.items():
                topics[topic].setdefault(part, {})[str(number)] = {
                    name: getattr(mark, name) for name in names
                }
        return topics

    def settled(self, metadata: Metadata) -> bool:
        """Whether the metadata shows no new partition, no gap, and no topic that has been replaced."""
        return not (self.gaps(metadata) or self.unplaced(metadata) or self.remade(metadata))

    def unplaced(self, metadata: Metadata) -> list[Partition]:
        """The partitions that have no bookmark yet."""
        return [each for each in self._partitions(metadata) if each not in self.marks]

    def place(self, partition: Partition, offset: int, metadata: Metadata) -> Bookmark:
        self.ids.setdefault(partition[0], metadata.topics[partition[0]].id)
        self.marks[partition] = Bookmark(offset, first=offset, epoch=metadata.logs[partition].leader.epoch)
        return self.marks[partition]

    def remove(self, topic: str) -> list[Bookmark]:
        del self.ids[topic]
        return [self.marks.pop(partition) for partition in list(self.marks) if partition[0] == topic]

    def remade(self, metadata: Metadata) -> list[str]:
        """The topics that are not the ones that the bookmarks were made in."""
        return [
            name
            for name, known in self.ids.items()
            if (topic := metadata.topics.get(name))
            and ((known and topic.id and known != topic.id) or (name, topic.partitions) in self.marks)
        ]

    def gaps(self, metadata: Metadata) -> dict[Partition, Gap]:
        return {
            each: found
            for each, mark in self.marks.items()
            if each in metadata.logs and (found := gap(each, mark, metadata.logs[each]))
        }

    def aim(self, metadata: Metadata, time: int | None) -> None:
        """A partition that is read to its end in this metadata will be at `time`.

        That end lies beyond an open transaction, so what waits behind one holds the clock.
        """
        remade = self.remade(metadata)
        self.logs = {
            each: log
            for each, mark in self.marks.items()
            if (log := metadata.logs.get(each)) and log.shared_with(mark.position) == mark.offset
            if each[0] not in remade
        }
        unseen = any(topic in metadata.problems for topic in self.topics)
        self.complete = len(self.logs) == len(self.marks) and not (unseen or self.unplaced(metadata))
        for partition, log in self.logs.items():
            self.marks[partition].aim(End(log.end, time))

    @property
    def time(self) -> int | None:
        """The clock that the partitions allow. One that cannot be seen holds it."""
        return earliest(mark.time for mark in self.marks.values()) if self.complete else None

    def behind(self) -> dict[Partition, Bookmark]:
        """Those that have records which can be read now."""
        return {
            each: mark for each, log in self.logs.items() if (mark := self.marks[each]).offset < log.stable
        }

    def wanted(self, readable: Callable[[Partition], bool]) -> list[Partition]:
        """The partitions to read next. The slowest of the readable ones is always among them."""
        behind = {partition: mark for partition, mark in self.behind().items() if readable(partition)}
        slowest = earliest(mark.time for mark in behind.values())
        return [partition for partition, mark in behind.items() if not ahead(mark.time, slowest)]

    def lag(self, logs: Mapping[Partition, Log]) -> dict[str, int]:
        """The records of each topic that these logs had, and that are still unread."""
        lag = dict.fromkeys((topic for topic, _ in self.logs), 0)
        for partition in logs.keys() & self.logs.keys():
            lag[partition[0]] += max(0, logs[partition].end - self.marks[partition].offset)
        return lag

    def move(self, partition: Partition, to: Position, stamps: Sequence[int]) -> None:
        mark = self.marks[partition]
        mark.move(to.offset, stamps)
        mark.epoch, mark.last_stamp = to.epoch, stamps[-1] if stamps else mark.last_stamp

    def _partitions(self, metadata: Metadata) -> Iterator[Partition]:
        for topic in self.topics:
            if topic in metadata.topics:
                yield from ((topic, number) for number in range(metadata.topics[topic].partitions))
