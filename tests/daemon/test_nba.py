"""The whole promise on real data: Kafka in, a crash on the way, and in Prometheus the offline numbers."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import polars as pl

import monitor
from monitor.base.values import one_time
from tests.daemon.scenes import assert_as_replayed
from tests.services import wait_until


def test_prometheus_holds_the_values_of_replay_and_evaluate(
    public_data, kafka, prometheus, daemon, program, tmp_path
):
    [file] = (public_data / "nba").glob("*.csv")
    games = pl.read_csv(file, try_parse_dates=True).with_row_index("id")
    predictions = games.select(
        "id", "season", ts=pl.col("date").cast(pl.Datetime("us", "UTC")), score="prob1"
    )
    labels = predictions.select("id", ts=pl.col("ts") + timedelta(days=1), label=games["prob1_outcome"])
    topics = {"predictions": kafka.topic(3), "labels": kafka.topic(2)}
    settings = {
        "task": "binary",
        "label_wait": "2d",
        "grace": "7d",
        "windows": ["365d"],
        "segments": ["season"],
    }
    live = daemon(kafka, {"m": settings | topics}, clock="events").start().ready()
    prometheus.start(live.address)

    predictions.write_csv(tmp_path / "predictions.csv")
    labels.write_parquet(tmp_path / "labels.parquet")
    files = tmp_path / "predictions.csv", tmp_path / "labels.parquet"
    with subprocess.Popen(
        [sys.executable, "-m", "monitor", "send", *files, "--config", live.config_file]
    ) as sender:
        live.wait_until(lambda: live.gauge("monitor_events_total"))
        live.kill()
        live.start()
    assert sender.returncode == 0
    end = labels["ts"].max().timestamp()
    wait_until(lambda: any(value > end for _, value in prometheus.query("monitor_clock_timestamp_seconds")))
    assert [value for _, value in prometheus.query("sum(monitor_events_total)")] == [2 * 8886]

    readings = live.readings()
    assert_as_replayed(readings, live.config_file, predictions, labels)
    scraped = {
        (series["view"], series["segment"], series["__name__"].removeprefix("model_")): value
        for series, value in prometheus.query('{__name__=~"model_.*", segment!="", class="", check=""}')
        if not series["__name__"].endswith(("_lower", "_upper"))
    }
    assert scraped.pop(("nowcast", "all", "nowcast_from_scores")) == 0
    plain = [row for row in readings if row["class"] is None and row["value"] is not None]
    assert scraped == {(row["view"], row["segment"], row["metric"]): row["value"] for row in plain}

    window = next(row for row in readings if row["view"] == "settled")
    start, stop = (datetime.fromtimestamp(one_time(window[edge]) / 1e6, UTC) for edge in ("start", "end"))
    played = predictions.filter(pl.col("ts").is_between(start, stop, closed="left"))
    judged = monitor.evaluate(played, labels, config=live.config_file).filter(view="settled", segment="all")
    values = dict(judged["metric", "value"].rows())
    assert values["labelled"] == len(played) > 1000
    for metric in ("labelled", "roc_auc", "average_precision", "log_loss", "brier", "accuracy", "f1", "mcc"):
        assert scraped["settled", "all", metric] == values[metric]

    of_replicas = "max without (instance) (model_roc_auc and on (instance, model) monitor_ready == 1)"
    assert values["roc_auc"] in [value for _, value in prometheus.query(of_replicas)]

    page = live.get("/metrics")[1].encode()
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=page, capture_output=True)
    assert checked.returncode == 0, checked.stderr
