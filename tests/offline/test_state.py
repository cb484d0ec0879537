"""`replay --state`, and `inspect` on what it leaves."""

import json
from pathlib import Path

import numpy as np
import pytest

from monitor.analysis.readings import table
from monitor.config import load_config
from monitor.model import Model
from monitor.stores.catalog import Catalog
from monitor.stores.rocks import Database
from monitor.tools.inspect import models_in_state
from tests.commands.cli import refusal, succeeds
from tests.engine.driver import Driver

SETTINGS = {
    "task": "regression",
    "label_wait": "10s",
    "grace": "2s",
    "windows": ["20s"],
    "segments": ["shop"],
}
REPLAY = ["replay", "events.jsonl", "--config", "monitor.yaml", "--model", "m", "--state", "state"]


@pytest.fixture(autouse=True)
def _configured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = {"predictions": "events", **SETTINGS}
    Path("monitor.yaml").write_text(json.dumps({"models": {"m": model, "other": model}}))


def replayed(events, *flags):
    Path("events.jsonl").write_text("\n".join(map(json.dumps, events)))
    return succeeds(*REPLAY, *flags)


def predictions_in_state(name="m"):
    with models_in_state(load_config("monitor.yaml"), [name]) as models:
        return table([models[name].read()]).filter(view="recent", metric="predictions", segment="all")[
            "value"
        ][0]


def continued(database):
    driver = Driver(**SETTINGS)
    driver.store = Catalog(database).open("m", driver.settings.fingerprint())
    driver.model = Model("model", driver.settings, driver.store)
    return driver


@pytest.mark.parametrize("seed", range(3))
def test_a_model_continues_from_it_as_if_it_had_read_everything(seed):
    rng = np.random.default_rng(seed)
    events = []
    for _ in range(400):
        id, ts = int(rng.integers(150)), float(rng.uniform(0, 200))
        events += [{"id": id, "ts": ts, "prediction": rng.normal(), "shop": int(rng.integers(3))}]
        events += [{"id": id, "ts": ts + rng.uniform(-2, 12), "label": rng.normal()}]
    replayed(events, "--to", "190", "--step", "95s")
    afresh = Driver(**SETTINGS)
    afresh.send(*events)
    with Database(Path("state")) as database:
        model = continued(database)
        taken = model.send(*events)
        assert set(taken.rejections) == {"late"}
        for clock in (205, 215):
            assert model.read(clock).equals(afresh.read(clock))


def test_state_is_replaced_only_when_asked_and_only_by_a_whole_one(monkeypatch):
    first = [{"id": 1, "ts": 5, "prediction": 1, "label": 1}]
    replayed(first)
    succeeds(*REPLAY, "--model", "other")
    assert "already holds the model m. Add --discard-history" in refusal(*REPLAY)
    second = [*first, {"id": 2, "ts": 6, "prediction": 1, "label": 1}]
    with monkeypatch.context() as patched:
        patched.setattr(Catalog, "adopt", lambda *_, **__: 1 / 0)
        with pytest.raises(AssertionError, match="ZeroDivisionError"):
            replayed(second, "--discard-history")
    assert predictions_in_state() == 1
    replayed(second, "--discard-history")
    assert (predictions_in_state(), predictions_in_state("other")) == (2, 1)


def test_files_may_spell_events_otherwise_but_not_shape_the_state_otherwise():
    replayed([{"key": 1, "ts": 5, "prediction": 1, "label": 1}], "--field", "id=key")
    assert predictions_in_state() == 1
    assert "`label_wait` is not as in the configuration" in refusal(*REPLAY, "--set", "label_wait=1h")


def test_a_stamp_in_the_future_does_not_carry_the_clock_there():
    events = [{"id": ts, "ts": ts, "prediction": 1, "label": 1} for ts in (5, 9e9)]
    said = replayed(events, "--step", "30000d").err
    assert "2 events are stamped in the future" in said
    assert "stands at 1970-01-01T00:00:05" in said


@pytest.mark.parametrize(
    ("id", "said"),
    [
        ("7.0", ["prediction 1.0, shop a", "counts, with the label 3.0", "in recent 20s, arrived 20s"]),
        ("7", ["it is a repeat", "a later label corrects it", "it is its prediction's label"]),
        ("waiting", ["in no quality metric until it has a label stamped by 1970-01-01T00:01:50Z"]),
        ("slow", ["is unmatched: it is stamped 11s after the nearest prediction, and label_wait is 10s"]),
        ("alone", ["no prediction with this id is held"]),
        ("old", ["nothing is held", "before 1970-01-01T00:01:29.000001Z"]),
    ],
)
def test_inspect_says_why_an_event_counts_or_not(id, said):
    made = [(7, 95), (7, 96), ("waiting", 100), ("slow", 90), ("old", 0), ("last", 101)]
    labels = [(7, 97, 2), (7, 98, 3), ("slow", 101, 0), ("alone", 99, 0)]
    replayed(
        [{"id": each, "ts": ts, "prediction": 1, "shop": "a"} for each, ts in made]
        + [{"id": each, "ts": ts, "label": label} for each, ts, label in labels]
    )
    out = succeeds("inspect", id).out
    assert all(each in out for each in said), out
    assert "other: it has no state yet." in out


def test_inspect_lists_dead_letters_as_text_beside_a_writer():
    replayed([{"id": 1, "ts": 5, "prediction": 1, "label": 1}])
    with Database(Path("state")) as database:
        model = continued(database)
        model.send({"id": "x", "ts": 5, "prediction": "high"}, b"\x1b[2Jjunk")
        model.advance(6)
        everything, own = (succeeds("inspect", each, "--model", "m").out for each in ("--rejected", "x"))
    assert "2 rejected in all" in everything
    assert "\\x1b[2Jjunk" in everything
    assert "offset 0\n    invalid_prediction: prediction: 'high' is not a finite number" in own
    assert "junk" not in own
