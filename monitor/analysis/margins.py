"""By how much some data pass a check's bound on a change, once chance is allowed for.

A *tail* is the probability with which chance may exceed what is allowed for it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog, drift
from monitor.analysis.measure import Measures
from monitor.analysis.settings import Check
from monitor.tally import Bools, Floats, Groups, Ints
from monitor.tasks import Task, stats
from monitor.tasks.metric import Metric
from monitor.tasks.stats import Estimates, undefined
from monitor.tasks.task import Distribution

Tails = Sequence[Floats | float]


class Subjects(NamedTuple):
    """What is judged: each is a group of some measures, and one of the check's classes if it has any."""

    group: Ints
    class_: Ints

    def take(self, rows: Ints | Bools) -> "Subjects":
        return Subjects(self.group[rows], self.class_[rows])


class Side(NamedTuple):
    """One side of a comparison, for each subject."""

    value: Floats
    rows: Floats
    chance: Floats  # for each tail, how far chance may have moved the value away from the other side


class Criterion(NamedTuple):
    """A check's rule, for one of its metrics."""

    check: Check
    metric: Metric
    task: Task

    @property
    def needs(self) -> list[Metric]:
        """What `measure` must give. A drift is read from the tallies."""
        return [] if self.check.rule == "drift" else [self.metric]

    def features(self, places: Ints) -> list[str]:
        """Those at these places among the check's classes, if it is a check on features."""
        classes = self.check.classes
        return [classes[each] for each in places.tolist()] if self.metric.name in catalog.OF_FEATURES else []

    def estimates(self, measures: Measures, of: Subjects) -> Estimates:
        name, classes = self.metric.name, self.check.classes
        if name not in measures.values:  # a headline's stand-in, such as the silhouette in `arrived`
            return undefined(len(of.group), "this view does not measure it")
        if name in catalog.OF_FEATURES:
            row = of.group * len(measures.features) + _places(classes, measures.features)[of.class_]
            return measures.values[name].take(row)
        codes = [_places(classes, measures.classes)[of.class_]] if classes else []
        return measures.at(self.metric, np.stack([of.group, *codes]))

    def rows(self, measures: Measures, of: Subjects) -> Floats:
        return (measures.size(self.metric) if measures.expected is None else measures.expected)[of.group]

    def later(self, now: Measures, of: Subjects, earlier: Measures, like: Ints, tails: Tails) -> Side:
        """`like` is the earlier group for each group. Only a drift rests on the earlier data."""
        if self.check.rule != "drift":
            return self._side(now, of, tails, upward=self.check.rule == "max_drop")
        psi, bins, rows, earlier_rows = self._psi(now, of, earlier, like)
        return Side(
            psi,
            self.rows(now, of),
            np.stack([drift.chance_psi(bins, rows, earlier_rows, each) for each in tails]),
        )

    def earlier(self, measures: Measures, of: Subjects, tails: Tails) -> Side:
        """A drift or a difference is a distance already, so the other side is zero."""
        if self.check.rule != "drift" and not self.check.baseline:
            return self._side(measures, of, tails, upward=self.check.rule == "max_rise")
        rows = np.full(len(of.group), np.inf) if self.check.baseline else self.rows(measures, of)
        return Side(np.zeros(len(of.group)), rows, np.zeros((len(tails), len(of.group))))

    def sides(
        self, now: Measures, of: Subjects, earlier: Measures, like: Ints, tails: Tails
    ) -> tuple[Side, Side]:
        alike = of._replace(group=like[of.group])
        return self.later(now, of, earlier, like, tails), self.earlier(earlier, alike, tails)

    def bound(self, before: Floats) -> Floats:
        return self.check.bound * (np.abs(before) if self.check.relative else np.ones_like(before))

    def excess(self, now: Floats, before: Floats) -> Floats:
        """How far the values themselves are beyond the bound."""
        return (before - now if self.check.rule == "max_drop" else now - before) - self.bound(before)

    def margins(self, now: Side, before: Side) -> Floats:
        """For each tail, the least excess that the data support (Zou and Donner's MOVER)."""
        chance: Floats = np.copysign(np.hypot(now.chance, before.chance), now.chance)
        return self.excess(now.value, before.value) - chance

    def _side(self, measures: Measures, of: Subjects, tails: Tails, upward: bool) -> Side:
        own, rows = self.estimates(measures, of), self.rows(measures, of)
        if not own.interval:  # such as a feature's unseen share, which borrows a proportion's
            own = stats.fraction(own.value, 0.0, rows)

        def chance(tail: Floats | float) -> Floats:
            z = stats.deviate(tail)
            lower, upper = own.bounds(np.abs(z))
            away: Floats = np.where((z >= 0) == upward, upper, lower) - own.value
            np.copysign(away, z, out=away)
            return away

        return Side(own.value, rows, np.stack(list(map(chance, tails))))

    def _psi(
        self, now: Measures, of: Subjects, earlier: Measures, like: Ints
    ) -> tuple[Floats, Ints, Floats, Floats]:
        """The PSI, its bins, and the size of each sample."""
        window, reference = now.tally, earlier.tally
        if self.check.features:
            own, place = np.unique(of.class_, return_inverse=True)
            both, _ = drift.compared(replace(now, features=self.features(own)), earlier)
            run, sizes = (
                of.group * len(own) + place,
                (both.runs.sum(both.window), both.runs.sum(both.reference)),
            )
            psi = np.where(sizes[0] * sizes[1] > 0, drift.psi(both), np.nan)
            return psi[run], both.runs.lengths[run], sizes[0][run], sizes[1][run]
        if not of.group.any() and not like[0]:
            window, like = window.only(0), like[:1]
        [watched] = [each for each in self.task.distributions if f"{each.name}_psi" == self.metric.name]
        both = drift.counts(watched, reference, window, like)
        known = window.has(watched.name) & reference.has(watched.name)[like]
        psi, bins = np.where(known, drift.psi(both), np.nan), both.runs.lengths
        return (
            psi[of.group],
            bins[of.group],
            self._size(watched, window)[of.group],
            self._size(watched, reference)[like[of.group]],
        )

    def _size(self, watched: Distribution, tally: Groups) -> Floats:
        found = watched.rows(tally)
        for each in self.task.distributions:
            if not each.labels and f"{each.name}^2" in tally.whole:
                found = np.where(tally.has(f"{each.name}^2"), stats.size(tally, each.name), found)
        return np.maximum(1.0, found)


def least_difference(high: Estimates, low: Estimates, z: Floats | float) -> Floats:
    """The lower confidence bound of high - low, from the two intervals (Zou and Donner's MOVER)."""
    down, up = high.value - high.bounds(z)[0], low.bounds(z)[1] - low.value
    return high.value - low.value - np.hypot(down, up)


def _places(names: Sequence[str], among: Sequence[str]) -> Ints:
    places = dict(zip(among, range(len(among)), strict=True))
    return np.array([places.get(name, -2) for name in names])
