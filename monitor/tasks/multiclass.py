"""One class among several, from a predicted class, a probability for each class, or both."""

from collections.abc import Iterable, Mapping
from typing import ClassVar, Self

import numpy as np
import polars as pl
from pydantic import model_validator

from monitor.base.errors import suggest
from monitor.base.values import Rule, Text
from monitor.tally import (
    Floats,
    Groups,
    Ints,
    Runs,
    Terms,
    Words,
    at,
    count,
    histogram,
    means,
    weighed,
    weights,
    words,
)
from monitor.tally.arrays import find
from monitor.tasks import confusion, costs, curves, river_metrics, stats
from monitor.tasks.classes import Classes, one_class, scores
from monitor.tasks.classifier import Classifier
from monitor.tasks.confusion import F_SCORES, Linear, Matrix, f_score
from monitor.tasks.costs import Cost
from monitor.tasks.curves import Curves
from monitor.tasks.lists import exploded
from monitor.tasks.metric import Metric, Values
from monitor.tasks.probabilities import BRIER, LOG_LOSS, NO_SCORES, log_loss
from monitor.tasks.river_metrics import OfMulticlass
from monitor.tasks.stats import Estimates, undefined
from monitor.tasks.task import LABEL_RATIO, PREDICTED_RATIO, SCORE

METRICS = (
    confusion.ACCURACY,
    confusion.BALANCED_ACCURACY,
    confusion.MCC,
    *confusion.averages("macro", "micro", "weighted"),
    LOG_LOSS,
    BRIER,
    Metric("roc_auc_macro", "Mean ROC AUC of each labelled class against the rest.", better="higher"),
    Metric("average_precision_macro", "Mean average precision of the labelled classes.", better="higher"),
    confusion.COST,
    Metric(
        "confusion", "Labelled predictions, by class and predicted class.", "count", interval=False, classes=2
    ),
    *confusion.CLASS_SCORES,
    confusion.of_class("roc_auc", "ROC AUC"),
    confusion.of_class("average_precision"),
)


