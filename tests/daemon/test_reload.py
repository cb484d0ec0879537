"""Changing a daemon that runs."""

import random
import signal
import threading
import time

import polars as pl
import pytest

from monitor.analysis.readings import table
from tests.daemon.scenes import START, events, model, one_partition_each, send
from tests.daemon.test_replicas import BRISK, catch_up
from tests.engine import changes

OK = "monitor_config_last_reload_successful"


def failing(predictions_an_hour=60, hours=60):
    """A model that has been wrong for its last 12 hours."""
    predictions, labels = events(predictions_an_hour * hours, apart=3600 / predictions_an_hour, delay=600)
    broken = START + (hours - 12) * 3600
    return [
        each | {"score": 1 - each["score"]} if each["ts"] >= broken else each for each in predictions
    ], labels


def flow(benches, broker, seed, steps):
    """Events keep coming, while the settings change by a reload or across a crash."""
    rng = random.Random(seed)
    settings = changes.first(rng)
    topics = one_partition_each(broker) if hasattr(broker, "delete_records") else model(broker)
    topics = {role: topics[role] for role in ("predictions", "labels")}
    predictions, labels = changes.traffic(rng, START, 100 * steps)
    live, compared = benches(settings | topics), 0
    for step in range(steps):
        due = (
            sorted(
                (each for each in own if step <= max(each["ts"] - START, 0) / 100 < step + 1),
                key=lambda e: e["ts"],
            )
            for own in (predictions, labels)
        )
        send(broker, topics, *due, partition=0)
        settings = changes.changed(settings, rng)
        for each in live:
            each.loop.turn()  # the others are still on the old settings
            each.config["models"]["m"] = settings | topics
            each.reload() if rng.random() < 0.7 else each.start()
            assert each.gauge(OK) == 1
        catch_up(*live)
        readings = table([rng.choice(live).report().snapshot])
        compared += changes.assert_whole_readings_as_replayed(readings, predictions, labels, settings)
    assert compared > 1000
    sent = sum(each["ts"] < START + 100 * steps for each in predictions + labels)
    assert [sum(each.report().outcomes.values()) for each in live] == [sent] * len(live)


@pytest.mark.slow
def test_after_changes_reloads_and_crashes_a_reading_is_incomplete_or_as_replayed(embedded, bench):
    flow(lambda settings: [bench(embedded, settings).start()], embedded, seed=0, steps=7)


def test_and_so_it_is_in_a_rolling_update_of_replicas(kafka, postgres, bench):
    url = postgres.database()

    def replicas(settings):
        return [bench(kafka, settings, BRISK, state=url).start() for _ in range(2)]

    flow(replicas, kafka, seed=1, steps=5)


def test_a_replica_with_the_old_settings_pauses_and_goes_on_once_they_are_back(kafka, postgres, bench):
    settings, url = model(kafka), postgres.database()
    predictions, labels = events(400)
    early = sum(each["ts"] <= predictions[199]["ts"] for each in labels)
    send(kafka, settings, predictions[:200], labels[:early])
    old = bench(kafka, settings, BRISK, state=url).start().catch_up()
    new = bench(kafka, settings | {"windows": ["1h", "6h"]}, BRISK, state=url).start().catch_up()
    send(kafka, settings, predictions[200:], labels[early:])
    old.turn_until(lambda: old.gauge("monitor_paused", cause="reconfigured"))
    assert "another replica has changed its settings" in old.page("/readyz")
    new.catch_up()
    new.config["models"]["m"] = settings
    new.reload().close()
    old.catch_up().assert_as_replayed(predictions, labels)


