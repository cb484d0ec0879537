"""One of any number of replicas, which share the partitions through Kafka and the state through PostgreSQL.

The group only spreads the work. What keeps the counts exact is that a batch commits only if the stored
offsets are still those that it started from.
"""

import contextlib
import time
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from hashlib import blake2b

from monitor.config import Config
from monitor.daemon.follower import Follower
from monitor.daemon.intake import Intake, topics
from monitor.daemon.logs import log
from monitor.daemon.loop import DATABASE
from monitor.daemon.pauses import Pause
from monitor.daemon.rebuild import Rebuild
from monitor.daemon.shared import Behind, SharedModel
from monitor.engine.events import Batch
from monitor.sources.kafka.consumer import Stretch
from monitor.sources.kafka.group import Group
from monitor.sources.kafka.topics import Log, Partition, Survey
from monitor.sources.records import Records
from monitor.stores.postgres.connection import Conflict
from monitor.stores.postgres.database import Database
from monitor.stores.postgres.journal import Journal, encoded


class SharedFollower(Follower):
    """Whatever changes the bookmarks or the counters does so with the model's head locked."""

    model: SharedModel

    def place(self, survey: Survey) -> None:
        """A survey says nothing of a bookmark that another replica has made or moved since."""
        before = self.bookmarks.places()
        with self._amending():
            now = self.bookmarks.places()
            moved = {each for each, _ in now.items() ^ before.items()}
            if all(each in before and each in now and before[each][0] == now[each][0] for each in moved):
                self._place(survey, unsure=moved)

    def take(self, batch: Batch, records: Records, stretches: Mapping[Partition, Stretch], wall: int) -> None:
        """Commit the batch, or leave it to be read again from wherever the bookmarks then are."""

        def places() -> list[object]:
            return list(map(self.bookmarks.places().get, stretches))

        start = places()
        for alone in (False, True):
            with contextlib.suppress(Conflict), self.model.held.claiming(alone=alone):
                joined = self.model.join(batch, wall)
                tallies = encoded(joined.tallies)
                with self._amending():
                    if places() != start:
                        raise Conflict
                    self.model.publish(joined, records, wall, tallies)
                    self._count(joined.taken, batch, records, stretches, wall)
            if places() != start:
                return

    def advance(self) -> None:
        self.model.sync()
        self._recall()
        super().advance()

    @contextlib.contextmanager
    def _amending(self) -> Iterator[None]:
        with self.model.amending():
            self._recall()
            yield
            self._note()

    def _close_gaps(self) -> None:
        with self._amending():
            super()._close_gaps()

    def _due(self) -> Mapping[Partition, Log]:
        """While events flow, the other replicas are always behind this one's newest survey."""
        return self._overdue(time.monotonic())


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

    def pauses(self, follower: Follower) -> Sequence[Pause]:
        return self._intake.pauses(follower)

    def turn(self, wall: int) -> bool:
        if not self.followers:
            self._open()
        elif self._breaks != self._database.breaks:
            for place, follower in enumerate(self.followers):
                with follower.isolated():
                    self.followers[place] = follower if follower.halted else self._reloaded(follower)
        self._breaks = self._database.breaks
        backlog = self._intake.turn(wall, share := self._group.share())
        for place, follower in enumerate(self.followers):
            with follower.isolated():
                if not follower.halted:
                    self.followers[place] = self._advanced(follower, share)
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

    def _advanced(self, follower: SharedFollower, share: Container[Partition]) -> SharedFollower:
        follower.model.leads = min(follower.bookmarks.logs, default=None) in share
        try:
            follower.advance()
        except Behind:
            return self._reloaded(follower)
        if follower.has_rebuilt():
            self._promote(follower)
        if follower.model.fold_due:
            follower.model.fold()
        return follower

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
