"""How often the default checks raise a false alarm, and how soon they catch a fall, beside plain thresholds.

python benchmarks/alerts.py [SEEDS [PREDICTIONS_A_DAY ...]]
"""

import sys
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit, ndtri

import monitor

HOUR, DAY = 3600, 86_400
STEADY_DAYS, BROKEN_DAYS = 90, 3
AUC, BROKEN_AUC, POSITIVES = 0.84, 0.67, 0.1
BREAK = STEADY_DAYS * DAY
SETTINGS = {"label_wait": "6h", "windows": ["1d"], "views": ["recent", "arrived"]}


def traffic(daily: int, seed: int) -> pl.DataFrame:
    """Poisson arrivals, normal logits, and labels that take an hour on average."""
    rng = np.random.default_rng([daily, seed])
    days = STEADY_DAYS + BROKEN_DAYS
    rows = rng.poisson(daily * days)
    ts = np.sort(rng.uniform(0, days * DAY, rows))
    label = rng.random(rows) < POSITIVES
    gap = np.sqrt(2) * np.where(ts < BREAK, ndtri(AUC), ndtri(BROKEN_AUC))
    score = expit(rng.normal(gap * (label - POSITIVES)) - 2)
    label_ts = ts + rng.exponential(HOUR, rows)
    return pl.DataFrame(
        {"id": np.arange(rows), "ts": ts, "score": score, "label": label, "label_ts": label_ts}
    )


def alarms(readings: pl.DataFrame) -> dict[str, np.ndarray]:
    """For each rule, the steps at which it fails, in hours."""
    check, value = pl.col("metric") == "check_failing", pl.col("value")
    rules = {
        "default checks": check & (value == 1),
        "quality_drop": check & (value == 1) & (pl.col("class") == "quality_drop"),
        "AUC": (pl.col("view") == "arrived") & (pl.col("metric") == "roc_auc") & (value < AUC - 0.02),
        "PSI": (pl.col("view") == "recent") & (pl.col("metric") == "score_psi") & (value > 0.1),
    }
    return {
        name: np.unique(readings.filter(rule)["at"].dt.epoch("s").to_numpy()) // HOUR
        for name, rule in rules.items()
    }


def false_alarms(hours: np.ndarray) -> int:
    return int((np.diff(hours[hours <= BREAK // HOUR], prepend=-2) > 1).sum())


def delay(hours: np.ndarray) -> float:
    return min(hours[hours > BREAK // HOUR], default=np.inf) - BREAK // HOUR


def replayed(daily: int, seed: int) -> pl.DataFrame:
    """Hourly readings. At the highest volume, where values hardly move, steady days are read less often."""
    rows, end = traffic(daily, seed), BREAK + BROKEN_DAYS * DAY
    replay = partial(monitor.replay, task="binary", settings=SETTINGS)
    if daily < 100_000:
        return replay(rows, end=end)
    in_reach = rows.filter(pl.col("ts") > BREAK - 10 * DAY)
    return pl.concat([replay(rows, step="6h", end=BREAK), replay(in_reach, start=BREAK + HOUR, end=end)])


def main(seeds: int = 20, *volumes: int) -> None:
    print("| Predictions a day | Rule | False alarms in 90 days | Hours to catch the fall: median, slowest |")
    print("|---|---|---|---|")
    for daily in volumes or (300, 3000, 100_000):
        runs = [alarms(replayed(daily, seed)) for seed in range(seeds)]
        for title, wrong, catching in (
            ("The default checks", "default checks", "quality_drop"),
            (f"AUC below {AUC - 0.02:.2f}", "AUC", "AUC"),
            ("PSI above 0.1", "PSI", None),
        ):
            mean = np.mean([false_alarms(each[wrong]) for each in runs])
            delays = [delay(each[catching]) for each in runs] if catching else []
            caught = f"{np.median(delays):g}, {max(delays):g}" if delays else ""
            print(f"| {daily:,} | {title} | {mean:.2f} | {caught} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
