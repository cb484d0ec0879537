"""Sums and searches within groups of cells, for all the groups at once.

A group's result has the same bits whichever groups stand beside it. So no running sum of fractions crosses
from one group into the next, and none is padded to a length that a neighbour sets.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.tally.arrays import Bools, Floats, Ints, starts

_Number = TypeVar("_Number", bound=np.generic)


@dataclass(frozen=True, eq=False)
class Runs:
    """Cells in the order of their groups. Values have a cell on their last axis.

    >>> runs, values = Runs(np.array([0, 0, 2, 2, 2]), size=3), np.array([1, 2, 3, 4, 0.5])
    >>> runs.sum(values).tolist(), runs.running(values).tolist(), runs.remaining(values).tolist()
    ([3.0, 0.0, 7.5], [1.0, 3.0, 3.0, 7.0, 7.5], [3.0, 2.0, 7.5, 4.5, 0.5])
    """

    group: Ints
    size: int  # some groups may have no cell

    @cached_property
    def edges(self) -> Ints:
        """Where each group begins, and where the last one ends."""
        return self.group.searchsorted(np.arange(self.size + 1))

    @cached_property
    def lengths(self) -> Ints:
        return self.edges[1:] - self.edges[:-1]

    @cached_property
    def places(self) -> Ints:
        """Each cell's place in its group, from 0."""
        return np.arange(len(self.group)) - self.spread(self.edges[:-1])

    def spread(self, by_group: NDArray[_Number]) -> NDArray[_Number]:
        """For each cell, its group's value."""
        return by_group.repeat(self.lengths, axis=-1)

    def sum(self, values: Floats | Bools | Ints) -> Floats:
        return self.reduce(np.add, values.astype(float, copy=False))

    def reduce(self, how: np.ufunc, values: NDArray[Any], empty: float = 0) -> NDArray[Any]:
        filled, first = self._filled
        if len(filled) == self.size and len(self.group):
            return how.reduceat(values, first, axis=-1)
        found = np.full((*values.shape[:-1], self.size), empty, values.dtype)
        if len(filled):
            found[..., filled] = how.reduceat(values, first, axis=-1)
        return found

    def first_greatest(self, values: Floats) -> Ints:
        """The cell with the greatest value, or -1 for an empty group."""
        [best] = (values == self.spread(self.reduce(np.maximum, values))).nonzero()
        best, found = best[starts(self.group[best])], np.full(self.size, -1)
        found[self.group[best]] = best
        return found

    def running(self, values: Floats) -> Floats:
        """The sum of a cell and those before it in its group."""
        through: Floats = values.cumsum(axis=-1)
        if self.size == 1 or not len(self.group):
            return through
        if (values == np.rint(values)).all() and np.abs(through).max() < 2**52:  # then no bit is lost
            filled, first = self._filled
            before: Floats = (through - values)[..., first].repeat(self.lengths[filled], axis=-1)
            return through - before
        return self._accumulated(np.add, values, self._slots)

    def remaining(self, values: Floats, how: np.ufunc = np.add) -> Floats:
        """The sum, or the greatest, of a cell and those after it in its group."""
        if self.size == 1:
            return how.accumulate(values[..., ::-1], axis=-1)[..., ::-1]
        return self._accumulated(how, values, self._mirrored)

    def search(self, rising: Floats, group: Ints, wanted: Floats, side: Literal["left", "right"]) -> Ints:
        """`searchsorted` within each wanted value's group. Complex numbers sort by their real part first."""
        return _paired(self.group, rising).searchsorted(_paired(group, wanted), side)

    @cached_property
    def _filled(self) -> tuple[Ints, Ints]:
        [filled] = self.lengths.nonzero()
        return filled, self.edges[filled]

    # To accumulate, groups of like length are laid side by side, as the rows of a matrix.

    @cached_property
    def _matrices(self) -> tuple[Ints, list[tuple[int, int]]]:
        """Where each group's row begins, and the matrices' shapes."""
        powers = np.frexp(np.maximum(self.lengths - 1, 0))[1].astype(np.int8)
        order, widths = powers.argsort(kind="stable"), 1 << powers.astype(np.int64)
        begins = np.empty(self.size, np.int64)
        begins[order] = widths[order].cumsum() - widths[order]
        return begins, [(rows, 1 << power) for power, rows in enumerate(np.bincount(powers).tolist()) if rows]

    @cached_property
    def _slots(self) -> Ints:
        return self.spread(self._matrices[0]) + self.places

    @cached_property
    def _mirrored(self) -> Ints:
        last: Ints = self._matrices[0] + self.lengths - 1
        return self.spread(last) - self.places

    def _accumulated(self, how: np.ufunc, values: Floats, slots: Ints) -> Floats:
        laid = np.zeros((*values.shape[:-1], sum(rows * width for rows, width in self._matrices[1])))
        laid[..., slots] = values
        for matrix in self._views(laid):
            how.accumulate(matrix, axis=-1, out=matrix)
        return laid.take(slots, axis=-1)

    def _views(self, laid: Floats) -> Iterator[Floats]:
        start = 0
        for rows, width in self._matrices[1]:
            yield laid[..., start : (start := start + rows * width)].reshape(*laid.shape[:-1], rows, width)


def _paired(group: Ints, values: Floats) -> NDArray[np.complex128]:
    paired = np.empty(np.broadcast(group, values).shape, complex)
    paired.real, paired.imag = group, values
    return paired