def test_a_failing_check_stays_failing_when_the_topics_have_lost_their_past(kafka, bench):
    settings = one_partition_each(kafka, label_wait="20m", windows=["1h", "6h"], features=["score"])
    send(kafka, settings, *(sent := failing()))
    live = bench(kafka, settings).start().catch_up()
    for role, records in zip(("predictions", "labels"), sent, strict=True):
        kafka.delete_records(settings[role], 0, len(records))

    def verdict():
        [row] = live.readings(**{"metric": "check_failing", "class": "quality_drop"})
        return row["value"], row["reason"].removeprefix("incomplete; ").partition(",")[0]

    before = verdict()
    assert before[0] == 1
    for number, change in enumerate(
        [
            {"windows": ["6h"]},
            {"windows": ["10m", "6h"]},
            {"segments": []},
            {"segments": ["country", "plan"]},
            {"features": []},
            {"features": ["country"]},
            {"baselines": {"version": "(missing)"}},
            {"baselines": {}},
            {"views": ["recent", "arrived", "settled"]},
            {"views": ["recent", "arrived", "settled", "nowcast"]},
            {"grace": "3h"},
            {"grace": "10m"},
        ]
    ):
        settings.update(change)
        (live.reload() if number % 2 else live.start()).catch_up()
        assert (live.gauge(OK), verdict()) == (1, before), change


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda config: config["models"]["m"].update(windwos=["1h"]), "there is no such setting"),
        (lambda config: config["models"]["m"].update(label_wait="3h"), "--rebuild m"),
        (lambda config: config["models"]["m"].update(reference="nowhere"), "nowhere"),
        (lambda config: config.update(listen=1), "`listen` has changed, and that needs a restart"),
    ],
)
def test_a_bad_file_changes_nothing(embedded, bench, caplog, spoil, said):
    settings, (predictions, labels) = model(embedded), events(100)
    send(embedded, settings, predictions, labels)
    live = bench(embedded, dict(settings))
    live.config["models"]["a"] = dict(settings)  # it is opened first
    before = live.start().catch_up().readings()
    live.config["models"]["a"]["segments"] = []
    spoil(live.config)
    assert live.reload().catch_up().readings() == before
    assert live.gauge(OK) == 0
    assert said in caplog.text
    assert "The last reload was refused" in live.page("/", model="m")

    live.config = {**live.config, "models": {"a": settings, "m": settings}}
    live.config.pop("listen", None)
    assert live.reload().gauge(OK) == 1
    assert live.start().catch_up().readings() == before


@pytest.mark.slow
def test_models_come_and_go_and_checks_change(embedded, bench):
    settings, (predictions, labels) = model(embedded), events(100)
    send(embedded, settings, predictions, labels)
    live = bench(embedded, settings).start().catch_up()
    live.config["models"] = {"n": settings | {"checks": [{"name": "high", "metric": "f1", "min": 1}]}}
    live.reload().catch_up().assert_as_replayed(predictions, labels, "n")
    assert live.gauge("model_check_failing", check="high") == 1
    assert 'model="m"' not in live.page("/metrics")
    live.config["models"] = {"m": settings | {"segments": ["country", "plan"]}}
    live.reload().catch_up()
    assert live.gauge("monitor_events_total") == len(predictions) + len(labels)
    assert live.gauge("monitor_filling") == 1
    assert "incomplete until they fill: the dimension plan" in live.page("/")


@pytest.mark.slow
def test_sighup_reloads_with_no_gap_in_the_gauges(embedded, daemon):
    settings = model(embedded)
    send(embedded, settings, *events(300))
    monitor = daemon(embedded, {"m": settings}, clock="events").start().ready()
    seen, done = [], threading.Event()

    def auc():
        return monitor.gauge("model_roc_auc", view="recent", window="6h", dimension="all")

    def scrape():
        while not done.is_set():
            seen.append(auc())

    before, scraper = auc(), threading.Thread(target=scrape)
    scraper.start()
    try:
        for windows in (["1h", "6h"], ["6h"], ["2h", "6h"]):
            settings["windows"], asked = windows, time.time()
            monitor.configure()
            monitor.process.send_signal(signal.SIGHUP)
            taken = "monitor_config_last_reload_success_timestamp_seconds"
            monitor.wait_until(lambda: monitor.gauge(taken) > asked)  # noqa: B023
    finally:
        done.set()
        scraper.join()
    assert set(seen) == {before}
    assert set(pl.DataFrame(monitor.readings(view="recent"), infer_schema_length=None)["window"]) == {
        "2h",
        "6h",
    }
