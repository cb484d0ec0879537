"""Any number of classes for each row, from a list of predicted classes, a score for each class, or both."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from monitor import stats
from monitor.metric import Key, Metric, Values
from monitor.stats import Estimate, dot, undefined
from monitor.tally import Floats, Ints, Tally, Terms, Words, at, count, histogram, weighed, weights, words
from monitor.tasks import confusion, curves, fingerprints
from monitor.tasks.classes import Classes, scores
from monitor.tasks.confusion import F_SCORES, NO_LABELS, f_score
from monitor.tasks.lists import exploded
from monitor.tasks.multihot import classes_rule
from monitor.tasks.probabilities import NO_SCORES
from monitor.tasks.task import LABEL_RATIO, PREDICTED_RATIO, Task
from monitor.values import Rule

OUTCOMES = ("tp", "fp", "fn")

METRICS = (
    Metric("map", "Mean average precision.", better="higher"),
    confusion.ACCURACY,
    Metric("hamming_loss", "Share of the classes that a prediction gets wrong.", better="lower"),
    *confusion.averages("macro", "micro"),
    *confusion.CLASS_SCORES,
    confusion.of_class("average_precision"),
)

_NO_CLASSES = "no class was predicted or labelled"


class Multilabel(Task):
    name: ClassVar = "multilabel"
    predicts_classes: ClassVar = (
        "Spell them alike. `classes` names the places of a multi-hot list, and scores go in `fields.scores`."
    )
    constant_advice: ClassVar = " If lists such as [1, 0] have a place for each class, set `multi_hot: true`."
    ranked: ClassVar = ("scores",)
    distributions: ClassVar = (PREDICTED_RATIO, LABEL_RATIO)

    classes: Classes | None = None
    multi_hot: bool | None = (
        None  # whether lists hold a 1 or 0 for each class. By default each list shows it.
    )
    threshold: float = Field(0.5, ge=0, le=1)

    @property
    def outputs(self) -> Mapping[str, Rule]:
        return {"prediction": self.label, "scores": scores(self.classes, least=0, by_place=True)}

    @property
    def label(self) -> Rule:
        return classes_rule(self.classes, self.multi_hot)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return METRICS

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("map", "f1_macro")

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.classes

    # Rows to terms.

    def _predicted(self, rows: pl.DataFrame) -> pl.DataFrame:
        only_scored = exploded(
            rows.select(pl.when(pl.col("prediction").is_null()).then("scores")).to_series()
        )
        passed = only_scored.filter(pl.col("score") >= self.threshold).select("row", item="class")
        return pl.concat([exploded(rows["prediction"]).drop_nulls(), passed])

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        shares = _each_item("predicted_ratio", self._predicted(rows), rows)
        return shares | fingerprints.of_outputs(rows["prediction", "scores"])

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        actual = exploded(rows["label"]).drop_nulls().with_columns(actual=True)
        predicted = self._predicted(rows).with_columns(predicted=True)
        pairs = actual.join(predicted, on=["row", "item"], how="full", coalesce=True)
        outcome = (
            pairs["actual"].is_null().cast(int) + 2 * pairs["predicted"].is_null().cast(int)
        ).to_numpy()
        # A row's counts of each outcome are all that the metrics over whole rows need.
        counts = np.bincount(3 * pairs["row"].to_numpy() + outcome, minlength=3 * len(rows)).reshape(-1, 3)
        return (
            _each_item("outcomes", pairs, rows, Words(OUTCOMES, outcome))
            | _each_item("label_ratio", actual, rows)
            | weighed(
                "rows", *(words(pl.Series(each).cast(pl.String)) for each in counts.T), weight=weights(rows)
            )
            | self._tally_scores(rows, actual)
            | {"places": count(bins=_places(rows))}
        )

    def _tally_scores(self, rows: pl.DataFrame, actual: pl.DataFrame) -> dict[str, Terms]:
        # Zeros are left out: a class's zeros are whatever its other scores leave of the labelled weight.
        scored = rows["scores"].is_not_null()
        index, named = np.flatnonzero(scored.to_numpy()), exploded(rows["scores"]).rename({"class": "item"})
        given = named.filter(pl.col("score") > 0).join(actual, on=["row", "item"], how="left")
        row, right = given["row"].to_numpy(), given["actual"].is_not_null().cast(int).to_numpy()
        sides = words(given["item"]), Words(("negative", "positive"), right)
        ranks = histogram(given["score"].to_numpy(), self.score_bits, *sides, weight=weights(rows, row))
        return (
            at(row, {"scores": ranks})
            | at(index, weighed("scored", weight=weights(rows, index)))
            | at(named["row"].to_numpy(), {"named": count(words(named["item"]))})
            | _each_item("scored_labels", actual.filter(scored.gather(actual["row"])), rows)
        )

    # A tally to metrics.

    def label_metrics(self, tally: Tally) -> Values:
        cells = tally.table("outcomes"), tally.squares("outcomes")
        seen = sorted({name for name, _ in cells[0]})
        counts, squares = (
            np.array([[table.get((name, each), 0.0) for each in OUTCOMES] for name in seen]).reshape(-1, 3)
            for table in cells
        )
        rows = _Rows(tally)
        width = len(self.classes or {*seen, *(name for (name,) in tally.table("named"))})
        width = max(width, int(tally.histogram("places").values.max(initial=0)))
        values: Values = {
            "accuracy": rows.ratio(rows.wrong == 0, 1, NO_LABELS),
            "hamming_loss": rows.ratio(rows.wrong, width, _NO_CLASSES),
        }
        for name, (of_fp, of_fn, empty) in F_SCORES.items():
            against = np.array([1, of_fp, of_fn])
            values[f"{name}_micro"] = rows.ratio(
                rows.counts[:, 0], (rows.counts * against).sum(axis=1), _NO_CLASSES
            )
            values[f"{name}_macro"] = rows.macro(counts, squares, against)
            for each, amounts, square in zip(seen, counts.tolist(), squares.tolist(), strict=True):
                values[f"class_{name}", each] = f_score(amounts, square, of_fp, of_fn, empty)
        return values | self._by_rank(tally, seen, rows.crowding(squares, np.array([1, 0.5, 0.5])))

    def _by_rank(self, tally: Tally, classes: list[str], crowding: float) -> Values:
        scored, rows = tally.amount("scored"), stats.size(tally, "scored")
        if not scored:
            keys: list[Key] = ["map", *(("class_average_precision", name) for name in classes)]
            return dict.fromkeys(keys, undefined(NO_SCORES))
        by_class = curves.against_the_rest(tally, classes, scored, scored * scored / rows)
        found = {name: curves.average_precision(curve) for name, curve in by_class.items()}
        return {
            "map": curves.macro(found.values(), rows, "no label has a class", crowding),
            **{("class_average_precision", name): area.estimate for name, area in found.items()},
        }


class _Rows:
    """Labelled rows, grouped by their counts of true positives, false positives and false negatives."""

    def __init__(self, tally: Tally) -> None:
        weight, squares = tally.table("rows"), tally.squares("rows")
        self.counts = np.array([list(map(int, key)) for key in weight], float).reshape(-1, 3)
        self.weight = np.array(list(weight.values()))
        self.squares = np.array([squares.get(key, 0.0) for key in weight])
        self.wrong = self.counts[:, 1] + self.counts[:, 2]
        self.size = stats.size(tally, "rows")

    def ratio(self, top: Floats, bottom: Floats | int, empty: str) -> Estimate:
        below = dot(self.weight, np.asarray(bottom))
        if not below:
            return undefined(empty if self.size else NO_LABELS)
        value = dot(self.weight, top) / below
        return stats.fraction(value, dot(self.squares, (top - value * bottom) ** 2) / below**2, self.size)

    def crowding(self, squares: Floats, against: Floats) -> float:
        """How many times larger a variance is for the classes of a row going right and wrong together."""
        below = dot(self.weight, (self.counts * against).sum(axis=1))
        pull = _TRUE_POSITIVE - against * (dot(self.weight, self.counts[:, 0]) / below if below else 0)
        apart = dot(squares.sum(axis=0), pull**2)
        return dot(self.squares, (self.counts * pull).sum(axis=1) ** 2) / apart if apart > 1e-12 else 1.0

    def macro(self, counts: Floats, squares: Floats, against: Floats) -> Estimate:
        if not len(counts):
            return undefined(_NO_CLASSES if self.size else NO_LABELS)
        below = (counts * against).sum(axis=1, keepdims=True)
        below[below == 0] = 1  # an undefined score counts as 0
        each = counts[:, :1] / below
        variance = (
            float((squares * ((_TRUE_POSITIVE - each * against) / below) ** 2).sum()) / len(counts) ** 2
        )
        return stats.fraction(float(each.mean()), variance * self.crowding(squares, against), self.size)


_TRUE_POSITIVE = np.array([1.0, 0.0, 0.0])


def _places(rows: pl.DataFrame) -> Ints:
    """The length of each row's multi-hot lists, where they have places that are off."""
    lists = pl.col("prediction", "label")
    padded = (
        pl.when(lists.list.drop_nulls().list.len() < lists.list.len()).then(lists.list.len()).otherwise(0)
    )
    return rows.select(pl.max_horizontal(padded).cast(pl.Int64)).to_series().to_numpy()


def _each_item(name: str, items: pl.DataFrame, rows: pl.DataFrame, *more: Words) -> dict[str, Terms]:
    row = items["row"].to_numpy()
    return at(row, weighed(name, words(items["item"]), *more, weight=weights(rows, row)))
