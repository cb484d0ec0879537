"""What topics hold, as plain data, and how that is put into requests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from kafka import errors as kafka_errors

Partition = tuple[str, int]  # a topic, and a number in it


class Topic(NamedTuple):
    id: str | None  # a topic that is deleted and made again gets a new one; old brokers give none
    partitions: int


class Leader(NamedTuple):
    broker: int
    epoch: int | None  # it rises with every election; old brokers give none
    topic_id: str | None


class Position(NamedTuple):
    """Where a reader is. An offset will not do: after a truncation, other records take the same ones."""

    offset: int  # of the next record
    epoch: int | None = None  # of the leader that wrote the record before it


class Unreadable(NamedTuple):
    """The offsets of a batch that cannot be unpacked."""

    start: int
    end: int
    why: str


class Log(NamedTuple):
    """One partition, as its leader has it."""

    leader: Leader
    start: int
    stable: int  # it can be read up to here. Beyond, records wait behind a transaction that is still open.
    end: int
    epoch_ends: Mapping[int, int] = {}  # where the records of earlier leaders end
    unreadable: tuple[Unreadable, ...] = ()

    def shared_with(self, position: Position) -> int | None:
        """Up to where it has the records that a reader has read. None if its leader has not been asked."""
        if position.epoch is None or self.leader.epoch in (None, position.epoch):
            return min(position.offset, self.end)
        if position.epoch not in self.epoch_ends:
            return None
        return min(position.offset, self.end, self.epoch_ends[position.epoch])


class Problem(NamedTuple):
    """Why a topic cannot be read now."""

    cause: Literal["missing_topic", "not_authorized", "no_leader", "unreadable"]
    text: str


class Metadata(NamedTuple):
    """What the topics held at one moment."""

    topics: dict[str, Topic]
    logs: dict[Partition, Log]
    problems: dict[str, Problem]  # for each of the other topics


def named(partition: Partition) -> str:
    return f"topic {partition[0]}, partition {partition[1]}"


def refusal(partition: Partition, error: type[Exception]) -> Problem:
    """What a broker's error about one partition means."""
    if error is kafka_errors.TopicAuthorizationFailedError:
        return Problem("not_authorized", f"this user may not read topic {partition[0]}")
    if issubclass(error, kafka_errors.RetriableError) and error is not kafka_errors.CorruptRecordError:
        return Problem("no_leader", f"{named(partition)} is changing its leader ({error.__name__})")
    return Problem("unreadable", f"the broker cannot give {named(partition)} ({error.__name__})")


def by_topic(entries: Iterable[tuple[Partition, Any]]) -> list[tuple[str, list[Any]]]:
    """Entries about partitions, nested as every request has them."""
    topics = defaultdict(list)
    for (topic, _), entry in entries:
        topics[topic].append(entry)
    return list(topics.items())


def on_wire(epoch: int | None) -> int:
    return -1 if epoch is None else epoch
