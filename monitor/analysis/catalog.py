"""The metrics that every task has, and the full list for a model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from monitor.engine.settings import EngineSettings
from monitor.tasks import Task
from monitor.tasks.classifier import Classifier
from monitor.tasks.metric import Metric

COMMON = (
    Metric("predictions", "Predictions, not counting repeats.", "count", labels=False, interval=False),
    Metric("labelled", "Predictions that have a label.", "count", interval=False),
    Metric("defaulted", "Predictions that took the default label.", "count", interval=False),
    Metric("label_coverage", "Share of the predictions that have a label.", better="higher"),
    Metric("label_delay_p50_seconds", "Median time from a prediction to its label.", "seconds", "lower"),
    Metric("label_delay_p95_seconds", "95th percentile of the time to a label.", "seconds", "lower"),
)
ACTIVE_USERS = Metric("active_users", "Distinct users.", "count", labels=False, interval=False)
PAIRED = Metric(
    "paired", "Labelled predictions whose id the baseline version answered too.", "count", interval=False
)
FEEDS = (
    Metric("prediction_age_seconds", "Time since the newest prediction.", "seconds", "lower", False, False),
    Metric("label_age_seconds", "Time since the newest label.", "seconds", "lower", False, False),
    Metric("labels_received", "Distinct labels, by their own stamp.", "count", labels=False, interval=False),
    Metric(
        "unmatched_ratio", "Share of the labels received that have no prediction.", "fraction", "lower", False
    ),
)
FEATURES = (
    Metric(
        "feature_missing_ratio", "Share of the predictions that lack the feature.", labels=False, classes=1
    ),
    Metric("feature_mean", "Mean of the feature's numbers.", "number", labels=False, classes=1),
)
_OF_FEATURE = partial(Metric, better="lower", labels=False, interval=False, classes=1)
FEATURE_DISTANCES = (
    _OF_FEATURE("feature_psi", "Population stability index of the feature, against the reference.", "number"),
    _OF_FEATURE("feature_js", "Jensen-Shannon distance of the feature from the reference.", "number"),
    _OF_FEATURE("feature_unseen_ratio", "Share of the predictions whose value the reference lacks."),
)
OF_FEATURES = frozenset(each.name for each in (*FEATURES, *FEATURE_DISTANCES))

_DISTANCES = {
    "psi": "Population stability index of the {}, against the reference.",
    "js": "Jensen-Shannon distance of the {} from the reference.",
    "ks": "Kolmogorov-Smirnov distance of the {} from the reference.",
}
DISTANCE_ENDINGS = tuple(f"_{suffix}" for suffix in _DISTANCES)


def ratios(task: Task) -> Iterator[Metric]:
    for each in task.distributions:
        if not each.numeric:
            yield Metric(each.name, f"One class's share of the {each.what}.", labels=each.labels, classes=1)


def distances(task: Task) -> Iterator[Metric]:
    for each in task.distributions:
        for suffix, text in _DISTANCES.items():
            if suffix != "ks" or each.numeric:
                yield Metric(
                    f"{each.name}_{suffix}",
                    text.format(each.what),
                    "number",
                    "lower",
                    each.labels,
                    False,
                    among=each.among,
                )


def comparable(task: Task) -> list[Metric]:
    """Those that have an interval, or can borrow a proportion's."""
    every = *task.metrics, *ratios(task)
    return [each for each in every if each.interval or (each.better and each.unit == "fraction")]


@cache
def comparisons(metric: Metric) -> tuple[Metric, Metric]:
    name, like = metric.name, partial(replace, metric, interval=True, compares=metric.name)
    unit = "number" if metric.unit == "fraction" else metric.unit
    return (
        like(name=f"{name}_difference", help=f"The segment's {name}, minus the baseline's.", unit=unit),
        like(name=f"{name}_relative", help=f"The segment's {name}, over the baseline's.", unit="number"),
    )


def is_compared(metric: Metric) -> bool:
    """Whether only segments that have a baseline have it."""
    return bool(metric.compares) or metric == PAIRED


def of_span(settings: EngineSettings) -> tuple[Metric, ...]:
    """The metrics of one span on its own, in the order of their rows."""
    users = [ACTIVE_USERS] if "user" in settings.fields else []
    features = FEATURES if settings.features else ()
    return *COMMON, *users, *settings.task.metrics, *ratios(settings.task), *features


def of_nowcast(task: Task) -> tuple[Metric, ...]:
    """What follows from the confusion matrix, and the areas under the curves."""
    if not isinstance(task, Classifier):
        return ()
    unforeseen = task.unforeseen
    return tuple(
        each for each in (*task.metrics, *ratios(task)) if each.labels and each.name not in unforeseen
    )


def of_model(settings: EngineSettings) -> dict[str, Metric]:
    drifts = *distances(settings.task), *(FEATURE_DISTANCES if settings.features else ())
    compared = [
        each for metric in comparable(settings.task) for each in comparisons(metric) if settings.baselines
    ]
    compared += [PAIRED] * bool(settings.paired_with)
    return {metric.name: metric for metric in (*of_span(settings), *drifts, *compared, *FEEDS)}
