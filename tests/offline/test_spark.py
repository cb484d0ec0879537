"""Spark against one process, whose own numbers are held against oracles elsewhere."""

import gzip
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

pytest.importorskip("pyspark", reason="pyspark is not installed: run `make spark`")

import monitor
from monitor.offline import spark as sparks
from monitor.offline.spark import session, shares
from monitor.sources.files import Wanted, read_files, tables, text
from monitor.sources.files.blocks import blocks
from monitor.sources.files.streams import File
from monitor.tasks import TASKS
from tests.analysis import versions
from tests.analysis.test_causes import FEATURES, without_income
from tests.commands import cli
from tests.tasks import generated

MASTER = "local[2]"
EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK_START = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")


@pytest.fixture(scope="module")
def spark(program):
    program("java")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in QUICK_START.items():
            patch.setenv(name, value)
        with session.started(MASTER) as running:
            yield running


@pytest.fixture
def small_shares(spark, monkeypatch):
    """Files of some kilobytes are cut as large ones are. Gives the number of shares of each that was cut."""
    counts = []

    def cut_by_us(*arguments):
        found = blocks(*arguments)
        counts.extend([len(found)] * (len(found) > 1))
        return found

    def cut_by_spark(batches, *arguments, copied=shares._copied):
        counts.append(batches.getNumPartitions())
        return copied(batches, *arguments)

    monkeypatch.setattr(shares, "blocks", cut_by_us)
    monkeypatch.setattr(shares, "_copied", cut_by_spark)
    monkeypatch.setattr(shares, "SHARE_BYTES", 6000)
    monkeypatch.setattr(text, "CHUNK_BYTES", 2048)
    monkeypatch.setattr(tables, "BATCH_ROWS", 100)
    spark.conf.set("spark.sql.files.maxPartitionBytes", 16_000)
    yield counts
    spark.conf.unset("spark.sql.files.maxPartitionBytes")


def events(task, size=600):
    """Ids that differ by their zeros, repeats, corrections, and labels that are late or alone."""
    rng = np.random.default_rng(0)
    made, again = (getattr(generated, task)(rng, size) for _ in range(2))
    ids = [f"{number // 2:0{1 + 4 * (number % 2)}}" for number in rng.integers(size, size=size).tolist()]
    stamps, delays = rng.integers(7200, size=size).tolist(), rng.integers(2400, size=size).tolist()
    own = {"id": ids, "ts": stamps, "shop": rng.integers(3, size=size).tolist(), "who": ids[::-1]}
    rows = [dict(zip(own | made, row, strict=True)) for row in zip(*(own | made).values(), strict=True)]
    if not TASKS[task]().waits:
        return [rows]
    labels = [
        {"id": row["id"], "ts": row["ts"] + delay, "label": row.pop("label")}
        for row, delay in zip(rows, delays, strict=True)
    ]
    labels += [
        each | {"ts": each["ts"] + 1, "label": new}
        for each, new in zip(labels[:50], again["label"], strict=False)
    ]
    return [rows, [*labels, labels[0] | {"id": "nobody"}]]


def saved(folder, sides, suffix=".jsonl"):
    paths = [folder / f"{name}{suffix}" for name in ("predictions", "labels")[: len(sides)]]
    for path, rows in zip(paths, sides, strict=True):
        if suffix == ".jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        else:
            getattr(pl.DataFrame(rows), f"write_{suffix[1:]}")(path)
    return paths


def same(folder, *arguments, status=0):
    """Run a command both ways. They must write the same file and say the same. Returns what Spark adds."""
    outputs = folder / "one.jsonl", folder / "many.jsonl"
    one = cli.monitor(*arguments, "-o", outputs[0])
    many = cli.monitor(*arguments, "-o", outputs[1], "--spark", MASTER)
    added = [line for line in many.err.splitlines(keepends=True) if "read again by one task" in line]
    assert one.status == status, one.err
    assert many._replace(err=many.err.removeprefix("".join(added))) == one
    if status < 2:
        assert outputs[1].read_bytes() == outputs[0].read_bytes() != b""
    return one.err, "".join(added)


@pytest.mark.parametrize("task", TASKS)
def test_every_task_has_the_bits_of_one_process(spark, tmp_path, task):
    made, *labels = events(task, 300)
    paths = saved(tmp_path, [[each | {"version": f"v{each['ts'] % 2 + 1}"} for each in made], *labels])
    options = {"task": task, "segments": ["shop"], "fields": {"user": "who"}}
    options["settings"] = {"label_wait": "30m", "windows": ["1h"], "baselines": {"version": "v1"}}
    for run, more in ((monitor.evaluate, {"split": "1h"}), (monitor.replay, {"step": "2h"})):
        expected = run(*paths, **options, **more)
        assert run(*paths, **options, **more, spark=spark).equals(expected)
        assert expected.filter(metric="labelled")["value"].max() > 50


