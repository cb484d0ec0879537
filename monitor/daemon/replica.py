"""One of any number of replicas, which share the partitions through Kafka and the state through PostgreSQL.

The group only spreads the work. What keeps the counts exact is that a batch commits only if the stored
offsets are still those that it started from.
"""

import contextlib
import time
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from hashlib import blake2b

from monitor.config import Config
from monitor.daemon.intake import Intake, topics
from monitor.daemon.logs import log, tell_costs
from monitor.daemon.loop import DATABASE
from monitor.daemon.pauses import Pause
from monitor.daemon.rebuild import Rebuild
from monitor.daemon.runner import Runner
from monitor.daemon.shared import Behind, SharedModel, reshape
from monitor.engine.events import Batch
from monitor.sources.kafka.consumer import Fetched
from monitor.sources.kafka.group import Group
from monitor.sources.kafka.topics import Log, Metadata, Partition
from monitor.sources.records import Records
from monitor.stores import references
from monitor.stores.fingerprints import differences, shaped_by
from monitor.stores.postgres.connection import Conflict
from monitor.stores.postgres.database import Database
from monitor.stores.postgres.journal import Journal, encoded


class SharedRunner(Runner):
    """Whatever changes the bookmarks or the counters does so with the model's head locked."""

    model: SharedModel

    def place(self, metadata: Metadata) -> None:
        """A metadata refresh says nothing of a bookmark that another replica has made or moved since."""
        before = self.bookmarks.places()
        with self._amending():
            now = self.bookmarks.places()
            moved = {each for each, _ in now.items() ^ before.items()}
            if all(each in before and each in now and before[each][0] == now[each][0] for each in moved):
                self._place(metadata, unsure=moved)

    def take(self, batch: Batch, records: Records, fetched: Mapping[Partition, Fetched], wall: int) -> None:
        """Commit the batch, or leave it to be read again from wherever the bookmarks then are."""

        def places() -> list[object]:
            return list(map(self.bookmarks.places().get, fetched))

        start = places()
        for alone in (False, True):
            with contextlib.suppress(Conflict), self.model.held.claiming(alone=alone):
                joined = self.model.join(batch, wall)
                tallies = encoded(joined.tallies)
                with self._amending():
                    if places() != start:
                        raise Conflict
                    self.model.publish(joined, records, wall, tallies)
                    self._count(joined.taken, batch, records, fetched, wall)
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
        """While events flow, the other replicas are always behind this one's newest metadata refresh."""
        return self._overdue(time.monotonic())


