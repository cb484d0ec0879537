"""What a task is: a schema and pure functions from rows to terms, and from a tally to metrics."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import polars as pl
from pydantic import Field

from monitor.base.settings import Settings
from monitor.base.values import Rule
from monitor.tally import Floats, Groups, Terms, weights
from monitor.tasks import pairing, stats
from monitor.tasks.metric import Metric, Values
from monitor.tasks.pairing import Means, Paired


class Distribution(NamedTuple):
    """A series, of this name, that is watched for drift."""

    name: str
    what: str  # for help texts: "predicted classes"
    labels: bool  # whether it comes from `tally_labelled` rather than `tally_outputs`
    numeric: bool  # a `histogram` of numbers, rather than classes counted by `weighed`
    among: str | None = None  # the series that counts its rows, where they may be few of all

    def rows(self, tally: Groups) -> Floats:
        return stats.size(tally, self.among) if self.among else stats.row_count(tally, self.labels)


PREDICTED_RATIO = Distribution("predicted_ratio", "predicted classes", labels=False, numeric=False)
SCORE = Distribution("score", "scores", labels=False, numeric=True)
LABEL_RATIO = Distribution("label_ratio", "labels", labels=True, numeric=False)


class Task(Settings):
    """A task's fields are its settings.

    `rows` has a column for each of `outputs`, null where an event did not give it; `label`, where they are
    labelled; and `weight`, if the model has one. A row's terms must depend on that row alone.
    """

    name: ClassVar[str]
    # Settings that only shape readings, and so can change without rebuilding the state.
    free: ClassVar[frozenset[str]] = frozenset()
    # Whether a row has one predicted class or number, and not a list of them.
    one_output: ClassVar[bool] = False
    # Where predictions and labels should name the same classes: what to do when they do not.
    predicts_classes: ClassVar[str] = ""
    # What else makes every prediction look the same.
    constant_advice: ClassVar[str] = ""
    # Whether a prediction's labels add up, by `add_labels`, rather than correct each other.
    labels_add_up: ClassVar[bool] = False
    # Whether it is of little use without labels.
    needs_labels: ClassVar[bool] = True
    # Whether a prediction is judged by its outputs alone. It then counts as labelled from the start.
    is_own_label: ClassVar[bool] = False

    score_bits: int = Field(10, ge=1, le=52)

    @property
    def outputs(self) -> Mapping[str, Rule]:
        """The fields of a prediction. With none, each label is its own prediction."""
        raise NotImplementedError

    @property
    def waits(self) -> bool:
        """Whether a prediction has a label to wait for."""
        return bool(self.outputs) and not self.is_own_label

    @property
    def ranked(self) -> tuple[str, ...]:
        """The histograms that keep `score_bits`."""
        return ()

    @property
    def distributions(self) -> tuple[Distribution, ...]:
        """The default drift check watches the first that needs no labels and has values."""
        return ()

    @property
    def extras(self) -> frozenset[str]:
        """Outputs that do not make a prediction on their own."""
        return frozenset()

    @property
    def label(self) -> Rule:
        raise NotImplementedError

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """Every metric that `output_metrics` and `label_metrics` give, in the order of their rows."""
        raise NotImplementedError

    @property
    def headlines(self) -> tuple[str, ...]:
        """The metric to look at first, followed by any that stand in where the events cannot give it."""
        raise NotImplementedError

    @property
    def featured(self) -> tuple[str, ...]:
        """The few metrics that the report and the page chart, headlines first. None may be by class."""
        return qualities(self)[:4]

    @property
    def sliced(self) -> tuple[str, ...]:
        """The few series of `tally_labelled` that are kept by feature too, for the headline's causes."""
        return ()

    @property
    def output(self) -> Distribution | None:
        """The one number that says most about a prediction."""
        return next((each for each in self.distributions if each.numeric and not each.labels), None)

    @property
    def class_names(self) -> tuple[str, ...] | None:
        """The classes, if the settings fix them."""
        return None

    @property
    def cost_fields(self) -> tuple[str, ...]:
        """The fields of a prediction that say what a mistake costs. Unlike numbers, they shape the state."""
        return ()

    @property
    def samples(self) -> bool:
        return type(self).tally_samples is not Task.tally_samples

    def tally_outputs(self, rows: pl.DataFrame) -> dict[str, Terms]:
        """What predictions add, labelled or not."""
        return {}

    def tally_labelled(self, rows: pl.DataFrame) -> dict[str, Terms]:
        """What labelled predictions add."""
        raise NotImplementedError

    def tally_samples(self, rows: pl.DataFrame) -> dict[str, Terms]:
        """Terms made by `sample`. These rows include repeats, and have an `id`."""
        return {}

    def output_metrics(self, tally: Groups) -> Values:
        """The metrics that need no labels, from `tally_outputs` and `tally_samples`."""
        return {}

    def label_metrics(self, tally: Groups) -> Values:
        """The metrics that need labels, from `tally_labelled`. The tally may be empty."""
        raise NotImplementedError

    # Two versions on the same rows. A task that has only means gives `means` and `row_means`.

    @property
    def means(self) -> tuple[str, ...]:
        """The metrics of `row_means`. A task with none is never paired."""
        return ()

    def row_means(self, rows: pl.DataFrame) -> Means:
        """Each labelled row's own value, for the metrics that are means or ratios of sums."""
        return {}

    def tally_paired(self, rows: pl.DataFrame, baseline: pl.DataFrame) -> dict[str, Terms]:
        """What labelled predictions add, given the same rows with the baseline's outputs."""
        return pairing.tally_means(self.row_means(rows), self.row_means(baseline), weights(rows))

    def paired_metrics(self, pairs: Groups, tally: Groups) -> dict[str, Paired]:
        """From `tally_paired`, and the same groups' usual tally."""
        return pairing.means(pairs, self.means)

    def add_labels(self, labels: list[Any]) -> Any:
        """One label from several. Neither their order nor giving one twice may change it."""
        raise NotImplementedError

    def review_labels(self, seen: list[str]) -> None:
        """Raise InputError if the distinct label values in a whole file show that a setting is wrong."""

    def warnings(self, tally: Groups, values: Values) -> list[str]:
        """What the first group, which is the whole population, says is probably wrong with the set-up.

        Warnings are told apart by their text, so it must hold no figure that moves with the window.
        """
        return []


def qualities(task: Task) -> tuple[str, ...]:
    """The headlines, then every other metric that says how good a model is, and how surely."""
    rest = (each.name for each in task.metrics if each.better and each.interval and not each.classes)
    return tuple(dict.fromkeys([*task.headlines, *rest]))
