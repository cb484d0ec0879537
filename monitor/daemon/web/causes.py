"""The route `/api/explain`. The loop only adds up panes: the search runs in the thread that asks."""

import json
import threading
from collections.abc import Callable, Mapping
from typing import TypeVar

from cachetools import TTLCache

from monitor.analysis import onset, past
from monitor.analysis.explanation import Explanation
from monitor.analysis.periods import History, Periods
from monitor.base.errors import InputError, suggest
from monitor.base.values import one_time
from monitor.config import Config
from monitor.daemon.loop import Loop
from monitor.daemon.web.http import Response
from monitor.engine.windows import Span
from monitor.model import Model
from monitor.tally import Tally

T = TypeVar("T")

_PATIENCE = 40  # seconds, for each answer of the loop
_FRESH = 60  # seconds for which an explanation serves again, while no event comes


class Causes:
    def __init__(self, loop: Loop, config: Config) -> None:
        self._loop, self._models = loop, config.models
        self._asking = threading.Lock()
        self._answers: TTLCache[object, Explanation] = TTLCache(64, _FRESH)

    def __call__(self, query: Mapping[str, str]) -> Response:
        try:
            found = self.explain(query.get("model"), query.get("metric"), query.get("since"))
        except InputError as error:
            return Response(f"{error}\n".encode(), status=400)
        except TimeoutError:
            return Response(b"The model is busy, paused or not yet open. See /readyz.\n", status=503)
        if query.get("format") == "full":
            return Response(json.dumps(found[:3]).encode(), "application/json")
        return Response(found.table.write_json().encode(), "application/json")

    def explain(self, name: str | None, metric: str | None, since: str | None) -> Explanation:
        """One at a time, so that however many ask, the loop gets its turns."""
        if name is None and len(self._models) == 1:
            [name] = self._models
        if name not in self._models:
            problem = "name the model" if name is None else f"there is no model {name!r}"
            raise InputError(f"--model: {problem}. {suggest(name or '', self._models)}")
        if not self._asking.acquire(timeout=_PATIENCE):
            raise TimeoutError
        try:
            events = sum(self._loop.status.reports[name].outcomes.values())
            if (found := self._answers.get(key := (name, metric, since, events))) is None:
                found = self._answers[key] = self._explained(name, metric, since)._replace(first=None)
            return found
        finally:
            self._asking.release()

    def _explained(self, name: str, metric: str | None, since: str | None) -> Explanation:
        settings = self._models[name]
        wanted = None if metric is None else onset.metric_to_explain(settings, metric)
        try:
            start = None if since is None else one_time(since, settings.timezone)
        except ValueError as error:
            raise InputError(f"--since: {error}.") from None

        def ask(question: Callable[[Model, int], T]) -> T:
            def put(models: Mapping[str, Model]) -> T:
                if name not in models or (clock := models[name].clock) is None:
                    raise TimeoutError
                return question(models[name], clock)

            return self._loop.ask(put, _PATIENCE)

        def total(first: int, end: int) -> Tally:
            span = Span(periods[first].start or 0, periods[end - 1].end or 0)
            return ask(lambda model, clock: past.total(model.timelines, settings, clock, span))

        periods = ask(lambda model, clock: past.periods(model.timelines, settings, clock, start))
        history = History(Periods(settings, periods), total, ask(lambda model, _: model.reference))
        return onset.why(history, wanted, start)
