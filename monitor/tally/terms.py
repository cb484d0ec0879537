"""From rows to a tally. A task says what each row adds (its terms); `gather` adds them up by group."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.tally import floats
from monitor.tally.arrays import Floats, Ints, collapse, distinct
from monitor.tally.table import EMPTY, Kind, Series, Tally, trimmed


class Words(NamedTuple):
    """A column of text, as indexes into a vocabulary."""

    vocabulary: Sequence[str]
    codes: Ints

    def take(self, rows: Ints) -> "Words":
        return Words(self.vocabulary, self.codes[rows])


class Terms(NamedTuple):
    """What rows add to one series."""

    kind: Kind
    classes: tuple[Words, ...] = ()
    bins: Ints | None = None  # None for all in bin 0
    n: Ints | None = None  # None for one each
    rows: Ints | None = None  # the row behind each term; None for one term a row, in order


def words(column: pl.Series) -> Words:
    vocabulary = column.unique()
    if len(vocabulary) == 1:
        return Words(vocabulary.to_list(), np.zeros(len(column), np.int64))
    codes = column.cast(pl.Enum(vocabulary)).to_physical().to_numpy()
    return Words(vocabulary.to_list(), codes.astype(np.int64))


def weights(rows: pl.DataFrame, chosen: Ints | slice = slice(None)) -> Floats | None:
    return rows["weight"].to_numpy()[chosen] if "weight" in rows else None


def count(*classes: Words, weight: Floats | None = None, bins: Ints | None = None) -> Terms:
    """Each row counts once, or its weight, in the cell of its classes and bin."""
    if weight is None:
        return Terms(Kind("count"), classes, bins)
    return Terms(Kind("weight"), classes, bins, floats.limbs(np.rint(weight * floats.WEIGHT_UNIT)))


def histogram(values: Floats, bits: int, *classes: Words, weight: Floats | None = None) -> Terms:
    """Each row counts in the bin of its value."""
    terms = count(*classes, weight=weight, bins=floats.to_bins(values, bits))
    return terms._replace(kind=terms.kind._replace(bits=bits))


def total(values: Floats, *classes: Words, weight: Floats | None = None) -> Terms:
    """The exact sum of the values, each times its weight."""
    return Terms(Kind("sum"), classes, *floats.split(values if weight is None else weight * values))


def weighed(name: str, *classes: Words, weight: Floats | None) -> dict[str, Terms]:
    """A count, with the squared weights that its effective sample size needs."""
    squares = {} if weight is None else {f"{name}^2": total(weight, *classes, weight=weight)}
    return {name: count(*classes, weight=weight), **squares}


def means(among: str, weight: Floats | None, **values: Floats) -> dict[str, Terms]:
    """What `stats.mean` needs for each of these values. `among` names the rows that have them."""
    terms = {among: count()} if weight is None else {among: total(weight), f"{among}^2": total(weight**2)}
    for name, each in values.items():
        terms |= {name: total(each, weight=weight), f"{name}^2": total(each * each, weight=weight)}
    return terms


def sample(identities: pl.Series, keep: int, payloads: pl.Series | None = None) -> Terms:
    """The `keep` rows whose identities hash lowest, each with a text. Samples merge, but never subtract."""
    vocabulary, codes = words(identities)
    digests = b"".join(blake2b(word.encode(), digest_size=8).digest() for word in vocabulary)
    hashes = (np.frombuffer(digests, "<u8") >> 1).astype(np.int64)
    payload = Words([""], np.zeros_like(codes)) if payloads is None else words(payloads)
    return Terms(Kind("count", keep=keep), (payload,), hashes[codes])


def at(rows: Ints, terms: Mapping[str, Terms]) -> dict[str, Terms]:
    """Terms that were worked out for chosen or repeated rows, put back among all the rows."""
    return {
        name: each._replace(rows=rows if each.rows is None else rows[each.rows])
        for name, each in terms.items()
    }


def gather(
    terms: Mapping[str, Terms], groups: Sequence[Ints], dimensions: Sequence[Words], sign: Ints | None = None
) -> Tally:
    """The tally of the terms, keyed by the groups and a segment. A row counts once in each dimension."""
    size = len(dimensions[0].codes)
    if not size:
        return EMPTY
    texts = [*dimensions, *(column for each in terms.values() for column in each.classes)]
    vocabulary = tuple(sorted({word for column in texts for word in column.vocabulary}))
    index = {word: place for place, word in enumerate(vocabulary)}

    def coded(column: Words) -> Ints:
        return np.array([index[word] for word in column.vocabulary], np.int64)[column.codes]

    # Numbering the groups once keeps every series' keys narrow, which mostly spares it a sort.
    leading, group_of = distinct(np.vstack(groups)) if groups else (np.zeros((0, 1), np.int64), 0)
    codes = np.stack(list(map(coded, dimensions)))
    codes += group_of * len(vocabulary)
    [used], slot_of = distinct(codes.reshape(1, -1))
    slots = np.vstack([leading[:, used // len(vocabulary)], used % len(vocabulary)])
    slot_of = slot_of.reshape(len(dimensions), size)
    tallied = {}
    for name in sorted(terms):
        kind, classes, bins, n, rows = terms[name]
        slot = slot_of if rows is None else slot_of.take(rows, axis=1)
        n = np.ones((1, slot.shape[1]), np.int64) if n is None else n
        if sign is not None and (sign != 1).any():
            n = n * (sign if rows is None else sign[rows])
        keys = _stacked(slot, [*map(coded, classes), 0 if bins is None else bins])
        keys, n = collapse(keys, n if len(dimensions) == 1 else np.tile(n, len(dimensions)))
        if n.size:
            keys = np.vstack([slots.take(keys[0], axis=1), keys[1:]])
            tallied[name] = trimmed(Series(kind, 1 + len(classes), keys, n))
    return Tally(vocabulary, tallied)


def _stacked(slot: Ints, rest: Iterable[Ints | int]) -> Ints:
    return np.stack(np.broadcast_arrays(slot, *rest)).reshape(-1, slot.size) if slot.size else slot[:1]