def test_features_and_causes_have_the_bits_of_one_process(spark, tmp_path):
    without_income().write_parquet(path := tmp_path / "rows.parquet")
    for run, more in ((monitor.evaluate, {"split": "4d"}), (monitor.explain, {})):
        expected = run(path, task="binary", features=FEATURES, **more)
        assert run(path, task="binary", features=FEATURES, spark=spark, **more).equals(expected)
    assert expected["dimension"].to_list() == ["income"]


def test_two_columns_of_a_file_that_is_cut_are_paired_by_their_rows(small_shares, tmp_path):
    versions.binary(np.random.default_rng(0), 900).write_csv(path := tmp_path / "rows.csv")
    same(
        tmp_path, "compare", path, "--task", "binary", "--baseline", "v1", "--candidate", "v2", "--margin", 1
    )
    assert (
        pl.read_ndjson(tmp_path / "many.jsonl", infer_schema_length=None)
        .filter(metric="paired")["value"]
        .item()
        == 900
    )
    assert small_shares


@pytest.mark.parametrize("seed", range(12))
def test_blocks_are_read_in_the_batches_of_their_file(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 256)
    rng, path, wanted = random.Random(seed), tmp_path / "scores", Wanted(paths=frozenset({"id", "score"}))
    first, usual = [("id,score", "00{0}é,0.{0}"), ('{"id": 1}', '{{"id": "é{0}"}}')][seed % 2]
    lines = [first, *(rng.choice(["", "junk", *[usual] * 9]).format(number) for number in range(200))]
    ends = [["\n"], ["\r\n"], ["\n", "\r\n", "\r"]][seed % 3]
    path.write_bytes(("\ufeff" * (seed > 5) + "".join(line + rng.choice(ends) for line in lines)).encode())

    def records(batches, before=0):
        return [
            [(int(each.place(row).split()[-1]) + before, each.document(row)) for row in range(len(each))]
            for each in batches
        ]

    cut, found, before = blocks(File(str(path), path), wanted, 256), [], 0
    for block in cut:
        found += records(block.spelling(wanted), before)
        before += block.count()
    assert len(cut) > 4
    assert found == records(read_files(path, wanted))


def test_large_files_are_cut_and_bad_lines_keep_their_places(small_shares, tmp_path):
    made, labels = events("binary")
    [predictions] = saved(tmp_path, [made], ".csv")
    lines = predictions.read_text().splitlines()
    lines[400:400] = ["", "a,b", lines[0]]
    predictions.write_bytes("\r\n".join(["\ufeffScores", *lines, "x,5,1,y,1.5", "Total,1,2,3,4"]).encode())
    labels[580]["label"] = "perhaps"
    _, labels = saved(tmp_path, [[], labels])
    flags = (
        "--task",
        "binary",
        "--split",
        170,
        "--as-of",
        9000,
        "--segment",
        "who",
        "--set",
        "limits.segments=4",
    )
    told, again = same(tmp_path, "evaluate", predictions, labels, *flags)
    assert all(f"line {number}:" in told for number in (403, 606, 581))
    assert "(other)" in told
    assert not again
    assert [count > 2 for count in small_shares] == [True, True]


def test_folders_and_globs_are_read_alike_by_url_and_by_path(small_shares, spark, tmp_path, caplog):
    made, labels = events("binary", 1500)
    made[1400]["score"], labels[1300]["label"] = 7.0, 7
    folder = tmp_path / "scores" / "region=north [1]"
    folder.mkdir(parents=True)
    pl.DataFrame(made[:20]).write_parquet(folder / "a.parquet")
    pl.DataFrame(made[20:]).write_parquet(
        folder / "b.parquet", compression="uncompressed", row_group_size=300
    )
    (folder / "notes.txt").write_text("not data")
    (tmp_path / "labels-0.csv").write_bytes(gzip.compress(pl.DataFrame(labels[:9]).write_csv().encode()))
    pl.DataFrame(labels[9:]).with_columns(pad=pl.lit("x" * 20)).write_csv(tmp_path / "labels-1.csv")
    options = {"task": "binary", "segments": ["region"], "split": 500}
    sources = tmp_path / "scores", tmp_path / "labels-*"
    expected = monitor.evaluate(*sources, **options)
    told = caplog.messages.pop()
    assert "b.parquet, row 1381" in told
    for scheme in ("file://", ""):
        found = monitor.evaluate(*(f"{scheme}{each}" for each in sources), **options, spark=spark)
        assert found.equals(expected)
        assert caplog.messages[-1].replace("file:", "") == told
    assert [count > 2 for count in small_shares] == [True] * 4
    assert "one task" not in caplog.text


