"""The CPU cost of a row on Spark, in the workers and in the driver, beside that of one process.

python -m benchmarks.spark [MILLIONS ...]   # of predictions, each with a label; needs Linux, for /proc

The cluster is two executors on this machine. Every Spark run must give the readings of one process.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import monitor
from monitor.offline.spark import session

MASTER = "local-cluster[2,1,1024]"
MODEL = {"task": "binary", "segments": ["country"], "settings": {"label_wait": "1d", "score_bits": 10}}
WEEK = 7 * 86_400
# By a word of the command line. Spark's master runs in the driver's JVM here.
ROLES = {
    "pyspark.daemon": "workers' Python",
    "ExecutorBackend": "workers' JVM",
    "SparkSubmit": "driver's JVM",
}


def write(folder, size):
    rng = np.random.default_rng(0)
    score = rng.beta(1, 2, size)
    made = pl.DataFrame(
        {"id": rng.permutation(size), "ts": np.sort(rng.integers(WEEK, size=size)), "score": score}
    )
    made = made.with_columns(pl.format("request-{}", "id").alias("id"), country=rng.integers(10, size=size))
    labels = made.select("id", pl.col("ts") + rng.integers(3600, size=size), label=rng.random(size) < score)
    paths = folder / "predictions.parquet", folder / "labels.parquet"
    made.write_parquet(paths[0], row_group_size=200_000)
    labels.sort("ts").write_parquet(paths[1], row_group_size=200_000)
    return paths


def descendants(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            found = children.read_text().split()
        except OSError:  # the thread has ended
            continue
        for child in found:
            yield child
            yield from descendants(child)


def cpu_seconds():
    """Of this process and of each that Spark has started, by role and id."""
    used = {("driver's Python", os.getpid()): time.process_time()}
    for pid in descendants(os.getpid()):
        command = Path(f"/proc/{pid}/cmdline").read_text()
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        if role := next((role for word, role in ROLES.items() if word in command), None):
            used[role, pid] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return used


def measured(paths, spark):
    before = cpu_seconds()
    readings = monitor.evaluate(*paths, **MODEL, spark=spark)
    after, used = cpu_seconds(), Counter()
    assert before.keys() <= after.keys(), "a process ended, and took its CPU time along"
    for key, seconds in after.items():
        used[key[0]] += seconds - before.get(key, 0)
    return readings, used


def main(millions):
    roles = ["one process", *ROLES.values(), "driver's Python"]
    print("CPU-seconds\n" + "".join(f"{each:>17}" for each in ["rows", *roles]))
    rows, costs = [], []
    with tempfile.TemporaryDirectory() as folder, session.started(MASTER) as spark:
        warm_up = write(Path(folder), 500_000)
        for each in (None, spark, spark):
            monitor.evaluate(*warm_up, **MODEL, spark=each)
        for size in (int(each * 1e6) for each in millions):
            paths = write(Path(folder), size)
            (expected, alone), (found, used) = measured(paths, None), measured(paths, spark)
            assert found.equals(expected)
            used["one process"] = alone["driver's Python"]
            rows.append(2 * size)
            costs.append([used[role] for role in roles])
            print(f"{rows[-1]:>17,}" + "".join(f"{each:>17.2f}" for each in costs[-1]), flush=True)
    slopes = np.polyfit(rows, costs, 1)[0]
    print(f"{'µs a further row':>17}" + "".join(f"{each * 1e6:>17.3f}" for each in slopes))
    print(f"A row costs the workers {slopes[1:3].sum() / slopes[0]:.1f} times what it costs one process.")


if __name__ == "__main__":
    main([float(each) for each in sys.argv[1:]] or [1, 4, 16])
