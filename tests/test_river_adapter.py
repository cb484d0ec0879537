import doctest
import math
from pathlib import Path

import numpy as np
import pytest
from river import cluster, datasets, evaluate, linear_model, metrics, naive_bayes, preprocessing, utils
from sklearn import metrics as sk

from monitor import InputError, RiverMetric


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def progressive(rows, model, predict):
    """The labels, and what the model said before it learnt each."""
    pairs = []
    for features, label in rows:
        if (output := getattr(model, predict)(features)) not in (None, {}):
            pairs.append((label, output))
        model.learn_one(features, label)
    return zip(*pairs, strict=True)


def test_a_binary_model_is_scored_as_scikit_learn_scores_it():
    ours = RiverMetric("roc_auc", "binary") + RiverMetric("recall", "binary") + metrics.Recall()
    auc, recall, rivers = evaluate.progressive_val_score(datasets.Phishing(), logistic(), ours).get()
    labels, outputs = progressive(datasets.Phishing(), logistic(), "predict_proba_one")
    assert auc == pytest.approx(sk.roc_auc_score(labels, [each[True] for each in outputs]), rel=1e-12)
    assert recall == pytest.approx(rivers, rel=1e-12)


def test_a_multiclass_model_may_meet_its_classes_one_by_one():
    rows = list(datasets.ImageSegments().take(200))
    f1, brier = (
        evaluate.progressive_val_score(rows, naive_bayes.GaussianNB(), RiverMetric(name, "multiclass")).get()
        for name in ("f1_macro", "brier")
    )
    labels, predictions = progressive(rows, naive_bayes.GaussianNB(), "predict_one")
    assert f1 == pytest.approx(sk.f1_score(labels, predictions, average="macro"))
    labels, outputs = progressive(rows, naive_bayes.GaussianNB(), "predict_proba_one")
    classes = sorted(set(labels))
    scores = np.array([[each.get(name, 0) for name in classes] for each in outputs])
    assert brier == pytest.approx(((scores - np.equal.outer(labels, classes)) ** 2).sum(axis=1).mean())


def test_a_regressor_is_scored_across_batches():
    rows = list(datasets.synth.Friedman(seed=1).take(5000))
    ours = evaluate.progressive_val_score(
        rows, linear_model.LinearRegression(), RiverMetric("r2", "regression")
    )
    assert ours.get() == pytest.approx(
        sk.r2_score(*progressive(rows, linear_model.LinearRegression(), "predict_one"))
    )


def test_clusters_are_scored_against_classes():
    both = RiverMetric("ari", "clustering") + metrics.AdjustedRand()
    rows = datasets.ImageSegments().take(200)
    ours, rivers = evaluate.progressive_val_score(rows, cluster.KMeans(5, seed=0, sigma=30), both).get()
    assert ours == pytest.approx(rivers)


def test_an_outlier_leaves_a_rolling_window_without_a_trace():
    rolling = utils.Rolling(RiverMetric, window_size=2, metric="rmse", task="regression")
    for error in (1e8, 0.3, 0.1, 0.1, 0.1):
        rolling.update(0.0, error)
        rolling.get()
    assert rolling.get() == pytest.approx(0.1, rel=1e-15)


def test_settings_name_the_positive_class_and_survive_a_clone():
    ours = RiverMetric("roc_auc", "binary", {"positive": "fraud"}).clone()
    assert math.isnan(ours.get())
    for label, score in zip(["fraud", "ok", "fraud", "ok"], [0.9, 0.6, 0.4, 0.1], strict=True):
        ours.update(label, {"ok": 1 - score, "fraud": np.float64(score)})
    assert (ours.get(), ours.bigger_is_better) == (0.75, True)


def test_a_bad_row_is_reported_and_spares_the_others():
    ours = RiverMetric("mae", "regression")
    for prediction in (1, math.inf, 3):
        ours.update(0, prediction)
    with pytest.raises(InputError, match=r"prediction: .*inf"):
        ours.get()
    assert ours.get() == 2


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="Did you mean 'roc_auc'"):
        RiverMetric("rocauc", "binary")
    with pytest.raises(InputError, match="no models for 'ranking'"):
        RiverMetric("mrr", "ranking")
    with pytest.raises(InputError, match="takes no weights"):
        RiverMetric("mae", "regression").update(1, 2, w=3)
    with pytest.raises(ValueError, match="not compatible"):
        evaluate.progressive_val_score([], logistic(), RiverMetric("mae", "regression"))


def test_the_examples_in_the_docs_run():
    page = Path(__file__).parents[1] / "docs" / "python.md"
    failed, tried = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert (failed, tried > 0) == (0, True)
