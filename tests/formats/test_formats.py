import shutil

import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import monitor
from monitor.daemon.bookmarks import Bookmarks
from monitor.stores import catalog, references
from monitor.stores.rocks import Database
from tests.formats import story
from tests.formats.story import HERE, ROWS


@pytest.mark.parametrize("number", range(1, catalog.FORMAT + 1))
def test_state_opens_whole_and_carries_on(number, tmp_path):
    shutil.copytree(HERE / f"state-{number}", tmp_path / "state")
    with Database(tmp_path / "state") as database:
        model = story.driver_on(database)
        assert [each.record for each in model.model.dead_letters()] == ["not JSON"]
        assert Bookmarks(["events"], model.model.marks["topics"]).marks["events", 0].offset == 393
        taken = model.send(
            *story.PREDICTIONS[-5:], *(each for each in story.LABELS if each["ts"] >= story.SAVED_AT)
        )
        assert taken.outcomes["repeat"] == 5
        assert model.value(100, "active_users") == 7
        assert model.value(100, "f1", "nowcast") is not None
        for view, start, end in (("settled", 80, 100), ("reference", 0, 80)):
            rows = ROWS.filter(pl.col("ts").is_between(start, end, "left"), country="DE")
            for metric, oracle in {"roc_auc": roc_auc_score, "log_loss": log_loss}.items():
                assert model.value(112, metric, view, "DE") == pytest.approx(
                    oracle(rows["label"], rows["score"])
                )


@pytest.mark.parametrize("number", range(1, references.FORMAT + 1))
def test_a_saved_reference_opens(number):
    settings = {"reference": HERE / f"{number}.reference", "score_bits": 10}
    readings = monitor.evaluate(ROWS.head(50), task="binary", segments=["country"], settings=settings)
    rows = ROWS.filter(country="FR")
    found = readings.filter(view="reference", segment="FR", metric="roc_auc")["value"].item()
    assert found == pytest.approx(roc_auc_score(rows["label"], rows["score"]))
