import subprocess
from itertools import groupby

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from monitor.analysis.readings import Block, Row, Rows, Snapshot
from monitor.outputs.export import Export
from monitor.outputs.prometheus import WINDOW_END, WINDOW_INCOMPLETE, Exporter, exposition
from monitor.tasks import TASKS
from monitor.tasks.metric import Metric

METRICS = {metric.name: metric for task in ("binary", "multiclass") for metric in TASKS[task]().metrics}
METRICS["predictions"] = Metric("predictions", "Predictions made.", "count")


def row(metric, value, segment="all", class_=None, predicted=None, interval=(None, None)):
    dimension = "all" if segment == "all" else "country"
    return Row(dimension, segment, metric, class_, predicted, value, *interval, None)


def columns(rows):
    segments = [f"{each.dimension}\0{each.segment}" for each in rows]
    classes = [name or "" for each in rows for name in each[3:5]]
    codes = [
        (
            -1 if each.segment == "all" else at,
            at,
            2 * at if each.class_ else -1,
            2 * at + 1 if each[4] else -1,
        )
        for at, each in enumerate(rows)
    ]
    numbers, blank = np.array([each[5:8] for each in rows], float).T, np.empty(len(rows), object)
    return Rows(segments, [each.metric for each in rows], classes, np.array(codes).T, numbers, blank, blank)


def snapshot(*rows, model="m"):
    parts = (list(own) for _, own in groupby(rows, lambda each: each.metric == "check_failing"))
    blocks = tuple(Block("recent", "1h", 0, 1_500_000, columns(own)) for own in parts)
    return Snapshot(5, model, blocks, {("recent", "1h"): 1_500_000})


def exporter(**export):
    return Exporter(METRICS, {"low": "critical"}, Export(**export))


def scrape(*snapshots, by=None):
    by = by or exporter()
    text = exposition((by, by.lines(each)) for each in snapshots).decode()
    families = list(text_string_to_metric_families(text))
    assert len({family.name for family in families}) == len(families)
    return [(sample.name, sample.labels, sample.value) for family in families for sample in family.samples]


def test_a_reading_becomes_a_gauge_to_the_last_bit_and_an_undefined_one_has_no_series():
    view = {"model": "m", "view": "recent", "window": "1h"}
    whole = view | {"dimension": "all", "segment": "all"}
    assert scrape(snapshot(row("recall", 0.1 + 0.2, interval=(0.25, 0.5)), row("precision", None))) == [
        ("model_recall", whole, 0.30000000000000004),
        ("model_recall_lower", whole, 0.25),
        ("model_recall_upper", whole, 0.5),
        ("model_window_end_timestamp_seconds", view, 1.5),
        ("model_window_incomplete", view, 0),
    ]


def test_only_the_largest_segments_are_exported_but_every_failing_check():
    sizes = {"DE": 30, "FR": 20, "IS": 2, "LI": 1}
    rows = [row("predictions", size, country) for country, size in sizes.items()]
    rows += [row("check_failing", float(country == "LI"), country, "low") for country in sizes]
    found = scrape(snapshot(*rows), by=exporter(segments=2))
    assert [labels["segment"] for name, labels, _ in found if name == "model_predictions"] == ["DE", "FR"]
    checks = [
        (each["segment"], each["check"], each["severity"], value)
        for name, each, value in found
        if name == "model_check_failing"
    ]
    assert checks == [
        ("DE", "low", "critical", 0),
        ("FR", "low", "critical", 0),
        ("LI", "low", "critical", 1),
    ]


def test_a_segment_gets_intervals_classes_and_confusion_only_on_request():
    readings = snapshot(
        row("predictions", 9, "DE"),
        row("accuracy", 0.5, "DE", interval=(0.4, 0.6)),
        row("class_recall", 0.5, "DE", "cat"),
        row("confusion", 3, "DE", "cat", "dog"),
    )

    def names(*extras):
        return {name for name, _, _ in scrape(readings, by=exporter(per_segment=extras))}

    assert names() - {WINDOW_END, WINDOW_INCOMPLETE} == {"model_predictions", "model_accuracy"}
    assert names("intervals") - names() == {"model_accuracy_lower", "model_accuracy_upper"}
    assert names("classes") - names() == {"model_class_recall"}
    assert names("confusion") - names() == {"model_confusion"}


def test_series_follow_the_rows_from_one_snapshot_to_the_next():
    same = exporter()
    for value in range(50):
        segment = f"v{value}"
        [(_, labels, found), _, _] = scrape(snapshot(row("predictions", value, segment)), by=same)
        assert (labels["segment"], found) == (segment, value)


AWKWARD = 'a"} 1\nmodel_forged{b="\\'


def test_users_text_stays_a_label():
    [(_, labels, _), _, _] = scrape(snapshot(row("confusion", 1, "all", AWKWARD, "é"), model=AWKWARD))
    assert (labels["model"], labels["class"], labels["predicted_class"]) == (AWKWARD, AWKWARD, "é")


def test_promtool_accepts_several_models(program):
    rows = [row(name, 0.5, interval=(0, 1)) for name in METRICS] + [row("predictions", 1, AWKWARD)]
    by = exporter()
    page = exposition((by, by.lines(snapshot(*rows, model=model))) for model in "ab")
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=page, capture_output=True)
    assert checked.returncode == 0, checked.stderr
