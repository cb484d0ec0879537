"""Working out again only what has changed."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, Protocol, TypeVar

K = TypeVar("K")
T = TypeVar("T")
Inputs = tuple[Any, ...]


class Each(Protocol):
    """Calls `make` with the inputs of each key."""

    def __call__(self, make: Callable[..., T], inputs: Mapping[K, Inputs], /) -> dict[K, T]: ...


def afresh(make: Callable[..., T], inputs: Mapping[K, Inputs], /) -> dict[K, T]:
    return {key: make(*own) for key, own in inputs.items()}


class Cache:
    """The last results in each slot. Whatever a slot's `make` uses, besides its inputs, must never change.

    Inputs that are the same object cost next to nothing to compare.
    """

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[Mapping[Any, Inputs], dict[Any, Any]]] = {}

    def __call__(self, slot: Hashable, make: Callable[..., T], *inputs: Any) -> T:
        return self._each(slot, make, {None: inputs})[None]

    def by_key(self, slot: Hashable, make: Callable[..., T], *inputs: Any) -> T:
        """For a `make` that takes `each`. Called again, it does only the keys that have changed."""
        each = partial(self._each, (slot, "by key"))
        return self(slot, partial(make, each=each), *inputs)

    def _each(self, slot: Hashable, make: Callable[..., T], inputs: Mapping[K, Inputs]) -> dict[K, T]:
        before, made = self._last.get(slot, ({}, {}))
        made = {key: made[key] if before.get(key) == own else make(*own) for key, own in inputs.items()}
        # Equal inputs are replaced too: a segment's old tally is a slice, and holds all of an old total.
        self._last[slot] = inputs, made
        return made
