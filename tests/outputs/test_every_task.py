"""Every output, for every task and for the one that the docs add."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import mean_pinball_loss

from monitor.analysis.readings import table
from monitor.outputs.console import show_replay
from monitor.outputs.inspection import held
from monitor.outputs.prometheus import Exporter, exposition
from monitor.outputs.status import show_model
from monitor.tasks import TASKS
from tests.engine.driver import Driver
from tests.outputs.pages import Site
from tests.outputs.report.scenes import DAY, START, events, figures, report

GUIDE = Path(__file__).parents[2] / "docs" / "adding-a-task.md"
ROWS = 240


@pytest.fixture(params=[*TASKS, "quantile"])
def task(request, monkeypatch):
    if request.param == "quantile":
        code = re.search("```python\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)[1]
        exec(code, module := {"__name__": "docs"})
        monkeypatch.setitem(TASKS, "quantile", module["Quantile"])
    return request.param


def records(task):
    return events("regression" if task == "quantile" else task, ROWS, days=3, countries=("DE", "FR"))


def test_the_featured_metrics_are_the_tasks_own_and_begin_with_its_headlines(task):
    own = TASKS[task]()
    assert own.featured[: len(own.headlines)] == own.headlines
    assert len(set(own.featured)) == len(own.featured)
    assert set(own.featured) <= {each.name for each in own.metrics if not each.classes}


def test_the_report(task, tmp_path):
    given, headline = records(task), TASKS[task]().headlines[0]
    path = report(tmp_path, task, given, "--split", "1d")
    assert re.search("<dt>(.*?)</dt>", path.read_text("utf-8"))[1] == headline
    drawn = figures(path)
    assert drawn["Volume"]["labelled"]["y"] == [ROWS / 3] * 3
    assert drawn[f"{headline} by country"].keys() == {"DE", "FR"}
    daily = drawn[headline]["each period"]["y"]
    assert len(daily) == 3
    assert None not in daily
    if task == "quantile":
        days = np.array([(each["label"], each["prediction"]) for each in given]).reshape(3, -1, 2)
        assert daily == pytest.approx([mean_pinball_loss(*day.T, alpha=0.9) for day in days])


def test_the_outputs_of_a_live_model(task, capsys):
    topics = {"predictions": None, "labels": "events"} if task == "feedback" else {}
    driver = Driver(task=task, label_wait="7d", windows=["7d"], segments=["country"], **topics)
    given = records(task)
    driver.send(*given)
    driver.advance(START + 3 * DAY)
    settings, snapshot = driver.settings, driver.model.read()
    headline, german = settings.task.headlines[0], sum(each["country"] == "DE" for each in given)

    show_replay(table([snapshot]).lazy(), settings, "m")
    printed = capsys.readouterr().out
    assert re.search(rf"predictions +labelled +{headline}\s", printed)
    assert re.search(rf"DE +{german} +{german} ", printed)

    details = (site := Site(m=driver)).details()
    shown, checks = details.overview, details.checks
    show_model(details)
    assert shown.trends[0].metric == headline
    assert {each.segment: each.rows for each in shown.worst.segments} == {"DE": german, "FR": ROWS - german}
    for text in (html.unescape(site.text()), capsys.readouterr().out):
        assert all(each in text for each in (headline, "country = DE", *(check.rule for check in checks)))

    exporter = Exporter(settings.metrics, {each.name: each.severity for each in checks}, settings.export)
    families = text_string_to_metric_families(exposition([(exporter, exporter.lines(snapshot))]).decode())
    samples = [each for family in families for each in family.samples if each.labels.get("segment") == "DE"]
    assert {each.value for each in samples if each.name == "model_predictions"} == {german}
    assert f"model_{headline}" in {each.name for each in samples}

    assert "counts, with the label" in "\n".join(held(driver.model, str(ROWS - 1)))
