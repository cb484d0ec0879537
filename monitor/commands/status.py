"""`monitor status`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.base.errors import InputError

_USUAL = Path("monitor.yaml")
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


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
) -> None:
    """Show a running daemon's page in the terminal. Exit status 1 while a configured check fails."""
    from monitor.outputs import status as terminal

    if address and config:
        raise InputError("give an address or --config, not both.")
    query = {name: value for name, value in {"model": model, "window": window}.items() if value is not None}
    models = terminal.fetch(address or listening(config), query)
    for each in models:
        terminal.show_model(each)
    failing = any(check.configured and check.state == "failing" for each in models for check in each.checks)
    raise typer.Exit(int(failing))


def listening(config: Path | None) -> str:
    """Where a daemon with this configuration answers on this machine."""
    from monitor.config import Config, load_config

    given = config or _USUAL.exists()
    host, port = load_config(config or _USUAL).listen if given else Config.model_fields["listen"].default
    host = _EVERYWHERE.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
