"""The daemon on Apache Kafka, beside its peers. It reads /proc, so it needs Linux.

python -m benchmarks.live [speed] [waiting] [disk] [latency] [segments] [divided] [idle] [sparse] [batches]
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import workload
from benchmarks.workload import DAY, HOUR
from tests.services.brokers import ApacheKafka
from tests.services.daemon import Daemon
from tests.sources.wire import response

ROWS = 500_000  # predictions, and as many labels
DAILY = 3000  # predictions of a model with little traffic
PATIENCE = 900


class Rig:
    def __init__(self, folder: Path, kafka: ApacheKafka) -> None:
        self.folder, self.kafka = folder, kafka
        self.full_speed: float | None = None  # events a second

    @contextlib.contextmanager
    def daemon(self, models: int = 1, clock: str = "wall", **settings: object) -> Iterator[Daemon]:
        """Yet to be started, on two new topics."""
        self.topics = self.kafka.topic(4), self.kafka.topic(3)
        model = {
            "task": "binary",
            "predictions": self.topics[0],
            "labels": self.topics[1],
            "label_wait": "7d",
        }
        model |= {"segments": ["country", "device"], **settings}
        config = {
            "kafka": self.kafka.settings,
            "clock": clock,
            "models": {f"m{n}": dict(model) for n in range(models)},
        }
        with tempfile.TemporaryDirectory(dir=self.folder) as own:
            daemon = Daemon(Path(own), **config)
            try:
                yield daemon
            finally:
                daemon.kill()
        for topic in self.topics:
            self.kafka.delete_topic(topic)

    def send(self, *sides: pl.DataFrame) -> int:
        for topic, rows in zip(self.topics, sides, strict=True):
            for some in rows.iter_slices(90_000):
                self.kafka.send(topic, workload.records(some))
        return sum(map(len, sides))

    def peer(self, name: str, records: int) -> float:
        command = [
            sys.executable,
            "-m",
            "benchmarks.peers",
            name,
            self.kafka.address,
            *self.topics,
            str(records),
        ]
        return records / float(subprocess.run(command, check=True, capture_output=True).stdout)


def cpu(daemon: Daemon) -> float:
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(daemon: Daemon) -> float:
    return (
        int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[0]) / 1024
    )


def until_ready(daemon: Daemon) -> None:
    """Asking costs the daemon time, so it is asked seldom."""
    daemon.wait_until(lambda: daemon.get("/readyz")[0] == 200 or time.sleep(0.25), PATIENCE)


def until_quiet(daemon: Daemon) -> None:
    """Until RocksDB has done the compactions that it was left with."""

    def is_quiet() -> bool:
        before = cpu(daemon)
        time.sleep(2)
        return cpu(daemon) - before < 0.4

    until_ready(daemon)
    daemon.wait_until(is_quiet, PATIENCE)


def catch_up(daemon: Daemon, events: int) -> tuple[float, float]:
    """Events a CPU-second and events a second, from when it has loaded until it has read the topics.

    The CPU-seconds include the compactions that follow.
    """
    daemon.start().wait_until(lambda: daemon.get("/healthz")[0] == 200, PATIENCE)
    before, started = cpu(daemon), time.monotonic()
    until_ready(daemon)
    elapsed = time.monotonic() - started
    until_quiet(daemon)
    rates = events / (cpu(daemon) - before), events / elapsed
    assert not daemon.gauge("monitor_rejections_total")
    return rates


def with_labels_so_far(rows: pl.DataFrame, now: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    return workload.predictions(rows), workload.labels(rows).filter(pl.col("ts") < now * 1000)


def speed(rig: Rig, rounds: int = 3) -> None:
    """Each round reads the same topics, since a shared machine's speed changes by the minute."""
    now, rates = time.time(), []
    with rig.daemon() as daemon:
        events = rig.send(*with_labels_so_far(workload.events(ROWS, now - DAY, now), now))
        for _ in range(rounds):
            polling = rig.peer("poll", events)
            ours, each_second = catch_up(daemon, events)
            daemon.stop()
            shutil.rmtree(daemon.folder / "state")
            rates.append((ours, each_second, polling, rig.peer("river", events)))
    ours, each_second, polling, river = np.array(rates).T
    rig.full_speed = float(np.median(each_second))
    print(f"events a CPU-second: {spread(ours, ',.0f')}; a second: {rig.full_speed:,.0f}")
    print(f"  polling alone: {spread(polling, ',.0f')}; ours is {spread(ours / polling, '.1%')} of that")
    print(f"  a river script: {spread(river, ',.0f')}; ours is {spread(ours / river, '.2f')} times that")


def spread(values: np.ndarray, form: str) -> str:
    return f"{np.median(values):{form}} ({values.min():{form}} to {values.max():{form}})"


