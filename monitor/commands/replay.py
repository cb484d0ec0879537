"""`monitor replay`"""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from monitor.commands import flags


def replay(
    predictions: Annotated[
        str | None,
        typer.Argument(
            help="As for `evaluate`. Without it, the model's topics are read.", show_default=False
        ),
    ] = None,
    labels: flags.Labels = None,
    config: flags.Config = None,
    model: flags.ModelName = None,
    task: flags.TaskName = None,
    fields: flags.Fields = None,
    segments: flags.Segments = None,
    features: flags.Features = None,
    settings: flags.Settings = None,
    step: Annotated[str, typer.Option(metavar="DURATION", help="The time between readings.")] = "1h",
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="The first step.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="The last step.")] = None,
    state: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|URL",
            help="Leave state that `run` continues from, in a folder or at postgresql://...",
        ),
    ] = None,
    discard_history: Annotated[
        bool, typer.Option("--discard-history", help="Let --state replace the state that the model has.")
    ] = False,
    max_rejected: flags.MaxRejected = 0.01,
    spark: flags.Spark = None,
    strict: flags.Strict = False,
    output: flags.Output = None,
    series_labels: flags.SeriesLabels = None,
) -> None:
    """Show what the daemon would have shown at each step, and when its checks would have failed."""
    from monitor import api
    from monitor.commands import ending
    from monitor.commands.progress import progress_bar

    if predictions is None and config is None:
        config = Path("monitor.yaml")
    chosen = flags.chosen(config, model, task, fields, segments, settings, features)
    extra = flags.pairs(series_labels, "--label")
    ending.check_output(
        output, extra, ending.inputs_of([predictions, labels], config, chosen.settings.reference)
    )
    with contextlib.ExitStack() as bar:
        progress = bar.enter_context(progress_bar())
        result = api.replaying(
            chosen,
            predictions,
            labels,
            step,
            start,
            end,
            state,
            discard_history,
            max_rejected,
            config,
            spark,
            progress,
        )
        raise typer.Exit(int(ending.finish(result, output, extra, bar, strict)))
