"""A model that replicas share. Each joins its own batches, and counts everybody's deltas as they commit."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from monitor.analysis.settings import AnalysisSettings
from monitor.engine import losses
from monitor.engine.timelines import TIMELINES
from monitor.engine.windows import FOREVER
from monitor.model import Model
from monitor.model.costs import Cost
from monitor.model.intake import Joined
from monitor.sources.records import Records
from monitor.stores.postgres.connection import Conflict
from monitor.stores.postgres.held import HeldRows
from monitor.stores.postgres.journal import Head, Journal
from monitor.stores.runs import StoredRuns

# Until they are folded, deltas take up memory in every replica.
_FOLD_CELLS = 2**20
_FOLD_SOONEST, _FOLD_LATEST = 5, 60  # seconds after the last fold


class Behind(Exception):
    """The deltas that the model lacks have been folded and deleted. A new one must take its place."""


def reshape(name: str, settings: AnalysisSettings, before: AnalysisSettings, journal: Journal) -> list[Cost]:
    """Within the catalog's transaction: carry a state over to other settings, and shut out the old ones."""
    journal.head(lock=True)
    return SharedModel(name, settings, journal).reshape(before)


class SharedModel(Model):
    """Its timelines are the runs of the last fold, which stay in the database, and the deltas since."""

    held: HeldRows

    def __init__(self, name: str, settings: AnalysisSettings, journal: Journal) -> None:
        self.journal = journal
        self.leads = False  # whether this is the replica that folds
        self._forgotten = -FOREVER  # ids with nothing newer may have been swept away
        self._swept = 0.0
        with journal.database.transaction(snapshot=True):
            head = journal.head()
            self._runs = journal.runs(head.folds)
            super().__init__(name, settings, self._runs, HeldRows(journal, settings))
            self._serial, self._unfolded, self._folded_at = head.folded, 0, time.monotonic()
            self.sync()

    def sync(self) -> None:
        """Catch up with all that has been committed."""
        with self.journal.database.transaction(snapshot=True):
            head = self.journal.head()
            if head.folds > self._runs.folds + 1:
                raise Behind
            refolded = head.folds > self._runs.folds
            deltas = self.journal.deltas(min(self._serial, head.folded) if refolded else self._serial)
            for serial, tallies in deltas.items():
                if serial > self._serial:
                    self.timelines.add(tallies)
                    self._unfolded += sum(map(len, tallies.values()))
            self._serial, self.checkpoint.clock = head.serial, head.clock
            self._recall(head.notes)
            if refolded:
                self.store = self._runs = self.journal.runs(head.folds)
                self._stored_runs = {name: StoredRuns(self.store, name) for name in TIMELINES}
                since = [tallies for serial, tallies in deltas.items() if serial > head.folded]
                self.timelines.reload(self._stored_runs.__getitem__, since, self.clock or -FOREVER)
                self._unfolded, self._folded_at = 0, time.monotonic()

    def reshape(self, before: AnalysisSettings) -> list[Cost]:
        with self.amending() as head:
            costs = super().reshape(before)
            self.journal.fold(self._runs, head, self._serial)
            self.journal.fence()
        return costs

    @contextlib.contextmanager
    def amending(self) -> Iterator[Head]:
        """Within this, the checkpoint and the losses are the newest, and nobody else can commit."""
        with self.journal.database.transaction():
            head = self.journal.head(lock=True)
            self._recall(head.notes)
            yield head
            self.journal.note(self._notes())

    def publish(self, joined: Joined, records: Records, wall: int, tallies: Mapping[str, bytes]) -> None:
        """While `amending`: add a batch, unless what it was joined against has changed meanwhile."""
        crowded = any(
            len(last_seen | changed) > max(limit, len(last_seen))
            for last_seen, changed, limit in self._limited(joined)
        )
        if crowded or self.horizon < self._forgotten:
            raise Conflict
        self.note(joined, records, wall, letters := self.journal.store())
        letters.commit()
        if tallies:
            self.journal.append(tallies)

    def advance(self, clock: int, tidy: bool = True) -> None:
        if self.clock is None or clock > self.clock:
            self.journal.advance(clock)
        super().advance(clock, tidy and self.leads)  # what the others tidied would be lost at the next fold

    @property
    def fold_due(self) -> bool:
        wait = _FOLD_SOONEST if self._unfolded > _FOLD_CELLS else _FOLD_LATEST
        return self.leads and time.monotonic() >= self._folded_at + wait

    def fold(self) -> None:
        """Write the timelines' runs in place of the deltas, and let go of what the clock has passed."""
        self._stage()
        with self.amending() as head:
            self.journal.fold(self._runs, head, self._serial)
            self._release()
            # One fold behind, so that it seldom passes a batch that is under way.
            before, self._forgotten = self._forgotten, max(self._forgotten, self._saved_horizon)
        self._saved_horizon, self._unfolded, self._folded_at = self.horizon, 0, time.monotonic()
        if self._forgotten > before:
            swept = self.held.sweep(self._forgotten, self._forgotten - before, self._swept)
            with self.amending():
                self._swept = swept

    def _notes(self) -> dict[str, Any]:
        """What the page remembers of past nowcasts is each replica's own, and is saved with the folds."""
        saved = self.checkpoint
        return {
            "marks": saved.consumed.stored(),
            "counts": saved.counts,
            "rosters": saved.segments,
            "classes": saved.classes,
            "spellings": saved.spellings,
            "overflowing": sorted(self._overflowing),
            "gaps": [],
            "losses": self.timelines.losses,
            "lead": self.timelines.lead,
            "forgotten": self._forgotten,
            "swept": self._swept,
        }

    def _recall(self, notes: Mapping[str, Any]) -> None:
        if notes:
            saved = self.checkpoint
            saved.consumed = replace(saved.consumed, **{"former_ids_until": None} | notes["marks"])
            saved.counts, self._overflowing = Counter(notes["counts"]), set(notes["overflowing"])
            saved.segments, saved.classes = notes["rosters"], notes["classes"]
            self.timelines.losses, self.timelines.lead = losses.stored(notes), notes.get("lead", 0)
            saved.spellings = notes.get("spellings", {})
            self._forgotten, self._swept = notes["forgotten"], notes["swept"]
