"""That the deployment's files agree with each other and with the daemon. No container is run."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from monitor.config import load_config
from tests.services import Process

DEPLOY = Path(__file__).parents[2] / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def read(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


SERVICES = read("compose.yaml")["services"]


def test_the_image_is_not_root_and_is_built_from_files_that_its_context_has():
    assert int(instruction("USER").split(":")[0]) > 0
    copied = [
        name for line in re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.M) for name in line.split()
    ]
    assert sorted(copied) == sorted(
        re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M)
    )
    assert all((DEPLOY.parent / name).exists() for name in copied)


@pytest.mark.parametrize("folder", ["demo", "kubernetes"])
def test_a_configuration_loads_listens_on_the_exposed_port_and_keeps_its_state_on_the_volume(folder):
    config = load_config(DEPLOY / folder / "monitor.yaml")
    assert config.listen == ("0.0.0.0", int(instruction("EXPOSE")))
    assert config.state.is_relative_to(instruction("VOLUME"))


def test_compose_publishes_on_loopback_only_has_no_password_and_mounts_what_exists():
    assert all(port.startswith("127.0.0.1:") for each in SERVICES.values() for port in each.get("ports", ()))
    assert not re.search("password|secret|token", yaml.safe_dump(SERVICES), re.IGNORECASE)
    for source in (volume.split(":")[0] for each in SERVICES.values() for volume in each["volumes"]):
        assert (
            (DEPLOY / source).exists()
            if source.startswith(".")
            else source in read("compose.yaml")["volumes"]
        )


def test_composes_services_find_each_other():
    prometheus, grafana = read("prometheus/prometheus.yml"), DEPLOY.parent / "grafana" / "provisioning"
    addresses = [
        *prometheus["scrape_configs"][0]["static_configs"][0]["targets"],
        *prometheus["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"],
        read(grafana / "datasources/prometheus.yml")["datasources"][0]["url"].removeprefix("http://"),
    ]
    for host, port in (address.split(":") for address in addresses):
        assert SERVICES[host]["ports"][0].endswith(f":{port}")
    broker = read("demo/monitor.yaml")["kafka"]["bootstrap_servers"]
    assert f"://{broker}," in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    boards = read(grafana / "dashboards/monitor.yml")["providers"][0]["options"]["path"]
    assert f"../grafana/dashboards:{boards}:ro" in SERVICES["grafana"]["volumes"]


def test_the_manifests_agree_with_each_other_the_image_and_the_rules():
    stateful, service, scraper = (
        read(f"kubernetes/{name}") for name in read("kubernetes/kustomization.yaml")["resources"]
    )
    pod = stateful["spec"]["template"]
    [container] = pod["spec"]["containers"]
    assert (
        service["spec"]["selector"]
        == stateful["spec"]["selector"]["matchLabels"]
        == pod["metadata"]["labels"]
    )
    assert scraper["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert scraper["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert container["ports"] == [
        {"name": service["spec"]["ports"][0]["targetPort"], "containerPort": int(instruction("EXPOSE"))}
    ]
    assert f'up{{job="{service["metadata"]["name"]}"}}' in (DEPLOY / "prometheus/rules.yml").read_text()
    assert "{runAsUser}:{runAsGroup}".format(**pod["spec"]["securityContext"]) == instruction("USER")
    mounts = {each["mountPath"]: each["name"] for each in container["volumeMounts"]}
    assert mounts[instruction("VOLUME")] == stateful["spec"]["volumeClaimTemplates"][0]["metadata"]["name"]
    assert mounts[instruction("WORKDIR")] == "configuration"
    # Restarting a daemon that is merely behind would keep it behind.
    assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"


def test_the_replicas_form_shares_a_database_and_drops_the_volume():
    config = load_config(DEPLOY / "replicas/monitor.yaml")
    assert config.listen == ("0.0.0.0", int(instruction("EXPOSE")))
    assert urlsplit(config.state.get_secret_value()).password is None
    stateful, removed = read("kubernetes/statefulset.yaml"), []
    for step in yaml.safe_load(read("replicas/kustomization.yaml")["patches"][0]["patch"]):
        found = stateful
        for key in step["path"].split("/")[1:]:
            found = found[int(key) if key.isdigit() else key]
        removed += [found] * (step["op"] == "remove")
    assert removed == [
        stateful["spec"]["volumeClaimTemplates"],
        {"name": "state", "mountPath": instruction("VOLUME")},
    ]


def test_the_operators_rule_holds_the_same_rules():
    made = subprocess.run(["sh", DEPLOY / "kubernetes/prometheus-rule.sh"], capture_output=True, check=True)
    assert yaml.safe_load(made.stdout)["spec"] == read("prometheus/rules.yml")


def test_composes_feed_and_configuration_give_readings(kafka, daemon, tmp_path):
    """Outside their containers, with only the addresses and the state's folder changed."""
    running = daemon(
        kafka, read("demo/monitor.yaml")["models"]
    ).start()  # before the topics exist, as in Compose
    shutil.copy(DEPLOY / "demo/feed.py", running.folder)
    feed = Process(tmp_path / "feed.log")
    feed.launch([sys.executable, "feed.py"], cwd=running.folder)
    try:
        feed.wait_until(lambda: running.gauge("model_check_failing", check="recall", segment="aft") == 0)
    finally:
        feed.kill()
