"""Inputs that could give a wrong number in silence. Each gives the right one, a warning or a refusal."""

import json
import math
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import monitor
from tests.commands import cli
from tests.engine.driver import Driver

EXAMPLES = Path(__file__).parents[2] / "examples"
START = 1_700_000_000


def rows(names, *cells, times=1):
    return [dict(zip(names.split(), each, strict=True)) for each in cells * times]


def py(*cells, times=1):
    return rows("prediction label", *cells, times=times)


def written(folder, records, suffix="jsonl"):
    path = folder / f"rows.{suffix}"
    records = [{"id": number, "ts": START + number, **each} for number, each in enumerate(records)]
    if suffix == "csv":
        pl.DataFrame(records).write_csv(path)
    else:
        path.write_text("\n".join(map(json.dumps, records)))
    return path


def flags(task, settings):
    return ["--task", task, *(f"--set={name}={json.dumps(value)}" for name, value in settings.items())]


def measured(folder, task, records, suffix="jsonl", **settings):
    readings = monitor.evaluate(written(folder, records, suffix), task=task, settings=settings)
    return dict(readings.filter(pl.col("class").is_null(), dimension="all")["metric", "value"].rows())


def said(how, folder, task, records, settings):
    """The warnings of one of the three commands."""
    settings = {"label_wait": "1h", **settings}
    if how == "run":
        driver = Driver(task=task, **settings)
        driver.send(*({"id": number, "ts": START + number, **each} for number, each in enumerate(records)))
        driver.restart()
        driver.advance(START + len(records))
        return list(driver.model.read().warnings)
    more = ["--step", "1d"] if how == "replay" else ["--as-of", "2026-01-01"]
    err = cli.succeeds(how, written(folder, records), *flags(task, settings), *more).err
    return [line.removeprefix("warning: ") for line in err.splitlines() if line.startswith("warning: ")]


def scored(count, labelled=lambda score, number: True):
    chance = random.Random(0)
    scores = [round(chance.random(), 3) for _ in range(count)]
    return [
        {"score": score, "label": int(chance.random() < score) if labelled(score, number) else None}
        for number, score in enumerate(scores)
    ]


def box(name):
    return {"box": [0, 0, 9, 9], "class": name, "score": 0.9}


