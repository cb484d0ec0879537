"""What a report is made from: the tallies of consecutive periods, and the readings. No row reaches it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from monitor.analysis import catalog, sheets
from monitor.analysis.episodes import Episode
from monitor.analysis.readings import ALL
from monitor.analysis.settings import AnalysisSettings
from monitor.analysis.sheets import Sheet
from monitor.engine import segments
from monitor.engine.segments import WHOLE, Segment
from monitor.metric import Metric, Values
from monitor.outputs.console import moment
from monitor.stats import Estimate
from monitor.tally import EMPTY, Tally, merge
from monitor.tasks.ranking import Ranking
from monitor.times import EPOCH, MICROSECOND

if TYPE_CHECKING:
    from monitor.offline.summary import Summary

# What a reader looks at after the task's headline.
_FEATURED = {
    "binary": ("average_precision", "precision", "recall"),
    "multiclass": ("accuracy", "roc_auc_macro", "log_loss"),
    "multilabel": ("f1_micro", "accuracy", "hamming_loss"),
    "regression": ("rmse", "bias", "r2"),
    "ranking": ("hit_rate_at_{k}", "recall_at_{k}", "mrr"),
    "detection": ("map_iou50", "mar_100", "mean_iou"),
    "clustering": ("ari", "purity"),
    "transcription": ("cer", "ser"),
    "feedback": ("mean_rating",),
}


class Period(NamedTuple):
    start: int | None
    end: int | None
    tally: Tally  # keyed by segment


@dataclass
class Evidence:
    model: str
    settings: AnalysisSettings
    periods: Sequence[Period]
    readings: pl.LazyFrame
    episodes: Sequence[Episode]
    summary: "Summary"
    steps: range | None  # a replay's
    _values: dict[tuple[Tally, bool], Values] = field(default_factory=dict)

    @cached_property
    def whole(self) -> Sheet:
        """All the periods as one."""
        tally = merge(each.tally for each in self.periods)
        return sheets.sheet(tally, self.settings, catalog.of_sheet(self.settings))

    @property
    def tally(self) -> Tally:
        return self.whole.tallies[WHOLE]

    @property
    def values(self) -> Values:
        return self.whole.values[WHOLE]

    @cached_property
    def featured(self) -> list[Metric]:
        """The few metrics that get a chart and a column, headline first. Each has a value."""
        task = self.settings.task
        k = task.k[0] if isinstance(task, Ranking) else None
        names = [*task.headlines, *(name.format(k=k) for name in _FEATURED[task.name])]
        return [self.settings.metrics[name] for name in names if self.values[name].value is not None]

    @property
    def headline(self) -> Metric | None:
        return next(iter(self.featured), None)

    @cached_property
    def by_period(self) -> list[dict[Segment, Tally]]:
        return [segments.apart(each.tally) for each in self.periods]

    def stretch(self, segment: Segment, start: int, end: int) -> Tally:
        """A segment's tally over the periods from `start` up to `end`."""
        found = [each.get(segment, EMPTY) for each in self.by_period[start:end]]
        return found[0] if len(found) == 1 else merge(found)

    def measure(self, metric: Metric, tally: Tally) -> Estimate:
        """One of the task's own metrics."""
        if (key := (tally, metric.labels)) not in self._values:
            task = self.settings.task
            with np.errstate(all="ignore"):
                self._values[key] = (task.label_metrics if metric.labels else task.output_metrics)(tally)
        return self._values[key][metric.name]

    @cached_property
    def _overall(self) -> pl.DataFrame:
        plain = pl.col("dimension") == ALL, pl.col("class").is_null()
        longest = pl.col("window").is_in([self.settings.longest.name, ALL]) | pl.lit(self.steps is None)
        columns = "view", "metric", "at", "end", "value", "lower", "upper"
        return self.readings.filter(*plain, longest).select(columns).collect()

    def read(self, view: str, metric: str) -> pl.DataFrame:
        """The whole population's readings of a metric. A replay's are those of its longest window."""
        return self._overall.filter(view=view, metric=metric)

    @property
    def timed(self) -> bool:
        return self.steps is not None or self.periods[0].start is not None

    def local(self, at: int | datetime) -> str:
        """A time on the model's own wall clock."""
        return moment(at if isinstance(at, datetime) else EPOCH + at * MICROSECOND, self.settings.timezone)

    def when(self, at: int | datetime) -> str:
        return self.local(at).removesuffix(" 00:00")

    def begins(self, period: int) -> str:
        start = self.periods[period].start
        return f"piece {period + 1}" if start is None else self.when(start)


def rows(tally: Tally, labelled: bool) -> float:
    """How many predictions stand behind a value."""
    return tally.amount("labelled") + tally.amount("defaulted") if labelled else tally.amount("predictions")
