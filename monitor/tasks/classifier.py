"""What the nowcast needs from a task whose label is one class."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import polars as pl

from monitor.metric import Values
from monitor.tally import Floats, Tally, Terms, Words
from monitor.tasks.curves import Ranked, Scored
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
        """What `scored` needs of the predictions, beyond `tally_outputs`."""
        return {}

    def scored(self, tally: Tally, classes: Sequence[str]) -> dict[str, Scored]:
        """For each of these classes that has a score of its own."""
        raise NotImplementedError

    def rank_metrics(self, by_class: Mapping[str, Ranked], rows: float) -> Values:
        """The metrics that rank scores, from the curves of the `scored` classes and the effective rows."""
        raise NotImplementedError
