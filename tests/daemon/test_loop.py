"""The loop on the embedded broker, turned by hand."""

import json
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from monitor.base.errors import InputError
from monitor.base.settings import HOUR
from monitor.daemon import logs, loop, solo
from monitor.daemon.web import routes
from monitor.sources.kafka import consumer
from tests.daemon.scenes import START, assert_as_replayed, events, just_now, model, send


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(consumer, "_MOST_RECORDS", 300)


def stop_the_time(monkeypatch, module):
    now = time.monotonic()
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now, time=time.time))


def test_a_backlog_of_many_waits_makes_nothing_late_through_crashes(embedded, bench, small_batches):
    settings, (predictions, labels) = model(embedded), events(1500)
    for partition in range(3):
        embedded.send(settings["predictions"], predictions[partition::3], partition=partition)
    embedded.send(settings["labels"], labels, partition=0)
    daemon, clocks = bench(embedded, settings), []
    for _ in range(3):
        daemon.start()
        daemon.turn_until(lambda: daemon.loop.models["m"].clock not in (None, *clocks))
        assert daemon.complaints()
        clocks.append(daemon.loop.models["m"].clock)
    assert clocks == sorted(set(clocks))
    assert clocks[-1] < predictions[-1]["ts"] * 10**6
    daemon.start().catch_up().assert_as_replayed(predictions, labels)
    assert (daemon.report().outcomes["delayed"], daemon.report().rejections) == (0, {})
    assert daemon.loop.models["m"].clock == labels[-1]["ts"] * 10**6 + 1
    daemon.turn_until(lambda: daemon.complaints() == [])


def test_a_stop_of_ten_waits_on_the_wall_clock_makes_nothing_late(embedded, bench, monkeypatch):
    settings, (predictions, labels) = model(embedded), events(1300, time.time() - 23 * 3600)
    daemon = bench(embedded, settings, clock="wall")
    with monkeypatch.context() as yesterday:
        yesterday.setattr(time, "time_ns", lambda: int(predictions[0]["ts"] * 10**9))
        daemon.start().catch_up()
    send(embedded, settings, predictions, labels)
    daemon.start().catch_up().assert_as_replayed(predictions, labels)
    assert daemon.report().rejections == {}


def test_the_wall_clock_stepping_back_rejects_nothing(embedded, bench, monkeypatch, caplog):
    settings, true_time = model(embedded), time.time_ns
    daemon = bench(embedded, settings, clock="wall").start().catch_up()
    before = daemon.report().snapshot.at
    with monkeypatch.context() as stepped:
        stepped.setattr(time, "time_ns", lambda: true_time() - 5 * HOUR * 1000)
        send(embedded, settings, *(sent := just_now(100)))
        assert daemon.catch_up().report().snapshot.at >= before
    daemon.catch_up().assert_as_replayed(*sent)
    assert caplog.text.count("The wall clock went back by") == 1


def test_bad_records_are_kept_with_their_offsets_and_a_flood_makes_one_line(
    embedded, bench, caplog, monkeypatch
):
    stop_the_time(monkeypatch, logs)
    settings, (predictions, labels) = model(embedded), events(2)
    records = [predictions[0], b'{"id": "cut', b"", b"\xff", predictions[1]]
    send(embedded, settings, records, labels, partition=2)
    daemon = bench(embedded, settings).start().catch_up()
    daemon.assert_as_replayed(predictions, labels)
    assert [letter.place for letter in daemon.loop.models["m"].dead_letters(10)] == [
        f"topic {settings['predictions']}, partition 2, offset {offset}" for offset in (3, 2, 1)
    ]
    embedded.send(settings["labels"], [b"x"] * 5000)
    assert 'monitor_rejections_total{model="m",reason="malformed"} 5003.0' in daemon.catch_up().page(
        "/metrics"
    )
    assert caplog.text.count("Rejected") == 1


