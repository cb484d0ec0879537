"""From a tally to its metrics, for every span and segment at once. All readings come this way."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog, features
from monitor.analysis.readings import Rows
from monitor.analysis.segments import Segments, shown
from monitor.engine import shadows
from monitor.engine.deltas import USERS_KEPT
from monitor.engine.segments import Segment
from monitor.engine.settings import EngineSettings
from monitor.tally import Bools, Floats, Groups, Ints, Runs, Tally
from monitor.tally.arrays import distinct, picked
from monitor.tasks import Task, stats
from monitor.tasks.metric import Metric, Values
from monitor.tasks.stats import Estimates, Texts

POOLED = "it pools the versions' answers to the same ids"


@dataclass(frozen=True, eq=False)
class Measures:
    metrics: Mapping[str, Metric]
    segments: Segments
    tally: Groups
    values: Values
    classes: Sequence[str]  # what the values' keys stand for
    expected: Floats | None = None  # in a nowcast, the rows that will count; NaN if nobody can tell
    features: Sequence[str] = ()  # those that were measured
    pooled: Bools | None = None  # for each span, whether a shadow answers beside the baseline
    from_scores: Texts | None = field(default=None, kw_only=True)  # for each group that mostly is, a note

    @cached_property
    def empty(self) -> bool:
        return not self.tally.has("predictions").any()

    def from_scores_in(self, span: int) -> list[Segment]:
        """The segments whose nowcast rests mostly on scores."""
        if self.from_scores is None:
            return []
        own = self.from_scores.astype(bool) & (self.segments.span == span)
        return list(map(self.segments.name, np.flatnonzero(own).tolist()))

    def size(self, metric: Metric) -> Floats:
        """How many rows each group's value rests on."""
        if metric.among:
            return np.rint(stats.size(self.tally, metric.among))
        return stats.row_count(self.tally, metric.labels and metric.name != "label_coverage")

    def at(self, metric: Metric, keys: Ints) -> Estimates:
        """For each group, or group and class."""
        found, group = self.values[metric.name], keys[0]
        absent = "the class was not seen" if metric.classes else "there is none"
        found = found.take(group) if found.keys is None else found.at(keys, absent)
        if not metric.interval and metric.unit == "fraction":  # no average has a wider one than a proportion
            return stats.fraction(found.value, 0.0, self.size(metric)[group])._replace(reason=found.reason)
        if not (metric.classes and metric.name.endswith("_ratio")) or self.expected is not None:
            return found
        # A class that has vanished has a share all the same.
        vanished = np.isnan(found.value) & self.tally.has(metric.name)[group] & (group >= 0)
        share, size = found.given
        given = (
            np.where(vanished, 0, share),
            np.where(vanished, stats.size(self.tally, metric.name)[group], size),
        )
        return found._replace(value=np.where(vanished, 0, found.value), given=given)

    @cached_property
    def rows(self) -> Rows:
        found = [self.values[name] for name in self.metrics]
        edges = np.cumsum([0, *(len(each.value) for each in found)]).tolist()
        codes, numbers, reason = (
            np.full((4, edges[-1]), -1),
            np.empty((3, edges[-1])),
            np.empty(edges[-1], object),
        )
        every = np.arange(len(self.segments))[None]
        for place, each in enumerate(found):
            own, keys = slice(*edges[place : place + 2]), every if each.keys is None else each.keys
            codes[0, own], codes[1, own], codes[2 : 1 + len(keys), own] = keys[0], place, keys[1:]
            numbers[0, own], (numbers[1, own], numbers[2, own]) = each.value, each.bounds()
            if each.reason is not None:
                reason[own] = each.reason
        order = self.segments.order.argsort()[codes[0]].argsort(kind="stable")
        codes = codes.take(order, axis=1)
        notes = None if self.from_scores is None else self.from_scores[codes[0]]
        span, codes[0] = self.segments.span[codes[0]], self.segments.word[codes[0]]
        columns = codes, numbers.take(order, axis=1), reason[order], span
        rows = Rows(self.segments.words, tuple(self.metrics), self.classes, *columns).noting(notes)
        return rows if self.pooled is None else rows.noting(POOLED, rows.of_whole & self.pooled[span])


