"""What a binary model would do at each threshold."""

import numpy as np
import polars as pl

from monitor.analysis.measure import Measures
from monitor.tasks.binary import Binary


@np.errstate(all="ignore")
def table(measures: Measures, task: Binary) -> pl.DataFrame:
    """A row for each segment of one span, and each score of its labelled rows, from the highest."""
    of, segments = task.curves(measures.tally), measures.segments
    tp, fp = of.hits, of.misses
    fn, tn = of.runs.spread(of.positives) - tp, of.runs.spread(of.negatives) - fp
    numbers = {
        "threshold": of.scores,
        "tp": tp,
        "fp": fp,
        "fn": np.maximum(fn, 0),
        "tn": np.maximum(tn, 0),
        "precision": tp / (tp + fp),
        "recall": tp / (tp + fn),
        "fpr": fp / (fp + tn),
        "share": (tp + fp) / (tp + fp + fn + tn),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "cost": task.cost_curve(measures.tally, of)[0] if task.costs else tp * np.nan,
    }
    names = pl.DataFrame(
        list(map(segments.name, range(len(segments)))), ["dimension", "segment"], orient="row"
    )
    order = segments.order.argsort()[of.runs.group].argsort(kind="stable")
    return names[of.runs.group].hstack(pl.DataFrame(numbers, nan_to_null=True))[order]
