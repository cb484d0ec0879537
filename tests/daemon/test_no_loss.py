"""Ways in which Kafka can withhold, move or drop records. The daemon loses none without saying so."""

import json
import os
import signal
import time

import pytest
from kafka.record import MemoryRecords

from monitor.base.errors import RunError
from monitor.sources.kafka import connection
from tests.daemon.scenes import START, events, just_now, model, one_partition_each, send
from tests.services.brokers import ApacheKafka
from tests.services.link import SlowLink


def write(producer, topic, records, **options):
    producer.begin_transaction()
    for record in records:
        producer.produce(topic, json.dumps(record), **options)
    assert producer.flush(60) == 0


@pytest.mark.parametrize("state", ["folder", "postgres"])
def test_an_open_transaction_holds_the_clock_counts_as_lag_and_is_named(kafka, postgres, bench, state):
    settings = one_partition_each(kafka, label_wait="1s", grace="1s", windows=["1h"])
    shared = {"state": postgres.database()} if state == "postgres" else {}
    daemon = bench(kafka, settings, clock="wall", **shared).start().catch_up()
    producer = kafka.transactional(settings["labels"])
    write(producer, settings["labels"], [{"id": "never", "label": 1}])
    opened = time.time()
    send(kafka, settings, *(sent := just_now(100)))

    daemon.turn_until(lambda: time.time() > opened + 4 and "open" in daemon.page("/readyz"))
    assert f"still open at offset 0 of topic {settings['labels']}, partition 0" in daemon.page("/readyz")
    assert daemon.gauge("monitor_paused", cause="open_transaction") == 1
    daemon.turn_until(lambda: daemon.gauge("monitor_lag_records") == len(sent[1]) + 1)
    assert daemon.gauge("monitor_clock_timestamp_seconds") < opened

    producer.abort_transaction(60)
    daemon.catch_up().assert_as_replayed(*sent)
    assert (daemon.report().rejections, daemon.gauge("monitor_paused")) == ({}, 0)


def test_a_producer_that_is_always_in_a_transaction_lets_the_clock_move(kafka, bench):
    settings = one_partition_each(kafka)
    daemon = bench(kafka, settings, clock="wall").start().catch_up()
    producer = kafka.transactional(settings["labels"])
    write(producer, settings["labels"], [{"id": 0, "label": 1}])
    for number in range(1, 4):
        before = time.time(), time.monotonic()
        daemon.loop.turn()
        producer.commit_transaction(60)
        write(producer, settings["labels"], [{"id": number, "label": 1}])
        daemon.turn_until(lambda before=before: daemon.report().covered > before[1])
    assert daemon.report().outcomes["used"] == 3
    assert daemon.gauge("monitor_clock_timestamp_seconds") > daemon.report().newest / 10**6 - 1
    producer.abort_transaction(60)


def test_a_compacted_topic_is_read_past_its_emptied_markers(kafka, bench):
    eager = {"segment_ms": 1, "delete_retention_ms": 0, "min_cleanable_dirty_ratio": 0}
    topic = kafka.topic(1, cleanup_policy="compact", **eager)
    settings, (predictions, labels) = one_partition_each(kafka, labels=topic), events(30)
    producer, other = kafka.transactional(topic), kafka.producer()
    write(producer, topic, [{"id": "0-9", "ts": START + 600, "label": 1}], key="aborted")
    producer = kafka.transactional(topic)  # the marker that aborts it is now all that shows the new epoch

    def has_an_empty_marker():
        other.produce(topic, json.dumps(labels[0]), key="first")
        other.flush(60)
        try:
            found = [batch for each in kafka.segments(topic) for batch in MemoryRecords(each.read_bytes())]
        except FileNotFoundError:
            return False
        return any(batch.is_control_batch and not batch.records_count for batch in found)

    kafka.wait_until(has_an_empty_marker)
    producer.begin_transaction()
    for label in labels:
        producer.produce(topic, json.dumps(label), key=label["id"])
    producer.commit_transaction(60)
    kafka.send(settings["predictions"], predictions)
    daemon = bench(kafka, settings).start().catch_up()
    [labelled] = daemon.readings(view="recent", dimension="all", metric="labelled")
    assert labelled["value"] == len(labels)


