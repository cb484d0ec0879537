"""The loop: join, move the clocks, forget, commit, publish."""

import queue
import re
import threading
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from monitor.config import Config
from monitor.daemon.follower import Follower, Report
from monitor.daemon.intake import Intake
from monitor.daemon.logs import Problems, log
from monitor.daemon.rebuild import Rebuild
from monitor.model import Model
from monitor.settings import MINUTE, spell
from monitor.stores.catalog import Catalog
from monitor.stores.rocks import Database

TICK = 0.5  # seconds between turns, outside a backlog
_IDLE_COMMIT = 60  # seconds between commits while only the clocks move
_MOST_WARNINGS = 1000

T = TypeVar("T")


class Status(NamedTuple):
    """All that the routes show. The loop replaces it whole, so any thread may read it."""

    reports: Mapping[str, Report]
    problems: Mapping[str, str]
    state_size: int
    turned: float  # when the last turn ended, by the monotonic clock


class Loop:
    def __init__(
        self, config: Config, database: Database, rebuild: Collection[str], discard_history: bool
    ) -> None:
        self._database, self._catalog = database, Catalog(database)
        self._stores = {
            name: self._catalog.open(name, model.fingerprint(), rebuild=name in rebuild)
            for name, model in config.models.items()
        }
        self._followers = []
        for name, store in self._stores.items():
            old = self._catalog.replaced(name)
            plan = Rebuild(name, old, config.models[name], discard_history) if old else None
            self._followers.append(Follower(name, config, store, plan))
        self.models = {follower.name: follower.model for follower in self._followers}
        self._intake = Intake(config.kafka, self._followers)
        self._wall = max(model.clock or 0 for model in self.models.values()) if config.clock == "wall" else 0
        self._stepped_back = False
        self._committed = self._next_publishing = time.monotonic()
        self._problems = Problems()
        self._warned: set[tuple[str, str]] = set()
        self._questions: queue.SimpleQueue[tuple[Callable[..., Any], Future[Any]]] = queue.SimpleQueue()
        self._catalog.commit()
        self.status = Status({}, self._intake.problems, 0, time.monotonic())
        self._publish(backlog=False)

    def run(self, stop: threading.Event) -> None:
        self._introduce()
        try:
            while not stop.is_set():
                started = time.monotonic()
                if not self.turn():
                    stop.wait(started + TICK - time.monotonic())
            self._commit(everything=True)
        finally:
            self.close()

    def close(self) -> None:
        self._intake.close()

    def turn(self) -> bool:
        """The answer is whether a backlog remains."""
        backlog = self._intake.turn(self._now())
        for follower in self._followers:
            follower.advance()
            if follower.rebuild and follower.covered is not None:
                follower.rebuild.require(follower.model.ledger.earliest)
                self._catalog.promote(follower.name)
                follower.rebuild, follower.changed = None, True
                follower.log.info("The rebuild has caught up, and replaces the old state.")
        self._commit(everything=time.monotonic() > self._committed + _IDLE_COMMIT)
        self._publish(backlog)
        self._problems.update(self._intake.problems)
        self._answer()
        return backlog

    def ask(self, question: Callable[[Mapping[str, Model]], T], timeout: float = 30) -> T:
        """For other threads: call `question` with the models between two turns, when nothing changes them."""
        answer: Future[T] = Future()
        self._questions.put((question, answer))
        try:
            return answer.result(timeout)
        finally:
            answer.cancel()

    def _now(self) -> int:
        """The wall clock, held while it is behind itself: else current events would be from the future."""
        now = time.time_ns() // 1000
        if (stepped_back := now < self._wall - MINUTE) and not self._stepped_back:
            log.warning("The wall clock went back by %s. The clocks wait for it.", spell(self._wall - now))
        self._wall, self._stepped_back = max(self._wall, now), stepped_back
        return self._wall

    def _commit(self, everything: bool) -> None:
        """Events, tallies, dead letters, clocks and offsets go in one write."""
        for follower in self._followers:
            if everything or follower.changed or self._stores[follower.name].staged:
                follower.save()
        self._catalog.commit()
        if everything:
            self._committed = time.monotonic()

    def _publish(self, backlog: bool) -> None:
        """Reading costs the same however few events came, so it gets only a share of the time."""
        status, started = self.status, time.monotonic()
        if started >= self._next_publishing or not (backlog or self._was_current(status)):
            reports = {follower.name: follower.report() for follower in self._followers}
            status = status._replace(reports=reports, state_size=self._database.size())
            cost = time.monotonic() - started
            self._next_publishing = started + (max(10 * cost, 1) if backlog else min(4 * cost, cost + 1))
            self._warn(reports)
        self.status = status._replace(problems=self._intake.problems, turned=time.monotonic())

    @staticmethod
    def _was_current(status: Status) -> bool:
        return not any(any(report.lag.values()) for report in status.reports.values())

    def _warn(self, reports: Mapping[str, Report]) -> None:
        for follower in self._followers:
            for warning in reports[follower.name].snapshot.warnings:
                kind = follower.name, re.sub(r"[\d.,]+", "", warning)  # its figures change with every batch
                if kind not in self._warned and len(self._warned) < _MOST_WARNINGS:
                    self._warned.add(kind)
                    follower.log.warning("%s", warning)

    def _answer(self) -> None:
        for _ in range(self._questions.qsize()):
            question, answer = self._questions.get()
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(question(self.models))
                except Exception as error:
                    answer.set_exception(error)

    def _introduce(self) -> None:
        for follower in self._followers:
            doing = "Rebuilding from" if follower.rebuild else "Reading"
            follower.log.info("%s %s.", doing, ", ".join(follower.config.topics))
            for check in follower.model.describe_checks():
                follower.log.info("%s", check)
        for name in sorted(set(self._catalog.names) - self.models.keys()):
            log.info("The state also holds the model %s, which is not configured. It is left as it is.", name)
