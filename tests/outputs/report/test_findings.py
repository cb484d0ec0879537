"""What the report says, where the truth was planted."""

import json
import re

import numpy as np
import pytest
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from typer.testing import CliRunner

import monitor
from monitor.commands import app
from tests.outputs.report.scenes import (
    CAR_LOAN,
    DAY,
    START,
    coco_days,
    events,
    figures,
    findings,
    marked,
    problems,
    report,
    rescaled,
    tables,
)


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
    assert "Where country is “DE”" in change
    assert f"is {auc(german[1])} since 2026-03-{day}, against {auc(german[0])} before." in change
    assert worst.startswith("The model does clearly worse for country = DE.")


def test_a_steady_model_raises_nothing(tmp_path):
    path = report(tmp_path, "binary", events("binary", broken_from=99))
    steady, even = findings(path)
    assert marked(path, "good") == [steady, even]
    assert steady.startswith("roc_auc shows no lasting change in 15 periods.")
    assert steady.endswith("and chance could explain that.")
    assert even.startswith("No segment is clearly worse than the whole.")


def at_one_half(metric, records):
    found = metric([each["label"] for each in records], [each["score"] >= 0.5 for each in records])
    return f"{found:.3f}" if found else "0"


def test_a_fall_that_the_headline_does_not_show_is_a_problem(tmp_path):
    records = rescaled()
    path = report(tmp_path, "binary", records, "--feature=income")
    [fall], sides = problems(path), (records[:2000], records[2000:])
    f1, recall = ([at_one_half(metric, each) for each in sides] for metric in (f1_score, recall_score))
    assert fall.startswith(f"f1 fell from {f1[0]} to {f1[1]} around 2026-03-11.")
    assert f"recall fell from {recall[0]} to {recall[1]}" in fall
    assert any(each.startswith("roc_auc shows no lasting change") for each in marked(path, "plain"))
    assert not marked(path, "good")
    assert "level" in figures(path)["f1"]


def test_a_gap_from_the_reference_that_the_headline_does_not_show_is_a_problem(tmp_path):
    records, saved = rescaled(), str(tmp_path / "good.reference")
    report(tmp_path, "binary", records[:2000], "--save-reference", saved)
    path = report(tmp_path, "binary", records[2000:], "--set", f"reference={saved}")
    [gap], before = problems(path), at_one_half(f1_score, records[:2000])
    assert gap.startswith(f"f1 is worse than in the reference. f1 is 0, against {before} in the reference.")
    assert not marked(path, "good")
    assert not problems(report(tmp_path, "binary", rescaled(1000, 5, seed=1), "--set", f"reference={saved}"))


def test_each_of_two_falls_is_told_once(tmp_path):
    """First the scores fall and keep their order. Then the labels stop fitting them."""
    records = rescaled(broken_from=5)
    for each, other in zip(records[2000:], records[:1000], strict=True):
        each["label"] = other["label"]
    said = [(each.split()[0], each.split()[7]) for each in problems(report(tmp_path, "binary", records))]
    assert said == [("roc_auc", "2026-03-11."), ("f1", "2026-03-06.")]


def test_an_outage_has_a_start_and_an_end(tmp_path):
    said = findings(report(tmp_path, "regression", errors(lambda day, _: 2 if 8 <= day < 10 else 1)))
    assert [each.split()[1::6][:2] for each in said[:2]] == [["rose", "2026-03-09."], ["fell", "2026-03-11."]]
    assert "No one segment explains that." in said[0]


def test_a_change_that_the_whole_hides_is_found_in_its_segment(tmp_path):
    records = errors(lambda day, where: (0.1 if day < 12 else 0.4) if where == "DE" else 1)
    first = findings(report(tmp_path, "regression", records))[0]
    assert first.startswith("In country = DE, mae rose")
    assert "around 2026-03-13" in first


def test_a_new_version_is_named(tmp_path):
    records = errors(lambda day, _: 1 if day < 5 else 2, version=lambda day: "v1" if day < 5 else "v2")
    assert "version is “v2” in 100.0% of rows" in findings(report(tmp_path, "regression", records))[0]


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
    assert "in the reference. Chance does not explain that." in findings(worse)[0]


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


@pytest.mark.parametrize("before", [0, 0.05])
def test_a_version_that_comes_with_a_fall_is_not_blamed(tmp_path, before):
    """From the fall on, a random half of the rows is v2."""
    rng = np.random.default_rng(2)
    records = errors(
        lambda day, _: 1 if day < 12 else 2,
        version=lambda day: "v2" if rng.random() < (before if day < 12 else 0.5) else "v1",
    )
    path = report(tmp_path, "regression", records)
    fall, *others = findings(path)
    assert fall.startswith("mae rose")
    assert "2026-03-13" in fall
    assert "No one segment explains that." in fall
    assert [each.split(".")[0] for each in others] == ["No segment is clearly worse than the whole"]
    assert [row[5] for row in tables(path, "By version")[1:]] == ["", ""]


