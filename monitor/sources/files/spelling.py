"""One file's way with numbers, dates and missing values, decided once for each column.

A column is decided by the first batch that shows its way. If a cell depends on that sooner, the file is read
ahead until it shows, so that every batch is read alike.
"""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import cast

import polars as pl

from monitor.base import values
from monitor.base.errors import InputError
from monitor.base.terminal import printable
from monitor.sources.decoders import rows_of
from monitor.sources.files import dates, numbers
from monitor.sources.files.votes import Votes
from monitor.sources.files.wanted import Wanted
from monitor.sources.records import Documents, Table
from monitor.sources.rows import Rows

Batch = Table | Documents | Rows

log = logging.getLogger("monitor")

_TELLING = 10_000  # cells
_NAN = {"NaN", "nan"}
_NEVER_A_CLASS = {"#N/A", "<NA>", "NaT", "NULL", "\\N"}
_SELDOM_A_CLASS = {"NA", "N/A", "n/a", "null"}
_NEVER_A_NUMBER = {*_NEVER_A_CLASS, *_SELDOM_A_CLASS, "None", "na", "-"}


@dataclass(frozen=True)
class _Verdict:
    way: str | None
    doubt: tuple[str, str] | None = None  # the place and text of a cell that reads either way


@dataclass
class Spelling:
    batches: Callable[[], Iterable[Batch]]  # the file, from its start
    wanted: Wanted
    semicolons: bool = False  # the separator of locales with a decimal comma, where 1.234 is in doubt too
    ways: dict[str, str] = field(default_factory=dict)  # how each column that needed deciding was read
    _verdicts: dict[str, _Verdict] = field(default_factory=dict)
    _numeric: dict[str, bool] = field(default_factory=dict)  # by feature

    def __iter__(self) -> Iterator[Batch]:
        wanted = self.wanted
        readers = {
            **dict.fromkeys(sorted(wanted.features | wanted.categories), self._inputs),
            **dict.fromkeys(sorted(wanted.classes), self._classes),
            **dict.fromkeys(sorted(wanted.numbers), self._numbers),
            **dict.fromkeys(sorted(wanted.times), self._times),
        }
        for index, batch in enumerate(self._rows()):
            ready = {}
            for path, read in readers.items():
                if (raw := batch.column(path)) is not None:
                    cells = _cells(raw)
                    column = raw if cells is None else _merged(raw, read(path, cells, batch))
                    ready[path] = self._nan(path, column)
            if index == 0 and not wanted.time_format:
                for path in sorted(wanted.times & ready.keys()):
                    if likeness := dates.mistaken_for_epoch(ready[path]):
                        place = printable(batch.place(0))
                        log.warning(f"{place}: {path!r} is read as seconds since 1970, but {likeness}.")
            yield replace(batch, ready=ready)

    def _rows(self) -> Iterator[Batch]:
        for batch in self.batches():
            yield cast(Batch, rows_of(batch, self.wanted.batching))

    def _nan(self, path: str, column: pl.Series) -> pl.Series:
        """NaN is a missing value, except as an output: there it is a fault, and must not pass for a class."""
        is_class = path in self.wanted.classes
        markers = _NAN - (self.wanted.named or set()) if is_class else _NAN
        if path not in self.wanted.outputs:
            return _without_nan(column, markers)
        if is_class and (cells := _cells(column)) is not None and cells.is_in(sorted(markers)).any():
            return values.series([math.nan if _is_nan(each, markers) else each for each in column.to_list()])
        return column

    def _classes(self, path: str, cells: pl.Series, batch: Batch) -> pl.Series:
        named = self.wanted.named
        cells = _without(
            cells, _NEVER_A_CLASS if named is None else (_NEVER_A_CLASS | _SELDOM_A_CLASS) - named
        )
        # Beside a missing value pandas writes the class 1 as 1.0, or as 1,0.
        return cells.str.replace(r"^(-?[0-9]+),00?$", "${1}") if cells.str.ends_with("0").any() else cells

    def _numbers(self, path: str, cells: pl.Series, batch: Batch) -> pl.Series:
        cells = _without(cells, _NEVER_A_NUMBER)
        decimal = self.wanted.decimal
        if decimal is None and cells.str.contains("[.,]").any():
            decimal = self.ways[path] = self._decimal(path, batch)
        if decimal != "," and cells.cast(pl.Float64, strict=False).null_count() == values.blank(cells).sum():
            return cells
        return numbers.plain_numbers(cells, decimal or ".")

    def _inputs(self, path: str, cells: pl.Series, batch: Batch) -> pl.Series:
        """Most cells decide whether a feature is written as numbers are. A stray one is no fault."""
        if path in self.wanted.features and path not in self._numeric:
            if not len(given := _without(cells, {"", *_NEVER_A_NUMBER, *_NAN}).drop_nulls().head(_TELLING)):
                return _without(cells, _NEVER_A_NUMBER)
            counts = {mark: values.number(numbers.plain_numbers(given, mark)).count() for mark in ".,"}
            self._numeric[path] = 2 * max(counts.values()) > len(given)
            if numbers.decimal_votes(cells).is_mixed:
                self._verdicts[path] = _Verdict(max(counts, key=counts.__getitem__))
        return (
            self._numbers(path, cells, batch) if self._numeric.get(path) else _without(cells, _NEVER_A_CLASS)
        )

    def _decimal(self, path: str, batch: Batch) -> str:
        own = self._verdict(path, numbers.decimal_votes, batch)
        if own.way or not own.doubt:
            return own.way or "."
        place, cell = own.doubt
        if "," not in cell and not self.semicolons:
            return "."
        others = {self._verdict(other, numbers.decimal_votes).way for other in sorted(self.wanted.numbers)}
        if len(shown := others - {None}) == 1:
            return shown.pop() or "."
        raise InputError(
            f"{place}: {values.shown(cell)} in {path!r} may have decimals or thousands, and no other value "
            f"shows which. {_advice(path, self.wanted)}"
        )

    def _times(self, path: str, cells: pl.Series, batch: Batch) -> pl.Series:
        cells = _without(cells, _NEVER_A_NUMBER)
        if self.wanted.time_format or (standard := cells.str.contains(dates.STANDARD)).all():
            return cells
        votes = dates.order_votes(cells)
        order = dates.DAY_FIRST
        if votes.way or len(votes.either):
            order = self.ways[path] = self._order(path, batch)
        written = dates.iso_dates(cells, order).str.replace(r"^([0-9]{9,}),([0-9]+)$", "${1}.${2}")
        return cells.zip_with(standard.fill_null(True), written)

    def _order(self, path: str, batch: Batch) -> str:
        verdict = self._verdict(path, dates.order_votes, batch)
        if verdict.way or not verdict.doubt:
            return verdict.way or dates.DAY_FIRST
        place, cell = verdict.doubt
        if re.match(r"\s*\d+\. ?\d+\. ?\d{4}", cell):  # every locale that writes dots puts the day first
            return dates.DAY_FIRST
        raise InputError(
            f"{place}: {values.shown(cell)} in {path!r} may start with the day or the month, and no "
            f"other date shows which. {_advice(path, self.wanted, cell)}"
        )

    def _verdict(
        self, path: str, examine: Callable[[pl.Series], Votes], at_hand: Batch | None = None
    ) -> _Verdict:
        if path not in self._verdicts:
            self._verdicts[path] = self._refresh(
                path, examine, chain([at_hand] if at_hand else [], self._rows())
            )
        return self._verdicts[path]

    def _refresh(
        self, path: str, examine: Callable[[pl.Series], Votes], batches: Iterable[Batch]
    ) -> _Verdict:
        doubt = None
        for batch in batches:
            if (raw := batch.column(path)) is None or (cells := _cells(raw)) is None:
                continue
            votes = examine(cells)
            if votes.is_mixed:
                first, second = sorted(rows[0] for rows in votes.only.values())
                raise InputError(
                    f"{batch.place(second)}: {path!r} mixes spellings such as {values.shown(cells[first])} "
                    f"and {values.shown(cells[second])}. {_advice(path, self.wanted, cells[first])}"
                )
            if votes.way:
                return _Verdict(votes.way)
            if len(votes.either) and not doubt:
                doubt = batch.place(votes.either[0]), cells[votes.either[0]]
        return _Verdict(None, doubt)


