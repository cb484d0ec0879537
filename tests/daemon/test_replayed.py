"""`replay --state` into PostgreSQL, and the replicas that start from it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import monitor
from monitor.analysis.readings import table
from monitor.base.errors import InputError, RunError
from monitor.config import load_config
from monitor.offline import spill
from monitor.offline.shared_draft import SharedDraft
from monitor.tools.inspect import models_in_state
from tests.commands import cli
from tests.daemon.scenes import START, assert_as_replayed, events, model, send
from tests.services.postgres import PASSWORD, query

MODEL = {"task": "regression", "predictions": "events", "label_wait": "10s", "windows": ["20s"]}
# The real program, which dies at its first call of a method.
KILLED = """
import os, monitor.commands as c, monitor.stores.{} as m
m.{} = lambda *_, **__: os.kill(os.getpid(), 9)
c.main()
"""


@pytest.fixture
def url(postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = postgres.database()
    Path("monitor.yaml").write_text(json.dumps({"state": url, "models": {"m": MODEL, "other": MODEL}}))
    return url


def replay(url, count, *flags):
    """The arguments, for a file of so many predictions."""
    rows = [{"id": id, "ts": 5, "prediction": 1, "label": 1} for id in range(count)]
    Path(file := f"{count}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "replay", file, "--config", "monitor.yaml", "--model", "m", "--state", url, *flags


def predictions_in_state(name="m"):
    with models_in_state(load_config("monitor.yaml"), [name]) as models:
        found = models[name] and table([models[name].read()])
    return None if found is None else found.filter(view="recent", metric="predictions")["value"].item()


def generations(url):
    """As many as have a head, a table of held events, and entries."""
    [counts] = query(
        url,
        """SELECT (SELECT count(*) FROM monitor_heads),
            (SELECT count(*) FROM pg_tables WHERE starts_with(tablename, 'monitor_held_')),
            (SELECT count(DISTINCT substr(key, 1, 3)) - 1 FROM monitor_entries)""",
    )
    return set(counts)


def before(monkeypatch, step, action):
    """Call `action` once, when a replay is about to take this step."""
    original = getattr(SharedDraft, step)

    def interrupted(*given):
        monkeypatch.setattr(SharedDraft, step, original)
        action()
        original(*given)

    monkeypatch.setattr(SharedDraft, step, interrupted)


def test_a_replica_continues_from_it_as_one_process_does_from_a_folder(
    kafka, url, bench, tmp_path, monkeypatch
):
    monkeypatch.setattr(spill, "MOST_BYTES", 10_000)
    monkeypatch.setattr(spill, "_PART_BYTES", 20_000)
    settings, both = model(kafka, windows=["1h", "6h"], features=["country"]), events(600)
    logged = [pl.DataFrame(each).filter(pl.col("ts") < START + 500 * 60) for each in both]
    states = url, str(tmp_path / "folder")
    Path("monitor.yaml").write_text(json.dumps({"models": {"m": settings}}))
    for state in states:
        monitor.replay(*logged, config="monitor.yaml", step="1d", state=state)
    replica, alone = (bench(kafka, settings, state=state).start().catch_up() for state in states)
    assert replica.readings() == alone.readings()
    assert_as_replayed(replica.readings(), replica.config_file, *logged)

    # The topics reach back into the logs, and hold labels for predictions that only the logs have.
    send(kafka, settings, *([each for each in side if each["ts"] >= START + 480 * 60] for side in both))
    assert replica.catch_up().readings() == alone.catch_up().readings()
    assert replica.report().outcomes == alone.report().outcomes
    replica.worker.runners[0].model.fold()
    assert_as_replayed(replica.start().catch_up().readings(), replica.config_file, *both)


def test_state_is_replaced_only_when_asked(url):
    said = cli.succeeds(*replay(url, 1)).err
    assert "The state in PostgreSQL at 127.0.0.1:" in said
    cli.succeeds(*replay(url, 3, "--model", "other"))
    refused = cli.refusal(*replay(url, 2))
    assert "already holds the model m. Add --discard-history" in refused
    assert PASSWORD not in said + refused
    assert predictions_in_state() == 1
    cli.succeeds(*replay(url, 2, "--discard-history"))
    assert (predictions_in_state(), predictions_in_state("other"), generations(url)) == (2, 3, {2})


def test_a_replay_that_is_killed_changes_nothing_and_the_next_clears_up(url):
    def killed(*at):
        command = [sys.executable, "-c", KILLED.format(*at), *replay(url, 2, "--discard-history")]
        assert subprocess.run(command, check=False).returncode == -signal.SIGKILL

    killed("catalog", "Catalog.adopt")
    assert predictions_in_state() is None
    cli.succeeds(*replay(url, 1))
    killed("postgres.journal", "Journal.head")
    assert predictions_in_state() == 1
    cli.succeeds(*replay(url, 3, "--discard-history"))
    assert (predictions_in_state(), generations(url)) == (3, {1})


@pytest.mark.parametrize("step", ["save", "adopt"])
def test_of_two_replays_at_once_the_earlier_fails(url, monkeypatch, step):
    before(monkeypatch, step, lambda: cli.succeeds(*replay(url, 2, "--model", "other")))
    outcome = cli.monitor(*replay(url, 1))
    assert (outcome.status, "another replay has begun" in outcome.err) == (3, True), outcome
    assert (predictions_in_state(), predictions_in_state("other"), generations(url)) == (None, 2, {1})


def test_a_state_that_a_replica_began_meanwhile_is_not_replaced_unasked(kafka, url, bench, monkeypatch):
    replica = bench(kafka, MODEL | {"predictions": kafka.topic()}, state=url)
    before(monkeypatch, "adopt", lambda: replica.start().catch_up())
    assert "already holds the model m" in cli.refusal(*replay(url, 1))
    cli.succeeds(*replay(url, 1, "--discard-history"))
    with pytest.raises(RunError, match="Start this one again"):
        replica.turn_until(lambda: False)
    assert replica.start().catch_up().readings(view="recent", metric="predictions")[0]["value"] == 1


@pytest.mark.parametrize(
    ("old", "new", "status", "said"),
    [
        (PASSWORD, f"{PASSWORD}-2", 3, "password authentication failed"),
        (PASSWORD, f"{PASSWORD}/2", 2, "Percent-encode"),
        ("postgresql://", "postgresql+psycopg://", 2, "--state: write a folder, or postgresql://"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, old, new, status, said):
    outcome = cli.monitor(*replay(url.replace(old, new), 1))
    assert (outcome.status, said in outcome.err) == (status, True), outcome
    assert PASSWORD not in outcome.out + outcome.err


def test_a_url_that_was_made_a_path_is_not_taken_for_a_folder(url):
    with pytest.raises(InputError, match="give a URL as text"):
        monitor.replay(replay(url, 1)[1], config="monitor.yaml", model="m", state=Path(url))
