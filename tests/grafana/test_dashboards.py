import json
import re
import subprocess
from itertools import combinations
from urllib.parse import urlencode

import numpy as np
import pytest
from jsonschema import Draft7Validator

from grafana.generate import FOLDER, files
from monitor.daemon.web.http import Response, Server
from monitor.tasks import TASKS
from tests.services import get
from tests.services.daemon import Daemon
from tests.services.prometheus import Prometheus
from tests.tasks import generated

SPREAD = {"low": -6, "high": 6, "naive": 3}
FORECAST = {"quantiles": {0.1: "low", 0.9: "high"}, "naive": "naive"}
NAMES = ["overview", *TASKS, "daemon"]
START = 1_700_000_000


def board(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def panels(name):
    return [panel for panel in board(name)["panels"] if panel["type"] != "row"]


def test_the_committed_dashboards_are_those_that_the_declarations_give():
    committed = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert committed.keys() == files().keys()
    assert [name for name, text in files().items() if committed[name] != text] == [], "run `make dashboards`"


@pytest.mark.parametrize("name", NAMES)
def test_no_panel_lies_on_another_or_off_the_grid(name):
    def cells(x, y, w, h):
        assert x + w <= 24
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    assert not any(
        a & b for a, b in combinations([cells(**each["gridPos"]) for each in board(name)["panels"]], 2)
    )


@pytest.fixture(scope="module")
def validate(public_data):
    schemas = {
        path.name.split(".")[0]: json.loads(path.read_text())
        for path in (public_data / "grafana").glob("*.json")
    }
    # These two take any value, which the schemas' generator wrote as "any object". A series' name is text.
    # Overrides are held to the panel's own schema instead.
    general = schemas["dashboard"]["definitions"]
    general["DynamicConfigValue"]["properties"]["value"] = general["MatcherConfig"]["properties"][
        "options"
    ] = {}
    # The generator also dropped the constants that tell these choices apart, so no value is just one of them.
    cells = schemas["table"]["definitions"]["TableCellOptions"]
    cells["anyOf"] = cells.pop("oneOf")

    def check(value, schema, definition):
        if definition not in schemas[schema]["definitions"]:
            assert value == {}
            return
        Draft7Validator(schemas[schema] | {"$ref": f"#/definitions/{definition}"}).validate(value)

    return check


@pytest.mark.parametrize("name", NAMES)
def test_a_dashboard_passes_grafanas_schemas_with_its_options_queries_and_overrides(name, validate):
    validate(board(name), "dashboard", "Dashboard")
    seen = set()
    for panel in panels(name):
        for target in panel["targets"]:
            validate(target, "prometheus", "Dataquery")
        if (look := json.dumps([panel["options"], panel["fieldConfig"]])) in seen:
            continue
        seen.add(look)
        validate(panel["options"], panel["type"], "Options")
        for override in [{"properties": []}, *panel["fieldConfig"]["overrides"]]:
            field = json.loads(json.dumps({"custom": {}, **panel["fieldConfig"]["defaults"]}))
            for change in override["properties"]:
                *custom, key = change["id"].split(".")
                (field["custom"] if custom else field)[key] = change["value"]
            validate(field, "dashboard", "FieldConfig")
            validate(field["custom"], panel["type"], "FieldConfig")


def every_task(broker):
    """Each task, with four hours of events: enough for a reference, a settled window and a nowcast."""
    models = {}
    for task in TASKS:
        size = 1200 if task in ("binary", "multiclass") else 200
        columns, topic = getattr(generated, task)(np.random.default_rng(0), size), broker.topic()
        records = []
        for i, row in enumerate(zip(*columns.values(), strict=True)):
            event = {"id": i, "ts": START + i * 14400 / size, "shop": "ab"[i % 2], "user": i % 7}
            event |= {"age": i % 50 + 100 * (i > 0.9 * size)} | {f"x{n}": i % n or None for n in range(2, 8)}
            event |= dict(zip(columns, row, strict=True))
            event |= {name: event["prediction"] + off for name, off in SPREAD.items() if task == "regression"}
            event["version"] = f"v{1 + i // 2 % 2}"
            label = {"id": i, "ts": event["ts"] + 5 + i % 60, "label": event.pop("label")}
            records += (
                [event, label]
                if TASKS[task]().waits
                else [label | event if task == "signals" else event | label]
            )
        broker.send(topic, [*records, "not JSON"])
        models[task] = {
            "task": task,
            "labels" if task == "feedback" else "predictions": topic,
            "fields": {"user": "user"} | (FORECAST if task == "regression" else {}),
            "label_wait": "5m",
            "grace": "5m",
            "windows": ["1h"],
            "segments": ["shop"],
            "baselines": {"version": "v1"},
            "features": ["age", *(f"x{n}" for n in range(2, 8))],
        }
    models["binary"] |= {"costs": {"fn": 5, "fp": 1}, "checks": [{"metric": "recall", "min": 0.99}]}
    models["multiclass"] |= {"costs": {"a": {"b": 2}}}
    models["ranking"] |= {"k": [3]}
    return models


@pytest.fixture(scope="module")
def scraped(program, embedded, tmp_path_factory):
    """One Prometheus scrapes a daemon. Another also scrapes its twin, and a replica that is a day behind."""
    program("prometheus")
    folder = tmp_path_factory.mktemp("dashboards")
    daemon = Daemon(folder / "daemon", kafka=embedded.settings, models=every_task(embedded), clock="events")
    one, three = Prometheus(folder / "one"), Prometheus(folder / "three")
    try:
        text = daemon.start().ready().get("/metrics")[1]

        def shifted(text, names, by):
            return re.sub(
                rf"^({names}.*) (\S+)$", lambda line: f"{line[1]} {float(line[2]) + by}", text, flags=re.M
            )

        past = shifted(
            shifted(text, "model_(?!window_end)", 1000), "(?:monitor_clock_time|model_window_end)", -86400
        )
        with (
            Server(("127.0.0.1", 0), {"/metrics": lambda query: Response(text.encode())}) as twin,
            Server(("127.0.0.1", 0), {"/metrics": lambda query: Response(past.encode())}) as behind,
        ):
            one.start(daemon.address)
            three.start(daemon.address, *(each.url.removeprefix("http://") for each in (twin, behind)))
            one.moment, three.moment = well_scraped(one, 1), well_scraped(three, 3)
            yield daemon, one, three
    finally:
        for each in (daemon, one, three):
            each.kill()


def well_scraped(server, targets):
    """A moment at which every target had all its series. A scrape that takes over a second ends them."""
    conditions = [
        "up offset 2s == 1",
        "count_over_time(monitor_build_info[1m] offset 2s) > 2",
        "timestamp(up) > time() - 2",  # so no earlier scrape is still under way
    ]
    query = " and ".join(["vector(time() - 2)", *(f"count({each}) == {targets}" for each in conditions)])
    [(_, moment)] = server.wait_until(lambda: server.query(query))
    return round(moment, 3)


def ask(server, path, **query):
    status, text = get(f"http://{server.address}/api/v1/{path}?{urlencode(query)}")
    assert status == 200, text
    return json.loads(text)["data"]


def filled(query, values):
    return re.sub(r"\$\{(\w+)\}|\$([a-z_]\w*)", lambda found: values[found[1] or found[2]], query)


def chosen(name, server):
    """The variables as Grafana sets them on opening: the first value of each, or all of them."""
    values = {"__rate_interval": "1m", "__range": "1h"}
    for each in board(name)["templating"]["list"]:
        if each["type"] != "query":
            continue
        query = filled(each["query"], values)
        if listed := re.fullmatch(r"label_values\((.*), (\w+)\)", query):
            found = ask(server, f"label/{listed[2]}/values", **{"match[]": listed[1]})
        else:
            found = [
                f"{labels} {value:.0f} 0"
                for labels, value in server.query(query.removeprefix("query_result"))
            ]
        if "regex" in each:
            found = [re.search(each["regex"].strip("/"), value)[1] for value in found]
        assert found, query
        values[each["name"]] = "|".join(found) if each.get("includeAll") else min(found)
    return values


def results(name, server, **given):
    """The newest value of each series, by panel and query."""
    values, found = chosen(name, server) | given, {}
    for panel in panels(name):
        for repeat in values["model"].split("|") if "repeat" in panel else [values["model"]]:
            for target in panel["targets"]:
                query = filled(target["expr"], values | {"model": repeat})
                # A line that is moved back by the wait has its newest point that long ago.
                back = int(values["wait"]) if "offset -" in query else 0
                data = ask(server, "query", query=query, time=server.moment - back)["result"]
                key = filled(panel["title"], values | {"model": repeat}), target["refId"]
                found[key] = {
                    json.dumps(each["metric"], sort_keys=True): float(each["value"][1]) for each in data
                }
    return found


def test_promtool_passes_the_exposition_of_every_task(scraped, program):
    text = scraped[0].get("/metrics")[1]
    done = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", NAMES)
def test_every_query_returns_data_and_replicas_change_none_of_it(name, scraped):
    daemon, one, three = scraped
    alone = results(name, one)
    assert [key for key, series in alone.items() if not series] == []
    if name == "daemon":  # where each replica has its own lines
        assert all(daemon.address in labels for series in alone.values() for labels in series)
        assert all(len(series) == 3 * len(alone[key]) for key, series in results(name, three).items())
    else:
        assert results(name, three) == alone


def test_panels_show_the_daemons_own_readings(scraped):
    daemon, _, three = scraped

    def reading(model, metric, view="arrived", segment="all"):
        return daemon.readings(model=model, metric=metric, view=view, segment=segment)[0]

    shown = {key: list(series.values()) for key, series in results("binary", three).items()}
    auc = reading("binary", "roc_auc")
    trend = [auc["value"], auc["upper"], auc["lower"], reading("binary", "roc_auc", "reference")["value"]]
    assert [shown["roc_auc", letter] for letter in "ABCD"] == [[each] for each in trend]
    assert shown["failing checks", "A"] == [2]  # on the recall, and on the drift in `age`
    estimated = [[reading("binary", "f1", view)["value"]] for view in ("nowcast", "settled")]
    assert [shown["f1, estimated", letter] for letter in "AD"] == estimated
    missed = json.dumps({"class": "positive", "predicted_class": "negative"})
    assert results("binary", three)["confusion in arrived", "A"][missed] == reading("binary", "fn")["value"]
    emptiest = results("binary", three)["feature_missing_ratio", "A"]
    expected = {json.dumps({"feature": f"x{n}"}): 1 / n for n in range(2, 7)}
    assert emptiest == pytest.approx(expected, abs=0.01)
    assert shown["feature_mean of age", "D"] == [pytest.approx(24.5, abs=1)]
    difference, table = reading("binary", "roc_auc_difference", segment="v2,a"), results("binary", three)
    place = json.dumps({"dimension": "version,shop", "segment": "v2,a"})
    found = [table["roc_auc_difference by segment", letter][place] for letter in "ABC"]
    assert found == [difference[each] for each in ("value", "lower", "upper")]
    glance = results("overview", three)
    for model, metric in {"ranking": "ndcg_at_3", "detection": "map", "binary": "roc_auc"}.items():
        assert list(glance[model, "A"].values()) == [reading(model, metric)["value"]]
