import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from sklearn import metrics as sk

from monitor.base import values
from monitor.tasks.multiclass import Multiclass
from tests.tasks.support import agree, measure, refusal, weighing

CLASSES = ["a", "b", "c", "d"]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_agrees_with_scikit_learn(weighted, sparse):
    rng = np.random.default_rng(1)
    scores = rng.dirichlet([2, 1, 1, 0.5], 400)
    label = np.array([rng.choice(CLASSES, p=each) for each in scores])
    if sparse:
        scores[scores < 0.1] = 0
        scores /= scores.sum(axis=1, keepdims=True)
    weight = weighing(rng, len(label), weighted)
    by = {"sample_weight": weight.get("weight")}
    predicted, hot = np.array(CLASSES)[scores.argmax(axis=1)], label[:, None] == CLASSES
    matrix = sk.confusion_matrix(label, predicted, **by)
    expected = {
        "accuracy": sk.accuracy_score(label, predicted, **by),
        "balanced_accuracy": sk.balanced_accuracy_score(label, predicted, **by),
        "mcc": sk.matthews_corrcoef(label, predicted, **by),
        "log_loss": sk.log_loss(label, scores, **by),
        "brier": sk.brier_score_loss(label, scores, **by),
        "roc_auc_macro": sk.roc_auc_score(hot, scores, **by),
        "average_precision_macro": sk.average_precision_score(hot, scores, **by),
        "cost": 5 * matrix[0, 1] + matrix[2, 0],
    }
    by_class = {
        "roc_auc": sk.roc_auc_score(hot, scores, average=None, **by),
        "average_precision": sk.average_precision_score(hot, scores, average=None, **by),
    }
    for name, score in {
        "precision": sk.precision_score,
        "recall": sk.recall_score,
        "f1": sk.f1_score,
    }.items():
        by_class[name] = score(label, predicted, average=None, **by)
        for average in ("macro", "micro", "weighted"):
            expected[f"{name}_{average}"] = score(label, predicted, average=average, **by)
    for name, found in by_class.items():
        expected |= {(f"class_{name}", each): value for each, value in zip(CLASSES, found, strict=True)}
    expected |= {("confusion", CLASSES[i], CLASSES[j]): matrix[i, j] for i, j in np.argwhere(matrix)}
    task = Multiclass(score_bits=52, costs={"a": {"b": 5}, "c": {"a": 1}})
    maps = [{name: each for name, each in zip(CLASSES, row, strict=True) if each} for row in scores.tolist()]
    assert measure(task, scores=maps, label=label, **weight) == pytest.approx(expected, rel=1e-8)


def test_a_class_only_predicted():
    found = measure(Multiclass(), label=list("aabb"), prediction=list("acbb"))
    expected = {"precision_macro": 2 / 3, "recall_macro": 0.5, "f1_macro": 5 / 9, ("class_recall", "c"): None}
    agree(found, expected | {"log_loss": None, "roc_auc_macro": None})


def test_a_class_never_predicted():
    found = measure(Multiclass(), label=list("abc"), prediction=list("abb"))
    agree(
        found,
        {"precision_macro": 0.5, "recall_macro": 2 / 3, "f1_macro": 5 / 9, ("class_precision", "c"): None},
    )


def test_equal_scores_go_to_the_first_class():
    tied = {"scores": [{"b": 0.5, "a": 0.5}], "label": ["a"]}
    assert measure(Multiclass(), **tied)["accuracy"] == 1
    assert measure(Multiclass(classes=["b", "a"]), **tied)["accuracy"] == 0


def test_every_form_of_scores_and_labels():
    found = measure(
        Multiclass(classes=[1, 2]),
        scores=[[0.8, 0.2], '{"2": 0.6, "1": 0.4}', "[0.3, 0.7]", None, [0.5, 0.5]],
        prediction=[None, None, 1, "2.0", None],
        label=[1.0, {"1": 0, "2": 1}, [1, 0], "[0, 1]", '{"1": true}'],
    )
    agree(found, {"accuracy": 1, "log_loss": -np.log([0.8, 0.6, 0.3, 0.5]).mean()})


@pytest.mark.parametrize(
    ("scores", "why"),
    [
        ([0.5], "1 values for 2 classes"),
        ({"a": 1.5}, "not from 0 to 1"),
        ({"z": 1}, "not one of `classes`"),
        ({"a": "high"}, "not a finite number"),
        ({}, "no score"),
        ({"a": 0.5, " a": 0.5}, "a class twice"),
        ([0.5, None], "not a finite number"),
        (0.5, "neither a map"),
    ],
)
def test_refused_scores(scores, why):
    assert why in refusal(Multiclass(classes=["a", "b"]).outputs["scores"], scores)


@pytest.mark.parametrize("label", ["z", [1, 1], [0, 0], [0.5, 0.5], {"a": 1, "b": "maybe"}])
def test_refused_labels(label):
    assert "one of the classes" in refusal(Multiclass(classes=["a", "b"]).label, label)


def test_costs_name_known_classes():
    with pytest.raises(ValidationError, match="Did you mean 'cat'"):
        Multiclass(classes=["cat", "dog"], costs={"cats": {"dog": 1}})


@pytest.mark.parametrize("classes", [None, ["[0, 1]", "[1, 2]"]])
def test_a_class_may_look_like_a_list(classes):
    found = measure(Multiclass(classes=classes), label=["[0, 1]"], prediction=["[1, 2]"])
    assert found["confusion", "[0, 1]", "[1, 2]"] == 1


@pytest.mark.parametrize("rows", [slice(None), slice(2, 5), slice(0)])
def test_typed_lists_are_read_like_any_others(rows):
    given = [
        [0.25, 0.75],
        [0.0, 1.0],
        None,
        [],
        [0.5],
        [0.5, None],
        [np.nan, 0.5],
        [1.5, 0.0],
        [0.1, 0.2, 0.7],
    ]
    expected = [[{"class": "b", "score": b}, {"class": "a", "score": a}] for b, a in given[:2]] + [None] * 7
    rule = Multiclass(classes=["b", "a"]).outputs["scores"]
    typed, other = (rule.parse(raw[rows]) for raw in (pl.Series(given), values.series(given)))
    assert typed.to_list() == other.to_list() == expected[rows]
    assert typed.dtype == other.dtype


def test_scores_in_columns_are_read_like_maps():
    columns = pl.DataFrame({"b": ["0.25", "", "x", None, "2"], "a": [0.75, 1, 0, None, 0]}).to_struct()
    expected = [[{"class": "a", "score": 0.75}, {"class": "b", "score": 0.25}], [{"class": "a", "score": 1}]]
    for raw in (columns, values.series(columns.to_list())):
        assert Multiclass().outputs["scores"].parse(raw).to_list() == [*expected, None, None, None]
