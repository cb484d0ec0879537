"""A report's cost, and how often its findings are right.

python -m benchmarks.report [cost|findings|dependent|detector]
"""

import re
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from tests.analysis.test_changes import cuts, staged
from tests.conftest import PUBLIC_DATA
from tests.outputs.report.scenes import START, coco_days, events, findings, marked, problems, report, rescaled

ROWS, RUNS = 1_000_000, 100


def cost(folder):
    rng = np.random.default_rng(0)
    score = rng.beta(1, 2, ROWS)
    columns = {"score": score, "label": rng.random(ROWS) < score, "country": rng.integers(0, 10, ROWS)}
    pl.DataFrame({"ts": START + 5 * np.arange(ROWS), **columns}).write_parquet(folder / "events.parquet")
    command = [sys.executable, "-m", "monitor", "evaluate", "events.parquet", "--task", "binary"]
    spent = 0
    for output in ("readings.parquet", "report.html"):
        subprocess.run([*command, "--segment", "country", "-o", output], cwd=folder, check=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds, spent = used.ru_utime + used.ru_stime - spent, used.ru_utime + used.ru_stime
        size = (folder / output).stat().st_size / 1e6
        print(
            f"{output}: {size:.1f} MB, {seconds:.1f} CPU-seconds, at most {used.ru_maxrss / 1e3:.0f} MB held"
        )


def findings_of(folder):
    """30 days of 200 predictions. Broken, the scores of one country in three say nothing from day 21.

    Rescaled, every score falls on that day, and roc_auc holds.
    """

    def said(seed, broken_from):
        return findings(report(folder, "binary", events("binary", 6000, 30, broken_from, seed)))

    steady = [said(seed, 99) for seed in range(RUNS)]
    false = sum(any("Chance does not explain it" in each for each in run) for run in steady)
    print(f"steady: {false} of {RUNS} reports claim a change, or a worse segment")
    runs = [said(seed, 20) for seed in range(RUNS)]
    broken, falls = (
        [run[0] for run in runs],
        [[each for each in run if re.match(r"\w+ fell", each)] for run in runs],
    )
    days = [
        int(found[1]) for each in broken if (found := re.search(r"roc_auc fell .*? 2026-03-(\d\d)", each))
    ]
    near, located = (
        sum(abs(day - 21) <= 1 for day in days),
        sum("country is “DE”" in each for each in broken if "fell" in each),
    )
    print(f"broken: {len(days)} find the fall, {near} date it within a day, {located} name the country")
    print(f"broken: {sum(len(each) > 1 for each in falls)} claim a second fall of the whole population")
    found = good = 0
    for seed in range(RUNS):
        path = report(folder, "binary", rescaled(6000, 30, 20, seed))
        found += any("around 2026-03-21." in each for each in problems(path))
        good += bool(marked(path, "good"))
    print(f"rescaled: {found} of {RUNS} find the fall on its day, {good} call anything good")


def dependent(folder):
    """Nothing changes, but the rows, or the boxes in them, are not independent."""

    def repeated(seed):
        once = events("binary", 1200, 30, 99, seed)
        return [each | {"id": 5 * each["id"] + copy} for each in once for copy in range(5)]

    for name, task, records, flags in (
        (
            "COCO's images over five days",
            "detection",
            partial(coco_days, PUBLIC_DATA / "coco"),
            ["--split=1d"],
        ),
        ("each row five times", "binary", repeated, []),
    ):
        runs = [findings(report(folder, task, records(seed), *flags)) for seed in range(RUNS)]
        false = sum(any(re.search(r" (rose|fell) from", each) for each in run) for run in runs)
        print(f"{name}: {false} of {RUNS} reports claim a change")


def detector(_):
    """On normal noise. Scatter and steps are in standard errors of one period."""
    print("| Periods | False claims | … at scatter 2 | … at scatter 5 | Step halfway | … at the end |")
    for size in (3, 5, 8, 14, 30, 100):
        false = [
            np.mean([bool(cuts(scatter * staged((0, size), seed=seed))) for seed in range(1000)])
            for scatter in (1, 2, 5)
        ]
        dated = [
            np.mean([cuts(staged((0, at), (6, size - at), seed=seed)) == [at] for seed in range(1000)])
            for at in (size // 2, size - 1)
        ]
        print(
            "|",
            " | ".join([str(size), *(f"{each:.1%}" for each in false), *(f"{each:.0%}" for each in dated)]),
            "|",
        )


if __name__ == "__main__":
    parts = {"cost": cost, "findings": findings_of, "dependent": dependent, "detector": detector}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
