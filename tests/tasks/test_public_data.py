"""Real predictions whose metrics other tools have published or computed."""

import json
from collections import defaultdict

import polars as pl
import pytest

import monitor
from tests.tasks import oracles
from tests.tasks.support import agree


@pytest.fixture(autouse=True)
def _no_warning(caplog):
    yield
    assert [each.message for each in caplog.get_records("call") if each.levelname == "WARNING"] == []


def evaluated(*sources, **options):
    readings = monitor.evaluate(*sources, **options).filter(dimension="all")
    return {
        metric if name is None else (metric, name): value
        for metric, name, value in readings.select("metric", "class", "value").iter_rows()
    }


def test_nba(public_data):
    fields = {"score": "prob1", "label": "prob1_outcome"}
    expected = {
        "predictions": 8886,
        "roc_auc": 0.711302709,
        "average_precision": 0.756322248,
        "log_loss": 0.619093354,
        "brier": 0.214653986,
        "accuracy": 0.660702228,
    }
    agree(evaluated(public_data / "nba/nba_games.csv", task="binary", fields=fields), expected, abs=5e-10)


def test_soccer(public_data):
    columns = {"home": "prob1", "tie": "probtie", "away": "prob2"}
    fields = {"scores": columns, "label": {name: f"{column}_outcome" for name, column in columns.items()}}
    found = evaluated(public_data / "soccer/club_soccer_matches.csv", task="multiclass", fields=fields)
    agree(found, {"accuracy": 0.505773387, "f1_macro": 0.367809678, "log_loss": 1.002064598}, abs=5e-10)


YARDSTICK = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "f_meas",
    "mcc": "mcc",
    "log_loss": "mn_log_loss",
    "roc_auc": "roc-auc",
    "average_precision": "average-precision",
}


@pytest.fixture
def yardstick(public_data):
    published = json.loads((public_data / "yardstick/expected.json").read_text())
    return {ours: published[theirs] for ours, theirs in YARDSTICK.items()}


def test_yardstick_two_classes(public_data, yardstick):
    found = evaluated(
        public_data / "yardstick/two_class_example.csv",
        task="binary",
        fields={"score": "Class1", "label": "truth"},
        settings={"positive": "Class1"},
    )
    agree(found, {name: kinds["binary"] for name, kinds in yardstick.items()}, rel=1e-12)


def test_yardstick_four_classes(public_data, yardstick):
    fields = {"scores": {name: name for name in ("VF", "F", "M", "L")}, "prediction": "pred", "label": "obs"}
    found = evaluated(public_data / "yardstick/hpc_cv.csv", task="multiclass", fields=fields)
    suffixes = {"multiclass": "", "macro": "_macro", "micro": "_micro", "weighted": "_weighted"}
    expected = {
        name + suffixes[kind]: value
        for name, kinds in yardstick.items()
        for kind, value in kinds.items()
        if kind in suffixes
    }
    agree(found, expected, rel=1e-12)


def test_yardstick_solubility(public_data):
    path = public_data / "yardstick/solubility_test.csv"
    found = evaluated(path, task="regression", fields={"label": "solubility"})
    agree(found, {"mae": 0.545070906, "rmse": 0.722110650, "r2": 0.878913529}, abs=5e-10)


def test_trec_with_each_judgment_as_an_event_of_its_own(public_data, tmp_path):
    runs = defaultdict(list)
    for line in (public_data / "trec/results.test").read_text().splitlines():
        query, _, document, _, score, _ = line.split()
        runs[query].append((float(score), document))
    ranked = [[document for _, document in sorted(run, reverse=True)] for run in runs.values()]
    with (tmp_path / "labels.jsonl").open("w") as labels:
        for line in (public_data / "trec/qrels.test").read_text().splitlines():
            query, _, document, grade = line.split()
            print(json.dumps({"id": query, "label": {document: grade}}), file=labels)
    found = evaluated(pl.DataFrame({"id": list(runs), "prediction": ranked}), labels.name, task="ranking")
    expected = {
        "map": 0.1785,
        "mrr": 0.4064,
        "precision_at_10": 0.3,
        "ndcg_at_10": 0.3016,
        "recall_at_10": 0.0317,
        "hit_rate_at_10": 0.6667,
        "map_at_10": 0.0259,
    }
    agree(found, expected, abs=5e-5)


COCO = {
    "map": 0.504580699,
    "map_iou50": 0.696972725,
    "map_iou75": 0.572981667,
    "map_small": 0.585625721,
    "map_medium": 0.519399695,
    "map_large": 0.501397899,
    "mar_100": 0.595352983,
}


def coco(public_data, apart):
    """`apart` lowers each score a little more than the one before it, in the order that pycocotools reads."""
    images = oracles.coco_images(public_data / "coco")
    for place, box in enumerate(box for boxes in images["prediction"] for box in boxes):
        box["score"] -= apart * place
    cells = {name: list(map(json.dumps, each)) for name, each in images.items()}
    return evaluated(pl.DataFrame(cells), task="detection")


def test_coco_with_equal_scores_told_apart(public_data):
    agree(coco(public_data, apart=1e-9), COCO, abs=5e-10)


def test_coco_as_it_stands_is_within_what_file_order_does_to_pycocotools(public_data):
    found = coco(public_data, apart=0)
    agree(found, COCO, abs=9e-4)
    agree(found, {"map": COCO["map"]}, abs=2e-5)


def test_speech(public_data):
    fields = {"prediction": "hypothesis", "label": "reference"}
    found = evaluated(public_data / "speech/pairs.jsonl", task="transcription", fields=fields)
    agree(found, {"wer": 0.120199147, "ser": 38 / 51}, abs=5e-10)
    assert found["substitutions"] + found["deletions"] + found["insertions"] == 169
