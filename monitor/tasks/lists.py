"""Columns of lists. Their items are laid end to end, so that one column operation serves them all."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from monitor.base import values
from monitor.base.values import Rule
from monitor.tally import Bools, Ints

MAX_ITEMS = 10_000

# How the key of a number ends where more is better, as it is not for a rank, a distance or a price.
_MERITS: tuple[str, ...] = ("score", "probability", "proba", "prob", "confidence", "prediction", "similarity")
_MERITS += ("value", "grade", "relevance", "rating")

Pairs = tuple[Collection[Any], Collection[Any]]


def list_of(
    item: Rule, what: str, least: int = 0, most: int = MAX_ITEMS, listed: Callable[[Any], Any] | None = None
) -> Rule:
    """The rule for a list of `what`. `listed` may first make a list of a value that is not one."""

    def parse(raw: pl.Series) -> pl.Series:
        if isinstance(raw.dtype, pl.List | pl.Array) and not raw.dtype.inner.is_nested():
            raw = raw.arr.to_list() if raw.dtype == pl.Array else raw
            lengths = raw.list.len().cast(pl.Int64).fill_null(-1).to_numpy()
            items = raw.filter(lengths > 0).explode()
        else:
            found = values.objects(raw) if listed is None else map(listed, values.objects(raw))
            lengths, items = flattened([each if type(each) in (list, tuple) else None for each in found])
        row, items = owners(lengths), item.parse(items)
        return regrouped(row, items, whole(row, items, (least <= lengths) & (lengths <= most)))

    def why(value: Any) -> str:
        value = values.one_object(value)
        value = value if listed is None else listed(value)
        if type(value) not in (list, tuple):
            return f"is not a list of {what}"
        if not least <= len(value) <= most:
            allowed = f"{most:,}" if least == most else f"{least} to {most:,}"
            return f"does not have {allowed} {what}"
        return f"has an item that {item.why(value)}"

    return Rule(parse, why, numeric=item.numeric)


def numbered(raw: pl.Series, paired: Callable[[Any], Pairs | None]) -> tuple[pl.DataFrame, Bools]:
    """Maps from names to numbers, as a table of `row`, `name` and `number`, and which rows are valid.

    `paired` gives the names and numbers of a value that is not a map. A blank in a map is a name that the
    row does not have, since a table gives every row the keys of all rows.
    """
    if raw.dtype == pl.Struct and (fields := raw.struct.fields) and _names_its_numbers(raw.struct.schema):
        lengths, is_map = np.full(len(raw), len(fields)), np.ones(len(raw), bool)
        row, field = np.divmod(np.arange(lengths.sum()), len(fields))
        names, columns = values.text(pl.Series(fields)).gather(field), raw.struct.unnest()
        numbers, blank = (
            pl.concat(map(read, columns), rechunk=True).gather(field * len(raw) + row)
            for read in (values.number, values.blank)
        )
        valid = raw.is_not_null().to_numpy()
    else:
        found = list(map(one_entry, values.objects(raw)))
        is_map = np.array([type(each) is dict for each in found], bool)
        pairs = [(each, each.values()) if type(each) is dict else paired(each) for each in found]
        (lengths, names), (_, numbers) = (
            flattened([each and each[side] for each in pairs]) for side in (0, 1)
        )
        row, valid = owners(lengths), lengths >= 0
        names, numbers, blank = values.text(names), values.number(numbers), values.blank(numbers)
    table = pl.DataFrame({"row": row, "name": names, "number": numbers}).filter(
        ~(blank.to_numpy() & is_map[row])
    )
    row = table["row"].to_numpy()
    valid = valid & (np.bincount(row, minlength=len(raw)) <= MAX_ITEMS)
    return table, whole(row, table["name"], whole(row, table["number"], valid))


def _names_its_numbers(schema: pl.Schema) -> bool:
    """Whether a struct's fields are names, unlike those of a vector or of {label, score}."""
    return not (any(dtype.is_nested() for dtype in schema.values()) or schema.keys() == {"label", "score"})


