"""Segments against a baseline: the values, the intervals and the checks."""

import jiwer
import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import monitor
from monitor.config import model_config
from tests.analysis import versions
from tests.analysis.versions import canary, readings, shadowed


def rng(seed=0):
    return np.random.default_rng(seed)


def reading(found, metric, **more):
    return found.filter(metric=metric, **more).row(0, named=True)


def decided(oracle, **options):
    return lambda label, score, weight: oracle(label, score >= 0.5, sample_weight=weight, **options)


def ranked(oracle):
    return lambda label, score, weight: oracle(label, score, sample_weight=weight)


def by_class(oracle, **options):
    def of(label, scores, weight):
        return oracle(label, np.array(list("abcd"))[scores.argmax(axis=1)], sample_weight=weight, **options)

    return of


def multi_hot(oracle):
    def of(label, scores, weight):
        return oracle(
            [[name in row for name in "abcd"] for row in label], scores >= 0.5, sample_weight=weight
        )

    return of


def mrr(label, items, weight):
    ranks = [
        next((1 / rank for rank, each in enumerate(own, 1) if each in row), 0)
        for row, own in zip(label, items, strict=True)
    ]
    return np.average(ranks, weights=weight)


ORACLES = {
    "binary": {
        "roc_auc": ranked(metrics.roc_auc_score),
        "average_precision": ranked(metrics.average_precision_score),
        "log_loss": ranked(metrics.log_loss),
        "brier": ranked(metrics.brier_score_loss),
        "f1": decided(metrics.f1_score),
        "precision": decided(metrics.precision_score),
        "recall": decided(metrics.recall_score),
        "specificity": decided(metrics.recall_score, pos_label=False),
        "accuracy": decided(metrics.accuracy_score),
        "balanced_accuracy": decided(metrics.balanced_accuracy_score),
        "mcc": decided(metrics.matthews_corrcoef),
    },
    "multiclass": {
        "f1_macro": by_class(metrics.f1_score, average="macro"),
        "precision_weighted": by_class(metrics.precision_score, average="weighted"),
        "mcc": by_class(metrics.matthews_corrcoef),
        "log_loss": ranked(metrics.log_loss),
    },
    "multilabel": {
        "accuracy": multi_hot(metrics.accuracy_score),
        "hamming_loss": multi_hot(metrics.hamming_loss),
    },
    "regression": {
        "mae": ranked(metrics.mean_absolute_error),
        "rmse": ranked(metrics.root_mean_squared_error),
        "mape": ranked(metrics.mean_absolute_percentage_error),
        "wape": lambda label, prediction, weight: weight @ abs(label - prediction) / (weight @ label),
    },
    "ranking": {"mrr": mrr},
    "transcription": {"wer": lambda label, heard, weight: jiwer.wer(list(label), list(heard))},
}


def both(rows, oracle):
    weight = rows["w"].to_numpy() if "w" in rows else np.ones(len(rows))
    return [oracle(rows["label"].to_numpy(), rows[name].to_numpy(), weight) for name in ("v1", "v2")]


@pytest.mark.parametrize("task", ORACLES)
def test_a_shadow_is_compared_on_the_ids_that_both_answered(task):
    rows = getattr(versions, task)(rng(), 500)
    weighted = {} if task == "transcription" else {"fields": {"weight": "w"}}
    rows = rows.with_columns(w=rng().integers(1, 9, 500) / 4) if weighted else rows
    answered = pl.when(pl.col("version") == "v1").then(pl.col("id") < 400).otherwise(pl.col("id") >= 100)
    found = readings(
        task, shadowed(task, rows).filter(answered).sample(fraction=1, shuffle=True, seed=0), **weighted
    )
    assert reading(found, "paired")["value"] == 300
    for name, oracle in ORACLES[task].items():
        old, new = both(rows[100:400], oracle)
        for metric, expected in {f"{name}_difference": new - old, f"{name}_relative": new / old}.items():
            own = reading(found, metric)
            assert (own["value"], own["reason"]) == (pytest.approx(expected, abs=1e-9), "paired"), metric
            assert own["lower"] < own["value"] < own["upper"]


@pytest.mark.parametrize(("bits", "within"), [(52, 0.01), (10, 0.03)])
def test_the_interval_of_a_difference_in_auc_is_delongs(bits, within):
    rows = versions.binary(rng(), 3000, noise=0.2)
    positive, negative = (rows.filter(label=each) for each in (True, False))
    old, new = (positive[name].to_numpy()[:, None] > negative[name].to_numpy() for name in ("v1", "v2"))
    gains = new.astype(float) - old
    error = np.hypot(stats.sem(gains.mean(axis=0)), stats.sem(gains.mean(axis=1)))
    own = reading(readings("binary", shadowed("binary", rows), score_bits=bits), "roc_auc_difference")
    assert (own["upper"] - own["lower"]) / 2 == pytest.approx(1.96 * error, rel=within)
    assert own["value"] == pytest.approx(gains.mean(), abs=1e-12 if bits == 52 else 2e-5)