def waiting(rig: Rig) -> None:
    """`replay --state` makes the waiting predictions. The topics bring more, and labels for random ones."""
    rates = []
    for held in (10**6, 10**7):
        with rig.daemon() as daemon:
            now = time.time()
            old = workload.events(held, now - 6 * DAY, now - HOUR)
            workload.predictions(old).write_parquet(daemon.folder / "old")
            replay = ["replay", "old", "--config", daemon.configure(), "--state", "state", "--step", "30d"]
            subprocess.run([*daemon.program, *replay], cwd=daemon.folder, check=True, capture_output=True)
            new = workload.events(ROWS, now - HOUR, now, seed=1)
            labels = workload.labels(old.sample(ROWS, seed=0).with_columns(label_ts=new["ts"]))
            del old
            until_quiet(daemon.start())
            daemon.stop()
            rates.append(catch_up(daemon, rig.send(workload.predictions(new), labels))[0])
            resident, size = peak_mib(daemon), daemon.gauge("monitor_state_size_bytes") / 2**20
            daemon.kill()
            started = time.monotonic()
            until_ready(daemon.start())
            restart = time.monotonic() - started
        print(f"{held:,} waiting: {rates[-1]:,.0f} events a CPU-second ({rates[-1] / rates[0]:.0%})")
        print(f"  {resident:,.0f} MiB resident, {size:,.0f} MiB on disk, ready {restart:.1f} s after kill -9")


def disk(rig: Rig) -> None:
    """Each round lasts as long as an event is held, and as long as the longest window and its reference."""
    sizes = []
    with rig.daemon(clock="events", label_wait="8h", windows=["10m", "1h"]) as daemon:
        for number in range(8):
            start = 1_767_225_600 + number * 9 * HOUR
            rig.send(
                *with_labels_so_far(workload.events(ROWS, start, start + 9 * HOUR, number), start + 9 * HOUR)
            )
            until_ready(daemon.start())
            daemon.stop()
            sizes.append(sum(each.stat().st_size for each in (daemon.folder / "state").iterdir()) >> 20)
    print(f"MiB on disk after each {ROWS:,} predictions, which expire the last: {sizes}")


def latency(rig: Rig, seconds: int = 40) -> None:
    if rig.full_speed is None:
        speed(rig)
    each_tick = round(rig.full_speed / 2 / 2 / 50)  # of each kind, 50 times a second
    rows = workload.events(each_tick * 50 * (seconds + 5), 0, 1)
    made = workload.records(workload.predictions(rows).drop("ts"))  # Kafka stamps them
    labels, sent, seen = workload.records(rows["id", "label"]), [], []

    def produce() -> None:
        producer, started = rig.kafka.producer(**{"linger.ms": 5}), time.monotonic()
        for tick in range(50 * seconds):
            time.sleep(max(0, started + tick / 50 - time.monotonic()))
            sent.append(time.monotonic())
            for topic, records, first in zip(rig.topics, (made, labels), (tick + 250, tick), strict=True):
                for record in records[first * each_tick : (first + 1) * each_tick]:
                    producer.produce(topic, record)
            producer.poll(0)
        producer.flush()

    with rig.daemon() as daemon:
        rig.kafka.send(rig.topics[0], made[: 250 * each_tick])
        until_ready(daemon.start())
        producing = ThreadPoolExecutor().submit(produce)
        gauge = re.compile(
            r'^model_labelled\{(?=.*"recent")(?=.*"1d")(?=.*segment="all").*\} (\S+)', re.MULTILINE
        )
        while not seen or seen[-1][1] < 50 * seconds * each_tick:
            labelled = float(gauge.search(daemon.get("/metrics")[1])[1])
            seen.append((time.monotonic(), labelled))
            time.sleep(0.1)
            if producing.done():
                producing.result()
    times, counts = np.array(seen).T
    delays = times[counts.searchsorted(each_tick * np.arange(1, len(sent) + 1))] - sent
    half, most = np.quantile(delays, [0.5, 0.99])
    print(
        f"from a label to its gauge, at {100 * each_tick:,} events/s: median {half:.2f} s, 99% {most:.2f} s"
    )


def watch(daemon: Daemon, seconds: int) -> str:
    """Its share of a core and its readiness, while it is probed every second and scraped every 15."""
    daemon.get("/metrics")
    before, started, ready = cpu(daemon), time.monotonic(), 0
    for second in range(seconds):
        ready += daemon.get("/readyz")[0] == 200
        if second % 15 == 7:
            daemon.get("/metrics")
        time.sleep(max(0, started + second + 1 - time.monotonic()))
    share = (cpu(daemon) - before) / (time.monotonic() - started)
    return f"{share:.1%} of a core, ready in {ready} of {seconds} probes"


