"""Two classes, from a score, a predicted class or both."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
import polars as pl
from pydantic import Field, field_validator, model_validator

from monitor.base import values
from monitor.base.errors import InputError, suggest
from monitor.base.settings import Settings
from monitor.base.values import Rule, Text
from monitor.tally import (
    Bools,
    Floats,
    Groups,
    Ints,
    Terms,
    Words,
    at,
    count,
    histogram,
    means,
    total,
    weighed,
    weights,
)
from monitor.tally.arrays import find, picked
from monitor.tally.floats import EXACT, from_bins
from monitor.tasks import confusion, costs, curves, paired_curves, river_metrics, stats
from monitor.tasks.classifier import Classifier
from monitor.tasks.confusion import NO_LABELS, Linear, Matrix, f_score
from monitor.tasks.costs import Cost
from monitor.tasks.curves import Curves
from monitor.tasks.metric import Metric, Values
from monitor.tasks.operating_points import OperatingPoints
from monitor.tasks.pairing import Paired
from monitor.tasks.probabilities import BRIER, LOG_LOSS, NO_SCORES, log_loss
from monitor.tasks.river_metrics import OfBinary
from monitor.tasks.stats import Estimates, undefined
from monitor.tasks.task import LABEL_RATIO, PREDICTED_RATIO, SCORE

METRICS = (
    Metric("tp", "Positives that were predicted positive.", "count", interval=False),
    Metric("fp", "Negatives that were predicted positive.", "count", "lower", interval=False),
    Metric("fn", "Positives that were predicted negative.", "count", "lower", interval=False),
    Metric("tn", "Negatives that were predicted negative.", "count", interval=False),
    confusion.ACCURACY,
    Metric("precision", "Share of the predicted positives that were positive.", better="higher"),
    Metric("recall", "Share of the positives that were predicted positive.", better="higher"),
    Metric("specificity", "Share of the negatives that were predicted negative.", better="higher"),
    Metric("f1", "Harmonic mean of precision and recall.", better="higher"),
    Metric("fbeta", "F-score that values recall beta times as much as precision.", better="higher"),
    confusion.BALANCED_ACCURACY,
    confusion.MCC,
    Metric("roc_auc", "Chance that a positive scores above a negative.", better="higher"),
    Metric("roc_auc_error", "The most that rounding the scores can have moved roc_auc.", interval=False),
    Metric(
        "average_precision", "Area under the precision-recall curve, as a step function.", better="higher"
    ),
    LOG_LOSS,
    BRIER,
    Metric(
        "calibration_error",
        "Mean gap between score and outcome, in ten bins.",
        better="lower",
        interval=False,
    ),
    confusion.COST,
    Metric(
        "best_threshold",
        "Threshold with the least cost, or else the highest F-score.",
        "number",
        interval=False,
    ),
)

_TENTHS = np.linspace(0, 1, 11)[1:-1]
_SIDE_BITS = 3  # enough to see whether the predicted classes' scores are in order
_TOLERATED_ERROR = 0.01  # in roc_auc


class Costs(Settings):
    fn: Cost
    fp: Cost

    @field_validator("fn", "fp")
    @classmethod
    def _no_gain(cls, cost: float | str) -> float | str:
        if not isinstance(cost, str) and cost < 0:
            raise ValueError("it should be greater than or equal to 0")
        return cost


class Binary(Classifier):
    name: ClassVar = "binary"
    free: ClassVar = frozenset({"beta", "costs", "operating_points", "river_metrics"})
    ranked: ClassVar = ("score", "scores", "cost_scores")
    distributions: ClassVar = (SCORE, PREDICTED_RATIO, LABEL_RATIO)

    positive: Text | None = None
    negative: Text | None = None
    threshold: float = 0.5
    probabilities: bool = True
    confidence: bool = False  # whether `score` is that of the predicted class, and not of the positive one
    beta: float = Field(1.0, gt=0, le=1e6)
    costs: Costs | None = None
    operating_points: OperatingPoints = OperatingPoints()
    river_metrics: OfBinary = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.negative is not None and self.positive is None:
            raise ValueError("`negative` needs `positive` too")
        if self.class_names[0] == self.class_names[1]:
            raise ValueError("`positive` and `negative` are the same class")
        if self.probabilities and not 0 <= self.threshold <= 1:
            raise ValueError("`threshold` must lie in [0, 1], unless you set `probabilities: false`")
        if self.confidence and not self.probabilities:
            raise ValueError("`confidence` needs scores that are probabilities")
        return self

    @property
    def outputs(self) -> Mapping[str, Rule]:
        probability = Rule(values.between(0, 1).parse, _no_probability, numeric=True)
        return {"score": probability if self.probabilities else values.NUMBER, "prediction": self.label}

    @property
    def extras(self) -> frozenset[str]:
        return frozenset({"score"} if self.confidence else ())

    @property
    def label(self) -> Rule:
        if self.positive is None:
            return Rule(values.truth, _no_truth)
        why = values.expects(f"{self.positive!r} or {self.negative or 'another class'!r}")
        return Rule(self._is_positive, why, keeps_spelling=self.negative is not None)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return *METRICS, *self.operating_points.metrics, *(each.metric for each in self.river_metrics)

    @property
    def cost_fields(self) -> tuple[str, ...]:
        return costs.fields([self.costs.fn, self.costs.fp] if self.costs else [])

    @property
    def unforeseen(self) -> set[str]:
        points = (each.name for each in self.operating_points.metrics)
        return {*super().unforeseen, *points, "calibration_error", "best_threshold", "roc_auc_error"}

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("roc_auc", "f1")

    @property
    def featured(self) -> tuple[str, ...]:
        return *self.headlines, "precision", "recall", "average_precision"

    @property
    def sliced(self) -> tuple[str, ...]:
        return "confusion", "confusion^2", "scores"

    @property
    def class_names(self) -> tuple[str, str]:
        """The negative class, then the positive one."""
        positive = self.positive or "1"
        return self.negative or {"1": "0", "0": "1"}.get(positive, f"not {positive}"), positive

    def is_positive(self, name: str) -> bool:
        truth = values.one_truth(self.class_names[1])
        return name == self.class_names[1] if truth is None else values.one_truth(name) == truth

    def _is_positive(self, raw: pl.Series) -> pl.Series:
        def is_class(name: str) -> pl.Series:
            truth = values.one_truth(name)
            return spelt == name if truth is None else values.truth(spelt).eq_missing(truth)

        spelt = values.text(raw)
        positive = is_class(self.class_names[1])
        known = spelt.is_not_null() if self.negative is None else positive | is_class(self.negative)
        return values.only(positive, known.fill_null(False))

    def review_labels(self, seen: list[str]) -> None:
        if self.positive is not None and len(seen) > 1 and not any(map(self.is_positive, seen)):
            raise InputError(f"positive: no label is {self.positive!r}. {suggest(self.positive, seen)}")

    def warnings(self, tally: Groups, values: Values) -> list[str]:
        found = self._contradictions(tally)
        if not found and "roc_auc" in values and values["roc_auc"].bounds()[1][0] < 0.5:
            found = [
                "roc_auc is clearly below 0.5: is `score` that of the other class, or is `positive` wrong?"
            ]
        error = values["roc_auc_error"].value[0] if "roc_auc_error" in values else 0
        if error > _TOLERATED_ERROR and tally.has("unround")[0] and len(tally.bins("score")[0]) > 1:
            found.append(
                f"Many scores tie once they are rounded, so roc_auc may be off by over {_TOLERATED_ERROR}. "
                f"Raise `score_bits`: {EXACT} is exact."
            )
        return found or self._of_margins(tally)

    def _of_margins(self, tally: Groups) -> list[str]:
        if self.probabilities or "threshold" in self.model_fields_set or tally.has("sides")[0]:
            return []
        scores, _ = tally.bins("score")
        if not ((scores < 0).any() and ((scores > 0) & (scores < self.threshold)).any()):
            return []
        return [
            "The scores look like logits or margins, but are cut at 0.5. Set `threshold`, most likely to 0."
        ]

    def _contradictions(self, tally: Groups) -> list[str]:
        """Under any one threshold, no predicted negative scores above a predicted positive."""
        (low, negative), (high, positive) = (tally.bins("sides", name) for name in self.class_names)
        if (pairs := negative.sum() * positive.sum()) < 2:
            return []
        disorder = (negative * np.append(0, positive.cumsum())[high.searchsorted(low)]).sum() / pairs
        lead = "`score` contradicts `prediction`: predicted negatives score above predicted positives."
        all_high = self.probabilities and min(low[0], high[0]) >= 0.5
        if all_high and disorder > 0.02 and not self.confidence:
            return [f"{lead} If it is the model's confidence in its prediction, set `confidence: true`."]
        if disorder > 1 / 3:
            advice = (
                "Is `confidence` right?" if self.confidence else "Is `fields.score` the positive class's?"
            )
            return [f"{lead} {advice}"]
        return []

    # Rows to terms.

    def _classes(self, positive: Bools) -> Words:
        return Words(self.class_names, positive.astype(np.int64))

    def predicted(self, rows: pl.DataFrame) -> Words:
        return self._classes(rows["prediction"].fill_null(rows["score"] >= self.threshold).to_numpy())

    def actual(self, rows: pl.DataFrame) -> Words:
        return self._classes(rows["label"].to_numpy())

    def strata(self, rows: pl.DataFrame) -> tuple[Words, Floats]:
        return self.predicted(rows), self._scores(rows)

    def _scores(self, rows: pl.DataFrame) -> Floats:
        """Those of the positive class."""
        given = rows["score"].to_numpy()
        return np.where(rows["prediction"].to_numpy(), given, 1 - given) if self.confidence else given

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        scored, index = _with_scores(rows)
        score, predicted = self._scores(scored), self.predicted(rows)
        decided = np.flatnonzero(scored["prediction"].is_not_null().to_numpy())
        sides = histogram(score[decided], _SIDE_BITS, predicted.take(index[decided]))
        return (
            weighed("predicted_ratio", predicted, weight=weights(rows))
            | at(index, {"score": histogram(score, self.score_bits, weight=weights(scored))})
            | at(index[decided], {"sides": sides})
            | at(index[~self._is_round(score)], {"unround": count()})
        )

    def _is_round(self, score: Floats) -> Bools:
        """Whether no other round score can share its bin, so that ties among such are true ties."""
        digits = 3 if self.probabilities else 0
        return (
            (np.abs(score - score.round(digits)) < 1e-12) & (np.abs(score) < 1024) & (self.score_bits >= 10)
        )

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        actual, predicted = self.actual(rows), self.predicted(rows)
        scored, index = _with_scores(rows)
        score, label, weight = self._scores(scored), scored["label"].to_numpy(), weights(scored)
        of_scores = {"scores": histogram(score, self.score_bits, actual.take(index), weight=weight)}
        if self.probabilities:
            tenth = Words("0123456789", _TENTHS.searchsorted(score))
            of_scores |= means("scored", weight, **self.row_means(scored))
            of_scores["calibration"] = total(score - label, tenth, weight=weight)
        if self.cost_fields:
            row, field, amount = costs.amounts(scored, self.cost_fields)
            amount, classes = (
                amount * (1 if weight is None else weight[row]),
                (field, actual.take(index[row])),
            )
            of_scores |= at(
                row, {"cost_scores": histogram(score[row], self.score_bits, *classes, weight=amount)}
            )
        return (
            weighed("confusion", actual, predicted, weight=weights(rows))
            | costs.tally(rows, self.cost_fields, actual, predicted)
            | weighed("label_ratio", actual, weight=weights(rows))
            | at(index, of_scores)
        )

    def row_means(self, rows: pl.DataFrame) -> dict[str, Floats]:
        if not self.probabilities:
            return {}
        score, label = self._scores(rows), rows["label"].to_numpy()
        return {"log_loss": log_loss(np.where(label, score, 1 - score)), "brier": (score - label) ** 2}

    def tally_paired(self, rows: pl.DataFrame, baseline: pl.DataFrame) -> dict[str, Terms]:
        both = np.stack([self._scores(rows), self._scores(baseline)])
        index = np.flatnonzero(~np.isnan(both).any(axis=0))
        (own, base), actual, weight = both[:, index], self.actual(rows).take(index), weights(rows, index)
        of_scores = weighed("label_ratio", actual, weight=weight) | {
            "scores": histogram(own, self.score_bits, actual, weight=weight),
            "baseline": histogram(base, self.score_bits, actual, weight=weight),
            "joint": count(actual, weight=weight, bins=paired_curves.joint_bins(own, base, self.score_bits)),
        }
        return super().tally_paired(rows, baseline) | at(index, of_scores)

    # A tally to metrics.

    def label_metrics(self, tally: Groups) -> Values:
        borrowed = river_metrics.measure(self.river_metrics, tally, self.class_names[1])
        return self._at_threshold(tally) | self._by_rank(tally) | self._of_probabilities(tally) | borrowed

    def _at_threshold(self, tally: Groups) -> Values:
        cells = tally.table("confusion").at(tally.each_with(self.class_names, self.class_names))
        (tn, fp, fn, tp), (tn_squares, *squares) = (each.reshape(-1, 4).T for each in cells)
        matrix, of_fp = confusion.matrix(tally), 1 / (1 + self.beta**2)

        def f(of_fp: float, empty: str) -> Estimates:
            found = f_score((tp, fp, fn), (squares[2], *squares[:2]), of_fp, 1 - of_fp, empty)
            return found.unless(matrix.empty, NO_LABELS)

        return {
            "tp": Estimates(tp),
            "fp": Estimates(fp),
            "fn": Estimates(fn),
            "tn": Estimates(tn),
            "accuracy": confusion.accuracy(matrix),
            "precision": f(1, "no predicted positives"),
            "recall": f(0, "no positive labels"),
            "specificity": stats.proportion(tn, fp, tn_squares, squares[0], "no negative labels"),
            "f1": f(0.5, "no positives, predicted or labelled"),
            "fbeta": f(of_fp, "no positives, predicted or labelled"),
            "balanced_accuracy": confusion.averaged(matrix, 0, 1, "labelled").unless(
                (tp + fn == 0) | (tn + fp == 0), "it needs labels of both classes"
            ),
            "mcc": confusion.mcc(matrix),
            "cost": costs.of_mistakes(
                tally, {self.class_names[::-1]: self.costs.fn, self.class_names: self.costs.fp}
            )
            if self.costs
            else undefined(tally.size, "no costs set"),
        }

    def curves(self, tally: Groups, keys: Ints | None = None) -> Curves:
        """One for each group. Two classes share one score, so there is no class to choose by `keys`."""
        return self._curves(tally, "scores")

    def _curves(self, tally: Groups, name: str) -> Curves:
        scores, labels = tally.histogram(name), tally.table("label_ratio")
        is_positive = scores.classes[0] == tally.code(self.class_names[1])
        cells = (scores.runs.group, scores.bins, scores.counts)
        sides = [tuple(each[side] for each in cells) for side in (is_positive, ~is_positive)]
        runs, bins, (positive, negative) = curves.by_score(tally.size, *sides)
        spreads = curves.spread(*labels.at(tally.each_with(self.class_names[::-1]))).reshape(-1, 2).T
        return Curves(runs, bins, scores.bits or self.score_bits, positive, negative, *spreads)

    def unranked(self, tally: Groups, keys: Ints) -> tuple[Ints, Ints, Floats]:
        scores = tally.histogram("score")
        return scores.runs.group, scores.bins, scores.counts

    def rank_metrics(self, of: Curves, keys: Ints | None, rows: Floats) -> Values:
        areas = {"roc_auc": curves.roc_auc(of), "average_precision": curves.average_precision(of)}
        return {name: each.estimates.unless(rows == 0, NO_SCORES) for name, each in areas.items()}

    def _by_rank(self, tally: Groups) -> Values:
        of = self.curves(tally)
        found = self.rank_metrics(of, None, of.positives + of.negatives)
        lacking = np.isnan(found["roc_auc"].value), found["roc_auc"].reasons
        found |= {name: each.unless(*lacking) for name, each in self.operating_points.measure(of).items()}
        return found | {
            "roc_auc_error": Estimates(curves.roc_auc_error(of) * (self.score_bits < EXACT)).unless(*lacking),
            "best_threshold": self._best_threshold(tally, of).unless(*lacking),
        }

    def _best_threshold(self, tally: Groups, of: Curves) -> Estimates:
        """Among equals, the highest."""
        if self.costs is None:
            best = of.runs.first_greatest(
                of.hits / (self.beta**2 * of.runs.spread(of.positives) + of.hits + of.misses)
            )
            return Estimates(from_bins(picked(of.bins, best), of.bits))
        cost, of_none = self.cost_curve(tally, of)
        best = of.runs.first_greatest(-cost)
        found = Estimates(from_bins(picked(of.bins, best), of.bits))
        found = found.unless(of_none < picked(cost, best), "predicting no positives costs least")
        negative, positive = self.class_names  # at some threshold, any row is a mistake
        every = {
            (actual, said): cost
            for actual, cost in ((positive, self.costs.fn), (negative, self.costs.fp))
            for said in self.class_names
        }
        return costs.qualified(found, tally, every)

    def cost_curve(self, tally: Groups, of: Curves) -> tuple[Floats, Floats]:
        """The cost with each score as the threshold, and each group's if nothing is predicted positive."""
        assert self.costs is not None
        given, steps = tally.histogram("cost_scores"), np.stack([of.runs.group, -of.bins])

        def through(cost: float | str, name: str, rows: Floats) -> tuple[Floats, ...]:
            """Of one class's rows: those at each score or above, those below it, and all."""
            if isinstance(cost, str):
                own = given.only(
                    (given.classes[0] == tally.code(cost)) & (given.classes[1] == tally.code(name))
                )
                step = find(steps, np.stack([own.runs.group, -own.bins]))
                rows, cost = np.bincount(step[step >= 0], own.counts[step >= 0], len(rows)).astype(float), 1.0
            whole, above = of.runs.sum(rows), of.runs.running(rows)
            return cost * above, cost * (of.runs.spread(whole) - above), cost * whole

        false_alarms, _, _ = through(self.costs.fp, self.class_names[0], of.negative)
        _, missed, of_none = through(self.costs.fn, self.class_names[1], of.positive)
        return missed + false_alarms, of_none

    def paired_metrics(self, pairs: Groups, tally: Groups) -> dict[str, Paired]:
        both, joint = (self.curves(pairs), self._curves(pairs, "baseline")), pairs.histogram("joint")
        positive = joint.classes[0] == pairs.code(self.class_names[1])
        areas = {"roc_auc": curves.of_roc_auc, "average_precision": curves.of_average_precision}
        return super().paired_metrics(pairs, tally) | {
            name: paired_curves.paired(area, both, joint, positive) for name, area in areas.items()
        }

    def linear_metrics(self, of: Matrix, tally: Groups) -> dict[str, Linear]:
        is_positive = of.keys[1] == tally.code(self.class_names[1])
        actual, said = is_positive[of.actual], is_positive[of.predicted]
        shares = {"precision": 1, "recall": 0, "f1": 0.5, "fbeta": 1 / (1 + self.beta**2)}
        found = {
            name: of.ratio(actual & said, each * said + (1 - each) * actual) for name, each in shares.items()
        }
        recall, specificity = found["recall"], of.ratio(~actual & ~said, ~actual)
        balanced = Linear._make((one + other) / 2 for one, other in zip(recall, specificity, strict=True))
        return found | {"specificity": specificity, "balanced_accuracy": balanced}

    def _of_probabilities(self, tally: Groups) -> Values:
        scored, tenths = tally.amount("scored"), tally.table("calibration")
        empty = NO_SCORES if self.probabilities else "the scores are not probabilities"
        return {
            "log_loss": stats.mean(tally, "log_loss", "scored", empty),
            "brier": stats.mean(tally, "brier", "scored", empty, high=1),
            "calibration_error": Estimates(tenths.runs.sum(np.abs(tenths.amount)) / scored).unless(
                scored == 0, empty
            ),
        }


def _number(value: object) -> float | None:
    try:
        return values.one_number(value)
    except ValueError:
        return None


def _no_probability(value: object) -> str:
    if _number(value) is None:
        return values.NUMBER.why(value)
    return "is not a number from 0 to 1 (for other scores, set `probabilities: false` and `threshold`)"


def _no_truth(value: object) -> str:
    is_score = (number := _number(value)) and not number.is_integer()
    advice = "a score goes in `fields.score`" if is_score else "name your own with `positive`"
    return f"is not 1/0, true/false or yes/no ({advice})"


def _with_scores(rows: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
    scored = rows["score"].is_not_null()
    return rows if scored.all() else rows.filter(scored), np.flatnonzero(scored.to_numpy())
