import re

from monitor.demo import demo


def test_the_incident_fails_a_check_and_live_equals_offline_on_a_given_broker(kafka, capsys):
    demo(kafka.address, keep_running=False, healthy=2, broken=8)
    before, after = capsys.readouterr().out.split("sensors of the aft unit stick")
    assert re.search(r"http://127\.0\.0\.1:\d+/metrics", before)
    assert "FAILING" not in before
    assert "FAILING: aft\n" in after
    assert re.search(r"\d{3} readings compared .*: 0 differed", after)
    assert not any(
        name.startswith("monitor-demo") for name in kafka.producer().list_topics(timeout=30).topics
    )