def one_entry(value: Any) -> Any:
    """A classifier's best {label, score} as a list of one, and {labels, scores} as a list of pairs."""
    match value:
        case {"label": str(), "score": _} if len(value) == 2:
            return [value]
        case {"labels": list(names), "scores": list(numbers)} if len(names) == len(numbers):
            return [list(pair) for pair in zip(names, numbers, strict=True)]
    return value


def entries(value: Any, any_key: bool = False) -> Pairs | None:
    """The names and numbers in a list of pairs, or of records that each have one of both.

    Without `any_key`, a record's number must be named as a score or a grade is.

    >>> entries([[{"label": "joy", "score": 0.7}]]), entries([["a", 1], ["b", 0]]), entries(["a", "b"])
    ((('joy',), (0.7,)), (('a', 'b'), (1, 0)), None)
    """
    match value:
        case [[dict(), *_] as batch_of_one]:
            return entries(batch_of_one, any_key)
        case [dict() | list(), *_] if all(pairs := [_entry(each, any_key) for each in value]):
            names, numbers = zip(*filter(None, pairs), strict=True)
            return names, numbers
    return None


def _entry(item: Any, any_key: bool) -> tuple[Any, Any] | None:
    if type(item) is dict and len(item) == 2:
        merit = {key: key.lower().endswith(_MERITS) for key in item}
        name, number = sorted(item, key=lambda key: (merit[key], type(item[key]) is not str))
        is_clear = (any_key or merit[number]) if type(item[name]) is str else merit[number] > merit[name]
        return (item[name], item[number]) if is_clear else None
    is_pair = type(item) is list and len(item) == 2 and type(item[0]) is not float
    return (item[0], item[1]) if is_pair else None


def flattened(lists: Sequence[Collection[Any] | None]) -> tuple[Ints, pl.Series]:
    """Each list's length, or -1 for None, and all their items as a raw column."""
    lengths = np.array([-1 if each is None else len(each) for each in lists], np.int64)
    return lengths, values.series(list(chain.from_iterable(filter(None, lists))))


def owners(lengths: Ints) -> Ints:
    """The row that each item came from."""
    return np.repeat(np.arange(len(lengths)), np.maximum(lengths, 0))


def whole(row: Ints, items: pl.Series, valid: Bools) -> Bools:
    """The valid rows that have no null among their items."""
    valid = valid.copy()
    valid[row[items.is_null().to_numpy()]] = False
    return valid


def regrouped(row: Ints, items: pl.Series, valid: Bools) -> pl.Series:
    """A list of its items for each valid row, and null for the others. `row` must be sorted."""
    frame = pl.DataFrame({"row": pl.Series(row).set_sorted(), "item": items})
    filled = frame.group_by("row", maintain_order=True).agg("item")
    index = np.full(len(valid), len(filled))
    index[filled["row"].to_numpy()] = np.arange(len(filled))
    index[~valid] = len(filled) + 1
    return filled["item"].append(pl.Series([[], None], dtype=pl.List(items.dtype))).gather(index)


def exploded(lists: pl.Series) -> pl.DataFrame:
    """One row for each item, with the `row` that it came from. Structs are unnested."""
    lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
    items = pl.DataFrame({"row": owners(lengths), "item": lists.filter(lengths > 0).explode()})
    return items.unnest("item") if items["item"].dtype == pl.Struct else items


def places(row: Ints) -> Ints:
    """Each item's place in its row, from 0. `row` must be sorted.

    >>> places(np.array([0, 0, 0, 4, 7, 7])).tolist()
    [0, 1, 2, 0, 0, 1]
    """
    index = np.arange(len(row))
    return index - np.maximum.accumulate(np.where(np.diff(row, prepend=-1) != 0, index, 0))