class Reference(NamedTuple):
    outputs: Measures  # the metrics that need no labels
    labelled: Measures

    def of(self, needs_labels: bool) -> Measures:
        return self.labelled if needs_labels else self.outputs


@np.errstate(all="ignore")
def measure(
    tally: Tally, settings: EngineSettings, metrics: Iterable[Metric] | None = None, spans: Ints | None = None
) -> Measures:
    """These metrics, or all. The tally is keyed by segment, or by one of the `spans` and then by segment."""
    task = settings.task
    wanted = {metric.name: metric for metric in (catalog.of_span(settings) if metrics is None else metrics)}
    watched = settings.feature_names if any(each.name in wanted for each in catalog.FEATURES) else ()
    tally = tally.knowing([*(task.class_names or ()), *watched])
    segments = shown(tally, settings, spans)
    groups = segments.groups(tally)
    values = values_of(groups, task, wanted)
    if watched:
        values |= features.of_span(groups, segments, watched)
    own = {name: values[name] for name in wanted}
    pooled = None
    if settings.paired_with:
        pooled = (
            groups.under(shadows.series(settings)).amount("predictions") > groups.amount("predictions") / 100
        )
    return Measures(wanted, segments, groups, own, tally.words, features=watched, pooled=pooled)


def values_of(groups: Groups, task: Task, wanted: Mapping[str, Metric]) -> Values:
    """At least the wanted metrics, for groups of any kind."""
    values = _common(groups, wanted)
    for of_labels, metrics_of in {False: task.output_metrics, True: task.label_metrics}.items():
        if any(metric.labels == of_labels and metric.name in wanted for metric in task.metrics):
            values |= metrics_of(groups)
    for each in task.distributions:
        if not each.numeric and each.name in wanted:
            values[each.name] = shares(groups, each.name, task.class_names or ())
    return values


def as_reference(tally: Tally, settings: EngineSettings, needs_labels: bool) -> Measures:
    return measure(
        tally, settings, (each for each in catalog.of_span(settings) if each.labels == needs_labels)
    )


def like(window: Measures, reference: Measures) -> Ints:
    """The group that each is compared with: the same segment, or where that is new the whole population."""
    return np.maximum(window.segments.among(reference.segments), 0)


def shares(tally: Groups, name: str, classes: Sequence[str]) -> Estimates:
    """Each class's share of a series that `weighed` made. `classes` get a row even when they are absent."""
    table = tally.table(name)
    keys, _ = distinct(np.hstack([table.keys[:2], tally.each_with(classes)]))
    own, squares = table.at(keys)
    whole, all_squares = (table.runs.sum(each)[keys[0]] for each in (table.amount, table.squares))
    return stats.proportion(own, whole - own, squares, all_squares - squares, "nothing to count").by(keys)


def _common(tally: Groups, wanted: Mapping[str, Metric]) -> Values:
    counts = {name: Estimates(tally.amount(name)) for name in ("predictions", "labelled", "defaulted")}
    labelled = tally.amount("labelled")
    waiting = tally.amount("predictions") - labelled
    values = counts | {
        "label_coverage": stats.proportion(labelled, waiting, labelled, waiting, "no predictions")
    }
    if "active_users" in wanted:
        values["active_users"] = _distinct(tally)
    for percent in (50, 95):
        if (name := f"label_delay_p{percent}_seconds") in wanted:
            timed = stats.quantile(tally.histogram("delay"), percent / 100, labelled)
            values[name] = timed.unless(~tally.has("delay"), "the labels have no time").unless(
                labelled == 0, "no labelled predictions"
            )
    return values


def _distinct(tally: Groups) -> Estimates:
    """Past the sample's size, from how small a part of all hashes the lowest ones take up."""
    users: Runs = tally.histogram("users").runs
    greatest, is_full = (
        picked(tally.histogram("users").bins, users.edges[1:] - 1),
        users.lengths >= USERS_KEPT,
    )
    found = Estimates(np.where(is_full, np.rint((USERS_KEPT - 1) * 2.0**63 / greatest), users.lengths))
    return found.noting(is_full, "estimated, to within 2%")
