"""Staged incidents. Each figure is checked as a user would: by filtering rows, and scikit-learn."""

import json
import re
from datetime import datetime
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score, log_loss, mean_absolute_error, roc_auc_score

import monitor
from monitor.tasks import TASKS
from tests.commands.cli import refusal, succeeds
from tests.outputs.report.scenes import rescaled
from tests.tasks import generated

DAY, START, ROWS = 86_400, 1_767_225_600, 12_000
SINCE = "2026-01-09"
LATE = pl.col("ts") >= START + 8 * DAY
FEATURES = ["income", "age", "channel", "unused"]


@cache
def inputs(seed=0):
    """Twelve days. `unused` drifts on the ninth, and never matters."""
    rng = np.random.default_rng(seed)
    rows = pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "ts": START + np.arange(ROWS) * 12 * DAY // ROWS,
            "income": rng.lognormal(10, 0.5, ROWS).round(),
            "age": rng.integers(18, 80, ROWS),
            "channel": rng.choice(["web", "app", "shop"], ROWS),
            "country": rng.choice(["DE", "FR", "US", "PL"], ROWS),
            "unused": rng.normal(size=ROWS),
            "noise": rng.logistic(size=ROWS),
            "luck": rng.random(ROWS),
        }
    )
    return rows.with_columns(pl.col("unused") + LATE * 1.0, truth=logit())


def logit():
    return 4 * (pl.col("income").fill_null(22_000).clip(1000, 10**6).log() - 10) + (pl.col("age") - 49) / 30


def scored(rows):
    rows = rows.with_columns(logit=logit(), label=(pl.col("truth") + pl.col("noise") > 0).cast(int))
    return rows.with_columns(score=expit(rows["logit"].to_numpy()))


def without_income(share=0.4):
    return scored(inputs().with_columns(pl.when(~LATE | (pl.col("luck") > share)).then("income")))


def unpredictable(where):
    return scored(inputs().with_columns(truth=pl.when(LATE & where).then(0).otherwise("truth")))


def explain(rows, **options):
    return monitor.explain(
        rows, **({"task": "binary", "features": FEATURES, "segments": ["country"]} | options)
    )


def first(found):
    return found.select("dimension", "segment", "kind").row(0)


def check(row, rows, inside, metric=lambda each: roc_auc_score(each["label"], each["score"])):
    before, now = rows.filter(~LATE), rows.filter(LATE)
    left = metric(now.filter(~inside)) - metric(before.filter(~inside))
    assert row["explained"] == pytest.approx(1 - left / (metric(now) - metric(before)), abs=0.01)
    assert row["value"] == pytest.approx(metric(now.filter(inside)), abs=0.003)
    shares = [each.select(inside.mean()).item() for each in (now, before)]
    assert [row["share"], row["reference_share"]] == pytest.approx(shares)


@pytest.mark.parametrize("since", [SINCE, None])
def test_an_input_that_goes_missing_is_named_and_one_that_only_drifts_is_not(since):
    rows = without_income()
    [row] = explain(rows, since=since).to_dicts()
    assert (row["rank"], row["metric"], row["dimension"], row["segment"]) == (
        1,
        "roc_auc",
        "income",
        "(missing)",
    )
    check(row, rows, pl.col("income").is_null())
    rest = rows.filter(LATE, pl.col("income").is_not_null())
    assert row["sentence"].startswith(
        f"income is missing in {row['share']:.1%} of rows since {SINCE}, against none before. "
        f"Without them roc_auc is {roc_auc_score(rest['label'], rest['score']):.3f}, "
    )


def test_an_input_that_is_lost_altogether_is_named():
    assert first(explain(without_income(share=1))) == ("income", "(missing)", "new")


def test_another_unit_is_new():
    rows = scored(
        inputs().with_columns(
            pl.col("income") * pl.when(LATE & (pl.col("luck") < 0.3)).then(100).otherwise(1)
        )
    )
    assert first(explain(rows))[::2] == ("income", "new")


def test_another_unit_in_every_row_is_named_although_the_metric_is_as_bad_without_any_range():
    found = monitor.explain(pl.DataFrame(rescaled()), task="binary", features=["income"], metric="f1")
    assert found.select("dimension", "kind").rows() == [("income", "new")]
    assert found["sentence"][0].endswith("Nearly all its values have moved, so the other rows are no guide.")


