"""Asks the brokers what the topics hold."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from kafka import TopicPartition
from kafka import errors as kafka_errors
from kafka.protocol.consumer import (
    IsolationLevel,
    ListOffsetsRequest,
    OffsetForLeaderEpochRequest,
    OffsetSpec,
)

from monitor.sources.kafka import connection
from monitor.sources.kafka.connection import Connection
from monitor.sources.kafka.topics import (
    Leader,
    Log,
    Metadata,
    Partition,
    Position,
    Problem,
    Topic,
    by_topic,
    named,
    on_wire,
    refusal,
)

Leaders = Mapping[Partition, Leader]


class MetadataClient:
    def __init__(self, over: Connection, topics: Collection[str]) -> None:
        self._connection, self._topics = over, list(topics)
        self._logs: dict[Partition, Log] = {}
        self._problems: dict[str, Problem] = {}
        self._unanswered: dict[int, Future[Any]] = {}  # by broker

    def metadata(self, readers: Iterable[tuple[Partition, Position]]) -> Metadata:
        """It says enough to tell whether each of the `readers` can go on from its position."""
        positions = defaultdict(set)
        for partition, position in readers:
            positions[partition].add(position)
        self._problems = {}
        try:
            with self._connection.opened():
                # Partitions are listed every time: the clock must not pass the events of one that was added.
                topics, leaders = self._described(self._connection.metadata(self._topics))
                logs = self._with_epoch_ends(self._measured(leaders, positions), positions)
        except Exception:
            self._unanswered = {}
            raise
        self._logs = {each: log for each, log in logs.items() if each[0] not in self._problems}
        topics = {name: topic for name, topic in topics.items() if name not in self._problems}
        return Metadata(topics, self._logs, self._problems)

    def _described(self, cluster: Any) -> tuple[dict[str, Topic], dict[Partition, Leader]]:
        topics, leaders = {}, {}
        for name in self._topics:
            numbers = cluster.partitions_for_topic(name)
            if name in cluster.unauthorized_topics:
                self._problems[name] = refusal((name, 0), kafka_errors.TopicAuthorizationFailedError)
            elif not numbers:
                self._problems[name] = Problem("missing_topic", f"topic {name} does not exist")
            elif leaderless := numbers - (cluster.available_partitions_for_topic(name) or set()):
                self._problems[name] = Problem("no_leader", f"{named((name, min(leaderless)))} has no leader")
            else:
                topic_id = str(known) if (known := cluster.topic_id(name)) else None
                topics[name] = Topic(topic_id, len(numbers))
                for number in numbers:
                    broker = cluster.leader_for_partition(partition := TopicPartition(name, number))
                    epoch = cluster.leader_epoch_for_partition(partition)
                    leaders[name, number] = Leader(broker, None if epoch == -1 else epoch, topic_id)
        return topics, leaders

    def _measured(
        self, leaders: Leaders, positions: Mapping[Partition, set[Position]]
    ) -> dict[Partition, Log]:
        """The end is asked first, so that only an open transaction can put the stable offset before it."""
        ends = self._ask(partial(_offsets, OffsetSpec.LATEST, IsolationLevel.READ_UNCOMMITTED), leaders)
        known = {each: log for each, log in self._logs.items() if log.leader == leaders.get(each)}
        logs = {
            each: log
            for each, log in known.items()
            if each in ends
            and log.stable == ends[each].offset
            and {position.offset for position in positions.get(each, ())} == {log.stable}
        }
        changed = {each: leaders[each] for each in ends.keys() - logs.keys()}
        stable = self._ask(partial(_offsets, OffsetSpec.LATEST, IsolationLevel.READ_COMMITTED), changed)
        starts = self._ask(partial(_offsets, OffsetSpec.EARLIEST, IsolationLevel.READ_UNCOMMITTED), changed)
        for each in stable.keys() & starts.keys():
            start, end = starts[each].offset, max(starts[each].offset, ends[each].offset)
            epoch_ends = known[each].epoch_ends if each in known else {}
            logs[each] = Log(leaders[each], start, min(stable[each].offset, end), end, epoch_ends)
        return logs

    def _with_epoch_ends(
        self, logs: dict[Partition, Log], positions: Mapping[Partition, set[Position]]
    ) -> dict[Partition, Log]:
        """A request takes one epoch for a partition, and readers at different offsets may need several."""
        while epochs := {
            each: on_wire(position.epoch)
            for each, log in logs.items()
            for position in positions.get(each, ())
            if log.shared_with(position) is None and each[0] not in self._problems
        }:
            answers = self._ask(partial(_epoch_ends, epochs), {each: logs[each].leader for each in epochs})
            for each, answer in answers.items():
                ends = {**logs[each].epoch_ends, epochs[each]: max(0, answer.end_offset)}
                logs[each] = logs[each]._replace(epoch_ends=ends)
        return logs

    def _ask(self, request: Callable[[Leaders], Any], leaders: Leaders) -> dict[Partition, Any]:
        """Each partition's part of its leader's answer. The topics of the others get a problem."""
        brokers: dict[int, dict[Partition, Leader]] = defaultdict(dict)
        for partition, leader in leaders.items():
            if partition[0] not in self._problems:
                brokers[leader.broker][partition] = leader
        found = {}
        for broker, answer in self._answers({each: request(led) for each, led in brokers.items()}).items():
            parts = {} if isinstance(answer, Exception) else _by_partition(answer)
            for partition in brokers[broker]:
                if partition not in parts:
                    why = self._connection.causes.explain(answer)
                    text = f"broker {broker}, the leader of {named(partition)}, is out of reach. {why}"
                    self._problems.setdefault(partition[0], Problem("no_leader", text))
                elif code := parts[partition].error_code:
                    self._problems[partition[0]] = refusal(partition, kafka_errors.for_code(code))
                else:
                    found[partition] = parts[partition]
        return found

    def _answers(self, requests: Mapping[int, Any]) -> dict[int, Any]:
        """An answer or an error from each broker. One that has let a request wait is not waited for again,
        until it has answered one: it would hold up the topics of all the others."""
        sent = {}
        for broker, request in requests.items():
            earlier = self._unanswered.get(broker)
            if earlier is None or (earlier.done() and not earlier.exception()):
                self._unanswered.pop(broker, None)
                sent[broker] = self._connection.send(broker, request)
            elif earlier.done():
                self._unanswered[broker] = self._connection.send(broker, request)
        wait(sent.values(), connection.PATIENCE)
        answers = dict.fromkeys(requests, kafka_errors.KafkaTimeoutError("no answer"))
        for broker, answer in sent.items():
            if answer.done():
                answers[broker] = answer.exception() or answer.result()
            else:
                self._unanswered[broker] = answer
        return answers


def _offsets(which: int, isolation: int, leaders: Leaders) -> Any:
    entry = partial(ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition, timestamp=which)
    topics = by_topic(
        (each, entry(partition_index=each[1], current_leader_epoch=on_wire(leader.epoch)))
        for each, leader in leaders.items()
    )
    return ListOffsetsRequest(isolation_level=isolation, topics=topics, min_version=2)


def _epoch_ends(epochs: Mapping[Partition, int], leaders: Leaders) -> Any:
    entry = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition
    topics = by_topic(
        (each, entry(partition=each[1], current_leader_epoch=leader.epoch, leader_epoch=epochs[each]))
        for each, leader in leaders.items()
    )
    return OffsetForLeaderEpochRequest(replica_id=-1, topics=topics)


def _by_partition(answer: Any) -> dict[Partition, Any]:
    if answer.API_KEY == ListOffsetsRequest.API_KEY:
        return {(each.name, part.partition_index): part for each in answer.topics for part in each.partitions}
    return {(each.topic, part.partition): part for each in answer.topics for part in each.partitions}
