from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import ks_2samp

import monitor
from monitor.offline import spill


def whole(readings, metric, column="value", **more):
    return readings.filter(view="settled", dimension="all", metric=metric, **more)[column].to_list()


def errors(sizes, stamps=None, **options):
    rows = pl.DataFrame({"prediction": sizes, "label": 0, **({"ts": stamps} if stamps else {})})
    return monitor.evaluate(rows, task="regression", **options)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_an_unsorted_file_is_split_by_time():
    readings = errors([1, 5, 3], [f"2026-01-01T{each}" for each in ("12:10", "10:20", "12:05")], split="1h")
    assert whole(readings, "mae") == [5, 2]
    assert whole(readings, "mae", "start") == [utc(2026, 1, 1, 10), utc(2026, 1, 1, 12)]


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_columns_named_like_patterns_are_columns(tmp_path, name):
    rows = pl.DataFrame(
        {"^p$": [1, 5], "*": [0, 0], "^t.*$": ["2026-01-01", "2026-01-02"], "^s$": ["a", "b"]}
    )
    (rows.write_csv if name == "rows.csv" else rows.write_parquet)(tmp_path / name)
    settings = {"fields": {"prediction": "^p$", "label": "*", "ts": "^t.*$"}, "segments": ["^s$"]}
    readings = monitor.evaluate(tmp_path / name, task="regression", split="1d", settings=settings)
    assert whole(readings, "mae") == [1, 5]
    assert readings.filter(view="settled", dimension="^s$", metric="mae")["segment"].to_list() == ["a", "b"]


def test_the_last_split_may_be_short():
    assert whole(errors([1, 1, 2, 2, 8], split=2), "mae") == [1, 2, 8]


def test_days_follow_the_time_zone_across_a_clock_change():
    stamps = ["2019-03-09 23:59", "2019-03-10 00:00", "2019-03-10 23:59", "2019-03-11T04:00:00Z"]
    readings = errors([1, 2, 4, 8], stamps, split="1d", settings={"timezone": "America/New_York"})
    assert whole(readings, "mae") == [1, 3, 8]
    assert whole(readings, "mae", "end")[:2] == [utc(2019, 3, 10, 5), utc(2019, 3, 11, 4)]


@pytest.mark.parametrize(
    ("split", "maes"), [("1mo", [1, 3, 8]), ("1w", [1.5, 6]), ("2026-02-01,2026-02-15", [1, 2, 6])]
)
def test_months_weeks_and_dates(split, maes):
    assert (
        whole(
            errors([1, 2, 4, 8], ["2026-01-31", "2026-02-01", "2026-02-28", "2026-03-01"], split=split), "mae"
        )
        == maes
    )


@pytest.mark.parametrize(
    ("split", "window", "maes"),
    [
        (timedelta(hours=1), "1h", [1.5, 4, 8]),
        (timedelta(milliseconds=1500), "1.5s", [1, 2, 4, 8]),
        (pd.Timedelta(days=1), "1d", [7 / 3, 8]),
        ([10], "1970-01-01T00:00:10Z", [1, 14 / 3]),
        (["10"], "1970-01-01T00:00:10Z", [1, 14 / 3]),
        (np.array([10.5]), "1970-01-01T00:00:10.500000Z", [1.5, 6]),
        ([date(1970, 1, 2)], "1970-01-02", [7 / 3, 8]),
        (pd.date_range("1970-01-02", periods=1), "1970-01-02 00:00:00", [7 / 3, 8]),
        ("1970-01-02 00:00 UTC", "1970-01-02 00:00 UTC", [7 / 3, 8]),
    ],
)
def test_a_split_in_pythons_own_types(split, window, maes):
    readings = errors([1, 2, 4, 8], [0, 10, 4000, 90_000], split=split)
    assert whole(readings, "mae", window=window) == pytest.approx(maes)


@pytest.mark.parametrize("split", [timedelta(0), timedelta(days=-1), timedelta.max, ["soon"], [None]])
def test_a_split_that_cuts_nothing_is_refused(split):
    with pytest.raises(monitor.InputError, match="--split"):
        errors([1], [0], split=split)


def test_a_timedelta_in_a_setting_is_spelt_and_limited_as_text_is():
    rows = pl.DataFrame({"id": [1, 2], "ts": [10, 70], "prediction": [1, 3], "label": 0})
    minute = timedelta(minutes=1)
    settings = {"label_wait": minute, "grace": minute, "windows": [minute, 90 * minute]}
    readings = monitor.replay(rows, task="regression", settings=settings, step=minute)
    for window, maes in {"1m": [1, 3], "1h30m": [1, 2]}.items():
        assert readings.filter(view="arrived", window=window, metric="mae")["value"].to_list() == maes
    for options in ({"step": timedelta.max}, {"settings": {"label_wait": timedelta.max}}):
        with pytest.raises(monitor.InputError, match="more than 100 years"):
            monitor.replay(rows, task="regression", **{"settings": settings} | options)


