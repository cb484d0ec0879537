"""A model's tallies, held events and checkpoint, kept in step."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import starmap

from monitor.analysis import warnings
from monitor.analysis.past import Frozen
from monitor.analysis.reader import Reader
from monitor.analysis.readings import Snapshot
from monitor.analysis.settings import AnalysisSettings
from monitor.engine import limits, parts, spellings
from monitor.engine.events import Batch
from monitor.engine.losses import Loss
from monitor.engine.timelines import TIMELINES, Timelines
from monitor.engine.windows import FOREVER
from monitor.model import intake
from monitor.model.checkpoint import Checkpoint
from monitor.model.costs import Cost, costs
from monitor.model.intake import Joined, Taken
from monitor.sources.records import Records, excerpt
from monitor.stores import letters, references
from monitor.stores.held import Held
from monitor.stores.letters import DeadLetter
from monitor.stores.runs import StoredRuns
from monitor.stores.store import Store

_CHECKPOINT = b"m"


class Model:
    def __init__(self, name: str, settings: AnalysisSettings, store: Store, held: Held | None = None) -> None:
        """The `held` events are in the `store` too, unless they are given."""
        [stored] = store.get([_CHECKPOINT])
        self.name, self.settings, self.store = name, settings, store
        self.checkpoint = saved = Checkpoint.restored(json.loads(stored or "{}"))
        saved.segments = saved.segments or {name: {} for name in settings.limited}
        self._stored_runs = {name: StoredRuns(store, name) for name in TIMELINES}
        self.timelines = Timelines(settings, self._stored_runs.__getitem__, saved.timelines)
        self.held = held or Held(store, settings, saved.serial)
        self.held.list_by(self.timelines.eras.first_grace)
        self._saved = references.load(settings)
        self._reader = Reader(name, settings, self.timelines, self._saved)
        self._overflowing: set[str] = set()
        self._full_ids: dict[str, int] = {}  # each is closed until the horizon passes its stamp
        self._saved_horizon = self.horizon

    @property
    def clock(self) -> int | None:
        return self.checkpoint.clock

    @property
    def horizon(self) -> int:
        return (
            -FOREVER
            if self.clock is None
            else max(self.settings.horizon(self.clock), self.timelines.eras.forgotten)
        )

    @property
    def newest(self) -> int | None:
        return self.timelines.newest

    def frozen(self, timelines: Collection[str]) -> Frozen | None:
        """None before the first event."""
        if (clock := self.clock) is None:
            return None
        copies = {name: self._stored_runs[name].copy() for name in timelines}
        own = Timelines(self.settings, lambda name: copies.get(name, {}), self.timelines.saved())
        saved = self._saved.tally if self._saved else self.timelines.fixed() if self.settings.fixed else None
        return Frozen(
            self.settings, clock, own, self._reader.reference(clock), saved, dict(self.checkpoint.nowcasts)
        )

    def reshape(self, before: AnalysisSettings) -> list[Cost]:
        """Take over a state that other settings shaped, before anything else is done with it."""
        saved, (ended, _) = self.checkpoint, parts.changed(before, self.settings)
        self.timelines.reshape(before, self.clock)
        kept = parts.settings_without(before, ended).limited
        saved.segments = {
            name: saved.segments.get(name, {}) if name in kept else {} for name in self.settings.limited
        }
        self._overflowing &= kept.keys() & saved.segments.keys()
        windows = [each.name for each in self.settings.windows if self.settings.classifier]
        saved.nowcasts = {name: said for name, said in saved.nowcasts.items() if name in windows}
        self._saved_horizon = self.horizon
        self.held.list_by(self.timelines.eras.first_grace)
        self._stage()
        return list(costs(before, self.settings, self.timelines.eras, self.clock))

    def take(self, batch: Batch, records: Records, wall: int) -> Taken:
        joined = self.join(batch, wall)
        self.note(joined, records, wall, self.store)
        self.timelines.add(joined.tallies)
        return joined.taken

    def join(self, batch: Batch, wall: int) -> Joined:
        given = batch, self.held, self.checkpoint, self.settings
        lead, eras = self.timelines.lead, self.timelines.eras
        return intake.joined(*given, wall=wall, lead=lead, eras=eras, closed_ids=self._full_ids)

    def note(self, joined: Joined, records: Records, wall: int, store: Store) -> None:
        """Keep all of a joined batch but its tallies. Its dead letters are staged in `store`."""
        saved = self.checkpoint
        saved.counts.update(joined.counts)

        def letter(row: int, reason: str, detail: str, id: str | None) -> DeadLetter:
            return DeadLetter(wall, records.place(row), reason, detail, id, excerpt(records, row))

        letters.keep(store, list(starmap(letter, joined.rejected[-letters.KEPT :])), saved.counts["rejected"])
        newest = {each[1]: each for each in joined.rejected}
        letters.keep_examples(store, list(starmap(letter, newest.values())))
        saved.spellings = spellings.together(saved.spellings, joined.spellings)
        self._overflowing |= joined.overflowing
        self._full_ids |= joined.full_ids
        self.timelines.lead = max(self.timelines.lead, joined.lead)
        if joined.losses:
            self.timelines.lose(joined.losses, self.clock)
        for last_seen, changed, _ in self._limited(joined):
            last_seen.update(
                {name: max(stamp, last_seen.get(name, stamp)) for name, stamp in changed.items()}
            )

    def advance(self, clock: int, tidy: bool = True) -> None:
        """Move the clock, which never goes back."""
        self.checkpoint.clock = clock = clock if self.clock is None else max(self.clock, clock)
        self._full_ids = {id_: stamp for id_, stamp in self._full_ids.items() if stamp >= self.horizon}
        if tidy:
            self.timelines.tidy(clock)

    def save(self) -> None:
        """Stage all that has changed. The store's next commit makes it durable."""
        self.held.expire(self._saved_horizon)
        self._saved_horizon = self.horizon
        self._release()
        self._stage()

    def read(self, open_gaps: Sequence[Loss] = ()) -> Snapshot:
        """`open_gaps` are losses whose end is not known yet."""
        if self.clock is None:
            return Snapshot(None, self.name, (), {})
        saved, most = self.checkpoint, self.settings.limits
        spelt = spellings.since(saved.spellings, self.settings.longest.until(self.clock).start)
        snapshot = self._reader.read(self.clock, open_gaps, spelt)
        found = [
            limits.overflow_warning(name, self.settings)
            for name in sorted(self._overflowing)
            if len(saved.segments[name]) >= self.settings.limited[name]
        ]
        if self._full_ids:
            found.append(limits.full_id_warning(self._full_ids, most.events_per_id))
        found += warnings.of_repeats(saved.counts["differing"], saved.counts["predictions"])
        return snapshot._replace(warnings=(*snapshot.warnings, *found))

    def dead_letters(self, count: int = letters.KEPT) -> list[DeadLetter]:
        """Newest first."""
        return letters.newest(self.store, count, self.checkpoint.counts["rejected"])

    def examples(self, reasons: Collection[str]) -> dict[str, list[DeadLetter]]:
        return letters.examples(self.store, reasons, self.checkpoint.counts["rejected"])

    def _release(self) -> None:
        self.timelines.lose([], self.clock)
        if self.clock is not None:
            for last_seen in (self.checkpoint.classes, *self.checkpoint.segments.values()):
                limits.release(last_seen, self.timelines.start(self.clock) - self.settings.wait)

    def _stage(self) -> None:
        for storage in self._stored_runs.values():
            storage.save()
        self.checkpoint.serial, self.checkpoint.timelines = self.held.serial, self.timelines.saved()
        self.store.stage([(_CHECKPOINT, json.dumps(self.checkpoint.stored()).encode())])

    def _limited(self, joined: Joined) -> Iterator[tuple[limits.LastSeen, limits.LastSeen, int]]:
        """The classes, and each dimension's segments, with what a batch changes in it, and its limit."""
        yield self.checkpoint.classes, joined.classes, self.settings.limits.classes
        for name, last_seen in self.checkpoint.segments.items():
            yield last_seen, joined.segments[name], self.settings.limited[name]
