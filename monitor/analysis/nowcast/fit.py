"""What is fitted to the training data: how long labels take, and how scores map to outcomes."""

from typing import NamedTuple

import numpy as np

from monitor.analysis.nowcast.calibration import Calibration, calibrate
from monitor.analysis.nowcast.delays import Delays
from monitor.analysis.segments import Segments
from monitor.engine import cohorts
from monitor.tally import Bools, Floats, Groups, Ints, Runs, floats
from monitor.tally.arrays import distinct, in_order, pack
from monitor.tasks import curves
from monitor.tasks.binary import Binary
from monitor.tasks.classifier import Classifier

_BANDS = 24  # of scores, at most
_STRATA = 120  # about this many at most, where there are many classes
_LABELS_A_BAND = 20
_HALVES = np.array([2, 4, 8])


class Bands(NamedTuple):
    """Each problem's bands of scores. Band 0 is for no score."""

    edges: Ints  # a problem and the least code of one of its further bands, joined as a cohort and a code are
    first: Ints  # where each problem's edges begin, and where the last one's end

    @property
    def counts(self) -> Ints:
        return np.diff(self.first) + 1

    def of(self, problem: Ints, codes: Ints) -> Ints:
        return self.edges.searchsorted(cohorts.joined(problem, codes), "right") - self.first[problem]


