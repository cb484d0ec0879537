"""A look at the models' state from another process, which changes nothing."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from monitor.config import Config, ModelConfig
from monitor.model import Model
from monitor.stores import rocks
from monitor.stores.catalog import Catalog


@contextlib.contextmanager
def models_in_state(config: Config, names: Iterable[str]) -> Iterator[dict[str, Model | None]]:
    """Each model as of the last commit, or None if the state does not have it."""
    with _opened(config) as (catalog, load):
        yield {
            name: load(name, config.models[name], catalog.open(name, config.models[name].fingerprint()))
            if name in catalog.names
            else None
            for name in names
        }


@contextlib.contextmanager
def _opened(config: Config) -> Iterator[tuple[Catalog[Any], Callable[[str, ModelConfig, Any], Model]]]:
    """The catalog, and what makes a model of one of its stores."""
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
