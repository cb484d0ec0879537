"""How often the default checks raise a false alarm, how soon they catch a fall, and whether they flap.

python benchmarks/alerts.py [false | soon | flapping | features] [SEEDS [PREDICTIONS_A_DAY ...]]
"""

import sys
from itertools import product

import numpy as np
import polars as pl
from scipy.special import expit, ndtri

import monitor

HOUR, DAY = 3600, 86_400
AUC, FALL, POSITIVES = 0.84, 0.17, 0.1
VOLUMES = (300, 3000, 100_000)
CYCLES = {"steady": 0, "daily cycle": 1}
# One view, and coarse scores, make a step several times as quick.
SETTINGS = {"label_wait": "6h", "windows": "1d", "views": "arrived", "score_bits": 6}

_CHECK, _VALUE = pl.col("metric") == "check_failing", pl.col("value")
RULES = {
    "quality_drop": _CHECK & (_VALUE == 1) & (pl.col("class") == "quality_drop"),
    "prediction_drift": _CHECK & (_VALUE == 1) & (pl.col("class") == "prediction_drift"),
    "AUC below 0.82": (pl.col("view") == "arrived") & (pl.col("metric") == "roc_auc") & (_VALUE < AUC - 0.02),
    "PSI above 0.1": (pl.col("metric") == "score_psi") & (_VALUE > 0.1),
}


def traffic(
    daily: int,
    cycle: int,
    seed: int,
    days: int,
    broken: float = np.inf,
    fall: float = FALL,
    positives: float = POSITIVES,
) -> pl.DataFrame:
    """Poisson arrivals, normal logits, and labels that take an hour on average.

    With a cycle, midnight has a ninth of noon's volume, an AUC of 0.75 against 0.87, and logits up by 0.6.
    """
    rng = np.random.default_rng([daily, cycle, seed])
    ts = np.sort(rng.uniform(0, days * DAY, rng.poisson(daily * days * (1 + 0.8 * cycle))))
    night = cycle * (1 + np.cos(2 * np.pi * ts / DAY)) / 2
    kept = rng.random(len(ts)) >= night * 8 / 9
    ts, night, rows = ts[kept], night[kept], int(kept.sum())
    label = rng.random(rows) < positives
    gap = np.sqrt(2) * ndtri(AUC + 0.03 * cycle - 0.12 * night - fall * (ts >= broken))
    score = expit(rng.normal(gap * (label - positives) + 0.6 * night) - 2)
    label_ts = ts + rng.exponential(HOUR, rows)
    return pl.DataFrame(
        {"id": np.arange(rows), "ts": ts, "score": score, "label": label, "label_ts": label_ts}
    )


def replayed(rows: pl.DataFrame, start: int, end: int, step: str = "1h", **settings: object) -> pl.DataFrame:
    return monitor.replay(rows, task="binary", settings=SETTINGS | settings, step=step, start=start, end=end)


def failing(readings: pl.DataFrame, rule: pl.Expr) -> np.ndarray:
    """The steps at which it fails, in hours."""
    return np.unique(readings.filter(rule)["at"].dt.epoch("s").to_numpy()) // HOUR


def episodes(hours: np.ndarray) -> int:
    return int((np.diff(hours, prepend=-2) > 1).sum())


def false(seeds: int = 3, *volumes: int) -> None:
    """Alarms in each run of 90 days."""
    for daily, (name, cycle) in product(volumes or VOLUMES, CYCLES.items()):
        runs = [replayed(traffic(daily, cycle, seed, 90), HOUR, 90 * DAY) for seed in range(seeds)]
        found = {title: [episodes(failing(each, rule)) for each in runs] for title, rule in RULES.items()}
        print(f"{daily:,} a day, {name}: {found}", flush=True)


def soon(seeds: int = 24, *volumes: int) -> None:
    """Each seed breaks the model at another hour of the tenth day."""
    for daily, (name, cycle) in product(volumes or VOLUMES, CYCLES.items()):
        delays, errors = [], []
        for seed in range(seeds):
            broken, hours = (
                9 * DAY + seed * 7 % 24 * HOUR,
                48 if daily < 1000 else 16 if daily < 10_000 else 4,
            )
            readings = replayed(traffic(daily, cycle, seed, 12, broken), broken + HOUR, broken + hours * HOUR)
            delays.append(min(failing(readings, RULES["quality_drop"]), default=np.inf) - broken // HOUR)
            told = readings.filter(RULES["quality_drop"])["reason"].str.extract("about (.{16})")
            errors += [abs(told.str.to_datetime().dt.epoch("s")[-1] - broken) / HOUR] if len(told) else []
        caught = f"a median of {np.median(delays):g} hours, at most {max(delays):g}"
        print(
            f"{daily:,} a day, {name}: {caught}; dated to within a median of {np.median(errors):g}",
            flush=True,
        )


def flapping(seeds: int = 10, *volumes: int) -> None:
    """Episodes in a week of scores that say nothing. Three predictions in ten are positive."""
    references = {"trailing": None, "fixed": {"from": 0, "to": 9 * DAY}}
    for daily, (name, reference) in product(volumes or (40,), references.items()):
        found = []
        for seed in range(seeds):
            rows = traffic(daily, 0, seed, 16, 9 * DAY, fall=AUC - 0.5, positives=0.3)
            hours = failing(replayed(rows, 9 * DAY, 16 * DAY, reference=reference), RULES["quality_drop"])
            found.append((episodes(hours), len(hours)))
        print(f"{daily:,} a day, {name} reference: episodes, and hours of failing: {found}", flush=True)


def features(seeds: int = 1, *volumes: int) -> None:
    """Alarms in 30 days, with 20 inputs: normal, skewed over powers of ten, and with many rare categories."""
    rule = _CHECK & (_VALUE == 1) & (pl.col("class") == "feature_drift")
    for daily, seed in product(volumes or (100, 3000), range(seeds)):
        rows, rng = traffic(daily, 1, seed, 30), np.random.default_rng(seed)
        night = (1 + np.cos(2 * np.pi * rows["ts"].to_numpy() / DAY)) / 2
        kinds = (
            lambda night=night, rng=rng: rng.normal(5 + night),
            lambda night=night, rng=rng: rng.lognormal(night, 3),
            lambda night=night, rng=rng: np.char.add("c", rng.zipf(1.5 + night / 2).clip(max=40).astype(str)),
        )
        inputs = {f"x{place}": kinds[place % 3]() for place in range(20)}
        readings = replayed(
            rows.with_columns(**inputs), HOUR, 30 * DAY, views="recent", features=list(inputs)
        )
        print(f"{daily:,} a day: {episodes(failing(readings, rule))} alarms of feature_drift", flush=True)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (false, soon, flapping, features)}
    for part in sys.argv[1:2] or parts:
        parts[part](*map(int, sys.argv[2:]))