def test_scores_in_a_narrow_range_get_a_wider_interval_and_never_a_narrower_one():
    rows = shadowed("binary", versions.binary(rng(), 3000))
    narrow = rows.with_columns(score=600 + 50 * pl.col("score"))
    exact, coarse = (
        reading(readings("binary", narrow, probabilities=False, score_bits=bits), "roc_auc_difference")
        for bits in (52, 10)
    )
    assert coarse["lower"] < exact["lower"] < exact["upper"] < coarse["upper"]


def test_the_interval_of_a_mean_is_that_of_the_paired_t_test():
    rows = versions.regression(rng(), 200)
    old, new = ((rows[name] - rows["label"]).abs().to_numpy() for name in ("v1", "v2"))
    own = reading(readings("regression", shadowed("regression", rows)), "mae_difference")
    low, high = stats.ttest_rel(new, old).confidence_interval()
    assert (own["lower"], own["upper"]) == pytest.approx((low, high), abs=0.02 * (high - low))


def test_rare_large_errors_make_the_interval_lean_as_the_bca_bootstraps_does():
    misses = rng().lognormal(0, 1, 300)
    own = reading(
        readings("regression", shadowed("regression", pl.DataFrame({"label": 0, "v1": 1.0, "v2": misses}))),
        "mae_difference",
    )
    low, high = stats.bootstrap([misses - 1], np.mean, n_resamples=4000, rng=rng()).confidence_interval
    assert (own["lower"], own["upper"]) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_other_intervals_agree_with_a_paired_bootstrap():
    rows = versions.regression(rng(), 2000).with_columns(w=rng().gamma(2, 1, 2000))
    label, weight = rows["label"].to_numpy(), rows["w"].to_numpy() * rng().poisson(1, (3000, 2000))
    misses = np.abs(rows["v1", "v2"].to_numpy() - label[:, None])
    drawn = {
        "wape": weight @ misses / (weight @ label)[:, None],
        "rmse": np.sqrt(weight @ misses**2 / weight.sum(axis=1)[:, None]),
    }
    found = readings("regression", shadowed("regression", rows), fields={"weight": "w"})
    for name, (old, new) in ((name, each.T) for name, each in drawn.items()):
        for metric, samples in {f"{name}_difference": new - old, f"{name}_relative": new / old}.items():
            own, (low, high) = reading(found, metric), np.quantile(samples, [0.025, 0.975])
            assert (own["lower"], own["upper"]) == pytest.approx((low, high), abs=0.07 * (high - low)), metric


@pytest.mark.parametrize(("lost", "gained", "upper"), [(0, 0, 0.0038), (5, 0, -0.0021), (0, 5, 0.0117)])
def test_a_few_disagreements_get_about_tangos_interval(lost, gained, upper):
    """Of 1,000 rows. With no loss, its upper end is Wilson's for the gains."""
    right = {"v1": [0] * gained + [1] * (1000 - gained), "v2": [1] * (1000 - lost) + [0] * lost}
    found = readings("binary", shadowed("binary", pl.DataFrame(right).with_columns(label=1)))
    assert reading(found, "accuracy_difference")["upper"] == pytest.approx(
        upper, abs=0.0003 if not lost else 0.0025
    )


@pytest.mark.slow
@pytest.mark.parametrize(("deal", "kind"), [(shadowed, "paired"), (canary, "unpaired")])
def test_the_intervals_hold_the_truth_95_times_in_100(deal, kind):
    found = versions.coverage("binary", versions.binary(rng(), 20_000), deal, rng(1), 500, 1000, score_bits=8)
    shares = [
        found[f"{name}_{end}", kind]
        for name in ("roc_auc", "f1", "log_loss")
        for end in ("difference", "relative")
    ]
    assert 0.93 <= min(shares) <= max(shares) <= 0.97


def groups(approved):
    """So many of each group's rows are predicted positive."""
    rows = [(name, int(place < hits)) for name, (hits, size) in approved.items() for place in range(size)]
    return pl.DataFrame(rows, ["sex", "prediction"], orient="row").with_columns(label=1)


