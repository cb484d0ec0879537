import re
import time
from itertools import count

import pytest

from monitor.tools.demo import demo
from tests.services import PATIENCE


@pytest.fixture(autouse=True)
def any_port(monkeypatch):
    """Two demos that start together would both find the usual port free."""
    monkeypatch.setattr("monitor.tools.demo._USUAL_PORT", 0)


def assert_the_story(output):
    before, after = output.split("sensors of the aft unit stick")
    assert re.search(r"http://127\.0\.0\.1:\d+/metrics", before)
    assert "FAILING" not in before
    assert "FAILING: aft\n" in after
    cause = " ".join(after.split("FAILING: aft\n", 1)[1].split("gives as the first cause:")[1].split())
    assert re.match(r"f[17] is (at most )?0 in 3\d\.\d% of rows", cause)
    assert re.search(r"\d{3} readings compared .*: 0 differed", after)


def test_the_incident_fails_a_check_and_live_equals_offline_on_a_given_broker(kafka, capsys):
    demo(kafka.address, keep_running=False, healthy=2, broken=8)
    assert_the_story(capsys.readouterr().out)
    assert not any(
        name.startswith("monitor-demo") for name in kafka.producer().list_topics(timeout=PATIENCE).topics
    )


@pytest.mark.slow
def test_the_story_is_the_same_where_every_tick_takes_a_minute(monkeypatch, capsys):
    yesterday = (int(time.time()) - 86_400) * 1000
    monkeypatch.setattr("monitor.tools.demo._wall", count(yesterday, 60_000).__next__)
    demo(None, keep_running=False, healthy=2, broken=8)
    assert_the_story(capsys.readouterr().out)
