"""What each column of a sample seems to hold."""

import pickle
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from monitor.base import values
from monitor.sources import paths
from monitor.sources.files import dates, numbers
from monitor.tasks import lists
from monitor.tasks.feedback import Feedback
from monitor.tools.init.words import ID, TIME

Kind = Literal["time", "number", "class", "sentence", "list", "vector", "map", "boxes", "scored"]

ROWS = 50_000
_CELL_BYTES = 64
_MORE_BYTES = 8 * 2**20  # the sample ends early once its cells have that much beyond _CELL_BYTES each
MOST_COLUMNS = 500
_NEARLY_ALL = 0.9
_MISSING = ["NA", "N/A", "#N/A", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "None", "\\N"]
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\dA-Za-z_]+")
_EPOCHS = (946_684_800_000_000, 4_102_444_800_000_000)  # the years 2000 to 2099
DATE = "%Y%m%d"
_CLOCK_DIGITS = {"": 0, "%H": 2, "%H%M": 4, "%H%M%S": 6}


@dataclass(eq=False)
class Column:
    name: str
    raw: pl.Series
    known_as: str = ""  # whose words count, where those of the path would mislead

    @cached_property
    def words(self) -> list[str]:
        """
        >>> Column("output.predictedFare_v2", pl.Series()).words
        ['output', 'predicted', 'fare', 'v', '2']
        """
        return [word.lower() for word in _WORD.findall(self.known_as or self.name)]

    @cached_property
    def given(self) -> pl.Series:
        """The cells that hold something."""
        return self.raw.filter(
            ~values.blank(self.raw) & ~values.verbatim(self.raw).is_in(_MISSING).fill_null(False)
        )

    @cached_property
    def texts(self) -> pl.Series:
        return values.text(self.given).drop_nulls()

    @cached_property
    def classes(self) -> list[str]:
        """The distinct values, the most common first."""
        return [name for name, _ in Counter(self.texts).most_common()]

    @cached_property
    def numbers(self) -> pl.Series:
        """Read with whichever decimal mark reads more of them."""
        cells = values.verbatim(self.given)
        read = [values.number(each).drop_nulls() for each in (self.given, *_respelt(cells))]
        return max(read, key=len)

    @cached_property
    def nested(self) -> list[Any]:
        return [each for each in values.objects(self.given.head(2000)) if isinstance(each, list | dict)]

    @cached_property
    def width(self) -> int:
        """Of lists that are all of one length; otherwise 0."""
        lengths = {len(each) if isinstance(each, list) else 0 for each in self.nested}
        return lengths.pop() if len(lengths) == 1 else 0

    @cached_property
    def places(self) -> np.ndarray:
        """Such lists as rows of numbers, with true as 1 and NaN for anything else."""
        items = values.series([item for cell in self.nested for item in cell] if self.width else [])
        found = values.number(items).fill_null(values.truth(items).cast(pl.Float64))
        return found.to_numpy().reshape(-1, self.width or 1)

    @property
    def is_hot(self) -> bool:
        """Whether each list has a 1 or 0 for every class."""
        return self.width > 1 and bool(np.isin(self.places, (0, 1)).all())

    @property
    def sums_to_one(self) -> bool:
        return self.width > 1 and bool(
            np.isclose(self.places.sum(axis=1), 1, atol=0.02).mean() >= _NEARLY_ALL
        )

    def inside(self, path: str | int) -> "Column":
        """A field of its records or a place of its lists, under the path that reads it."""
        found = values.series(paths.follow(self.raw.to_list(), str(path)))
        return Column(f"{self.name}.{path}", found, self.known_as and f"{self.known_as}.{path}")

    def at(self, rows: Sequence[int]) -> "Column":
        if self.raw.dtype != pl.Object:
            return replace(self, raw=self.raw.gather(pl.Series(rows, dtype=pl.UInt32)))
        cells = self.raw.to_list()
        return replace(self, raw=values.series([cells[row] for row in rows]))

    @cached_property
    def is_constant(self) -> bool:
        cells = self.raw.to_list()
        return len(cells) > 1 and cells.count(cells[0]) == len(cells)

    @property
    def is_enveloped(self) -> bool:
        return self.name == "$key" or self.name.startswith(("$key.", "$header."))

    @property
    def is_unnamed(self) -> bool:
        """As is the index that pandas and R write first, or that pandas adds to Parquet."""
        return self.name in ("column (1)", "__index_level_0__")

    @property
    def is_index(self) -> bool:
        return self.is_unnamed or self.says("unnamed", "index", "row") > 0 or not self.words

    @cached_property
    def is_thumbs(self) -> bool:
        return self.kind == "class" and Feedback().label.parse(self.given).count() >= _NEARLY_ALL * len(
            self.given
        )

    @cached_property
    def time_format(self) -> str | None:
        """That of dates in digits alone. As epoch numbers they would be in the 1970s, or after 2032."""
        if self.says("version") or (self.says(*ID) and not self.says(*TIME)):
            return None
        for clock, digits in _CLOCK_DIGITS.items():
            fitting = self.texts.filter(self.texts.str.contains(f"^{values.DATE_DIGITS}[0-9]{{{digits}}}$"))
            if values.time(fitting, time_format=DATE + clock).count() >= _NEARLY_ALL * len(self.given):
                return DATE + clock
        return None

    @cached_property
    def stamps(self) -> pl.Series:
        """Roughly: a date may be read day first where the month is."""
        if self.given.dtype.is_temporal() or self.time_format:
            return values.time(self.given, time_format=self.time_format).drop_nulls()
        cells = values.verbatim(self.given)
        spellings = (dates.iso_dates(cells, order) for order in (dates.DAY_FIRST, dates.MONTH_FIRST))
        return max((values.time(each).drop_nulls() for each in (cells, *spellings)), key=len)

    @cached_property
    def kind(self) -> Kind:
        most = _NEARLY_ALL * len(self.given)
        if self.nested and len(self.nested) >= min(most, 2000) / 2:
            return "list" if self.is_hot else _nested_kind(self.nested)
        if len(self.numbers) >= most and self.given.dtype != pl.Boolean:
            is_epoch = self.says(*TIME) and self.stamps.is_between(*_EPOCHS).sum() >= most
            return "time" if is_epoch or self.time_format else "number"
        if self.texts.str.contains("[0-9]").sum() >= most and len(self.stamps) >= most:
            return "time"
        spaced = (values.verbatim(self.given).str.count_matches(" ") > 0).sum()
        is_free = self.uniqueness > 0.5 or self.texts.is_empty()  # all are too long to be classes
        return "sentence" if spaced > most / 2 and is_free else "class"

    @property
    def uniqueness(self) -> float:
        return len(self.classes) / max(len(self.texts), 1)

    @property
    def is_epoch(self) -> bool:
        """Of a time, whether it is a count since 1970."""
        return len(self.numbers) > 0 and not self.time_format

    @property
    def is_whole(self) -> bool:
        return self.kind == "number" and bool((self.numbers == self.numbers.round()).all())

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("class", "sentence") or self.is_whole

    @property
    def is_truth(self) -> bool:
        return values.truth(self.given).count() >= 0.99 * len(self.given)

    @property
    def is_probability(self) -> bool:
        inside = self.kind == "number" and self.numbers.is_between(0, 1).sum() >= 0.99 * len(self.numbers)
        return inside and not self.is_whole

    def says(self, *words: str) -> int:
        """More, the earlier the first of these words that the name has; 0 if it has none."""
        return next((len(words) - place for place, word in enumerate(words) if word in self.words), 0)


