"""The groups that are measured: in each span, the whole population and each segment."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from monitor.engine import segments, shadows
from monitor.engine.segments import MISSING, OTHER, VERSION, WHOLE, Segment, WordRange
from monitor.engine.settings import EngineSettings
from monitor.tally import Bools, Groups, Ints, Tally, merge
from monitor.tally.arrays import collapse, distinct, picked
from monitor.tally.table import Series, trimmed


@dataclass(frozen=True, eq=False)
class Segments:
    """The groups are numbered: first each span's whole population, then the segments by span and word."""

    spans: Ints | None  # the values of the tally's leading key, if it has one before the segment
    words: tuple[str, ...]
    span: Ints  # for each group, its place among the spans
    word: Ints  # -1 for the whole population
    rank: Ints  # the order of the rows within a span

    def __len__(self) -> int:
        return len(self.word)

    @property
    def wholes(self) -> int:
        return 1 if self.spans is None else len(self.spans)

    @cached_property
    def order(self) -> Ints:
        """The groups in the order of their rows."""
        return np.lexsort((self.rank, self.span))

    def name(self, group: int) -> Segment:
        return WHOLE if self.word[group] < 0 else Segment(*self.words[self.word[group]].split("\0"))

    def of_dimension(self, dimension: str) -> Bools:
        start, end = (-1, 0) if dimension == WHOLE.dimension else WordRange.of(dimension, self.words)
        return (start <= self.word) & (self.word < end)

    def values(self, dimension: str) -> list[str]:
        """A dimension's segments, in any span."""
        words = np.unique(self.word[self.of_dimension(dimension)]).tolist()
        return [self.words[word].partition("\0")[2] for word in words]

    def only(self, kept: Bools) -> "Segments":
        """The whole population stays."""
        kept = kept | (self.word < 0)
        return replace(self, span=self.span[kept], word=self.word[kept], rank=self.rank[kept])

    def among(self, other: "Segments") -> Ints:
        """Each group's number among those of another span, or -1."""
        numbers = np.full(len(other.words) + 1, -1)
        numbers[other.word[1:]] = np.arange(1, len(other))
        return np.where(self.word < 0, 0, numbers[self._words_among(other.words)[self.word]])

    def groups(self, tally: Tally) -> Groups:
        """Any tally with these spans. Every prediction has a version, so the versions add up to the whole."""
        own, column = np.unique(self.word[self.wholes :], return_inverse=True)
        columns = np.full(len(tally.words) + 1, -1)
        columns[self._words_among(tally.words)[own]] = np.arange(len(own))
        numbers = np.full((self.wholes, len(own) + 1), -1)
        numbers[self.span[self.wholes :], column] = np.arange(self.wholes, len(self))
        versions = WordRange.of(VERSION, tally.words)

        def numbered(name: str) -> Series:
            kind, texts, keys, n = tally.series[name]
            span = np.zeros_like(keys[0]) if self.spans is None else self.spans.searchsorted(keys[0])
            keys = keys[-1 - texts :]
            group = numbers[span, columns[keys[0]]]
            [whole], [part] = (
                ((versions.start <= keys[0]) & (keys[0] < versions.end)).nonzero(),
                (group >= 0).nonzero(),
            )
            cells = np.concatenate([whole, part])
            keys, n, end = keys.take(cells, axis=1), n.take(cells, axis=1), len(whole)
            keys[0, :end], keys[0, end:] = span[whole], group[part]
            if versions.end - versions.start > 1:
                *_, added_keys, added = trimmed(Series(kind, texts - 1, *collapse(keys[:, :end], n[:, :end])))
                keys, n = np.hstack([added_keys, keys[:, end:]]), np.hstack([added, n[:, end:]])
            return Series(kind, texts - 1, keys, n)

        return Groups(tally, len(self), numbered)

    def of_whole(self, tally: Tally) -> Groups:
        """For the series that are not divided into segments: a group for each span."""

        def numbered(name: str) -> Series:
            kind, texts, keys, n = tally.series[name]
            span = np.zeros_like(keys[0]) if self.spans is None else self.spans.searchsorted(keys[0])
            return Series(kind, texts - 1, np.vstack([span, keys[-texts:]]), n)

        return Groups(tally, self.wholes, numbered)

    def _words_among(self, words: tuple[str, ...]) -> Ints:
        """Each word's place among others, or -1. One more entry serves the whole population."""
        if words == self.words:
            return np.append(np.arange(len(words)), -1)
        own, others = np.array(self.words, object), np.array(words, object)
        place = others.searchsorted(own)
        return np.append(np.where(picked(others, place, None) == own, place, -1), -1)


