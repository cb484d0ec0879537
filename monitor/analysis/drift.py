"""How far a window's distributions are from the reference's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog, features
from monitor.analysis.measure import Measures, Reference, like
from monitor.tally import Bools, Floats, Groups, Histogram, Ints, Runs
from monitor.tally.arrays import distinct, find, picked, search, spread
from monitor.tasks import Task
from monitor.tasks.metric import Values
from monitor.tasks.stats import Estimates, unit
from monitor.tasks.task import Distribution

_BINS = 10


class Counts(NamedTuple):
    """For each group, the same bins or classes on both sides. None is empty on both."""

    runs: Runs
    reference: Floats
    window: Floats


class _Placed(NamedTuple):
    """A window's values, each placed among those of its group's reference."""

    before: Histogram
    now: Histogram
    like: Ints
    place: Ints  # of the first value that is not below it
    shared: Bools
    repeated: Bools  # for each of the reference's values, whether it stands for more than a row


@np.errstate(all="ignore")
def drift(window: Measures, reference: Reference, task: Task) -> Measures:
    """Distances for the distributions that the window's measures can show."""
    with_labels = any(metric.labels and metric.name in window.metrics for metric in task.metrics)
    values: Values = {}
    for of in task.distributions:
        if with_labels or not of.labels:
            before = reference.of(of.labels)
            values |= _distances(of, before.tally, window.tally, like(window, before))
    if window.features:
        values |= _of_features(window, reference.outputs)
    every = *catalog.distances(task), *catalog.FEATURE_DISTANCES
    metrics = {metric.name: metric for metric in every if metric.name in values}
    return replace(window, metrics=metrics, values=values)


def _distances(of: Distribution, reference: Groups, window: Groups, like: Ints) -> Values:
    placed = _placed(of, reference, window, like) if of.numeric else None
    both = _by_decile(placed) if placed else _by_class(of, reference, window, like)
    found = {"psi": psi(both), "js": js(both)} | ({"ks": _ks(placed)} if placed else {})
    return {
        f"{of.name}_{suffix}": Estimates(value)
        .unless(~reference.has(of.name)[like], f"the reference has no {of.what}")
        .unless(~window.has(of.name), f"no {of.what}")
        for suffix, value in found.items()
    }


def _of_features(window: Measures, reference: Measures) -> Values:
    both, unseen = compared(window, reference)
    keys, rows = window.values["feature_mean"].keys, both.runs.sum(both.window)
    found = {"psi": psi(both), "js": js(both), "unseen_ratio": unseen / rows}
    return {
        f"feature_{suffix}": Estimates(value, keys=keys)
        .unless(both.runs.sum(both.reference) == 0, "the reference lacks the feature")
        .unless(rows == 0, "no values")
        for suffix, value in found.items()
    }


def compared(window: Measures, reference: Measures) -> tuple[Counts, Floats]:
    """For each span and feature: its slices on both sides, and the rows whose value the reference lacks."""
    sides = window.tally.whole, reference.tally.whole
    now, before = (
        features.cells(each.tally.whole, each.segments, window.features) for each in (window, reference)
    )
    common = {word: place for place, word in enumerate(sorted({*sides[0].words, *sides[1].words}))}
    codes = [np.array([common[word] for word in each.words], np.int64) for each in sides]
    like = np.arange(now.runs.size) % before.runs.size
    run, cell = spread(before.runs.edges[like], before.runs.edges[like + 1])
    theirs, own = np.stack([run, codes[1][before.word[cell]]]), np.stack([now.runs.group, codes[0][now.word]])
    both = _side_by_side(theirs, before.rows[cell], own, now.rows, now.runs.size)
    return both, now.runs.sum(now.rows * features.unseen(now, before, find(theirs, own) >= 0))


def _side_by_side(theirs: Ints, reference: Floats, own: Ints, window: Floats, size: int) -> Counts:
    """From each side's keys, a group and a bin, and its counts."""
    keys, place = distinct(np.hstack([theirs, own]))
    sides = np.zeros((2, keys.shape[1]))
    sides[0, place[: len(reference)]], sides[1, place[len(reference) :]] = reference, window
    return Counts(Runs(keys[0], size), *sides)


def counts(of: Distribution, reference: Groups, window: Groups, like: Ints) -> Counts:
    return (
        _by_decile(_placed(of, reference, window, like))
        if of.numeric
        else _by_class(of, reference, window, like)
    )


