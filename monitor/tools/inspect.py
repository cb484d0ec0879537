"""A look at the models' state from another process, which changes nothing."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from monitor.config import Config, ModelConfig
from monitor.model import Model
from monitor.stores import rocks
from monitor.stores.catalog import Catalog
from monitor.stores.fingerprints import shaped_by


@contextlib.contextmanager
def models_in_state(config: Config, names: Iterable[str]) -> Iterator[dict[str, Model | None]]:
    """Each model as of the last commit, with the settings that it has there, or None if it has no state."""
    with opened(config) as (catalog, load):
        yield {name: load(name) if name in catalog.names else None for name in names}


@contextlib.contextmanager
def opened(config: Config) -> Iterator[tuple[Catalog[Any], Callable[[str], Model]]]:
    """The catalog, and what gives one of its models. That raises InputError if it needs a rebuild."""
    with _opened(config) as (catalog, make):

        def load(name: str) -> Model:
            store = catalog.open(name, config.models[name].fingerprint())
            return make(name, shaped_by(config.models[name], catalog.fingerprint(name)), store)

        yield catalog, load


@contextlib.contextmanager
def _opened(config: Config) -> Iterator[tuple[Catalog[Any], Callable[[str, ModelConfig, Any], Model]]]:
    if isinstance(config.state, Path):
        with rocks.Database(config.state, read_only=True) as folder:
            yield Catalog(folder), Model
        return
    from monitor.daemon.shared import SharedModel
    from monitor.stores.postgres.database import Database
    from monitor.stores.postgres.journal import Journal

    def load(name: str, settings: ModelConfig, store: Any) -> Model:
        return SharedModel(name, settings, Journal(database, store.prefix, name))

    url = config.state.get_secret_value()
    with Database(url, read_only=True) as database, database.catalog(read_only=True) as catalog:
        yield catalog, load
