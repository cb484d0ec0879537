"""What happens to the topics of a real cluster."""

import json
import time

import pytest

from monitor.base.errors import InputError, RunError
from monitor.base.values import one_time
from monitor.sources.kafka import connection
from tests.daemon.scenes import START, events, just_now, model, one_partition_each, send
from tests.services.registry import SchemaRegistry, record_schema


def incomplete(daemon):
    """For each window of `recent`, whether it says so."""
    rows = daemon.readings(view="recent", dimension="all", metric="predictions")
    return {row["window"]: row["reason"] == "incomplete" for row in rows}


def test_a_missing_topic_is_waited_for(kafka, bench, caplog):
    settings, (predictions, labels) = model(kafka, labels="not-there-yet"), events(300)
    kafka.send(settings["predictions"], predictions)
    daemon = bench(kafka, settings).start()
    daemon.turn_until(lambda: daemon.report().outcomes["used"] == 300)
    assert daemon.complaints() == ["m: paused: topic not-there-yet does not exist"]
    assert caplog.text.count("topic not-there-yet does not exist") == 1
    assert daemon.report().snapshot.at is None
    kafka.send(kafka.topic(name="not-there-yet"), labels)
    daemon.catch_up().assert_as_replayed(predictions, labels)


def test_a_partition_added_while_running_is_read_before_the_clock_passes_it(kafka, bench):
    settings, old, new = one_partition_each(kafka), events(50), events(400, START + 7200, seed=1)
    daemon = bench(kafka, settings, {"start": "latest"}).start().catch_up()
    send(kafka, settings, *old)
    daemon.catch_up()
    kafka.add_partitions(settings["predictions"], 2)
    kafka.send(settings["predictions"], new[0], partition=1)
    kafka.send(settings["labels"], new[1])
    daemon.catch_up().assert_as_replayed(old[0] + new[0], old[1] + new[1])


def test_aborted_predictions_never_count_and_markers_are_no_lag(kafka, bench):
    settings, (predictions, labels) = model(kafka), events(100)
    producer = kafka.transactional(settings["predictions"])
    for batch, finish in [
        (predictions, producer.commit_transaction),
        (events(100, seed=1)[0], producer.abort_transaction),
    ]:
        producer.begin_transaction()
        for event in batch:
            producer.produce(settings["predictions"], json.dumps(event))
        producer.flush(60)
        finish(60)
    kafka.send(settings["labels"], labels)
    daemon = bench(kafka, settings).start().catch_up()
    daemon.assert_as_replayed(predictions, labels)
    assert not any(daemon.report().lag.values())


def test_records_deleted_unread_stop_the_run_or_are_skipped_and_marked(kafka, bench):
    settings = one_partition_each(kafka, windows=["1h", "6h"])
    predictions = [{"id": minute, "ts": START + 60 * minute, "score": 0.5} for minute in range(700)]
    kafka.send(settings["predictions"], predictions[:500])
    daemon = bench(kafka, settings).start().catch_up()
    assert incomplete(daemon) == {"1h": False, "6h": False}

    kafka.send(settings["predictions"], predictions[500:])
    kafka.delete_records(settings["predictions"], 0, before=550)
    with pytest.raises(
        RunError, match=r"offsets 500 to 549 of topic .* were deleted .* `kafka.on_gap: skip`"
    ):
        daemon.start().catch_up()
    daemon.config["kafka"]["on_gap"] = "skip"
    daemon.start().catch_up()
    assert incomplete(daemon) == {"1h": False, "6h": True}
    assert (daemon.report().outcomes["used"], daemon.report().gaps) == (650, 1)


def test_a_gap_that_opens_while_running_is_seen(kafka, bench):
    settings = one_partition_each(kafka)
    daemon = bench(kafka, settings).start().catch_up()
    kafka.send(settings["predictions"], events(10)[0])
    kafka.delete_records(settings["predictions"], 0, before=5)
    with pytest.raises(RunError, match="offsets 0 to 4"):
        daemon.catch_up()


