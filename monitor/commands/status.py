"""`monitor status`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.base.errors import InputError
from monitor.commands import flags


def status(
    address: Annotated[
        str | None,
        typer.Argument(help="The daemon's HOST:PORT or URL. Default: the configuration's `listen`."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The configuration. Default: monitor.yaml, if it is there."),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model.")] = None,
    window: Annotated[str | None, typer.Option(metavar="SIZE", help="Default: each model's longest.")] = None,
    strict: flags.Strict = False,
) -> None:
    """Show a running daemon's page in the terminal. Exit status 1 while a configured check fails."""
    from monitor.daemon import asking
    from monitor.outputs import console
    from monitor.outputs import status as terminal
    from monitor.outputs.page import Details

    if address and config:
        raise InputError("give an address or --config, not both.")
    query = {"format": "json", "model": model, "window": window}
    models = asking.fetch(address or asking.listening(config), "", query, list[Details])
    for each in models:
        terminal.show_model(each)
    checks = [(each.model, check) for each in models for check in each.checks if check.configured]
    unjudged = [
        f"{name}: check {check.name} cannot be judged: {check.unjudged}"
        for name, check in checks
        if strict and check.unjudged
    ]
    console.say(*unjudged)
    raise typer.Exit(int(bool(unjudged) or any(check.state == "failing" for _, check in checks)))
