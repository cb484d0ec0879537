"""The `monitor` command. Each subcommand is a file, and imports its work when it is called."""

import io
import sys
import traceback
from typing import Annotated

import typer

from monitor.base.errors import InputError, RunError
from monitor.base.terminal import printable
from monitor.commands import (
    backup,
    compare,
    demo,
    evaluate,
    explain,
    init,
    inspect,
    replay,
    run,
    save_reference,
    send,
    status,
    validate,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would show local variables, and so passwords
    rich_markup_mode=None,  # loading Rich would double the time of --help
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

app.command()(run.run)
app.command()(evaluate.evaluate)
app.command()(replay.replay)
app.command()(explain.explain)
app.command()(compare.compare)
app.command()(demo.demo)
app.command()(init.init)
app.command()(send.send)
app.command()(status.status)
app.command()(inspect.inspect)
app.command()(validate.validate)
app.command()(save_reference.save_reference)
app.command()(backup.backup)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("model-quality-monitor"))
        raise typer.Exit


@app.callback()
def _monitor(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Rolling quality metrics for production models, the same live and offline.

    Exit status: 0 done, 1 a check or a gate failed, 2 bad input or configuration, 3 a failure while running.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # for a terminal that lacks some of the users' letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="monitor")
    except (InputError, RunError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)
    except Exception:  # Python's own exit status, 1, would pass for a failed check
        traceback.print_exc()
        sys.exit(3)
