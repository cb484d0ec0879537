"""The rows of totals that a spreadsheet puts below its records."""

import re
from collections.abc import Callable, Sequence
from itertools import islice

import polars as pl

from monitor.base import values
from monitor.base.terminal import printable
from monitor.sources.files import numbers
from monitor.sources.files.layout import NUMBER

MOST_ROWS = 3

_MOST_COLUMNS = 10  # that are looked into, since each is parsed anew
_TOTAL = re.compile(
    r"(?:(?:grand |overall )?totals?(?: g[ée]n[ée]ral| geral)?|sum(?:me|ma)?|somme|gesamt(?:ergebnis|summe)?"
    r"|totaal|total[et]|razem|итого|всего|合計|合计|总计|총계)(?: \(.*\))? ?:?",
    re.I,
)
_BESIDE = re.compile(r"(?:average|avg|mean|count|sub-?total):?", re.I)  # too likely a class to stand alone

Cells = Callable[[int], pl.Series]  # a column's text, down to the last row


def count(last: Sequence[Sequence[str]], column: Cells) -> int:
    """How many of a table's last rows hold totals."""
    words: list[str] = []
    while len(words) < len(last) and (word := _heading(last[-1 - len(words)], column)):
        words.append(word)
    if any(map(_TOTAL.fullmatch, words)):
        return len(words)
    return int(bool(last) and _adds_up(last[-1], column))


def warning(name: str, row: Sequence[str]) -> str:
    shown = values.shown(", ".join(filter(None, row)))
    return printable(f"{name}: the totals at its end are left out: {shown}. If that is a record, move it up.")


def _heading(row: Sequence[str], column: Cells) -> str | None:
    """A word such as "Total" that is seen nowhere else in its column, beside numbers.

    Unless it comes first and is the only text, it could well be a class, so the row must show more.
    """
    amounts, texts = _kinds(row)
    at = next(
        (at for at in texts if any(each.fullmatch(row[at].strip()) for each in (_TOTAL, _BESIDE))), None
    )
    if at is None or not amounts or (column(at).str.strip_chars() == row[at].strip()).sum() > 1:
        return None
    is_plain = len(texts) == 1 and (at < amounts[0] or _has_gap(row, column))
    return row[at].strip() if is_plain or _are_sums(amounts, column) else None


def _adds_up(row: Sequence[str], column: Cells) -> bool:
    """With no such word, it takes two sums and a gap."""
    amounts, texts = _kinds(row)
    return len(amounts) > 1 and len(texts) <= 1 and _has_gap(row, column) and _are_sums(amounts, column)


def _kinds(row: Sequence[str]) -> tuple[list[int], list[int]]:
    """The places of a row's numbers, and those of its other text."""
    filled = {
        at: NUMBER.fullmatch(cell.strip()) for at, cell in enumerate(row) if cell.strip() not in ("", "-")
    }
    return [at for at in filled if filled[at]], [at for at in filled if not filled[at]]


def _has_gap(row: Sequence[str], column: Cells) -> bool:
    """Whether it lacks a value that every record has."""
    empty = (at for at, cell in enumerate(row) if not cell.strip())
    return any(values.blank(column(at)).sum() == 1 for at in islice(empty, _MOST_COLUMNS))


def _are_sums(places: list[int], column: Cells) -> bool:
    return all(any(_is_sum(column(at), mark) for mark in ".,") for at in places[:_MOST_COLUMNS])


def _is_sum(cells: pl.Series, decimal: str) -> bool:
    found = values.number(numbers.plain_numbers(cells, decimal)).fill_null(0).to_numpy()
    above, last = found[:-1], found[-1]
    return bool((above != 0).sum() > 1 and abs(above.sum() - last) <= 1e-3 * abs(last))
