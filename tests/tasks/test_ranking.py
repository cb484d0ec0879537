import itertools

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from sklearn.metrics import ndcg_score

import monitor
from monitor.base import values
from monitor.tasks.lists import MAX_ITEMS
from monitor.tasks.ranking import Ranking
from tests.tasks import generated
from tests.tasks.oracles import trec_eval
from tests.tasks.support import agree, measure, refusal, weighing

TASK = Ranking()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("gain", ["linear", "exponential"])
def test_agrees_with_pytrec_eval(gain, weighted):
    rng = np.random.default_rng(1)
    columns, weight = generated.ranking(rng, 300), weighing(rng, 300, weighted)
    gains = [
        {item: grade if gain == "linear" else 2**grade - 1 for item, grade in row.items()}
        for row in columns["label"]
    ]
    expected = trec_eval(columns["prediction"], gains, [1, 5, 20], **weight)
    expected["without_relevant"] = sum(not any(row.values()) for row in gains)
    assert measure(Ranking(k=[1, 5, 20], gain=gain), **columns, **weight) == pytest.approx(expected)


def test_fractional_grades_agree_with_scikit_learn():
    grades = np.random.default_rng(1).uniform(0, 5, (20, 15))
    found = measure(
        TASK, prediction=[list(range(15))] * 20, label=[dict(enumerate(row)) for row in grades.tolist()]
    )
    agree(found, {"ndcg_at_10": ndcg_score(2**grades - 1, [range(15, 0, -1)] * 20, k=10)}, rel=1e-13)


@pytest.mark.parametrize(
    ("grades", "gain", "ndcg"),
    [([3, 1, 2], "exponential", 0.972121), ([1, 3], "exponential", 0.709810), ([1, 3], "linear", 0.796708)],
)
def test_graded_ranking(grades, gain, ndcg):
    found = measure(
        Ranking(gain=gain), prediction=[list(range(len(grades)))], label=[dict(enumerate(grades))]
    )
    agree(found, {"ndcg_at_10": ndcg}, abs=1e-6)


@pytest.mark.parametrize("nothing", [[], {}, "[]", {"a": 0}, {"a": -1}])
def test_a_list_with_nothing_relevant_scores_zero(nothing):
    found = measure(TASK, prediction=[["a", "b"]] * 2, label=["a", nothing])
    agree(found, {"ndcg_at_10": 0.5, "mrr": 0.5, "hit_rate_at_10": 0.5, "without_relevant": 1})


def test_an_item_ranked_twice_keeps_its_slot_and_earns_nothing():
    found = measure(Ranking(k=3), prediction=[["a", "a", "b"]], label=[["a", "b"]])
    agree(found, {"ndcg_at_3": 0.919721, "precision_at_3": 2 / 3, "recall_at_3": 1}, abs=1e-6)


def test_an_empty_ranking_is_a_miss():
    agree(measure(TASK, prediction=[[]], label=["a"]), {"mrr": 0, "map": 0, "without_relevant": 0})


@pytest.mark.parametrize("label", [7, "7.0", [7.0, "7"], "[7]", {"7": 1, "8": None}, '{"7": "1"}'])
def test_every_form_of_label(label):
    assert TASK.label.parse(values.series([label])).to_list() == [[{"item": "7", "grade": 1}]]


def test_labels_add_up_in_any_order():
    labels = TASK.label.parse(pl.Series(["b", '{"b": 3, "a": 0}', '["a"]', "[]", "b"])).to_list()
    for order in itertools.permutations(labels):
        assert TASK.add_labels(list(order)) == [{"item": "a", "grade": 1}, {"item": "b", "grade": 3}]


@pytest.mark.parametrize(
    "label", [{"a": "good"}, {"a": 1001}, [None], [["a"]], '["a", "b"', list(range(MAX_ITEMS + 1))], ids=type
)
def test_refused_labels(label):
    assert "is not an item id" in refusal(TASK.label, label)


@pytest.mark.parametrize("k", [[], 0, [10, -1], "ten", MAX_ITEMS + 1])
def test_refused_cut_offs(k):
    with pytest.raises(ValidationError):
        Ranking(k=k)


@pytest.mark.parametrize("run", [monitor.evaluate, monitor.replay])
@pytest.mark.parametrize(
    ("every", "default", "warnings"), [(7, {}, 1), (7, {"default_label": []}, 0), (1, {}, 0)], ids=str
)
def test_warns_once_when_only_clicked_lists_count(run, every, default, warnings, caplog):
    lists = pl.DataFrame({"id": range(40), "ts": range(0, 16_000, 400), "prediction": [["a"]] * 40})
    clicks = lists.gather_every(every).select("id", "ts", label=pl.lit("a"))
    run(lists, clicks, task="ranking", settings={"label_wait": "1m", "grace": "1m", **default})
    assert caplog.text.count("set `default_label: []`") == warnings
