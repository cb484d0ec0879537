"""From a ledger to the nowcast's sheets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog
from monitor.analysis.cache import Cache
from monitor.analysis.nowcast.calibration import updated
from monitor.analysis.nowcast.estimate import Beliefs, estimate
from monitor.analysis.nowcast.evidence import Moment, moment, silence, unusual, weigh
from monitor.analysis.nowcast.lesson import spread_of
from monitor.analysis.nowcast.teacher import MOST_CLASSES, Teacher
from monitor.analysis.sheets import Sheet
from monitor.engine import segments
from monitor.engine.ledger import Ledger
from monitor.engine.segments import WHOLE, Segment
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER, Span, Window, trailing
from monitor.metric import Values, parts
from monitor.stats import undefined
from monitor.tally import EMPTY, Tally
from monitor.tasks.classifier import Classifier

_NOWHERE = Span(-FOREVER, -FOREVER)


@dataclass(frozen=True, eq=False)
class _Nowcast:
    sheet: Sheet
    beliefs: Mapping[tuple[Segment, tuple[str, ...]], Beliefs] = field(default_factory=dict)  # by classes too


class _Waiting(NamedTuple):
    """The part of a span that has not settled."""

    cohorts: Tally
    moment: Moment


class Nowcaster:
    def __init__(
        self, settings: EngineSettings, task: Classifier, ledger: Ledger, saved: Tally | None
    ) -> None:
        self._settings, self._task, self._ledger, self._saved = settings, task, ledger, saved
        self._metrics = {each.name: each for each in catalog.of_nowcast(task)}
        self._cached = Cache()

    def sheets(self, clock: int, recent: Callable[[Window], Sheet]) -> dict[Window, Sheet]:
        """Each window starts from what the next longer one has shown, and the longest from its lead-in.

        The lead-in is the window before it, which has more of its labels.
        """
        settings, teacher = self._settings, self._teacher(clock)
        reason = teacher.lack or silence(self._ledger.feeds["label"], settings, clock)

        def waiting(name: str, window: Window, span: Span) -> _Waiting:
            start = max(span.start, settings.span("settled", window, clock).end)
            # A running total that is not asked for would fall behind the panes that are kept.
            needed = _NOWHERE if reason or start >= span.end else Span(start, span.end)
            cohorts = self._ledger.total("cohorts", name, needed)
            return _Waiting(cohorts, moment(self._ledger.feeds, span, clock, settings))

        start = settings.longest.until(clock).start
        lead_in = waiting("lead-in", settings.longest, Span(start - settings.longest.size, start))
        before: _Waiting | _Nowcast = lead_in
        found = {}
        for window in sorted(settings.windows, key=lambda each: -each.size):
            sheet, own = recent(window), waiting(window.name, window, window.until(clock))
            if sheet.empty:
                before = self._cached(window, self._empty, sheet)
            elif reason:
                before = self._cached(window, self._unknown, reason, tuple(sheet.tallies))
            else:
                before = self._cached(window, self._nowcast, teacher, sheet, own, before)
            found[window] = before.sheet
        return found

    def _teacher(self, clock: int) -> Teacher:
        """It shares the running totals of the longest settled window and of the reference that trails it."""
        settings = self._settings
        settled = settings.span("settled", settings.longest, clock)
        spans = {("settled", settings.longest.name): settled, ("reference", True): trailing(settled)}
        totals = (
            self._ledger.total(name, *each)
            for each in spans.items()
            for name in ("outputs", "labelled", "delays")
        )
        return self._cached("teacher", partial(Teacher, self._task, settings.default), self._saved, *totals)

    @np.errstate(all="ignore")
    def _nowcast(
        self, teacher: Teacher, recent: Sheet, own: _Waiting, before: _Waiting | _Nowcast
    ) -> _Nowcast:
        cohorts = segments.apart(own.cohorts)
        lead_in = segments.apart(before.cohorts) if isinstance(before, _Waiting) else {}
        values, expected, beliefs = {}, {}, {}
        for segment, tally in recent.tallies.items():
            earlier, spread = lead_in.get(segment, EMPTY), spread_of(tally)
            if (lesson := teacher.lesson(segment, tally, earlier)) is None:
                return self._unknown(f"a nowcast takes at most {MOST_CLASSES} classes", tuple(recent.tallies))
            evidence = weigh(lesson, tally, cohorts.get(segment, EMPTY), own.moment, spread)
            if reason := unusual(lesson.calibration, evidence):
                if segment == WHOLE:
                    return self._unknown(reason, tuple(recent.tallies))
                values[segment], expected[segment] = self._nulls(reason), int(tally.amount("predictions"))
                continue
            key, first = (segment, lesson.grid.classes), Beliefs()
            if isinstance(before, _Nowcast):
                first = before.beliefs.get(key, first)
            elif earlier and not unusual(
                lesson.calibration, led := weigh(lesson, earlier, earlier, before.moment, spread)
            ):
                first = Beliefs(updated(lesson.calibration, led))
            found, expected[segment], beliefs[key] = estimate(lesson, tally, evidence, first, self._task)
            values[segment] = {key: each for key, each in found.items() if parts(key)[0] in self._metrics}
        return _Nowcast(Sheet(self._metrics, recent.tallies, values, expected), beliefs)

    def _empty(self, recent: Sheet) -> _Nowcast:
        return _Nowcast(Sheet(self._metrics, recent.tallies, {WHOLE: self._nulls("no predictions")}))

    def _unknown(self, reason: str, shown: tuple[Segment, ...]) -> _Nowcast:
        return _Nowcast(Sheet(self._metrics, {}, dict.fromkeys(shown, self._nulls(reason))))

    def _nulls(self, reason: str) -> Values:
        values: Values = {}
        for name, metric in self._metrics.items():
            if metric.classes == 1 and self._task.class_names:
                values |= {(name, each): undefined(reason) for each in self._task.class_names}
            else:
                values[name] = undefined(reason)
        return values
