"""The CPU cost of a row on Spark, in the workers and in the driver, beside that of one process.

python -m benchmarks.spark [MILLIONS ...]   # of predictions, each with a label; needs Linux, for /proc

The cluster is two executors on this machine. Every Spark run must give the readings of one process.
"""

import contextlib
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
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
    paths = folder / f"predictions-{size}.parquet", folder / f"labels-{size}.parquet"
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
    """Of each process that Spark has started, by role and id."""
    used = {}
    for pid in descendants(os.getpid()):
        with contextlib.suppress(OSError):
            command = Path(f"/proc/{pid}/cmdline").read_text()
            ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
            if role := next((role for word, role in ROLES.items() if word in command), None):
                used[role, pid] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return used


def measured(work, *arguments, **options):
    """Its result and its cost. Spark ends idle Pythons, so their clocks are read along the way."""
    before = cpu_seconds()
    latest, wall, own = dict(before), time.monotonic(), time.process_time() - time.thread_time()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work, *arguments, **options)
        while wait([running], timeout=2).not_done:
            latest |= cpu_seconds()
    used = Counter({"driver's Python": time.process_time() - time.thread_time() - own})
    used["wall clock"] = time.monotonic() - wall
    for key, seconds in (latest | cpu_seconds()).items():
        used[key[0]] += seconds - before.get(key, 0)
    return running.result(), used


def main(millions):
    columns = ["one process", *ROLES.values(), "driver's Python", "wall clock"]
    sizes, costs = [int(each * 1e6) for each in millions], []
    with tempfile.TemporaryDirectory() as folder:
        warm_up, *inputs = (write(Path(folder), size) for size in (300_000, *sizes))
        _, *alone = (measured(monitor.evaluate, *paths, **MODEL) for paths in (warm_up, *inputs))
        with session.started(MASTER) as spark:
            for _ in range(2):
                monitor.evaluate(*warm_up, **MODEL, spark=spark)
            print("Seconds\n" + "".join(f"{each:>17}" for each in ["rows", *columns]))
            for size, paths, (expected, own) in zip(sizes, inputs, alone, strict=True):
                found, used = measured(monitor.evaluate, *paths, **MODEL, spark=spark)
                assert found.equals(expected)
                used["one process"] = own["driver's Python"]
                costs.append([used[each] for each in columns])
                print(f"{2 * size:>17,}" + "".join(f"{each:>17.2f}" for each in costs[-1]), flush=True)
            idle = measured(time.sleep, 30)[1]["driver's JVM"] / 30
    slopes = np.polyfit(2 * np.array(sizes), costs, 1)[0]
    print(f"{'µs a further row':>17}" + "".join(f"{each * 1e6:>17.3f}" for each in slopes[:-1]))
    print(f"A row costs the workers {slopes[1:3].sum() / slopes[0]:.1f} times what it costs one process.")
    print(f"With no job, the driver's JVM uses {idle:.3f} CPU-seconds a second.")


if __name__ == "__main__":
    main([float(each) for each in sys.argv[1:]] or [1, 2, 6])
