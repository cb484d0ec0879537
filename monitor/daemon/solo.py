"""One process, which reads every partition and keeps its state in a folder."""

import time
from collections.abc import Collection, Mapping, Sequence

from monitor.config import Config
from monitor.daemon import backups
from monitor.daemon.intake import Intake
from monitor.daemon.logs import tell_costs
from monitor.daemon.pauses import Pause
from monitor.daemon.rebuild import Rebuild
from monitor.daemon.runner import Runner
from monitor.model import Model
from monitor.sources.kafka.offsets import Offsets
from monitor.sources.kafka.topics import Partition
from monitor.stores.catalog import Catalog
from monitor.stores.fingerprints import shaped_by
from monitor.stores.rocks import Database

_IDLE_COMMIT = 60  # seconds between commits while only the clocks move


class Solo:
    def __init__(
        self, config: Config, database: Database, rebuild: Collection[str], discard_history: bool
    ) -> None:
        self._database, self._discard_history = database, discard_history
        self.runners: list[Runner] = []
        self._open(config, rebuild)
        self._offsets = Offsets(config.kafka) if config.kafka.group_id else None

    @property
    def problems(self) -> Mapping[str, str]:
        return self._intake.problems

    def pauses(self, runner: Runner) -> Sequence[Pause]:
        return self._intake.pauses(runner)

    def turn(self, wall: int) -> bool:
        backlog = self._intake.turn(wall)
        for runner in self.runners:
            with runner.isolated():
                if not runner.halted:
                    runner.advance()
            if not runner.halted and runner.has_rebuilt():
                self._catalog.promote(runner.name)
                runner.end_rebuild()
        self._commit(everything=time.monotonic() > self._committed + _IDLE_COMMIT)
        backups.serve(self._database)
        return backlog

    def reload(self, config: Config) -> None:
        self._commit(everything=True)
        old = self._intake
        try:
            self._open(config, [each.name for each in self.runners if each.rebuild])
        finally:
            self._database.discard()
        old.close()

    def size(self) -> int:
        return self._database.size()

    def finish(self) -> None:
        self._commit(everything=True)

    def close(self) -> None:
        self._intake.close()
        if self._offsets:
            self._offsets.close()

    def _open(self, config: Config, rebuild: Collection[str]) -> None:
        """Nothing changes, here or on disk, until all that can be refused has passed."""
        catalog, running = Catalog(self._database), {each.name: each for each in self.runners}
        fingerprints = {name: model.fingerprint() for name, model in config.models.items()}
        stores, runners, costs = catalog.open_all(fingerprints, rebuild), [], {}
        for name, settings in config.models.items():
            if name in running and running[name].serves(settings):
                runners.append(running[name])
                continue
            model, old = Model(name, settings, stores[name]), catalog.replaced(name)
            if before := catalog.reshape(name, fingerprints[name]):
                costs[name] = model.reshape(shaped_by(settings, before))
            plan = Rebuild(Model(name, settings, old), settings, self._discard_history) if old else None
            runners.append(Runner(config, model, plan))
            if name in running:
                runners[-1].follow(running[name])
        self._intake = Intake(config, runners)
        catalog.commit()
        tell_costs(costs)
        self._catalog, self._stores, self.runners = catalog, stores, runners
        self.idle_models = sorted(set(catalog.names) - config.models.keys())
        self._committed = time.monotonic()

    def _commit(self, everything: bool) -> None:
        """Events, tallies, dead letters, clocks and offsets go in one write."""
        for runner in self.runners:
            staged = self._stores[runner.name].staged
            with runner.isolated():
                if not runner.halted and (everything or runner.changed or staged):
                    runner.save()
            if runner.halted:  # half a turn must not reach the disk
                staged.clear()
        self._catalog.commit()
        if self._offsets:
            self._offsets.offer(_slowest(self.runners))
        if everything:
            self._committed = time.monotonic()


def _slowest(runners: Sequence[Runner]) -> dict[Partition, int]:
    """In each partition, the offset of the model that is furthest behind."""
    marks = ((mark.offset, each) for runner in runners for each, mark in runner.bookmarks.marks.items())
    return {partition: offset for offset, partition in sorted(marks, reverse=True)}
