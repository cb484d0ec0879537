"""The areas under two versions' curves, on the same rows.

Each area comes from its own scores, with all their bits. Only the variance of their difference needs to know
which scores go together, and for that a coarse joint histogram is enough.
"""

from collections.abc import Callable

import numpy as np

from monitor.tally import Bools, Floats, Histogram, Ints, floats
from monitor.tally.arrays import distinct, find
from monitor.tasks.curves import Curves, Influence
from monitor.tasks.pairing import Paired

_WIDTH = 13  # the bits of a bin that are not its mantissa's


def joint_bins(candidate: Floats, baseline: Floats, bits: int) -> Ints:
    own, base = (floats.to_bins(each, bits) >> bits - _kept(bits) for each in (candidate, baseline))
    return (own << _kept(bits) + _WIDTH) + base


def paired(
    area: Callable[[Curves], Influence], curves: tuple[Curves, Curves], joint: Histogram, positive: Bools
) -> Paired:
    """DeLong's method. What varies within a coarse bin is taken as unrelated, which widens it a little."""
    own, width = curves[0], _kept(curves[0].bits) + _WIDTH
    first = (joint.bins + (1 << width - 1)) >> width
    areas, bins = list(map(area, curves)), (first, joint.bins - (first << width))
    (candidate, own_rest), (baseline, base_rest) = (
        _coarsely(*each, joint.runs.group, positive) for each in zip(curves, areas, bins, strict=True)
    )
    spreads = (joint.runs.spread(each) for each in (own.positive_spread, own.negative_spread))
    squares = joint.counts * np.where(positive, *spreads)

    def variance(times: Floats | float) -> Floats:
        apart = candidate - joint.runs.spread(times + np.zeros(joint.runs.size)) * baseline
        return joint.runs.sum(squares * apart**2) + own_rest + times**2 * base_rest

    # A few rows can rank perfectly under both. This step stands in for their spread, and soon fades.
    return Paired(
        areas[0].value, areas[1].value, variance, own.fewer**-1.5, 0 * own.fewer, own.fewer, reach=1
    )


def _coarsely(of: Curves, area: Influence, bins: Ints, group: Ints, positive: Bools) -> tuple[Floats, Floats]:
    """The mean influence in each joint cell's coarse bin, and the variance that those means leave out."""
    keys, coarse = distinct(np.stack([of.runs.group, of.bins >> of.bits - _kept(of.bits)]))
    of_positive, of_negative = (
        np.nan_to_num(np.bincount(coarse, weight * each) / np.bincount(coarse, weight))
        for weight, each in ((of.positive, area.of_positive), (of.negative, area.of_negative))
    )
    rest = area._replace(
        of_positive=area.of_positive - of_positive[coarse], of_negative=area.of_negative - of_negative[coarse]
    )
    cell = find(keys, np.stack([group, bins]))
    return np.where(positive, of_positive[cell], of_negative[cell]), rest.variance(of)


def _kept(bits: int) -> int:
    """At least 32 bins to each doubling of a score, and few enough for two bins to share an integer."""
    return min(bits, max(5, bits // 2), 18)