def test_a_file_whose_shares_could_be_misread_is_read_whole(small_shares, tmp_path):
    """Alone, the early rows would be read with a decimal point."""
    rows = [f"{number}.{number + 100},1" for number in range(1, 800)] * 2 + ['"1,5",1']
    (tmp_path / "a.csv").write_text("\n".join(["prediction,label", *rows]))
    note = '"' + "7,7,7\n" * 2500 + '"'
    (tmp_path / "b.csv").write_text(f"prediction,label,note\n1,2,{note}\n3,5,\n")
    _, again = same(tmp_path, "evaluate", tmp_path / "*.csv", "--task", "regression")
    assert "a.csv is read again by one task, which is slower: its shares spell 'prediction' in two" in again
    assert "b.csv is read again" in again


def test_the_same_classes_are_past_the_limit(spark, tmp_path):
    for number, classes in enumerate(["xy", "yxcba", "dbax"]):
        pl.DataFrame({"prediction": list(classes), "label": "x"}).write_csv(tmp_path / f"{number}.csv")
    flags = "--task", "multiclass", "--set", "limits.classes=4", "--max-rejected", 0.5, "--split", 4
    assert "too_many_classes: 2" in same(tmp_path, "evaluate", tmp_path / "*.csv", *flags)[0]


def test_a_replay_gives_segments_their_places_and_fails_its_checks(spark, tmp_path):
    paths = saved(tmp_path, events("regression"), ".csv")
    settings = (
        "label_wait=5m",
        "grace=0",
        "windows=5m",
        "limits.segments=3",
        "checks=[{metric: mae, max: 0, min_labelled: 1}]",
    )
    flags = [each for setting in settings for each in ("--set", setting)]
    same(tmp_path, "replay", *paths, "--task", "regression", "--segment", "who", *flags, status=1)


def test_references_and_reports(spark, tmp_path):
    example = EXAMPLES / "binary"
    arguments = example / "predictions.jsonl", example / "labels.jsonl", "--config", example / "monitor.yaml"
    fixed = "--set", "reference={from: 2026-03-02, to: 2026-03-02T10:30:00Z}"
    written = []
    for flags in ((), ("--spark", MASTER)):
        files = tmp_path / "saved", tmp_path / "report.html"
        cli.succeeds("evaluate", *arguments, *fixed, "--save-reference", files[0], "-o", files[1], *flags)
        written.append([hash(each.read_bytes()) for each in files])
    assert written[0] == written[1]


@pytest.mark.slow
def test_a_nowcast_from_scores(spark, tmp_path):
    example, saved = EXAMPLES / "binary" / "no_labels", tmp_path / "saved"
    flags = "--task", "binary", "--segment", "channel"
    cli.succeeds("evaluate", example / "test.csv", *flags, "--save-reference", saved)
    same(
        tmp_path,
        "evaluate",
        example / "production.csv",
        *flags,
        "--split",
        "1d",
        "--set",
        f"reference={saved}",
    )


def test_a_dataframe_may_be_joined_to_a_table(spark, caplog):
    made, labels = events("multiclass")
    made[555]["scores"]["a"] = 7.0
    schema = "id string, ts long, shop int, who string, scores map<string, double>"
    frame = spark.createDataFrame(made, schema).selectExpr("*", "timestamp_seconds(ts) as `made.at`")
    options = {"task": "multiclass", "fields": {"ts": "made.at", "label_ts": "ts"}, "segments": ["shop"]}
    found = monitor.evaluate(frame, pl.DataFrame(labels), **options)
    assert "the table, row 556" in caplog.text
    table = pl.DataFrame(made).with_columns(pl.col("ts").alias("made.at"))
    assert found.equals(monitor.evaluate(table, pl.DataFrame(labels), **options))
    with pytest.raises(monitor.InputError, match=r"no column 'whom'\. Did you mean 'who'"):
        monitor.evaluate(frame, pl.DataFrame(labels), **options | {"segments": ["whom"]})


def test_equal_rows_without_ids_are_all_sampled(spark):
    rows = pl.DataFrame(generated.clustering(np.random.default_rng(0), 30))
    copies = [rows, rows.head(9), rows.head(4), rows.head(2)]
    expected = monitor.evaluate(copies, task="clustering")
    assert monitor.evaluate(copies, task="clustering", spark=spark).equals(expected)


