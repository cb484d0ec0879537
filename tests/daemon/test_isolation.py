"""One model's trouble is its own."""

import json

import pytest

from monitor.base.errors import RunError
from tests.daemon.scenes import START, events, model, one_partition_each, send

MORE = START + 6000


@pytest.fixture
def pair(kafka, bench):
    """`pair(**settings)` is a loop with the models `m` and `sound`, which have read 100 predictions each."""

    def make(**settings):
        daemon = bench(kafka, one_partition_each(kafka), **settings)
        daemon.config["models"]["sound"] = one_partition_each(kafka)
        for each in daemon.config["models"].values():
            send(kafka, each, *events(100))
        return daemon.start().catch_up(), daemon.config["models"]["m"]

    return make


def assert_paused_alone(kafka, daemon, caplog, cause, text):
    daemon.turn_until(lambda: text in daemon.page("/readyz", model="m"))
    sent = [old + new for old, new in zip(events(100), events(50, MORE, seed=1), strict=True)]
    send(kafka, daemon.config["models"]["sound"], *events(50, MORE, seed=1))
    daemon.catch_up("sound").assert_as_replayed(*sent, "sound")
    daemon.turn_until(
        lambda: daemon.page("/readyz", model="sound") == daemon.page("/readyz", models="any") == "ok\n"
    )
    assert daemon.routes["/readyz"]({}).status == daemon.routes["/readyz"]({"model": "m"}).status == 503
    assert daemon.gauge("monitor_paused", model="m", cause=cause) == daemon.gauge("monitor_paused") == 1
    assert (daemon.gauge("monitor_kafka_up"), daemon.gauge("monitor_ready", model="m")) == (1, 0)
    assert text in daemon.page("/", model="m")
    assert text not in daemon.page("/", model="sound")
    assert text in caplog.text


@pytest.mark.parametrize("state", ["folder", "postgres"])
def test_a_gap_pauses_one_model_and_stops_the_process_when_none_can_run(kafka, postgres, pair, caplog, state):
    daemon, settings = pair(**{"state": postgres.database()} if state == "postgres" else {})
    kafka.send(settings["predictions"], events(50, MORE, seed=1)[0])
    kafka.delete_records(settings["predictions"], 0, before=110)
    assert_paused_alone(kafka, daemon, caplog, "gap", "offsets 102 to 109")
    daemon.turn_until(lambda: daemon.gauge("monitor_lag_records", model="m") == 51)

    other = daemon.config["models"]["sound"]["labels"]
    kafka.send(other, [b"lost"])
    kafka.delete_records(other, 0, before=136)
    with pytest.raises(RunError, match=r"(?s)m: offsets 102 to 109 .*sound: offsets 135 to 135"):
        daemon.catch_up("sound")
    settings["on_gap"] = "skip"
    assert daemon.start().catch_up("m").report().gaps == 1
    assert "sound: paused" in daemon.page("/readyz")


def test_a_topic_without_read_rights_pauses_its_model_until_they_are_given(kafka, pair, caplog):
    daemon, settings = pair()
    kafka.permit(settings["labels"], "DESCRIBE", "WRITE")
    send(kafka, settings, *(new := events(50, MORE, seed=1)))
    assert_paused_alone(kafka, daemon, caplog, "not_authorized", f"may not read topic {settings['labels']}")
    kafka.permit(settings["labels"], "READ")
    daemon.catch_up().assert_as_replayed(*(old + more for old, more in zip(events(100), new, strict=True)))
    assert daemon.gauge("monitor_paused") == 0


@pytest.mark.parametrize("why", ["its checksum is wrong", "it unpacks to more than 128 MiB"])
def test_an_unreadable_batch_pauses_its_model_or_is_skipped_as_a_gap(kafka, pair, caplog, why):
    daemon, settings = pair()
    topic, rows = settings["predictions"], events(30, MORE, seed=1)[0]
    kafka.send(topic, rows[:10])
    if "checksum" in why:
        kafka.send(topic, [rows[10] | {"note": "intact"}])
        with kafka.segments(topic)[0].open("r+b") as segment:
            segment.seek(segment.read().index(b"intact"))
            segment.write(b"broken")
    else:
        producer = kafka.producer(**{"compression.type": "zstd", "message.max.bytes": 10**9})
        producer.produce(topic, json.dumps(rows[10] | {"note": " " * 2**27}))
        assert producer.flush(60) == 0
    kafka.send(topic, rows[11:])
    assert_paused_alone(
        kafka,
        daemon,
        caplog,
        "gap",
        f"offsets 112 to 112 of topic {topic}, partition 0 cannot be read: {why}",
    )
    settings["on_gap"] = "skip"
    report = daemon.start().catch_up().report()
    assert (report.gaps, sum(report.outcomes.values())) == (1, sum(map(len, events(100))) + len(rows) - 1)


def test_a_bug_in_one_model_halts_it_with_its_state_as_last_committed(kafka, pair, caplog, monkeypatch):
    daemon, settings = pair()
    monkeypatch.setattr(
        daemon.loop.models["m"].timelines, "add", lambda tallies: 1 / 0
    )  # its events are staged
    send(kafka, settings, *(new := events(50, MORE, seed=1)))
    assert_paused_alone(kafka, daemon, caplog, "bug", "a bug has halted it (ZeroDivisionError)")
    daemon.start().catch_up().assert_as_replayed(
        *(old + more for old, more in zip(events(100), new, strict=True))
    )


def test_a_flood_of_bad_records_takes_no_turn_from_another_model(kafka, bench):
    flooded, sound = model(kafka, predictions=kafka.topic(6)), model(kafka)
    daemon = bench(kafka, flooded, clock="wall")
    daemon.config["models"]["sound"] = sound
    daemon.start().catch_up()
    for partition in range(6):
        kafka.send(flooded["predictions"], [b'{"id": 1, "score": "high"}'] * 20_000, partition=partition)
    runner = daemon.worker.runners[1]
    for number in range(5):
        kafka.send(sound["predictions"], [{"id": number, "score": 0.5}])
        daemon.turn_until(lambda number=number: runner.model.checkpoint.counts["predictions"] > number)
        assert not runner.in_backlog
    assert daemon.worker.runners[0].in_backlog
    assert daemon.catch_up().report().rejections == {"invalid_score": 120_000}


def test_readyz_knows_no_other_models(embedded, bench):
    answer = bench(embedded, model(embedded)).start().routes["/readyz"]({"model": "n"})
    assert (answer.status, answer.body) == (404, b"There is no model 'n'. Choose from: m.\n")
