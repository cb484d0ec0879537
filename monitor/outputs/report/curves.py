"""Charts of ranked scores: ROC, precision and recall, calibration, and the choice of a threshold.

Each `Curves` here holds one curve.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from monitor.base.figures import figure
from monitor.outputs.report import plots
from monitor.outputs.report.parts import Card
from monitor.outputs.report.plots import BLUE, COLOURS, GREEN, INK, ORANGE, RED, Trace, axis, chart
from monitor.tally import Floats, Groups, Ints
from monitor.tasks import stats
from monitor.tasks.binary import Binary
from monitor.tasks.curves import Curves

_POINTS = 150  # along each of a curve's measures
_BINS = 10
_UNIT: dict[str, Any] = {"range": [-0.01, 1.01]}
_HOVER = "%{fullData.name}<br>threshold %{customdata:.4~g}: %{x:.3f}, %{y:.3f}<extra></extra>"


def roc(curves: Mapping[str, Curves], caption: str, *marks: Trace) -> Card:
    traces = [plots.guide("chance", [0, 1], [0, 1])]
    for (name, curve), colour in zip(curves.items(), COLOURS, strict=False):
        tp, fp, kept = curve.hits, curve.misses, _thinned(curve)
        x, y = (np.append(0, each[kept] / each[-1]) for each in (fp, tp))
        scores = [None, *plots.column(curve.scores[kept])]
        traces.append(plots.line(name, x, y, colour, customdata=scores, hovertemplate=_HOVER))
    axes = axis("false positive rate", **_UNIT), axis("recall", **_UNIT)
    return Card("ROC curve", caption, chart([*traces, *marks], *axes, hovermode="closest"))


def precision_recall(
    curves: Mapping[str, Curves], positives: Mapping[str, float], caption: str, *marks: Trace
) -> Card:
    """`positives` is what each curve could have found."""
    traces = []
    for (name, curve), colour in zip(curves.items(), COLOURS, strict=False):
        tp, fp, kept = curve.hits, curve.misses, _thinned(curve)
        x, y = tp[kept] / positives[name], (tp / (tp + fp))[kept]
        scores = plots.column(curve.scores[[0, *kept]])
        traces.append(plots.line(name, [0, *x], [y[0], *y], colour, customdata=scores, hovertemplate=_HOVER))
        traces[-1]["line"]["shape"] = "vh"  # the steps whose area is the average precision
    axes = axis("recall", **_UNIT), axis("precision", **_UNIT)
    layout = chart([*traces, *marks], *axes, hovermode="closest", showlegend=True)
    return Card("Precision and recall", caption, layout)


def calibration(curves: Mapping[str, Curves]) -> Card:
    traces, top = [], 0.0
    for (name, curve), colour in zip(curves.items(), COLOURS, strict=False):
        weight = curve.positive + curve.negative
        tenth = ((np.cumsum(weight) - weight / 2) / weight.sum() * _BINS).astype(int)
        rows, scores, hits = (
            np.bincount(tenth, each)[np.unique(tenth)]
            for each in (weight, weight * curve.scores, curve.positive)
        )
        trace = plots.line(name, scores / rows, hits / rows, colour, mode="lines+markers", cliponaxis=False)
        if len(curves) == 1:
            misses = rows - hits
            with np.errstate(all="ignore"):
                found = stats.proportion(
                    hits, misses, hits * curve.positive_spread, misses * curve.negative_spread, ""
                )
            trace["error_y"] = plots.whiskers(found.value, *found.bounds())
        traces.append(trace)
        top = max(top, *trace["x"], *trace["y"])
    reach = {"range": [0, min(1.01, 1.15 * top)]}
    return Card(
        "Calibration",
        "Tenths of the rows, by score. Below the dotted line the scores promise too much.",
        chart(
            [plots.guide("perfect", [0, 1], [0, 1]), *traces],
            axis("mean score", **reach),
            axis("share that was positive", **reach),
            hovermode="closest",
        ),
    )


def thresholds(tally: Groups, curve: Curves, task: Binary) -> Iterator[Card]:
    tp, fp = curve.hits, curve.misses
    name, square = "f1" if task.beta == 1 else "fbeta", task.beta**2
    f = (1 + square) * tp / (square * tp[-1] + tp + fp)
    passed = int(np.count_nonzero(curve.scores >= task.threshold))

    def against(
        what: str, values: Floats, best: int, with_none: float, colour: str
    ) -> tuple[str, list[Trace]]:
        kept, now = np.union1d(_thinned(curve), [best]), float(values[passed - 1]) if passed else with_none
        at = float(curve.scores[best])
        caption = (
            f"On these rows the best threshold is {at:.4g}, where {what} is {figure(values[best])}. "
            f"At the configured {task.threshold:g} it is {figure(now)}."
        )
        return caption, [
            plots.line(what, curve.scores[kept], values[kept], colour),
            plots.mark(f"configured, {task.threshold:g}", task.threshold, now, INK),
            plots.mark(f"best, {at:.4g}", at, float(values[best]), RED, "diamond"),
        ]

    caption, traces = against(name, f, int(np.argmax(f)), 0.0, BLUE)
    kept = _thinned(curve)
    sides = [
        plots.line("precision", curve.scores[kept], (tp / (tp + fp))[kept], GREEN, "dot"),
        plots.line("recall", curve.scores[kept], (tp / tp[-1])[kept], ORANGE, "dot"),
    ]
    caption += "" if task.costs else " Set costs to see what the mistakes cost."
    yield Card(
        f"{name} against the threshold", caption, chart([*sides, *traces], axis("threshold"), axis(**_UNIT))
    )
    if task.costs and (tally.has("costed")[0] or not task.cost_fields):
        cost, [of_none] = task.cost_curve(tally, curve)
        caption, traces = against("cost", cost, int(np.argmin(cost)), of_none, BLUE)
        if of_none < cost.min():
            caption += f" Predicting no positives at all costs less: {figure(of_none)}."
        yield Card(
            "Cost against the threshold",
            caption,
            chart(traces, axis("threshold"), axis("total cost", rangemode="tozero")),
        )


def _thinned(curve: Curves) -> Ints:
    """Enough of a curve's points to draw it, whichever of its measures is on an axis."""
    last = len(curve.scores) - 1
    measures = curve.hits, curve.misses, -curve.scores / 2
    found = [each.searchsorted(np.linspace(each[0], each[-1], _POINTS)) for each in measures]
    return np.unique(np.concatenate([*found, [0, last]]).clip(max=last))
