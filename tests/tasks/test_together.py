"""A segment's readings are the same bits, whatever is measured beside it."""

import numpy as np
import pytest

from monitor.analysis.measure import measure
from monitor.engine.settings import EngineSettings
from monitor.tally import Words, count, gather, merge
from monitor.tasks import TASKS, curves
from tests.tasks import generated
from tests.tasks.support import by_key, estimates, everyone, parsed, terms

SIZES = [1, 700, 2, 9, 130, 33]
SETTINGS = {
    "binary": {"costs": {"fn": 0.7, "fp": 0.1}, "river_metrics": ["CohenKappa"]},
    "multiclass": {"costs": {"a": {"b": 0.3, "c": 0.1}, "d": {"a": 1.7}}},
}


@pytest.fixture(params=TASKS)
def settings(request):
    return EngineSettings(task=TASKS[request.param](**SETTINGS.get(request.param, {})), segments=["shop"])


@pytest.fixture(params=["unweighted", "weighted", "whole weights in some"])
def rows(request, settings):
    rng, shop = np.random.default_rng(1), np.repeat(np.arange(len(SIZES)), SIZES)
    columns = getattr(generated, settings.task.name)(rng, len(shop))
    if request.param != "unweighted":
        weight = rng.lognormal(0, 2, len(shop))
        columns["weight"] = (
            weight if request.param == "weighted" else np.where(shop % 2, weight.round(), weight)
        )
    return parsed(settings.task, **columns).with_columns(shop=shop)


def readings(settings, rows, span=None, spans=None):
    shops = Words([f"shop\0{each}" for each in range(len(SIZES))], rows["shop"].to_numpy())
    every = terms(settings.task, rows) | {"predictions": count(), "labelled": count()}
    tally = merge([gather(every, [] if span is None else [span], [everyone(rows), shops])])
    return measure(tally, settings, spans=spans).rows


def of_segment(found, segment):
    return by_key(row for row in found if row.segment == str(segment))


def test_alone_and_beside_other_segments(settings, rows):
    together = readings(settings, rows)
    for shop in range(len(SIZES)):
        own = rows.filter(shop=shop)
        alone, expected = readings(settings, own), of_segment(together, shop)
        assert expected["predictions"].value == SIZES[shop]
        assert of_segment(alone, shop) == of_segment(alone, "all") == expected
        assert estimates(settings.task, own).items() <= expected.items()


@pytest.mark.parametrize("settings", ["multiclass", "multilabel"], indirect=True)
@pytest.mark.parametrize("cells", [1, 1000])
def test_curves_at_once_and_a_few_at_a_time(settings, rows, cells, monkeypatch):
    at_once = list(readings(settings, rows))
    monkeypatch.setattr(curves, "_CELLS_AT_ONCE", cells)
    assert list(readings(settings, rows)) == at_once


def test_alone_and_beside_other_spans(settings, rows):
    spans = np.array([-5, 0, 3, 10**15, 2 * 10**15])
    span = np.random.default_rng(2).choice(spans, len(rows), p=[0.01, 0.8, 0, 0.19, 0])
    together = readings(settings, rows, span, spans).by_span(len(spans))
    for each, found in zip(spans, together, strict=True):
        assert list(found) == list(readings(settings, rows.filter(span == each)))
