"""The offline commands beside their peers, and how they grow. Whole processes.

python -m benchmarks.offline [peers] [replay] [growth] [classes] [state] [send]

`state` needs PostgreSQL, and `send` Apache Kafka. `replay` and `send` also time the source tree that the
variable EARLIER names, such as a checkout of the last release.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

START, DAY = 1_767_225_600, 86_400  # 2026-01-01
USUAL = 3000  # predictions a day
MONITOR = [sys.executable, "-m", "monitor"]
FLAGS = ["--task", "binary", "--segment", "country"]


class Cost(NamedTuple):
    seconds: float
    cpu: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu:.2f} CPU s, {self.mib:,.0f} MiB"


def cost(command: list[str], times: int = 3, cwd: str | None = None) -> Cost:
    """The quickest of some runs."""

    def once() -> Cost:
        started = time.monotonic()
        process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        assert status == 0, command
        return Cost(time.monotonic() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)

    return min(once() for _ in range(times))


def write(folder: str, rows: int, days: float, segments: int, inputs: int = 0) -> None:
    import numpy as np
    import polars as pl

    from benchmarks import workload

    countries = pl.Series(np.random.default_rng(1).integers(segments, size=rows)).cast(pl.String)
    events = workload.events(rows, START, START + days * DAY).with_columns(country="c" + countries)
    events = events.with_columns(workload.inputs(rows, inputs))
    workload.predictions(events).write_parquet(f"{folder}/predictions")
    workload.labels(events).write_parquet(f"{folder}/labels")
    events.drop("label_ts").write_parquet(f"{folder}/both")


def write_classes(file: str, rows: int, classes: int) -> None:
    import numpy as np
    import polars as pl
    from scipy.special import softmax

    rng = np.random.default_rng(0)
    label, logits = rng.integers(classes, size=rows), rng.normal(size=(rows, classes))
    logits[np.arange(rows), label] += 4
    scores = pl.Series(softmax(logits, axis=1)).arr.to_list()
    pl.DataFrame({"label": label, "scores": scores}).write_parquet(file, row_group_size=1000)


def apart(work: Callable[..., None], *given: object) -> None:
    """A child's peak memory starts at its parent's, so the data is made elsewhere."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        pool.submit(work, *given).result()


def evaluate(folder: str, *files: str, times: int = 3) -> Cost:
    paths = [f"{folder}/{name}" for name in files]
    return cost([*MONITOR, "evaluate", *FLAGS, "--split", "1d", "-o", f"{folder}/out.parquet", *paths], times)


def peers(folder: str) -> None:
    for segments, peer in ((10, "pandas"), (200, "polars")):
        apart(write, folder, 10**6, 10**6 / USUAL, segments)
        ours = evaluate(folder, "both")
        theirs = cost([sys.executable, "-m", "benchmarks.peers", peer, f"{folder}/both"], 2)
        print(f"evaluate, 1M rows, {segments} segments: {ours}. {peer}: {theirs}")
        print(f"  {ours.cpu / theirs.cpu:.2f} times its CPU")


def replay(folder: str) -> None:
    """A step's cost is the difference between a long and a short run, once the windows are full."""

    def step(steps: int, source: str | None) -> float:
        files = [f"{folder}/predictions", f"{folder}/labels", "-o", f"{folder}/out.parquet"]
        command = [
            *MONITOR,
            "replay",
            *files,
            *FLAGS,
            "--set",
            "label_wait=1d",
            "--from",
            str(START + 10 * DAY),
        ]
        ends = (START + 10 * DAY + hours * 3600 for hours in (1, 1 + steps))
        short, long = (cost([*command, "--to", str(end)], 1, source).cpu for end in ends)
        return (long - short) / steps

    for segments, steps in ((10, 48), (200, 8)):
        apart(write, folder, 16 * USUAL, 16, segments)
        print(f"a step of replay, {segments} segments: {(ours := step(96, None)):.3f} CPU s")
        if source := os.environ.get("EARLIER"):
            print(
                f"  earlier: {(theirs := step(steps, source)):.3f} CPU s, {theirs / ours:.1f} times as long"
            )


def growth(folder: str) -> None:
    found = []
    for rows, times in ((10**6, 3), (10**7, 1)):
        apart(write, folder, rows, 30, 10)
        found.append(evaluate(folder, "predictions", "labels", times=times))
    small, large = found
    print(f"two files, 1M rows: {small}. 10M rows: {large}. {large.seconds / small.seconds:.1f}x the time")
    print(f"monitor --help: {cost([*MONITOR, '--help'], 5)}")


def classes(folder: str) -> None:
    apart(write_classes, file := f"{folder}/classes", 20_000, 1000)
    command = [*MONITOR, "evaluate", file, "--task", "multiclass", "-o", f"{folder}/out.parquet"]
    command += ["--set", f"classes={list(range(1000))}"]
    print(f"20,000 rows with scores for 1,000 classes: {cost(command, 1)}")
    print(f"  with score_bits 10: {cost([*command, '--set', 'score_bits=10'], 1)}")


def configured(folder: str, topics: tuple[str, str] = ("p", "l"), **settings: object) -> list[str]:
    """The two files, and a configuration for them."""
    model = {"task": "binary", "label_wait": "7d", "segments": ["country"]}
    model["predictions"], model["labels"] = topics
    Path(config := f"{folder}/monitor.yaml").write_text(json.dumps({"models": {"m": model}, **settings}))
    return [f"{folder}/predictions", f"{folder}/labels", "--config", config]


def state(folder: str) -> None:
    """The predictions all fall in one step, at whose end the windows are full."""
    from tests.services.postgres import Postgres

    apart(write, folder, 10**7, 30, 10)
    end = START + 30 * DAY
    command = [*MONITOR, "replay", *configured(folder), "--step", f"{end}s", "--to", str(end), "--state"]
    print(f"replay --state, 10M rows, to a folder: {cost([*command, f'{folder}/state'], 1)}", flush=True)
    server = Postgres()
    try:
        server.start()
        print(f"  to PostgreSQL: {cost([*command, server.database()], 1)}")
    finally:
        server.remove()


def send(folder: str) -> None:
    from benchmarks.live import rigged

    with rigged() as rig:
        for rows in (250_000, 10**6):
            apart(write, folder, rows, 30, 10)
            given = configured(folder, (rig.kafka.topic(), rig.kafka.topic()), kafka=rig.kafka.settings)
            print(f"send, {2 * rows:,} rows: {cost([*MONITOR, 'send', *given], 1)}", flush=True)
            if source := os.environ.get("EARLIER"):
                print(f"  earlier: {cost([*MONITOR, 'send', *given], 1, source)}", flush=True)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (peers, replay, growth, classes, state, send)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](scratch)
