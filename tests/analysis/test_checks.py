import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import monitor
from monitor.analysis.measure import measure
from monitor.analysis.panes import Panes, Wanted
from monitor.base.errors import InputError
from monitor.base.settings import SECOND
from monitor.engine.losses import Loss
from monitor.engine.windows import Span
from monitor.tally import merge
from monitor.tasks import TASKS
from tests.engine.driver import Driver
from tests.outputs.report.scenes import START, events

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


# The newest panes, and the past.

QUICK = {"views": ["recent"], "grace": "1m"}
ARRIVED = QUICK | {"views": ["arrived"]}


def hourly(rows_an_hour, separations, **more):
    """An hour for each separation."""
    return traffic(rows_an_hour, separations, **more).with_columns(pl.col("ts") / 24)


def auc(rows, start, end):
    own = rows.filter(pl.col("ts").is_between(start, end))
    return roc_auc_score(own["label"], own["score"])


def test_a_young_fall_fails_before_the_window_shows_it_and_is_dated_in_the_models_zone():
    rows, clock = hourly(500, [1.4] * 72 + [0.62] * 2), 74 * HOUR
    assert auc(rows, 0, 2 * DAY) - auc(rows, clock - DAY, clock) < 0.02
    readings = replayed(
        rows, start=clock - 2 * HOUR, step="2h", timezone="Asia/Tokyo", score_bits=52, **ARRIVED
    )
    assert verdicts(readings, "quality_drop") == [0, 1]
    reason = verdicts(readings, "quality_drop", "reason")[1]
    assert reason.startswith(f"roc_auc is {auc(rows, 72 * HOUR, clock):.4g} in the newest 2h, down from 0.8")
    assert reason.endswith("(1,000 labelled); it began in labels that came about 1970-01-04 09:00 Asia/Tokyo")


@pytest.mark.parametrize(("hours", "start"), [(13, "01-05 11:00 UTC"), (77, "01-02 19:00 UTC"), (240, None)])
def test_an_older_fall_is_dated_to_the_pane(hours, start):
    rows = hourly(200, [1.4] * max(24, 120 - hours) + [-1] * hours)
    end = len(rows) // 200 * HOUR
    readings = replayed(rows, start=end, step="1h", reference={"from": 0, "to": DAY}, **ARRIVED)
    assert verdicts(readings, "quality_drop", "reason")[0].endswith(start or "or earlier")


@pytest.mark.parametrize(("tonight", "expected"), [(0.62, [0, 0]), (-0.5, [1, 0])])
def test_a_night_is_held_against_earlier_nights_even_as_the_clocks_change(tonight, expected):
    """From midnight to two the model is always worse, and its scores higher. Berlin's clocks have gone on."""
    day, monday = [0.62] * 2 + [1.4] * 22, 1_774_821_600  # 2026-03-30 00:00 in Berlin
    separations = [*day * 3, *day[:-1], tonight, tonight]
    shifts = [0.8 * (each != 1.4) for each in separations]
    rows = hourly(500, separations, shifts=shifts).with_columns(pl.col("ts") + monday - 95 * HOUR)
    readings = replayed(rows, start=monday + 2 * HOUR, step="1h", timezone="Europe/Berlin", grace="1m")
    assert verdicts(readings, "quality_drop") + verdicts(readings, "prediction_drift") == expected


def test_the_newest_panes_are_judged_for_each_segment_and_class_and_for_drift():
    rows = hourly(400, [1.4] * 50).with_columns(broken=(pl.col("ts") > 49 * HOUR) & (pl.col("shop") == 1))
    rows = rows.with_columns(score=pl.when("broken").then(0.99).otherwise("score"))
    check = {"name": "it", "metric": "predicted_ratio", "class": 1, "max_rise": 0.1, "dimension": "shop"}
    readings = replayed(rows, start=50 * HOUR, step="1h", segments="shop", checks=check, **QUICK)
    assert verdicts(readings, "it") == [0, 1]
    assert verdicts(readings, "it", "reason")[1].startswith(
        "predicted_ratio of '1' is 1 in the newest 1h, up"
    )
    assert verdicts(readings, "prediction_drift", "reason")[0].endswith("it began about 1970-01-03 01:00 UTC")


