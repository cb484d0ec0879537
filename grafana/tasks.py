"""A task's dashboard, from the declarations of its metrics."""

from collections.abc import Sequence
from dataclasses import replace

from grafana.panels import DASHED, Json, band, chart, colour, dashboard, matrix, signal, stat, table, variable
from grafana.queries import HERE, REFERENCE, WHOLE, labelled, once, reading
from monitor.analysis import catalog
from monitor.config import ModelConfig, model_config
from monitor.daemon.web.gauges import MODEL
from monitor.outputs.prometheus import WINDOW_END
from monitor.tasks import TASKS, Task
from monitor.tasks.metric import Metric

UNITS = {"fraction": "none", "count": "short", "seconds": "s", "target": "none", "number": "none"}
ESTIMATE = {**colour("purple"), **DASHED, "displayName": "nowcast (estimate)"}
STYLES = {
    **band("blue"),
    **dict.fromkeys(("arrived", "recent"), colour("blue")),
    "settled": colour("green"),
    "nowcast": ESTIMATE,
    "reference": {
        **colour("text"),
        "custom.lineWidth": 1,
        "custom.lineStyle": {"fill": "dot", "dash": [0, 6]},
    },
}
VERDICT = {**signal("green", "red", ("passing", "failing")), "custom.cellOptions": {"type": "color-text"}}

_K = 987  # found in no other text, it stands for the variable `k` in a ranking's metrics
_SIGNAL = "any_signal"  # and this for the variable `signal`
_FULLEST: dict[str, Json] = {
    "ranking": {"k": _K},
    "signals": {"signals": {_SIGNAL: "higher"}},
    "regression": {"fields": {"quantiles": {0.1: "low", 0.9: "high"}, "naive": "naive"}},
}
_RECENT = 'view="recent"'
_COUNTED = 'view=~"arrived|settled"'  # for a metric that the nowcast lacks


def fullest(name: str) -> ModelConfig:
    """Settings that give every metric of a task."""
    return model_config({"task": name, **_FULLEST.get(name, {})})


def task_dashboard(name: str) -> Json:
    settings = fullest(name)
    task, usual = settings.task, TASKS[name]()
    of_forecasts = [each for each in task.metrics if name == "regression" and each not in usual.metrics]
    metrics = [replace(each, name=any_name(each.name), help=any_name(each.help)) for each in task.metrics]
    headlines = [each for wanted in task.headlines for each in metrics if each.name == any_name(wanted)]
    headlines.sort(key=of_forecasts.__contains__)
    metrics = [each for each in metrics if each not in of_forecasts]
    plain = [each for each in metrics if not each.classes and each != headlines[0]]
    estimated = catalog.of_nowcast(task) if settings.classifier else ()
    nowcasts = [each for each in estimated if each.name.removesuffix("_macro") in ("f1", "roc_auc", "recall")]
    rows = {
        "": [*_summary(headlines[0]), _trend(headlines[0], width=14), _checks()],
        "Against the baseline": [panel for each in headlines for panel in _against_baseline(each, task)],
        "Segments, by $dimension": [panel for each in headlines for panel in _segments(each)],
        "Nowcast: an estimate, against what later settled": [
            *map(_nowcast, nowcasts),
            *[_from_scores()] * bool(nowcasts),
        ],
        "Metrics": [_trend(each) for each in sorted(plain, key=lambda each: not each.interval)],
        "Forecasts, with `quantiles` or `naive`": [
            (_by_class if each.classes else _trend)(each) for each in of_forecasts
        ],
        "Classes": [*_confusion(metrics), *(_by_class(each) for each in metrics if each.classes == 1)],
        "Drift": [*_drift(task), *map(_by_class, catalog.ratios(task))],
        "Features": _features(),
        "The feature $feature": _one_feature(),
        "Feeds": _feeds(),
    }
    return dashboard(name, name, _variables(name, headlines, bool(nowcasts)), rows)


