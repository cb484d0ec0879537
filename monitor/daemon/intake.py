"""From Kafka to the models: one consumer for all of them, and each record decoded once."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from monitor.config import Config
from monitor.daemon.pauses import Pause
from monitor.daemon.runner import Runner
from monitor.sources.decoders import rows_of
from monitor.sources.decoders.registry import Registry
from monitor.sources.events import Fields, read_events
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.consumer import Consumer, Fetched, Read
from monitor.sources.kafka.decode import Decoder
from monitor.sources.kafka.topics import Metadata, Partition
from monitor.sources.records import Records

KAFKA = "Kafka"
_RETRY = 2  # seconds before a topic that failed is read again
_BESIDE_LIVE = 10_000  # records in a turn, while another model has to stay ready
_MOST_VALUES = 2**20  # of features in a turn: however short a label is, it brings back its prediction's
_REGISTRY_PATIENCE = 2  # seconds of a turn, however many schemas its records name
_FIRST_ROWS = 1000  # taken for granted in a record, until a topic has shown the size of its batches
_FEW_MODELS, _LARGEST_SCALE = 5, 4


def topics(config: Config) -> list[str]:
    return list(dict.fromkeys(topic for model in config.models.values() for topic in model.topics))


class _Decoded(NamedTuple):
    """What a topic gave in one turn, for the models that read it alike to share."""

    records: dict[object, Records]
    rows: dict[object, Fields]


class Intake:
    def __init__(self, config: Config, runners: Sequence[Runner]) -> None:
        self._runners = runners
        self._most = _MOST_VALUES // max(1, *(len(each.features) for each in config.models.values()))
        self._consumer = Consumer(config.kafka, topics(config))
        url = config.kafka.schema_registry
        registry = Registry(url.get_secret_value(), _REGISTRY_PATIENCE) if url else None
        sources = [(model, *each) for model in config.models.values() for each in model.topics.items()]
        self._decoders = {encoding: Decoder(encoding, registry) for _, _, encoding in sources}
        self._rows = {topic: _FIRST_ROWS for model, topic, _ in sources if model.roles(topic).batching}
        self._unseen: dict[str, Pause] = {}  # the topics that the last metadata refresh lacked
        self._failed: dict[str, tuple[float, Pause]] = {}  # by topic, with the time to try again
        self._leaders_turn = False
        self._offered = self._kept = 0  # records in the last turn, counted once for each model
        self.problems: dict[str, str] = {KAFKA: "connecting to Kafka"}  # those of all models

    def turn(self, wall: int, share: Container[Partition] | None = None) -> bool:
        """Give the models one batch, from a `share` of the partitions or all. True if more is waiting."""
        live = any(not runner.in_backlog and runner.covered for runner in self._running)
        try:
            metadata = self._refresh(wall)
            starts = self._starts(share)
            most, scale = (min(self._most, _BESIDE_LIVE), 1) if live else (self._most, self._scale)
            read = self._consumer.read(starts, metadata, most, scale, self._rows)
        except Unavailable as error:
            self.problems, self._unseen = {KAFKA: str(error)}, {}
            return False
        self.problems = {}
        self._offered = self._kept = 0
        self._deliver(read, starts, wall)
        return bool(read.fetched) and bool(self._wanted(share))

    def pauses(self, runner: Runner) -> list[Pause]:
        if runner.halted:
            return [runner.halted]
        if self.problems:
            return []
        unread = {topic for topic, _ in runner.bookmarks.behind()}
        failed = [pause for topic, (_, pause) in self._failed.items() if topic in unread]
        unseen = [self._unseen[topic] for topic in runner.config.topics if topic in self._unseen]
        return [*unseen, *failed, *runner.withheld()]

    def close(self) -> None:
        self._consumer.close()

    @property
    def _running(self) -> list[Runner]:
        return [runner for runner in self._runners if not runner.halted]

    @property
    def _scale(self) -> int:
        """A batch costs each model much the same however few records it keeps, so where many models
        divide their topics, batches are this many times as large."""
        parts = min(len(self._running), self._offered // max(1, self._kept))
        return max(1, min(parts // _FEW_MODELS, _LARGEST_SCALE))

    def _refresh(self, wall: int) -> Metadata:
        marks = [each for runner in self._running for each in runner.bookmarks.marks.items()]
        asked, metadata = (
            time.monotonic(),
            self._consumer.metadata((each, mark.position) for each, mark in marks),
        )
        self._unseen = {topic: Pause(*problem) for topic, problem in metadata.problems.items()}
        for runner in self._runners:
            with runner.isolated():
                if not (runner.halted or runner.bookmarks.settled(metadata)):
                    runner.place(metadata)
            runner.aim(metadata, wall, asked)  # a halted model's lag goes on growing
        return metadata

    def _wanted(self, share: Container[Partition] | None) -> set[Partition]:
        """A replica keeps only its own partitions in step: two could wait for each other for ever."""

        def readable(partition: Partition) -> bool:
            retry, _ = self._failed.get(partition[0], (0, None))
            return (share is None or partition in share) and time.monotonic() >= retry

        return {each for runner in self._running for each in runner.bookmarks.wanted(readable)}

    def _starts(self, share: Container[Partition] | None) -> dict[Partition, int]:
        """Where models are at different offsets, the last and the first take turns, so that one that is
        reading a topic again does not hold up those that are live."""
        offsets, wanted = defaultdict(list), self._wanted(share)
        for runner in self._running:
            for partition, mark in runner.bookmarks.behind().items():
                offsets[partition].append(mark.offset)
        # A replica that has lost a topic's partitions would never learn that it is mended.
        own = {topic for topic, number in offsets if share is None or (topic, number) in share}
        self._failed = {topic: each for topic, each in self._failed.items() if topic in own}
        self._leaders_turn = not self._leaders_turn
        return {partition: (max if self._leaders_turn else min)(offsets[partition]) for partition in wanted}

    def _deliver(self, read: Read, starts: Mapping[Partition, int], wall: int) -> None:
        by_topic: dict[str, dict[Partition, Fetched]] = defaultdict(dict)
        for partition, part in read.fetched.items():
            by_topic[partition[0]][partition] = part
        failed = {topic: Pause(*problem) for topic, problem in read.problems.items()}
        for topic, fetched in by_topic.items():
            self._failed.pop(topic, None)
            decoded = _Decoded({}, {})
            for runner in self._running:
                with runner.isolated():
                    try:
                        self._give(runner, topic, _unread(runner, fetched, starts), decoded, wall)
                    except Unavailable as error:  # its bookmarks stay, so these records come again
                        failed[topic] = Pause("schema_registry", str(error))
            if topic in self._rows and (records := max(map(len, decoded.records.values()), default=0)):
                rows = max((len(each.records) for each in decoded.rows.values()), default=0)
                self._rows[topic] = max(1, rows // records, self._rows[topic] // 8)
        self._failed |= {topic: (time.monotonic() + _RETRY, pause) for topic, pause in failed.items()}

    def _give(
        self,
        runner: Runner,
        topic: str,
        unread: Mapping[Partition, Fetched],
        decoded: _Decoded,
        wall: int,
    ) -> None:
        if not unread:
            return
        config = runner.config
        encoding, roles = config.topics[topic], config.roles(topic)
        key = encoding, *((each, len(part.records)) for each, part in unread.items())
        if key not in decoded.records:
            records = [record for part in unread.values() for record in part.records]
            decoded.records[key] = self._decoders[encoding](records)
        if (key, roles.batching) not in decoded.rows:
            decoded.rows[key, roles.batching] = Fields(rows_of(decoded.records[key], roles.batching))
        fields = decoded.rows[key, roles.batching]
        batch = read_events(fields, config, roles, runner.shapes)
        self._offered += len(fields.records)
        self._kept += len(batch.predictions) + len(batch.labels) + len(batch.rejected)
        runner.take(runner.as_held(batch), fields.records, unread, wall)


def _unread(
    runner: Runner, fetched: Mapping[Partition, Fetched], starts: Mapping[Partition, int]
) -> dict[Partition, Fetched]:
    """The fetched records that follow on from the model's bookmarks."""
    unread, bookmarks = {}, runner.bookmarks
    for partition, (records, end) in fetched.items():
        if (
            partition in bookmarks.logs
            and starts[partition] <= bookmarks.marks[partition].offset < end.offset
        ):
            first = bisect_left(records, bookmarks.marks[partition].offset, key=attrgetter("offset"))
            unread[partition] = Fetched(records[first:] if first else records, end)
    return unread
