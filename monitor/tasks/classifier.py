"""A task whose label is one class: how it is paired, and what the nowcast needs from it."""

from typing import ClassVar

import polars as pl

from monitor.tally import Floats, Groups, Ints, Terms, Words, weighed, weights
from monitor.tasks import confusion
from monitor.tasks.confusion import Linear, Matrix
from monitor.tasks.curves import Curves
from monitor.tasks.metric import Values
from monitor.tasks.pairing import Paired
from monitor.tasks.task import Task


class Classifier(Task):
    """Its `label_metrics` must give all that follows from "confusion" when a tally has nothing else."""

    one_output: ClassVar = True

    def actual(self, rows: pl.DataFrame) -> Words:
        raise NotImplementedError

    def predicted(self, rows: pl.DataFrame) -> Words:
        raise NotImplementedError

    @property
    def means(self) -> tuple[str, ...]:
        return "log_loss", "brier"

    @property
    def unforeseen(self) -> set[str]:
        """The metrics that the nowcast does not estimate."""
        return {*self.means, *["cost"] * bool(self.cost_fields)}

    def linear_metrics(self, of: Matrix, tally: Groups) -> dict[str, Linear]:
        """Its metrics of the confusion matrix, apart from `accuracy` and `mcc`."""
        raise NotImplementedError

    def tally_paired(self, rows: pl.DataFrame, baseline: pl.DataFrame) -> dict[str, Terms]:
        classes = self.actual(rows), self.predicted(rows), self.predicted(baseline)
        return super().tally_paired(rows, baseline) | weighed("confusion", *classes, weight=weights(rows))

    def paired_metrics(self, pairs: Groups, tally: Groups) -> dict[str, Paired]:
        def metrics(of: Matrix) -> dict[str, Linear]:
            common = {"accuracy": of.ratio(of.actual == of.predicted), "mcc": confusion.linear_mcc(of)}
            return common | self.linear_metrics(of, pairs)

        return super().paired_metrics(pairs, tally) | confusion.paired(pairs, metrics)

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