@pytest.mark.parametrize(
    ("count", "rate", "options"),
    [(2400, 2_000_000, {}), (150, 250_000, {"request_timeout_ms": 1000})],
    ids=["a large backlog", "a batch that takes longer than a request may"],
)
def test_a_backlog_is_read_over_a_slow_link(kafka, bench, count, rate, options):
    settings, (predictions, labels) = model(kafka, predictions=kafka.topic(24)), events(count, apart=1)
    share = 24 if count > 1000 else 1
    for number in range(share):
        padded = [each | {"pad": "x" * 10_000} for each in predictions[number::share]]
        kafka.send(settings["predictions"], padded, partition=number, batch=40)
    kafka.send(settings["labels"], labels)
    with SlowLink(kafka.proxy_port, kafka.listeners["PROXIED"], rate) as link:
        reached = {"bootstrap_servers": f"127.0.0.1:{kafka.proxy_port}", "options": options}
        daemon = bench(kafka, settings, reached).start()
        for part in (0.3, 0.6):  # each wait has its own deadline
            daemon.turn_until(lambda part=part: daemon.report().outcomes["used"] > part * count)
        daemon.catch_up().assert_as_replayed(predictions, labels)
        assert options or link.carried < 1.2 * count * 10_000


@pytest.fixture(scope="module")
def nodes(kafka_programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    first = ApacheKafka(folder / "1")
    made = [first, *(ApacheKafka(folder / str(number), first, number) for number in (2, 3))]
    yield made
    for node in made:
        node.kill()


@pytest.fixture
def cluster(nodes):
    """Three nodes, of which the first is the controller and stays up."""
    for node in nodes:
        if not node.process or node.process.poll() is not None:
            node.start()
    return nodes


def test_a_clean_failover_and_a_truncation_after_which_the_log_has_regrown(cluster, bench, monkeypatch):
    """One test, because it takes long to start three nodes."""
    first, second, third = cluster
    topic = first.topic(1, replicas=[second, third], unclean_leader_election_enable="true")
    settings = one_partition_each(first, predictions=topic, windows=["1d"])
    rows = [{"id": minute, "ts": START + 60 * minute, "score": 0.5} for minute in range(80)]

    def led_by(node, replicas):
        first.wait_until(
            lambda: ((now := first.described(topic)).leader, len(now.isrs)) == (node.number, replicas)
        )

    def counted(daemon):
        return (
            daemon.catch_up().report().outcomes["used"],
            daemon.report().outcomes["repeat"],
            daemon.report().gaps,
        )

    stopping = bench(first, settings).start()
    skipping = bench(first, settings | {"on_gap": "skip"}).start()
    nearby = bench(first, settings, {"options": {"client_rack": "rack-3"}}).start()
    first.send(topic, rows[:5])
    assert counted(stopping) == counted(skipping) == counted(nearby) == (5, 0, 0)

    second.stop()
    led_by(third, 1)
    first.send(topic, rows[5:10])
    assert counted(stopping) == counted(nearby) == (10, 0, 0)
    second.start()
    led_by(third, 2)

    # A node that freezes holds up only the models that need it.
    monkeypatch.setattr(connection, "PATIENCE", 2)
    stopping.config["models"]["other"] = one_partition_each(first)
    stopping.start().catch_up()
    second.stop()
    led_by(third, 1)
    first.send(topic, rows[10:30])
    assert counted(stopping) == counted(skipping) == (30, 0, 0)
    skipping.close()
    os.kill(third.process.pid, signal.SIGSTOP)
    stopping.turn_until(lambda: stopping.gauge("monitor_paused", model="m", cause="no_leader"))
    assert stopping.catch_up("other").gauge("monitor_kafka_up") == 1
    third.kill()

    second.start()
    led_by(second, 1)
    first.send(topic, rows[30:])
    stopping.turn_until(
        lambda: "was read to offset 30, but lost its records from 10 on" in stopping.page("/readyz")
    )
    del stopping.config["models"]["other"]
    with pytest.raises(RunError, match="it was truncated"):
        stopping.start().catch_up()
    assert counted(skipping.start()) == (80, 0, 1)
    assert skipping.gauge("model_window_incomplete", view="recent") == 1