def test_as_of_hides_later_labels_and_leaves_out_the_unripe(caplog):
    made = pl.DataFrame({"id": [1, 2, 3], "ts": [0, 10, 95], "score": 0.9})
    labels = pl.DataFrame({"id": [1, 1], "ts": [5, 15], "label": [1, 0]})
    settings = {"label_wait": "20s", "default_label": 0}

    def counts(**options):
        readings = monitor.evaluate(made, labels, task="binary", settings=settings, **options)
        return [whole(readings, each)[0] for each in ("predictions", "tp", "fp", "defaulted")]

    assert counts(as_of=200) == [3, 0, 3, 2]
    assert counts() == [2, 0, 2, 1]
    assert "1 predictions, after 1970-01-01T00:01:15" in caplog.text
    assert whole(monitor.evaluate(made, labels, task="binary", as_of=15), "tp") == [1]


def test_every_row_of_a_lone_file_counts_until_a_wait_is_set():
    rows = pl.DataFrame({"id": 1, "ts": [0, 1], "prediction": 1, "label": 1})
    found = [monitor.evaluate(rows, task="binary", settings=each) for each in ({}, {"label_wait": "1h"})]
    assert [whole(each, "predictions") for each in found] == [[2], [1]]


@pytest.mark.parametrize(
    ("reference", "window", "known"),
    [("aabb", "aabc", {"psi": 0.292625, "js": 0.394511}), ("aa", "bb", {"js": 1})],
)
def test_class_drift_against_the_first_split(reference, window, known):
    classes = [*reference, *window]
    readings = monitor.evaluate(
        pl.DataFrame({"prediction": classes, "label": classes}), task="multiclass", split=len(reference)
    )
    for name, value in known.items():
        for ratio in ("predicted_ratio", "label_ratio"):
            assert whole(readings, f"{ratio}_{name}") == pytest.approx([0, value], abs=1e-6)


def test_numbers_drift_in_the_deciles_of_the_reference():
    rng = np.random.default_rng(0)
    before, after = rng.normal(size=1000), rng.normal(0.5, 1.3, size=1000)
    readings = errors(np.append(before, after), split=1000)
    edges = np.sort(before)[99:-1:100]
    counts = [np.bincount(edges.searchsorted(each), minlength=10) for each in (before, after)]
    p, q = ((each + 0.5) / (each + 0.5).sum() for each in counts)
    assert whole(readings, "prediction_psi")[1] == pytest.approx(((p - q) * np.log(p / q)).sum())
    assert whole(readings, "prediction_js")[1] == pytest.approx(jensenshannon(*counts, base=2))
    assert whole(readings, "prediction_ks")[1] == pytest.approx(ks_2samp(before, after).statistic)


def test_events_and_tallies_that_spill_to_disk_give_the_same_bits(monkeypatch):
    rng = np.random.default_rng(1)
    made = pl.DataFrame({"id": rng.integers(900, size=1000), "ts": rng.integers(7200, size=1000)})
    made = made.with_columns(score=rng.random(1000), shop=rng.integers(3, size=1000))
    labels = made.select("id", pl.col("ts") + 100, label=pl.col("score") > rng.random(1000))
    options = {"task": "binary", "segments": ["shop"], "settings": {"label_wait": "10m", "windows": "1h"}}
    sources = [list(each.iter_slices(400)) for each in (made, labels)]

    def both():
        return monitor.evaluate(*sources, split="1h", **options), monitor.replay(*sources, **options)

    in_memory = both()
    kept = []
    keep = spill._Scratch.keep
    monkeypatch.setattr(spill._Scratch, "keep", lambda self, data: kept.append(data) or keep(self, data))
    for name, size in {"MOST_BYTES": 20_000, "_PART_BYTES": 60_000, "MOST_CELLS": 2000}.items():
        monkeypatch.setattr(spill, name, size)
    assert all(found.equals(expected) for found, expected in zip(both(), in_memory, strict=True))
    assert len(kept) > 100


def test_a_step_with_more_cells_than_memory_holds_gives_the_same_bits(monkeypatch):
    rng = np.random.default_rng(2)
    rows = pl.DataFrame(
        {"id": range(3000), "ts": rng.integers(6 * 3600, size=3000), "score": rng.random(3000)}
    )
    rows = rows.with_columns(label=pl.col("score") > rng.random(3000), label_ts=pl.col("ts") + 100)
    options = {"task": "binary", "step": "2h", "settings": {"label_wait": "10m", "windows": ["10m", "3h"]}}
    at_once = monitor.replay(rows, **options)
    monkeypatch.setattr("monitor.engine.deltas._ROWS_AT_ONCE", 300)
    monkeypatch.setattr("monitor.engine.timeline._MOST_FRESH", 200)
    monkeypatch.setattr("monitor.stores.runs._UNSAVED_CELLS", 300)
    monkeypatch.setattr(spill, "MOST_CELLS", 2000)
    assert monitor.replay(rows, **options).equals(at_once)
    counted = at_once.filter(view="recent", window="3h", metric="predictions")["value"].to_list()
    assert counted == [rows["ts"].is_between((h - 3) * 3600, h * 3600, "left").sum() for h in (2, 4, 6, 8)]
