"""The nowcast with no labels, against isotonic calibration by scikit-learn, and how each output shows it."""

import html
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import monitor
from monitor.outputs.prometheus import FROM_SCORES, Exporter
from monitor.outputs.status import show_model
from monitor.tools import saving
from tests.analysis import fraud
from tests.analysis.fraud import DAY, HOUR, START, World, during, settled
from tests.analysis.test_nowcast import assert_foresees, at, one, verdict
from tests.commands import cli
from tests.engine.driver import Driver
from tests.outputs.pages import Site

EXAMPLE = Path(__file__).parents[2] / "examples" / "binary" / "no_labels"
BINARY = {"task": "binary", "threshold": fraud.THRESHOLD}
PARCELS = {"task": "multiclass", "classes": fraud.THREE_CLASSES["classes"]}
TEST = fraud.labelled(0, 5000).select("score", "label")
LATER = fraud.labelled(1, 4000, shift=0.5)
FLOORS = [{"name": str(each), "metric": "roc_auc", "min": each, "view": "nowcast"} for each in (0.5, 0.99)]


def saved(folder, rows, settings, *labels, **more):
    """The settings, with those rows as their reference."""
    monitor.evaluate(rows, *labels, settings=settings, save_reference=folder / "saved", **more)
    return settings | {"reference": folder / "saved"}


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("binary"), TEST, BINARY)


def assert_near(readings, expected, within, **more):
    found = {name: one(readings, name, **more)["value"] for name in expected}
    assert found == pytest.approx(expected, abs=within)


@pytest.mark.parametrize("power", [1, 3], ids=["calibrated", "miscalibrated"])
def test_it_is_isotonic_calibration_on_the_test_set(power, tmp_path):
    test, rows = (each.with_columns(pl.col("score") ** power) for each in (TEST, LATER))
    threshold = fraud.THRESHOLD**power
    settings = saved(tmp_path, test, BINARY | {"threshold": threshold})
    readings = monitor.evaluate(rows.drop("label"), settings=settings)
    assert_near(readings, fraud.by_isotonic(test, rows, threshold), within=0.01)
    assert_foresees(readings, settled(rows, threshold), within=0.04)
    assert set(readings.filter(view="nowcast").drop_nulls("value")["reason"]) == {
        "from scores alone: no labels"
    }


def test_so_it_is_for_three_classes(tmp_path):
    test, rows = fraud.labelled_parcels(0, 5000), fraud.labelled_parcels(1, 4000, shift=0.5)
    readings = monitor.evaluate(rows.drop("label"), settings=saved(tmp_path, test, PARCELS))
    assert_near(readings, fraud.three_classes_by_isotonic(test, rows), within=0.01)
    assert_foresees(readings, fraud.three_class_metrics(rows), within=0.025)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_labels_that_took_the_default_in_the_reference_count_as_given(task, tmp_path):
    settings, test, rows, default = BINARY, fraud.labelled(0, 2000), LATER, 0
    if task == "multiclass":
        settings, default = {"task": task}, "ok"
        as_map = pl.col("scores").list.to_struct(fields=PARCELS["classes"])
        test, rows = (fraud.labelled_parcels(seed, 2000).with_columns(as_map) for seed in (0, 1))
    rows, silent = rows.drop("label"), test.with_columns(pl.col("label").replace(default, None))
    given = monitor.evaluate(rows, settings=saved(tmp_path, test, settings))
    taken = monitor.evaluate(rows, settings=saved(tmp_path, silent, settings | {"default_label": default}))
    assert given.filter(view="nowcast")["value"].count() > 12
    assert_frame_equal(taken.filter(view="nowcast"), given.filter(view="nowcast"))


def test_only_the_pieces_that_lack_labels_get_one_and_their_labels_count(binary):
    drifted = fraud.labelled(2, 4000, blindness=0.56).with_columns(pl.col("ts") + 2 * DAY)
    sampled = drifted.with_columns(label=pl.when(pl.col("id") % 3 == 0).then("label"))
    unlabelled = LATER.with_columns(pl.col("ts") + DAY, label=None)
    rows = pl.concat([LATER, unlabelled, sampled], how="vertical_relaxed").drop("id")
    readings = monitor.evaluate(rows, settings=binary | {"checks": FLOORS}, split="1d")
    days = readings.filter(pl.col("view") != "reference").partition_by("start")
    assert set(days[0]["view"]) == {"settled"}
    assert [day.filter(metric="check_failing")["value"].to_list() for day in days] == [
        [0, 1],
        [None, 1],
        [None, 1],
    ]
    assert_foresees(days[2], settled(drifted), within=0.04)
    assert one(days[2], "f1")["reason"] == "mostly from scores: 1,334 of 4,000 predictions have a label"
    alone = monitor.evaluate(sampled, settings=binary, split="1d").filter(view="nowcast")
    beside = days[2].filter(pl.col("metric") != "check_failing", view="nowcast")
    assert_frame_equal(beside, alone, check_exact=True)


