"""How long labels take, and so what share of a cohort's should have come by now."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.engine.cohorts import DELAY_BITS, HOURS
from monitor.settings import HOUR, SECOND
from monitor.tally import Floats, Histogram, Ints, Tally, floats

_POOLED = 2.0  # imagined labels that pull a class towards all classes, and an hour towards all hours
_ROUGH = 0.03  # the relative error that is left however many labels have settled


class Come(NamedTuple):
    """The share of the labels that have come, by class and cohort."""

    share: Floats
    leap: Floats  # how much of that a loader that ran a little earlier or later would change


class Delays:
    def __init__(self, tally: Tally, classes: Sequence[str]) -> None:
        found = tally.histograms("delays")
        own = [found[(name,)] for name in classes]
        self._seconds, counts = _on_one_grid(own)
        self.labels: Floats = counts.sum(axis=1)
        self._seconds = self._seconds * (1 + 2.0 ** -(DELAY_BITS + 1))  # the middle of each bin
        counts += _POOLED * counts.sum(axis=0) / max(counts.sum(), 1)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        self._below, self._moment = _running(shares), _running(shares * self._seconds)

        self._hours: Floats | None = None
        if "rhythm" in tally:
            found = tally.histograms("rhythm")
            starts, counts = _on_one_grid([found[name, hour] for name in classes for hour in HOURS])
            ends = np.maximum(
                starts + 1, floats.from_bins(floats.to_bins(starts, DELAY_BITS) + 1, DELAY_BITS)
            )
            self._hours = np.stack([starts, ends], axis=1).ravel()
            running = _running(counts).reshape(len(classes), len(HOURS), -1)
            self._by_hour = np.repeat(running, 2, axis=2)[..., 1:-1]

    def come(self, starts: Ints, ends: Ints, now: int) -> Come:
        """For cohorts that are spread evenly from their starts to their ends."""
        share = self._between(starts, ends, now)
        if self._hours is None:
            return Come(share, np.zeros_like(share))
        hour, age = starts // HOUR % 24, (now - starts // HOUR * HOUR) / HOUR
        # The rhythm is kept in whole hours, which is too coarse for the youngest cohorts.
        old, settled = age >= 2, self._by_hour[:, hour, -1]
        before, by_now, after = (self._of_hour(hour, age + shift) for shift in (-1, 0, 1))
        usual = self._between(starts, ends, now + HOUR) - self._between(starts, ends, now - HOUR)
        return Come(
            np.where(old, (by_now + _POOLED * share) / (settled + _POOLED), share),
            old * (after - before - settled * usual) / (settled + _POOLED),
        )

    def doubt(self, share: Floats, leap: Floats) -> Floats:
        """The variance of each class's log-odds of having come, given `come` for a whole window."""
        spread = np.maximum(share * (1 - share), 1e-9)
        variance = 1 / (spread * (self.labels + _POOLED)) + (np.maximum(leap, 0) / spread) ** 2
        doubt: Floats = np.minimum(variance + _ROUGH**2, 4)
        return doubt

    def _between(self, starts: Ints, ends: Ints, now: int) -> Floats:
        """The mean of the delays' distribution function over each cohort's ages."""
        oldest = (now - starts) / SECOND
        length = np.maximum((ends - starts) / SECOND, 1e-3)
        ages = np.stack([oldest, oldest - length])
        place = self._seconds.searchsorted(ages)
        integral = ages * self._below[:, place] - self._moment[:, place]
        mean: Floats = ((integral[:, 0] - integral[:, 1]) / length).clip(0, 1)
        return mean

    def _of_hour(self, hour: Ints, age: Floats) -> Floats:
        assert self._hours is not None
        place = np.interp(age, self._hours, np.arange(len(self._hours)))
        low = np.minimum(place.astype(np.int64), len(self._hours) - 2)
        below, above = self._by_hour[:, hour, low], self._by_hour[:, hour, low + 1]
        counts: Floats = below + (place - low) * (above - below)
        return counts


def _on_one_grid(histograms: Sequence[Histogram]) -> tuple[Floats, Floats]:
    values = np.unique(np.concatenate([each.values for each in histograms]))
    counts = np.zeros((len(histograms), len(values)))
    for row, each in zip(counts, histograms, strict=True):
        row[values.searchsorted(each.values)] = each.counts
    return values, counts


def _running(amounts: Floats) -> Floats:
    """Running sums that start from zero."""
    return np.hstack([np.zeros((len(amounts), 1)), amounts.cumsum(axis=1)])
