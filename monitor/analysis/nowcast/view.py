"""From the timelines to the nowcast's measures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog
from monitor.analysis.cache import Latest
from monitor.analysis.measure import Measures
from monitor.analysis.nowcast.calibration import updated
from monitor.analysis.nowcast.estimate import Beliefs, estimate
from monitor.analysis.nowcast.evidence import Moment, moment, silence, unusual, weigh
from monitor.analysis.nowcast.fit import spread_of
from monitor.analysis.nowcast.training import Training
from monitor.analysis.segments import Segments
from monitor.engine.parts import NOWCAST, PANES
from monitor.engine.segments import whole_count
from monitor.engine.settings import EngineSettings
from monitor.engine.timelines import Timelines
from monitor.engine.windows import FOREVER, Span, Window, trailing
from monitor.tally import Tally
from monitor.tally.arrays import distinct
from monitor.tasks.classifier import Classifier
from monitor.tasks.metric import Metric
from monitor.tasks.stats import Estimates, Texts

MOST_CLASSES = 50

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


class Nowcaster:
    def __init__(
        self, settings: EngineSettings, task: Classifier, timelines: Timelines, saved: Tally | None
    ) -> None:
        self._settings, self._task, self._timelines, self._saved = settings, task, timelines, saved
        self._metrics = {each.name: each for each in catalog.of_nowcast(task)}
        self._latest = Latest()

    @np.errstate(all="ignore")
    def measures(self, clock: int, recent: Callable[[Window], Measures]) -> dict[Window, Measures]:
        """Each window starts from what the next longer one has shown, and the longest from its lead-in.

        The lead-in is the window before it, which has more of its labels.
        """
        settings, longest = self._settings, self._settings.longest
        totals = (total for name in ("outputs", "labelled", "delays") for total in self._settled(clock, name))
        training = self._latest("training", partial(Training, settings, self._task, self._saved), *totals)
        reason = training.lack or silence(self._timelines.feeds["label"], settings, clock)

        def waiting(name: str, window: Window, span: Span) -> _Waiting:
            start = max(span.start, settings.span("settled", window, clock).end)
            # A running total that is not asked for would fall behind the panes that are kept.
            needed = _NOWHERE if reason or start >= span.end else Span(start, span.end)
            cohorts = self._timelines.total("cohorts", name, needed)
            return _Waiting(cohorts, moment(self._timelines.feeds, span, window.pane, clock, settings))

        start = longest.until(clock).start
        lead_in = waiting("lead-in", longest, Span(start - longest.size, start))
        windows = {
            window: (recent(window), waiting(window.name, window, window.until(clock)))
            for window in sorted(settings.windows, key=lambda each: -each.size)
        }
        classes = training.classes(lead_in.cohorts, *(own.tally.whole for own, _ in windows.values()))
        if len(classes) > MOST_CLASSES:
            reason = reason or f"a nowcast takes at most {MOST_CLASSES} classes"
        found, shown = {}, None
        for window, (own, unsettled) in windows.items():
            is_new = {NOWCAST, PANES} & self._timelines.eras.lacking(window.until(clock))
            if lack := "no predictions" if own.empty else "its window has yet to fill" if is_new else reason:
                found[window] = self._latest(window, self._unknown, own, lack)
                continue
            shown = shown or self._latest("lead-in", _lead_in, training, classes, lead_in, own.segments)
            found[window], shown = self._latest(
                window, self._nowcast, training, classes, own, unsettled, shown
            )
        return found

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
        self, training: Training, classes: tuple[str, ...], recent: Measures, own: _Waiting, before: _Shown
    ) -> tuple[Measures, _Shown]:
        fit, segments = training.fit(classes), recent.segments
        knowing = recent.tally.whole.knowing(classes)
        tally = recent.tally if knowing is recent.tally.whole else segments.groups(knowing)
        window = weigh(fit, segments, tally, segments.groups(own.cohorts), own.moment, spread_of(tally))
        reasons = unusual(window)
        if reasons[0]:
            nothing = Beliefs(np.zeros(len(segments), bool), window.calibration.belief)
            return self._unknown(recent, reasons[0]), _Shown(segments, nothing)
        first = before.beliefs.take(segments.among(before.segments), len(classes))
        values, expected, beliefs = estimate(fit, window, tally, ~reasons.astype(bool), first, self._task)
        values = {
            name: self._blanked(values[name], each, classes, reasons) for name, each in self._metrics.items()
        }
        found = Measures(self._metrics, segments, tally, values, classes, expected, pooled=recent.pooled)
        return found, _Shown(segments, beliefs)

    def _unknown(self, recent: Measures, reason: str) -> Measures:
        size, classes = len(recent.segments), tuple(sorted(self._task.class_names or ()))
        values = {}
        for name, metric in self._metrics.items():
            nothing = Estimates(np.zeros(0)).by(np.zeros((1 + metric.classes, 0), np.int64))
            values[name] = self._blanked(
                nothing if metric.classes else Estimates(np.zeros(size)),
                metric,
                classes,
                np.full(size, reason, object),
            )
        expected = np.full(size, 0 if recent.empty else np.nan)
        return replace(recent, metrics=self._metrics, values=values, classes=classes, expected=expected)

    def _blanked(
        self, found: Estimates, metric: Metric, classes: tuple[str, ...], reasons: Texts
    ) -> Estimates:
        """Undefined where there is a reason, with a row for each class if the settings name them."""
        if not (lacking := reasons.astype(bool)).any():
            return found
        if found.keys is None:
            return found.unless(lacking, reasons)
        names = np.arange(len(classes)) if metric.classes == 1 and self._task.class_names else np.array([-1])
        groups = np.flatnonzero(lacking)
        blanks = np.stack([groups.repeat(len(names)), *[np.tile(names, len(groups))] * metric.classes])
        keys, _ = distinct(np.hstack([found.keys[:, ~lacking[found.keys[0]]], blanks]))
        return found.at(keys, "").unless(lacking[keys[0]], reasons[keys[0]])


def _lead_in(training: Training, classes: tuple[str, ...], span: _Waiting, segments: Segments) -> _Shown:
    fit, tally = training.fit(classes), segments.groups(span.cohorts)
    window = weigh(fit, segments, tally, tally, span.moment)
    known = tally.has("cohorts") & ~unusual(window).astype(bool)
    return _Shown(
        segments, Beliefs(known, updated(window.calibration, window.evidence, window.calibration.belief))
    )
