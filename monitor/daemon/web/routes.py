"""What the daemon serves. Each route reads the loop's last `Status`, and never waits for the loop."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from typing import TypeVar, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monitor.analysis.readings import table
from monitor.base.errors import suggest
from monitor.base.settings import SECOND
from monitor.config import Config
from monitor.daemon.intake import KAFKA
from monitor.daemon.loop import Loop, Status, Watched
from monitor.daemon.pauses import Cause
from monitor.daemon.runner import Report
from monitor.daemon.web import gauges
from monitor.daemon.web.causes import Causes
from monitor.daemon.web.http import Response, Route
from monitor.daemon.web.page import Page
from monitor.model import Model
from monitor.outputs.overview import featured
from monitor.outputs.prometheus import Exporter, exposition
from monitor.outputs.tables import json_array

_STALLED = 120  # seconds without a turn
_FRESH, _FRESH_IN_BACKLOG = 5, 2  # seconds

T = TypeVar("T")


def routes(loop: Loop, config: Config) -> dict[str, Route]:
    """They are made again after each reload."""
    view, lock = _Edition(loop), threading.Lock()
    served = _routes(view, config)

    def answer(path: str, query: Mapping[str, str]) -> Response:
        nonlocal view, served
        with lock:
            if view.is_over:
                view = _Edition(loop)
                served = _routes(view, view.status.config or config)
            route = served[path]
        return route(query)

    return {path: partial(answer, path) for path in served}


class _Edition:
    """The loop under one configuration. A request that a reload overtakes keeps to its last status."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._status = loop, loop.status

    @property
    def is_over(self) -> bool:
        return self._loop.status.config is not self._status.config

    @property
    def status(self) -> Status:
        if (status := self._loop.status).config is self._status.config:
            self._status = status
        return self._status

    def ask(self, question: Callable[[Mapping[str, Model]], T], timeout: float = 30) -> T:
        return self._loop.ask(lambda models: question({} if self.is_over else models), timeout)


def _routes(loop: Watched, config: Config) -> dict[str, Route]:
    def readings(query: Mapping[str, str]) -> Response:
        snapshots = [report.snapshot for report in loop.status.reports.values()]
        return Response(json_array(table(snapshots)), "application/json")

    def healthz(query: Mapping[str, str]) -> Response:
        idle = time.monotonic() - loop.status.turned
        return _verdict([f"the loop has not turned for {idle:.0f} s"] if idle > _STALLED else [])

    def readyz(query: Mapping[str, str]) -> Response:
        status, name = loop.status, query.get("model")
        if name is not None and name not in status.reports:
            return Response(
                f"There is no model {name!r}. {suggest(name, status.reports)}\n".encode(), status=404
            )
        if query.get("models") == "any" and any(map(_ready, status.reports.values())):
            return _verdict([])
        return _verdict(unready(status, None if name is None else [name]))

    served: dict[str, Route] = {
        "/": Page(loop, config, unready),
        "/metrics": Metrics(loop, config),
        "/api/readings": readings,
        "/api/explain": Causes(loop, config),
        "/healthz": healthz,
        "/readyz": readyz,
    }
    return served


def unready(status: Status, names: Iterable[str] | None = None) -> list[str]:
    """Why the readings of these models, or of all, may not cover their topics."""
    behind = [name for name in names or status.reports if not _ready(status.reports[name])]
    causes = list(dict.fromkeys(status.problems.values())) if behind else []
    for name in behind:
        causes += [f"{name}: paused: {pause.text}" for pause in status.pauses.get(name, ())]
        if not (status.problems or status.pauses.get(name)):
            lag = sum(status.reports[name].lag.values())
            causes.append(f"{name}: catching up" + (f", {lag:,} records to go" if lag else ""))
    return causes


def _ready(report: Report) -> bool:
    fresh = _FRESH_IN_BACKLOG if report.in_backlog else _FRESH
    return report.covered is not None and time.monotonic() - report.covered <= fresh


def _verdict(complaints: list[str]) -> Response:
    return Response(
        "".join(f"{line}\n" for line in complaints or ["ok"]).encode(), status=503 if complaints else 200
    )


class Metrics:
    """`/metrics`. Text is made on request, since readings change far more often than scrapes come."""

    def __init__(self, loop: Watched, config: Config) -> None:
        self._loop = loop
        self._status = loop.status
        self._models = config.models
        self._by_events = config.clock == "events"
        self._version = version("model-quality-monitor")
        self._exporters = {
            name: Exporter(
                model.metrics, {check.name: check.severity for check in model.all_checks}, model.export
            )
            for name, model in config.models.items()
        }
        self._lock = threading.Lock()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def __call__(self, query: Mapping[str, str]) -> Response:
        with self._lock:
            self._status = self._loop.status
            models = exposition(
                (exporter, exporter.lines(self._status.reports[name].snapshot))
                for name, exporter in self._exporters.items()
            )
            return Response(
                models + generate_latest(self._registry), "text/plain; version=0.0.4; charset=utf-8"
            )

    def collect(self) -> list[Metric]:
        kinds = {"gauge": GaugeMetricFamily, "counter": CounterMetricFamily}
        families = {
            each: kinds[each.type](each.name, each.help, labels=each.labels) for each in gauges.GAUGES
        }
        for gauge, value, *labels in self._health(self._status):
            families[gauge].add_metric(labels, value)
        return list(families.values())

    def _health(self, status: Status) -> Iterator[tuple[gauges.Gauge, float, *tuple[str, ...]]]:
        now = time.time()
        yield gauges.BUILD, 1, self._version
        yield gauges.KAFKA_UP, KAFKA not in status.problems
        yield gauges.STATE_SIZE, status.state_size
        yield gauges.LAST_TURN, now - (time.monotonic() - status.turned)
        yield gauges.RELOAD_OK, status.refusal is None
        yield gauges.RELOADED, status.loaded
        for name, report in status.reports.items():
            settings = self._models[name]
            yield gauges.MODEL, 1, name, settings.task.name, featured(report.snapshot, settings)[0].name
            yield gauges.READY, _ready(report), name
            causes = {pause.cause for pause in status.pauses.get(name, ())}
            yield from ((gauges.PAUSED, cause in causes, name, cause) for cause in get_args(Cause))
            yield gauges.REBUILDING, report.rebuilding, name
            yield gauges.FILLING, bool(report.snapshot.filling), name
            yield gauges.WARNINGS, len(report.snapshot.warnings), name
            if report.gaps is not None:
                yield gauges.GAPS, report.gaps, name
            yield from ((gauges.EVENTS, count, name, outcome) for outcome, count in report.outcomes.items())
            yield from ((gauges.REJECTIONS, count, name, why) for why, count in report.rejections.items())
            yield from ((gauges.LAG, records, name, topic) for topic, records in report.lag.items())
            if (clock := report.snapshot.at) is not None:
                present = (report.newest or clock) / SECOND if self._by_events else now
                yield gauges.CLOCK, clock / SECOND, name
                yield gauges.CLOCK_DELAY, max(0, present - clock / SECOND), name
