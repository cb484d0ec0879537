"""`monitor inspect`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.base.errors import InputError, suggest
from monitor.base.terminal import printable

if TYPE_CHECKING:
    from monitor.model import Model


def inspect(
    id: Annotated[
        str | None,
        typer.Argument(help="An event's id. Write a composite one as A,B.", show_default=False),
    ] = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The configuration.")] = Path("monitor.yaml"),
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model.")] = None,
    rejected: Annotated[bool, typer.Option("--rejected", help="List the rejected records.")] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many of them, newest first.")] = 50,
) -> None:
    """Tell what is held for an id and why it did or did not count. It works beside a running daemon."""
    from monitor.base.values import one_text
    from monitor.config import load_config
    from monitor.tools.inspect import models_in_state

    if id is None and not rejected:
        raise InputError("give an id, or --rejected.")
    try:
        id = None if id is None else one_text(id)
    except ValueError as error:
        raise InputError(f"ID: {error}.") from None
    loaded = load_config(config)
    if model is not None and model not in loaded.models:
        raise InputError(f"--model: {config} has no model {model!r}. {suggest(model, loaded.models)}")
    with models_in_state(loaded, [model] if model else list(loaded.models)) as models:
        for name, each in models.items():
            if each is None:
                lines = ["it has no state yet."]
            else:
                lines = _rejected(each, id, limit) if rejected or id is None else _held(each, id)
            for line in (f"{name}: {lines[0]}", *(f"  {line}" for line in lines[1:])):
                print(printable(line).replace("\n", "\\n"))


def _held(model: "Model", id: str) -> list[str]:
    from monitor.base.values import iso
    from monitor.outputs import inspection

    if lines := inspection.held(model, id):
        return ["the clock has not started" if model.clock is None else f"clock {iso(model.clock)}", *lines]
    return [inspection.nothing_held(model)]


def _rejected(model: "Model", id: str | None, limit: int) -> list[str]:
    from monitor.outputs import inspection

    letters = [each for each in model.dead_letters() if id in (None, each.id)][:limit]
    head = f"{model.checkpoint.counts['rejected']:,} rejected in all"
    return [
        f"{head}; the newest {len(letters):,}{' with this id' if id else ''}" if letters else head,
        *(line for each in letters for line in inspection.letter(each)),
    ]
