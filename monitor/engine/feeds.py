"""When a feed last gave an event, and how long it has been known to pause."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from monitor.base.settings import DAY, HOUR
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import pane
from monitor.tally import Ints
from monitor.tally.arrays import starts

_SLOTS_KEPT = 400  # as hours, they span two weekends
STRAY = 400 * DAY  # a stamp so long before the next, such as 0, says nothing about its feed


def patience(settings: EngineSettings) -> int:
    """The pause that a feed is allowed until it has shown its own rhythm."""
    return min(DAY, max(settings.longest.size, settings.wait))


def slots(settings: EngineSettings) -> tuple[int, int]:
    """The two scales at which pauses are seen, finest first."""
    return pane(patience(settings)), HOUR


def landmarks(stamps: Ints, slot: int) -> Ints:
    """The rows of the first and last stamp in each slot. They tell a `Feed` as much as all the stamps."""
    order = np.argsort(stamps)
    first = starts(stamps[order] // slot)
    return order[np.union1d(first, np.append(first[1:], len(order))[: len(first)] - 1)]


@dataclass(frozen=True)
class Feed:
    """Whatever order the stamps are added in, the same ones are kept."""

    earliest: int | None = None
    # At each scale, the first and last stamp of the newest slots that hold any.
    scales: Sequence[Sequence[int]] = ((), ())

    def including(self, stamps: Ints, widths: Iterable[int]) -> "Feed":
        scales = []
        for kept, width in zip(self.scales, widths, strict=True):
            marks = np.union1d(np.array(kept, np.int64), stamps)
            marks = marks[landmarks(marks, width)]
            scales.append(marks[starts(marks // width)[-_SLOTS_KEPT:][0] :].tolist())
        earliest = int(stamps.min())
        return Feed(earliest if self.earliest is None else min(earliest, self.earliest), scales)

    @property
    def newest(self) -> int | None:
        return self.scales[0][-1] if self.scales[0] else None

    @cached_property
    def longest_pause(self) -> int:
        """Between stamps in different slots of the finest scale, or hours of the other."""
        fine, hourly = self.scales
        pauses = [later - earlier for earlier, later in pairwise(fine)]
        pauses += [later - earlier for earlier, later in pairwise(hourly) if later // HOUR > earlier // HOUR]
        return max((pause for pause in pauses if pause < STRAY), default=0)

    @cached_property
    def age(self) -> int:
        """From its first stamp that is no stray, to its newest."""
        resumed = [later for earlier, later in pairwise(self.scales[1]) if later - earlier >= STRAY]
        return (self.newest or 0) - max(resumed, default=self.earliest or 0)
