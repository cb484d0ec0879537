import html
import re
from urllib.parse import parse_qsl

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from monitor.analysis.history import Point, Subject, history
from monitor.base.settings import HOUR, SECOND
from monitor.outputs.page.charts import chart
from monitor.outputs.status import show_model
from monitor.outputs.trends import Line, Trend
from monitor.tasks import TASKS
from tests.analysis import versions
from tests.engine.driver import Driver
from tests.outputs import pages
from tests.outputs.pages import Site
from tests.tasks import generated

START = 1_700_000_000


def details(driver):
    return Site(m=driver).details()


@pytest.mark.parametrize("task", TASKS)
def test_every_task_is_drawn_before_its_first_event_and_after(task, capsys):
    topics = {"predictions": None, "labels": "events"} if task == "feedback" else {}
    driver = Driver(task=task, label_wait="1h", segments=["region"], **topics)
    assert "Nothing to draw yet" in Site(m=driver).text()
    columns = getattr(generated, task)(np.random.default_rng(0), 40)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    driver.send(
        *({"id": i, "ts": START + 100 * i, "region": "ab"[i % 2], **row} for i, row in enumerate(rows))
    )
    driver.advance(START + 4000)
    shown = details(driver)
    assert shown.overview.trends[0].metric == driver.settings.task.headlines[0]
    show_model(shown)
    for text in (Site(m=driver).text(), capsys.readouterr().out):
        assert "region = a" in text
        assert "Nothing to draw" not in text


def test_with_a_reference_the_segment_that_fell_leads_the_one_that_was_always_poor():
    reference = {"from": START, "to": START + 600}
    driver = Driver(
        task="regression", label_wait="1m", windows=["1h"], segments=["shop"], reference=reference
    )
    errors = {"poor": (9, 9), "fell": (1, 3), "tiny": (1, 8), "fine": (1, 1)}
    driver.send(
        *(
            {"id": f"{shop}{side}{i}", "ts": at, "shop": shop, "prediction": own[side], "label": 0}
            for side, at in enumerate((START, START + 7200))
            for shop, own in errors.items()
            for i in range(2 if shop == "tiny" else 50)
        )
    )
    driver.advance(START + 7300)
    assert [each.segment for each in details(driver).overview.worst.segments][:2] == ["fell", "tiny"]


def test_a_small_segment_does_not_lead_the_worst_just_for_being_small():
    driver = Driver(task="binary", label_wait="1h", segments=["shop"])
    for shop, hits, rows in (("tiny", 0, 1), ("poor", 60, 200), ("good", 190, 200)):
        driver.send(
            *(
                {"id": f"{shop}{i}", "ts": START, "shop": shop, "prediction": i < hits, "label": 1}
                for i in range(rows)
            ),
            {"id": f"{shop}-", "ts": START, "shop": shop, "prediction": 0, "label": 0},
        )
    driver.advance(START + 1)
    worst = details(driver).overview.worst
    assert worst.metric == "f1"  # there are no scores
    assert worst.segments[0][:3] == ("shop", "poor", 201)


@pytest.mark.parametrize("view", ["recent", "arrived", "settled"])
def test_one_view_is_enough_and_traffic_that_stops_falls_to_zero(view):
    driver = Driver(task="regression", label_wait="1h", views=[view])
    driver.send(*({"id": i, "ts": START + i, "prediction": 5, "label": 7} for i in range(3)))
    driver.advance(START + 2 * 86400)
    shown = details(driver).overview
    [line] = shown.trends[0].lines
    assert (line.name, line.points[0].value, line.points[-1].value) == (view, 2, None)
    assert [(each.points[0].value, each.points[-1].value) for each in shown.traffic.lines] == [(3, 0), (3, 0)]


def test_every_kind_of_reading_has_a_history():
    site = Site(m=pages.incident(windows=["1d"], default_checks=False, checks=[]))
    for query in (
        "metric=calibration_error&view=settled&dimension=country",
        "metric=label_ratio&view=arrived&dimension=country&segment=DE",
        "metric=label_delay_p95_seconds",
        "metric=label_coverage&view=recent",
        "metric=score_ks&dimension=country",
        "metric=label_ratio_psi&view=settled",
        "metric=feature_psi",
        "metric=feature_mean&class=age&view=settled",
        "metric=unmatched_ratio&dimension=country&segment=DE",
        "metric=label_age_seconds",
    ):
        large = site.text(**dict(parse_qsl(query))).partition('id="checks"')[0]
        assert large.count('class="column') > 20, query


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"metric": "smap"}, "There is no metric 'smap'. Did you mean 'smape'?"),
        ({"check": "x"}, "There is no check 'x'"),
        ({"window": "2h"}, "m has no window '2h'"),
        ({"view": "nowcast"}, "mae has no view 'nowcast'"),
        ({"dimension": "shop"}, "There is no dimension 'shop'"),
    ],
)
def test_an_address_that_names_nothing_is_refused_with_the_cause(query, message):
    answer = Site(m=Driver(task="regression", label_wait="1h"))(query)
    assert answer.status == 400
    assert message in html.unescape(answer.body.decode())


def test_a_check_is_dated_alike_after_a_restart():
    driver = pages.incident()

    def dates():
        return {
            each.name: each.reasons[0].since for each in details(driver).checks if each.state == "failing"
        }

    before = dates()
    assert abs(before["quality_drop"].at - pages.BROKEN * SECOND) <= 3 * HOUR
    assert None not in before.values()
    driver.restart()
    assert dates() == before


