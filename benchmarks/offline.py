"""`evaluate` against pandas with scikit-learn, how it grows, and the time of `--help`. Whole processes.

python -m benchmarks.offline
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

MONTH = 1_767_225_600, 1_767_225_600 + 30 * 86_400
MONITOR = [sys.executable, "-m", "monitor"]
FLAGS = ["--task", "binary", "--split", "1d", "--segment", "country"]


class Cost(NamedTuple):
    seconds: float
    cpu: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu:.2f} CPU s, {self.mib:,.0f} MiB"


def cost(command: list[str], times: int = 3) -> Cost:
    """The quickest of some runs."""

    def once() -> Cost:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        assert status == 0, command
        return Cost(time.monotonic() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)

    return min(once() for _ in range(times))


def write(folder: str) -> None:
    from benchmarks import workload

    for name, size in {"1M": 10**6, "10M": 10**7}.items():
        rows = workload.events(size, *MONTH)
        workload.predictions(rows).write_parquet(f"{folder}/predictions-{name}")
        workload.labels(rows).write_parquet(f"{folder}/labels-{name}")
        if name == "1M":
            rows.drop("label_ts").write_parquet(f"{folder}/both")


def main(folder: str) -> None:
    # A child's peak memory starts at its parent's, so the data is made elsewhere.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        pool.submit(write, folder).result()
    evaluate = [*MONITOR, "evaluate", *FLAGS, "-o", f"{folder}/out.parquet"]
    ours = cost([*evaluate, f"{folder}/both"])
    theirs = cost([sys.executable, "-m", "benchmarks.peers", "pandas", f"{folder}/both"])
    print(f"evaluate, 1M rows: {ours}. pandas: {theirs}. {theirs.seconds / ours.seconds:.1f}x as fast")
    small, large = (
        cost([*evaluate, f"{folder}/predictions-{name}", f"{folder}/labels-{name}"], times)
        for name, times in (("1M", 3), ("10M", 1))
    )
    print(f"two files, 1M rows: {small}. 10M rows: {large}. {large.seconds / small.seconds:.1f}x the time")
    print(f"monitor --help: {cost([*MONITOR, '--help'], 5)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