@pytest.mark.slow
def test_models_that_divide_their_topics_each_take_their_own_records(embedded, bench):
    settings, owners = model(embedded), range(4)
    own = [events(150, seed=owner) for owner in owners]
    predictions, labels = (
        sorted((each | {"owner": n} for n in owners for each in own[n][side]), key=lambda each: each["ts"])
        for side in (0, 1)
    )
    predictions[100:100] = [{"id": "odd", "ts": START, "score": "high", "owner": 2}, b"{"]
    labels.insert(50, {"id": "1-9", "ts": START, "label": None, "owner": 1})
    send(embedded, settings, predictions, labels, partition=1)
    daemon = bench(embedded, settings)
    daemon.config["models"] = {
        f"m{n}": settings
        | {role: {"topic": settings[role], "where": {"owner": n}} for role in ("predictions", "labels")}
        for n in owners
    }
    daemon.start().catch_up()
    for n in owners:
        sides = ([each | {"owner": n} for each in side] for side in own[n])
        assert_as_replayed(daemon.readings(), daemon.config_file, *sides, f"m{n}")
        letters = daemon.loop.models[f"m{n}"].dead_letters()
        assert [(each.place.partition(", ")[2], each.reason, each.id) for each in letters] == [
            ("partition 1, offset 101", "malformed", None),
            *[("partition 1, offset 100", "invalid_score", "odd")] * (n == 2),
        ]
        report = daemon.report(f"m{n}")
        assert (report.outcomes["no_label"], sum(report.lag.values())) == (n == 1, 0)
        assert report.outcomes["used"] + report.outcomes["repeat"] == sum(map(len, own[n]))


def test_random_values_in_every_field_never_stop_the_loop(embedded, bench):
    chance = random.Random(0)
    odd = [
        None,
        True,
        "",
        " ",
        "\0",
        "\ud800",
        "x" * 2000,
        -1,
        0.5,
        1,
        2**64,
        1e308,
        float("nan"),
        START,
        [],
        [[1]],
        {"a": {}},
    ]
    fields = ("id", "ts", "score", "prediction", "label", "label_ts", "version", "country")
    records = [
        {"id": number, "ts": START, "score": 0.5, "label": 1}
        | {name: chance.choice(odd) for name in chance.sample(fields, chance.randint(1, 3))}
        for number in range(1500)
    ]
    topic = embedded.topic()
    embedded.send(topic, records)
    daemon = bench(embedded, model(embedded, predictions=topic, labels=topic)).start().catch_up()
    assert min(daemon.report().outcomes[outcome] for outcome in ("used", "rejected")) > 100


def test_an_event_takes_its_id_and_time_from_the_envelope(embedded, bench):
    settings = model(embedded, fields={"id": "$key", "version": "$header.model"})
    embedded.send(
        settings["predictions"], [{"score": 0.9}], key="7", timestamp=START * 1000, headers={"model": "v1"}
    )
    embedded.send(settings["labels"], [{"label": 1}], key="7", timestamp=(START + 100) * 1000)
    daemon = bench(embedded, settings).start().catch_up()
    [row] = daemon.readings(view="arrived", segment="v1", metric="tp")
    assert (row["value"], row["at"]) == (1, "2023-11-14T22:15:00.000001Z")


def test_a_retired_versions_series_vanish(embedded, bench):
    settings = model(embedded, label_wait="1m", windows=["1h"])
    daemon = bench(embedded, settings).start()
    for version, ts in {"v1": START, "v2": START + 86_400}.items():
        embedded.send(settings["predictions"], [{"id": version, "ts": ts, "score": 1, "version": version}])
        assert f'segment="{version}"' in daemon.catch_up().page("/metrics")
    assert 'segment="v1"' not in daemon.page("/metrics")


def test_a_model_added_later_reads_the_shared_topics_without_holding_up_the_other(
    kafka, bench, small_batches
):
    settings, (predictions, labels) = model(kafka), events(1500, apart=1, delay=10)
    send(kafka, settings, predictions[:-1], labels, partition=0)
    daemon = bench(kafka, settings).start().catch_up()
    daemon.config["models"]["added"] = settings | {"threshold": 0.8}
    kafka.send(settings["predictions"], predictions[-1:], partition=0)
    models = daemon.start().loop.models
    live, added = models["m"], models["added"]
    daemon.turn_until(lambda: live.checkpoint.counts["predictions"] == len(predictions))
    assert added.checkpoint.counts["predictions"] < len(predictions)
    daemon.catch_up()
    for name in ("m", "added"):
        daemon.assert_as_replayed(predictions, labels, name)


