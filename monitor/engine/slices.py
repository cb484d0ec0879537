"""What only causes need tallied: how the model did in each slice of each feature.

A row counts once for every feature, so these keep few series, coarse scores and the longest window's panes.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from monitor.tally import Tally, Terms, at, count, floats, total
from monitor.tasks import Task

ROWS, OUTPUT = "labelled", "output"

_PREFIX = "slices of "  # keeps them apart in a tally that has the segments' series too
_SCORE_BITS = 4


def of_labelled(rows: pl.DataFrame, task: Task, every_metric: bool) -> dict[str, Terms]:
    terms = task.model_copy(update={"score_bits": _SCORE_BITS}).tally_labelled(rows)
    kept = {name: each for name, each in terms.items() if every_metric or name in task.sliced}
    return _marked({ROWS: count(), **kept})


def of_predictions(rows: pl.DataFrame, task: Task) -> dict[str, Terms]:
    """The sum of the scores, or of the predicted numbers: all there is to go by until the labels come."""
    if task.output is None:
        return {}
    kind, _, bins, _, own = task.tally_outputs(rows)[task.output.name]
    assert bins is not None and kind.bits is not None  # noqa: PT018
    own = np.arange(len(rows)) if own is None else own
    values = floats.from_bins(bins, kind.bits)
    return _marked(at(own, {OUTPUT: total(values), f"{OUTPUT}^2": total(values * values)}))


def within(tally: Tally) -> Tally:
    """A tally's slices, under the names that a task reads."""
    own = {
        name.removeprefix(_PREFIX): each for name, each in tally.series.items() if name.startswith(_PREFIX)
    }
    return Tally(tally.words, own)


def unlabelled(tally: Tally) -> Tally:
    """Only what `of_predictions` made."""
    return Tally(
        tally.words, {name: each for name, each in tally.series.items() if name.startswith(_PREFIX + OUTPUT)}
    )


def _marked(terms: Mapping[str, Terms]) -> dict[str, Terms]:
    return {_PREFIX + name: each for name, each in terms.items()}
