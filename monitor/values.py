"""The value rules: one reading of ids, times, classes and numbers, whatever the source.

A rule turns a raw column of any type into a typed one, with a null wherever the value breaks the rule.
Each row is judged alone, so no result depends on what else is in the batch.
"""

import contextlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import polars as pl
from pydantic import BeforeValidator
from pydantic_core import from_json

MAX_TEXT = 1000  # characters in an id, a class or a segment value
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_MICROSECOND = timedelta(microseconds=1)
_YEAR_1, _YEAR_9999 = -62_135_596_800_000_000, 253_370_764_800_000_000
_PLAIN: dict[type, type[pl.DataType]] = {str: pl.String, float: pl.Float64, int: pl.Int64, bool: pl.Boolean}
_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_BARE = r"^(?:\s|[Tt][Rr]|[Ff][Aa])|(?:\s|\.0+)$|\x00"  # matches all that `text` has to mend or refuse


@dataclass(frozen=True)
class Rule:
    """How one field is read."""

    parse: Callable[[pl.Series], pl.Series]
    why: Callable[[Any], str]  # what is wrong with a value that `parse` refused
    numeric: bool = False  # whether a file's decimal commas apply
    empty_is_value: bool = False  # whether "" is a value rather than "not yet"
    classes: Callable[[pl.Series], pl.Series] | None = (
        None  # the list of classes that each parsed value names
    )


def expects(what: str) -> Callable[[Any], str]:
    return lambda value: f"is not {what}"


def series(found: Sequence[Any]) -> pl.Series:
    """Python values as a raw column: a typed one where they are all of one plain type."""
    kinds = set(map(type, found)) - {type(None)}
    if len(kinds) <= 1 and (dtype := _PLAIN.get(next(iter(kinds), str))):
        with contextlib.suppress(OverflowError, TypeError, UnicodeError):
            return pl.Series(found, dtype=dtype)
    return pl.Series(found, dtype=pl.Object)


def objects(raw: pl.Series) -> list[Any]:
    """A raw column as Python values, with JSON in a cell decoded."""
    return [_decoded(value) if type(value) is str else value for value in raw.to_list()]


def _decoded(cell: str) -> Any:
    try:
        return from_json(cell) if cell.lstrip().startswith(("[", "{")) else cell
    except ValueError:
        return cell


def blank(raw: pl.Series) -> pl.Series:
    """Where a raw column holds nothing."""
    if raw.dtype == pl.Object:
        empty = [value is None or (type(value) is str and not value.strip()) for value in raw.to_list()]
        return pl.Series(empty, dtype=pl.Boolean)
    if raw.dtype in (pl.String, pl.Categorical, pl.Enum):
        return (raw.cast(pl.String).str.strip_chars() == "").fill_null(True)
    return raw.is_null()


def _spelt(value: Any) -> str | None:
    """One scalar as a CSV file would hold it."""
    match value:
        case str():
            return value.encode(errors="replace").decode()
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case float() if math.isfinite(value):
            return str(int(value)) if value.is_integer() else repr(value)
        case Decimal() if value.is_finite():
            return str(int(value)) if value == int(value) else repr(float(value))
        case bytes():
            with contextlib.suppress(UnicodeError):
                return value.decode()
        case float() | Decimal() | list() | tuple() | dict() | None:
            pass
        case _:
            return str(value.isoformat() if hasattr(value, "isoformat") else value)
    return None


def verbatim(raw: pl.Series) -> pl.Series:
    """Scalars as text, with text left as it is."""
    if raw.dtype.is_integer() or raw.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null):
        return raw.cast(pl.String)
    return pl.Series([_spelt(value) for value in raw.to_list()], dtype=pl.String)


