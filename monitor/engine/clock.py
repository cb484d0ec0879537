"""A model's clock: the earliest time among its partitions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

from monitor.base.settings import HOUR

RECENT = 101  # events whose median stamp dates a backlog
LEAD = HOUR  # how long before its stamp an event may come. One that comes sooner is from the future.


class End(NamedTuple):
    """A partition's end offset, and the time that a reader is at once it gets there."""

    offset: int
    time: int | None


@dataclass
class Progress:
    """How far a model has read one partition.

    >>> progress = Progress(offset=0)
    >>> progress.aim(End(offset=2, time=500))
    >>> progress.move(1, [10]); progress.time is None
    True
    >>> progress.move(2, [20]); progress.time
    500
    """

    offset: int  # of the next record
    time: int | None = None  # None holds the clock
    recent: list[int] = field(default_factory=list)
    # The oldest end not yet reached, and the newest. A reader that is always a little behind the newest
    # still passes the oldest, so its time keeps moving.
    ends: list[End] = field(default_factory=list)

    def aim(self, end: End) -> None:
        self.ends[1:] = [end]
        self._arrive()

    def move(self, offset: int, stamps: Sequence[int] = ()) -> None:
        """Everything before `offset` is read, and `stamps` are the new events' own, in order."""
        self.offset = offset
        if stamps:
            self.recent = [*self.recent, *stamps[-RECENT:]][-RECENT:]
            if len(self.recent) == RECENT:
                self._reach(median_low(self.recent) - LEAD)
        self._arrive()

    def _arrive(self) -> None:
        for end in self.ends:
            if end.offset <= self.offset and end.time is not None:
                self._reach(end.time)
        self.ends = [end for end in self.ends if end.offset > self.offset]

    def _reach(self, time: int) -> None:
        self.time = time if self.time is None else max(self.time, time)


def earliest(times: Iterable[int | None]) -> int | None:
    """The clock that partitions at these times allow, or None while one of them holds it."""
    known = []
    for time in times:
        if time is None:
            return None
        known.append(time)
    return min(known, default=None)


def ahead(time: int | None, slowest: int | None) -> bool:
    """Whether a partition can wait for the others. What is read early only has to be stored for longer."""
    return time is not None and (slowest is None or time > slowest + HOUR)
