"""`monitor explain` with no file, on a daemon that reads a broker."""

import json
import threading
from types import SimpleNamespace
from urllib.request import urlopen

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.daemon.web.http import Server
from tests.analysis.test_causes import SINCE, without_income
from tests.commands.cli import refusal, succeeds
from tests.daemon.scenes import Bench, model, send

FEATURES = [{"field": "income", "edges": [10_000, 20_000, 30_000, 50_000]}, "age", "unused"]


@pytest.fixture(scope="module")
def live(embedded, tmp_path_factory):
    """`prompt` has all its labels. `slow` has a default label, and has waited out only the healthy days."""
    rows = without_income().gather_every(2)
    predictions = rows.select("id", "ts", "score", "country", "income", "age", "unused")
    labels = rows.select("id", "label", ts=pl.col("ts") + 600)
    shared = {"features": FEATURES, "windows": ["1h", "2d"]}
    models = {
        "prompt": model(embedded, label_wait="1h", **shared),
        "slow": model(embedded, label_wait="4d", default_label=0, **shared),
    }
    send(embedded, models["prompt"], predictions.to_dicts(), labels.to_dicts())
    send(embedded, models["slow"], predictions.to_dicts(), labels.filter(label=1).to_dicts())
    folder = tmp_path_factory.mktemp("causes")
    bench = Bench(folder, kafka=embedded.settings, models=models, clock="events")
    bench.start().catch_up()
    stop = threading.Event()
    loop = threading.Thread(target=bench.loop.run, args=[stop])
    loop.start()
    with Server(("127.0.0.1", 0), bench.routes) as server:
        config = folder / "asked.yaml"
        address = server.url.removeprefix("http://")
        config.write_text(json.dumps({"listen": address, "models": models}))
        yield SimpleNamespace(url=server.url, config=config, files=(predictions, labels))
    stop.set()
    loop.join()
    bench.database.close()


def test_the_daemon_gives_the_table_of_the_logs(live):
    options = {"config": live.config, "model": "prompt", "since": SINCE}
    expected = monitor.explain(*live.files, **options)
    assert expected["dimension"].to_list() == ["income"]
    assert_frame_equal(monitor.explain(**options), expected, check_exact=True)
    with urlopen(f"{live.url}/api/explain?model=prompt&since={SINCE}") as answer:
        assert json.load(answer) == expected.to_dicts()


def test_the_daemon_finds_the_change_itself(live):
    out = succeeds("explain", "--address", live.url, "--model", "prompt").out
    assert "1. income is missing in " in out
    assert f"since {SINCE}" in out


def test_unsettled_predictions_are_not_judged_by_their_default_label(live):
    [sentence] = monitor.explain(config=live.config, model="slow")["sentence"]
    assert sentence.startswith("income is missing in ")
    assert sentence.endswith("not yet known to matter.")


def test_bad_questions_are_refused(live):
    assert "name the model" in refusal("explain", "--config", live.config)
    assert "--since" in refusal("explain", "--config", live.config, "--model", "slow", "--since", "then")
    assert "name the predictions" in refusal("explain", "--config", live.config, "--feature", "age")