def _advice(path: str, wanted: Wanted, cell: str = "") -> str:
    if path not in wanted.times:
        return (
            """Set `decimal` to the mark before the decimals: --set 'decimal=","' or --set 'decimal="."'."""
        )
    day_first, month_first = (dates.format_of(cell, order) for order in (dates.DAY_FIRST, dates.MONTH_FIRST))
    return f"""Set `time_format`: --set 'time_format="{day_first}"' or --set 'time_format="{month_first}"'."""


def _cells(raw: pl.Series) -> pl.Series | None:
    """The text in a raw column, or None if it has none."""
    if raw.dtype == pl.Object:
        return pl.Series([cell if type(cell) is str else None for cell in raw.to_list()], dtype=pl.String)
    return raw.cast(pl.String) if raw.dtype in (pl.String, pl.Categorical, pl.Enum) else None


def _merged(raw: pl.Series, cells: pl.Series) -> pl.Series:
    """The raw column with these cells in place of its text."""
    if raw.dtype != pl.Object:
        return cells
    pairs = zip(raw.to_list(), cells.to_list(), strict=True)
    return values.series([cell if type(value) is str else value for value, cell in pairs])


def _without_nan(column: pl.Series, markers: set[str]) -> pl.Series:
    if column.dtype == pl.Object:
        return values.series([None if _is_nan(value, markers) else value for value in column.to_list()])
    if column.dtype == pl.String:
        return _without(column, markers)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _is_nan(value: object, markers: set[str]) -> bool:
    return (
        value.strip() in markers if isinstance(value, str) else isinstance(value, float) and math.isnan(value)
    )


def _without(cells: pl.Series, markers: set[str]) -> pl.Series:
    return values.only(cells, ~cells.str.strip_chars().is_in(sorted(markers)))
