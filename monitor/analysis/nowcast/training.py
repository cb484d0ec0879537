"""Which data the nowcast is fitted to."""

from collections import defaultdict
from collections.abc import Iterable, Set
from functools import lru_cache, partial
from itertools import chain

import polars as pl

from monitor.analysis.nowcast.fit import Fit, fit
from monitor.analysis.segments import ONLY_WHOLE, shown
from monitor.engine.segments import whole_count
from monitor.engine.settings import EngineSettings
from monitor.tally import Tally, merge
from monitor.tasks.classifier import Classifier

LEAST_LABELS = 30
_ENOUGH = 1000  # settled labels, from which on they serve rather than a larger saved reference

# The series that a fit needs. The second kind are large, and needed only for scores by class.
_USED = {
    "predictions",
    "labelled",
    "predicted_ratio",
    "predicted_ratio^2",
    "strata",
    "outcomes",
    "delays",
    "rhythm",
    "defaulted",
}
BY_CLASS = {"class_scores", "score", "scores", "scored_labels"}


class Training:
    """A tally to fit to, with its labels' delays if it is `timed`."""

    def __init__(
        self, settings: EngineSettings, task: Classifier, tally: Tally, silence: str | None, timed: bool
    ) -> None:
        self._settings, self._task, self._silence, self._timed = settings, task, silence, timed
        self._tally, self._counted = tally, "delays" if timed else "labelled"
        self.labels = whole_count(tally, self._counted) if "outcomes" in tally else 0
        self.fit = lru_cache(1)(self._fit)

    @property
    def usable(self) -> bool:
        return self.labels >= LEAST_LABELS

    def classes(self, unsettled: Iterable[Tally]) -> tuple[str, ...]:
        found = {*(self._task.class_names or filter(None, [self._silence]))}
        for tally in () if self._task.class_names else chain([self._tally], unsettled):
            found.update(*(tally.classes(name) for name in ("strata", "cohorts", "outcomes")))
        return tuple(sorted(found))

    def _fit(self, classes: tuple[str, ...]) -> Fit:
        """A segment with few labels is left out, and goes by the whole population."""
        tally = self._tally.knowing(classes)
        segments = shown(tally, self._settings)
        groups = segments.groups(tally)
        segments = segments.only(groups.has("outcomes") & (groups.amount(self._counted) >= LEAST_LABELS))
        return fit(segments, segments.groups(tally), classes, self._task, self._silence, self._timed)


def with_delays(settings: EngineSettings, task: Classifier, saved: Tally | None, *settled: Tally) -> Training:
    """Settled data, or in their place a saved reference whose labels have times."""
    of = partial(Training, settings, task, silence=_class_of(settings.default, task), timed=True)
    own = of(_narrowed(*settled))
    if saved is None or own.labels >= _ENOUGH or not _timed(saved):
        return own
    return max(own, of(_narrowed(saved)), key=lambda each: each.labels)


def of_reference(settings: EngineSettings, task: Classifier, saved: Tally) -> Training:
    """Any saved reference says how scores map to classes."""
    return Training(settings, task, _narrowed(saved), _defaulted(saved), timed=False)


def only(tally: Tally, names: Set[str]) -> Tally:
    return Tally(tally.words, {name: each for name, each in tally.series.items() if name in names})


def _defaulted(saved: Tally) -> str | None:
    """The class that its unlabelled predictions took, whatever the model's default is now."""
    if "defaulted" not in saved:
        return None
    whole = ONLY_WHOLE.groups(saved)
    beyond = defaultdict[str, float](float)
    for name, sign in {"label_ratio": 1, "outcomes": -1}.items():
        for (label, *_), weight in whole.counts(name).items():
            beyond[label] += sign * weight
    return max(beyond, key=beyond.__getitem__, default=None)


def _class_of(label: pl.Series | None, task: Classifier) -> str | None:
    if label is None:
        return None
    vocabulary, [code] = task.actual(label.to_frame("label"))
    return str(vocabulary[code])


def _narrowed(*totals: Tally) -> Tally:
    wanted = _USED | BY_CLASS if any("class_scores" in each for each in totals) else _USED
    return merge(only(each, wanted) for each in totals)


def _timed(saved: Tally) -> bool:
    """A label with no time takes its prediction's, which says nothing of how long labels take."""
    return "delays" in saved and bool(saved.series["delays"].keys[-1].any())
