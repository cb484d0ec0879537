"""Reading class names, and scores by class."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import AfterValidator

from monitor.base import values
from monitor.base.values import Rule, Text
from monitor.tasks import lists


def _distinct(classes: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(classes)) < len(classes) or not classes:
        raise ValueError("list each class once")
    return classes


Classes = Annotated[tuple[Text, ...], AfterValidator(_distinct)]


def named_class(classes: Sequence[str] | None) -> Rule:
    def parse(raw: pl.Series) -> pl.Series:
        name = values.text(raw)
        return name if classes is None else values.only(name, name.is_in(classes).fill_null(False))

    what = "a class" if classes is None else f"one of the classes {values.shown(list(classes))}"
    return Rule(parse, values.expects(what), classes=lambda names: names.reshape((-1, 1)))


def one_class(classes: Sequence[str] | None) -> Rule:
    """A class by name, or one-hot: a map from class to 1 or 0, or such a list in the order of `classes`."""
    named = named_class(classes)

    def is_name(cell: Any, value: Any) -> bool:
        """Whether text that reads as JSON, such as the range "[0, 10]", is a class all the same."""
        return type(cell) is str and (type(value) is list if classes is None else cell.strip() in classes)

    def parse(raw: pl.Series) -> pl.Series:
        in_cells = raw.dtype == pl.String and raw.str.contains(r"^\s*[\[{]").any()
        if in_cells or raw.dtype.is_nested() or raw.dtype == pl.Object:
            cells = zip(raw.to_list(), values.objects(raw), strict=True)
            raw = values.series(
                [cell if is_name(cell, value) else _hot(value, classes) for cell, value in cells]
            )
        return named.parse(raw)

    def why(value: Any) -> str:
        advice = ""
        if type(found := values.one_object(value)) is list and len(found) > 1:
            advice = " (a one-hot list needs `classes`, and probabilities go in `fields.scores`)"
        elif found != found:
            advice = " (if NaN is the name of one, list it in `classes`)"
        return f"{named.why(value)}, by name or one-hot{advice}"

    return replace(named, parse=parse, why=why)


def _hot(value: Any, classes: Sequence[str] | None) -> Any:
    if not isinstance(value, dict | list):
        return value
    chosen = _flagged(value, classes)
    return chosen[0] if chosen and len(chosen) == 1 else None


def flagged(value: Any) -> Any:
    """A map from class to 1 or 0 as the list of the classes at 1. Anything else stays as it is."""
    return _flagged(value, None) if isinstance(value, dict) else value


def _flagged(value: Any, classes: Sequence[str] | None) -> list[str] | None:
    try:
        flags = {name: values.one_truth(values.one_text(flag)) for name, flag in _entries(value, classes)}
    except ValueError:
        return None
    return None if None in flags.values() else [name for name, flag in flags.items() if flag]


def scores(classes: Sequence[str] | None, least: int = 1, by_place: bool = False) -> Rule:
    """Probabilities by class, kept in the order of `classes`, or else of their names.

    With `by_place`, a list needs no `classes`: its places are 0, 1, 2 and so on.
    """

    def in_order(value: Any) -> lists.Pairs | None:
        if type(value) not in (list, tuple):
            return None
        if pairs := lists.entries(value, any_key=True):
            return pairs
        names = classes or (range(len(value)) if by_place else None)
        return (names, value) if names is not None and len(value) == len(names) else None

    def parse(raw: pl.Series) -> pl.Series:
        if classes and len(classes) <= lists.MAX_ITEMS and raw.dtype == pl.List(pl.Float64):
            return _in_places(raw, classes)
        given, valid = lists.numbered(raw, in_order)
        order = pl.Enum(classes or given["name"].drop_nulls().unique().sort())
        place = pl.col("name").cast(order, strict=False).to_physical()
        given = given.with_columns(cell=pl.col("row") * len(order.categories) + place).sort("row", "cell")
        sound = pl.col("number").is_between(0, 1) & pl.col("cell").ne_missing(pl.col("cell").shift())
        row = given["row"].to_numpy()
        valid[given.filter(pl.col("cell").is_null() | ~sound)["row"].to_numpy()] = False
        valid &= np.bincount(row, minlength=len(raw)) >= least
        return lists.regrouped(row, given.select(**{"class": "name"}, score="number").to_struct(), valid)

    def why(value: Any) -> str:
        try:
            value = lists.one_entry(values.one_object(value))
            pairs = in_order(value)
            entries = _entries(value, classes) if pairs is None else _once(zip(*pairs, strict=True))
            for name, score in entries:
                if classes is not None and name not in classes:
                    raise ValueError(f"{values.shown(name)} is not one of `classes`")
                if type(score) is list:
                    raise ValueError(
                        f"{values.shown(name)} has several scores. Name each class's own in `fields.scores`, "
                        "as in {a: COLUMN.0.1, b: COLUMN.1.1}"
                    )
                if not 0 <= values.one_number(score) <= 1:
                    raise ValueError(
                        f"the score of {values.shown(name)} is not from 0 to 1. "
                        "Give probabilities, or a `prediction` with `fields.scores` set to null"
                    )
        except ValueError as error:
            return f"is refused: {error}"
        return f"has more than {lists.MAX_ITEMS:,} scores" if entries else "holds no score"

    return Rule(parse, why, numeric=True, classes=classes_of)


def _in_places(raw: pl.Series, classes: Sequence[str]) -> pl.Series:
    """Typed lists with a probability for each class, read without a Python object for each."""
    valid = (raw.list.len() == len(classes)).fill_null(False).to_numpy().copy()
    row, score = np.flatnonzero(valid).repeat(len(classes)), raw.filter(valid).explode(empty_as_null=False)
    valid[row[~score.is_between(0, 1).fill_null(False).to_numpy()]] = False
    names = pl.Series(classes).gather(np.tile(np.arange(len(classes)), len(row) // len(classes)))
    return lists.regrouped(
        row, pl.DataFrame({"class": names, "score": values.number(score)}).to_struct(), valid
    )


def classes_of(parsed: pl.Series) -> pl.Series:
    """The classes in a column of lists of structs."""
    return parsed.list.eval(pl.element().struct.field("class"))


def _once(given: Iterable[tuple[Any, Any]]) -> list[tuple[str, Any]]:
    entries = [(values.one_text(name), each) for name, each in given]
    if len(dict(entries)) < len(entries):
        raise ValueError("it names a class twice")
    return entries


def _entries(value: Any, classes: Sequence[str] | None) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        # Parquet gives every row the keys of all rows, so a null is a class that this row does not name.
        return _once((name, each) for name, each in value.items() if each not in (None, ""))
    if not isinstance(value, list):
        raise ValueError("it is neither a map from class to value nor a list")
    if classes is None:
        raise ValueError("a list needs `classes`, to give its order")
    if len(value) != len(classes):
        raise ValueError(f"it has {len(value)} values for {len(classes)} classes")
    return list(zip(classes, value, strict=True))