def test_bad_input_is_refused_in_the_words_of_one_process(spark, tmp_path):
    made, labels = events("binary")
    paths = saved(tmp_path, [made, [each | {"id": f"x{each['id']}"} for each in labels]])
    assert "share no id" in same(tmp_path, "evaluate", *paths, "--task", "binary", status=2)[0]
    flags = "--task", "binary", "--field", "score=scroe"
    assert "Did you mean 'score'" in same(tmp_path, "evaluate", *paths, *flags, status=2)[0]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["evaluate", "-", "--spark", MASTER], "cannot read a pipe"),
        (["evaluate", "file:///no/such/file.csv", "--spark", MASTER], "no such file"),
        (["evaluate", "file:///scores.csv"], "only --spark reads a URL"),
        (["evaluate", "predictions.jsonl", "--spark", "labels.jsonl"], "is not a master"),
        (["evaluate", "predictions.jsonl", "--spark", "local[9]"], "already runs Spark on local[2]"),
        (["replay", "--spark", MASTER], "not topics"),
        (["replay", "predictions.jsonl", "--state", "state", "--spark", MASTER], "written by one process"),
    ],
)
def test_what_cannot_work_is_refused(spark, monkeypatch, arguments, told):
    monkeypatch.chdir(EXAMPLES / "ranking")
    assert told in cli.refusal(*arguments, "--config", "monitor.yaml")


def test_a_plain_install_names_the_extra(monkeypatch):
    monkeypatch.setattr(sparks, "find_spec", lambda name: None)
    path = EXAMPLES / "feedback" / "labels.csv"
    assert "pip install '.[spark]'" in cli.refusal("evaluate", path, "--task", "feedback", "--spark", MASTER)


def test_a_file_system_that_spark_lacks_is_named(spark):
    with pytest.raises(monitor.RunError, match=r'No FileSystem for scheme "nofs"\. Add its connector'):
        monitor.evaluate("nofs:///scores", task="binary", spark=spark)


def test_a_worker_with_another_build_stops_the_job(spark, monkeypatch):
    monkeypatch.setattr(pl, "__version__", "0.1")
    with pytest.raises(
        monitor.RunError, match=r"^Spark failed: [^\n]*a worker has .* the driver .* Polars 0\.1"
    ):
        monitor.evaluate(pl.DataFrame({"label": [9]}), task="feedback", spark=spark)


def test_two_separate_workers_have_the_bits_of_one_process(program, tmp_path):
    program("java")
    made, labels = events("binary", 4000)
    for number in range(4):
        pl.DataFrame(made[number::4]).write_parquet(tmp_path / f"scores-{number}.parquet")
    pl.DataFrame(labels).write_csv(tmp_path / "labels.csv")
    arguments = (
        "replay",
        tmp_path / "scores-*",
        tmp_path / "labels.csv",
        "--task",
        "binary",
        "--set",
        "label_wait=30m",
    )
    one = cli.succeeds(*arguments, "-o", tmp_path / "one.jsonl")
    (tmp_path / "log").mkdir()
    (tmp_path / "spark-defaults.conf").write_text(
        f"spark.eventLog.enabled true\nspark.eventLog.dir {tmp_path}/log\nspark.eventLog.compress false\n"
        "spark.scheduler.minRegisteredResourcesRatio 1\nspark.cores.max 2\n"
    )
    flags = "--spark", "local-cluster[2,1,1024]", "-o", tmp_path / "many.jsonl"
    many = subprocess.run(
        [sys.executable, "-m", "monitor", *map(str, (*arguments, *flags))],
        env=os.environ | QUICK_START | {"SPARK_CONF_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
        cwd=tmp_path,
        timeout=400,
    )
    assert (many.returncode, many.stdout) == (0, one.out), many.stderr
    assert many.stderr.endswith(one.err)
    assert (tmp_path / "many.jsonl").read_bytes() == (tmp_path / "one.jsonl").read_bytes()
    logged = [
        json.loads(line) for path in tmp_path.glob("log/*/events*") for line in path.read_text().splitlines()
    ]
    ended = [each["Task Info"] for each in logged if each["Event"] == "SparkListenerTaskEnd"]
    assert len({each["Executor ID"] for each in ended}) == 2
    assert {each["Host"] for each in ended} == {"127.0.0.1"}


def test_totals_and_folders_in_a_file_that_is_cut(small_shares, tmp_path):
    (folder := tmp_path / "shop=007").mkdir()
    rows = "".join(f"r{row},{row % 7},{row % 5}\n" for row in range(3000))
    (folder / "a.csv").write_text(f"id,prediction,label\n{rows}Total,8994,6000\n")
    said, again = same(tmp_path, "evaluate", folder, "--task", "regression", "--segment", "shop")
    assert small_shares
    assert "the totals at its end are left out" in said
    assert not again
