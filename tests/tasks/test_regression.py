import numpy as np
import pytest
from sklearn import metrics as sk

from monitor.tasks.regression import Regression
from tests.tasks.support import agree, measure, weighing

TASK = Regression()


@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_scikit_learn(weighted):
    rng = np.random.default_rng(1)
    label = rng.normal(3, 10, 500)
    prediction = label + rng.standard_t(4, 500) + 0.3
    weight = weighing(rng, len(label), weighted)
    each = weight.get("weight")
    by, miss = {"sample_weight": each}, np.abs(prediction - label)
    found = measure(TASK, prediction=prediction, label=label, **weight)
    agree(
        found,
        {
            "mae": sk.mean_absolute_error(label, prediction, **by),
            "mse": sk.mean_squared_error(label, prediction, **by),
            "rmse": sk.root_mean_squared_error(label, prediction, **by),
            "r2": sk.r2_score(label, prediction, **by),
            "mape": sk.mean_absolute_percentage_error(label, prediction, **by),
            "mape_excluded": 0,
            "smape": np.average(2 * miss / (np.abs(label) + np.abs(prediction)), weights=each),
            "wape": np.average(miss, weights=each) / np.average(np.abs(label), weights=each),
            "bias": np.average(prediction - label, weights=each),
        },
    )
    how = {"weights": each, "method": "inverted_cdf"} if weighted else {}
    agree(found, {f"abs_error_p{p}": np.percentile(miss, p, **how) for p in (50, 95)}, rel=0.01)


@pytest.mark.parametrize(
    ("label", "prediction", "expected"),
    [
        ([0, 10, 20], [3, 12, 15], {"mape": 0.225, "mape_excluded": 1}),
        ([0, 0, 10], [0, 4, 30], {"smape": 1}),
        ([0.1, 0.1, 0.1], [0.1, 0.2, 0.3], {"r2": None}),
        ([0, 0], [1, 3], {"mape": None, "wape": None, "mae": 2, "mape_excluded": 2}),
        ([1, 2], [1, 2], {"r2": 1, "rmse": 0, "abs_error_p95": 0}),
        ([1e15, 1e15 + 2, 1e15 + 4], [1e15 + 1, 1e15 + 2, 1e15 + 4], {"r2": 1 - 1 / 8}),
    ],
    ids=["zero targets", "0 against 0", "constant target", "only zeros", "perfect", "large labels"],
)
def test_small_cases(label, prediction, expected):
    agree(measure(TASK, label=label, prediction=prediction), expected)


def test_an_overflow_takes_no_other_metric_with_it():
    agree(measure(TASK, label=[1, 2], prediction=[1e200, 2]), {"mae": 5e199, "mse": None, "r2": None})
