"""A state that is carried over to other settings."""

import json
import random
from itertools import chain, pairwise

import polars as pl
import pytest

from monitor.analysis.readings import table
from monitor.config import model_config
from monitor.model import Model
from monitor.stores.fingerprints import needing_rebuild, shaped_by
from tests.engine import changes
from tests.engine.driver import Driver
from tests.engine.test_promise import cramped  # noqa: F401

START = 1_699_999_200


class Changing(Driver):
    def change(self, **settings):
        self.restart()
        before = json.loads(json.dumps(self.settings.fingerprint()))
        self.settings = model_config({"predictions": "events", **settings})
        assert not needing_rebuild(before, self.settings.fingerprint())
        self.model = Model("model", self.settings, self.store)
        self.model.reshape(shaped_by(self.settings, before))
        self.store.commit()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("cramped")
def test_a_reading_is_incomplete_or_else_as_replayed(seed):
    rng = random.Random(seed)
    settings = changes.first(rng, default_label=0 if seed % 3 == 2 else None)
    predictions, labels = changes.traffic(rng, START, 1500)
    queue = sorted(
        ((each["ts"] + rng.uniform(0, 4), rng.random(), each) for each in predictions + labels), reverse=True
    )
    driver, clock, compared = Changing(**settings), START, 0
    while (clock := clock + rng.choice([3, 11, 47, 120])) < START + 1500:
        is_compared = rng.random() < 0.3
        due = [each for each in queue if (each[2]["ts"] if is_compared else each[0]) < clock]
        queue = [each for each in queue if (each[2]["ts"] if is_compared else each[0]) >= clock]
        assert not driver.send(*(each for *_, each in due + due[:3])).rejections
        driver.advance(clock)
        if rng.random() < 0.3:
            driver.change(**(settings := changes.changed(settings, rng)))
        elif rng.random() < 0.2:
            driver.restart()
        if is_compared:
            compared += changes.assert_whole_readings_as_replayed(
                driver.read(clock), predictions, labels, settings=settings
            )
    assert compared > 1000


BASE = {
    "task": "binary",
    "label_wait": "30s",
    "grace": "5s",
    "windows": ["12s", "2m"],
    "segments": ["country"],
    "features": ["age"],
    "baselines": {"version": "v1"},
}


def fed(driver, events, start, end):
    for before, clock in pairwise([*range(start, end, 300), end]):
        driver.send(*(each for each in events if before <= each["ts"] - START < clock))
        driver.advance(START + clock)
    return driver


@pytest.fixture(scope="module")
def traffic():
    return changes.traffic(random.Random(0), START, 2400)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "touched"),
    [
        ({"windows": ["2m"]}, pl.lit(False)),
        ({"windows": ["12s", "1m", "2m"]}, (pl.col("window") == "1m") & (pl.col("view") != "recent")),
        ({"segments": []}, pl.lit(False)),
        ({"segments": ["country", "plan"]}, pl.col("dimension").str.ends_with("plan")),
        ({"features": []}, pl.lit(False)),
        ({"features": ["age", "plan"]}, pl.col("class").is_in(["plan", "feature_drift"])),
        ({"baselines": {}}, pl.lit(False)),
        ({"views": ["recent", "arrived", "settled"]}, pl.lit(False)),
        ({"grace": "1s"}, pl.lit(False)),
    ],
    ids=str,
)
def test_what_a_change_does_not_touch_is_whole_at_once(traffic, change, touched):
    driver = fed(Changing(**BASE), [*chain(*traffic)], 0, 1100)
    driver.change(**BASE | change)
    live = fed(driver, [*chain(*traffic)], 1100, 1150).read(START + 1150)
    assert live.filter(pl.col("reason").str.contains("incomplete"), ~touched.fill_null(False)).is_empty()
    changes.assert_whole_readings_as_replayed(live, *traffic, settings=BASE | change)


