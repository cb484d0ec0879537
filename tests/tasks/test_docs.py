import json
import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_pinball_loss

import monitor
from monitor.base import values
from monitor.tasks import TASKS, Task
from tests.tasks import generated
from tests.tasks.metric_tables import PAGE, filled

METRICS = PAGE.read_text("utf-8")


def block(text, language):
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_the_tables_of_metrics_are_not_stale():
    assert filled(METRICS) == METRICS, "run `python -m tests.tasks.metric_tables`"


@pytest.mark.parametrize("name", TASKS)
def test_a_tasks_section_has_its_settings_and_events_that_it_accepts(name):
    task, section = TASKS[name](), METRICS.split(f"\n## {name}\n")[1].split("\n## ")[0]
    settings = re.findall(r"^\| `(\w+)` \|", section.partition("<!--")[0], re.MULTILINE)
    assert set(settings) == TASKS[name].model_fields.keys() - Task.model_fields.keys()
    for event in map(json.loads, block(section, "json").splitlines()):
        for field, value in event.items():
            rule = (dict(task.outputs) | {"label": task.label})[field]
            assert not rule.parse(values.series([value])).has_nulls()


def test_the_example_of_a_new_task_works(monkeypatch):
    exec(
        block(PAGE.with_name("adding-a-task.md").read_text("utf-8"), "python"), module := {"__name__": "docs"}
    )
    monkeypatch.setitem(TASKS, "quantile", module["Quantile"])
    rows = pl.DataFrame(generated.regression(np.random.default_rng(1), 50)).with_columns(
        id=np.arange(50), ts=1
    )
    expected = mean_pinball_loss(rows["label"], rows["prediction"], alpha=0.95)
    for run in (monitor.evaluate, monitor.replay):
        readings = run(rows, task="quantile", settings={"quantile": 0.95, "label_wait": "1m"})
        assert readings.filter(metric="pinball_loss")["value"][0] == pytest.approx(expected)