def test_a_cause_claims_no_date_that_its_check_does_not_know():
    [reason, _] = details(pages.incident(default_checks=False)).checks[0].reasons
    assert re.search(r"income is missing in \S+ of rows in this window,", reason.text)


@pytest.mark.parametrize(("wait", "is_dated"), [("6h", True), ("2d", False)])
def test_a_nowcast_with_no_past_takes_its_date_from_the_settled_view_or_has_none(wait, is_dated):
    driver = Driver(task="binary", label_wait=wait, windows=["1d"], default_label=0)
    rows = pages.records(pages.loans())
    driver.send(*(each | {"label": each["label"] or None} for each in rows))
    driver.advance(pages.NOW)
    [reason] = next(each for each in details(driver).checks if each.name == "quality_drop").reasons
    assert reason.failure.view == "nowcast"
    assert abs(reason.since.at - pages.BROKEN * SECOND) <= 4 * HOUR if is_dated else reason.since is None


def test_a_flood_of_one_rejection_does_not_hide_another(monkeypatch):
    monkeypatch.setattr("monitor.stores.letters._SEARCHED", 5)
    driver = Driver(task="binary", label_wait="1h", segments=["shop"])
    driver.send({"id": "good", "ts": START, "score": 0.5, "shop": 1})
    driver.advance(START)
    driver.send(*({"id": i, "ts": START, "proba": 0.5} for i in range(800)))
    driver.send(*({"id": f"old{i}", "ts": START - 10**6, "score": 0.5} for i in range(6)))
    driver.advance(START + 1)
    shown = details(driver)
    assert [(each.records, bool(each.examples)) for each in shown.rejections] == [(800, True), (6, True)]
    assert "proba" in shown.rejections[0].examples[0].record
    assert shown.overview.worst.instead.startswith("No segment has a value of roc_auc yet")


def drawn(*values, zone="UTC"):
    points = [Point(START // 86400 * 86400 * SECOND + 6 * HOUR * i, value) for i, value in enumerate(values)]
    return chart(Trend("mae", "", [Line("arrived", Subject("arrived", "mae"), points)]), 5, zone)


def test_a_chart_puts_values_at_their_labels_and_leaves_a_gap_where_there_is_none():
    found = drawn(0.0, 1.0, None, 3.0, 4.0)
    level = {label: place for place, label in found.levels}
    places = [(float(x), 100 - float(y)) for x, y in re.findall(r"([\d.]+),([\d.]+)", found.shapes[0].line)]
    assert places == [
        (x, pytest.approx(level[label])) for x, label in zip((0, 25, 75, 100), "0134", strict=True)
    ]
    assert found.shapes[0].line.count("M") == 2
    assert found.times == [(25, "06:00"), (50, "12:00"), (75, "18:00")]
    assert drawn(0, 1, 2, 3, 4, zone="Asia/Tokyo").times[2] == (62.5, "15 Nov")


@pytest.mark.parametrize(
    "values", [(0.0,), (1.0, 1.0), (-3.0, -3.0), (-1.6e308, 1.79e308), (5e-324, 0.0), (-5e-324, 0.0)]
)
def test_flat_and_extreme_values_are_drawn(values):
    found = drawn(*values)
    assert 1 <= len(found.levels) <= 6
    assert not re.search("nan|inf", found.shapes[0].line)


def test_with_a_shadow_the_baseline_leads_and_the_difference_has_a_history(capsys):
    rows = versions.binary(np.random.default_rng(0), 2400, noise=0.1)
    rows = rows.with_columns(ts=pl.int_range(pl.len()) * 10, shop=pl.Series(["<b>", "b"] * 1200))
    rows = rows.with_columns(v2=pl.when(pl.col("shop") == "<b>").then(pl.col("v2").reverse()).otherwise("v2"))
    check = {"name": "shadow", "metric": "roc_auc", "max_drop": 0.01, "against": "baseline"}
    settings = {"windows": "2h", "segments": "shop", "baselines": {"version": "v1"}, "checks": check}
    driver = Driver(task="binary", label_wait="1h", **settings)
    driver.send(*versions.shadowed("binary", rows).to_dicts())
    driver.advance(24_000)
    site, window = Site(m=driver), rows.filter(pl.col("ts") >= 16_800)
    old, new = (roc_auc_score(window["label"], window[name]) for name in ("v1", "v2"))

    shown = site.details()
    assert shown.overview.trends[0].lines[0].points[-1].value == pytest.approx(old, abs=1e-4)
    [(_, contrast)] = shown.overview.compared
    assert contrast.differences[0].difference == pytest.approx(new - old, abs=1e-4)
    assert [each.where for each in contrast.worse_in] == ["shop = <b>"]
    show_model(shown)
    assert "v2 is clearly worse for shop = <b>" in capsys.readouterr().out
    text = site.text()
    assert all(
        each in text for each in ("roc_auc for version = v1", "for shop = &lt;b&gt;", "pool the versions")
    )
    assert "roc_auc_difference for version = v2" in site.text(check="shadow")

    subject = Subject("arrived", "roc_auc_difference", "version,shop", "v2,<b>")
    frozen = driver.model.frozen(["arrived"])
    [point] = [
        each
        for each in history(frozen, driver.settings.longest, [subject])[subject]
        if each.at == 14_400 * SECOND
    ]
    then = rows.filter(pl.col("ts").is_between(7200, 14_400, "left"), shop="<b>")
    expected = roc_auc_score(then["label"], then["v2"]) - roc_auc_score(then["label"], then["v1"])
    assert point.value == pytest.approx(expected, abs=1e-3)