def any_name(text: str) -> str:
    return text.replace(f"_at_{_K}", "_at_${k}").replace(f" {_K}", " k").replace(_SIGNAL, "${signal}")


def _variables(task: str, headlines: Sequence[Metric], with_nowcast: bool) -> list[Json]:
    ends = f'{WINDOW_END}{{model="$model", view!="reference"}}'
    names = "|".join(each.name for each in headlines)
    found = [
        variable("model", f'label_values({MODEL.name}{{task="{task}"}}, model)'),
        variable("window", f"label_values({ends}, window)"),
        # Only the views that have quality in them. In the alphabet, the one to go by is the first.
        variable("view", f'label_values({{__name__=~"model_({names})", {HERE}}}, view)'),
        variable("dimension", 'label_values(model_predictions{model="$model", dimension!="all"}, dimension)'),
        variable("feature", 'label_values(model_feature_missing_ratio{model="$model"}, feature)'),
    ]
    if task == "signals":
        medians = '{__name__=~"model_.+_p50", model="$model"}'
        found.insert(1, variable("signal", f"label_values({medians}, __name__)", regex="/^model_(.+)_p50$/"))
    if task == "ranking":
        ndcgs = '{__name__=~"model_ndcg_at_[0-9]+", model="$model"}'
        found.insert(1, variable("k", f"label_values({ndcgs}, __name__)", regex=r"/_at_(\d+)/", sort=3))
    if with_nowcast:
        ahead, behind = (f'{WINDOW_END}{{{HERE}, view="{view}"}}' for view in ("nowcast", "settled"))
        wait = f"query_result(max({ahead} - ignoring (view) {behind}) or vector(1))"
        found.append(variable("wait", wait, regex=r"/\} (\d+) /", hide=2))
    return found


def _view(metric: Metric) -> str:
    return 'view="$view"' if metric.labels else _RECENT


def _summary(headline: Metric) -> list[Json]:
    failing = reading("check_failing", 'model="$model"', by="check")
    place = HERE, _view(headline)
    now = f"{_baseline(headline.name, *place)} or on () {reading(headline.name, *place, WHOLE, by='view')}"
    shown = {"predictions", "label_coverage", "prediction_age_seconds", "label_age_seconds"}
    return [
        stat(
            "failing checks", "Checks that fail in any segment.", f"sum({failing})", **signal("green", "red")
        ),
        stat(
            headline.name,
            f"{headline.help} With a shadow, it is the baseline's.",
            now,
            legend="{{segment}} {{view}}",
            decimals=3,
        ),
        *(
            stat(each.name, each.help, reading(each.name, HERE, _RECENT, WHOLE), UNITS[each.unit])
            for each in (*catalog.COMMON, *catalog.FEEDS)
            if each.name in shown
        ),
    ]


def _baseline(metric: str, *place: str) -> str:
    """Its reading, while a shadow answers too. It is the version that has no difference."""
    place = *place, 'dimension="version"'
    own, others = (
        reading(metric, *place, by="view, segment"),
        reading(f"{metric}_difference", *place, by="segment"),
    )
    return f"({own} unless on (segment) {others} and on () {reading('paired', *place)})"


