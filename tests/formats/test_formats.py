import math
import shutil

import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import monitor
from monitor.base.settings import SECOND
from monitor.daemon.bookmarks import Bookmarks
from monitor.stores import catalog, references
from monitor.stores.postgres.database import Database as PostgresDatabase
from monitor.stores.rocks import Database
from tests.formats import story
from tests.formats.story import HERE, ROWS
from tests.services.postgres import query

STATE_FORMATS = range(1, catalog.FORMAT + 1)


def carry_on(driver):
    assert driver.model.clock == story.SAVED_AT * SECOND
    assert [each.record for each in driver.model.dead_letters()] == ["not JSON"]
    assert Bookmarks(["events"], driver.model.checkpoint.consumed.topics).marks["events", 0].offset == 393
    taken = driver.send(*story.PREDICTIONS[-5:], *story.events(story.SAVED_AT, math.inf))
    assert taken.outcomes["repeat"] == 5
    assert driver.value(100, "active_users") == 7
    assert driver.value(100, "f1", "nowcast") is not None
    assert driver.model.read().filling[-1] == "the feature score"


def assert_settled(driver):
    for view, start, end in (("settled", 80, 100), ("reference", 0, 80)):
        rows = ROWS.filter(pl.col("ts").is_between(start, end, "left"), country="DE")
        assert driver.value(112, "labelled", view, "DE") == len(rows)
        for metric, oracle in {"roc_auc": roc_auc_score, "log_loss": log_loss}.items():
            expected = oracle(rows["label"], rows["score"])
            assert driver.value(112, metric, view, "DE") == pytest.approx(expected)


@pytest.mark.parametrize("number", STATE_FORMATS)
def test_a_folder_opens_whole_and_carries_on(number, tmp_path):
    shutil.copytree(HERE / f"state-{number}", tmp_path / "state")
    with Database(tmp_path / "state") as database:
        driver = story.driver_on(database, **story.LATER)
        carry_on(driver)
        assert_settled(driver)


@pytest.mark.parametrize("number", STATE_FORMATS)
def test_a_database_opens_whole_and_carries_on(number, postgres):
    url = postgres.database()
    query(url, (HERE / f"state-{number}.sql").read_text())
    with PostgresDatabase(url) as database:
        head = story.Replica(database, **story.LATER if number > 1 else {}).model.journal.head()
        assert 0 < head.folded < head.serial
        replica = story.Replica(database, **story.LATER)
        carry_on(replica)
        assert_settled(replica)
        replica.model.fold()
        assert_settled(story.Replica(database))


@pytest.mark.parametrize("number", range(1, references.FORMAT + 1))
def test_a_saved_reference_opens(number):
    settings = {"reference": HERE / f"{number}.reference", "score_bits": 10}
    readings = monitor.evaluate(ROWS.head(50), task="binary", segments=["country"], settings=settings)
    rows = ROWS.filter(country="FR")
    found = readings.filter(view="reference", segment="FR", metric="roc_auc")["value"].item()
    assert found == pytest.approx(roc_auc_score(rows["label"], rows["score"]))
    readings = monitor.evaluate(ROWS.drop("label"), task="binary", settings=settings)
    found = readings.filter(view="nowcast", metric="roc_auc")["value"].item()
    assert found == pytest.approx(roc_auc_score(ROWS["label"], ROWS["score"]), abs=0.02)
