import math
import time

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from monitor.daemon.history import Past
from monitor.settings import SECOND
from tests.engine.driver import Driver

HOUR, START = 3600, 1_700_000_000
STRIDE = 60  # hours between turns


def lived(hours, **settings):
    """A model that took two versions' events in turns, so that its old panes were folded and dropped."""
    driver = Driver(
        task="binary", label_wait="2h", windows=["1h", "1d"], segments=["shop"], score_bits=52, **settings
    )
    rng, size = np.random.default_rng(0), hours * 20
    ts, score = START + np.sort(rng.integers(0, hours * HOUR, size)), rng.random(size)
    label, came = rng.random(size) < score, ts + rng.integers(0, HOUR, size)
    for start in range(START, START + hours * HOUR, STRIDE * HOUR):
        made, labelled = (
            np.flatnonzero((start <= at) & (at < start + STRIDE * HOUR)).tolist() for at in (ts, came)
        )
        driver.send(
            *({"id": i, "ts": int(ts[i]), "score": score[i], "shop": i % 3, "version": i % 2} for i in made),
            *({"id": i, "ts": int(came[i]), "label": bool(label[i])} for i in labelled),
        )
        driver.read(start + STRIDE * HOUR)
    return driver, {"settled": ts, "recent": ts, "arrived": came}, score, label


def past(driver, window):
    return Past(driver.settings.windows[window], [driver.settings.metrics["roc_auc"]])


def test_each_point_is_what_its_window_held_even_where_the_panes_are_coarse_or_nearly_gone():
    driver, stamps, score, label = lived(240)
    driver.restart()
    for window, size, reach in ((0, HOUR, 24 * HOUR), (1, 24 * HOUR, 7 * 24 * HOUR)):
        found = past(driver, window)
        found.extend(driver.model, math.inf)

        def held(view, point, size=size):
            return (point.at / SECOND - size <= stamps[view]) & (stamps[view] < point.at / SECOND)

        counts = found.history["recent", "predictions"]
        assert counts[-1].at - counts[0].at >= reach * SECOND
        assert [point.value for point in counts] == [held("recent", point).sum() for point in counts]
        for view in ("arrived", "settled"):
            for point in found.history[view, "roc_auc"][::9]:
                rows = held(view, point)
                assert point.value == pytest.approx(roc_auc_score(label[rows], score[rows]))
                assert point.lower < point.value <= point.upper
        assert found.history["settled", "roc_auc"][-1].at <= driver.model.horizon


def test_it_stops_at_the_deadline_and_reads_no_settled_pane_twice(monkeypatch):
    driver, *_ = lived(60)
    found, spans, parts = past(driver, 1), [], driver.model.ledger.parts
    monkeypatch.setattr(
        driver.model.ledger, "parts", lambda name, span: spans.append(span) or parts(name, span)
    )
    found.extend(driver.model, time.monotonic())
    assert (found.history, spans) == ({}, [])

    found.extend(driver.model, math.inf)
    before = found.history["arrived", "labelled"][-1]
    stamp = before.at / SECOND - 1
    driver.send({"id": "slow", "ts": stamp, "score": 0.5, "label": 1})
    spans.clear()
    found.extend(driver.model, math.inf)
    assert spans == []

    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    found.extend(driver.model, math.inf)
    assert found.history["arrived", "labelled"][-1].value == before.value + 1
    assert min(span.end for span in spans) > driver.model.horizon
