from pathlib import Path

import pytest

import monitor
from monitor.config import load_config
from monitor.tasks import TASKS

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("task", [*TASKS, "forecast"])
def test_every_task_has_an_example_that_runs(task):
    config = EXAMPLES / task / "monitor.yaml"
    [model] = load_config(config).models.values()
    assert model.task.name == task.replace("forecast", "regression")
    events = [*config.parent.glob("predictions.*"), *config.parent.glob("labels.*")]
    for run in (monitor.evaluate, monitor.replay):
        readings = run(*events, config=config, max_rejected=0)
        assert readings.filter(dimension="all", metric=model.task.headlines[0])["value"].count()
