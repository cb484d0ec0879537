"""Metrics that rank scores, from the scores of the positive rows and of the negative ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.tally import Bools, Floats, Groups, Ints, Runs, floats
from monitor.tally.arrays import distinct, find
from monitor.tasks import stats
from monitor.tasks.stats import Estimates

_CELLS_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Curves:
    """For each curve, the weight of each kind of row at each score, highest score first."""

    runs: Runs
    bins: Ints
    bits: int
    positive: Floats
    negative: Floats
    # For each curve: squared weight for each unit of weight, which is 1 without weights.
    positive_spread: Floats
    negative_spread: Floats
    doubt: Floats | float = 0.0  # where the positives are estimated, the relative variance of their weight

    @property
    def scores(self) -> Floats:
        return floats.from_bins(self.bins, self.bits)

    @cached_property
    def hits(self) -> Floats:
        """The positives at each score or above."""
        return self.runs.running(self.positive)

    @cached_property
    def misses(self) -> Floats:
        return self.runs.running(self.negative)

    @cached_property
    def positives(self) -> Floats:
        return self.runs.sum(self.positive)

    @cached_property
    def negatives(self) -> Floats:
        return self.runs.sum(self.negative)

    @property
    def fewer(self) -> Floats:
        """The effective rows of the rarer kind."""
        return np.minimum(self.positives / self.positive_spread, self.negatives / self.negative_spread)


class Areas(NamedTuple):
    """The areas under curves, with what an average over classes needs for its own interval."""

    estimates: Estimates
    variance: Floats
    bias: Floats

    def unless(self, where: Bools, reason: str) -> "Areas":
        return self._replace(estimates=self.estimates.unless(where, reason))


class Influence(NamedTuple):
    """The areas under curves, and how far a unit of weight at each score would move its own."""

    value: Floats
    of_positive: Floats
    of_negative: Floats

    def variance(self, of: Curves) -> Floats:
        positive, negative = of.positive * self.of_positive**2, of.negative * self.of_negative**2
        return of.positive_spread * of.runs.sum(positive) + of.negative_spread * of.runs.sum(negative)


def by_score(size: int, *parts: tuple[Ints, Ints, Floats]) -> tuple[Runs, Ints, list[Floats]]:
    """Cells of curve, bin and weight on common steps: those, their bins, and each part's weight at each."""
    curve, bins, _ = (np.concatenate(each) for each in zip(*parts, strict=True))
    steps, step = distinct(np.stack([curve, -bins]))
    own = np.split(step, np.cumsum([len(weight) for *_, weight in parts[:-1]]))
    weights = [
        np.bincount(at, part[2], steps.shape[1]).astype(float) for at, part in zip(own, parts, strict=True)
    ]
    return Runs(steps[0], size), -steps[1], weights


def against_the_rest(tally: Groups, keys: Ints, whole: Floats, all_squares: Floats) -> Curves:
    """A curve for each group and class of `keys`, from "scores" and "scored_labels" that weigh `whole`."""
    given, size = tally.histogram("scores").spanning(keys), keys.shape[1]
    curve = find(keys, np.stack([given.runs.group, given.classes[0]]))
    weight, squares = tally.table("scored_labels").at(keys)
    rest, rest_squares = whole[keys[0]] - weight, all_squares[keys[0]] - squares

    def side(name: str, of_all: Floats) -> tuple[Ints, Ints, Floats]:
        """The scores above zero, and a zero for the other rows: those that gave the class no score."""
        own = (curve >= 0) & (given.classes[1] == tally.code(name))
        left = of_all - Runs(curve[own], size).sum(given.counts[own])
        [padded] = (left > 1e-12 * of_all).nonzero()
        cells = (curve, given.bins, given.counts), (padded, 0 * padded, left[padded])
        found_curve, bins, counts = (np.append(each[own], zeros) for each, zeros in zip(*cells, strict=True))
        return found_curve, bins, counts

    runs, bins, (positive, negative) = by_score(size, side("positive", weight), side("negative", rest))
    spreads = spread(weight, squares), spread(rest, rest_squares)
    return Curves(runs, bins, given.bits or floats.EXACT, positive, negative, *spreads)


