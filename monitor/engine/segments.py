"""Dimensions, and how a tally's words name their segments."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import polars as pl
from pydantic import BeforeValidator, Field, field_validator

from monitor.base.settings import Settings, listed
from monitor.base.values import one_text
from monitor.tally import Tally, Words, words

MISSING, OTHER = "(missing)", "(other)"


class Segment(NamedTuple):
    dimension: str
    value: str


WHOLE = Segment("all", "all")


class WordRange(NamedTuple):
    """A tally's words are sorted, so those of one dimension stand together."""

    start: int
    end: int

    @staticmethod
    def of(dimension: str, words: tuple[str, ...]) -> "WordRange":
        return WordRange(bisect_left(words, f"{dimension}\0"), bisect_left(words, f"{dimension}\1"))


class Cut(Settings):
    """One field of a dimension: its values as they are, or its numbers cut at edges."""

    field: str = Field(min_length=1)
    edges: tuple[float, ...] = ()

    @field_validator("edges")
    @classmethod
    def _ascending(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if not edges or any(low >= high for low, high in pairwise(edges)):
            raise ValueError("list one or more edges, from the lowest to the highest")
        return edges

    @property
    def ranges(self) -> list[str]:
        """The segments between the edges. Each includes its lower edge.

        >>> Cut(field="amount", edges=(10, 100)).ranges
        ['<10', '10-100', '>=100']
        """
        edges = [one_text(edge) for edge in self.edges]
        return [f"<{edges[0]}", *map("-".join, pairwise(edges)), f">={edges[-1]}"] if edges else []


def _cuts(given: Any) -> list[Any]:
    return [cut if isinstance(cut, dict | Cut) else {"field": one_text(cut)} for cut in listed(given)]


Dimension = Annotated[tuple[Cut, ...], BeforeValidator(_cuts), Field(min_length=1)]

# Every prediction is tallied under its version, so the versions add up to the whole population.
VERSION = "version"


def name(dimension: Dimension) -> str:
    return ",".join(cut.field for cut in dimension)


def named(given: Any) -> str:
    """A dimension's name, from that or from a list of its fields."""
    return ",".join(map(one_text, listed(given)))


def column(dimension: str) -> str:
    """The column of a frame of predictions that holds their segments."""
    return f"by {dimension}"


def crossed(parts: Sequence[pl.Series]) -> pl.Series:
    r"""Several texts as one, which no other texts give.

    >>> crossed([pl.Series(["DE", "a,b"]), pl.Series(["ios", "c"])]).to_list()
    ['DE,ios', 'a\\,b,c']
    """
    if len(parts) == 1:
        return parts[0]
    escaped = [part.str.replace_many(["\\", ","], ["\\\\", "\\,"]) for part in parts]
    return pl.select(pl.concat_str(escaped, separator=",")).to_series()


def uncrossed(value: str) -> list[str]:
    return [re.sub(r"\\(.)", r"\1", part) for part in re.findall(r"(?:\\.|[^,])+", value, re.DOTALL)]


def with_part(value: str, place: int, part: str) -> str:
    r"""A crossed segment with one of its texts replaced.

    >>> print(with_part(r"v2,a\,b", 0, "v1,1"))
    v1\,1,a\,b
    """
    parts = uncrossed(value)
    parts[place : place + 1] = [part]
    return _joined(parts)


def one_crossed(parts: Sequence[str]) -> str:
    """`crossed` for a single row."""
    return parts[0] if len(parts) == 1 else _joined(parts)


def _joined(parts: Sequence[str]) -> str:
    return ",".join(each.replace("\\", "\\\\").replace(",", "\\,") for each in parts)


def coded(rows: pl.DataFrame, dimension: str) -> Words:
    vocabulary, codes = words(rows[column(dimension)])
    return Words([f"{dimension}\0{value}" for value in vocabulary], codes)


def whole_count(tally: Tally, name: str) -> int:
    """A series of counts, added up for the whole population."""
    if (series := tally.series.get(name)) is None:
        return 0
    start, end = WordRange.of(VERSION, tally.words)
    return int(series.n[0, (start <= series.text_keys[0]) & (series.text_keys[0] < end)].sum())
