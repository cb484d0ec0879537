"""When each check failed, and where it was never judged, from a table of readings."""

from datetime import datetime
from typing import NamedTuple

import polars as pl

from monitor.analysis.readings import ALL, CHECK_FAILING


class Episode(NamedTuple):
    """Readings in a row at which one check failed for one segment."""

    check: str
    dimension: str
    segment: str
    first: datetime | None  # the first failing reading's `at`
    last: datetime | None
    start: datetime | None  # where the first failing window began
    readings: int
    ended: bool
    reason: str  # the first reading's


def episodes(readings: pl.LazyFrame) -> list[Episode]:
    rows = readings.filter(pl.col("metric") == CHECK_FAILING).collect()
    # Pieces with no time can only be told apart by their order: each begins with the same check.
    series = ["class", "dimension", "segment"]
    turn = (
        pl.col("at").rank("dense") if not rows["at"].has_nulls() else pl.int_range(pl.len()).over(series) + 1
    )
    rows = rows.with_columns(turn=turn.cast(pl.Int64))
    failing = rows.filter(pl.col("value") == 1)
    runs = failing.with_columns(run=pl.col("turn") - pl.int_range(pl.len()).over(series))
    found = runs.group_by(*series, "run", maintain_order=True).agg(
        first=pl.col("at").first(),
        last=pl.col("at").last(),
        start=pl.col("start").first(),
        readings=pl.len(),
        ended=pl.col("turn").last() < pl.lit(rows["turn"].max()),
        reason=pl.col("reason").first(),
    )
    return [Episode(*row) for row in found.drop("run").iter_rows()]


def unjudged(readings: pl.LazyFrame) -> list[tuple[str, str, str, str]]:
    """Each check, dimension and segment that never had a verdict, with the last reason."""
    rows = readings.filter(pl.col("metric") == CHECK_FAILING)
    series = rows.group_by("class", "dimension", "segment", maintain_order=True)
    found = series.agg(pl.col("reason").last(), verdicts=pl.col("value").count())
    # While a check's dimension has no segments, the whole population stands in.
    stands_in = (pl.col("dimension") == ALL) & (pl.len().over("class") > 1)
    return found.filter(~stands_in, verdicts=0).drop("verdicts").collect().rows()
