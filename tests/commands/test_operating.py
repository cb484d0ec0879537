"""`validate`, `save-reference` and `backup`, and the offsets in a consumer group."""

import re
import shutil

import polars as pl
import pytest
import yaml
from confluent_kafka import Consumer, TopicPartition
from polars.testing import assert_frame_equal

import monitor as api
from tests.commands.cli import monitor, refusal, succeeds
from tests.daemon.scenes import START, Bench, assert_as_replayed, events, model, one_partition_each, send

HOUR = 3600
FIRST = START // HOUR * HOUR + 2 * HOUR


@pytest.fixture
def live(embedded, tmp_path):
    settings = model(embedded, label_wait="1h", grace="10m", windows=["1h", "6h"], features=["score"])
    send(embedded, settings, *events(3200, delay=1800))
    bench = Bench(tmp_path / "live", kafka=embedded.settings, clock="events", models={"m": settings})
    yield bench.start().catch_up()
    bench.close()


def with_changes(live, **change):
    file = live.config_file.with_name("next.yaml")
    file.write_text(yaml.safe_dump(live.config | {"models": {"m": live.config["models"]["m"] | change}}))
    return file


@pytest.mark.slow
def test_validate_says_what_each_difference_costs_and_changes_nothing(live):
    before = live.readings()
    for change, status, said in [
        ({}, 0, "costs nothing: the state has these settings"),
        ({"grace": "2h"}, 0, "costs nothing: `grace` goes from 10m to 2h"),
        ({"windows": ["1h", "2h", "6h"]}, 0, "costs nothing: the window 2h"),
        ({"windows": ["1h", "6h", "5d"]}, 0, "starts (partly filled|empty): the window 5d"),
        ({"windows": ["1h"]}, 0, "lost history: .* oldest 1d16h"),
        ({"segments": []}, 0, "costs nothing: the dimension country goes"),
        ({"features": ["score", "country"]}, 0, "starts empty: the feature country"),
        ({"windows": ["6h", "1d"]}, 0, "warning m: moves checks: .* from 6h to 1d"),
        ({"baselines": {"country": "de"}}, 0, "warning m: No prediction has the baseline"),
        ({"label_wait": "2h"}, 2, "needs a rebuild: `label_wait` was 1h and is now 2h"),
        ({"segments": ["contry"]}, 2, "none of those records has 'contry'.* 'country'"),
        ({"fields": {"score": "p"}}, 2, "rejected, most as missing_"),
        ({"fields": {"label": "truth"}}, 2, "none of those records has 'truth'"),
        ({"reference": "nowhere"}, 2, "nowhere"),
    ]:
        found = monitor("validate", "--config", with_changes(live, **change))
        assert (found.status, bool(re.search(said, found.out))) == (status, True), found
    assert live.start().catch_up().readings() == before


def test_validate_foretells_the_number_of_series(live):
    told = re.search(r"up to ([\d,]+) series", succeeds("validate", live.config_file).out)[1]
    exported = sum(line.startswith("model_") for line in live.page("/metrics").splitlines())
    assert exported <= int(told.replace(",", "")) <= 1.2 * exported


def test_validate_offline_needs_no_server_and_no_secret(tmp_path):
    file, models = (
        tmp_path / "monitor.yaml",
        {"m": {"task": "binary", "predictions": "p", "label_wait": "1h"}},
    )
    kafka = {"bootstrap_servers": "${NO_BROKER}", "sasl": {"username": "u", "password": "${NO_PASSWORD}"}}
    file.write_text(yaml.safe_dump({"kafka": kafka, "state": "${NO_DATABASE}", "models": models}))
    assert "is ready to run" in succeeds("validate", "--config", file, "--offline").out
    assert "NO_BROKER is not set" in refusal("validate", "--config", file)
    file.write_text(yaml.safe_dump({"kafka": kafka | {"strat": "latest"}, "models": models}))
    assert "kafka.strat" in refusal("validate", "--config", file, "--offline")
    assert list(tmp_path.iterdir()) == [file]


