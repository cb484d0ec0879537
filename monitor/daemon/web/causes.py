"""The route `/api/explain`. The loop only hands over a copy: the search runs in the thread that asks."""

import json
import threading
from collections.abc import Mapping

from cachetools import TTLCache

from monitor.analysis import onset, past
from monitor.analysis.explanation import Explanation
from monitor.analysis.periods import History, Periods
from monitor.base.errors import InputError, suggest
from monitor.base.values import one_time
from monitor.config import Config
from monitor.daemon.loop import Watched
from monitor.daemon.web.answers import taken
from monitor.daemon.web.http import Response
from monitor.engine.windows import Span
from monitor.tally import Tally

_PATIENCE = 40  # seconds, for those who asked before
_FRESH = 60  # seconds for which an explanation serves again, while no event comes


class Causes:
    def __init__(self, loop: Watched, config: Config) -> None:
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
        """One at a time, so that however many ask, the loop keeps its core."""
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

        of = taken(self._loop, name, lambda model: model.frozen(past.TIMELINES))
        periods = past.periods(of.timelines, settings, of.clock, start)

        def total(first: int, end: int) -> Tally:
            span = Span(periods[first].start or 0, periods[end - 1].end or 0)
            return past.total(of.timelines, settings, of.clock, span)

        return onset.why(History(Periods(settings, periods), total, of.saved), wanted, start)
