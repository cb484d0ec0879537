"""How often each 95% interval holds the truth, over windows drawn from a known population."""

from collections import defaultdict

import numpy as np
import polars as pl
from sklearn.metrics import silhouette_score

from monitor.analysis.measure import measure
from monitor.engine.settings import EngineSettings
from monitor.tally import gather, merge
from monitor.tasks import TASKS
from tests.tasks import generated
from tests.tasks.support import by_key, estimates, everyone, parsed, terms, weighing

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
    tally = merge([gather(terms(task, rows), [np.arange(len(rows)) // ROWS], [everyone(rows)])])
    held = defaultdict(list)
    found = measure(tally, EngineSettings(task=task), task.metrics, spans=np.arange(windows))
    for window in found.rows.by_span(windows):
        for key, (_, bounds, _) in by_key(window).items():
            if bounds:
                held[key].append(bounds[0] <= truth[key] <= bounds[1])
    return {key: float(np.mean(each)) for key, each in held.items()}
