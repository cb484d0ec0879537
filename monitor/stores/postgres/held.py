"""The events that wait for partners, in a table with a row for each id.

A batch deletes the rows of its ids, which locks them, and copies in the new ones, where the unique index
locks the ids that had no row. Both go in the order of the keys. A batch that another has overtaken on some id
cannot insert it, and so cannot commit. That is half the cost of first making a row to lock for every id.
"""

import contextlib
from collections.abc import Iterable, Iterator
from hashlib import blake2b

import polars as pl

from monitor.engine.events import Events
from monitor.engine.settings import EngineSettings
from monitor.stores.held import Held, from_lines, lines
from monitor.stores.postgres.database import held_table
from monitor.stores.postgres.journal import Journal

_KEY_BYTES = 16  # so that an id of any length has a short key, and no two share one
_SWEEPS = 8  # over the table, in the time that an event is held
_MOST_PAGES = 100_000  # at a time


class HeldRows(Held):
    def __init__(self, journal: Journal, settings: EngineSettings) -> None:
        super().__init__(journal.store(), settings, serial=0)
        self._database, self._table = journal.database, held_table(journal.generation)
        self._lifetime = max(1, settings.wait + settings.grace)
        self._claiming = False

    @contextlib.contextmanager
    def claiming(self, *, alone: bool) -> Iterator[None]:
        """A batch's transaction. One that goes `alone` waits for all others, and nothing can overtake it."""
        lock = "pg_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
        with self._database.transaction():
            self._database.run(f"SELECT {lock}('{self._table}'::regclass::bigint)")
            self._claiming = True
            try:
                yield
            finally:
                self._claiming = False

    def get(self, ids: pl.Series, horizon: int) -> Events | None:
        """The events of distinct ids. While `claiming`, they are taken out, for `put` to bring back."""
        places = {key: place for place, key in enumerate(_keys(ids))}
        rows, columns = f"{self._table} WHERE key = ANY(%s::uuid[])", "uuid_send(key), events"
        found = self._database.run(
            f"DELETE FROM {rows} RETURNING {columns}" if self._claiming else f"SELECT {columns} FROM {rows}",
            _array(places),
        )
        if not found:
            return None
        keys, texts = zip(*found, strict=True)
        return from_lines(ids.gather([places[key] for key in keys]), list(texts), self._shapes, horizon)

    def among(self, ids: list[str]) -> set[str]:
        by_key = dict(zip(_keys(pl.Series(ids)), ids, strict=True))
        statement = f"SELECT uuid_send(key) FROM {self._table} WHERE key = ANY(%s::uuid[])"
        return {by_key[key] for (key,) in self._database.run(statement, _array(by_key))}

    def put(self, events: Events) -> None:
        """These are now all the events of their ids."""
        rows = lines(events)
        columns = _keys(rows["id"]), rows["newest"].to_list(), rows["text"].cast(pl.Binary).to_list()
        # A uuid's binary form is its bytes.
        self._database.copy(self._table, ("bytea", "int8", "bytea"), sorted(zip(*columns, strict=True)))

    def sweep(self, horizon: int, elapsed: int, start: float) -> float:
        """Delete forgotten ids from the pages that are due after `elapsed`, and say where to `start` next.

        Going round the table page by page needs no second index, which every write would pay for.
        """
        size = f"pg_relation_size('{self._table}') / current_setting('block_size')::int"
        [(pages,)] = self._database.run(f"SELECT {size}")
        start = start if start < pages else 0
        end = start + min(_MOST_PAGES, pages * _SWEEPS * elapsed / self._lifetime)
        due = f"ctid >= '({start:.0f},0)' AND ctid < '({end:.0f},0)'"
        self._database.run(f"DELETE FROM {self._table} WHERE {due} AND newest < %s", horizon)
        return float(end)


def _keys(ids: pl.Series) -> list[bytes]:
    return [blake2b(id, digest_size=_KEY_BYTES).digest() for id in ids.cast(pl.Binary).to_list()]


def _array(keys: Iterable[bytes]) -> str:
    return "{" + b"".join(sorted(keys)).hex(",", _KEY_BYTES) + "}"
