"""What mistakes cost: so much each, or what a field of the prediction says."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import PlainSerializer, PlainValidator

from monitor.base import values
from monitor.tally import Floats, Groups, Ints, Terms, Words, at, count, total, weights
from monitor.tally.arrays import distinct
from monitor.tally.floats import MAX_WEIGHT
from monitor.tasks import stats
from monitor.tasks.stats import Estimates

AMOUNT = values.between(0, MAX_WEIGHT)
_FIXED = -2  # in place of a field's word

Matrix = Mapping[tuple[str, str], float | str]  # by label and predicted class


def _cost(given: Any) -> float | str:
    try:
        return values.one_number(given)
    except ValueError:
        if not isinstance(given, str) or given.strip().lower().lstrip("+-.") in ("", "nan", "inf"):
            raise ValueError("write a number, or the name of a field") from None
        return given


Cost = Annotated[float | str, PlainValidator(_cost), PlainSerializer(lambda cost: cost)]


def fields(costs: Iterable[float | str]) -> tuple[str, ...]:
    return tuple(sorted({each for each in costs if isinstance(each, str)}))


def column(field: str) -> str:
    """The column of a frame of predictions that holds a field's amounts."""
    return f"cost {field}"


def amounts(rows: pl.DataFrame, names: Sequence[str]) -> tuple[Ints, Words, Floats]:
    """The row, the field and the value of each amount that is given."""
    given = np.stack([rows[column(name)].to_numpy() for name in names])
    field, row = (~np.isnan(given)).nonzero()
    return row, Words(names, field), given[field, row]


def tally(rows: pl.DataFrame, names: Sequence[str], actual: Words, predicted: Words) -> dict[str, Terms]:
    if not names:
        return {}
    row, field, amount = amounts(rows, names)
    cell, weight = (field, actual.take(row), predicted.take(row)), weights(rows, row)
    return at(row, {"costs": total(amount, *cell, weight=weight), "costed": count(*cell, weight=weight)})


def of_mistakes(tally: Groups, costs: Matrix) -> Estimates:
    cells, (each, by_field) = tally.table("confusion"), _by_cell(tally, costs)
    found = stats.finite(cells.runs.sum(each * cells.amount + tally.table("costs").at(by_field)[0]))
    return qualified(found, tally, costs)


def qualified(found: Estimates, tally: Groups, costs: Matrix) -> Estimates:
    """With a word wherever a row that has a cost by a field lacks its amount."""
    if not (names := " or ".join(map(repr, fields(costs.values())))):
        return found
    cells, (_, by_field) = tally.table("confusion"), _by_cell(tally, costs)
    lacking = (
        cells.runs.sum((by_field[1] != _FIXED) & (tally.table("costed").at(by_field)[0] < cells.amount)) > 0
    )
    noted = found.noting(lacking & ~np.isnan(found.value), f"some rows have no number in {names}, and cost 0")
    return noted.unless(lacking & ~tally.has("costed"), f"no labelled prediction has a number in {names}")


def _by_cell(tally: Groups, costs: Matrix) -> tuple[Floats, Ints]:
    """For each cell of the confusion matrix: its fixed cost, and its keys among the amounts."""
    cells = tally.table("confusion").keys
    pairs, pair = distinct(cells[1:3])
    own = [costs.get((tally.words[actual], tally.words[said]), 0.0) for actual, said in pairs.T.tolist()]
    each = np.array([0.0 if isinstance(cost, str) else cost for cost in own])
    field = np.array([tally.code(cost) if isinstance(cost, str) else _FIXED for cost in own], np.int64)
    return each[pair], np.vstack([cells[0], field[pair], cells[1:3]])
