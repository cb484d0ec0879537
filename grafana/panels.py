"""Grafana's JSON, with no knowledge of what is drawn."""

from collections.abc import Iterable, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

Json = dict[str, Any]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
TAG = "model-quality"
WIDTH = 24

DASHED = {"custom.lineStyle": {"fill": "dash", "dash": [8, 6]}}


def colour(name: str) -> Json:
    return {"color": {"mode": "fixed", "fixedColor": name}}


def chart(
    title: str,
    about: str,
    queries: Mapping[str, str],
    unit: str = "none",
    styles: Mapping[str, Json] | None = None,
    width: int = 8,
) -> Json:
    """`queries` are by legend, and `styles` by the name of a series, or a /pattern/."""
    options = {
        "legend": {"displayMode": "list", "placement": "bottom", "showLegend": True, "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    defaults = {"unit": unit, "custom": {"lineWidth": 2, "fillOpacity": 0, "showPoints": "never"}}
    targets = [{"expr": query, "legendFormat": legend, "range": True} for legend, query in queries.items()]
    return _panel("timeseries", title, about, (width, 8), targets, options, defaults, styles or {})


def band(hue: str) -> dict[str, Json]:
    """Styles that fill the space between the series `upper` and `lower`."""
    hidden = {"legend": True, "tooltip": False, "viz": False}
    edge = {**colour(hue), "custom.lineWidth": 0, "custom.hideFrom": hidden}
    return {"upper": {**edge, "custom.fillBelowTo": "lower", "custom.fillOpacity": 18}, "lower": edge}


def stat(
    title: str, about: str, query: str, unit: str = "none", legend: str = "", width: int = 4, **defaults: Any
) -> Json:
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"]},
        "colorMode": "value" if "thresholds" in defaults else "none",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "textMode": "value_and_name" if legend else "value",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    targets = [{"expr": query, "legendFormat": legend, "instant": True}]
    return _panel("stat", title, about, (width, 4), targets, options, {"unit": unit, **defaults}, {})


def signal(at_zero: str, from_one: str, words: Sequence[str] = ()) -> Json:
    """A field's colours, and the words for 0 and 1."""
    steps = [{"value": None, "color": at_zero}, {"value": 1, "color": from_one}]
    spelt = {str(value): {"text": word} for value, word in enumerate(words)}
    return {
        "color": {"mode": "thresholds"},
        "thresholds": {"mode": "absolute", "steps": steps},
        "mappings": [{"type": "value", "options": spelt}] if words else [],
    }


def table(
    title: str,
    about: str,
    queries: Mapping[str, str],
    labels: Sequence[str],
    sort: tuple[str, bool],
    styles: Mapping[str, Json] | None = None,
    width: int = 12,
) -> Json:
    """A column for each label and each query. `sort` is a column, and whether its largest value is first."""
    # Grafana leaves the letter out when only one query has data.
    fields = [f"Value #{letter}" for letter in ascii_uppercase[: len(queries)]]
    organize = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate([*labels, "Value", *fields])},
        "renameByName": dict(zip(fields, queries, strict=True)) | {"Value": next(iter(queries))},
    }
    options = {"frameIndex": 0, "showHeader": True, "sortBy": [{"displayName": sort[0], "desc": sort[1]}]}
    targets = [{"expr": query, "format": "table", "instant": True} for query in queries.values()]
    defaults = {"custom": {"align": "auto", "inspect": False}}
    return _panel("table", title, about, (width, 8), targets, options, defaults, styles or {}) | {
        "transformations": [{"id": "merge", "options": {}}, {"id": "organize", "options": organize}]
    }


def matrix(title: str, about: str, query: str, rows: str, columns: str, width: int = 12) -> Json:
    """A table with one label down and another across, shaded by value."""
    cells = {"align": "center", "inspect": False, "minWidth": 70, "cellOptions": {"type": "color-background"}}
    defaults = {"custom": cells, "color": {"mode": "continuous-blues"}, "min": 0}
    heading = {f"{rows}\\{columns}": {"custom.cellOptions": {"type": "auto"}, "custom.minWidth": 170}}
    grouping = {"rowField": rows, "columnField": columns, "valueField": "Value", "emptyValue": "zero"}
    targets, options = (
        [{"expr": query, "format": "table", "instant": True}],
        {"frameIndex": 0, "showHeader": True},
    )
    return _panel("table", title, about, (width, 8), targets, options, defaults, heading) | {
        "transformations": [{"id": "groupingToMatrix", "options": grouping}]
    }


def variable(name: str, query: str, **settings: Any) -> Json:
    return {
        "type": "query",
        "name": name,
        "datasource": SOURCE,
        "query": query,
        "refresh": 2,
        "sort": 1,
        **settings,
    }


def link(title: str, **settings: Any) -> Json:
    plain = {"type": "link", "tags": [], "icon": "dashboard", "tooltip": "", "asDropdown": False}
    return {"title": title, **plain, "targetBlank": False, "includeVars": False, "keepTime": True, **settings}


def dashboard(name: str, title: str, variables: Iterable[Json], rows: Mapping[str, Sequence[Json]]) -> Json:
    """`rows` are by title. One with no title has no heading, and one with no panel is left out."""
    panels: list[Json] = []
    for heading, own in rows.items():
        if heading and own:
            size = {"w": WIDTH, "h": 1}
            panels.append(
                {"type": "row", "title": heading, "collapsed": False, "panels": [], "gridPos": size}
            )
        panels += own
    common = [
        {"type": "datasource", "name": "datasource", "label": "data source", "query": "prometheus"},
        *variables,
        {"type": "adhoc", "name": "filters", "datasource": SOURCE},
    ]
    return {
        "uid": f"{TAG}-{name}",
        "title": f"Model quality / {title}",
        "tags": [TAG],
        "schemaVersion": 39,
        "time": {"from": "now-24h", "to": "now"},
        "refresh": "1m",
        "graphTooltip": 1,
        "links": [link("Model quality", type="dashboards", tags=[TAG], asDropdown=True)],
        "annotations": {"list": []},
        "templating": {"list": common},
        "panels": _placed(panels),
    }


def _placed(panels: Iterable[Json]) -> list[Json]:
    """Left to right, like words on a page."""
    placed: list[Json] = []
    x = y = bottom = 0
    for panel in panels:
        size = panel["gridPos"]
        if x + size["w"] > WIDTH:
            x, y = 0, bottom
        placed.append({"id": len(placed) + 1, **panel, "gridPos": {"x": x, "y": y, **size}})
        x, bottom = x + size["w"], max(bottom, y + size["h"])
    return placed


def _panel(
    kind: str,
    title: str,
    about: str,
    size: tuple[int, int],
    targets: Iterable[Json],
    options: Json,
    defaults: Json,
    styles: Mapping[str, Json],
) -> Json:
    overrides = [
        {
            "matcher": {"id": "byRegexp" if name.startswith("/") else "byName", "options": name},
            "properties": [{"id": key, "value": value} for key, value in style.items()],
        }
        for name, style in styles.items()
    ]
    return {
        "type": kind,
        "title": title,
        "description": about,
        "gridPos": {"w": size[0], "h": size[1]},
        "datasource": SOURCE,
        "targets": [
            {"refId": letter, **target} for letter, target in zip(ascii_uppercase, targets, strict=False)
        ],
        "options": options,
        "fieldConfig": {"defaults": defaults, "overrides": overrides},
    }
