"""What each view is made of."""

from monitor.analysis import catalog
from monitor.analysis.settings import AnalysisSettings
from monitor.engine.windows import View
from monitor.tasks.metric import Metric

OUTPUTS = ("outputs", "samples", "features")
TIMELINES: dict[View, tuple[str, ...]] = {
    "recent": (*OUTPUTS, "labelled"),
    "arrived": ("arrived",),
    "settled": (*OUTPUTS, "labelled", "silent"),
}


def metrics(view: View, settings: AnalysisSettings) -> list[Metric]:
    """Samples and features are kept by the prediction's own time, which `arrived` does not go by."""
    by_own_time = {*sampled(settings), *catalog.FEATURES}
    shown = (each for each in catalog.of_span(settings) if settings.shows(view, each))
    return [each for each in shown if view != "arrived" or each not in by_own_time]


def sampled(settings: AnalysisSettings) -> set[Metric]:
    return {catalog.ACTIVE_USERS, *(each for each in settings.task.metrics if not each.labels)}


def behind(metric: Metric, view: View) -> tuple[str, ...]:
    """The timelines that a metric needs, unless it is sampled. The first counts the predictions."""
    if view == "arrived":
        return TIMELINES[view]
    if metric.name in catalog.OF_FEATURES:
        return "outputs", "features"
    return "outputs", *(name for name in TIMELINES[view] if metric.labels and name not in OUTPUTS)
