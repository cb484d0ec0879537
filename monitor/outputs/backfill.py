"""Readings as an OpenMetrics file, from which `promtool` makes Prometheus' own blocks."""

import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import polars as pl

from monitor.analysis.readings import Snapshot
from monitor.base.errors import InputError
from monitor.base.settings import HOUR, MINUTE, spell
from monitor.base.terminal import printable
from monitor.outputs import prometheus, tables

_OWN_LABELS = (
    "model",
    "view",
    "window",
    "dimension",
    "segment",
    "class",
    "predicted_class",
    "check",
    "severity",
)
_SAMPLES = pl.Schema([("name", pl.String), ("labels", pl.String), ("value", pl.Float64), ("at", pl.Int64)])
_SAMPLES_AT_ONCE = 500_000
_LOOKBACK = 5 * MINUTE  # how long Prometheus shows a sample
_HEAD = 3 * HOUR  # what a running Prometheus holds in memory, where blocks must not reach


def check_labels(labels: Mapping[str, str]) -> None:
    for name, value in labels.items():
        if not re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", name):
            rule = "Use letters, digits and _, and start with neither a digit nor __."
            raise InputError(f"--label: {name!r} is not a name that Prometheus allows. {rule}")
        if name in _OWN_LABELS:
            raise InputError(f"--label: the series have a label {name!r} of their own. Choose another name.")
        if not value or printable(value) != value:
            raise InputError(f"--label: {name} needs a value, in printable characters.")


class Backfill:
    """Samples come by time and are written by series, so they wait on disk."""

    def __init__(self, exporter: prometheus.Exporter, labels: Mapping[str, str]) -> None:
        self._exporter, self._labels = exporter, labels
        self._folder = tempfile.TemporaryDirectory()
        self._files: list[Path] = []
        self._waiting: list[tuple[str, str, float, int]] = []
        self._times: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._folder.cleanup()

    def add(self, snapshot: Snapshot) -> Snapshot:
        if (at := snapshot.at) is None:
            raise InputError(
                "-o: an .om file needs the predictions' times. Name them with --field ts=COLUMN."
            )
        self._times.append(at)
        self._waiting += [(*series, at // 1000) for series in self._exporter.series(snapshot)]
        if len(self._waiting) > _SAMPLES_AT_ONCE:
            self._spill()
        return snapshot

    def write(self, path: Path) -> None:
        self._spill()
        with tables.replacing(path) as draft, draft.open("wb") as file:
            for name, lines in self._gauges():
                file.write(f"# HELP {name} {self._exporter.help[name]}\n# TYPE {name} gauge\n".encode())
                lines.sink_csv(file, include_header=False, quote_style="never")
            file.write(b"# EOF\n")

    def warnings(self) -> list[str]:
        """What would surprise someone who loads the file."""
        found, times = [], pl.Series(self._times)
        if not self._labels:
            found.append(
                "To join the live series, give their labels: --label job=JOB --label instance=HOST:PORT."
            )
        if len(times) > 1 and (gap := times.diff().drop_nulls().sort()[0]) > _LOOKBACK:
            found.append(
                f"Prometheus shows a sample for 5m, and these are {spell(gap)} apart. "
                f"For unbroken graphs, replay with --step 5m, or query last_over_time(GAUGE[{spell(gap)}])."
            )
        if self._times and self._times[-1] > time.time_ns() // 1000 - _HEAD:
            found.append(
                "Some samples are less than 3h old. Loading those can cost Prometheus "
                "what it has scraped since: leave them out with --to, or --as-of."
            )
        return found

    def _spill(self) -> None:
        self._files.append(Path(self._folder.name, f"{len(self._files)}.parquet"))
        samples = pl.DataFrame(self._waiting, _SAMPLES, orient="row").sort("name", maintain_order=True)
        with tables.writing(Path(self._folder.name)):
            samples.write_parquet(self._files[-1], compression="lz4", row_group_size=2**15)
        self._waiting = []

    def _gauges(self) -> Iterator[tuple[str, pl.LazyFrame]]:
        samples = pl.scan_parquet(self._files)
        more = f",{prometheus.labels(**self._labels)}" if self._labels else ""
        seconds = pl.col("at") / 1000
        line = pl.concat_str(
            "name", pl.lit("{"), "labels", pl.lit(more + "} "), "value", pl.lit(" "), seconds
        )
        for name in samples.select(pl.col("name").unique().sort()).collect(engine="streaming")["name"]:
            # Pieces of so many rows can end in the same millisecond, which holds one sample.
            own = samples.filter(pl.col("name") == name).unique(["labels", "at"], keep="last")
            yield name, own.sort("labels", "at").select(line)
