"""`monitor demo`: a model scores real data, its labels follow late, and part-way some sensors stick."""

import contextlib
import json
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import cycle
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import polars as pl
import yaml
from rich.console import Console

import monitor
from monitor.base.errors import RunError
from monitor.base.values import one_time
from monitor.daemon import asking
from monitor.outputs.tables import json_array
from monitor.sources.kafka.producer import Producer, scratch_topics
from monitor.sources.kafka.settings import KafkaSettings

_RATE = 400  # predictions a second
_TICK = 100  # milliseconds between sends
_USUAL_PORT = 9108
_TRAINING = 4000  # rows that the model learns from, before it is frozen
_UNITS = ("fore", "aft")
_SENSORS = ["f1", "f2", "f3", "f4", "f6", "f7", "f9"]  # the model's inputs
_STUCK = {"f1": 0, "f7": 0, "f9": 0}  # the aft unit's sensors that fail
_WINDOW = "10s"
_MODEL = {
    "task": "binary",
    "label_wait": "3s",
    "grace": "10s",
    "windows": [_WINDOW],
    "segments": ["unit"],
    "features": _SENSORS,
    "default_checks": False,
    "checks": [{"name": "recall", "metric": "recall", "min": 0.7, "dimension": "unit", "min_labelled": 500}],
}
_HEADING = "time  predictions  labelled  accuracy  ROC AUC  recall: fore   aft              check"

Reading = dict[str, Any]


@dataclass
class Service:
    """A model in production, and the source of its labels.

    Its clock follows the wall's, but skips no tick: on a slow machine the same events come, only later.
    """

    producer: Producer
    topics: dict[str, str]
    broken: bool = False
    sent: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: {"predictions": [], "labels": []})

    def __post_init__(self) -> None:
        from river import datasets, linear_model, preprocessing

        rows = [({name: row[name] for name in _SENSORS}, anomaly) for row, anomaly in datasets.Shuttle()]
        self._model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        for features, anomaly in rows[:_TRAINING]:
            self._model.learn_one(features, anomaly)
        self._rows = enumerate(cycle(rows[_TRAINING:]))
        self._due: list[dict[str, Any]] = []
        self._random = random.Random(0)
        self.now = 0  # the stamp of the last predictions
        self.skip_ahead()

    def skip_ahead(self) -> None:
        """Give up the ticks that are overdue, as after a laptop's sleep.

        From a whole second, the same events share a pane in every run.
        """
        self.now = max(self.now, _wall() // 1000 * 1000)

    def serve(self, seconds: int) -> None:
        for _ in range(seconds * 1000 // _TICK):
            self.now = now = self.now + _TICK
            time.sleep(min(max(0, now - _wall()), _TICK) / 1000)
            for _ in range(_RATE * _TICK // 1000):
                number, (features, anomaly) = next(self._rows)
                unit = _UNITS[number % 2]
                sticks = self.broken and unit == "aft" and number % 8 != 1
                seen = features | _STUCK if sticks else features
                score = self._model.predict_proba_one(seen)[True]
                self._send("predictions", {"id": number, "ts": now, "score": score, "unit": unit, **seen})
                self._due.append(
                    {"id": number, "ts": now + self._random.randint(500, 2500), "label": anomaly}
                )
            for label in self._due:
                if label["ts"] <= now:
                    self._send("labels", label)
            self._due = [label for label in self._due if label["ts"] > now]
            self.producer.flush()

    def _send(self, role: str, event: dict[str, Any]) -> None:
        self.producer.send(self.topics[role], json.dumps(event).encode())
        self.sent[role].append(event)


@dataclass
class _Daemon:
    process: "subprocess.Popen[bytes]"
    address: str
    config: Path

    def page(self, path: str) -> str:
        direct = build_opener(ProxyHandler({}))
        while self.process.poll() is None:
            with contextlib.suppress(OSError), direct.open(f"http://{self.address}{path}", timeout=10) as got:
                return str(got.read().decode())
            time.sleep(0.1)
        raise RunError(f"The daemon stopped:\n{self.config.with_suffix('.log').read_text()}")

    def readings_past(self, stamp: int) -> list[Reading]:
        """Wait until its clock has passed these milliseconds."""
        while not (rows := json.loads(self.page("/api/readings"))) or one_time(rows[0]["at"]) <= stamp * 1000:
            time.sleep(0.2)
        return list(rows)

    def wait_for_events(self, count: int) -> None:
        counters = re.compile(r"^monitor_events_total\{.*\} (\S+)$", re.MULTILINE)
        while sum(map(float, counters.findall(self.page("/metrics")))) < count:
            time.sleep(0.2)


def demo(servers: str | None, keep_running: bool, healthy: int = 16, broken: int = 20) -> None:
    """`healthy` and `broken` are the seconds before and after the sensors stick."""
    console = Console(highlight=False, soft_wrap=True)
    console.print("A river model looks for anomalies in a space shuttle's telemetry (UCI Statlog).")
    console.print(
        f"It makes {_RATE} predictions a second. Their labels reach Kafka one or two seconds later.\n"
    )
    topics = {role: f"monitor-demo-{uuid.uuid4().hex[:6]}.{role}" for role in ("predictions", "labels")}
    with contextlib.ExitStack() as stack:
        kafka = stack.enter_context(_broker(servers, list(topics.values())))
        config = (
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="monitor-demo-"))) / "monitor.yaml"
        )
        address = f"127.0.0.1:{_free_port()}"
        # By the wall clock, a slow machine would leave windows too thin to judge, and make labels late.
        settings = {"kafka": kafka, "listen": address, "clock": "events"}
        config.write_text(yaml.safe_dump(settings | {"models": {"shuttle": _MODEL | topics}}))
        daemon = _Daemon(stack.enter_context(_run(config)), address, config)
        service = Service(stack.enter_context(Producer(KafkaSettings(**kafka))), topics)
        console.print(f"  Page     http://{address}/\n  Metrics  http://{address}/metrics\n")

        def watch(seconds: int) -> None:
            told = not service.broken
            for _ in range(0, seconds, 2):
                service.serve(2)
                readings = daemon.readings_past(service.now)
                console.print(_line(readings, (service.now - started) / 1000))
                if not told and _failing(readings):
                    told = _tell_why(console, address)

        daemon.page("/api/readings")
        console.print(f"Live readings over the last {_WINDOW}:\n[bold]{_HEADING}")
        service.skip_ahead()
        started = service.now
        watch(healthy)
        console.print(
            f"[yellow]Three sensors of the aft unit stick: {', '.join(_STUCK)} read 0 three times in four. "
            "The model keeps answering, with no error."
        )
        service.broken = True
        watch(broken)
        _compare(console, service, daemon)
        if keep_running:
            console.print("\nStill running, and the sensors stick every other minute. Ctrl-C ends it.")
        while keep_running:
            service.broken = not service.broken
            service.sent = {role: [] for role in topics}
            service.skip_ahead()
            console.print(f"[bold]{_HEADING}")
            watch(60)


