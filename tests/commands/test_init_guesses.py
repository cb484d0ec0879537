"""Samples on which a careless guess gives a wrong number."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

from monitor.base.settings import DAY
from monitor.offline.options import choose
from tests.commands.cli import refusal, succeeds

ROWS, START = 120, 1_770_000_000
RNG = np.random.default_rng(0)
CHANCE = RNG.random(ROWS)
TRUTH = (RNG.random(ROWS) < CHANCE).astype(int)
DECISION = (CHANCE >= 0.5).astype(int)
CHANCES = RNG.dirichlet([1, 1, 1], ROWS)
CLASS = np.array([RNG.choice(3, p=each) for each in CHANCES])
TAG_SCORES = RNG.random((ROWS, 3))
TAGS = (RNG.random((ROWS, 3)) < TAG_SCORES).astype(int)
AUC = metrics.roc_auc_score(TRUTH, CHANCE)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Run:
    """`init`, and then `evaluate` with what it wrote."""

    def __init__(self, *files, flags=()):
        self.said = succeeds("init", *files, *flags).err
        self.model = choose("monitor.yaml", None, None).settings
        self.warned = succeeds("evaluate", *files, "--config", "monitor.yaml", "-o", "out.jsonl").err
        rows = pl.read_ndjson("out.jsonl", infer_schema_length=None).filter(dimension="all", view="settled")
        self.values = dict(rows["metric", "value"].rows())

    def line(self, key):
        lines = Path("monitor.yaml").read_text().splitlines()
        return next(each for each in lines if each.strip().startswith(f"{key}:"))


def saved(name="a.csv", **columns):
    frame = pd.DataFrame({key: list(cells) if np.ndim(cells) else cells for key, cells in columns.items()})
    frame.insert(0, "id", [f"r{row}" for row in range(len(frame))])
    frame["ts"] = columns.get("ts", START + 600 * frame.index)
    match Path(name).suffix:
        case ".csv":
            frame.to_csv(name, index=False)
        case ".jsonl":
            frame.to_json(name, orient="records", lines=True)
        case _:
            frame.to_parquet(name)
    return name


def sound(name="a.csv", flags=(), **columns):
    run = Run(saved(name, **columns), flags=flags)
    assert "warning" not in run.said + run.warned
    return run


@pytest.mark.parametrize("index_name", [None, "Unnamed: 0", "index"])
def test_two_series_are_joined_on_their_index(index_name):
    pd.Series([2.5, 3.5, 9.5], pd.Index([7, 3, 5], name=index_name), name="y_pred").to_csv("p.csv")
    pd.Series([4.0, 2.0], pd.Index([3, 7], name=index_name), name="y_true").to_csv("y.csv")
    run = Run("p.csv", "y.csv")
    assert (run.values["labelled"], run.values["mae"]) == (2, 0.5)
    assert "CHECK" in run.line("id")


def test_the_labels_own_id_does_not_join():
    pd.DataFrame({"id": range(ROWS), "ts": START, "score": CHANCE}).to_csv("p.csv", index=False)
    labels = pd.DataFrame({"prediction_id": range(ROWS), "label": TRUTH})[::-1]
    labels.assign(id=range(ROWS)).to_csv("y.csv", index=False)
    assert Run("p.csv", "y.csv").values["roc_auc"] == pytest.approx(AUC, abs=1e-3)


def test_a_true_id_is_better_than_the_index():
    rows = pd.DataFrame({"txn": [f"t{row}" for row in range(ROWS)], "ts": START + np.arange(ROWS)})
    rows.assign(score=CHANCE).to_csv("p.csv")
    rows.assign(label=TRUTH)[::-1].reset_index(drop=True).to_csv("y.csv")
    assert Run("p.csv", "y.csv").values["roc_auc"] == pytest.approx(AUC, abs=1e-3)


@pytest.mark.parametrize("name", ["prediction", "score", "model_out"])
@pytest.mark.parametrize("count", [2, 5, 18])
def test_whole_actuals_with_fractional_predictions_are_amounts(name, count):
    actual = 2 + np.arange(ROWS) % count
    run = Run(saved(actual=actual, **{name: actual + 0.5 * (np.arange(ROWS) % 4 == 0)}))
    if count > 2 or name != "score":
        assert run.values["mae"] == 0.125
    else:
        assert "CHECK" in run.line("threshold")


def test_whole_numbers_on_both_sides_are_doubtful():
    run = sound(label=CLASS, prediction=CHANCES.argmax(axis=1), price=CHANCE * 2)
    assert (run.model.task.name, "CHECK" in run.line("task")) == ("multiclass", True)


@pytest.mark.parametrize(("low", "high"), [(2, 5), (-9, -3), (60, 99), (-3, 3), (300, 850), (0, 0.1)])
def test_a_threshold_lies_among_the_scores(low, high):
    scores = low + (high - low) * CHANCE
    run = sound(score=scores, label=TRUTH)
    assert scores.min() < run.model.task.threshold < scores.max()
    assert "CHECK" in run.line("threshold")


@pytest.mark.parametrize(
    ("found", "true", "box_format"),
    [([300, 300, 340, 340], [345, 300, 385, 340], "xyxy"), ([300, 300, 40, 40], [345, 300, 40, 40], "xywh")],
)
@pytest.mark.parametrize("key", ["box", "bbox"])
def test_boxes_that_do_not_touch(found, true, box_format, key):
    run = sound(
        "a.jsonl",
        prediction=[[{key: found, "class": "a", "score": 0.9}]],
        label=[[{key: true, "class": "a"}]],
    )
    assert (run.model.task.box_format, run.values["map"]) == (box_format, 0)
    assert "of 2 boxes" in run.line("box_format")


def test_slow_and_scarce_labels():
    made = START + np.arange(40 * 200) * 86400 // 40
    rng = np.random.default_rng(0)
    known = made + rng.integers(86400, 90 * 86400, len(made))
    chance = rng.random(len(made))
    run = sound(ts=made, label_ts=known, score=chance, label=rng.random(len(made)) < chance)
    assert run.model.label_wait == 100 * DAY
    assert 40 * run.model.longest.size / DAY >= 1000


@pytest.mark.parametrize("score", [0.9, ["high", "low"] * (ROWS // 2), 100 * np.maximum(CHANCE, 1 - CHANCE)])
def test_a_column_that_is_left_out_is_turned_off(score):
    run = sound(score=score, prediction=DECISION, label=TRUTH, label_ts="never")
    assert (run.model.fields["score"], run.model.fields["label_ts"]) == (None, None)
    assert "CHECK" in run.line("score")
    assert (run.values["accuracy"], run.values.get("roc_auc")) == (np.mean(DECISION == TRUTH), None)


def test_a_flag_turns_a_field_off():
    run = sound(flags=["--field", "score=null"], score=CHANCE, prediction=DECISION, label=TRUTH)
    assert run.values.get("roc_auc") is None


def test_the_exact_name_wins_and_a_rival_is_named():
    run = sound(
        old_score=1 - CHANCE, score=100 * CHANCE, label_source=DECISION, old_label=DECISION, label=TRUTH
    )
    assert (run.model.fields["score"], run.model.fields["label"]) == ("score", "label")
    assert "CHECK" in run.line("score")
    assert "old_score" in run.line("score")


def test_no_constant_is_chosen():
    constants = {"score_cut": 0.5, "target": 1, "user_id": "u", "model_version": 3, "saved_at": "2027-01-01"}
    run = sound(**constants, prob=CHANCE, outcome=TRUTH)
    assert run.model.fields == {"id": "id", "ts": "ts", "score": "prob", "label": "outcome"}
    assert "'model_version' has one value so far" in Path("monitor.yaml").read_text()


def test_a_label_that_is_constant_so_far_is_asked_about_and_no_column_of_chance_taken():
    assert "--field label=label" in refusal("init", saved(score=CHANCE, label=0, mobile=TAGS[:, 0]))


def test_a_constant_time_is_not_taken():
    run = sound(ts=START, score=CHANCE, label=TRUTH)
    assert (run.model.fields["ts"], run.model.label_wait) == (None, None)
    assert "--field ts=ts" in Path("monitor.yaml").read_text()


def test_a_list_of_positives_may_say_so_in_every_row():
    hourly = START + 3600 * np.arange(ROWS)
    run = Run(saved("p.csv", score=CHANCE, ts=hourly), saved("y.csv", fraud=[1] * 30, ts=hourly[:30]))
    assert (run.model.fields["label"], run.model.default_label) == ("fraud", 0)


def test_a_broken_model_is_read_once_its_score_is_named_and_its_warning_shown():
    assert "--field score=score" in refusal("init", saved(score=0.3, label=TRUTH))
    run = Run("a.csv", flags=["--field", "score=score"])
    assert "warning: The model's output is constant" in run.said


def test_classes_that_are_spelt_differently_are_shown():
    names = np.array(["ok", "fraud"])
    run = Run(saved(prediction=DECISION, label=names[TRUTH]), flags=["--set", "positive=fraud"])
    assert "warning: Classes are spelt" in run.said


def test_a_score_stands_in_for_a_decision_that_is_spelt_differently():
    run = sound(score=CHANCE, prediction=DECISION, label=np.array(["ok", "fraud"])[TRUTH])
    assert run.values["recall"] == pytest.approx(metrics.recall_score(TRUTH, DECISION))


@pytest.mark.parametrize("name", ["score", "confidence"])
@pytest.mark.parametrize("classes", [[0, 1], ["ok", "fraud"]])
def test_a_confidence(name, classes):
    classes = np.array(classes)
    run = sound(prediction=classes[DECISION], label=classes[TRUTH], **{name: np.maximum(CHANCE, 1 - CHANCE)})
    assert run.values["log_loss"] == pytest.approx(metrics.log_loss(TRUTH, CHANCE))


def test_a_pipelines_label_is_its_prediction():
    made = saved("p.csv", label=DECISION, score=np.maximum(CHANCE, 1 - CHANCE))
    run = Run(made, saved("y.csv", label=TRUTH))
    assert run.values["log_loss"] == pytest.approx(metrics.log_loss(TRUTH, CHANCE))


def test_high_probabilities_are_no_confidence():
    run = sound(score=0.5 + CHANCE / 2, prediction=DECISION, label=TRUTH)
    assert run.values["roc_auc"] == pytest.approx(AUC, abs=2e-3)


@pytest.mark.parametrize(("scores", "bits"), [(98 + CHANCE / 10, 52), (CHANCE, 10), (CHANCE.round(1), 10)])
def test_bits_are_kept_where_rounding_would_tie_scores(scores, bits):
    run = sound(score=scores, label=TRUTH)
    assert run.model.task.score_bits == bits
    assert run.values["roc_auc"] == pytest.approx(metrics.roc_auc_score(TRUTH, scores), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "ratings", "scale", "mean"),
    [
        ("thumbs", [1, 1, 0, 1], (0, 1), 0.75),
        ("reaction", ["up", "up", "down", "up"], (0, 1), 0.75),
        ("helpful", [True, True, False, True], (0, 1), 0.75),
        ("vote", [1, 1, -1, 1], (-1, 1), 0.5),
        ("stars", [1, 5, 4, 4], (1, 5), 3.5),
        ("rating", [1, 7, 4, 4], (1, 7), 4),
        ("rating", [0, 10, 9, 9], (0, 10), 7),
        ("csat", [0, 100, 80, 60], (0, 100), 60),
    ],
)
def test_a_ratings_scale(name, ratings, scale, mean):
    run = sound(**{name: ratings * 30})
    assert (run.model.task.scale, run.values["mean_rating"]) == (scale, mean)
    assert "CHECK" not in run.line("scale")
    assert ("metric: nps" in Path("monitor.yaml").read_text()) == (scale == (0, 10))


@pytest.mark.parametrize("file", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("as_spark", [False, True])
def test_the_second_of_two_probabilities(file, as_spark):
    pairs = np.c_[1 - CHANCE, CHANCE]
    cells = [{"type": 1, "values": each} for each in pairs.tolist()] if as_spark else pairs
    if as_spark and file == "a.csv":
        cells = [f"DenseVector({each})" for each in pairs.tolist()]
    run = sound(file, discount=CHANCE[::-1], proba=cells, label=TRUTH)
    assert run.values["brier"] == pytest.approx(metrics.brier_score_loss(TRUTH, CHANCE))


@pytest.mark.parametrize("file", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize(("name", "scored"), [("prediction", False), ("prediction", True), ("probs", True)])
def test_multi_hot_lists(file, width, name, scored):
    scores, true = TAG_SCORES[:, :width], TAGS[:, :width]
    run = sound(file, label=true, **{name: scores if scored else (scores >= 0.5).astype(float)})
    assert run.values["hamming_loss"] == pytest.approx(metrics.hamming_loss(true, scores >= 0.5))


@pytest.mark.parametrize("label", [CLASS, np.eye(3, dtype=int)[CLASS]])
def test_a_list_of_probabilities_by_place(label):
    run = sound(prediction=CHANCES, label=label)
    assert run.values["log_loss"] == pytest.approx(metrics.log_loss(CLASS, CHANCES))


@pytest.mark.parametrize("file", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("chances", [CHANCES, np.c_[1 - CHANCE, CHANCE]])
def test_a_text_classifiers_list(file, chances):
    names, true = np.array(["fear", "joy", "love"]), CLASS % chances.shape[1]
    cells = [
        [{"label": str(names[at]), "score": each} for at, each in enumerate(row)] for row in chances.tolist()
    ]
    run = sound(file, output=cells, label=names[true])
    assert run.values["accuracy"] == pytest.approx(metrics.accuracy_score(true, chances.argmax(axis=1)))


def test_lists_as_numpy_prints_them():
    run = sound(
        prediction=["['a' 'b' 'c']", "['d' 'e' 'f']"],
        label=["['a' 'c']", "['e']"],
        flags=["--set", "default_label=null"],
    )
    assert run.values["mrr"] == 0.75


def test_totals_are_named_once():
    Path(saved(score=CHANCE, label=TRUTH)).write_text(Path("a.csv").read_text() + "Total,60,60,\n")
    assert succeeds("init", "a.csv").err.count("totals") == 1
