import pytest

from monitor.tasks import TASKS
from tests.tasks.coverage import coverage
from tests.tasks.support import metric_of


# `benchmarks/tasks.py coverage` runs every task both ways, over more windows.
@pytest.mark.parametrize(
    ("name", "weighted"), [*((name, False) for name in TASKS), ("binary", True), ("regression", True)]
)
@pytest.mark.slow
def test_every_interval_holds_the_truth_92_to_98_percent_of_the_time(name, weighted):
    found = coverage(name, weighted, windows=300 if name == "detection" else 500)
    assert {metric_of(key) for key in found} == {each.name for each in TASKS[name]().metrics if each.interval}
    assert {key: share for key, share in found.items() if not 0.92 <= share <= 0.98} == {}