def test_the_newest_panes_of_recent_do_not_fail_for_labels_that_are_on_their_way():
    rows = hourly(200, [1.4] * 72)
    labels = rows.select("id", "label", ts=pl.col("ts") + HOUR)
    check = {"name": "it", "metric": "label_coverage", "max_drop": 0.1}
    readings = replayed(rows.drop("label"), labels, start=3 * DAY, end=3 * DAY, checks=check, **QUICK)
    assert verdicts(readings, "it") == [0]


@pytest.mark.parametrize(("lost", "expected"), [(0, 1), (50, 0)])
def test_a_stretch_that_lost_events_is_not_judged(lost, expected):
    """Fifty are a small part of the window, but not of its last hours."""
    rows = hourly(300, [1.4] * 48 + [0])
    driver = Driver(task="binary", label_wait="1h", windows="1d", **ARRIVED)
    driver.send(*rows.to_dicts())
    loss = Loss("gap", "label", 48 * HOUR * SECOND, 49 * HOUR * SECOND, lost)
    driver.model.timelines.lose([loss] * bool(lost), None)
    assert verdicts(driver.read(49 * HOUR), "quality_drop") == [expected]


def test_a_light_model_fails_once_for_as_long_as_it_is_broken():
    rows, reference = traffic(40, [1.4] * 10 + [0.2] * 6 + [1.4] * 4), {"from": 0, "to": 10 * DAY}
    readings = replayed(rows, start=10 * DAY, step="6h", reference=reference, **ARRIVED)
    found = "".join(f"{each:.0f}" for each in verdicts(readings, "quality_drop"))
    assert re.fullmatch("0{1,8}1+0{4,}", found)
    assert found[6 * 4] == "1"
    held = [
        each
        for each in verdicts(readings, "quality_drop", "reason")[: 6 * 4]
        if "roc_auc was" in (each or "")
    ]
    assert len(held) > 3
    assert "has not clearly recovered" in held[0]


def test_a_check_says_when_the_reference_has_caught_up():
    rows = traffic(2000, [1.4] * 3 + [0.62] * 9, shifts=[0] * 3 + [0.6] * 9)
    readings = replayed(rows, start=10 * DAY, step="2d", grace="1m")
    for name in ("quality_drop", "prediction_drift"):
        assert verdicts(readings, name) == [0, 0]
        then, later = verdicts(readings, name, "reason")
        assert then.startswith("it passes only because the reference has caught up")
        assert later is None


@pytest.mark.parametrize("task", TASKS)
def test_stretches_of_any_task_have_the_bits_of_windows(task):
    driver = Driver(task=task, label_wait="1h", windows="1d", segments="country")
    driver.send(*events(task, 120, days=1, countries=("DE", "FR")))
    settings, timelines = driver.settings, driver.model.timelines
    metrics = [each for each in settings.task.metrics if each.labels and not each.classes]
    spans = [Span((START + hours * HOUR) * SECOND, (START + DAY) * SECOND) for hours in (0, 16, 24)]
    panes = Panes(settings, timelines, ("outputs", "labelled"), "country", "test")
    panes.hold(spans[0], HOUR * SECOND)
    found = panes.measure(metrics, Wanted(["country\0FR"], np.zeros(3, int), []), np.array(spans)[:, None])
    for place, span in enumerate(spans[:2]):
        window = measure(
            merge(timelines.total(each, place, span) for each in ("outputs", "labelled")), settings
        )
        [group] = [
            each for each in range(len(window.segments)) if window.segments.name(each) == ("country", "FR")
        ]
        for name in found.metrics:
            own, theirs = (
                np.array([each.value, *each.bounds()]) for each in (found.values[name], window.values[name])
            )
            np.testing.assert_array_equal(own[:, place], theirs[:, group], name)


# Features.


def with_inputs(rows, since, **shifts):
    rng, moved = np.random.default_rng(1), (rows["ts"] > since).to_numpy()
    return rows.with_columns(**{name: rng.normal(5 + by * moved) for name, by in shifts.items()})


