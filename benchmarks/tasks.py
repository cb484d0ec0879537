"""The tasks against their field's usual tool, and the coverage of their intervals.

python -m benchmarks.tasks speed      # CPU time from one JSON Lines file to the metrics
python -m benchmarks.tasks coverage   # how often a 95% interval holds the truth at 400 rows
python -m benchmarks.tasks ties DIR   # what equal scores do to detection, on COCO's 100 sample images
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import jiwer
import numpy as np
import polars as pl

import monitor
from monitor.tasks import TASKS
from tests.tasks import generated, oracles
from tests.tasks.coverage import coverage


def by_jiwer(prediction, label):
    return {"wer": jiwer.wer(label, prediction), "cer": jiwer.cer(label, prediction)}


# Each task's rows, events, settings, and its peer by name and as a function.
RACES = {
    "detection": (
        5_000,
        partial(generated.detection, boxes=7, classes=80),
        {},
        "pycocotools",
        oracles.coco_eval,
    ),
    "ranking": (
        100_000,
        generated.ranking,
        {"gain": "linear"},
        "pytrec_eval",
        partial(oracles.trec_eval, cuts=[10]),
    ),
    "transcription": (100_000, generated.transcription, {}, "jiwer", by_jiwer),
}


def race(task, path):
    size, events, settings, peer, judge = RACES[task]
    columns = events(np.random.default_rng(0), size)
    with path.open("w") as file:
        for prediction, label in zip(columns["prediction"], columns["label"], strict=True):
            print(json.dumps({"prediction": prediction, "label": label}), file=file)
    del columns

    started = time.process_time()
    readings = monitor.evaluate(path, task=task, settings=settings)
    ours = time.process_time() - started

    started = time.process_time()
    with path.open() as file:
        rows = [json.loads(line) for line in file]
    expected = judge([row["prediction"] for row in rows], [row["label"] for row in rows])
    theirs = time.process_time() - started

    found = dict(readings.filter(dimension="all").select("metric", "value").iter_rows())
    gap = max(abs(found[name] - value) for name, value in expected.items() if name in found)
    print(
        f"| `{task}` | {size:,} | {ours:.1f} s | {peer} | {theirs:.1f} s | {ours / theirs:.2f} | {gap:.0e} |"
    )


def speed():
    print("| task | rows | `evaluate` | peer | its time | ratio | largest difference |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for task in RACES:
            race(task, Path(folder) / f"{task}.jsonl")


def intervals():
    print("| task | intervals | without weights | with weights |")
    print("|---|---|---|---|")
    for task in TASKS:
        found = [coverage(task, weighted, windows=1500, seed=1).values() for weighted in (False, True)]
        spans = " | ".join(f"{min(each):.1%} to {max(each):.1%}" for each in found)
        print(f"| `{task}` | {len(found[0])} | {spans} |", flush=True)


def in_another_order(images, rng):
    order = rng.permutation(len(images["label"]))
    return {name: [list(rng.permutation(each[image])) for image in order] for name, each in images.items()}


def ties(folder):
    images, rng = oracles.coco_images(Path(folder)), np.random.default_rng(0)
    cells = pl.DataFrame({name: list(map(json.dumps, each)) for name, each in images.items()})
    exact, rounded = (
        dict(
            monitor.evaluate(cells, task="detection", settings={"score_bits": bits})["metric", "value"].rows()
        )
        for bits in (52, 10)
    )
    theirs = oracles.coco_eval(**images)
    shuffled = [oracles.coco_eval(**in_another_order(images, rng)) for _ in range(20)]
    print("| metric | `evaluate` | with `score_bits: 10` | pycocotools | pycocotools, 20 shuffles |")
    print("|---|---|---|---|---|")
    for name in (*oracles.COCO_STATS, "mar_100"):
        low, high = (edge(each[name] for each in shuffled) for edge in (min, max))
        figures = " | ".join(f"{each[name]:.6f}" for each in (exact, rounded, theirs))
        print(f"| `{name}` | {figures} | {low:.6f} to {high:.6f} |")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["speed"]:
            speed()
        case ["coverage"]:
            intervals()
        case ["ties", folder]:
            ties(folder)
        case _:
            sys.exit(__doc__)