def test_a_worse_version_is_compared_over_its_own_days(tmp_path):
    """It came after a larger improvement, so over all the days it looks the better one."""
    records = errors(lambda day, _: 4 if day < 10 else 1)
    for place, each in enumerate(records):
        each["version"] = "v2" if place >= 3000 and place % 2 else "v1"
        each["prediction"] += (each["prediction"] - each["label"]) * (each["version"] == "v2") / 2
    missed = np.array([abs(each["prediction"] - each["label"]) for each in records[3000:]])
    assert (
        f"The model does clearly worse for version = v2. There mae is {missed[1::2].mean():.3f}, "
        f"against {missed.mean():.3f} overall from 2026-03-16, on 500 rows."
    ) in "".join(findings(report(tmp_path, "regression", records)))


@pytest.mark.parametrize(("day", "where"), [(8, "FR"), (0, "FR"), (18, "DE FR US")])
def test_a_return_from_a_good_day_is_no_problem(tmp_path, day, where):
    records = errors(lambda at, country: 0.1 if int(at) == day and country in where else 1)
    if not day:  # the whole population does not move
        records = errors(lambda at, country: 1 if at >= 1 else 0.2 if country == where else 1.8)
    assert not problems(report(tmp_path, "regression", records))


def test_a_fall_in_the_last_hours_is_found(tmp_path):
    records = errors(lambda day, _: 1 if day < 20 else 3, days=20.25, size=4200)
    [fall] = problems(report(tmp_path, "regression", records))
    assert "around 2026-03-21" in fall


def test_the_boxes_of_an_image_count_as_one_row(tmp_path, public_data):
    for seed in range(3):
        records = coco_days(public_data / "coco", seed)
        said = findings(report(tmp_path, "detection", records, "--split", "1d"))
        assert "Chance does not explain" not in "".join(said)


@pytest.mark.parametrize(("rows", "drawn"), [(1, []), (200, ["reference (the first piece)"])])
def test_a_reference_is_drawn_only_from_enough_rows(tmp_path, rows, drawn):
    records = errors(lambda *_: 1, days=3, size=600)[200 - rows :]
    traces = figures(report(tmp_path, "regression", records, "--split", "1d"))["mae"]
    assert [name for name in traces if "reference" in name] == drawn


def test_segments_are_ranked_by_what_they_add_to_the_change(tmp_path):
    def table(later):
        records = errors(lambda day, where: {"FR": 3, "US": later if day >= 10 else 1, "DE": 1}[where])
        return records, tables(report(tmp_path, "regression", records), "By country")

    assert table(1)[1][1][0] == "FR"
    records, (heads, first, *_) = table(2.5)
    missed = [
        np.mean([abs(each["prediction"] - each["label"]) for each in side if each["country"] == "US"])
        for side in (records[:2000], records[2000:])
    ]
    shown = dict(zip(heads, first, strict=True))
    assert [shown[name] for name in ("country", "before", "after")] == ["US", *(f"{x:.3f}" for x in missed)]


def test_inputs_that_drift_are_named_and_dated(tmp_path):
    rng = np.random.default_rng(3)
    columns = {
        "income": lambda day: None if 8 <= day < 10 and rng.random() < 0.4 else rng.lognormal(10),
        "plan": lambda day: "gold" if day >= 15 and rng.random() < 0.1 else "basic",
        "age": lambda _: rng.normal(40, 10),
    }
    records, flags = errors(lambda *_: 1, **columns), [f"--feature={name}" for name in columns]
    path = report(tmp_path, "regression", records, *flags)
    missing = np.mean([each["income"] is None for each in records[1600:2000]])
    gold = np.mean([each["plan"] == "gold" for each in records[3000:]])
    assert findings(path)[0].startswith("2 inputs drifted: income, plan.")
    assert (
        f"income is missing in {missing:.1%} of rows from 2026-03-09 until 2026-03-11," in findings(path)[0]
    )
    assert f"plan is “gold” in {gold:.1%} of rows from 2026-03-16, against 0.0% before." in findings(path)[0]
    assert not problems(path)

    saved = str(tmp_path / "early.reference")
    report(tmp_path, "regression", records[:1000], *flags, "--save-reference", saved)
    said = findings(report(tmp_path, "regression", records[3000:], *flags, "--set", f"reference={saved}"))
    assert f"1 input drifted: plan. plan is “gold” in {gold:.1%} of rows, against 0.0% in the ref" in said[0]


