"""`make dashboards` writes grafana/dashboards: all models at a glance, each task, and the daemon's health."""

import json
from pathlib import Path

from grafana.panels import TAG, Json, chart, colour, dashboard, link, signal, stat, table, variable
from grafana.queries import WHOLE, once, reading
from grafana.tasks import ESTIMATE, STYLES, VERDICT, any_name, fullest, task_dashboard
from monitor.daemon.web import gauges
from monitor.daemon.web.gauges import Gauge
from monitor.outputs.prometheus import WINDOW_END
from monitor.tasks import TASKS

FOLDER = Path(__file__).parent / "dashboards"

_MODELS = 'model=~"$model"'
_ALL = {"multi": True, "includeAll": True, "current": {"text": "All", "value": "$__all"}}


def overview() -> Json:
    recent = _MODELS, 'window="$window"', 'view="recent"', WHOLE
    failing = reading("check_failing", _MODELS, by="model, check")
    incomplete = reading("window_incomplete", _MODELS, by="model, view, window")
    task_of = f"max by (model, task) ({gauges.MODEL.name}{{{_MODELS}}})"
    columns = {
        "failing checks": f"sum by (model) ({failing})",
        "unjudged checks": f"sum by (model) ({reading('check_undefined', _MODELS, by='model, check')})",
        "incomplete windows": f"sum by (model) ({incomplete})",
        "predictions": reading("predictions", *recent, by="model"),
        "labelled": reading("label_coverage", *recent, by="model"),
        "newest prediction": reading("prediction_age_seconds", *recent, by="model"),
        "newest label": reading("label_age_seconds", *recent, by="model"),
        "ready": f"max by (model) ({gauges.READY.name}{{{_MODELS}}})",
    }
    opened = f"/d/{TAG}-${{__data.fields.task}}?var-model=${{__value.text:percentencode}}"
    coloured = {"custom.cellOptions": {"type": "color-text"}}
    styles: dict[str, Json] = {
        "model": {"links": [link("Open", url=opened + "&${datasource:queryparam}&${__url_time_range}")]},
        "failing checks": signal("green", "red") | coloured,
        "incomplete windows": signal("green", "orange") | coloured,
        "labelled": {"unit": "percentunit"},
        "newest prediction": {"unit": "s"},
        "newest label": {"unit": "s"},
        "ready": signal("red", "green", ("no", "yes")) | coloured,
    }
    models = table(
        "models",
        "A model's name opens its dashboard.",
        {name: f"{task_of} * on (model) group_left () {query}" for name, query in columns.items()},
        ["model", "task"],
        ("failing checks", True),
        styles,
        width=24,
    )
    labels = ["model", "check", "severity", "view", "window", "dimension", "segment"]
    state = reading("check_failing", _MODELS, by=", ".join(labels)) + " == 1"
    checks = table(
        "failing checks", "", {"state": state}, labels, ("severity", False), {"state": VERDICT}, 24
    )
    checks["fieldConfig"]["defaults"]["noValue"] = "No check is failing"
    ends = f'{WINDOW_END}{{{_MODELS}, view!="reference"}}'
    variables = [
        variable("model", f"label_values({gauges.MODEL.name}, model)", **_ALL),
        variable("window", f"label_values({ends}, window)"),
    ]
    return dashboard("overview", "all models", variables, {"": [models, checks], "Headlines": [_headline()]})


def _headline() -> Json:
    """Repeated for each model, whose `headline` label picks the metric."""
    headlines = {any_name(each) for name in TASKS for each in fullest(name).task.headlines}
    names = "|".join(sorted(headlines)).replace("${k}", "[0-9]+").replace("${signal}", "[a-zA-Z0-9_]+")

    def headline(suffix: str, *matchers: str, by: str = "") -> str:
        pattern = f"model_({names}){suffix}"
        series = f'{{__name__=~"{pattern}", {", ".join((_MODELS, WHOLE, *matchers))}}}'
        named = f'label_replace({series}, "headline", "$1", "__name__", "{pattern}")'
        return once(f"({named} and on (instance, model, headline) {gauges.MODEL.name})", by)

    def soonest(suffix: str, by: str = "") -> str:
        """The first view that has the metric."""
        views = ("arrived", "nowcast", "recent", "settled")
        each = (headline(suffix, 'window="$window"', f'view="{view}"', by=by) for view in views)
        return " or on () ".join(each)

    queries = {
        "{{headline}}, {{view}}": soonest("", by="headline, view"),
        "upper": soonest("_upper"),
        "lower": soonest("_lower"),
        "reference": headline("", 'view="reference"'),
    }
    about = "The headline metric in the soonest view that has it, with its 95% interval."
    estimate = ESTIMATE | {"displayName": "${__field.labels.headline}, nowcast (estimate)"}
    styles = {"/.*, .*/": colour("blue"), "/.*, nowcast/": estimate, **STYLES}
    return chart("$model", about, queries, styles=styles) | {
        "repeat": "model",
        "repeatDirection": "h",
        "maxPerRow": 3,
    }


