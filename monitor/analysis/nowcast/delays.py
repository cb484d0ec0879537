"""How long labels take, and so what share of a cohort's should have come by now."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.base.settings import HOUR, SECOND
from monitor.engine.cohorts import DELAY_BITS, HOURS
from monitor.tally import Floats, Groups, Ints, Runs, floats
from monitor.tally.arrays import in_order, picked

_POOLED = 2.0  # imagined labels that pull a class towards all classes, and an hour towards all hours
_ROUGH = 0.03  # the relative error that is left however many labels have settled


class Come(NamedTuple):
    """The share of the labels that have come, by class and cohort."""

    share: Floats
    leap: Floats  # how much of that a loader that ran a little earlier or later would change


class Delays:
    """For each segment of the training data and each class."""

    def __init__(self, tally: Groups, classes: Sequence[str]) -> None:
        delays, rhythm, size = tally.histogram("delays"), tally.histogram("rhythm"), len(classes)
        self._classes, place = np.arange(size)[:, None], tally.places(classes)
        self._runs = Runs(delays.runs.group * size + place[delays.classes[0]], tally.size * size)
        self._seconds = delays.values * (1 + 2.0 ** -(DELAY_BITS + 1))  # the middle of each bin
        self._running = [self._runs.running(each) for each in (delays.counts, delays.counts * self._seconds)]
        self._labels = self._runs.sum(delays.counts).reshape(-1, size).T

        own = (rhythm.runs.group * size + place[rhythm.classes[0]]) * len(HOURS)
        self._hours = Runs(own + tally.places(HOURS)[rhythm.classes[1]], self._runs.size * len(HOURS))
        self._rhythm, self._by_hour = rhythm, self._hours.running(rhythm.counts)
        self._widths = np.maximum(1, floats.from_bins(rhythm.bins + 1, DELAY_BITS) - rhythm.values)

    def come(self, segment: Ints, starts: Ints, ends: Ints, now: int) -> Come:
        """For cohorts that are spread evenly from their starts to their ends."""
        shifts = np.array([-1, 0, 1])[:, None, None]
        earlier, share, later = self._between(segment, starts, ends, now + shifts * HOUR)
        if not len(self._by_hour):
            return Come(share, np.zeros_like(share))
        hour = (segment * len(self._classes) + self._classes) * len(HOURS) + starts // HOUR % len(HOURS)
        age, settled = (now - starts // HOUR * HOUR) / HOUR, self._hours.sum(self._rhythm.counts)[hour]
        before, by_now, after = self._of_hour(hour, age + shifts)
        old = age >= 2  # the rhythm is kept in whole hours, which is too coarse for the youngest cohorts
        return Come(
            np.where(old, (by_now + _POOLED * share) / (settled + _POOLED), share),
            old * (after - before - settled * (later - earlier)) / (settled + _POOLED),
        )

    def doubt(self, segment: Ints, share: Floats, leap: Floats) -> Floats:
        """The variance of each class's log-odds of having come, given `come` for a whole window."""
        spread = np.maximum(share * (1 - share), 1e-9)
        variance = 1 / (spread * (self._labels[:, segment] + _POOLED)) + (np.maximum(leap, 0) / spread) ** 2
        return np.minimum(variance + _ROUGH**2, 4)

    def _between(self, segment: Ints, starts: Ints, ends: Ints, now: Ints) -> Floats:
        """The mean of the delays' distribution function over each cohort's ages."""
        oldest, length = (now - starts) / SECOND, np.maximum((ends - starts) / SECOND, 1e-3)
        ages, own = np.stack([oldest, oldest - length]), segment * len(self._classes) + self._classes
        last = self._runs.search(self._seconds, own, ages, "left") - 1
        below, moment = (picked(each, last) * (last >= self._runs.edges[own]) for each in self._running)
        integral, labels = ages * below - moment, self._labels[:, segment]
        counts = (integral[0] - integral[1]) / length
        pooled = in_order(counts, axis=1)[:, None] / in_order(labels)
        mean: Floats = ((counts + _POOLED * pooled) / (labels + _POOLED)).clip(0, 1)
        return mean

    def _of_hour(self, hour: Ints, age: Floats) -> Floats:
        """The labels that had come by this age, those of a bin being spread evenly over it."""
        last = self._hours.search(self._rhythm.values, hour, age, "right") - 1
        to_come = np.maximum(0, 1 - (age - self._rhythm.values[last]) / self._widths[last])
        counts: Floats = (self._by_hour[last] - self._rhythm.counts[last] * to_come) * (
            last >= self._hours.edges[hour]
        )
        return counts
