import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import monitor
from monitor.base.errors import InputError

HOUR, DAY = 3600, 86_400


def traffic(daily, separations, seed=0, shifts=None):
    """A day for each separation of the classes' scores. 1.4 gives an AUC of 0.84, and 0.62 one of 0.67."""
    rng = np.random.default_rng(seed)
    rows = daily * len(separations)
    label = rng.random(rows) < 0.3
    signal = rng.normal(np.repeat(separations, daily) * (label - 0.5)) + np.repeat(
        shifts or 0, daily if shifts else 1
    )
    ts = (np.arange(rows) + 0.5) * DAY / daily
    return pl.DataFrame(
        {
            "id": range(rows),
            "ts": ts,
            "score": 1 / (1 + np.exp(-signal)),
            "label": label,
            "shop": np.arange(rows) % 2,
        }
    )


def verdicts(readings, name, column="value", **more):
    return readings.filter(metric="check_failing", **{"class": name}, **more)[column].to_list()


def judged(rows, check, **options):
    return monitor.evaluate(rows, task="binary", settings={"checks": [{"name": "it", **check}]}, **options)


def replayed(*sources, start=DAY, end=None, step="1d", **settings):
    settings = {"label_wait": "1h", "windows": "1d", **settings}
    return monitor.replay(*sources, task="binary", settings=settings, step=step, start=start, end=end)


def test_a_bound_judges_the_value_and_the_reason_gives_the_figures():
    rows = pl.DataFrame({"label": 1, "prediction": [1] * 20 + [0] * 20})
    assert verdicts(judged(rows, {"metric": "recall", "min": 0.5}), "it") == [0]
    failing = judged(rows, {"metric": "recall", "min": 0.6})
    assert verdicts(failing, "it", "reason") == ["recall is 0.5, below 0.6 (40 labelled)"]
    few = judged(rows.head(29), {"metric": "recall", "min": 0.9})
    assert (verdicts(few, "it"), verdicts(few, "it", "reason")) == ([None], ["29 labelled, and it needs 30"])


@pytest.mark.parametrize(("daily", "expected"), [(60, [0, 0]), (3000, [0, 1])])
def test_a_drop_fails_only_where_the_sample_shows_it(daily, expected):
    readings = judged(traffic(daily, [1.4, 0.62]), {"metric": "roc_auc", "max_drop": 0.02}, split="1d")
    assert verdicts(readings, "it") == expected


def test_each_segment_is_judged_on_its_own_and_a_new_one_against_everyone():
    rows = traffic(4000, [1.4, 1.4]).with_columns(
        broken=(pl.col("ts") > DAY) & (pl.col("shop") == 1),
    )
    rows = rows.with_columns(
        score=pl.when("broken").then(pl.col("score").shuffle(0)).otherwise("score"),
        version=pl.when("broken").then(2).otherwise(1),
    )
    readings = judged(rows, {"metric": "roc_auc", "max_drop": 0.02, "dimension": "version"}, split="1d")
    assert [verdicts(readings, "it", segment=each) for each in "12"] == [[0, 0], [1]]


def test_the_default_checks_tell_quality_from_drift():
    readings = replayed(traffic(2000, [1.4, 1.4, 1.4, 0.62, 1.4], shifts=[0, 0, 0, 0, 1]), start=3 * DAY)
    assert verdicts(readings, "quality_drop") == [0, 1, 0]
    assert verdicts(readings, "prediction_drift") == [0, 0, 1]
    assert verdicts(readings, "feed_quiet") == [0, 0, 0]


def test_the_default_drift_check_allows_for_a_small_sample():
    readings = replayed(traffic(100, [1.4] * 12), start=2 * DAY)
    psi = readings.filter(view="recent", metric="score_psi")["value"]
    assert (psi > 0.1).sum() >= 3
    assert set(verdicts(readings, "prediction_drift")) == {0}


def test_a_nightly_loader_is_quiet_only_when_it_misses_its_rhythm():
    rows = traffic(48, [1.4] * 10)
    labels = rows.select("id", "label", ts=(pl.col("ts") // DAY + 1) * DAY + 2 * HOUR).filter(
        pl.col("ts") < 7 * DAY
    )
    readings = replayed(rows.drop("label"), labels, label_wait="2d", step="6h", start=0, end=9 * DAY)
    failing = readings.filter(pl.col("class") == "feed_quiet", value=1)
    assert failing["at"].dt.epoch("s").min() == 8 * DAY + 6 * HOUR
    assert failing["reason"][0].startswith("no label for 2d4h")


@pytest.mark.parametrize(("days", "quiet_after"), [(1, 48), (5, 2)])
def test_a_stray_stamp_is_no_part_of_a_feeds_rhythm(days, quiet_after):
    """A young feed may pause for twice a day, and this one later for twice the hour between its events."""
    stamps = [0, *range(1000 * DAY, (1000 + days) * DAY + 1, HOUR)]
    rows = pl.DataFrame({"id": range(len(stamps)), "ts": stamps, "score": 0.5, "label": 1})
    due = stamps[-1] + (quiet_after + 1) * HOUR  # with an hour of grace
    readings = replayed(rows, label_wait="1d", grace="1h", step="1h", start=due, end=due + HOUR)
    assert verdicts(readings, "feed_quiet") == [0, 1]


def test_the_trailing_reference_is_the_seven_windows_before_the_settled_one():
    rows = traffic(100, [1.4] * 10)
    readings = replayed(rows, start=10 * DAY, score_bits=52)
    [(start, end, auc)] = readings.filter(view="reference", metric="roc_auc")["start", "end", "value"].rows()
    assert (start.timestamp(), end.timestamp()) == (2 * DAY - 2 * HOUR, 9 * DAY - 2 * HOUR)
    own = rows.filter(pl.col("ts").is_between(start.timestamp(), end.timestamp()))
    assert auc == pytest.approx(roc_auc_score(own["label"], own["score"]))


def test_a_saved_reference_and_a_fixed_one_are_the_same_reference(tmp_path):
    rows, file = traffic(1000, [1.4, 0.62, 0.62, 0.62]), tmp_path / "first.reference"
    monitor.evaluate(rows.head(1000), task="binary", save_reference=file)
    saved, fixed = (replayed(rows, start=4 * DAY, reference=each) for each in (file, {"from": 0, "to": DAY}))
    assert verdicts(saved, "quality_drop") == verdicts(fixed, "quality_drop") == [1]
    assert verdicts(replayed(rows, start=4 * DAY), "quality_drop") == [0]
    of_quality = pl.col("metric").is_in(["roc_auc", "f1", "score_psi", "label_ratio_js"])
    assert saved.filter(of_quality)["value"].equals(fixed.filter(of_quality)["value"])


@pytest.mark.parametrize(
    ("change", "named"),
    [({"task": "multiclass"}, "task"), ({"threshold": 0.4}, "threshold"), ({"positive": "0"}, "positive")],
)
def test_a_reference_of_another_model_is_refused_by_name(tmp_path, change, named):
    rows, file = traffic(50, [1.4]), tmp_path / "saved.reference"
    monitor.evaluate(rows, task="binary", save_reference=file)
    with pytest.raises(InputError, match=named):
        monitor.evaluate(rows, settings={"task": "binary", "reference": file, **change})
