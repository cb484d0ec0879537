"""A task's exact metrics, behind the interface that river gives its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from river import base
from river.metrics.base import ClassificationMetric, RegressionMetric

from monitor.analysis.measure import measure
from monitor.base import values
from monitor.base.errors import InputError, suggest
from monitor.config import model_config
from monitor.engine.segments import MISSING, VERSION
from monitor.tally import EMPTY, Tally, Words, gather, merge
from monitor.tally.floats import EXACT

_MODELS = {
    "binary": (base.Classifier, base.AnomalyDetector, base.AnomalyFilter),
    "multiclass": (base.Classifier,),
    "regression": (base.Regressor,),
    "clustering": (base.Clusterer,),
}
_OF_SCORES = "roc_auc", "average_precision", "log_loss", "brier", "calibration_error", "best_threshold"
_ROWS_AT_ONCE = 4096


class RiverMetric(ClassificationMetric, RegressionMetric):
    """One of a task's metrics, for `progressive_val_score` and wherever else river takes a metric.

    `task` is binary, multiclass, regression or clustering, and `settings` are that task's own. An undefined
    value is NaN, since river wants a float. `revert` is exact, so `river.utils.Rolling` does not drift.

    >>> auc = RiverMetric("roc_auc", task="binary")
    >>> for label, score in [(0, 0.011), (0, 0.012), (1, 0.013), (1, 0.014)]:
    ...     auc.update(label, score)
    >>> auc
    roc_auc: 1.000000
    """

    def __init__(self, metric: str, task: str, settings: Mapping[str, Any] | None = None) -> None:
        if task not in _MODELS:
            raise InputError(f"task: river has no models for {task!r}. {suggest(task, _MODELS)}")
        self.metric, self.task, self.settings = metric, task, settings  # river clones by these
        self._config = model_config({"score_bits": EXACT, **(settings or {}), "task": task})
        self._task = self._config.task
        if self._task.cost_fields:
            raise InputError("costs: river gives a metric no fields. Write each cost as a number.")
        known = {each.name: each for each in self._task.metrics if each.labels and not each.classes}
        if metric not in known:
            raise InputError(f"metric: a {task} model has no metric {metric!r}. {suggest(metric, known)}")
        self._metric = known[metric]
        self._tally = EMPTY
        self._waiting: list[tuple[int, Any, Any]] = []  # a sign, a label and an output

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        self._note(1, y_true, y_pred, w)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        self._note(-1, y_true, y_pred, w)

    def get(self) -> float:
        self._count()
        return float(measure(self._tally, self._config, [self._metric]).values[self.metric].value[0])

    @property
    def bigger_is_better(self) -> bool:
        if self._metric.better is None:
            raise NotImplementedError(f"neither a higher nor a lower {self.metric} is better")
        return self._metric.better == "higher"

    @property
    def requires_labels(self) -> bool:
        """Whether river should pass the predicted class, rather than probabilities."""
        return not self.metric.startswith(_OF_SCORES)

    @property
    def works_with_weights(self) -> bool:
        return False

    def works_with(self, model: Any) -> bool:
        return isinstance(model, _MODELS[self.task])

    def __repr__(self) -> str:
        return f"{self.metric}: {self.get():,.6f}"

    def _note(self, sign: int, label: Any, output: Any, weight: float) -> None:
        if weight != 1:
            raise InputError("w: a RiverMetric takes no weights. `monitor.evaluate` does.")
        self._waiting.append((sign, label, output))
        if len(self._waiting) >= _ROWS_AT_ONCE:
            self._count()

    def _count(self) -> None:
        """Tally the waiting rows. A bad one is reported once, after the others have been counted."""
        if not self._waiting:
            return
        (signs, labels, outputs), self._waiting = zip(*self._waiting, strict=True), []
        field = "prediction" if self.requires_labels else "score" if self.task == "binary" else "scores"
        given = {"label": labels, field: self._of_positive(outputs) if field == "score" else outputs}
        rules = {"label": self._task.label, **self._task.outputs}
        rows = pl.DataFrame(
            {
                name: rule.parse(values.series(list(map(_plain, given.get(name, [None] * len(signs))))))
                for name, rule in rules.items()
            }
        ).with_columns(sign=pl.Series(signs))
        self._tally = merge([self._tally, self._tallied(rows.drop_nulls(list(given)))])
        for name, column in given.items():
            if rows[name].has_nulls():
                value = column[rows[name].is_null().arg_true()[0]]
                raise InputError(f"{name}: {values.shown(value)} {rules[name].why(value)}.")

    def _of_positive(self, outputs: tuple[Any, ...]) -> list[Any]:
        """river's classifiers give a probability for each class that they have seen."""
        names = list({name for each in outputs if isinstance(each, dict) for name in each})
        parsed = self._task.label.parse(values.series(list(map(_plain, names))))
        positive = [name for name, is_positive in zip(names, parsed, strict=True) if is_positive]
        return [
            sum(each.get(name, 0.0) for name in positive) if isinstance(each, dict) else each
            for each in outputs
        ]

    def _tallied(self, rows: pl.DataFrame) -> Tally:
        if rows.is_empty():
            return EMPTY
        everyone = Words([f"{VERSION}\0{MISSING}"], np.zeros(len(rows), np.int64))
        with np.errstate(all="ignore"):
            return gather(self._task.tally_labelled(rows), [], [everyone], rows["sign"].to_numpy())


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's, and a map's classes as text."""
    if isinstance(value, dict):
        return {values.one_text(_plain(name)): _plain(each) for name, each in value.items()}
    return values.plain(value) if isinstance(value, np.generic) else value
