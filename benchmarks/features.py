"""What input features cost. Whole processes. The last two parts run the daemon on Apache Kafka.

python -m benchmarks.features [drift] [explain] [wide] [event] [backlog]

`drift` also times Evidently, with the Python interpreter that the variable EVIDENTLY names.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import live, workload
from benchmarks.offline import DAY, MONITOR, START, Cost, apart, cost, write

MIDDLE = "2026-01-16"  # of the 30 days


def with_twenty(folder: str, command: str, *flags: str) -> Cost:
    named = [f"--feature=x{number}" for number in range(20)]
    given = [f"{folder}/both", "--task", "binary", "-o", f"{folder}/out.parquet"]
    return cost([*MONITOR, command, *given, *named, *flags], 2)


def drift(folder: str) -> None:
    apart(write, folder, 10**6, 30, 10, 20)
    print(f"drift of 20 features, 1M rows: {(ours := with_twenty(folder, 'evaluate', '--split', MIDDLE))}")
    if python := os.environ.get("EVIDENTLY"):
        os.environ["DO_NOT_TRACK"] = "1"  # or it reports its use
        theirs = cost([python, "-m", "benchmarks.peers", "evidently", f"{folder}/both"], 2)
        print(f"  Evidently: {theirs}, {theirs.cpu / ours.cpu:.1f} times the CPU")


def write_incident(folder: str) -> None:
    """In the last ten days, the scores for one category of an input are turned round."""
    import polars as pl

    write(folder, 10**6, 30, 10, 20)
    hit = (pl.col("ts") >= (START + 20 * DAY) * 1000) & (pl.col("x4") == "DE")
    score = pl.when(hit).then(1 - pl.col("score")).otherwise("score")
    pl.read_parquet(f"{folder}/both").with_columns(score=score).write_parquet(f"{folder}/both")


def explain(folder: str) -> None:
    apart(write_incident, folder)
    plain, ours = (with_twenty(folder, each, "--segment", "country") for each in ("evaluate", "explain"))
    print(f"evaluate, 20 features: {plain}. explain: {ours}, {ours.cpu / plain.cpu:.1f} times the CPU")


def spellings(count: int) -> dict[str, list]:
    sample = workload.inputs(10_000, count)
    return {"with edges": workload.with_edges(sample), "by name alone": sample.columns}


def wide(folder: str) -> None:
    apart(write, folder, 100_000, 30, 10, 200)
    model = {"task": "binary", "predictions": "p", "labels": "l", "label_wait": "7d", "segments": ["country"]}
    given = [f"{folder}/predictions", f"{folder}/labels", "--config", f"{folder}/monitor.yaml"]
    commands = {
        "evaluate": ["--split", "1d"],
        "evaluate --save-reference": [f"{folder}/reference"],
        "replay": ["--step", "1d"],
        "replay --state": [f"{folder}/state", "--discard-history", "--step", "1d"],
    }
    for spelt, features in spellings(200).items():
        Path(given[-1]).write_text(json.dumps({"models": {"m": model | {"features": features}}}))
        for name, flags in commands.items():
            found = cost([*MONITOR, *name.split(), *flags, *given, "-o", f"{folder}/out.parquet"], 1)
            print(f"{name}, 200 features {spelt}, 100,000 rows: {found}")


def caught_up(rig: live.Rig, rows: int, seconds: int, count: int) -> dict[str, tuple[float, float]]:
    """An event's CPU in µs, and the peak in MiB. The records hold the inputs, read or not."""
    now, found = time.time(), {}
    made = workload.events(rows, now - seconds, now).with_columns(workload.inputs(rows, count))
    with rig.daemon() as daemon:
        events = rig.send(*live.with_labels_so_far(made, now))
        for spelt, features in {"not read": [], **spellings(count)}.items():
            daemon.config["models"]["m0"]["features"] = features
            found[spelt] = 1e6 / live.catch_up(daemon, events)[0], live.peak_mib(daemon)
            daemon.stop()
            shutil.rmtree(daemon.folder / "state")
    return found


def event(folder: str, rows: int = 200_000) -> None:
    with live.rigged() as rig:
        for load, seconds in {"one prediction a second": rows, "six a second": rows // 6}.items():
            found = caught_up(rig, rows, seconds, 20)
            for spelt, (cpu, _) in found.items():
                print(
                    f"{load}, 20 features {spelt}: {cpu:.1f} µs an event, {cpu / found['not read'][0]:.2f}x"
                )


def backlog(folder: str, rows: int = 100_000) -> None:
    with live.rigged() as rig:
        for spelt, (cpu, mib) in caught_up(rig, rows, 7 * DAY, 200).items():
            print(f"a week's backlog, 200 features {spelt}: {cpu:.0f} µs an event, {mib:,.0f} MiB")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (drift, explain, wide, event, backlog)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](scratch)
