import polars as pl
import pytest

from monitor.base import values
from monitor.tasks.lists import exploded, list_of
from tests.tasks.support import refusal

IDS = list_of(values.TEXT, "ids", most=3)


@pytest.mark.parametrize(
    "raw",
    [
        values.series([[1, 2], None, [], [3, None], [1, 2, 3, 4], [5.0]]),
        pl.Series([[1, 2], None, [], [3, None], [1, 2, 3, 4], [5]]),
        pl.Series(['[1, "2"]', None, " []", "[3, ", "[1, 2, 3, 4]", "[5]"]),
    ],
    ids=["objects", "lists", "json"],
)
def test_each_row_is_judged_alone(raw):
    assert IDS.parse(raw).to_list() == [["1", "2"], None, [], None, None, ["5"]]


def test_columns_of_other_types():
    assert IDS.parse(pl.Series([[1, 2], None], dtype=pl.Array(pl.Int8, 2))).to_list() == [["1", "2"], None]
    assert IDS.parse(pl.Series([[], []])).to_list() == [[], []]
    assert IDS.parse(pl.Series([1.5])).to_list() == [None]


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ("a", "is not a list of ids"),
        ("[1, 2, 3, 4]", "does not have 0 to 3 ids"),
        ([[1]], "has an item that is not text"),
    ],
)
def test_refusals(value, why):
    assert why in refusal(IDS, value)


def test_items_know_their_row():
    assert exploded(pl.Series([["a", "b"], [], None, ["c"]])).rows() == [(0, "a"), (0, "b"), (3, "c")]
