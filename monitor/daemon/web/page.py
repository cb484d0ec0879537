"""The route `/`: the page, and with `format=json` the same for `monitor status`."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Mapping

from monitor.base.errors import suggest
from monitor.config import Config
from monitor.daemon.history import Past
from monitor.daemon.loop import Loop, Status
from monitor.daemon.web.http import Response
from monitor.model import Model
from monitor.outputs.overview import Fact, damage_notices, featured, overview, verdicts
from monitor.outputs.page import Details, page
from monitor.stores.letters import DeadLetter

_LETTERS = 5
_SHARE = 0.05  # of the loop's time, however many people look
_BURST = 0.3  # seconds of that share that can be saved up: less than the pause between turns
_FRESH = 1  # seconds for which one visitor's history serves the next
_PATIENCE = 1.5  # seconds to wait for the loop, before the page goes out with the history that it has


class Page:
    def __init__(self, loop: Loop, config: Config, unready: Callable[[Status, list[str]], list[str]]) -> None:
        self._loop, self._models, self._unready = loop, config.models, unready
        self._pasts: dict[tuple[str, str], Past] = {}
        self._letters: dict[str, list[DeadLetter]] = {}
        self._asking = threading.Lock()
        self._paid_until = 0.0  # the monotonic time by which the share will have made up for all the work

    def __call__(self, query: Mapping[str, str]) -> Response:
        names, as_json = list(self._models), query.get("format") == "json"
        if "model" in query or not as_json:
            names = [query.get("model", names[0])]
        if names[0] not in self._models:
            return _refusal(f"There is no model {names[0]!r}. {suggest(names[0], self._models)}")
        status, pasts = self._loop.status, {}
        for name in names:
            settings = self._models[name]
            windows = {each.name: each for each in settings.windows}
            if (window := windows.get(query.get("window", settings.longest.name))) is None:
                return _refusal(f"{name} has no window {query['window']!r}. {suggest('', windows)}")
            metrics = featured(status.reports[name].snapshot, settings)
            if (past := self._pasts.get((name, window.name))) is None or past.metrics != metrics:
                past = self._pasts[name, window.name] = Past(window, metrics)
            pasts[name] = past
        self._look_back(pasts)
        status = self._loop.status
        shown = [self._details(name, past, status) for name, past in pasts.items()]
        if as_json:
            return Response(json.dumps(shown).encode(), "application/json")
        checks = {name: verdicts(status.reports[name].snapshot, each) for name, each in self._models.items()}
        return Response(page(shown[0], checks).encode(), "text/html; charset=utf-8")

    def _look_back(self, pasts: Mapping[str, Past]) -> None:
        """Bring the histories and dead letters up to date, as far as the loop can spare the time."""

        def work(models: Mapping[str, Model]) -> None:
            started = time.monotonic()
            self._paid_until = max(self._paid_until, started - _BURST / _SHARE)
            deadline = started + (started - self._paid_until) * _SHARE
            for name in pasts.keys() & models.keys():
                self._letters[name] = models[name].dead_letters(_LETTERS)
                pasts[name].extend(models[name], deadline)
            self._paid_until += (time.monotonic() - started) / _SHARE

        if self._asking.acquire(timeout=_PATIENCE):
            try:
                if any(time.monotonic() - past.extended > _FRESH for past in pasts.values()):
                    with contextlib.suppress(TimeoutError):
                        self._loop.ask(work, _PATIENCE)
            finally:
                self._asking.release()

    def _details(self, name: str, past: Past, status: Status) -> Details:
        settings, report = self._models[name], status.reports[name]
        notices = [
            *self._unready(status, [name]),
            *damage_notices(report.snapshot),
            *report.snapshot.warnings,
        ]
        if report.rebuilding:
            notices.append("The model is being rebuilt from its topics.")
        if report.newest is None:
            notices.append(f"No event has come yet. Its topics: {', '.join(settings.topics)}.")
        counts = {**report.outcomes, "yet to read": sum(report.lag.values())}
        return Details(
            model=name,
            task=settings.task.name,
            window=past.window.name,
            windows=[each.name for each in settings.windows],
            at=report.snapshot.at,
            timezone=settings.timezone,
            notices=notices,
            checks=verdicts(report.snapshot, settings),
            overview=overview(report.snapshot, settings, past.window.name, past.history),
            events=[Fact(outcome.replace("_", " "), f"{count:,}") for outcome, count in counts.items()],
            letters=self._letters.get(name, []),
        )


def _refusal(message: str) -> Response:
    return Response(f"{message}\n".encode(), status=400)
