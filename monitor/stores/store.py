"""What a model needs of a store: ordered bytes, written all at once or not at all."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from monitor.base.errors import RunError


class Away(RunError):
    """The state cannot be reached now. Waiting may mend it, and nothing that was committed is lost."""


class Absent(RunError):
    """There is no state to look at."""


class Replaced(RunError):
    """Another process has put a new state in this model's place."""


class Reshaped(Replaced):
    """Another process has carried this model's state over to other settings."""


class Store(Protocol):
    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The values, staged ones included."""

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The committed entries in [start, end), in order."""

    def stage(self, entries: Iterable[tuple[bytes, bytes | None]]) -> None:
        """Entries for the next commit. A value of None deletes its key."""

    def commit(self) -> None:
        """Make all that is staged durable, in one atomic write."""