class Replica:
    def __init__(
        self, config: Config, database: Database, rebuild: Collection[str], discard_history: bool
    ) -> None:
        self._config, self._database = config, database
        self._rebuild, self._discard_history = rebuild, discard_history
        self.runners: list[SharedRunner] = []
        self.idle_models: list[str] = []
        self._group = Group(config.kafka, topics(config))
        self._intake = Intake(config, self.runners)
        self._breaks, self._membership = 0, ""

    @property
    def problems(self) -> Mapping[str, str]:
        if not self.runners:
            return {DATABASE: f"connecting to {self._database}"}
        return self._intake.problems or ({"the group": problem} if (problem := self._group.problem) else {})

    def pauses(self, runner: Runner) -> Sequence[Pause]:
        return self._intake.pauses(runner)

    def turn(self, wall: int) -> bool:
        if not self.runners:
            self._open(self._config, self._rebuild)
        elif self._breaks != self._database.breaks:
            for place, runner in enumerate(self.runners):
                with runner.isolated():
                    self.runners[place] = runner if runner.halted else self._reloaded(runner)
        self._breaks = self._database.breaks
        if any(each.is_reconfigured for each in self.runners):
            self._resume()
        backlog = self._intake.turn(wall, share := self._group.share())
        for place, runner in enumerate(self.runners):
            with runner.isolated():
                if not runner.halted:
                    self.runners[place] = self._advanced(runner, share)
        return backlog

    def reload(self, config: Config) -> None:
        rebuild = [each.name for each in self.runners if each.rebuild] if self.runners else self._rebuild
        intake = Intake(config, self.runners)
        self._open(config, rebuild)
        self._intake.close()
        self._intake = intake

    def size(self) -> int:
        return self._database.size()

    def finish(self) -> None:
        """Everything is committed as it happens."""

    def close(self) -> None:
        self._group.leave()
        self._intake.close()

    def _open(self, config: Config, rebuild: Collection[str]) -> None:
        """Nothing changes, here or in the database, until all that can be refused has passed."""
        journals, costs, running = {}, {}, {each.name: each for each in self.runners}
        for settings in config.models.values():
            references.load(settings)
        with self._database.catalog() as catalog:
            fingerprints = {name: model.fingerprint() for name, model in config.models.items()}
            for name, store in catalog.open_all(fingerprints, rebuild).items():
                stores, settings = filter(None, (store, catalog.replaced(name))), config.models[name]
                journals[name] = [Journal(self._database, each.prefix, name) for each in stores]
                if before := catalog.reshape(name, fingerprints[name]):
                    costs[name] = reshape(name, settings, shaped_by(settings, before), journals[name][0])
            catalog.commit()
        tell_costs(costs)
        runners = []
        for name, settings in config.models.items():
            old = running.get(name)
            if old and old.serves(settings) and old.model.journal.id == journals[name][0].id:
                runners.append(old)
                continue
            model, *replaced = (SharedModel(name, settings, journal) for journal in journals[name])
            plan = Rebuild(replaced[0], settings, self._discard_history) if replaced else None
            runners.append(SharedRunner(config, model, plan))
            if old:
                runners[-1].follow(old)
        self._config, self.runners[:] = config, runners
        self.idle_models = sorted(set(catalog.names) - journals.keys())
        self._join()

    def _resume(self) -> None:
        """Take up again the models whose state is back to this replica's settings."""
        with self._database.catalog(read_only=True) as catalog:
            for place, runner in enumerate(self.runners):
                if not (runner.is_reconfigured and (name := runner.name) in catalog.names):
                    continue
                if not differences(catalog.fingerprint(name), own := runner.config.fingerprint()):
                    journal = Journal(self._database, catalog.open(name, own).prefix, name)
                    self.runners[place] = self._reloaded(runner, journal)
        self._join()

    def _join(self) -> None:
        """Replicas with other models or settings, as in a roll-out, form a group that reads everything."""
        states = b"".join(sorted(runner.model.journal.id.bytes for runner in self.runners))
        if (suffix := blake2b(states, digest_size=6).hexdigest()) != self._membership:
            self._group.leave()
            self._group, self._membership = Group(self._config.kafka, topics(self._config)), suffix
            log.info("Joining the consumer group %s.", self._group.join(suffix))

    def _advanced(self, runner: SharedRunner, share: Container[Partition]) -> SharedRunner:
        runner.model.leads = min(runner.bookmarks.logs, default=None) in share
        try:
            runner.advance()
        except Behind:
            return self._reloaded(runner)
        if runner.has_rebuilt():
            self._promote(runner)
        if runner.model.fold_due:
            runner.model.fold()
        return runner

    def _reloaded(self, runner: SharedRunner, journal: Journal | None = None) -> SharedRunner:
        model = SharedModel(runner.name, runner.config, journal or runner.model.journal)
        return SharedRunner(self._config, model, runner.rebuild)

    def _promote(self, runner: SharedRunner) -> None:
        with self._database.catalog() as catalog:
            runner.model.journal.head()  # or the rebuild was given up
            current = catalog.current(runner.name)
            if current and int.from_bytes(current.prefix) != runner.model.journal.generation:
                catalog.promote(runner.name)
                catalog.commit()
        runner.end_rebuild()
