"""Working out again only what has changed."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Cache:
    """The last result in each slot."""

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[Any, Any]] = {}

    def __call__(self, slot: Hashable, make: Callable[..., T], *inputs: Any) -> T:
        """Tallies and sheets are equal only to themselves, so comparing the inputs costs next to nothing."""
        last = self._last.get(slot)
        if last is None or last[0] != inputs:
            last = self._last[slot] = inputs, make(*inputs)
        result: T = last[1]
        return result
