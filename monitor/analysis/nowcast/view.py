"""From the timelines to the nowcast's measures."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.analysis.cache import Latest
from monitor.analysis.measure import Measures
from monitor.analysis.nowcast.calibration import updated
from monitor.analysis.nowcast.estimate import Beliefs, estimate
from monitor.analysis.nowcast.evidence import Moment, moment, newest_parts, silence, thin, unusual, weigh
from monitor.analysis.nowcast.fit import spread_of
from monitor.analysis.nowcast.measures import known, too_many, unknown
from monitor.analysis.nowcast.scores import FromScores
from monitor.analysis.nowcast.training import BY_CLASS, LEAST_LABELS, Training, only, with_delays
from monitor.analysis.segments import Segments
from monitor.engine.parts import NOWCAST, PANES
from monitor.engine.segments import whole_count
from monitor.engine.settings import EngineSettings
from monitor.engine.timelines import Timelines
from monitor.engine.windows import FOREVER, Span, Window, trailing
from monitor.tally import Tally, merge
from monitor.tasks.binary import Binary
from monitor.tasks.classifier import Classifier

_NOWHERE = Span(-FOREVER, -FOREVER)


@dataclass(frozen=True, eq=False)
class _Shown:
    """What a span's labels have shown."""

    segments: Segments
    beliefs: Beliefs


class _Waiting(NamedTuple):
    """The part of a span that has not settled."""

    cohorts: Tally
    moment: Moment
    scores: tuple[Tally, ...] = ()  # of a newest part, where each class has a score of its own


