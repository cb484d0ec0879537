"""`monitor explain`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.base.errors import InputError
from monitor.base.terminal import printable
from monitor.commands import flags


def explain(
    predictions: Annotated[
        str | None,
        typer.Argument(help="As for `evaluate`. Without it, the daemon is asked.", show_default=False),
    ] = None,
    labels: flags.Labels = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the change began. Default: it is looked for.")
    ] = None,
    metric: flags.MetricName = None,
    config: flags.Config = None,
    model: flags.ModelName = None,
    task: flags.TaskName = None,
    fields: flags.Fields = None,
    segments: flags.Segments = None,
    features: flags.Features = None,
    settings: flags.Settings = None,
    split: Annotated[
        str | None, typer.Option(metavar="1d|1mo|5000|DATE,DATE", help="The periods in which to look for it.")
    ] = None,
    as_of: flags.AsOf = None,
    save_reference: flags.SaveReference = None,
    max_rejected: flags.MaxRejected = 0.01,
    spark: flags.Spark = None,
    address: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="The daemon. Default: the configuration's `listen`."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write .jsonl, .csv or .parquet too."),
    ] = None,
) -> None:
    """Say why quality has got worse, and since when: the segments and the inputs that explain it."""
    from monitor import api
    from monitor.commands import ending
    from monitor.commands.progress import progress_bar
    from monitor.daemon import asking
    from monitor.outputs import console, tables

    if output:
        tables.check_table(output, "-o", ())
    lines = []
    if predictions is None:
        if task or fields or segments or features or settings or split or as_of or save_reference or spark:
            raise InputError("name the predictions. The daemon takes only --since, --metric and --model.")
        ending.check_output(output, {}, ending.inputs_of([], config))
        found = asking.explanation(address or asking.listening(config), model, since, metric)
    elif address:
        raise InputError("give the predictions or --address, not both.")
    else:
        chosen = flags.chosen(config, model, task, fields, segments, settings, features, exact=True)
        others = config, save_reference, chosen.settings.reference
        ending.check_output(output, {}, ending.inputs_of([predictions, labels], *others))
        with progress_bar() as progress:
            given = split, as_of, save_reference, max_rejected, config, spark, progress
            found, summary = api.explanation(chosen, predictions, labels, since, metric, *given)
        lines = summary.lines()
    if output:
        tables.write(found.table.lazy(), output)
    console.show_explanation(found)
    sys.stdout.flush()
    print(*map(printable, lines), sep="\n", end="\n" * bool(lines), file=sys.stderr)
