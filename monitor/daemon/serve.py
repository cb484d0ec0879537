"""The daemon, put together."""

import contextlib
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from monitor.base.errors import InputError, suggest
from monitor.config import Config
from monitor.daemon.logs import log
from monitor.daemon.loop import Loop, Reloads, Worker
from monitor.daemon.solo import Solo
from monitor.daemon.web.http import Server
from monitor.daemon.web.routes import routes
from monitor.sources.kafka.group import session_timeout
from monitor.stores import rocks


def serve(
    config: Config,
    stop: threading.Event,
    rebuild: Collection[str],
    discard_history: bool,
    reloads: Reloads | None = None,
) -> None:
    """Run until `stop` is set."""
    for name in set(rebuild) - config.models.keys():
        raise InputError(f"--rebuild: there is no model {name!r}. {suggest(name, config.models)}")
    with opened(config, rebuild, discard_history) as (worker, database):
        loop = Loop(config, worker, reloads)
        with Server(config.listen, routes(loop, config)) as server:
            log.info("Serving %s/metrics, with the state in %s.", server.url, database)
            loop.run(stop)
    log.info("Stopped.")


@contextlib.contextmanager
def opened(
    config: Config, rebuild: Collection[str], discard_history: bool
) -> Iterator[tuple[Worker, object]]:
    """The worker that `state` calls for, and its database."""
    if isinstance(config.state, Path):
        with rocks.Database(config.state) as folder:
            yield Solo(config, folder, rebuild, discard_history), folder
        return
    from monitor.daemon.replica import Replica
    from monitor.stores.postgres.database import Database

    with Database(config.state.get_secret_value(), session_timeout(config.kafka)) as database:
        yield Replica(config, database, rebuild, discard_history), database
