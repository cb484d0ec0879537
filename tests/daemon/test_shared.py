"""Replicas with no broker, on a real database. Each test stages one race by hand."""

import json
import random
import threading
from itertools import chain

import pytest

from monitor.analysis.readings import table
from monitor.base.settings import SECOND
from monitor.config import Config
from monitor.daemon.replica import SharedRunner
from monitor.daemon.shared import Behind, SharedModel
from monitor.engine import timeline
from monitor.sources.decoders import Encoding
from monitor.sources.events import read_events
from monitor.sources.kafka.batches import Record
from monitor.sources.kafka.consumer import Fetched
from monitor.sources.kafka.decode import Decoder
from monitor.sources.kafka.topics import Leader, Log, Metadata, Position, Topic
from monitor.stores import runs as storage
from monitor.stores.postgres.connection import Conflict
from monitor.stores.postgres.database import Database
from monitor.stores.postgres.journal import Journal
from monitor.stores.store import Away
from tests.daemon.scenes import START, events
from tests.engine.driver import WALL, Driver
from tests.services import wait_until
from tests.services.postgres import query

SETTINGS = {"task": "binary", "label_wait": "2h", "windows": ["10m", "6h"], "segments": ["country"]}
SETTINGS["features"] = ["country"]
PARTITIONS = [("events", number) for number in range(3)]


def metadata(*ends):
    logs = [Log(Leader(1, 0, "id"), 0, end, end) for end in ends]
    return Metadata({"events": Topic("id", 3)}, dict(zip(PARTITIONS, logs, strict=True)), {})


class Hand:
    """A replica's one follower, fed by the test."""

    def __init__(self, url, patience=30, **settings):
        config = Config.model_validate({"models": {"model": SETTINGS | {"predictions": "events"} | settings}})
        self.settings, self.database = config.models["model"], Database(url, patience)
        with self.database.catalog() as catalog:
            journal = Journal(self.database, catalog.open("model", {}).prefix, "model")
            catalog.commit()
        self.model = SharedModel("model", self.settings, journal)
        self.runner = SharedRunner(config, self.model, None)
        if not self.runner.bookmarks.marks:
            self.runner.place(metadata(0, 0, 0))

    def offset(self, partition):
        return self.runner.bookmarks.marks[PARTITIONS[partition]].offset

    def send(self, partition, *sent):
        """The records that follow on from where this replica believes the partition to be."""
        first = self.offset(partition)
        records = [
            Record("events", partition, offset, None, None, json.dumps(each).encode(), [])
            for offset, each in enumerate(sent, first)
        ]
        documents = Decoder(Encoding())(records)
        batch = read_events(documents, self.settings, self.settings.roles("events"))
        self.runner.take(
            batch, documents, {PARTITIONS[partition]: Fetched(records, Position(first + len(sent), 0))}, WALL
        )

    def before_commit(self, action):
        """Call `action` once, when the next batch has been joined and its ids are locked."""

        def join(*arguments):
            del self.model.join
            joined = self.model.join(*arguments)
            action()
            return joined

        self.model.join = join

    def read(self, clock):
        self.runner.advance()
        self.model.advance(round(clock * SECOND))
        return table([self.model.read()])

    def value(self, metric, segment="all"):
        rows = self.read(START + 60).filter(metric=metric, view="recent", window="6h", segment=segment)
        return rows["value"].item() if len(rows) else None


@pytest.fixture
def url(postgres):
    return postgres.database()


@pytest.fixture
def hand(url):
    made = []
    yield lambda **settings: made.append(Hand(url, **settings)) or made[-1]
    for each in made:
        each.database.close()


def prediction(id, country="DE", ts=START):
    return {"id": id, "ts": ts, "score": 0.9, "country": country}


def count(url, rows):
    return query(url, f"SELECT count(*) FROM {rows}")[0][0]


