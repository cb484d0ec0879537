"""Metrics that rank scores, from the scores of the positive rows and of the negative ones."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor import stats
from monitor.stats import Estimate, dot, undefined
from monitor.tally import Floats, Histogram, Tally
from monitor.tally.arrays import starts


class Ranked(NamedTuple):
    """The weight of each kind of row at each score, highest score first."""

    scores: Floats
    positive: Floats
    negative: Floats
    # Squared weight for each unit of weight, which is 1 without weights.
    positive_spread: float = 1.0
    negative_spread: float = 1.0
    doubt: float = 0.0  # where the positives are estimated, the relative variance of their weight


class Scored(NamedTuple):
    """At each score, lowest first: the weight of all the rows, and of those that are labelled either way."""

    scores: Floats
    rows: Floats
    positive: Floats
    negative: Floats


class Area(NamedTuple):
    """The area under a curve, with what an average over classes needs for its own interval."""

    estimate: Estimate
    variance: float = 0.0
    bias: float = 0.0


def ranked(positive: Histogram, negative: Histogram, *spreads: float) -> Ranked:
    values = np.concatenate([positive.values, negative.values])
    order = values.argsort(kind="stable")  # which merges the two sorted runs
    values, columns = values[order], np.zeros((2, len(values)))
    columns[0, : len(positive.values)], columns[1, len(positive.values) :] = positive.counts, negative.counts
    first = starts(values)
    columns = np.add.reduceat(columns.take(order, axis=1), first, axis=1)
    return Ranked(values[first][::-1], columns[0, ::-1], columns[1, ::-1], *spreads)


def scored(rows: Histogram, positive: Histogram, negative: Histogram) -> Scored:
    """Every labelled score is among those of the rows."""
    sides = (
        np.bincount(rows.values.searchsorted(each.values), each.counts, len(rows.values)).astype(float)
        for each in (positive, negative)
    )
    return Scored(*rows, *sides)


def _padded(scores: Histogram, weight: float) -> Histogram:
    """Scores above zero, and a zero for the rest of the weight: rows that gave the class no score."""
    rest = weight - float(scores.counts.sum())
    if rest <= 1e-12 * weight:
        return scores
    return Histogram(np.concatenate([[0.0], scores.values]), np.concatenate([[rest], scores.counts]))


def against_the_rest(tally: Tally, classes: list[str], whole: float, all_squares: float) -> dict[str, Ranked]:
    """Each class's curve, from the series "scores" and "scored_labels" of rows that weigh `whole`."""
    given, labels, squares = (
        tally.histograms("scores"),
        tally.table("scored_labels"),
        tally.squares("scored_labels"),
    )
    found = {}
    for name in classes:
        weight, square = labels.get((name,), 0.0), squares.get((name,), 0.0)
        rest = whole - weight
        found[name] = ranked(
            _padded(given[name, "positive"], weight),
            _padded(given[name, "negative"], rest),
            square / weight if weight else 1.0,
            (all_squares - square) / rest if rest > 0 and all_squares > square else 1.0,
        )
    return found


def roc_auc(curve: Ranked) -> Area:
    """The area under the ROC curve, and DeLong's variance of it."""
    positives, negatives = float(curve.positive.sum()), float(curve.negative.sum())
    if not positives or not negatives:
        return Area(undefined(f"no {'negative' if positives else 'positive'} labels"))
    beaten = 1 - (np.cumsum(curve.negative) - curve.negative / 2) / negatives
    beating = (np.cumsum(curve.positive) - curve.positive / 2) / positives
    area = min(1.0, max(0.0, dot(curve.positive, beaten) / positives))
    variance = (
        curve.positive_spread * dot(curve.positive, (beaten - area) ** 2) / positives**2
        + curve.negative_spread * dot(curve.negative, (beating - area) ** 2) / negatives**2
    )
    rarer = min(positives / curve.positive_spread, negatives / curve.negative_spread)
    return cautious(area, variance, rarer)


def roc_auc_error(curve: Ranked) -> float:
    """The most that the area can be off: pairs that share a bin count a half, and could be 0 or 1."""
    return dot(curve.positive, curve.negative) / float(curve.positive.sum() * curve.negative.sum()) / 2


def average_precision(curve: Ranked) -> Area:
    """The average precision, and its variance by the delta method."""
    positives = float(curve.positive.sum())
    if not positives:
        return Area(undefined("no positive labels"))
    hits, misses = np.cumsum(curve.positive), np.cumsum(curve.negative)
    precision = hits / (hits + misses)
    value = min(1.0, dot(curve.positive, precision) / positives)
    # One more row at a score moves the precision at that score and at every lower one.
    pull = curve.positive / (hits + misses) ** 2
    of_positive = precision - value + np.cumsum((pull * misses)[::-1])[::-1]
    of_negative = np.cumsum((pull * hits)[::-1])[::-1]
    variance = (
        curve.positive_spread * dot(curve.positive, of_positive**2)
        + curve.negative_spread * dot(curve.negative, of_negative**2)
    ) / positives**2
    variance += curve.doubt * (dot(curve.positive, of_positive) / positives) ** 2
    # Each positive counts itself in its own precision, which flatters a small sample.
    bias = curve.positive_spread * dot(pull, misses) / positives
    rows = positives / curve.positive_spread
    # The few highest scores decide much of it, so its spread shows slowly. Fitted in simulation.
    return cautious(value, variance * (1 + 8 / (rows + 8)), rows, bias)


def cautious(value: float, variance: float, rows: float, bias: float = 0.0) -> Area:
    # A handful of rows shows too little of its own spread, and a single one shows none. One imagined row
    # with the widest spread that the value allows makes up for it, and fades as rows come.
    variance += value * (1 - value) / max(rows, 1) ** 2
    return Area(stats.fraction(value, variance, rows, bias), variance, bias)


def macro(per_class: Iterable[Area], rows: float, empty: str, crowding: float = 1.0) -> Estimate:
    """The mean over the classes that have a value. `crowding` scales the variance of unrelated classes."""
    known = [(each.value, variance, bias) for each, variance, bias in per_class if each.value is not None]
    if not known:
        return undefined(empty)
    value, variance, bias = np.mean(known, axis=0).tolist()
    return stats.fraction(value, crowding * variance / len(known), rows, bias)
