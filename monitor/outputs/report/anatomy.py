"""The charts that suit each task, over all the periods as one."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from functools import partial
from typing import Any

import numpy as np

from monitor.analysis.signals import largest
from monitor.base.figures import figure, percent
from monitor.outputs.report import curves, plots, standings
from monitor.outputs.report.parts import Card
from monitor.outputs.report.plots import BLUE, COLOURS, GREEN, GREY, INK, RED, Trace, axis, chart, named
from monitor.outputs.report.results import Results
from monitor.tally import Floats, Groups, Ints
from monitor.tally.floats import EXACT
from monitor.tasks import boxes, stats
from monitor.tasks.binary import Binary
from monitor.tasks.clustering import Clustering
from monitor.tasks.curves import Curves, against_the_rest, by_score
from monitor.tasks.detection import Detection
from monitor.tasks.feedback import Feedback
from monitor.tasks.multiclass import Multiclass
from monitor.tasks.multilabel import Multilabel
from monitor.tasks.ranking import AT_K, Ranking
from monitor.tasks.regression import Regression
from monitor.tasks.signals import Signals
from monitor.tasks.transcription import EDITS, Transcription

_MOST_CLASSES = 16  # on an axis
_MOST_CURVES = 6
_BINS = 70  # at the most
_SHARE = {"tickformat": ".2~%", "rangemode": "tozero"}

Bins = tuple[Floats, Floats]  # rising values, and their counts


def cards(results: Results) -> Iterator[Card]:
    tally = results.periods.tally
    match task := results.settings.task:
        case Binary():
            yield from _binary(results, task)
        case Multiclass():
            yield from _confusion(tally, "Confusion matrix", "predicted")
            yield from _class_shares(tally)
            yield from _each_against_the_rest(tally, partial(task.curves, tally))
            yield from standings.class_cards(results, "class_f1")
        case Multilabel():
            yield from _class_shares(tally)
            yield from _each_against_the_rest(tally, partial(_multilabel_curves, tally))
            yield from standings.class_cards(results, "class_f1")
        case Regression():
            yield from _quantile_coverage(results)
            yield from _regression(results)
        case Ranking():
            yield from _ranking(results, task)
        case Detection():
            yield from _detection(results)
            yield from _class_shares(tally)
            yield from standings.class_cards(results, "class_average_precision")
        case Clustering():
            yield from _confusion(tally, "Classes in each cluster", "cluster")
            yield from _cluster_sizes(tally)
        case Transcription():
            yield from _transcription(results)
        case Feedback():
            yield from _feedback(results)
        case Signals():
            yield from _signals(results, task)


# Classes.


def _binary(results: Results, task: Binary) -> Iterator[Card]:
    tally, (no, yes) = results.periods.tally, task.class_names
    value = {key: each.value for key, each in results.periods.values.items()}
    if value["roc_auc"] is not None:
        with np.errstate(all="ignore"):
            curve = task.curves(tally)
        model, positives = {"model": curve}, float(curve.positive.sum())
        recall, base = value["recall"] or 0.0, positives / (positives + float(curve.negative.sum()))
        yield curves.roc(
            model,
            f"Every threshold at once. The area under the curve is {figure(value['roc_auc'])}.",
            plots.mark("as predicted", 1 - (value["specificity"] or 0.0), recall, INK),
        )
        yield curves.precision_recall(
            model,
            {"model": positives},
            f"The average precision is {figure(value['average_precision'])}. Chance gives {figure(base)}.",
            plots.guide("chance", [0, 1], [base, base]),
            *([plots.mark("as predicted", recall, value["precision"], INK)] if value["precision"] else []),
        )
        if task.probabilities:
            yield curves.calibration(model)
        yield from curves.thresholds(results.periods.tally, curve, task)
    yield from _confusion(tally, "Confusion matrix", "predicted", [yes, no])
    sides = {f"label {name}": tally.bins("scores", name) for name in (no, yes)}
    sides = sides if tally.has("scores")[0] else {"all": tally.bins("score")}
    caption = "The less the labels overlap, the better a threshold can part them."
    yield from _histograms("Scores", caption * (value["roc_auc"] is not None), "score", sides)


def _multilabel_curves(tally: Groups, keys: Ints) -> Curves:
    scored = tally.amount("scored")
    return against_the_rest(tally, keys, scored, scored * scored / stats.size(tally, "scored"))


def _each_against_the_rest(tally: Groups, curve_of: Callable[[Ints], Curves]) -> Iterator[Card]:
    classes = largest(tally.counts("scored_labels"), _MOST_CURVES)
    with np.errstate(all="ignore"):
        given = {name: curve_of(tally.each_with([name])) for name in classes}
    if both := {
        name: curve for name, curve in given.items() if curve.positive.any() and curve.negative.any()
    }:
        caption = "Each class against the rest." + _only(_MOST_CURVES, given)
        yield curves.roc(both, caption)
        yield curves.precision_recall(
            both, {name: each.positive.sum() for name, each in both.items()}, caption
        )
        yield curves.calibration(both)


def _only(limit: int, shown: Sized) -> str:
    return f" These are the {limit} largest." if len(shown) == limit else ""


def _confusion(tally: Groups, title: str, across: str, classes: Sequence[str] = ()) -> Iterator[Card]:
    if not (cells := tally.counts("confusion")):
        return
    down, along = (largest(cells, _MOST_CLASSES, side) for side in (0, 1))
    if across == "predicted":  # the same classes both ways, with the hits on the diagonal
        both = {(name, other): weight for pair, weight in cells.items() for name, other in (pair, pair[::-1])}
        down = along = list(classes) or largest(both, _MOST_CLASSES)
    counts = np.zeros((len(down) + 1, len(along) + 1))
    row, column = ({name: place for place, name in enumerate(each)} for each in (down, along))
    for (actual, predicted), weight in cells.items():
        counts[row.get(actual, -1), column.get(predicted, -1)] += weight
    down, along = (
        [*names, *["(the rest)"] * bool(rest.any())]
        for names, rest in ((down, counts[-1]), (along, counts[:, -1]))
    )
    counts = counts[: len(down), : len(along)]
    shares, roomy = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300), len(along) <= 6
    heatmap = {
        "type": "heatmap",
        "z": [plots.column(row) for row in shares],
        "text": [[figure(each) if each or roomy else "" for each in row] for row in counts.tolist()],
        "texttemplate": "<b>%{text}</b><br>%{z:.1%}" if roomy else "%{text}",
        "hovertemplate": f"label %{{y}}, {across} %{{x}}: %{{text}} (%{{z:.1%}})<extra></extra>",
        # It is drawn as an image. The card shows through it, so ink can be read on it in either theme.
        "colorscale": [[0, plots.faint(BLUE, 0.04)], [1, plots.faint(BLUE, 0.55)]],
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "xgap": 3,
        "ygap": 3,
        "textfont": {"color": INK, **({"size": 13} if roomy else {})},
    }
    bare = {"showline": False, "ticks": ""}
    axes = named(along, across, **bare), named(down, "label", autorange="reversed", **bare)
    layout: dict[str, Any] = {"hovermode": "closest", **({"height": 560} if len(down) > 8 else {})}
    caption = "Each row is a label, shaded by where its rows went."
    yield Card(title, caption, chart([heatmap], *axes, **layout), wide=len(along) > 8)


def _shares(weights: Mapping[tuple[str, ...], float], classes: Sequence[str]) -> list[float]:
    whole = sum(weights.values())
    return [weights.get((name,), 0.0) / whole for name in classes]


def _class_shares(tally: Groups) -> Iterator[Card]:
    sides = {"labels": tally.counts("label_ratio"), "predictions": tally.counts("predicted_ratio")}
    if classes := largest(dict(Counter(sides["labels"]) + Counter(sides["predictions"])), _MOST_CLASSES):
        traces = [
            plots.bars(name, range(len(classes)), _shares(weights, classes), colour)
            for (name, weights), colour in zip(sides.items(), (GREY, BLUE), strict=True)
            if weights
        ]
        caption = "Is a class predicted more, or less, than it occurs?" * (len(traces) > 1) + _only(
            _MOST_CLASSES, classes
        )
        yield Card(
            "Share of each class", caption, chart(traces, named(classes), axis(**_SHARE), showlegend=True)
        )


def _cluster_sizes(tally: Groups) -> Iterator[Card]:
    if clusters := largest(sizes := tally.counts("predicted_ratio"), _MOST_CLASSES):
        trace = plots.bars("share", range(len(clusters)), _shares(sizes, clusters), BLUE)
        caption = f"Each cluster's share of the predictions. There are {len(sizes):,}."
        yield Card("Cluster sizes", caption, chart([trace], named(clusters, "cluster"), axis(**_SHARE)))


# Numbers.


def _regression(results: Results) -> Iterator[Card]:
    tally, value = results.periods.tally, {key: each.value for key, each in results.periods.values.items()}
    caption = f"Above 0 the prediction was too high. The mean, or bias, is {figure(value['bias'])}."
    yield from _histograms(
        "Residuals", caption, "prediction minus label", {"residuals": tally.bins("residuals")}
    )
    if tally.has("misses")[0]:
        shares = np.linspace(0, 0.99, 100)
        median, most = figure(value["abs_error_p50"]), figure(value["abs_error_p95"])
        trace = plots.line("rows within", _quantiles(tally.bins("misses"), shares), shares, BLUE)
        caption = f"Half are within {median}, and 95% within {most}."
        yield Card(
            "How close predictions come",
            caption,
            chart([trace], axis("absolute error"), axis("share of the rows within it", **_SHARE)),
        )
    sides = {"labels": tally.bins("label"), "predictions": tally.bins("prediction")}
    both = all(len(values) for values, _ in sides.values())
    yield from _histograms(
        "Predictions and labels" if both else "Predictions",
        "Do the predictions cover the labels' range?" * both,
        "value",
        sides,
    )
    if both:
        x, y = (_quantiles(each, np.linspace(0.01, 0.99, 50)) for each in sides.values())
        traces = [
            plots.guide("equal", x[[0, -1]], x[[0, -1]]),
            plots.line("percentiles", x, y, BLUE, mode="markers"),
        ]
        caption = (
            "Their percentiles against each other. A slope flatter than the dotted line shuns the extremes."
        )
        yield Card(
            "Quantiles", caption, chart(traces, axis("label"), axis("prediction"), hovermode="closest")
        )


def _quantile_coverage(results: Results) -> Iterator[Card]:
    if rows := results.periods.by_class("quantile_coverage"):
        levels, shares = np.array(sorted((float(level), row.value) for level, row in rows.items()), float).T
        traces = [
            plots.guide("as promised", [0, 1], [0, 1]),
            plots.line("labels", levels, shares, BLUE, mode="lines+markers"),
        ]
        axes = axis("level", range=[0, 1]), axis("share of the labels at or under it", range=[0, 1], **_SHARE)
        caption = "Above the dotted line a quantile is too high, and below it too low."
        yield Card("Coverage of the quantiles", caption, chart(traces, *axes, hovermode="closest"))


def _signals(results: Results, task: Signals) -> Iterator[Card]:
    for name in task.signals:
        median, high, total = (
            figure(results.periods.values[f"{name}_{each}"].value) for each in ("p50", "p95", "sum")
        )
        caption = f"The median is {median}, the 95th percentile {high}, and the sum {total}."
        yield from _histograms(f"Values of {name}", caption, name, {name: results.periods.tally.bins(name)})


def _quantiles(of: Bins, shares: Floats) -> Floats:
    values, through = of[0], np.cumsum(of[1])
    return np.asarray(values[through.searchsorted(shares * through[-1])])


def _histograms(title: str, caption: str, what: str, given: Mapping[str, Bins]) -> Iterator[Card]:
    """On common bins, which leave out the far tails: one outlier would squeeze the rest into a single bar."""
    if not (sides := {name: each for name, each in given.items() if len(each[0])}):
        return
    ends = np.concatenate([_quantiles(each, np.array([0.005, 0.995])) for each in sides.values()]).clip(
        -1e300, 1e300
    )
    low, high = float(ends.min()), float(ends.max())
    # Round bins, set a little early: rounded values then fall evenly, and inside their bins.
    rough = (high - low) / _BINS or abs(low) / _BINS or 1.0
    widths = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    width = float(widths[widths[:-1].searchsorted(rough)])
    if all((values == np.rint(values)).all() for values, _ in sides.values()):
        width = max(width, 1.0)
    traces, style = [], {"width": 0.94 * width, "opacity": 0.6 if len(sides) > 1 else 0.85}
    for (name, (values, counts)), colour in zip(sides.items(), (GREY, BLUE)[-len(sides) :], strict=True):
        inside = (values >= low) & (values <= high)
        bins, place = np.unique(np.floor(values[inside] / width + 0.1), return_inverse=True)
        shares = np.bincount(place, counts[inside]) / counts.sum()
        traces.append(plots.bars(name, (bins + 0.4) * width, shares, colour, **style))
    yield Card(
        title, caption, chart(traces, axis(what), axis("share of the rows", **_SHARE), barmode="overlay")
    )


# Lists, boxes, words and ratings.


def _metric_bars(results: Results, label: str, names: Sequence[str], colour: str = BLUE) -> Trace:
    rows = map(results.periods.values.__getitem__, names)
    numbers = np.array([(row.value, row.lower, row.upper) for row in rows], float).T
    [places] = (~np.isnan(numbers[0])).nonzero()
    return plots.bars(label, places, numbers[0, places], colour, error_y=plots.whiskers(*numbers[:, places]))


def _ranking(results: Results, task: Ranking) -> Iterator[Card]:
    if not (labelled := results.periods.amount("rows")):
        return
    depths = sorted(task.k)
    traces = [
        _metric_bars(results, f"first {k}", [f"{name}_at_{k}" for name in AT_K], colour)
        for k, colour in zip(depths, COLOURS, strict=False)
    ]
    caption = f"Each metric over the first k items{', with its 95% interval' * plots.has_intervals(traces)}."
    yield Card(
        "Metrics at each depth",
        caption,
        chart(traces, named(list(AT_K)), axis(rangemode="tozero"), showlegend=True),
    )
    reached = [results.periods.amount(f"hit_rate_at_{k}") / labelled for k in depths]
    ranks = [
        f"{low + 1} to {k}" if k > low + 1 else str(k) for low, k in zip([0, *depths], depths, strict=False)
    ]
    caption = "The rank of each list's first relevant item. More values of k give more bars."
    shares = dict(zip([*ranks, "later, or none"], np.diff([0, *reached, 1]).tolist(), strict=True))
    yield _parts("First relevant item", caption, "share of the lists", shares, [BLUE] * len(ranks) + [GREY])


def _detection(results: Results) -> Iterator[Card]:
    tally = results.periods.tally
    if not (sought := {(name,): n for (name, size), n in tally.counts("sought").items() if size == "all"}):
        return
    given = {name: _detections(tally, name) for name in largest(sought, _MOST_CURVES)}
    if found := {name: curve for name, curve in given.items() if len(curve.bins)}:
        caption = "Each class at an IoU of 0.5." + _only(_MOST_CURVES, found)
        yield curves.precision_recall(found, {name: sought[name,] for name in found}, caption)
    for title, caption, names in (
        (
            "By overlap",
            "What is lost as boxes must fit more tightly.",
            {"map_iou50": "IoU 0.5", "map_iou75": "IoU 0.75", "map": "0.5 to 0.95"},
        ),
        (
            "By size of box",
            "Small is up to 32 x 32, and large is from 96 x 96.",
            {f"map_{size}": size for size in ("small", "medium", "large")},
        ),
    ):
        axes = named(list(names.values()), range=[-0.5, 2.5]), axis("mean average precision", range=[0, 1])
        yield Card(title, caption, chart([_metric_bars(results, "map", list(names))], *axes, bargap=0.45))


def _detections(tally: Groups, name: str) -> Curves:
    """A class's hits and misses. A detection's first outcome is for boxes of every size, at an IoU of 0.5."""
    scores = tally.histogram("scores")
    first = np.array([word[:1] for word in tally.words])[scores.classes[1]]
    own = scores.classes[0] == tally.code(name)
    sides = (scores.only(own & (first == str(outcome))) for outcome in (boxes.HIT, boxes.MISS))
    runs, bins, (hits, misses) = by_score(1, *((each.runs.group, each.bins, each.counts) for each in sides))
    return Curves(runs, bins, scores.bits or EXACT, hits, misses, np.ones(1), np.ones(1))


def _transcription(results: Results) -> Iterator[Card]:
    if not (words := results.periods.amount("words")):
        return
    shares = {name: results.periods.amount(name) / words for name in EDITS}
    caption = f"They add up to the word error rate, {percent(results.periods.values['wer'].value)}."
    yield _parts("Kinds of word error", caption, "share of the reference words", shares, [BLUE] * 3)
    trace = _metric_bars(results, "error rate", ["cer", "wer", "ser"])
    axes = named(["characters", "words", "whole texts"]), axis("error rate", **_SHARE)
    caption = "With 95% intervals." * plots.has_intervals([trace])
    yield Card("Errors at each scale", caption, chart([trace], *axes, bargap=0.45))


def _feedback(results: Results) -> Iterator[Card]:
    if not (ratings := results.periods.amount("ratings")):
        return
    net, either = (
        results.periods.amount(name) / ratings for name in ("net", "net^2")
    )  # a rating adds 1, 0 or -1
    shares = {
        "detractors, below 7": (either - net) / 2,
        "passives": 1 - either,
        "promoters, from 9": (either + net) / 2,
    }
    caption = f"The promoters' share minus the detractors' is the nps, {figure(net)}."
    yield _parts("Promoters and detractors", caption, "share of the ratings", shares, [RED, GREY, GREEN])


def _parts(title: str, caption: str, what: str, shares: Mapping[str, float], colours: Sequence[str]) -> Card:
    labels = {"texttemplate": "%{y:.1%}", "textposition": "outside", "cliponaxis": False}
    trace = plots.bars(
        "share", range(len(shares)), shares.values(), BLUE, marker={"color": colours}, **labels
    )
    return Card(title, caption, chart([trace], named(list(shares)), axis(what, **_SHARE), bargap=0.45))
