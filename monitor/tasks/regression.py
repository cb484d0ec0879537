"""A number, predicted as a number."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import polars as pl

from monitor.base import values
from monitor.base.values import Rule
from monitor.tally import (
    Floats,
    Groups,
    Terms,
    at,
    count,
    floats,
    histogram,
    means,
    total,
    weights,
)
from monitor.tasks import stats
from monitor.tasks.confusion import NO_LABELS
from monitor.tasks.metric import Metric, Values
from monitor.tasks.pairing import Means, Paired, Ratio
from monitor.tasks.stats import Estimates
from monitor.tasks.task import Distribution, Task

METRICS = (
    Metric("mae", "Mean absolute error.", "target", "lower"),
    Metric("mse", "Mean squared error.", "number", "lower"),
    Metric("rmse", "Root of the mean squared error.", "target", "lower"),
    Metric("r2", "Share of the labels' variance that the predictions explain.", "number", "higher"),
    Metric("mape", "Mean of the absolute error over the label, where that is not zero.", better="lower"),
    Metric("mape_excluded", "Labels of zero, which mape leaves out.", "count", interval=False),
    Metric("smape", "Mean of the absolute error over the mean size of label and prediction.", better="lower"),
    Metric("wape", "Total absolute error over the total size of the labels.", better="lower"),
    Metric("bias", "Mean of prediction minus label.", "target"),
    Metric("abs_error_p50", "Median absolute error.", "target", "lower"),
    Metric("abs_error_p95", "95th percentile of the absolute error.", "target", "lower"),
)

_ALL_ZERO = "every label is zero"
_HIGHER = "moment3", "moment4", "square*moment1", "square*moment2"


class Regression(Task):
    name: ClassVar = "regression"
    one_output: ClassVar = True
    ranked: ClassVar = ("prediction", "label")
    distributions: ClassVar = (
        Distribution("prediction", "predictions", labels=False, numeric=True),
        Distribution("label", "labels", labels=True, numeric=True),
    )

    @property
    def outputs(self) -> Mapping[str, Rule]:
        return {"prediction": values.NUMBER}

    @property
    def label(self) -> Rule:
        return values.NUMBER

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return METRICS

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("mae",)

    @property
    def featured(self) -> tuple[str, ...]:
        return *self.headlines, "rmse", "r2", "bias"

    @property
    def sliced(self) -> tuple[str, ...]:
        return "rows", "rows^2", "miss", "miss^2"

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        return {"prediction": histogram(rows["prediction"].to_numpy(), self.score_bits, weight=weights(rows))}

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        label, prediction, weight = rows["label"].to_numpy(), rows["prediction"].to_numpy(), weights(rows)
        error = prediction - label
        miss, size = np.abs(error), np.abs(label)
        kept = np.flatnonzero(label)
        return (
            means(
                "rows", weight, miss=miss, square=miss * miss, smape=_symmetric(label, prediction), size=size
            )
            | at(kept, means("nonzero", weights(rows, kept), mape=miss[kept] / size[kept]))
            | at(np.flatnonzero(label == 0), {"zeros": count()})
            | _moments(label, miss * miss, weight)
            | {
                "error": total(error, weight=weight),
                "miss*size": total(miss * size, weight=weight),
                "misses": histogram(
                    np.minimum(miss, np.finfo(float).max), stats.QUANTILE_BITS, weight=weight
                ),
                "residuals": histogram(np.nan_to_num(error), stats.QUANTILE_BITS, weight=weight),  # to draw
                "label": histogram(label, self.score_bits, weight=weight),
            }
        )

    @property
    def means(self) -> tuple[str, ...]:
        return "mae", "mse", "mape", "smape", "wape", "bias"

    def row_means(self, rows: pl.DataFrame) -> Means:
        label, prediction = rows["label"].to_numpy(), rows["prediction"].to_numpy()
        miss, size = np.abs(prediction - label), np.abs(label)
        return {
            "mae": miss,
            "mse": miss * miss,
            "mape": np.where(size > 0, miss / size, np.nan),
            "smape": _symmetric(label, prediction),
            "wape": Ratio(miss, size),
            "bias": prediction - label,
        }

    def paired_metrics(self, pairs: Groups, tally: Groups) -> dict[str, Paired]:
        found = super().paired_metrics(pairs, tally)
        return found | {"rmse": found["mse"].root()}

    def label_metrics(self, tally: Groups) -> Values:
        weight, rows, misses = tally.amount("rows"), stats.size(tally, "rows"), tally.histogram("misses")
        mse, bias = stats.mean(tally, "square", "rows", NO_LABELS), tally.amount("error") / weight
        weighted = bool(tally.has("rows^2").any())
        found = {
            "mae": stats.mean(tally, "miss", "rows", NO_LABELS),
            "mse": mse,
            "rmse": mse.through(np.sqrt),
            "r2": _r2(tally, mse.value, rows),
            "mape": stats.mean(tally, "mape", "nonzero", _ALL_ZERO),
            "smape": stats.mean(tally, "smape", "rows", NO_LABELS, high=2),
            "wape": stats.ratio(tally, "miss", "size", "miss*size", "rows", _ALL_ZERO),
            "bias": stats.around(bias, tally.amount("square") / weight - bias * bias, rows),
        }
        for percent in (50, 95):
            quantile = stats.quantile(misses, percent / 100, rows, weighted)
            found[f"abs_error_p{percent}"] = quantile.unless(~tally.has("misses"), NO_LABELS)
        empty = weight == 0
        found = {name: each.unless(empty, NO_LABELS) for name, each in found.items()}
        return found | {"mape_excluded": Estimates(tally.amount("zeros") * ~empty)}


def _symmetric(label: Floats, prediction: Floats) -> Floats:
    both = np.abs(label) + np.abs(prediction)
    return 2 * (np.abs(prediction - label) / np.where(both == 0, 1, both))


def _moments(label: Floats, square: Floats, weight: Floats | None) -> dict[str, Terms]:
    """For R². w·y and w·y² are exact: rounding would swamp the variance of large or constant labels."""
    first = [label] if weight is None else list(floats.product(weight, label))
    second = [part for each in first for part in floats.product(each, label)]
    terms: dict[str, Terms] = {}
    for name, parts in {"moment1": first, "moment2": second}.items():
        terms |= at(np.tile(np.arange(len(label)), len(parts)), {name: total(np.concatenate(parts))})
    y2 = label * label
    for_interval = y2 * label, y2 * y2, square * label, square * y2
    return terms | {
        name: total(each, weight=weight) for name, each in zip(_HIGHER, for_interval, strict=True)
    }


def _r2(tally: Groups, error: Floats, rows: Floats) -> Estimates:
    weight, mean, variance = tally.amount("rows"), *_mean_and_variance(tally)
    # A row moves log(MSE / variance) by its e² / MSE - (y - mean)² / variance.
    y3, y4, e2y, e2y2, e4 = (tally.amount(name) / weight for name in (*_HIGHER, "square^2"))
    square = mean * mean
    kurtosis = (y4 - 4 * mean * y3 + 6 * square * variance + 3 * square * square) / variance**2
    together = (e2y2 - 2 * mean * e2y + square * error) / (error * variance)
    # Where rounding has swamped both, take the labels as normal and the errors as apart.
    relative = e4 / error**2 + np.where(square > 1e6 * variance, 1, kurtosis - 2 * together)

    def bounds(z: Floats, unexplained: Floats, relative: Floats, rows: Floats) -> stats.Bounds:
        lower, upper = stats.student(z, np.ones(len(rows)), relative, rows, 0, np.inf)
        return 1 - unexplained * upper, 1 - unexplained * lower

    found = stats.finite(1 - error / variance, bounds, error / variance, relative, rows)
    return found.unless((variance <= 0) & ~np.isnan(error), "the labels are constant")


def _mean_and_variance(tally: Groups) -> tuple[Floats, Floats]:
    """Of the labels. The two terms of the variance can agree in their first 25 digits."""
    weight, first, second = (tally.precisely(name) for name in ("rows", "moment1", "moment2"))

    def product(a: tuple[Floats, Floats], b: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        rounded, rest = floats.product(a[0], b[0])
        return rounded, rest + a[0] * b[1] + a[1] * b[0]

    (high, low), (less_high, less_low) = product(second, weight), product(first, first)
    apart = (high - less_high) + (low - less_low)
    return first[0] / weight[0], np.where(apart <= 1e-30 * high, 0, apart) / weight[0] ** 2
