"""Which data the nowcast is fitted to."""

from functools import lru_cache

import polars as pl

from monitor.analysis.nowcast.fit import Fit, fit
from monitor.analysis.segments import shown
from monitor.engine.segments import whole_count
from monitor.engine.settings import EngineSettings
from monitor.tally import Tally, merge
from monitor.tasks.classifier import Classifier

_LEAST_LABELS = 30
_ENOUGH = 1000  # settled labels, from which on they serve rather than a larger saved reference

# The series that a fit needs. The second kind are large, and needed only for scores by class.
_USED = {
    "predictions",
    "predicted_ratio",
    "predicted_ratio^2",
    "strata",
    "outcomes",
    "delays",
    "rhythm",
    "defaulted",
}
_BY_CLASS = {"class_scores", "score", "scores", "scored_labels"}


class Training:
    """Settled data, or a saved reference in their place."""

    def __init__(
        self, settings: EngineSettings, task: Classifier, saved: Tally | None, *settled: Tally
    ) -> None:
        self._settings, self._task, self._silence = settings, task, _class_of(settings.default, task)
        self._tally = _narrowed(*settled)
        if saved is not None and self._labels(self._tally) < _ENOUGH and _timed(saved):
            self._tally = max(self._tally, _narrowed(saved), key=self._labels)
        lack = (
            "there is no saved reference" if saved is None else "the saved reference lacks labels with times"
        )
        self.lack = (
            None
            if self._labels(self._tally)
            else f"fewer than {_LEAST_LABELS} labels have settled, and {lack}"
        )
        self.fit = lru_cache(1)(self._fit)

    def classes(self, *unsettled: Tally) -> tuple[str, ...]:
        found = {*(self._task.class_names or filter(None, [self._silence]))}
        for tally in () if self._task.class_names else (self._tally, *unsettled):
            found.update(*(tally.classes(name) for name in ("strata", "cohorts", "outcomes")))
        return tuple(sorted(found))

    def _fit(self, classes: tuple[str, ...]) -> Fit:
        """A segment with few settled labels is left out, and goes by the whole population."""
        tally = self._tally.knowing(classes)
        segments = shown(tally, self._settings)
        groups = segments.groups(tally)
        segments = segments.only(groups.has("outcomes") & (groups.amount("delays") >= _LEAST_LABELS))
        return fit(segments, segments.groups(tally), classes, self._task, self._silence)

    def _labels(self, tally: Tally) -> int:
        labels = whole_count(tally, "delays")
        return labels if "outcomes" in tally and labels >= _LEAST_LABELS else 0


def _class_of(label: pl.Series | None, task: Classifier) -> str | None:
    if label is None:
        return None
    vocabulary, [code] = task.actual(label.to_frame("label"))
    return str(vocabulary[code])


def _narrowed(*totals: Tally) -> Tally:
    wanted = _USED | _BY_CLASS if any("class_scores" in each for each in totals) else _USED
    return merge(
        Tally(each.words, {name: each.series[name] for name in wanted & each.series.keys()})
        for each in totals
    )


def _timed(saved: Tally) -> bool:
    """A label with no time takes its prediction's, which says nothing of how long labels take."""
    return "delays" in saved and bool(saved.series["delays"].keys[-1].any())