def blocks(tally: Groups, keys: Ints) -> list[Ints]:
    """The keys, a few curves at a time. A thousand classes with exact scores would take gigabytes at once."""
    wanted = min(len(tally.histogram("scores").bins) // _CELLS_AT_ONCE, keys.shape[1])
    return np.array_split(keys, max(wanted, 1), axis=1)


def joined(parts: Sequence[Areas]) -> Areas:
    estimates, variance, bias = zip(*parts, strict=True)
    return Areas(stats.joined(estimates), np.concatenate(variance), np.concatenate(bias))


def spread(weight: Floats, squares: Floats) -> Floats:
    return np.where((weight > 0) & (squares > 0), squares / weight, 1.0)


def roc_auc(curves: Curves) -> Areas:
    """The area under the ROC curve, and DeLong's variance of it."""
    area = of_roc_auc(curves)
    found = cautious(area.value, area.variance(curves), curves.fewer)
    return found.unless(curves.negatives == 0, "no negative labels").unless(
        curves.positives == 0, "no positive labels"
    )


def of_roc_auc(curves: Curves) -> Influence:
    runs = curves.runs
    positives, negatives = runs.spread(curves.positives), runs.spread(curves.negatives)
    beaten = 1 - (curves.misses - curves.negative / 2) / negatives
    beating = (curves.hits - curves.positive / 2) / positives
    area = stats.unit(runs.sum(curves.positive * beaten) / curves.positives)
    own = runs.spread(area)
    return Influence(area, (beaten - own) / positives, (beating - own) / negatives)


def roc_auc_error(curves: Curves) -> Floats:
    """The most that the area can be off: pairs that share a bin count a half, and could be 0 or 1."""
    return curves.runs.sum(curves.positive * curves.negative) / (curves.positives * curves.negatives) / 2


def average_precision(curves: Curves) -> Areas:
    """The average precision, and its variance by the delta method."""
    runs, positive, area = curves.runs, curves.positive, of_average_precision(curves)
    variance = area.variance(curves)
    if np.any(curves.doubt):
        variance += curves.doubt * runs.sum(positive * area.of_positive) ** 2
    # Each positive counts itself in its own precision, which flatters a small sample.
    rows = curves.positives / curves.positive_spread
    bias = runs.sum(positive * curves.misses / (curves.hits + curves.misses) ** 2) / rows
    # The few highest scores decide much of it, so its spread shows slowly. Fitted in simulation.
    return cautious(area.value, variance * (1 + 8 / (rows + 8)), rows, bias).unless(
        curves.positives == 0, "no positive labels"
    )


def of_average_precision(curves: Curves) -> Influence:
    runs, positive, hits, misses = curves.runs, curves.positive, curves.hits, curves.misses
    precision, positives = hits / (hits + misses), runs.spread(curves.positives)
    value = np.minimum(1.0, runs.sum(positive * precision) / curves.positives)
    # One more row at a score moves the precision at that score and at every lower one.
    pull = positive / (hits + misses) ** 2
    of_positive = precision - runs.spread(value) + runs.remaining(pull * misses)
    return Influence(value, of_positive / positives, -runs.remaining(pull * hits) / positives)


def cautious(value: Floats, variance: Floats, rows: Floats, bias: Floats | float = 0.0) -> Areas:
    # A handful of rows shows too little of its own spread, and a single one shows none. One imagined row
    # with the widest spread that the value allows makes up for it, and fades as rows come.
    variance = variance + value * (1 - value) / np.maximum(rows, 1) ** 2
    return Areas(stats.fraction(value, variance, rows, bias), variance, bias + np.zeros(len(value)))


def macro(areas: Areas, classes: Runs, rows: Floats, empty: str, crowding: Floats | float = 1.0) -> Estimates:
    """The mean over the classes that have a value. `crowding` scales the variance of unrelated classes."""
    known = ~np.isnan(areas.estimates.value)
    own = Runs(classes.group[known], classes.size)
    value, variance, bias = (
        own.sum(each[known]) / own.lengths for each in (areas.estimates.value, *areas[1:])
    )
    return stats.fraction(value, crowding * variance / own.lengths, rows, bias).unless(
        own.lengths == 0, empty
    )
