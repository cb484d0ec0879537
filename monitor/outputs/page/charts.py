"""Where things go in a chart. Places are percentages of its width and height, so it fits any window."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain, groupby, pairwise
from statistics import median
from typing import NamedTuple
from zoneinfo import ZoneInfo

from monitor.analysis.history import Point
from monitor.base.settings import DAY, MINUTE, SECOND, duration
from monitor.base.times import MICROSECOND
from monitor.outputs.overview import Slice
from monitor.outputs.trends import Line, Trend

_SPELT_INTERVALS = "1s 2s 5s 10s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d 2d 4d 1w 2w"
_INTERVALS = tuple(map(duration, _SPELT_INTERVALS.split()))


class Scale(NamedTuple):
    low: float
    high: float

    def __call__(self, value: float) -> float:
        # In halves, since the difference of two large floats may not be one.
        return round(100 * (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2), 2)


class Shape(NamedTuple):
    line: str  # SVG paths
    band: str
    dot: tuple[float, float] | None  # the current reading


class Column(NamedTuple):
    """A strip of the chart, and the points to show while the pointer is over it."""

    left: float
    width: float
    at: int
    points: list[tuple[str, Point]]


class Chart(NamedTuple):
    x: Scale
    y: Scale
    shapes: list[Shape]  # one for each line
    levels: list[tuple[float, str]]
    times: list[tuple[float, str]]
    columns: list[Column]


def chart(trend: Trend, ticks: int, zone: str) -> Chart | None:
    """None while there is nothing to draw. Each axis gets at most about `ticks` labels."""
    points = [point for line in trend.lines for point in line.points if point.value is not None]
    if not points:
        return None
    end = max(line.points[-1].at for line in trend.lines)
    x = Scale(min(end - SECOND, *(point.at for point in points)), end)
    # The widest intervals, of windows that had only begun to fill, would flatten all the rest.
    banded = trend.lines[0].points
    bounded = [
        (each.lower, each.upper) for each in banded if each.lower is not None and each.upper is not None
    ]
    usual = median([upper - lower for lower, upper in bounded] or [0])
    bounds = [(lower, upper) for lower, upper in bounded if upper - lower <= 2.5 * usual]
    floor = [0] if trend.metric == "traffic" else []
    marks = trend.reference, *(each.value for each in trend.limits), *floor
    y = _around([*(each.value for each in points), *chain(*bounds), *marks])
    shapes = [_shape(line, x, y) for line in trend.lines]
    return Chart(
        x, y, shapes, list(_levels(y, ticks)), list(_times(x, ticks, zone)), list(_columns(trend.lines, x))
    )


def scale_of(segments: Iterable[Slice]) -> Scale:
    return _around(
        value for each in segments for value in (each.value, each.lower, each.upper, each.reference)
    )


def _around(values: Iterable[float | None]) -> Scale:
    known = [value for value in values if value is not None] or [0]
    low, high = min(known), max(known)
    margin = max(0.08 * high - 0.08 * low, abs(high) * 1e-3, 1e-9) if high else 0.08 * -low or 1
    return Scale(max(low - margin, -1.7e308), min(high + margin, 1.7e308))


def _shape(line: Line, x: Scale, y: Scale) -> Shape:
    """An undefined value leaves a gap."""

    def path(places: Iterable[tuple[int, float | None]]) -> str:
        return "M" + "L".join(
            f"{x(at)},{min(max(100 - y(value or 0), -1e4), 1e4):.2f}" for at, value in places
        )

    def runs(field: str) -> list[list[Point]]:
        grouped = groupby(line.points, lambda point: getattr(point, field) is not None)
        return [list(run) for defined, run in grouped if defined]

    last = line.points[-1]
    return Shape(
        "".join(path((each.at, each.value) for each in run) + "h0" for run in runs("value")),
        "".join(
            path([*((each.at, each.upper) for each in run), *((each.at, each.lower) for each in run[::-1])])
            + "Z"
            for run in runs("lower")
        ),
        None if last.value is None else (x(last.at), y(last.value)),
    )


def _levels(y: Scale, ticks: int) -> Iterator[tuple[float, str]]:
    rough = y.high / ticks - y.low / ticks
    power = math.floor(math.log10(rough))
    step = next(each * 10.0**power for each in (1, 2, 5, 10) if each * 10.0**power >= rough)
    for multiple in range(math.ceil(y.low / step), math.floor(y.high / step) + 1):
        value = multiple * step
        if 1e3 <= step < 1e9:
            unit, suffix = (1e3, "k") if step < 1e6 else (1e6, "M")
            yield y(value), f"{value / unit:,.0f}{suffix if value else ''}"
        else:
            yield (
                y(value),
                f"{value:,.{max(0, -math.floor(math.log10(step)))}f}"
                if 1e-5 < step < 1e3
                else f"{value:.4g}",
            )


def _times(x: Scale, ticks: int, zone: str) -> Iterator[tuple[float, str]]:
    def local(stamp: float) -> datetime:
        return datetime.fromtimestamp(stamp / SECOND, ZoneInfo(zone))

    rough = (x.high - x.low) / ticks
    step = next((each for each in _INTERVALS if each >= rough), math.ceil(rough / DAY) * DAY)
    offset = (local(x.high).utcoffset() or timedelta()) // MICROSECOND
    for stamp in range(math.ceil((x.low + offset) / step) * step - offset, int(x.high), step):
        at = local(stamp)
        midnight = step >= DAY or (step >= MINUTE and (at.hour, at.minute) == (0, 0))
        if 4 < x(stamp) < 96:
            yield (
                x(stamp),
                f"{at.day} {at:%b}" if midnight else f"{at:%H:%M}" if step >= MINUTE else f"{at:%H:%M:%S}",
            )


def _columns(lines: Iterable[Line], x: Scale) -> Iterator[Column]:
    found = defaultdict(list)
    for line in lines:
        for point in line.points:
            if point.value is not None:
                found[point.at].append((line.name, point))
    stamps = sorted(found)
    edges = [0, *(x((earlier + later) / 2) for earlier, later in pairwise(stamps)), 100]
    for at, (left, right) in zip(stamps, pairwise(edges), strict=True):
        yield Column(left, round(right - left, 2), at, found[at])
