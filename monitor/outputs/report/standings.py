"""Segments and classes side by side, worst first."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from monitor.analysis.settings import MIN_LABELLED
from monitor.engine.segments import WHOLE, Segment
from monitor.metric import Metric
from monitor.outputs.report import changes
from monitor.outputs.report.evidence import Evidence, rows
from monitor.outputs.report.parts import Bar, Card, Line, Table, Tone, figure, percent
from monitor.stats import Estimate

_VERDICTS: dict[Tone, str] = {"bad": "worse", "good": "better", "plain": ""}


class Standing(NamedTuple):
    segment: Segment
    estimate: Estimate
    rows: float
    tone: Tone  # against the whole population, where chance does not explain the gap

    @property
    def judged(self) -> bool:
        return self.estimate.value is not None and self.rows >= MIN_LABELLED


def of_segments(evidence: Evidence, metric: Metric) -> list[Standing]:
    """Worst first, then those with too few rows to judge."""
    sheet, sign = evidence.whole, -1 if metric.better == "lower" else 1
    overall, z = sign * (evidence.values[metric.name].value or 0.0), changes.deviate(len(sheet.values) - 1)
    found = []
    for segment, values in sheet.values.items():
        standing = Standing(
            segment, values[metric.name], rows(sheet.tallies[segment], metric.labels), "plain"
        )
        # A segment is part of the whole, so chance moves it less far from that than from the truth.
        rest = 1 - standing.rows / (rows(evidence.tally, metric.labels) or math.inf)
        if standing.judged and rest > 0 and (bounds := standing.estimate.bounds(z * math.sqrt(rest))):
            worst, best = sorted(sign * each for each in bounds)
            standing = standing._replace(
                tone="bad" if best < overall else "good" if worst > overall else "plain"
            )
        found += [standing] if segment != WHOLE else []
    return sorted(
        found,
        key=lambda each: (not each.judged, each.estimate.value is None, sign * (each.estimate.value or 0)),
    )


def segment_cards(evidence: Evidence) -> Iterator[Card]:
    if not evidence.featured:
        return
    metric, *others = evidence.featured
    ranked, overall = of_segments(evidence, metric), evidence.values[metric.name].value
    judged = [each for each in ranked if each.judged]
    bars = dict(zip(judged, _bars([each.estimate for each in judged], overall), strict=True))
    for dimension in evidence.settings.dimensions:
        if not (own := [each for each in ranked if each.segment.dimension == dimension]):
            continue
        lines = []
        for each in own:
            values = evidence.whole.values[each.segment]
            counts = [figure(values[name].value) for name in ("predictions", "labelled")]
            verdict = _VERDICTS[each.tone] if each.judged else each.estimate.reason or "too few rows"
            rest = [figure(values[other.name].value) for other in others]
            lines.append(
                Line(
                    [
                        each.segment.value,
                        *counts,
                        figure(each.estimate.value),
                        bars.get(each, ""),
                        verdict,
                        *rest,
                    ],
                    each.tone,
                )
            )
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


def class_cards(evidence: Evidence, first: str) -> Iterator[Card]:
    """The metrics that have a value for each class, in the order of the one called `first`."""
    values = evidence.values
    keys = [key for key in values if isinstance(key, tuple) and values[key].value is not None]
    defined = [
        name
        for name in evidence.whole.metrics
        if name.startswith("class_") and any(key[0] == name for key in keys)
    ]
    if first not in defined:
        return
    others = [name for name in defined if name != first]

    def of(metric: str, name: str) -> Estimate:
        return values.get((metric, name), Estimate(None))

    classes = sorted(
        (key[1] for key in values if isinstance(key, tuple) and key[0] == first),
        key=lambda name: (of(first, name).value is None, of(first, name).value or 0, name),
    )
    lines = [
        Line(
            [
                name,
                *(percent(of(side, name).value or 0) for side in ("label_ratio", "predicted_ratio")),
                figure(of(first, name).value),
                bar,
                *(figure(of(other, name).value) for other in others),
            ]
        )
        for name, bar in zip(classes, _bars([of(first, name) for name in classes], None), strict=True)
    ]
    heads = ["class", "of labels", "of predictions", first, "95% interval", *others]
    table = Table([each.removeprefix("class_") for each in heads], lines, (0, 4))
    yield Card("By class", "Each class against the rest, worst first.", table=table, wide=True)


def _bars(estimates: Sequence[Estimate], overall: float | None) -> list[Bar | str]:
    """On one scale. An interval far wider than the values' own range runs off its ends."""
    values = [each for each in (overall, *(each.value for each in estimates)) if each is not None]
    bounds = [each.bounds() for each in estimates]
    reach = sorted(ends[1] - ends[0] for ends in bounds if ends) or [0.0]
    pad = max(0.6 * reach[len(reach) // 2], (max(values) - min(values)) / 20) or 1.0
    low, width = min(values) - pad, max(values) - min(values) + 2 * pad

    def place(value: float) -> float:
        return round(min(100.0, max(0.0, (value - low) / width * 100)), 1)

    def bar(value: float, ends: tuple[float, float] | None) -> Bar:
        lower, upper = ends or (value, value)
        return Bar(place(value), place(lower), place(upper), None if overall is None else place(overall))

    return [
        "" if each.value is None else bar(each.value, ends)
        for each, ends in zip(estimates, bounds, strict=True)
    ]