CONFIDENT = rows(
    "prediction score label", (1, 0.9, 1), (0, 0.95, 0), (1, 0.7, 1), (0, 0.8, 0), (0, 0.6, 1), (0, 0.85, 0)
)
LOGITS = rows("score label", (98.1, 0), (98.11, 1), (98.09, 0), (98.12, 1), (-2, 0), (0.3, 1))
HIDDEN = scored(2000, lambda score, number: score < 0.5 or number % 20 == 0)
FRAUD, SHUFFLED = {"positive": "fraud"}, {"classes": ["b", "c", "a"]}
ONE_HOT = [(name, [0.8 if name == each else 0.1 for each in "abc"], name) for name in "abc"]
SIGNS = {
    "numbers against names": ("binary", py((1, "fraud"), (0, "ok")), FRAUD, ["'0', '1'", "'fraud', 'ok'"]),
    "capitals": ("binary", py(("FRAUD", "fraud"), ("OK", "ok")), FRAUD, ["'FRAUD', 'OK'", "'fraud', 'ok'"]),
    "some capitals": ("binary", py(("fraud", "Fraud"), ("fraud", "fraud")), FRAUD, ["'Fraud'", "`positive`"]),
    "multiclass": ("multiclass", py((0, "cat"), (1, "dog")), {}, ["'0', '1'", "'cat', 'dog'"]),
    "counted from 1": ("multiclass", py((0, 1), (1, 2), (2, 3), times=40), {}, ["says '0'", "say '3'"]),
    "multilabel": ("multilabel", py(([1, 0, 0], ["a"]), ([0, 1, 0], ["b"])), {}, ["'0', '1'", "'a', 'b'"]),
    "detection": ("detection", py(([box(1), box(2)], [box("car"), box("bus")])), {}, ["'1', '2'", "'bus'"]),
    "items in one text": ("ranking", py(([11, 12, 13], "11,13"), times=2), {}, ["never among the ranked"]),
    "confidence": ("binary", CONFIDENT, {}, ["`score` contradicts `prediction`", "`confidence: true`"]),
    "the other class's score": (
        "binary",
        rows("prediction score label", (1, 0.1, 1), (0, 0.8, 0), (0, 0.7, 0)),
        {},
        ["`score` contradicts `prediction`", "`fields.score`"],
    ),
    "classes out of order": (
        "multiclass",
        rows("prediction scores label", *ONE_HOT),
        SHUFFLED,
        ["`classes`"],
    ),
    "close logits": ("binary", LOGITS, {"probabilities": False, "score_bits": 10}, ["`score_bits`"]),
    "margins": ("binary", rows("score label", (-2, 0), (0.3, 1)), {"probabilities": False}, ["`threshold`"]),
    "corners": (
        "detection",
        py(*(([box("car") | {"box": [n, 5, n + 9, 20]}],) * 2 for n in range(1, 21))),
        {},
        ["`box_format`"],
    ),
    "a constant score": ("binary", rows("score label", (0.3, 1), (0.3, 0), times=5), {}, ["constant"]),
    "a constant number": ("regression", py((5, 1), (5, 9), times=5), {}, ["constant"]),
    "a constant class": ("multiclass", py(("a", "a"), ("a", "b"), times=5), {}, ["constant", "'a'"]),
    "a constant list": ("ranking", py(([1, 2], 1), ([1, 2], 3), times=10), {}, ["constant"]),
    "a constant text": ("transcription", py(("thank you", "go"), times=20), {}, ["constant"]),
    "two places": ("multilabel", py(([1, 0], [0, 1]), ([0, 1], [0, 1]), times=10), {}, ["`multi_hot: true`"]),
    "thumbs as numbers": ("feedback", rows("label", [1], [1], [0], [1]), {}, ["`scale: [0, 1]`"]),
    "thumbs as words": ("feedback", rows("label", ["up"], ["up"], ["down"]), {}, ["`scale: [0, 1]`"]),
    "stars": ("feedback", rows("label", [5], [4], [1]), {}, ["`scale: [1, 5]`"]),
    "seven points": ("feedback", rows("label", [7], [4], times=50), {}, ["`scale`"]),
    "labels that a decision hides": ("binary", HIDDEN, {}, ["Predictions of '1'", "`fields.weight`"]),
}
SOUND = {
    "scores": ("binary", scored(2000), {}),
    "labels for a random tenth": ("binary", scored(2000, lambda score, number: number % 10 == 0), {}),
    "weights": ("binary", [each | {"w": 1} for each in HIDDEN], {"fields": {"weight": "w"}}),
    "silence as a label": (
        "binary",
        [each | {"label": each["label"] or None} for each in scored(2000)],
        {"default_label": 0},
    ),
    "a threshold of its own": (
        "binary",
        [each | {"prediction": each["score"] > 0.8} for each in scored(99)],
        {},
    ),
    "a small forest's votes": (
        "binary",
        [each | {"score": round(each["score"], 1)} for each in scored(99)],
        {},
    ),
    "confidence, declared": ("binary", CONFIDENT, {"confidence": True}),
    "no positive predicted yet": ("binary", py(("ok", "fraud"), ("ok", "ok")), FRAUD),
    "clusters": ("clustering", py((0, "cat"), (1, "dog"), times=9), {}),
    "happy users": ("feedback", rows("label", [9], [10], times=60), {}),
    "stars, declared": ("feedback", rows("label", [5], [4], [1], times=50), {"scale": [1, 5]}),
}


@pytest.mark.parametrize("how", ["evaluate", "replay", "run"])
@pytest.mark.parametrize("case", SIGNS)
def test_every_command_gives_one_warning_that_names_the_cause(how, case, tmp_path):
    task, records, settings, parts = SIGNS[case]
    [warning] = said(how, tmp_path, task, records, settings)
    assert [part for part in parts if part not in warning] == [], warning


