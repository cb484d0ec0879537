"""A model's place in its topics, and what to do when the topics no longer hold it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from monitor.engine.clock import End, Progress, ahead, earliest
from monitor.sources.kafka.consumer import Partition, Survey

_STORED = ("offset", "time", "first", "last_stamp", "lost_since")


@dataclass
class Bookmark(Progress):
    first: int = 0  # the offset at which the model began
    last_stamp: int | None = None
    lost_since: int | None = None  # the start of a skipped gap, until an event shows where it ends

    def continues(self, earlier: "Bookmark") -> bool:
        return self.offset >= earlier.offset and self.lost_since in (None, earlier.lost_since)


class Loss(NamedTuple):
    """Records that are gone, unread."""

    partition: Partition
    resume: int  # the first offset that is still there
    what: str


class Bookmarks:
    def __init__(self, topics: Collection[str], stored: Mapping[str, Any]) -> None:
        self.topics = list(topics)
        self.ids: dict[str, str | None] = {}
        self.marks: dict[Partition, Bookmark] = {}
        self.complete = False  # whether the last survey gave an end for every partition of every topic
        self.ends: Mapping[Partition, int] = {}
        self.recall(stored)

    def recall(self, stored: Mapping[str, Any]) -> None:
        """Take the stored places. A bookmark that has only moved on keeps the ends that it aims at."""
        kept = {topic: stored[topic] for topic in self.topics if topic in stored}
        marks = {}
        for topic, held in kept.items():
            for number, fields in held["partitions"].items():
                partition, mark = (topic, int(number)), Bookmark(**fields)
                old = self.marks.get(partition)
                if old and self.ids[topic] == held["id"] and mark.continues(old):
                    mark.time = max(
                        (time for time in (mark.time, old.time) if time is not None), default=None
                    )
                    mark.ends, mark.recent = old.ends, old.recent if old.offset == mark.offset else []
                    mark.move(mark.offset)
                marks[partition] = mark
        self.ids, self.marks = {topic: held["id"] for topic, held in kept.items()}, marks
        self.ends = {each: end for each, end in self.ends.items() if each in marks}

    def places(self) -> dict[Partition, tuple[str | None, int]]:
        """Each partition's offset, with the id of the topic that it is an offset in."""
        return {each: (self.ids[each[0]], mark.offset) for each, mark in self.marks.items()}

    def stored(self) -> dict[str, Any]:
        topics: dict[str, Any] = {topic: {"id": id_, "partitions": {}} for topic, id_ in self.ids.items()}
        for (topic, number), mark in self.marks.items():
            topics[topic]["partitions"][str(number)] = {name: getattr(mark, name) for name in _STORED}
        return topics

    def settled(self, survey: Survey) -> bool:
        """Whether the survey shows no new partition, and none that has shrunk or been replaced."""
        shrunk = any(mark.offset > survey.ends.get(each, mark.offset) for each, mark in self.marks.items())
        return not (shrunk or self.unplaced(survey) or self.remade(survey))

    def unplaced(self, survey: Survey) -> list[Partition]:
        """The partitions that have no bookmark yet."""
        return [each for each in self._partitions(survey) if each not in self.marks]

    def place(self, partition: Partition, offset: int, survey: Survey) -> Bookmark:
        self.ids.setdefault(partition[0], survey.topics[partition[0]].id)
        self.marks[partition] = Bookmark(offset, first=offset)
        return self.marks[partition]

    def remove(self, topic: str) -> list[Bookmark]:
        del self.ids[topic]
        return [self.marks.pop(partition) for partition in list(self.marks) if partition[0] == topic]

    def remade(self, survey: Survey) -> list[str]:
        """The topics that are not the ones that the bookmarks were made in."""
        return [
            name
            for name, known in self.ids.items()
            if (topic := survey.topics.get(name))
            and ((known and topic.id and known != topic.id) or (name, topic.partitions) in self.marks)
        ]

    def losses(self, survey: Survey, beginnings: Mapping[Partition, int]) -> Iterator[Loss]:
        for partition, mark in self.marks.items():
            topic, number = partition
            if partition not in beginnings:
                continue
            if mark.offset < (resume := beginnings[partition]):
                offsets = f"offsets {mark.offset} to {resume - 1} of topic {topic}, partition {number}"
                yield Loss(partition, resume, f"{offsets} were deleted before they were read")
            elif mark.offset > (end := survey.ends[partition]):
                what = (
                    f"topic {topic}, partition {number} ends at offset {end}, but was read to {mark.offset}"
                )
                yield Loss(partition, resume, f"{what}: it was truncated, or deleted and made again")

    def aim(self, survey: Survey, time: int | None) -> None:
        """A partition that is read to its end in this survey will be at `time`."""
        self.ends = {each: survey.ends[each] for each in self.marks if each in survey.ends}
        unseen = any(topic in survey.problems for topic in self.topics)
        self.complete = not (unseen or self.unplaced(survey) or self.remade(survey))
        for partition, end in self.ends.items():
            self.marks[partition].aim(End(end, time))

    @property
    def time(self) -> int | None:
        """The clock that the partitions allow. One that cannot be seen holds it."""
        return earliest(mark.time for mark in self.marks.values()) if self.complete else None

    @property
    def caught_up(self) -> bool:
        return self.complete and not self.behind()

    def behind(self) -> dict[Partition, Bookmark]:
        return {each: mark for each, end in self.ends.items() if (mark := self.marks[each]).offset < end}

    def wanted(self, readable: Callable[[Partition], bool]) -> list[Partition]:
        """The partitions to read next. The slowest of the readable ones is always among them."""
        behind = {partition: mark for partition, mark in self.behind().items() if readable(partition)}
        slowest = earliest(mark.time for mark in behind.values())
        return [partition for partition, mark in behind.items() if not ahead(mark.time, slowest)]

    def lag(self, ends: Mapping[Partition, int]) -> dict[str, int]:
        lag = dict.fromkeys((topic for topic, _ in self.ends), 0)
        for partition in ends.keys() & self.ends.keys():
            lag[partition[0]] += max(0, ends[partition] - self.marks[partition].offset)
        return lag

    def move(self, partition: Partition, offset: int, stamps: Sequence[int]) -> None:
        mark = self.marks[partition]
        mark.move(offset, stamps)
        mark.last_stamp = stamps[-1] if stamps else mark.last_stamp

    def _partitions(self, survey: Survey) -> Iterator[Partition]:
        for topic in self.topics:
            if topic in survey.topics:
                yield from ((topic, number) for number in range(survey.topics[topic].partitions))