def _failing(readings: list[Reading]) -> list[str]:
    return [row["segment"] for row in readings if row["metric"] == "check_failing" and row["value"]]


def _tell_why(console: Console, address: str) -> bool:
    """False while the daemon has too few labels to name a cause."""
    found = asking.explanation(address, None, None, None)
    if not found.rows or found.rows[0].kind == "everywhere":
        return False
    console.print(f"\n[bold]Why? `monitor explain --address {address}` gives as the first cause:")
    console.print(f"{found.rows[0].sentence}\n", style="yellow", markup=False, soft_wrap=False)
    return True


def _line(readings: list[Reading], elapsed: float) -> str:
    values = {(row["view"], row["segment"], row["metric"]): row["value"] for row in readings}

    def shown(view: str, segment: str, metric: str, width: int, digits: int = 3) -> str:
        value = values.get((view, segment, metric))
        return "-".rjust(width) if value is None else f"{value:{width},.{digits}f}"

    failing = _failing(readings)
    bar = "#" * round(10 * (values.get(("arrived", "aft", "recall")) or 0))
    return (
        f"{elapsed:3.0f}s{shown('recent', 'all', 'predictions', 13, 0)}"
        f"{shown('arrived', 'all', 'labelled', 10, 0)}"
        f"{shown('arrived', 'all', 'accuracy', 10)}{shown('arrived', 'all', 'roc_auc', 9)}"
        f"{shown('arrived', 'fore', 'recall', 14, 2)}{shown('arrived', 'aft', 'recall', 6, 2)}  "
        + (f"[red]{bar:10}  FAILING: {', '.join(failing)}" if failing else f"[green]{bar:10}  ok")
    )


def _compare(console: Console, service: Service, daemon: _Daemon) -> None:
    """Once the daemon's clock has passed the last event, every view must equal the replay's."""
    daemon.wait_for_events(sum(map(len, service.sent.values())))
    live = daemon.readings_past(service.now)
    at = live[0]["at"]
    console.print("\nReplaying the same events offline, with no Kafka...")
    events = (pl.DataFrame(service.sent[role]) for role in ("predictions", "labels"))
    # Steps are multiples of their size from the epoch, so the first one of this size falls on the clock.
    replayed = monitor.replay(
        *events, config=daemon.config, step=timedelta(microseconds=one_time(at)), start=at, end=at
    )
    offline = json.loads(json_array(replayed))
    ours, theirs = ({tuple(row.values())[:11]: row for row in rows} for rows in (live, offline))
    keys = ours.keys() | theirs.keys()
    differed = sum(ours.get(key) != theirs.get(key) for key in keys)
    console.print(
        f"[bold]{len(keys):,} readings compared with the live ones, to the last bit: {differed} differed."
    )
    if differed:
        raise RunError("The live and offline readings differ. That is a bug.")


@contextlib.contextmanager
def _broker(servers: str | None, topics: list[str]) -> Iterator[dict[str, Any]]:
    """The `kafka` settings of a broker that has these topics."""
    if servers:
        with scratch_topics(KafkaSettings.model_validate({"bootstrap_servers": servers}), topics):
            yield {"bootstrap_servers": servers}
        return
    import confluent_kafka

    host = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in topics:
        [broker] = host.list_topics(topic, timeout=120).brokers.values()
    yield {"bootstrap_servers": f"{broker.host}:{broker.port}", "options": {"api_version": [2, 3]}}


@contextlib.contextmanager
def _run(config: Path) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-m", "monitor", "run", "--config", str(config)]
    with config.with_suffix(".log").open("wb") as log, subprocess.Popen(command, stderr=log) as daemon:
        try:
            yield daemon
        finally:
            daemon.terminate()


def _wall() -> int:
    """In milliseconds."""
    return time.time_ns() // 1_000_000


def _free_port() -> int:
    """The usual port, unless it is taken."""
    try:
        listener = socket.create_server(("127.0.0.1", _USUAL_PORT))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        return int(listener.getsockname()[1])