class Grid(NamedTuple):
    """The strata of all the segments: for each, a predicted class and then a band of scores."""

    classes: tuple[str, ...]  # sorted
    bands: Bands
    strata: Runs

    def cells(self, tally: Groups, name: str, fitted: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        """Each cell's group, stratum, cohort or label, and amount, given the segment a group goes by."""
        found, place = tally.histogram(name), tally.places(self.classes)
        segment, (cohort, codes) = found.runs.spread(fitted), cohorts.numbers_and_codes(found.bins)
        stratum = place[found.classes[-1]] * self.bands.counts[segment] + self.bands.of(segment, codes)
        other = place[found.classes[0]] if name == "outcomes" else cohort
        return found.runs.group, self.strata.edges[segment] + stratum, other, found.counts


class Scored(NamedTuple):
    """For each curve, at each score: the weight of all the rows, and of those labelled either way."""

    runs: Runs
    bins: Ints
    codes: Ints
    rows: Floats
    labelled: Floats


class Ranks(NamedTuple):
    """For each segment and class, against the rest, by bands of that class's own score."""

    bands: Bands
    strata: Runs
    calibration: Calibration
    usable: Bools  # by segment


class Fit(NamedTuple):
    segments: Segments
    grid: Grid
    delays: Delays | None
    calibration: Calibration
    ranks: Ranks | None  # where each class has a score of its own
    spread: Floats
    has_scores: Bools


def spread_of(tally: Groups) -> Floats:
    """Squared weight for each unit of weight."""
    table = tally.table("predicted_ratio")
    return curves.spread(table.runs.sum(table.amount), table.runs.sum(table.squares))


def fit(
    segments: Segments,
    tally: Groups,
    classes: tuple[str, ...],
    task: Classifier,
    silence: str | None,
    timed: bool,
) -> Fit:
    """From a tally whose classes are among these. `silence` is the default class.

    A `timed` fit says which labels will come, and when. Any other says what each prediction's class is.
    """
    spread, size, every = spread_of(tally), len(classes), np.arange(tally.size)
    made, outcomes = tally.histogram("strata"), tally.histogram("outcomes")
    side = np.append(0 * made.bins, 1 + tally.places(classes)[outcomes.classes[0]])
    group, codes, counts = map(
        np.append, *((each.runs.group, each.bins, each.counts) for each in (made, outcomes))
    )
    group, codes, side, counts = (each[codes > 0] for each in (group, codes, side, counts))
    has_scores = np.isin(every, group[side > 0])
    if timed or size * _BANDS > _STRATA:
        bands = _bands(group, codes, side, counts, size, min(_BANDS, max(2, _STRATA // size)), spread)
    else:
        bands = _isotonic(*_hits(tally, task, silence), tally.size)
    grid = Grid(classes, bands, _runs(size * bands.counts))
    _, stratum, _, counts = grid.cells(tally, "strata", every)
    rows = by_place(stratum, counts, len(grid.strata.group))[0]
    _, stratum, label, counts = grid.cells(tally, "outcomes", every)
    labelled = by_place(stratum, counts, len(rows), label, size)
    if not timed:
        if silence is not None:
            labelled[classes.index(silence)] += np.maximum(rows - in_order(labelled), 0)
        rows, silence = in_order(labelled), None

    neighbours = _runs(bands.counts.repeat(size))  # the strata of one predicted class
    overall = _rate(grid.strata.sum(labelled), grid.strata.sum(rows), 0.5, spread)
    near = _rate(
        neighbours.sum(labelled), neighbours.sum(rows), overall.repeat(size, axis=1), spread.repeat(size)
    )
    predicted = 1.0 * (neighbours.group % size == np.arange(size)[:, None])
    default = (
        None
        if silence is None
        else (np.array(classes, object) == silence)[:, None].repeat(tally.size, axis=1)
    )
    calibration = calibrate(
        grid.strata, rows, labelled, neighbours.spread(near), predicted, default, spread, timed
    )
    # A saved reference's scores do not tell the labels that came from those that took the default.
    ranked, ranks = tally.has("class_scores") & ~(timed & tally.has("defaulted")), None
    if ranked.any():
        ranks = _ranks(scored(tally, classes, task), default, spread.repeat(size), ranked, timed)
    delays = Delays(tally, classes) if timed else None
    return Fit(segments, grid, delays, calibration, ranks, spread, has_scores)


def by_place(place: Ints, amounts: Floats, places: int, layer: Ints | int = 0, layers: int = 1) -> Floats:
    """The amounts added up by layer and place."""
    return np.bincount(layer * places + place, amounts, layers * places).astype(float).reshape(layers, places)


def scored(tally: Groups, classes: tuple[str, ...], task: Classifier) -> Scored:
    keys = tally.each_with(classes)
    known = task.curves(tally, keys)
    sides = ((known.runs.group, known.bins, side) for side in (known.positive, known.negative))
    runs, bins, (rows, *labelled) = curves.by_score(known.runs.size, task.unranked(tally, keys), *sides)
    return Scored(
        runs, bins, cohorts.codes(floats.from_bins(bins, task.score_bits)), rows, np.array(labelled)
    )


def in_strata(of: Scored, stratum: Ints, strata: int) -> tuple[Floats, Floats]:
    """The rows, and the labelled ones: of the class, and of the rest."""
    return by_place(stratum, of.rows, strata)[0], np.vstack(
        [by_place(stratum, side, strata) for side in of.labelled]
    )


def _ranks(of: Scored, default: Bools | None, spread: Floats, usable: Bools, timed: bool) -> Ranks:
    if timed:
        problem, side = np.tile(of.runs.group, 3), np.arange(3).repeat(len(of.bins))
        bands = _bands(
            problem, np.tile(of.codes, 3), side, np.append(of.rows, of.labelled), 2, _BANDS, spread
        )
    else:
        of = of._replace(rows=in_order(of.labelled))
        bands = _isotonic(of.runs.group, of.codes, of.labelled[0], of.rows, of.runs.size)
    strata = _runs(bands.counts)
    rows, labelled = in_strata(
        of, strata.edges[of.runs.group] + bands.of(of.runs.group, of.codes), len(strata.group)
    )
    near = strata.spread(_rate(strata.sum(labelled), strata.sum(rows), 0.5, spread))
    sides = None if default is None else np.stack([default.T.ravel(), ~default.T.ravel()])
    calibration = calibrate(strata, rows, labelled, near, 0.5, sides, spread, timed)
    return Ranks(bands, strata, calibration, usable)


def _hits(tally: Groups, task: Classifier, silence: str | None) -> tuple[Ints, Ints, Floats, Floats]:
    """Cells of group and code, with the weight that is of the class that the score is for, and all of it."""
    outcomes, made = tally.histogram("outcomes"), tally.histogram("strata")

    cells = [(outcomes, outcomes.counts, outcomes.classes[0])]
    if silence is not None:
        default = np.array(tally.code(silence))
        cells += [(made, made.counts, default), (outcomes, -outcomes.counts, default)]
    positive = tally.code(task.class_names[1]) if isinstance(task, Binary) else None
    parts = [
        (
            of.runs.group,
            of.bins,
            weight * (label == (of.classes[-1] if positive is None else positive)),
            weight,
        )
        for of, weight, label in cells
    ]
    group, codes, hits, counts = map(np.concatenate, zip(*parts, strict=True))
    return group, codes, hits, counts


def _isotonic(problem: Ints, codes: Ints, hits: Floats, counts: Floats, problems: int) -> Bands:
    """The steps of an isotonic regression: neighbours are pooled until the share of hits only rises."""
    (problem, codes), cell = distinct(np.stack([problem, codes]))
    hits, counts = (by_place(cell, each, len(codes))[0] for each in (hits, counts))
    problem, codes, hits, counts = (
        each[(codes > 0) & (counts > 0)] for each in (problem, codes, hits, counts)
    )
    first = np.arange(len(codes))
    while len(first):
        share = np.add.reduceat(hits, first) / np.add.reduceat(counts, first)
        if not (falls := (np.diff(problem[first]) == 0) & (np.diff(share) <= 0)).any():
            break
        first = first[np.append(True, ~falls)]
    inner = first[1:][np.diff(problem[first]) == 0]
    return _with_edges(cohorts.joined(problem[inner], (codes[inner - 1] + codes[inner] + 1) // 2), problems)


def _runs(lengths: Ints) -> Runs:
    return Runs(np.arange(len(lengths)).repeat(lengths), len(lengths))


def _rate(labelled: Floats, rows: Floats, usual: Floats | float, spread: Floats) -> Floats:
    rate: Floats = ((labelled + spread * usual) / (rows + spread)).clip(1e-9, 1 - 1e-9)
    return rate


def _bands(
    problem: Ints, codes: Ints, side: Ints, counts: Floats, classes: int, most: int, spread: Floats
) -> Bands:
    """They split the predictions (side 0) and each class's labels evenly, so a rare class gets its share."""
    size = len(spread)
    totals = by_place(problem, counts, size, side, 1 + classes)
    whole, labels = totals[0], totals[1:]
    beside_largest = np.minimum(in_order(labels), whole - labels.max(axis=0)) / spread
    bands = (beside_largest / _LABELS_A_BAND).clip(min(4, most), most).astype(np.int64)[:, None]
    kept = np.flatnonzero((totals[side, problem] > 0) & (whole[problem] > 0))
    order = kept[pack([problem[kept], codes[kept], side[kept]])[0].argsort(kind="stable")]
    problem, codes, side, runs = problem[order], codes[order], side[order], Runs(problem[order], size)
    through = runs.running(
        counts[order] / totals[side, problem] / np.where(side, (labels > 0).sum(axis=0)[problem], 1)
    )
    # The highest scores decide much of the average precision, so the top band is halved while labels allow.
    even = np.broadcast_to(np.arange(1, most), (size, most - 1))
    cuts = np.hstack([even, bands - 1 / _HALVES]) / bands
    wanted = np.hstack([even < bands, _HALVES * bands * _LABELS_A_BAND <= beside_largest[:, None]])
    owner, cut = (wanted & (runs.lengths > 0)[:, None]).nonzero()
    end = runs.edges[owner + 1] - 1
    last = codes[runs.search(through, owner, through[end] * cuts[owner, cut], "left")]
    return _with_edges(cohorts.joined(owner, last + 1)[last < codes[end]], size)


def _with_edges(inner: Ints, size: int) -> Bands:
    edges = np.union1d(cohorts.joined(np.arange(size), 1), inner)
    return Bands(edges, edges.searchsorted(cohorts.joined(np.arange(size + 1), 0)))
