"""The events of the speed benchmarks: a binary model with random ids, two dimensions and late labels."""

import numpy as np
import polars as pl
from scipy.special import expit

HOUR, DAY = 3600, 86_400
COUNTRIES = pl.Series(["US", "DE", "FR", "GB", "BR", "IN", "JP", "CA", "MX", "NL"])
DEVICES = pl.Series(["ios", "android", "web"])


def events(rows: int, start: float, end: float, seed: int = 0) -> pl.DataFrame:
    """Predictions in the order of their stamps, each with its label, which takes two hours on average."""
    rng = np.random.default_rng(seed)
    ts = np.sort(rng.uniform(start, end, rows))
    label = rng.random(rows) < 0.1
    return pl.DataFrame(
        {
            "id": pl.Series(rng.integers(10**18, 9 * 10**18, rows)).cast(pl.String),
            "ts": (ts * 1000).astype(np.int64),
            "score": expit(rng.normal(1.4 * label) - 2),
            "country": COUNTRIES.gather(rng.integers(len(COUNTRIES), size=rows)),
            "device": DEVICES.gather(rng.integers(len(DEVICES), size=rows)),
            "label": label.astype(np.int8),
            "label_ts": ((ts + rng.exponential(2 * HOUR, rows)) * 1000).astype(np.int64),
        }
    )


def predictions(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop("label", "label_ts")


def labels(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select("id", "label", ts="label_ts").sort("ts")


def records(rows: pl.DataFrame) -> list[str]:
    return rows.to_struct().struct.json_encode().to_list()


def inputs(rows: int, count: int, seed: int = 0) -> pl.DataFrame:
    """A model's inputs. Of each five, two are measurements, one an amount, one a count and one a category."""
    rng = np.random.default_rng(seed)
    kinds = (
        lambda: pl.Series(rng.normal(0, 1, rows).round(4)),
        lambda: pl.Series(rng.normal(50, 10, rows).round(1)),
        lambda: pl.Series(rng.lognormal(4, 1, rows).round(2)).set(pl.Series(rng.random(rows) < 0.02), None),
        lambda: pl.Series(rng.poisson(3, rows)),
        lambda: COUNTRIES.gather(rng.integers(len(COUNTRIES), size=rows)),
    )
    return pl.DataFrame({f"x{number}": kinds[number % 5]() for number in range(count)})


def with_edges(of: pl.DataFrame) -> list[dict]:
    """The setting `features` as `init` would write it: kinds, and edges at the deciles."""
    return [
        {"field": each.name, "edges": sorted({each.quantile(tenth / 10) for tenth in range(1, 10)})}
        if each.dtype.is_numeric()
        else {"field": each.name, "kind": "category"}
        for each in of
    ]
