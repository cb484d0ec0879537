"""Segments and classes side by side, worst first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monitor.analysis import changes
from monitor.analysis.readings import Row
from monitor.analysis.settings import MIN_LABELLED
from monitor.base.figures import figure, percent
from monitor.engine.segments import Segment
from monitor.outputs.report.parts import Bar, Card, Line, Table, Tone
from monitor.outputs.report.results import Results
from monitor.outputs.wording import worst_first
from monitor.tasks.metric import Metric

_VERDICTS: dict[Tone, str] = {"bad": "worse", "good": "better", "plain": ""}


class Standing(NamedTuple):
    segment: Segment
    estimate: Row
    rows: float
    tone: Tone  # against the whole population, where chance does not explain the gap

    @property
    def judged(self) -> bool:
        return self.estimate.value is not None and self.rows >= MIN_LABELLED


def of_segments(results: Results, metric: Metric) -> list[Standing]:
    """Worst first, then those with too few rows to judge."""
    whole, sign = results.periods.whole, -1 if metric.better == "lower" else 1
    own, sizes, rows = whole.values[metric.name], whole.size(metric), results.periods.by_segment(metric.name)
    # A segment is part of the whole, so chance moves it less far from that than from the truth.
    rest = np.maximum(0, 1 - sizes / (sizes[0] or np.inf))
    bounds = own.bounds(changes.deviate(len(sizes) - 1) * np.sqrt(rest))
    gaps = np.where((sizes >= MIN_LABELLED) & (rest > 0), sign * (np.array(bounds) - own.value[0]), 0)
    tones = np.select([(gaps < 0).all(axis=0), (gaps > 0).all(axis=0)], ["bad", "good"], "plain").tolist()
    found = [
        Standing(segment, rows[segment], float(sizes[group]), tones[group])
        for group in whole.segments.order[1:].tolist()
        for segment in [whole.segments.name(group)]
    ]
    return sorted(found, key=lambda each: (not each.judged, worst_first(metric, each.estimate)))


def segment_cards(results: Results) -> Iterator[Card]:
    if not results.periods.featured:
        return
    metric, *others = results.periods.featured
    ranked, overall = of_segments(results, metric), results.periods.values[metric.name].value
    judged = [each for each in ranked if each.judged]
    bars = dict(zip(judged, _bars([each.estimate for each in judged], overall), strict=True))
    columns = [
        results.periods.by_segment(name)
        for name in ("predictions", "labelled", *(each.name for each in others))
    ]
    for dimension in results.settings.dimensions:
        if not (own := [each for each in ranked if each.segment.dimension == dimension]):
            continue
        lines = []
        for each in own:
            made, labelled, *rest = (figure(column[each.segment].value) for column in columns)
            verdict = _VERDICTS[each.tone] if each.judged else each.estimate.reason or "too few rows"
            cells = each.segment.value, made, labelled, figure(each.estimate.value)
            lines.append(Line([*cells, bars.get(each, ""), verdict, *rest], each.tone))
        heads = [
            dimension,
            "predictions",
            "labelled",
            metric.name,
            "95% interval",
            "",
            *(each.name for each in others),
        ]
        caption = (
            f"The upright line is the whole population, at {figure(overall)}. "
            "A segment is called worse or better only where chance does not explain the gap."
        )
        yield Card(f"By {dimension}", caption, table=Table(heads, lines, (0, 4, 5)), wide=True)


def class_cards(results: Results, first: str) -> Iterator[Card]:
    """The metrics that have a value for each class, in the order of the one called `first`."""
    columns = {
        name: results.periods.by_class(name)
        for name in results.periods.whole.metrics
        if name.startswith("class_")
    }
    others = {
        name: own for name, own in columns.items() if any(row.value is not None for row in own.values())
    }
    if not (leading := others.pop(first, None)):
        return
    sides = [results.periods.by_class(side) for side in ("label_ratio", "predicted_ratio")]

    def of(column: Mapping[str, Row], name: str) -> float | None:
        return column[name].value if name in column else None

    classes = sorted(leading, key=lambda name: (leading[name].value is None, leading[name].value or 0, name))
    lines = [
        Line(
            [
                name,
                *(percent(of(side, name) or 0) for side in sides),
                figure(leading[name].value),
                bar,
                *(figure(of(other, name)) for other in others.values()),
            ]
        )
        for name, bar in zip(classes, _bars([leading[name] for name in classes], None), strict=True)
    ]
    heads = ["class", "of labels", "of predictions", first, "95% interval", *others]
    table = Table([each.removeprefix("class_") for each in heads], lines, (0, 4))
    yield Card("By class", "Each class against the rest, worst first.", table=table, wide=True)


def _bars(estimates: Sequence[Row], overall: float | None) -> list[Bar | str]:
    """On one scale. An interval far wider than the values' own range runs off its ends."""
    values = [each for each in (overall, *(each.value for each in estimates)) if each is not None]
    ends = [(each.lower, each.upper) for each in estimates]
    reach = sorted(upper - lower for lower, upper in ends if lower is not None and upper is not None) or [0.0]
    pad = max(0.6 * reach[len(reach) // 2], (max(values) - min(values)) / 20) or 1.0
    low, width = min(values) - pad, max(values) - min(values) + 2 * pad

    def place(value: float) -> float:
        return round(min(100.0, max(0.0, (value - low) / width * 100)), 1)

    def bar(value: float, *ends: float | None) -> Bar:
        lower, upper = (place(value if end is None else end) for end in ends)
        return Bar(place(value), lower, upper, None if overall is None else place(overall))

    return ["" if each.value is None else bar(each.value, each.lower, each.upper) for each in estimates]
