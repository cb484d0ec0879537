"""A model's new state while it is written. No daemon sees it until it is adopted, in one commit."""

from typing import Any, Protocol

from monitor.base.errors import InputError
from monitor.config import ModelConfig
from monitor.model import Model
from monitor.stores import rocks
from monitor.stores.catalog import Catalog
from monitor.stores.fingerprints import Fingerprint

UNSETTLED = ["predictions", "labels"]  # it has no offsets, so any topics will do


class Draft(Protocol):
    @property
    def database(self) -> object:
        """As text, it says where the state is, with no password."""

    def begin(self, settings: ModelConfig, fingerprint: Fingerprint) -> Model:
        """An empty model. It takes the place of a draft that was cut short."""

    def save(self, model: Model) -> None:
        """Write what the model has gained, so that memory need not hold it."""

    def adopt(self, model: Model) -> None:
        """What has been saved becomes the model's state."""


def require_room(catalog: Catalog[Any], database: object, name: str, discard_history: bool) -> None:
    if name in catalog.names and not discard_history:
        raise InputError(
            f"--state: {database} already holds the model {name}. "
            "Add --discard-history to replace it, or choose another place."
        )


class FolderDraft:
    def __init__(self, database: rocks.Database, name: str, discard_history: bool) -> None:
        self.database, self._name, self._catalog = database, name, Catalog(database)
        require_room(self._catalog, database, name, discard_history)

    def begin(self, settings: ModelConfig, fingerprint: Fingerprint) -> Model:
        return Model(self._name, settings, self._catalog.draft(fingerprint))

    def save(self, model: Model) -> None:
        model.save()
        self._catalog.commit()

    def adopt(self, model: Model) -> None:
        self._catalog.adopt(self._name, UNSETTLED)
        self._catalog.commit()
