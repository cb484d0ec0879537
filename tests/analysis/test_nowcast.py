"""The nowcast against what later settles, by scikit-learn, and the cases in which it must say nothing."""

import json
import random
import re
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.base.errors import InputError
from monitor.base.settings import SECOND
from monitor.config import model_config
from monitor.engine.windows import Span
from tests.analysis import fraud
from tests.analysis.fraud import DAY, HOUR, START, World, during, settled
from tests.engine.driver import Driver

WORLD = World(daily=6000, days=6, change=5, wait=2, delay=1.5)
DRIFT = replace(WORLD, blindness=0.56)
END = START + 6 * DAY


def at(clock, predictions, labels, settings, **more):
    readings = monitor.replay(
        predictions, labels, settings=settings | more, step=f"{clock}s", start=clock, end=clock
    )
    return readings.filter(pl.col("view") != "reference")


def one(readings, metric, view="nowcast", **more):
    return readings.filter(metric=metric, view=view, **{"segment": "all"} | more).row(0, named=True)


def verdict(readings, name="quality_drop"):
    return one(readings, "check_failing", **{"class": name})


def assert_foresees(readings, truth, within, **more):
    for metric, value in truth.items():
        row = one(readings, metric, **more)
        assert row["value"] == pytest.approx(value, abs=within), metric
        assert row["lower"] < value < row["upper"] < row["lower"] + 5 * within, metric


@pytest.mark.parametrize(
    "world",
    [
        WORLD,
        DRIFT,
        replace(WORLD, shift=0.5),
        replace(DRIFT, negative_delay=0.5),
        replace(DRIFT, loader=21),
    ],
    ids=["steady", "concept drift", "covariate shift", "delays by class", "nightly loader"],
)
def test_it_foresees_what_settles(world):
    predictions, labels, rows = world.events(1)
    readings = at(END, predictions, labels, world.settings, views="nowcast")
    assert_foresees(readings, settled(during(rows, END - DAY, END)), within=0.04)
    if "default_label" in world.settings:
        assert verdict(readings)["value"] == bool(world.blindness)


def test_it_foresees_three_classes_after_concept_drift():
    predictions, labels, rows = fraud.three_classes(1, daily=2000, days=5, change=4)
    end = START + 5 * DAY
    readings = at(end, predictions, labels, fraud.THREE_CLASSES, views="nowcast")
    assert_foresees(readings, fraud.three_class_metrics(during(rows, end - DAY, end)), within=0.03)


@pytest.mark.slow
def test_it_follows_a_drift_that_began_inside_the_window():
    world, now = replace(DRIFT, daily=30_000, days=4.5, change=4), START + 4 * DAY + 12 * HOUR
    predictions, labels, rows = world.events(1)
    readings = at(now, predictions, labels, world.settings, views="nowcast")
    assert_foresees(readings, settled(during(rows, now - DAY, now)), within=0.025)

    predictions, labels, rows = fraud.three_classes(1, daily=5000, days=5, change=4)
    readings = at(now, predictions, labels, fraud.THREE_CLASSES, views="nowcast")
    assert_foresees(readings, fraud.three_class_metrics(during(rows, now - DAY, now)), within=0.025)


@pytest.mark.parametrize(
    ("world", "note"),
    [
        (replace(WORLD, daily=300), r"mostly from scores: only \d+ labels so far"),
        (replace(WORLD, delay=0.01, loader=6), "mostly from scores: most of the predictions are newer than"),
    ],
    ids=["few labels", "quick labels of a nightly loader"],
)
def test_where_labels_could_hardly_show_a_change_it_says_so_and_passes_no_check(world, note):
    checks = [
        {"name": str(each), "metric": "roc_auc", "min": each, "view": "nowcast"} for each in (0.5, 0.99)
    ]
    readings = at(END, *world.events(1)[:2], world.settings, views="nowcast", checks=checks)
    assert re.match(note, one(readings, "roc_auc")["reason"])
    assert [verdict(readings, each)["value"] for each in ("0.5", "0.99")] == [None, 1]
    assert all(re.search(note, verdict(readings, each)["reason"]) for each in ("0.5", "0.99"))


