"""`monitor run` as a process: after a fault its readings are undisturbed, or it says what to do."""

import json
import os
import random
import re
import resource
import shutil
import socket
import sys
import time
from functools import partial
from itertools import cycle
from pathlib import Path

import pytest

from monitor.sources.kafka import consumer
from monitor.stores import catalog
from monitor.stores.rocks import Database
from tests.daemon.scenes import START, assert_as_replayed, events, model, send
from tests.services import free_port
from tests.services.brokers import PASSWORD, USER
from tests.services.registry import SchemaRegistry, record_schema

# The real program, but no timer ends a turn or a request: a stop is clean on any machine, or never comes.
UNHURRIED = """
from monitor.commands import main, run
from monitor.daemon.web import http
run._PATIENCE = http._PATIENCE = 3600
main()
"""


def counted(monitor):
    return monitor.gauge("monitor_events_total") or 0


def assert_undisturbed(monitor, predictions, labels):
    monitor.wait_until(lambda: counted(monitor) >= len(predictions) + len(labels))
    newest = max(event["ts"] for event in (*predictions, *labels))
    monitor.wait_until(lambda: (monitor.gauge("monitor_clock_timestamp_seconds") or 0) > newest)
    assert_as_replayed(monitor.ready().readings(), monitor.config_file, predictions, labels)
    assert counted(monitor) == len(predictions) + len(labels)