@pytest.mark.parametrize("how", ["evaluate", "run"])
@pytest.mark.parametrize("case", SOUND)
def test_sound_data_earn_none(how, case, tmp_path):
    task, records, settings = SOUND[case]
    assert said(how, tmp_path, task, records, {"score_bits": 10, **settings}) == []


@pytest.mark.parametrize("how", [["evaluate"], ["evaluate", "--split", "1h"], ["replay"]], ids=" ".join)
@pytest.mark.parametrize("example", sorted(EXAMPLES.iterdir()), ids=lambda path: path.name)
def test_the_examples_earn_none(example, how):
    files = sorted(example.glob("*s.*"), reverse=True)
    err = cli.monitor(*how, *files, "--config", example / "monitor.yaml").err
    assert "rows read" in err
    warnings = [line for line in err.splitlines() if "warning" in line]
    assert [each for each in warnings if "could not be judged" not in each and "wait" not in each] == []


def test_labels_that_are_spelt_otherwise_are_shown_live(tmp_path):
    [warning] = said("run", tmp_path, "binary", py(("fraud", 1), ("ok", 0)), FRAUD)
    assert "the model says 'fraud', 'ok', and the labels say '0', '1'" in warning


def test_a_fault_in_one_piece_shows_though_the_whole_hides_it(tmp_path):
    records = scored(300) + [each | {"score": 0.5} for each in scored(300)]
    assert (
        "constant" in cli.succeeds("evaluate", written(tmp_path, records), "--task=binary", "--split=300").err
    )


def test_a_report_with_a_warning_calls_nothing_good(tmp_path):
    def tones(records):
        cli.succeeds("evaluate", written(tmp_path, records), "--task=binary", "-o", tmp_path / "report.html")
        return '<span class="tone">Good' in (tmp_path / "report.html").read_text()

    assert (tones(scored(2000)), tones(HIDDEN)) == (True, False)


HOT = [([1, 0, 0, 0], [0, 1, 0, 0]), ([0, 1, 1, 0], [1, 0, 0, 0]), ([1, 0, 1, 0], [1, 0, 1, 0])]


@pytest.mark.parametrize("settings", [{}, {"classes": list("abcd")}, {"classes": [0, 1, 2, 3]}], ids=str)
@pytest.mark.parametrize(
    "spell", [list, lambda row: str(np.array(row, bool)), lambda row: str(np.array(row, float))]
)
def test_multi_hot_lists_are_as_in_scikit_learn(settings, spell, tmp_path):
    found = measured(tmp_path, "multilabel", py(*[map(spell, pair) for pair in HOT]), **settings)
    predicted, actual = np.array(HOT).transpose(1, 0, 2)
    assert [found[name] for name in ("accuracy", "f1_micro", "hamming_loss")] == pytest.approx(
        [1 / 3, metrics.f1_score(actual, predicted, average="micro"), metrics.hamming_loss(actual, predicted)]
    )


@pytest.mark.parametrize(
    ("settings", "accuracy"),
    [({}, 1), ({"multi_hot": False}, 1), ({"multi_hot": True}, 0), ({"classes": ["a", "b"]}, 0)],
)
def test_two_places_are_two_classes_unless_a_setting_says_otherwise(settings, accuracy, tmp_path):
    assert measured(tmp_path, "multilabel", py(([0, 1], [1, 0])), **settings)["accuracy"] == accuracy


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("['a' 'b' 'c']", "['a' 'c']"), ("['d' 'e' 'f']", "['e']")),
        (("[11 12 13]", "{11, 13}"), ("(4, 5, 6)", "(5,)")),
        (("array([11, 12, 13])", "frozenset({11, 13})"), ("[np.int64(4), np.int64(5)]", "[5.]")),
        (("[a, b, c]", "[a, c]"), ("{'d': 0.9, 'f': 0.1, 'e': 0.5}", "[('e', 2)]")),
        (("[Row(item=1, rating=4.5), Row(item=2, rating=3.0)]", "1"), ("['it\\'s' \"a b\"\n 'c']", "a b")),
    ],
)
def test_containers_as_python_numpy_and_spark_print_them(first, second, tmp_path):
    assert measured(tmp_path, "ranking", py(first, second), "csv")["mrr"] == 0.75


