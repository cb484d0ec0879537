"""The tally itself.

A tally is a set of named series of cells. A cell's key is its groups (such as pane and segment), then its
classes, then a bin. Cells are sorted and none is zero, so equal tallies are equal arrays.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, compress, pairwise
from typing import Literal, NamedTuple

import numpy as np

from monitor.tally import floats
from monitor.tally.arrays import Floats, Ints, collapse, is_rising, pack, starts

_MANY = 10_000  # cells, from which it pays to see whether they need sorting


class Kind(NamedTuple):
    """What a series' numbers mean."""

    unit: Literal["count", "weight", "sum"]
    bits: int | None = None  # its bins are `floats.to_bins` at this precision
    keep: int | None = None  # it is a sample: each group keeps this many cells, those with the lowest bins


class Series(NamedTuple):
    kind: Kind
    texts: int  # how many of the keys, just before the bin, are indexes into the tally's words
    keys: Ints  # one row a key, one column a cell
    n: Ints  # one row for a count, three limbs for a weight or a sum

    @property
    def text_keys(self) -> Ints:
        return self.keys[-1 - self.texts : -1]

    def cells(self, chosen: slice | Ints) -> "Series":
        return Series(self.kind, self.texts, self.keys[:, chosen], self.n[:, chosen])

    def equals(self, other: "Series") -> bool:
        return (
            (self.kind, self.texts, self.keys.shape) == (other.kind, other.texts, other.keys.shape)
            and self.n.tobytes() == other.n.tobytes()
            and self.keys.tobytes() == other.keys.tobytes()
        )

    def amounts(self) -> Floats:
        if self.kind.unit == "count":
            return np.asarray(self.n[0], float)
        return floats.from_limbs(self.n) / floats.WEIGHT_UNIT


