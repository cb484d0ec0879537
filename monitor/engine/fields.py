"""The `fields` setting: what the user's data calls each part of an event."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, PlainSerializer, PlainValidator

from monitor.base.settings import duration
from monitor.base.values import one_text, shown

EVENT_FIELDS = ("id", "ts", "label", "label_id", "label_ts", "version", "weight", "user")


class Constant(NamedTuple):
    value: Any


class Unit(NamedTuple):
    """One of the two is 0."""

    months: int
    length: int


@dataclass(frozen=True)
class Lead:
    """The whole number of units from one time to another, such as a forecast's horizon."""

    start: str
    end: str
    unit: Unit

    keys: ClassVar = "from", "to", "unit"
    expected: ClassVar = "two times"


@dataclass(frozen=True)
class Earlier:
    """A time less a number of units, such as when a forecast was made."""

    time: str
    minus: str
    unit: Unit

    keys: ClassVar = "time", "minus", "unit"
    expected: ClassVar = "a time and a number"


# A path, a constant, a list of those (a composite id, or a vector), a path for each class, or a sum of times.
Origin = str | Constant | list[str | Constant] | dict[str, str] | Lead | Earlier


def _origin(given: Any) -> Origin | None:
    if given is None:
        return None
    for kind in (Lead, Earlier):
        if isinstance(given, dict) and given.keys() == set(kind.keys):
            return kind(one_path(given[kind.keys[0]]), one_path(given[kind.keys[1]]), _unit(given["unit"]))
    if isinstance(given, dict) and list(given) != ["value"] and given:
        return {one_text(name): one_path(path) for name, path in given.items()}
    if isinstance(given, list | tuple) and given:
        return [_single(each) for each in given]
    return _single(given)


def _unit(given: Any) -> Unit:
    if found := re.fullmatch(r"([1-9]\d{0,2})(mo|y)", str(given)):
        return Unit(int(found[1]) * (12 if found[2] == "y" else 1), 0)
    if not (length := duration(given)):
        raise ValueError("the unit must be longer than 0")
    return Unit(0, length)


def _single(given: Any) -> str | Constant:
    return (
        Constant(given["value"]) if isinstance(given, dict) and list(given) == ["value"] else one_path(given)
    )


def one_path(given: Any) -> str:
    if type(given) not in (str, int) or given == "":
        raise ValueError(f"{shown(given)} is not a column, a path, a list of them or {{value: ...}}")
    path = str(given)
    if path[0] == "$" and not (
        path in ("$key", "$timestamp", "$index") or path.startswith(("$key.", "$header."))
    ):
        raise ValueError(f"{path!r} is not one of $key, $key.PATH, $timestamp, $header.NAME and $index")
    return path


def _written(origin: Origin | None) -> Any:
    if isinstance(origin, Lead | Earlier):
        return dict(zip(origin.keys, astuple(origin), strict=True))
    if isinstance(origin, list):
        return [_written(each) for each in origin]
    return {"value": origin.value} if isinstance(origin, Constant) else origin


def paths(origin: Origin | None) -> Iterator[str]:
    if isinstance(origin, str):
        yield origin
    elif isinstance(origin, Lead | Earlier):
        yield from astuple(origin)[:2]
    elif isinstance(origin, list | dict):
        for each in origin.values() if isinstance(origin, dict) else origin:
            yield from paths(each)


def _without_idle(fields: dict[str, Origin | None]) -> dict[str, Origin | None]:
    """`weight` and `user` are off unless they are listed, so listing them as off must change nothing."""
    return {name: each for name, each in fields.items() if each is not None or name not in ("weight", "user")}


# None turns a field off.
Fields = Annotated[
    dict[str, Annotated[Origin | None, PlainValidator(_origin), PlainSerializer(_written)]],
    AfterValidator(_without_idle),
]


def beginnings(among: Iterable[str]) -> set[str]:
    """Any of them may be the name of a column or a tensor.

    >>> sorted(beginnings(["a.b.0"]))
    ['a', 'a.b', 'a.b.0']
    """
    steps = [path.split(".") for path in among]
    return {".".join(each[:end]) for each in steps for end in range(1, len(each) + 1)}
