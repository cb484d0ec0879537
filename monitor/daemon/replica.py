"""One of any number of replicas, which share the partitions through Kafka and the state through PostgreSQL.

The group only spreads the work. What keeps the counts exact is that a batch commits only if the stored
offsets are still those that it started from.
"""

import contextlib
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from hashlib import blake2b

from monitor.config import Config
from monitor.daemon.follower import Follower
from monitor.daemon.intake import Intake, topics
from monitor.daemon.logs import log
from monitor.daemon.loop import DATABASE
from monitor.daemon.rebuild import Rebuild
from monitor.daemon.shared import Behind, SharedModel
from monitor.engine.events import Batch
from monitor.sources.kafka.consumer import Partition, Stretch, Survey
from monitor.sources.kafka.group import Group
from monitor.sources.records import Records
from monitor.stores.postgres.connection import Conflict
from monitor.stores.postgres.database import Database
from monitor.stores.postgres.journal import Journal, encoded

_USUAL_LAG = 2  # seconds in which the other replicas have read what a survey showed
_SURVEYS = 64  # kept until they are passed


class SharedFollower(Follower):
    """Whatever changes the bookmarks or the counters does so with the model's head locked."""

    model: SharedModel

    def __init__(self, config: Config, model: SharedModel, rebuild: Rebuild | None) -> None:
        super().__init__(config, model, rebuild)
        self._surveys: deque[tuple[float, Mapping[Partition, int]]] = deque(maxlen=_SURVEYS)

    def place(self, survey: Survey, beginnings: Mapping[Partition, int]) -> None:
        """A survey says nothing of a bookmark that another replica has made or moved since."""
        before = self.bookmarks.places()
        with self._amending():
            now = self.bookmarks.places()
            moved = {each for each, _ in now.items() ^ before.items()}
            if all(each in before and each in now and before[each][0] == now[each][0] for each in moved):
                self._place(survey, beginnings, unsure=moved)

    def aim(self, survey: Survey, wall: int, asked: float) -> None:
        super().aim(survey, wall, asked)
        if self.bookmarks.complete:
            self._surveys.append((asked, self.bookmarks.ends))

    def take(self, batch: Batch, records: Records, stretches: Mapping[Partition, Stretch], wall: int) -> None:
        """Commit the batch, or leave it to be read again from wherever the bookmarks then are."""

        def places() -> list[object]:
            return list(map(self.bookmarks.places().get, stretches))

        start = places()
        for alone in (False, True):
            with contextlib.suppress(Conflict), self.model.held.claiming(alone=alone):
                joined = self.model.join(batch, records, wall)
                tallies = encoded(joined.tallies)
                with self._amending():
                    if places() != start:
                        raise Conflict
                    self.model.publish(joined, tallies)
                    self._count(joined.taken, batch, stretches, wall)
            if places() != start:
                return

    def advance(self) -> None:
        marks = self.bookmarks.marks.values()
        if self.bookmarks.time is not None and any(mark.lost_since is not None for mark in marks):
            with self._amending():
                self._close_gaps()
        self.model.sync()
        self._recall()
        self._move_clock()

    @contextlib.contextmanager
    def _amending(self) -> Iterator[None]:
        with self.model.amending():
            self._recall()
            yield
            self._note()

    def _passed(self) -> float | None:
        """While events flow, the other replicas are always behind this one's newest survey."""
        asked = None
        while self._surveys and not any(self.bookmarks.lag(self._surveys[0][1]).values()):
            asked, _ = self._surveys.popleft()
        return asked

    def _lag(self) -> dict[str, int]:
        overdue = [ends for asked, ends in self._surveys if asked < time.monotonic() - _USUAL_LAG]
        return self.bookmarks.lag(overdue[-1] if overdue else {})


class Replica:
    def __init__(
        self, config: Config, database: Database, rebuild: Collection[str], discard_history: bool
    ) -> None:
        self._config, self._database = config, database
        self._rebuild, self._discard_history = rebuild, discard_history
        self.followers: list[SharedFollower] = []
        self.idle_models: list[str] = []
        self._group = Group(config.kafka, topics(config))
        self._intake = Intake(config, self.followers)
        self._breaks = 0

    @property
    def problems(self) -> Mapping[str, str]:
        if not self.followers:
            return {DATABASE: f"connecting to {self._database}"}
        return self._intake.problems or ({"the group": problem} if (problem := self._group.problem) else {})

    def turn(self, wall: int) -> bool:
        if not self.followers:
            self._open()
        elif self._breaks != self._database.breaks:
            self.followers[:] = map(self._reloaded, self.followers)
        self._breaks = self._database.breaks
        backlog = self._intake.turn(wall, share := self._group.share())
        for place, follower in enumerate(self.followers):
            follower.model.leads = min(follower.bookmarks.ends, default=None) in share
            try:
                follower.advance()
            except Behind:
                self.followers[place] = self._reloaded(follower)
                continue
            if follower.has_rebuilt():
                self._promote(follower)
            if follower.model.fold_due:
                follower.model.fold()
        return backlog

    def size(self) -> int:
        return self._database.size()

    def finish(self) -> None:
        """Everything is committed as it happens."""

    def close(self) -> None:
        self._group.leave()
        self._intake.close()

    def _open(self) -> None:
        journals = {}
        with self._database.catalog() as catalog:
            fingerprints = {name: model.fingerprint() for name, model in self._config.models.items()}
            for name, store in catalog.open_all(fingerprints, self._rebuild).items():
                stores = filter(None, (store, catalog.replaced(name)))
                journals[name] = [Journal(self._database, each.prefix, name) for each in stores]
            catalog.commit()
        followers = []
        for name, settings in self._config.models.items():
            model, *old = (SharedModel(name, settings, journal) for journal in journals[name])
            plan = Rebuild(old[0], settings, self._discard_history) if old else None
            followers.append(SharedFollower(self._config, model, plan))
        self.followers += followers
        self.idle_models = sorted(set(catalog.names) - journals.keys())
        # Replicas with other models, as during a roll-out, form a group of their own that reads everything.
        states = b"".join(sorted(follower.model.journal.id.bytes for follower in followers))
        log.info(
            "Joining the consumer group %s.", self._group.join(blake2b(states, digest_size=6).hexdigest())
        )

    def _reloaded(self, follower: SharedFollower) -> SharedFollower:
        model = SharedModel(follower.name, follower.config, follower.model.journal)
        return SharedFollower(self._config, model, follower.rebuild)

    def _promote(self, follower: SharedFollower) -> None:
        with self._database.catalog() as catalog:
            follower.model.journal.head()  # or the rebuild was given up
            current = catalog.current(follower.name)
            if current and int.from_bytes(current.prefix) != follower.model.journal.generation:
                catalog.promote(follower.name)
                catalog.commit()
        follower.end_rebuild()
