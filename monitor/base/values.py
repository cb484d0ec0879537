"""The value rules: one reading of ids, times, classes and numbers, whatever the source.

A rule turns a raw column of any type into a typed one, with a null wherever the value breaks the rule.
Each row is judged alone, so no result depends on what else is in the batch.
"""

import contextlib
import json
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import BeforeValidator

from monitor.base import printed, times

MAX_TEXT = 1000  # characters in an id, a class or a segment value
EPOCH = times.EPOCH
DATE_DIGITS = r"(?:199|20[0-9])[0-9](?:0[1-9]|1[0-2])[0-3][0-9]"

_PLAIN: dict[type, type[pl.DataType]] = {str: pl.String, float: pl.Float64, int: pl.Int64, bool: pl.Boolean}
_TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
# Matches all that `text` has to mend or refuse.
_TO_MEND = r"^(?:\s|T[Rr]|F[Aa])|(?:\s|\.0+|\.[0-9]+[eE]\+?[0-9]+)$|[^\x01-\x7f]"
# What text that was copied from a page carries unseen: no-break spaces, and spaces with no width.
_UNSEEN = {"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": ""}
_WHOLE = r"^(-?(?:0|[1-9][0-9]*))\.0+$"
# As `np.savetxt` writes every number, and Spark a double from 1e7. An id such as 12e3 has no point.
_SCIENTIFIC = r"^-?[0-9]\.[0-9]+(?:e\+[0-9]{2}|E[0-9]{1,2})$"
# What Polars strips. Python would also strip four control characters.
_SPACE = "".join(each for each in map(chr, range(0x3001)) if each.isspace() and not "\x1c" <= each <= "\x1f")


@dataclass(frozen=True)
class Rule:
    """How one field is read."""

    parse: Callable[[pl.Series], pl.Series]
    why: Callable[[Any], str]  # what is wrong with a value that `parse` refused
    numeric: bool = False  # whether a file's decimal commas apply
    empty_is_value: bool = False  # whether "" is a value rather than "not yet"
    keeps_spelling: bool = True  # False where different classes are read as one value
    classes: Callable[[pl.Series], pl.Series] | None = None  # the list of those that each parsed value names


class Unreadable(bytes):
    """Stands for a value that breaks every rule, and shows what it was. It harms only those who read it."""

    def __new__(cls, what: str) -> Self:
        return super().__new__(cls, b"\xff" + what.encode())

    def __repr__(self) -> str:
        return f"<{self[1:].decode()}>"

    __str__ = __repr__


def expects(what: str) -> Callable[[Any], str]:
    return lambda value: f"is not {what}"


def series(found: Sequence[Any]) -> pl.Series:
    """Python values as a raw column: a typed one where they are all of one plain type."""
    kinds = set(map(type, found)) - {type(None)}
    if len(kinds) <= 1 and (dtype := _PLAIN.get(next(iter(kinds), str))):
        with contextlib.suppress(OverflowError, TypeError, UnicodeError):
            return pl.Series(found, dtype=dtype)
    return pl.Series(found, dtype=pl.Object)


def widened(raw: pl.Series) -> pl.Series:
    """Each 32-bit float, at any depth, as the shortest decimal that gives it, which is how text holds it.

    >>> widened(pl.Series([[0.7]], dtype=pl.List(pl.Float32))).to_list()
    [[0.7]]
    """
    if raw.dtype == pl.Float16:  # Polars would print it with the digits of 32 bits
        return only(pl.Series(raw.name, raw.to_numpy().astype(str).astype(float)), raw.is_not_null())
    wide = _float32_as(pl.Float64(), raw.dtype)
    return raw if wide == raw.dtype else raw.cast(_float32_as(pl.String(), raw.dtype)).cast(wide)


def _float32_as(other: pl.DataType, dtype: Any) -> Any:
    match dtype:
        case pl.Float32():
            return other
        case pl.List():
            return pl.List(_float32_as(other, dtype.inner))
        case pl.Array():
            return pl.Array(_float32_as(other, dtype.inner), dtype.size)
        case pl.Map():
            return pl.Map(dtype.key, _float32_as(other, dtype.value))
        case pl.Struct():
            return pl.Struct({each.name: _float32_as(other, each.dtype) for each in dtype.fields})
    return dtype


