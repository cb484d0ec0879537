"""A model's input features: their bins, and how a tally's words name them.

A feature's value is a number, a category or missing. Each bin and each category is a *slice* of the rows, and
is tallied as a segment is. A number's word holds its bin's edges, so a tally can be read without them.
"""

from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field, model_validator

from monitor.base.settings import Settings, listed
from monitor.base.values import one_text
from monitor.engine import segments
from monitor.engine.segments import MISSING
from monitor.tally import Floats, Terms, Words, at, total, words

BINS, SUM = "feature_bins", "feature_sum"  # series

_ROUND = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9)  # the edges in each power of ten, for a bare name
_DOUBLINGS = 64  # past the outer edges


class Feature(Settings):
    field: str = Field(min_length=1)
    kind: Literal["number", "category"] | None = None  # None takes each value for what it is
    edges: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if self.edges and self.kind == "category":
            raise ValueError("a category has no edges")
        if any(low >= high for low, high in pairwise(self.edges)):
            raise ValueError("list the edges from the lowest to the highest")
        return self

    @property
    def numbers(self) -> str | None:
        """The column of a frame of predictions that holds its numbers."""
        return None if self.kind == "category" else f"of {self.field}"

    @property
    def categories(self) -> str | None:
        """The name under which its categories are held and limited, as a dimension's segments are."""
        return None if self.kind == "number" else f"feature {self.field}"

    def with_edges(self, edges: tuple[float, ...]) -> "Feature":
        return Feature(field=self.field, kind=self.kind, edges=edges)

    @cached_property
    def grid(self) -> Floats:
        """All the edges, from minus infinity to infinity. A bin includes its lower one."""
        return _continued(self.edges) if self.edges else _any_scale()


def _features(given: Any) -> list[Any]:
    def one(each: Any) -> Any:
        if isinstance(each, dict):
            return {"kind": "number", **each} if each.get("edges") else each
        return each if isinstance(each, Feature) else {"field": one_text(each)}

    return list(map(one, listed(given)))


Features = Annotated[tuple[Feature, ...], BeforeValidator(_features)]


class Slice(NamedTuple):
    feature: str
    category: str | None  # None for a bin of numbers
    low: float = np.nan
    high: float = np.nan


@lru_cache(2**16)
def slice_of(word: str) -> Slice:
    _, feature, *rest = word.split("\0")
    return Slice(feature, *rest) if len(rest) == 1 else Slice(feature, None, *map(float, rest))  # type: ignore[arg-type]


def coded(rows: pl.DataFrame, feature: Feature) -> Words:
    """Each row's slice."""
    names, codes = [MISSING], np.zeros(len(rows), np.int64)
    if feature.categories and (texts := rows[segments.column(feature.categories)]).count():
        vocabulary, codes = words(texts.fill_null(MISSING))
        names = list(vocabulary)
    if feature.numbers and (column := rows[feature.numbers]).count():
        numbers, grid = column.to_numpy(), feature.grid
        first, last = grid.searchsorted([np.nanmin(numbers), np.nanmax(numbers)], "right") - 1
        bins = grid[first + 1 : last + 1].searchsorted(numbers, "right")
        held = np.bincount(bins) > 0
        codes = np.where(np.isnan(numbers), codes, (held.cumsum() + len(names) - 1)[bins])
        lows = first + np.flatnonzero(held)
        names += [
            f"{low}\0{high}" for low, high in zip(grid[lows].tolist(), grid[lows + 1].tolist(), strict=True)
        ]
    return Words([f"\0{feature.field}\0{name}" for name in names], codes)


def sums(rows: pl.DataFrame, features: tuple[Feature, ...]) -> dict[str, Terms]:
    """What the numbers' means and their intervals need, with the feature for a class."""
    own = {each.field: each.numbers for each in features if each.numbers and rows[each.numbers].count()}
    if not own:
        return {}
    numbers = np.stack([rows[column].to_numpy() for column in own.values()])
    feature, row = (known := ~np.isnan(numbers)).nonzero()
    names, found = Words(list(own), feature), numbers[known]
    return at(row, {SUM: total(found, names), f"{SUM}^2": total(found * found, names)})


@lru_cache(1)
def _any_scale() -> Floats:
    """Zero has a bin to itself."""
    rising = np.array([float(f"{step}e{power}") for power in range(-300, 301) for step in _ROUND])
    return np.concatenate([[-np.inf], -rising[::-1], [0, 5e-324], rising, [np.inf]])


def _continued(edges: tuple[float, ...]) -> Floats:
    """Past each end, the first bin is as wide as the one before it, and each further one twice as wide.

    >>> _continued((10, 20, 25))[_DOUBLINGS - 2 : -_DOUBLINGS + 2].tolist()
    [-60.0, -20.0, 0.0, 10.0, 20.0, 25.0, 30.0, 40.0, 60.0]
    """

    def beyond(edge: float, step: float) -> list[float]:
        return [float(f"{edge + step * (2.0**power - 1):.14g}") for power in range(1, _DOUBLINGS + 1)]

    widths = [high - low for low, high in pairwise(edges)] or [abs(edges[0]) or 1]
    every = [-np.inf, *beyond(edges[0], -widths[0]), *edges, *beyond(edges[-1], widths[-1]), np.inf]
    return np.unique(np.array(every) + 0.0)