ONLY_WHOLE = Segments(None, (), np.array([0]), np.array([-1]), np.array([-1]))


def shown(tally: Tally, settings: EngineSettings, spans: Ints | None = None) -> Segments:
    """The segments that have predictions. A version that no prediction names is no dimension of its own."""
    words, wholes = tally.words, 1 if spans is None else len(spans)
    keys = tally.series["predictions"].keys if "predictions" in tally else np.zeros((3, 0), np.int64)
    word = keys[-2]
    span = np.zeros_like(word) if spans is None else spans.searchsorted(keys[0])
    if all(segments.name(each) != VERSION for each in settings.segments):
        start, end = WordRange.of(VERSION, words)
        is_version = (start <= word) & (word < end)
        missing = bisect_left(words, f"{VERSION}\0{MISSING}")
        is_named = is_version & (
            (word != missing) | (words[missing : missing + 1] != (f"{VERSION}\0{MISSING}",))
        )
        kept = ~is_version | (np.bincount(span[is_named], minlength=wholes) > 0)[span]
        span, word = span[kept], word[kept]
    rank = np.zeros((3, len(words)), np.int64)
    rank[2] = np.arange(len(words))
    for place, (name, dimension) in enumerate(settings.dimensions.items(), 1):
        rank[0, slice(*WordRange.of(name, words))] = place
        for step, value in enumerate(dimension[0].ranges, -len(dimension[0].ranges)):
            rank[1, bisect_left(words, f"{name}\0{value}") : bisect_left(words, f"{name}\0{value}\0")] = step
        if name in settings.baselines and not dimension[0].ranges:
            first = f"{name}\0{settings.baselines[name]}"
            rank[1, bisect_left(words, first) : bisect_left(words, f"{first}\0")] = -1
    whole = np.full(wholes, -1)
    columns = (
        (np.arange(wholes), span),
        (whole, word),
        (whole, distinct(rank)[1][word] if len(word) else word),
    )
    return Segments(spans, words, *map(np.concatenate, columns))


def of_version(tally: Tally, settings: EngineSettings, version: str) -> Tally:
    """As if no other version had answered. It takes each dimension from its cross with the version."""

    def renamed(word: str) -> list[str]:
        dimension, _, value = word.partition("\0")
        fields = [cut.field for cut in settings.dimensions.get(dimension, ())]
        if not fields:
            return [word]
        if VERSION not in fields:
            return []
        if dimension == VERSION:
            return [word] * (value == version)
        parts = segments.uncrossed(value)
        if value == OTHER or parts[fields.index(VERSION)] != version:
            return []
        plain = dimension.removeprefix(f"{VERSION},")
        rest = parts[1] if len(parts) == 2 else value[len(segments.with_part("", 0, version)) + 1 :]
        return [word, *[f"{plain}\0{rest}"] * (plain in settings.dimensions and plain != dimension)]

    names = list(map(renamed, tally.words))
    tally, words = tally.knowing(chain.from_iterable(names)), dict(zip(tally.words, names, strict=True))
    places = {word: place for place, word in enumerate(tally.words)}
    parts = []
    for copy in range(2):
        lookup = np.array([[*map(places.get, words.get(each, ())), -1, -1][copy] for each in tally.words])
        own = {
            name: each.cells(np.flatnonzero(lookup[each.text_keys[0]] >= 0))
            for name, each in tally.series.items()
            if not name.startswith(shadows.series(settings))
        }
        for each in own.values():
            each.text_keys[0] = lookup[each.text_keys[0]]
        parts.append(Tally(tally.words, {name: each for name, each in own.items() if each.n.size}, True))
    return merge(parts)


def versions(tally: Tally) -> Tally:
    """Only the cells that add up to the whole population."""
    start, end = WordRange.of(VERSION, tally.words)
    own = {
        name: (each.text_keys[0] >= start) & (each.text_keys[0] < end) for name, each in tally.series.items()
    }
    return Tally(
        tally.words, {name: each.cells(np.flatnonzero(own[name])) for name, each in tally.series.items()}
    )