@pytest.mark.parametrize(
    "scores",
    [
        [{"label": "joy", "score": 0.7}, {"label": "fear", "score": 0.3}],
        [[{"score": 0.3, "label": "fear"}, {"score": 0.7, "label": "joy"}]],
        [["joy", 0.7], ["fear", 0.3]],
        {"label": "joy", "score": 0.7},
        {"sequence": "yay", "labels": ["joy", "fear"], "scores": [0.7, 0.3]},
        "[0.7 0.3]",
        {"type": 1, "values": [0.7, 0.3]},
        "(2,[0],[0.7])",
    ],
    ids=str,
)
def test_scores_as_classifiers_give_them(scores, tmp_path):
    found = measured(tmp_path, "multiclass", rows("scores label", (scores, "joy")), classes=["joy", "fear"])
    assert (found["accuracy"], found["log_loss"]) == (1, pytest.approx(-math.log(0.7)))


def test_the_settings_that_warnings_name_give_the_right_values(tmp_path):
    found = measured(tmp_path, "binary", CONFIDENT, confidence=True)
    assert (found["roc_auc"], found["log_loss"]) == (1, pytest.approx(0.3025, abs=5e-5))
    assert measured(tmp_path, "binary", LOGITS, probabilities=False, score_bits=52)[
        "roc_auc"
    ] == pytest.approx(7 / 9)
    for thumbs in ([1, 1, 0, 1], [True, True, False, True], ["up", "Thumbs Up", "thumbs_down", "👍🏽"]):
        found = measured(tmp_path, "feedback", [{"label": each} for each in thumbs], scale=[0, 1])
        assert (found["mean_rating"], found["nps"]) == (0.75, None)


@pytest.mark.parametrize(
    ("task", "records", "message"),
    [
        ("ranking", py(([0.9, 0.2, 0.5], ["a"])), "holds scores. Give the items' ids"),
        ("ranking", py(([11, 12, 13], [1, 0, 0])), "holds grades with no items"),
        ("ranking", py(("[1 2 3 ... 7 8 9]", 1)), "is not a list of item ids"),
        ("multilabel", py(([1, 1], [0, 1])), "set `multi_hot` to false or true"),
        ("multilabel", py(([1, -1, -1], [0, 1, 0])), "is not a 1 or 0 for each class"),
        ("regression", py(([1, 10], [2, 14])), "as prediction.0 or prediction.1"),
        ("binary", rows("score label", ([0.2, 0.8], 1)), "as score.0 or score.1"),
        ("binary", rows("score label", ("inf", 1)), "'inf' is not a finite number\n"),
        ("binary", rows("score label", ("#DIV/0!", 1)), "'#DIV/0!' is not a finite number\n"),
        ("binary", rows("score label", (2.5, 1)), "set `probabilities: false`"),
        ("feedback", rows("label", [85]), "see `scale`"),
    ],
)
def test_a_refusal_says_what_to_give(task, records, message, tmp_path):
    assert message in cli.refusal("evaluate", written(tmp_path, records), "--task", task)


def test_a_labelled_row_with_no_score_is_told(tmp_path):
    path = written(tmp_path, [{"score": None, "label": 1}, *scored(3)], "csv")
    assert "1 labelled row has no score" in cli.succeeds("evaluate", path, "--task=binary").err


@pytest.mark.parametrize("later", [1, 9])
def test_drift_from_a_heavy_value_shows_either_way(later, tmp_path):
    records = py((5, 0), times=20) + py((later, 0), times=20)
    readings = monitor.evaluate(written(tmp_path, records), task="regression", split=20)
    js, psi = (readings.filter(metric=f"prediction_{each}")["value"][-1] for each in ("js", "psi"))
    assert (js, psi) == (1, pytest.approx(2 * 20 / 21 * math.log(41)))
