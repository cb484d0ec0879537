"""The route `/`: the pages, and with `format=json` a model's for `monitor status`."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import methodcaller

from monitor.analysis import catalog, history, incident, past
from monitor.analysis.blame import DELAY
from monitor.analysis.history import History
from monitor.analysis.incident import Diagnosis, Onsets
from monitor.analysis.readings import ALL, Failure, Snapshot
from monitor.analysis.settings import Check
from monitor.base.errors import InputError
from monitor.config import Config
from monitor.daemon.loop import Status, Watched
from monitor.daemon.web.answers import Answers
from monitor.daemon.web.http import Response
from monitor.engine.windows import Window
from monitor.outputs import focus, page, trends
from monitor.outputs.overview import Fact, damage_notices, featured, overview
from monitor.outputs.page import Details, Entry, Glance, Inquiry, Rejection
from monitor.outputs.trends import Trend
from monitor.outputs.verdicts import health, verdicts

_HTML = "text/html; charset=utf-8"

Query = Mapping[str, str]


class Page:
    def __init__(
        self, loop: Watched, config: Config, unready: Callable[[Status, list[str]], list[str]]
    ) -> None:
        self._loop, self._models, self._unready = loop, config.models, unready
        self._answers = Answers(loop)

    def __call__(self, query: Query) -> Response:
        status = self._loop.status
        if query.get("format") == "json":
            try:
                begun = [self._details(name, query, status) for name in self._names(query)]
            except InputError as error:
                return Response(f"{error}\n".encode(), status=400)
            return Response(json.dumps([each() for each in begun]).encode(), "application/json")
        entries = [self._entry(name, query, status) for name in self._models]
        try:
            if len(names := self._names(query)) > 1:
                glances = {each.model: self._glance(each, status) for each in entries}
                return Response(page.models(entries, glances).encode(), _HTML)
            inquiry, details = self._inquiry(names[0], query, status), self._details(names[0], query, status)
        except InputError as error:
            return Response(page.refusal(str(error), entries).encode(), _HTML, 400)
        return Response(page.page(details(), inquiry(), entries).encode(), _HTML)

    def _names(self, query: Query) -> list[str]:
        if "model" not in query:
            return list(self._models)
        return [focus.chosen(query["model"], self._models, "There is no model")]

    def _window(self, name: str, query: Query) -> Window:
        settings = self._models[name]
        check = focus.check_of(query, settings)
        wanted = query.get("window", check.window if check else settings.longest.name)
        windows = {each.name: each for each in settings.windows}
        return windows[focus.chosen(wanted, windows, f"{name} has no window")]

    def _entry(self, name: str, query: Query, status: Status) -> Entry:
        settings = self._models[name]
        window = next((each.name for each in settings.windows if each.name == query.get("window")), None)
        return Entry(
            name, window, health(status.reports[name].snapshot, settings, self._unready(status, [name]))
        )

    def _glance(self, entry: Entry, status: Status) -> Glance:
        settings, report = self._models[entry.model], status.reports[entry.model]
        window = entry.window or settings.longest.name
        headline = focus.trend(
            focus.resolved({}, window, report.snapshot, settings), window, report.snapshot, settings
        )
        return Glance(
            settings.task.name, headline, self._notices(entry.model, status), sum(report.rejections.values())
        )

    def _notices(self, name: str, status: Status) -> list[str]:
        report = status.reports[name]
        notices = [*damage_notices(report.snapshot), *report.snapshot.warnings]
        if status.refusal:
            notices.insert(
                0, f"The last reload was refused, and the earlier configuration runs on: {status.refusal}"
            )
        if filling := report.snapshot.filling:
            notices.append(
                f"Since the settings changed, these are incomplete until they fill: {', '.join(filling)}."
            )
        if report.rebuilding:
            notices.append("The model is being rebuilt from its topics.")
        if report.newest is None:
            notices.append(f"No event has come yet. Its topics: {', '.join(self._models[name].topics)}.")
        return notices

    # Each of these begins its work, and gives a function that waits for it.

    def _details(self, name: str, query: Query, status: Status) -> Callable[[], Details]:
        settings, report, window = self._models[name], status.reports[name], self._window(name, query)
        shown, reasons = overview(report.snapshot, settings, window.name), frozenset(report.rejections)
        examples = self._answers.ask(name, reasons, lambda model: model.examples(reasons), dict.copy)
        onsets = self._onsets(name, report.snapshot)
        lines = self._history(name, window, [*shown.trends, shown.traffic])
        counts = {**report.outcomes, "yet to read": sum(report.lag.values())}
        doubts = health(report.snapshot, settings, self._unready(status, [name])).doubts
        return lambda: Details(
            model=name,
            task=settings.task.name,
            window=window.name,
            windows=[each.name for each in settings.windows],
            at=report.snapshot.at,
            timezone=settings.timezone,
            notices=[*doubts, *self._notices(name, status)],
            checks=verdicts(report.snapshot, settings, onsets() or {}),
            overview=shown.with_history(lines() or {}),
            events=[Fact(outcome.replace("_", " "), f"{count:,}") for outcome, count in counts.items()],
            rejections=[
                Rejection(reason, count, (examples() or {}).get(reason, []))
                for reason, count in sorted(report.rejections.items(), key=lambda each: -each[1])
                if count
            ],
        )

    def _inquiry(self, name: str, query: Query, status: Status) -> Callable[[], Inquiry]:
        """The causes are those of the check in the address, or else of the worst that fails."""
        settings, snapshot, window = (
            self._models[name],
            status.reports[name].snapshot,
            self._window(name, query),
        )
        chosen = focus.resolved(query, window.name, snapshot, settings)
        trend = focus.trend(chosen, window.name, snapshot, settings)
        lines, onsets = self._history(name, window, [trend]), self._onsets(name, snapshot)
        failing = [
            (check, failure)
            for check in sorted(settings.all_checks, key=lambda each: each.severity != "critical")
            if chosen.check in (None, check.name)
            and (failure := focus.failure_of(check, chosen.segment if chosen.check else None, snapshot))
            and settings.metrics[failure.metric] not in catalog.FEEDS
            and not catalog.is_compared(check.metrics[0])  # causes are of a change over time
        ]
        diagnosis = self._diagnosis(name, *failing[0], snapshot) if failing else lambda: None

        def done() -> Inquiry:
            since = (onsets() or {}).get((chosen.check or "", chosen.segment or ""))
            return Inquiry(
                chosen,
                trends.with_history(trend, lines() or {})._replace(since=since.at if since else None),
                focus.is_one(chosen, settings.metrics[chosen.metric]),
                focus.choices(chosen, window.name, snapshot, settings),
                {key: query[key] for key in focus.KEYS if key in query},
                failing[0][0].name if failing else None,
                diagnosis(),
            )

        return done

    def _history(self, name: str, window: Window, drawn: Iterable[Trend]) -> Callable[[], History | None]:
        subjects = frozenset(line.subject for each in drawn for line in each.lines)
        copy = methodcaller("frozen", history.timelines_of(subjects, self._models[name]))
        return self._answers.ask(
            name, (window, subjects), copy, partial(history.history, window=window, subjects=subjects)
        )

    def _onsets(self, name: str, snapshot: Snapshot) -> Callable[[], Onsets | None]:
        if not (cases := incident.cases(snapshot, self._models[name])):
            return dict
        undated = (incident.subject_of(each.failure) for each in cases if each.failure.began is None)
        copy = methodcaller("frozen", history.timelines_of(undated, self._models[name]))
        key = "onsets", frozenset((each.check.name, each.failure) for each in cases)
        return self._answers.ask(name, key, copy, partial(incident.onsets, found=cases))

    def _diagnosis(
        self, name: str, check: Check, failure: Failure, snapshot: Snapshot
    ) -> Callable[[], Diagnosis | None]:
        failure = incident.dated(failure, snapshot)
        delays = (row.value for row in snapshot.rows("arrived", check.window, DELAY) if row.dimension == ALL)
        headline, delay = featured(snapshot, self._models[name])[0], next(delays, 0) or 0
        work = partial(incident.diagnosis, check=check, failure=failure, headline=headline, delay=delay)
        return self._answers.ask(name, (check.name, failure), methodcaller("frozen", past.TIMELINES), work)
