"""Where the table is among the rows that a person or a spreadsheet saved."""

import re
from collections import Counter
from collections.abc import Sequence

from monitor.base.errors import InputError
from monitor.sources.files.wanted import Wanted
from monitor.sources.records import folded

TOP_ROWS = 100  # the header is among these
MAX_COLUMNS = 20_000
NUMBER = re.compile(r"[-+$€£]?[\d.,\s']*\d(?:[eE][-+]?\d+)?\s?[%€]?")


def header_row(rows: Sequence[Sequence[str]], wanted: Wanted) -> tuple[int, int]:
    """The index of the header among the top rows, and how many wanted columns it names.

    It is the first row that spans the table, unless another row of words names more wanted columns.

    >>> header_row([["Scores of March"], [], ["id", "score"], ["a", "0.5"]], Wanted())
    (2, 0)
    >>> header_row([["", "y_true"], ["3", "4.0"]], Wanted())
    (0, 0)
    """
    names = {folded(name) for name in wanted.columns}
    spans = [span(row) for row in rows]
    usual = max(Counter(filter(None, spans)).items(), key=lambda each: (each[1], each[0]), default=(0, 0))[0]
    margin = min((_margin(row) for row in rows if span(row)), default=0)

    def rank(index: int) -> tuple[int, bool, bool, int]:
        cells = [cell.strip() for cell in rows[index] if cell.strip()]
        # One cell may be empty: pandas and R give their row numbers no name.
        spanning = spans[index] >= usual and len(cells) >= max(
            spans[index] - margin - 1, min(usual - margin, 2)
        )
        # So one name alone heads a pandas Series, unless a gap sets it apart as a title.
        spanning |= spans[index : index + 2] == [2, 2] and usual == 2 and not rows[index][0]
        matches = len(names.intersection(map(folded, cells)))
        if not spanning and any(map(NUMBER.fullmatch, cells)):
            matches = 0
        return matches, spanning, bool(cells), -index

    index = max(range(len(rows)), key=rank)
    return index, rank(index)[0]


def span(row: Sequence[str]) -> int:
    """The number of cells up to the last one that holds something."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


def _margin(row: Sequence[str]) -> int:
    return next(index for index, cell in enumerate(row) if cell.strip())


def column_names(header: Sequence[str], wanted: Wanted, place: str) -> list[str]:
    """A distinct name for each cell of the header."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{place}: the header has more than {MAX_COLUMNS:,} columns.")
    asked = {folded(name) for name in wanted.columns}
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip()
        if name in names and folded(name) in asked:
            raise InputError(f"{place}: two columns are called {name!r}. Rename one of them.")
        while not name or name in names:
            name = f"{name or 'column'} ({position})"
        names[name] = None
    return list(names)
