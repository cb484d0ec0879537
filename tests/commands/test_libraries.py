"""What real libraries write gives the oracle's number, or a message that names the cause and the mend."""

import json
import os
import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import monitor
from tests.commands import cli, libraries
from tests.commands.libraries import CASES, WRITERS, Case, fields

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully", "ignore:The copy keyword")


EVERY = bool(os.environ.get("EVERY_WRITER"))  # the whole table, which takes minutes


def some(name, writers, count):
    """A few that the case's name picks, to stay quick."""
    if EVERY or len(writers) == len(WRITERS):
        return writers
    return sorted(writers, key=lambda each: zlib.crc32(f"{name} {each}".encode()))[:count]


# The first writer is CSV, where most goes wrong.
EVALUATED = [
    (name, each)
    for name, case in CASES.items()
    for each in dict.fromkeys([case.writers[0], *some(name, case.writers, 0 if case.says else 1)])
]
GUESSED = [
    (name, each)
    for name, case in CASES.items()
    for each in some(name, [each for each in case.writers if each not in ("pandas", "polars")], 1)
    if case.right and (EVERY or case.init)
]


def whole(readings):
    return dict(readings.filter(dimension="all")["metric", "value"].rows())


def by_command(folder, *arguments):
    """The values, or None for a refusal, and whatever was complained of."""
    status, _, said = cli.monitor("evaluate", *arguments, "-o", target := folder / "readings.parquet")
    assert status in (0, 2), said
    if status:
        return None, said
    is_quiet = re.fullmatch(r"\d+ rows read: 0 rejected, 0 repeated, 0 unmatched\n(Wrote .*\n)?", said)
    return whole(pl.read_parquet(target)), "" if is_quiet else said


def flags(settings):
    return [each for key, value in settings.items() for each in ("--set", f"{key}={json.dumps(value)}")]


def agrees(outcome, right):
    values, said = outcome
    assert not said
    assert {name: values[name] for name in right} == pytest.approx(right, rel=1e-5)


@pytest.fixture
def check(tmp_path, caplog):
    def evaluate(source, task, settings):
        if isinstance(source, Path):
            return by_command(tmp_path, source, "--task", task, *flags(settings))
        caplog.clear()
        try:
            return whole(monitor.evaluate(source, task=task, settings=settings)), caplog.text
        except monitor.InputError as error:
            return None, str(error)

    def check(case, source):
        outcome = evaluate(source, case.task, case.settings)
        if case.says:
            assert re.search(case.says, outcome[1]), outcome[1] or "it says nothing"
        if case.mend:
            outcome = evaluate(source, case.task, case.settings | case.mend)
        if case.right:
            agrees(outcome, case.right)

    return check


def saved(frame, write, path):
    table = write(frame, path)
    return path if table is None else table


@pytest.mark.parametrize(("name", "writer"), EVALUATED)
def test_evaluate(name, writer, check, tmp_path):
    check(CASES[name], saved(CASES[name].frame, WRITERS[writer], tmp_path / "saved"))


@pytest.mark.parametrize("writer", ["csv", "json lines", "parquet", "polars csv", "savetxt commas"])
def test_ids_and_classes_meet_those_that_became_floats(writer, tmp_path):
    case = CASES["multiclass: integers with gaps"]
    frame = case.frame.assign(id=np.arange(libraries.ROWS) * 1_000_003)
    frame[["id", "prediction"]].to_csv(tmp_path / "predictions", index=False)
    WRITERS[writer](frame[["id", "label"]].dropna().astype(float), tmp_path / "labels")
    agrees(
        by_command(tmp_path, tmp_path / "predictions", tmp_path / "labels", "--task", case.task), case.right
    )


def check_init(case, path, folder):
    """Where the sample does not show everything, `init` is told what `evaluate` is."""
    told = [] if case.init else ["--task", case.task, *flags(case.settings | (case.mend or {}))]
    cli.succeeds("init", path, "-o", config := folder / "monitor.yaml", *told)
    agrees(
        by_command(folder, path, "--config", config, *flags({"label_wait": None, "score_bits": 52})),
        case.right,
    )


@pytest.mark.parametrize(("name", "writer"), GUESSED)
@pytest.mark.slow
def test_init(name, writer, tmp_path):
    frame = CASES[name].frame.assign(id=lambda each: each.index, ts=lambda each: 1_800_000_000 + each.index)
    check_init(CASES[name], saved(frame, WRITERS[writer], tmp_path / "saved"), tmp_path)


UNREAD = {
    "no header": (lambda frame, path: frame.to_csv(path, header=False), "header"),
    "savetxt with no header": (lambda frame, path: np.savetxt(path, frame), "header"),
    "json values": (lambda frame, path: frame.to_json(path, orient="values"), "orient"),
    "feather": (lambda frame, path: frame.to_feather(path), "Parquet"),
    "pickle": (lambda frame, path: frame.to_pickle(path), "Parquet"),
    "npy": (lambda frame, path: np.save(path, frame), "Parquet"),
}


@pytest.mark.parametrize("writer", UNREAD)
def test_a_file_that_cannot_be_read_says_how_to_save_it(writer, tmp_path):
    write, says = UNREAD[writer]
    write(CASES["regression: predict"].frame, path := tmp_path / "saved.npy")
    assert says in cli.refusal("evaluate", path.rename(tmp_path / "saved"), "--task", "regression")


# Spark ML.


@pytest.fixture(scope="module")
def spark(program):
    pytest.importorskip("pyspark", reason="pyspark is not installed: run `make spark`")
    from monitor.offline.spark import session

    program("java")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        with session.started("local[1]") as running:
            running.conf.set("spark.sql.shuffle.partitions", 2)
            yield running


