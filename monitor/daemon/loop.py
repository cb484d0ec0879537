"""The loop: join, move the clocks, forget, commit, publish."""

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol, TypeVar

from monitor.analysis.readings import Snapshot
from monitor.base.errors import InputError, Notice, RunError
from monitor.base.settings import MINUTE, spell
from monitor.config import Config
from monitor.daemon.logs import Problems, log
from monitor.daemon.pauses import Pause
from monitor.daemon.runner import Report, Runner
from monitor.model import Model
from monitor.outputs.overview import damage_notices
from monitor.outputs.wording import describe_checks
from monitor.stores.store import Away

DATABASE = "the database"
# In seconds:
TICK, _IDLE_TICK = 0.5, 1  # between turns, outside a backlog; and while all models rest
_HEED = 0.1  # the longest that a question waits for a resting loop
_REST, _LONGEST_REST = 0.3, 15  # between an idle model's readings: this much for each other model, up to that
_IDLE_SHARE = 0.5  # in one turn, for idle models, and again for those in a backlog
_STALEST = 20  # after its last reading, an idle model no longer counts as covering its topics
_CHEAP, _REST_PER_COST = 0.1, 10  # a busy model rests this many times what its reading cost beyond that
_FRESH = 4  # but only while its readings are younger than this, a second short of unready

_MOST_WARNINGS = 1000
_NEED_RESTART = ("kafka", "state", "listen", "clock")

T = TypeVar("T")
Reloads = deque[Callable[[], Config]]  # any thread may add one, for the loop to call before its next turn


class Status(NamedTuple):
    """All that the routes show. The loop replaces it whole, so any thread may read it."""

    reports: Mapping[str, Report]
    problems: Mapping[str, str]  # those of all models, by what is waited for
    pauses: Mapping[str, Sequence[Pause]]  # by model
    state_size: int
    turned: float  # when the last turn ended, by the monotonic clock
    config: Config | None = None  # the one in force, which has the models of the reports
    refusal: str | None = None  # why the last reload changed nothing
    loaded: float = 0  # when the configuration was last taken, in seconds since the epoch


class Watched(Protocol):
    """The loop, as other threads may use it."""

    @property
    def status(self) -> Status: ...

    def ask(self, question: Callable[[Mapping[str, Model]], T], timeout: float = 30) -> T: ...


class _Cost(NamedTuple):
    cpu: float
    wall: float


class Worker(Protocol):
    """What takes events in and commits them: one process alone, or a replica among others."""

    @property
    def runners(self) -> Sequence[Runner]:
        """Empty until the state has been opened."""

    @property
    def problems(self) -> Mapping[str, str]:
        """By what is waited for."""

    @property
    def idle_models(self) -> Sequence[str]:
        """Those that the state holds, and the configuration does not."""

    def pauses(self, runner: Runner) -> Sequence[Pause]:
        """Why one model stands still."""

    def turn(self, wall: int) -> bool:
        """The answer is whether a backlog remains."""

    def reload(self, config: Config) -> None:
        """Go over to other models, or raise InputError and change nothing."""

    def size(self) -> int:
        """Of the state, in bytes."""

    def finish(self) -> None:
        """Commit what was not worth a commit of its own."""

    def close(self) -> None: ...


