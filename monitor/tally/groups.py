"""Reading a tally whose leading key numbers its groups: an array has a value for each of them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from monitor.tally import floats
from monitor.tally.arrays import Bools, Floats, Ints, changes, find, picked
from monitor.tally.runs import Runs
from monitor.tally.table import Kind, Series, Tally

_ABSENT = Series(Kind("count"), 3, np.zeros((5, 0), np.int64), np.zeros((1, 0), np.int64))


@dataclass(frozen=True, eq=False)
class Table:
    """An amount for each group and combination of classes that has any."""

    runs: Runs
    keys: Ints  # the group, then each class as its place in the tally's words
    amount: Floats
    squares: Floats  # of the weights. Without weights, it is the amount.

    def at(self, keys: Ints) -> tuple[Floats, Floats]:
        """The amounts and squares under these keys, which are 0 where there are none."""
        cell = find(self.keys, keys)
        return picked(self.amount, cell), picked(self.squares, cell)


@dataclass(frozen=True, eq=False)
class Histogram:
    """A series' cells: by group, then by any classes, then by rising bin."""

    runs: Runs
    classes: Ints
    bins: Ints
    counts: Floats
    bits: int | None

    @cached_property
    def values(self) -> Floats:
        return self.bins.astype(float) if self.bits is None else floats.from_bins(self.bins, self.bits)

    @cached_property
    def through(self) -> Floats:
        """The count up to and with each cell."""
        return self.runs.running(self.counts)

    @cached_property
    def whole(self) -> Floats:
        return self.runs.sum(self.counts)

    def spanning(self, keys: Ints) -> "Histogram":
        """The cells from the first group and class of `keys` to the last."""

        def edge(group: int, name: int, side: Literal["left", "right"]) -> int:
            start, end = self.runs.edges[group : group + 2]
            return int(start + self.classes[0, start:end].searchsorted(name, side))

        if not keys.size:
            return self.only(slice(0))
        return self.only(slice(edge(keys[0, 0], keys[1, 0], "left"), edge(keys[0, -1], keys[1, -1], "right")))

    def only(self, cells: Bools | slice) -> "Histogram":
        runs = Runs(self.runs.group[cells], self.runs.size)
        return Histogram(runs, self.classes[:, cells], self.bins[cells], self.counts[cells], self.bits)


class Groups:
    """`numbered` gives a series when it is first read, with its groups' numbers as the leading key."""

    def __init__(self, tally: Tally, size: int, numbered: Callable[[str], Series] | None = None) -> None:
        self.words, self.size = tally.words, size
        self.whole, self._numbered = tally, numbered or tally.series.__getitem__
        self._series: dict[str, tuple[Series, Runs]] = {}
        self._amounts: dict[str, Floats] = {}
        self._tables: dict[str, Table] = {}
        self._histograms: dict[str, Histogram] = {}
        self._prefix = ""

    def under(self, prefix: str) -> "Groups":
        """The series whose names begin so, by the rest of their names."""
        found = Groups(self.whole, self.size, self._numbered)
        found._prefix = self._prefix + prefix
        return found

    def code(self, word: str) -> int:
        """Its place in the words, or -1."""
        place = bisect_left(self.words, word)
        return place if self.words[place : place + 1] == (word,) else -1

    def places(self, among: Sequence[str]) -> Ints:
        """For each word, its place among these."""
        found = np.full(len(self.words) + 1, -1)
        found[list(map(self.code, among))] = range(len(among))
        return found[:-1]

    def each_with(self, *classes: Sequence[str]) -> Ints:
        """The keys of every group with each combination of these classes, in the order given."""
        axes = [np.arange(self.size), *(np.array(list(map(self.code, each)), np.int64) for each in classes)]
        return np.stack(np.meshgrid(*axes, indexing="ij")).reshape(len(axes), -1)

    def has(self, name: str) -> Bools:
        return self._cells(name)[1].lengths > 0

    def amount(self, name: str) -> Floats:
        """A whole series added up: a count, a weight or a sum. NaN where a sum is too large for a float."""
        if name not in self._amounts:
            self._amounts[name] = _added(*self._cells(name))
        return self._amounts[name]

    def precisely(self, name: str) -> tuple[Floats, Floats]:
        """A count or a sum with no classes, and what rounding it has left out."""
        series, runs = self._cells(name)
        if series.kind.unit == "sum":
            return floats.sums(runs, series.keys[-1], series.n)
        return self.amount(name), np.zeros(self.size)

    def table(self, name: str) -> Table:
        if name not in self._tables:
            series, _ = self._cells(name)
            is_first = changes(series.keys[:-1])
            keys = series.keys[:-1, is_first]
            squares = amount = _added(series, Runs(is_first.cumsum() - 1, keys.shape[1]))
            if f"{self._prefix}{name}^2" in self.whole:
                squares, _ = self.table(f"{name}^2").at(keys)
            self._tables[name] = Table(Runs(keys[0], self.size), keys, amount, squares)
        return self._tables[name]

    def histogram(self, name: str) -> Histogram:
        if name not in self._histograms:
            series, runs = self._cells(name)
            found = Histogram(runs, series.keys[1:-1], series.keys[-1], series.amounts(), series.kind.bits)
            self._histograms[name] = found
        return self._histograms[name]

    # One group, for what is put into words or drawn.

    def only(self, group: int) -> "Groups":
        def numbered(name: str) -> Series:
            series, runs = self._cells(name)
            own = series.cells(slice(*runs.edges[group : group + 2]))
            return own._replace(keys=np.vstack([own.keys[:1] * 0, own.keys[1:]]))

        return Groups(self.whole, 1, numbered)

    def counts(self, name: str, group: int = 0) -> dict[tuple[str, ...], float]:
        """One group's part of a table, by its classes."""
        table = self.table(name)
        cells = slice(*table.runs.edges[group : group + 2])
        classes = (tuple(self.words[code] for code in key) for key in table.keys[1:, cells].T.tolist())
        return dict(zip(classes, table.amount[cells].tolist(), strict=True))

    def bins(self, name: str, *classes: str, group: int = 0) -> tuple[Floats, Floats]:
        """One group's rising values and their counts, among the cells that start with these classes."""
        whole = self.histogram(name)
        own = whole.only(slice(*whole.runs.edges[group : group + 2]))
        for place, each in enumerate(classes):
            own = own.only(own.classes[place] == self.code(each))
        return own.values, own.counts

    def _cells(self, name: str) -> tuple[Series, Runs]:
        if name not in self._series:
            series = self._numbered(own) if (own := self._prefix + name) in self.whole else _ABSENT
            self._series[name] = series, Runs(series.keys[0], self.size)
        return self._series[name]


def _added(series: Series, runs: Runs) -> Floats:
    if series.kind.unit == "sum":
        return floats.sums(runs, series.keys[-1], series.n)[0]
    return series._replace(n=runs.reduce(np.add, series.n)).amounts()
