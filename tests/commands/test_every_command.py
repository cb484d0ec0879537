"""Each command once. `make lowest` runs this on the oldest dependencies, with no test tool but pytest."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from monitor.commands import app
from tests.commands.cli import monitor, succeeds

EXAMPLE = Path(__file__).parents[2] / "examples" / "binary"
EVENTS = ("predictions.jsonl", "labels.jsonl")


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example"))


@pytest.mark.parametrize(
    "command", [each.callback.__name__.replace("_", "-") for each in app.registered_commands]
)
def test_help(command):
    assert f"Usage: monitor {command}" in succeeds(command, "--help").out
    assert command in succeeds("--help").out


def test_init_evaluate_explain_replay_and_compare(example):
    succeeds("init", *EVENTS, "-o", "guessed.yaml")
    assert "task: binary" in Path("guessed.yaml").read_text(encoding="utf-8")
    succeeds("evaluate", *EVENTS, "--config", "monitor.yaml", "--split", "2", "-o", "report.html")
    assert "ROC curve" in Path("report.html").read_text(encoding="utf-8")
    assert "roc_auc" in succeeds("explain", *EVENTS, "--config", "monitor.yaml", "--split", "2").out
    assert "roc_auc" in succeeds("replay", *EVENTS, "--config", "monitor.yaml", "--step", "6h").out
    shutil.copy(EVENTS[0], "new.jsonl")
    assert (
        "new does not pass"
        in monitor("compare", EVENTS[0], "new.jsonl", EVENTS[1], "--config", "monitor.yaml").out
    )


@pytest.mark.parametrize("store", ["folder", pytest.param("postgres", marks=pytest.mark.service)])
def test_send_run_status_and_inspect(example, daemon, request, store):
    shared = store == "postgres"  # replicas need consumer groups
    broker = request.getfixturevalue("kafka" if shared else "embedded")
    state = request.getfixturevalue("postgres").database() if shared else "state"
    models = yaml.safe_load(Path("monitor.yaml").read_text())["models"]
    models["fraud"].update(predictions=broker.topic(), labels=broker.topic())
    live = daemon(broker, models, clock="events", state=state)
    succeeds("send", *EVENTS, "--config", live.configure())
    sent = sum(len(Path(each).read_text().splitlines()) for each in EVENTS)
    assert live.start().ready().gauge("monitor_events_total", outcome="used") == sent
    assert "roc_auc" in succeeds("status", live.address).out
    assert "roc_auc" in succeeds("explain", "--address", live.address).out
    last = json.loads(Path(EVENTS[0]).read_text().splitlines()[-1])["payment"]
    assert "counts, with" in succeeds("inspect", last, "--config", live.config_file).out
    assert live.stop() == 0
