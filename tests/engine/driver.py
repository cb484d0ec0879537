"""A model with no broker, whose clock the test moves by hand. Times are in seconds."""

import json
from collections import Counter

from monitor.analysis.readings import table
from monitor.base.settings import SECOND
from monitor.config import model_config
from monitor.model import Model
from monitor.sources.decoders import decode_json
from monitor.sources.events import read_events
from monitor.stores.memory import MemoryStore

WALL = 4_000_000_000 * SECOND


class Driver:
    def __init__(self, **settings):
        self.settings = model_config({"predictions": "events", **settings})
        self.store, self.rejections = MemoryStore(), Counter()
        self.model = Model("model", self.settings, self.store)

    def send(self, *events, wall=WALL):
        """Each event is a dict, or the bytes of a record."""
        lines = [each if not isinstance(each, dict) else json.dumps(each).encode() for each in events]
        records = decode_json(lines, lambda row: f"offset {row}")
        batch = read_events(records, self.settings, self.settings.roles("events"))
        taken = self.model.take(batch, records, wall)
        self.rejections.update(taken.rejections)
        return taken

    def advance(self, clock):
        self.model.advance(round(clock * SECOND))
        self.model.save()
        self.store.commit()

    def restart(self):
        self.model.save()
        self.store.commit()
        self.model = Model("model", self.settings, self.store)

    def read(self, clock):
        self.advance(clock)
        return table([self.model.read()])

    def value(self, clock, metric, view="recent", segment="all"):
        """None where there is no row, too."""
        rows = self.read(clock).filter(metric=metric, view=view, segment=segment)
        return rows["value"].item() if len(rows) else None
