"""Which input features drifted, and when. That is no claim that the model suffered for it."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.analysis import changes, features
from monitor.analysis.changes import Change
from monitor.analysis.measure import Measures
from monitor.analysis.moved import Moved, moved
from monitor.analysis.periods import History, Periods
from monitor.analysis.settings import MIN_LABELLED
from monitor.engine.features import BINS, Slice, slice_of
from monitor.engine.segments import MISSING, OTHER
from monitor.tally import Floats, Tally, merge
from monitor.tasks import stats
from monitor.tasks.stats import Estimates

_LEAST = 0.1  # Cohen's h, for a drift to be worth a sentence: 50% to 55%, or 1% to 2.2%
_AS_MUCH = 0.9  # of a category's loss, for another to have taken its place

Counts = dict[str, Floats]  # for each slice's word, its rows in each span


class Drift(NamedTuple):
    slice: Slice  # the category, or the numbers on one side of an edge, that shows it best
    change: Change  # in the share of the rows that it holds
    dated: bool  # if not, the two sides are the reference and all the periods

    @property
    def size(self) -> float:
        before, after = _angle(self.change.sides.value).tolist()
        return float(abs(after - before))


class Compared(NamedTuple):
    """The features that drifted at the same time."""

    before: range | None  # periods, or else the reference
    now: range
    inputs: Sequence[Moved]


def drifted(periods: Periods, reference: Measures | None) -> list[Drift]:
    """Each feature's largest drift, largest first. The features share the chance of a false alarm."""
    names, found = periods.settings.feature_names, []
    if not (names and periods):
        return []
    theirs = _counts(reference, names) if reference else {}
    for name, own in _counts(periods.stretches(range(len(periods) + 1), []), names).items():
        counts, drifts = own, list(_over_time(own, len(names)))
        if name in theirs and not any(each.size >= _LEAST for each in drifts):
            counts = _side_by_side(theirs[name], own)
            drifts = list(_from_reference(counts, len(names)))
        if (largest := max(drifts, key=lambda each: each.size, default=None)) and largest.size >= _LEAST:
            found.append((largest.size, _grown(largest, counts)))
    return [drift for _, drift in sorted(found, key=lambda each: -each[0])]


def compared(history: History, drifts: Sequence[Drift]) -> list[Compared]:
    """How these features' values are spread on the two sides of their own drifts."""
    periods = history.periods
    together: dict[tuple[range | None, range], list[str]] = {}
    for (feature, *_), (start, at, end, _), dated in drifts:
        spans = (range(start, at), range(at, end)) if dated else (None, range(len(periods)))
        together.setdefault(spans, []).append(feature)
    found = []
    for (before, now), names in together.items():
        earlier = history.reference if before is None else _bins(periods, before)
        assert earlier is not None
        # Others may differ between the same periods, but it is not there that they drifted.
        own = moved(earlier, _bins(periods, now), periods.settings, also=names)
        found.append(Compared(before, now, [each for each in own if each.feature in names]))
    return found


def _bins(periods: Periods, places: range) -> Tally:
    tallies = (periods[place].tally for place in places)
    return merge(Tally(each.words, {BINS: each.series[BINS]}) for each in tallies if BINS in each)


def _over_time(counts: Counts, searches: int) -> Iterator[Drift]:
    slices, held, rows = _candidates(counts)
    [places] = (rows > 0).nonzero()
    if len(places) < 2 or not slices:
        return
    sizes, angles = rows[places], _angle(held[:, places] / rows[places])
    # Searching costs more than choosing: one slice for a lasting change, and one for a brief one.
    lasting = [changes.best_cut(each, sizes, 0, len(sizes))[1] for each in angles]
    brief = (angles - np.average(angles, 1, sizes)[:, None]) ** 2 @ sizes
    for place in sorted({int(np.argmax(lasting)), int(np.argmax(brief))}):
        series = changes.Series(places.tolist(), angles[place], sizes, len(rows))
        found = changes.search(series, partial(_shares, held[place], rows), searches * len(slices))
        if found.changes:  # the one that leads furthest from the first level, and not the way back
            first = found.changes[0].sides.value[0]
            furthest = max(found.changes, key=lambda each: abs(each.sides.value[1] - first))
            yield Drift(slices[place], furthest, dated=True)


