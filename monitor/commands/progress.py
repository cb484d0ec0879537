"""Showing how far long work has come: a bar on a terminal, and otherwise a line now and then."""

import contextlib
import sys
import time
from collections.abc import Iterator

from monitor.base.terminal import printable
from monitor.offline.parts import Progress

_BETWEEN_LINES = 30  # seconds


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _lines()
        return
    import rich.console
    import rich.progress

    columns = rich.progress.TextColumn("{task.description}", markup=False), rich.progress.BarColumn()
    with rich.progress.Progress(
        *columns,
        rich.progress.TaskProgressColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda stage, done: bar.update(task, description=printable(stage), completed=done)


def _lines() -> Progress:
    due = time.monotonic() + _BETWEEN_LINES

    def show(stage: str, done: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _BETWEEN_LINES
            print(f"{printable(stage)}: {done:.0%}", file=sys.stderr, flush=True)

    return show
