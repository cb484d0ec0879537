"""`monitor compare`"""

import contextlib
from typing import Annotated

import typer

from monitor.base.errors import InputError
from monitor.commands import flags

_ONE_OF = "VERSION|COLUMN|FILE"


def compare(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PREDICTIONS [LABELS]",
            help="As for `evaluate`. Or the baseline's file and the candidate's, before any labels.",
            show_default=False,
        ),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar=_ONE_OF, help="What runs now. Default: the model's `baselines`.")
    ] = None,
    candidate: Annotated[
        str | None,
        typer.Option(metavar=_ONE_OF, help="What may replace it. Default: the only other version."),
    ] = None,
    metric: flags.MetricName = None,
    margin: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="How much worse it may be, in the metric's units. Default: quality_drop's."
        ),
    ] = None,
    config: flags.Config = None,
    model: flags.ModelName = None,
    task: flags.TaskName = None,
    fields: flags.Fields = None,
    segments: flags.Segments = None,
    features: flags.Features = None,
    settings: flags.Settings = None,
    split: flags.Split = None,
    as_of: flags.AsOf = None,
    save_reference: flags.SaveReference = None,
    thresholds: flags.Thresholds = None,
    max_rejected: flags.MaxRejected = 0.01,
    spark: flags.Spark = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="The configured checks must all be judged, and pass, too.")
    ] = False,
    output: flags.Output = None,
    series_labels: flags.SeriesLabels = None,
) -> None:
    """Gate a release. Exit status 0 only if the data show the candidate no worse than the margin."""
    from monitor import api
    from monitor.commands import ending
    from monitor.commands.progress import progress_bar
    from monitor.offline.options import choose

    if len(files or ()) > 3:
        raise InputError("name at most three files. Put a pattern in quotes, as in 'scores/*.csv'.")
    extra = flags.pairs(series_labels, "--label")
    with contextlib.ExitStack() as copies, contextlib.ExitStack() as bar:
        named, dimensions, given = flags.parsed(fields, segments, settings)
        chosen, contest = api.contest(
            files or (),
            baseline,
            candidate,
            given,
            lambda own: choose(
                config, model, task, named, dimensions, own, True, flags.named_features(features)
            ),
            copies,
        )
        others = config, save_reference, thresholds, chosen.settings.reference
        ending.check_output(output, extra, ending.inputs_of([contest.predictions, contest.labels], *others))
        progress = bar.enter_context(progress_bar())
        asked = split, as_of, save_reference, max_rejected, config, spark, progress, ending.is_report(output)
        result, gate = api.gating(chosen, contest, metric, margin, *asked, thresholds=thresholds)
        failed = ending.finish(result, output, extra, bar, strict, gate)
    raise typer.Exit(int(gate.verdict != "pass" or (strict and failed)))
