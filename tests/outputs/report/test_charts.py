"""What the charts plot, against scikit-learn and NumPy."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from typer.testing import CliRunner

from monitor import RunError
from monitor.commands import app
from monitor.tasks import TASKS
from tests.outputs.report.scenes import DAY, START, events, figures, findings, report

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_a_binary_model(tmp_path):
    records = events("binary", 1000, days=5)
    label, score = (np.array([each[name] for each in records]) for name in ("label", "score"))
    drawn = figures(report(tmp_path, "binary", records, "--set", "costs={fn: 9, fp: 2}"))

    roc, pr = drawn["ROC curve"]["model"], drawn["Precision and recall"]["model"]
    for at in range(1, len(roc["x"]), 20):
        passed = score >= roc["customdata"][at] * (1 - 1e-6)
        assert (roc["x"][at], roc["y"][at]) == pytest.approx(
            (passed[label == 0].mean(), passed[label == 1].mean())
        )
        assert (pr["x"][at], pr["y"][at]) == pytest.approx((roc["y"][at], label[passed].mean()))
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(sk.roc_auc_score(label, score), abs=1e-3)

    tenths = np.argsort(-score).reshape(10, -1)
    calibration = drawn["Calibration"]["model"]
    assert calibration["x"] == pytest.approx(score[tenths].mean(axis=1))
    assert calibration["y"] == pytest.approx(label[tenths].mean(axis=1))

    passed = score >= score[:, None]
    tp, fp = passed @ label, passed @ (1 - label)
    for title, values, best in (
        ("f1 against the threshold", 2 * tp / (tp + fp + label.sum()), np.max),
        ("Cost against the threshold", 9 * (label.sum() - tp) + 2 * fp, np.min),
    ):
        [mark] = [each for name, each in drawn[title].items() if name.startswith("best")]
        assert (*mark["x"], *mark["y"]) == pytest.approx((score[values == best(values)].max(), best(values)))

    matrix = sk.confusion_matrix(label, score >= 0.5, labels=[1, 0])
    assert drawn["Confusion matrix"][None]["text"] == matrix.astype(str).tolist()
    daily = [sk.roc_auc_score(*day) for day in zip(label.reshape(5, -1), score.reshape(5, -1), strict=True)]
    assert drawn["roc_auc"]["each period"]["y"] == pytest.approx(daily)


def test_residuals_keep_their_sign_and_an_outlier_does_not_squeeze_them(tmp_path):
    misses = [-3] * 200 + [1] * 799 + [1e200]
    drawn = figures(
        report(tmp_path, "regression", [{"label": 10, "prediction": 10 + each} for each in misses])
    )
    residuals = drawn["Residuals"]["residuals"]
    assert (np.rint(residuals["x"]).tolist(), residuals["y"]) == ([-3, 1], [0.2, 0.799])


def test_ratings_are_split_as_the_nps_splits_them(tmp_path):
    drawn = figures(report(tmp_path, "feedback", [{"label": each} for each in (10, 9, 8.5, 6.5, 0, 10)]))
    assert drawn["Promoters and detractors"]["share"]["y"] == pytest.approx([2 / 6, 1 / 6, 3 / 6])


def test_many_classes_share_one_row_and_column(tmp_path):
    records = [{"label": row % 100, "prediction": row % 100 if row % 3 else 0} for row in range(600)]
    counts = figures(report(tmp_path, "multiclass", records))["Confusion matrix"][None]["text"]
    assert (len(counts), sum(int(each or 0) for row in counts for each in row)) == (17, 600)


def test_a_replay_judges_what_has_settled_when_silence_is_a_label(tmp_path):
    records = [
        {"id": row, "ts": START + row * 432, "score": row % 7 / 7}
        | ({"label": 1} if row % 7 > 3 and row % 2 else {})
        for row in range(1000)
    ]
    flags = (
        "--step",
        "1d",
        "--set",
        "label_wait=23h",
        "--set",
        "default_label=0",
        "--set",
        "windows=1d",
        "--set",
        "views=[settled]",
    )
    drawn = figures(report(tmp_path, "binary", records, *flags, command="replay"))
    volume = drawn["Volume"]
    assert sum(volume["labelled"]["y"]) == sum("label" in each for each in records[:800])
    assert sum(volume["labelled"]["y"]) + sum(volume["took the default label"]["y"]) == 800
    days = [records[day * 200 : day * 200 + 200] for day in range(4)]
    daily = [
        sk.roc_auc_score(["label" in each for each in day], [each["score"] for each in day]) for day in days
    ]
    assert drawn["roc_auc"]["settled"]["y"] == pytest.approx(daily)


def test_days_follow_the_time_zone(tmp_path):
    records = [{"ts": START + 5 * 3600 + row * 432, "label": 1, "prediction": row} for row in range(600)]
    drawn = figures(report(tmp_path, "regression", records, "--set", "timezone=America/New_York"))
    assert drawn["Volume"]["labelled"]["y"] == [200] * 3
    assert drawn["Volume"]["labelled"]["x"][0] == "2026-03-01 12:00"


def test_a_report_does_not_change_what_checks_judge(tmp_path):
    """The last days fail the check, and the whole input passes it."""
    records = [{"ts": START + row * DAY // 200, "label": 0, "prediction": row // 800} for row in range(1000)]
    check = "--set", "checks=[{metric: mae, max: 0.5}]"
    assert "failed" not in "".join(findings(report(tmp_path, "regression", records, *check)))
    failed = report(tmp_path, "regression", records, *check, "--split", "1d", status=1)
    assert "The check mae_max failed once. First at 2026-03-05" in "".join(findings(failed))


def of_example(folder, task, command="evaluate"):
    files = sorted((EXAMPLES / task).glob("*s.*"), reverse=True)
    flags = "--config", EXAMPLES / task / "monitor.yaml", "-o", folder / "report.html"
    assert (
        CliRunner().invoke(app, [command, *map(str, (*files, *flags))], catch_exceptions=False).exit_code == 0
    )
    return folder / "report.html"


@pytest.mark.parametrize("command", ["evaluate", "replay"])
@pytest.mark.parametrize("task", TASKS)
def test_the_examples_few_rows_make_a_report(tmp_path, task, command):
    assert findings(of_example(tmp_path, task, command))


def test_no_stamp_has_microseconds(tmp_path):
    said = " ".join(findings(of_example(tmp_path, "ranking")))
    assert "are left out" in said
    assert not re.search(r":\d\d\.\d", said)


def test_a_caption_speaks_only_of_what_is_drawn(tmp_path):
    def caption_and_line(path):
        text = path.read_text(encoding="utf-8")
        return "The upright line" in text, '<u style="left:' in text

    assert caption_and_line(of_example(tmp_path, "ranking")) == (False, False)
    assert caption_and_line(report(tmp_path, "ranking", events("ranking", 600, days=3))) == (True, True)


def test_the_league_that_a_finding_names_is_drawn(tmp_path, public_data):
    columns = {"home": "prob1", "tie": "probtie", "away": "prob2"}
    outcomes = {name: f"{column}_outcome" for name, column in columns.items()}
    fields = json.dumps({"ts": "date", "scores": columns, "label": outcomes})
    source, path = public_data / "soccer" / "club_soccer_matches.csv", tmp_path / "report.html"
    flags = "--task=multiclass", f"--set=fields={fields}", "--segment=league", "-o", str(path)
    CliRunner().invoke(app, ["evaluate", str(source), *flags], catch_exceptions=False)
    league = re.search(r"worse for league = (.*?)\. There", " ".join(findings(path)))[1]
    sizes = pl.read_csv(source)["league"].value_counts(sort=True)
    assert league not in sizes["league"][:5]
    assert any(figures(path)["f1_macro by league"][league]["y"])


@pytest.mark.parametrize("task", TASKS)
def test_one_row_makes_a_report(tmp_path, task):
    [record] = events(task, 1)
    timeless = {name: value for name, value in record.items() if name not in ("ts", "answered")}
    assert findings(report(tmp_path, task, [timeless]))


def test_a_failed_write_leaves_the_old_report(tmp_path, monkeypatch):
    old = report(tmp_path, "feedback", [{"label": 3}]).read_bytes()
    write = Path.write_text

    def until_full(path, text, **options):
        write(path, text[:1000], **options)
        if path.suffix == ".tmp":
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", until_full)
    with pytest.raises(RunError, match="No space left"):
        report(tmp_path, "feedback", [{"label": 9}])
    assert (tmp_path / "report.html").read_bytes() == old
    assert {each.name for each in tmp_path.iterdir()} == {"events.jsonl", "report.html"}
