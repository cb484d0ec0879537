"""`monitor init`"""

import contextlib
import logging
import re
import shlex
import sys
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
    features: flags.Features = None,
    settings: flags.Settings = None,
    save_reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the files here, as the model's `reference`.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")] = Path(
        "monitor.yaml"
    ),
    force: Annotated[bool, typer.Option("--force", help="Replace those files if they exist.")] = False,
) -> None:
    """Write a configuration from a sample of events. Flags settle what would otherwise be guessed."""
    from monitor.commands import ending
    from monitor.commands.progress import progress_bar
    from monitor.outputs import tables
    from monitor.sources.files import rereadable
    from monitor.tools.init import propose
    from monitor.tools.init.broker import broker_at
    from monitor.tools.init.render import render

    sources = [sample] if labels in (None, sample) else [sample, labels or ""]
    inputs = [] if kafka else ending.inputs_of(sources)
    _check_target(output, "-o", inputs, force)
    given = _given(task, fields, segments, features, settings)
    if save_reference:
        if kafka:
            raise InputError(
                "--save-reference saves files, not topics. To compare with a span of the topics' events, "
                "set `reference: {from: TIME, to: TIME}`."
            )
        if any(key.partition(".")[0] == "reference" for key in given):
            raise InputError("--save-reference names the reference itself. Leave out --set reference.")
        _check_target(save_reference, "--save-reference", [*inputs, output], force)
    broker, section = broker_at(kafka or "localhost:9092")
    if kafka:
        proposal = propose.from_topics(sources, broker, given)
    else:
        with progress_bar() as progress, contextlib.ExitStack() as copies, _each_warning_once():
            files = [rereadable(each, copies) for each in sources]
            proposal = propose.from_files(files, re.sub(r"[^A-Za-z0-9._-]", "_", model), given, progress)
            if save_reference:
                propose.save_reference(proposal, files, save_reference, output, progress)
    propose.locate_descriptors(proposal.draft, output)
    text = render(proposal, model, section)
    with tables.replacing(output) as file:
        file.write_text(text, encoding="utf-8")

    print(printable(text.partition("\nmodels:\n")[2]))
    summary = proposal.summary
    said = [f"{summary.rows:,} rows read, {summary.rejected:,} rejected", *summary.rejections(3)]
    said += [f"warning: {each}" for each in summary.warnings]
    draft = proposal.draft
    guesses = draft.guesses | {f"feature {name}": each for name, each in draft.features.items()}
    if doubts := [key for key, each in guesses.items() if each.is_doubtful]:
        said += [f"Marked CHECK: {', '.join(doubts)}"]
    written = f"{output} and {save_reference}" if save_reference else output
    said += [f"Wrote {written}. Check the guesses, and then try:"]
    timed, waits = (draft.value(key) is not None for key in ("fields.ts", "label_wait"))
    said += [f"  {each}" for each in _next(None if kafka else sources, output, timed, waits)]
    print(printable("\n".join(said)), file=sys.stderr)


def _check_target(path: Path, flag: str, inputs: list[Path], force: bool) -> None:
    from monitor.outputs import tables

    tables.check_target(path, flag, inputs)
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another file with {flag}, or add --force to replace it.")


def _given(
    task: str | None,
    fields: list[str] | None,
    segments: list[str] | None,
    features: list[str] | None,
    settings: list[str] | None,
) -> dict[str, Any]:
    from monitor.base.settings import listed
    from monitor.offline.options import field_origin

    named, dimensions, given = flags.parsed(fields, segments, settings)
    named = {key: field_origin(each) for key, each in named.items()}
    for key, origin in {**given.pop("fields", {}), **named}.items():
        name, dot, of_class = key.partition(".")
        given[f"fields.{name}"] = {**given.get(f"fields.{name}", {}), of_class: origin} if dot else origin
    if features or "features" in given:
        given["features"] = [*listed(given.get("features")), *flags.named_features(features)]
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


def _next(files: list[str] | None, config: Path, timed: bool, waits: bool) -> list[str]:
    own = shlex.join([*(files or ()), "--config", str(config)])
    run = f"monitor run --config {shlex.quote(str(config))}"
    if files and not timed:
        report = f"monitor evaluate {own}{' --set label_wait=null' * waits} -o report.html"
        return [report, run if waits else f"{run}  # once label_wait is set"]
    report = (
        f"monitor {'evaluate' if files else 'replay'} {own}{' --split 1d' if files else ''} -o report.html"
    )
    return [report, run]
