"""`monitor validate`"""

from pathlib import Path
from typing import Annotated

import typer

from monitor.base.terminal import printable


def validate(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="The same as --config.", show_default=False)
    ] = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The configuration.")] = Path("monitor.yaml"),
    offline: Annotated[
        bool, typer.Option("--offline", help="Ask no server, and let passwords' variables be unset. For CI.")
    ] = False,
) -> None:
    """Check a configuration, and say what it would cost. It changes nothing, and exits 0 or 2."""
    from monitor.config import load_config
    from monitor.tools import validate as checking

    loaded, errors = load_config(file or config, offline), 0
    for level, subject, text in checking.validate(loaded, offline):
        errors += level == "error"
        print(printable(f"{level:<8}{subject}: {text}"), flush=True)
    print(printable(f"{file or config} is {'not ' * bool(errors)}ready to run."))
    raise typer.Exit(2 if errors else 0)
