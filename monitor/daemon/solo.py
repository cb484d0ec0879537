"""One process, which reads every partition and keeps its state in a folder."""

import time
from collections.abc import Collection, Mapping, Sequence

from monitor.config import Config
from monitor.daemon.intake import Intake
from monitor.daemon.pauses import Pause
from monitor.daemon.rebuild import Rebuild
from monitor.daemon.runner import Runner
from monitor.model import Model
from monitor.stores.catalog import Catalog
from monitor.stores.rocks import Database

_IDLE_COMMIT = 60  # seconds between commits while only the clocks move


class Solo:
    def __init__(
        self, config: Config, database: Database, rebuild: Collection[str], discard_history: bool
    ) -> None:
        self._database, self._catalog = database, Catalog(database)
        fingerprints = {name: model.fingerprint() for name, model in config.models.items()}
        self._stores = self._catalog.open_all(fingerprints, rebuild)
        self.runners = []
        for name, settings in config.models.items():
            old = self._catalog.replaced(name)
            plan = Rebuild(Model(name, settings, old), settings, discard_history) if old else None
            self.runners.append(Runner(config, Model(name, settings, self._stores[name]), plan))
        self.idle_models = sorted(set(self._catalog.names) - config.models.keys())
        self._intake = Intake(config, self.runners)
        self._committed = time.monotonic()
        self._catalog.commit()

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
        return backlog

    def size(self) -> int:
        return self._database.size()

    def finish(self) -> None:
        self._commit(everything=True)

    def close(self) -> None:
        self._intake.close()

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
        if everything:
            self._committed = time.monotonic()
