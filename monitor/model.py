"""One model's turn: events in, readings out, and all of it in a store."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from monitor.analysis import warnings
from monitor.analysis.reader import Reader
from monitor.analysis.readings import Snapshot
from monitor.analysis.settings import AnalysisSettings
from monitor.engine import limits, losses, spellings
from monitor.engine.clock import LEAD, RECENT
from monitor.engine.deltas import deltas
from monitor.engine.events import Batch, Events
from monitor.engine.join import Changes, join
from monitor.engine.ledger import TIMELINES, Ledger
from monitor.engine.losses import Loss, Role
from monitor.engine.settings import EngineSettings
from monitor.engine.spellings import Spellings
from monitor.engine.windows import FOREVER
from monitor.settings import spell
from monitor.sources.records import Records, excerpt
from monitor.stores import letters, references
from monitor.stores.held import Held
from monitor.stores.letters import DeadLetter
from monitor.stores.shelf import StoredShelf
from monitor.stores.store import Store
from monitor.tally import Tally

_SUMMARY = b"m"  # the key of all that is small, as JSON


class Taken(NamedTuple):
    outcomes: Counter[str]  # events: used, delayed, repeat or rejected; and records with no_label
    rejections: Counter[str]  # records, by reason
    ages: dict[str, list[int]]  # by feed


class Joined(NamedTuple):
    """What a batch adds to a model, besides its held events."""

    taken: Taken
    tallies: Mapping[str, Tally]
    letters: list[DeadLetter]
    counts: Counter[str]
    rosters: dict[str, limits.Roster]  # here and in `classes`, only the entries that are new or changed
    classes: limits.Roster
    overflowing: set[str]
    full_ids: dict[str, int]
    losses: list[Loss]
    lead: int
    spellings: Spellings


class Model:
    def __init__(self, name: str, settings: AnalysisSettings, store: Store) -> None:
        [stored] = store.get([_SUMMARY])
        saved = json.loads(stored or "{}")
        self.name, self.settings, self.store = name, settings, store
        self.metrics, self.checks = settings.metrics, settings.all_checks
        self.clock: int | None = saved.get("clock")
        self.marks: dict[str, Any] = saved.get("marks", {})  # the caller's own, saved with the rest
        self.counts = Counter[str](saved.get("counts"))
        self.rosters: dict[str, limits.Roster] = saved.get(
            "rosters", {name: {} for name in settings.dimensions}
        )
        self.classes: limits.Roster = saved.get("classes", {})
        self.spellings: Spellings = saved.get("spellings", {})
        self.held = Held(store, settings, saved.get("serial", 0))
        self._shelves = {name: StoredShelf(store, name) for name in TIMELINES}
        self.ledger = Ledger(settings, self._shelves.__getitem__, saved.get("ledger"))
        self._reader = Reader(name, settings, self.ledger, references.load(settings))
        self._overflowing: set[str] = set()
        self._full_ids: dict[str, int] = {}  # each is closed until the horizon passes its stamp
        self._read_at: int | None = None
        self._saved_horizon = self.horizon

    @property
    def horizon(self) -> int:
        return -FOREVER if self.clock is None else self.settings.horizon(self.clock)

    @property
    def newest(self) -> int | None:
        return self.ledger.newest

    @property
    def replayed_until(self) -> int:
        """Older events came from logs, by `replay --state`. Those in the topics are taken for copies."""
        return int(self.marks.get("replayed_until", -FOREVER))

    def take(self, batch: Batch, records: Records, wall: int) -> Taken:
        """Join a batch of events with the held ones, and tally what that changes."""
        joined = self.join(batch, records, wall)
        self.note(joined, self.store)
        self.add(joined.tallies)
        return joined.taken

    def join(self, batch: Batch, records: Records, wall: int) -> Joined:
        """The part of `take` that changes nothing but the held events, so that replicas can do it at once."""
        settings, horizon = self.settings, self.horizon
        rosters, classes = {name: dict(each) for name, each in self.rosters.items()}, dict(self.classes)
        late = self._late(batch)
        lost = [loss for role, stamps in late.items() for loss in losses.of_late(role, stamps, settings)]
        batch = limits.without_ids(timely(batch, settings, self.clock, wall), self._full_ids, settings)
        batch = limits.within_class_limit(batch, settings, classes)
        outcomes, counts = Counter(no_label=len(batch.blank)), Counter[str]()
        tallies: Mapping[str, Tally] = {}
        overflowing: set[str] = set()
        full_ids: dict[str, int] = {}
        new_stamps, lead = late, self.ledger.lead
        if len(ids := batch.events()["id"].unique()):
            held = self.held.get(ids, horizon)
            batch, full_ids = limits.within_id_limit(batch, held, settings)
            predictions, overflowing = limits.within_segment_limits(batch.predictions, settings, rosters)
            after, changes = join(new := Events(predictions, batch.labels), held, settings)
            self.held.put(after)
            tallies, lead = deltas(changes, settings), max(lead, losses.lead(changes))
            counts.update(predictions=len(predictions), differing=changes.differing)
            outcomes.update(
                _outcomes(new, changes, -FOREVER if self.clock is None else self.clock - settings.grace)
            )
            if self.clock is not None:
                lost += losses.of_delayed(changes, settings, self.clock, lead, self.replayed_until)
                made, received = (
                    each.filter(sign=1)["ts"] for each in (changes.made[["ts", "sign"]], changes.received)
                )
                new_stamps = {
                    "prediction": pl.concat([late["prediction"], made]),
                    "label": pl.concat([late["label"], received]),
                }
        outcomes["rejected"] = counts["rejected"] = len(batch.rejected)
        return Joined(
            Taken(+outcomes, Counter(each.reason for each in batch.rejected), self._ages(new_stamps)),
            tallies,
            [
                DeadLetter(wall, records.place(row), reason, detail, id, excerpt(records, row))
                for row, reason, detail, id in batch.rejected[-letters.KEPT :]
            ],
            counts,
            {name: dict(each.items() - self.rosters[name].items()) for name, each in rosters.items()},
            dict(classes.items() - self.classes.items()),
            overflowing,
            full_ids,
            lost,
            lead,
            batch.spellings,
        )

    def note(self, joined: Joined, store: Store) -> None:
        """Keep all of a joined batch but its tallies. Its dead letters are staged in `store`."""
        self.counts.update(joined.counts)
        letters.keep(store, joined.letters, self.counts["rejected"])
        self._overflowing |= joined.overflowing
        self.spellings = spellings.together(self.spellings, joined.spellings)
        self._full_ids |= joined.full_ids
        self.ledger.lead = max(self.ledger.lead, joined.lead)
        if joined.losses:
            self.ledger.lose(joined.losses, self.clock)
        for roster, changed, _ in self._rosters_with(joined):
            roster.update({name: max(stamp, roster.get(name, stamp)) for name, stamp in changed.items()})

    def add(self, tallies: Mapping[str, Tally]) -> None:
        """Count deltas that were joined here, or elsewhere."""
        self.ledger.add(tallies)

    def advance(self, clock: int) -> None:
        """Move the clock, which never goes back."""
        self.clock = clock if self.clock is None else max(self.clock, clock)
        self._full_ids = {id_: stamp for id_, stamp in self._full_ids.items() if stamp >= self.horizon}
        self._tidy(self.clock if self._read_at is None else self._read_at)

    def save(self) -> None:
        """Stage all that has changed. The store's next commit makes it durable."""
        self.held.expire(self._saved_horizon)
        self._saved_horizon = self.horizon
        self._release()
        self._stage()

    def _tidy(self, clock: int) -> None:
        self.ledger.tidy(clock)

    def _late(self, batch: Batch) -> dict[Role, pl.Series]:
        prediction, label = (each["ts"] for each in (batch.predictions, batch.labels))
        both: dict[Role, pl.Series] = {"prediction": prediction, "label": label}
        return {
            role: ts.filter(ts.is_between(self.replayed_until, self.horizon, "left"))
            for role, ts in both.items()
        }

    def _ages(self, stamps: Mapping[Role, pl.Series]) -> dict[str, list[int]]:
        """How old each feed's new events are: some from all over the batch."""
        if self.clock is None:
            return {}
        new = {role: each.filter(each >= self.replayed_until).to_numpy() for role, each in stamps.items()}
        return {role: (self.clock - own[:: 1 + len(own) // RECENT]).tolist() for role, own in new.items()}

    def _release(self) -> None:
        self.ledger.lose([], self.clock)
        if self.clock is not None:
            for roster in (self.classes, *self.rosters.values()):
                limits.release(roster, self.ledger.start(self.clock) - self.settings.wait)

    def _stage(self) -> None:
        for shelf in self._shelves.values():
            shelf.save()
        summary = {
            "clock": self.clock,
            "marks": self.marks,
            "counts": self.counts,
            "rosters": self.rosters,
            "classes": self.classes,
            "spellings": self.spellings,
            "serial": self.held.serial,
            "ledger": self.ledger.saved(),
        }
        self.store.stage([(_SUMMARY, json.dumps(summary).encode())])

    def read(self, open_gaps: Sequence[Loss] = ()) -> Snapshot:
        """`open_gaps` are losses whose end is not known yet."""
        if self.clock is None:
            return Snapshot(None, self.name, (), {})
        spelt = spellings.since(self.spellings, self.settings.longest.until(self.clock).start)
        snapshot = self._reader.read(self.clock, open_gaps, spelt)
        self._read_at = self.clock
        limit = self.settings.limits.segments
        found = [
            limits.overflow_warning(name, limit)
            for name in sorted(self._overflowing)
            if len(self.rosters[name]) >= limit
        ]
        if self._full_ids:
            found.append(limits.full_id_warning(self._full_ids, self.settings.limits.events_per_id))
        found += warnings.of_repeats(self.counts["differing"], self.counts["predictions"])
        return snapshot._replace(warnings=(*snapshot.warnings, *found))

    def dead_letters(self, count: int = letters.KEPT) -> list[DeadLetter]:
        """Newest first."""
        return letters.newest(self.store, count, self.counts["rejected"])

    def describe_checks(self) -> list[str]:
        age = spell(self.settings.wait + self.settings.grace)
        data = {"settled": f"its data is {age} old", "arrived": "it uses labels as they come"}
        data["nowcast"] = "it estimates what the current data will settle at"
        return [
            f"check {check.name} watches {check.metrics[0].name if check.metrics else 'both feeds'} "
            f"in the view {check.view}, window {check.window}: {data.get(check.view, 'its data is current')}"
            for check in self.checks
        ]

    def _rosters_with(self, joined: Joined) -> Iterator[tuple[limits.Roster, limits.Roster, int]]:
        """Each roster, with what a batch changes in it, and its limit."""
        yield self.classes, joined.classes, self.settings.limits.classes
        for name, roster in self.rosters.items():
            yield roster, joined.rosters[name], self.settings.limits.segments


def timely(batch: Batch, settings: EngineSettings, clock: int | None, wall: int) -> Batch:
    """The batch without future and late events."""
    detail = "it is stamped more than an hour ahead of this machine's clock"
    batch = batch.rejecting(batch.events().filter(pl.col("ts") > wall + LEAD), "future", detail)
    if clock is None:
        return batch
    detail = f"it came more than label_wait + grace ({spell(settings.wait + settings.grace)}) after its stamp"
    return batch.rejecting(batch.events().filter(pl.col("ts") < settings.horizon(clock)), "late", detail)


def _outcomes(new: Events, changes: Changes, overdue: int) -> dict[str, int]:
    events = sum(map(len, new))
    repeats = events - int(changes.made["sign"].sum()) - len(changes.received)
    delayed = min(sum(int((each["ts"] < overdue).sum()) for each in new), events - repeats)
    return {"used": events - repeats - delayed, "delayed": delayed, "repeat": repeats}
