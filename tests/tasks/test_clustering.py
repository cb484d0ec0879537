import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import monitor
from monitor.tasks.clustering import SAMPLE, Clustering
from tests.tasks import generated
from tests.tasks.support import agree, estimates, measure, parsed, refusal, warnings

TASK = Clustering()


@pytest.mark.parametrize("size", [7, SAMPLE])
def test_agrees_with_scikit_learn(size):
    columns = generated.clustering(np.random.default_rng(1), size)
    columns["prediction"][0] = 99  # a cluster of one
    cluster, features, label = columns.values()
    expected = {
        "purity": sk.cluster.contingency_matrix(label, cluster).max(axis=0).sum() / size,
        "nmi": sk.normalized_mutual_info_score(label, cluster),
        "ari": sk.adjusted_rand_score(label, cluster),
        "silhouette": sk.silhouette_score(features, cluster),
    }
    found = estimates(TASK, parsed(TASK, **columns))
    assert {name: each.value for name, each in found.items()} == pytest.approx(expected)
    assert found["silhouette"].reason is None


def test_weights():
    rng = np.random.default_rng(2)
    columns, weight = generated.clustering(rng, 100), rng.integers(1, 5, 100)
    cluster, label = (np.array(columns[name]) for name in ("prediction", "label"))
    first, second = np.triu_indices(100, 1)
    on_pairs = [each[first] == each[second] for each in (cluster, label)]
    expected = {
        "nmi": sk.normalized_mutual_info_score(label.repeat(weight), cluster.repeat(weight)),
        # The adjusted Rand index is Cohen's kappa on pairs (Warrens, 2008).
        "ari": sk.cohen_kappa_score(*on_pairs, sample_weight=weight[first] * weight[second]),
    }
    agree(measure(TASK, **columns, weight=weight), expected)


def test_a_large_window_is_sampled_whatever_its_order():
    columns = generated.clustering(np.random.default_rng(3), SAMPLE + 500)
    rows = parsed(TASK, **columns).drop("label")
    found = estimates(TASK, rows)["silhouette"]
    assert found.reason == "from a sample of 2,000 rows"
    assert found.value == pytest.approx(
        sk.silhouette_score(columns["features"], columns["prediction"]), abs=0.01
    )
    assert found.value == estimates(TASK, rows.reverse())["silhouette"].value


def test_one_cluster():
    found = measure(TASK, prediction=[7, 7, 7], label=list("aab"), features=[[0], [1], [2]])
    assert found == {"nmi": 0, "ari": 0, "purity": pytest.approx(2 / 3), "silhouette": None}


def test_one_cluster_and_one_class():
    agree(measure(TASK, prediction=[7, 7], label=list("aa")), {"purity": 1, "nmi": None, "ari": None})


@pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
def test_silhouette_needs_no_labels_and_has_no_unit(scale):
    features = [{"x": scale * each, "y": 0} for each in (0, 1, 5, 5)]
    found = measure(TASK, prediction=[1, 1, 2, 2, 2], features=[*features, None])
    agree(found, {"silhouette": (4 / 5 + 3 / 4 + 1 + 1) / 4, "nmi": None})


def test_a_vector_of_another_length_skews_nothing():
    rows = parsed(TASK, prediction=[1, 1, 2, 2, 2], features=[[0], [1], [5], [5], [0, 0]])
    found = estimates(TASK, rows)
    assert found["silhouette"].value == pytest.approx((4 / 5 + 3 / 4 + 1 + 1) / 4)
    assert "left out" in found["silhouette"].reason
    assert "n_features" in warnings(TASK, rows)[0]


@pytest.mark.parametrize(
    ("features", "why"),
    [([1], "does not have 2 numbers"), ([1, "x"], "not a finite number"), (3, "not a list")],
)
def test_refused_features(features, why):
    assert why in refusal(Clustering(n_features=2).outputs["features"], features)


def test_a_table_with_no_labels_no_ids_and_equal_rows():
    rows = pl.DataFrame({"prediction": [1, 1, 1, 2, 2], "x": [0, 0, 1, 5, 7], "y": [1, 1, 2, 0, 0]})
    readings = monitor.evaluate(rows, task="clustering", fields={"features": ["x", "y"]})
    expected = sk.silhouette_score(rows["x", "y"].to_numpy(), rows["prediction"])
    assert readings.filter(metric="silhouette")["value"].to_list() == [pytest.approx(expected)]