def test_groups_are_unpaired_and_get_newcombes_interval():
    settings = {"baselines": {"sex": "M"}}
    found = monitor.evaluate(
        groups({"F": (56, 70), "M": (48, 80)}), task="binary", segments=["sex"], settings=settings
    )
    own, ratio = (
        reading(found, "recall_difference"),
        reading(found, "predicted_ratio_relative", **{"class": "1"}),
    )
    # The first example of Newcombe (1998), by his method 10.
    assert [own[each] for each in ("value", "lower", "upper")] == pytest.approx(
        [0.2, 0.0524, 0.3339], abs=1e-4
    )
    assert (own["segment"], own["reason"], ratio["value"]) == ("F", "unpaired", pytest.approx(0.8 / 0.6))
    assert found.filter(dimension="sex")["segment"][0] == "M"


def test_the_four_fifths_rule_is_a_check():
    rows = groups({"M": (50, 100), "F": (39, 100), "X": (41, 100), "none": (0, 50), "few": (0, 5)})
    settings = {"baselines": {"sex": "M"}, "checks": [{"metric": "predicted_ratio_relative", "min": 0.8}]}
    found = monitor.evaluate(rows, task="binary", segments=["sex"], settings=settings).filter(
        metric="check_failing"
    )
    assert dict(found["segment", "value"].rows()) == {"F": 1, "X": 0, "none": 1, "few": None}


def test_a_class_that_a_group_never_gets_has_a_ratio_of_zero():
    rows = groups({"M": (50, 100), "F": (0, 100)})
    found = monitor.evaluate(rows, task="multiclass", segments=["sex"], settings={"baselines": {"sex": "M"}})
    assert dict(found.filter(metric="predicted_ratio_relative")["class", "value"].rows()) == {"0": 2, "1": 0}


def test_a_canary_that_shares_a_few_ids_by_retries_is_unpaired():
    rows = versions.regression(rng(), 1000)
    retried = pl.concat([canary("regression", rows), shadowed("regression", rows[:20])]).unique()
    own = reading(readings("regression", retried), "mae_difference")
    old, new = (
        retried.filter(version=name).select((pl.col("prediction") - pl.col("label")).abs().mean()).item()
        for name in ("v1", "v2")
    )
    assert (own["value"], own["reason"]) == (pytest.approx(new - old), "unpaired")


