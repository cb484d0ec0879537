"""One model, following its topics."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.analysis.readings import Snapshot
from monitor.base.errors import InputError, RunError
from monitor.base.values import iso
from monitor.config import Config, ModelConfig
from monitor.daemon import gaps
from monitor.daemon.arrivals import Arrivals
from monitor.daemon.bookmarks import Bookmark, Bookmarks, Gap
from monitor.daemon.logs import Rejections, about
from monitor.daemon.nowcasts import keep_nowcast
from monitor.daemon.pauses import Halt, Pause
from monitor.daemon.rebuild import Rebuild
from monitor.engine.clock import LEAD
from monitor.engine.events import Batch, no_events
from monitor.engine.losses import UNCOUNTED, Loss
from monitor.engine.windows import FOREVER
from monitor.model import Model
from monitor.model.intake import Taken
from monitor.sources import former_ids
from monitor.sources.kafka.consumer import Fetched
from monitor.sources.kafka.topics import Log, Metadata, Partition, named
from monitor.sources.records import Records
from monitor.sources.rows import whole_records
from monitor.stores.store import Replaced, Reshaped

# Counters start at 0, because Prometheus sees no increase in a series' first sample.
_OUTCOMES = ("used", "delayed", "repeat", "rejected", "no_label", "tombstone")
_REFRESHES = 64  # kept until they are passed
_USUAL_LAG = 2  # seconds in which a transaction ends, or other replicas read what a metadata refresh showed


class Report(NamedTuple):
    """A model at one moment. Any thread may read it."""

    snapshot: Snapshot
    covered: float | None = None  # the readings cover all that the topics held at this monotonic time
    newest: int | None = None
    lag: Mapping[str, int] = {}
    in_backlog: bool = False
    outcomes: Mapping[str, int] = {}
    rejections: Mapping[str, int] = {}
    gaps: int | None = None  # None until the state has been read, lest the counter seem to start again
    rebuilding: bool = False


class Runner:
    def __init__(self, config: Config, model: Model, rebuild: Rebuild | None) -> None:
        self.name, self.config = model.name, config.models[model.name]
        self.model, self.rebuild = model, rebuild
        self.shapes = no_events(self.config)
        self.log = about(self.name)
        self.bookmarks = Bookmarks(self.config.topics, {})
        self.changed = False  # whether more than the clock has moved since the last save
        self.halted: Pause | None = None  # then nothing of it is read or saved any more
        self._kafka, self._by_events = config.kafka, config.clock == "events"
        self._rejected = Rejections(model)
        self._snapshot = Snapshot(None, self.name, (), {})
        self._news: tuple[int, ...] = ()  # it changes with every event and gap, whichever replica took it
        self._newest = model.newest  # as of the last news
        self._news_at = self.read_at = 0.0  # by the monotonic clock
        self._read_through = 0.0  # what was `covered` at the last report
        self._refreshes: deque[tuple[float, Mapping[Partition, Log]]] = deque(maxlen=_REFRESHES)
        self._reached: float | None = None
        self.covered: float | None = None
        self._from_latest = False
        self._former_ids_until = -FOREVER
        if model.clock is not None and model.checkpoint.consumed.topics is None and not rebuild:
            model.checkpoint.consumed.replayed_until = model.clock  # an earlier `replay` did not note it
        self._recall()

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        """Whatever goes wrong inside halts this model alone, unless the store or the set-up is at fault."""
        try:
            yield
        except Halt as halt:
            self.halted = halt.pause
        except Replaced as error:
            self.halted = Pause("reconfigured" if isinstance(error, Reshaped) else "replaced", str(error))
        except (InputError, RunError):
            raise
        except Exception as error:
            self.log.exception("Halted by a bug. Its state is as it was at the last commit.")
            self.halted = Pause(
                "bug", f"a bug has halted it ({type(error).__name__}). The log has the details"
            )

    @property
    def is_reconfigured(self) -> bool:
        """Whether it waits for the state to have its settings again."""
        return self.halted is not None and self.halted.cause == "reconfigured"

    def serves(self, settings: ModelConfig) -> bool:
        """Whether a reload can leave it as it is. A reference's file may have changed."""
        return _same(self.config, settings) and not (self.halted or isinstance(settings.reference, Path))

    def follow(self, old: "Runner") -> None:
        """Stay as ready as the runner was that this one replaces, whose state it has."""
        if not old.halted:
            self.covered, self._reached = old.covered, old._reached

    def place(self, metadata: Metadata) -> None:
        """Give every partition a bookmark that the topics still hold."""
        self._place(metadata, unsure=())

    def aim(self, metadata: Metadata, wall: int, asked: float) -> None:
        """`wall` and the monotonic `asked` are from just before the metadata refresh."""
        newest = self.model.newest if self._by_events else None
        self.bookmarks.aim(metadata, wall if not self._by_events else None if newest is None else newest + 1)
        if self.bookmarks.complete:
            self._refreshes.append((asked, self.bookmarks.logs))

    def as_held(self, batch: Batch) -> Batch:
        """Its ids as the state spells them, for as long as that may hold events from the first release."""
        if self._former_ids_until <= -FOREVER or self._former_ids_until < self.model.horizon:
            return batch
        batch, newest = former_ids.as_held(batch, self.config, self.model.held.among)
        self._former_ids_until = max(self._former_ids_until, newest or -FOREVER)
        return batch

    def take(self, batch: Batch, records: Records, fetched: Mapping[Partition, Fetched], wall: int) -> None:
        """`records` are those of the `fetched` of one topic, one after another."""
        self._count(self.model.take(batch, records, wall), batch, records, fetched, wall)

    def advance(self) -> None:
        if (news := (self.model.timelines.revision, self._outcomes.total(), self._gaps)) != self._news:
            self._news, self._news_at, self._newest = news, time.monotonic(), self.model.newest
        if (clock := self.bookmarks.time) is not None:
            self.model.advance(clock)
        if (asked := self._passed()) is not None:
            if self._open_gaps():
                self._close_gaps()
            # A clock made of events passes them only with the refresh after the one that led to them.
            self.covered = self._reached if self._by_events else asked
            self._reached = asked

    def has_rebuilt(self) -> bool:
        """Whether a rebuild has caught up, with all the history that it must have."""
        if not self.rebuild or self.covered is None:
            return False
        self.rebuild.require(self.model.timelines.earliest)
        return True

    def end_rebuild(self) -> None:
        self.rebuild, self.changed = None, True
        self.log.info("The rebuild has caught up, and replaces the old state.")

    def save(self) -> None:
        self._note()
        self.model.save()
        self.changed = False

    @property
    def is_idle(self) -> bool:
        """Whether the last report covered every event so far, so that only the time has moved since."""
        newest, clock = self._newest, self._snapshot.at
        return self._read_through > self._news_at and (newest is None or newest < (clock or 0))

    @property
    def lag(self) -> dict[str, int]:
        return self.bookmarks.lag(self._due())

    @property
    def in_backlog(self) -> bool:
        """Whether some of its lag could be read now."""
        due = self._due()
        return any(
            each in due and mark.offset < due[each].end for each, mark in self.bookmarks.behind().items()
        )

    def withheld(self) -> list[Pause]:
        """The partitions whose records have waited for longer than a transaction usually takes."""
        overdue = self._overdue(self._refreshes[-1][0] if self._refreshes else 0)
        return [
            Pause(
                "open_transaction",
                f"a transaction that is still open at offset {log.stable} of {named(each)} withholds all up "
                f"to offset {log.end}. The clock waits until its producer commits or aborts it",
            )
            for each, log in self.bookmarks.logs.items()
            if each in overdue and log.stable < min(log.end, overdue[each].end)
        ]

    def report(self) -> Report:
        self._rejected.flush()
        self._read_through, self.read_at = self.covered or 0.0, time.monotonic()
        unbounded = [loss for each in self._open_gaps() for loss in self._losses(each, [FOREVER])]
        before, now = self._snapshot, self.model.read(unbounded)
        self._snapshot = now._replace(warnings=(*now.warnings, *self._arrivals.warnings(self.config, now.at)))
        keep_nowcast(self.model, before, self._snapshot)
        return Report(
            self._snapshot,
            self.covered,
            self.model.newest,
            self.lag,
            self.in_backlog,
            dict(self._outcomes),
            dict(self._rejections),
            self._gaps,
            self.rebuild is not None,
        )

    def _recall(self) -> None:
        saved = self.model.checkpoint.consumed
        self.bookmarks.recall(saved.topics or {})
        self._outcomes = Counter(dict.fromkeys(_OUTCOMES, 0) | saved.outcomes)
        self._rejections, self._gaps = Counter(saved.rejections), saved.gaps
        self._arrivals = Arrivals(**saved.arrivals)
        until = self.model.newest if saved.former_ids_until is None else saved.former_ids_until
        self._former_ids_until = max(self._former_ids_until, until or -FOREVER)
        self._from_latest = self._kafka.start == "latest" and not saved.started and not self.rebuild

    def _note(self) -> None:
        self.model.checkpoint.consumed = replace(
            self.model.checkpoint.consumed,
            started=not self._from_latest,
            topics=self.bookmarks.stored(),
            outcomes=dict(self._outcomes),
            rejections=dict(self._rejections),
            gaps=self._gaps,
            arrivals=asdict(self._arrivals),
            former_ids_until=self._former_ids_until,
        )

    def _count(
        self, taken: Taken, batch: Batch, records: Records, fetched: Mapping[Partition, Fetched], wall: int
    ) -> None:
        self._outcomes.update(taken.outcomes)
        self._rejections.update(taken.rejections)
        if taken.rejections:
            self._rejected.add(taken.rejections)
        self._arrivals.add(next(iter(fetched))[0], records, batch, taken.ages, self.model.newest or wall)
        firsts = list(accumulate((len(part.records) for part in fetched.values()), initial=0))
        edges = whole_records(records)[1].searchsorted(firsts).tolist()
        for (partition, part), stamps in zip(fetched.items(), _stamps(batch, edges, wall), strict=True):
            self.bookmarks.move(partition, part.end, stamps)
            if stamps and self.bookmarks.marks[partition].lost_since is not None:
                self._close_gap(partition, stamps)
        self.changed = True

    def _passed(self) -> float | None:
        """When the newest metadata was asked for whose ends have just been reached, if there is one."""
        asked = None
        while self.bookmarks.complete and self._refreshes:
            if any(self.bookmarks.lag(self._refreshes[0][1]).values()):
                break
            asked, _ = self._refreshes.popleft()
        return asked

    def _due(self) -> Mapping[Partition, Log]:
        """What should have been read by now."""
        return self.bookmarks.logs

    def _overdue(self, at: float) -> Mapping[Partition, Log]:
        before = at - _USUAL_LAG
        return next((logs for asked, logs in reversed(self._refreshes) if asked < before), {})

    # Gaps.

    def _place(self, metadata: Metadata, unsure: Container[Partition]) -> None:
        bookmarks = self.bookmarks
        for topic in bookmarks.remade(metadata):
            self._accept(f"topic {topic} was deleted and made again")
            since = min(map(self._lost_since, bookmarks.remove(topic)))
            for partition, log in metadata.logs.items():
                if partition[0] == topic:
                    bookmarks.place(partition, log.start, metadata).lost_since = since
        found = {each: gap for each, gap in bookmarks.gaps(metadata).items() if each not in unsure}
        self._accept(*(gap.what for gap in found.values()))
        for partition, gap in found.items():
            self._skip(partition, gap, metadata)
        new = bookmarks.unplaced(metadata)
        for partition in new:
            log = metadata.logs[partition]
            bookmarks.place(partition, log.stable if self._from_latest else log.start, metadata)
        for partition in () if self._from_latest else new:
            mark = bookmarks.marks[partition]
            if mark.first or (self.rebuild and self.rebuild.lacks_start(partition, bookmarks)):
                mark.lost_since, mark.lost = gaps.CUT, mark.first or UNCOUNTED
        self._refreshes.clear()
        self._from_latest, self.changed = False, True

    def _accept(self, *lost: str) -> None:
        # A rebuild asks about lost history itself.
        if lost and (self.config.on_gap or self._kafka.on_gap) == "stop" and not self.rebuild:
            loss = "; ".join(lost[:3]) + (f"; and so on, in {len(lost)} partitions" if len(lost) > 3 else "")
            raise Halt(
                "gap",
                f"{loss}. To carry on without what is lost, restart with `on_gap: skip` on this model or "
                "with `kafka.on_gap: skip`; the windows that it touches are then marked incomplete. "
                f"To start afresh from what the topics hold, use `--rebuild {self.name} --discard-history`",
            )
        for loss in lost:
            self.log.warning("Skipping a gap: %s.", loss)
        self._gaps += len(lost)

    def _skip(self, partition: Partition, gap: Gap, metadata: Metadata) -> None:
        old = self.bookmarks.marks[partition]
        mark = self.bookmarks.place(partition, gap.resume, metadata)
        mark.first, mark.lost_since = min(old.first, gap.resume), self._lost_since(old)
        mark.lost = gap.records + (0 if old.lost_since is None else old.lost)

    def _lost_since(self, mark: Bookmark) -> int:
        known = (mark.lost_since, mark.last_stamp, self.model.clock)
        return next((stamp for stamp in known if stamp is not None), 0)

    def _open_gaps(self) -> list[Partition]:
        return [each for each, mark in self.bookmarks.marks.items() if mark.lost_since is not None]

    def _close_gaps(self) -> None:
        """Where no event follows a gap, it ends at the present."""
        for partition in self._open_gaps():
            if (present := self.bookmarks.marks[partition].time) is not None:
                self._close_gap(partition, [max(present, self.model.newest or present)])

    def _close_gap(self, partition: Partition, after: Sequence[int]) -> None:
        mark = self.bookmarks.marks[partition]
        if self.rebuild and (
            mark.lost_since != gaps.CUT or self.rebuild.lacks_start(partition, self.bookmarks)
        ):
            self.rebuild.require(gaps.first_stamp(after))
        lost = self._losses(partition, after)
        for loss in lost:
            if loss.cause == "gap":
                self.log.warning(
                    "%ss from %s to %s may be lost.", loss.role.title(), iso(loss.start), iso(loss.end)
                )
        self.model.timelines.lose(lost, self.model.clock)
        mark.lost_since, self.changed = None, True

    def _losses(self, partition: Partition, after: Sequence[int]) -> list[Loss]:
        mark = self.bookmarks.marks[partition]
        return gaps.losses(
            partition[0], mark, after, self.config, self.model.checkpoint.consumed.replayed_until
        )


def _stamps(batch: Batch, edges: Sequence[int], wall: int) -> list[list[int]]:
    """For each run of rows between two edges, the stamps of its events, those of the future apart."""
    rows, stamps = (
        np.concatenate([frame[name].to_numpy() for frame in (batch.predictions, batch.labels)])
        for name in ("row", "ts")
    )
    order = np.argsort(rows, kind="stable")
    order = order[stamps[order] <= wall + LEAD]
    return [stamps[order[low:high]].tolist() for low, high in pairwise(rows[order].searchsorted(edges))]


def _same(one: ModelConfig, other: ModelConfig) -> bool:
    """Their own equality would compare what they have cached too."""
    return repr(one) == repr(other)