@dataclass(frozen=True, eq=False)
class Tally:
    words: tuple[str, ...]  # sorted, so that keys sort as their text does
    series: Mapping[str, Series]
    loose: bool = False  # whether keys may be out of order or repeated, until it is merged

    def __eq__(self, other: object) -> bool:
        """Whether they have the same words and cells."""
        return (
            isinstance(other, Tally)
            and (self.words, self.series.keys()) == (other.words, other.series.keys())
            and all(series.equals(other.series[name]) for name, series in self.series.items())
        )

    def __hash__(self) -> int:
        return hash(frozenset((name, int(series.n.sum())) for name, series in self.series.items()))

    def __len__(self) -> int:
        return sum(series.n.shape[1] for series in self.series.values())

    def __bool__(self) -> bool:
        return bool(self.series)

    def __contains__(self, name: str) -> bool:
        return name in self.series

    def __neg__(self) -> "Tally":
        negated = {name: series._replace(n=-series.n) for name, series in self.series.items()}
        return Tally(self.words, negated, self.loose)

    # The leading key.

    def between(self, start: int, end: int) -> "Tally":
        """The cells whose leading key is in [start, end)."""
        found = {}
        for name, series in self.series.items():
            low, high = series.keys[0].searchsorted((start, end))
            if low < high:
                found[name] = series.cells(slice(low, high))
        return Tally(self.words, found)

    def leading(self) -> list[int]:
        """The distinct values of the leading key, in order."""
        return sorted({key for _, keys, *_ in self._firsts() for key in keys})

    def extent(self) -> tuple[int, int]:
        """The least [start, end) that holds every leading key."""
        keys = [series.keys[0] for series in self.series.values()]
        return int(min(each[0] for each in keys)), int(max(each[-1] for each in keys)) + 1

    def split(self) -> dict[int, "Tally"]:
        """A tally for each value of the leading key, without that key."""
        parts: dict[int, dict[str, Series]] = defaultdict(dict)
        for name, keys, edges, series in self._firsts():
            rest = _without_leading(series)
            for key, (low, high) in zip(keys, pairwise(edges), strict=True):
                parts[key][name] = rest.cells(slice(low, high))
        return {key: Tally(self.words, parts[key]) for key in sorted(parts)}

    def pooled(self) -> "Tally":
        """A copy of the cells without their leading key. `merge` makes a proper tally of them."""
        series = {name: _owned(_without_leading(each)) for name, each in self.series.items()}
        return Tally(self.words, series, loose=True)

    def floored(self, grain: int) -> "Tally":
        """The cells with their leading key rounded down. `merge` makes a proper tally of them."""
        return Tally(
            self.words,
            {
                name: series._replace(keys=np.vstack([series.keys[0] // grain * grain, series.keys[1:]]))
                for name, series in self.series.items()
            },
            loose=True,
        )

    def _firsts(self) -> Iterator[tuple[str, list[int], list[int], Series]]:
        for name, series in self.series.items():
            leading = series.keys[0]
            if leading[0] == leading[-1]:
                yield name, [int(leading[0])], [0, len(leading)], series
            else:
                first = starts(leading)
                yield name, leading[first].tolist(), [*first.tolist(), len(leading)], series

    def rebinned(self, bits: int, names: Iterable[str]) -> "Tally":
        """The tally with these histograms cut to fewer bits."""
        changed = dict(self.series)
        for name in changed.keys() & set(names):
            kind, texts, keys, n = changed[name]
            assert kind.bits is not None
            bins = floats.to_bins(floats.from_bins(keys[-1], kind.bits), bits)
            changed[name] = Series(kind._replace(bits=bits), texts, np.vstack([keys[:-1], bins]), n)
        return merge([Tally(self.words, changed, loose=True)])

    def knowing(self, words: Iterable[str]) -> "Tally":
        """The same cells, with these among its words."""
        if not (new := set(words).difference(self.words)):
            return self
        return _aligned([self, Tally(tuple(new), {})])[0]

    def classes(self, name: str) -> list[str]:
        """The words after the segment in a series' keys."""
        return (
            [self.words[code] for code in np.unique(self.series[name].text_keys[1:])] if name in self else []
        )

    def count(self, name: str) -> int:
        """All the cells of a series of counts, added up."""
        return int(self.series[name].n.sum()) if name in self.series else 0


EMPTY = Tally((), {})


def merge(tallies: Iterable[Tally]) -> Tally:
    """The sum of tallies."""
    parts = [tally for tally in tallies if tally]
    if not parts:
        return EMPTY
    if any(tally.words != parts[0].words for tally in parts):
        parts = _aligned(parts)
    by_name: dict[str, list[Series]] = defaultdict(list)
    for tally in parts:
        for name, series in tally.series.items():
            by_name[name].append(series)
    loose = {name for tally in parts if tally.loose for name in tally.series}
    merged = {
        name: _added(found) if len(found) > 1 or name in loose else _owned(found[0])
        for name, found in sorted(by_name.items())
    }
    return _pruned(Tally(parts[0].words, {name: series for name, series in merged.items() if series.n.size}))


def summed(tallies: Iterable[Tally]) -> Tally:
    """`merge`, without holding all the parts at once."""
    parts: list[Tally] = []
    for tally in tallies:
        parts = folded([*parts, tally])
    return merge(parts)


def folded(parts: list[Tally]) -> list[Tally]:
    """The parts, or their sum once they are many."""
    crowded = len(parts) > 1000 or sum(map(len, parts[1:])) > max(len(parts[0]), 2**20)
    return [merge(parts)] if crowded else parts


def _owned(series: Series) -> Series:
    """A slice would keep all of a larger tally in memory."""
    if series.keys.base is None:
        return series
    return Series(series.kind, series.texts, series.keys.copy(), series.n.copy())


def _added(parts: list[Series]) -> Series:
    first, *others = parts
    if not others and first.n.size > _MANY and is_rising(first.keys) and first.n.any(axis=0).all():
        return trimmed(_owned(first))
    keys = np.concatenate([series.keys for series in parts], axis=1)
    n = np.concatenate([series.n for series in parts], axis=1)
    return trimmed(Series(first.kind, first.texts, *collapse(keys, n)))


def trimmed(series: Series) -> Series:
    """A sample cut to its size, with every count at one, since it only says what was seen."""
    if series.kind.keep is None:
        return series
    series = series._replace(n=np.ones_like(series.n))
    if series.n.shape[1] <= series.kind.keep:
        return series
    # A sample has one class, its payload. Whatever comes before that is its group.
    group, _ = pack(series.keys[:-2]) if len(series.keys) > 2 else (np.zeros_like(series.keys[0]), 1)
    order = np.lexsort((series.keys[-1], group))
    rank = np.arange(len(order)) - group.searchsorted(group)
    return series.cells(np.sort(order[rank < series.kind.keep]))


def _pruned(tally: Tally) -> Tally:
    used = np.zeros(len(tally.words), bool)
    for series in tally.series.values():
        used[series.text_keys] = True
    if used.all():
        return tally
    return _reworded(tally, tuple(compress(tally.words, used.tolist())), np.cumsum(used) - 1)


def _aligned(tallies: list[Tally]) -> list[Tally]:
    """Each with the words of all. Those of one are in order already, which makes the sort quick."""
    words = tuple(sorted(dict.fromkeys(chain.from_iterable(tally.words for tally in tallies))))
    place = dict(zip(words, range(len(words)), strict=True)).__getitem__
    return [
        each if each.words == words else _reworded(each, words, list(map(place, each.words)))
        for each in tallies
    ]


def _reworded(tally: Tally, words: tuple[str, ...], places: list[int] | Ints) -> Tally:
    lookup, changed = np.asarray(places, np.int64), {}
    for name, series in tally.series.items():
        changed[name] = Series(series.kind, series.texts, series.keys.copy(), series.n)
        changed[name].text_keys[:] = lookup[series.text_keys]
    return Tally(words, changed, tally.loose)


def _without_leading(series: Series) -> Series:
    return Series(series.kind, min(series.texts, len(series.keys) - 2), series.keys[1:], series.n)
