"""From an evaluation or a replay to what its report is made of."""

import polars as pl

from monitor.analysis.episodes import Episode, episodes
from monitor.analysis.gate import Gate
from monitor.base.settings import SECOND
from monitor.offline import periods
from monitor.offline.evaluate import Evaluation
from monitor.offline.replay import Replay
from monitor.outputs.report import Results


def failures(result: Evaluation | Replay, readings: pl.LazyFrame) -> list[Episode]:
    """Most logs have labels for longer than predictions, which looks just like an outage."""

    def explained(each: Episode) -> Episode:
        after_the_end = result.span and each.first and each.first.timestamp() * SECOND >= result.span.end
        if each.check == "feed_quiet" and after_the_end:
            return each._replace(reason=f"{each.reason} (the input's predictions end before this)")
        return each

    return [explained(each) for each in episodes(readings)]


def results(result: Evaluation | Replay, readings: pl.LazyFrame, gate: Gate | None = None) -> Results:
    steps = result.steps if isinstance(result, Replay) else None
    found = periods.of_replay(result) if isinstance(result, Replay) else periods.of_evaluation(result)
    return Results(
        result.model.name, found, readings, failures(result, readings), result.summary, steps, gate
    )
