"""Two versions of a model: `task(rng, size, noise)` gives the `label`, and the outputs `v1` and `v2`."""

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import monitor

DAY = 86_400
OUTPUTS = {"binary": "score", "multiclass": "scores", "multilabel": "scores"}
WORDS = np.array(["a", "go", "left", "right", "turn", "then", "stop", "at", "the", "lights"])


def binary(rng, size, noise=0.5, positives=0.2):
    label = rng.random(size) < positives
    logit = rng.normal(1.8 * label) - 1.4
    return pl.DataFrame({"label": label, "v1": expit(logit), "v2": expit(rng.normal(logit, noise))})


def multiclass(rng, size, noise=0.5):
    label = rng.choice(4, size, p=[0.4, 0.3, 0.2, 0.1])
    logit = rng.normal(2.0 * np.eye(4)[label])
    scores = {"v1": softmax(logit, axis=1), "v2": softmax(rng.normal(logit, noise), axis=1)}
    return pl.DataFrame({"label": np.array(list("abcd"))[label]} | _by_class(scores))


def multilabel(rng, size, noise=0.5):
    present = rng.random((size, 4)) < 0.3
    logit = rng.normal(3.0 * present - 1.5)
    label = [[name for name, has in zip("abcd", row, strict=True) if has] for row in present.tolist()]
    return pl.DataFrame(
        {"label": label} | _by_class({"v1": expit(logit), "v2": expit(rng.normal(logit, noise))})
    )


def regression(rng, size, noise=0.5):
    label = rng.gamma(8, 5, size)
    first = label + 2 + 5 * rng.standard_t(10, size)
    return pl.DataFrame({"label": label, "v1": first, "v2": rng.normal(first, 5 * noise)})


def ranking(rng, size, noise=0.5):
    relevant = rng.random((size, 20)) < 0.15
    worth = rng.normal(1.5 * relevant)
    ranked = {
        name: np.argsort(-each)[:, :12] + 10
        for name, each in {"v1": worth, "v2": rng.normal(worth, noise)}.items()
    }
    label = pl.Series([(np.flatnonzero(row) + 10).tolist() for row in relevant], dtype=pl.List(pl.Int64))
    return pl.DataFrame({"label": label} | {name: each.tolist() for name, each in ranked.items()})


def transcription(rng, size, noise=0.5):
    lengths = rng.poisson(8, size) + 1
    said, other = rng.choice(WORDS, (2, lengths.sum()))
    hard = rng.normal(size=len(said)) + np.repeat(rng.normal(size=size), lengths)
    heard = {"v1": hard > 1.5, "v2": rng.normal(hard, noise) > 1.5}
    words = {"label": said} | {name: np.where(wrong, other, said) for name, wrong in heard.items()}
    return pl.DataFrame(
        {name: list(map(" ".join, np.split(each, lengths.cumsum()[:-1]))) for name, each in words.items()}
    )


def _by_class(scores):
    return {name: pl.DataFrame(each, list("abcd")).to_struct() for name, each in scores.items()}


def shadowed(task, rows):
    """A row for each id and version."""
    rows, output = rows.with_row_index("id"), OUTPUTS.get(task, "prediction")
    own = pl.exclude("v1", "v2")
    return pl.concat(
        rows.select(own, pl.col(name).alias(output), version=pl.lit(name)) for name in ("v1", "v2")
    )


def canary(task, rows, share=0.5):
    """v2 answers that share of the ids, and v1 the rest."""
    is_new = pl.col("id") * share % 1 < share - 1e-9
    return shadowed(task, rows).filter(is_new == (pl.col("version") == "v2"))


def readings(task, rows, split=None, **settings):
    """v2's."""
    settings = {"baselines": {"version": "v1"}, **settings}
    return monitor.evaluate(rows, task=task, split=split, settings=settings).filter(
        view="settled", segment="v2"
    )


def drawn(population, rng, rows, trials):
    """Each trial is a day."""
    return population[rng.integers(len(population), size=rows * trials)].with_columns(
        ts=pl.int_range(pl.len()) // rows * DAY
    )


def coverage(task, population, deal, rng, rows, trials, **settings):
    """How often the interval of each difference and ratio holds the population's."""
    compared = pl.col("metric").str.contains("_(difference|relative)$"), pl.col("class").is_null()
    truth = (
        readings(task, shadowed(task, population), **settings)
        .filter(*compared)
        .select("metric", truth="value")
    )
    found = readings(task, deal(task, drawn(population, rng, rows, trials)), "1d", **settings).filter(
        *compared
    )
    held = pl.col("truth").is_between(pl.col("lower"), pl.col("upper")).mean()
    by_metric = (
        found.join(truth, "metric").drop_nulls(["lower", "truth"]).group_by("metric", "reason").agg(held)
    )
    return {(metric, kind): share for metric, kind, share in by_metric.sort("metric").rows()}
