"""Whether comparisons of two versions can be trusted, and what a shadow costs.

python -m benchmarks.comparison [coverage | bootstrap | gate | alarms | cost | points]
"""

import json
import logging
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit
from sklearn.metrics import f1_score, roc_auc_score

import monitor
from benchmarks import alerts
from monitor.base.settings import SECOND
from monitor.config import model_config
from monitor.model import Model
from monitor.sources.decoders import decode_json
from monitor.sources.events import read_events
from monitor.stores.rocks import Database
from tests.analysis import versions
from tests.analysis.versions import DAY

HEADLINES = {
    "binary": "roc_auc",
    "multiclass": "f1_macro",
    "regression": "mae",
    "ranking": "ndcg_at_10",
    "transcription": "wer",
}
DEALS = {"paired": versions.shadowed, "unpaired": versions.canary}


def coverage(trials: int = 2000) -> None:
    """The headline's difference, and the range over all differences and ratios of the same kind."""
    for task, rows, (kind, deal) in product(HEADLINES, (300, 1000), DEALS.items()):
        rng = np.random.default_rng(rows)
        found = versions.coverage(
            task, getattr(versions, task)(rng, 20_000), deal, rng, rows, trials, score_bits=10
        )
        own = {metric: share for (metric, how), share in found.items() if how == kind}
        odd = {metric: round(share, 3) for metric, share in own.items() if not 0.93 <= share <= 0.97}
        headline, shares = own[f"{HEADLINES[task]}_difference"], own.values()
        print(
            f"{task}, {rows} ids, {kind}: {headline:.1%}; {min(shares):.1%} to {max(shares):.1%} {odd}",
            flush=True,
        )


def bootstrap(samples: int = 2000) -> None:
    """The width of our interval, over that of a paired bootstrap with scikit-learn's metrics."""
    oracles = {
        ("binary", "roc_auc"): roc_auc_score,
        ("binary", "f1"): lambda label, score: f1_score(label, score >= 0.5),
        ("regression", "mae"): lambda label, prediction: np.abs(label - prediction).mean(),
    }
    for ((task, metric), oracle), noise in product(oracles.items(), (0.05, 0.2, 1)):
        rows = getattr(versions, task)(rng := np.random.default_rng(0), 3000, noise)
        label, old, new = (rows[name].to_numpy() for name in ("label", "v1", "v2"))
        draws = rng.integers(len(rows), size=(samples, len(rows)))
        low, high = np.quantile(
            [oracle(label[at], new[at]) - oracle(label[at], old[at]) for at in draws], [0.025, 0.975]
        )
        ratios = {}
        for bits in (10, 52):
            found = versions.readings(task, versions.shadowed(task, rows), score_bits=bits)
            lower, upper = found.filter(metric=f"{metric}_difference").select("lower", "upper").row(0)
            ratios[bits] = round((upper - lower) / float(high - low), 2)
        print(f"{metric}, noise {noise}: by score_bits, {ratios}", flush=True)


def gate(trials: int = 400) -> None:
    """How often a candidate passes that is worse by just the margin."""
    cases = [*HEADLINES.items(), ("binary", "accuracy"), ("binary", "recall")]
    for (task, metric), rows, (kind, deal) in product(cases, (60, 1000), DEALS.items()):
        population = getattr(versions, task)(rng := np.random.default_rng(rows), 20_000)
        whole = versions.readings(task, versions.shadowed(task, population))
        margin = abs(whole.filter(metric=f"{metric}_difference")["value"].item())
        passes = sum(
            monitor.compare(
                deal(task, versions.drawn(population, rng, rows, 1)),
                task=task,
                baseline="v1",
                metric=metric,
                margin=margin,
            ).passed
            for _ in range(trials)
        )
        print(f"{task}, {metric}, {rows} ids, {kind}: {passes / trials:.1%}", flush=True)


