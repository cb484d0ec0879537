import numpy as np
import pytest
from sklearn import metrics as sk

from monitor.tasks.multilabel import Multilabel
from tests.tasks import generated
from tests.tasks.generated import CLASSES
from tests.tasks.support import agree, measure, refusal, weighing


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("least", [0, 0.3], ids=["every score", "only the high scores"])
def test_agrees_with_scikit_learn(weighted, least):
    rng = np.random.default_rng(1)
    columns, weight = generated.multilabel(rng, 300), weighing(rng, 300, weighted)
    maps = [{name: each for name, each in row.items() if each > least} for row in columns["scores"]]
    scores = np.array([[row.get(name, 0) for name in CLASSES] for row in maps])
    label = np.array([[name in row for name in CLASSES] for row in columns["label"]])
    predicted, by = scores >= 0.4, {"sample_weight": weight.get("weight")}
    expected = {
        "map": sk.average_precision_score(label, scores, **by),
        "accuracy": sk.accuracy_score(label, predicted, **by),
        "hamming_loss": sk.hamming_loss(label, predicted, **by),
    }
    by_class = {"average_precision": sk.average_precision_score(label, scores, average=None, **by)}
    for name, score in {
        "precision": sk.precision_score,
        "recall": sk.recall_score,
        "f1": sk.f1_score,
    }.items():
        by_class[name] = score(label, predicted, average=None, **by)
        for average in ("macro", "micro"):
            expected[f"{name}_{average}"] = score(label, predicted, average=average, **by)
    for name, found in by_class.items():
        expected |= {(f"class_{name}", each): value for each, value in zip(CLASSES, found, strict=True)}
    found = measure(Multilabel(threshold=0.4, score_bits=52), scores=maps, label=columns["label"], **weight)
    assert found == pytest.approx(expected)


def test_a_prediction_wins_over_the_threshold():
    found = measure(Multilabel(), prediction=[[], None], scores=[{"a": 0.9}, {"a": 0.5}], label=[[], ["a"]])
    agree(found, {"accuracy": 1, "map": 0.5})


def test_a_class_only_predicted():
    found = measure(Multilabel(), prediction=[["a", "b", "b"]], label=[["a"]])
    agree(found, {"recall_macro": 0.5, ("class_recall", "b"): None, "precision_micro": 0.5, "map": None})


def test_no_class_anywhere():
    found = measure(Multilabel(), prediction=[[]], label=["[]"])
    agree(found, {"accuracy": 1, "hamming_loss": None, "f1_macro": None, "f1_micro": None})


def test_hamming_loss_is_over_every_class_that_is_known():
    assert measure(Multilabel(classes=CLASSES), prediction=[["a"]], label=[[]])["hamming_loss"] == 1 / 4
    assert measure(Multilabel(), scores=[{"a": 1, "b": 0}], label=[[]])["hamming_loss"] == 1 / 2


def test_a_label_may_be_a_map_of_flags():
    found = measure(Multilabel(), prediction=[["a", "c"]], label=[{"a": 1, "b": 0, "c": "true"}])
    assert found["accuracy"] == 1


@pytest.mark.parametrize(
    ("label", "why"), [("a", "not a list"), (["z"], "not one of the classes"), ({"a": 0.5}, "not a list")]
)
def test_refused_labels(label, why):
    assert why in refusal(Multilabel(classes=CLASSES).label, label)
