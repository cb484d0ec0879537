"""`monitor backup`"""

from pathlib import Path
from typing import Annotated

import typer

from monitor.base.errors import InputError
from monitor.base.terminal import printable


def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder, for the copy.", show_default=False)],
    config: Annotated[Path, typer.Option(metavar="FILE", help="The configuration.")] = Path("monitor.yaml"),
) -> None:
    """Copy the state as of one commit. It works beside a running daemon."""
    from monitor.config import load_config
    from monitor.daemon import backups

    if not isinstance(state := load_config(config).state, Path):
        raise InputError(
            "the state is in PostgreSQL. Back it up with pg_dump, which is consistent while it runs."
        )
    backups.take(state, folder)
    print(
        printable(f"{folder} holds the state. To restore it, stop the daemon and put it in place of {state}.")
    )
