"""Charts along time: an evaluation's periods, or the views that a replay read."""

from collections.abc import Collection, Iterator, Sequence
from itertools import cycle, pairwise, product
from typing import Any

import numpy as np
import polars as pl

from monitor.analysis import ranking, signals
from monitor.analysis.catalog import is_compared
from monitor.analysis.changes import Change
from monitor.analysis.episodes import Episode
from monitor.analysis.settings import MIN_LABELLED
from monitor.analysis.signals import Signal
from monitor.base.figures import number
from monitor.engine.segments import WHOLE, Segment
from monitor.outputs.report import plots
from monitor.outputs.report.parts import Card, Figure
from monitor.outputs.report.plots import BLUE, COLOURS, GREEN, GREY, INK, PURPLE, RED, Trace, axis, chart
from monitor.outputs.report.results import Estimated, Results
from monitor.outputs.wording import interval
from monitor.tally import Floats
from monitor.tasks.metric import Metric

_BUCKETS = 300  # of a replay's steps; each keeps its lowest and its highest value
_MOST_SEGMENTS = 5  # on one chart, unless the findings name more
_ROWS_A_POINT = 20  # with fewer, a segment's line is only noise
_VIEWS = {
    "arrived": ("arrived", BLUE, "solid"),
    "nowcast": ("nowcast (an estimate)", PURPLE, "5px,3px"),
    "recent": ("recent", BLUE, "solid"),
    "settled": ("settled", GREEN, "solid"),
}


def about(results: Results, shown: Sequence[Card]) -> str:
    traces = [trace for each in shown if each.figure for trace in each.figure["data"]]
    bands = " Bands are 95% intervals." * plots.has_intervals(traces)
    if results.steps is None:
        return f"Each point is one period's predictions.{bands}"
    final = " Only the view “settled” is final." * any(each["name"] == "settled" for each in traces)
    return (
        f"What the daemon would have shown for the window {results.settings.longest.name}, drawn where the "
        f"window ends.{final}{bands}"
    )


def cards(results: Results) -> Iterator[Card]:
    if results.steps is None and len(results.periods) < 2:
        return
    for place, metric in enumerate(_charted(results)):
        views = _telling(results, metric)
        if results.steps:
            traces = _views(results, metric, views)
        else:
            traces = _periods(results, signals.of_metric(metric), BLUE)
        if traces:
            figure = _along_time(results, traces + _reference(results, metric))
            _draw_checks(results, metric, figure)
            _draw_changes(results, _changes(results, metric), figure)
            yield Card(metric.name, metric.help, figure, wide=not place)
        is_apart = results.steps and not place and "nowcast" not in views
        if is_apart and results.read("nowcast", metric.name)["value"].count():
            caption = (
                "An estimate of where each window would settle, made while its labels were on their way."
            )
            figure = _along_time(results, _views(results, metric, ["nowcast", "settled"]))
            yield Card(f"Nowcast of {metric.name}", caption, figure, wide=True)
    if results.estimated and results.estimated.whole.value is not None:
        yield _estimated(results, results.estimated)
    if len(results.periods) > 1:
        yield from _distributions(results)
        yield _volume(results)


def _changes(results: Results, metric: Metric) -> list[Change]:
    if metric == results.periods.headline:
        return results.course.changes
    return [each.change for each in results.other_falls if each.metric == metric]


def _charted(results: Results) -> list[Metric]:
    settings = results.settings
    checked = [check.metrics[0] for check in settings.all_checks if check.configured and not check.classes]
    checked = [each for each in checked if not is_compared(each)]
    if results.steps is None:
        return list(
            dict.fromkeys(
                [*results.periods.featured, *(each for each in checked if each in settings.task.metrics)]
            )
        )
    featured = results.periods.featured or [settings.metrics[name] for name in settings.task.headlines]
    drifts = [settings.metrics[f"{each.name}_psi"] for each in settings.task.distributions if not each.labels]
    read = (each for each in drifts if results.read("recent", each.name)["value"].count())
    return list(dict.fromkeys([*featured, *checked, *list(read)[:1]]))


def _along_time(
    results: Results, traces: list[Trace], y: dict[str, Any] | None = None, **layout: Any
) -> Figure:
    x = axis("piece", showgrid=False, tickformat="d")
    if results.timed:
        x = axis(type="date", showgrid=False, range=_extent(results))
    several = len({each["name"] for each in traces}) > 1
    return chart(traces, x, y or axis(), shapes=[], showlegend=several, **layout)