class Nowcaster:
    """Unless the labels are `timed`, their delays are not known, and it goes by the scores alone."""

    def __init__(
        self,
        settings: EngineSettings,
        task: Classifier,
        timelines: Timelines,
        saved: Tally | None,
        timed: bool,
    ) -> None:
        self._settings, self._task, self._timelines, self._saved = settings, task, timelines, saved
        self._timed, self._latest = timed, Latest()
        self._scores = None if saved is None else FromScores(settings, task, saved)

    @np.errstate(all="ignore")
    def measures(self, clock: int, recent: Callable[[Window], Measures]) -> dict[Window, Measures]:
        """Each window starts from what the next longer one has shown, and the longest from its lead-in.

        The lead-in is the window before it, which has more of its labels.
        """
        settings, longest, task = self._settings, self._settings.longest, self._task
        totals = (total for name in ("outputs", "labelled", "delays") for total in self._settled(clock, name))
        training = self._latest("training", partial(with_delays, settings, task, self._saved), *totals)
        reason, scores = self._without_labels(training, clock)

        def waiting(name: Hashable, window: Window, span: Span, *more: str) -> _Waiting:
            start = max(span.start, settings.span("settled", window, clock).end)
            # A running total that is not asked for would fall behind the panes that are kept.
            needed = _NOWHERE if reason or start >= span.end else Span(start, span.end)
            cohorts, *others = (self._timelines.total(each, name, needed) for each in ("cohorts", *more))
            at = moment(self._timelines.feeds, span, window.pane, clock, settings)
            return _Waiting(cohorts, at, tuple(others))

        def parts(window: Window) -> list[_Waiting]:
            more = () if isinstance(task, Binary) else ("outputs", "labelled")
            return [
                waiting(window.name, window, window.until(clock)),
                *(
                    waiting((window.name, part), window, span, *more)
                    for part, span in enumerate(newest_parts(window, clock, settings))
                ),
            ]

        start = longest.until(clock).start
        lead_in = waiting("lead-in", longest, Span(start - longest.size, start))
        windows = {
            window: (recent(window), parts(window))
            for window in sorted(settings.windows, key=lambda each: -each.size)
        }
        tallies = lead_in.cohorts, *(own.tally.whole for own, _ in windows.values())
        classes = (scores.training if scores else training).classes(tallies)
        lack = None if scores else reason or too_many(classes)
        found, shown = {}, None
        for window, (own, unsettled) in windows.items():
            is_new = {NOWCAST, PANES} & self._timelines.eras.lacking(window.until(clock))
            if why := "no predictions" if own.empty else "its window has yet to fill" if is_new else lack:
                found[window] = self._latest(window, unknown, own, why, task)
            elif scores:
                found[window] = self._latest(window, scores.alone, own, classes, reason)
            else:
                shown = shown or self._latest("lead-in", _lead_in, training, classes, lead_in, own.segments)
                found[window], shown = self._latest(
                    window, self._nowcast, training, classes, own, unsettled, shown
                )
        return found

    def _without_labels(self, training: Training, clock: int) -> tuple[str | None, FromScores | None]:
        """Why the labels that have come cannot be weighed, if so, and what stands in for them."""
        labels = self._timelines.feeds["label"]
        stopped = silence(labels, self._settings, clock)
        if self._scores is None or self._scores.lack:
            lack = self._scores.lack if self._scores else "there is no saved reference"
            unsettled = f"fewer than {LEAST_LABELS} labels have settled, and {lack}"
            return stopped if training.usable and self._timed else unsettled, None
        if not self._timed:
            return "the labels have no time", self._scores
        if labels.newest is None:
            return "no label has come", self._scores
        reason = stopped or (None if training.usable else "how long labels take is not known yet")
        return reason, self._scores if reason else None

    def trained_on(self, clock: int) -> tuple[Span, int, float, float]:
        """The settled span that it is fitted to, its pane, its predictions and the labelled ones."""
        settings = self._settings
        settled = settings.span("settled", settings.longest, clock)
        predictions, labelled = (
            sum(whole_count(each, series) for each in self._settled(clock, timeline))
            for timeline, series in (("outputs", "predictions"), ("labelled", "labelled"))
        )
        return Span(trailing(settled).start, settled.end), settings.longest.pane, predictions, labelled

    def _settled(self, clock: int, timeline: str) -> list[Tally]:
        """It shares the running totals of the longest settled window and of the reference that trails it."""
        settings = self._settings
        settled = settings.span("settled", settings.longest, clock)
        spans = {("settled", settings.longest.name): settled, ("reference", True): trailing(settled)}
        if NOWCAST in self._timelines.eras.unfilled(trailing(settled).start):
            pane = settings.longest.pane
            start = -(-self._timelines.eras.added[NOWCAST].until // pane) * pane
            return [self._timelines.total(timeline, "nowcast", Span(start, settled.end))] * (
                start < settled.end
            )
        return [self._timelines.total(timeline, *each) for each in spans.items()]

    def _nowcast(
        self,
        training: Training,
        classes: tuple[str, ...],
        recent: Measures,
        parts: list[_Waiting],
        before: _Shown,
    ) -> tuple[Measures, _Shown]:
        fit, segments, (own, *late) = training.fit(classes), recent.segments, parts
        knowing = recent.tally.whole.knowing(classes)
        tally = recent.tally if knowing is recent.tally.whole else segments.groups(knowing)
        window = weigh(fit, segments, tally, segments.groups(own.cohorts), own.moment, spread_of(tally))
        reasons = unusual(window)
        if reasons[0]:
            nothing = Beliefs(np.zeros(len(segments), bool), window.calibration.belief)
            return self._without_evidence(recent, reasons[0]), _Shown(segments, nothing)
        newest = []
        for each in late:
            cells = merge([each.cohorts, *(only(total, BY_CLASS) for total in each.scores)])
            groups = segments.groups(cells.knowing(classes))
            newest.append((weigh(fit, segments, groups, groups, each.moment, window.evidence.spread), groups))
        first = before.beliefs.take(segments.among(before.segments), len(classes))
        found = estimate(fit, window, tally, ~reasons.astype(bool), first, self._task, newest)
        measures = known(recent, found, classes, reasons, thin(window, tally), self._task)
        return measures, _Shown(segments, found.beliefs)

    def _without_evidence(self, recent: Measures, why: str) -> Measures:
        if self._scores is None or self._scores.lack:
            return unknown(recent, why, self._task)
        return self._scores.alone(recent, self._scores.training.classes([recent.tally.whole]), why)


def _lead_in(training: Training, classes: tuple[str, ...], span: _Waiting, segments: Segments) -> _Shown:
    fit, tally = training.fit(classes), segments.groups(span.cohorts)
    window = weigh(fit, segments, tally, tally, span.moment)
    belief = updated(window.calibration, window.evidence, window.calibration.belief).belief
    return _Shown(segments, Beliefs(tally.has("cohorts") & ~unusual(window).astype(bool), belief))
