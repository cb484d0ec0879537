"""How often each 95% interval holds the truth, over windows drawn from a known population."""

from collections import defaultdict

import numpy as np
import polars as pl
from sklearn.metrics import silhouette_score

from monitor.tally import Words, gather
from monitor.tasks import TASKS
from tests.tasks import generated
from tests.tasks.support import estimates, parsed, weighing

ROWS = 400
POPULATION = 6000


def coverage(name, weighted, windows, seed=0):
    rng, task = np.random.default_rng(seed), TASKS[name]()
    columns = getattr(generated, name)(rng, POPULATION)
    population = parsed(task, **columns, **weighing(rng, POPULATION, weighted))
    truth = {key: each.value for key, each in estimates(task, population).items()}
    if name == "clustering":  # the population's own is from a sample
        truth["silhouette"] = silhouette_score(columns["features"], columns["prediction"])
    rows = population[rng.integers(0, POPULATION, windows * ROWS)].with_columns(
        id=pl.int_range(pl.len()).cast(pl.String)
    )
    window, everyone = np.arange(len(rows)) // ROWS, Words(["all"], np.zeros(len(rows), np.int64))
    held = defaultdict(list)
    for tally_rows, metrics in (
        (task.tally_labelled, task.label_metrics),
        (task.tally_samples, task.output_metrics),
    ):
        for tally in gather(tally_rows(rows), [window], [everyone]).split().values():
            for key, estimate in metrics(tally.pooled()).items():
                if bounds := estimate.bounds():
                    held[key].append(bounds[0] <= truth[key] <= bounds[1])
    return {key: float(np.mean(each)) for key, each in held.items()}
