"""How `evaluate` and `replay` end."""

import contextlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl
import typer

from monitor.analysis.episodes import Episode, episodes
from monitor.base.errors import InputError
from monitor.base.settings import SECOND
from monitor.base.terminal import printable
from monitor.offline.evaluate import Evaluation
from monitor.offline.replay import Replay
from monitor.outputs import backfill, console, prometheus, tables
from monitor.sources.files import paths_of

_SUFFIXES = (*tables.SUFFIXES, ".html", ".om")
_MOST_EPISODES = 200


def inputs_of(sources: Iterable[Any], *others: Any) -> list[Path]:
    """The files that no output may take the place of."""
    files = [path for source in sources if source is not None for path in paths_of(source)]
    return files + [each for each in others if isinstance(each, Path)]


def check_output(output: Path | None, labels: dict[str, str], inputs: list[Path]) -> None:
    suffix = output.suffix.lower() if output else None
    if labels and suffix != ".om":
        raise InputError(
            "--label is for the series of an .om file. Name the labels with --field label=COLUMN."
        )
    backfill.check_labels(labels)
    if output:
        if suffix not in _SUFFIXES:
            raise InputError(f"-o: {output} must end in one of {', '.join(_SUFFIXES)}.")
        tables.check_target(output, "-o", inputs)


def is_report(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".html"


def finish(
    result: Evaluation | Replay, output: Path | None, labels: dict[str, str], bar: contextlib.ExitStack
) -> None:
    """Write or show the readings, the failing checks and the summary, and leave with the right status."""
    settings, steps = result.model.settings, isinstance(result, Replay)
    if output and output.suffix.lower() == ".om":
        failures = _backfill(result, output, labels)
    else:
        with tables.collected(result.snapshots()) as readings:
            failures = _episodes(result, readings)
            if output and is_report(output):
                _report(result, readings, failures, output)
            elif output:
                tables.write(readings, output)
            else:
                bar.close()
                show = console.show_replay if steps else console.show_evaluation
                show(readings, settings, result.model.name)
    bar.close()
    for episode in failures[:_MOST_EPISODES]:
        print(console.describe(episode, settings.timezone, steps))
    if len(failures) > _MOST_EPISODES:
        print(f"... and {len(failures) - _MOST_EPISODES:,} more episodes")
    sys.stdout.flush()
    print(printable("\n".join(result.summary.lines())), file=sys.stderr)
    configured = {check.name for check in settings.all_checks if check.configured}
    raise typer.Exit(int(any(episode.check in configured for episode in failures)))


def _episodes(result: Evaluation | Replay, readings: pl.LazyFrame) -> list[Episode]:
    """Most logs have labels for longer than predictions, which looks just like an outage."""

    def explained(each: Episode) -> Episode:
        after_the_end = result.span and each.first and each.first.timestamp() * SECOND >= result.span.end
        if each.check == "feed_quiet" and after_the_end:
            return each._replace(reason=f"{each.reason} (the input's predictions end before this)")
        return each

    return [explained(each) for each in episodes(readings)]


def _backfill(result: Evaluation | Replay, output: Path, labels: dict[str, str]) -> list[Episode]:
    settings = result.model.settings
    severities = {check.name: check.severity for check in settings.all_checks}
    with (
        backfill.Backfill(
            prometheus.Exporter(settings.metrics, severities, settings.export), labels
        ) as history,
        tables.collected(map(history.add, result.snapshots())) as readings,
    ):
        history.write(output)
        result.summary.warn(history.warnings())
        return _episodes(result, readings)


def _report(
    result: Evaluation | Replay, readings: pl.LazyFrame, failures: list[Episode], output: Path
) -> None:
    from monitor.offline import periods
    from monitor.outputs import report

    steps = result.steps if isinstance(result, Replay) else None
    found = periods.of_replay(result) if isinstance(result, Replay) else periods.of_evaluation(result)
    report.write(report.Results(result.model.name, found, readings, failures, result.summary, steps), output)