def _against_baseline(metric: Metric, task: Task) -> list[Json]:
    if metric.name not in (any_name(each.name) for each in catalog.comparable(task)):
        return []
    name, place, higher_is_worse = (
        f"{metric.name}_difference",
        (HERE, _view(metric)),
        metric.better == "lower",
    )
    ends = {"difference": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
    columns = {title: reading(each, *place, by="dimension, segment") for title, each in ends.items()}
    columns["ratio"] = reading(f"{metric.name}_relative", *place, by="dimension, segment")
    about = (
        "Each segment minus its baseline, with the 95% interval, worst first. `version,country` is a version "
        "against the baseline in one country. Of many segments, one in forty looks worse by chance. "
        "It is empty for a model with no `baselines`."
    )
    red = {"custom.cellOptions": {"type": "color-text"}, "color": {"mode": "thresholds"}}
    steps = [
        {"value": value, "color": hue}
        for value, hue in zip((None, 0), ("text", "red")[:: 1 if higher_is_worse else -1], strict=True)
    ]
    styles = {
        "lower" if higher_is_worse else "upper": red | {"thresholds": {"mode": "absolute", "steps": steps}}
    }
    lines = {
        f"{{{{segment}}}} {title}": reading(each, *place, 'dimension="version"', by="segment")
        for title, each in ends.items()
    }
    dashed = {"/.* (lower|upper)/": {**DASHED, "custom.lineWidth": 1, **colour("blue")}}
    return [
        table(
            f"{name} by segment",
            about,
            columns,
            ["dimension", "segment"],
            ("difference", higher_is_worse),
            styles,
        ),
        chart(f"{name} by version", "The dashed lines are its 95% interval.", lines, styles=dashed, width=12),
    ]


def _checks() -> Json:
    labels = ["check", "severity", "view", "window"]
    state = reading("check_failing", 'model="$model"', by=", ".join(labels))
    about = "An undefined check has no row. The daemon's page says why."
    return table("checks", about, {"state": state}, labels, ("state", True), {"state": VERDICT}, width=10)


def _trend(metric: Metric, *matchers: str, width: int = 8) -> Json:
    place = HERE, _view(metric), WHOLE, *matchers
    queries = {"{{view}}": reading(metric.name, *place, by="view")}
    if metric.interval:
        queries |= {end: reading(f"{metric.name}_{end}", *place) for end in ("upper", "lower")}
    if metric.unit != "count":  # the reference is longer than a window
        queries["reference"] = reading(metric.name, REFERENCE, WHOLE, *matchers)
    about = metric.help + " The band is its 95% interval." * metric.interval
    return chart(metric.name, about, queries, UNITS[metric.unit], STYLES, width)


def _segments(metric: Metric) -> list[Json]:
    within, higher_is_worse = 'dimension="$dimension"', metric.better == "lower"
    values = reading(metric.name, HERE, _view(metric), within, by="segment")
    worst = f"{'topk' if higher_is_worse else 'bottomk'}(10, {values})"
    beside = {
        "reference": reading(metric.name, REFERENCE, within, by="segment"),
        "predictions": reading("predictions", HERE, _RECENT, within, by="segment"),
    }
    columns = {"value": worst} | {name: f"{query} and on (segment) {worst}" for name, query in beside.items()}
    about = "Of the segments that are exported. A small one can be here by chance."
    return [
        table(
            f"worst segments by {metric.name}",
            about,
            columns,
            ["segment"],
            ("value", higher_is_worse),
            width=10,
        ),
        chart(f"{metric.name} by segment", metric.help, {"{{segment}}": values}, width=14),
    ]


def _nowcast(metric: Metric) -> Json:
    ends = {"nowcast": "", "upper": "_upper", "lower": "_lower"}
    queries = {name: reading(metric.name + end, HERE, 'view="nowcast"', WHOLE) for name, end in ends.items()}
    queries["settled"] = reading(metric.name, HERE, 'view="settled"', WHOLE, offset=" offset -${wait}s")
    about = (
        "What the daemon expected each window to settle at, with its 95% interval. `settled` is moved back "
        "to the time of the same predictions, so it shows only in a range that is longer than the label wait."
    )
    return chart(f"{metric.name}, estimated", about, queries, styles=STYLES | band("purple"))


def _from_scores() -> Json:
    about = (
        "At 1, the nowcast has few labels or none to go by, and cannot see the world change under the model."
    )
    query = reading("nowcast_from_scores", HERE, WHOLE)
    return chart("the estimate is mostly from scores", about, {"from scores": query}, width=24)


def _confusion(metrics: Sequence[Metric]) -> list[Json]:
    names, place = {each.name for each in metrics}, (HERE, 'view="$view"', WHOLE)
    if "confusion" in names:
        counts = reading("confusion", *place, by="class, predicted_class")
    elif "tp" in names:
        yes, no = "positive", "negative"
        cells = {"tp": (yes, yes), "fn": (yes, no), "fp": (no, yes), "tn": (no, no)}
        counts = " or ".join(
            labelled(reading(name, *place), **{"class": label, "predicted_class": predicted})
            for name, (label, predicted) in cells.items()
        )
    else:
        return []
    about = "A row for each label, and a column for each prediction."
    return [
        matrix(
            "confusion in $view",
            about,
            counts,
            "class",
            "predicted_class",
            width=24 if "tp" not in names else 12,
        )
    ]


def _by_class(metric: Metric) -> Json:
    values = reading(metric.name, HERE, _view(metric), WHOLE, by="class")
    if metric.better:
        return chart(metric.name, f"{metric.help} The 20 lowest.", {"{{class}}": f"bottomk(20, {values})"})
    return chart(metric.name, f"{metric.help} The 20 largest.", {"{{class}}": f"topk(20, {values})"})


def _drift(task: Task) -> list[Json]:
    return [
        chart(
            any_name(each.name),
            any_name(each.help),
            {
                "{{view}}": reading(
                    any_name(each.name), HERE, _COUNTED if each.labels else _RECENT, WHOLE, by="view"
                )
            },
            styles=STYLES,
        )
        for each in catalog.distances(task)
    ]


def _features() -> list[Json]:
    """There may be hundreds, so one table lists them all, and a chart has only a few."""
    declared = {each.name: each for each in (*catalog.FEATURE_DISTANCES, *catalog.FEATURES)}

    def of_each(name: str, *place: str) -> str:
        return reading(name, *(place or (HERE, _RECENT)), WHOLE, by="feature")

    columns = {name.removeprefix("feature_"): of_each(name) for name in declared}
    columns |= {
        f"reference {each.name.removeprefix('feature_')}": of_each(each.name, REFERENCE)
        for each in catalog.FEATURES
    }
    about = "Of the recent predictions, with or without labels. It is empty for a model with no `features`."
    return [
        table("features", about, columns, ["feature"], ("psi", True), width=24),
        *(_largest(declared[f"feature_{name}"]) for name in ("psi", "missing_ratio", "unseen_ratio")),
    ]


def _largest(metric: Metric) -> Json:
    """`topk` alone would choose anew at each step, and so draw nearly all."""
    peak = f"max_over_time(model_{metric.name}{{{HERE}, {_RECENT}, {WHOLE}}}[$__range] @ end())"
    values = reading(metric.name, HERE, _RECENT, WHOLE, by="feature")
    query = f"{values} and topk(5, {once(peak, 'feature', ' @ end()')} > 0)"
    return chart(metric.name, f"{metric.help} The 5 with the highest peak.", {"{{feature}}": query})


def _one_feature() -> list[Json]:
    chosen = 'feature="$feature"'
    distances = {
        each.name: reading(each.name, HERE, _RECENT, WHOLE, chosen) for each in catalog.FEATURE_DISTANCES
    }
    about = " ".join(f"`{each.name}`: {each.help}" for each in catalog.FEATURE_DISTANCES)
    return [
        chart("drift of $feature", about, distances),
        *(_trend(each, chosen) | {"title": f"{each.name} of $feature"} for each in catalog.FEATURES),
    ]


def _feeds() -> list[Json]:
    declared = {each.name: each for each in (*catalog.COMMON, *catalog.FEEDS, catalog.ACTIVE_USERS)}
    groups = {
        "traffic": ("predictions", "labels_received", "active_users"),
        "silence": ("prediction_age_seconds", "label_age_seconds"),
        "join": ("label_coverage", "unmatched_ratio"),
        "label delay": ("label_delay_p50_seconds", "label_delay_p95_seconds"),
    }
    return [
        chart(
            title,
            " ".join(f"`{name}`: {declared[name].help}" for name in names),
            {name: reading(name, HERE, _RECENT, WHOLE) for name in names},
            UNITS[declared[names[0]].unit],
            width=6,
        )
        for title, names in groups.items()
    ]
