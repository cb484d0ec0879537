"""The slices of the rows that could be a cause, and a metric's value with and without each."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement, groupby
from typing import NamedTuple

import numpy as np

from monitor.base.values import one_text
from monitor.engine.features import slice_of
from monitor.engine.segments import MISSING
from monitor.tally import Floats, Groups, Tally
from monitor.tally.arrays import distinct
from monitor.tally.table import Series, trimmed
from monitor.tasks import stats
from monitor.tasks.stats import Estimates

UNSEEN = "(unseen)"

_STEPS = 16  # a feature's bins are put together into about this many, which ranges are made of
_CELLS_AT_ONCE = 2**20
_ABOVE_ZERO = 5e-324

Rows = Mapping[str, tuple[float, float]]  # by word: before, and now
Read = Callable[[Groups], Estimates]


class Candidate(NamedTuple):
    dimension: str
    segment: str
    words: frozenset[str]
    among: frozenset[str]  # all the words of its dimension, which add up to the whole population
    phrase: str  # follows the dimension's name
    is_range: bool = False
    screens: bool = True  # False for the ranges that are tried only in a feature that shows promise

    @property
    def rest(self) -> frozenset[str]:
        return self.among - self.words


def rows_by_word(before: Tally, now: Tally, series: Sequence[str]) -> Rows:
    found: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for side, tally in enumerate((before, now)):
        for own in (tally.series[name] for name in series if name in tally):
            for word, rows in zip(own.keys[0].tolist(), own.n[0].tolist(), strict=True):
                found[tally.words[word]][side] += rows
    return {word: (rows[0], rows[1]) for word, rows in sorted(found.items()) if any(rows)}


def of_segments(rows: Rows) -> Iterator[Candidate]:
    for dimension, words in groupby(rows, lambda word: word.partition("\0")[0]):
        own = {word: word.partition("\0")[2] for word in words}
        yield from _of_values(dimension, own, frozenset(own), rows)


def of_features(rows: Rows) -> Iterator[Candidate]:
    for feature, words in groupby(rows, lambda word: slice_of(word).feature):
        own = {word: slice_of(word) for word in words}
        categories = {word: each.category for word, each in own.items() if each.category is not None}
        yield from _of_values(feature, categories, frozenset(own), rows)
        if bins := sorted(own.keys() - categories.keys(), key=lambda word: own[word].low):
            yield from _of_ranges(feature, steps(bins, rows, _STEPS), frozenset(own))


def measured(tally: Tally, populations: Sequence[frozenset[str]], read: Read) -> Estimates:
    """A value for each set of words, taken together."""
    whole = max((distinct(each.keys[1:])[0].shape[1] for each in tally.series.values()), default=1)
    size = max(1, _CELLS_AT_ONCE // max(whole, 1))
    batches = (populations[start : start + size] for start in range(0, len(populations), size))
    return stats.joined([read(_together(tally, batch)) for batch in batches])


def _of_values(
    dimension: str, values: Mapping[str, str], among: frozenset[str], rows: Rows
) -> Iterator[Candidate]:
    if len(among) < 2:
        return
    for word, value in values.items():
        phrase = "is missing" if value == MISSING else f"is “{value}”"
        yield Candidate(dimension, value, frozenset([word]), among, phrase)
    if (
        len(
            new := frozenset(word for word, value in values.items() if not rows[word][0] and value != MISSING)
        )
        > 1
    ):
        yield Candidate(dimension, UNSEEN, new, among, f"has one of {len(new):,} new values")


def steps(bins: list[str], rows: Rows, count: int) -> list[list[str]]:
    """Neighbouring bins with like shares of the rows. What lies beyond the reference stays apart."""
    counts: Floats = np.array([rows[word] for word in bins]).T
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).mean(axis=0)
    step = ((shares.cumsum() - shares / 2) * count).astype(int)
    [known] = counts[0].nonzero()
    if len(known):
        step[: known[0]], step[known[-1] + 1 :] = -1, count + 1
    return [
        [word for _, word in own] for _, own in groupby(zip(step, bins, strict=True), lambda each: each[0])
    ]


def _of_ranges(feature: str, groups: list[list[str]], among: frozenset[str]) -> Iterator[Candidate]:
    end = len(groups) - 1
    for first, last in combinations_with_replacement(range(len(groups)), 2):
        if (first, last) == (0, end):
            continue
        low = None if first == 0 else slice_of(groups[first][0]).low
        high = None if last == end else slice_of(groups[last][-1]).high
        words = frozenset(word for step in groups[first : last + 1] for word in step)
        screens = first == last or (first == 0 and last % 3 == 2) or (last == end and first % 3 == 0)
        segment, phrase = named(low, high)
        yield Candidate(feature, segment, words, among, phrase, True, screens)
    if end > 1:  # a wider spread, or another unit for numbers of both signs
        below, above = named(None, slice_of(groups[0][-1]).high), named(slice_of(groups[end][0]).low, None)
        segment, phrase = (
            f"{one} or {other.removeprefix('is ')}" for one, other in zip(below, above, strict=True)
        )
        yield Candidate(feature, segment, frozenset(groups[0] + groups[end]), among, phrase, True)


def named(low: float | None, high: float | None) -> tuple[str, str]:
    """
    >>> named(10.0, 100.0), named(None, 0.5), named(_ABOVE_ZERO, None)
    (('10-100', 'is at least 10 and below 100'), ('<0.5', 'is below 0.5'), ('>0', 'is above 0'))
    """
    if (low, high) == (0, _ABOVE_ZERO):
        return "0", "is 0"
    ends = []
    if low is not None:
        ends.append((">", "above", "0") if low == _ABOVE_ZERO else (">=", "at least", _spelt(low)))
    if high is not None:
        ends.append(("<=", "at most", "0") if high == _ABOVE_ZERO else ("<", "below", _spelt(high)))
    dash = " to " if (low or 0) < 0 else "-"
    segment = dash.join(edge for *_, edge in ends) if len(ends) == 2 else ends[0][0] + ends[0][2]
    return segment, "is " + " and ".join(f"{words} {edge}" for _, words, edge in ends)


def _spelt(edge: float) -> str:
    return one_text(edge) if abs(edge) < 1e15 else f"{edge:.3g}"


def _together(tally: Tally, populations: Sequence[frozenset[str]]) -> Groups:
    from scipy.sparse import csr_array

    places = {word: place for place, word in enumerate(tally.words)}
    members = [[places[word] for word in each if word in places] for each in populations]
    edges = np.cumsum([0, *map(len, members)])
    flat = np.fromiter((word for each in members for word in each), np.int64)
    chosen = csr_array((np.ones_like(flat), flat, edges), (len(populations), len(tally.words)))

    def numbered(name: str) -> Series:
        """A matrix of words by cells, times one of populations by words. Each limb has a column."""
        kind, texts, keys, n = tally.series[name]
        cells, cell = distinct(keys[1:])
        columns = cell * len(n) + np.arange(len(n))[:, None]
        shape = len(tally.words), cells.shape[1] * len(n)
        sums = chosen @ csr_array((n.ravel(), (np.tile(keys[0], len(n)), columns.ravel())), shape)
        sums.sort_indices()
        group, (cell, limb) = (
            np.arange(len(populations)).repeat(np.diff(sums.indptr)),
            np.divmod(sums.indices, len(n)),
        )
        is_first = np.append(True, (np.diff(group) != 0) | (np.diff(cell) != 0))[: len(group)]
        n = np.zeros((len(n), is_first.sum()), np.int64)
        n[limb, is_first.cumsum() - 1] = sums.data
        return trimmed(Series(kind, texts - 1, np.vstack([group[is_first], cells[:, cell[is_first]]]), n))

    return Groups(tally, len(populations), numbered)
