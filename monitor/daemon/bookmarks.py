"""A model's place in its topics, and what to do when the topics no longer hold it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from monitor.engine.clock import End, Progress, ahead, earliest
from monitor.sources.kafka.consumer import Partition, Survey

_STORED = ("offset", "first", "last_stamp", "lost_since")


@dataclass
class Bookmark(Progress):
    first: int = 0  # the offset at which the model began
    last_stamp: int | None = None
    lost_since: int | None = None  # the start of a skipped gap, until an event shows where it ends


class Loss(NamedTuple):
    """Records that are gone, unread."""

    partition: Partition
    resume: int  # the first offset that is still there
    what: str


class Bookmarks:
    def __init__(self, topics: Collection[str], stored: Mapping[str, Any]) -> None:
        self.topics = list(topics)
        kept = {topic: stored[topic] for topic in topics if topic in stored}
        self.ids: dict[str, str | None] = {topic: held["id"] for topic, held in kept.items()}
        self.marks: dict[Partition, Bookmark] = {
            (topic, int(number)): Bookmark(**mark)
            for topic, held in kept.items()
            for number, mark in held["partitions"].items()
        }
        self._complete = False  # whether the last survey gave an end for every partition of every topic
        self._ends: Mapping[Partition, int] = {}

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
        self._ends = {each: survey.ends[each] for each in self.marks if each in survey.ends}
        self._complete = not any(topic in survey.problems for topic in self.topics)
        for partition, end in self._ends.items():
            self.marks[partition].aim(End(end, time))

    @property
    def time(self) -> int | None:
        """The clock that the partitions allow. One that cannot be seen holds it."""
        return earliest(mark.time for mark in self.marks.values()) if self._complete else None

    @property
    def caught_up(self) -> bool:
        return self._complete and not self.behind()

    def behind(self) -> dict[Partition, Bookmark]:
        return {each: mark for each, end in self._ends.items() if (mark := self.marks[each]).offset < end}

    def wanted(self, readable: Callable[[str], bool]) -> list[Partition]:
        """The partitions to read next. The slowest is always among them."""
        behind = {partition: mark for partition, mark in self.behind().items() if readable(partition[0])}
        slowest = earliest(mark.time for mark in behind.values())
        return [partition for partition, mark in behind.items() if not ahead(mark.time, slowest)]

    def lag(self) -> dict[str, int]:
        lag = dict.fromkeys((topic for topic, _ in self._ends), 0)
        for partition, mark in self.behind().items():
            lag[partition[0]] += self._ends[partition] - mark.offset
        return lag

    def move(self, partition: Partition, offset: int, stamps: Sequence[int]) -> None:
        mark = self.marks[partition]
        mark.move(offset, stamps)
        mark.last_stamp = stamps[-1] if stamps else mark.last_stamp

    def _partitions(self, survey: Survey) -> Iterator[Partition]:
        for topic in self.topics:
            if topic in survey.topics:
                yield from ((topic, number) for number in range(survey.topics[topic].partitions))
