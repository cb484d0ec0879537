"""A list of items, best first, against the items that were relevant. The definitions are trec_eval's."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from monitor.base import values
from monitor.base.values import Rule
from monitor.tally import Bools, Floats, Groups, Ints, Terms, at, count, floats, means, weights
from monitor.tasks import fingerprints, lists, stats
from monitor.tasks.confusion import NO_LABELS
from monitor.tasks.lists import MAX_ITEMS, exploded, places
from monitor.tasks.metric import Metric, Values
from monitor.tasks.stats import Estimates
from monitor.tasks.task import Task

MAX_GRADE = {"exponential": 1000, "linear": 10**15}

AT_K = {
    "ndcg": "Discounted gain of the first {k} items, over the best possible.",
    "hit_rate": "Share of the lists with a relevant item in the first {k}.",
    "precision": "Share of the first {k} places that hold a relevant item.",
    "recall": "Share of the relevant items that are in the first {k}.",
    "map": "Mean average precision of the first {k} items.",
}
METRICS = (
    Metric("map", "Mean average precision.", better="higher"),
    Metric("mrr", "Mean of one over the rank of the first relevant item.", better="higher"),
    Metric(
        "without_relevant", "Labelled lists with nothing relevant, which score 0.", "count", interval=False
    ),
)


class Ranking(Task):
    name: ClassVar = "ranking"
    labels_add_up: ClassVar = True

    k: tuple[Annotated[int, Field(ge=1, le=MAX_ITEMS)], ...] = Field((10,), min_length=1)
    gain: Literal["exponential", "linear"] = "exponential"

    @field_validator("k", mode="before")
    @classmethod
    def _one_or_several(cls, k: Any) -> Any:
        return k if isinstance(k, list | tuple) else [k]

    @field_validator("k")
    @classmethod
    def _each_once(cls, k: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(k))

    @property
    def outputs(self) -> Mapping[str, Rule]:
        listed = lists.list_of(values.TEXT, "item ids", listed=_best_first)

        def parse(raw: pl.Series) -> pl.Series:
            return values.only(ranked := listed.parse(raw), ~_are_scores(ranked))

        def why(value: Any) -> str:
            if listed.parse(values.series([value])).has_nulls():
                return listed.why(value)
            return "holds scores. Give the items' ids, best first, or a map from each id to its score"

        return {"prediction": Rule(parse, why)}

    @property
    def label(self) -> Rule:
        what = (
            f"an item id, a list of at most {MAX_ITEMS:,} of them, "
            f"or a map from each to a grade of at most {MAX_GRADE[self.gain]:,}"
        )
        hint = " (for larger grades, set `gain: linear`)" if self.gain == "exponential" else ""

        def why(value: Any) -> str:
            if _are_grades(values.one_object(value)):
                return "holds grades with no items. Give the relevant items' ids, or a map from id to grade"
            return f"is not {what}{hint}"

        return Rule(self._graded, why, numeric=True)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        at_k = (
            Metric(f"{name}_at_{k}", what.format(k=k), better="higher")
            for name, what in AT_K.items()
            for k in self.k
        )
        return (*at_k, *METRICS)

    @property
    def headlines(self) -> tuple[str, ...]:
        return (f"ndcg_at_{self.k[0]}",)

    @property
    def featured(self) -> tuple[str, ...]:
        return *self.headlines, f"hit_rate_at_{self.k[0]}", f"recall_at_{self.k[0]}", "mrr"

    @property
    def sliced(self) -> tuple[str, ...]:
        return "rows", "rows^2", self.headlines[0], f"{self.headlines[0]}^2"

    def _graded(self, raw: pl.Series) -> pl.Series:
        """Any form of label as a list of items and grades, with each item once and in order."""
        graded, valid = lists.numbered(raw, _clicked)
        valid[graded.filter(pl.col("number") > MAX_GRADE[self.gain])["row"].to_numpy()] = False
        graded = graded.group_by("row", item="name").agg(grade=pl.max("number")).sort("row", "item")
        return lists.regrouped(graded["row"].to_numpy(), graded.drop("row").to_struct(), valid)

    def add_labels(self, labels: list[Any]) -> Any:
        graded = sorted((each["item"], each["grade"]) for label in labels for each in label)
        return [{"item": item, "grade": grade} for item, grade in dict(graded).items()]

    def warnings(self, tally: Groups, values: Values) -> list[str]:
        if "mrr" not in values:  # with a default label, silent lists are not judged yet
            return []
        labelled, defaulted, misses, made, hits = (
            tally.amount(name)[0]
            for name in ("labelled", "defaulted", "without_relevant", "predictions", "mrr")
        )
        if labelled + defaulted - misses > 1 and not hits:
            return [
                "The labels' items are never among the ranked ones. Do both feeds use the same ids, and is "
                '`fields.label` a list, and not several items in one text, as in "11,13"?'
            ]
        if not 0 < labelled < made / 2 or misses:
            return []
        return [
            "Fewer than half of the lists have a label. If labels are clicks, every metric flatters: "
            "set `default_label: []` to count a list with no click as a miss."
        ]

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        return fingerprints.of_outputs(rows[["prediction"]])

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        scores, wanted = self._judged(rows)
        return means("rows", weights(rows), **scores) | at(
            np.flatnonzero(wanted == 0), {"without_relevant": count()}
        )

    @property
    def means(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.metrics if each.interval)

    def row_means(self, rows: pl.DataFrame) -> dict[str, Floats]:
        return self._judged(rows)[0]

    def _judged(self, rows: pl.DataFrame) -> tuple[dict[str, Floats], Floats]:
        """Each list's metrics, and how many items are relevant to it."""

        def by_row(row: Ints, amounts: Floats | Bools) -> Floats:
            return np.bincount(row, amounts, len(rows)).astype(float)

        relevant = exploded(rows["label"]).filter(pl.col("grade") > 0)
        ideal_row, ideal_rank, ideal_grade = _ideal(relevant)
        row, rank, grade = _found(relevant, rows["prediction"])
        ideal_gain, gain = self._discounted(ideal_grade, ideal_rank), self._discounted(grade, rank)
        wanted, before = by_row(ideal_row, ideal_rank > 0), places(row)
        precision = (before + 1) / rank
        scores = {"map": _over(by_row(row, precision), wanted), "mrr": by_row(row, (before == 0) / rank)}
        for k in self.k:
            hits, best = by_row(row, rank <= k), by_row(ideal_row, ideal_gain * (ideal_rank <= k))
            scores |= {
                f"ndcg_at_{k}": _over(by_row(row, gain * (rank <= k)), best),
                f"hit_rate_at_{k}": np.sign(hits),
                f"precision_at_{k}": hits / k,
                f"recall_at_{k}": _over(hits, wanted),
                f"map_at_{k}": _over(by_row(row, precision * (rank <= k)), wanted),
            }
        return scores, wanted

    def _discounted(self, grade: Floats, rank: Ints) -> Floats:
        gain = grade if self.gain == "linear" else floats.exp2(grade) - 1
        return gain / floats.log((rank + 1).astype(float))  # the logarithm's base cancels in NDCG

    def label_metrics(self, tally: Groups) -> Values:
        return {
            metric.name: stats.mean(tally, metric.name, "rows", NO_LABELS, high=1)
            if metric.interval
            else Estimates(tally.amount(metric.name))
            for metric in self.metrics
        }


