"""The events behind the stored fixtures, which later versions must open as they are.

`python -m tests.formats.story` writes the fixtures of the current format, and needs PostgreSQL.
Released ones never change.
"""

import re
import shutil
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

import polars as pl

import monitor
from monitor.base.settings import SECOND
from monitor.daemon.shared import SharedModel, reshape
from monitor.model import Model
from monitor.stores import catalog, references
from monitor.stores.fingerprints import shaped_by
from monitor.stores.postgres.database import Database as PostgresDatabase
from monitor.stores.postgres.journal import Journal, encoded
from monitor.stores.rocks import Database
from tests.engine.driver import Driver
from tests.services.postgres import Postgres, programs

HERE = Path(__file__).parent
SETTINGS = {
    "task": "binary",
    "label_wait": "10s",
    "grace": "2s",
    "windows": ["20s"],
    "segments": ["country"],
    "fields": {"user": "user"},
}
EARLIER = {"segments": ["country", "user"], "grace": "1s"}  # format 2 is saved after a change from these
LATER = {"features": ["score"]}
SAVED_AT = 100
FOLDED_AT = (50, 90)  # in PostgreSQL. What comes after is only in the journal.
TOPICS = {
    "events": {
        "id": None,
        "partitions": {"0": {"offset": 393, "first": 0, "last_stamp": 99_500_000, "lost_since": None}},
    }
}

ROWS = pl.DataFrame({"id": range(200)}).with_columns(
    ts=pl.col("id") / 2,
    score=pl.col("id") * 37 % 64 / 64,
    country=pl.when(pl.col("id") % 3 == 0).then(pl.lit("DE")).otherwise(pl.lit("FR")),
    user=pl.col("id") % 7,
    label=pl.col("id") * 37 % 64 + pl.col("id") * 11 % 29 > 50,
    label_ts=pl.col("id") / 2 + pl.col("id") % 9,
)
PREDICTIONS = ROWS.drop("label", "label_ts").to_dicts()
LABELS = ROWS.select("id", "label", ts="label_ts").to_dicts()


def driver_on(database, **changes):
    driver, opened = Driver(**SETTINGS | changes), catalog.Catalog(database)
    driver.store = opened.open("model", driver.settings.fingerprint())
    driver.model = Model("model", driver.settings, driver.store)
    if before := opened.reshape("model", driver.settings.fingerprint()):
        driver.model.reshape(shaped_by(driver.settings, before))
    return driver


class _LoneModel(SharedModel):
    def take(self, batch, records, wall):
        with self.held.claiming(alone=False):
            joined = self.join(batch, wall)
            with self.amending():
                self.publish(joined, records, wall, encoded(joined.tallies))
        self.sync()
        return joined.taken


class Replica(Driver):
    """The only one on its database."""

    def __init__(self, database, **changes):
        super().__init__(**SETTINGS | changes)
        with database.catalog() as opened:
            journal = Journal(database, opened.open("model", self.settings.fingerprint()).prefix, "model")
            if before := opened.reshape("model", self.settings.fingerprint()):
                reshape("model", self.settings, shaped_by(self.settings, before), journal)
            opened.commit()
        self.model = _LoneModel("model", self.settings, journal)
        self.model.leads = True

    def advance(self, clock):
        self.model.advance(clock * SECOND)


def events(start, end):
    return [each for each in (*PREDICTIONS, *LABELS) if start <= each["ts"] < end]


def write_folder(target):
    with tempfile.TemporaryDirectory() as folder:
        with Database(Path(folder)) as database:
            driver = driver_on(database, **EARLIER)
            driver.send(*events(0, FOLDED_AT[-1]))
            driver.advance(FOLDED_AT[-1])
            driver = driver_on(database, **LATER)
            driver.send(*events(FOLDED_AT[-1], SAVED_AT), b"not JSON")
            driver.model.checkpoint.consumed.topics = TOPICS
            driver.advance(SAVED_AT)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(folder, target, ignore=shutil.ignore_patterns("LOG*", "LOCK"))


def write_dump(target):
    server = Postgres()
    try:
        server.start()
        with PostgresDatabase(server.url()) as database:
            _fill(database)
        target.write_text(_dumped(server.url()))
    finally:
        server.remove()


def _fill(database):
    """The second fold leaves behind runs that it replaced, and deltas that must not count again."""
    replica = Replica(database, **EARLIER)
    for start, end in pairwise((0, *FOLDED_AT)):
        replica.send(*events(start, end))
        replica.advance(end)
        replica.model.fold()
    replica = Replica(database, **LATER)
    replica.send(*events(FOLDED_AT[-1], SAVED_AT), b"not JSON")
    with replica.model.amending():
        replica.model.checkpoint.consumed.topics = TOPICS
    replica.advance(SAVED_AT)


def _dumped(url):
    """Tables and rows alone: the rest of a dump is for psql, or for one version of the server."""
    dump = subprocess.check_output([programs() / "pg_dump", "--inserts", "--no-owner", url], text=True)
    return "".join(re.findall(r"^(?:CREATE|ALTER|INSERT) .*?;\n", dump, re.MULTILINE | re.DOTALL))


def main():
    write_folder(HERE / f"state-{catalog.FORMAT}")
    write_dump(HERE / f"state-{catalog.FORMAT}.sql")
    if not (saved := HERE / f"{references.FORMAT}.reference").exists():
        monitor.evaluate(ROWS, task="binary", segments=["country"], save_reference=saved)


if __name__ == "__main__":
    main()
