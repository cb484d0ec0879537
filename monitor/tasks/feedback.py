"""Ratings and thumbs. There is no prediction to wait for: a rating is both events at once."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import polars as pl
from pydantic import FiniteFloat, field_validator

from monitor.base import values
from monitor.base.values import Rule
from monitor.tally import Groups, Terms, count, means, weights
from monitor.tasks import stats
from monitor.tasks.metric import Metric, Values
from monitor.tasks.stats import undefined
from monitor.tasks.task import Task

METRICS = (
    Metric(
        "nps", "Share of ratings from 9, minus the share below 7, on a scale of 0 to 10.", "number", "higher"
    ),
    Metric("mean_rating", "Mean rating.", "number", "higher"),
)
THUMBS = {
    **dict.fromkeys(("true", "yes", "up", "thumbsup", "like", "upvote", "👍"), 1),
    **dict.fromkeys(("false", "no", "down", "thumbsdown", "dislike", "downvote", "👎"), 0),
}

_NPS_SCALE = 0, 10
_UNSAID = r"[\s_\-\x{FE0F}\x{1F3FB}-\x{1F3FF}]"  # in a thumb: spaces and their stand-ins, and an emoji's tone


class Feedback(Task):
    name: ClassVar = "feedback"

    scale: tuple[FiniteFloat, FiniteFloat] = _NPS_SCALE

    @field_validator("scale", mode="before")
    @classmethod
    def _two_ends(cls, scale: object) -> object:
        ends = list(map(values.one_number, scale)) if isinstance(scale, list | tuple) else []
        if len(ends) != 2 or not 0 < ends[1] - ends[0] < 1e100:
            raise ValueError("write the lowest rating and the highest, as in [1, 5]")
        return ends

    @property
    def outputs(self) -> Mapping[str, Rule]:
        return {}

    @property
    def label(self) -> Rule:
        rating = values.between(*self.scale)
        # Until `scale` is set, thumbs are 0 and 1, and so earn the warning about it.
        low, high = (0, 1) if self.scale == _NPS_SCALE else self.scale
        ends = {word: float(high if up else low) for word, up in THUMBS.items()}

        def parse(raw: pl.Series) -> pl.Series:
            if not (numbers := rating.parse(raw)).has_nulls():
                return numbers
            word = values.text(raw).str.to_lowercase().str.replace_all(_UNSAID, "")
            return numbers.fill_null(word.replace_strict(ends, default=None, return_dtype=pl.Float64))

        return Rule(parse, lambda value: f"{rating.why(value)} (see `scale`), or a thumb", numeric=True)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return METRICS

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("nps", "mean_rating") if self.scale == _NPS_SCALE else ("mean_rating",)

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        rating, (low, high) = rows["label"].to_numpy(), self.scale
        net = np.select([rating >= 9, rating < 7], [1.0, -1.0])
        tenths = np.ceil(10 * (rating - low) / (high - low)).astype(np.int64)
        return means("ratings", weights(rows), net=net, rating=rating) | {"tenths": count(bins=tenths)}

    def label_metrics(self, tally: Groups) -> Values:
        return {
            "nps": stats.mean(tally, "net", "ratings", "no ratings", low=-1, high=1)
            if self.scale == _NPS_SCALE
            else undefined(tally.size, "NPS needs a scale of 0 to 10"),
            "mean_rating": stats.mean(tally, "rating", "ratings", "no ratings", *self.scale),
        }

    def warnings(self, tally: Groups, values: Values) -> list[str]:
        """Happy users leave the bottom of a scale empty, but there are always some at its top."""
        ratings, top = tally.amount("tenths")[0], tally.bins("tenths")[0].max(initial=0)
        few = 3 if self.scale == _NPS_SCALE else 30
        for tenths, least, where, likely in (
            (1, few, "above the lowest tenth", "If they are thumbs, set `scale: [0, 1]`."),
            (5, few, "in the upper half", "If they are five stars, set `scale: [1, 5]`."),
            (7, 100, "near the top", "If they end sooner, set `scale` to their lowest and highest."),
        ):
            if top <= tenths and ratings >= least:
                return [
                    f"No rating is {where} of the scale, {self.scale[0]:g} to {self.scale[1]:g}. {likely}"
                ]
        return []
