"""Reading class names, and scores by class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import polars as pl
from pydantic import AfterValidator

from monitor import values
from monitor.values import Rule, Text

SCORES = pl.List(pl.Struct({"class": pl.String, "score": pl.Float64}))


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

    return replace(named, parse=parse, why=lambda value: f"{named.why(value)}, by name or one-hot")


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


def scores(classes: Sequence[str] | None, may_be_empty: bool = False) -> Rule:
    """Probabilities by class, kept in the order of `classes`, or else of their names."""
    place = {name: index for index, name in enumerate(classes or ())}

    def parse(value: Any) -> list[dict[str, Any]]:
        found = {name: values.one_number(score) for name, score in _entries(value, classes)}
        for name, score in found.items():
            if classes is not None and name not in place:
                raise ValueError(f"{values.shown(name)} is not one of `classes`")
            if not 0 <= score <= 1:
                raise ValueError(f"the score of {values.shown(name)} is not from 0 to 1")
        if not found and not may_be_empty:
            raise ValueError("it holds no score")
        names = sorted(found) if classes is None else sorted(found, key=place.__getitem__)
        return [{"class": name, "score": found[name]} for name in names]

    def named(parsed: pl.Series) -> pl.Series:
        return parsed.list.eval(pl.element().struct.field("class"))

    return values.each(parse, SCORES, numeric=True, classes=named)


def _entries(value: Any, classes: Sequence[str] | None) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        # Parquet gives every row the keys of all rows, so a null is a class that this row does not name.
        entries = [(values.one_text(name), each) for name, each in value.items() if each not in (None, "")]
        if len(dict(entries)) < len(entries):
            raise ValueError("it names a class twice")
        return entries
    if not isinstance(value, list):
        raise ValueError("it is neither a map from class to value nor a list")
    if classes is None:
        raise ValueError("a list needs `classes`, to give its order")
    if len(value) != len(classes):
        raise ValueError(f"it has {len(value)} values for {len(classes)} classes")
    return list(zip(classes, value, strict=True))
