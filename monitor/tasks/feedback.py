"""Ratings from 0 to 10. There is no prediction to wait for: a rating is both events at once."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import polars as pl

from monitor import stats, values
from monitor.metric import Metric, Values
from monitor.tally import Tally, Terms, means, weights
from monitor.tasks.task import Task
from monitor.values import Rule

METRICS = (
    Metric("nps", "Share of ratings from 9, minus the share below 7.", "number", "higher"),
    Metric("mean_rating", "Mean rating, from 0 to 10.", "number", "higher"),
)


class Feedback(Task):
    name: ClassVar = "feedback"

    @property
    def outputs(self) -> Mapping[str, Rule]:
        return {}

    @property
    def label(self) -> Rule:
        return values.between(0, 10)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return METRICS

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("nps",)

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        rating = rows["label"].to_numpy()
        net = np.select([rating >= 9, rating < 7], [1.0, -1.0])
        return means("ratings", weights(rows), net=net, rating=rating)

    def label_metrics(self, tally: Tally) -> Values:
        return {
            "nps": stats.mean(tally, "net", "ratings", "no ratings", low=-1, high=1),
            "mean_rating": stats.mean(tally, "rating", "ratings", "no ratings", high=10),
        }
