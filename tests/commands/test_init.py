import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
import yaml

from monitor.base.settings import DAY, HOUR
from monitor.config import load_config
from monitor.offline.options import choose
from tests.commands.cli import refusal, succeeds

EXAMPLES = Path(__file__).parents[2] / "examples"
START = 1_770_000_000


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def proposed(*arguments, **options):
    succeeds("init", *arguments, **options)
    return choose("monitor.yaml", None, None).settings


def values(*arguments):
    succeeds("evaluate", *arguments, "--config", "monitor.yaml", "-o", "out.jsonl")
    rows = pl.read_ndjson("out.jsonl", infer_schema_length=None).filter(dimension="all", view="settled")
    return dict(rows["metric", "value"].rows())


def payments(rows=600):
    """Scores, and for each payment a verdict from one to five hours later."""
    rng = random.Random(0)
    fraud = [rng.random() < 0.2 for _ in range(rows)]
    made = pl.DataFrame(
        {
            "row": range(rows),
            "Customer ID": [f"c{rng.randrange(80)}" for _ in range(rows)],
            "txn": [f"t{each:04}" for each in range(rows)],
            "created_at": [(START + 600 * each) * 1000 for each in range(rows)],
            "discount": [rng.random() for _ in range(rows)],
            "risk_score": [rng.betavariate(2 + 3 * each, 4) for each in fraud],
            "country": [rng.choice(["DE", "NO", "FR"]) for _ in range(rows)],
            "model_version": [1 + each // 400 for each in range(rows)],
        }
    )
    verdicts = made.select(
        "row",
        payment_ref="txn",
        decided_at=pl.col("created_at") + pl.Series([rng.randint(3600, 5 * 3600) * 1000 for _ in fraud]),
        verdict=pl.Series(["fraud" if each else "ok" for each in fraud]),
    )
    return made, verdicts


@pytest.mark.parametrize("example", sorted(each.name for each in EXAMPLES.iterdir() if each.is_dir()))
def test_each_example_is_read_as_its_own_configuration_reads_it(example):
    folder = EXAMPLES / example
    [written] = load_config(folder / "monitor.yaml").models.values()
    guessed = proposed(*folder.glob("predictions.*"), *folder.glob("labels.*"))
    assert guessed.task.name == written.task.name
    for name in ("id", "ts", "label", "label_ts", *written.task.outputs):
        assert guessed.origin(name) == written.origin(name)
    assert guessed.default_label == written.default_label


def test_two_exports_with_names_of_their_own():
    made, verdicts = payments()
    made.write_csv("made.csv", separator=";", decimal_comma=True)
    verdicts.reverse().write_parquet("verdicts.parquet")
    model = proposed("made.csv", "verdicts.parquet")
    assert model.fields == {
        "id": "txn",
        "label_id": "payment_ref",
        "ts": "created_at",
        "label_ts": "decided_at",
        "score": "risk_score",
        "label": "verdict",
        "version": "model_version",
        "user": "Customer ID",
    }
    assert (model.task.name, model.task.positive) == ("binary", "fraud")
    assert list(model.dimensions) == ["version", "country"]
    assert 5 * HOUR <= model.label_wait < DAY
    assert values("made.csv", "verdicts.parquet")["labelled"] == 600


def test_the_scores_decide_which_class_is_positive():
    made, verdicts = payments()
    made.with_columns(risk_score=1 - pl.col("risk_score")).write_csv("made.csv")
    verdicts.write_csv("verdicts.csv")
    assert proposed("made.csv", "verdicts.csv").task.positive == "ok"
    assert proposed("made.csv", "verdicts.csv", "--force", "--set", "positive=fraud").task.positive == "fraud"


def test_a_column_called_prediction_may_hold_the_scores():
    made, verdicts = payments()
    made.select("txn", "created_at", prediction="risk_score").hstack(verdicts[:, 2:]).write_csv("both.csv")
    model = proposed("-", stdin=Path("both.csv").read_bytes())
    assert (model.fields["score"], model.fields["label_ts"]) == ("prediction", "decided_at")
    assert values("both.csv")["labelled"] == 600


CHANCE, FRAUD = pl.col("risk_score"), pl.col("verdict") == "fraud"


@pytest.mark.parametrize(
    ("columns", "fields"),
    [
        (
            {"prediction_id": "txn", "score": CHANCE, "response": "verdict"},
            {"id": "prediction_id", "score": "score"},
        ),
        ({"id": "txn", "predict": CHANCE > 0.5, "p1": CHANCE}, {"prediction": "predict", "score": "p1"}),
        ({"id": "txn", "credit_score": 850 - 400 * CHANCE, "pd": CHANCE}, {"score": "pd"}),
        ({"id": "txn", "probabilities": pl.concat_list(1 - CHANCE, CHANCE)}, {"score": "probabilities.1"}),
        (
            {"id": "txn", "predicted": CHANCE > 0.5, "confidence": pl.max_horizontal(CHANCE, 1 - CHANCE)},
            {"prediction": "predicted", "score": "confidence"},
        ),
    ],
)
def test_the_outputs_of_well_known_libraries(columns, fields):
    made, verdicts = payments(100)
    made.hstack(verdicts[:, 3:]).select(**{"response": FRAUD} | columns).write_ndjson("both.jsonl")
    assert proposed("both.jsonl").fields == {"id": "id", "label": "response", **fields}


def test_a_flag_may_name_an_item_of_a_list():
    made, verdicts = payments(100)
    made.select("txn", out=pl.concat_list(CHANCE, 1 - CHANCE), label=verdicts["verdict"]).write_ndjson("a")
    assert proposed("a", "--field", "score=out.0").fields["score"] == "out.0"


def test_a_list_of_chargebacks_says_only_that_they_came():
    made, verdicts = payments()
    made.write_csv("made.csv")
    chargebacks = verdicts.filter(FRAUD).select(
        "payment_ref", "decided_at", case_id="row", reason=pl.col("row") % 5
    )
    chargebacks.write_csv("chargebacks.csv")
    model = proposed("made.csv", "chargebacks.csv")
    assert (model.task.name, model.default_label) == ("binary", 0)
    assert values("made.csv", "chargebacks.csv", "--as-of", "2027-01-01")["labelled"] == len(chargebacks)


@pytest.mark.parametrize(("shops", "items"), [(1, 1), (2, 3)])
def test_forecasts_are_joined_by_date_and_series(shops, items):
    rows = [
        (f"2026-01-{day:02}", shop, item)
        for day in range(1, 29)
        for shop in range(shops)
        for item in "abc"[:items]
    ]
    series = pl.DataFrame(rows, ["date", "shop_id", "item"], orient="row")
    sold = pl.int_range(pl.len()) * 3
    series.with_columns(yhat_lower=sold - 9.5, yhat=sold + 0.5).write_csv("made.csv")
    series.with_columns(sold=sold).reverse().write_csv("sold.csv")
    proposed("made.csv", "sold.csv")
    found = values("made.csv", "sold.csv")
    assert (found["labelled"], found["mae"]) == (len(rows), 0.5)


def test_sensors_are_recurring_and_a_label_is_the_next_one():
    rows = [(f"s{sensor}", START + 3600 * hour) for hour in range(50) for sensor in range(4)]
    made = pl.DataFrame(rows, ["sensor_id", "ts"], orient="row").with_columns(forecast=pl.col("ts") % 97 / 7)
    made.write_csv("made.csv")
    made.select("sensor_id", pl.col("ts") + 600, reading=pl.col("forecast") + 0.5).write_csv("read.csv")
    model = proposed("made.csv", "read.csv")
    assert (model.task.name, model.ids, model.label_wait) == ("regression", "recurring", HOUR // 4)
    assert values("made.csv", "read.csv")["mae"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("file", "metric", "known"),
    [
        ("nba/nba_games.csv", "brier", 0.214653986),
        ("soccer/club_soccer_matches.csv", "log_loss", 1.002064598),
        ("yardstick/solubility_test.csv", "mae", 0.545070906),
    ],
)
def test_public_data_needs_no_flags(public_data, file, metric, known):
    proposed(public_data / file)
    assert values(public_data / file)[metric] == pytest.approx(known, abs=1e-9)


def daily(rows=300):
    """Ten rows a day, with no id."""
    rng = random.Random(0)
    return pl.DataFrame(
        {
            "date": [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(each // 10) for each in range(rows)],
            "country": [rng.choice(["DE", "FR"]) for _ in range(rows)],
            "score": [rng.random() for _ in range(rows)],
            "label": [rng.randrange(2) for _ in range(rows)],
        }
    )


ROW, DIGITS = pl.int_range(pl.len()), pl.col("date").dt.strftime("%Y%m%d").cast(pl.Int64)


@pytest.mark.parametrize("name", ["date", "dt", "date_key"])
@pytest.mark.parametrize("time_format", ["%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M%S"])
def test_dates_in_digits_alone(name, time_format):
    stamps = pl.col("date").dt.strftime(time_format).alias(name)
    daily().select(stamps, "score", "label", id=ROW).write_csv("both.csv")
    model = proposed("both.csv")
    assert (model.fields["ts"], model.time_format) == (name, time_format)
    assert "timezone: UTC" in Path("monitor.yaml").read_text()
    assert values("both.csv", "--as-of", "2026-01-04")["predictions"] == 30


@pytest.mark.parametrize("day", [20251215, 20260415])
@pytest.mark.parametrize(("name", "version"), [("model_version", "model_version"), ("signup", "version")])
def test_digits_beside_a_written_time_are_not_a_time(name, version, day):
    daily().select("score", "label", id=ROW, ts="date", **{name: day + ROW % 2}).write_csv("a.csv")
    model = proposed("a.csv")
    assert (model.fields["ts"], model.fields.get("label_ts"), model.time_format) == ("ts", None, None)
    assert model.origin("version") == version


def test_a_labels_date_in_digits_gives_the_wait():
    rows = daily().with_columns(id=ROW)
    rows.drop("label").write_csv("made.csv")
    later = rows.with_columns(pl.col("date") + timedelta(3))
    later.select("id", "label", known=DIGITS.cast(pl.Float64)).write_csv("labels.csv")
    model = proposed("made.csv", "labels.csv")
    assert (model.fields["label_ts"], model.label_wait) == ("known", 5 * DAY)
    assert values("made.csv", "labels.csv", "--as-of", "2026-01-06")["labelled"] == 20


@pytest.mark.parametrize(
    "other",
    [
        {"dt": DIGITS},
        {"order_no": 20260101 + ROW % 28},
        {"amount": 20260101 + ROW},
        {"due": DIGITS + 10000},
    ],
)
def test_digits_beside_an_epoch_time_leave_it_alone(other):
    daily().select("score", "label", id=ROW, ts=pl.col("date").dt.epoch("s") + 3600, **other).write_csv(
        "a.csv"
    )
    model = proposed("a.csv")
    assert (model.fields["ts"], model.fields.get("label_ts"), model.time_format) == ("ts", None, None)


@pytest.mark.parametrize(
    ("more", "id", "said"),
    [
        ({}, ["date", "score"], "only by chance"),
        ({"income": 20_000 + ROW * 7919 % 50_021}, ["date", "score"], "only by chance"),
        ({"comment": pl.format("call back at {}", ROW)}, ["date", "score"], "only by chance"),
        ({"stock": ROW * 37 % 101, "shop": ROW % 10}, ["date", "shop"], "together these do"),
        ({"shop": ROW % 5, "version": ROW % 10 // 5}, ["date", "shop"], "together these do"),
        ({"ticket": 5000 + ROW}, "ticket", "it names each record"),
    ],
)
def test_an_id_where_no_column_is_called_one(more, id, said):
    daily().with_columns(**more).write_csv("both.csv")
    model = proposed("both.csv")
    assert model.fields["id"] == id
    assert "country" in model.dimensions
    assert said in Path("monitor.yaml").read_text()
    assert values("both.csv")["predictions"] == 300


def test_rows_that_no_id_can_tell_apart_are_counted():
    rows = daily().with_columns(pl.col("score").round(1))
    rows.write_csv("both.csv")
    distinct = len(set(rows.drop("label").rows()))
    assert proposed("both.csv").fields["id"] == ["date", "score", "country"]
    assert f"{300 - distinct} rows of the sample are repeats" in Path("monitor.yaml").read_text()
    assert values("both.csv")["predictions"] == distinct


def test_prices_that_all_differ_are_no_id():
    price = 200_000 + ROW * 7919 % 50_021
    daily().select("date", price=price, prediction=price + 0.5).write_csv("both.csv")
    proposed("both.csv")
    assert values("both.csv")["mae"] == 0.5


def test_a_sample_with_no_times_gets_no_wait():
    daily().drop("date").with_columns(id=ROW).write_csv("both.csv")
    assert proposed("both.csv").label_wait is None
    assert "# label_wait: 1d" in Path("monitor.yaml").read_text()
    assert values("both.csv")["labelled"] == 300


def test_a_refusal_gives_the_share_of_rejected_rows():
    daily().with_columns(id=ROW, score=pl.when(ROW < 75).then(pl.lit("high")).otherwise("score")).write_csv(
        "a"
    )
    said = refusal("init", "a", "--task", "regression", "--field", "prediction=score")
    assert "\n75 of 300 rows were rejected (25.0%).\n  invalid_prediction: 75\n" in said
    assert "--max-rejected" not in said


def test_names_stay_text_in_the_file():
    names = ["no", "a: b # c", "${HOME}", "x\ny"]
    rows = [
        {"id": row, "score": row / 40, "label": row % 2, **dict.fromkeys(names, "ab"[row % 2])}
        for row in range(40)
    ]
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert list(proposed("odd.jsonl").dimensions)[1:] == names[:3]
    assert list(yaml.safe_load(Path("monitor.yaml").read_text())["models"]) == ["model"]


def test_it_writes_over_nothing_unasked():
    payments()[0].with_columns(label=1).write_csv("made.csv")
    Path("monitor.yaml").write_text("mine")
    assert "--force" in refusal("init", "made.csv")
    assert "is also an input" in refusal("init", "made.csv", "-o", "made.csv", "--force")
    assert Path("monitor.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--field", "score=risk"], "no column 'risk'"),
        (["--task", "regression"], "cannot be read as a regression model"),
        (["--task", "binar"], "Did you mean 'binary'?"),
        (["--set", "label_wait=soon"], "label_wait"),
    ],
)
def test_a_wrong_flag_is_named_and_nothing_is_written(flags, said):
    made, verdicts = payments()
    made.write_csv("made.csv")
    verdicts.write_csv("verdicts.csv")
    assert said in refusal("init", "made.csv", "verdicts.csv", *flags)
    assert not Path("monitor.yaml").exists()


def test_topics_are_sampled(embedded, monkeypatch):
    topics = embedded.topic(), embedded.topic()
    for topic, rows in zip(topics, payments(), strict=True):
        embedded.send(topic, rows.to_dicts())
    monkeypatch.setenv("BROKER", embedded.address)
    section = "kafka:\n  bootstrap_servers: ${BROKER}\n  options: {api_version: [2, 3]}\n"
    Path("other.yaml").write_text(f"state: elsewhere\n{section}models: ${{UNSET}}\n")
    succeeds("init", *topics, "--kafka", "other.yaml")
    assert f"{section}state: ./state" in Path("monitor.yaml").read_text()
    config = load_config("monitor.yaml")
    assert list(config.models["model"].topics) == list(topics)
    assert (config.clock, config.models["model"].fields["label_id"]) == ("events", "payment_ref")
