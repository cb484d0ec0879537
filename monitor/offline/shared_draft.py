"""A draft in PostgreSQL. Other processes are not kept out, so each commit checks that it is still there."""

from typing import Self

from monitor.base.errors import RunError
from monitor.config import ModelConfig
from monitor.model import Model
from monitor.offline.draft import UNSETTLED, require_room
from monitor.stores.fingerprints import Fingerprint
from monitor.stores.postgres.database import Database
from monitor.stores.postgres.held import HeldRows
from monitor.stores.postgres.journal import Journal
from monitor.stores.store import Replaced


class SharedDraft:
    """To a replica, it is a state whose runs hold everything, with no deltas since."""

    def __init__(self, database: Database, name: str, discard_history: bool) -> None:
        self.database, self._name, self._discard_history = database, name, discard_history
        self._journal: Journal | None = None
        with database.catalog() as catalog:
            require_room(catalog, database, name, discard_history)

    def begin(self, settings: ModelConfig, fingerprint: Fingerprint) -> Model:
        with self.database.catalog() as catalog:
            journal = Journal(self.database, catalog.draft(fingerprint).prefix, self._name)
            catalog.commit()
        self._journal = journal
        return Model(self._name, settings, journal.store(), HeldRows(journal, settings))

    def save(self, model: Model) -> None:
        assert self._journal
        model.save()
        with self.database.transaction():
            self._journal.head(lock=True)
            model.store.commit()

    def adopt(self, model: Model) -> None:
        assert self._journal
        assert model.clock is not None
        with self.database.catalog() as catalog:
            self._journal.head(lock=True)
            # A replica may have begun the model meanwhile.
            require_room(catalog, self.database, self._name, self._discard_history)
            self._journal.advance(model.clock)
            catalog.adopt(self._name, UNSETTLED)
            catalog.commit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, *details: object) -> None:
        """A draft that is taken away shows as a missing table, tally or head, whichever is needed first."""
        if isinstance(error, RunError) and self._journal:
            try:
                self._journal.head()
            except Replaced:
                raise RunError(
                    f"--state: another replay has begun to write to {self.database}, so this one has changed "
                    "nothing. Run one at a time."
                ) from None