def test_a_segment_and_a_shorter_window_have_nowcasts_of_their_own():
    steady, drifting = WORLD.events(2), DRIFT.events(3)
    predictions, labels, rows = (
        pl.concat([a.with_columns(shop=pl.lit("a")), b.with_columns(-pl.col("id") - 1, shop=pl.lit("b"))])
        for a, b in zip(steady, drifting, strict=True)
    )
    check = {"name": "own", "metric": "roc_auc", "max_drop": 0.02, "view": "nowcast", "dimension": "shop"}
    more = {"segments": ["shop"], "windows": ["6h", "1d"], "checks": [check], "views": "nowcast"}
    readings = at(END, predictions, labels, WORLD.settings, **more)
    for shop in "ab":
        for window, size in {"6h": 6 * HOUR, "1d": DAY}.items():
            truth = {"roc_auc": settled(during(rows.filter(shop=shop), END - size, END))["roc_auc"]}
            assert_foresees(readings, truth, within=0.05, segment=shop, window=window)
        assert one(readings, "check_failing", segment=shop)["value"] == (shop == "b")


def clicks(until, delay=600):
    """Ten predictions a minute, all positive. Four of each ten are confirmed, after exactly the delay."""
    made = pl.DataFrame({"id": range(until // 6)}).with_columns(ts=START + pl.col("id") * 6, prediction=1)
    return made, made.filter(pl.col("id") % 5 < 2).select("id", ts=pl.col("ts") + delay, label=1)


CLICKS = {"task": "binary", "label_wait": "1h", "grace": "1m", "default_label": 0, "windows": ["1d"]}


@pytest.mark.parametrize("minutes", [1, 12, 59])
def test_the_newest_pane_counts_for_as_much_as_is_filled(minutes):
    clock = 5 * HOUR + minutes * 60
    readings = at(START + clock, *clicks(clock), CLICKS)
    assert one(readings, "labelled", "recent")["value"] == 0.4 * (clock - 600) / 6
    assert one(readings, "tp")["value"] == pytest.approx(0.4 * clock / 6, abs=3)
    assert one(readings, "tp")["value"] + one(readings, "fp")["value"] == pytest.approx(clock / 6)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_once_every_label_has_come_it_is_the_plain_figure_with_the_plain_interval(task):
    if task == "binary":
        rows, settings = replace(WORLD, daily=500, negative_delay=0.5).events(4)[2], {"task": "binary"}
    else:
        rows, settings = fraud.three_classes(4, daily=500, days=6, change=6)[2], fraud.THREE_CLASSES
    rows = rows.with_columns(w=pl.col("id") % 3 + 0.5)
    labels = rows.select("id", ts=pl.min_horizontal("came", END - 1), label="label")
    settings = settings | {"label_wait": "2d", "windows": ["2d"], "fields": {"weight": "w"}}
    readings = at(END, during(rows, 0, END - 36 * HOUR).drop("label"), labels, settings)
    keys, figures = ["metric", "class", "predicted_class"], ["value", "lower", "upper"]
    nowcast = readings.filter(view="nowcast")
    plain = nowcast[keys].join(readings.filter(view="recent"), keys, nulls_equal=True, maintain_order="left")
    assert nowcast["value"].count() > 12
    assert_frame_equal(nowcast[keys + figures], plain[keys + figures], abs_tol=1e-6)


# When it says nothing.


def test_before_anything_has_settled_it_needs_a_saved_reference(tmp_path):
    predictions, labels, rows = WORLD.events(5)
    earlier = WORLD.events(6)
    timed, stampless = tmp_path / "timed", tmp_path / "stampless"
    monitor.evaluate(*earlier[:2], settings=WORLD.settings, as_of=END, save_reference=timed)
    monitor.evaluate(earlier[0], earlier[1].drop("ts"), settings=WORLD.settings, save_reference=stampless)

    def first_day(**more):
        return at(START + DAY, predictions, labels, WORLD.settings, views="nowcast", **more)

    unknown = "; from scores alone: how long labels take is not known yet"
    for reference, note in {timed: "", stampless: unknown}.items():
        readings = first_day(reference=reference)
        assert_foresees(readings, settled(during(rows, START, START + DAY)), within=0.04)
        assert one(readings, "f1")["reason"] == "incomplete" + note
    readings = first_day()
    assert readings["value"].filter(readings["metric"] != "check_failing").count() == 0
    assert (
        one(readings, "f1")["reason"] == "fewer than 30 labels have settled, and there is no saved reference"
    )


@pytest.mark.parametrize(
    ("lost", "reason"),
    [
        (pl.col("ts") > END - 12 * HOUR, "labels are not coming as they used to: none since 2022-01-13T11:"),
        ((pl.col("ts") > END - DAY) & (pl.col("id") % 3 > 0), "labels are not coming as they used to: "),
    ],
    ids=["dead", "a third is left"],
)
def test_a_broken_feed_does_not_read_as_a_broken_model(lost, reason):
    predictions, labels, _ = WORLD.events(1)
    readings = at(END, predictions, labels.filter(~lost), WORLD.settings, views="nowcast")
    assert one(readings, "precision")["value"] is None
    assert one(readings, "precision")["reason"].startswith(reason)
    assert (verdict(readings)["value"], verdict(readings)["reason"]) == (0, "in the view settled")


def test_labels_that_are_held_up_within_grace_do_not_count_as_absent():
    predictions, labels, rows = WORLD.events(1)
    on_hand = labels.filter(pl.col("ts") < END - 12 * HOUR)
    readings = at(END, predictions, on_hand, WORLD.settings, views="nowcast", grace="26h")
    assert_foresees(readings, settled(during(rows, END - DAY, END)), within=0.04)


def test_more_labels_than_the_predictions_could_have_had_make_it_null():
    world = replace(WORLD, daily=2000, negative_delay=1.5, slower=0.2)
    readings = at(END, *world.events(1)[:2], world.settings, views="nowcast")
    assert one(readings, "f1")["reason"].startswith("labels are coming sooner than they used to")


def test_while_it_is_null_the_default_check_judges_what_has_settled():
    world = replace(DRIFT, daily=3000, change=2)
    predictions, labels, _ = world.events(1)
    readings = at(END, predictions, labels.filter(pl.col("ts") < END - DAY), world.settings, views="nowcast")
    assert one(readings, "roc_auc")["value"] is None
    assert verdict(readings)["value"] == 1
    assert verdict(readings)["reason"].startswith("in the view settled, roc_auc is 0.6")


def test_too_many_classes():
    rows = pl.DataFrame({"id": range(300)}).with_columns(ts="id", prediction=pl.col("id") % 51, label=1)
    readings = at(300, rows, None, {"task": "multiclass", "label_wait": "1m", "grace": "1s", "windows": "1m"})
    assert one(readings, "accuracy")["reason"] == "a nowcast takes at most 50 classes"


def test_labels_without_times_give_no_nowcast():
    made, labels = clicks(3 * HOUR)
    readings = at(START + 3 * HOUR, made, labels.drop("ts"), CLICKS)
    assert set(readings["view"]) == {"settled"}


# Settings.


def config(**settings):
    return model_config({"predictions": "events", "task": "binary", "label_wait": "1d", **settings})


@pytest.mark.parametrize(
    ("settings", "view"),
    [
        ({"default_label": 0}, "nowcast"),
        ({"default_label": "ok", "task": "multiclass"}, "nowcast"),
        ({}, "arrived"),
        ({"default_label": 0, "views": ["recent", "settled"]}, "settled"),
        ({"default_label": 0, "task": "regression"}, "settled"),
    ],
)
def test_the_view_of_the_default_check(settings, view):
    assert {each.name: each.view for each in config(**settings).all_checks}["quality_drop"] == view


@pytest.mark.parametrize(("task", "metric"), [("binary", "log_loss"), ("regression", "mae")])
def test_a_check_cannot_ask_it_for_what_it_lacks(task, metric):
    with pytest.raises((InputError, ValueError), match=f"{metric} is only in recent, arrived, settled"):
        config(task=task, checks=[{"metric": metric, "max": 1, "view": "nowcast"}])


def test_without_the_view_nothing_is_tallied_for_it_and_the_state_says_so():
    driver = Driver(task="binary", label_wait="1d", views=["recent"])
    driver.send({"id": 1, "ts": 1, "score": 0.5, "label": 1})
    timelines = ("outputs", "labelled", "cohorts", "delays")
    names = {
        name
        for each in timelines
        for name in driver.model.timelines.total(each, "", Span(0, DAY * SECOND)).series
    }
    assert "confusion" in names
    assert not names & {"strata", "outcomes", "cohorts", "delays", "rhythm"}
    assert driver.settings.fingerprint != config().fingerprint


# The promise.


def odd_traffic(rng, task, span):
    """Corrections, repeats, labels that come first, missing scores, zero weights, and a class that is new."""
    events = []
    for number in range(500):
        ts, score = rng.uniform(0, span), rng.choice([0, 1, *(rng.random() for _ in range(8))])
        made = {"id": number, "ts": ts, "w": rng.choice([0, 0.3, 2]), "shop": rng.choice("aaab")}
        if task == "binary":
            made |= {"score": score} if number % 9 else {"prediction": 1}
            label = int(rng.random() < score)
        else:
            rare = "c" if ts < 0.9 * span else "new"
            made |= {"scores": {"0": score, "b": (1 - score) * 0.6, rare: (1 - score) * 0.4}}
            label = "0" if rng.random() < score else rng.choice(["b", rare])
        events += [made, *([made | {"ts": ts + 1}] if number % 50 == 0 else [])]
        for _ in range(rng.choice([0, 1, 1, 1, 2])):
            events.append({"id": number, "ts": ts + span * rng.uniform(-0.002, 0.1), "label": label})
    return [each for each in events if each["ts"] < span]


@pytest.mark.parametrize(
    ("task", "unit", "more"),
    [
        ("binary", HOUR, {"default_label": 0}),
        ("binary", 1, {"fields": {"weight": "w"}}),
        ("multiclass", HOUR, {"fields": {"weight": "w"}, "default_label": "0"}),
    ],
)
def test_any_delivery_gives_the_bits_of_replay(task, unit, more, tmp_path):
    rng, end = random.Random(unit), 240 * unit + unit // 3
    events = odd_traffic(rng, task, end)
    times = {"label_wait": 48, "grace": 12}
    settings = {"task": task, "segments": ["shop"], "views": ["nowcast"], **more}
    settings |= {name: f"{each * unit}s" for name, each in times.items()}
    settings["windows"] = [f"{each * unit}s" for each in (6, 24)]
    file = tmp_path / "events.jsonl"
    file.write_text("\n".join(map(json.dumps, events)))
    replayed = monitor.replay(file, settings=settings, step=f"{end}s", start=end, end=end)
    assert replayed.filter(view="nowcast", metric="accuracy")["lower"].count() >= 4

    driver, copies = Driver(**settings), events + rng.sample(events, 100)
    queue = sorted(
        ((each["ts"] + rng.uniform(0, 12 * unit), each) for each in copies), key=lambda each: each[0]
    )
    for first in range(0, len(queue), 200):
        batch = queue[first : first + 200]
        assert not driver.send(*(event for _, event in batch)).rejections
        driver.read(min(batch[-1][0], end))
        if rng.random() < 0.4:
            driver.restart()
    assert_frame_equal(driver.read(end), replayed, check_exact=True)
    # Nothing has changed, so nothing is worked out again.
    before, after = (driver.model.read().blocks[0] for _ in range(2))
    assert before.rows is after.rows
    driver.restart()
    assert_frame_equal(driver.read(end), replayed, check_exact=True)
