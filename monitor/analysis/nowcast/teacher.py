"""Which data a segment learns from."""

from collections.abc import Mapping

import polars as pl

from monitor.analysis.nowcast.lesson import Lesson, learn
from monitor.engine import segments
from monitor.engine.segments import WHOLE, Segment
from monitor.tally import EMPTY, Tally, merge
from monitor.tasks.classifier import Classifier

MOST_CLASSES = 50

_LEAST_LABELS = 30
_ENOUGH = 1000  # settled labels, from which on they teach rather than a larger saved reference

# The series that a lesson is made from. The second kind are large, and needed only for scores by class.
_TAUGHT = {"predicted_ratio", "predicted_ratio^2", "strata", "outcomes", "delays", "rhythm", "defaulted"}
_BY_CLASS = {"class_scores", "score", "scores", "scored_labels"}


class Teacher:
    """Settled data, or a saved reference in their place, and the lessons that have been drawn from them."""

    def __init__(
        self, task: Classifier, default: pl.Series | None, saved: Tally | None, *settled: Tally
    ) -> None:
        self._task, self._silence = task, None
        if default is not None:
            vocabulary, [code] = task.actual(default.to_frame("label"))
            self._silence = vocabulary[code]
        self._tallies = _teaching(settled)
        if saved is not None and _labels(self._tallies) < _ENOUGH and _timed(saved):
            self._tallies = max(self._tallies, _teaching((saved,)), key=_labels)
        self._lessons: dict[tuple[Segment, tuple[str, ...]], Lesson] = {}
        lack = (
            "there is no saved reference" if saved is None else "the saved reference lacks labels with times"
        )
        self.lack = None if self._tallies else f"fewer than {_LEAST_LABELS} labels have settled, and {lack}"

    def lesson(self, segment: Segment, unsettled: Tally) -> Lesson | None:
        """A segment with few settled labels learns from the whole population. None with too many classes."""
        segment = segment if segment in self._tallies else WHOLE
        settled = self._tallies[segment]
        classes = self._task.class_names or self._classes(settled, unsettled)
        if len(classes) > MOST_CLASSES:
            return None
        if (segment, classes) not in self._lessons:
            self._lessons[segment, classes] = learn(settled, classes, self._task, self._silence)
        return self._lessons[segment, classes]

    def _classes(self, *tallies: Tally) -> tuple[str, ...]:
        keys = (
            key for each in tallies for name in ("strata", "cohorts", "outcomes") for key in each.table(name)
        )
        return tuple(sorted({name for key in keys for name in key}.union(filter(None, [self._silence]))))


def _teaching(totals: tuple[Tally, ...]) -> dict[Segment, Tally]:
    """The segments that have enough labels to learn from."""
    wanted = _TAUGHT | _BY_CLASS if any("class_scores" in each for each in totals) else _TAUGHT
    narrowed = (
        Tally(each.words, {name: series for name, series in each.series.items() if name in wanted})
        for each in totals
    )
    found = segments.apart(merge(narrowed)).items()
    return {
        segment: each
        for segment, each in found
        if "outcomes" in each and each.amount("delays") >= _LEAST_LABELS
    }


def _labels(tallies: Mapping[Segment, Tally]) -> float:
    return tallies.get(WHOLE, EMPTY).amount("delays")


def _timed(saved: Tally) -> bool:
    """A label with no time takes its prediction's, which says nothing of how long labels take."""
    return "delays" in saved and bool(saved.series["delays"].keys[-1].any())
