"""A regression that also gives quantiles, or has a naive forecast beside it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from monitor.base import values
from monitor.base.settings import SettingError
from monitor.base.values import Rule
from monitor.tally import Floats, Groups, Ints, Terms, Words, at, means, total, weighed, weights
from monitor.tasks import stats
from monitor.tasks.confusion import NO_LABELS
from monitor.tasks.metric import Metric, Values
from monitor.tasks.pairing import Means, Ratio
from monitor.tasks.regression import Regression

OF_QUANTILES = (
    Metric("pinball_loss", "Pinball loss, as a mean over the quantiles' levels.", "target", "lower"),
    Metric("quantile_coverage", "Share of the labels at or under the quantile of one level.", classes=1),
)
OF_INTERVAL = (
    Metric("interval_coverage", "Share of the labels from the lowest quantile to the highest."),
    Metric("interval_width", "Mean of the highest quantile minus the lowest.", "target"),
)
RELATIVE_MAE = Metric("relative_mae", "The mae over that of the naive forecast.", "number", "lower")
MAX_LEVELS = 100

_NO_QUANTILES = "no labelled prediction has quantiles"
_RANGED = {"pinball_loss": "pinball", "interval_coverage": "inside", "interval_width": "width"}  # by series


class Forecast(Regression):
    """It is not named in `task`: a regression's `fields` make it one."""

    levels: tuple[float, ...] = ()  # rising
    naive: bool = False

    @property
    def outputs(self) -> Mapping[str, Rule]:
        more = {"quantiles": _quantiles(self.levels)} if self.levels else {}
        return {**super().outputs, **more, **({"naive": values.NUMBER} if self.naive else {})}

    @property
    def extras(self) -> frozenset[str]:
        return frozenset({"naive"})

    @property
    def metrics(self) -> tuple[Metric, ...]:
        own = OF_QUANTILES * bool(self.levels) + OF_INTERVAL * self._has_interval
        return *own, *super().metrics, *[RELATIVE_MAE] * self.naive

    @property
    def headlines(self) -> tuple[str, ...]:
        return ("pinball_loss", "mae") if self.levels else ("mae",)

    @property
    def featured(self) -> tuple[str, ...]:
        more = ["interval_coverage"] * self._has_interval + ["relative_mae"] * self.naive
        return tuple(dict.fromkeys([*self.headlines, *more, "bias", "rmse"]))[:5]

    @property
    def sliced(self) -> tuple[str, ...]:
        return *super().sliced, "ranged", "ranged^2", "pinball", "pinball^2"

    @property
    def means(self) -> tuple[str, ...]:
        return *super().means, *(
            each.name for each in self.metrics if each.name in (*_RANGED, "relative_mae")
        )

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        own, points = self._points(rows)
        return at(own, super().tally_outputs(points))

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        own, points = self._points(rows)
        terms, found = at(own, super().tally_labelled(points)), self.row_means(rows)
        if self.levels:
            own = np.flatnonzero(rows["quantiles"].is_not_null().to_numpy())
            named = {
                series: np.asarray(found[name])[own] for name, series in _RANGED.items() if name in found
            }
            terms |= at(own, means("ranged", weights(rows, own), **named) | self._coverage(rows[own]))
        if isinstance(ratio := found.get("relative_mae"), Ratio):
            own = np.flatnonzero(~np.isnan(ratio.top))
            top, bottom, weight = ratio.top[own], ratio.bottom[own], weights(rows, own)
            both = {"own*naive": total(top * bottom, weight=weight)}
            terms |= at(own, means("beside naive", weight, own=top, naive=bottom) | both)
        return terms

    def row_means(self, rows: pl.DataFrame) -> Means:
        point, label = self._point(rows), rows["label"].to_numpy()
        found = dict(super().row_means(rows.with_columns(prediction=point)))
        if self.levels:
            quantiles, levels = _table(rows), np.array(self.levels)[:, None]
            over = label - quantiles
            losses = np.maximum(levels * over, (levels - 1) * over)
            # Level by level, since NumPy's own order of adding depends on the number of rows.
            found["pinball_loss"] = sum(losses, np.zeros(len(rows))) / len(levels)
        if self._has_interval:
            width = quantiles[-1] - quantiles[0]
            inside = (quantiles[0] <= label) & (label <= quantiles[-1])
            found |= {"interval_coverage": np.where(np.isnan(width), np.nan, inside), "interval_width": width}
        if self.naive:
            miss, naive = np.abs(point.to_numpy() - label), np.abs(rows["naive"].to_numpy() - label)
            found["relative_mae"] = Ratio(np.where(np.isnan(naive), np.nan, miss), naive)
        return found

    def label_metrics(self, tally: Groups) -> Values:
        labelled = tally.has("ranged")
        found = {
            name: each.unless(
                labelled & ~tally.has("rows") & np.isnan(each.value),
                "there is no `prediction`, and no median",
            )
            for name, each in super().label_metrics(tally).items()
        }
        if self.levels:
            every = tally.table("levels")
            under, squares = tally.table("under").at(keys := every.keys[:2])
            given = under, every.amount - under, squares, every.squares - squares
            found["quantile_coverage"] = stats.proportion(*given, _NO_QUANTILES).by(keys)
            found["pinball_loss"] = stats.mean(tally, "pinball", "ranged", _NO_QUANTILES)
        if self._has_interval:
            found["interval_coverage"] = stats.mean(tally, "inside", "ranged", _NO_QUANTILES, high=1)
            found["interval_width"] = stats.mean(tally, "width", "ranged", _NO_QUANTILES, low=-np.inf)
        if self.naive:
            ratio = stats.ratio(
                tally, "own", "naive", "own*naive", "beside naive", "the naive forecast has no error"
            )
            found["relative_mae"] = ratio.unless(
                ~tally.has("beside naive"), "no labelled prediction has a naive forecast"
            )
        empty = ~(labelled | tally.has("rows"))
        return {
            name: each.unless(empty & np.isnan(each.value), NO_LABELS) if each.keys is None else each
            for name, each in found.items()
        }

    def warnings(self, tally: Groups, values: Values) -> list[str]:
        if tally.amount("width")[0] < 0:
            return ["The lowest quantile is usually above the highest. Are `fields.quantiles` swapped?"]
        return []

    @property
    def _has_interval(self) -> bool:
        return len(self.levels) > 1

    def _point(self, rows: pl.DataFrame) -> pl.Series:
        """The prediction, or else the median."""
        if 0.5 not in self.levels:
            return rows["prediction"]
        return rows["prediction"].fill_null(rows["quantiles"].struct.field("0.5"))

    def _points(self, rows: pl.DataFrame) -> tuple[Ints, pl.DataFrame]:
        own = np.flatnonzero((point := self._point(rows)).is_not_null().to_numpy())
        return own, rows.with_columns(prediction=point)[own]

    def _coverage(self, rows: pl.DataFrame) -> dict[str, Terms]:
        is_under, terms = rows["label"].to_numpy() <= _table(rows), dict[str, Terms]()
        for name, counted in {"levels": np.ones_like(is_under), "under": is_under}.items():
            level, row = counted.nonzero()
            terms |= at(
                row, weighed(name, Words(list(map(repr, self.levels)), level), weight=weights(rows, row))
            )
        return terms


