"""Numbers as a locale writes them: 1,234.5 or 1.234,5 or 1 234,5, and 12% or $12."""

import polars as pl

from monitor.sources.files.votes import Votes

_SPACES = " \u00a0\u202f\u2009'\u2019"


def _pattern(decimal: str) -> str:
    group = f"[{_SPACES}{',' if decimal == '.' else '.'}]"
    # India groups by twos above the thousands: 1,23,456.
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    if decimal == ",":
        whole = whole.rpartition("|")[0]
    return rf"^[+-]?(?:{whole})(?:[{decimal}][0-9]*)?(?:[eE][+-]?[0-9]+)?$"


def _bare(cells: pl.Series) -> pl.Series:
    signed = cells.str.strip_chars().str.replace("\u2212", "-", literal=True)
    return signed.str.replace(r"^(-?)[$€£¥]\s?|\s?[%€]$", "${1}")


def decimal_votes(cells: pl.Series) -> Votes:
    """The cells that only a decimal point explains, those that only a comma does, and those like 1,234."""
    marked = cells.filter(cells.str.contains("[.,]"))
    bare = _bare(marked)
    point, comma = (bare.str.contains(_pattern(decimal)) & bare.str.contains("[0-9]") for decimal in ".,")
    return Votes.of(cells.str.contains("[.,]").arg_true(), {".": point, ",": comma})


def plain_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """The cells as the value rules read them. One that is no number stays as it was, to be rejected.

    >>> plain_numbers(pl.Series(["1.234,5", "12,5 %", "1,2,3"]), ",").to_list()
    ['1234.5', '12.5e-2', '1,2,3']
    """
    bare = _bare(cells)
    plain = bare.str.replace_all(f"[{_SPACES}{',' if decimal == '.' else '.'}]", "").str.replace(",", ".")
    # An exponent moves the point in the text, so that 7.1% is exactly the number 0.071.
    plain = (plain + "e-2").zip_with(cells.str.contains(r"%\s*$").fill_null(False), plain)
    is_number = bare.str.contains(_pattern(decimal)) & plain.cast(pl.Float64, strict=False).is_not_null()
    return plain.zip_with(is_number.fill_null(False), cells)
