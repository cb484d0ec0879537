"""Small files that unpack to a great deal, each read under a cap on memory and on CPU time."""

import bz2
import gzip
import json
import lzma
import os
import re
import resource
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

ROWS, LONG = 30_000, "x" * 20_000
SCORED = ["--task", "binary", "--segment", "shop", "--max-rejected", "1", "-o", "out.jsonl"]
COMMANDS = {
    "evaluate": SCORED,
    "replay": [*SCORED, "--step", "1d", "--set", "label_wait=1h"],
    "init": ["-o", "monitor.yaml"],
}
# The parent's peak would be inherited through `getrusage`, so the child reads its own.
PROGRAM = """
import atexit, pathlib
from monitor.commands import main
atexit.register(lambda: pathlib.Path("status").write_text(pathlib.Path("/proc/self/status").read_text()))
main()
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are those of Linux")


def capped(command, path, options=None, status=0, seconds=40):
    """What the command says on standard error."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    two_threads = dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), "2")  # stacks count as memory
    ended = subprocess.run(
        [sys.executable, "-c", PROGRAM, command, path.name, *(options or COMMANDS[command])],
        cwd=path.parent,
        env=os.environ | two_threads,
        preexec_fn=cap,
        capture_output=True,
        text=True,
        timeout=300,  # Polars may hang when it runs out of memory
    )
    assert ended.returncode == status, ended.stderr[-2000:]
    peak_kib = int((path.parent / "status").read_text().partition("VmHWM:")[2].split()[0])
    assert peak_kib < 700 * 1024
    return ended.stderr


def reading(folder, metric):
    rows = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    [value] = {row["value"] for row in rows if row["metric"] == metric and row["segment"] == "all"}
    return value


def repeated(value, rows=ROWS):
    return pa.chunked_array([pa.array([value] * 100)] * (rows // 100))


def parquet(folder, columns, **options):
    """One row group, where three of four predictions are right."""
    rows = np.arange(len(next(iter(columns.values()))))
    usual = {
        "id": rows,
        "ts": 1.7e9 + rows,
        "score": rows * 0 + 0.75,
        "label": rows % 4 > 0,
        "shop": rows % 2,
    }
    path = folder / "scores.parquet"
    pq.write_table(pa.table(usual | columns), path, compression="zstd", row_group_size=len(rows), **options)
    assert path.stat().st_size < 2**22
    return path


def after_good_rows(good, bad):
    return pa.chunked_array([*repeated(good, 100).chunks, *bad.chunks])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "field", "good", "options"),
    [
        ("evaluate", "shop", "a", {}),
        ("evaluate", "shop", "a", {"use_dictionary": False}),
        ("evaluate", "shop", "a", {"use_dictionary": False, "column_encoding": {"shop": "DELTA_BYTE_ARRAY"}}),
        ("evaluate", "version", "a", {"use_dictionary": False, "data_page_version": "2.0"}),
        ("evaluate", "label", "1", {}),
        ("replay", "id", "a", {}),
    ],
)
def test_a_long_value_in_many_rows_is_rejected_in_each(tmp_path, command, field, good, options):
    said = capped(command, parquet(tmp_path, {field: after_good_rows(good, repeated(LONG))}, **options))
    assert f"{ROWS + 100:,} rows read: {ROWS:,} rejected" in said
    assert f"scores.parquet, row 101: {field}: 'xxx" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    "column",
    [
        lambda: repeated(LONG).dictionary_encode(),
        lambda: repeated(LONG.encode()),
        lambda: repeated([LONG]),
        lambda: repeated({"name": LONG}),
    ],
    ids=["categorical", "binary", "list", "struct"],
)
def test_a_long_value_of_another_type_is_rejected_too(tmp_path, column):
    assert f"invalid_segment: {ROWS:,}" in capped("evaluate", parquet(tmp_path, {"shop": column()}), status=2)


def test_a_long_column_that_is_not_read_costs_nothing_though_a_row_is_rejected(tmp_path):
    columns = {"note": repeated(LONG, 100_000), "score": np.append(np.full(99_999, 0.75), 2)}
    assert "row 100000: score: 2.0" in capped("evaluate", parquet(tmp_path, columns, use_dictionary=False))
    assert reading(tmp_path, "precision") == pytest.approx(74_999 / 99_999)


