"""A store that lasts as long as the process."""

from collections.abc import Iterable, Iterator, Sequence


class MemoryStore:
    def __init__(self) -> None:
        self._committed: dict[bytes, bytes] = {}
        self._staged: dict[bytes, bytes | None] = {}

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return [self._staged.get(key, self._committed.get(key)) for key in keys]

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        return iter(sorted(entry for entry in self._committed.items() if start <= entry[0] < end))

    def stage(self, entries: Iterable[tuple[bytes, bytes | None]]) -> None:
        self._staged.update(entries)

    def commit(self) -> None:
        for key, value in self._staged.items():
            if value is None:
                self._committed.pop(key, None)
            else:
                self._committed[key] = value
        self._staged = {}