@pytest.mark.parametrize(
    ("test", "more", "reason"),
    [
        (TEST.head(29), {}, "the saved reference has fewer than 30 labels"),
        (TEST.filter(label=1), {}, "the saved reference has labels of only one class"),
        (TEST, {"views": ["settled"]}, "the reference was saved without the view nowcast: save it again"),
        (TEST.select("label", prediction="label"), {}, "no labelled predictions with scores"),
    ],
)
def test_a_reference_that_cannot_calibrate_says_why(test, more, reason, tmp_path):
    settings = BINARY | {"reference": saved(tmp_path, test, BINARY | more)["reference"]}
    row = one(monitor.evaluate(LATER.drop("label"), settings=settings), "roc_auc")
    assert (row["value"], row["reason"]) == (None, reason)


def test_the_predictions_alone_do_for_a_model_whose_labels_are_a_constant(binary):
    own = {
        "labels": "chargebacks",
        "fields": {"label": {"value": 1}},
        "default_label": 0,
        "label_wait": "10d",
    }
    readings = monitor.evaluate(LATER.drop("label"), settings=binary | own)
    assert_near(readings, fraud.by_isotonic(TEST, LATER), within=0.01)
    assert one(readings, "f1", "settled")["value"] is None


def test_only_a_file_with_labels_needs_their_times(binary):
    settings = binary | {"fields": {"label": "label", "label_ts": "came"}}
    assert one(monitor.evaluate(LATER.drop("label"), settings=settings), "f1")["value"]
    with pytest.raises(monitor.InputError, match="no column 'came'"):
        monitor.evaluate(LATER, settings=settings)


# Live.

WORLD = World(daily=2000, days=6, wait=1, delay=0.2)


def test_when_labels_have_stopped_the_gap_is_not_learnt_from(binary):
    predictions, labels, rows = WORLD.events(1)
    stopped, end = labels.filter(pl.col("ts") < START + 3 * DAY), START + 6 * DAY
    readings = at(end, predictions, stopped, WORLD.settings | binary)
    assert_near(readings, fraud.by_isotonic(TEST, during(rows, end - DAY, end)), within=0.01)
    assert one(readings, "f1")["reason"].startswith(
        "from scores alone: labels are not coming as they used to"
    )


def test_it_goes_by_the_scores_as_soon_as_the_labels_are_too_few(binary):
    predictions, labels, rows = WORLD.events(1)
    stopped, end = labels.filter(pl.col("ts") < START + 5 * DAY), START + 6 * DAY
    thinned = pl.concat([stopped, labels.filter(pl.col("ts") >= START + 5 * DAY).gather_every(10)])
    readings = at(end, predictions, thinned, WORLD.settings | binary)
    assert_near(readings, fraud.by_isotonic(TEST, during(rows, end - DAY, end)), within=0.01)
    assert one(readings, "f1")["reason"].startswith("from scores alone: labels are not coming")


def test_scores_that_lie_too_close_together_give_no_estimate(tmp_path):
    test, rows = (each.with_columns(score=1000 + 20 * pl.col("score")) for each in (TEST, LATER))
    settings = saved(tmp_path, test, {"task": "binary", "probabilities": False, "threshold": 1005})
    found = one(monitor.evaluate(rows.drop("label"), settings=settings), "roc_auc")
    assert (found["value"], "too close together" in found["reason"]) == (None, True)


def test_it_says_when_it_has_only_the_predicted_classes(binary):
    rows = LATER.select(prediction=pl.col("score") >= fraud.THRESHOLD)
    assert "have no scores" in one(monitor.evaluate(rows, settings=binary), "accuracy")["reason"]


def test_it_says_when_the_segments_add_up_to_something_else(tmp_path):
    def of(rows, weak):
        is_weak = pl.int_range(pl.len()) < weak * pl.len()
        label = pl.when(is_weak).then(pl.int_range(pl.len()) % 2).otherwise("label")
        return rows.with_columns(shop=is_weak, label=label)

    rows, settings = of(LATER, 0.9), saved(tmp_path, of(TEST, 0.2), BINARY | {"segments": ["shop"]})
    reason = one(monitor.evaluate(rows.drop("label"), settings=settings), "accuracy")["reason"]
    truth = ((rows["score"] >= fraud.THRESHOLD) == rows["label"].cast(pl.Boolean)).mean()
    assert float(reason.partition("calibrated by shop, accuracy is ")[2]) == pytest.approx(truth, abs=0.04)


