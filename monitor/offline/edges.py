"""Edges for features that have none, from all of their numbers, in whatever order and parts they come."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.engine.events import Events
from monitor.offline.options import Chosen
from monitor.offline.parts import Parts
from monitor.stores import references
from monitor.tally import Floats, Ints, floats
from monitor.tally.arrays import starts

_BINS = 10
_MOST_CELLS = 2**13


class Sketch(NamedTuple):
    """Numbers, counted with as many of their bits as leaves few cells."""

    shift: int
    keys: Ints
    counts: Ints

    @property
    def values(self) -> Floats:
        """The lowest in each cell."""
        return floats.from_bins(self.keys << self.shift, floats.EXACT)


def sketch(numbers: pl.Series) -> Sketch:
    first = starts(rising := numbers.drop_nulls().sort().to_numpy())
    return _thinned(
        Sketch(0, floats.to_bins(rising[first], floats.EXACT), np.diff(first, append=len(rising)))
    )


def together(one: Sketch, other: Sketch) -> Sketch:
    shift = max(one.shift, other.shift)
    keys = np.concatenate([each.keys >> (shift - each.shift) for each in (one, other)])
    order = keys.argsort(kind="stable")
    return _thinned(Sketch(shift, keys[order], np.append(one.counts, other.counts)[order]))


def edges(of: Sketch) -> tuple[float, ...]:
    """Round numbers near the deciles. A value that fills a bin alone leaves the other bins to the rest.

    >>> edges(sketch(pl.Series(np.arange(1000) / 25_000 + 42.34)))[:4]
    (42.344, 42.348, 42.352, 42.356)
    >>> edges(sketch(pl.Series([0.0] * 9000 + [1.0] * 50 + [3.0])))
    (0.0, 1.0, 3.0)
    """
    values, counts = of.values, of.counts.astype(float)
    if len(values) <= _BINS:
        return tuple(values.tolist())
    for _ in range(100):
        counts = np.minimum(counts, counts.sum() / _BINS)
    below = (counts.cumsum() - counts / 2) / counts.sum()
    near = np.arange(1, _BINS)[:, None] / _BINS + np.array([-0.15, 0.15]) / _BINS
    first, last = below.searchsorted(near).clip(1, len(values) - 1).T
    return tuple(sorted(set(map(_roundest, values[first - 1].tolist(), values[last].tolist()))))


def chosen(model: Chosen, parts: Parts) -> Chosen:
    """The model with edges for each feature that has none, unless its saved reference holds it."""
    settings, settled = model.settings, references.features(model.settings)
    columns = {
        each.field: each.numbers
        for each in settings.features
        if each.numbers and not (each.edges or each.field in settled)
    }
    if not columns:
        return model

    def sketches(part: Events) -> list[Sketch]:
        return [sketch(part.predictions[name]) for name in columns.values()]

    found = dict(zip(columns, parts.reduce(sketches, lambda a, b: list(map(together, a, b))), strict=True))
    features = (
        each.with_edges(edges(found[each.field])) if each.field in found else each
        for each in settings.features
    )
    return model._replace(settings=settings.model_copy(update={"features": tuple(features)}))


def _thinned(of: Sketch) -> Sketch:
    """The least shift that leaves few cells depends only on the set of numbers."""
    if not len(of.keys):
        return of
    # Two neighbours stay apart until the shift passes the highest bit in which they differ.
    differing = (of.keys[1:] ^ of.keys[:-1]).view(np.uint64)
    shift = bisect_left(
        range(64), True, key=lambda bits: bool(np.count_nonzero(differing >> bits) < _MOST_CELLS)
    )
    first = starts(keys := of.keys >> shift)
    return Sketch(of.shift + shift, keys[first], np.add.reduceat(of.counts, first))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    near = (float(f"{each:.{digits}e}") for digits in range(17) for each in (low / 2 + high / 2, high))
    return next(each for each in near if low < each <= high)
