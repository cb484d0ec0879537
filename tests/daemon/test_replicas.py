"""Replicas on Apache Kafka and PostgreSQL."""

import random
import signal
import subprocess
import sys
import threading
import time

import pytest

from monitor.base.errors import InputError, RunError
from monitor.engine.losses import Loss
from monitor.stores import catalog
from monitor.stores.postgres.database import Database
from tests.daemon.scenes import START, assert_as_replayed, events, just_now, model, send
from tests.services import free_port, wait_until
from tests.services.postgres import PASSWORD, query

BRISK = {"options": {"session_timeout_ms": 6000}}  # the least that a broker allows
# The real program, but folding every second, so that the faults fall among folds.
FOLDING = "import monitor.daemon.shared as s, monitor.commands as c; s._FOLD_LATEST = 1; c.main()"


def counted(monitor):
    return monitor.gauge("monitor_events_total") or 0


def clock(monitor):
    time.sleep(0.25)  # scraping without a pause would take most of the replicas' time
    return monitor.gauge("monitor_clock_timestamp_seconds") or 0


def catch_up(*benches):
    """Turn them all, since each needs the others to read their shares."""
    now = time.monotonic()

    def turned():
        for each in benches:
            each.loop.turn()
        return all((each.report().covered or 0) > now for each in benches)

    wait_until(turned, explain=lambda: [each.complaints() for each in benches])


def freeze_in_a_batch(victim, url):
    """Stop it at one moment after another, until it is found to hold locks."""

    def writing(more=""):
        here = "pg_stat_activity WHERE datname = current_database()"
        return query(url, f"SELECT pid FROM {here} AND backend_xid IS NOT NULL {more}")

    def caught():
        victim.process.send_signal(signal.SIGCONT)
        wait_until(writing)
        victim.process.send_signal(signal.SIGSTOP)
        silent = "AND wait_event_type = 'Client' AND state_change < now() - interval '0.5 s'"
        wait_until(lambda: not writing() or writing(silent))
        return writing(silent)

    wait_until(caught)


def test_three_replicas_end_at_the_bits_of_one_process_whatever_befalls_them(kafka, postgres, daemon):
    settings = model(kafka, predictions=kafka.topic(5), labels=kafka.topic(3), windows=["1h", "1d"])
    settings |= {"label_wait": "10m", "grace": "2h"}
    url, chance, done = postgres.database(), random.Random(0), threading.Event()
    predictions, labels = [], []

    def produce():
        """A label follows its prediction at once, on some other partition."""
        for round_ in range(10**6):
            portion = events(100, START + round_ * 300, apart=3, delay=1, seed=round_)
            for topic, partitions, records in zip(("predictions", "labels"), (5, 3), portion, strict=True):
                kafka.send(settings[topic], records, partition=chance.randrange(partitions))
            predictions.extend(portion[0])
            labels.extend(portion[1])
            if done.wait(0.3):
                return

    def replica():
        made = daemon(kafka, {"m": settings}, clock="events", state=url, kafka=kafka.settings | BRISK)
        made.program = [sys.executable, "-c", FOLDING]
        return made.start()

    def all_carry_on(*replicas):
        """Every partition moves on, so each must have an owner that is at work."""
        now = max((event["ts"] for event in predictions), default=START)
        for each in replicas:
            each.wait_until(lambda each=each: clock(each) > now)

    producer = threading.Thread(target=produce)
    producer.start()
    try:
        first, second, third = replica(), replica(), replica()
        all_carry_on(first, second, third)

        first.kill()
        added = replica()
        all_carry_on(second, third, added)

        freeze_in_a_batch(second, url)
        all_carry_on(third, added)  # which they can do only once Kafka has given them its partitions
        second.process.send_signal(signal.SIGCONT)
        all_carry_on(second, third, added)

        postgres.kill()
        for each in (second, third, added):
            each.wait_until(
                lambda each=each: f"PostgreSQL at 127.0.0.1:{postgres.port}" in each.get("/readyz")[1]
            )
            assert (each.get("/readyz")[0], each.get("/healthz")[0], each.get("/")[0]) == (503, 200, 200)
        postgres.start()
        all_carry_on(second, third, added)
    finally:
        done.set()
        producer.join()

    alone = daemon(kafka, {"m": settings}, clock="events").start()
    newest = max(event["ts"] for event in (*predictions, *labels))
    for each in (alone, second, third, added):
        each.wait_until(lambda each=each: clock(each) > newest and counted(each) >= len(predictions + labels))
        assert each.ready().readings() == alone.readings()
        assert counted(each) == len(predictions) + len(labels)
        assert not each.gauge("monitor_rejections_total")
    assert_as_replayed(added.readings(), added.config_file, predictions, labels)
    assert query(url, "SELECT folds FROM monitor_heads")[0][0] > 5
    for each in (second, third, added):
        shown = "".join(each.get(path)[1] for path in ("/", "/metrics", "/api/readings"))
        assert each.stop() == 0
        assert PASSWORD not in shown + each.log
        assert "Traceback" not in each.log
        assert [file.name for file in sorted(each.folder.iterdir())] == ["monitor.log", "monitor.yaml"]


