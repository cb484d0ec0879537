import json
import random

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.spatial.distance import jensenshannon

import monitor
from monitor.config import model_config
from monitor.offline import spill
from monitor.outputs.export import Export
from monitor.outputs.prometheus import Exporter
from tests.engine.driver import Driver

DAY = 86_400


def days(*by_day, **same):
    """A day of rows for each dict of columns."""
    frames = [pl.DataFrame(columns | same, strict=False) for columns in by_day]
    frames = [each.with_columns(ts=day * DAY + pl.int_range(pl.len())) for day, each in enumerate(frames)]
    rows = pl.concat(frames, how="vertical_relaxed")
    return rows.with_columns(id=pl.int_range(pl.len()), prediction=pl.int_range(pl.len()) % 7, label=3)


def evaluate(rows, *features, **options):
    return monitor.evaluate(rows, task="regression", features=features, **({"split": "1d"} | options))


def last(readings, metric, feature="x"):
    own = readings.filter(pl.col("class") == feature, metric=f"feature_{metric}", view="settled")
    return own["value"][-1]


def psi(before, after):
    held = (before > 0) | (after > 0)
    p, q = ((each[held] + 0.5) / (each[held] + 0.5).sum() for each in (before, after))
    return ((q - p) * np.log(q / p)).sum()


def test_readings_agree_with_numpy():
    rng = np.random.default_rng(0)
    before, after = rng.uniform(0, 40, 3000), rng.uniform(10, 70, 2000)
    after[:300] = np.nan
    readings = evaluate(days({"x": before}, {"x": after}), {"field": "x", "edges": [10, 20, 30]})
    edges = [0, 10, 20, 30, 40, 60, 100]  # they go on, each bin twice as wide as the last
    counts = [
        np.append(np.histogram(each[each >= 0], edges)[0], np.isnan(each).sum()) for each in (before, after)
    ]
    assert last(readings, "psi") == pytest.approx(psi(*counts))
    assert last(readings, "js") == pytest.approx(jensenshannon(*counts, base=2))
    assert last(readings, "missing_ratio") == 0.15
    assert last(readings, "unseen_ratio") == pytest.approx((after >= 40).mean())
    assert last(readings, "mean") == pytest.approx(np.nanmean(after))
    assert set(readings.filter(pl.col("metric").str.starts_with("feature"))["dimension"]) == {"all"}


def test_a_category_that_the_reference_lacks_is_unseen():
    readings = evaluate(days({"x": list("aabb")}, {"x": ["a", "c", "c", None]}), "x")
    assert (last(readings, "unseen_ratio"), last(readings, "missing_ratio")) == (0.5, 0.25)
    assert last(readings, "mean") is None


@pytest.mark.parametrize(
    ("draw", "moved"),
    [
        (lambda rng: rng.normal(42.36, 0.02, 5000), lambda x: x + 0.02),
        (lambda rng: 10 ** rng.uniform(0, 6, 5000), lambda x: x * 10),
        (lambda rng: rng.exponential(50, 5000) * (rng.random(5000) < 0.3), lambda x: x * 4),
        (lambda rng: rng.normal(1.7e12, 1e4, 5000), lambda x: x - 1e4),
        (lambda rng: rng.normal(0, 1e-9, 5000), lambda x: x * 2),
    ],
    ids=["latitude", "spend", "mostly zero", "stamps", "tiny"],
)
def test_edges_chosen_from_the_rows_show_drift_at_any_scale(draw, moved):
    rng = np.random.default_rng(1)
    readings = evaluate(days({"x": draw(rng)}, {"x": draw(rng)}, {"x": moved(draw(rng))}), "x")
    _, steady, drifted = readings.filter(metric="feature_psi")["value"]
    assert steady < 0.02
    assert drifted > 0.2


def test_edges_do_not_depend_on_the_order_or_the_parts(monkeypatch):
    rng = np.random.default_rng(2)
    rows = days(*({"x": rng.lognormal(day, 2, 6000)} for day in range(2)))
    expected = evaluate(rows, "x")
    for name, value in {"MOST_BYTES": 1, "_BUCKETS": 3, "_PART_BYTES": 1}.items():
        monkeypatch.setattr(spill, name, value)
    assert_frame_equal(
        evaluate(rows.sample(fraction=1, shuffle=True, seed=0), "x"), expected, check_exact=True
    )


def test_no_value_rejects_its_prediction():
    driver = Driver(task="regression", label_wait="1h", features=["bare", {"field": "x", "kind": "number"}])
    odd = [1, "2", "abc", "", None, [1], {"a": 1}, True, "inf", "x" * 5000]
    events = [{"id": n, "ts": n, "prediction": n, "bare": each, "x": each} for n, each in enumerate(odd)]
    assert not driver.send(*events).rejections
    missing = driver.read(60).filter(metric="feature_missing_ratio", view="recent", window="1h")
    assert dict(missing.select("class", "value").rows()) == {"bare": 0.6, "x": 0.8}


