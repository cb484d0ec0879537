"""A report's cost, and how often its findings are right: `python -m benchmarks.report [cost|findings]`."""

import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from tests.outputs.report.scenes import START, events, findings, report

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
    """30 days of 200 predictions. Broken, the scores of one country in three say nothing from day 21."""

    def said(seed, broken_from):
        return findings(report(folder, "binary", events("binary", 6000, 30, broken_from, seed)))

    steady = [said(seed, 99) for seed in range(RUNS)]
    false = sum(any("Chance does not explain it" in each for each in run) for run in steady)
    print(f"steady: {false} of {RUNS} reports claim a change, or a worse segment")
    broken = [said(seed, 20)[0] for seed in range(RUNS)]
    days = [
        int(found[1]) for each in broken if (found := re.search(r"roc_auc fell .*? 2026-03-(\d\d)", each))
    ]
    near, located = (
        sum(abs(day - 21) <= 1 for day in days),
        sum("country = DE" in each for each in broken if "fell" in each),
    )
    print(f"broken: {len(days)} find the fall, {near} date it within a day, {located} name the country")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ("cost", "findings"):
            {"cost": cost, "findings": findings_of}[name](Path(scratch))
