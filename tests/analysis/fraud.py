"""Simulated traffic whose labels take days, for the nowcast's tests and benchmark. Times are in seconds."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn import metrics

HOUR, DAY = 3600, 86_400
START = 19_000 * DAY
THRESHOLD = 0.25


@dataclass(frozen=True)
class World:
    """One prediction in ten is positive, and the AUC is 0.84. What changes does so on day `change`."""

    daily: int = 20_000
    days: float = 14
    change: float = 13
    wait: float = 10
    delay: float = 3.5  # mean days to a positive's label, which makes 13% of a day's known at its end
    negative_delay: float | None = None  # with None, a negative never gets a label
    blindness: float = 0.0  # the share of the model's signal that is lost: 0.56 brings the AUC to 0.67
    shift: float = 0.0  # of the inputs, in standard deviations
    slower: float = 1.0  # times the delays
    miscalibrated: bool = False
    loader: int | None = None  # the hour of a daily job, if labels are stamped when it loads them

    @property
    def settings(self):
        silence = {"default_label": 0} if self.negative_delay is None else {}
        threshold = THRESHOLD**3 if self.miscalibrated else THRESHOLD
        wait = f"{round(self.wait * 24)}h"
        return {"task": "binary", "label_wait": wait, "windows": ["1d"], "threshold": threshold, **silence}

    def events(self, seed):
        """Predictions and labels, and the predictions with the `label` that they will settle at."""
        rng = np.random.default_rng(seed)
        size = round(self.daily * self.days)
        ts = np.sort(rng.uniform(0, self.days * DAY, size))
        after = ts >= self.change * DAY
        seen = rng.normal(size=size) + self.shift * after
        kept = 1 - self.blindness * after
        cause = kept * seen + np.sqrt(1 - kept**2) * rng.normal(size=size)
        score, chance = (1 / (1 + np.exp(2.95 - 1.52 * each)) for each in (seen, cause))
        positive = rng.random(size) < chance
        mean = np.where(positive, self.delay, self.negative_delay or np.inf) * np.where(after, self.slower, 1)
        came = ts + rng.exponential(1, size) * mean * DAY
        if self.loader is not None:
            came = np.ceil((came - self.loader * HOUR) / DAY) * DAY + self.loader * HOUR + 600
        comes = came - ts <= self.wait * DAY
        rows = pl.DataFrame(
            {
                "id": np.arange(size),
                "ts": (START + ts).round(3),
                "score": score**3 if self.miscalibrated else score,
                "label": (positive & comes).astype(int),
                "came": np.where(comes, START + came, np.nan).round(3),
            }
        ).fill_nan(None)
        labels = rows.drop_nulls().select("id", ts="came", label="label")
        return rows["id", "ts", "score"], labels, rows if self.negative_delay is None else rows.drop_nulls()


def during(rows, start, end):
    return rows.filter(pl.col("ts").is_between(start, end, closed="left"))


def settled(rows, threshold=THRESHOLD):
    label, score = rows["label"], rows["score"]
    return {
        "f1": metrics.f1_score(label, score >= threshold),
        "roc_auc": metrics.roc_auc_score(label, score),
        "average_precision": metrics.average_precision_score(label, score),
    }


THREE_CLASSES = {
    "task": "multiclass",
    "classes": ["ok", "late", "lost"],
    "label_wait": "2d",
    "windows": ["1d"],
}


def three_classes(seed, daily, days, change):
    """Parcels. Each class has a delay of its own, and from day `change` on the model sees less."""
    rng, names = np.random.default_rng(seed), np.array(THREE_CLASSES["classes"])
    size = daily * days
    ts = np.sort(rng.uniform(0, days * DAY, size))
    seen, kept = rng.normal(size=(size, 3)), np.where(ts < change * DAY, 1, 0.5)[:, None]
    cause = kept * seen + np.sqrt(1 - kept**2) * rng.normal(size=(size, 3))
    odds = np.exp(1.5 * seen + [1, 0, -1])
    actual = (1.5 * cause + [1, 0, -1] + rng.gumbel(size=(size, 3))).argmax(axis=1)
    delay = rng.exponential(np.array([0.7, 1.2, 2])[actual] * DAY)
    rows = pl.DataFrame(
        {
            "id": np.arange(size),
            "ts": (START + ts).round(3),
            "scores": (odds / odds.sum(axis=1, keepdims=True)).tolist(),
            "label": names[actual],
            "came": (START + ts + delay).round(3),
        }
    )
    settling = rows.filter(delay <= 2 * DAY)
    return rows["id", "ts", "scores"], settling.select("id", ts="came", label="label"), settling


def three_class_metrics(rows):
    names, scores = np.array(THREE_CLASSES["classes"]), np.array(rows["scores"].to_list())
    label, predicted = rows["label"].to_numpy(), names[scores.argmax(axis=1)]
    return {
        "f1_macro": metrics.f1_score(label, predicted, average="macro"),
        "accuracy": metrics.accuracy_score(label, predicted),
        "roc_auc_macro": metrics.roc_auc_score(label[:, None] == names, scores),
        "average_precision_macro": metrics.average_precision_score(label[:, None] == names, scores),
    }
