"""The events behind the stored fixtures, which later versions must open as they are.

`python -m tests.formats.story` adds the fixtures of the current format. Released ones never change.
"""

import shutil
import tempfile
from pathlib import Path

import polars as pl

import monitor
from monitor.config import model_config
from monitor.model import Model
from monitor.stores import catalog, references
from monitor.stores.rocks import Database
from tests.engine.driver import Driver

HERE = Path(__file__).parent
SETTINGS = {
    "task": "binary",
    "label_wait": "10s",
    "grace": "2s",
    "windows": ["20s"],
    "segments": ["country"],
    "fields": {"user": "user"},
}
SAVED_AT = 100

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


def driver_on(database):
    driver = Driver(**SETTINGS)
    fingerprint = model_config({"predictions": "events", **SETTINGS}).fingerprint()
    driver.store = catalog.Catalog(database).open("model", fingerprint)
    driver.model = Model("model", driver.settings, driver.store)
    return driver


def main():
    with tempfile.TemporaryDirectory() as folder:
        with Database(Path(folder)) as database:
            driver = driver_on(database)
            driver.send(*PREDICTIONS, *(each for each in LABELS if each["ts"] < SAVED_AT), b"not JSON")
            bookmark = {"offset": 393, "first": 0, "last_stamp": 99_500_000, "lost_since": None}
            driver.model.marks["topics"] = {"events": {"id": None, "partitions": {"0": bookmark}}}
            driver.advance(SAVED_AT)
        shutil.copytree(
            folder, HERE / f"state-{catalog.FORMAT}", ignore=shutil.ignore_patterns("LOG*", "LOCK")
        )
    saved = HERE / f"{references.FORMAT}.reference"
    monitor.evaluate(ROWS, task="binary", segments=["country"], save_reference=saved)


if __name__ == "__main__":
    main()
