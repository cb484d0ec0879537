"""From a ledger to the nowcast's sheets."""

from collections.abc import Callable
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
class _Shown:
    """What a span's labels have shown, by segment and classes."""

    beliefs: dict[tuple[Segment, tuple[str, ...]], Beliefs] = field(default_factory=dict)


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
            return _Waiting(cohorts, moment(self._ledger.feeds, span, window.pane, clock, settings))

        longest, start = settings.longest, settings.longest.until(clock).start
        lead_in = waiting("lead-in", longest, Span(start - longest.size, start))
        shown = self._cached("lead-in", _lead_in, teacher, lead_in, tuple(recent(longest).tallies))
        found = {}
        for window in sorted(settings.windows, key=lambda each: -each.size):
            sheet, own = recent(window), waiting(window.name, window, window.until(clock))
            if sheet.empty:
                found[window] = self._cached(window, self._empty, sheet)
            elif reason:
                found[window] = self._cached(window, self._unknown, reason, tuple(sheet.tallies))
            else:
                found[window], shown = self._cached(window, self._nowcast, teacher, sheet, own, shown)
        return found

    def teaching(self, clock: int, timeline: str) -> dict[Span, Tally]:
        """It shares the running totals of the longest settled window and of the reference that trails it."""
        settings = self._settings
        settled = settings.span("settled", settings.longest, clock)
        spans = {("settled", settings.longest.name): settled, ("reference", True): trailing(settled)}
        return {span: self._ledger.total(timeline, name, span) for name, span in spans.items()}

    def _teacher(self, clock: int) -> Teacher:
        totals = (
            total
            for name in ("outputs", "labelled", "delays")
            for total in self.teaching(clock, name).values()
        )
        return self._cached(
            "teacher", partial(Teacher, self._task, self._settings.default), self._saved, *totals
        )

    @np.errstate(all="ignore")
    def _nowcast(
        self, teacher: Teacher, recent: Sheet, own: _Waiting, before: _Shown
    ) -> tuple[Sheet, _Shown]:
        cohorts, shown = segments.apart(own.cohorts), _Shown()
        values, expected = {}, {}
        for segment, tally in recent.tallies.items():
            if (lesson := teacher.lesson(segment, tally)) is None:
                limit = f"a nowcast takes at most {MOST_CLASSES} classes"
                return self._unknown(limit, tuple(recent.tallies)), shown
            evidence = weigh(lesson, tally, cohorts.get(segment, EMPTY), own.moment, spread_of(tally))
            if reason := unusual(lesson.calibration, evidence):
                if segment == WHOLE:
                    return self._unknown(reason, tuple(recent.tallies)), shown
                values[segment], expected[segment] = self._nulls(reason), int(tally.amount("predictions"))
                continue
            key = segment, lesson.grid.classes
            first = before.beliefs.get(key, Beliefs())
            found, expected[segment], shown.beliefs[key] = estimate(
                lesson, tally, evidence, first, self._task
            )
            values[segment] = {name: each for name, each in found.items() if parts(name)[0] in self._metrics}
        return Sheet(self._metrics, recent.tallies, values, expected), shown

    def _empty(self, recent: Sheet) -> Sheet:
        return Sheet(self._metrics, recent.tallies, {WHOLE: self._nulls("no predictions")})

    def _unknown(self, reason: str, wanted: tuple[Segment, ...]) -> Sheet:
        return Sheet(self._metrics, {}, dict.fromkeys(wanted, self._nulls(reason)))

    def _nulls(self, reason: str) -> Values:
        values: Values = {}
        for name, metric in self._metrics.items():
            if metric.classes == 1 and self._task.class_names:
                values |= {(name, each): undefined(reason) for each in self._task.class_names}
            else:
                values[name] = undefined(reason)
        return values


@np.errstate(all="ignore")
def _lead_in(teacher: Teacher, span: _Waiting, wanted: tuple[Segment, ...]) -> _Shown:
    shown = _Shown()
    for segment, tally in segments.apart(span.cohorts).items():
        if segment in wanted and tally and (lesson := teacher.lesson(segment, tally)):
            evidence = weigh(lesson, tally, tally, span.moment, lesson.spread)
            if not unusual(lesson.calibration, evidence):
                shown.beliefs[segment, lesson.grid.classes] = Beliefs(updated(lesson.calibration, evidence))
    return shown