@pytest.fixture(scope="module")
def fitted(spark):
    """By name, what a model made, and its case."""
    from pyspark.ml import classification, clustering, feature, recommendation
    from pyspark.sql import functions

    rng, found = np.random.default_rng(0), {}
    points = rng.normal(size=(libraries.ROWS, 6)) * (rng.random((libraries.ROWS, 6)) < 0.4)
    kinds = (points[:, :3] + rng.normal(0, 0.5, (libraries.ROWS, 3))).argmax(1)
    table = pd.DataFrame(points, columns=list("abcdef")).assign(
        label=np.sign(kinds) * 1.0, kind=np.array(["bird", "cat", "guinea pig"])[kinds]
    )
    rows = feature.VectorAssembler(inputCols=list("abcdef"), outputCol="features").transform(
        spark.createDataFrame(table)
    )

    def made(model, frame):
        frame = model.fit(frame).transform(frame).cache()
        collected = frame.toPandas()
        return frame, collected, np.stack(collected.get("probability", collected["features"]).map(np.array))

    frame, own, proba = made(classification.LogisticRegression(maxIter=5), rows)
    right = libraries.of_binary(own["label"], own["prediction"], proba[:, 1])
    vector, second = fields(score="probability"), fields(score="probability.1")
    found["binary"] = frame, Case("binary", {}, right, vector, "`fields`.*probability.1", second)

    indexer = feature.StringIndexer(inputCol="kind", outputCol="label").fit(rows.drop("label"))
    frame, own, proba = made(
        classification.LogisticRegression(maxIter=5), indexer.transform(rows.drop("label"))
    )
    right = libraries.of_multiclass(own["label"], own["prediction"], proba)
    scores = fields(scores="probability")
    found["multiclass"] = frame, Case("multiclass", {}, right, scores, "`classes`", {"classes": [0, 1, 2]})
    names = fields(scores="probability", label="kind", prediction=None) | {"classes": indexer.labels}
    found["StringIndexer"] = frame, Case("multiclass", {}, right, fields(label="kind"), "no class", names)

    frame, own, features = made(clustering.KMeans(k=3, seed=0, maxIter=3), rows)
    right = libraries.of_clustering(own["label"], own["prediction"], features)
    found["KMeans"] = frame, Case("clustering", {}, right, init=False)

    ratings = pd.DataFrame(rng.integers(1, [20, 30, 6], (200, 3)), columns=["user", "item", "rating"])
    ratings = spark.createDataFrame(ratings.drop_duplicates(["user", "item"]))
    model = recommendation.ALS(rank=2, maxIter=2, seed=0, numUserBlocks=1, numItemBlocks=1).fit(ratings)
    liked = ratings.groupBy("user").agg(functions.collect_list("item").alias("label"))
    frame = model.recommendForAllUsers(10).join(liked, "user").cache()
    own = frame.collect()
    ranked = [[each.item for each in row.recommendations] for row in own]
    right = libraries.of_ranking(ranked, [row.label for row in own])
    found["ALS"] = frame, Case("ranking", {}, right, fields(prediction="recommendations"))

    for name in ("ranking: arrays of names", "ranking: maps", "transcription: awkward text"):
        columns = CASES[name].frame.map(lambda cell: cell.tolist() if hasattr(cell, "tolist") else cell)
        found[name] = spark.createDataFrame(list(columns.itertuples(index=False))), CASES[name]
    return found


def spark_csv(frame, path, as_json):
    """Spark writes no list to CSV, so it is cast to text, or made JSON."""
    from pyspark.sql import functions

    def cell(name, dtype):
        is_nested = dtype.startswith(("array", "map"))
        return (functions.to_json(name) if as_json and is_nested else frame[name].cast("string")).alias(name)

    frame.select([cell(*each) for each in frame.dtypes]).write.csv(str(path), header=True)


SPARK_WRITERS = {
    "parquet": lambda frame, path: frame.repartition(2).write.parquet(str(path)),
    "json": lambda frame, path: frame.repartition(2).write.json(str(path)),
    "csv of casts": lambda frame, path: spark_csv(frame, path, as_json=False),
    "csv of json": lambda frame, path: spark_csv(frame, path, as_json=True),
    "toPandas": lambda frame, path: frame.toPandas(),
    "toPandas, csv": lambda frame, path: frame.toPandas().to_csv(path),
    "toPandas, json": lambda frame, path: frame.toPandas().to_json(path, orient="records"),
}
FITTED = ["binary", "multiclass", "StringIndexer", "KMeans", "ALS"]
FITTED += ["ranking: arrays of names", "ranking: maps", "transcription: awkward text"]


@pytest.mark.parametrize("writer", SPARK_WRITERS)
@pytest.mark.parametrize("name", FITTED)
def test_spark(name, writer, fitted, check, tmp_path):
    frame, case = fitted[name]
    check(case, saved(frame, SPARK_WRITERS[writer], tmp_path / "saved"))


@pytest.mark.parametrize("name", ["binary", "KMeans", "ALS"])
def test_spark_data_frames(name, fitted, check):
    frame, case = fitted[name]
    check(case, frame)


@pytest.mark.parametrize("writer", ["parquet", "json", "csv of json"])
@pytest.mark.parametrize("name", FITTED[:5])
def test_init_on_spark(name, writer, fitted, tmp_path):
    frame, case = fitted[name]
    frame = frame.selectExpr("*", "monotonically_increasing_id() as id")
    check_init(case, saved(frame, SPARK_WRITERS[writer], tmp_path / "saved"), tmp_path)
