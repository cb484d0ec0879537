"""What settled data teach: how long labels take, and how scores map to outcomes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.analysis.nowcast.calibration import Calibration, calibrate
from monitor.analysis.nowcast.delays import Delays
from monitor.engine import cohorts
from monitor.tally import Bools, Floats, Histogram, Ints, Tally
from monitor.tasks.classifier import Classifier
from monitor.tasks.curves import Scored

_GROUPS = 24  # of scores, at most
_STRATA = 120  # about this many at most, where there are many classes
_LABELS_A_GROUP = 20


class Grid(NamedTuple):
    """Lays a series out by stratum: a predicted class, then a group of scores. Group 0 is for no score."""

    classes: tuple[str, ...]
    edges: Ints  # the least code of each further group

    @property
    def groups(self) -> int:
        return len(self.edges) + 1

    @property
    def size(self) -> int:
        return len(self.classes) * self.groups

    def group(self, codes: Ints) -> Ints:
        return self.edges.searchsorted(codes, "right")

    def cells(self, tally: Tally, name: str) -> tuple[Ints, Ints, Floats]:
        """Each cell's cohort, its place among all the classes that it has and the groups, and its amount."""
        if (series := tally.series.get(name)) is None:
            return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0)
        index = {each: place for place, each in enumerate(self.classes)}
        lookup = np.array([index.get(word, -1) for word in tally.words])
        classes = np.ravel_multi_index(tuple(lookup[series.text_keys]), [len(index)] * series.texts)
        numbers, codes = cohorts.numbers_and_codes(series.keys[-1])
        return numbers, classes * self.groups + self.group(codes), series.amounts()

    def counts(self, tally: Tally) -> tuple[Floats, Floats]:
        """The predictions by stratum, and the labelled ones by class and stratum."""

        def laid_out(name: str, depth: int) -> Floats:
            return (
                np.bincount(*self.cells(tally, name)[1:], self.size * depth).astype(float).reshape(depth, -1)
            )

        return laid_out("strata" if "strata" in tally else "cohorts", 1), laid_out(
            "outcomes", len(self.classes)
        )


class Ranks(NamedTuple):
    """For each class against the rest, by groups of that class's own score."""

    edges: list[Ints]
    calibration: Calibration


class Lesson(NamedTuple):
    grid: Grid
    delays: Delays
    calibration: Calibration
    ranks: Ranks | None  # where each class has a score of its own
    spread: float


def spread_of(tally: Tally) -> float:
    """Squared weight for each unit of weight."""
    weight, squares = (sum(each("predicted_ratio").values()) for each in (tally.table, tally.squares))
    return squares / weight if weight and squares else 1.0


def learn(tally: Tally, classes: tuple[str, ...], task: Classifier, silence: str | None) -> Lesson:
    """From a tally with timed labels, whose classes are among these. `silence` is the default class."""
    spread = spread_of(tally)
    default = None if silence is None else np.array([name == silence for name in classes])
    by_class = [_by_code(tally, "outcomes", name) for name in classes]
    most = min(_GROUPS, max(2, _STRATA // len(classes)))
    grid = Grid(classes, _edges(_by_code(tally, "strata"), by_class, most, spread))
    rows, labelled = grid.counts(tally)
    # A stratum's neighbours have the same predicted class.
    shape = -1, len(classes), grid.groups
    overall = _rate(labelled.sum(axis=1), rows.sum(), 0.5, spread)[:, None]
    near = _rate(labelled.reshape(shape).sum(axis=2), rows.reshape(shape).sum(axis=2), overall, spread)
    near, predicted = (np.repeat(each, grid.groups, axis=1) for each in (near, np.eye(len(classes))))
    # A saved reference's scores do not tell the labels that came from those that took the default.
    ranked = "class_scores" in tally and "defaulted" not in tally
    return Lesson(
        grid,
        Delays(tally, classes),
        calibrate(rows, labelled, near, predicted, default, spread),
        _ranks(list(task.scored(tally, classes).values()), default, spread) if ranked else None,
        spread,
    )


def in_groups(scored: Sequence[Scored], edges: Sequence[Ints]) -> tuple[list[Ints], Floats, Floats]:
    """Each score's group, then by problem the rows and the labelled ones: of the class, and of the rest."""
    groups = [
        own.searchsorted(cohorts.codes(each.scores), "right") for each, own in zip(scored, edges, strict=True)
    ]
    size = max(map(len, edges)) + 1
    counts = np.array(
        [
            [np.bincount(own, side, size) for side in each[1:]]
            for each, own in zip(scored, groups, strict=True)
        ],
        float,
    )
    return groups, counts[:, :1], counts[:, 1:]


def _ranks(scored: Sequence[Scored], default: Bools | None, spread: float) -> Ranks:
    edges = []
    for each in scored:
        rows, *sides = (Histogram(cohorts.codes(each.scores).astype(float), side) for side in each[1:])
        edges.append(_edges(rows, sides, _GROUPS, spread))
    _, rows_by_group, labelled = in_groups(scored, edges)
    near = _rate(labelled.sum(axis=2, keepdims=True), rows_by_group.sum(axis=2, keepdims=True), 0.5, spread)
    side = None if default is None else np.stack([default, ~default], axis=1)
    return Ranks(edges, calibrate(rows_by_group, labelled, near, np.array(0.5), side, spread))


def _rate(labelled: Floats, rows: Floats, usual: Floats | float, spread: float) -> Floats:
    rate: Floats = ((labelled + spread * usual) / (rows + spread)).clip(1e-9, 1 - 1e-9)
    return rate


def _by_code(tally: Tally, name: str, first: str | None = None) -> Histogram:
    """The scored cells of a series, or those of one class. Codes may repeat, and are in no order."""
    found = [each for key, each in tally.histograms(name).items() if first in (None, key[0])]
    codes, counts = (np.concatenate([np.zeros(0), *(each[side] for each in found)]) for side in (0, 1))
    return Histogram(codes[codes > 0], counts[codes > 0])


def _edges(rows: Histogram, classes: Sequence[Histogram], most: int, spread: float) -> Ints:
    """Groups that split both the predictions and the labels evenly, so that a rare class gets its share."""
    labels = [float(each.counts.sum()) for each in classes]
    if not (whole := float(rows.counts.sum())):
        return np.ones(1, np.int64)
    beside_largest = min(sum(labels), whole - max(labels)) / spread
    groups = int(min(most, max(min(4, most), beside_largest / _LABELS_A_GROUP)))
    seen = [(each, size) for each, size in zip(classes, labels, strict=True) if size]
    codes = np.concatenate([rows.values, *(each.values for each, _ in seen)])
    shares = np.concatenate([rows.counts / whole, *(each.counts / size / len(seen) for each, size in seen)])
    order = np.argsort(codes, kind="stable")
    through = shares[order].cumsum()
    # The highest scores decide much of the average precision, so the top group is halved while labels allow.
    halves = [2**times for times in (1, 2, 3) if 2**times * groups * _LABELS_A_GROUP <= beside_largest]
    cuts = np.append(np.arange(1, groups), groups - 1 / np.array(halves)) / groups
    last = codes[order][through.searchsorted(through[-1] * cuts)]
    return np.unique(np.append(1, last[last < codes.max()] + 1)).astype(np.int64)
