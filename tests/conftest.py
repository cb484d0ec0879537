"""Fixtures for the public data and the services. Each skips, with the reason, where its part is missing."""

import os
import shutil
from pathlib import Path

import pytest

from tests.services import PATIENCE
from tests.services.brokers import JARS, ApacheKafka, EmbeddedBroker
from tests.services.daemon import Daemon
from tests.services.postgres import Postgres, programs
from tests.services.prometheus import Prometheus

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"
_NO_DATA = "the public data sets are not in ../shared/data"


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=4, help="how often the crash test kills the daemon")


def pytest_itemcollected(item):
    if {"kafka", "postgres", "prometheus", "program"} & set(getattr(item, "fixturenames", ())):
        item.add_marker("service")
    if item.get_closest_marker("slow") and not os.environ.get("CI"):
        item.add_marker(pytest.mark.skip("it is slow: set CI=true to run it"))


def _forbid_skip(report):
    """In CI a skip is a failure: a missing service must not pass for a working one."""
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not (_NO_DATA in reason and os.environ.get("PUBLIC_DATA_OPTIONAL")):
            report.outcome, report.longrepr = "failed", f"No test may skip in CI. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip(_NO_DATA)
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def program():
    """`program(name)` is the path of an installed program."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def embedded():
    return EmbeddedBroker()


@pytest.fixture(scope="session")
def kafka_programs(program):
    program("java")
    program("openssl")
    if not (JARS / "fetched").exists():
        pytest.skip("Apache Kafka is not fetched: run `make kafka`")


@pytest.fixture(scope="session")
def _kafka_node(kafka_programs, tmp_path_factory):
    node = ApacheKafka(tmp_path_factory.mktemp("kafka"))
    yield node
    node.kill()


@pytest.fixture
def kafka(_kafka_node):
    """Apache Kafka, running. Tests share it, and may leave it stopped."""
    if not _kafka_node.process or _kafka_node.process.poll() is not None:
        _kafka_node.start()
    return _kafka_node


@pytest.fixture(scope="session")
def _postgres_server():
    if not programs():
        pytest.skip("PostgreSQL is not installed")
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture
def postgres(_postgres_server):
    """PostgreSQL, running. Tests share it, and may leave it stopped."""
    if not _postgres_server.process or _postgres_server.process.poll() is not None:
        _postgres_server.start()
    return _postgres_server


@pytest.fixture
def prometheus(program, tmp_path):
    """A Prometheus server, yet to be started."""
    program("prometheus")
    server = Prometheus(tmp_path / "prometheus")
    yield server
    server.kill()


@pytest.fixture(scope="session")
def browser(program):
    """Playwright's handle on the installed Chromium. `with browser.new_page() as tab:` opens a tab."""
    from playwright.sync_api import expect, sync_playwright

    chromium = program("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=chromium)
        yield running
        running.close()


@pytest.fixture
def daemon(tmp_path):
    """`daemon(broker, models, **settings)` is a configured `monitor run`, yet to be started."""
    made = []

    def make(broker, models, **settings):
        config = {"kafka": dict(broker.settings), "models": models, **settings}
        made.append(Daemon(tmp_path / f"daemon-{len(made)}", **config))
        return made[-1]

    yield make
    for each in made:
        each.kill()