class Multiclass(Classifier):
    name: ClassVar = "multiclass"
    free: ClassVar = frozenset({"costs", "river_metrics"})
    predicts_classes: ClassVar = (
        "Spell them alike, or name each class's score in `classes` or `fields.scores`."
    )
    ranked: ClassVar = ("score", "scores", "class_scores")
    distributions: ClassVar = (PREDICTED_RATIO, SCORE, LABEL_RATIO)

    classes: Classes | None = None
    costs: dict[Text, dict[Text, Cost]] | None = None  # by class, then by predicted class
    river_metrics: OfMulticlass = ()

    @model_validator(mode="after")
    def _costs_name_classes(self) -> Self:
        for actual, row in (self.costs or {}).items():
            for name in (actual, *row):
                if self.classes is not None and name not in self.classes:
                    raise ValueError(
                        f"`costs` names the unknown class {name!r}. {suggest(name, self.classes)}"
                    )
        return self

    @property
    def outputs(self) -> Mapping[str, Rule]:
        return {"prediction": one_class(self.classes), "scores": scores(self.classes)}

    @property
    def label(self) -> Rule:
        return one_class(self.classes)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return *METRICS, *(each.metric for each in self.river_metrics)

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("f1_macro",)

    @property
    def featured(self) -> tuple[str, ...]:
        return *self.headlines, "accuracy", "roc_auc_macro", "log_loss"

    @property
    def sliced(self) -> tuple[str, ...]:
        return "confusion", "confusion^2"

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.classes

    @property
    def cost_fields(self) -> tuple[str, ...]:
        return costs.fields(cost for row in (self.costs or {}).values() for cost in row.values())

    def actual(self, rows: pl.DataFrame) -> Words:
        return words(rows["label"])

    def predicted(self, rows: pl.DataFrame) -> Words:
        given = rows["prediction"]
        return words(
            given.fill_null(_best(rows["scores"]).struct.field("class")) if given.has_nulls() else given
        )

    def strata(self, rows: pl.DataFrame) -> tuple[Words, Floats]:
        top = rows["scores"].list.eval(pl.element().struct.field("score")).list.max()
        return self.predicted(rows), top.to_numpy()

    def tally_unranked(self, rows: pl.DataFrame) -> dict[str, Terms]:
        index = np.flatnonzero(rows["scores"].is_not_null().to_numpy())
        given = exploded(rows["scores"].gather(index)).filter(pl.col("score") > 0)
        row = index[given["row"].to_numpy()]
        score, weight = given["score"].to_numpy(), weights(rows, row)
        return at(
            row, {"class_scores": histogram(score, self.score_bits, words(given["class"]), weight=weight)}
        )

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        index = np.flatnonzero(rows["scores"].is_not_null().to_numpy())
        scored = rows[index]
        top = _best(scored["scores"]).struct.field("score").to_numpy()
        return (
            weighed("predicted_ratio", self.predicted(rows), weight=weights(rows))
            | at(index, {"score": histogram(top, self.score_bits, weight=weights(scored))})
            | at(index, _agreement(scored, top))
        )

    def warnings(self, tally: Groups, values: Values) -> list[str]:
        """A decision may overrule the scores now and then, but not for every row of two classes."""
        cells = tally.counts("agreement")
        disputed = {name: rows for (name, side), rows in cells.items() if side == "lower"}
        never = [name for name, rows in disputed.items() if rows >= 5 and (name, "highest") not in cells]
        if len(never) < 2 and sum(disputed.values()) < max(2, sum(cells.values()) / 2):
            return []
        return [
            "`scores` contradict `prediction`: the predicted class often lacks the highest score. "
            "Are `classes` in the model's order, and `fields.scores` spelt as the predictions are?"
        ]

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        actual, predicted = self.actual(rows), self.predicted(rows)
        index = np.flatnonzero(rows["scores"].is_not_null().to_numpy())
        return (
            weighed("confusion", actual, predicted, weight=weights(rows))
            | costs.tally(rows, self.cost_fields, actual, predicted)
            | weighed("label_ratio", actual, weight=weights(rows))
            | at(index, self._tally_scores(rows[index]))
        )

    def _tally_scores(self, rows: pl.DataFrame) -> dict[str, Terms]:
        given, weight = _scores(rows), weights(rows)
        row, score, right = (given[name].to_numpy() for name in ("row", "score", "right"))
        sides = words(given["class"]), Words(("negative", "positive"), right.astype(np.int64))
        ranks = histogram(score, self.score_bits, *sides, weight=weights(rows, row))
        return (
            means("scored", weight, **_losses(given, len(rows)))
            | weighed("scored_labels", words(rows["label"]), weight=weight)
            | at(row, {"scores": ranks})
        )

    def row_means(self, rows: pl.DataFrame) -> dict[str, Floats]:
        scored, losses = rows["scores"].is_not_null().to_numpy(), _losses(_scores(rows), len(rows))
        return {name: np.where(scored, each, np.nan) for name, each in losses.items()}

    def linear_metrics(self, of: Matrix, tally: Groups) -> dict[str, Linear]:
        found = {"balanced_accuracy": confusion.linear_average(of, 0, 1, "labelled")}
        for name, (of_fp, of_fn, _) in F_SCORES.items():
            found[f"{name}_macro"] = confusion.linear_average(of, of_fp, of_fn, "seen")
            found[f"{name}_micro"] = of.ratio(of.actual == of.predicted)
            found[f"{name}_weighted"] = confusion.linear_average(of, of_fp, of_fn, "weighted")
        return found

    def label_metrics(self, tally: Groups) -> Values:
        matrix, cells = confusion.matrix(tally), tally.table("confusion")
        accuracy = confusion.accuracy(matrix)
        values: Values = {
            "accuracy": accuracy,
            "balanced_accuracy": confusion.averaged(matrix, 0, 1, "labelled"),
            "mcc": confusion.mcc(matrix),
            "log_loss": stats.mean(tally, "log_loss", "scored", NO_SCORES),
            "brier": stats.mean(tally, "brier", "scored", NO_SCORES),
            "cost": self._cost(tally),
            "confusion": Estimates(cells.amount).by(cells.keys[:3]),
        }
        counts, squares = matrix.margins(matrix.weight), matrix.margins(matrix.squares)
        for name, (of_fp, of_fn, empty) in F_SCORES.items():
            values[f"{name}_macro"] = confusion.averaged(matrix, of_fp, of_fn, "seen")
            values[f"{name}_micro"] = accuracy
            values[f"{name}_weighted"] = confusion.averaged(matrix, of_fp, of_fn, "weighted")
            values[f"class_{name}"] = f_score(counts, squares, of_fp, of_fn, empty).by(matrix.keys)
        values |= river_metrics.measure(self.river_metrics, tally)
        blocks = (self.curves(tally, keys) for keys in curves.blocks(tally, matrix.keys))
        return values | _by_rank(blocks, matrix.keys, stats.size(tally, "scored"))

    def _cost(self, tally: Groups) -> Estimates:
        if self.costs is None:
            return undefined(tally.size, "no costs set")
        matrix = {(actual, said): cost for actual, row in self.costs.items() for said, cost in row.items()}
        return costs.of_mistakes(tally, matrix)

    def curves(self, tally: Groups, keys: Ints) -> Curves:
        """Each class against the rest."""
        labels = tally.table("scored_labels")
        return curves.against_the_rest(
            tally, keys, labels.runs.sum(labels.amount), labels.runs.sum(labels.squares)
        )

    def unranked(self, tally: Groups, keys: Ints) -> tuple[Ints, Ints, Floats]:
        given, every = tally.histogram("class_scores"), np.arange(keys.shape[1])
        curve = find(keys, np.stack([given.runs.group, given.classes[0]]))
        given, curve = given.only(curve >= 0), curve[curve >= 0]
        zeros = np.maximum(0, tally.amount("score")[keys[0]] - Runs(curve, len(every)).sum(given.counts))
        return np.append(curve, every), np.append(given.bins, 0 * every), np.append(given.counts, zeros)

    def rank_metrics(self, of: Curves, keys: Ints, rows: Floats) -> Values:
        return _by_rank([of], keys, rows)


