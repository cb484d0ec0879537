"""How each feed spells its classes, where a task keeps only whether they are the positive one.

No reading rests on these. They let a warning show what the tallies cannot.
"""

from collections.abc import Mapping

import polars as pl

Spellings = Mapping[str, Mapping[str, int]]  # for "prediction" and "label": each one's newest stamp

_KEPT = 12


def of_column(spelt: pl.Series, stamps: pl.Series) -> dict[str, int]:
    seen = pl.DataFrame({"name": spelt, "ts": stamps.fill_null(0)}).drop_nulls()
    newest = seen.group_by("name").agg(pl.col("ts").max())
    return dict(newest.top_k(_KEPT, by=["ts", "name"]).rows())


def together(one: Spellings, other: Spellings) -> Spellings:
    """The newest few of each field."""
    found = {}
    for field in one.keys() | other.keys():
        both = (item for side in (one, other) for item in side.get(field, {}).items())
        newest = dict(sorted(both, key=lambda item: item[1]))
        found[field] = dict(sorted(newest.items(), key=lambda item: item[::-1])[-_KEPT:])
    return found


def since(spellings: Spellings, start: int) -> dict[str, list[str]]:
    return {field: sorted(name for name in seen if seen[name] >= start) for field, seen in spellings.items()}
