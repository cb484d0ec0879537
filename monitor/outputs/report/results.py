"""What a report is made from: the tallies of consecutive periods, and the readings. No row reaches it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from monitor.analysis.episodes import Episode
from monitor.analysis.periods import Periods
from monitor.analysis.readings import ALL
from monitor.analysis.settings import AnalysisSettings
from monitor.outputs.summary import Summary


@dataclass
class Results:
    model: str
    periods: Periods
    readings: pl.LazyFrame
    episodes: Sequence[Episode]
    summary: Summary
    steps: range | None  # a replay's

    @property
    def settings(self) -> AnalysisSettings:
        return self.periods.settings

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
