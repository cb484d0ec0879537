"""Named numbers or booleans on an event, such as a judge's score, a latency or a cost. There is no truth."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from monitor.base import values
from monitor.base.settings import listed
from monitor.base.values import Rule
from monitor.tally import Bools, Floats, Groups, Ints, Terms, at, histogram, means, weights
from monitor.tasks import stats
from monitor.tasks.metric import Metric, Values
from monitor.tasks.pairing import Means
from monitor.tasks.stats import Bounds
from monitor.tasks.task import Distribution, Task

MAX_SIGNALS = 50

_PERCENTILES = {95: "95th percentile", 50: "Median"}
# The columns, series and metrics that every model has.
TAKEN = (
    *("id", "ts", "label", "label_id", "label_ts", "version", "weight", "user", "feature"),
    *("row", "sign", "repeat", "known", "matched", "when", "era", "bucket", "disputed"),
    *("predictions", "labelled", "defaulted", "delay", "users", "received"),
)


def _number(raw: pl.Series) -> pl.Series:
    numbers = values.number(raw)
    return numbers.fill_null(values.truth(raw).cast(pl.Float64)) if numbers.has_nulls() else numbers


class Signals(Task):
    name: ClassVar = "signals"
    # Their names shape the state as `outputs`, and which way is better does not.
    free: ClassVar = frozenset({"signals"})
    is_own_label: ClassVar = True
    needs_labels: ClassVar = False

    signals: dict[str, Literal["higher", "lower"] | None] = Field({"score": "higher"}, max_length=MAX_SIGNALS)

    @field_validator("signals", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        ways = given if isinstance(given, dict) else dict.fromkeys(map(str, listed(given)))
        for name in ways:
            if not re.fullmatch(r"[A-Za-z]\w{0,99}", str(name), re.ASCII) or name in TAKEN:
                why = "is taken" if name in TAKEN else "cannot name a gauge, which has letters, digits and _"
                raise ValueError(f"{name!r} {why}. Choose another name, and give its column under `fields`")
        if not any(ways.values()):
            raise ValueError(
                "say which way is better for at least one, as in {judge: higher, cost: lower, tokens: null}"
            )
        return ways

    @property
    def outputs(self) -> Mapping[str, Rule]:
        return dict.fromkeys(sorted(self.signals), _SIGNAL)

    @property
    def label(self) -> Rule:
        return _SIGNAL

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        ways = self.signals.items()
        return (
            *(
                Metric(f"{name}_mean", f"Mean of {name}.", "target", way, among=f"with {name}")
                for name, way in ways
            ),
            *(
                Metric(
                    f"{name}_p{percent}",
                    f"{what} of {name}.",
                    "target",
                    way,
                    False,
                    among=f"made with {name}",
                )
                for percent, what in _PERCENTILES.items()
                for name, way in ways
            ),
            *(Metric(f"{name}_sum", f"Sum of {name}.", "count", interval=False) for name in self.signals),
        )

    @property
    def headlines(self) -> tuple[str, ...]:
        return (next(f"{name}_mean" for name, way in self.signals.items() if way),)

    @property
    def featured(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.headlines, *self.means]))

    @property
    def means(self) -> tuple[str, ...]:
        return tuple(f"{name}_mean" for name in self.signals)

    @property
    def sliced(self) -> tuple[str, ...]:
        series = (each for name in self.signals for each in (f"with {name}", f"sum of {name}"))
        return tuple(each + power for each in series for power in ("", "^2"))

    @property
    def ranked(self) -> tuple[str, ...]:
        return tuple(self.signals)

    @property
    def distributions(self) -> tuple[Distribution, ...]:
        names = (each.removesuffix("_mean") for each in self.featured)
        return tuple(
            Distribution(name, f"values of {name}", labels=False, numeric=True, among=f"made with {name}")
            for name in names
        )

    @property
    def output(self) -> None:
        """The signals are known at once, so nothing has to stand in for them."""

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        terms: dict[str, Terms] = {}
        for name, own, found, weight in self._given(rows):
            terms |= at(own, {name: histogram(found, self.score_bits, weight=weight)})
            terms |= at(own, means(f"made with {name}", weight))
        return terms

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        terms: dict[str, Terms] = {}
        for name, own, found, weight in self._given(rows):
            terms |= at(own, means(f"with {name}", weight, **{f"sum of {name}": found}))
        return terms

    def row_means(self, rows: pl.DataFrame) -> Means:
        return {f"{name}_mean": rows[name].to_numpy() for name in self.signals}

    def output_metrics(self, tally: Groups) -> Values:
        found = {}
        for name in self.signals:
            rows, weighted = (
                stats.size(tally, among := f"made with {name}"),
                bool(tally.has(f"{among}^2").any()),
            )
            for percent in _PERCENTILES:
                quantile = stats.quantile(tally.histogram(name), percent / 100, rows, weighted)
                found[f"{name}_p{percent}"] = quantile.unless(~tally.has(name), f"no values of {name}")
        return found

    def label_metrics(self, tally: Groups) -> Values:
        found = {}
        for name in self.signals:
            weight, rows = tally.amount(f"with {name}"), stats.size(tally, f"with {name}")
            total, squares = tally.amount(f"sum of {name}"), tally.amount(f"sum of {name}^2")
            mean, is_share = total / weight, (total == squares) & (total <= weight)
            given = mean, squares / weight - mean * mean, rows, is_share
            found[f"{name}_mean"] = stats.finite(mean, _bounds, *given).unless(
                weight <= 0, f"no values of {name}"
            )
            found[f"{name}_sum"] = stats.finite(total)
        return found

    def warnings(self, tally: Groups, values: Values) -> list[str]:
        lacking = [
            name for name in self.signals if not tally.has(name)[0] and tally.amount("predictions")[0] >= 100
        ]
        return [
            f"No event has a value for the signal {name!r}: is it misspelt, or nested?" for name in lacking
        ]

    def _given(self, rows: pl.DataFrame) -> Iterator[tuple[str, Ints, Floats, Floats | None]]:
        """Each signal with the rows that have it, their values and their weights."""
        for name in self.signals:
            found = rows[name].to_numpy()
            own = np.flatnonzero(~np.isnan(found))
            yield name, own, found[own], weights(rows, own)


def _bounds(z: Floats, mean: Floats, variance: Floats, rows: Floats, is_share: Bools) -> Bounds:
    """A rare yes shows too little spread for Student's interval."""
    of_mean = stats.student(z, mean, variance, rows, -np.inf, np.inf)
    lower, upper = np.where(is_share, stats.wilson(z, mean, rows), of_mean)
    return lower, upper


_SIGNAL = Rule(_number, values.expects("a finite number, or true or false"), numeric=True)
