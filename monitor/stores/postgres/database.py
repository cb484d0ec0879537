"""The tables, and a store in one of them.

Each model's generation has a prefix in `monitor_entries`, a row in `monitor_heads`, its newest deltas in
`monitor_deltas`, and a table of held events. The format's number is in the catalog, as in a folder.
"""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from monitor.stores.catalog import Catalog
from monitor.stores.postgres.connection import Connection
from monitor.stores.store import Absent

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_SCHEMA = (
    "CREATE TABLE monitor_entries (key bytea PRIMARY KEY, value bytea NOT NULL)",
    """CREATE TABLE monitor_heads (
        generation int PRIMARY KEY,
        id uuid NOT NULL DEFAULT gen_random_uuid(),
        serial bigint NOT NULL DEFAULT 0,
        folds bigint NOT NULL DEFAULT 0,
        folded bigint NOT NULL DEFAULT 0,
        clock bigint,
        notes text NOT NULL DEFAULT '{}'
    )""",
    """CREATE TABLE monitor_deltas (
        generation int, serial bigint, timeline text, tally bytea NOT NULL,
        PRIMARY KEY (generation, serial, timeline)
    )""",
    # These come compressed, at the replicas' cost.
    "ALTER TABLE monitor_entries ALTER value SET STORAGE EXTERNAL",
    "ALTER TABLE monitor_deltas ALTER tally SET STORAGE EXTERNAL",
)
HELD_SCHEMA = """
    CREATE TABLE {} (key uuid PRIMARY KEY, newest bigint NOT NULL, events bytea NOT NULL)
    WITH (vacuum_truncate = off)
"""
_SIZE = """
    SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint FROM pg_class
    WHERE relname ~ '^monitor_(entries|heads|deltas|held_[0-9]+)$' AND pg_table_is_visible(oid)
"""
_MADE = "SELECT 1 FROM pg_class WHERE relname = 'monitor_entries' AND pg_table_is_visible(oid)"
_WRITE = """
    INSERT INTO monitor_entries SELECT * FROM unnest(%b::bytea[], %b::bytea[])
    ON CONFLICT (key) DO UPDATE SET value = excluded.value
"""


def packed(data: bytes) -> bytes:
    return zstd.compress(data, 1)


def unpacked(data: bytes) -> bytes:
    return zstd.decompress(data)


def held_table(generation: int) -> str:
    return f"monitor_held_{generation:d}"


class Database(Connection):
    def __init__(self, url: str, patience: float = 30, *, read_only: bool = False) -> None:
        super().__init__(url, patience, read_only=read_only)
        self._stores: dict[bytes, PostgresStore] = {}

    @contextlib.contextmanager
    def catalog(self, *, read_only: bool = False) -> Iterator[Catalog["PostgresStore"]]:
        """A transaction in which no other replica changes the catalog. The first one makes the tables."""
        self._stores = {}
        with self.transaction(snapshot=read_only):
            if not read_only:
                self.run("SELECT pg_advisory_xact_lock(hashtext('monitor_entries'))")
            if not self.run(_MADE):
                if read_only:
                    raise Absent(f"There is no state in {self}. `monitor run` makes it.")
                for statement in _SCHEMA:
                    self.run(statement)
            yield Catalog(self)

    def store(self, prefix: bytes) -> "PostgresStore":
        """The keys under a prefix, which `commit` writes."""
        return self._stores.setdefault(prefix, PostgresStore(self, prefix))

    def commit(self, dropping: Iterable[bytes] = ()) -> None:
        """Write all that the stores have staged, and delete the generations with the `dropping` prefixes."""
        with self.transaction():
            for store in self._stores.values():
                store.commit()
            for prefix in dropping:
                generation = int.from_bytes(prefix)
                self.run(f"DROP TABLE IF EXISTS {held_table(generation)}")
                self.run("DELETE FROM monitor_heads WHERE generation = %s", generation)
                self.run("DELETE FROM monitor_deltas WHERE generation = %s", generation)
                after = (generation + 1).to_bytes(len(prefix))
                self.run("DELETE FROM monitor_entries WHERE key >= %b AND key < %b", prefix, after)

    def size(self) -> int:
        """Bytes on the server's disk."""
        return int(self.run(_SIZE)[0][0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class PostgresStore:
    def __init__(self, database: Database, prefix: bytes) -> None:
        self._database, self.prefix = database, prefix
        self.staged: dict[bytes, bytes | None] = {}

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        wanted = [self.prefix + key for key in keys if key not in self.staged]
        rows = self._database.run("SELECT * FROM monitor_entries WHERE key = ANY(%b::bytea[])", wanted)
        found = dict(self._entries(rows))
        return [self.staged.get(key, found.get(key)) for key in keys]

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        statement = "SELECT * FROM monitor_entries WHERE key >= %b AND key < %b ORDER BY key"
        return self._entries(self._database.run(statement, self.prefix + start, self.prefix + end))

    def stage(self, entries: Iterable[tuple[bytes, bytes | None]]) -> None:
        self.staged.update(entries)

    def commit(self) -> None:
        """Inside a transaction, what it writes is durable only with the rest of that."""
        gone = [self.prefix + key for key, value in self.staged.items() if value is None]
        kept = {self.prefix + key: packed(value) for key, value in self.staged.items() if value is not None}
        with self._database.transaction():
            if gone:
                self._database.run("DELETE FROM monitor_entries WHERE key = ANY(%b::bytea[])", gone)
            if kept:
                self._database.run(_WRITE, list(kept), list(kept.values()))
        self.staged = {}

    def _entries(self, rows: list[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
        return ((key[len(self.prefix) :], unpacked(value)) for key, value in rows)
