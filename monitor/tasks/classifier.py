"""What the nowcast needs from a task whose label is one class."""

from typing import ClassVar

import polars as pl

from monitor.tally import Floats, Groups, Ints, Terms, Words
from monitor.tasks.curves import Curves
from monitor.tasks.metric import Values
from monitor.tasks.task import Task


class Classifier(Task):
    """Its `label_metrics` must give all that follows from "confusion" when a tally has nothing else."""

    one_output: ClassVar = True

    def actual(self, rows: pl.DataFrame) -> Words:
        raise NotImplementedError

    def strata(self, rows: pl.DataFrame) -> tuple[Words, Floats]:
        """Each row's predicted class, and the one score that says most about it, or NaN."""
        raise NotImplementedError

    def tally_unranked(self, rows: pl.DataFrame) -> dict[str, Terms]:
        """What `unranked` needs of the predictions, beyond `tally_outputs`."""
        return {}

    def curves(self, tally: Groups, keys: Ints) -> Curves:
        """The labelled rows' curve for each group and class."""
        raise NotImplementedError

    def unranked(self, tally: Groups, keys: Ints) -> tuple[Ints, Ints, Floats]:
        """All the rows at each score of those curves, labelled or not: each cell's curve, bin and weight."""
        raise NotImplementedError

    def rank_metrics(self, of: Curves, keys: Ints, rows: Floats) -> Values:
        """The metrics that rank scores, from such curves and each group's effective rows."""
        raise NotImplementedError
