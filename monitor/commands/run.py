"""`monitor run`."""

import gc
import logging
import os
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.base.errors import InputError, RunError

if TYPE_CHECKING:
    from monitor.daemon.loop import Reloads

_PATIENCE = 6  # seconds from a signal to a clean stop


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def run(
    config: Annotated[Path, typer.Option(metavar="FILE", help="The configuration.")] = Path("monitor.yaml"),
    rebuild: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL", help="Read this model's topics again, after its settings changed. Repeatable."
        ),
    ] = None,
    discard_history: Annotated[
        bool,
        typer.Option(
            "--discard-history", help="Rebuild even if the topics hold less history than the state."
        ),
    ] = False,
    log_format: Annotated[LogFormat, typer.Option(help="How the log is written.")] = LogFormat.TEXT,
) -> None:
    """Read Kafka, and serve the readings to Prometheus. SIGHUP reloads the configuration."""
    reloads: Reloads = deque(maxlen=1)
    stop = _on_signal(lambda: reloads.append(lambda: load_config(config)))

    # A batch is too small for threads to save more than they cost.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    # Polars' allocator would hand its pages back between batches, and fault them all in again.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")

    from monitor.config import load_config
    from monitor.daemon.logs import log, start_logging
    from monitor.daemon.serve import serve

    start_logging(as_json=log_format is LogFormat.JSON)
    # A batch is several hundred thousand objects without cycles, which the collector would walk many times.
    gc.freeze()
    gc.set_threshold(200_000)
    try:
        serve(load_config(config), stop, rebuild or [], discard_history, reloads)
    except (InputError, RunError) as error:
        if log_format is LogFormat.TEXT:
            raise
        log.error("%s", error)
        raise typer.Exit(2 if isinstance(error, InputError) else 3) from None
    except Exception:
        log.exception("Stopped by a bug. The state is as it was at the last commit.")
        raise typer.Exit(3) from None


def _on_signal(reload: Callable[[], None]) -> threading.Event:
    """An event that SIGTERM and Ctrl-C set. A process that does not heed it in time is ended.

    That is as safe as a crash. A thread does it, because Python's own handlers wait for a blocked call.
    """
    stop, (woken, waker) = threading.Event(), socket.socketpair()

    def watch() -> None:
        while woken.recv(1)[0] == signal.SIGHUP:
            reload()
        stop.set()
        threading.Timer(_PATIENCE + 1, os._exit, [0]).start()  # the log may be what blocks
        time.sleep(_PATIENCE)
        logging.getLogger("monitor").warning(
            "Stopped in mid-turn. The state is as it was at the last commit."
        )

    waker.setblocking(False)
    signal.set_wakeup_fd(waker.detach())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    threading.Thread(target=watch, name="signals", daemon=True).start()
    return stop
