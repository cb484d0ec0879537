"""The tallies of consecutive periods, measured one by one, in stretches or all as one."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.analysis.measure import Measures, measure
from monitor.analysis.readings import Row
from monitor.analysis.settings import AnalysisSettings
from monitor.base.figures import moment
from monitor.engine.segments import MISSING, VERSION, WHOLE, Segment
from monitor.tally import Groups, Ints, Tally, merge
from monitor.tasks.metric import Metric

_NO_VERSION = f"{VERSION}\0{MISSING}"


class Period(NamedTuple):
    start: int | None
    end: int | None
    tally: Tally  # keyed by segment


class Periods:
    def __init__(self, settings: AnalysisSettings, periods: Sequence[Period]) -> None:
        self.settings, self._periods = settings, periods

    def __len__(self) -> int:
        return len(self._periods)

    def __iter__(self) -> Iterator[Period]:
        return iter(self._periods)

    def __getitem__(self, place: int) -> Period:
        return self._periods[place]

    @cached_property
    def whole(self) -> Measures:
        """All the periods as one."""
        return measure(merge(each.tally for each in self), self.settings)

    @cached_property
    def tally(self) -> Groups:
        """The whole population's."""
        return self.whole.tally.only(0)

    def amount(self, name: str) -> float:
        return float(self.tally.amount(name)[0])

    @cached_property
    def values(self) -> dict[str, Row]:
        """The whole population's, of the metrics that have no classes."""
        rows = self.whole.rows
        return {row.metric: row for row in rows[rows.of_whole & rows.plain]}

    def by_class(self, metric: str) -> dict[str, Row]:
        rows = self.whole.rows
        return {row.class_ or "": row for row in rows[rows.of_whole & rows.of_metric(metric)]}

    def by_segment(self, metric: str) -> dict[Segment, Row]:
        rows = self.whole.rows
        return {Segment(*row[:2]): row for row in rows[rows.of_metric(metric)]}

    @cached_property
    def featured(self) -> list[Metric]:
        """The few metrics that get a chart and a column, headline first. Each has a value."""
        names = self.settings.task.featured
        return [self.settings.metrics[name] for name in names if self.values[name].value is not None]

    @property
    def headline(self) -> Metric | None:
        return next(iter(self.featured), None)

    @cached_property
    def _timeline(self) -> Tally:
        """Keyed by the period's place, and then by segment."""
        return merge(_under(place, each.tally) for place, each in enumerate(self)).knowing([_NO_VERSION])

    @cached_property
    def by_period(self) -> Measures:
        """The whole population, with a span for each period."""
        return self.stretches(range(len(self) + 1), None, [WHOLE])

    def stretches(
        self, edges: Sequence[int], metrics: Iterable[Metric] | None, population: Sequence[Segment] = ()
    ) -> Measures:
        """A span for the periods from each edge up to the next.

        Given a `population`, those segments together stand for the whole, and the others are left out.
        """
        tally = self._timeline.between(edges[0], edges[-1])
        tally = _as_whole(tally, population) if population else tally
        return measure(_cut(tally, np.array(edges)), self.settings, metrics, np.arange(len(edges) - 1))

    def local(self, at: int | datetime) -> str:
        """A time on the model's own wall clock."""
        return moment(at, self.settings.timezone)

    def when(self, at: int | datetime) -> str:
        return self.local(at).removesuffix(" 00:00")

    def begins(self, period: int) -> str:
        start = self[period].start
        return f"piece {period + 1}" if start is None else self.when(start)

    def span(self, start: int, end: int) -> str:
        """Words to follow a claim about these periods. None, if they are all."""
        since = f" from {self.begins(start)}" if start else ""
        return since + (f" until {self.begins(end)}" if end < len(self) else "")


class History(NamedTuple):
    periods: Periods
    total: Callable[[int, int], Tally]  # the periods from one place up to another, with the features' slices
    reference: Tally | None = None  # a saved or fixed one


def _under(key: int, tally: Tally) -> Tally:
    series = {
        name: each._replace(keys=np.insert(each.keys, 0, key, axis=0)) for name, each in tally.series.items()
    }
    return Tally(tally.words, series)


def _cut(timeline: Tally, edges: Ints) -> Tally:
    """Keyed by stretch rather than by period."""
    series = {
        name: each._replace(keys=np.vstack([edges.searchsorted(each.keys[0], "right") - 1, each.keys[1:]]))
        for name, each in timeline.series.items()
    }
    return merge([Tally(timeline.words, series, loose=True)])


def _as_whole(timeline: Tally, population: Sequence[Segment]) -> Tally:
    """These segments' cells, filed under one version, since the versions add up to the whole."""
    words = {"\0".join(each) for each in population}
    whole = (f"{VERSION}\0",) if WHOLE in population else ()
    chosen = np.array([word in words or word.startswith(whole) for word in timeline.words])
    series = {
        name: each.cells(np.flatnonzero(chosen[each.keys[1]])) for name, each in timeline.series.items()
    }
    for each in series.values():
        each.keys[1] = bisect_left(timeline.words, _NO_VERSION)
    return Tally(timeline.words, series, loose=True)
