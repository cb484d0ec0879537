"""Dates as people write them, turned into ISO 8601."""

import re

import polars as pl

from monitor.base import values
from monitor.sources.files.votes import Votes

DAY_FIRST, MONTH_FIRST = "day first", "month first"
SERIAL_DAYS = (20_000, 80_000)  # 1954 to 2119 as spreadsheets count; as epoch seconds, all one day in 1970

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: f"{number:02}"
    for number, name in enumerate(_NAMES.split(), 1)
    for spelling in (name, name[:3], str(number), f"{number:02}")
} | {"sept": "09"}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_CLOCK = (
    r"(?:(?:[t:_]|,? +(?:at +)?)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?P<fraction>[.,][0-9]+)?)?\s?(?P<half>[ap])?(?:\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?(?P<offset>[+-][0-9]{2}(?::?[0-9]{2})?)?(?: utc)?)?"
)
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_IN_ORDER = {
    DAY_FIRST: rf"{_DAY}[/.-] ?(?P<month>[0-9]{{1,2}})[/.-] ?{_YEAR}",
    MONTH_FIRST: rf"(?P<month>[0-9]{{1,2}})[/.-] ?{_DAY}[/.-] ?{_YEAR}",
}
_UNAMBIGUOUS = [
    rf"(?P<year>[0-9]{{4}})[/.年-] ?(?P<month>[0-9]{{1,2}}|[a-z]{{3}})[/.月-] ?{_DAY}日?",
    rf"{_DAY}\.?[ /-]?(?P<month>[a-z]{{3,9}})\.?,?[ /-]?{_YEAR}",
    rf"(?P<month>[a-z]{{3,9}})\.? +{_DAY},? +{_YEAR}",
]
# ISO 8601 and epoch numbers, which the value rules read as they are.
STANDARD = r"^(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9:.]+(?:Z|[+-][0-9:]+)?)?|[0-9]*\.?[0-9]*)$"


def order_votes(cells: pl.Series) -> Votes:
    """The dates that show whether day or month comes first, and those like 01/02/2024."""
    parts = cells.str.extract_groups(r"^\s*(?:[A-Za-z]+,? +)?([0-9]{1,2})[/.-] ?([0-9]{1,2})[/.-] ?[0-9]{2}")
    first, second = (part.cast(pl.Int8) for part in parts.struct.unnest())
    differ = (first != second).fill_null(False)
    first, second = first.filter(differ), second.filter(differ)
    explained = {
        DAY_FIRST: first.is_between(1, 31) & second.is_between(1, 12),
        MONTH_FIRST: first.is_between(1, 12) & second.is_between(1, 31),
    }
    return Votes.of(differ.arg_true(), explained)


def iso_dates(cells: pl.Series, order: str) -> pl.Series:
    """The cells as the value rules read them. One that is no date stays as it was, to be rejected.

    >>> iso_dates(pl.Series(["3/1/24 2:05 PM", "1 March 2024", "soon"]), MONTH_FIRST).to_list()
    ['2024-03-01T14:05:00', '2024-03-01T00:00:00', 'soon']
    """
    lowered = cells.str.strip_chars().str.to_lowercase()
    result = pl.Series([None] * len(cells), dtype=pl.String)
    for date in (_IN_ORDER[order], *_UNAMBIGUOUS):
        if lowered.str.contains(pattern := f"^{_WEEKDAY}{date}{_CLOCK}$").any():
            result = result.fill_null(
                lowered.str.extract_groups(pattern).struct.unnest().select(_iso()).to_series()
            )
    return result.fill_null(cells)


def _iso() -> pl.Expr:
    year, hour, half = pl.col("year").cast(pl.Int32), pl.col("hour").cast(pl.Int32), pl.col("half")
    # As strptime does: 69 is 1969, and 68 is 2068.
    century = pl.when(pl.col("year").str.len_bytes() > 2).then(0).when(year < 69).then(2000).otherwise(1900)
    afternoon = pl.when(half == "p").then(12).otherwise(0)
    hour = pl.when(half.is_null()).then(hour.fill_null(0)).when(hour <= 12).then(hour % 12 + afternoon)
    date = pl.format(
        "{}-{}-{}",
        (year + century).cast(pl.String).str.zfill(4),
        pl.col("month").replace_strict(_MONTHS, default=None),
        pl.col("day").str.zfill(2),
    )
    written = pl.format(
        "{}T{}:{}:{}{}{}",
        date,
        hour.cast(pl.String).str.zfill(2),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00"),
        pl.col("fraction").str.replace(",", ".").fill_null(""),
        pl.coalesce("offset", pl.when(pl.col("utc").is_not_null()).then(pl.lit("Z")), pl.lit("")),
    )
    return pl.when(date.str.to_date("%Y-%m-%d", strict=False).is_not_null()).then(written)


def mistaken_for_epoch(raw: pl.Series) -> str | None:
    """What else a column of numbers looks like. As epoch seconds, either kind falls in 1970."""
    numbers = values.number(raw.head(1000)).drop_nulls()
    if len(numbers) and numbers.is_between(*SERIAL_DAYS).all():
        return "looks like a spreadsheet's count of days: if so, format it as dates and save it again"
    if len(numbers) and numbers.is_between(1990_01_01, 2099_12_31).all():
        return """looks like dates: if so, add --set 'time_format="%Y%m%d"'"""
    return None


def format_of(cell: str, order: str) -> str:
    """The `time_format` to suggest for a date whose order is in doubt.

    >>> format_of("1/2/24 3:04 PM", DAY_FIRST)
    '%d/%m/%y %I:%M %p'
    """
    halves = bool(re.search("[AP]M", cell, re.I))
    year = "%Y" if re.search(r"\d{4}(?:$|[\sT,])", cell[:12]) else "%y"
    date = ["%d", "%m"] if order == DAY_FIRST else ["%m", "%d"]
    codes = iter([*date, year, "%I" if halves else "%H", "%M", "%S", "%f"])
    zoneless = re.sub(r"(?<=:\d\d)([.\d]* ?)(?:Z|[+-]\d\d:?\d\d)$", r"\1%z", cell.strip()[:40])
    written = re.sub(r"\d+", lambda _: next(codes, ""), re.sub("[AP]M", "%p", zoneless, flags=re.I))
    return re.sub(r"[^\w %/.,:-]", "", written)
