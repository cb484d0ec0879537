"""`monitor save-reference`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.base.errors import InputError, suggest
from monitor.base.terminal import printable


def save_reference(
    file: Annotated[Path, typer.Argument(help="The file to write.", show_default=False)],
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="TIME", help="Or a length before --to, such as 7d. Default: the oldest."
        ),
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Default: the newest that has settled.")
    ] = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The configuration.")] = Path("monitor.yaml"),
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several.")] = None,
) -> None:
    """Save a span of a model's history as a reference. It works beside a running daemon."""
    from monitor.config import load_config
    from monitor.outputs import tables
    from monitor.tools import saving
    from monitor.tools.inspect import models_in_state

    loaded = load_config(config)
    name = next(iter(loaded.models)) if model is None and len(loaded.models) == 1 else model
    if name not in loaded.models:
        problem = "name the model" if name is None else f"{config} has no model {name!r}"
        raise InputError(f"--model: {problem}. {suggest(name or '', loaded.models)}")
    tables.check_target(file, "FILE", [config])
    with models_in_state(loaded, [name]) as models:
        data, told, warnings = saving.reference(models[name], start, end)
    with tables.replacing(file) as draft:
        draft.write_bytes(data)
    for warning in warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    print(printable(f"{file} holds {told}. Name it as the model's `reference`, and send the daemon SIGHUP."))
