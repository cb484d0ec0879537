import math
import re

import numpy as np
import pytest

from monitor.base.settings import HOUR, SECOND
from monitor.daemon.history import Past
from monitor.outputs.overview import Line, Point, Trend, featured, overview, verdicts
from monitor.outputs.page import Details, page
from monitor.outputs.page.charts import chart
from monitor.outputs.status import show_model
from monitor.tasks import TASKS
from tests.engine.driver import Driver
from tests.tasks import generated

START = 1_700_000_000


def details(driver):
    settings, snapshot = driver.settings, driver.model.read()
    past = Past(settings.longest, featured(snapshot, settings))
    past.extend(driver.model, math.inf)
    shown = overview(snapshot, settings, settings.longest.name, past.history)
    checks = verdicts(snapshot, settings)
    return Details("m", settings.task.name, "1d", ["1d"], snapshot.at, "UTC", [], checks, shown, [], [])


@pytest.mark.parametrize("task", TASKS)
def test_every_task_is_drawn_before_its_first_event_and_after(task, capsys):
    topics = {"predictions": None, "labels": "events"} if task == "feedback" else {}
    driver = Driver(task=task, label_wait="1h", segments=["region"], **topics)
    assert "Nothing to draw yet" in page(details(driver), {})
    columns = getattr(generated, task)(np.random.default_rng(0), 40)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    driver.send(
        *({"id": i, "ts": START + 100 * i, "region": "ab"[i % 2], **row} for i, row in enumerate(rows))
    )
    driver.advance(START + 4000)
    shown = details(driver)
    assert shown.overview.trends[0].metric == driver.settings.task.headlines[0]
    show_model(shown)
    for text in (page(shown, {}), capsys.readouterr().out):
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
    assert [each.name for each in details(driver).overview.worst.segments][:2] == [
        "shop = fell",
        "shop = tiny",
    ]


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
    assert worst.segments[0][:2] == ("shop = poor", 201)


@pytest.mark.parametrize("view", ["recent", "arrived", "settled"])
def test_one_view_is_enough_and_traffic_that_stops_falls_to_zero(view):
    driver = Driver(task="regression", label_wait="1h", views=[view])
    driver.send(*({"id": i, "ts": START + i, "prediction": 5, "label": 7} for i in range(3)))
    driver.advance(START + 2 * 86400)
    shown = details(driver).overview
    [line] = shown.trends[0].lines
    assert (line.name, line.points[0].value, line.points[-1].value) == (view, 2, None)
    assert [(each.points[0].value, each.points[-1].value) for each in shown.traffic.lines] == [(3, 0), (3, 0)]


def drawn(*values, zone="UTC"):
    points = [Point(START // 86400 * 86400 * SECOND + 6 * HOUR * i, value) for i, value in enumerate(values)]
    return chart(Trend("mae", "", [Line("arrived", points)]), 5, zone)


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