@pytest.mark.parametrize("reference", [False, True])
def test_a_drift_is_told_by_the_side_that_grew(tmp_path, reference):
    records, flags = rescaled(), ["--feature=income", "--feature=currency"]
    for place, each in enumerate(records):
        each["income"] = each["income"] if place % 10 else None
        each["currency"] = "EUR" if place < 2000 else "eur"
    if reference:
        report(tmp_path, "binary", records[:2000], *flags, "--save-reference", str(tmp_path / "a.reference"))
        flags += ["--set", f"reference={tmp_path / 'a.reference'}"]
    said = " ".join(findings(report(tmp_path, "binary", records[2000 * reference :], *flags)))
    edge, *shares = re.search(
        r"income is below ([\d,]+) in ([\d.]+)% of rows[^%]*against ([\d.]+)%", said
    ).groups()
    below = np.array([each["income"] for each in records], float) < float(edge.replace(",", ""))
    assert list(map(float, shares)) == pytest.approx(
        [100 * below[2000:].mean(), 100 * below[:2000].mean()], abs=0.051
    )
    assert "currency is “eur” in 100.0% of rows" in said


def test_a_huge_edge_is_short(tmp_path):
    records = errors(lambda *_: 1, days=5, size=1000, age=lambda day: 12 if day < 3 else 1e30)
    said = findings(report(tmp_path, "regression", records, "--set=features=[{field: age, edges: [10, 16]}]"))
    assert f"age is {6 * 2**64:.2e} or more in 100.0% of rows from 2026-03-04" in said[0]


def test_a_check_that_still_fails_names_the_segment_that_fails_now(tmp_path):
    records = errors(
        lambda day, where: 5 if (where == "FR" and 1 <= day < 2) or (where == "US" and day >= 4) else 1,
        days=6,
        size=1200,
    )
    records = [each | {"id": place} for place, each in enumerate(records)]
    flags = "--step=1d", "--set=label_wait=1h", "--set=windows=1d"
    check = "--set=checks=[{name: near, metric: mae, max: 2, dimension: country}]"
    path = report(tmp_path, "regression", records, *flags, check, command="replay", status=1)
    [said] = [each for each in findings(path) if each.startswith("The check near")]
    assert said.startswith(
        "The check near failed 2 times, and still does at the end. It has failed for country = US since"
    )
    assert "FR" not in said
    assert [row[1] for row in tables(path, "Episodes") if row[0] == "near"] == [
        "country = FR",
        "country = US",
    ]


def test_the_four_inputs_of_the_car_loans_that_drift_are_named(tmp_path, public_data):
    fields = {"ts": "timestamp", "score": "y_pred_proba", "prediction": "y_pred", "label": "repaid"}
    flags = [f"--field={name}={column}" for name, column in fields.items()]
    flags += [f"--feature={name}" for name in CAR_LOAN]
    source, path = public_data / "car_loan" / "car_loan.parquet", tmp_path / "report.html"
    CliRunner().invoke(app, ["evaluate", str(source), "--task=binary", *flags, "-o", str(path)])
    said = " ".join(findings(path))
    assert {name: name in said for name in CAR_LOAN} == CAR_LOAN
    assert re.search(r"roc_auc fell from 0.97\d to 0.96\d around 2019-0(3-25|4-01)", said)


def broken_input(labelled_until=99):
    """From day 12, income is missing in a fifth of the rows, and there the predictions are too low."""
    rng = np.random.default_rng(4)
    records = errors(
        lambda *_: 1,
        income=lambda day: None if day >= 12 and rng.random() < 0.2 else rng.lognormal(10),
        age=lambda day: rng.normal(40 if day < 12 else 50, 10),
    )
    for place, each in enumerate(records):
        each["id"] = place
        each["prediction"] -= 80 * (each["income"] is None)
        if place >= 200 * labelled_until:
            del each["label"]
    return records


@pytest.mark.parametrize(
    ("command", "labelled_until", "reference"),
    [("evaluate", 99, False), ("evaluate", 12, False), ("replay", 99, False), ("replay", 99, True)],
)
def test_the_cause_is_the_one_that_explain_gives(tmp_path, command, labelled_until, reference):
    records = broken_input(labelled_until)
    settings = {"label_wait": "1d", "windows": ["1d"], "features": ["income", "age"]}
    settings |= {"reference": {"from": START, "to": START + 5 * DAY}} if reference else {}
    flags = [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]
    flags += ["--step=5d"] * (command == "replay")
    said = findings(report(tmp_path, "regression", records, *flags, command=command))
    [cause] = monitor.explain(tmp_path / "events.jsonl", task="regression", settings=settings)["sentence"]
    missing = np.mean([each["income"] is None for each in records[2400:]])
    assert cause.startswith(f"income is missing in {missing:.1%} of rows since 2026-03-13")
    [told] = [each for each in said if cause in each]
    assert not re.search(r"\bage\b", told)
    assert any(each.startswith("2 inputs drifted") for each in said)