def text(raw: pl.Series) -> pl.Series:
    """Ids, classes and segment values.

    >>> text(series([7, 7.0, "7", "7.0", "007", True, "True", " "])).to_list()
    ['7', '7', '7', '7', '007', 'true', 'true', None]
    """
    spelt = verbatim(raw)
    if spelt.str.contains(_BARE).any():
        spelt = spelt.str.strip_chars().str.replace(r"^(-?(?:0|[1-9]\d*))\.0+$", "${1}").replace(_BOOLEANS)
        spelt = only(spelt, ~spelt.str.contains("\0", literal=True))
    return only(spelt, spelt.str.len_chars().is_between(1, MAX_TEXT))


def one_text(value: Any) -> str:
    """`text` for a single value: a setting, or an item inside a list."""
    spelt = (_spelt(value) or "").strip()
    whole, point, zeros = spelt.partition(".")
    digits = whole.removeprefix("-")
    if (
        point
        and zeros
        and not zeros.strip("0")
        and digits.isdecimal()
        and (digits == "0" or digits[0] != "0")
    ):
        spelt = whole
    if not 0 < len(spelt) <= MAX_TEXT or "\0" in spelt:
        raise ValueError(f"{shown(value)} is not text of 1 to {MAX_TEXT} characters")
    return _BOOLEANS.get(spelt, spelt)


def number(raw: pl.Series) -> pl.Series:
    """Finite numbers, also when written as text.

    >>> number(series([1, "2.5", "inf", "x", True])).to_list()
    [1.0, 2.5, None, None, None]
    """
    if not (raw.dtype.is_float() or raw.dtype.is_integer()):
        raw = verbatim(raw).str.strip_chars()
    parsed = raw.cast(pl.Float64, strict=False)
    # Adding zero turns -0.0 into 0.0, so that equal numbers have equal bits.
    return pl.Series(only(parsed, parsed.is_finite()).to_numpy() + 0.0, nan_to_null=True)


def between(low: float, high: float) -> Rule:
    def parse(raw: pl.Series) -> pl.Series:
        parsed = number(raw)
        return only(parsed, parsed.is_between(low, high))

    return Rule(parse, expects(f"a number from {low:g} to {high:g}"), numeric=True)


def truth(raw: pl.Series) -> pl.Series:
    """1/0, true/false or yes/no, in any type or case."""
    if raw.dtype == pl.Boolean:
        return raw
    if raw.dtype.is_float() or raw.dtype.is_integer():
        return only(raw == 1, (raw == 0) | (raw == 1))
    return text(raw).str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)


def one_truth(value: str) -> bool | None:
    return _TRUTHS.get(value.lower())


def time(raw: pl.Series, zone: str = "UTC", time_format: str | None = None) -> pl.Series:
    """Microseconds since the epoch. A local time that a clock change repeats is its first occurrence.

    >>> time(series([1, "1.5", 100_000_000_000, "1970-01-01T01:00:02+01:00", "soon"])).to_list()
    [1000000, 1500000, 100000000000000, 2000000, None]
    """
    if raw.dtype in (pl.Date, pl.Datetime):
        stamps = _typed_time(raw, zone)
    elif time_format:
        stamps = _written_time(verbatim(raw), zone, time_format)
    elif raw.dtype.is_float() or raw.dtype.is_integer():
        stamps = _epoch_time(raw)
    else:
        stamps = pl.repeat(None, len(raw), dtype=pl.Int64, eager=True)
    for parse in (_epoch_time, partial(_written_time, zone=zone)):
        if stamps.null_count() > raw.null_count() and not (time_format and raw.dtype.is_numeric()):
            stamps = stamps.fill_null(parse(verbatim(raw)))
    return only(stamps, stamps.is_between(_YEAR_1, _YEAR_9999))


def _typed_time(raw: pl.Series, zone: str) -> pl.Series:
    moments = raw.cast(pl.Datetime("us")) if raw.dtype == pl.Date else raw
    if isinstance(moments.dtype, pl.Datetime) and moments.dtype.time_zone is None and zone != "UTC":
        moments = moments.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return moments.dt.epoch("us")


