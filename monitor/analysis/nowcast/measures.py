"""A nowcast as measures: its values, or why it has none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.analysis import catalog
from monitor.analysis.measure import Measures
from monitor.analysis.nowcast.estimate import Estimated
from monitor.tally.arrays import distinct
from monitor.tasks.classifier import Classifier
from monitor.tasks.metric import Metric
from monitor.tasks.stats import Estimates, Texts

_MOST_CLASSES = 50


def too_many(classes: Sequence[str]) -> str | None:
    return f"a nowcast takes at most {_MOST_CLASSES} classes" if len(classes) > _MOST_CLASSES else None


def known(
    of: Measures, found: Estimated, classes: tuple[str, ...], reasons: Texts, notes: Texts, task: Classifier
) -> Measures:
    """A group has no values where it has a reason, and a note where it rests mostly on scores."""
    metrics = {each.name: each for each in catalog.of_nowcast(task)}
    values = {
        name: _blanked(found.values[name], each, classes, reasons, task) for name, each in metrics.items()
    }
    notes = notes.copy()
    notes[reasons.astype(bool)] = None
    return Measures(
        metrics, of.segments, of.tally, values, classes, found.rows, (), of.pooled, from_scores=notes
    )


def unknown(of: Measures, reason: str, task: Classifier) -> Measures:
    size, classes = len(of.segments), tuple(sorted(task.class_names or ()))
    metrics, values = {each.name: each for each in catalog.of_nowcast(task)}, {}
    for name, metric in metrics.items():
        nothing = Estimates(np.zeros(0)).by(np.zeros((1 + metric.classes, 0), np.int64))
        found = nothing if metric.classes else Estimates(np.zeros(size))
        values[name] = _blanked(found, metric, classes, np.full(size, reason, object), task)
    expected = np.full(size, 0 if of.empty else np.nan)
    return replace(of, metrics=metrics, values=values, classes=classes, expected=expected)


def _blanked(
    found: Estimates, metric: Metric, classes: tuple[str, ...], reasons: Texts, task: Classifier
) -> Estimates:
    """Undefined where there is a reason, with a row for each class if the settings name them."""
    if not (lacking := reasons.astype(bool)).any():
        return found
    if found.keys is None:
        return found.unless(lacking, reasons)
    names = np.arange(len(classes)) if metric.classes == 1 and task.class_names else np.array([-1])
    groups = np.flatnonzero(lacking)
    blanks = np.stack([groups.repeat(len(names)), *[np.tile(names, len(groups))] * metric.classes])
    keys, _ = distinct(np.hstack([found.keys[:, ~lacking[found.keys[0]]], blanks]))
    return found.at(keys, "").unless(lacking[keys[0]], reasons[keys[0]])
