"""A *pair* is a prediction whose id the baseline version answered too.

It is the candidate's row, with its label, weight, time and segments, and the baseline's outputs beside it.
"""

import numpy as np
import polars as pl

from monitor.engine import segments
from monitor.engine.settings import EngineSettings
from monitor.tally import Bools, Ints, Terms, count

PREFIX = "baseline "  # of the columns that hold the baseline's prediction
SERIES = "paired with "
STAMP, DISPUTED = f"{PREFIX}ts", "disputed"
_VERSION = pl.col(segments.column(segments.VERSION))


def columns(settings: EngineSettings) -> dict[str, str]:
    """What a pair calls each column of the baseline's prediction. None, if the model has no pairs."""
    return {name: PREFIX + name for name in ("ts", *settings.task.outputs) if settings.paired_with}


def series(settings: EngineSettings) -> str:
    """How the names of the pairs' series begin. Those of another baseline, in a reference, are not read."""
    return f"{SERIES}{settings.paired_with}\0"


def is_baseline(settings: EngineSettings) -> pl.Expr:
    return _VERSION.eq(settings.paired_with)


def offered(predictions: pl.DataFrame, partner: Ints, settings: EngineSettings) -> pl.DataFrame:
    """Each prediction's `columns`, from the row of its partner, or of -1 for none."""
    own = predictions[list(columns(settings))].rename(columns(settings))
    return pl.concat([own, own.clear(1)])[partner]


def best(offered: pl.DataFrame, carried: pl.DataFrame, is_new: Bools) -> tuple[pl.DataFrame, Bools]:
    """The earlier of the partner at hand and the one that is carried, which may be forgotten; and whether
    that is news."""
    stays = (offered[STAMP].is_null() | (carried[STAMP] < offered[STAMP])).fill_null(False).to_numpy()
    chosen = pl.concat([offered, carried])[np.arange(len(stays)) + len(stays) * stays]
    return chosen, ~stays & (is_new | carried[STAMP].is_null().to_numpy())


def by_id(rows: pl.DataFrame, settings: EngineSettings) -> pl.DataFrame:
    """The pairs among rows that are not joined, and so each have a `label` of their own, or none.

    Where a version has an id more than once, the stamps must be equal too, and tell its rows apart.
    """
    rows = rows.drop_nulls("id").with_columns(when=pl.lit(0, pl.Int64))
    if (again := rows.select(pl.struct("id", _VERSION).is_duplicated()).to_series()).any():
        recurs = pl.col("id").is_in(rows["id"].filter(again).implode())
        rows = rows.with_columns(when=pl.when(recurs).then("ts").otherwise(0).fill_null(0))
        rows = rows.filter(pl.struct("id", "when", _VERSION).is_unique())
    own = {**columns(settings), "label": f"{PREFIX}label"}
    baseline = rows.filter(is_baseline(settings)).select("id", "when", *own).rename(own)
    pairs = rows.filter(~is_baseline(settings)).join(baseline, on=["id", "when"])
    return pairs.with_columns((pl.col("label") != pl.col(own["label"])).fill_null(False).alias(DISPUTED))


def of_predictions(settings: EngineSettings) -> dict[str, Terms]:
    return {f"{series(settings)}predictions": count()}


def of_labelled(pairs: pl.DataFrame, settings: EngineSettings) -> dict[str, Terms]:
    baseline = pairs.with_columns(pl.col(own).alias(name) for name, own in columns(settings).items())
    terms = {"labelled": count(), **settings.task.tally_paired(pairs, baseline)}
    if DISPUTED in pairs:
        terms[DISPUTED] = count()._replace(rows=np.flatnonzero(pairs[DISPUTED].to_numpy()))
    return {series(settings) + name: each for name, each in terms.items()}