def profile(batches: Iterable[Mapping[str, pl.Series]]) -> list[Column]:
    """The columns of the first rows that hold anything."""
    found: dict[str, list[Any]] = {}
    rows = more = 0
    for batch in batches:
        for name, column in batch.items():
            earlier = found.setdefault(name, [])
            cells = column.head(ROWS - rows).to_list()
            earlier += [None] * (rows - len(earlier)) + cells
            more += max(len(pickle.dumps(cells)) - _CELL_BYTES * len(cells), 0)
        rows = min(ROWS, rows + max(map(len, batch.values()), default=0))
        if rows == ROWS or more > _MORE_BYTES:
            break
    columns = [
        Column(name, values.series(cells + [None] * (rows - len(cells)))) for name, cells in found.items()
    ]
    return without_parts(columns)


def within(columns: list[Column], rows: Sequence[int]) -> list[Column]:
    """These rows of the columns that hold something there."""
    return [found for each in columns if len((found := each.at(rows)).given)]


def without_parts(columns: list[Column]) -> list[Column]:
    """Spark's vectors and a classifier's {labels, scores} are records, whose parts mean nothing alone."""
    wholes = tuple(f"{each.name}." for each in columns if each.nested and each.kind != "map")
    return [each for each in columns if len(each.given) and not each.name.startswith(wholes)]


def distinct(columns: list[Column]) -> int:
    cells = [values.verbatim(each.raw).alias(str(place)) for place, each in enumerate(columns)]
    return pl.DataFrame(cells).n_unique() if cells else 0


def overlap(known: pl.Series, cells: pl.Series) -> float:
    """The share of the cells that are among the known ones."""
    return int(cells.is_in(known.implode()).sum()) / max(len(cells), 1)


def _respelt(cells: pl.Series) -> list[pl.Series]:
    return [numbers.plain_numbers(cells, mark) for mark in ".,"]


def _scores_classes(cell: Any) -> bool:
    """Whether it is a classifier's list of {label, score}, or its {labels, scores}."""
    match cell:
        case [[dict(), *_] as batch_of_one]:
            return _scores_classes(batch_of_one)
        case [{"label": _} | {"class": _}, *_]:
            return lists.entries(cell, any_key=True) is not None
        case {"labels": list(), "scores": list()}:
            return True
    return False


def _nested_kind(cells: list[Any]) -> Kind:
    items = [item for cell in cells if isinstance(cell, list) for item in cell]
    if any(isinstance(item, dict) and item.keys() & {"box", "bbox"} for item in items):
        return "boxes"
    if any(map(_scores_classes, cells)):
        return "scored"
    if not any(isinstance(cell, list) for cell in cells):
        return "map"
    return "vector" if any(isinstance(item, float) for item in items) else "list"
