"""`monitor.report`"""

import html
import inspect
import json
import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import monitor
from monitor.outputs.report import figures, plots
from monitor.outputs.report.parts import Card
from monitor.tasks import TASKS
from tests.outputs.report import scenes
from tests.outputs.report.scenes import events

EXAMPLES = Path(__file__).parents[3] / "examples"
MODEL = {"task": "binary", "fields": {"label_ts": "answered"}, "segments": ["country", "device"]}
NAMES = ["<b>R&amp;D</b>", '"></iframe><img src>', "$1 to $5", "--ink"]


@pytest.fixture(scope="module")
def rows():
    return pl.DataFrame(events("binary", 1500, days=6, broken_from=3))


@pytest.fixture(scope="module")
def found(rows):
    return monitor.report(rows, split="1d", **MODEL)


def test_it_takes_what_evaluate_takes_and_has_its_readings(rows, found):
    assert inspect.signature(monitor.report).parameters == inspect.signature(monitor.evaluate).parameters
    assert_frame_equal(found.readings, monitor.evaluate(rows, split="1d", **MODEL), check_exact=True)


def test_with_no_split_it_draws_periods_and_reads_the_whole(rows, tmp_path):
    files = {"save_reference": tmp_path / "reference", "thresholds": tmp_path / "thresholds.csv"}
    whole = monitor.report(rows, **MODEL, **files)
    assert len(whole.charts["roc_auc"].data[1].y) > 1
    value = whole.readings.filter(metric="roc_auc", dimension="all")["value"].item()
    assert value == pytest.approx(sk.roc_auc_score(rows["label"], rows["score"]))
    assert all(each.exists() for each in files.values())


def test_the_file_the_findings_and_the_charts_are_those_of_the_command(rows, found, tmp_path):
    theirs = scenes.report(tmp_path, "binary", rows.to_dicts(), "--split", "1d")
    found.save(ours := tmp_path / "ours.html")
    assert ours.read_bytes() == theirs.read_bytes()
    told = found.findings.select(told=pl.col("claim") + " " + pl.col("support"))["told"]
    assert told.to_list() == scenes.findings(theirs)
    assert list(found.charts) == list(scenes.figures(theirs))
    assert found.findings.select("mark", "dimension", "segment").row(0) == ("Problem", "country", "DE")
    assert repr(found).splitlines()[1] == f"Problem: {found.findings['claim'][0]}"
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


def test_the_figures_hold_scikit_learns_numbers(rows, found):
    days = rows.group_by((pl.col("ts") - scenes.START) // scenes.DAY, maintain_order=True)
    _, daily = found.charts["roc_auc"].select_traces({"name": "each period"})
    assert daily.y == pytest.approx([sk.roc_auc_score(day["label"], day["score"]) for _, day in days])
    assert (found.charts["roc_auc"].layout.title.text, daily.line.color) == (
        "roc_auc",
        "rgba(37, 99, 235, 1)",
    )
    curve = found.charts["ROC curve"].data[1]
    exact = np.column_stack(sk.roc_curve(rows["label"], rows["score"], drop_intermediate=False)[:2])
    assert max(np.abs(exact - point).max(axis=1).min() for point in zip(curve.x, curve.y, strict=True)) < 1e-6


def test_changing_a_figure_changes_neither_the_report_nor_another(rows):
    own = monitor.report(rows.head(20), task="binary")
    before = own._repr_html_()
    own.charts["ROC curve"].update_traces(line_color="red").update_layout(template_layout_font_size=30)
    assert own.charts["Calibration"].layout.template.layout.font.size == 12
    assert own._repr_html_() == before


@pytest.mark.parametrize("task", TASKS)
def test_plotly_accepts_every_chart_of_every_task(task):
    config = EXAMPLES / task / "monitor.yaml"
    files = [*config.parent.glob("predictions.*"), *config.parent.glob("labels.*")]
    charts = monitor.report(*files, config=config, split="1h").charts
    assert charts
    assert not any(re.search(r'"--\w', each.to_json()) for each in charts.values())


def test_a_figure_shows_a_check_and_when_it_failed(rows):
    checked = monitor.report(
        rows, task="binary", split="3d", settings={"checks": [{"metric": "f1", "min": 1}]}
    )
    assert [each.name for each in checked.charts["f1"].layout.shapes][:2] == ["a check fails", "min 1"]


def test_charts_with_one_title_are_all_kept():
    card = Card("a", "", plots.chart([], {}, {}))
    assert list(figures.by_title([card, card])) == ["a", "a (2)"]


@pytest.mark.parametrize(
    ("name", "why"), [("a.pdf", "must end in .html"), ("no/a.html", "there is no folder")]
)
def test_save_refuses(found, tmp_path, name, why):
    with pytest.raises(monitor.InputError, match=why):
        found.save(tmp_path / name)


@pytest.mark.slow
def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((EXAMPLES / "binary" / "notebook.ipynb").read_text("utf-8"))["cells"]
    exec("\n".join("".join(each["source"]) for each in cells if each["cell_type"] == "code"), {})
    assert re.search("around 2026-03-21.*income is missing", scenes.problems(tmp_path / "report.html")[0])


def test_in_a_figure_users_text_is_no_markup_and_no_formula():
    rows = pl.DataFrame({"prediction": NAMES, "label": NAMES})
    ticks = monitor.report(rows, task="multiclass").charts["Confusion matrix"].layout.yaxis.ticktext
    assert set(map(html.unescape, ticks)) == set(NAMES)
    assert not set("<$") & set("".join(ticks))


@pytest.mark.slow
def test_two_reports_share_a_page_with_no_network(browser, tmp_path):
    names, path, faults = NAMES[:2], tmp_path / "notebook.html", []
    reports = [monitor.report(pl.DataFrame({"label": [3, 9]}), task="feedback", model=each) for each in names]
    path.write_text("<meta charset=utf-8>" + "".join(each._repr_html_() for each in reports), "utf-8")
    with browser.new_context(offline=True) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("requestfailed", lambda request: faults.append(request.url))
        tab.goto(path.as_uri())
        for frame, name in zip(tab.main_frame.child_frames, names, strict=True):
            frame.wait_for_selector("body[data-drawn] .chart .point", timeout=120_000)
            assert (frame.locator("h1").text_content(), frame.evaluate("origin")) == (name, "null")
        frame.get_by_role("link", name="All metrics").click()
        frame.locator("#all-metrics:target").wait_for()
        assert tab.locator("body *").count() == 2
    assert faults == []
