"""What the report says, where the truth was planted."""

import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from monitor.analysis.changes import dates, deviate
from tests.outputs.report.scenes import DAY, START, events, findings, report


def errors(sizes, days=20, size=4000, seed=0, **columns):
    """A regression whose errors, on each day and in each country, have the size that `sizes` gives."""
    rng = np.random.default_rng(seed)
    day, country = np.arange(size) * days / size, rng.choice(["DE", "FR", "US"], size, p=[0.04, 0.48, 0.48])
    return [
        {
            "ts": START + int(at * DAY),
            "country": where,
            "label": label,
            "prediction": label + sizes(at, where) * noise,
        }
        | {name: value(at) for name, value in columns.items()}
        for at, where, label, noise in zip(
            day, country.tolist(), rng.normal(100, 30, size), rng.normal(size=size), strict=True
        )
    ]


def test_a_change_is_dated_measured_and_located(tmp_path):
    records = events("binary")

    def auc(rows):
        return f"{roc_auc_score([each['label'] for each in rows], [each['score'] for each in rows]):.3f}"

    change, worst = findings(report(tmp_path, "binary", records))
    day = int(re.search(r"around 2026-03-(\d\d)\.", change)[1])
    assert abs(day - 11) <= 1
    sides = records[: 200 * (day - 1)], records[200 * (day - 1) :]
    german = [[each for each in side if each["country"] == "DE"] for side in sides]
    assert change.startswith(f"roc_auc fell from {auc(sides[0])} to {auc(sides[1])} around")
    assert f"It lies in country = DE, which went from {auc(german[0])} to {auc(german[1])}" in change
    assert worst.startswith("The model does clearly worse for country = DE.")


def test_a_steady_model_raises_nothing(tmp_path):
    steady, even = findings(report(tmp_path, "binary", events("binary", broken_from=99)))
    assert steady.startswith("roc_auc shows no lasting change in 15 periods.")
    assert steady.endswith("and chance could explain that.")
    assert even.startswith("No segment is clearly worse than the whole.")


def test_an_outage_has_a_start_and_an_end(tmp_path):
    said = findings(report(tmp_path, "regression", errors(lambda day, _: 2 if 8 <= day < 10 else 1)))
    assert [each.split()[1::6][:2] for each in said[:2]] == [["rose", "2026-03-09."], ["fell", "2026-03-11."]]
    assert "not confined to one segment" in said[0]


def test_a_change_that_the_whole_hides_is_found_in_its_segment(tmp_path):
    records = errors(lambda day, where: (0.1 if day < 12 else 0.4) if where == "DE" else 1)
    first = findings(report(tmp_path, "regression", records))[0]
    assert first.startswith("In country = DE, mae rose")
    assert "around 2026-03-13" in first


def test_a_new_version_is_named(tmp_path):
    records = errors(lambda day, _: 1 if day < 5 else 2, version=lambda day: "v1" if day < 5 else "v2")
    assert "version = v2 first appears after it." in findings(report(tmp_path, "regression", records))[0]


def test_ups_and_downs_are_not_a_change(tmp_path):
    levels = np.random.default_rng(1).uniform(1, 2, 20)
    said = findings(report(tmp_path, "regression", errors(lambda day, _: levels[int(day)])))
    assert "no lasting change" in said[0]
    assert "times that of sampling alone" in said[0]


def test_a_shift_in_the_predictions_needs_no_labels(tmp_path):
    records = [{"ts": START + row * 432, "prediction": row % (4 if row < 1000 else 2)} for row in range(2000)]
    said = "\n".join(findings(report(tmp_path, "clustering", records)))
    assert "Quality cannot be judged yet." in said
    assert (
        "in the predictions fell from 25.0% to 0.0% around 2026-03-06" in said
        or "rose from 25.0% to 50.0% around 2026-03-06" in said
    )


@pytest.mark.parametrize(
    ("found", "false_alarms", "claim"),
    [(5, 8, "no better"), (5, 4, "not clearly better"), (50, 0, None)],
)
def test_accuracy_is_held_against_the_largest_class(tmp_path, found, false_alarms, claim):
    labels = ["fraud"] * 50 + ["ok"] * 950
    records = [
        {"label": label, "prediction": "fraud" if row < found or row >= 1000 - false_alarms else "ok"}
        for row, label in enumerate(labels)
    ]
    said = [each for each in findings(report(tmp_path, "multiclass", records)) if "always answering" in each]
    assert [each.split(" The model")[0] for each in said] == [
        f"Accuracy is {claim} than always answering “ok”."
    ] * bool(claim)
    assert all("that answer for 95.0%" in each for each in said)


def test_a_saved_reference_is_compared_with(tmp_path):
    saved = str(tmp_path / "good.reference")
    report(tmp_path, "regression", errors(lambda *_: 1, size=400), "--save-reference", saved)
    worse = report(
        tmp_path, "regression", errors(lambda *_: 2, size=400, seed=1), "--set", f"reference={saved}"
    )
    assert "in the saved reference. The gap is larger" in findings(worse)[0]


def test_noise_is_seldom_dated_and_a_step_is_dated_well():
    rng, z = np.random.default_rng(0), deviate(59)
    assert sum(bool(dates(rng.normal(size=60), np.ones(60), z)) for _ in range(300)) <= 6
    stepped = [dates(rng.normal(size=60) + 3 * (np.arange(60) >= 40), np.ones(60), z) for _ in range(100)]
    assert sum(len(each) == 1 and abs(each[0] - 40) <= 1 for each in stepped) >= 90


def test_a_class_that_is_never_found_is_named(tmp_path):
    records = [{"label": "abc"[row % 3], "prediction": "aba"[row % 3]} for row in range(300)]
    assert "The class “c” is hardly ever found. Its recall is 0.0%." in findings(
        report(tmp_path, "multiclass", records)
    )


def test_a_replay_in_which_nothing_settles_says_so(tmp_path):
    flags = "--step", "1d", "--set", "label_wait=30d", "--set", "default_label=0"
    said = findings(report(tmp_path, "binary", events("binary", 100, days=2), *flags, command="replay"))
    assert "Quality cannot be judged yet. roc_auc is undefined: no prediction has settled." in said


def test_rows_without_times_are_followed_piece_by_piece(tmp_path):
    records = [{"label": row % 2, "prediction": row % 5 * (1 + row // 300)} for row in range(600)]
    assert "--split ROWS" in findings(report(tmp_path, "regression", records))[-1]
    assert "around piece 4." in findings(report(tmp_path, "regression", records, "--split", "100"))[0]


def test_the_stub_of_a_period_is_not_a_change(tmp_path):
    """The last period has 73 rows of 40 classes, and on so few a macro average is low."""
    rng = np.random.default_rng(0)
    guesses = np.where(rng.random(4000) < 0.5, np.arange(4000) % 40, rng.integers(0, 40, 4000)).tolist()
    records = [{"ts": START + 99 * row, "label": row % 40, "prediction": guesses[row]} for row in range(4000)]
    assert "no lasting change" in findings(report(tmp_path, "multiclass", records))[0]