def test_validate_names_a_missing_topic(kafka, tmp_path):
    file, settings = tmp_path / "monitor.yaml", model(kafka, labels="no-such-topic")
    file.write_text(yaml.safe_dump({"kafka": kafka.settings, "models": {"m": settings}}))
    found = monitor("validate", file)
    assert (found.status, "no-such-topic" in found.out, "there is no record" in found.out) == (2, True, True)


@pytest.mark.slow
def test_a_reference_from_the_state_is_that_from_the_logs(live, tmp_path):
    saved, logged, span = tmp_path / "saved", tmp_path / "logged", (FIRST + 10 * HOUR, FIRST + 30 * HOUR)
    flags = "--config", live.config_file, "--to", span[1]
    assert (
        "1,200 predictions, 1,080 of them" in succeeds("save-reference", saved, *flags, "--from", "20h").out
    )
    predictions, labels = map(pl.DataFrame, events(3200, delay=1800))
    inside = predictions.filter(pl.col("ts").is_between(*span, "left"))
    api.evaluate(inside, labels, config=live.config_file, save_reference=logged)
    readings = []
    for file in (saved, logged):
        live.config["models"]["m"]["reference"] = str(file)
        rows = pl.DataFrame(live.reload().catch_up().readings(), infer_schema_length=None)
        readings.append(rows.drop("start", "end"))
    assert_frame_equal(*readings)
    assert readings[0].filter(view="reference", metric="labelled", segment="all")["value"].item() == 1080
    assert "reaches back only to" in refusal("save-reference", saved, *flags, "--from", START)
    assert "the span is empty" in refusal("save-reference", saved, *flags, "--from", span[1])


@pytest.mark.slow
def test_a_backup_of_a_running_daemon_carries_on_exactly(embedded, daemon, tmp_path):
    settings, (predictions, labels) = model(embedded), events(600)
    early = sum(each["ts"] < predictions[299]["ts"] for each in labels)
    send(embedded, settings, predictions[:300], labels[:early])
    running = daemon(embedded, {"m": settings}, clock="events").start().ready()
    state, flags = running.folder / "state", ("--config", running.config_file)
    succeeds("backup", tmp_path / "copy", *flags)
    assert "already there" in refusal("backup", tmp_path / "copy", *flags)
    assert "inside the state" in refusal("backup", state / "copy", *flags)
    assert not list(state.glob("backup*"))
    running.kill()
    shutil.rmtree(state)
    shutil.move(tmp_path / "copy", state)
    succeeds("backup", tmp_path / "cold", *flags)
    shutil.rmtree(state)
    shutil.move(tmp_path / "cold", state)
    assert "counts as a prediction" in succeeds("inspect", predictions[299]["id"], *flags).out
    send(embedded, settings, predictions[300:], labels[early:])
    running.start().ready()
    assert_as_replayed(running.readings(), running.config_file, predictions, labels)


def test_offsets_are_copied_to_a_group_and_never_read_back(kafka, tmp_path):
    settings, (predictions, labels) = one_partition_each(kafka), events(100)
    send(kafka, settings, predictions, labels)
    group, partitions = (
        settings["labels"],
        [TopicPartition(settings[each], 0) for each in ("predictions", "labels")],
    )
    watcher = Consumer({"bootstrap.servers": kafka.address, "group.id": group})
    watcher.commit(offsets=[TopicPartition(settings["labels"], 0, 50)], asynchronous=False)
    bench = Bench(
        tmp_path, kafka=kafka.settings | {"group_id": group}, clock="events", models={"m": settings}
    )
    try:
        bench.start().catch_up().assert_as_replayed(predictions, labels)
        bench.turn_until(
            lambda: [each.offset for each in watcher.committed(partitions)] == [len(predictions), len(labels)]
        )
    finally:
        bench.close()
        watcher.close()
