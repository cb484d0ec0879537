"""Any number of classes for each row, from a list of predicted classes, a score for each class, or both."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import polars as pl
from pydantic import Field

from monitor.base.values import Rule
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
    weighed,
    weights,
    words,
)
from monitor.tally.arrays import distinct
from monitor.tasks import confusion, curves, fingerprints, stats
from monitor.tasks.classes import Classes, scores
from monitor.tasks.confusion import F_SCORES, NO_LABELS, f_score
from monitor.tasks.lists import exploded
from monitor.tasks.metric import Metric, Values
from monitor.tasks.multihot import classes_rule
from monitor.tasks.pairing import Paired
from monitor.tasks.probabilities import NO_SCORES
from monitor.tasks.stats import Estimates
from monitor.tasks.task import LABEL_RATIO, PREDICTED_RATIO, Task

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
    def featured(self) -> tuple[str, ...]:
        return *self.headlines, "f1_micro", "accuracy", "hamming_loss"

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

    def _outcomes(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, Ints]:
        """The labels' classes; those with the predicted ones; and for each of these its place in OUTCOMES."""
        actual = exploded(rows["label"]).drop_nulls().with_columns(actual=True)
        predicted = self._predicted(rows).with_columns(predicted=True)
        pairs = actual.join(predicted, on=["row", "item"], how="full", coalesce=True)
        outcome = pairs["actual"].is_null().cast(int) + 2 * pairs["predicted"].is_null().cast(int)
        return actual, pairs, outcome.to_numpy()

    @property
    def means(self) -> tuple[str, ...]:
        return "accuracy", "hamming_loss"

    def row_means(self, rows: pl.DataFrame) -> dict[str, Floats]:
        _, pairs, outcome = self._outcomes(rows)
        wrong = np.bincount(pairs["row"].to_numpy(), outcome > 0, len(rows)).astype(float)
        return {"accuracy": 1 - np.sign(wrong), "hamming_loss": wrong}

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        actual, pairs, outcome = self._outcomes(rows)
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

    def label_metrics(self, tally: Groups) -> Values:
        cells, rows = tally.table("outcomes"), _Rows(tally)
        seen, _ = distinct(cells.keys[:2])
        classes = Runs(seen[0], tally.size)
        by_outcome = [
            cells.at(np.vstack([seen, np.full_like(seen[0], tally.code(each))])) for each in OUTCOMES
        ]
        counts, squares = np.stack(by_outcome, axis=1)
        values: Values = {
            "accuracy": rows.ratio(rows.wrong == 0, 1, NO_LABELS),
            "hamming_loss": rows.ratio(rows.wrong, rows.runs.spread(self._width(tally, seen)), _NO_CLASSES),
        }
        for name, (of_fp, of_fn, empty) in F_SCORES.items():
            against = np.array([[1], [of_fp], [of_fn]])
            values[f"{name}_micro"] = rows.ratio(
                rows.counts[0], (rows.counts * against).sum(axis=0), _NO_CLASSES
            )
            values[f"{name}_macro"] = rows.macro(classes, counts, squares, against)
            values[f"class_{name}"] = f_score(counts, squares, of_fp, of_fn, empty).by(seen)
        crowding = rows.crowding(classes.sum(squares), np.array([[1], [0.5], [0.5]]))
        return values | self._by_rank(tally, seen, crowding)

    def paired_metrics(self, pairs: Groups, tally: Groups) -> dict[str, Paired]:
        found, (seen, _) = super().paired_metrics(pairs, tally), distinct(tally.table("outcomes").keys[:2])
        return found | {"hamming_loss": found["hamming_loss"].over(self._width(tally, seen))}

    def _width(self, tally: Groups, seen: Ints) -> Floats:
        """How many classes there are."""
        named, _ = distinct(np.hstack([seen, tally.table("named").keys[:2]]))
        places = tally.histogram("places")
        known = len(self.classes or ()) or Runs(named[0], tally.size).lengths
        width: Floats = np.maximum(known, places.runs.reduce(np.maximum, places.values))
        return width

    def _by_rank(self, tally: Groups, seen: Ints, crowding: Floats) -> Values:
        scored, rows = tally.amount("scored"), stats.size(tally, "scored")
        squares = scored * scored / rows
        blocks = (
            curves.against_the_rest(tally, keys, scored, squares) for keys in curves.blocks(tally, seen)
        )
        areas = curves.joined(list(map(curves.average_precision, blocks)))
        mean = curves.macro(areas, Runs(seen[0], tally.size), rows, "no label has a class", crowding)
        return {
            "map": mean.unless(scored == 0, NO_SCORES),
            "class_average_precision": areas.estimates.unless(scored[seen[0]] == 0, NO_SCORES).by(seen),
        }


class _Rows:
    """Labelled rows, by their counts of true positives, false positives and false negatives."""

    def __init__(self, tally: Groups) -> None:
        table = tally.table("rows")
        self.runs, self.weight, self.squares = table.runs, table.amount, table.squares
        spelt, place = np.unique(table.keys[1:4], return_inverse=True)
        self.counts = np.array([float(tally.words[code]) for code in spelt])[place.reshape(3, -1)]
        self.wrong = self.counts[1] + self.counts[2]
        self.size = stats.size(tally, "rows")

    def ratio(self, top: Floats, bottom: Floats | int, empty: str) -> Estimates:
        below = self.runs.sum(self.weight * bottom)
        value = self.runs.sum(self.weight * top) / below
        variance = self.runs.sum(self.squares * (top - self.runs.spread(value) * bottom) ** 2) / below**2
        return (
            stats.fraction(value, variance, self.size)
            .unless(below == 0, empty)
            .unless(self.size == 0, NO_LABELS)
        )

    def crowding(self, squares: Floats, against: Floats) -> Floats:
        """How many times larger a variance is for the classes of a row going right and wrong together."""
        hits, below = (
            self.runs.sum(self.weight * each)
            for each in (self.counts[0], (self.counts * against).sum(axis=0))
        )
        pull = _TRUE_POSITIVE - against * np.where(below > 0, hits / below, 0)
        apart = (squares * pull**2).sum(axis=0)
        together = self.runs.sum(self.squares * (self.counts * self.runs.spread(pull)).sum(axis=0) ** 2)
        return np.where(apart > 1e-12, together / apart, 1.0)

    def macro(self, classes: Runs, counts: Floats, squares: Floats, against: Floats) -> Estimates:
        below = (counts * against).sum(axis=0)
        below[below == 0] = 1  # an undefined score counts as 0
        each, number = counts[0] / below, classes.lengths
        variance = (
            classes.sum((squares * ((_TRUE_POSITIVE - each * against) / below) ** 2).sum(axis=0)) / number**2
        )
        found = stats.fraction(
            classes.sum(each) / number, variance * self.crowding(classes.sum(squares), against), self.size
        )
        return found.unless(number == 0, _NO_CLASSES).unless(self.size == 0, NO_LABELS)


_TRUE_POSITIVE = np.array([[1.0], [0.0], [0.0]])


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
