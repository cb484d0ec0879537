"""The first cause of a failing check, for its reason."""

from dataclasses import replace
from functools import partial

import numpy as np

from monitor.analysis import catalog, explanation, past
from monitor.analysis.cache import Latest
from monitor.analysis.checks import Verdicts
from monitor.analysis.explanation import Comparison, Row
from monitor.analysis.measure import Measures
from monitor.analysis.readings import ALL, Failure, Rows
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.base.figures import moment
from monitor.base.settings import SECOND
from monitor.engine.timelines import Timelines
from monitor.engine.windows import Span, Window, trailing
from monitor.tally import Tally
from monitor.tasks.metric import Metric

DELAY = "label_delay_p50_seconds"


def can_have_causes(metric: Metric, settings: AnalysisSettings) -> bool:
    """The model's quality can lie in a segment or a feature, and a drift of its outputs in a feature."""
    if metric in explanation.explainable(settings):
        return bool(settings.features or settings.segments)
    return bool(settings.features) and not metric.labels and metric in catalog.distances(settings.task)


def first_cause(of: Comparison, settings: AnalysisSettings, metric: Metric) -> Row | None:
    if metric in explanation.explainable(settings):
        return next(iter(explanation.explain(of, settings, metric).rows), None)
    return next(iter(explanation.of_outputs(of, settings).rows), None)


def with_cause(verdicts: Rows, check: Check, cause: Row | None) -> Rows:
    """Causes are found in the whole population. A segment's verdict needs none from its own dimension."""
    if cause is None or (check.dimension != ALL and cause.dimension in (ALL, check.dimension)):
        return verdicts
    lead = "First cause" if check.dimension == ALL else "First cause, over all segments"
    told = (
        "No one slice of the rows was found to explain it."
        if cause.kind == "everywhere"
        else f"{lead}: {cause.sentence}"
    )
    reason, failing = verdicts.reason.copy(), verdicts.value == 1
    reason[failing] += f". {told}"
    return replace(verdicts, reason=reason)


class Blame:
    """Compares the predictions since a check's change began with the reference, or with the earlier ones."""

    def __init__(self, settings: AnalysisSettings, timelines: Timelines, saved: Tally | None) -> None:
        self._settings, self._timelines, self._saved = settings, timelines, saved
        self._latest, self._revisions = Latest(), dict[object, int]()

    def explained(self, found: Verdicts, check: Check, window: Window, clock: int, now: Measures) -> Rows:
        if not found.failures:
            return found.rows
        settings, worst = self._settings, found.failures[0]
        if not can_have_causes(metric := settings.metrics[worst.metric], settings):
            return found.rows
        delay = now.values[DELAY].value[0] if DELAY in now.values else 0
        if not (of := self.comparison(check, worst, window, clock, np.nan_to_num(delay))):
            return found.rows
        cause = self._latest(check.name, first_cause, of, settings, metric)
        return self._latest((check.name, "rows"), with_cause, found.rows, check, cause)

    def comparison(
        self, check: Check, failure: Failure, window: Window, clock: int, delay: float
    ) -> Comparison | None:
        """`arrived` goes by the labels' time, so there the predictions begin their `delay` sooner."""
        settings, pane = self._settings, self._settings.longest.pane
        own = settings.span("settled" if failure.view == "settled" else "recent", window, clock)
        began = own.start if failure.began is None else failure.began
        began -= int(delay) * SECOND * (failure.view == "arrived")
        start = max(began // pane * pane, self._timelines.start(clock))
        if settings.fixed:  # it is a part of the same history
            start = max(start, -(-settings.fixed.end // pane) * pane)
        before = self._before(check, settings.metrics[failure.metric], start, clock)
        if not before or start >= own.end:
            return None
        now = self._total((check.name, "now"), Span(start, -(-own.end // pane) * pane), clock)
        earlier = "before" if settings.reference is None else "in the reference"
        when = " in this window" if failure.began is None else f" since {moment(start, settings.timezone)}"
        return Comparison(before, now, when, earlier)

    def _before(self, check: Check, metric: Metric, start: int, clock: int) -> Tally | None:
        settings = self._settings
        if settings.reference is not None:
            return self._saved or self._timelines.fixed()
        first, end = trailing(
            settings.span("settled" if metric.labels else "recent", settings.longest, clock)
        )
        span = Span(first, min(end, start))
        return self._total((check.name, "before"), span, clock) if span.start < span.end else None

    def _total(self, slot: tuple[str, str], span: Span, clock: int) -> Tally:
        """The same object for as long as its panes stay as they are."""
        changed = min(self._timelines.changed(name, ("blame", slot)) for name in past.TIMELINES)
        self._revisions[slot] = self._revisions.get(slot, 0) + (changed < span.end)
        make = partial(past.total, self._timelines, self._settings, clock, span)
        ripe = past.by_ripeness(self._settings, clock, span)
        return self._latest(slot, lambda *_: make(), ripe, self._revisions[slot])
