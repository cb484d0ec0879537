"""Measuring many stretches of panes at once, for only the segments and the series that a check needs."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog, comparison
from monitor.analysis.measure import Measures, measure
from monitor.analysis.readings import ALL
from monitor.analysis.segments import Segments
from monitor.base.settings import SECOND
from monitor.engine.segments import MISSING, VERSION, WordRange
from monitor.engine.settings import EngineSettings
from monitor.engine.timelines import Timelines
from monitor.engine.windows import FOREVER, Span
from monitor.tally import EMPTY, Ints, Tally, merge
from monitor.tally.arrays import collapse, spread
from monitor.tally.table import Series, trimmed
from monitor.tasks.metric import Metric

WHOLE = ""  # in place of a segment's word

_EVERYONE = f"{VERSION}\0{MISSING}"  # a stretch is measured as a whole population that names no version


class Wanted(NamedTuple):
    segments: Sequence[str]  # their words
    segment: Ints  # for each stretch, a place among those
    features: Sequence[str]


class Panes:
    """One dimension of some timelines. The newest panes are held, or each reading would decode them."""

    def __init__(
        self,
        settings: EngineSettings,
        timelines: Timelines,
        names: Sequence[str],
        dimension: str,
        slot: Hashable,
    ) -> None:
        self._settings, self._timelines, self._names, self._slot = settings, timelines, names, slot
        self._dimension = VERSION if dimension == ALL else dimension
        self._held, self._span = EMPTY, Span(FOREVER, FOREVER)
        self._open = Span(FOREVER, FOREVER)

    def changed(self) -> int:
        """The earliest time at which anything has changed since this was last asked."""
        since = min(self._timelines.changed(name, self._slot) for name in self._names)
        self._span = Span(self._span.start, max(self._span.start, min(self._span.end, since)))
        return since

    def hold(self, span: Span, pane: int) -> None:
        """The span only moves forward. Its last pane keeps changing, so it is left to a running total."""
        self._open, closed = Span(span.end - pane, span.end), Span(span.start, span.end - pane)
        if closed != self._span:
            known = max(closed.start, self._span.end) if self._span.start <= closed.start else closed.start
            kept = self._held.between(closed.start // SECOND, known // SECOND)
            fresh = map(self._narrowed, self._stored(Span(known, closed.end)))
            self._held, self._span = _continued(kept, merge(fresh)), closed

    def measure(self, metrics: Sequence[Metric], wanted: Wanted, edges: Ints) -> Measures:
        """A group for each row of `edges`, which are the starts and ends of spans that are added up."""
        parts = [part for span in _covered(edges) for part in self._parts(span) if part]
        return measured(parts, wanted, edges // SECOND, self._settings, metrics)

    def _parts(self, span: Span) -> Iterator[Tally]:
        start, end = span
        if start <= self._open.start and end == self._open.end:
            end = self._open.start
            for name in self._names:
                yield _in_pane(self._timelines.total(name, self._slot, self._open), end // SECOND)
        low, high = (min(max(edge, start), end) for edge in self._span)
        yield self._held.between(low // SECOND, high // SECOND)
        yield from self._stored(Span(start, low))
        yield from self._stored(Span(high, end))

    def _stored(self, span: Span) -> Iterator[Tally]:
        for name in self._names if span.start < span.end else ():
            yield from self._timelines.parts(name, span)

    def _narrowed(self, part: Tally) -> Tally:
        start, end = WordRange.of(self._dimension, part.words)
        if start == end:  # it is not divided into segments
            return part
        own = {name: (start <= each.keys[1]) & (each.keys[1] < end) for name, each in part.series.items()}
        return Tally(
            part.words, {name: each.cells(own[name].nonzero()[0]) for name, each in part.series.items()}
        )


class _OnDemand(Mapping[str, Series]):
    """Series that are made when they are first read. Most metrics read few."""

    def __init__(self, names: set[str], make: Callable[[str], Series]) -> None:
        self._names, self._make = names, cache(make)

    def __getitem__(self, name: str) -> Series:
        if name not in self._names or not self._make(name).n.size:
            raise KeyError(name)
        return self._make(name)

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, sorted(self._names))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _covered(edges: Ints) -> list[Span]:
    """The fewest spans that hold all of these, and nothing else."""
    starts, ends = np.sort(edges.reshape(-1, 2).T)
    apart = np.append(True, starts[1:] > ends[:-1])
    return list(map(Span, starts[apart].tolist(), ends[np.roll(apart, -1)].tolist()))


def _in_pane(tally: Tally, pane: int) -> Tally:
    def keyed(series: Series) -> Series:
        return series._replace(keys=np.concatenate([np.full((1, series.n.shape[1]), pane), series.keys]))

    return Tally(tally.words, {name: keyed(each) for name, each in tally.series.items()})


def _continued(held: Tally, later: Tally) -> Tally:
    """`merge`, with nothing to sort while the same words and series come."""
    later = later.knowing(held.words)
    if (held.words, held.series.keys()) != (later.words, later.series.keys()):
        return merge([held, later])
    series = {name: _end_to_end([each, later.series[name]]) for name, each in held.series.items()}
    return Tally(held.words, series)


def _end_to_end(parts: Sequence[Series]) -> Series:
    keys, n = (np.concatenate(each, axis=1) for each in list(zip(*parts, strict=True))[2:])
    return parts[0]._replace(keys=keys, n=n)


def measured(
    parts: Sequence[Tally], wanted: Wanted, edges: Ints, settings: EngineSettings, metrics: Sequence[Metric]
) -> Measures:
    """A group for each row of `edges`. Either all of the metrics are against a baseline, or none is."""
    own = np.arange(len(edges))
    if not any(map(catalog.is_compared, metrics)):
        return measure(_stacked(parts, wanted, edges, settings), settings, metrics, own)
    baselines = [settings.baseline_of(each) or each for each in wanted.segments]
    names, place = np.unique(np.array([*wanted.segments, *baselines], object), return_inverse=True)
    both = Wanted(names.tolist(), place[np.append(wanted.segment, wanted.segment + len(baselines))], ())
    tally = _stacked(parts, both, np.vstack([edges, edges]), settings)
    found = measure(tally, settings, comparison.needs(metrics, settings), np.arange(2 * len(own)))
    nobody = np.full(len(own), -1)
    compared = comparison.between(found, settings, own, own + len(own), np.ones(len(own)))
    return replace(compared, segments=Segments(own, tally.words, own, nobody, nobody), pooled=None)


def _stacked(parts: Sequence[Tally], wanted: Wanted, edges: Ints, settings: EngineSettings) -> Tally:
    """A tally keyed by the rows of `edges`. Panes between the same two edges are added up first."""
    known = {
        _EVERYONE,
        *(settings.task.class_names or ()),
        *(settings.feature_names if wanted.features else ()),
    }
    words = tuple(sorted(known.union(*(part.words for part in parts))))
    codes = dict(zip(words, range(len(words)), strict=True))
    owners, renamed = np.full(len(words), -1), np.full(len(words), codes[_EVERYONE])
    for place, name in enumerate(wanted.segments):
        if name == WHOLE:
            owners[slice(*WordRange.of(VERSION, words))] = place
        elif name in codes:
            owners[codes[name]] = place
    if wanted.features:  # their bins stand where a segment does, and their sums have the empty word there
        for name in wanted.features:
            owners[slice(*WordRange.of(f"\0{name}", words))] = 0
        owners[: words[0] == ""] = 0
        unsegmented = bisect_left(words, "\1")
        renamed[:unsegmented] = range(unsegmented)
    lookups = [np.array(list(map(codes.__getitem__, part.words))) for part in parts]
    cuts = np.unique(edges)
    sought = wanted.segment[:, None, None] * len(cuts) + cuts.searchsorted(edges)

    def made(name: str) -> Series:
        found = []
        for part, lookup in zip(parts, lookups, strict=True):
            if series := part.series.get(name):
                own = series.cells((owners[lookup][series.keys[1]] >= 0).nonzero()[0])
                own.text_keys[:] = lookup[own.text_keys]
                found.append(own)
        kind, texts, keys, n = _end_to_end(found)
        keys[0] = owners[keys[1]] * len(cuts) + cuts.searchsorted(keys[0], "right") - 1
        keys[1] = renamed[keys[1]]
        keys, n = collapse(keys, n)
        span, cell = spread(*keys[0].searchsorted(sought).reshape(-1, 2).T)
        keys = keys.take(cell, axis=1)
        keys[0] = span // edges.shape[1]
        return trimmed(Series(kind, texts, *collapse(keys, n.take(cell, axis=1))))

    return Tally(words, _OnDemand({name for part in parts for name in part.series}, made))