def test_a_segment_that_got_worse():
    rows = unpredictable(pl.col("country") == "PL")
    [row] = explain(rows, since=SINCE).to_dicts()
    assert (row["dimension"], row["segment"], row["kind"]) == ("country", "PL", "worse")
    check(row, rows, pl.col("country") == "PL")
    earlier = rows.filter(~LATE, country="PL")
    assert row["reference"] == pytest.approx(roc_auc_score(earlier["label"], earlier["score"]), abs=0.001)


def test_a_range_that_got_worse_by_any_metric():
    rows = unpredictable(pl.col("age") >= 60)
    features = [{"field": "age", "edges": [30, 40, 50, 60, 70]}]
    [row] = explain(rows, since=SINCE, features=features, metric="log_loss").to_dicts()
    assert (row["metric"], row["dimension"], row["segment"]) == ("log_loss", "age", ">=60")
    check(row, rows, pl.col("age") >= 60, lambda each: log_loss(each["label"], each["score"]))


def test_more_of_a_slice_that_was_always_harder_is_mix():
    shop = pl.col("luck") < pl.when(LATE).then(0.45).otherwise(0.1)
    rows = inputs().with_columns(channel=pl.when(shop).then(pl.lit("shop")).otherwise(pl.lit("web")))
    rows = rows.with_columns(prediction="truth", label=pl.col("truth") + pl.col("noise") * (1 + 2 * shop))
    [row] = explain(rows, task="regression").to_dicts()
    assert (row["dimension"], row["segment"], row["kind"]) == ("channel", "shop", "mix")
    check(row, rows, shop, lambda each: mean_absolute_error(each["label"], each["prediction"]))


def test_a_new_category_of_a_multiclass_model():
    new = LATE & (pl.col("luck") < 0.2)
    rows = inputs().with_columns(
        channel=pl.when(new).then(pl.lit("kiosk")).otherwise("channel"),
        prediction=pl.col("truth").round().clip(-1, 1),
        label=(pl.col("truth") * ~new + pl.col("noise") / 3).round().clip(-1, 1),
    )
    [row] = explain(rows, task="multiclass").to_dicts()
    assert (row["segment"], row["kind"], row["reference"]) == ("kiosk", "new", None)
    check(
        row,
        rows,
        pl.col("channel") == "kiosk",
        lambda each: f1_score(each["label"], each["prediction"], average="macro"),
    )


def test_slices_that_are_the_same_rows_say_so():
    rows = unpredictable(pl.col("country") == "PL").with_columns(
        channel=pl.col("country").replace("PL", "post")
    )
    found = explain(rows)
    assert set(found["segment"]) == {"PL", "post"}
    assert all("may be nearly the same" in each for each in found["sentence"])


def test_a_new_version_beside_a_fall_that_is_everywhere_is_not_blamed():
    version = pl.when(LATE & (pl.col("id") % 2 == 0)).then(pl.lit("v2")).otherwise(pl.lit("v1"))
    found = explain(unpredictable(pl.col("luck") < 0.4).with_columns(version=version))
    assert found.select("dimension", "segment", "kind").rows() == [("all", "all", "everywhere")]


def test_errors_that_all_grow_by_one_factor_are_everywhere():
    error = pl.col("noise") * pl.col("income") * (1 + LATE)
    found = explain(
        inputs().with_columns(prediction="income", label=pl.col("income") + error), task="regression"
    )
    assert found["kind"].to_list() == ["everywhere"]


@pytest.mark.parametrize("since", [SINCE, None])
def test_chance_has_no_cause(since):
    found = explain(scored(inputs()), since=since)
    assert found.is_empty()
    assert " ".join(found.columns) == (
        "rank metric dimension segment kind share reference_share value reference explained sentence"
    )


def test_a_recovery_has_no_cause():
    rows = without_income().with_columns(ts=2 * START + 12 * DAY - 1 - pl.col("ts"))
    assert explain(rows).is_empty()


@pytest.mark.parametrize("since", [SINCE, None])
def test_while_labels_are_out_the_input_that_moved_the_scores_is_named(since):
    [row] = explain(without_income().with_columns(pl.when(~LATE).then("label")), since=since).to_dicts()
    assert (row["dimension"], row["segment"]) == ("income", "(missing)")
    assert row["sentence"].endswith("Labels are still out, so it is not yet known to matter.")


