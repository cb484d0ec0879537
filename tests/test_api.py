"""The package's names, and `config` as a dict."""

import copy
import subprocess
import sys
from datetime import timedelta
from types import MappingProxyType

import numpy as np
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal
from sklearn.metrics import f1_score

import monitor
from monitor.daemon import asking

ONE = {"task": "binary", "threshold": 0.3, "label_wait": "1m", "fields": {"score": "p"}, "segments": ["shop"]}


@pytest.fixture(scope="module")
def rows():
    p, q, draw = np.random.default_rng(0).random((3, 200))
    return pl.DataFrame(
        {"id": range(200), "ts": range(200), "shop": ["a", "b"] * 100, "p": p, "q": q, "label": draw < p}
    )


def test_dir_lists_the_public_names_and_loads_nothing():
    code = "import monitor, sys; print(*dir(monitor), *{'polars', 'numpy', 'plotly'} & set(sys.modules))"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert names == [
        "InputError",
        "RiverMetric",
        "RunError",
        "compare",
        "evaluate",
        "explain",
        "replay",
        "report",
    ]
    assert [getattr(monitor, each).__name__ for each in names] == names


@pytest.mark.parametrize(
    "run",
    [
        monitor.evaluate,
        lambda *given, **more: monitor.report(*given, **more).readings,
        lambda *given, **more: monitor.replay(*given, step="2m", **more),
        lambda *given, **more: monitor.explain(*given, since=100, **more),
        lambda *given, **more: monitor.compare(*given, baseline="p", candidate="q", **more).readings,
    ],
    ids=["evaluate", "report", "replay", "explain", "compare"],
)
def test_a_dict_gives_what_its_file_gives_and_is_not_changed(run, rows, tmp_path):
    whole = {
        "kafka": {"bootstrap_servers": "unused:1"},
        "models": {"m": ONE, "other": {"task": "regression"}},
    }
    before, more = copy.deepcopy(whole), {"model": "m", "settings": {"fields.ts": "ts"}, "features": ["q"]}
    (file := tmp_path / "monitor.yaml").write_text(yaml.safe_dump(whole))
    expected = run(rows, config=file, **more)
    for config in whole, ONE:
        assert_frame_equal(run(rows, config=config, **more), expected, check_exact=True)
    assert whole == before


def test_any_mapping_may_hold_pythons_values(rows):
    config = MappingProxyType(ONE | {"label_wait": timedelta(minutes=1), "segments": ("shop",)})
    found = monitor.evaluate(rows, config=config).filter(metric="f1", dimension="all")
    assert found["value"].item() == pytest.approx(f1_score(rows["label"], rows["p"] >= 0.3))


def test_a_dict_says_where_the_daemon_listens():
    assert (
        asking.listening({"listen": 1234, "models": {"m": ONE | {"predictions": "events"}}})
        == "127.0.0.1:1234"
    )


@pytest.mark.parametrize(
    ("config", "model", "error"),
    [
        (ONE | {"treshold": 1}, None, "^treshold: .*threshold"),
        (ONE | {"label_wait": "soon"}, "m", "^label_wait: "),
        ({"models": {"m": ONE | {"threshold": "high"}}}, None, "^models.m.threshold: "),
        ({"models": {"a": ONE, "b": ONE}}, None, "^config has several models"),
        ({"models": {"a": ONE}}, "b", "config has no model 'b'"),
        ({"models": {1: ONE, 2: ONE}}, "b", "config has no model 'b'"),
        ({"models": [ONE]}, None, "^models: "),
        (ONE | {1: 2}, None, "^1: "),
        ({}, None, "^task: it is required"),
        ([ONE], None, "^config: give a file's path or a dict"),
    ],
)
def test_an_error_names_the_setting(rows, config, model, error):
    with pytest.raises(monitor.InputError, match=error):
        monitor.evaluate(rows, config=config, model=model)
