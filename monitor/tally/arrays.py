"""Sorting and grouping by several integer keys at once. `keys` has one row a key, most significant first."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

_ROOM = 2**62
_FEW = 400  # columns, below which the number of calls to NumPy costs more than their work
_FEW_RUNS = 16  # already in order, below which merging them beats sorting afresh


def pack(keys: Ints | Sequence[Ints]) -> tuple[Ints, int]:
    """One code for each column, in the order of its keys, and a number that all codes are below."""
    code, span = np.zeros(len(keys[0]), np.int64), 1
    if not len(code):
        return code, span
    for key in keys:
        low, high = int(key.min()), int(key.max())
        if low == high:
            continue
        if span * (high - low + 1) >= _ROOM:
            key, low, high = _rank(key), 0, len(key) - 1
        if span * (high - low + 1) >= _ROOM:
            code, span = _rank(code), len(code)
        code *= high - low + 1
        code += key - low
        span *= high - low + 1
    return code, span


def _rank(key: Ints) -> Ints:
    return np.unique(key, return_inverse=True)[1]


def _sort(code: Ints, span: int) -> tuple[Ints, Ints]:
    """NumPy's default sorts use AVX-512, and take two or three times as long as Polars' on an AMD Zen 4."""
    shift = len(code).bit_length()
    if np.count_nonzero(code[1:] < code[:-1]) < _FEW_RUNS:
        order = code.argsort(kind="stable")
    elif span << shift >= _ROOM:
        order = pl.Series(code).arg_sort().to_numpy().astype(np.int64)
    else:  # sorting codes with their index in the low bits is twice as fast as that
        tagged = pl.Series((code << shift) | np.arange(len(code))).sort(multithreaded=False).to_numpy()
        return tagged & ((1 << shift) - 1), tagged >> shift
    return order, code[order]


def starts(code: Ints | Floats) -> Ints:
    """Where each run of equal codes begins."""
    first = np.ones(len(code), bool)
    np.not_equal(code[1:], code[:-1], out=first[1:])
    return first.nonzero()[0]


def runs(keys: Ints | Sequence[Ints]) -> tuple[Ints, Ints]:
    """The order that sorts the columns, and where in it each run of equal keys begins."""
    order, code = _sort(*pack(keys))
    return order, starts(code)


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct columns in order, and each column's index among them."""
    code, span = pack(keys)
    if span <= len(code):
        example = np.full(span, -1)
        example[code] = np.arange(len(code))
        return keys.take(example[example >= 0], axis=1), np.cumsum(example >= 0)[code] - 1
    order, code = _sort(code, span)
    first = starts(code)
    index = np.empty(len(order), np.int64)
    index[order] = np.repeat(np.arange(len(first)), np.diff(first, append=len(order)))
    return keys.take(order[first], axis=1), index


def collapse(keys: Ints, n: Ints) -> tuple[Ints, Ints]:
    """The distinct columns in order with their counts added up, leaving out those that come to zero."""
    if not keys.shape[1]:
        return keys, n
    if keys.shape[1] <= _FEW:
        order = np.lexsort(keys[::-1])
        keys = keys.take(order, axis=1)
        first = np.ones(len(order), bool)
        (keys[:, 1:] != keys[:, :-1]).any(axis=0, out=first[1:])
        [example] = first.nonzero()
        return _nonzero(keys, example, np.add.reduceat(n.take(order, axis=1), example, axis=1))
    code, span = pack(keys)
    if span <= len(code):
        example = np.zeros(span, np.int64)
        example[code] = np.arange(len(code))
        sums = np.zeros((len(n), span), np.int64)
        for limb, added in zip(sums, n, strict=True):
            np.add.at(limb, code, added)
    else:
        order, code = _sort(code, span)
        run = starts(code)
        example, sums = order[run], np.add.reduceat(n.take(order, axis=1), run, axis=1)
    return _nonzero(keys, example, sums)


def _nonzero(keys: Ints, example: Ints, sums: Ints) -> tuple[Ints, Ints]:
    [kept] = (sums[0] if len(sums) == 1 else np.bitwise_or.reduce(sums)).nonzero()
    return keys.take(example[kept], axis=1), sums.take(kept, axis=1)


def spread(low: Ints, high: Ints) -> tuple[Ints, Ints]:
    """Every (i, j) with low[i] <= j < high[i].

    >>> [each.tolist() for each in spread(np.array([0, 5, 7]), np.array([2, 5, 8]))]
    [[0, 0, 2], [0, 1, 7]]
    """
    lengths = high - low
    owner = np.repeat(np.arange(len(low)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths - low)[owner]
