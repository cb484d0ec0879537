"""The daemon, put together."""

import threading
from collections.abc import Collection
from pathlib import Path

from monitor.config import Config
from monitor.daemon.http import Server
from monitor.daemon.logs import log
from monitor.daemon.loop import Loop
from monitor.daemon.routes import routes
from monitor.errors import InputError, suggest
from monitor.stores.rocks import Database


def serve(config: Config, stop: threading.Event, rebuild: Collection[str], discard_history: bool) -> None:
    """Run until `stop` is set."""
    for name in set(rebuild) - config.models.keys():
        raise InputError(f"--rebuild: there is no model {name!r}. {suggest(name, config.models)}")
    if not isinstance(config.state, Path):
        raise InputError("state: this version keeps its state only in a folder.")
    with Database(config.state) as database:
        loop = Loop(config, database, rebuild, discard_history)
        with Server(config.listen, routes(loop, config)) as server:
            log.info("Serving %s/metrics, with the state in %s.", server.url, config.state)
            loop.run(stop)
    log.info("Stopped.")
