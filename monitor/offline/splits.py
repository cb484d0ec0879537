"""The ways to cut an evaluation into pieces."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from monitor.base.errors import InputError
from monitor.base.settings import duration
from monitor.base.values import EPOCH, one_time, refuse_date_in_digits
from monitor.engine.events import Events
from monitor.engine.windows import Span
from monitor.offline.parts import PLACE, Parts
from monitor.tally import Ints

_CALENDAR = re.compile(r"([1-9]\d{0,3}) *(d|w|mo|y)")
_FIRST_DAY, _FIRST_MONDAY = date(1970, 1, 1).toordinal(), date(1970, 1, 5).toordinal()

_LENGTHS = {
    **{
        each: duration(each)
        for each in ["1s", "5s", "15s", "1m", "5m", "15m", "30m", "1h", "3h", "6h", "12h", "1d", "1w"]
    },
    "1mo": duration("30d"),
    "3mo": duration("91d"),
    "1y": duration("365d"),
}


class Piece(NamedTuple):
    start: int | None
    end: int | None
    note: str | None = None


@dataclass(frozen=True)
class Split:
    numbers: Callable[[pl.DataFrame], Ints]  # the piece of each prediction
    piece: Callable[[int], Piece]


def whole(span: Span | None) -> Split:
    return Split(lambda rows: np.zeros(len(rows), np.int64), lambda number: Piece(*(span or (None, None))))


def refuse_ambiguous(spelt: str) -> None:
    for each in spelt.split(","):
        try:
            refuse_date_in_digits(each)
        except ValueError as error:
            raise InputError(f"--split: {error}.") from None


def is_rows(spelt: str) -> bool:
    return spelt.isascii() and spelt.isdecimal() and int(spelt) > 0


def by_time(spelt: str, zone: str) -> Callable[[Span], Split]:
    """The split, once the span of the predictions is known."""
    if found := _CALENDAR.fullmatch(spelt):
        return lambda span: _at(_calendar(int(found[1]), found[2], ZoneInfo(zone), span), span)
    try:
        size = duration(spelt) if spelt.rstrip().endswith(tuple("wdhms")) else 0
        edges = [] if size or spelt == "0" else sorted({one_time(each, zone) for each in spelt.split(",")})
    except ValueError:
        size, edges = 0, []
    if size:
        every = Split(
            lambda rows: rows["ts"].to_numpy() // size,
            lambda number: Piece(number * size, (number + 1) * size),
        )
        return lambda span: every
    if edges and not re.fullmatch(r"-?[\d.]+", spelt):
        return lambda span: _at(edges, span)
    raise InputError(f"--split: {spelt!r} is not a length (1h, 1d, 1w, 1mo), a number of rows, or DATE,DATE.")


def automatic(span: Span, rows: int, zone: str, grain: int = 1) -> Split:
    """Round periods for a report: at most 100, of 200 rows or so at the least, and made of whole panes."""
    least = (span.end - span.start) / min(100, max(1, rows // 200))
    spelt = next((name for name, size in _LENGTHS.items() if size >= least and not size % grain), "1y")
    return by_time(spelt, zone)(span)


def _at(edges: list[int], span: Span) -> Split:
    bounds, cuts = [span.start, *edges, span.end], np.array(edges)
    return Split(
        lambda rows: cuts.searchsorted(rows["ts"].to_numpy(), "right"),
        lambda number: Piece(bounds[number], bounds[number + 1]),
    )


def _calendar(count: int, unit: str, zone: ZoneInfo, span: Span) -> list[int]:
    """Local midnights, from the last one at or before the span to the first one after it."""
    micro = timedelta(microseconds=1)
    first = (EPOCH + span.start * micro).astimezone(zone).date()
    monthly = unit in ("mo", "y")
    size = count * {"d": 1, "w": 7, "mo": 1, "y": 12}[unit]
    number = first.year * 12 + first.month - 1 if monthly else first.toordinal()
    number -= (number - (0 if monthly else _FIRST_MONDAY if unit == "w" else _FIRST_DAY)) % size
    edges: list[int] = []
    while not edges or edges[-1] < span.end:
        try:
            day = date(number // 12, number % 12 + 1, 1) if monthly else date.fromordinal(number)
        except ValueError:
            raise InputError(
                "--split: a piece reaches beyond the years 1 to 9999. Check the stamps."
            ) from None
        edges.append((datetime(day.year, day.month, day.day, tzinfo=zone) - EPOCH) // micro)
        number += size
    return edges


def by_rows(
    size: int, parts: Parts, predictions: Callable[[Events], pl.DataFrame], timed: bool, joined: bool
) -> Split:
    """Pieces of so many predictions, in the order of their stamps, or else of the file."""

    def places(rows: pl.DataFrame) -> np.ndarray:
        place = np.zeros(len(rows), PLACE)
        place["ts"] = rows["ts"].to_numpy() if timed else 0
        # Among equal stamps, the id keeps the order of the rows out of it.
        tie = (
            rows.select(pl.struct("id", "version").hash() // 2).to_series()
            if joined and timed
            else rows["row"]
        )
        place["tie"] = tie.to_numpy()
        return place

    def edges(run: np.ndarray, before: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        firsts, lasts = run[-before % size :: size], run["ts"][(-before - 1) % size :: size]
        return firsts.copy(), lasts.copy(), run["ts"][-1:].copy(), len(run)

    *found, sizes = zip(*parts.in_order(lambda part: places(predictions(part)), edges), strict=True)
    firsts, lasts, ends = map(np.concatenate, found)
    lasts, total = np.append(lasts, ends[-1:]), sum(sizes)

    def piece(number: int) -> Piece:
        if timed:
            return Piece(int(firsts["ts"][number]), int(lasts[number]) + 1)
        return Piece(None, None, f"rows {number * size + 1:,} to {min((number + 1) * size, total):,}")

    return Split(lambda rows: firsts.searchsorted(places(rows), "right") - 1, piece)
