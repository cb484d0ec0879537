import json
import subprocess
import time
from urllib.parse import urlencode

import numpy as np
import polars as pl
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from monitor import InputError
from monitor.commands import app
from monitor.outputs import backfill
from tests.services import get

HOUR = 3600
ODD = 'a "b" \\ {c}'
MODEL = ["--task", "binary", "--segment", "shop", "--set", "label_wait=10m", "--set", "windows=1h"]


@pytest.fixture
def events(tmp_path):
    """Three hours of two days ago, in events.csv."""
    rng, start = np.random.default_rng(0), int(time.time()) // HOUR * HOUR - 48 * HOUR
    score = rng.random(900).round(2)
    table = pl.DataFrame(
        {
            "id": range(900),
            "ts": start + 12 * np.arange(900),
            "score": score,
            "label": rng.random(900) < score,
            "shop": rng.choice([ODD, "plain"], 900),
        }
    )
    table.write_csv(tmp_path / "events.csv")
    return table


def run(command, folder, *flags):
    output = folder / "history.om"
    arguments = [command, str(folder / "events.csv"), *flags, "-o", str(output)]
    return output, CliRunner().invoke(app, arguments, catch_exceptions=False).stderr


def samples(path):
    """By the strict parser, which refuses series that are interleaved or out of order."""
    return [each for family in text_string_to_metric_families(path.read_text()) for each in family.samples]


def test_the_file_is_strict_openmetrics_however_it_spills(events, tmp_path, monkeypatch):
    flags = *MODEL, "--step", "30m", "--label", f"job={ODD}"
    output, said = run("replay", tmp_path, *flags)
    whole, found = output.read_bytes(), samples(output)
    assert {each.labels["job"] for each in found} == {ODD}
    wanted = {"view": "recent", "segment": "all"}.items()
    counts = [each for each in found if each.name == "model_predictions" and wanted <= each.labels.items()]
    assert [(float(each.timestamp) - events["ts"][0], each.value) for each in counts] == [
        (1800 * step, min(150 * step, 300)) for step in range(1, 7)
    ]
    assert "these are 30m apart" in said
    monkeypatch.setattr(backfill, "_SAMPLES_AT_ONCE", 100)
    assert run("replay", tmp_path, *flags)[0].read_bytes() == whole


def test_an_evaluation_is_stamped_at_the_end_of_each_piece(events, tmp_path):
    output, said = run("evaluate", tmp_path, "--task", "binary", "--split", "1h")
    own = [each for each in samples(output) if each.labels["view"] == "settled"]
    found = [float(each.timestamp) for each in own if each.name == "model_roc_auc"]
    assert found == [events["ts"][0] + HOUR * hours for hours in (1, 2, 3)]
    assert "--label job=" in said


def test_samples_that_would_overlap_a_live_server_earn_a_warning(events, tmp_path):
    events.with_columns(pl.col("ts") + 44 * HOUR).write_csv(tmp_path / "events.csv")
    assert "less than 3h old" in run("evaluate", tmp_path, "--task", "binary")[1]


def test_rows_without_times_leave_the_old_file(events, tmp_path):
    events.drop("ts").write_csv(tmp_path / "events.csv")
    (tmp_path / "history.om").write_text("old")
    with pytest.raises(InputError, match="needs the predictions' times"):
        run("evaluate", tmp_path, "--task", "binary")
    assert (tmp_path / "history.om").read_text() == "old"


@pytest.mark.parametrize("label", ["a-b=c", "__name__=x", "1a=b", "model=x", "job=", "job=a\x1b"])
def test_a_bad_label_is_refused(events, tmp_path, label):
    with pytest.raises(InputError, match="--label: "):
        run("replay", tmp_path, *MODEL, "--label", label)


def test_prometheus_answers_a_range_query_from_a_backfill(events, tmp_path, program, prometheus):
    output, _ = run(
        "replay", tmp_path, *MODEL, "--step", "5m", "--label", "job=monitor", "--label", "instance=a:1"
    )
    load = "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=744h"
    subprocess.run([program("promtool"), *load, output, prometheus.folder / "data"], check=True)
    prometheus.start()

    start = events["ts"][0]
    query = 'model_roc_auc{view="arrived", dimension="shop"}'
    span = {"query": query, "start": start + HOUR, "end": start + 3 * HOUR, "step": 600}
    answer = json.loads(get(f"http://{prometheus.address}/api/v1/query_range?{urlencode(span)}")[1])
    series = {each["metric"].pop("segment"): each for each in answer["data"]["result"]}
    assert set(series) == {ODD, "plain"}
    for shop, each in series.items():
        assert each["metric"] == {
            "__name__": "model_roc_auc",
            "model": "model",
            "view": "arrived",
            "window": "1h",
            "dimension": "shop",
            "job": "monitor",
            "instance": "a:1",
        }
        assert len(each["values"]) == 13
        for at, value in each["values"]:
            rows = events.filter(pl.col("ts").is_between(at - HOUR, at, "left"), shop=shop)
            assert float(value) == pytest.approx(roc_auc_score(rows["label"], rows["score"]), rel=1e-12)