@pytest.mark.slow
def test_what_starts_empty_fills_and_older_predictions_labels_do_not_skew_it(traffic):
    events, bare = [*chain(*traffic)], BASE | {"segments": [], "features": [], "baselines": {}}
    driver = fed(Changing(**bare | {"windows": ["2m"], "views": ["recent"]}), events, 0, 1100)
    driver.change(**BASE)
    live = fed(driver, events, 1100, 1150).read(START + 1150).filter(view="recent", window="2m", segment="DE")
    made = {(each["id"], each["version"]) for each in traffic[0] if each["ts"] < START + 1100}
    new = [each for each in traffic[0] if each["ts"] < START + 1150 and each["country"] == "DE"]
    new = {(each["id"], each["version"]) for each in new} - made
    labelled = {each["id"] for each in traffic[1] if each["ts"] < START + 1150}
    assert live.filter(metric="predictions")["value", "reason"].row(0) == (len(new), "incomplete")
    assert live.filter(metric="labelled")["value"].item() == sum(id in labelled for id, _ in new)

    snapshot = fed(driver, events, 1150, 2300).model.read()
    assert not snapshot.filling
    assert not table([snapshot])["reason"].str.contains("incomplete").any()
    changes.assert_whole_readings_as_replayed(table([snapshot]), *traffic, settings=BASE)


def test_a_longer_grace_brings_back_nothing_that_was_forgotten():
    driver = Changing(**BASE)
    driver.send(prediction := {"id": 1, "ts": START, "score": 0.5})
    driver.advance(START + 40)
    driver.change(**BASE | {"grace": "5m"})
    assert driver.send(prediction).rejections == {"late": 1}
    driver.advance(START + 100)
    assert driver.send({"id": 2, "ts": START + 6, "score": 0.5}).outcomes == {"delayed": 1}
    found = driver.read(START + 100).filter(view="recent", window="2m", segment="all", metric="predictions")
    assert found["value"].item() == 2


@pytest.mark.parametrize(
    ("change", "needs"),
    [
        ({"segments": ["plan"], "fields": {"plan": "user.plan"}}, None),
        ({"fields": {"country": "geo"}}, "fields"),
        ({"segments": [{"field": "score", "edges": [0.5]}], "fields": {"score": "p"}}, "fields"),
        ({"segments": [{"field": "version", "edges": [2]}], "baselines": {}}, "segments"),
        ({"reference": {"from": START, "to": START + 60}}, "reference"),
        ({"label_wait": "1m"}, "label_wait"),
    ],
    ids=str,
)
def test_which_changes_need_a_rebuild(change, needs):
    found = needing_rebuild(model_config(BASE).fingerprint(), model_config(BASE | change).fingerprint())
    assert [each.split("`")[1] for each in found] == [needs] * bool(needs)


def test_a_finer_window_holds_only_what_its_panes_can_tell_and_fills_in_its_own_length():
    plain = {"task": "binary", "label_wait": "1m", "grace": "1m", "windows": ["1d"]}
    check = {"name": "volume", "metric": "predictions", "min": 20, "window": "2m"}
    driver, hour = Changing(**plain), START + 3600
    for second in range(0, 900, 30):
        driver.send(
            *({"id": each, "ts": hour + each, "score": 0.5} for each in range(second, second + 30, 5))
        )
        if second == 120:
            driver.change(**plain | {"windows": ["2m", "1d"], "checks": [check]})
        rows = driver.read(hour + second + 30).filter(window="2m", segment="all")
        assert (rows.filter(metric="predictions")["value"] <= 24).all()
        verdict = rows.filter(metric="check_failing")["value"].to_list()
        assert verdict == ([] if second < 120 else [None] if second < 240 else [0])


def test_a_check_of_a_new_feature_waits_for_its_window(traffic):
    check = {"name": "gaps", "metric": "feature_missing_ratio", "feature": "new", "max": 0.5}
    driver = fed(Changing(**BASE), [*chain(*traffic)], 0, 300)
    driver.change(**BASE | {"features": ["age", "new"], "checks": [check]})
    for start, end, verdict in ((300, 305, None), (305, 430, 1)):
        rows = fed(driver, [*chain(*traffic)], start, end).read(START + end)
        assert rows.filter(pl.col("class") == "gaps")["value"].item() == verdict
