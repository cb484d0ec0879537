"""The stretches of panes that a check looks back on, and what has been measured of them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor.analysis import views
from monitor.analysis.cache import Latest
from monitor.analysis.margins import Criterion
from monitor.analysis.measure import Measures
from monitor.analysis.panes import Panes, Wanted
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.base.figures import moment
from monitor.engine.timelines import Timelines
from monitor.engine.windows import Span, View, Window, trailing
from monitor.tally import Floats, Ints
from monitor.tally.arrays import distinct, find
from monitor.tasks.metric import Metric

_MOST_SEGMENTS = 10_000  # that have had a number, before the numbers begin again


class Memo:
    """Numbers that have been measured, keyed first by the end of their stretch."""

    def __init__(self, basis: Hashable) -> None:
        self.basis = basis  # all else that they rest on
        self._keys, self._numbers = np.zeros((0, 0), np.int64), np.zeros((0, 0))

    def keep(self, after: int, until: int) -> None:
        if self._keys.size:
            kept = slice(*self._keys[0].searchsorted((after, until), "right"))
            self._keys, self._numbers = self._keys[:, kept], self._numbers[:, kept]

    def __call__(self, keys: Ints, make: Callable[[Ints], Floats]) -> Floats:
        """`make` is given the places of the keys that are new."""
        place = find(self._keys, keys) if self._keys.size else np.full(keys.shape[1], -1)
        if not len(new := (place < 0).nonzero()[0]):
            return self._numbers[:, place]
        made, known = make(new), self._keys.shape[1]
        place[new] = known + np.arange(len(new))
        numbers = np.hstack([self._numbers, made]) if known else made
        self._keys, order = distinct(np.hstack([self._keys, keys[:, new]]) if known else keys)
        self._numbers = np.empty((len(numbers), self._keys.shape[1]))
        self._numbers[:, order] = numbers
        return numbers[:, place]


def looked_back_on(
    view: View, window: Window, clock: int, settings: AnalysisSettings, timelines: Timelines
) -> int:
    """Where the oldest stretch may start."""
    return max(timelines.kept(window, clock), trailing(settings.span(view, window, clock)).start)


class Stretches:
    """One check's, in one view."""

    def __init__(self, check: Check, view: View, settings: AnalysisSettings, timelines: Timelines) -> None:
        self.settings, self.timelines, self.view = settings, timelines, view
        self.window = settings.window_of(check)
        metric = check.metrics[0]

        def panes(of: View, use: str) -> Panes:
            return Panes(
                settings, timelines, views.behind(metric, of), check.dimension, (check.name, view, use)
            )

        self.own = panes("recent" if view == "nowcast" else view, "own")
        self.of_reference = panes("settled", "reference")
        self._reference_view: View = "settled" if metric.labels else "recent"
        self._trails = settings.reference is None and not check.baseline
        self._memos: dict[Hashable, Memo] = {}
        self._numbers: dict[str, int] = {}
        self._latest, self._changes, self._old_changes = Latest(), 0, 0

    def at(self, clock: int, losses: Hashable, lost: Callable[[Span], bool]) -> "Past":
        """It equals the last one if nothing has changed. `lost` tells what the `losses` did to a stretch."""
        settings, window = self.settings, self.window
        span = settings.span(self.view, window, clock)
        floor = looked_back_on(self.view, window, clock, settings, self.timelines)
        floor = max(floor, -(-self.timelines.eras.kept.get(window.pane, floor) // window.pane) * window.pane)
        if self.view != "nowcast":
            changed = self.own.changed()
            self._changes += changed < span.end
            self.own.hold(span, window.pane)
            for memo in self._memos.values():
                memo.keep(floor, changed)
        if len(self._numbers) > _MOST_SEGMENTS:
            self._numbers, self._memos = {}, {}
        if (oldest := self._oldest(clock)) and self.of_reference.changed() < oldest.end:
            self._old_changes += 1
        return Past(self, span.end, floor, oldest, (self._changes, self._old_changes, losses), lost)

    def memo(self, name: Hashable, basis: Hashable) -> Memo:
        if name not in self._memos or self._memos[name].basis != basis:
            self._memos[name] = Memo(basis)
        return self._memos[name]

    def numbered(self, segments: Sequence[str]) -> Ints:
        return np.array([self._numbers.setdefault(each, len(self._numbers)) for each in segments])

    def measure_oldest(self, criterion: Criterion, segments: tuple[str, ...], span: Span) -> Measures:
        def make(*_: object) -> Measures:
            features = criterion.features(np.arange(len(criterion.check.classes)))
            wanted = Wanted(segments, np.arange(len(segments)), features)
            return self.of_reference.measure(criterion.needs, wanted, np.tile(span, (len(segments), 1, 1)))

        return self._latest(criterion.metric.name, make, segments, span, self._old_changes)

    def _oldest(self, clock: int) -> Span | None:
        """The first window of a trailing reference. It moves in steps, and so is seldom measured."""
        if not self._trails:
            return None
        longest = self.settings.longest
        step = longest.size // longest.pane // 6 * longest.pane or longest.pane
        start = -(-trailing(self.settings.span(self._reference_view, longest, clock)).start // step) * step
        return Span(start, start + longest.size)


@dataclass(frozen=True)
class Past:
    """The panes at one time."""

    stretches: Stretches
    end: int
    floor: int  # no stretch starts before it
    oldest: Span | None
    revision: Hashable
    lost: Callable[[Span], bool] = field(compare=False)

    def lengths(self, metric: Metric) -> list[int]:
        """The stretches that are judged, the window last. There are none if panes cannot give the metric.

        The newest panes of `recent` hold only the quickest labels, which are no fair sample.
        """
        of = self.stretches
        if of.view == "nowcast" or metric in views.sampled(of.settings):
            return []
        _, size, pane = of.window
        if of.view == "recent" and metric.labels:
            return [size]
        return [*(pane << power for power in range((size // pane - 1).bit_length())), size]

    def moment(self, time: int) -> str:
        zone = self.stretches.settings.timezone
        return f"{moment(time, zone)} {zone}"

    def between(self, span: Span) -> str:
        return f"from {self.moment(span.start)} to {self.moment(span.end)}"

    def start(self, began: int) -> str:
        """Near the oldest pane that is read, the change may be older."""
        of = self.stretches
        is_cut = began < self.floor + of.window.size // 2 and (of.timelines.earliest or 0) < self.floor
        is_by_label = of.view == "arrived" and not of.settings.task.is_own_label
        subject = "it began in labels that came" if is_by_label else "it began"
        return f"{subject} about {self.moment(began)}{' or earlier' * is_cut}"
