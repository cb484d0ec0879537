"""One model, following its topics."""

import time
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from monitor.analysis.readings import Snapshot
from monitor.config import Config
from monitor.daemon.bookmarks import Bookmark, Bookmarks, Loss
from monitor.daemon.history import keep_nowcast
from monitor.daemon.logs import Rejections, about
from monitor.daemon.rebuild import Rebuild
from monitor.engine.clock import LEAD
from monitor.engine.events import Batch
from monitor.engine.feeds import STRAY
from monitor.errors import RunError
from monitor.model import Model, Taken
from monitor.sources.kafka.consumer import Partition, Stretch, Survey
from monitor.sources.records import Records
from monitor.values import iso

# Counters start at 0, because Prometheus sees no increase in a series' first sample.
_OUTCOMES = ("used", "delayed", "repeat", "rejected")


class Report(NamedTuple):
    """A model at one moment. Any thread may read it."""

    snapshot: Snapshot
    covered: float | None  # the readings cover all that the topics held at this monotonic time
    newest: int | None
    lag: dict[str, int]
    outcomes: dict[str, int]
    rejections: dict[str, int]
    gaps: int | None  # None until the state has been read, lest the counter seem to start again
    rebuilding: bool


class Follower:
    def __init__(self, config: Config, model: Model, rebuild: Rebuild | None) -> None:
        self.name, self.config = model.name, config.models[model.name]
        self.model, self.rebuild = model, rebuild
        self.log = about(self.name)
        self.bookmarks = Bookmarks(self.config.topics, {})
        self.changed = False  # whether more than the clock has moved since the last save
        self._kafka, self._by_events = config.kafka, config.clock == "events"
        self._rejected = Rejections(model)
        self._snapshot = Snapshot(None, self.name, (), {})
        self._news: tuple[int, ...] = ()  # it changes with every event and gap, whichever replica took it
        self._news_at = self._asked = self.read_at = 0.0  # by the monotonic clock
        self._read_through = 0.0  # what was `covered` at the last report
        self._reached: float | None = None
        self.covered: float | None = None
        self._from_latest = False
        self._recall()

    def place(self, survey: Survey, beginnings: Mapping[Partition, int]) -> None:
        """Give every partition a bookmark that the topics still hold."""
        self._place(survey, beginnings, unsure=())

    def aim(self, survey: Survey, wall: int, asked: float) -> None:
        """`wall` and the monotonic `asked` are from just before the survey."""
        newest = self.model.newest
        self.bookmarks.aim(survey, wall if not self._by_events else None if newest is None else newest + 1)
        self._asked = asked

    def take(self, batch: Batch, records: Records, stretches: Mapping[Partition, Stretch], wall: int) -> None:
        """`records` are those of the `stretches`, one after another."""
        self._count(self.model.take(batch, records, wall), batch, stretches, wall)

    def advance(self) -> None:
        self._close_gaps()
        self._move_clock()

    def has_rebuilt(self) -> bool:
        """Whether a rebuild has caught up, with all the history that it must have."""
        if not self.rebuild or self.covered is None:
            return False
        self.rebuild.require(self.model.ledger.earliest)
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
        newest, clock = self.model.newest, self._snapshot.at
        return self._read_through > self._news_at and (newest is None or newest < (clock or 0))

    def report(self) -> Report:
        self._rejected.flush()
        self._read_through, self.read_at = self.covered or 0.0, time.monotonic()
        before, self._snapshot = self._snapshot, self.model.read()
        keep_nowcast(self.model, before, self._snapshot)
        return Report(
            self._snapshot,
            self.covered,
            self.model.newest,
            self._lag(),
            dict(self._outcomes),
            dict(self._rejections),
            self._gaps,
            self.rebuild is not None,
        )

    def _recall(self) -> None:
        """Take from the model's marks what `_note` puts there."""
        marks = self.model.marks
        self.bookmarks.recall(marks.get("topics", {}))
        self._outcomes = Counter(dict.fromkeys(_OUTCOMES, 0) | marks.get("outcomes", {}))
        self._rejections: Counter[str] = Counter(marks.get("rejections"))
        self._gaps: int = marks.get("gaps", 0)
        self._from_latest = self._kafka.start == "latest" and not marks.get("started") and not self.rebuild

    def _note(self) -> None:
        self.model.marks.update(
            started=not self._from_latest,
            topics=self.bookmarks.stored(),
            outcomes=dict(self._outcomes),
            rejections=dict(self._rejections),
            gaps=self._gaps,
        )

    def _place(
        self, survey: Survey, beginnings: Mapping[Partition, int], unsure: Container[Partition]
    ) -> None:
        bookmarks = self.bookmarks
        for topic in bookmarks.remade(survey):
            self._accept(f"topic {topic} was deleted and made again")
            since = min(map(self._lost_since, bookmarks.remove(topic)))
            for partition in [each for each in beginnings if each[0] == topic]:
                bookmarks.place(partition, beginnings[partition], survey).lost_since = since
        for loss in list(bookmarks.losses(survey, beginnings)):
            if loss.partition not in unsure:
                self._skip(loss)
        for partition in bookmarks.unplaced(survey):
            mark = bookmarks.place(
                partition, (survey.ends if self._from_latest else beginnings)[partition], survey
            )
            if self.rebuild and self.rebuild.lacks_start(partition, mark.offset, survey):
                mark.lost_since = 0
            self.changed = True
        self._from_latest = False

    def _count(self, taken: Taken, batch: Batch, stretches: Mapping[Partition, Stretch], wall: int) -> None:
        self._outcomes.update(taken.outcomes)
        self._rejections.update(taken.rejections)
        if taken.rejections:
            self._rejected.add(taken.rejections)
        edges = list(accumulate((len(stretch.records) for stretch in stretches.values()), initial=0))
        for (partition, stretch), stamps in zip(stretches.items(), _stamps(batch, edges, wall), strict=True):
            self.bookmarks.move(partition, stretch.next_offset, stamps)
            if stamps:
                first = next(each for each in stamps if max(stamps[:10]) - each < STRAY)
                self._close_gap(self.bookmarks.marks[partition], first)
        self.changed = True

    def _move_clock(self) -> None:
        if (news := (self.model.ledger.revision, self._outcomes.total(), self._gaps)) != self._news:
            self._news, self._news_at = news, time.monotonic()
        if (clock := self.bookmarks.time) is not None:
            self.model.advance(clock)
        if (asked := self._passed()) is not None:
            # A clock made of events passes them only with the survey after the one that led to them.
            self.covered = self._reached if self._by_events else asked
            self._reached = asked

    def _passed(self) -> float | None:
        """When the survey was asked for whose ends have just been reached, if there is one."""
        return self._asked if self.bookmarks.caught_up else None

    def _lag(self) -> dict[str, int]:
        return self.bookmarks.lag(self.bookmarks.ends)

    def _accept(self, loss: str) -> None:
        if self._kafka.on_gap == "stop" and not self.rebuild:  # a rebuild asks about lost history itself
            raise RunError(
                f"{self.name}: {loss}. To carry on without what is lost, set `kafka.on_gap: skip`; the "
                "windows that it touches are then marked incomplete. "
                f"To start afresh from what the topics hold, use `--rebuild {self.name} --discard-history`."
            )
        self.log.warning("Skipping a gap: %s.", loss)
        self._gaps += 1
        self.changed = True

    def _skip(self, loss: Loss) -> None:
        self._accept(loss.what)
        old = self.bookmarks.marks[loss.partition]
        self.bookmarks.marks[loss.partition] = Bookmark(
            loss.resume, first=min(old.first, loss.resume), lost_since=self._lost_since(old)
        )

    def _lost_since(self, mark: Bookmark) -> int:
        known = (mark.lost_since, mark.last_stamp, self.model.clock)
        return next((stamp for stamp in known if stamp is not None), 0)

    def _close_gaps(self) -> None:
        if self.bookmarks.time is not None:
            for mark in self.bookmarks.marks.values():
                self._close_gap(mark, mark.time)

    def _close_gap(self, mark: Bookmark, until: int | None) -> None:
        if mark.lost_since is None or until is None:
            return
        if self.rebuild:
            self.rebuild.require(until)
        start, end = sorted((mark.lost_since, until))
        self.log.warning(
            "Windows from %s to %s are incomplete.", iso(start) if start else "the start", iso(end)
        )
        self.model.skip_gap(start, max(end, start + 1))
        mark.lost_since, self.changed = None, True


def _stamps(batch: Batch, edges: Sequence[int], wall: int) -> list[list[int]]:
    """For each run of records between two edges, the stamps of its events, those of the future apart."""
    rows, stamps = (
        np.concatenate([frame[name].to_numpy() for frame in (batch.predictions, batch.labels)])
        for name in ("row", "ts")
    )
    order = np.argsort(rows, kind="stable")
    order = order[stamps[order] <= wall + LEAD]
    return [stamps[order[low:high]].tolist() for low, high in pairwise(rows[order].searchsorted(edges))]
