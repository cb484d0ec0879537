"""How many series a model will export, before it runs."""

from collections.abc import Mapping

from monitor.analysis import catalog, views
from monitor.analysis.readings import ALL
from monitor.analysis.settings import AnalysisSettings
from monitor.outputs.export import Export
from monitor.tasks.metric import Metric


def at_most(settings: AnalysisSettings, export: Export, segments: Mapping[str, int], classes: int) -> int:
    """Once every window is full, given the number of each dimension's segments."""
    shown = {ALL: 1} | {name: min(count, export.segments) for name, count in segments.items()}

    def of_metric(metric: Metric) -> int:
        cells: int = (
            len(settings.features) if metric.name in catalog.OF_FEATURES else classes
        ) ** metric.classes
        found = 0
        for dimension in settings.dimensions_of(metric):
            extras = ("intervals", "classes", "confusion") if dimension == ALL else export.per_segment
            is_plain = not metric.classes or (metric.compares and cells <= 2)
            has_bounds = metric.interval and (metric.compares or "intervals" in extras)
            if is_plain or ("classes", "confusion")[metric.classes - 1] in extras:
                groups = max(0, shown[dimension] - catalog.is_compared(metric))
                found += groups * cells * (3 if has_bounds else 1)
        return found

    every, own = settings.metrics.values(), catalog.of_span(settings)
    by_own_time = set(own) - set(views.metrics("arrived", settings)) | set(catalog.FEATURE_DISTANCES)
    of_windows = sum(
        of_metric(each)
        for view in settings.shown_views
        for each in every
        if settings.shows(view, each) and not (view == "arrived" and each in by_own_time)
    )
    of_reference = sum(of_metric(each) for each in every if each in own or catalog.is_compared(each))
    of_checks = sum(1 + shown[each.dimension] for each in settings.all_checks)
    ends = 2 * (len(settings.shown_views) * len(settings.windows) + 1)
    of_windows += sum(shown.values()) if settings.classifier else 0  # whether each rests on scores
    return of_windows * len(settings.windows) + of_reference + of_checks + ends