def _extent(results: Results) -> list[str]:
    """The same for every chart, so that they can be read against each other."""
    times = [at for each in results.periods for at in each[:2] if at is not None]
    if steps := results.steps:
        times += [steps[0] - steps.step, steps[-1] + steps.step]
    return [results.periods.local(min(times)), results.periods.local(max(times))]


# An evaluation's periods, which a replay has too.


def _middles(results: Results, edges: Sequence[int]) -> list[str | float]:
    """Of the periods from each edge up to the next."""
    periods = results.periods
    return [
        (first + 1 + last) / 2 if start is None or end is None else periods.local((start + end) // 2)
        for first, last in pairwise(edges)
        for start, end in [(periods[first].start, periods[last - 1].end)]
    ]


def _edge(results: Results, period: int) -> str | float:
    """Where a period begins, or the last one ends."""
    at = results.periods[period].start if period < len(results.periods) else results.periods[-1].end
    return period + 0.5 if at is None else results.periods.local(at)


def _periods(
    results: Results, signal: Signal, colour: str, name: str = "each period", segment: Segment = WHOLE
) -> list[Trace]:
    """A band, and its line."""
    found, rows = signals.by_period(results.periods, signal, segment)
    edges, least = list(range(len(rows) + 1)), 0.0
    if segment != WHOLE:
        if (joined := _joined(rows)) != edges:
            edges, rows = joined, np.add.reduceat(rows, joined[:-1])
            found = signals.levels(results.periods, signal, edges, [segment])
        least = min(_ROWS_A_POINT, rows.max())
    x = _middles(results, edges)
    numbers = np.array([found.value, *found.bounds()])
    value, lower, upper = np.where(np.isnan(numbers) | (rows < least), None, numbers).tolist()  # type: ignore[call-overload]
    if all(each is None for each in value):
        return []
    notes = [
        f"{plots.text(name)}, from {results.periods.begins(place)}: <b>{signal.spell(each)}</b>"
        + ("" if low is None else f" ({interval(low, high, signal.spell)})")
        for place, each, low, high in zip(edges[:-1], value, lower, upper, strict=True)
    ]
    dots: Trace = {"mode": "lines+markers", "marker": {"size": 5 if len(x) <= 60 else 3}}
    line = plots.line(name, x, value, colour, text=notes, hoverinfo="text", **dots)
    return [plots.band(name, x, lower, upper, colour), line]


def _estimated(results: Results, found: Estimated) -> Card:
    name, colour, dash = _VIEWS["nowcast"]
    metric, x = (
        results.settings.metrics[found.whole.metric],
        _middles(results, range(len(found.by_period) + 1)),
    )
    value, lower, upper = zip(
        *((each.value, each.lower, each.upper) for each in found.by_period), strict=True
    )
    notes = [
        f"from {results.periods.begins(place)}: <b>{number(each.value)}</b> {each.reason or ''}"
        for place, each in enumerate(found.by_period)
    ]
    traces = [
        plots.band(name, x, lower, upper, colour),
        plots.line(name, x, value, colour, dash, text=notes, hoverinfo="text"),
        *_periods(results, signals.of_metric(metric), BLUE, "labelled rows")[1:],
        *_reference(results, metric),
    ]
    caption = (
        "Where labels are lacking it is from the scores, and cannot see the world change under the model."
    )
    return Card(f"Nowcast of {metric.name}", caption, _along_time(results, traces), wide=True)


def _joined(rows: Floats) -> list[int]:
    """The edges of runs of periods that have enough rows for a point, or none at all.

    >>> _joined(np.array([0, 30, 8, 0, 15, 40, 3]))
    [0, 1, 2, 5, 6, 7]
    """
    edges, held = [0], 0.0
    for place, each in enumerate(rows, 1):
        held += each
        if not 0 < held < _ROWS_A_POINT or place == len(rows):
            edges.append(place)
            held = 0.0
    return edges


def segment_cards(results: Results, named: Collection[Segment]) -> Iterator[Card]:
    """Those that the findings have `named` are drawn, however small or many."""
    if not (metric := results.periods.headline) or len(results.periods) < 2:
        return
    signal, least = signals.of_metric(metric), _ROWS_A_POINT * len(results.periods)
    ranked = [each for each in results.standings if each.rows >= least or each.segment in named]
    ranked.sort(key=lambda each: (each.segment not in named, -each.rows))
    for dimension in results.settings.dimensions:
        own = [each.segment for each in ranked if each.segment.dimension == dimension]
        told = sum(each in named for each in own)
        styles = cycle(product(("solid", "5px,3px", "dot"), COLOURS))
        traces = [
            line | {"line": line["line"] | {"dash": dash}}
            for segment, (dash, colour) in zip(own[: max(told, _MOST_SEGMENTS)], styles, strict=False)
            for line in _periods(results, signal, colour, segment.value, segment)[1:]
        ]
        if len(traces) > 1 or (traces and told):
            which = "The segments that the findings name" if told else "The largest segments"
            caption = (
                f"{which}{', then the largest' * (0 < told < len(traces))}. In hindsight. "
                f"Periods with under {_ROWS_A_POINT} of a segment's rows are put together."
            )
            figure = _along_time(results, traces)
            figure["layout"]["showlegend"] = True
            yield Card(
                f"{metric.name} by {dimension}",
                caption,
                figure,
                wide=len(results.periods) > 30 or len(traces) > _MOST_SEGMENTS,
            )


def _distributions(results: Results) -> Iterator[Card]:
    """A signal's mean is a metric, and has its chart already."""
    means, shares = [], []
    for of in () if results.settings.task.is_own_label else results.settings.task.distributions:
        followed = signals.of_distribution(results.periods, of)
        side = ("labels", GREY) if of.labels else ("predictions", BLUE)
        if of.numeric:
            means += [(each, side[1], of.what) for each in followed]
        elif len(followed) == 1:
            shares.append((followed[0], side[1], side[0]))
        elif followed:
            lines = [
                (each, colour, each.class_ or "") for each, colour in zip(followed, COLOURS, strict=False)
            ]
            yield _followed(results, f"Classes in the {side[0]}", "The share of each of the largest.", lines)
    if shares:
        yield _followed(
            results,
            f"Share of “{shares[0][0].class_}”",
            f"In the {' and in the '.join(name for *_, name in shares)}.",
            shares,
        )
    if means:
        yield _followed(
            results,
            f"Mean of the {' and '.join(name for *_, name in means)}",
            "A shift in the model's output shows before any label comes.",
            means,
        )


def _followed(results: Results, title: str, caption: str, lines: Sequence[tuple[Signal, str, str]]) -> Card:
    traces = [trace for each in lines for trace in _periods(results, *each)]
    y = axis(tickformat=".2~%", rangemode="tozero") if lines[0][0].class_ is not None else axis()
    return Card(title, caption, _along_time(results, traces, y))


def _volume(results: Results) -> Card:
    made, labelled = (
        results.periods.by_period.values[name].value[: len(results.periods)]
        for name in ("predictions", "labelled")
    )
    rest = "not labelled" if results.settings.default is None else "took the default label"
    widths = [
        0.88 if start is None or end is None else 0.88 * (end - start) / 1000
        for start, end, _ in results.periods
    ]
    traces = [
        plots.bars(
            name, _middles(results, range(len(made) + 1)), counts, colour, width=widths, yhoverformat=",.0f"
        )
        for name, counts, colour in (
            ("labelled", labelled, plots.faint(BLUE, 0.6)),
            (rest, made - labelled, plots.faint(GREY, 0.35)),
        )
        if counts.any()
    ]
    figure = _along_time(results, traces, barmode="stack")
    return Card("Volume", "Predictions in each period, by their own time.", figure)


# A replay's views.


def by_window(results: Results, view: str, metric: str) -> pl.DataFrame:
    """The last reading of each window. By where the window ends, an estimate lines up with what settled."""
    return results.read(view, metric).unique("end", keep="last", maintain_order=True)


def _telling(results: Results, metric: Metric) -> list[str]:
    """The view that a user would watch live, and the final one. More lines would hide each other."""
    read = [view for view in _VIEWS if results.read(view, metric.name)["value"].count()]
    if "recent" in read and (not metric.labels or metric.name == "label_coverage"):
        return ["recent"]
    return [*[view for view in read if view != "settled"][:1], *({"settled"} & set(read))]


def _views(results: Results, metric: Metric, views: Sequence[str]) -> list[Trace]:
    bands, lines = [], []
    for view in views:
        readings = by_window(results, view, metric.name)
        name, colour, dash = _VIEWS[view]
        x, value, lower, upper = _thinned(results, readings, "end")
        # A value between two holes has no line to show it.
        dots = {"mode": "lines+markers", "marker": {"size": 4}} if len(x) <= 20 or None in value else {}
        bands.append(plots.band(name, x, lower, upper, colour))
        lines.append(plots.line(name, x, value, colour, dash, **dots))
    return bands + lines


def _thinned(results: Results, readings: pl.DataFrame, by: str) -> list[list[Any]]:
    """The columns x, value, lower and upper, with a hole wherever windows were empty."""
    assert results.steps
    stride = max(results.steps.step, results.settings.longest.pane)
    runs = (pl.col(by).dt.epoch("us").diff() > 2 * stride).fill_null(False) | pl.col("value").is_null()
    bucket, value = pl.int_range(pl.len()) * _BUCKETS // pl.len(), pl.col("value")
    place = pl.int_range(pl.len())
    kept = (
        readings.with_columns(run=runs.cum_sum(), bucket=bucket)
        .drop_nulls("value")
        .filter(((place == value.arg_min()) | (place == value.arg_max())).over("bucket"))
    )
    points: list[tuple[Any, ...]] = []
    for run in kept.partition_by("run"):
        points += [
            (results.periods.local(at), *rest)
            for at, *rest in run.select(by, "value", "lower", "upper").iter_rows()
        ]
        points.append((points[-1][0], None, None, None))
    return [[point[side] for point in points[:-1]] for side in range(4)]


# What is drawn over both.


def _reference(results: Results, metric: Metric) -> list[Trace]:
    """A level that rests on a few rows is no mark to hold others against."""
    counts = pl.concat(results.read("reference", name) for name in ranking.counts(metric))
    sizes = counts.group_by("at").agg(rows=pl.col("value").sum()).filter(pl.col("rows") >= MIN_LABELLED)
    readings = results.read("reference", metric.name).join(
        sizes, "at", "semi", nulls_equal=True, maintain_order="left"
    )
    if not readings["value"].count() or metric.unit == "count":
        return []
    if results.steps:
        x, y, *_ = _thinned(results, readings, "at")
    else:
        x, y = [_edge(results, 0), _edge(results, len(results.periods))], [readings["value"][0]] * 2
    name = "reference" if results.steps or results.reference else "reference (the first piece)"
    return [plots.line(name, x, y, GREY, "dot")]


def lasted(results: Results, episode: Episode) -> tuple[str, str] | None:
    """A failing step stands until the next one. A failing piece is the span of its predictions."""
    if episode.first is None or episode.last is None or episode.start is None:
        return None
    if results.steps is None:
        return results.periods.local(episode.start), results.periods.local(episode.last)
    until = int(episode.last.timestamp() * 1e6) + results.steps.step
    return results.periods.local(episode.first), results.periods.local(until)


def _draw_checks(results: Results, metric: Metric, figure: Figure) -> None:
    checks = {
        each.name: each
        for each in results.settings.all_checks
        if not each.class_
        and metric
        in ([results.periods.headline] if results.periods.headline in each.metrics else each.metrics)
    }
    failing = (lasted(results, each) for each in results.episodes if each.check in checks)
    spans: list[list[str]] = []
    for start, end in sorted(filter(None, failing)):
        if spans and start <= spans[-1][1]:  # those of several segments overlap
            spans[-1][1] = max(end, spans[-1][1])
        else:
            spans.append([start, end])
    if spans:
        path = "".join(f"M{start},0V1H{end}V0Z".replace(" ", "_") for start, end in spans)
        shade = {"fillcolor": plots.faint(RED, 0.12), "layer": "below", "line": {"width": 0}}
        _draw(figure, "a check fails", type="path", path=path, yref="paper", **shade)
    for check in checks.values():
        if check.rule in ("min", "max"):
            across = {"xref": "paper", "x0": 0, "x1": 1, "y0": check.bound, "y1": check.bound}
            style = {"color": RED, "width": 1, "dash": "4px,3px"}
            _draw(figure, f"{check.rule} {check.bound:g}", type="line", line=style, **across)


def _draw(figure: Figure, name: str, **shape: Any) -> None:
    layout = figure["layout"]
    first = all(each["name"] != name for each in layout["shapes"])
    layout["shapes"].append({"name": name, "legendgroup": name, "showlegend": first, **shape})
    layout["showlegend"] = True


def _draw_changes(results: Results, changes: Sequence[Change], figure: Figure) -> None:
    for place, change in enumerate(changes):
        at = _edge(results, change.at)
        upright = {"yref": "paper", "y0": 0, "y1": 1, "x0": at, "x1": at}
        _draw(figure, "change", type="line", line={"color": INK, "width": 1, "dash": "4px,3px"}, **upright)
        if results.steps is None:
            x = [_edge(results, change.start), at, None, at, _edge(results, change.end)]
            before, after = change.levels
            y = [before, before, None, after, after]
            style: Trace = {
                "line": {"color": INK, "width": 1.2},
                "hoverinfo": "skip",
                "showlegend": not place,
            }
            figure["data"].append(plots.line("level", x, y, INK, legendgroup="level", **style))
