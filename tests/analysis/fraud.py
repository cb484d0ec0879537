"""Simulated traffic whose labels take days, for the nowcast's tests and benchmark. Times are in seconds."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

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


def _flagged(rows, threshold):
    return (rows["prediction"] == 1 if "prediction" in rows else rows["score"] >= threshold).to_numpy()


def settled(rows, threshold=THRESHOLD):
    label, score = rows["label"], rows["score"]
    return {
        "f1": metrics.f1_score(label, _flagged(rows, threshold)),
        "roc_auc": metrics.roc_auc_score(label, score),
        "average_precision": metrics.average_precision_score(label, score),
    }


THREE_CLASSES = {
    "task": "multiclass",
    "classes": ["ok", "late", "lost"],
    "label_wait": "2d",
    "windows": ["1d"],
}


def three_classes(seed, daily, days, change, shift=0.0):
    """Parcels. Each class has a delay of its own, and from day `change` on the model sees less.

    A `shift` makes the first class rarer, and leaves the scores as telling as they were.
    """
    rng, names = np.random.default_rng(seed), np.array(THREE_CLASSES["classes"])
    size = daily * days
    ts = np.sort(rng.uniform(0, days * DAY, size))
    seen = rng.normal(size=(size, 3)) - [shift, 0, 0]
    kept = np.where(ts < change * DAY, 1, 0.5)[:, None]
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


def _isotonic(scores, labels, new):
    return IsotonicRegression(out_of_bounds="clip").fit(scores, labels).predict(new)


def _expected_areas(score, chance):
    """Each row counts as a positive by its chance, and as a negative by the rest."""
    given = np.repeat([1, 0], len(score)), np.tile(score, 2)
    weight = np.append(chance, 1 - chance)
    areas = metrics.roc_auc_score, metrics.average_precision_score
    return [area(*given, sample_weight=weight) for area in areas]


def by_isotonic(test, rows, threshold=THRESHOLD):
    """`settled`, estimated from the scores by isotonic calibration on a test set."""
    score = rows["score"].to_numpy()
    chance, flagged = _isotonic(test["score"], test["label"], score), _flagged(rows, threshold)
    f1 = 2 * chance[flagged].sum() / (flagged.sum() + chance.sum())
    return dict(
        zip(("f1", "roc_auc", "average_precision"), (f1, *_expected_areas(score, chance)), strict=True)
    )


def three_classes_by_isotonic(test, rows):
    """Each class is calibrated against the rest, and then a row's chances are made to add up to one."""
    names = THREE_CLASSES["classes"]
    known, scores = (np.array(each["scores"].to_list()) for each in (test, rows))
    chance = np.array(
        [_isotonic(known[:, at], test["label"] == name, scores[:, at]) for at, name in enumerate(names)]
    )
    chance /= chance.sum(axis=0)
    pairs = np.arange(3).repeat(len(rows)), np.tile(scores.argmax(axis=1), 3)
    roc_auc, average_precision = np.mean(list(map(_expected_areas, scores.T, chance)), axis=0)
    return {
        "f1_macro": metrics.f1_score(*pairs, average="macro", sample_weight=chance.ravel()),
        "accuracy": metrics.accuracy_score(*pairs, sample_weight=chance.ravel()),
        "roc_auc_macro": roc_auc,
        "average_precision_macro": average_precision,
    }


def labelled(seed, size, **world):
    """Rows of which every label is known, as in a test set."""
    return World(daily=size, days=1, change=0, delay=0.01, **world).events(seed)[2].drop("came")


def labelled_parcels(seed, size, shift=0.0):
    return three_classes(seed, size, 1, 1, shift)[2].drop("came")
