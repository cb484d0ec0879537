"""Arithmetic on a forecast's times. Days and months are those of the model's calendar."""

import polars as pl

from monitor.base import times, values
from monitor.base.settings import DAY
from monitor.engine.fields import Unit

_FAR = 2**60


def between(start: pl.Series, end: pl.Series, unit: Unit, zone: str) -> pl.Series:
    """The nearest whole number of units. From any hour of today to tomorrow is one day."""
    if unit.months:
        first, last = (_local(each, zone).dt for each in (start, end))
        units = (12 * (last.year() - first.year()) + last.month() - first.month()) / unit.months
    elif unit.length % DAY == 0:
        days = [_local(each, zone).dt.date().to_physical() for each in (start, end)]
        units = (days[1] - days[0]) / (unit.length // DAY)
    else:
        units = (end - start) / unit.length
    return (units + 0.5).floor()


def earlier(time: pl.Series, units: pl.Series, unit: Unit, zone: str) -> pl.Series:
    """Null for a part of a month, which has no one length."""
    if unit.months:
        months = units * unit.months
        months = values.only(months, (months == months.round()) & (months.abs() <= 12_000)).cast(pl.Int64)
        stamps = times.typed(_local(time, zone).dt.offset_by((-months).cast(pl.String) + "mo"), zone)
        return stamps.cast(pl.Datetime("us", "UTC"))
    length = (units * unit.length).round().clip(-_FAR, _FAR).cast(pl.Int64)
    if unit.length % DAY:
        return (time - length).cast(pl.Datetime("us", "UTC"))
    wall = _local(time, zone).to_physical() - length
    return times.typed(wall.cast(pl.Datetime("us")), zone).cast(pl.Datetime("us", "UTC"))


def _local(stamps: pl.Series, zone: str) -> pl.Series:
    return stamps.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone).dt.replace_time_zone(None)