def alarms(seeds: int = 3) -> None:
    """In 90 days of two equal versions, with no margin at all, judged every hour."""
    check = {"name": "equal", "metric": "roc_auc", "max_drop": 0, "against": "baseline"}
    rule = (pl.col("class") == "equal") & (pl.col("value") == 1)
    for daily, (kind, deal) in product((300, 3000), DEALS.items()):
        found = []
        for seed in range(seeds):
            rows, rng = alerts.traffic(daily, 1, seed, 90), np.random.default_rng(seed)
            noisy = {
                name: pl.Series(expit(rng.normal(logit(rows["score"].to_numpy()), 0.3)))
                for name in ("v1", "v2")
            }
            rows = deal("binary", rows.select("ts", "label", "label_ts", **noisy))
            settings = {"baselines": {"version": "v1"}, "checks": [check], "default_checks": False}
            readings = alerts.replayed(rows, 3600, 90 * DAY, **settings, score_bits=10)
            found.append(alerts.episodes(alerts.failing(readings, rule)))
        print(f"{daily:,} a day, {kind}: {found}", flush=True)


def cost(ids: int = 60_000, at_once: int = 2000) -> None:
    """CPU for an id with a paired shadow, over that with one version and no baseline: decoding to commit."""
    for task, segments in product(HEADLINES, ([], ["country"])):
        rows = getattr(versions, task)(rng := np.random.default_rng(0), ids)
        rows = rows.with_columns(ts=pl.int_range(pl.len()) / 20, country=rng.integers(10, size=ids))
        both, spent = versions.shadowed(task, rows), []
        labels = both.filter(version="v1").select("id", "ts", "label")
        for made, baselines in ((both.filter(version="v1"), {}), (both, {"version": "v1"})):
            batches = [
                [
                    json.dumps(each).encode()
                    for each in events.filter(pl.col("id") // at_once == number).to_dicts()
                ]
                for number in range(ids // at_once)
                for events in (made.drop("label"), labels)
            ]
            given = {"task": task, "predictions": "events", "label_wait": "1d", "segments": segments}
            spent.append(min(_taken(batches, given | {"baselines": baselines}) for _ in range(3)))
        print(
            f"{task}, segments {segments}: {spent[1] / spent[0]:.2f} times {spent[0] / ids * 1e6:.0f} µs",
            flush=True,
        )


def _taken(batches: list[list[bytes]], given: dict) -> float:
    settings = model_config(given)
    with tempfile.TemporaryDirectory() as folder, Database(Path(folder)) as database:
        model, started = Model("model", settings, database.store(b"m")), time.process_time()
        for lines in batches:
            records = decode_json(lines, str)
            model.take(read_events(records, settings, settings.roles("events")), records, DAY * SECOND)
            model.advance(model.newest)
            model.save()
            database.commit()
        return time.process_time() - started


def points(trials: int = 2000) -> None:
    """How often the interval of an operating point's recall holds the truth."""
    settings = {"operating_points": {"precision": [0.6, 0.8], "fpr": [0.01, 0.1], "top": [0.05, 0.2]}}
    population = versions.binary(rng := np.random.default_rng(0), 400_000).rename({"v1": "score"})
    own = pl.col("metric").str.starts_with("recall_at")
    truth = (
        monitor.evaluate(population, task="binary", settings=settings)
        .filter(own)
        .select("metric", truth="value")
    )
    for rows in (500, 3000):
        found = monitor.evaluate(
            versions.drawn(population, rng, rows, trials), task="binary", settings=settings, split="1d"
        )
        held = pl.col("truth").is_between(pl.col("lower"), pl.col("upper")).mean().round(3)
        print(
            rows,
            dict(
                found.filter(view="settled")
                .join(truth, "metric")
                .group_by("metric")
                .agg(held)
                .sort("metric")
                .rows()
            ),
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {each.__name__: each for each in (coverage, bootstrap, gate, alarms, cost, points)}
    for part in sys.argv[1:2] or parts:
        parts[part](*map(int, sys.argv[2:]))
