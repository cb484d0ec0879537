"""Segments and classes side by side, worst first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from monitor.analysis.readings import Row
from monitor.analysis.standings import Standing
from monitor.base.figures import figure, percent
from monitor.outputs.report.parts import Bar, Card, Line, Table, Tone
from monitor.outputs.report.results import Results


def order(results: Results) -> str:
    if not results.compared:
        return "Worst first, by the kinder end of the interval."
    since = f"around {results.periods.begins(results.change.at)}" if results.change else "from the reference"
    return f"Worst first, by what each adds to the change {since}."


def segment_cards(results: Results) -> Iterator[Card]:
    periods, ranked, sides = results.periods, results.standings, results.compared or ()
    if not ranked:
        return
    metric, *others = periods.featured
    overall, judged = periods.values[metric.name].value, [each for each in ranked if each.judged]
    bars = dict(zip(judged, _bars([each.estimate for each in judged], overall), strict=True))
    columns = [
        periods.by_segment(name) for name in ("predictions", "labelled", *(each.name for each in others))
    ]
    compared = dict(zip(("before", "after") if results.change else ("reference",), sides, strict=False))
    for dimension in results.settings.dimensions:
        if not (own := [each for each in ranked if each.segment.dimension == dimension]):
            continue
        lines = []
        for each in own:
            made, labelled, *rest = (figure(column[each.segment].value) for column in columns)
            verdict, tone = _verdict(each)
            cells = (
                each.segment.value,
                made,
                labelled,
                figure(each.estimate.value),
                bars.get(each, ""),
                verdict,
            )
            levels = (figure(side.value(each.segment)) for side in compared.values())
            lines.append(Line([*cells, *levels, *rest], tone))
        drawn = [each.estimate for each in own if each.judged]
        heads = [dimension, "predictions", "labelled", metric.name, _over_bars(drawn), "", *compared]
        caption = f"The whole population is at {figure(overall)}. No segment has enough rows to be judged."
        if drawn:
            caption = (
                f"The upright line is the whole population, at {figure(overall)}. A segment is called worse "
                "or better than the whole at the same times, and only where chance does not explain the gap."
            )
        table = Table([*heads, *(each.name for each in others)], lines, (0, 4, 5))
        yield Card(f"By {dimension}", caption, table=table, wide=True)


def _verdict(standing: Standing) -> tuple[str, Tone]:
    if not standing.judged:
        return standing.estimate.reason or "too few rows", "plain"
    if not standing.clear:
        return "", "plain"
    return ("worse", "bad") if standing.worse else ("better", "good")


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
    heads = ["class", "of labels", "of predictions", first, _over_bars(leading.values()), *others]
    table = Table([each.removeprefix("class_") for each in heads], lines, (0, 4))
    yield Card("By class", "Each class against the rest, worst first.", table=table, wide=True)


def _over_bars(estimates: Iterable[Row]) -> str:
    return "95% interval" * any(each.lower is not None for each in estimates)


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
