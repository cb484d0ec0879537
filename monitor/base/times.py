"""Each way of writing a time, as microseconds since the epoch. `values.time` is the rule that chooses."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
FIRST, LAST = -62_135_510_400_000_000, 253_370_764_800_000_000  # from 2 January of the year 1 to 9999

_HOUR = 3_600_000_000
_MANY = 2000  # with fewer rows than this, Python is done before Polars has started
_CLOCK = r"^[1-8][0-9]{3}-[0-9]{2}-[0-9]{2}T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,9})?"
_OFFSET = r"(?:Z|[+-](?:[01][0-9]|2[0-3]):[0-5][0-9])"


def typed(raw: pl.Series, zone: str) -> pl.Series:
    """A column of dates or datetimes."""
    ticks = raw.to_physical().cast(pl.Int64)
    unit = raw.dtype.time_unit if isinstance(raw.dtype, pl.Datetime) else "day"
    if unit == "ns":
        stamps = ticks // 1000
    else:
        scale = {"day": 24 * _HOUR, "ms": 1000, "us": 1}[unit]
        stamps = ticks.clip(FIRST // scale - 1, LAST // scale + 1) * scale
    return stamps if getattr(raw.dtype, "time_zone", None) else _from_local(stamps, zone)


def epoch(raw: pl.Series) -> pl.Series:
    """Seconds, milliseconds, microseconds or nanoseconds, by their size, as numbers or as text."""
    if raw.dtype == pl.Int64 and raw.is_between(10**11, 10**14, closed="left").all():  # the common case
        return raw * 1000
    real = raw.cast(pl.Float64, strict=False).to_numpy()
    valid = np.abs(real) < 9e18
    real = np.where(valid, real, 0.0)
    # An integer must not pass through a float, which holds only 15 digits.
    exact = raw.cast(pl.Int64, strict=False)
    whole = np.where(exact.is_null().to_numpy(), real.astype(np.int64), exact.fill_null(0).to_numpy())
    size = np.abs(whole)
    scale = np.where(size < 10**11, 10**6, np.where(size < 10**14, 10**3, 1))
    fraction = np.rint((real - np.trunc(real)) * scale).astype(np.int64)
    return _series(np.where(size < 10**17, whole * scale + fraction, whole // 1000), valid)


def written(spelt: pl.Series, zone: str, time_format: str | None) -> pl.Series:
    """Text in `time_format`, or else an epoch number, or else ISO 8601."""
    if time_format:
        in_digits = re.fullmatch("(%[YymdjHMSf])+", time_format)
        if in_digits:  # beside a missing value pandas writes 20240301.0
            spelt = spelt.str.replace(r"^([0-9]+)\.0$", "${1}")
        stamps = _one_by_one(spelt, zone, time_format)
        if in_digits:  # 20241301 is then a bad date, not a day in 1970
            spelt = spelt.set(spelt.cast(pl.Float64, strict=False).is_not_null(), None)
    else:
        stamps = pl.Series(dtype=pl.Int64).clear(len(spelt))
    for parse in (lambda rest, _: epoch(rest), _common_iso, _one_by_one):
        if stamps.null_count() == len(spelt):
            stamps = parse(spelt, zone)
        elif stamps.null_count() > spelt.null_count():
            rows = stamps.is_null().arg_true()
            stamps = stamps.scatter(rows, parse(spelt.gather(rows), zone))
    return stamps


def _common_iso(spelt: pl.Series, zone: str) -> pl.Series:
    """A fast path: only the forms that Polars and Python are known to read alike, and a null for the rest."""
    stamps = pl.Series(dtype=pl.Int64).clear(len(spelt))
    if len(spelt) < _MANY:
        return stamps
    spelt = spelt.str.replace(" ", "T", literal=True)
    for offset, code in ((_OFFSET, "%#z"), ("", "")):
        if (fits := spelt.str.contains(f"{_CLOCK}{offset}$").fill_null(False)).any():
            moments = spelt.set(~fits, None).str.to_datetime(
                f"%Y-%m-%dT%H:%M:%S%.f{code}", time_unit="us", strict=False, cache=False
            )
            stamps = stamps.fill_null(typed(moments, zone))
    return stamps


def _one_by_one(spelt: pl.Series, zone: str, time_format: str | None = None) -> pl.Series:
    local = ZoneInfo(zone)

    def parse(text: str) -> int | None:
        try:
            if time_format:
                moment = datetime.strptime(text, time_format)
            else:
                moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
            return ((moment if moment.tzinfo else moment.replace(tzinfo=local)) - EPOCH) // MICROSECOND
        except (ValueError, OverflowError, re.error):
            return None

    texts = spelt.to_list()
    stamps = {text: parse(text) for text in set(texts) if text and len(text) < 100}
    return pl.Series(list(map(stamps.get, texts)), dtype=pl.Int64)


def _from_local(clock: pl.Series, zone: str) -> pl.Series:
    """Offsets come from Python's zone data alone, as Polars carries a copy that may be of another year."""
    if zone == "UTC":
        return clock
    local, midnight = ZoneInfo(zone), EPOCH.replace(tzinfo=None)

    def offsets(moments: NDArray[np.int64]) -> NDArray[np.int64]:
        found = (local.utcoffset(midnight + moment * MICROSECOND) for moment in moments.tolist())
        return np.array([(offset or timedelta()) // MICROSECOND for offset in found], dtype=np.int64)

    valid = clock.is_between(FIRST, LAST).fill_null(False).to_numpy()
    moments = np.where(valid, clock.fill_null(0).to_numpy(), 0)
    hours, index = np.unique(moments // _HOUR * _HOUR, return_inverse=True)
    offset = offsets(hours)[index]
    changing = offset != offsets(hours + _HOUR - 1)[index]
    offset[changing] = offsets(moments[changing])
    return _series(moments - offset, valid)


def _series(stamps: NDArray[np.int64], valid: NDArray[np.bool_]) -> pl.Series:
    column = pl.Series(stamps, dtype=pl.Int64)
    return column if valid.all() else column.scatter(np.flatnonzero(~valid), None)