def test_replicas_on_the_wall_clock_start_from_the_latest_once_and_find_a_new_partition(
    kafka, postgres, bench
):
    settings, url = model(kafka), postgres.database()
    send(kafka, settings, *just_now(30))
    first, second = (bench(kafka, settings, {"start": "latest"}, clock="wall", state=url) for _ in range(2))
    first.start().catch_up()
    kafka.add_partitions(settings["labels"], 3)
    predictions, labels = just_now(50, seed=1)
    kafka.send(settings["predictions"], predictions)
    kafka.send(settings["labels"], labels, partition=2)
    first.catch_up()
    catch_up(first, second.start())
    for each in (first, second):
        each.assert_as_replayed(predictions, labels)


def test_a_gap_stops_a_replica_or_is_skipped_once_for_all(kafka, postgres, bench):
    settings, url = model(kafka, predictions=kafka.topic(1)), postgres.database()
    (predictions, labels), stopping = events(200), bench(kafka, settings, state=url)
    send(kafka, settings, predictions[:100], [])
    stopping.start().catch_up().close()
    send(kafka, settings, predictions[100:], labels)
    kafka.delete_records(settings["predictions"], 0, 150)
    with pytest.raises(RunError, match=r"offsets 100 to 149 .* were deleted"):
        stopping.start().catch_up()
    stopping.close()
    skipping = [bench(kafka, settings, {"on_gap": "skip"}, state=url).start() for _ in range(2)]
    catch_up(*skipping)
    for each in skipping:
        assert each.report().gaps == 1
        assert each.loop.models["m"].timelines.losses == [
            Loss("gap", "prediction", predictions[99]["ts"] * 1e6, predictions[150]["ts"] * 1e6 + 1, 50)
        ]
    assert skipping[0].readings() == skipping[1].readings()


def test_a_rebuild_runs_beside_the_old_replicas_and_then_stops_them(kafka, postgres, bench):
    settings, url, sent = model(kafka), postgres.database(), events(200)
    send(kafka, settings, *sent)
    old = bench(kafka, settings, state=url).start().catch_up()
    new, joining = (bench(kafka, settings | {"label_wait": "3h"}, state=url) for _ in range(2))
    with pytest.raises(InputError, match=r"the state in PostgreSQL at .* `label_wait` was"):
        new.start().loop.turn()
    new.start(rebuild=["m"]).loop.turn()
    joining.start().loop.turn()
    assert joining.report().rebuilding
    old.catch_up().assert_as_replayed(*sent)
    catch_up(new, joining)
    for each in (new, joining):
        assert not each.report().rebuilding
        each.assert_as_replayed(*sent)
    with pytest.raises(RunError, match="another replica has finished a rebuild"):
        old.catch_up()
    assert query(url, "SELECT tablename FROM pg_tables WHERE tablename ~ 'held'") == [("monitor_held_2",)]
    assert query(url, "SELECT DISTINCT generation FROM monitor_deltas") == [(2,)]


def test_inspect_and_the_page_show_what_any_replica_took(kafka, postgres, bench):
    settings, (predictions, labels) = model(kafka), events(20)
    send(kafka, settings, [*predictions, {"id": "0-3", "score": 7}], labels)
    replica = bench(kafka, settings, state=postgres.database()).start().catch_up()
    command = [sys.executable, "-m", "monitor", "inspect", "0-3", "--config", replica.config_file]
    told = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "counts, with the label" in told
    assert "rejected at" in told
    assert query(replica.config["state"], "SELECT count(*) FROM monitor_held_1") == [(20,)]
    shown = []
    visitor = threading.Thread(target=lambda: shown.append(replica.page("/")))
    visitor.start()
    replica.turn_until(lambda: shown)
    assert f"topic {settings['predictions']}, partition" in shown[0]


@pytest.mark.parametrize("fault", ["password authentication failed", "does not exist", "Connection refused"])
def test_a_database_that_cannot_be_used_is_waited_for_from_the_start(embedded, postgres, bench, fault):
    url = {
        "password authentication failed": postgres.url().replace(PASSWORD, f"{PASSWORD}!"),
        "does not exist": postgres.url("absent"),
        "Connection refused": postgres.url().replace(str(postgres.port), str(free_port())),
    }[fault]
    replica = bench(embedded, model(embedded), state=url).start()
    replica.loop.turn()
    assert fault in replica.page("/readyz")
    assert "monitor_events_total{" not in replica.page("/metrics")
    assert PASSWORD not in replica.page("/readyz") + replica.page("/metrics")


def test_a_state_of_a_newer_format_is_refused(embedded, postgres, bench, monkeypatch):
    url = postgres.database()
    with monkeypatch.context() as newer, Database(url) as database:
        newer.setattr(catalog, "FORMAT", catalog.FORMAT + 1)
        with database.catalog() as contents:
            contents.open("other", {})
            contents.commit()
    with pytest.raises(RunError, match="Run the newer version"):
        bench(embedded, model(embedded), state=url).start().loop.turn()