def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path):
    path = tmp_path / "saved.csv"
    path.write_text("prediction;label;x;Region\n1;1;1,5;NA\n2;1;NA;EU\n3;1;2.000,5;NA\n4;1;7,25;#N/A\n")
    readings = evaluate(path, "x", "region", split=None)
    assert (last(readings, "mean"), last(readings, "missing_ratio")) == (pytest.approx(2009.25 / 3), 0.25)
    assert last(readings, "missing_ratio", "region") == 0.25


def test_a_bare_name_warns_when_its_numbers_share_a_bin():
    driver = Driver(task="regression", label_wait="1h", features=["lat", "age", "typo"])
    driver.send(
        *({"id": n, "ts": n, "prediction": n, "lat": 42.3 + n / 1e4, "age": n % 70} for n in range(200))
    )
    driver.advance(300)
    missing, crowded = driver.model.read().warnings
    assert "'typo'" in missing
    assert "'lat' share one bin" in crowded


def test_categories_past_the_limit_share_one(caplog):
    rows = days({"x": list("aabbcd")}, {"x": list("aabbef")})
    readings = evaluate(rows, "x", settings={"limits": {"categories": 2}})
    assert last(readings, "js") == 0
    assert "more than 2 categories" in caplog.text


def test_a_saved_reference_keeps_its_edges(tmp_path):
    rng, path = np.random.default_rng(3), tmp_path / "saved"
    before, after = rng.normal(42.36, 0.02, (2, 4000))
    evaluate(days({"x": before}), "x", save_reference=path)
    settings = {"reference": path, "features": [{"field": "x", "edges": [1, 2]}]}
    assert last(evaluate(days({"x": after}), settings=settings), "psi") < 0.02
    assert last(evaluate(days({"x": after + 0.02}), settings=settings), "psi") > 0.5
    driver = Driver(task="regression", label_wait="1h", reference=str(path), features=["x", "y"])
    driver.send(*days({"x": after, "y": after}).to_dicts())
    live = driver.read(5000).filter(metric="feature_psi", view="recent", window="1d")
    assert live["value"][0] < 0.02
    assert live["reason"][1] == "the reference lacks the feature"
    with pytest.raises(monitor.InputError, match="holds the feature 'x' as numbers"):
        evaluate(days({"x": after}), {"field": "x", "kind": "category"}, settings={"reference": path})


@pytest.mark.parametrize(
    ("features", "problem"),
    [
        (["a", "a"], "listed twice"),
        ([{"field": "a", "edges": [2, 1]}], "from the lowest"),
        ([{"field": "a", "kind": "category", "edges": [1]}], "has no edges"),
    ],
)
def test_bad_settings_are_refused(features, problem):
    with pytest.raises(monitor.InputError, match=problem):
        model_config({"task": "binary", "features": features})


def test_prometheus_names_the_feature():
    driver = Driver(task="regression", label_wait="1h", windows=["1h"], features=['a "b"'])
    driver.send({"id": 1, "ts": 1, "prediction": 1, 'a "b"': 4})
    driver.advance(60)
    lines = Exporter(driver.settings.metrics, {}, Export()).series(driver.model.read())
    assert next(each for each in lines if each.name == "model_feature_mean")[1:] == (
        r'model="model",view="recent",window="1h",dimension="all",segment="all",feature="a \"b\""',
        4,
    )


@pytest.mark.parametrize("seed", range(2))
def test_any_delivery_gives_the_bits_of_replay(seed, tmp_path):
    rng = random.Random(seed)

    def prediction(n):
        inputs = {
            "x": rng.choice([rng.gauss(0, 3), None, "odd"]),
            "y": rng.expovariate(1),
            "z": rng.choice("abc"),
        }
        return {"id": n % 150, "ts": n % 150 * 2, "score": rng.random(), **inputs}

    predictions = list(map(prediction, range(180)))  # some share an id and a stamp, and displace each other
    labels = [
        {"id": n % 150, "ts": n % 150 * 2 + rng.randrange(20), "label": rng.randrange(2)} for n in range(200)
    ]
    features = ["x", {"field": "y", "edges": [0.5, 1]}, {"field": "z", "kind": "category"}]
    settings = {
        "task": "binary",
        "label_wait": "30s",
        "grace": "5s",
        "windows": ["30s", "2m"],
        "features": features,
    }
    driver, events = Driver(**settings), rng.sample(predictions + labels, 380)
    for start in range(0, 380, 95):
        driver.send(*events[start : start + 95])
        driver.restart()
    table = pl.DataFrame([each | {"x": each["x"] and str(each["x"])} for each in predictions])
    (config := tmp_path / "monitor.yaml").write_text(json.dumps({"models": {"model": settings}}))
    replayed = monitor.replay(table, pl.DataFrame(labels), config=config, step="5s", start=320, end=320)
    assert replayed.filter(metric="feature_psi")["value"].count()
    assert_frame_equal(driver.read(320), replayed, check_exact=True)