def health() -> Json:
    """Here each replica speaks for itself."""

    def of(gauge: Gauge) -> str:
        return f'{gauge.name}{{instance=~"$instance"{f", {_MODELS}" * ("model" in gauge.labels)}}}'

    def over_time(gauge: Gauge, unit: str) -> Json:
        series = f"rate({of(gauge)}[$__rate_interval])" if gauge.type == "counter" else of(gauge)
        legend = " ".join(f"{{{{{label}}}}}" for label in (*gauge.labels, "instance"))
        return chart(gauge.name.removeprefix("monitor_"), gauge.help, {legend: series}, unit)

    def light(title: str, gauge: Gauge, combined: str, style: Json) -> Json:
        return stat(
            title, gauge.help, f"{combined} by (instance) ({of(gauge)})", "none", "{{instance}}", **style
        )

    def process(title: str, query: str, unit: str) -> Json:
        ours = f"{query} and on (job, instance) {of(gauges.BUILD)}"
        return chart(title, "Of the daemon's process, on Linux.", {"{{instance}}": ours}, unit)

    good, bad = signal("red", "green", ("no", "yes")), signal("green", "orange")
    idle = f"timestamp({of(gauges.LAST_TURN)}) - {of(gauges.LAST_TURN)}"
    rows = {
        "": [
            light("ready", gauges.READY, "min", good),
            light("Kafka answers", gauges.KAFKA_UP, "min", good),
            light("file accepted", gauges.RELOAD_OK, "min", good),
            light("models paused", gauges.PAUSED, "sum", bad),
            light("models rebuilding", gauges.REBUILDING, "sum", bad),
            light("models filling", gauges.FILLING, "sum", bad),
            light("warnings", gauges.WARNINGS, "sum", bad),
            light("gaps skipped", gauges.GAPS, "sum", bad),
            stat("since the last turn", gauges.LAST_TURN.help, idle, "s", "{{instance}}"),
            stat(
                "since the last reload",
                gauges.RELOADED.help,
                f"time() - {of(gauges.RELOADED)}",
                "s",
                "{{instance}}",
            ),
        ],
        "Events": [
            over_time(gauges.EVENTS, "cps"),
            over_time(gauges.REJECTIONS, "cps"),
            over_time(gauges.LAG, "short"),
            over_time(gauges.CLOCK_DELAY, "s"),
            over_time(gauges.READY, "none"),
            over_time(gauges.BUILD, "none"),
        ],
        "Resources": [
            process("CPU", "rate(process_cpu_seconds_total[$__rate_interval])", "percentunit"),
            process("memory", "process_resident_memory_bytes", "bytes"),
            over_time(gauges.STATE_SIZE, "bytes"),
        ],
    }
    variables = [
        variable("instance", f"label_values({gauges.BUILD.name}, instance)", **_ALL),
        variable("model", f"label_values({gauges.MODEL.name}, model)", **_ALL),
    ]
    return dashboard("daemon", "the daemon", variables, rows)


def files() -> dict[str, str]:
    boards = {"overview": overview(), **{name: task_dashboard(name) for name in TASKS}, "daemon": health()}
    return {f"{name}.json": _text(board) for name, board in boards.items()}


def _text(board: Json) -> str:
    """A line for each panel, so that a diff shows which have changed."""
    panels = ",\n".join(f"  {json.dumps(panel)}" for panel in board["panels"])
    return json.dumps(board | {"panels": "PANELS"}, indent=1).replace('"PANELS"', f"[\n{panels}\n ]") + "\n"


if __name__ == "__main__":
    for stale in FOLDER.glob("*.json"):
        stale.unlink()
    for name, text in files().items():
        (FOLDER / name).write_text(text)