def with_fields(task: Regression, fields: Any) -> Regression:
    """A column called `naive` or `quantiles` is read only if `fields` names it."""
    named = (
        {name: each for name, each in fields.items() if each is not None}
        if isinstance(fields, Mapping)
        else {}
    )
    if not named.keys() & {"quantiles", "naive"}:
        return task
    return Forecast(
        score_bits=task.score_bits, levels=_levels(named.get("quantiles", {})), naive="naive" in named
    )


def _levels(columns: Any) -> tuple[float, ...]:
    try:
        levels = sorted(map(values.one_number, columns.keys()))
    except (ValueError, AttributeError):
        levels = [0]
    if not all(0 < each < 1 for each in levels) or len(set(levels)) < len(levels) or len(levels) > MAX_LEVELS:
        problem = f"name columns by up to {MAX_LEVELS} levels between 0 and 1, as in {{0.1: p10, 0.9: p90}}"
        raise SettingError("fields", "quantiles", problem=problem)
    return tuple(levels)


def _quantiles(levels: tuple[float, ...]) -> Rule:
    """For the struct that `fields` makes of a column for each level."""

    def parse(raw: pl.Series) -> pl.Series:
        given = (
            {values.one_number(each.name): each for each in raw.struct.unnest()}
            if raw.dtype == pl.Struct
            else {}
        )
        absent = pl.Series(dtype=pl.Float64).clear(len(raw))
        found = pl.DataFrame({repr(each): values.number(given.get(each, absent)) for each in levels})
        return values.only(
            found.to_struct(), found.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        )

    return Rule(parse, values.expects("a finite number for each level"), numeric=True)


def _table(rows: pl.DataFrame) -> Floats:
    """A row for each level."""
    return np.stack([each.to_numpy() for each in rows["quantiles"].struct.unnest()])
