"""Any number of classes: a list of their names, or a 1 or 0 for each place, as scikit-learn has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from monitor.base import values
from monitor.base.values import Rule
from monitor.tally import Bools
from monitor.tasks import lists
from monitor.tasks.classes import flagged, named_class

_ON, _OFF, _SIGNED = ("1", "true"), ("0", "false"), "-1"


def classes_rule(classes: Sequence[str] | None, multi_hot: bool | None) -> Rule:
    """It gives each row's classes in order. Without `classes`, a null stands for each place that is off,
    since nothing else tells how many there are."""
    listed = lists.list_of(values.TEXT, "classes", listed=None if multi_hot else flagged)
    named = lists.list_of(named_class(classes), "classes", listed=flagged)

    def parse(raw: pl.Series) -> pl.Series:
        given = listed.parse(raw)
        hot, doubtful = _kinds(given, classes, multi_hot)
        items = lists.exploded(given)
        row, item = items["row"].to_numpy(), items["item"]
        if hot.any():
            place = pl.Series(lists.places(row))
            names = (
                pl.Series(classes).gather(place.clip(0, len(classes) - 1))
                if classes
                else place.cast(pl.String)
            )
            item = values.only(names, item.is_in(_ON)).zip_with(pl.Series(hot[row]), item)
        valid = given.is_not_null().to_numpy() & ~doubtful
        kept = pl.DataFrame({"row": row, "item": item})
        if classes:
            valid[row[(~item.is_in(classes)).fill_null(False).to_numpy()]] = False
        padding = pl.col("item").is_null()
        kept = kept.filter(~padding) if classes else kept
        kept = kept.filter(padding | pl.struct("row", "item").is_first_distinct()).sort("row", "item")
        return lists.regrouped(kept["row"].to_numpy(), kept["item"], valid)

    def why(value: Any) -> str:
        given = listed.parse(values.series([value]))
        if given.has_nulls() or not _kinds(given, classes, multi_hot)[1].any():
            return (listed if given.has_nulls() else named).why(value)
        if multi_hot or len(given[0]) > 2:
            places = f"each of the {len(classes)} `classes`" if classes else "each class"
            return f"is not a 1 or 0 for {places} (for a list of classes, set `multi_hot: false`)"
        return "may be classes, or a 1 or 0 for each of two: set `multi_hot` to false or true"

    return Rule(parse, why, classes=lambda names: names)


def _kinds(given: pl.Series, classes: Sequence[str] | None, multi_hot: bool | None) -> tuple[Bools, Bools]:
    """Which lists are multi-hot, and which can be read neither way. A list of names has no repeats."""

    def only(*spellings: str) -> Bools:
        return given.list.eval(pl.element().is_in(spellings)).list.all().fill_null(False).to_numpy()

    length = given.list.len().fill_null(0).to_numpy()
    fits = only(*_ON, *_OFF) & (length == len(classes) if classes else length > 0)
    if multi_hot is not None:
        return fits & multi_hot, ~fits & (length > 0) & multi_hot
    repeats = (given.list.n_unique().fill_null(0).to_numpy() < length) & only(*_ON, *_OFF, _SIGNED)
    repeats |= given.list.count_matches("0").fill_null(0).to_numpy() > 1  # a count or a class for each place
    could_be_names = only(*classes) if classes else ~only("true", "false")
    hot = fits & ((length > 2) | ~could_be_names)
    return hot, repeats & ~hot & np.logical_or(could_be_names, length > 2)
