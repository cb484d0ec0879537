"""`evaluate` and `replay` as commands: what they print, write and exit with."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.commands.cli import monitor, refusal, succeeds

COLUMNS = (
    "at,model,view,window,start,end,dimension,segment,metric,class,predicted_class,value,lower,upper,reason"
)
BINARY = ["evaluate", "rows.csv", "--task", "binary"]


@pytest.fixture(autouse=True)
def _rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shops = ["=1+1", "\x1b[2J[bold]x"]
    rows = [
        (each, 90 * each, 0.9 if each < 40 or each >= 80 else 0.1, 1, shops[each % 2]) for each in range(120)
    ]
    pl.DataFrame(rows, ["id", "ts", "score", "label", "shop"], orient="row").write_csv("rows.csv")


def test_a_table_for_a_person_keeps_text_as_text():
    outcome = succeeds(*BINARY, "--segment", "shop")
    assert ["recall", "0.6667"] in [line.split()[:2] for line in outcome.out.splitlines()]
    assert "\\x1b[2J[bold]x" in outcome.out
    assert outcome.err.endswith("120 rows read: 0 rejected, 0 repeated, 0 unmatched\n")


def test_a_terminal_that_lacks_a_letter_gets_it_spelt_out():
    Path("rows.csv").write_text("score,label,shop\n0.9,1,España\n0.1,0,Köln\n", encoding="utf-8")
    command = [sys.executable, "-m", "monitor", *BINARY, "--segment", "shop"]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"Espa\xf1a" in shown


def test_a_bug_does_not_pass_for_a_failed_check(monkeypatch):
    monkeypatch.setattr("monitor.api.evaluation", lambda *_, **__: 1 / 0)
    outcome = monitor(*BINARY)
    assert outcome.status == 3
    assert "ZeroDivisionError" in outcome.err


def test_each_output_holds_the_same_table():
    for suffix in ("jsonl", "csv", "parquet"):
        succeeds(*BINARY, "--segment", "shop", "-o", f"out.{suffix}")
    typed = pl.read_parquet("out.parquet")
    lines = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    cells = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert typed.columns == list(lines[0]) == list(cells[0]) == COLUMNS.split(",")
    assert [each["value"] for each in lines] == typed["value"].to_list()
    assert [float(each["value"]) if each["value"] else None for each in cells] == typed["value"].to_list()
    assert lines[0]["start"] == cells[0]["start"] == "1970-01-01T00:00:00Z"
    assert typed.filter(pl.col("value").is_null())["reason"].null_count() == 0
    assert "'=1+1" in {each["segment"] for each in cells}


def test_a_configured_check_sets_the_exit_status_and_replay_names_the_episode():
    check = ["--set", "checks=[{metric: recall, min: 0.6, name: misses}]"]
    assert [monitor(*BINARY, *check, *split).status for split in ([], ["--split", "1h"])] == [0, 1]
    outcome = monitor("replay", *BINARY[1:], *check, "--set", "label_wait=1m", "--set", "windows=1h")
    assert outcome.status == 1
    assert "check misses fails from 1970-01-01 02:00 to 1970-01-01 02:00: recall is 0" in outcome.out


@pytest.mark.parametrize(
    ("check", "flags", "said"),
    [
        ("min: 0.9, min_labelled: 500", [], "120 labelled, and it needs 500"),
        ("max_drop: 0.1", [], "there is no reference"),
        ("min: 0.1", ["--split", "100"], None),
    ],
)
def test_a_gate_that_judged_nothing_says_so(check, flags, said):
    outcome = succeeds(*BINARY, "--set", f"checks=[{{metric: recall, name: gate, {check}}}]", *flags)
    warnings = [line for line in outcome.err.splitlines() if "check gate" in line]
    assert warnings == ([f"warning: check gate could not be judged: {said}."] if said else [])


def test_a_time_format_and_a_decimal_comma_need_no_quotes():
    Path("rows.csv").write_text("ts;prediction;label\n01/03/2024;1,250;1\n")
    spelling = ["--set", "decimal=,", "--set", "time_format=%d/%m/%Y"]
    succeeds("evaluate", "rows.csv", "--task", "regression", *spelling, "-o", "out.csv")
    mae = pl.read_csv("out.csv").filter(metric="mae")
    assert mae["start", "value"].row(0) == ("2024-03-01T00:00:00Z", 0.25)


def test_steps_that_run_backwards_are_refused():
    steps = ["--set", "label_wait=1m", "--from", "1970-01-02", "--to", "1970-01-01"]
    assert "--from is later than --to" in refusal("replay", *BINARY[1:], *steps)


def test_a_default_check_never_sets_it():
    outcome = succeeds("replay", *BINARY[1:], "--set", "label_wait=1m", "--step", "5d", "--to", "1970-01-06")
    assert "check feed_quiet fails" in outcome.out
    assert "(the input's predictions end before this)" in outcome.out


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--field", "score=scor"], "there is no column 'scor'. Did you mean 'score'?"),
        (["--field", "score"], "--field: 'score' should be a name, = and a value."),
        (["--segment", "shops"], "Did you mean 'shop'?"),
        (["--set", "treshold=1"], "Did you mean 'threshold'?"),
        (["--split", "daily"], "--split: 'daily' is not a length"),
        (["--as-of", "noon"], "--as-of: 'noon' is not a time"),
        (["--as-of", "20260301"], "could be a date or a number. Write a time as in 2026-03-01"),
        (["--as-of", "202603011200"], "could be a date or a number"),
        (["--split", "20260301"], "--split: 20260301 could be a date or a number"),
        (["--split", "20260301,20260401"], "--split: 20260301 could be a date"),
        (["--max-rejected", "5"], "is not a fraction"),
        (["-o", "out.txt"], "must end in one of"),
        (["-o", "rows.csv"], "is also an input"),
        (["-o", "no/out.csv"], "there is no folder no"),
        (["absent.csv"], "absent.csv"),
    ],
)
def test_bad_flags(flags, said):
    assert said in refusal(*BINARY, *flags)


def test_past_max_rejected_it_lists_the_values_and_writes_nothing():
    Path("rows.csv").write_text("label,score\nfraud,.9\nok,.6\nfraud,.4\nok,.1\n")
    said = refusal(*BINARY, "-o", "out.csv")
    assert all(each in said for each in ("4 of 4 rows", "invalid_label: 4", "line 2", "'fraud'", "'ok'"))
    assert [each.name for each in Path().iterdir()] == ["rows.csv"]
    assert "Did you mean 'fraud'?" in refusal(*BINARY, "--set", "positive=Fraud")


def test_files_that_share_no_id_are_refused_with_ids_from_both():
    Path("labels.csv").write_text("id,label\n007,1\n008,0\n")
    said = refusal(*BINARY, "labels.csv")
    assert all(each in said for each in ("share no id", "'0', '1'", "'007', '008'"))


def test_labels_with_no_time_are_replayed_only_in_settled():
    Path("labels.csv").write_text("id,label\n1,1\n2,0\n")
    outcome = succeeds("replay", *BINARY[1:], "labels.csv", "--set", "label_wait=1m", "-o", "out.parquet")
    assert "only the view `settled`" in outcome.err
    assert set(pl.read_parquet("out.parquet")["view"]) <= {"settled", "reference"}
