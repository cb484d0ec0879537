"""Which readings are incomplete because the model's settings changed, and the new parts have yet to fill."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from monitor.analysis import catalog
from monitor.analysis.damage import INCOMPLETE
from monitor.analysis.nowcast import newest_parts
from monitor.analysis.readings import Rows
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.analysis.stretches import looked_back_on
from monitor.engine import parts
from monitor.engine.parts import NOWCAST, PAIRS, PANES, RHYTHM, Part
from monitor.engine.settings import EngineSettings
from monitor.engine.timelines import Timelines
from monitor.engine.windows import Span, View, Window, trailing

Lacking = frozenset[Part]


def of_span(view: View, span: Span, settings: EngineSettings, timelines: Timelines) -> Lacking:
    """`arrived` holds predictions that are older than its span by up to the wait."""
    return timelines.eras.lacking(span, settings.wait * (view == "arrived")) - {NOWCAST}


def of_window(
    view: View, window: Window, clock: int, settings: EngineSettings, timelines: Timelines
) -> Lacking:
    """The nowcast also rests on the longer windows, on what has settled, and on the feeds' rhythm."""
    if view != "nowcast":
        return of_span(view, settings.span(view, window, clock), settings, timelines)
    settled = settings.span("settled", settings.longest, clock)
    spans = [settled, trailing(settled)]
    for each in (each for each in settings.windows if each.size >= window.size):
        start, end = each.until(clock)
        spans += [Span(start, end), Span(max(start, settings.span("settled", each, clock).end), end)]
        spans += newest_parts(each, clock, settings)
    return of_rhythm(timelines).union(*map(timelines.eras.lacking, spans))


def of_rhythm(timelines: Timelines) -> Lacking:
    """The feeds keep their newest slots, which other windows may have sized."""
    start = timelines.eras.added.get(RHYTHM)
    oldest = (each.scales[0][0] for each in timelines.feeds.values() if each.scales[0])
    return frozenset([RHYTHM] if start and any(each < start.until for each in oldest) else [])


def of_check(
    check: Check,
    clock: int,
    settings: AnalysisSettings,
    timelines: Timelines,
    of_reference: Mapping[bool, Lacking],
) -> Lacking:
    """A check on a change also looks back on earlier panes."""
    window = settings.window_of(check)
    lacking = of_reference[check.metrics[0].labels] if check.compares else frozenset()
    for view in filter(None, (check.view, check.fallback)):
        lacking |= of_window(view, window, clock, settings, timelines)
        if check.rule not in ("min", "max") and view != "nowcast":
            start = looked_back_on(view, window, clock, settings, timelines)
            lacking |= of_span(view, Span(start, start + window.pane), settings, timelines)
    return lacking & _parts_of(check)


def _parts_of(check: Check) -> set[Part]:
    """Those that it may rest on."""
    own = {PANES, NOWCAST, RHYTHM, Part("dimension", check.dimension)}
    if check.metrics[0].name in catalog.OF_FEATURES:
        own |= {Part("feature", name) for name in check.classes}
    return own | {PAIRS} if catalog.is_compared(check.metrics[0]) else own


def meanwhile(check: Check, lacking: Lacking) -> tuple[Check, str | None]:
    """The check while its own window lacks these, and why it cannot be judged at all, if so."""
    metric, reason = check.metrics[0], f"{INCOMPLETE}: its window has yet to fill"
    if metric.unit == "count" and lacking & _parts_of(check):
        return check, reason
    if metric.name not in catalog.OF_FEATURES:
        return check, None
    filled = tuple(name for name in check.classes if Part("feature", name) not in lacking)
    if not filled:
        return check, reason
    return replace(check, features=filled) if check.features else check, None


def names(lacking: Lacking, span: str) -> set[str]:
    """For a person. `span` names the one that lacks them."""
    return {span if each == PANES else str(each) for each in lacking}


def noted(rows: Rows, lacking: Collection[Part], settings: AnalysisSettings) -> Rows:
    """With the note on each row that rests on one of these, even if it has no value."""
    if not lacking:
        return rows
    if rows.check or {PANES, NOWCAST, RHYTHM} & set(lacking):
        where = np.ones(len(rows), bool)
    else:
        where = np.array([*(parts.of_word(each) in lacking for each in rows.segments), False])[rows.codes[0]]
        of_feature = np.array([*(Part("feature", each) in lacking for each in rows.classes), False])
        where |= of_feature[rows.codes[2]] & rows.of_metric(*catalog.OF_FEATURES)
        if PAIRS in lacking:
            where |= rows.of_metric(
                *(name for name, each in settings.metrics.items() if catalog.is_compared(each))
            )
    reason = rows.reason.copy()
    reason[where] = [_noted(each) for each in reason[where]]
    return replace(rows, reason=reason)


def _noted(reason: str | None) -> str:
    if not reason:
        return INCOMPLETE
    return reason if reason.startswith(INCOMPLETE) else f"{INCOMPLETE}; {reason}"