def _epoch_time(raw: pl.Series) -> pl.Series:
    if raw.dtype == pl.String:
        raw = raw.str.strip_chars()
    real = pl.col("raw").cast(pl.Float64, strict=False)
    whole = pl.col("raw").cast(pl.Int64, strict=False).fill_null(real.cast(pl.Int64, strict=False))
    size = real.abs()
    scale = pl.when(size < 1e11).then(10**6).when(size < 1e14).then(10**3).otherwise(1).cast(pl.Int64)
    fraction = ((real - whole) * scale).round().cast(pl.Int64, strict=False)
    stamp = pl.when(size < 1e15).then(whole * scale + fraction).when(size < 1e17).then(whole)
    return raw.to_frame("raw").select(stamp.otherwise(whole // 1000)).to_series()


def _written_time(spelt: pl.Series, zone: str, time_format: str | None = None) -> pl.Series:
    local = ZoneInfo(zone)

    def parse(written: str) -> int | None:
        written = written.strip()
        try:
            if time_format:
                moment = datetime.strptime(written, time_format)
            else:
                moment = datetime.fromisoformat(written.upper().replace(" UTC", "Z"))
            return ((moment if moment.tzinfo else moment.replace(tzinfo=local)) - EPOCH) // _MICROSECOND
        except (ValueError, OverflowError):
            return None

    written = spelt.to_list()
    stamps = {each: parse(each) for each in set(written) if each}
    return pl.Series([stamps.get(each) for each in written], dtype=pl.Int64)


def one_time(value: Any, zone: str = "UTC") -> int:
    """`time` for a single value: a setting or a flag."""
    stamp: int | None = time(series([value]), zone).item()
    if stamp is None:
        raise ValueError(f"{shown(value)} is not a time. Write it as in 2026-01-31 or 2026-01-31T12:00:00Z")
    return stamp


def iso(stamp: int) -> str:
    """
    >>> iso(1_500_000), iso(0)
    ('1970-01-01T00:00:01.500000Z', '1970-01-01T00:00:00Z')
    """
    return (EPOCH + stamp * _MICROSECOND).isoformat().replace("+00:00", "Z")


def each(parse: Callable[[Any], Any], dtype: pl.DataType, **traits: Any) -> Rule:
    """The rule for a nested field, from a function that raises ValueError to say what is wrong."""

    def attempt(value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except ValueError:
            return None

    def why(value: Any) -> str:
        try:
            parse(_decoded(value) if type(value) is str else value)
        except ValueError as error:
            return f"is refused: {error}"
        return "is refused"

    def parse_all(raw: pl.Series) -> pl.Series:
        # Polars builds nested columns far faster from JSON than from Python objects.
        parsed = [attempt(value) for value in objects(raw)]
        lines = pl.Series([None if value is None else json.dumps(value) for value in parsed], dtype=pl.String)
        return lines.str.json_decode(dtype)

    return Rule(parse_all, why, **traits)


def one_number(value: Any) -> float:
    """`number` for a single value."""
    with contextlib.suppress(ValueError, OverflowError):
        if type(value) in (float, int, Decimal) or (
            type(value) is str and value.isascii() and "_" not in value
        ):
            parsed = float(value) + 0.0
            if math.isfinite(parsed):
                return parsed
    raise ValueError(f"{shown(value)} is not a finite number")


def only(parsed: pl.Series, valid: pl.Series) -> pl.Series:
    """The column with a null wherever it is not valid."""
    return parsed if valid.all() else pl.select(pl.when(valid).then(parsed)).to_series()


def shown(value: Any) -> str:
    """A user's value inside a message: quoted, short, and free of control characters."""
    quoted = repr(value)
    return quoted if len(quoted) <= 80 else quoted[:77] + "..."


TEXT = Rule(text, expects(f"text of 1 to {MAX_TEXT} characters"))
NUMBER = Rule(number, expects("a finite number"), numeric=True)

Text = Annotated[str, BeforeValidator(one_text)]
