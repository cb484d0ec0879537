"""The past readings that the page draws. They are worked out from the panes, and only when somebody looks."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from monitor.analysis.measure import measure
from monitor.analysis.readings import Snapshot
from monitor.analysis.segments import versions
from monitor.analysis.views import OUTPUTS, TIMELINES
from monitor.engine.windows import Span, View, Window
from monitor.model import Model
from monitor.outputs.overview import History, Point, featured, soonest, whole
from monitor.tally import merge
from monitor.tasks.metric import Metric

_POINTS = 72  # at most this many steps to a line
_COARSE_WINDOWS = 24
_STALE = 10  # seconds after which a point that labels can still change is due again


class Past:
    """One window of one model. `extend` is for the loop's thread; any thread may read `history`."""

    def __init__(self, window: Window, metrics: Sequence[Metric]) -> None:
        self.window, self.metrics = window, metrics
        self.history: History = {}
        self.extended = -np.inf  # when, by the monotonic clock
        self._points: dict[tuple[View, int], dict[str, Point]] = {}  # by view and end
        self._due: dict[tuple[View, int], float] = {}  # by the monotonic clock

    def extend(self, model: Model, deadline: float) -> None:
        """Work out missing points, then the stalest, until the monotonic deadline."""
        # Round times come first, so that a history that is still being worked out is coarse, not short.
        wanted = [
            (view, end)
            for end in sorted(ends(model, self.window), key=lambda end: (end & -end, end), reverse=True)
            for view in model.settings.shown_views
            if view in TIMELINES and (view != "settled" or end <= model.horizon)
        ]
        self._points = {key: self._points[key] for key in wanted if key in self._points}
        self._due = {key: self._due.get(key, 0) for key in wanted}
        for view, end in sorted(wanted, key=self._due.__getitem__):
            if not self._due[view, end] <= time.monotonic() < deadline:
                break
            self._points[view, end] = _points(model, view, Span(end - self.window.size, end), self.metrics)
            self._due[view, end] = np.inf if end <= model.horizon else time.monotonic() + _STALE
        history: dict[tuple[str, str], list[Point]] = defaultdict(list)
        for (view, _), points in sorted(self._points.items()):
            for metric, point in points.items():
                history[view, metric].append(point)
        for end, values in model.checkpoint.nowcasts.get(self.window.name, ()):
            for metric, value in values.items():
                history["nowcast", metric].append(Point(end, *value))
        self.history, self.extended = dict(history), time.monotonic()


def ends(model: Model, window: Window) -> list[int]:
    """Where the windows to draw end: as far back as the panes reach, and before the clock."""
    if model.clock is None or model.timelines.earliest is None:
        return []
    clock, earliest, longest = model.clock, model.timelines.earliest, model.settings.longest
    oldest = model.timelines.start(clock) + window.size
    first = max(earliest + 1, oldest if window == longest else window.before(model.horizon).end)
    found = _multiples(_step(window, clock - first), first, clock)
    if window != longest and window.size % longest.pane == 0:  # then the longest window's panes serve too
        since = max(earliest + 1, oldest, first - _COARSE_WINDOWS * window.size)
        return [*_multiples(_step(longest, first - since), since, first), *found]
    return list(found)


def keep_nowcast(model: Model, before: Snapshot, now: Snapshot) -> None:
    """Note what the nowcast said as each window closed. Later labels make it impossible to work out again."""
    for window in model.settings.windows:
        end = before.ends.get(("nowcast", window.name))
        if end is None or end == now.ends["nowcast", window.name]:
            continue
        rows = whole(before, window.name)
        said = {
            metric.name: [row.value, row.lower, row.upper]
            for metric in featured(before, model.settings)
            if (row := rows.get(("nowcast", metric.name)))
        }
        kept = model.checkpoint.nowcasts
        first = next(iter(ends(model, window)), end)
        step = _step(window, end - first)
        notes: list[Any] = [*kept.get(window.name, ()), [end, said]]
        kept[window.name] = list({-(-note[0] // step): note for note in notes if note[0] >= first}.values())


def _step(window: Window, length: int) -> int:
    """It only doubles, so that as a history grows its points stay of use."""
    step = window.pane
    while length > _POINTS * step:
        step *= 2
    return step


def _multiples(step: int, start: int, end: int) -> range:
    return range(-(-start // step) * step, end, step)


def _points(model: Model, view: View, span: Span, metrics: Iterable[Metric]) -> dict[str, Point]:
    settings = model.settings
    shown = [
        metric
        for metric in (*metrics, settings.metrics["predictions"], settings.metrics["labelled"])
        if settings.shows(view, metric) and view in ("settled", soonest(metric, settings))
    ]
    names = TIMELINES[view] if any(metric.labels for metric in shown) or view == "arrived" else OUTPUTS
    parts = (part for name in names for part in model.timelines.parts(name, span))
    measures = measure(merge(versions(part).pooled() for part in parts), settings, shown)
    rows = measures.rows[measures.rows.of_whole]
    return {row.metric: Point(span.end, row.value, row.lower, row.upper) for row in rows}
