"""Windows, their panes, and the span that each view covers at a time."""

from typing import Literal, NamedTuple

from monitor.base.settings import SECOND, duration

View = Literal["recent", "arrived", "settled", "nowcast", "reference"]

FOREVER = 2**61  # beyond every stamp, and still safe to add to one
REFERENCE_WINDOWS = 7

PANE_SIZES = tuple(map(duration, ("1d", "6h", "1h", "15m", "5m", "1m", "15s", "5s", "1s")))


class Span(NamedTuple):
    """[start, end)"""

    start: int
    end: int

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


class Window(NamedTuple):
    name: str  # as it was configured
    size: int
    pane: int

    def until(self, clock: int) -> Span:
        """The span that ends at the first pane edge at or after the clock."""
        end = -(-clock // self.pane) * self.pane
        return Span(end - self.size, end)

    def before(self, horizon: int) -> Span:
        """The span that ends at the last pane edge at or before the horizon."""
        end = horizon // self.pane * self.pane
        return Span(end - self.size, end)


def window(name: object) -> Window:
    size = duration(name)
    if not size or size % SECOND:
        raise ValueError(f"{name!r} is not a whole number of seconds, of at least one")
    return Window(str(name), size, pane(size))


def pane(size: int) -> int:
    """
    >>> [pane(duration(size)) // SECOND for size in ("10s", "1h", "1d", "7d")]
    [1, 60, 3600, 21600]
    """
    return next((each for each in PANE_SIZES if size % each == 0 and each * 24 <= size), SECOND)


def trailing(longest: Span) -> Span:
    """The default reference, given the span of the longest window."""
    return Span(longest.start - REFERENCE_WINDOWS * (longest.end - longest.start), longest.start)