def segments(rig: Rig, seconds: int = 30, days: int = 60) -> None:
    """Three dimensions of 200 segments. Each second brings five predictions and five labels."""
    rng, names = np.random.default_rng(0), ["shop", "city", "product"]

    def events(rows: int, start: float, end: float, seed: int) -> pl.DataFrame:
        cuts = {name: pl.Series(rng.integers(200, size=rows)).cast(pl.String) for name in names}
        return workload.events(rows, start, end, seed).with_columns(**cuts)

    now = time.time()
    with rig.daemon(segments=names, windows=["1d", "30d"]) as daemon:
        rig.send(*with_labels_so_far(events(DAILY * days, now - days * DAY, now, 0), now))
        until_ready(daemon.start())
        new, producer = events(5 * seconds, 0, 1, 1), rig.kafka.producer()
        sides = [iter(workload.records(each)) for each in (new["id", "score", *names], new["id", "label"])]

        def produce() -> None:
            for _ in range(5 * seconds):
                for topic, records in zip(rig.topics, sides, strict=True):
                    producer.produce(topic, next(records))  # Kafka stamps them
                producer.flush()
                time.sleep(0.2)

        producing = ThreadPoolExecutor().submit(produce)
        print(f"600 segments with {days} days of history, at 10 events a second: {watch(daemon, seconds)}")
        producing.result()


def divided(rig: Rig, rows: int = 150_000) -> None:
    """Five models, and then fifty, divide the same records by `where`."""
    now, costs = time.time(), []
    made = workload.events(rows, now - DAY, now).with_columns(owner=pl.int_range(rows).shuffle(0) % 50)
    labels = made.select("id", "label", "owner", ts="label_ts").sort("ts").filter(pl.col("ts") < now * 1000)
    with rig.daemon() as daemon:
        events, model = rig.send(workload.predictions(made), labels), daemon.config["models"]["m0"]
        for count in (5, 50):
            daemon.config["models"] = {
                f"m{n}": model
                | {
                    role: {"topic": model[role], "where": {"owner": list(range(n, 50, count))}}
                    for role in ("predictions", "labels")
                }
                for n in range(count)
            }
            costs.append(events / catch_up(daemon, events)[0])
            daemon.stop()
            shutil.rmtree(daemon.folder / "state")
    few, many = costs
    print(f"{events:,} events: {few:.1f} CPU-s for 5 models, {many:.1f} for 50 ({many / few:.1f} times that)")


def idle(rig: Rig, seconds: int = 60, days: int = 4) -> None:
    """A whole minute, so that the one-hour windows slide once."""
    now = time.time()
    with rig.daemon(models=50) as daemon:
        rig.send(*with_labels_so_far(workload.events(DAILY * days, now - days * DAY, now), now))
        until_quiet(daemon.start())
        print(f"50 idle models with {days} days of history: {watch(daemon, seconds)}")


def sparse(rig: Rig, rows: int = 200_000) -> None:
    """A backlog with one prediction for each second of event time, so that its panes hold few."""
    now = time.time()
    with rig.daemon() as daemon:
        events = rig.send(*with_labels_so_far(workload.events(rows, now - rows, now), now))
        polling, (ours, _) = rig.peer("poll", events), catch_up(daemon, events)
    print(f"sparse panes: {ours:,.0f} events a CPU-second, {ours / polling:.1%} of polling's {polling:,.0f}")


def batches(rig: Rig, rows: int = 300_000, size: int = 100) -> None:
    """The same predictions as single records, as lists for `each`, and as raw tensors."""
    now = time.time()
    made = workload.events(rows, now - DAY, now).select(pl.col("id").cast(pl.String), "score")
    lists = [each.to_dict(as_series=False) for each in made.iter_slices(size)]
    tensors = ({"id": ("BYTES", each["id"]), "score": ("FP32", each["score"])} for each in lists)
    rates = {}
    for name, source, records in [
        ("single records", {}, made.to_dicts()),
        ("each", {"each": ["id", "score"]}, list(map(json.dumps, lists))),
        ("open_inference", {"format": "open_inference"}, [response("raw", each) for each in tensors]),
    ]:
        with rig.daemon(segments=[]) as daemon:
            daemon.config["models"]["m0"]["predictions"] = {"topic": rig.topics[0], **source}
            for start in range(0, len(records), 90_000):
                rig.kafka.send(rig.topics[0], records[start : start + 90_000])
            rates[name], _ = catch_up(daemon, rows)
            assert daemon.gauge("monitor_events_total", outcome="used") == rows
        share = rates["single records"] / rates[name]
        print(f"{name}: {rates[name]:,.0f} rows a CPU-second, {share:.2f} of the CPU of single records")


@contextlib.contextmanager
def rigged() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder:
        kafka = ApacheKafka(Path(folder))
        try:
            kafka.start()
            yield Rig(Path(folder), kafka)
        finally:
            kafka.kill()


if __name__ == "__main__":
    parts = {
        each.__name__: each
        for each in (speed, waiting, disk, latency, segments, divided, idle, sparse, batches)
    }
    with rigged() as shared:
        for name in sys.argv[1:] or parts:
            parts[name](shared)
