from pathlib import Path

import polars as pl
import pytest

import monitor
from monitor.offline.options import choose
from monitor.sources.events import read_events
from monitor.sources.records import Documents
from tests.commands.cli import refusal, succeeds

ROWS = {
    "id": list("abcd"),
    "ts": ["2026-01-01T00:00:00Z"] * 4,
    "score": ["high", "low", "low", "high"],
    "prediction": [1, 0, 0, 1],
    "label": [1, 0, 1, 1],
    "version": ["x", "x", "y", "y"],
}


@pytest.fixture(autouse=True)
def _a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(ROWS).write_csv("a.csv")
    Path("m.yaml").write_text("models: {m: {task: binary, label_wait: 1h, fields: {score: null}}}")


@pytest.mark.parametrize("command", ["evaluate", "replay"])
@pytest.mark.parametrize(
    "flags",
    [
        ["--config", "m.yaml"],
        ["--task", "binary", "--set", "label_wait=1h", "--field", "score=null"],
        ["--task", "binary", "--set", "label_wait=1h", "--set", "fields.score=null"],
    ],
)
def test_a_field_that_is_off_is_not_read_and_the_others_are(command, flags):
    succeeds(command, "a.csv", *flags, "-o", "out.csv")
    rows = pl.read_csv("out.csv", infer_schema_length=None).filter(metric="accuracy").drop_nulls("value")
    assert dict(rows["segment", "value"].rows()) == {"all": 0.75, "x": 1, "y": 0.5}


def test_in_python():
    off = dict.fromkeys(("score", "version", "ts", "label_ts", "label_id", "weight", "user"))
    plain = monitor.evaluate(pl.DataFrame(ROWS).select("prediction", "label"), task="binary")
    assert monitor.evaluate(pl.DataFrame(ROWS), task="binary", fields=off).equals(plain)


def test_a_live_event_whose_time_is_off_takes_kafkas():
    settings = choose(
        None, None, "binary", {"ts": None, "score": None}, settings={"predictions": "t"}
    ).settings
    record = {name: cells[0] for name, cells in ROWS.items()}
    records = Documents([record], str, envelope=lambda path: [7])
    assert read_events(records, settings, settings.roles("t")).predictions["ts", "score"].row(0) == (
        7000,
        None,
    )


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--field", "id=null"], "cannot be turned off"),
        (["--field", "label=null"], "judged by its labels"),
        (["--field", "prediction=null"], "needs `score` or `prediction`"),
        (["--field", "shop=null", "--segment", "shop"], "named in `segments`"),
        (["--field", "ts=null"], "fields.ts: it is turned off"),
        (["--field", "scor=null"], "Did you mean 'score'?"),
    ],
)
def test_what_cannot_be_off(flags, said):
    assert said in refusal("evaluate", "a.csv", "--config", "m.yaml", *flags)


def test_the_other_output_is_then_needed():
    pl.DataFrame(ROWS).drop("prediction").write_csv("a.csv")
    assert "there is no column 'prediction'" in refusal("evaluate", "a.csv", "--config", "m.yaml")
