"""`monitor init`"""

import contextlib
import logging
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from monitor.base.errors import InputError
from monitor.base.terminal import printable
from monitor.commands import flags


def init(
    sample: Annotated[str, typer.Argument(help="Predictions, perhaps with their labels: a file or a topic.")],
    labels: flags.Labels = None,
    kafka: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT|FILE",
            help="The samples are topics: of this broker, or of the one in this file's `kafka` section.",
        ),
    ] = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="What to call the model.")] = "model",
    task: Annotated[str | None, typer.Option("--task", metavar="TASK", help="The kind of model.")] = None,
    fields: flags.Fields = None,
    segments: flags.Segments = None,
    settings: flags.Settings = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")] = Path(
        "monitor.yaml"
    ),
    force: Annotated[bool, typer.Option("--force", help="Replace that file if it exists.")] = False,
) -> None:
    """Write a configuration from a sample of events. Flags settle what would otherwise be guessed."""
    from monitor.commands import ending
    from monitor.commands.progress import progress_bar
    from monitor.outputs import tables
    from monitor.tools.init import propose
    from monitor.tools.init.broker import broker_at
    from monitor.tools.init.render import render

    sources = [sample] if labels in (None, sample) else [sample, labels or ""]
    tables.check_target(output, "-o", [] if kafka else ending.inputs_of(sources))
    if output.exists() and not force:
        raise InputError(f"{output} exists. Choose another file with -o, or add --force to replace it.")
    given = _given(task, fields, segments, settings)
    broker, section = broker_at(kafka or "localhost:9092")
    if kafka:
        proposal = propose.from_topics(sources, broker, given)
    else:
        with progress_bar() as progress, contextlib.ExitStack() as copies, _each_warning_once():
            files = [_copy_of_standard_input(copies) if each == "-" else each for each in sources]
            proposal = propose.from_files(files, re.sub(r"[^A-Za-z0-9._-]", "_", model), given, progress)
    text = render(proposal, model, section)
    with tables.replacing(output) as file:
        file.write_text(text, encoding="utf-8")

    print(printable(text.partition("\nmodels:\n")[2]))
    summary = proposal.summary
    said = [f"{summary.rows:,} rows read, {summary.rejected:,} rejected", *summary.rejections(3)]
    said += [f"warning: {each}" for each in summary.warnings]
    if doubts := [key for key, each in proposal.model.items() if each.is_doubtful]:
        said += [f"Marked CHECK: {', '.join(doubts)}"]
    said += [f"Wrote {output}. Check the guesses, and then try:"]
    timed = "fields.ts" in proposal.model and proposal.model["fields.ts"].value is not None
    said += [f"  {each}" for each in _next(None if kafka else sources, output, timed)]
    print(printable("\n".join(said)), file=sys.stderr)


def _given(
    task: str | None, fields: list[str] | None, segments: list[str] | None, settings: list[str] | None
) -> dict[str, Any]:
    from monitor.offline.options import field_origin

    named, dimensions, given = flags.parsed(fields, segments, settings)
    named = {key: field_origin(each) for key, each in named.items()}
    for key, origin in {**given.pop("fields", {}), **named}.items():
        name, dot, of_class = key.partition(".")
        given[f"fields.{name}"] = {**given.get(f"fields.{name}", {}), of_class: origin} if dot else origin
    return given | ({"task": task} if task else {}) | ({"segments": dimensions} if dimensions else {})


@contextlib.contextmanager
def _each_warning_once() -> Iterator[None]:
    """A sample is read twice."""
    log, said = logging.getLogger("monitor"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        known = len(said)
        said.add(record.getMessage())
        return len(said) > known

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _copy_of_standard_input(copies: contextlib.ExitStack) -> str:
    """A sample is read twice."""
    copy = Path(copies.enter_context(tempfile.TemporaryDirectory()), "standard input")
    with copy.open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return str(copy)


def _next(files: list[str] | None, config: Path, timed: bool) -> list[str]:
    own = shlex.join([*(files or ()), "--config", str(config)])
    run = f"monitor run --config {shlex.quote(str(config))}"
    if files and not timed:
        return [f"monitor evaluate {own} --set label_wait=null -o report.html", run]
    report = (
        f"monitor {'evaluate' if files else 'replay'} {own}{' --split 1d' if files else ''} -o report.html"
    )
    return [report, run]