@pytest.mark.slow
def test_long_transcripts_are_guessed_and_measured(tmp_path):
    said = "abcdefghi " * 1999
    path = parquet(
        tmp_path, {"prediction": repeated(said + "a", 10_000), "label": repeated(said + "b", 10_000)}
    )
    capped("init", path, ["--field=prediction=prediction", "--field=label=label"])
    assert "task: transcription" in (tmp_path / "monitor.yaml").read_text()
    capped("evaluate", path, ["--task", "transcription", "-o", "out.jsonl"])
    assert reading(tmp_path, "wer") == 1 / 2000


@pytest.mark.parametrize("form", ["parquet", "csv"])
@pytest.mark.slow
def test_init_takes_a_smaller_sample_of_long_values(tmp_path, form):
    if form == "parquet":
        path = parquet(tmp_path, {"note": repeated(LONG)})
    else:
        with zstandard.open(path := tmp_path / "scores.csv.zst", "wt") as file:
            file.write("id,score,label,note\n")
            file.writelines(f"r{row},0.{row % 9 + 1},{row % 2},{LONG}\n" for row in range(ROWS // 2))
    capped("init", path, ["--field=score=score"])
    assert "task: binary" in (tmp_path / "monitor.yaml").read_text()


def test_a_row_past_the_limit_is_rejected_alone(tmp_path):
    shops = pa.array(["a", "x" * 2**24, "a", "a"])
    assert "row 2: the record is larger than 16 MiB" in capped("evaluate", parquet(tmp_path, {"shop": shops}))
    assert reading(tmp_path, "precision") == 2 / 3


@pytest.mark.parametrize("command", COMMANDS)
def test_lists_of_one_long_run_are_refused_unread(tmp_path, command):
    path = parquet(tmp_path, {"shop": repeated([True] * 10_000, 6000)})
    said = capped(command, path, status=2, seconds=10)
    assert "scores.parquet, rows 1 to 6000: the column 'shop' packs 60,000,000 items" in said


@pytest.mark.slow
def test_a_huge_page_is_refused_unless_nobody_asks_for_it(tmp_path):
    columns = {"shop": pa.array(["a", "x" * 2**28, "a"]), "score": [0.75, 2, 0.75]}
    path = parquet(tmp_path, columns, write_statistics=False, use_dictionary=False)
    assert "rows 1 to 3: the column 'shop' has a page" in capped("evaluate", path, status=2)
    assert "1 rejected" in capped("evaluate", path, ["--task", "binary", "--max-rejected", "1"])


@pytest.mark.parametrize(
    ("command", "form", "blank", "pack"),
    [
        ("evaluate", "csv", "\n", gzip.compress),
        ("evaluate", "jsonl", "\n", gzip.compress),
        ("replay", "csv", "\r\n", zstandard.compress),
        ("replay", "jsonl", " \t\n", lambda data: lzma.compress(data, preset=0)),
        ("init", "csv", ",,,\n", gzip.compress),
        ("init", "jsonl", ",,,\r\n", zstandard.compress),
        ("evaluate", "csv", '"",""\n', zstandard.compress),
        ("evaluate", "jsonl", "\r", bz2.compress),
    ],
)
@pytest.mark.slow
def test_blank_lines_cost_little_and_are_counted(tmp_path, command, form, blank, pack):
    rows = [
        {"id": n, "ts": 1.7e9 + n, "score": 0.75, "label": int(n % 4 > 0), "shop": "a"} for n in range(40)
    ]
    if form == "csv":
        top, lines = f"{blank}{','.join(rows[0])}\n", [",".join(map(str, row.values())) for row in rows]
    else:
        top, lines = blank * 2, list(map(json.dumps, rows))
    count = 2**20 // len(blank)
    gap = pack((blank * count).encode())  # each of these formats may be joined end to end
    path = tmp_path / f"scores.{form}"
    body = b"".join(gap * 2 + pack(f"{line}\n".encode()) for line in [*lines, "junk"])
    path.write_bytes(pack(top.encode()) + body + gap)
    said = capped(command, path, seconds=15)
    assert f"line {2 + 41 * (2 * count + 1)}: " in said
    assert re.search("^41 rows read. 1 rejected", said, re.M)
    if command == "evaluate":
        assert reading(tmp_path, "precision") == 0.75