def test_feature_drift_names_the_worst_first_and_counts_the_rest():
    shifts = {f"x{each}": 1 + each / 4 for each in range(12)} | {"calm": 0}
    rows = with_inputs(hourly(100, [1.4] * 72), 2 * DAY, **shifts)
    readings = replayed(rows, start=2 * DAY, features=list(shifts), **QUICK)
    assert verdicts(readings, "feature_drift") == [0, 1]
    listed, worst = verdicts(readings, "feature_drift", "reason")[1].split(". ")
    assert listed.startswith("12 of 13 features: x11 (")
    assert listed.endswith(", and 2 more")
    assert re.findall(r"x\d+", listed) == [f"x{each}" for each in range(11, 1, -1)]
    assert worst.startswith("feature_psi of 'x11' is")
    assert worst.endswith("about 1970-01-03 00:00 UTC")


def test_feature_drift_allows_for_a_small_sample_and_many_features():
    shifts = {f"x{each}": 0 for each in range(30)}
    readings = replayed(
        with_inputs(traffic(60, [1.4] * 6), 0, **shifts), start=2 * DAY, features=list(shifts), **QUICK
    )
    assert (readings.filter(metric="feature_psi")["value"] > 0.1).mean() > 0.5
    assert set(verdicts(readings, "feature_drift")) == {0}


def test_a_check_judges_one_feature_or_each():
    rows = with_inputs(hourly(200, [1.4] * 50), 48 * HOUR, age=0, income=-1, debt=0)
    rows = rows.with_columns(debt=pl.when(pl.col("ts") < 48 * HOUR).then("debt"))
    checks = [
        {"metric": "feature_mean", "feature": "income", "max_drop": 0.2},
        {"metric": "feature_mean", "class": "age", "max_drop": 0.2},
        {"metric": "feature_missing_ratio", "max_rise": 0.1},
        {"metric": "feature_missing_ratio", "max": 0.05},
    ]
    settings = {"features": ["age", "income", "debt"], "checks": checks}
    readings = replayed(rows, start=50 * HOUR, step="1h", **settings, **QUICK)
    mean = rows.filter(pl.col("ts") > 48 * HOUR)["income"].mean()
    told = dict(readings.filter(metric="check_failing", value=1)["class", "reason"].rows())
    assert told["feature_mean_income_max_drop"].startswith(
        f"feature_mean of 'income' is {mean:.4g} in the newest 2h"
    )
    assert verdicts(readings, "feature_mean_age_max_drop") == [0]
    assert told["feature_missing_ratio_max_rise"].startswith("1 of 3 features: debt (1). ")
    assert told["feature_missing_ratio_max"].endswith("'debt' is 0.08333, above 0.05 (4,800 predictions)")
    by_day = monitor.evaluate(rows, task="binary", settings=settings, split="1d")
    assert verdicts(by_day, "feature_missing_ratio_max_rise") == [0, 0, 1]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"class": "incme"}, "there is no feature 'incme'.*income"),
        ({"dimension": "shop"}, "whole population only"),
        ({"view": "arrived"}, "only in recent, settled"),
        ({"class": "income", "feature": "income"}, "not both"),
        ({"metric": "recall", "feature": "income"}, "no value for each feature"),
        ({"max": None, "max_rise": 0.1}, "Give it a min or a max"),
    ],
)
def test_a_wrong_check_on_features_is_refused(check, message):
    settings = {
        "features": "income",
        "segments": "shop",
        "checks": {"metric": "feature_psi", "max": 1} | check,
    }
    with pytest.raises(InputError, match=message):
        monitor.evaluate(traffic(10, [1.4]), task="binary", settings=settings)


def test_feature_drift_names_the_car_loan_inputs_that_drift(public_data):
    drifting = {"car_value", "salary_range", "loan_length", "repaid_loan_on_prev_car"}
    readings = monitor.replay(
        public_data / "car_loan" / "car_loan.parquet",
        task="binary",
        fields={"ts": "timestamp", "score": "y_pred_proba", "label": "repaid"},
        settings={
            "features": [*sorted(drifting), "debt_to_income_ratio", "size_of_downpayment", "driver_tenure"],
            "label_wait": "1d",
            "windows": "30d",
            "views": "recent",
        },
        step="60d",
        start="2018-12-01",
        end="2019-06-01",
    )
    *before, after = verdicts(readings, "feature_drift", "reason")
    assert not any(before)
    assert set(re.findall(r"(\w+) \(\d", after.split(". ")[0])) == drifting
