"""Sorting and grouping by several integer keys at once. `keys` has one row a key, most significant first."""

from collections.abc import Sequence
from math import prod
from typing import Any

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


def _sketch(keys: Ints) -> tuple[Ints, int, bool]:
    """As `pack`, but keys that are too wide lose their last bits. Also, whether none did."""
    code, span = np.zeros(len(keys[0]), np.int64), 1
    if not len(code):
        return code, span, True
    ranges = list(zip(keys.min(axis=1).tolist(), keys.max(axis=1).tolist(), strict=True))
    is_exact = prod(high - low + 1 for low, high in ranges) < _ROOM
    room = _ROOM if is_exact else _ROOM >> len(code).bit_length()
    for key, (low, high) in zip(keys, ranges, strict=True):
        if low == high:
            continue
        lost = 0 if is_exact else (span * (high - low + 1) // room).bit_length()
        width = (high >> lost) - (low >> lost) + 1
        code *= width
        code += key >> lost if lost else key
        code -= low >> lost
        span *= width
        if lost:
            break
    return code, span, is_exact


def _ordered(keys: Ints, code: Ints, span: int, is_exact: bool) -> tuple[Ints, Ints]:
    """`runs`, from a sketch. Only where it fails to tell columns apart are they sorted in full."""
    order, code = _sort(code, span)
    if is_exact:
        return order, starts(code)
    first = changes(code[None])
    [tied] = (~(first & np.append(first[1:], True))).nonzero()
    own = keys.take(order[tied], axis=1)
    if (changes(own) != first[tied]).any():
        finer, code = _sort(*pack(own))
        order[tied], first[tied] = order[tied[finer]], changes(code[None])
    return order, first.nonzero()[0]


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
    code, span, is_exact = _sketch(keys)
    if is_exact and span <= len(code):
        example = np.full(span, -1)
        example[code] = np.arange(len(code))
        return keys.take(example[example >= 0], axis=1), np.cumsum(example >= 0)[code] - 1
    order, first = _ordered(keys, code, span, is_exact)
    index = np.empty(len(order), np.int64)
    if len(first) == len(order):
        index[order] = first
        return keys.take(order, axis=1), index
    index[order] = np.repeat(np.arange(len(first)), np.diff(first, append=len(order)))
    return keys.take(order[first], axis=1), index


def collapse(keys: Ints, n: Ints) -> tuple[Ints, Ints]:
    """The distinct columns in order with their counts added up, leaving out those that come to zero."""
    if not keys.shape[1]:
        return keys, n
    if keys.shape[1] <= _FEW:
        order = np.lexsort(keys[::-1])
        keys = keys.take(order, axis=1)
        [example] = changes(keys).nonzero()
        return _nonzero(keys, example, np.add.reduceat(n.take(order, axis=1), example, axis=1))
    code, span, is_exact = _sketch(keys)
    if is_exact and span <= len(code):
        example = np.zeros(span, np.int64)
        example[code] = np.arange(len(code))
        sums = np.zeros((len(n), span), np.int64)
        for limb, added in zip(sums, n, strict=True):
            np.add.at(limb, code, added)
    else:
        example, run = _ordered(keys, code, span, is_exact)
        sums = n.take(example, axis=1)
        if len(run) < len(example):
            example, sums = example[run], np.add.reduceat(sums, run, axis=1)
    return _nonzero(keys, example, sums)


def _nonzero(keys: Ints, example: Ints, sums: Ints) -> tuple[Ints, Ints]:
    any_bits = sums[0] if len(sums) == 1 else np.bitwise_or.reduce(sums)
    if any_bits.all():
        return keys.take(example, axis=1), sums
    [kept] = any_bits.nonzero()
    return keys.take(example[kept], axis=1), sums.take(kept, axis=1)


def spread(low: Ints, high: Ints) -> tuple[Ints, Ints]:
    """Every (i, j) with low[i] <= j < high[i].

    >>> [each.tolist() for each in spread(np.array([0, 5, 7]), np.array([2, 5, 8]))]
    [[0, 0, 2], [0, 1, 7]]
    """
    lengths = high - low
    owner = np.repeat(np.arange(len(low)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths - low)[owner]


def changes(keys: Ints) -> Bools:
    """Which columns differ from the one before."""
    first = np.ones(keys.shape[1], bool)
    (keys[:, 1:] != keys[:, :-1]).any(axis=0, out=first[1:])
    return first


def is_rising(keys: Ints) -> bool:
    """Whether the columns are distinct and in order.

    >>> is_rising(np.array([[0, 0, 1], [4, 5, 2]])), is_rising(np.array([[0, 0], [4, 4]]))
    (True, False)
    """
    rises = keys[-1, 1:] > keys[-1, :-1]
    for key in keys[-2::-1]:
        rises = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & rises)
    return bool(rises.all())


def search(keys: Ints | Sequence[Ints], wanted: Ints | Sequence[Ints]) -> tuple[Ints, Bools]:
    """Where each wanted column belongs among distinct columns that are in order, and whether it is there."""
    code, _ = pack([np.concatenate(both) for both in zip(keys, wanted, strict=False)])
    own, sought = code[: len(keys[0])], code[len(keys[0]) :]
    place = own.searchsorted(sought)
    return place, picked(own, place, -1) == sought


def find(keys: Ints, wanted: Ints) -> Ints:
    """Each wanted column's index, or -1.

    >>> find(np.array([[0, 0, 4], [1, 7, 7]]), np.array([[4, 4], [7, 1]])).tolist()
    [2, -1]
    """
    place, there = search(keys, wanted)
    return np.where(there, place, -1)


def picked(values: NDArray[Any], index: Ints, absent: Any = 0) -> NDArray[Any]:
    """`values[index]`, with `absent` for an index just before or after them."""
    return np.concatenate([values, np.array([absent], values.dtype)])[index]


def in_order(values: Floats | Bools, axis: int = 0) -> Floats:
    """A sum, term by term. NumPy's own pairs the terms when the later axes happen to have one entry."""
    is_short = values.shape[axis] < 8  # then it does not
    added: Floats = (
        np.add.reduce(values, axis, float)
        if is_short
        else np.add.accumulate(values, axis, float).take(-1, axis)
    )
    return added
