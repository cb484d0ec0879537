"""What a report is made from: the tallies of consecutive periods, and the readings. No row reaches it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from monitor.analysis import changes, contrasts, inputs, onset, standings, story
from monitor.analysis.changes import Change, Course
from monitor.analysis.episodes import Episode
from monitor.analysis.explanation import Explanation
from monitor.analysis.gate import Gate
from monitor.analysis.inputs import Drift
from monitor.analysis.measure import Measures, measure
from monitor.analysis.nowcast import FromScores
from monitor.analysis.periods import History, Periods
from monitor.analysis.ranking import Side
from monitor.analysis.readings import ALL, Contrast, Row
from monitor.analysis.settings import AnalysisSettings
from monitor.analysis.standings import Standing
from monitor.analysis.story import Fall, Story
from monitor.engine.segments import VERSION, WHOLE, Segment
from monitor.outputs.summary import Summary


class Estimated(NamedTuple):
    """The nowcast of the first featured metric that has one."""

    whole: Row
    by_period: Sequence[Row]


@dataclass
class Results:
    model: str
    history: History
    readings: pl.LazyFrame
    episodes: Sequence[Episode]
    summary: Summary
    steps: range | None  # a replay's
    gate: Gate | None = None

    @property
    def periods(self) -> Periods:
        return self.history.periods

    @property
    def settings(self) -> AnalysisSettings:
        return self.periods.settings

    @cached_property
    def reference(self) -> Measures | None:
        """A saved or a fixed one."""
        return measure(tally, self.settings) if (tally := self.history.reference) else None

    @cached_property
    def estimated(self) -> Estimated | None:
        """An evaluation's nowcast, if that of some period rests mostly on scores."""
        settings, periods, saved = self.settings, self.periods, self.history.reference
        if self.steps or self.gate or not (settings.goes_by_scores and settings.classifier and saved):
            return None
        if periods.amount("labelled") + periods.amount("defaulted") == periods.amount("predictions"):
            return None
        scores = FromScores(settings, settings.classifier, saved)
        classes = scores.training.classes([periods.whole.tally.whole])
        whole, each = (scores.in_hindsight(of, classes).rows for of in (periods.whole, periods.by_period))
        values = {row.metric: row for row in whole[whole.of_whole & whole.plain]}
        known = [name for name in settings.task.featured if name in values and values[name].value is not None]
        name = (known or settings.task.headlines)[0]
        by_period = list(each[each.of_whole & each.of_metric(name)])
        return Estimated(values[name], by_period) if any(row.reason for row in by_period) else None

    @cached_property
    def story(self) -> Story:
        """The headline's, in the whole population."""
        metric = self.periods.headline
        return story.of_whole(self.history, metric) if metric else Story(Course([], None), [])

    @cached_property
    def other_falls(self) -> list[Fall]:
        """Those of the other featured metrics, at times when the headline held."""
        metric = self.periods.headline
        return story.of_others(self.history, metric, self.course.changes) if metric else []

    @cached_property
    def falls(self) -> list[Fall]:
        """All those of the whole population."""
        metric, told = self.periods.headline, zip(self.course.changes, self.story.why, strict=True)
        return [Fall(metric, change, why) for change, why in told if metric and why] + self.other_falls

    @cached_property
    def without_a_fall(self) -> Explanation | None:
        """The gap from the reference; or while labels are out, the inputs that moved with the outputs."""
        if any(self.story.why) or not (self.reference or self.settings.features):
            return None
        found, metric = onset.why(self.history), self.periods.headline
        if found.rows or self.other_falls:
            return found
        other = metric and self.reference and story.below_reference(self.history, metric, self.reference)
        return other or found

    @cached_property
    def drifts(self) -> list[Drift]:
        return inputs.drifted(self.periods, self.reference)

    @property
    def course(self) -> Course:
        return self.story.course

    @cached_property
    def change(self) -> Change | None:
        return changes.main(self.course.changes, metric) if (metric := self.periods.headline) else None

    @cached_property
    def compared(self) -> tuple[Side, Side] | None:
        """The headline before and after its main change; or else in the user's own reference, and here."""
        if not (metric := self.periods.headline):
            return None
        if self.change:
            sides = standings.sides(self.periods, metric, self.change[:3])
        elif self.reference:
            sides = standings.side(self.reference, metric), standings.side(self.periods.whole, metric)
        else:
            return None
        return sides if all(each.telling for each in sides) else None

    @cached_property
    def standings(self) -> list[Standing]:
        metric = self.periods.headline
        return (
            standings.of_segments(self.periods, metric, self.course.changes, self.compared) if metric else []
        )

    @cached_property
    def _against_baselines(self) -> tuple[list[Contrast], tuple[int, int]]:
        return (
            contrasts.over_periods(self.periods) if self.settings.baselines and self.periods else ([], (0, 0))
        )

    @property
    def contrasts(self) -> list[Contrast]:
        found, _ = self._against_baselines
        return [self.gate.contrast if self.gate and each.dimension == VERSION else each for each in found]

    @property
    def shared_periods(self) -> tuple[int, int]:
        """Those over which the versions are compared."""
        return (0, len(self.periods)) if self.gate else self._against_baselines[1]

    def leading(self, metric: str) -> Row:
        """The whole population's reading, unless that pools shadows with the baseline."""
        own = next((Segment(each.dimension, each.baseline) for each in self.contrasts if each.pooled), WHOLE)
        return self.periods.by_segment(metric)[own]

    @cached_property
    def _overall(self) -> pl.DataFrame:
        plain = pl.col("dimension") == ALL, pl.col("class").is_null()
        longest = pl.col("window").is_in([self.settings.longest.name, ALL]) | pl.lit(self.steps is None)
        columns = "view", "metric", "at", "end", "value", "lower", "upper", "reason"
        return self.readings.filter(*plain, longest).select(columns).collect()

    def read(self, view: str, metric: str) -> pl.DataFrame:
        """The whole population's readings of a metric. A replay's are those of its longest window."""
        return self._overall.filter(view=view, metric=metric)

    @property
    def timed(self) -> bool:
        return self.steps is not None or self.periods[0].start is not None
