"""The tutorial's own commands, on real taxi trips across a clock change."""

import json
import re
import shlex
from pathlib import Path

import polars as pl
import pytest
import yaml

from tests.commands.cli import succeeds

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def commands():
    blocks = re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    return [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]


def export(trips, before="9999"):
    quotes = trips.select(re.findall(r"quotes.csv +(trip.*)", TUTORIAL.read_text())[0].split(","))
    quotes.filter(pl.col("pickup") < before).write_csv("quotes.csv")
    trips.select("trip", "dropoff", "fare").filter(pl.col("dropoff") < before).write_csv("fares.csv")


@pytest.fixture
def trips(public_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pl.read_csv(public_data / "taxis" / "taxis.csv").sort("pickup", descending=True)
    is_lost = (pl.col("pickup") >= "2019-03-20") & (pl.int_range(pl.len()) % 3 == 0)
    return rows.with_columns(distance=pl.when(~is_lost).then("distance")).with_columns(
        trip=pl.format("t{}", pl.int_range(pl.len()).cast(pl.String).str.zfill(4)),
        predicted_fare=(4.5 + 2.75 * pl.col("distance").fill_null(0)).round(2),
    )


def test_a_daemon_that_starts_from_replay_reads_as_one_that_read_everything(trips, kafka, daemon):
    init, evaluate, explain, compare, replay, send, run, *inspections = commands()
    export(trips, before="2019-03-28 17:00")
    succeeds(*init)
    config = yaml.safe_load(Path("monitor.yaml").read_text())
    model = config["models"]["fares"]
    assert (model["task"], model["fields"]["label_ts"]) == ("regression", "dropoff")
    succeeds(*evaluate)
    assert "pickup_borough" in Path("report.html").read_text()
    assert [each["field"] for each in model["features"]] == [
        "distance",
        "passengers",
        "pickup_borough",
        "payment",
    ]
    assert re.search(
        r"1\. distance is missing in 3\d\.\d% of rows since 2019-03-(19|20)", succeeds(*explain).out
    )
    quotes = pl.read_csv("quotes.csv")
    quotes.with_columns(pl.col("predicted_fare").clip(5)).write_csv("new-quotes.csv")
    assert "passes" in succeeds(*compare).out
    assert "The state in state stands at 2019-03-28T2" in succeeds(*replay).err

    model.update(predictions=kafka.topic(), labels=kafka.topic())
    config.update(kafka=kafka.settings, clock="events")
    Path("monitor.yaml").write_text(yaml.safe_dump(config))
    export(trips)
    succeeds(*send)
    assert run == ["run"]
    continued = daemon(kafka, config["models"], clock="events", state=str(Path("state").absolute()))
    afresh = daemon(kafka, config["models"], clock="events")
    found, expected = (each.ready().readings() for each in (continued.start(), afresh.start()))
    assert found == expected
    [mae] = continued.readings(view="settled", window="7d", segment="all", metric="mae")
    pickup = pl.col("pickup").str.to_datetime(time_zone="America/New_York").dt.convert_time_zone("UTC")
    start, end = (pl.lit(mae[edge]).str.to_datetime(time_zone="UTC") for edge in ("start", "end"))
    week = trips.filter(pickup.is_between(start, end, "left"))
    assert mae["value"] == pytest.approx((week["predicted_fare"] - week["fare"]).abs().mean())

    held, rejected = (succeeds(*each).out for each in inspections)
    assert "features: distance " in held
    assert "counts, with the label" in held
    assert "late: it came more than label_wait + grace" in rejected

    succeeds("replay", "--step", "7d", "-o", "topics.jsonl")
    succeeds(
        "replay", "quotes.csv", "fares.csv", "--config", "monitor.yaml", "--step", "7d", "-o", "files.jsonl"
    )
    assert Path("topics.jsonl").read_text() == Path("files.jsonl").read_text()
    assert json.loads(Path("topics.jsonl").read_text().splitlines()[0])["model"] == "fares"
