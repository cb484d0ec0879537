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
