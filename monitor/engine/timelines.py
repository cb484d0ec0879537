"""All that a model's windows remember: its timelines and its feeds."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from monitor.base.settings import DAY, SECOND
from monitor.engine import feeds, losses, parts, segments
from monitor.engine.eras import Eras
from monitor.engine.feeds import Feed
from monitor.engine.losses import Loss
from monitor.engine.settings import EngineSettings
from monitor.engine.timeline import Storage, Timeline
from monitor.engine.windows import FOREVER, Span, Window, trailing
from monitor.tally import EMPTY, Tally

TIMELINES = {
    "outputs": "predictions, by their own time",
    "labelled": "labelled predictions, by the prediction's time",
    "silent": "unlabelled predictions as if they had the default label, by their own time",
    "arrived": "labelled predictions, by the later of the two stamps",
    "samples": "hash samples of the predictions, repeats included, by their own time",
    "features": "the predictions' inputs, by their own time",
    "slices": "for causes, how the model did in each slice of a feature, by the prediction's time",
    "cohorts": "for the nowcast, predictions by cohort and their outcomes, by the prediction's time",
    "delays": "for the nowcast, how long each class's labels took, by the prediction's time",
    "feed": "labels received and matched, by their own time",
    "fixed": "the fixed reference, in pane 0",
}


class Timelines:
    def __init__(
        self,
        settings: EngineSettings,
        storage: Callable[[str], Storage] = lambda name: {},
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        self._settings = settings
        self._by_name = {
            name: Timeline(storage(name), settings.wait // SECOND, subtracts=name != "samples")
            for name in TIMELINES
        }
        self.revision = 0  # how often it has been added to
        saved = saved or {"feeds": {"prediction": {}, "label": {}}, "gaps": []}
        self._tidied: int | None = saved.get("tidied")
        self.feeds = {name: Feed(**feed) for name, feed in saved["feeds"].items()}
        self.losses = losses.stored(saved)
        self.lead: int = saved.get("lead", 0)  # the most that a label was stamped before its prediction
        self.eras = Eras.restored(saved.get("eras", {}))

    def saved(self) -> dict[str, Any]:
        """What is not in storage, as JSON."""
        both = {name: {"earliest": each.earliest, "scales": each.scales} for name, each in self.feeds.items()}
        found = {"feeds": both, "gaps": [], "losses": self.losses, "lead": self.lead, "tidied": self._tidied}
        return found | ({"eras": self.eras.stored()} if self.eras.number else {})

    def reshape(self, before: EngineSettings, clock: int | None) -> None:
        """Go over from the settings that shaped them so far. What has been taken away is deleted."""
        ended, _ = parts.changed(before, self._settings)
        for timeline in self._by_name.values() if set(ended) - {parts.RHYTHM} else ():
            timeline.rewrite(partial(parts.tally_without, parts=ended))
        if not self._settings.fixed:
            self._by_name["fixed"].rewrite(lambda _: EMPTY)
        self.eras = self.eras_after(before, clock)

    def eras_after(self, before: EngineSettings, clock: int | None) -> Eras:
        stamps = Span(FOREVER, -FOREVER) if self.newest is None else Span(self.earliest or 0, self.newest + 1)
        needed = {before.grain: -FOREVER}
        if clock is not None:
            needed = {
                grain * SECOND: start * SECOND for grain, start in Timelines(before)._needed(clock).items()
            }
        return self.eras.next(before, self._settings, stamps, clock, needed)

    def add(self, deltas: Mapping[str, Tally]) -> None:
        self.revision += 1
        for name, delta in deltas.items():
            if name != "stamps":
                self._by_name[name].add(delta)
                continue
            for feed, series in delta.series.items():
                self.feeds[feed] = self.feeds[feed].including(series.keys[-1], feeds.slots(self._settings))

    def reload(
        self, storage: Callable[[str], Storage], since: Sequence[Mapping[str, Tally]], clock: int
    ) -> None:
        """Go over to other timelines' storage, which lack only the deltas `since`."""
        for name, timeline in self._by_name.items():
            timeline.reload(
                storage(name), (deltas[name] for deltas in since if name in deltas), self._needed(clock)
            )

    def total(self, timeline: str, name: Hashable, span: Span) -> Tally:
        """The sum over a span, keyed by segment. `name` tells it from the timeline's other running totals."""
        return self._by_name[timeline].total(name, _seconds(span))

    def parts(self, timeline: str, span: Span) -> Iterator[Tally]:
        """Tallies keyed by pane and segment that add up to a span, for a caller that wants few cells."""
        return self._by_name[timeline].panes(_seconds(span))

    def changed(self, timeline: str, name: Hashable) -> int:
        """The start of the earliest pane that has changed since this was last asked under this name."""
        return max(-FOREVER, min(FOREVER, self._by_name[timeline].changed(name) * SECOND))

    def count(self, timeline: str, series: str, span: Span) -> float:
        """One series' sum over a span, for the whole population."""
        count = Tally.count if timeline == "feed" else segments.whole_count
        return sum(count(part, series) for part in self.parts(timeline, span))

    def fixed(self) -> Tally:
        return self._by_name["fixed"].total("fixed", Span(0, 1))

    @property
    def earliest(self) -> int | None:
        return min((feed.earliest for feed in self.feeds.values() if feed.earliest is not None), default=None)

    @property
    def newest(self) -> int | None:
        return max((feed.newest for feed in self.feeds.values() if feed.newest is not None), default=None)

    def lose(self, new: Iterable[Loss], clock: int | None) -> None:
        """Note lost events, and let go of those that can touch no window any more."""
        self.losses = [*self.losses, *new]
        if clock is None or not self.losses:
            return
        settings = self._settings
        needed = list(filter(None, [Span(self.start(clock), FOREVER), settings.fixed]))
        kept = [
            loss
            for loss in self.losses
            if any(map(Span(loss.start - settings.wait, loss.end + settings.wait).overlaps, needed))
        ]
        self.losses = losses.merged(kept, settings, settings.horizon(clock))

    def start(self, clock: int) -> int:
        """Panes before this are of no more use."""
        return trailing(self._settings.span("settled", self._settings.longest, clock)).start

    def kept(self, window: Window, clock: int) -> int:
        """From here on, a window's panes are kept apart. Fine ones are many, so fewer are kept."""
        settled = self._settings.span("settled", window, clock)
        if window == self._settings.longest or window.size >= DAY:
            return max(self.start(clock), trailing(settled).start)
        return max(self.start(clock), settled.start - window.size)

    def tidy(self, clock: int) -> None:
        """Let go of detail that no span at this clock needs."""
        due = self._tidied is None or clock - self._tidied >= self._settings.longest.size
        for name, timeline in self._by_name.items():
            if name != "fixed" and (due or timeline.crowded):
                timeline.tidy(self._needed(clock))
        if due:
            self._tidied = clock

    def _needed(self, clock: int) -> dict[int, int]:
        """The earliest pane that is needed at each grain, finest first."""
        settings, needed, earliest = self._settings, {}, clock
        for window in sorted(settings.windows, key=lambda window: window.pane):
            earliest = min(earliest, self.kept(window, clock))
            needed[window.pane // SECOND] = earliest // SECOND
        return needed


def _seconds(span: Span) -> Span:
    return Span(span.start // SECOND, span.end // SECOND)