def _best_first(given: Any) -> Any:
    """Items that come with scores, in the order of those. Equal ones stay in a list's order, or go by id."""
    pairs = (sorted(given), map(given.get, sorted(given))) if type(given) is dict else lists.entries(given)
    if pairs is None:
        return given
    try:
        scored = [
            (item, values.one_number(score)) for item, score in zip(*pairs, strict=True) if score is not None
        ]
    except ValueError:
        return None
    return [item for item, _ in sorted(scored, key=lambda pair: -pair[1])]


def _are_scores(ranked: pl.Series) -> pl.Series:
    """Ids may have a point, as 250.01 has, but they are not fractions below 1."""
    fraction = pl.element().str.contains(r"^(?:0\.\d+|-\d+\.\d+|-?\d(?:\.\d+)?e-\d+)$")
    return ranked.list.eval(fraction).list.any().fill_null(False)


def _are_grades(label: Any) -> bool:
    """Whether a list has a number for each ranked place, as scikit-learn's do. Ids would not repeat so."""
    if type(label) not in (list, tuple) or not all(type(each) in (int, float, bool) for each in label):
        return False
    flags = len(label) > 2 and set(label) <= {0, 1}
    stars = len(label) > max(4, len(set(label))) and set(label) <= set(range(6))
    return flags or stars or label.count(0) > 1 or bool in map(type, label)


def _clicked(label: Any) -> lists.Pairs | None:
    """Items without a grade have the grade 1."""
    if type(label) in (list, tuple):
        return None if _are_grades(label) else lists.entries(label) or (label, [1] * len(label))
    broken_json = type(label) is str and label.lstrip().startswith(("[", "{"))
    return None if label is None or broken_json else ([label], [1])


def _ideal(relevant: pl.DataFrame) -> tuple[Ints, Ints, Floats]:
    """The row, rank and grade of each relevant item, had they been ranked by grade."""
    ordered = relevant.select("row", "grade").sort("row", "grade", descending=[False, True])
    row = ordered["row"].to_numpy()
    return row, places(row) + 1, ordered["grade"].to_numpy()


def _found(relevant: pl.DataFrame, ranked: pl.Series) -> tuple[Ints, Ints, Floats]:
    """The row, rank and grade of each relevant item that was ranked. Only its first rank counts."""
    items = exploded(ranked)
    found = (
        items.with_columns(rank=places(items["row"].to_numpy()) + 1)
        .join(relevant.with_row_index("entry"), on=["row", "item"])
        .sort("row", "rank")
        .filter(pl.col("entry").is_first_distinct())
    )
    return found["row"].to_numpy(), found["rank"].to_numpy(), found["grade"].to_numpy()


def _over(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, 1)