def told(tmp_path, rows, *flags, task="binary"):
    rows.write_parquet(path := tmp_path / "rows.parquet")
    return succeeds("explain", path, "--task", task, "--feature", ",".join(FEATURES[:3]), *flags).out


def test_a_fall_that_the_headline_misses_is_pointed_to(tmp_path):
    rows = scored(inputs().with_columns(pl.col("income") / (1 + LATE)))
    before, now = (f1_score(each["label"], each["score"] >= 0.5) for each in map(rows.filter, (~LATE, LATE)))
    out = told(tmp_path, rows)
    assert "Chance could explain that" in out
    assert re.search(rf"Other metrics have got worse: .*f1 \({now:.3f}, against {before:.3f}\)", out)
    assert "Other metrics" not in told(tmp_path, scored(inputs()), "--since", SINCE)


def test_without_scores_or_later_labels_the_input_that_drifted_is_listed(tmp_path):
    label = pl.when(~LATE).then("label")
    rows = without_income().select("ts", *FEATURES, prediction=(logit() > 0).cast(int), label=label)
    out = told(tmp_path, rows, task="multiclass")
    assert f"cannot be judged since {SINCE}" in out
    assert "Inputs that drifted, harmful or not: income (" in out


def test_periods_without_labels_are_not_said_to_be_steady(tmp_path):
    out = told(tmp_path, scored(inputs()).with_columns(pl.when(~LATE).then("label")), "--split", "1d")
    assert "no change for the worse in 8 periods. The other 4 have too few rows" in out


def test_one_wild_label_is_not_a_change_in_all_rows():
    wild = pl.col("truth") + pl.col("noise") + 1e6 * (pl.col("id") == 11_000)
    [sentence] = explain(inputs().with_columns(prediction="truth", label=wild), task="regression")["sentence"]
    assert sentence.endswith("A few rows with extreme errors hold that change.")


def test_a_field_that_is_both_a_dimension_and_a_feature_is_listed_once():
    found = explain(unpredictable(pl.col("country").is_in(["PL", "DE"])), features=["country"], since=SINCE)
    assert sorted(found["segment"]) == ["DE", "PL"]


def test_against_a_saved_reference(tmp_path):
    rows, path = without_income(), tmp_path / "saved"
    options = {"task": "binary", "features": FEATURES, "segments": ["country"]}
    monitor.evaluate(rows.filter(~LATE).drop("ts"), save_reference=path, **options)
    [row] = explain(rows.filter(LATE).drop("ts"), settings={"reference": path}).to_dicts()
    check(row, rows, pl.col("income").is_null())
    assert "against none in the reference" in row["sentence"]


def test_weights_count():
    rows = unpredictable(pl.col("channel") == "app").with_columns(w=1 + 3 * pl.col("label"))
    [row] = explain(rows, since=SINCE, fields={"weight": "w"}).to_dicts()
    check(
        row,
        rows,
        pl.col("channel") == "app",
        lambda each: roc_auc_score(each["label"], each["score"], sample_weight=each["w"]),
    )


