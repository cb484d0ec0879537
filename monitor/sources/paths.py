"""Dotted paths into records, lists, and the text that holds either."""

import contextlib
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic_core import from_json

from monitor.base import printed, values

_NUMBERS = re.compile(r"[-+\d.eE, \r\n]*+")


def follow(found: list[Any], path: str) -> list[Any]:
    """
    >>> follow([{"a": [{"b": 1}, {"b": 2}]}], "a.b"), follow([{"a": {"type": 1, "values": [3, 4]}}], "a.1")
    ([[1, 2]], [4])
    >>> follow(['{"a": [1, 2]}', "eyJhIjogWzMsIDRdfQ==", {"a": "0.5,0.6"}, {"a": "text"}], "a.1")
    [2, 4, '0.6', None]
    """
    for step in path.split("."):
        found = into(opened(found), step)
    return found


def opened(found: Iterable[Any]) -> list[Any]:
    """With the records and lists that text holds in its place."""
    return [_held(value) if type(value) is str else value for value in found]


def into(holders: list[Any], step: str) -> list[Any]:
    """One step into values that are `opened`."""
    if is_place(step):
        return [_item(printed.dense(each) if type(each) is dict else each, step) for each in holders]
    return [each.get(step) if type(each) is dict else _of_each(each, step) for each in holders]


def is_place(step: str) -> bool:
    return step.isdecimal() and len(step) < 10


def elements(value: Any) -> Any:
    r"""The list that a value holds, or else the value. Each line of numbers or of JSON is an element.

    >>> elements("[1, 2]"), elements("0.1,0.9\n0.4,0.6\n"), elements("MC41CjAuNw=="), elements('{"a": 1}')
    ([1, 2], [['0.1', '0.9'], ['0.4', '0.6']], ['0.5', '0.7'], [{'a': 1}])
    """
    if type(value) is not str:
        return values.one_object(value)
    text = _plain(value)
    lines = [line for line in text.split("\n") if line.strip()]
    if _NUMBERS.fullmatch(text):
        return [line.strip().split(",") if "," in line else line.strip() for line in lines] or None
    if text.startswith("{"):
        with contextlib.suppress(ValueError):
            return list(map(from_json, lines))
    return printed.decoded(text)


def names(document: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in document.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from names(value, f"{prefix}{name}.")


def _held(text: str) -> Any:
    """Several lines of numbers are a batch, and no place in it stands for the whole record."""
    found = printed.decoded(plain := _plain(text))
    if type(found) is str and (plain is not text or "," in plain) and _NUMBERS.fullmatch(plain):
        return plain.strip().split(",") if "\n" not in plain.strip() else text
    return found


def _plain(text: str) -> str:
    """Without base64, where that hides JSON or numbers."""
    if text[:1].isalpha():
        with contextlib.suppress(ValueError):
            inner = b64decode(text, validate=True).decode()
            if inner.lstrip().startswith(("{", "[")) or _NUMBERS.fullmatch(inner):
                return inner
    return text


def _item(value: Any, place: str) -> Any:
    if type(value) is list:
        return value[int(place)] if int(place) < len(value) else None
    return value.get(place) if type(value) is dict else None


def _of_each(value: Any, key: str) -> list[Any] | None:
    is_records = type(value) is list and all(type(each) is dict for each in value)
    return [each.get(key) for each in value] if is_records else None
