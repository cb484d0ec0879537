import json
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import yaml

from tests.daemon.scenes import model, send
from tests.services import get
from tests.services.alertmanager import Alertmanager

FOLDER = Path(__file__).parents[2] / "deploy" / "prometheus"


@pytest.fixture
def alertmanager(program, tmp_path):
    program("prometheus-alertmanager")
    server = Alertmanager(tmp_path / "alertmanager")
    try:
        server.start(FOLDER / "alertmanager.yml")
        yield server
    finally:
        server.kill()


def test_from_kafka_through_two_replicas_to_one_page_that_fires_and_resolves(
    kafka, daemon, prometheus, alertmanager, tmp_path
):
    check = {"name": "recall", "metric": "recall", "min": 0.7, "dimension": "country", "severity": "critical"}
    settings = model(kafka, checks=[check])

    def serve(country, score, count):
        ids = [f"{country}-{score}-{number}" for number in range(count)]
        made = [{"id": each, "ts": time.time(), "score": score, "country": country} for each in ids]
        send(kafka, settings, made, [{"id": each, "ts": time.time(), "label": 1} for each in ids])

    serve("DE", 0.9, 40)
    serve("FR", 0.9, 40)
    replicas = [daemon(kafka, {"fraud": settings}).start() for _ in range(2)]
    shipped, rules = yaml.safe_load((FOLDER / "rules.yml").read_text()), tmp_path / "rules.yml"
    for rule in shipped["groups"][0]["rules"]:
        if rule.get("alert") == "ModelCheckFailing":
            rule |= {"for": "3s", "keep_firing_for": "2s"}
    rules.write_text(yaml.safe_dump(shipped))
    prometheus.start(
        *(each.ready().address for each in replicas),
        rule_files=[str(rules)],
        alerting={"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
    )
    prometheus.wait_until(lambda: len(prometheus.query('model_check_failing{check="recall"} == 0')) == 4)
    assert alertmanager.delivered == []

    serve("FR", 0.1, 40)
    [fired] = alertmanager.wait_until(lambda: list(alertmanager.delivered))
    assert (fired["status"], fired["receiver"]) == ("firing", "page")
    assert fired["annotations"]["summary"] == "fraud fails the check recall for country = FR"
    status, linked = get(fired["annotations"]["page_url"])
    assert status == 200
    assert "recall for country = FR" in linked

    serve("FR", 0.8, 200)
    alertmanager.wait_until(lambda: alertmanager.delivered[-1]["status"] == "resolved")
    told = [(each["status"], each["labels"]) for each in alertmanager.delivered]
    assert told == [("firing", fired["labels"]), ("resolved", fired["labels"])]


def test_a_quiet_feed_or_a_stalled_daemon_inhibits_only_the_alerts_that_it_explains(alertmanager):
    def failing(**labels):
        return {"alertname": "ModelCheckFailing", "job": "monitor", "check": "recall", **labels}

    causes = [
        {"alertname": "ModelFeedQuiet", "job": "monitor", "model": "quiet"},
        {"alertname": "MonitorClockStopped", "job": "monitor", "model": "stopped"},
        {"alertname": "MonitorDown", "job": "monitor", "namespace": "down"},
        {"alertname": "MonitorAbsent", "job": "absent"},
    ]
    explained = [
        failing(model="quiet"),
        failing(model="stopped"),
        failing(model="any", namespace="down"),
        failing(model="any", job="absent"),
        {"alertname": "ModelFeedQuiet", "job": "monitor", "model": "stopped"},
        {"alertname": "ModelFeatureDrift", "job": "monitor", "model": "stopped"},
    ]
    others = [failing(model="other"), failing(model="quiet", check="prediction_drift")]
    others += [{"alertname": "ModelFeatureDrift", "job": "monitor", "model": "quiet"}]
    url = f"http://{alertmanager.address}/api/v2/alerts"
    body = json.dumps([{"labels": each} for each in (*causes, *explained, *others)]).encode()
    build_opener(ProxyHandler({})).open(Request(url, body, {"Content-Type": "application/json"})).close()

    def as_expected():
        active = [each["labels"] for each in json.loads(get(f"{url}?inhibited=false")[1])]
        return len(active) == len(causes + others) and all(each in active for each in causes + others)

    alertmanager.wait_until(as_expected)
