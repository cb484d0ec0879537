"""Which segments to look at first. The report, the page and `monitor status` share this order."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from monitor.analysis.readings import Row
from monitor.analysis.settings import MIN_LABELLED
from monitor.engine.segments import WHOLE, Segment
from monitor.tasks.metric import Metric


class Side(NamedTuple):
    """One metric in one span, for the whole population and each segment."""

    readings: Mapping[Segment, Row]
    rows: Mapping[Segment, float]

    @staticmethod
    def of(metric: Metric, readings: Iterable[Row]) -> "Side":
        """From readings of the metric, and of the counts of rows that it rests on."""
        own: dict[Segment, Row] = {}
        rows: dict[Segment, float] = {}
        for row in readings:
            segment = Segment(*row[:2])
            if row.metric == metric.name:
                own[segment] = row
            else:
                rows[segment] = rows.get(segment, 0) + (row.value or 0)
        return Side(own, rows)

    def value(self, segment: Segment) -> float | None:
        return self.readings[segment].value if segment in self.readings else None

    @property
    def telling(self) -> bool:
        return self.value(WHOLE) is not None and self.rows.get(WHOLE, 0) >= MIN_LABELLED

    def pull(self, segment: Segment) -> float:
        """How far the segment draws the whole towards itself: its share times its gap."""
        own, whole = self.value(segment), self.value(WHOLE)
        if own is None or whole is None:
            return 0.0
        return self.rows.get(segment, 0) / self.rows[WHOLE] * (own - whole)


def counts(metric: Metric) -> tuple[str, ...]:
    """The readings that add up to a metric's rows."""
    return ("labelled", "defaulted") if metric.labels else ("predictions",)


def added(segment: Segment, before: Side, after: Side) -> float:
    """What a segment adds to the whole's change, beyond its share of it.

    It is 0 for one that moved with the rest, however poor it always was.
    """
    return after.pull(segment) - before.pull(segment)


def worst_first(metric: Metric, now: Side, change: tuple[Side, Side] | None = None) -> list[Segment]:
    """By what they add to a change for the worse. Without one, by the kinder end of the interval, so that a
    segment does not lead for being small."""
    sign = -1 if metric.better == "lower" else 1
    sides = change if change and all(each.telling for each in change) else None

    def key(segment: Segment) -> tuple[bool, float, float]:
        own = now.readings[segment]
        kinder = own.upper if sign > 0 else own.lower
        level = math.inf if kinder is None else sign * kinder
        return own.value is None, sign * added(segment, *sides) if sides else level, sign * (own.value or 0)

    return sorted((each for each in now.readings if each != WHOLE), key=key)
