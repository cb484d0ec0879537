"""`monitor evaluate`"""

import contextlib

import typer

from monitor.commands import flags


def evaluate(
    predictions: flags.Predictions,
    labels: flags.Labels = None,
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
    strict: flags.Strict = False,
    output: flags.Output = None,
    series_labels: flags.SeriesLabels = None,
) -> None:
    """Judge logged predictions in hindsight, as a whole or piece by piece."""
    from monitor import api
    from monitor.commands import ending
    from monitor.commands.progress import progress_bar

    chosen = flags.chosen(config, model, task, fields, segments, settings, features, exact=True)
    extra = flags.pairs(series_labels, "--label")
    ending.check_output(
        output,
        extra,
        ending.inputs_of(
            [predictions, labels], config, save_reference, thresholds, chosen.settings.reference
        ),
    )
    with contextlib.ExitStack() as bar:
        progress = bar.enter_context(progress_bar())
        report = ending.is_report(output)
        result = api.evaluation(
            chosen,
            predictions,
            labels,
            split,
            as_of,
            save_reference,
            max_rejected,
            config,
            spark,
            progress,
            report,
            thresholds=thresholds,
        )
        raise typer.Exit(int(ending.finish(result, output, extra, bar, strict)))