def _by_class(of: Distribution, reference: Groups, window: Groups, like: Ints) -> Counts:
    before, now = reference.table(of.name), window.table(of.name)
    group, cell = spread(before.runs.edges[like], before.runs.edges[like + 1])
    # The two sides have words of their own.
    codes = [np.unique(table.keys[1], return_inverse=True) for table in (before, now)]
    names = [
        np.array(side.words, object)[own] for side, (own, _) in zip((reference, window), codes, strict=True)
    ]
    common = np.union1d(*names)
    classes = [common.searchsorted(own)[place] for own, (_, place) in zip(names, codes, strict=True)]
    theirs, own = np.stack([group, classes[0][cell]]), np.stack([now.keys[0], classes[1]])
    return _side_by_side(theirs, before.amount[cell], own, now.amount, window.size)


def _placed(of: Distribution, reference: Groups, window: Groups, like: Ints) -> _Placed:
    before, now = reference.histogram(of.name), window.histogram(of.name)
    place, shared = search((before.runs.group, before.bins), (now.runs.spread(like), now.bins))
    rows = of.rows(reference)
    one_row = np.where(before.runs.lengths < rows, before.whole / rows, np.inf)
    return _Placed(before, now, like, place, shared, before.counts > before.runs.spread(one_row))


def _by_decile(placed: _Placed) -> Counts:
    """A bin ends at each of the reference's deciles. A repeated value that is two of them has a bin to
    itself, or all that is below it would pass for it."""
    before, now, like, place, shared, repeated = placed
    whole = before.runs.spread(picked(before.through, before.runs.edges[1:] - 1))
    passed = np.minimum(_BINS * before.through // whole, _BINS - 1)
    deciles = passed - np.roll(passed, 1) * (before.runs.places > 0)
    cuts = np.minimum(deciles, 1 + repeated)
    through = before.runs.running(cuts)
    of_value, below_value = (through - (cuts > 0)).astype(np.int64), (through - cuts).astype(np.int64)
    # Beyond a group's values, a place is that of the next group's first.
    beyond = place == now.runs.spread(before.runs.edges[like + 1])
    top = now.runs.spread(before.runs.sum(cuts).astype(np.int64)[like])
    own = np.where(shared, picked(of_value, place), np.where(beyond, top, picked(below_value, place)))
    sides = [
        np.bincount(each.runs.group * _BINS + bins, each.counts, each.runs.size * _BINS).reshape(-1, _BINS)
        for each, bins in ((before, of_value), (now, own))
    ]
    reference, window = sides[0][like].astype(float), sides[1].astype(float)
    held = (reference > 0) | (window > 0)
    return Counts(Runs(held.nonzero()[0], len(like)), reference[held], window[held])


def psi(both: Counts) -> Floats:
    before, now = _shares(both, added=0.5)
    return both.runs.sum((now - before) * np.log(now / before))


def js(both: Counts) -> Floats:
    shares = _shares(both)
    middle = (shares[0] + shares[1]) / 2
    terms = [np.where(share > 0, share * np.log2(share / middle), 0) for share in shares]
    return np.sqrt(unit(both.runs.sum(terms[0] + terms[1]) / 2))


def _shares(both: Counts, added: float = 0.0) -> list[Floats]:
    runs = both.runs
    return [(side + added) / runs.spread(runs.sum(side) + added * runs.lengths) for side in both[1:]]


def _ks(placed: _Placed) -> Floats:
    """The window is furthest ahead at one of its own values, and furthest behind just before one."""
    before, now, like, place, shared, _ = placed
    first = now.runs.spread(before.runs.edges[like])
    shares, own = (each.through / each.runs.spread(each.whole) for each in (before, now))
    below = picked(shares, place - 1) * (place > first)
    through = np.where(shared, picked(shares, place), below)
    gaps = np.maximum(own - through, below - np.roll(own, 1) * (now.runs.places > 0))
    return now.runs.reduce(np.maximum, gaps)


def chance_psi(bins: Ints, rows: Floats, reference_rows: Floats, tail: Floats | float) -> Floats:
    """The PSI that two samples of one distribution exceed with this probability: a scaled chi-squared."""
    from scipy.special import chdtri

    found: Floats = chdtri(np.maximum(bins - 1, 1), tail) * (1 / rows + 1 / reference_rows)
    return found