@pytest.mark.parametrize("task", TASKS)
def test_every_task_has_causes(task):
    """In the second half, one shop's rows get the labels of other rows, or else the worst rating."""
    size = 1200 if task != "detection" else 600
    columns = getattr(generated, task)(np.random.default_rng(0), size)
    labels = columns["label"]
    wrong = [0 if task == "feedback" else labels[n - 3] if n % 3 == 0 else None for n in range(size)]
    columns["label"] = [wrong[n] if n % 3 == 0 and n >= size // 2 else each for n, each in enumerate(labels)]
    if task == "binary":
        columns["label"][size // 2 :: 3] = [int(each < 0.3) for each in columns["score"][size // 2 :: 3]]
    if task == "signals":
        columns["score"][size // 2 :: 3] = [each / 2 for each in columns["score"][size // 2 :: 3]]
    cells = {
        name: [each if np.isscalar(each) else json.dumps(each) for each in own]
        for name, own in columns.items()
    }
    rows = pl.DataFrame(cells | {"id": range(size), "ts": range(size), "shop": [n % 3 for n in range(size)]})
    ways = ["segments", "features"] if TASKS[task]().sliced else ["segments"]
    for way in ways:
        named = ["shop" if way == "segments" else {"field": "shop", "kind": "category"}]
        assert first(monitor.explain(rows, task=task, since=size // 2, **{way: named})) == (
            "shop",
            "0",
            "worse",
        )


def test_the_command(tmp_path):
    without_income().write_parquet(path := tmp_path / "rows.parquet")
    flags = path, "--task", "binary", "--feature", "income,age", "--feature", "unused"
    out = succeeds("explain", *flags, "-o", tmp_path / "causes.csv").out
    assert "1. income is missing in" in out
    assert "Inputs that drifted, harmful or not: income" in out
    assert pl.read_csv(tmp_path / "causes.csv")["dimension"].to_list() == ["income"]
    assert "Did you mean 'roc_auc'" in refusal("explain", *flags, "--metric", "roc_au")
    assert "cannot be explained" in refusal("explain", *flags, "--metric", "tp")
    assert "--since" in refusal("explain", *flags, "--since", "yesterday")
    assert "no predictions from then on" in succeeds("explain", *flags, "--since", "2027-01-01").out
    assert "nothing to compare" in refusal("explain", *flags, "--field", "ts=null")


def test_car_loan(public_data):
    drifting = {"car_value", "salary_range", "loan_length", "repaid_loan_on_prev_car"}
    steady = {"debt_to_income_ratio", "size_of_downpayment", "driver_tenure"}
    flags = ["--field=score=y_pred_proba", "--field=label=repaid", "--field=ts=timestamp", "--task=binary"]
    path = public_data / "car_loan" / "car_loan.parquet"
    out = succeeds("explain", path, *flags, "--feature", ",".join(drifting | steady)).out
    assert {name for name in drifting | steady if name in out} == drifting
    assert "since 2019-04-01" in out


def reasons(readings, check):
    return readings.filter(pl.col("class") == check, metric="check_failing", value=1)["reason"].to_list()


@pytest.mark.parametrize("reference", [None, {"from": START, "to": START + 6 * DAY}])
def test_a_failing_check_gives_its_first_cause(reference):
    rows, clock = without_income(0.7), START + 10 * DAY
    checks = [{"name": "each", "metric": "roc_auc", "min": 0.8, "dimension": "country"}]
    settings = {"label_wait": "1h", "windows": "1d", "reference": reference, "checks": checks}
    given = {"features": FEATURES, "segments": ["country"], "settings": settings}
    readings = monitor.replay(rows, task="binary", step="1d", start=clock, end=clock, **given)
    [reason] = reasons(readings, "quality_drop")
    share, since = re.search(
        r"First cause: income is missing in (\S+) of rows since (.{16})", reason
    ).groups()
    start = datetime.fromisoformat(f"{since}Z").timestamp()
    assert abs(start - (START + 8 * DAY)) <= DAY / 4
    later = rows.filter(pl.col("ts").is_between(start, clock, closed="left"))
    assert share == f"{later['income'].is_null().mean():.1%}"
    [drift] = reasons(readings, "prediction_drift")
    assert "First cause: income is missing" in drift
    assert ["over all segments: income is missing" in each for each in reasons(readings, "each")] == [
        True
    ] * 4


def test_a_failing_check_of_an_evaluation_gives_its_first_cause():
    settings = {"checks": [{"name": "auc", "metric": "roc_auc", "max_drop": 0.02}]}
    given = {"task": "binary", "features": FEATURES, "segments": ["country"], "settings": settings}
    [reason] = reasons(
        monitor.evaluate(unpredictable(pl.col("country") == "DE"), split=[SINCE], **given), "auc"
    )
    assert "First cause: Where country is “DE”" in reason
    [reason] = reasons(monitor.evaluate(unpredictable(pl.lit(True)), split=[SINCE], **given), "auc")
    assert reason.endswith(". No one slice of the rows was found to explain it.")


def test_a_check_that_has_always_failed_has_no_cause():
    settings = {"checks": [{"name": "auc", "metric": "roc_auc", "min": 0.99}]}
    readings = monitor.evaluate(
        scored(inputs()), task="binary", features=FEATURES, split=[SINCE], settings=settings
    )
    assert [each.endswith(" labelled)") for each in reasons(readings, "auc")] == [True, True]