def test_a_changed_setting_needs_a_rebuild_and_a_changed_check_does_not(kafka, bench, small_batches):
    settings, sent = model(kafka), events(600)
    send(kafka, settings, *sent)
    daemon = bench(kafka, settings, {"start": "earliest"}).start().catch_up()
    settings["checks"] = [{"metric": "recall", "min": 0.99}]
    assert 'severity="warning"} 1.0' in daemon.start().catch_up().page("/metrics")

    daemon.config["kafka"]["start"], settings["threshold"] = "latest", 0.7
    with pytest.raises(InputError, match=r"`threshold` was its default and is now 0\.7"):
        daemon.start()
    daemon.start(rebuild=["m"]).loop.turn()
    assert daemon.report().rebuilding
    del settings["threshold"]
    daemon.start().catch_up().assert_as_replayed(*sent)

    settings["threshold"] = 0.7
    daemon.start(rebuild=["m"]).catch_up()
    assert not daemon.start().report().rebuilding
    daemon.assert_as_replayed(*sent)


def test_an_idle_loop_writes_nothing_and_a_stalled_one_is_unhealthy(embedded, bench, monkeypatch):
    stop_the_time(monkeypatch, solo)
    daemon = bench(embedded, model(embedded), clock="wall").start().catch_up()
    written, clock = daemon.database.db.latest_sequence_number(), daemon.report().snapshot.at
    assert daemon.catch_up().report().snapshot.at > clock
    assert daemon.database.db.latest_sequence_number() == written
    assert daemon.routes["/healthz"]({}).status == 200
    monkeypatch.setattr(routes, "_STALLED", 0)
    assert daemon.routes["/healthz"]({}).status == 503


def test_idle_models_take_turns_and_one_with_events_does_not_wait(embedded, bench, monkeypatch):
    quiet, busy = model(embedded), model(embedded)
    daemon = bench(embedded, quiet, clock="wall")
    daemon.config["models"] = {"a": quiet, "b": dict(quiet), "c": dict(quiet), "busy": busy}
    daemon.start().turn_until(lambda: all(each.is_idle for each in daemon.worker.runners))
    monkeypatch.setattr(loop, "_REST", 0)
    monkeypatch.setattr(loop, "_IDLE_SHARE", 0)

    def moved():
        before = {name: daemon.report(name).snapshot for name in daemon.config["models"]}
        daemon.turn_until(lambda: any(daemon.report(name).snapshot is not before[name] for name in before))
        return [name for name in before if daemon.report(name).snapshot is not before[name]]

    assert sorted(moved() for _ in range(4)) == [["a"], ["b"], ["busy"], ["c"]]
    monkeypatch.setattr(loop, "_REST", 3600)
    monkeypatch.setattr(loop, "_LONGEST_REST", 3600)
    monkeypatch.setattr(loop, "_STALEST", math.inf)
    predictions, labels = just_now(20)
    send(embedded, busy, predictions, labels)
    assert moved() == ["busy"]
    stop_the_time(monkeypatch, routes)
    daemon.catch_up().assert_as_replayed(predictions, labels, "busy")
    assert not daemon.complaints()
    monkeypatch.setattr(loop, "_STALEST", -60)
    daemon.turn_until(lambda: "a: catching up" in daemon.complaints())


def test_another_thread_can_ask_about_the_models(embedded, bench):
    settings = model(embedded)
    embedded.send(settings["labels"], [json.dumps([1])])
    daemon = bench(embedded, settings).start().catch_up()
    with ThreadPoolExecutor() as pool:
        letters = pool.submit(daemon.loop.ask, lambda models: models["m"].dead_letters(5))
        failure = pool.submit(daemon.loop.ask, lambda models: models["absent"])
        daemon.turn_until(lambda: letters.done() and failure.done())
    assert [letter.record for letter in letters.result()] == ["[1]"]
    assert isinstance(failure.exception(), KeyError)
