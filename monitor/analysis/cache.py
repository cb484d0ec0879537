"""Working out again only what has changed."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Latest:
    """The last result in each slot. Whatever a slot's `make` uses, besides its inputs, must never change.

    A general cache would hash tallies, and keep those of windows that have long moved on.
    """

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[tuple[Any, ...], Any]] = {}

    def __call__(self, slot: Hashable, make: Callable[..., T], *inputs: Any) -> T:
        last = self._last.get(slot)
        made: T = last[1] if last and last[0] == inputs else make(*inputs)
        self._last[slot] = inputs, made
        return made
