"""The report in Chromium."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from typer.testing import CliRunner

from monitor.commands import app
from monitor.tasks import TASKS
from tests.outputs.report.scenes import START, events, report

CURVES = {"ROC curve", "Precision and recall", "Calibration"}
SUITED = {
    "binary": {*CURVES, "f1 against the threshold", "Confusion matrix", "Scores"},
    "multiclass": {*CURVES, "Confusion matrix", "Share of each class"},
    "multilabel": {*CURVES, "Share of each class"},
    "regression": {"Residuals", "How close predictions come", "Predictions and labels", "Quantiles"},
    "ranking": {"Metrics at each depth", "First relevant item"},
    "detection": {"Precision and recall", "By overlap", "By size of box", "Share of each class"},
    "clustering": {"Classes in each cluster", "Cluster sizes"},
    "transcription": {"Kinds of word error", "Errors at each scale"},
    "feedback": {"Promoters and detractors"},
}
DRAWN = "path.js-line, .point, .hm image"


@pytest.fixture
def opened(browser):
    """Opens a report with no network, and fails on any error or request."""
    faults = []
    with browser.new_context(offline=True) as context:

        def open_(path):
            tab = context.new_page()
            tab.on("pageerror", faults.append)
            tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
            tab.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or faults.append(sent.url))
            tab.goto(path.as_uri())
            tab.wait_for_selector("body[data-drawn]", timeout=120_000)
            return tab

        yield open_
    assert faults == []


def charts(tab, section):
    """The number of marks that each chart shows, by its title."""
    script = "(all, marks) => all.map(each => [each.ariaLabel, each.querySelectorAll(marks).length])"
    return dict(tab.locator(f"#{section} .chart").evaluate_all(script, DRAWN))


@pytest.mark.parametrize("task", TASKS)
def test_each_task_gets_its_findings_and_the_charts_that_suit_it(task, tmp_path, opened):
    tab = opened(report(tmp_path, task, events(task, 1500, days=6, broken_from=3), "--split", "1d"))
    first = tab.locator(".findings li").first.inner_text()
    assert "around 2026-03-04" in first
    assert "Where country is “DE”" in first
    assert set(charts(tab, "in-detail")) == SUITED[task]
    drawn = charts(tab, "in-detail") | charts(tab, "over-time") | charts(tab, "input")
    assert all(drawn.values()), drawn
    assert ("Label delay" in drawn) == (task != "feedback")
    assert tab.locator("#segments tbody tr").first.inner_text().split()[0] == "DE"
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_replay_shows_its_episodes_and_its_nowcast_against_what_settled(tmp_path, opened):
    flags = (
        "--step",
        "12h",
        "--set",
        "label_wait=1d",
        "--set",
        "windows=1d",
        "--set",
        "checks=[{metric: roc_auc, min: 0.7}]",
    )
    records = events("binary", 3000, days=8, broken_from=5, countries=["DE"])
    tab = opened(report(tmp_path, "binary", records, *flags, command="replay", status=1))
    headline, nowcast = (
        tab.locator(f'.chart[aria-label="{name}"]') for name in ("roc_auc", "Nowcast of roc_auc")
    )
    assert set(headline.locator(".legendtext").all_text_contents()) == {
        "arrived", "settled", "reference", "a check fails", "min 0.7", "change",
    }  # fmt: skip
    assert nowcast.locator(".legendtext").all_text_contents() == ["nowcast (an estimate)", "settled"]
    shade, plot = (
        headline.locator(each).first.bounding_box() for each in (".layer-below .shapelayer path", ".nsewdrag")
    )
    assert 0.5 < (shade["x"] - plot["x"]) / plot["width"] < 0.75
    assert "roc_auc_min" in tab.locator("#checks").inner_text()
    assert "The nowcast of roc_auc was off by" in tab.locator(".findings").inner_text()


def test_users_text_stays_text(tmp_path, opened):
    names = ["<b>R&amp;D</b>", "<a href='x'>a</a>", "</script><img src>", "%{x} $a$ <br>", "007"]
    rng = np.random.default_rng(0)
    records = [
        {
            "ts": START + 60 * row,
            "country": names[row % 4],
            "label": names[row % 5],
            "scores": dict(zip(names, scores, strict=True)),
        }
        for row, scores in enumerate(rng.dirichlet(np.ones(5), 600).tolist())
    ]
    records[0]["ts"] = "<i>never</i>"
    tab = opened(report(tmp_path, "multiclass", records, "--model", names[2]))
    assert tab.locator("h1").inner_text() == names[2]
    assert set(names[:4]) <= set(tab.locator("#segments td").all_inner_texts())
    assert "<i>never</i>" in tab.locator("#input").inner_text()
    roc, matrix = (tab.locator(f'.chart[aria-label="{name}"]') for name in ("ROC curve", "Confusion matrix"))
    assert set(roc.locator(".legendtext").all_text_contents()) == {"chance", *names}
    assert set(matrix.locator(".ytick text").all_text_contents()) == set(names)
    cells = matrix.evaluate("chart => chart.layout.yaxis.tickvals")
    for at, name in zip(cells, matrix.locator(".ytick text").all_text_contents(), strict=True):
        matrix.evaluate("(chart, at) => Plotly.Fx.hover(chart, {xval: at, yval: at})", at)
        matrix.locator(".hovertext", has_text=f"label {name}, predicted {name}:").wait_for()
    assert tab.locator("main img, main a, header b").count() == 0


def test_a_report_on_a_million_rows_is_small_and_exact(tmp_path, opened):
    rng, size = np.random.default_rng(0), 1_000_000
    score = rng.beta(1, 2, size)
    label = rng.random(size) < score
    rows = {"ts": START + 5 * np.arange(size), "score": score, "label": label}
    pl.DataFrame(rows).write_parquet(source := tmp_path / "events.parquet")
    output = tmp_path / "report.html"
    CliRunner().invoke(
        app, ["evaluate", str(source), "--task", "binary", "-o", str(output)], catch_exceptions=False
    )
    assert output.stat().st_size < 10_000_000
    row = opened(output).locator("#all-metrics tr", has_text="Chance that a positive").inner_text()
    assert row.split()[1] == f"{sk.roc_auc_score(label, score):.4f}"
