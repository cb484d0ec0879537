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
    unlabelled = (each for each in settings.task.metrics if not each.labels)
    sampled = {catalog.ACTIVE_USERS, *catalog.FEATURES, *unlabelled}
    shown = (each for each in catalog.of_span(settings) if settings.shows(view, each))
    return [each for each in shown if view != "arrived" or each not in sampled]