def test_kills_at_random_moments_lose_nothing_and_count_nothing_twice(kafka, daemon, request):
    kills, chance, span = request.config.getoption("--kills"), random.Random(0), 6000
    settings = model(kafka, windows=["1h", "30d"])
    sent = events(kills * span // 3, apart=3)
    portions = [([], []) for _ in range(kills)]
    for side, feed in enumerate(sent):
        for event in feed:
            portions[min(kills - 1, int(event["ts"] - START) // span)][side].append(event)
    monitor = daemon(kafka, {"m": settings}, clock="events")

    def opening():
        return (
            set((monitor.folder / "state").glob("MANIFEST-*")) - manifests
        )  # RocksDB writes one as it opens

    def reading():
        return monitor.get("/healthz")[0] == 200

    def has_committed():
        return counted(monitor) > sent_before

    sent_before = 0
    for portion, (stage, within) in zip(
        portions, cycle([(reading, 1), (has_committed, 0.1), (opening, 0.1)])
    ):
        send(kafka, settings, *portion)
        manifests = set((monitor.folder / "state").glob("MANIFEST-*"))
        monitor.start().wait_until(stage)
        time.sleep(chance.random() * within)
        monitor.kill()
        sent_before += sum(map(len, portion))
    assert_undisturbed(monitor.start(), *sent)


def test_a_run_from_start_to_sigterm(embedded, daemon):
    settings, sent = model(embedded, checks=[{"name": "low", "metric": "recall", "min": 0.99}]), events(300)
    send(embedded, settings, *sent)
    monitor = daemon(embedded, {"m": settings}, clock="events")
    monitor.program = [sys.executable, "-c", UNHURRIED]
    monitor.start("--log-format", "json").ready()
    with socket.create_connection(("127.0.0.1", int(monitor.address.split(":")[1]))) as never_reads:
        never_reads.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        assert_undisturbed(monitor, *sent)
        assert monitor.gauge("model_check_failing", check="low", severity="warning") == 1

        second = daemon(embedded, {"m": settings}, state=str(monitor.folder / "state")).start()
        assert second.exit_status() == 3
        assert "Another process is using it" in second.log
        assert monitor.stop() == 0
    log = [json.loads(line) for line in monitor.log.splitlines()]
    assert any(line.get("model") == "m" and "check low watches recall" in line["message"] for line in log)
    assert log[-1]["message"] == "Stopped."


def test_an_unreachable_broker_is_logged_shown_and_waited_for(embedded, daemon):
    address = f"127.0.0.1:{free_port()}"
    kafka = {"bootstrap_servers": address, "options": {"bootstrap_timeout_ms": 300}}
    monitor = daemon(embedded, {"m": model(embedded)}, kafka=kafka).start()
    monitor.wait_until(lambda: f"Kafka at {address}" in monitor.get("/readyz")[1])
    assert (monitor.get("/readyz")[0], monitor.get("/healthz")[0]) == (503, 200)
    assert (monitor.gauge("monitor_kafka_up"), monitor.gauge("monitor_ready")) == (0, 0)
    assert monitor.stop() == 0
    assert monitor.log.count(f"Waiting: Kafka at {address}") == 1


def test_a_full_disk_stops_the_run_and_loses_nothing(kafka, daemon):
    settings, sent = model(kafka), events(3000, apart=1)
    send(kafka, settings, *sent)
    monitor = daemon(kafka, {"m": settings}, clock="events")
    monitor.start(preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert monitor.exit_status() == 3
    assert "The disk is full" in monitor.log
    assert "Traceback" not in monitor.log
    assert_undisturbed(monitor.start(), *sent)


@pytest.mark.parametrize(
    ("settings", "flags", "status", "message"),
    [
        ({"state": "monitor.yaml/state"}, [], 3, "Set `state` to a folder that this user can write to"),
        ({}, ["--rebuild", "n"], 2, "--rebuild: there is no model 'n'"),
    ],
)
def test_a_bad_start_gives_one_message(embedded, daemon, settings, flags, status, message):
    monitor = daemon(embedded, {"m": model(embedded)}, **settings).start(*flags)
    assert monitor.exit_status() == status
    [line] = monitor.log.splitlines()
    assert message in line


def overwrite_middle(file):
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 2)
        opened.write(b"damage" * 10)


def test_commits_lost_to_a_damaged_journal_are_read_again(kafka, bench, monkeypatch, tmp_path):
    monkeypatch.setattr(consumer, "_MOST_RECORDS", 300)
    settings, sent = model(kafka), events(600, apart=1)
    send(kafka, settings, *sent)
    before = bench(kafka, settings).start().catch_up()
    copy = shutil.copytree(before.database.folder, tmp_path / "copy")  # as a crash would leave it
    overwrite_middle(max(copy.glob("*.log")))
    after = bench(kafka, settings, state=str(copy)).start()
    assert after.report().outcomes["used"] < before.report().outcomes["used"]
    after.catch_up().assert_as_replayed(*sent)


def test_a_backup_carries_on_and_agrees_with_a_replica_that_never_stopped(kafka, bench, tmp_path):
    settings, old, new = model(kafka), events(200), events(200, START + 12_000, seed=1)
    send(kafka, settings, *old)
    replica, lost = (bench(kafka, settings).start().catch_up() for _ in range(2))
    folder = lost.database.folder
    lost.close()
    backup = shutil.copytree(folder, tmp_path / "backup")
    send(kafka, settings, *new)
    restored = bench(kafka, settings, state=str(backup)).start().catch_up()
    restored.assert_as_replayed(old[0] + new[0], old[1] + new[1])
    assert restored.readings() == replica.catch_up().readings()


@pytest.mark.parametrize(
    ("fault", "advice"), [("damaged", "Restore the folder from a backup"), ("newer", "Run the newer version")]
)
def test_a_state_that_cannot_be_used_stops_the_run_with_advice(kafka, daemon, monkeypatch, fault, advice):
    monitor = daemon(kafka, {"m": model(kafka)})
    monkeypatch.setattr(catalog, "FORMAT", catalog.FORMAT + (fault == "newer"))
    with Database(monitor.folder / "state") as database:
        contents = catalog.Catalog(database)
        contents.open("other", {}, rebuild=False)
        contents.commit()
    if fault == "damaged":
        overwrite_middle(max(database.folder.glob("MANIFEST-*")))
    assert monitor.start("--log-format", "json").exit_status() == 3
    assert advice in json.loads(monitor.log)["message"]


def start_capped(monitor):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (90, 90))

    two_threads = dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), "2")  # stacks count as memory
    return monitor.start(preexec_fn=capped, env=os.environ | two_threads)