def test_init_sets_it_up_and_the_report_calls_a_clear_fall_a_problem(binary, tmp_path):
    rows = LATER.select("id", "ts", "score").filter(pl.col("score").is_between(0.05, 0.3))
    rows.write_csv(path := tmp_path / "production.csv")
    given = "--set", f"reference={binary['reference']}", "--set", f"threshold={fraud.THRESHOLD}"
    cli.succeeds("init", path, *given, "-o", config := tmp_path / "monitor.yaml")
    assert cli.monitor("evaluate", path, "--config", config).status == 1
    mark, claim = monitor.report(path, config=config).findings["mark", "claim"].row(0)
    assert (mark, claim.startswith("roc_auc is estimated at")) == ("Problem", True)


def test_labels_with_no_time_are_left_aside(binary):
    readings = at(
        START + DAY, LATER.drop("label"), LATER["id", "label"], binary, label_wait="1h", windows="1d"
    )
    assert_near(readings, fraud.by_isotonic(TEST, LATER), within=0.01)
    assert one(readings, "f1")["reason"].endswith("from scores alone: the labels have no time")


def test_a_span_of_a_daemons_history_serves(tmp_path):
    rows, driver = fraud.labelled(0, 2000), Driver(**BINARY, label_wait="1h")
    driver.send(*rows.to_dicts())
    driver.advance(START + DAY + 3 * HOUR)
    (tmp_path / "saved").write_bytes(saving.reference(driver.model, None, None)[0])
    settings = BINARY | {"reference": tmp_path / "saved", "score_bits": 10}
    assert_near(
        monitor.evaluate(LATER.drop("label"), settings=settings), fraud.by_isotonic(rows, LATER), 0.01
    )


def test_a_model_with_no_labels_gives_the_bits_of_replay_and_says_so_in_every_output(binary, capsys):
    rows = LATER.head(1500).drop("label").with_columns(shop=pl.col("id") % 2)
    own = {"label_wait": "1m", "windows": ["1h", "6h"], "fields": {"label": None}, "segments": ["shop"]}
    settings, now = binary | own | {"checks": FLOORS, "grace": "1d"}, START + 10 * HOUR
    driver, note = Driver(**settings), "from scores alone: no label has come"
    for part in rows.sample(fraction=1, shuffle=True, seed=0).iter_slices(500):
        driver.send(*part.to_dicts())
        driver.restart()
    readings = driver.read(now).filter(pl.col("view") != "reference")
    assert_frame_equal(readings, at(now, rows, None, settings), check_exact=True)
    assert verdict(readings, "0.5")["reason"] == f"it would pass, but the estimate is {note}"
    assert verdict(readings, "0.99")["reason"].endswith(note)

    show_model(Site(m=driver).details())
    lines = capsys.readouterr().out.splitlines()
    assert [note in each for each in lines if each.startswith(("roc_auc", "shop = "))] == [True] * 3
    assert html.unescape(Site(m=driver).text()).count(note) > 6
    exporter = Exporter(
        driver.settings.metrics,
        {each.name: "" for each in driver.settings.all_checks},
        driver.settings.export,
    )
    flags = [each for each in exporter.series(driver.model.read()) if each.name == FROM_SCORES]
    assert [each.value for each in flags if 'window="6h"' in each.labels] == [1] * 3


@pytest.mark.parametrize(("fields", "fails"), [({}, 1), ({"label": None}, 0)])
def test_no_label_is_awaited_where_the_field_is_off(binary, fields, fails):
    readings = at(
        START + DAY, LATER.drop("label"), None, binary, label_wait="1m", windows="1h", fields=fields
    )
    assert one(readings, "check_failing", "recent", **{"class": "feed_quiet"})["value"] == fails


# The commands.


@pytest.mark.slow
def test_the_example(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example"))
    assert "no column 'label'" in cli.refusal("evaluate", "production.csv", "--task", "binary")
    cli.succeeds("evaluate", "test.csv", "--task", "binary", "--save-reference", "test.reference")
    given, note = ("production.csv", "--config", "monitor.yaml"), "from scores alone: no label"
    for command in (("evaluate", *given, "--split", "1d"), ("replay", *given, "--step", "1d")):
        status, out, _ = cli.monitor(*command)
        assert status == 1
        assert [note in each for each in out.splitlines() if each.startswith("2026")].count(True) == 4
        assert "check roc_auc_min fails from 2026-03-0" in out
        cli.monitor(*command, "-o", "report.html")
        assert note in Path("report.html").read_text()
    earlier = "evaluate", *given, "--as-of", "2026-03-05"
    assert "roc_auc_min could not be judged: it would pass, but" in cli.succeeds(*earlier).err
    assert cli.monitor(*earlier, "--strict").status == 1