def plain(cell: Any) -> Any:
    """NumPy's arrays and scalars, tuples and sets, at any depth, as JSON would give them."""
    if isinstance(cell, np.ndarray | np.generic) and cell.dtype == np.float32:  # as in `widened`
        return list(map(plain, np.asarray(cell))) if cell.ndim else float(str(cell))
    if hasattr(cell, "toArray"):  # one of Spark ML's vectors
        cell = cell.toArray()
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, dict):
        return {str(key): plain(value) for key, value in cell.items()}
    return [plain(each) for each in cell] if isinstance(cell, list | tuple | set | frozenset) else cell


def objects(raw: pl.Series) -> list[Any]:
    """A raw column as Python values, with the lists and maps that are printed in cells decoded."""
    found = raw.to_list()
    if isinstance(raw.dtype, pl.Struct):  # a struct has the keys of all its rows
        found = [row and {key: item for key, item in row.items() if item is not None} for row in found]
    return list(map(one_object, found))


def one_object(value: Any) -> Any:
    return (
        printed.decoded(value)
        if type(value) is str
        else printed.dense(value)
        if type(value) is dict
        else value
    )


def blank(raw: pl.Series) -> pl.Series:
    """Where a raw column holds nothing."""
    if raw.dtype == pl.Object:
        empty = [value is None or (type(value) is str and not value.strip(_SPACE)) for value in raw.to_list()]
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
        case int() if value.bit_length() < 4 * MAX_TEXT:
            return str(value)
        case float() if math.isfinite(value):
            return str(int(value)) if value.is_integer() else repr(float(value))
        case Decimal() if value.is_finite() and value.adjusted() < MAX_TEXT:
            return str(int(value)) if value == int(value) else repr(float(value))
        case bytes():
            with contextlib.suppress(UnicodeError):
                return value.decode()
        case int() | float() | Decimal() | list() | tuple() | dict() | None:
            pass
        case _:
            return str(value.isoformat() if hasattr(value, "isoformat") else value)
    return None


def verbatim(raw: pl.Series) -> pl.Series:
    """Scalars as text, with text left as it is."""
    if raw.dtype.is_integer() or raw.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null):
        return raw.cast(pl.String)
    if raw.dtype.is_float() and ((whole := raw.cast(pl.Int64, strict=False)) == raw).sum() == raw.count():
        return whole.cast(pl.String)
    if raw.dtype in (pl.Date, pl.Datetime):  # Python cannot hold every year
        raw = only(raw, times.typed(raw, "UTC").is_between(times.FIRST, times.LAST))
    return pl.Series([_spelt(value) for value in raw.to_list()], dtype=pl.String)


def text(raw: pl.Series) -> pl.Series:
    """Ids, classes and segment values.

    >>> text(series([7, 7.0, "7", "7.0", "007", True, "True", " "])).to_list()
    ['7', '7', '7', '7', '007', 'true', 'true', None]
    >>> text(series(["7.000000000000000000e+00", "1.2345678E7", "12e3"])).to_list()
    ['7', '12345678', '12e3']
    """
    spelt = verbatim(raw)
    if spelt.str.contains(_TO_MEND).any():
        spelt = spelt.str.replace_many(_UNSEEN).str.strip_chars().str.normalize("NFC")
        spelt = spelt.str.replace(_WHOLE, "${1}").replace(_BOOLEANS)
        if len(rows := spelt.str.contains(_SCIENTIFIC).arg_true()):
            spelt = spelt.scatter(rows, verbatim(spelt.gather(rows).cast(pl.Float64)))
        spelt = only(spelt, ~spelt.str.contains("\0", literal=True))
    return only(spelt, spelt.str.len_chars().is_between(1, MAX_TEXT))


def one_text(value: Any) -> str:
    """`text` for a single value: a setting, or an item inside a list."""
    spelt = _spelt(value) or ""
    if not spelt.isascii():
        spelt = unicodedata.normalize("NFC", spelt.translate(str.maketrans(_UNSEEN)))
    spelt = spelt.strip(_SPACE)
    if "." in spelt and (whole := re.match(_WHOLE, spelt)):
        spelt = whole[1]
    elif "." in spelt and re.match(_SCIENTIFIC, spelt):
        spelt = _spelt(float(spelt)) or ""
    if not 0 < len(spelt) <= MAX_TEXT or "\0" in spelt:
        raise ValueError(f"{shown(value)} is not text of 1 to {MAX_TEXT} characters")
    return _BOOLEANS.get(spelt, spelt)


