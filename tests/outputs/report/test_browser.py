"""The report in Chromium."""

import re
from contextlib import ExitStack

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
    "signals": {"Values of score"},
}
DRAWN = "path.js-line, .point, .hm image"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
MARKUP = "<img src=x>&amp;"


@pytest.fixture
def opened(browser):
    """Opens a report with no network, and fails on any error or request."""
    faults = []
    with ExitStack() as contexts:

        def open_(path, **device):
            tab = contexts.enter_context(browser.new_context(offline=True, **device)).new_page()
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
    assert ("Label delay" in drawn) == TASKS[task]().waits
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


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """From day 3, an input has a new value in a third of the rows, and there the predictions are too high."""
    rng = np.random.default_rng(0)
    records = events("regression", 1200, days=6, broken_from=99)
    for place, each in enumerate(records):
        each[f"plan{MARKUP}"] = MARKUP if place >= 600 and rng.random() < 1 / 3 else "basic"
        each["prediction"] = each["label"] + rng.normal() + 5 * (each[f"plan{MARKUP}"] == MARKUP)
    return records, report(
        tmp_path_factory.mktemp("incident"), "regression", records, f"--feature=plan{MARKUP}"
    )


def test_causes_and_inputs_have_their_section(incident, opened):
    records, path = incident
    share = f"{np.mean([each[f'plan{MARKUP}'] == MARKUP for each in records[600:]]):.1%}"
    tab = opened(path)
    tab.get_by_role("link", name="Causes and drift").click()
    cause, drift = tab.locator(":target .causes li").first, tab.locator(":target .inputs")
    assert cause.locator("b").inner_text().startswith(f"plan{MARKUP}: ")
    assert f"in {share} of rows since 2026-03-04" in cause.inner_text()
    assert drift.locator("h4").inner_text().startswith(f"plan{MARKUP} PSI")
    assert drift.locator(".share", has_text=MARKUP).locator("span").all_inner_texts() == [
        MARKUP,
        "",
        share,
        "0.0%",
    ]
    assert tab.locator("main img").count() == 0


def luminance(colour):
    """As WCAG 2 defines it."""
    parts = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    return np.where(parts <= 0.04045, parts / 12.92, ((parts + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


@pytest.mark.parametrize("first", ["light", "dark"])
def test_the_page_and_its_charts_follow_the_theme_and_print_light(incident, opened, first):
    tab = opened(incident[1], color_scheme=first)

    def shades(marks, part):
        script = "(all, part) => all.map(each => getComputedStyle(each)[part])"
        found = set(tab.locator(marks).evaluate_all(script, part))
        assert found, marks
        return np.array(list(map(luminance, found)))

    for scheme, media in ("dark", "screen"), ("light", "screen"), ("dark", "print"):
        tab.emulate_media(color_scheme=scheme, media=media)
        [card] = shades("article", "backgroundColor")
        assert (card < 0.5) == ((scheme, media) == ("dark", "screen"))
        assert shades(".chart .bglayer .bg", "fill").tolist() == [card]
        for marks, part, least in (
            ("main :is(p, td, h3)", "color", 4.5),
            (".chart text", "fill", 4.5),
            (".chart .js-line:not([style*='stroke-width: 0'])", "stroke", 3),
        ):
            ratios = (shades(marks, part) + 0.05) / (card + 0.05)
            assert np.maximum(ratios, 1 / ratios).min() >= least, (scheme, media, marks)


def test_on_a_phone_a_swipe_over_a_chart_scrolls(incident, opened):
    tab = opened(incident[1], **PHONE)
    chart = tab.locator('.chart[aria-label="mae"]')
    chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
    ranges = "chart => [chart.layout.xaxis.range, chart.layout.yaxis.range]"
    before, top, box = (
        chart.evaluate(ranges),
        tab.evaluate("scrollY"),
        chart.locator(".nsewdrag").bounding_box(),
    )
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] - 10
    chart.tap()
    chart.locator(".hovertext").first.wait_for()
    session = tab.context.new_cdp_session(tab)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 8, "touchEnd"]):
        points = [{"x": x + 4 * step, "y": y - 15 * step}] * (kind != "touchEnd")
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    tab.wait_for_function("top => scrollY > top + 50", arg=top)
    assert chart.evaluate(ranges) == before


def test_on_a_phone_no_table_is_cut(incident, opened):
    records, path = incident
    tab = opened(path, **PHONE)
    cut = """cells => cells.filter(cell => {
        const text = new Range();
        text.selectNodeContents(cell);
        return text.getBoundingClientRect().right > cell.closest("article").getBoundingClientRect().right;
    }).map(cell => cell.textContent)"""
    assert tab.locator("td, .share span").evaluate_all(cut) == []
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    mae = np.mean([abs(each["prediction"] - each["label"]) for each in records if each["country"] == "DE"])
    assert (
        tab.locator("#segments tr", has_text="DE").locator('[data-head="mae"]').inner_text() == f"{mae:.3f}"
    )
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.locator("#segments thead").first.wait_for()


def test_the_icons_keep_clear_of_the_legend_and_the_plot(incident, opened):
    assert opened(incident[1], **PHONE).locator(".modebar-btn").count() == 0
    with_a_mouse = opened(incident[1], viewport=PHONE["viewport"])
    gap = """charts => charts.map(chart =>
        chart.querySelector(".modebar-btn").getBoundingClientRect().left - Math.max(
            ...[...chart.querySelectorAll(".legendtext, .bg")].map(it => it.getBoundingClientRect().right)))
    """
    assert min(with_a_mouse.locator(".chart:has(.legend)").evaluate_all(gap)) >= 0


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