def _side_by_side(theirs: Counts, own: Counts) -> Counts:
    return {word: np.array([np.sum(each.get(word, 0.0)) for each in (theirs, own)]) for word in theirs | own}


def _from_reference(counts: Counts, searches: int) -> Iterator[Drift]:
    slices, held, rows = _candidates(counts)
    if rows.min() >= MIN_LABELLED:
        z = changes.deviate(searches * len(slices))
        for each, inside in zip(slices, held, strict=True):
            if (change := Change(0, 1, 2, _shares(inside, rows, [0, 1, 2]))).margin(z) > 0:
                yield Drift(each, change, dated=False)


def _grown(drift: Drift, counts: Counts) -> Drift:
    """The same drift, told by where the rows went: below the edge, or to one other category."""
    if drift.change.size > 0 or drift.slice.category == MISSING:
        return drift
    (start, at, end, _), slices = (
        drift.change,
        {slice_of(word): rows for word, rows in sorted(counts.items())},
    )
    rows = np.sum(list(slices.values()), axis=0)
    if drift.slice.category is None:
        below = sum((held for each, held in slices.items() if each.high <= drift.slice.low), 0 * rows)
        rivals, least = {drift.slice._replace(low=-math.inf, high=drift.slice.low): below}, 0.0
    else:
        rivals = {each: held for each, held in slices.items() if each.category not in (None, OTHER)}
        least = _AS_MUCH * drift.size
    found = (
        Drift(each, Change(start, at, end, _shares(held[:end], rows[:end], [start, at, end])), drift.dated)
        for each, held in rivals.items()
    )
    grown = (each for each in found if each.change.size > 0 and each.size > least)
    return max(grown, key=lambda each: each.size, default=drift)


def _counts(measures: Measures, names: Sequence[str]) -> dict[str, Counts]:
    cells = features.cells(measures.tally.whole, measures.segments, names)
    words, place = np.unique(cells.word, return_inverse=True)
    table = np.zeros((len(words), measures.segments.wholes))
    table[place, cells.runs.group // len(names)] = cells.rows
    found: dict[str, Counts] = {}
    for code, rows in zip(words.tolist(), table, strict=True):
        word = measures.tally.whole.words[code]
        found.setdefault(slice_of(word).feature, {})[word] = rows
    return found


def _candidates(counts: Counts) -> tuple[list[Slice], Floats, Floats]:
    """Each category, and the numbers from each edge up; their rows in each span; and all the rows."""
    slices = {slice_of(word): rows for word, rows in sorted(counts.items())}
    # The first categories to come fill the limit, so the share of the others grows by itself.
    found = {each: rows for each, rows in slices.items() if each.category not in (None, OTHER)}
    bins = sorted((each for each in slices if each.category is None), key=lambda each: -each.low)
    above = np.cumsum([slices[each] for each in bins], axis=0)
    found |= {each._replace(high=math.inf): rows for each, rows in zip(bins, above, strict=True)}
    # Where two tell the same, the first is chosen, and missing values say it most plainly.
    order = sorted(found, key=lambda each: each.category != MISSING)
    return order, np.array([found[each] for each in order]), np.sum(list(slices.values()), axis=0)


@np.errstate(all="ignore")
def _shares(held: Floats, rows: Floats, edges: Sequence[int]) -> Estimates:
    inside, outside = (np.add.reduceat(each, edges[:-1]) for each in (held, rows - held))
    return stats.proportion(inside, outside, inside, outside, "no values")


def _angle(shares: Floats) -> Floats:
    """On this scale a share's variance is one over its rows, whatever the share."""
    return 2 * np.arcsin(np.sqrt(shares))
