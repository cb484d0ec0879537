"""Tables that may not fit in memory. Past a size, SQLite keeps them in a temporary file."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence

from monitor.base.errors import RunError

_SETTINGS = "PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE; PRAGMA cache_size = -32768"  # KiB


@contextlib.contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Its file has no name, so that it is gone however the process ends."""
    try:
        # A generator that holds it may be collected in any thread.
        with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.executescript(_SETTINGS)
            yield database
    except sqlite3.OperationalError as error:
        raise RunError(f"cannot write a temporary file: {error}. Set TMPDIR to a folder with room.") from None


class ScratchStore:
    """A store that lasts as long as its database."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute
        self._run("CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB)")
        self._staged: dict[bytes, bytes | None] = {}

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return [self._staged[key] if key in self._staged else self._committed(key) for key in keys]

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        return self._run("SELECT * FROM entries WHERE key >= ? AND key < ? ORDER BY key", [start, end])

    def stage(self, entries: Iterable[tuple[bytes, bytes | None]]) -> None:
        self._staged.update(entries)

    def commit(self) -> None:
        for key, value in self._staged.items():
            if value is None:
                self._run("DELETE FROM entries WHERE key = ?", [key])
            else:
                self._run("REPLACE INTO entries VALUES (?, ?)", [key, value])
        self._staged = {}

    def _committed(self, key: bytes) -> bytes | None:
        found = self._run("SELECT value FROM entries WHERE key = ?", [key]).fetchone()
        return found[0] if found else None