def test_replicas_that_take_turns_and_fold_read_as_one_process(hand, url, monkeypatch):
    monkeypatch.setattr(timeline, "_MOST_FRESH", 500)
    monkeypatch.setattr(storage, "_CACHED_CELLS", 0)
    monkeypatch.setattr(storage, "_UNSAVED_CELLS", 300)
    chance, alone, hands = random.Random(0), Driver(**SETTINGS), [hand() for _ in range(3)]
    feed = sorted(chain(*events(600, apart=400)), key=lambda event: event["ts"])
    deltas, runs = [], []
    for step, first in enumerate(range(0, len(feed), 60)):
        batch, leader = feed[first : first + 60], hands[step // 5 % 3]
        clock = batch[-1]["ts"]
        for each in hands:
            each.model.leads = each is leader
        alone.send(*batch)
        chance.shuffle(batch)
        leader.read(batch[0]["ts"] - 20_000)
        for number, each in enumerate(hands):
            each.send(number, *batch[number::3])
            if number == step % 3:  # the others commit while it folds
                leader.runner.advance()
        leader.model.fold()
        expected = alone.read(clock)
        for each in chance.sample(hands, 3):
            assert each.read(clock).equals(expected)
        deltas.append(count(url, "(SELECT DISTINCT serial FROM monitor_deltas) AS batches"))
        runs.append(count(url, "monitor_entries"))
    assert hand().read(clock).equals(expected)
    assert max(deltas) <= 6
    assert max(runs[15:]) < 1.5 * max(runs[:15])
    assert count(url, "monitor_held_1") < 600 / 4


def test_a_batch_that_another_replica_has_committed_is_dropped(hand):
    evicted, heir = hand(), hand()
    heir.send(0, prediction("a"), {"id": "bad", "score": 7})
    evicted.send(0, prediction("a"), {"id": "bad", "score": 7}, prediction("b"))
    assert (evicted.value("predictions"), evicted.offset(0)) == (1, 2)
    assert evicted.runner.report().outcomes == {
        "used": 1,
        "delayed": 0,
        "repeat": 0,
        "rejected": 1,
        "no_label": 0,
        "tombstone": 0,
    }
    assert [letter.id for letter in evicted.model.dead_letters()] == ["bad"]
    evicted.send(0, prediction("b"))
    assert heir.value("predictions") == 2


@pytest.mark.parametrize("held", [False, True])
def test_a_prediction_and_its_label_meet_though_they_come_at_the_same_moment(hand, url, held):
    first, second = hand(), hand()
    if held:
        first.send(2, {"id": "a", "ts": START - 1, "label": 0})
    rival = threading.Thread(target=second.send, args=(1, {"id": "a", "ts": START, "label": 1}))

    def race():
        rival.start()
        wait_until(lambda: count(url, "pg_locks WHERE NOT granted"))

    first.before_commit(race)
    first.send(0, prediction("a"))
    rival.join()
    assert [first.value(metric) for metric in ("predictions", "labelled", "tp")] == [1, 1, 1]


def test_a_replica_that_freezes_with_ids_locked_is_cut_off(hand):
    frozen, heir = hand(), hand(patience=0.5)
    frozen.before_commit(lambda: heir.send(0, prediction("a")))
    with pytest.raises(Away):
        frozen.send(0, prediction("a"))
    assert heir.value("predictions") == 1


def test_two_replicas_cannot_both_fill_the_last_place_among_the_segments(hand):
    first, second = (hand(limits={"segments": 1}) for _ in range(2))
    first.before_commit(lambda: second.send(1, prediction("b", "FR")))
    first.send(0, prediction("a", "DE"))
    assert [second.value("predictions", each) for each in ("DE", "FR", "(other)")] == [None, 1, 1]
    assert any("more than 1 values" in warning for warning in second.model.read().warnings)


def test_a_replica_with_an_old_clock_cannot_bring_back_a_forgotten_event(hand, url):
    leader, sleeper = hand(), hand()
    leader.send(0, prediction("a"))
    for days in (1, 2):
        leader.read(START + days * 86_400)
        leader.model.fold()
    assert count(url, "monitor_held_1") == 0
    sleeper.send(1, prediction("a"))
    assert sleeper.offset(1) == 0
    with pytest.raises(Behind):
        sleeper.runner.advance()


def test_of_two_replicas_that_fold_at_once_one_wins(hand):
    first, second = hand(), hand()
    first.send(0, prediction("a"))
    assert first.value("predictions") == second.value("predictions") == 1
    first.model.fold()
    with pytest.raises(Conflict):
        second.model.fold()
    second.send(1, prediction("b"))
    assert second.value("predictions") == 2
    second.model.fold()
    assert first.value("predictions") == hand().value("predictions") == 2


def test_the_clock_waits_for_a_partition_that_another_replica_reads(hand):
    first, second = hand(), hand()
    first.runner.aim(metadata(1, 1, 0), START * SECOND, asked=1.0)
    first.send(0, prediction("a"))
    first.runner.advance()
    assert (first.model.clock, first.runner.covered) == (None, None)
    second.send(1, prediction("b"))
    for each in (first, second):
        each.runner.advance()
        assert each.model.clock == START * SECOND
    assert first.runner.covered == 1.0


def test_metadata_that_another_replica_has_read_past_is_no_gap(hand):
    slow, quick = hand(), hand()
    quick.send(0, prediction("a"), prediction("b"))
    slow.runner.place(metadata(1, 0, 0))
    assert (slow.offset(0), slow.runner.report().gaps) == (2, 0)
