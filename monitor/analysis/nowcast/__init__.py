"""The nowcast: what `recent` is expected to settle at. docs/nowcast.md gives the method and its limits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.analysis import catalog, feeds
from monitor.analysis.nowcast.estimate import Beliefs, Moment, estimate, gather_evidence, unusual
from monitor.analysis.nowcast.lesson import LEAST_LABELS, MOST_CLASSES, Lesson, classes_of, learn, teaches
from monitor.analysis.sheets import Sheet
from monitor.engine import cohorts, segments
from monitor.engine.feeds import Feed
from monitor.engine.segments import WHOLE, Segment
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER, Span
from monitor.metric import Values, parts
from monitor.stats import undefined
from monitor.tally import EMPTY, Tally, merge
from monitor.tasks import Task
from monitor.tasks.classifier import Classifier
from monitor.values import iso

_ENOUGH = 1000  # settled labels, from which on they teach rather than a larger saved reference

# The series that a lesson is made from. The second kind are large, and needed only for scores by class.
_TAUGHT = {"predicted_ratio", "predicted_ratio^2", "strata", "outcomes", "delays", "rhythm", "defaulted"}
_BY_CLASS = {"class_scores", "score", "scores", "scored_labels"}


class Nowcast(NamedTuple):
    sheet: Sheet
    beliefs: Mapping[tuple[Segment, tuple[str, ...]], Beliefs]  # by segment and classes


class Teacher:
    """Settled data, or a saved reference in their place, and the lessons that have been drawn from them."""

    def __init__(
        self, task: Classifier, default: pl.Series | None, saved: Tally | None, *settled: Tally
    ) -> None:
        self.task, self._silence = task, None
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
        self.lack = None if self._tallies else f"fewer than {LEAST_LABELS} labels have settled, and {lack}"

    def lesson(self, segment: Segment, window: Tally) -> Lesson | None:
        """A segment with few settled labels learns from the whole population. None with too many classes."""
        segment = segment if segment in self._tallies else WHOLE
        settled = self._tallies[segment]
        seen = classes_of(settled) | classes_of(window) | set(filter(None, [self._silence]))
        classes = self.task.class_names or tuple(sorted(seen))
        if len(classes) > MOST_CLASSES:
            return None
        if (segment, classes) not in self._lessons:
            self._lessons[segment, classes] = learn(settled, classes, self.task, self._silence)
        return self._lessons[segment, classes]


def moment(both: Mapping[str, Feed], span: Span, clock: int, settings: EngineSettings) -> Moment:
    """Ages stop growing soon after the newest label, so labels that are held up do not count as absent."""
    labels, width = both["label"], cohorts.width(settings)
    newest, tick = -FOREVER if labels.newest is None else labels.newest, width // 60
    now = max(newest, min(clock // tick * tick, newest + labels.longest_pause // 2))
    made = Span(span.start, min(span.end, (both["prediction"].newest or 0) + 1))
    return Moment(made, max(now, span.start), newest, width)


def silence(labels: Feed, settings: EngineSettings, clock: int) -> str | None:
    """A reason, once the label feed has been silent for longer than its rhythm allows."""
    if labels.newest is None or clock - labels.newest <= feeds.allowed_silence(labels, settings):
        return None
    return f"labels are not coming as they used to: none since {iso(labels.newest)}"


def nowcast(teacher: Teacher, recent: Sheet, waiting: Tally, at: Moment, longer: Nowcast | None) -> Nowcast:
    """`waiting` has the window's cohorts, and `longer` is the nowcast of the next longer window."""
    task, by_segment = teacher.task, segments.apart(waiting)
    metrics = {each.name: each for each in catalog.of_nowcast(task)}
    values, expected, beliefs = {}, {}, {}
    with np.errstate(all="ignore"):
        for segment, tally in recent.tallies.items():
            if (lesson := teacher.lesson(segment, tally)) is None:
                return unknown(task, f"a nowcast takes at most {MOST_CLASSES} classes", tuple(recent.tallies))
            evidence = gather_evidence(lesson, tally, by_segment.get(segment, EMPTY), at)
            if reason := unusual(lesson.calibration, evidence):
                if segment == WHOLE:
                    return unknown(task, reason, tuple(recent.tallies))
                values[segment], expected[segment] = _nulls(task, reason), int(tally.amount("predictions"))
                continue
            key = segment, lesson.grid.classes
            before = longer.beliefs.get(key, Beliefs()) if longer else Beliefs()
            found, expected[segment], beliefs[key] = estimate(lesson, tally, evidence, before, task)
            values[segment] = {key: each for key, each in found.items() if parts(key)[0] in metrics}
    return Nowcast(Sheet(metrics, recent.tallies, values, expected), beliefs)


def nothing(task: Task, recent: Sheet) -> Sheet:
    """For a window without predictions."""
    return replace(unknown(task, "no predictions", (WHOLE,)).sheet, tallies=recent.tallies)


def unknown(task: Task, reason: str, shown: tuple[Segment, ...]) -> Nowcast:
    metrics = {each.name: each for each in catalog.of_nowcast(task)}
    return Nowcast(Sheet(metrics, {}, dict.fromkeys(shown, _nulls(task, reason))), {})


def _nulls(task: Task, reason: str) -> Values:
    values: Values = {}
    for metric in catalog.of_nowcast(task):
        if metric.classes == 1 and task.class_names:
            values |= {(metric.name, name): undefined(reason) for name in task.class_names}
        else:
            values[metric.name] = undefined(reason)
    return values


def _teaching(totals: tuple[Tally, ...]) -> dict[Segment, Tally]:
    """The segments that have enough labels to learn from."""
    wanted = _TAUGHT | _BY_CLASS if any("class_scores" in each for each in totals) else _TAUGHT
    narrowed = (
        Tally(each.words, {name: series for name, series in each.series.items() if name in wanted})
        for each in totals
    )
    return {segment: tally for segment, tally in segments.apart(merge(narrowed)).items() if teaches(tally)}


def _labels(tallies: Mapping[Segment, Tally]) -> float:
    return tallies.get(WHOLE, EMPTY).amount("delays")


def _timed(saved: Tally) -> bool:
    """A label with no time takes its prediction's, which says nothing of how long labels take."""
    return "delays" in saved and bool(saved.series["delays"].keys[-1].any())
