"""Costs by a field, operating points, the table of thresholds, and labels that a decision hides."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import precision_recall_curve, roc_curve

import monitor
from tests.analysis import versions
from tests.engine.driver import Driver

COSTS = {"fn": "amount", "fp": 5}
POINTS = {"precision": 0.7, "fpr": [0.001, 0.1], "top": 0.29}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    found = versions.binary(rng, 1000).select("label", score="v1").with_row_index("id")
    return found.with_columns(
        amount=rng.lognormal(2, 1, 1000).round(2), w=rng.integers(1, 4, 1000), ts=pl.col("id")
    )


def evaluated(rows, task="binary", **settings):
    return monitor.evaluate(rows, task=task, settings=settings)


def values(readings):
    return dict(readings.filter(pl.col("class").is_null(), dimension="all")["metric", "value"].rows())


def cost_at(rows, threshold, weight=1):
    flagged = pl.col("score") >= threshold
    each = pl.when("label").then(pl.col("amount") * ~flagged).otherwise(5 * flagged)
    return rows.select((each * weight).sum()).item()


@pytest.mark.parametrize(("fields", "weight"), [({}, 1), ({"weight": "w"}, pl.col("w"))])
def test_a_cost_may_be_a_field_and_no_other_metric_moves(rows, fields, weight):
    found, plain = evaluated(rows, costs=COSTS, fields=fields), evaluated(rows, fields=fields)
    assert values(found)["cost"] == pytest.approx(cost_at(rows, 0.5, weight))
    assert values(found)["best_threshold"] == min(
        rows["score"].sort(descending=True), key=lambda at: round(cost_at(rows, at, weight), 6)
    )
    others = ~pl.col("metric").is_in(["cost", "best_threshold"])
    assert_frame_equal(found.filter(others), plain.filter(others), check_exact=True)


def test_a_missing_amount_rejects_nothing_and_the_cost_says_so(rows):
    some = rows.with_columns(amount=pl.when(pl.col("id") % 2 == 0).then("amount"))
    found = evaluated(some.with_columns(pl.col("amount").cast(pl.String).fill_null("n/a")), costs=COSTS)
    assert (values(found)["labelled"], values(found)["cost"]) == (1000, pytest.approx(cost_at(some, 0.5)))
    reasons = found.filter(pl.col("metric").is_in(["cost", "best_threshold"]))["reason"]
    assert set(reasons) == {"some rows have no number in 'amount', and cost 0"}
    assert values(evaluated(rows.with_columns(amount=pl.lit("n/a")), costs=COSTS))["cost"] is None
    with pytest.raises(
        monitor.InputError, match=r"no column 'amout'\. Did you mean 'amount'\? It is named in `costs`"
    ):
        evaluated(rows, costs={"fn": "amout", "fp": 5})


def test_a_reference_that_was_saved_without_the_amounts_has_no_cost(rows, tmp_path):
    monitor.evaluate(rows, task="binary", save_reference=tmp_path / "saved")
    found = evaluated(rows, costs=COSTS, reference=tmp_path / "saved").filter(view="reference")
    assert (values(found)["cost"], values(found)["best_threshold"]) == (None, None)


def test_a_cost_among_several_classes_may_be_a_field():
    rows = pl.DataFrame({"label": list("aabbc"), "prediction": list("bcaba"), "weight": [10, 20, 30, 40, 50]})
    assert (
        values(evaluated(rows, "multiclass", costs={"a": {"b": "weight", "c": 1}, "c": {"a": "weight"}}))[
            "cost"
        ]
        == 61
    )


def test_only_a_costs_field_shapes_the_state():
    one, same, other = (
        Driver(task="binary", label_wait="1h", **each).settings.fingerprint()
        for each in ({"costs": COSTS}, {"costs": COSTS | {"fp": 9}, "operating_points": POINTS}, {})
    )
    assert one == same != other


@pytest.mark.parametrize("digits", [2, 9])
def test_operating_points_are_scikit_learns(rows, digits):
    rows = rows.with_columns(pl.col("score").round(digits))
    found = values(evaluated(rows, operating_points=POINTS))
    precision, recall, cuts = precision_recall_curve(rows["label"], rows["score"])
    best = max(zip(recall[:-1][precision[:-1] >= 0.7], cuts[precision[:-1] >= 0.7], strict=True))
    assert (found["recall_at_precision_70"], found["threshold_at_precision_70"]) == pytest.approx(best)
    fpr, tpr, cuts = roc_curve(rows["label"], rows["score"], drop_intermediate=False)
    for name, limit in {"fpr_0_1": 0.001, "fpr_10": 0.1}.items():
        best = tpr[fpr <= limit].argmax()
        assert (found[f"recall_at_{name}"], found[f"threshold_at_{name}"]) == pytest.approx(
            (tpr[best], cuts[best])
        )
    top = rows.filter(pl.col("score").rank("max", descending=True) <= 290)
    expected = top["label"].sum() / rows["label"].sum(), top["score"].min()
    assert (found["recall_at_top_29"], found["threshold_at_top_29"]) == pytest.approx(expected)


def test_a_precision_that_no_threshold_reaches_has_no_recall_and_no_threshold():
    rows = pl.DataFrame({"score": [0.9, 0.8, 0.1], "label": [0, 1, 0]})
    found = values(evaluated(rows, operating_points={"precision": 0.9}))
    assert (found["recall_at_precision_90"], found["threshold_at_precision_90"]) == (0, None)


def test_live_they_are_the_same_and_can_be_checked(rows):
    settings = {"costs": COSTS, "operating_points": POINTS, "label_wait": "1m", "score_bits": 10}
    driver = Driver(task="binary", checks={"metric": "recall_at_top_29", "min": 0.99}, **settings)
    driver.send(*rows.drop("label").to_dicts())
    driver.restart()
    driver.send(*rows["id", "ts", "label"].to_dicts())
    live = driver.read(1000).filter(view="arrived", window="1d")
    assert values(live).items() >= values(evaluated(rows, **settings)).items()
    assert live.filter(**{"class": "recall_at_top_29_min"})["value"].item() == 1


def test_the_table_of_thresholds(rows, tmp_path):
    rows, file = rows.with_columns(pl.col("score").round(2)), tmp_path / "thresholds.csv"
    monitor.evaluate(rows, task="binary", segments=["w"], settings={"costs": COSTS}, thresholds=file)
    table = pl.read_csv(file, schema_overrides={"segment": pl.String})
    assert table["segment"].unique(maintain_order=True).to_list() == ["all", "1", "2", "3"]
    own, whole = table.filter(segment="2"), table.filter(segment="all")
    fpr, tpr, cuts = roc_curve(*rows.filter(w=2)["label", "score"], drop_intermediate=False)
    assert own["threshold", "fpr", "recall"].to_numpy() == pytest.approx(
        np.stack([cuts, fpr, tpr], axis=1)[1:]
    )
    assert whole["cost"].to_list() == pytest.approx([cost_at(rows, at) for at in whole["threshold"]])
    assert whole["precision"].reverse().to_numpy() == pytest.approx(
        precision_recall_curve(*rows["label", "score"])[0][:-1]
    )


def test_the_worked_example_of_hidden_labels_gives_the_truth():
    page = (Path(__file__).parents[2] / "docs" / "decisions.md").read_text("utf-8")
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], example := {})
    truth = (example["blocked"] & example["fraud"]).sum() / example["fraud"].sum()
    naive, weighted = (
        example[name].filter(metric="recall").row(0, named=True) for name in ("naive", "weighted")
    )
    assert naive["upper"] < truth / 2
    assert weighted["lower"] < truth < weighted["upper"]
    assert all(
        f"{each:.2f}" in page for each in (truth, naive["value"], weighted["value"], weighted["lower"])
    )
