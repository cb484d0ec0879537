import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import monitor
from monitor.base.errors import InputError
from monitor.config import model_config
from monitor.stores.fingerprints import needing_rebuild
from tests.commands.cli import monitor as run
from tests.commands.cli import refusal, succeeds
from tests.daemon.scenes import Bench

ROOT = Path(__file__).parents[2]
WAYS = {"tokens": None, "judge": "higher", "latency": "lower", "refused": "lower"}


def responses(size=400, seed=0):
    """A judge reads one in four."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "id": range(size),
            "ts": 1_700_000_000 + 60 * np.arange(size),
            "tokens": rng.integers(50, 900, size),
            "judge": np.where(rng.random(size) < 0.25, rng.normal(-1, 1, size), np.nan),
            "latency": rng.lognormal(0, 0.7, size),
            "refused": rng.random(size) < 0.02,
        }
    ).fill_nan(None)


def evaluated(rows, **more):
    readings = monitor.evaluate(rows, task="signals", settings={"signals": WAYS}, **more)
    return {row["metric"]: row for row in readings.filter(view="settled", dimension="all").to_dicts()}


def test_each_signal_has_numpys_figures_over_the_events_that_have_it():
    found = evaluated(rows := responses())
    for name in WAYS:
        own = rows[name].drop_nulls().cast(pl.Float64).to_numpy()
        expected = {
            "mean": own.mean(),
            "sum": own.sum(),
            "p50": np.median(own),
            "p95": np.percentile(own, 95),
        }
        assert {each: found[f"{name}_{each}"]["value"] for each in expected} == pytest.approx(expected)
    for name, interval in {
        "judge_mean": stats.ttest_1samp(rows["judge"].drop_nulls(), 0).confidence_interval(),
        "refused_mean": stats.binomtest(rows["refused"].sum(), len(rows)).proportion_ci(method="wilson"),
    }.items():
        assert (found[name]["lower"], found[name]["upper"]) == pytest.approx(tuple(interval))


def test_a_weight_stands_for_that_many_events():
    rows = responses().with_columns(w=pl.col("id") % 3 + 1)
    found = evaluated(rows, fields={"weight": "w"})
    latency, weight = rows["latency"].to_numpy(), rows["w"].to_numpy()
    assert found["latency_sum"]["value"] == pytest.approx(latency @ weight)
    assert found["latency_p95"]["value"] == np.percentile(latency, 95, weights=weight, method="inverted_cdf")


def test_a_spreadsheets_spellings_and_a_missing_score(tmp_path):
    path = tmp_path / "responses.csv"
    path.write_text("Tokens;Judge;Latency;Refused\n10;NaN;0,5;YES\n20;4;1,5;no\n30;;N/A;FALSE\n")
    found = evaluated(path)
    assert [found[f"{name}_mean"]["value"] for name in WAYS] == pytest.approx([20, 4, 1, 1 / 3])


def test_versions_are_paired_on_the_ids_for_which_both_have_the_signal():
    old, other = responses(), responses(seed=1)
    new = old.with_columns(pl.col("latency") + 0.01 * other["latency"], judge=other["judge"] + 1)
    rows = pl.concat([old.with_columns(version=pl.lit("v1")), new.with_columns(version=pl.lit("v2"))])
    settings = {"signals": WAYS, "baselines": {"version": "v1"}}
    readings = monitor.evaluate(rows, task="signals", settings=settings)
    for name in ("latency", "judge"):
        gaps = (new[name] - old[name]).drop_nulls()
        [row] = readings.filter(metric=f"{name}_mean_difference").to_dicts()
        assert (row["value"], row["reason"]) == (pytest.approx(gaps.mean()), "paired")
        assert row["upper"] - row["lower"] == pytest.approx(
            np.ptp(stats.ttest_1samp(gaps, 0).confidence_interval()), rel=0.15
        )
    gate = monitor.compare(rows, baseline="v1", task="signals", settings={"signals": WAYS})
    assert f"paired on {len(gaps)} ids" in str(gate)


def test_the_docs_question_is_one_command(monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "signals")
    flags = (
        "compare",
        "predictions.jsonl",
        "--task=signals",
        "--field=version=prompt",
        "--baseline=v1",
        "--set",
    )
    ways = re.search(r"--set '(signals=.*)'", (ROOT / "docs" / "metrics.md").read_text("utf-8"))[1]
    out = succeeds(*flags, ways).out
    assert re.search(r"judge_mean .* better\n(.*\n)*.*cost_mean .* worse", out)
    assert run(*flags, ways, "--metric=cost_mean").status == 1
    assert "no column 'jugde'. Did you mean 'judge'?" in refusal(
        *flags, "signals={jugde: higher, cost: lower}"
    )


def test_a_rise_in_any_signal_is_checked_and_explained():
    rows = responses(3000).with_columns(region=pl.col("id") % 3)
    slow = (pl.col("region") == 1) & (pl.col("id") >= 1500)
    rows = rows.with_columns(pl.when(slow).then(pl.col("latency") * 3).otherwise("latency"))
    checks = [
        {"name": "slow", "metric": "latency_p95", "max": 4},
        {"name": "moved", "metric": "latency_psi", "max": 0.05},
    ]
    reference = {"from": rows["ts"][0], "to": rows["ts"][1500]}
    given = {"task": "signals", "settings": {"signals": WAYS, "checks": checks, "reference": reference}}
    verdicts = monitor.evaluate(rows, split=1500, **given).filter(metric="check_failing")
    assert [verdicts.filter(pl.col("class") == name)["value"].to_list() for name in ("slow", "moved")] == [
        [0, 1]
    ] * 2
    for metric, way in (("latency_mean", "features"), ("latency_p95", "segments")):
        named = ["region" if way == "segments" else {"field": "region", "kind": "category"}]
        causes = monitor.explain(rows, metric=metric, since=rows["ts"][1500], **given, **{way: named})
        assert causes["dimension", "segment"].row(0) == ("region", "1")


@pytest.mark.slow
def test_sent_events_give_gauges_that_prometheus_accepts(embedded, tmp_path):
    (rows := responses()).write_ndjson(path := tmp_path / "responses.jsonl")
    model = {"task": "signals", "signals": WAYS, "predictions": embedded.topic(), "windows": ["1d"]}
    daemon = Bench(tmp_path, kafka=embedded.settings, clock="events", models={"m": model}).start()
    succeeds("send", path, "--config", daemon.config_file)
    try:
        whole = {"view": "recent", "segment": "all"}
        assert daemon.catch_up().gauge("model_tokens_summed", **whole) == rows["tokens"].sum()
        assert daemon.gauge("model_judge_mean", **whole) == pytest.approx(rows["judge"].mean())
        assert daemon.report().rejections == {}
    finally:
        daemon.close()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"signals": ["a", "b"]}, "say which way is better"),
        ({"signals": {"a": "up"}}, "'higher' or 'lower'"),
        ({"signals": {"Latency (ms)": "lower"}}, "cannot name a gauge"),
        ({"signals": {"weight": "lower"}}, "'weight' is taken"),
        ({"predictions": "a", "labels": "b"}, "has no labels"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, said):
    with pytest.raises(InputError, match=said):
        model_config({"task": "signals", **settings})


def test_only_other_names_need_a_rebuild():
    before, turned, more = (
        model_config({"task": "signals", "signals": each}).fingerprint()
        for each in ({"a": "higher", "b": None}, {"b": "lower", "a": None}, {"a": "higher", "c": None})
    )
    assert (len(needing_rebuild(before, turned)), len(needing_rebuild(before, more))) == (0, 1)


def test_a_signal_that_few_events_have_drifts_only_beyond_their_chance():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"id": range(12_000), "score": rng.random(12_000)}).with_columns(ts=pl.col("id") * 86)
    is_broken = pl.col("ts") >= 10 * 86_400
    score = pl.when(is_broken).then(pl.col("score") / 3).otherwise("score")
    rows = rows.with_columns(score=pl.when(pl.col("id") % 20 == 0).then(score), latency=1)
    settings = {"signals": {"score": "higher", "latency": "lower"}, "windows": ["1d"]}
    readings = monitor.replay(rows, task="signals", settings=settings, step="1d")
    failing = readings.filter(pl.col("class") == "prediction_drift", metric="check_failing", value=1)
    assert failing["at"].dt.day().min() == 12  # the end of the first broken day


def test_the_report_tells_each_signals_change_once_and_at_its_own_date():
    rng = np.random.default_rng(0)
    day = np.arange(30).repeat(300)
    rows = pl.DataFrame(
        {
            "ts": day * 86_400 + 1,
            "judge": rng.normal(4 - (day >= 20), 1),
            "latency": rng.normal(900 + 300 * (day >= 10), 100),
        }
    )
    report = monitor.report(
        rows, task="signals", settings={"signals": {"judge": "higher", "latency": "lower"}}
    )
    [(claim, support)] = [
        each for each in report.findings["claim", "support"].rows() if "latency" in str(each)
    ]
    assert re.fullmatch(r"latency_mean rose .* around 1970-01-11\.", claim)
    assert "again" not in support
    assert not any(title.startswith("Mean of") for title in report.charts)
