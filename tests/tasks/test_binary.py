import numpy as np
import pytest
from pydantic import ValidationError
from sklearn import metrics as sk

from monitor.base.errors import InputError
from monitor.tasks.binary import Binary
from tests.tasks.support import agree, measure, parsed, refusal, warnings, weighing

EXACT = Binary(score_bits=52)


def generated(seed, size=500, digits=17):
    rng = np.random.default_rng(seed)
    score = rng.beta(1, 2, size).round(digits)
    return rng, score, (rng.random(size) < score**0.8).astype(int)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("digits", [1, 17], ids=["ties", "distinct"])
def test_agrees_with_scikit_learn(weighted, digits):
    rng, score, label = generated(1, digits=digits)
    weight = weighing(rng, len(label), weighted)
    by = {"sample_weight": weight.get("weight")}
    predicted = (score >= 0.4).astype(int)
    tn, fp, fn, tp = sk.confusion_matrix(label, predicted, **by).ravel()
    each = weight.get("weight", np.ones(len(label)))
    tenth = np.searchsorted(np.linspace(0, 1, 11)[1:-1], score)
    task = Binary(score_bits=52, threshold=0.4, beta=2, costs={"fn": 7, "fp": 2})
    expected = {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "cost": 7 * fn + 2 * fp,
        "accuracy": sk.accuracy_score(label, predicted, **by),
        "precision": sk.precision_score(label, predicted, **by),
        "recall": sk.recall_score(label, predicted, **by),
        "specificity": sk.recall_score(label, predicted, pos_label=0, **by),
        "f1": sk.f1_score(label, predicted, **by),
        "fbeta": sk.fbeta_score(label, predicted, beta=2, **by),
        "balanced_accuracy": sk.balanced_accuracy_score(label, predicted, **by),
        "mcc": sk.matthews_corrcoef(label, predicted, **by),
        "roc_auc": sk.roc_auc_score(label, score, **by),
        "roc_auc_error": 0,
        "average_precision": sk.average_precision_score(label, score, **by),
        "log_loss": sk.log_loss(label, score, **by),
        "brier": sk.brier_score_loss(label, score, **by),
        "calibration_error": np.abs(np.bincount(tenth, each * (score - label))).sum() / each.sum(),
        "best_threshold": min(
            sorted(score, reverse=True),
            key=lambda cut: each @ np.where(label, 7 * (score < cut), 2 * (score >= cut)),
        ),
    }
    assert measure(task, score=score, label=label, **weight) == pytest.approx(expected, rel=1e-8)


def test_best_threshold_without_costs_has_the_highest_f_score():
    _, score, label = generated(2)
    precision, recall, cuts = sk.precision_recall_curve(label, score)
    best = cuts[np.nanargmax((precision * recall / (precision + recall + 1e-300))[:-1])]
    assert measure(EXACT, score=score, label=label)["best_threshold"] == best


@pytest.mark.parametrize("bits", [1, 4, 10])
def test_roc_auc_error_bounds_what_rounding_costs(bits):
    _, score, label = generated(3)
    found = measure(Binary(score_bits=bits), score=score, label=label)
    assert abs(found["roc_auc"] - sk.roc_auc_score(label, score)) <= found["roc_auc_error"] + 1e-15
    assert found["roc_auc_error"] < 2.0**-bits
    assert found["accuracy"] == sk.accuracy_score(label, score >= 0.5)


def test_scores_that_are_not_probabilities():
    _, score, label = generated(4)
    margin = 40 * score - 15
    found = measure(Binary(probabilities=False, threshold=0, score_bits=52), score=margin, label=label)
    expected = {"roc_auc": sk.roc_auc_score(label, margin), "f1": sk.f1_score(label, margin >= 0)}
    agree(found, expected | {"log_loss": None, "brier": None})


@pytest.mark.parametrize(
    ("settings", "columns", "expected"),
    [
        pytest.param(
            {"costs": {"fn": 100, "fp": 5}},
            {"label": [1, 1, 1] + [0] * 97, "prediction": [1, 1, 0] + [0] * 97},
            {"accuracy": 0.99, "precision": 1, "recall": 2 / 3, "cost": 100, "roc_auc": None},
            id="accuracy hides misses",
        ),
        pytest.param(
            {"score_bits": 52},
            {"label": np.arange(10_000) == 9, "score": np.linspace(1, 0, 10_000)},
            {"roc_auc": 0.999099910, "average_precision": 0.1},
            id="one rare positive",
        ),
        pytest.param(
            {},
            {"label": [0, 0, 0], "score": [0.2, 0.6, 0.4]},
            {"roc_auc": None, "average_precision": None, "accuracy": 2 / 3},
            id="one class",
        ),
        pytest.param(
            {},
            {"label": [0, 0, 0], "prediction": [0, 0, 0]},
            {"tn": 3, "precision": None, "recall": None, "f1": None},
            id="nothing positive",
        ),
        pytest.param(
            {},
            {"label": [0, 0, 1, 1], "score": [0.011, 0.012, 0.013, 0.014]},
            {"roc_auc": 1},
            id="tiny scores",
        ),
        pytest.param(
            {"positive": "fraud"},
            {"label": ["fraud", "ok", "fraud", "ok"], "score": [0.9, 0.6, 0.4, 0.1]},
            {"roc_auc": 0.75, "average_precision": 0.833333},
            id="text labels",
        ),
        pytest.param(
            {},
            {"label": ["true", False, "TRUE", "yes"], "prediction": [1, 0, 0, 1]},
            {"precision": 1, "recall": 2 / 3, "f1": 0.8},
            id="mixed spellings",
        ),
        pytest.param({}, {"label": [1, 1], "score": [0.8, 0.5]}, {"log_loss": 0.458145}, id="log loss"),
        pytest.param(
            {},
            {"label": [1, 0, 1], "score": [0.1, None, 0.5], "prediction": [1, 0, None]},
            {"accuracy": 1, "brier": (0.81 + 0.25) / 2},
            id="a prediction wins over the threshold",
        ),
        pytest.param(
            {"positive": "0"},
            {"label": [0, "no", 1], "prediction": [0, 1, 1]},
            {"tp": 1, "fn": 1, "tn": 1},
            id="zero as the positive class",
        ),
    ],
)
def test_small_cases(settings, columns, expected):
    agree(measure(Binary(**settings), **columns), expected, abs=1e-6)


def test_refusals():
    assert "positive" in refusal(EXACT.label, "fraud")
    assert "'fraud' or 'ok'" in refusal(Binary(positive="fraud", negative="ok").label, "unsure")
    assert "probabilities: false" in refusal(EXACT.outputs["score"], 1.5)


@pytest.mark.parametrize(
    "settings", [{"negative": "a"}, {"positive": "a", "negative": "a"}, {"threshold": 2}]
)
def test_settings_that_cannot_work(settings):
    with pytest.raises(ValidationError):
        Binary(**settings)


def test_a_positive_class_that_no_label_has():
    Binary(positive="fraud").review_labels(["ok"])
    with pytest.raises(InputError, match="Did you mean 'Fraud'"):
        Binary(positive="fraud").review_labels(["Fraud", "ok"])


def test_warns_of_inverted_scores():
    _, score, label = generated(5)
    assert not warnings(EXACT, parsed(EXACT, score=score, label=label))
    assert warnings(EXACT, parsed(EXACT, score=1 - score, label=label))