def test_ids_that_are_only_row_numbers_do_not_pair(caplog):
    rows = canary("regression", versions.regression(rng(), 200)).with_columns(id=pl.col("id") // 2)
    assert reading(readings("regression", rows), "mae_difference")["reason"] == "unpaired"
    assert "share an id, or a place in their files, but not a label" in caplog.text


def test_an_id_that_recurs_in_one_file_pairs_by_its_stamp():
    rows = versions.regression(rng(), 90).with_columns(ts=pl.int_range(pl.len()))
    found = readings("regression", shadowed("regression", rows).with_columns(pl.col("id") % 7))
    old, new = both(rows, ORACLES["regression"]["mae"])
    assert (reading(found, "paired")["value"], reading(found, "mae_difference")["value"]) == (
        90,
        pytest.approx(new - old),
    )


def test_each_segment_has_its_versions_compared_and_the_whole_says_that_it_pools_them():
    rows = versions.regression(rng(), 200).with_columns(shop=pl.Series(["a,b", "c"] * 100))
    settings = {"baselines": {"version": "v1"}}
    found = monitor.evaluate(
        shadowed("regression", rows), task="regression", segments=["shop"], settings=settings
    )
    old, new = both(rows.filter(shop="a,b"), ORACLES["regression"]["mae"])
    differences = found.filter(metric="mae_difference")
    assert differences["dimension", "segment"].rows() == [
        ("version", "v2"),
        ("version,shop", r"v2,a\,b"),
        ("version,shop", "v2,c"),
    ]
    assert differences["value"][1] == pytest.approx(new - old)
    assert "pools" in reading(found, "mae", dimension="all")["reason"]
    assert reading(found, "mae", segment="v1")["reason"] is None


def test_a_baseline_that_is_misspelt_gives_no_number_and_a_warning(caplog):
    found = readings(
        "regression", shadowed("regression", versions.regression(rng(), 50)), baselines={"version": "V1"}
    )
    assert found.filter(metric="mae_difference")["value", "reason"].rows() == [
        (None, "the baseline has no predictions")
    ]
    assert "No prediction has the baseline version = V1. Did you mean 'v1'?" in caplog.text


def test_a_reference_is_paired_only_with_the_baseline_that_it_was_saved_with(tmp_path):
    rows, saved = shadowed("regression", versions.regression(rng(), 50)), tmp_path / "saved"
    rows = pl.concat(
        [rows, rows.filter(version="v2").with_columns(pl.col("prediction") + 1, version=pl.lit("v3"))]
    )
    monitor.evaluate(rows, task="regression", settings={"baselines": {"version": "v1"}}, save_reference=saved)
    for baseline, kind in {"v1": "paired", "v2": "unpaired"}.items():
        found = monitor.evaluate(
            rows, task="regression", settings={"baselines": {"version": baseline}, "reference": saved}
        )
        now, then = (
            reading(found, "mae_difference", segment="v3", view=each) for each in ("settled", "reference")
        )
        assert (then["value"], then["reason"]) == (pytest.approx(now["value"]), kind)


def test_a_check_sees_on_pairs_what_it_cannot_see_apart():
    rows = shadowed("binary", versions.binary(rng(), 28_000, noise=0.3))
    checks = [{"metric": "roc_auc", "max_drop": 0.005, "against": "baseline"}]
    paired, apart = (readings("binary", each, checks=checks) for each in (rows, rows.drop("id")))
    assert reading(paired, "roc_auc_difference")["value"] == pytest.approx(-0.010, abs=0.001)
    assert [reading(each, "check_failing")["value"] for each in (paired, apart)] == [1, 0]
    assert (
        "more than 0.005 below the baseline, version = v1 (28,000 labelled, paired)"
        in reading(paired, "check_failing")["reason"]
    )


def test_a_live_check_dates_a_shadows_fall_in_its_segment_and_ignores_one_that_both_share():
    rows = versions.regression(rng(), 4800).with_columns(
        ts=pl.int_range(pl.len()) * 36, shop=pl.Series(["a", "b"] * 2400)
    )
    everyone, only_here = pl.col("ts") >= 20 * 3600, (pl.col("ts") >= 40 * 3600) & (pl.col("shop") == "b")
    rows = rows.with_columns(pl.col("v1") + 9 * everyone, pl.col("v2") + 9 * everyone + 3 * only_here)
    check = {"name": "shadow", "metric": "mae", "max_rise": 0.3, "against": "baseline", "dimension": "shop"}
    settings = {
        "label_wait": "1h",
        "windows": "1d",
        "views": "arrived",
        "baselines": {"version": "v1"},
        "checks": check,
    }
    found = monitor.replay(
        shadowed("regression", rows), task="regression", segments=["shop"], settings=settings, step="7h"
    )
    failing = found.filter(**{"class": "shadow", "value": 1})
    assert (set(failing["segment"]), failing["at"].dt.epoch("s")[0]) == ({"v2,b"}, 42 * 3600)
    assert failing["reason"][-1].endswith("about 1970-01-02 16:00 UTC")


def test_the_nowcast_and_silence_are_compared_too():
    rows = versions.binary(rng(), 3000).with_columns(ts=pl.int_range(pl.len()) * 10)
    events = shadowed("binary", rows)
    labels = events.filter("label", version="v1").select("id", "label", pl.col("ts") + 60)
    settings = {
        "label_wait": "10m",
        "grace": "0s",
        "windows": "1h",
        "default_label": False,
        "baselines": {"version": "v1"},
    }
    found = monitor.replay(
        events.drop("label"), labels, task="binary", settings=settings, start=28_800, end=28_800
    )
    settled, nowcast = (reading(found, "f1_difference", view=each) for each in ("settled", "nowcast"))
    old, new = both(rows.filter(pl.col("ts").is_between(24_600, 28_200, "left")), ORACLES["binary"]["f1"])
    assert (settled["value"], settled["reason"]) == (pytest.approx(new - old), "paired")
    old, new = found.filter(view="nowcast", metric="f1", dimension="version")["value"]
    assert (nowcast["value"], nowcast["reason"]) == (new - old, "unpaired")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"baselines": {"sx": "M"}}, "baselines.sx: there is no such dimension. Did you mean 'sex'?"),
        ({"baselines": {}, "checks": {"metric": "recall_relative", "min": 1}}, "it needs a baseline"),
        ({"checks": {"metric": "recall_relative", "min": 1}}, "name one that has a baseline"),
        ({"checks": {"metric": "recall", "min": 1, "against": "baseline"}}, "Or check recall_relative"),
        ({"checks": {"metric": "recall_difference", "max_drop": 1}}, "metric: recall, against: baseline"),
        ({"checks": {"metric": "fp", "max_rise": 1, "against": "baseline"}}, "fp cannot be compared"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(monitor.InputError) as error:
        model_config(
            {"task": "binary", "segments": ["sex"], "baselines": {"version": "v1", "sex": "M"}} | settings
        )
    assert message in str(error.value)
