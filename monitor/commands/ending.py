"""How `evaluate`, `replay` and `compare` end."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from monitor.analysis.episodes import unjudged
from monitor.analysis.gate import Gate, with_checks
from monitor.base.errors import InputError
from monitor.base.terminal import printable
from monitor.offline import reporting
from monitor.offline.evaluate import Evaluation
from monitor.offline.replay import Replay
from monitor.outputs import backfill, comparing, console, prometheus, tables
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
    result: Evaluation | Replay,
    output: Path | None,
    labels: dict[str, str],
    bar: contextlib.ExitStack,
    strict: bool,
    gate: Gate | None = None,
) -> bool:
    """Write or show the readings, the failing checks and the summary. True if a configured check failed."""
    settings, steps = result.model.settings, isinstance(result, Replay)
    configured = {check.name for check in settings.all_checks if check.configured}
    with _collected(result, output, labels) as readings:
        failures = reporting.failures(result, readings)
        lacking = [each for each in unjudged(readings) if each[0] in configured] if strict else []
        gate = with_checks(gate, settings, readings) if gate and strict else gate
        if output and is_report(output):
            from monitor.outputs import report

            report.write(reporting.contents(result, readings, failures, gate), output)
        elif output and output.suffix.lower() in tables.SUFFIXES:
            tables.write(readings, output)
        bar.close()
        if not (output or gate):
            show = console.show_replay if steps else console.show_evaluation
            show(readings, settings, result.model.name, result.contrasts)
    lines = [console.describe(each, settings.timezone, steps) for each in failures]
    lines += [console.describe_unjudged(*each) for each in lacking]
    if gate:
        console.show_contrast(gate.contrast._replace(pooled=False))  # no pooled figure is shown
    print(*lines[:_MOST_EPISODES], sep="\n", end="\n" * bool(lines))
    if len(lines) > _MOST_EPISODES:
        print(f"... and {len(lines) - _MOST_EPISODES:,} more episodes")
    if gate:
        console.say(*comparing.verdict(gate))
    sys.stdout.flush()
    print(printable("\n".join(result.summary.lines())), file=sys.stderr)
    return bool(lacking) or any(episode.check in configured for episode in failures)


@contextlib.contextmanager
def _collected(
    result: Evaluation | Replay, output: Path | None, labels: dict[str, str]
) -> Iterator[pl.LazyFrame]:
    """The readings. A backfill is written on the way."""
    if not (output and output.suffix.lower() == ".om"):
        with tables.collected(result.snapshots()) as readings:
            yield readings
        return
    settings = result.model.settings
    exporter = prometheus.Exporter(
        settings.metrics, {each.name: each.severity for each in settings.all_checks}, settings.export
    )
    with (
        backfill.Backfill(exporter, labels) as history,
        tables.collected(map(history.add, result.snapshots())) as readings,
    ):
        history.write(output)
        result.summary.warn(history.warnings())
        yield readings
