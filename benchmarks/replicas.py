"""What an event costs a replica and the database, beside one process. It reads /proc, so it needs Linux.

python -m benchmarks.replicas [PREDICTIONS]
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import workload
from benchmarks.live import PATIENCE, Rig, cpu, with_labels_so_far
from benchmarks.workload import DAY
from monitor.config import load_config
from monitor.daemon.shared import Behind, SharedModel
from monitor.engine.windows import FOREVER
from monitor.stores.postgres.database import Database
from monitor.stores.postgres.journal import Journal
from tests.services.brokers import ApacheKafka
from tests.services.daemon import Daemon
from tests.services.postgres import Postgres


def server_cpu(postgres: Postgres) -> float:
    """Of all its processes, the background ones and those that have ended included."""
    ticks = 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = file.read_text().rpartition(")")[2].split()
            if postgres.process.pid in (int(file.parent.name), int(fields[1])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


class Bystander:
    """What a replica does for the events that others read, in this process."""

    def __init__(self, daemon: Daemon) -> None:
        self._settings = load_config(daemon.config_file).models["m0"]
        self._database = Database(daemon.config["state"])
        with self._database.catalog() as catalog:
            self._journal = Journal(
                self._database, catalog.open("m0", self._settings.fingerprint()).prefix, "m0"
            )
            catalog.commit()
        self.model = SharedModel("m0", self._settings, self._journal)
        self.seconds = 0.0

    def sync(self) -> None:
        before = time.process_time()
        try:
            self.model.sync()
        except Behind:
            self.model = SharedModel("m0", self._settings, self._journal)
        self.seconds += time.process_time() - before

    def backend_seconds(self) -> float:
        [(pid,)] = self._database.run("SELECT pg_backend_pid()")
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9

    def expire_everything(self) -> None:
        """An id is passed by seven sweeps, and deleted by the eighth."""
        for horizon in [-FOREVER] * 7 + [FOREVER]:
            self.model.held.sweep(horizon, FOREVER, 0)
        for chore in ("VACUUM", "CHECKPOINT"):
            self._database.run(chore)


def catch_up(daemons: list[Daemon], events: int, meanwhile=lambda: None) -> float:
    """Their CPU seconds, from when they have loaded until they have read the topics."""
    before = 0.0
    for each in daemons:
        each.start()
    for each in daemons:
        each.wait_until(lambda each=each: each.get("/healthz")[0] == 200, PATIENCE)
        before += cpu(each)
    for each in daemons:
        each.wait_until(
            lambda each=each: meanwhile() or each.get("/readyz")[0] == 200 or time.sleep(0.5), PATIENCE
        )
    seconds = sum(map(cpu, daemons)) - before
    for each in daemons:
        assert each.gauge("monitor_events_total", outcome="used") == events
        each.stop()
    return seconds


def measure(rig: Rig, postgres: Postgres, rows: int) -> None:
    def show(what: str, seconds: float) -> None:
        print(f"{seconds / events * 1e6:6.1f} µs  {what}", flush=True)

    def replicas(count: int) -> list[Daemon]:
        url = postgres.database()
        made = [Daemon(alone.folder / f"{count}-{n}", **config, state=url) for n in range(count)]
        made[0].configure()
        for each in made:
            running.callback(each.kill)
        return made

    now = time.time()
    with rig.daemon() as alone, contextlib.ExitStack() as running:
        config = {name: value for name, value in alone.config.items() if name != "listen"}
        events = rig.send(*with_labels_so_far(workload.events(rows, now - DAY, now), now))
        print(f"CPU for each of {events:,} events:")
        show("one process, with a folder", catch_up([alone], events))

        [one] = replicas(1)
        bystander, before = Bystander(one), server_cpu(postgres)
        show("one replica", replica := catch_up([one], events, bystander.sync))
        serving, size = bystander.backend_seconds(), bystander.model.journal.database.size()
        bystander.expire_everything()
        database = server_cpu(postgres) - before - serving
        show(f"the database, with expiry and vacuum: {database / replica:.2f} of the replica", database)
        show("each other replica, to count it too", bystander.seconds)
        show("the database, for each other replica", serving)

        three, before = replicas(3), server_cpu(postgres)
        show("three replicas, together", catch_up(three, events))
        show("the database under three, before expiry", server_cpu(postgres) - before)
        print(f"{size / events:.0f} bytes an event in the database")


def main(rows: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        kafka = ApacheKafka(Path(folder))
        running.callback(kafka.kill)
        postgres = Postgres(shared_buffers="1GB", max_wal_size="4GB")
        running.callback(postgres.remove)
        kafka.start()
        postgres.start()
        measure(Rig(Path(folder), kafka), postgres, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
