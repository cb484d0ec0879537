"""A look at the models' state from another process, which changes nothing."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from monitor.config import Config
from monitor.errors import InputError
from monitor.model import Model
from monitor.stores.catalog import Catalog
from monitor.stores.rocks import Database


@contextlib.contextmanager
def models_in_state(config: Config, names: Iterable[str]) -> Iterator[dict[str, Model | None]]:
    """Each model as of the last commit, or None if the state does not have it."""
    if not isinstance(config.state, Path):
        raise InputError("state: this version keeps its state only in a folder.")
    with Database(config.state, read_only=True) as database:
        catalog = Catalog(database)
        yield {
            name: Model(name, config.models[name], catalog.open(name, config.models[name].fingerprint()))
            if name in catalog.names
            else None
            for name in names
        }