def test_a_topic_made_again_is_noticed_even_when_it_has_grown_past_the_old_one(kafka, bench):
    settings, old, new = one_partition_each(kafka), events(20), events(60, START + 4000, seed=1)
    send(kafka, settings, *old)
    daemon = bench(kafka, settings).start().catch_up()
    kafka.delete_topic(settings["predictions"])
    kafka.topic(2, name=settings["predictions"])
    send(kafka, settings, *new, partition=0)
    with pytest.raises(RunError, match="was deleted and made again"):
        daemon.catch_up()
    daemon.config["kafka"]["on_gap"] = "skip"
    daemon.start().catch_up()
    assert sum(daemon.report().outcomes.values()) == sum(map(len, (*old, *new)))


@pytest.mark.parametrize(("deleted", "history_is_lost"), [(100, False), (1000, True)])
def test_a_rebuild_asks_before_it_loses_history(kafka, bench, deleted, history_is_lost):
    # Eight windows, the wait and the grace are 11 hours: the state reaches back to about minute 540.
    settings, (predictions, labels) = one_partition_each(kafka, windows=["1h"]), events(1200, delay=1)
    send(kafka, settings, predictions, labels)
    daemon = bench(kafka, settings).start().catch_up()
    kafka.delete_records(settings["predictions"], 0, before=deleted)
    if history_is_lost:
        with pytest.raises(InputError, match=r"--discard-history .* `monitor replay --state`"):
            daemon.start(rebuild=["m"]).catch_up()
    daemon.start(rebuild=["m"], discard_history=history_is_lost).catch_up()
    assert sum(daemon.report().outcomes.values()) == len(predictions) - deleted + len(labels)
    assert not daemon.report().rebuilding


def test_a_stray_stamp_does_not_pass_for_history(kafka, bench):
    settings, (predictions, labels) = one_partition_each(kafka, windows=["1h"]), events(300, delay=1)
    predictions[200]["ts"] = 0
    send(kafka, settings, predictions, labels)
    daemon = bench(kafka, settings).start().catch_up()
    kafka.delete_records(settings["predictions"], 0, before=200)
    with pytest.raises(InputError, match="--discard-history"):
        daemon.start(rebuild=["m"]).catch_up()


def test_a_broker_away_for_longer_than_the_wait_stops_the_clock_and_loses_nothing(kafka, bench, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 2)
    settings = model(kafka, label_wait="1s", grace="1s", windows=["1h"])
    daemon = bench(kafka, settings, clock="wall").start().catch_up()
    send(kafka, settings, *(sent := just_now(200)))
    kafka.stop()
    daemon.turn_until(lambda: time.time() > sent[0][0]["ts"] + 3 and "Kafka at" in daemon.page("/readyz"))
    assert "monitor_kafka_up 0.0" in daemon.page("/metrics")
    assert one_time(daemon.readings()[0]["at"]) < sent[0][0]["ts"] * 10**6 + 10**6 < (time.time() - 2) * 10**6
    kafka.start()
    daemon.catch_up().assert_as_replayed(*sent)
    assert daemon.report().rejections == {}


def test_start_latest_applies_only_to_a_model_without_offsets(kafka, bench):
    settings = model(kafka)
    send(kafka, settings, *events(20, seed=1))
    daemon = bench(kafka, settings, {"start": "latest"}).start().catch_up()
    send(kafka, settings, *(while_stopped := events(30)))
    daemon.start().catch_up().assert_as_replayed(*while_stopped)


def test_avro_waits_for_its_registry_and_follows_a_schema_change(kafka, bench, monkeypatch):
    monkeypatch.setattr("monitor.daemon.intake._RETRY", 0.1)
    topic, (predictions, labels) = kafka.topic(), events(200)
    settings = model(kafka, predictions={"topic": topic, "format": "avro"})
    with SchemaRegistry() as registry:
        fields = {"id": "string", "ts": "double", "score": "double", "country": "string"}
        old = registry.register(record_schema(**fields))
        new = registry.register(record_schema(added="long", **fields | {"country": ["null", "string"]}))
        kafka.send(
            topic, [*map(old, predictions[:100]), *(new(each | {"added": 1}) for each in predictions[100:])]
        )
        kafka.send(settings["labels"], labels)
        registry.away = True
        daemon = bench(kafka, settings, {"schema_registry": registry.url}).start()
        daemon.turn_until(lambda: registry.requests > 1)
        assert "the schema registry at" in daemon.page("/readyz")
        assert daemon.report().snapshot.at is None
        registry.away = False
        daemon.catch_up().assert_as_replayed(predictions, labels)
    assert daemon.report().rejections == {}