class Loop:
    def __init__(self, config: Config, worker: Worker, reloads: Reloads | None = None) -> None:
        self._worker, self._by_wall = worker, config.clock == "wall"
        self._wall = 0
        self._stepped_back = self._introduced = False
        self._next_publishing = self._next_in_backlog = time.monotonic()
        self._costs: dict[str, _Cost] = {}  # of each model's last reading
        self._taking = 0.0  # CPU seconds, in the last turn
        self._problems = Problems()
        self._warned: set[tuple[str, Hashable]] = set()
        self._questions: queue.SimpleQueue[tuple[Callable[..., Any], Future[Any]]] = queue.SimpleQueue()
        self._config, self.reloads = config, Reloads() if reloads is None else reloads
        blank = {name: Report(Snapshot(None, name, (), {})) for name in config.models}
        self.status = Status(blank, worker.problems, {}, 0, time.monotonic(), config, None, time.time())
        self._publish(backlog=False)

    @property
    def models(self) -> dict[str, Model]:
        """Those that are running."""
        return {runner.name: runner.model for runner in self._worker.runners if not runner.halted}

    def run(self, stop: threading.Event) -> None:
        try:
            while not stop.is_set():
                started = time.monotonic()
                self._introduce()
                if not self.turn():
                    due = self._next_turn(started)
                    while self._questions.empty() and (left := due - time.monotonic()) > 0:
                        if stop.wait(min(left, _HEED)):
                            break
            self._worker.finish()
        finally:
            self.close()

    def close(self) -> None:
        self._worker.close()

    def turn(self) -> bool:
        """The answer is whether a backlog remains."""
        try:
            while self.reloads:
                self._reload(self.reloads.pop())
            cpu, backlog = time.thread_time(), self._worker.turn(self._now())
            self._taking = time.thread_time() - cpu
            self._publish(backlog)
            self._answer()
            problems = self._worker.problems
        except Away as error:
            backlog, problems = False, {**self._worker.problems, DATABASE: str(error)}
        runners = self._worker.runners
        pauses = {each.name: self._worker.pauses(each) for each in runners}
        self.status = self.status._replace(problems=problems, pauses=pauses, turned=time.monotonic())
        if runners and all(each.halted and not each.is_reconfigured for each in runners):
            raise RunError("\n".join(f"{name}: {pause.text}." for name, [pause] in pauses.items()))
        self._problems.update(problems, pauses)
        return backlog

    def ask(self, question: Callable[[Mapping[str, Model]], T], timeout: float = 30) -> T:
        """For other threads: call `question` with the models between two turns, when nothing changes them."""
        answer: Future[T] = Future()
        self._questions.put((question, answer))
        try:
            return answer.result(timeout)
        finally:
            answer.cancel()

    def _reload(self, load: Callable[[], Config]) -> None:
        """The old readings stand until all the new ones are there."""
        before = list(self._worker.runners)
        try:
            config = load()
            for name in _NEED_RESTART:
                if getattr(config, name) != getattr(self._config, name):
                    raise InputError(f"`{name}` has changed, and that needs a restart.")
            self._worker.reload(config)
        except Away:
            self.reloads.append(load)
            raise
        except InputError as error:
            log.error("The reload is refused, and nothing has changed: %s", error)
            self.status = self.status._replace(refusal=str(error))
            return
        log.info("Reloaded the configuration.")
        reports = {
            name: self.status.reports.get(name, Report(Snapshot(None, name))) for name in config.models
        }
        for runner in (each for each in self._worker.runners if each not in before):
            self._describe(runner)
            old, reports[runner.name] = reports[runner.name], Report(Snapshot(None, runner.name))
            with contextlib.suppress(Away), runner.isolated():
                reports[runner.name] = runner.report()._replace(lag=old.lag)
        self._config, self._costs = config, {}
        self.status = self.status._replace(reports=reports, config=config, refusal=None, loaded=time.time())

    def _next_turn(self, started: float) -> float:
        """Readings that fall due just after a turn would wait for a whole one more."""
        if (runners := self._worker.runners) and all(map(self._rests, runners)):
            return started + _IDLE_TICK
        due = self._next_publishing
        return due if TICK < due - started < 1.5 * TICK else started + TICK

    def _now(self) -> int:
        """The wall clock, held while it is behind itself: else current events would be from the future."""
        now = time.time_ns() // 1000
        if self._by_wall:
            self._wall = max([self._wall, *(model.clock or 0 for model in self.models.values())])
        if (stepped_back := now < self._wall - MINUTE) and not self._stepped_back:
            log.warning("The wall clock went back by %s. The clocks wait for it.", spell(self._wall - now))
        self._wall, self._stepped_back = max(self._wall, now), stepped_back
        return self._wall

    def _publish(self, backlog: bool) -> None:
        """Reading costs the same however few events came, so it gets only a share of the time: a far
        smaller one for the models in a backlog, whose readings are of the past."""
        runners, reports = self._worker.runners, dict(self.status.reports)
        behind = [each for each in runners if each.in_backlog and not each.halted]
        live = [each for each in runners if each not in behind]
        if behind and (started := time.monotonic()) >= self._next_in_backlog:
            for runner in sorted(behind, key=lambda each: each.read_at):
                if time.monotonic() <= started + _IDLE_SHARE:
                    reports[runner.name] = self._report(runner)
            self._next_in_backlog = started + max(30 * (time.monotonic() - started), 1)
        caught_up = any(reports[each.name].in_backlog for each in live)
        if (started := time.monotonic()) >= self._next_publishing or caught_up:
            reports |= self._reports(live)
            cost = time.monotonic() - started
            self._next_publishing = started + (cost + TICK if backlog else min(3 * cost, cost + TICK))
        if runners and any(reports[name] is not old for name, old in self.status.reports.items()):
            self.status = self.status._replace(reports=reports, state_size=self._worker.size())

    def _reports(self, runners: Sequence[Runner]) -> Iterator[tuple[str, Report]]:
        """Every window slides at the same moment, so idle models are read a few at a time, oldest first."""
        spent, round_ = 0.0, sum(cost.wall for cost in self._costs.values())
        for runner in sorted(runners, key=lambda each: (not each.is_idle, each.read_at)):
            if self._rests(runner) or (runner.is_idle and spent > _IDLE_SHARE):
                yield runner.name, self._unread(runner)
            elif runner.is_idle or time.monotonic() >= self._due(runner, round_):
                yield runner.name, self._report(runner)
                spent += time.monotonic() - runner.read_at

    def _due(self, runner: Runner, round_: float) -> float:
        """When a busy model is to be read again, if reading all the models takes `round_` seconds."""
        last, cost = self.status.reports[runner.name], self._costs.get(runner.name)
        if cost is None or last.covered is None or last.in_backlog:
            return 0
        # Under a heavy load, most of a reading is adding up the new events, which no rest would spare.
        rested = runner.read_at + _REST_PER_COST * (cost.cpu - max(_CHEAP, self._taking))
        return min(rested, last.covered + _FRESH - 2 * round_)

    def _report(self, runner: Runner) -> Report:
        with runner.isolated():
            cpu, report = time.thread_time(), runner.report()
            self._costs[runner.name] = _Cost(time.thread_time() - cpu, time.monotonic() - runner.read_at)
            self._warn(runner, report.snapshot)
            return report
        return self._unread(runner)

    def _unread(self, runner: Runner) -> Report:
        covered = None if runner.halted else min(runner.covered or 0, runner.read_at + _STALEST)
        return self.status.reports[runner.name]._replace(covered=covered, lag=runner.lag, in_backlog=False)

    def _rests(self, runner: Runner) -> bool:
        rest = min(_REST * (len(self.status.reports) - 1), _LONGEST_REST)
        return bool(runner.halted) or (runner.is_idle and time.monotonic() < runner.read_at + rest)

    def _warn(self, runner: Runner, snapshot: Snapshot) -> None:
        for warning in (*snapshot.warnings, *damage_notices(snapshot, by_window=False)):
            kind = runner.name, warning.subject if isinstance(warning, Notice) else warning
            if kind not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(kind)
                runner.log.warning("%s", warning)

    def _answer(self) -> None:
        for _ in range(self._questions.qsize()):
            question, answer = self._questions.get()
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(question(self.models))
                except Away:
                    answer.set_exception(TimeoutError())
                    raise
                except Exception as error:
                    answer.set_exception(error)

    def _introduce(self) -> None:
        if self._introduced or not self._worker.runners:
            return
        self._introduced = True
        for runner in self._worker.runners:
            self._describe(runner)
        for name in self._worker.idle_models:
            log.info("The state also holds the model %s, which is not configured. It is left as it is.", name)

    def _describe(self, runner: Runner) -> None:
        doing = "Rebuilding from" if runner.rebuild else "Reading"
        runner.log.info("%s %s.", doing, ", ".join(runner.config.topics))
        for check in describe_checks(runner.config):
            runner.log.info("%s", check)
