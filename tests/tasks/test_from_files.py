"""What a task promises that only shows with a file, a join, a window or a reference around it."""

import csv
import json
import logging

import polars as pl
import pytest

import monitor
from monitor.base.errors import InputError
from tests.engine.driver import Driver
from tests.tasks.support import agree


def whole(readings, **chosen):
    return dict(readings.filter(dimension="all", **chosen)["metric", "value"].rows())


@pytest.fixture
def saved(tmp_path):
    def save(**columns):
        with (path := tmp_path / "events.csv").open("w", newline="") as file:
            cells = [[json.dumps(x) if type(x) is list else x for x in each] for each in columns.values()]
            csv.writer(file).writerows([list(columns), *zip(*cells, strict=True)])
        return path

    return save


def test_text_labels_without_positive_are_listed(saved):
    path = saved(label=["fraud", "ok", "fraud", "ok"], score=[0.9, 0.6, 0.4, 0.1])
    with pytest.raises(InputError, match=r"(?s)4 of 4 rows were rejected.*'fraud'.*`positive`.*'ok'"):
        monitor.evaluate(path, task="binary")


def test_labels_that_are_not_there_yet(saved):
    readings = monitor.evaluate(saved(label=[1, "", 0, "", 1], prediction=[1, 0, 0, 1, 0]), task="binary")
    agree(whole(readings), {"predictions": 5, "labelled": 3, "f1": 2 / 3})


def test_an_outlier_leaves_the_window_without_a_trace():
    model = Driver(task="regression", label_wait="10s", windows=["2s"])
    for ts, error in enumerate([1e8, 0.3, 0.1, 0.1, 0.1]):
        model.send({"id": ts, "ts": ts, "prediction": error, "label": 0})
        rmse = model.value(ts + 1, "rmse")
    assert rmse == 0.1


@pytest.mark.parametrize(
    ("reference", "window", "expected"),
    [("aabb", "aabc", {"psi": 0.292625, "js": 0.394511}), ("aa", "bb", {"js": 1})],
    ids=["a class that the reference lacks", "nothing in common"],
)
def test_drift_of_classes(reference, window, expected, saved):
    classes = list(reference + window)
    readings = monitor.evaluate(
        saved(prediction=classes, label=classes), task="multiclass", split=len(window)
    )
    for ratio in ("predicted_ratio", "label_ratio"):
        agree(whole(readings), {f"{ratio}_{name}": value for name, value in expected.items()}, abs=1e-6)


@pytest.mark.parametrize("typed", ["CAT", "cat.", "\uff43\uff41\uff54", "cart"], ids=ascii)
def test_names_that_look_alike_stay_apart_and_earn_a_warning(typed, saved, caplog):
    path = saved(prediction=["cat", "cat"], label=["cat", typed], pet=["cat", typed])
    assert whole(monitor.evaluate(path, task="multiclass", segments=["pet"]))["accuracy"] == 0.5
    assert ("count as two classes" in caplog.text) == (typed != "cart")
    assert ("count as two segments of 'pet'" in caplog.text) == (typed != "cart")


BOX = {"box": [0, 0, 9, 9], "class": "cat", "score": 1}


@pytest.mark.parametrize(
    ("task", "good", "bad", "why"),
    [
        ("detection", {"prediction": [BOX], "label": [BOX]}, [BOX | {"box": [0, 0, -9, 9]}], "negative size"),
        ("feedback", {"label": 9}, 11, "from 0 to 10"),
        ("clustering", {"prediction": 1, "features": [0, 1]}, [0], "does not have 2 numbers"),
        ("ranking", {"label": "a", "prediction": ["a"]}, list(range(10_001)), "0 to 10,000 item ids"),
        ("multilabel", {"label": ["a"], "prediction": ["a"]}, ["a"] * 10_001, "0 to 10,000 classes"),
        ("transcription", {"label": "go", "prediction": "go"}, "a" * 250_001, "250,000 characters"),
    ],
    ids=lambda each: each if type(each) is str and each.isalpha() and len(each) < 20 else "",
)
def test_a_bad_event_is_rejected_alone_with_its_place_and_reason(task, good, bad, why, saved, caplog):
    options = {"task": task, "settings": {"n_features": 2} if task == "clustering" else {}, "max_rejected": 1}
    expected = monitor.evaluate(saved(**{name: [each] * 2 for name, each in good.items()}), **options)
    columns = {name: [each] * 3 for name, each in good.items()}
    columns[list(good)[-1]][1] = bad
    assert monitor.evaluate(saved(**columns), **options).equals(expected)
    [line] = [each for each in caplog.text.splitlines() if "events.csv, line 3" in each]
    assert why in line


def test_clusters_are_watched_with_no_labels_and_no_complaint(caplog):
    hours = pl.int_range(120, eager=True)
    rows = pl.DataFrame({"id": hours, "ts": hours * 3600, "prediction": hours % 2, "x": hours % 2 * 5})
    options = {"task": "clustering", "fields": {"features": ["x"]}, "settings": {"label_wait": "1m"}}
    with caplog.at_level(logging.WARNING):
        readings = monitor.replay(rows, step="1d", **options).filter(view="recent", window="1d")
    assert readings.filter(metric="silhouette")["value"].to_list() == [1] * 5
    assert readings.filter(metric="check_failing")["value"].max() == 0
    assert not caplog.text


def test_a_rating_is_both_events_and_carries_its_segments():
    model = Driver(task="feedback", predictions=[], labels="events", segments=["plan"])
    ratings = [(1, 10, "team"), (2, 3, "free"), (3, 9, "free"), (3, 9, "free")]
    model.send(*({"id": ts, "ts": ts, "label": label, "plan": plan} for ts, label, plan in ratings))
    rows = model.read(10).filter(metric="nps", view="arrived", window="1h")
    assert dict(rows["segment", "value"].rows()) == pytest.approx({"all": 1 / 3, "free": 0, "team": 1})


def test_replay_says_why_a_rating_needs_an_id(saved):
    with pytest.raises(InputError, match="so that it counts once"):
        monitor.replay(saved(ts=[1], label=[9]), task="feedback")
