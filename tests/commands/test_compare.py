"""The gate, and `--strict`."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import monitor as api
from tests.analysis import versions
from tests.analysis.versions import canary, shadowed
from tests.commands.cli import monitor, refusal, succeeds

VERSIONS = ("--task", "binary", "--baseline", "v1", "--candidate", "v2")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def binary(size, seed=0, **options):
    return versions.binary(np.random.default_rng(seed), size, **options)


def saved(rows, name="rows.csv"):
    rows.write_csv(name)
    return name


def gap(rows, oracle=roc_auc_score):
    return oracle(rows["label"], rows["v2"]) - oracle(rows["label"], rows["v1"])


def test_the_burden_of_proof_is_on_the_candidate():
    file = saved(shadowed("binary", rows := binary(28_000, noise=0.3)))
    worse, unsure, fine = (
        monitor("compare", file, *VERSIONS, *each) for each in (["--margin", 0.005], ["--margin", 0.01], [])
    )
    assert [each.status for each in (worse, unsure, fine)] == [1, 1, 0]
    assert "v2 fails: it is worse than v1 by more than the margin of 0.005." in worse.out
    assert f"a difference of {gap(rows):.4f} " in worse.out
    assert re.search(r"cannot tell.*\n.*About [\d,]+ more labels would likely tell", unsure.out)
    assert "v2 passes: it is worse than v1, but within the margin of 0.02." in fine.out


@pytest.mark.parametrize("candidate", [1 - pl.col("v1"), pl.col("v1")])
def test_no_candidate_passes_on_25_rows(candidate):
    file = saved(shadowed("binary", binary(25, positives=0.5).with_columns(v2=candidate)))
    assert monitor("compare", file, *VERSIONS).status == 1


def test_as_many_more_labels_as_it_asks_for_do_tell():
    rows = binary(1000)
    first = api.compare(rows, task="binary", baseline="v1", candidate="v2", margin=-gap(rows) + 0.005)
    assert (first.verdict, bool(first)) == ("undecided", False)
    for times, verdict in {
        1 + first.more_labels / 1000: "pass",
        (1 + first.more_labels / 1000) / 3: "undecided",
    }.items():
        more = pl.concat([rows] * round(times))
        assert (
            api.compare(more, task="binary", baseline="v1", candidate="v2", margin=first.margin).verdict
            == verdict
        )


def test_the_default_margin_of_an_error_is_a_tenth_of_the_baselines():
    rows = versions.regression(np.random.default_rng(0), 500)
    error, mae = pl.col("v1") - pl.col("label"), (rows["v1"] - rows["label"]).abs().mean()
    found = [
        api.compare(
            rows.with_columns(v2=pl.col("label") + times * error),
            task="regression",
            baseline="v1",
            candidate="v2",
        )
        for times in (1.09, 1.11)
    ]
    assert [(each.verdict, each.margin) for each in found] == [
        (name, pytest.approx(mae / 10)) for name in ("pass", "worse")
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        "long.csv --baseline v1",
        "- --baseline v1 --candidate v2",
        "long.csv --set baselines.version=v1",
        "scores.csv labels.csv --baseline v1 --candidate v2",
        "wide.csv --baseline v1 --candidate v2",
        "columns.csv labels.csv --baseline v1 --candidate v2",
        "v1.csv v2.csv",
        "v1.csv v2.csv --baseline v1 --candidate v2",
        "--baseline v1.csv --candidate v2.csv",
        "named/v1.csv named/v2.csv --baseline v1 --candidate v2",
        "bare/v1.csv bare/v2.csv labels.csv",
        "labels.csv --baseline bare/v1.csv --candidate bare/v2.csv",
        "idless/v1.csv idless/v2.csv",
    ],
)
def test_versions_columns_and_files_give_the_same_comparison(arguments):
    long = shadowed("binary", rows := binary(300))
    (
        saved(long, "long.csv"),
        saved(long.drop("label"), "scores.csv"),
        saved(rows.with_columns(prediction=1), "wide.csv"),
    )
    saved(rows.with_row_index("id").drop("label"), "columns.csv")
    saved(long.filter(version="v1")["id", "label"], "labels.csv")
    for place, dropped in {
        ".": ["version"],
        "named": [],
        "bare": ["version", "label"],
        "idless": ["version", "id"],
    }.items():
        Path(place).mkdir(exist_ok=True)
        for name in ("v1", "v2"):
            own = long.filter(version=name).drop(dropped)
            saved(own.reverse() if name == "v2" and "id" in own else own, f"{place}/{name}.csv")
    given = *arguments.split(" "), "--task", "binary", "--margin", 1, "-o", "out.parquet"
    outcome = succeeds("compare", *given, stdin=Path("long.csv").read_bytes())
    found = pl.read_parquet("out.parquet").filter(segment="v2")
    assert found.filter(metric="roc_auc_difference")["value", "reason"].rows() == [
        (pytest.approx(gap(rows)), "paired")
    ]
    expected = gap(rows, lambda label, score: f1_score(label, score >= 0.5))
    assert found.filter(metric="f1_difference")["value"].item() == pytest.approx(expected)
    assert "v2 passes" in outcome.out


@pytest.mark.parametrize(("task", "metric"), [("binary", "f1"), ("multiclass", "f1_macro")])
def test_two_columns_may_hold_predicted_classes(task, metric):
    rows = binary(300).with_columns(pl.col("v1", "v2") >= 0.5).cast(pl.Int8)
    found = api.compare(rows.to_pandas(), task=task, baseline="v1", candidate="v2")
    expected = gap(rows, lambda *both: f1_score(*both, average="binary" if task == "binary" else "macro"))
    assert (found.metric, found.difference, found.paired) == (metric, pytest.approx(expected), True)


def test_a_row_that_one_column_spoils_is_rejected_once_and_for_both():
    file = saved(binary(200).with_columns(pl.col("v2").cast(pl.String).shift(1, fill_value="high")))
    outcome = monitor("compare", file, *VERSIONS)
    assert "200 rows read: 1 rejected" in outcome.err
    assert "paired on 199 ids" in outcome.out


def test_only_the_segment_that_is_worse_is_listed():
    rows = binary(12_000, noise=0.1).with_columns(shop=pl.int_range(pl.len()) % 40)
    rows = rows.with_columns(v2=pl.when(pl.col("shop") == 7).then(pl.col("v2").reverse()).otherwise("v2"))
    found = api.compare(rows, task="binary", baseline="v1", candidate="v2", segments=["shop"])
    assert found.worse_segments["segment", "difference"].rows() == [
        ("v2,7", pytest.approx(gap(rows.filter(shop=7))))
    ]
    assert "v2 is clearly worse for shop = 7" in str(found)


def fallen():
    """The labels become harder on day 5, and from then half of the rows are called v2."""
    rows = pl.concat([binary(4000), binary(4000, 1, noise=2).with_columns(v1="v2")]).with_columns(v2="v1")
    rows = rows.with_columns(ts=pl.int_range(pl.len()) * 108)
    return pl.concat(
        [
            shadowed("binary", rows).filter(pl.col("id") < 4000, version="v1"),
            canary("binary", rows).filter(pl.col("id") >= 4000),
        ]
    )


def test_a_version_that_came_after_a_fall_is_compared_over_its_own_time():
    outcome = succeeds("compare", saved(fallen()), *VERSIONS, "--margin", 0.1)
    assert "both ran only from 1970-01-06 00:00 to" in outcome.err
    assert "worse" not in outcome.out.replace("no worse", "")

    evaluate = "evaluate", "rows.csv", "--task", "binary", "--set", "baselines={version: v1}"
    outcome = succeeds(*evaluate)
    assert "unpaired, worse" not in outcome.out
    assert "`monitor compare` keeps to that time" in outcome.err
    succeeds(*evaluate, "-o", "report.html")
    assert (
        "v2 shows no clear difference from the baseline, v1, from 1970-01-06"
        in Path("report.html").read_text()
    )


def test_versions_that_never_ran_together_cannot_be_told_apart_from_their_traffic():
    rows = fallen().filter((pl.col("version") == "v2") | (pl.col("id") < 4000))
    outcome = monitor("compare", saved(rows), *VERSIONS, "--margin", 1)
    assert (outcome.status, "never ran at the same time" in outcome.err) == (1, True)


def test_a_report_leads_with_the_verdict_and_users_text_stays_text():
    rows = binary(2000, noise=2).with_columns(shop=pl.lit("<b>")).rename({"v2": "<i>"})
    monitor(
        "compare", saved(rows), *VERSIONS[:4], "--candidate", "<i>", "--segment", "shop", "-o", "report.html"
    )
    page = Path("report.html").read_text().partition("<footer>")[0]
    assert re.search("<strong>(.*?)</strong>", page)[1].startswith("&lt;i&gt; fails: it is worse than v1")
    assert "&lt;i&gt; is clearly worse for shop = &lt;b&gt;" in page
    assert "<dt>roc_auc of v1</dt>" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "rows.csv --baseline v1 --candidate V2",
            "--candidate: no prediction has the version 'V2'. Did you mean 'v2'?",
        ),
        ("rows.csv --baseline v1 --candidate v1", "is the baseline"),
        ("rows.csv", "name the version to compare with"),
        ("rows.csv --baseline v1 --metric tp", "cannot be gated by 'tp'"),
        ("rows.csv --baseline v1 --margin -1", "--margin: -1 is not a number of 0 or more"),
        ("rows.csv --baseline v1 --field version=null", "no prediction has a version"),
        ("--baseline rows.csv --candidate v2", "both must be"),
        ("--baseline rows.csv --candidate gone.csv", "gone.csv: no such file"),
        ("rows.csv --baseline v1 -o rows.csv", "is also an input"),
    ],
)
def test_a_wrong_flag_is_named(arguments, message):
    saved(shadowed("binary", binary(50)))
    assert message in refusal("compare", *arguments.split(), "--task", "binary")


@pytest.mark.parametrize("command", ["evaluate", "replay"])
def test_strict_fails_a_check_that_is_never_judged_for_a_segment(command):
    rows = shadowed("binary", binary(200)).with_columns(ts=pl.col("id") * 60)
    given = (
        "--task",
        "binary",
        "--set",
        "label_wait=1m",
        "--set",
        "checks=[{metric: roc_auc, min: 0.5, dimension: version}]",
    )
    assert monitor(command, saved(rows), *given, "--strict").status == 0
    few = saved(rows.filter((pl.col("version") == "v1") | (pl.col("id") < 25)))
    lenient, strict = (monitor(command, few, *given, *each) for each in ([], ["--strict"]))
    assert (lenient.status, strict.status) == (0, 1)
    assert "fails for version = v2, since it cannot be judged: 25 labelled, and it needs 30" in strict.out


def test_checks_decide_a_gate_only_if_it_is_strict():
    given = (
        saved(shadowed("binary", binary(200))),
        *VERSIONS,
        "--margin",
        1,
        "--set",
        "checks=[{metric: recall, min: 1}]",
    )
    assert [monitor("compare", *given, *each).status for each in ([], ["--strict"])] == [0, 1]


def unfair(version):
    """That version turns down a third of the women whom the other accepts."""
    rows = binary(6000, positives=0.5).with_columns(
        v2="v1", sex=pl.Series(["F", "M"] * 3000), turn=pl.int_range(pl.len()) % 6
    )
    rows = rows.with_columns(pl.when(turn=0).then(pl.col(version) * 0.49).otherwise(version).alias(version))
    ratio = (rows.filter(sex="F")[version] >= 0.5).mean() / (rows.filter(sex="M")[version] >= 0.5).mean()
    return rows, ratio


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_at_a_gate_checks_judge_the_candidate_alone(version):
    rows, ratio = unfair(version)
    fair = {"baselines": {"sex": "M"}, "checks": [{"metric": "predicted_ratio_relative", "min": 0.8}]}
    given = {"task": "binary", "baseline": "v1", "candidate": "v2", "segments": ["sex"], "settings": fair}
    found = api.compare(rows, margin=0.2, strict=True, **given)
    assert found.verdict == {"v1": "pass", "v2": "checks"}[version]
    reason = found.readings.filter(metric="check_failing")["reason"].item()
    assert version == "v1" or reason.startswith(f"in v2, predicted_ratio_relative of '1' is {ratio:.4g},")
    assert api.compare(rows, margin=0.2, **given).passed
    fair["checks"] = [{"metric": "recall_relative", "min": 2}]
    reason = api.compare(rows, **given).readings.filter(metric="check_failing")["reason"].item()
    women, men = ((rows.filter(sex=each, label=1)["v2"] >= 0.5).mean() for each in "FM")
    assert reason == f"in v2, recall_relative is {women / men:.4g}, below 2 (3,000 labelled, unpaired)"


def test_a_shadow_does_not_narrow_the_intervals_between_groups():
    rows = unfair("v1")[0].with_columns(v2="v1")
    given = {"task": "binary", "segments": ["sex"]}
    alone = api.evaluate(rows, fields={"score": "v1"}, settings={"baselines": {"sex": "M"}}, **given)
    both = api.compare(rows, baseline="v1", candidate="v2", settings={"baselines": {"sex": "M"}}, **given)
    first, second = (
        each.filter(metric="recall_difference", dimension="sex").select("lower", "upper").row(0)
        for each in (alone, both.readings)
    )
    assert second == pytest.approx(first, abs=1e-4)


@pytest.mark.parametrize("label", [0, 1])
def test_labels_of_one_class_cannot_tell(label):
    rows = binary(9000).with_columns(label=label, v2=0.99)
    found = api.compare(rows, task="binary", baseline="v1", candidate="v2")
    assert (found.verdict, "all of one class" in found.summary) == ("undecided", True)


def test_the_verdict_names_what_a_shadow_left_unanswered():
    rows = binary(3000).with_columns(v2="v1", country=pl.Series(["BR", "DE", "FR"] * 1000))
    rows = shadowed("binary", rows).filter((pl.col("version") == "v1") | (pl.col("country") != "BR"))
    found = api.compare(rows, task="binary", baseline="v1", segments=["country"])
    assert "only 2,000 of the 3,000 labelled ids" in found.summary
    assert "no labelled predictions for country = BR." in found.summary


def test_two_columns_may_have_decimal_commas():
    (rows := binary(3000)).write_csv("rows.csv", separator=";", decimal_comma=True)
    found = api.compare("rows.csv", task="binary", baseline="v1", candidate="v2")
    assert found.difference == pytest.approx(gap(rows))


def test_a_mistyped_column_and_a_margin_in_percent_are_named():
    file = saved(binary(100))
    assert "--candidate: there is no column 'v3'" in refusal("compare", file, *VERSIONS[:-1], "v3")
    assert "5% is written 0.05" in monitor("compare", file, *VERSIONS, "--margin", 5).err