def _scores(rows: pl.DataFrame) -> pl.DataFrame:
    """Zeros are left out: a class's zeros are whatever its other scores leave of the labelled weight."""
    given = exploded(rows["scores"]).filter(pl.col("score") > 0)
    return given.with_columns(right=given["class"] == rows["label"].gather(given["row"]))


def _losses(scores: pl.DataFrame, rows: int) -> dict[str, Floats]:
    row, score, right = (scores[name].to_numpy() for name in ("row", "score", "right"))
    of_label = np.bincount(row, score * right, rows).astype(float)
    brier = np.bincount(row, score * score * ~right, rows) + (1 - of_label) ** 2
    return {"log_loss": log_loss(of_label), "brier": brier}


def _by_rank(blocks: Iterable[Curves], keys: Ints, rows: Floats) -> Values:
    found = ((of.positives, curves.roc_auc(of), curves.average_precision(of)) for of in blocks)
    positives, roc_auc, average_precision = zip(*found, strict=True)
    values: Values = {}
    classes = Runs(keys[0], len(rows))
    # Classes that exclude each other err together, less so the more there are. Fitted in simulation.
    others = np.maximum(classes.sum(np.concatenate(positives) > 0) - 1, 1)
    for name, parts, crowding in (
        ("roc_auc", roc_auc, 1 + 1 / np.sqrt(others)),
        ("average_precision", average_precision, 1 + 0.5 / others),
    ):
        areas = curves.joined(parts).unless(rows[keys[0]] == 0, NO_SCORES)
        mean = curves.macro(areas, classes, rows, "only one class is labelled", crowding)
        values[f"{name}_macro"] = mean.unless(rows == 0, NO_SCORES)
        values[f"class_{name}"] = areas.estimates.by(keys)
    return values


def _agreement(rows: pl.DataFrame, top: Floats) -> dict[str, Terms]:
    """Whether each `prediction` has the highest of its row's scores."""
    decided = np.flatnonzero(rows["prediction"].is_not_null().to_numpy())
    given, predicted = exploded(rows["scores"].gather(decided)), rows["prediction"].gather(decided)
    own = given.filter(given["class"] == predicted.gather(given["row"]))
    is_top = np.zeros(len(decided), np.int64)
    is_top[own["row"].to_numpy()] = own["score"].to_numpy() == top[decided][own["row"].to_numpy()]
    return at(decided, {"agreement": count(words(predicted), Words(("lower", "highest"), is_top))})


def _best(scores: pl.Series) -> pl.Series:
    """Each row's highest score with its class; among equals, the first."""
    return scores.list.get(scores.list.eval(pl.element().struct.field("score")).list.arg_max())
