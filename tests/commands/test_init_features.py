"""The features that `init` proposes, and the reference that it saves."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import monitor
from monitor.config import load_config
from tests.commands.cli import refusal, succeeds

ROWS, START = 600, 1_770_000_000
RNG = np.random.default_rng(0)
CHANCE = RNG.random(ROWS)
TRUTH = RNG.random(ROWS) < CHANCE
EVENTS = pl.DataFrame(
    {"id": range(ROWS), "ts": START + 600 * np.arange(ROWS), "score": CHANCE, "fraud": TRUTH}
)
FIELDS = "--field", "label=fraud"
INPUTS = {
    "lat": RNG.uniform(42.34, 42.38, ROWS),
    "spend": 10 ** RNG.uniform(-5, 1, ROWS),
    "age": RNG.integers(18, 80, ROWS),
    "zip": RNG.choice([10115, 20095, 80331], ROWS),
    "country": RNG.choice(["DE", "FR"], ROWS),
    "deposit": RNG.choice(["0%", "12.5%", "40%"], ROWS),
    "mobile": RNG.integers(0, 2, ROWS),
}
KINDS = dict.fromkeys(INPUTS, "category") | dict.fromkeys(("lat", "spend", "age"), "number")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name="a.csv", **columns):
    rows = EVENTS.hstack(pl.DataFrame(columns))
    {".csv": rows.write_csv, ".jsonl": rows.write_ndjson}[Path(name).suffix](name)
    return name


def features(*arguments):
    succeeds("init", *arguments)
    return {each.field: each for each in load_config("monitor.yaml").models["model"].features}


def kinds(*arguments):
    return {name: each.kind for name, each in features(*arguments).items()}


def line(name):
    return next(each for each in Path("monitor.yaml").read_text().splitlines() if f"field: {name}," in each)


def test_inputs_get_their_kinds_and_edges_that_share_the_rows_out():
    found = features(saved(**INPUTS), *FIELDS)
    assert {name: each.kind for name, each in found.items()} == KINDS
    for name in ("lat", "spend", "age"):
        shares = np.histogram(INPUTS[name], [-np.inf, *found[name].edges, np.inf])[0] / ROWS
        assert (len(shares), shares.min() > 0.05, shares.max() < 0.15) == (10, True, True)
    assert "segments: [country" in Path("monitor.yaml").read_text()


def test_what_is_no_input_is_left_out_and_named():
    others = {
        "session": [f"s{row}" for row in range(ROWS)],
        "shop_id": RNG.integers(0, 5, ROWS),
        "seq": 7 + np.arange(ROWS),
        "signup": ["2020-01-01", "2021-05-05"] * (ROWS // 2),
        "weekday": np.arange(ROWS) // 144,
        "verdict": np.where(TRUTH, "bad", "good"),
        "refund": TRUTH * RNG.uniform(5, 90, ROWS),
        "case": [str(RNG.choice(["lost", "stolen"])) if each else None for each in TRUTH],
        "margin": np.log(CHANCE / (1 - CHANCE)),
        "band": np.where(CHANCE > 0.7, "high", "low"),
        "shadow_prob": RNG.random(ROWS),
        "site": ["eu"] * ROWS,
        "note": [f"call back at {row}" for row in range(ROWS)],
        "embedding": RNG.random((ROWS, 3)),
        "price": [f"${each:.2f}" for each in RNG.uniform(1, 900, ROWS)],
    }
    assert kinds(saved("a.jsonl", age=INPUTS["age"], **others), *FIELDS, "--task", "binary") == {
        "age": "number"
    }
    said = [each for each in Path("monitor.yaml").read_text().splitlines() if "Left out" in each]
    assert [name for name in others if f"'{name}'" not in "".join(said)] == []


def test_a_strong_input_stays_and_a_leak_is_found_through_the_join():
    distance, noise = RNG.uniform(1, 30, ROWS), RNG.normal(0, 1, (2, ROWS))
    fare, quote = 3 * distance + 3 * noise[0], 3 * distance + 4 * noise[1]
    made = EVENTS.select("id", "ts", prediction=quote, distance=distance, tax=fare / 5, gap=fare - quote)
    made.write_csv("made.csv")
    EVENTS.select("id", label=fare).reverse().write_csv("fares.csv")
    assert list(features("made.csv", "fares.csv")) == ["distance"]


def test_the_one_input_of_a_regression_stays_but_is_doubtful():
    quote = 3 + 2 * CHANCE
    rows = EVENTS.select("id", "ts", prediction=quote, shown=quote, km=CHANCE, label=quote + TRUTH)
    rows.write_csv("a.csv")
    assert list(features("a.csv")) == ["km"]
    assert "CHECK" in line("km")


def test_whole_numbers_that_may_be_codes_are_doubtful():
    columns = {
        "merchant": RNG.choice([5411, 5812, 7011], ROWS),
        "rooms": RNG.integers(1, 6, ROWS),
        "area": RNG.choice(["007", "12"], ROWS),
        "zip": 10_000 + RNG.integers(0, 150, ROWS),
    }
    assert kinds(saved(**columns), *FIELDS) == dict.fromkeys(columns, "category") | {"rooms": "number"}
    assert [name for name in columns if "CHECK" in line(name)] == ["merchant", "rooms"]
    assert "warning" not in succeeds("evaluate", "a.csv", "--config", "monitor.yaml").err


def test_decimal_commas_are_numbers_and_an_unclear_one_stops_nothing():
    unclear = [f"{each},500" for each in RNG.integers(1, 999, ROWS)]
    EVENTS.with_columns(lat=INPUTS["lat"], fee=pl.Series(unclear)).write_csv(
        "a.csv", separator=";", decimal_comma=True
    )
    [lat] = features("a.csv", *FIELDS).values()
    assert 42.34 < lat.edges[0] < lat.edges[-1] < 42.38


def test_of_many_columns_those_that_are_called_features_come_first():
    columns = {f"x{each}": RNG.random(ROWS) for each in range(60)}
    found = features(saved(**columns, input_age=INPUTS["age"]), *FIELDS)
    assert list(found) == [*list(columns)[:49], "input_age"]
    assert "'x56' and 3 more" in Path("monitor.yaml").read_text()


def test_flags_name_the_features_and_init_completes_them():
    file, zip_as_number = saved(**INPUTS), "{field: zip, edges: [50000]}"
    found = features(file, *FIELDS, "--feature", "lat,deposit", "--feature", zip_as_number)
    assert [(each.kind, len(each.edges)) for each in found.values()] == [
        ("number", 9),
        ("category", 0),
        ("number", 1),
    ]
    assert features(file, *FIELDS, "--force", "--set", "features=[]") == {}
    assert "Did you mean 'lat'?" in refusal("init", file, *FIELDS, "--force", "--feature", "latt")


def test_a_file_and_a_topic_give_the_same_features_and_readings(embedded):
    topic, rows = embedded.topic(), pl.read_ndjson(saved("a.jsonl", **INPUTS))
    labels = rows.select("id", "ts", "fraud", reviewer=pl.Series(RNG.choice(["ann", "bo"], ROWS)))
    embedded.send(topic, rows.drop("fraud").to_dicts() + labels.to_dicts())
    Path("k.yaml").write_text(
        f"kafka:\n  bootstrap_servers: {embedded.address}\n  options: {{api_version: [2, 3]}}\n"
    )
    of_file = features(saved(**INPUTS), *FIELDS)
    assert features(topic, "--kafka", "k.yaml", *FIELDS, "--segment", "zip", "--force") == of_file
    live, offline = (
        monitor.replay(*source, config="monitor.yaml", step="1d").filter(
            pl.col("metric").str.starts_with("feature")
        )
        for source in ([], ["a.csv"])
    )
    assert live.equals(offline)
    assert set(live["class"]) == set(INPUTS)


def test_the_seven_inputs_of_the_car_loans(public_data):
    loans = pl.read_parquet(public_data / "car_loan" / "car_loan.parquet").gather_every(20)
    loans.write_parquet("loans.parquet")
    assert list(features("loans.parquet")) == loans.columns[1:8]


def test_a_saved_reference_holds_every_row_and_is_found_from_the_configurations_folder(monkeypatch):
    Path("etc").mkdir()
    stdin = Path(saved(**INPUTS)).read_bytes()
    succeeds("init", "-", *FIELDS, "-o", "etc/monitor.yaml", "--save-reference", "good.ref", stdin=stdin)
    assert "reference: ../good.ref" in Path("etc/monitor.yaml").read_text().replace('"', "")
    file, config = Path("a.csv").absolute(), Path("etc/monitor.yaml").absolute()
    monkeypatch.chdir("/")
    readings = monitor.evaluate(file, config=config).filter(dimension="all")
    reference = readings.filter(view="reference")
    assert reference.filter(metric="labelled")["value"].item() == ROWS
    mean = reference.filter(pl.col("class") == "lat", metric="feature_mean")["value"].item()
    assert mean == pytest.approx(INPUTS["lat"].mean())
    assert readings.filter(metric="feature_psi")["value"].to_list() == [0] * len(INPUTS)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["a.csv"], "is also an input"),
        (["monitor.yaml"], "another output"),
        (["mine.ref"], "--force"),
        (["nowhere/a.ref"], "no folder"),
        (["a.ref", "--kafka", "k.yaml"], "not topics"),
        (["a.ref", "--set", "reference=mine.ref"], "Leave out --set"),
        (["a.ref", "--task", "binary"], "--save-reference: a.csv: there is no column 'label'"),
    ],
)
def test_a_reference_that_cannot_be_saved_is_refused_and_nothing_is_written(flags, said):
    EVENTS.drop("fraud").write_csv("a.csv")
    Path("mine.ref").write_text("mine")
    assert said in refusal("init", "a.csv", "--save-reference", *flags)
    assert sorted(each.name for each in Path().iterdir()) == ["a.csv", "mine.ref"]