def number(raw: pl.Series) -> pl.Series:
    """Finite numbers, also when written as text.

    >>> number(series([1, "2.5", "inf", "x", True])).to_list()
    [1.0, 2.5, None, None, None]
    """
    if not (raw.dtype.is_float() or raw.dtype.is_integer()):
        raw = (raw.cast(pl.String) if raw.dtype.is_decimal() else verbatim(raw)).str.strip_chars()
    # Adding zero turns -0.0 into 0.0, so that equal numbers have equal bits.
    parsed = raw.cast(pl.Float64, strict=False).to_numpy() + 0.0
    parsed[np.isinf(parsed)] = np.nan
    return pl.Series(parsed, nan_to_null=True)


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
        stamps = times.typed(raw, zone)
    elif (raw.dtype.is_float() or raw.dtype.is_integer()) and not time_format:
        stamps = times.epoch(raw)
    else:
        stamps = times.written(verbatim(raw).str.strip_chars(), zone, time_format)
    return only(stamps, stamps.is_between(times.FIRST, times.LAST))


def one_spelling_of_time(texts: pl.Series, zone: str) -> pl.Series:
    """Each ISO time on the zone's clock, and midnight as its date. Other text stays as it is.

    >>> one_spelling_of_time(series(["2026-03-09 00:00:00", "2026-03-09T06:30+01:00", "7"]), "UTC").to_list()
    ['2026-03-09', '2026-03-09T05:30:00+00:00', '7']
    """
    dated = only(texts, texts.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]").fill_null(False))
    if not dated.count():
        return texts
    local = time(dated, zone).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    spelt = local.dt.strftime("%Y-%m-%dT%H:%M:%S%.f%:z").str.replace(r"T00:00:00[+-].*", "")
    return spelt.fill_null(texts)


def one_time(value: Any, zone: str = "UTC") -> int:
    """`time` for a single value: a setting or a flag."""
    refuse_date_in_digits(value)
    stamp: int | None = time(series([value]), zone).item()
    if stamp is None:
        raise ValueError(f"{shown(value)} is not a time. Write it as in 2026-01-31 or 2026-01-31T12:00:00Z")
    return stamp


def refuse_date_in_digits(value: Any) -> None:
    """Ten digits pass, since epoch seconds look like that from 2033 on."""
    if re.fullmatch(DATE_DIGITS + "(?:[0-9]{4}|[0-9]{6})?", spelt := str(value)):
        date = f"{spelt[:4]}-{spelt[4:6]}-{spelt[6:8]}"
        raise ValueError(f"{spelt} could be a date or a number. Write a time as in {date} or {date}T12:00")


def iso(stamp: int) -> str:
    """
    >>> iso(1_500_000), iso(0)
    ('1970-01-01T00:00:01.500000Z', '1970-01-01T00:00:00Z')
    """
    return (EPOCH + stamp * times.MICROSECOND).isoformat().replace("+00:00", "Z")


def each(parse: Callable[[Any], Any], dtype: pl.DataType, **traits: Any) -> Rule:
    """The rule for a nested field, from a function that raises ValueError to say what is wrong."""

    def attempt(value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except ValueError:
            return None

    def why(value: Any) -> str:
        try:
            parse(one_object(value))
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
        value = value.decode() if type(value) is bytes else value
        is_text = (
            type(value) is str and value.strip(_SPACE).isascii() and not re.search("[_\x1c-\x1f]", value)
        )
        if is_text or type(value) in (float, int, Decimal):
            parsed = float(value) + 0.0
            if math.isfinite(parsed):
                return parsed
    raise ValueError(f"{shown(value)} is not a finite number")


def only(parsed: pl.Series, valid: pl.Series) -> pl.Series:
    """The column with a null wherever it is not valid."""
    return parsed if valid.all() else pl.select(pl.when(valid).then(parsed)).to_series()


def shown(value: Any) -> str:
    """A user's value inside a message: quoted, short, and free of control characters."""
    quoted = repr(value[:80] if isinstance(value, str) else value)
    return quoted if len(quoted) <= 80 else quoted[:77] + "..."


TEXT = Rule(text, expects(f"text of 1 to {MAX_TEXT} characters"))
NUMBER = Rule(number, expects("a finite number"), numeric=True)

Text = Annotated[str, BeforeValidator(one_text)]
