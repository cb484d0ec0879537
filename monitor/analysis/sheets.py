"""A sheet is the values of one span, for the whole population and each segment."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from monitor import stats
from monitor.analysis import catalog
from monitor.analysis.cache import Each, afresh
from monitor.analysis.readings import Row
from monitor.engine import segments
from monitor.engine.deltas import USERS_KEPT
from monitor.engine.segments import MISSING, VERSION, WHOLE, Segment
from monitor.engine.settings import EngineSettings
from monitor.metric import Metric, Values, parts
from monitor.stats import Estimate, undefined
from monitor.tally import Tally


@dataclass(frozen=True, eq=False)
class Sheet:
    metrics: Mapping[str, Metric]
    tallies: Mapping[Segment, Tally]
    values: Mapping[Segment, Values]
    expected: Mapping[Segment, int] = field(default_factory=dict)  # in a nowcast, the rows that will count

    @cached_property
    def empty(self) -> bool:
        return WHOLE in self.tallies and "predictions" not in self.tallies[WHOLE]

    def like(self, segment: Segment) -> Segment:
        """What a segment is compared with, when this sheet is the reference."""
        return segment if segment in self.values else WHOLE

    def rows(self, note: str | None = None, each: Each = afresh) -> tuple[Row, ...]:
        """`note` goes beside every value."""
        place = {name: index for index, name in enumerate(self.metrics)}
        found = each(_rows, {segment: (segment, own, place, note) for segment, own in self.values.items()})
        return tuple(chain.from_iterable(found.values()))


class Reference(NamedTuple):
    outputs: Sheet  # the metrics that need no labels
    labelled: Sheet

    def of(self, needs_labels: bool) -> Sheet:
        return self.labelled if needs_labels else self.outputs


def sheet(tally: Tally, settings: EngineSettings, metrics: Iterable[Metric], each: Each = afresh) -> Sheet:
    """These metrics of a tally that is keyed by segment."""
    wanted = {metric.name: metric for metric in metrics}
    tallies = shown(tally, settings)
    with np.errstate(all="ignore"):
        values = each(partial(_values, settings, wanted), {key: (own,) for key, own in tallies.items()})
    return Sheet(wanted, tallies, values)


def of_whole(tally: Tally, settings: EngineSettings) -> Sheet:
    """The sheet of a tally that has no segments."""
    wanted = {metric.name: metric for metric in catalog.of_sheet(settings)}
    with np.errstate(all="ignore"):
        return Sheet(wanted, {WHOLE: tally}, {WHOLE: _values(settings, wanted, tally)})


def reference_sheet(tally: Tally, settings: EngineSettings, needs_labels: bool) -> Sheet:
    return sheet(
        tally, settings, (each for each in catalog.of_sheet(settings) if each.labels == needs_labels)
    )


def shown(tally: Tally, settings: EngineSettings) -> dict[Segment, Tally]:
    """The tallies of the segments that get rows, in order."""
    found = segments.apart(tally)
    ordered = {WHOLE: found[WHOLE]}
    listed = {segments.name(dimension) for dimension in settings.segments}
    for name, dimension in settings.dimensions.items():
        own = [each for each in found if each.dimension == name and "predictions" in found[each]]
        if name in listed or own != [Segment(VERSION, MISSING)]:
            ranges = {value: place for place, value in enumerate(dimension[0].ranges)}
            own.sort(key=lambda each: ranges.get(each.value, len(ranges)))
            ordered |= {each: found[each] for each in own}
    return ordered


def _rows(segment: Segment, values: Values, place: Mapping[str, int], note: str | None) -> list[Row]:
    rows = []
    for key, estimate in values.items():
        value, _, reason = estimate
        if note and value is not None:
            reason = f"{note}; {reason}" if reason else note
        lower, upper = estimate.bounds() or (None, None)
        rows.append(Row(segment.dimension, segment.value, *parts(key), value, lower, upper, reason))
    return sorted(rows, key=lambda row: (place[row.metric], row.class_, row.predicted_class))


def _values(settings: EngineSettings, wanted: Mapping[str, Metric], tally: Tally) -> Values:
    task = settings.task
    values = _common(tally) | task.output_metrics(tally)
    if any(metric.labels and metric.name in wanted for metric in task.metrics):
        values |= task.label_metrics(tally)
    for each in task.distributions:
        if not each.numeric and each.name in wanted:
            values |= shares(tally, each.name, task.class_names or ())
    return {key: each for key, each in values.items() if (key if isinstance(key, str) else key[0]) in wanted}


def _common(tally: Tally) -> Values:
    predictions, labelled = tally.amount("predictions"), tally.amount("labelled")
    waiting, delays = predictions - labelled, tally.histogram("delay")
    values: Values = {
        "predictions": Estimate(predictions),
        "labelled": Estimate(labelled),
        "defaulted": Estimate(tally.amount("defaulted")),
        "label_coverage": stats.proportion(labelled, waiting, labelled, waiting, "no predictions"),
        "active_users": _distinct(tally),
    }
    for percent in (50, 95):
        values[f"label_delay_p{percent}_seconds"] = (
            stats.quantile(delays, percent / 100, labelled)
            if len(delays.values)
            else undefined("the labels have no time" if labelled else "no labelled predictions")
        )
    return values


def _distinct(tally: Tally) -> Estimate:
    """Past the sample's size, from how small a part of all hashes the lowest ones take up."""
    hashes = tally.series["users"].keys[-1] if "users" in tally else np.zeros(0)
    if len(hashes) < USERS_KEPT:
        return Estimate(float(len(hashes)))
    return Estimate(
        float(round((USERS_KEPT - 1) * 2**63 / int(hashes[-1]))), reason="estimated, to within 2%"
    )


def shares(tally: Tally, name: str, classes: Iterable[str]) -> Values:
    """Each class's share of a series that `weighed` made. `classes` get a row even when they are absent."""
    weights, squares = tally.table(name), tally.squares(name)
    whole, all_squares = sum(weights.values()), sum(squares.values())
    values: Values = {}
    for key in {*weights, *((each,) for each in classes)}:
        own, square = weights.get(key, 0.0), squares.get(key, 0.0)
        values[name, key[0]] = stats.proportion(
            own, whole - own, square, all_squares - square, "nothing to count"
        )
    return values