def test_records_that_unpack_to_gigabytes_are_read_in_little_memory(kafka, daemon):
    settings, count, pad = model(kafka), 8000, "x" * 300_000
    producer = kafka.producer(**{"compression.type": "zstd", "queue.buffering.max.kbytes": 2**22})
    for number in range(count):
        producer.produce(settings["predictions"], f'{{"id": {number}, "score": 0.5, "pad": "{pad}"}}')
        if number % 300 == 0:
            producer.flush(60)
    assert producer.flush(60) == 0
    monitor = start_capped(daemon(kafka, {"m": settings}))
    monitor.wait_until(lambda: monitor.gauge("monitor_events_total", outcome="used") == count)
    [peak] = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{monitor.process.pid}/status").read_text())
    assert int(peak) < 2**20


@pytest.mark.slow
def test_sigterm_ends_a_process_that_is_blocked(embedded, daemon):
    monitor = daemon(embedded, {"m": model(embedded)})
    os.mkfifo(monitor.config_file)
    monitor.launch([*monitor.program, "run", "--config", monitor.config_file])
    with monitor.config_file.open("w"):  # it has begun to read, and gets nothing for as long as this lasts
        assert monitor.stop() == 0
    assert "Stopped in mid-turn" in monitor.log


def test_input_past_the_limits_is_refused_in_little_memory(kafka, daemon):
    topic, count = kafka.topic(1), 100_000
    settings = {"task": "multiclass", "predictions": topic, "label_wait": "1h", "segments": ["id"]}
    kafka.send(topic, [b"[" * 500_000, b'{"a":' * 100_000])
    # Compression lets a record through that is far larger than the broker's own limit.
    producer = kafka.producer(**{"compression.type": "zstd", "message.max.bytes": 10**8})
    producer.produce(topic, json.dumps({"id": "x" * 2**25}))
    assert producer.flush(60) == 0
    kafka.send(topic, ({"id": number, "prediction": number % 1250} for number in range(count)))
    monitor = start_capped(daemon(kafka, {"m": settings}))
    monitor.wait_until(lambda: counted(monitor) == count + 3)
    assert monitor.gauge("monitor_rejections_total", reason="malformed") == 3
    assert monitor.gauge("monitor_events_total", outcome="used") == count * 1000 / 1250
    rows = monitor.ready().readings(view="recent", window="1d", dimension="id", metric="predictions")
    assert (len(rows), sum(row["segment"] == "(other)" for row in rows)) == (201, 1)
    assert monitor.gauge("process_resident_memory_bytes") < 2**30
    assert len(monitor.log.splitlines()) < 12


def test_secrets_appear_in_no_log_page_or_state(kafka, daemon):
    topic, (predictions, labels) = kafka.topic(), events(50)
    settings = model(kafka, predictions={"topic": topic, "format": "avro"})
    with SchemaRegistry() as registry:
        encode = registry.register(record_schema(id="string", ts="double", score="double", country="string"))
        kafka.send(topic, map(encode, predictions))
        kafka.send(settings["labels"], labels)
        secured = {
            "bootstrap_servers": kafka.listeners["SASL_SSL"],
            "tls": {"ca_file": str(kafka.certificate)},
            "sasl": {"mechanism": "SCRAM-SHA-512", "username": USER, "password": PASSWORD},
            "schema_registry": registry.url,
        }
        registry.away = True
        monitor = daemon(kafka, {"m": settings}, clock="events", kafka=secured).start()
        shown = monitor.wait_until(lambda: "registry" in (text := monitor.get("/readyz")[1]) and text)
        registry.away = False
        assert_undisturbed(monitor, predictions, labels)
    shown += "".join(monitor.get(path)[1] for path in ("/", "/metrics", "/api/readings"))
    monitor.kill()
    state = b"".join(file.read_bytes() for file in (monitor.folder / "state").iterdir())
    assert PASSWORD not in shown + monitor.log + state.decode("latin-1")
