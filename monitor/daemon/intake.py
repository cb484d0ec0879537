"""From Kafka to the models: one consumer for all of them, and each record decoded once."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from operator import attrgetter

from monitor.config import Config
from monitor.daemon.follower import Follower
from monitor.daemon.logs import log
from monitor.sources.events import read_events
from monitor.sources.kafka.avro import Registry
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.consumer import Consumer, OutOfRange, Partition, Stretch, Survey
from monitor.sources.kafka.decode import decode
from monitor.sources.records import Documents

KAFKA = "Kafka"
_RETRY = 2  # seconds before a topic whose registry was away is read again


def topics(config: Config) -> list[str]:
    return list(dict.fromkeys(topic for model in config.models.values() for topic in model.topics))


class Intake:
    def __init__(self, config: Config, followers: Sequence[Follower]) -> None:
        self._followers = followers
        self._consumer = Consumer(config.kafka, topics(config))
        registry = config.kafka.schema_registry
        self._registry = Registry(registry.get_secret_value()) if registry else None
        self._undecodable: dict[str, tuple[float, str]] = {}  # by topic: when to try again, and the problem
        self._verified = False
        self._leaders_turn = False
        self.problems: dict[str, str] = {KAFKA: "connecting to Kafka"}  # by what is waited for

    def turn(self, wall: int, share: Container[Partition] | None = None) -> bool:
        """Give the models one batch, from a `share` of the partitions or all. True if more is waiting."""
        try:
            asked, survey = time.monotonic(), self._consumer.survey()
            self._place(survey)
            for follower in self._followers:
                follower.aim(survey, wall, asked)
            starts = self._starts(share)
            stretches = self._consumer.read(starts, survey.ends) if starts else {}
        except OutOfRange:
            log.warning("Kafka no longer holds an offset that was to be read.")
            self._verified = False
            return False
        except Unavailable as error:
            self.problems = {KAFKA: str(error)}
            return False
        by_topic: dict[str, dict[Partition, Stretch]] = defaultdict(dict)
        for partition, stretch in stretches.items():
            by_topic[partition[0]][partition] = stretch
        for topic, of_topic in by_topic.items():
            self._deliver(topic, of_topic, starts, wall)
        problems = survey.problems | {topic: problem for topic, (_, problem) in self._undecodable.items()}
        self.problems = {f"topic {topic}": problem for topic, problem in problems.items()}
        return bool(stretches) and bool(self._wanted(share))

    def close(self) -> None:
        self._consumer.close()

    def _place(self, survey: Survey) -> None:
        if not (self._verified and all(follower.bookmarks.settled(survey) for follower in self._followers)):
            beginnings = self._consumer.beginnings(survey.ends)
            for follower in self._followers:
                follower.place(survey, beginnings)
            self._verified = True

    def _wanted(self, share: Container[Partition] | None) -> set[Partition]:
        """A replica keeps only its own partitions in step: two could wait for each other for ever."""

        def readable(partition: Partition) -> bool:
            retry, _ = self._undecodable.get(partition[0], (0, ""))
            return (share is None or partition in share) and time.monotonic() >= retry

        return {each for follower in self._followers for each in follower.bookmarks.wanted(readable)}

    def _starts(self, share: Container[Partition] | None) -> dict[Partition, int]:
        """Where models are at different offsets, the last and the first take turns, so that one that is
        reading a topic again does not hold up those that are live."""
        offsets, wanted = defaultdict(list), self._wanted(share)
        for follower in self._followers:
            for partition, mark in follower.bookmarks.behind().items():
                offsets[partition].append(mark.offset)
        self._leaders_turn = not self._leaders_turn
        return {partition: (max if self._leaders_turn else min)(offsets[partition]) for partition in wanted}

    def _deliver(
        self, topic: str, stretches: Mapping[Partition, Stretch], starts: Mapping[Partition, int], wall: int
    ) -> None:
        decoded: dict[object, Documents] = {}
        for follower in self._followers:
            if not (unread := _unread(follower, stretches, starts)):
                continue
            config = follower.config
            key = config.topics[topic], *((each, len(stretch.records)) for each, stretch in unread.items())
            try:
                if key not in decoded:
                    records = [record for stretch in unread.values() for record in stretch.records]
                    decoded[key] = decode(records, self._registry if config.topics[topic] == "avro" else None)
                batch = read_events(decoded[key], config, config.roles(topic))
            except Unavailable as error:  # the bookmarks stay where they are, so these records come again
                self._undecodable[topic] = time.monotonic() + _RETRY, str(error)
                return
            follower.take(batch, decoded[key], unread, wall)
        self._undecodable.pop(topic, None)


def _unread(
    follower: Follower, stretches: Mapping[Partition, Stretch], starts: Mapping[Partition, int]
) -> dict[Partition, Stretch]:
    """The parts of the stretches that follow on from the model's bookmarks."""
    unread = {}
    for partition, (records, next_offset) in stretches.items():
        mark = follower.bookmarks.marks.get(partition)
        if mark and starts[partition] <= mark.offset < next_offset:
            first = bisect_left(records, mark.offset, key=attrgetter("offset"))
            unread[partition] = Stretch(records[first:], next_offset)
    return unread
