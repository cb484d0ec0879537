"""From an evaluation or a replay to what its report is made of."""

from typing import TYPE_CHECKING

import polars as pl

from monitor.analysis.episodes import Episode, episodes
from monitor.analysis.gate import Gate
from monitor.base.settings import SECOND
from monitor.offline import periods
from monitor.offline.evaluate import Evaluation
from monitor.offline.replay import Replay

if TYPE_CHECKING:
    from monitor.outputs.report import Contents


def failures(result: Evaluation | Replay, readings: pl.LazyFrame) -> list[Episode]:
    """Most logs have labels for longer than predictions, which looks just like an outage."""

    def explained(each: Episode) -> Episode:
        after_the_end = result.span and each.first and each.first.timestamp() * SECOND >= result.span.end
        if each.check == "feed_quiet" and after_the_end:
            return each._replace(reason=f"{each.reason} (the input's predictions end before this)")
        return each

    return [explained(each) for each in episodes(readings)]


def contents(
    result: Evaluation | Replay, readings: pl.LazyFrame, failed: list[Episode], gate: Gate | None = None
) -> "Contents":
    from monitor.outputs import report  # most runs make none, and need not load it

    steps = result.steps if isinstance(result, Replay) else None
    found = periods.of_replay(result) if isinstance(result, Replay) else periods.of_evaluation(result)
    return report.contents(
        report.Results(result.model.name, found, readings, failed, result.summary, steps, gate)
    )
