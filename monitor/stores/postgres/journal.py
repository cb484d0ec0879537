"""One model's shared state: a head, the deltas in the order of their commits, and the runs they fold into.

Every commit locks the head, so serials have no holes, and a replica need only ask for those past its own.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from monitor.stores.postgres.connection import Conflict
from monitor.stores.postgres.database import (
    HELD_SCHEMA,
    Database,
    PostgresStore,
    held_table,
    packed,
    unpacked,
)
from monitor.stores.runs import TALLY
from monitor.stores.store import Replaced, Reshaped
from monitor.tally import Tally, codec

_APPEND = """
    WITH head AS (UPDATE monitor_heads SET serial = serial + 1 WHERE id = %s RETURNING generation, serial)
    INSERT INTO monitor_deltas SELECT * FROM head, unnest(%b::text[], %b::bytea[])
"""
_RETIRED = b"g"  # the keys of the runs that the last fold replaced


class Head(NamedTuple):
    serial: int  # of the newest deltas
    folds: int  # how many there have been
    folded: int  # the serial up to which the runs hold the deltas
    clock: int | None
    notes: dict[str, Any]  # all that is small: offsets, counters, segments


def encoded(tallies: Mapping[str, Tally]) -> dict[str, bytes]:
    return {timeline: packed(codec.encode(tally)) for timeline, tally in tallies.items()}


class Journal:
    """Open it within `Database.catalog`: the first to do so makes it."""

    def __init__(self, database: Database, prefix: bytes, name: str) -> None:
        self.database, self.generation = database, int.from_bytes(prefix)
        self._prefix, self._name = prefix, name
        found = database.run("SELECT id FROM monitor_heads WHERE generation = %s", self.generation)
        if not found:
            database.run(HELD_SCHEMA.format(held_table(self.generation)))
            found = database.run("INSERT INTO monitor_heads VALUES (%s) RETURNING id", self.generation)
        [(self.id,)] = found  # no other database has it, nor this one after it was emptied

    def store(self) -> PostgresStore:
        """A new one, with nothing staged."""
        return PostgresStore(self.database, self._prefix)

    def runs(self, folds: int) -> "Runs":
        """A new store, for a model that stands on the runs of this fold."""
        return Runs(self, self._prefix, folds)

    def head(self, *, lock: bool = False) -> Head:
        statement = "SELECT serial, folds, folded, clock, notes FROM monitor_heads WHERE id = %s"
        found = self.database.run(statement + (" FOR UPDATE" if lock else ""), self.id)
        if not found and self.database.run(
            "SELECT 1 FROM monitor_heads WHERE generation = %s", self.generation
        ):
            raise Reshaped(
                "another replica has changed its settings. This one goes on once it has the same: "
                "give it that configuration, and send it SIGHUP or start it again"
            )
        if not found:
            raise Replaced(
                f"its state in {self.database} is gone: a replay has replaced it, or "
                "another replica has finished a rebuild, or given one up. "
                "Start this one again, with the settings that the others have"
            )
        [(serial, folds, folded, clock, notes)] = found
        return Head(serial, folds, folded, clock, json.loads(notes))

    def fence(self) -> None:
        """From the commit on, every other replica must open the state again before it can write."""
        statement = "UPDATE monitor_heads SET id = gen_random_uuid() WHERE id = %s RETURNING id"
        [(self.id,)] = self.database.run(statement, self.id)

    def deltas(self, after: int) -> dict[int, dict[str, Tally]]:
        """By serial, in order."""
        statement = "SELECT serial, timeline, tally FROM monitor_deltas WHERE generation = %s AND serial > %s"
        found: dict[int, dict[str, Tally]] = defaultdict(dict)
        for serial, timeline, data in self.database.run(f"{statement} ORDER BY 1", self.generation, after):
            found[serial][timeline] = codec.decode(unpacked(data))
        return found

    def append(self, tallies: Mapping[str, bytes]) -> None:
        """The head must be locked, here and in `note` and `fold`."""
        self.database.run(_APPEND, self.id, list(tallies), list(tallies.values()))

    def note(self, notes: Mapping[str, Any]) -> None:
        self.database.run("UPDATE monitor_heads SET notes = %s WHERE id = %s", json.dumps(notes), self.id)

    def advance(self, clock: int) -> None:
        statement = "UPDATE monitor_heads SET clock = greatest(clock, %s) WHERE id = %s"
        self.database.run(statement, clock, self.id)

    def fold(self, runs: "Runs", head: Head, serial: int) -> None:
        """Write the staged runs, which hold the deltas up to `serial`.

        The runs and deltas that this replaces stay until the next fold, for replicas that still use them.
        """
        if runs.folds != head.folds:
            raise Conflict
        retired = [key for key, value in runs.staged.items() if value is None and key.startswith(TALLY)]
        for key in retired:
            del runs.staged[key]
        due = map(bytes.fromhex, json.loads(runs.get([_RETIRED])[0] or "[]"))
        runs.stage([(key, None) for key in due if key not in runs.staged])
        runs.stage([(_RETIRED, json.dumps([key.hex() for key in retired]).encode())])
        runs.commit()
        runs.folds += 1
        self.database.run(
            "DELETE FROM monitor_deltas WHERE generation = %s AND serial <= %s", self.generation, head.folded
        )
        self.database.run(
            "UPDATE monitor_heads SET folds = folds + 1, folded = %s WHERE id = %s", serial, self.id
        )


class Runs(PostgresStore):
    """A run that is missing is damage, unless this replica has slept through two folds."""

    def __init__(self, journal: Journal, prefix: bytes, folds: int) -> None:
        super().__init__(journal.database, prefix)
        self._journal, self.folds = journal, folds

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found = super().get(keys)
        if None in found and self._journal.head().folds > self.folds + 1:
            raise self._database.broken("this replica fell behind the others, and reads the state again")
        return found
