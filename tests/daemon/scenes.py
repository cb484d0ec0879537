"""Events to send, a daemon to turn by hand, and what its readings should be."""

import contextlib
import json
import random
import time
from datetime import timedelta

import polars as pl
import yaml

import monitor
from monitor.base.values import one_time
from monitor.config import load_config
from monitor.daemon.loop import Loop
from monitor.daemon.serve import opened
from monitor.daemon.web.routes import routes, unready
from tests.services import wait_until
from tests.services.daemon import gauge

START = 1_700_000_000  # seconds


def events(count, start=START, apart=60.0, delay=3000.0, seed=0):
    """Predictions and labels of a binary model, each in the order of its stamps. A few come twice."""
    chance, predictions, labels = random.Random(seed), [], []
    for number in range(count):
        id_, ts, score = f"{seed}-{number}", round(start + number * apart, 3), round(chance.random(), 4)
        prediction = {"id": id_, "ts": ts, "score": score, "country": chance.choice(["DE", "FR", "IS"])}
        predictions += [prediction] * (2 if number % 50 == 7 else 1)
        if number % 10 != 9:
            label_ts = round(ts + chance.random() * delay, 3)
            labels.append({"id": id_, "ts": label_ts, "label": int(chance.random() < score)})
    return predictions, sorted(labels, key=lambda label: label["ts"])


def just_now(count, seed=0):
    """Events that a live service could have sent in the last moment."""
    return events(count, time.time() - 0.2, apart=0.1 / count, delay=0.05, seed=seed)


def model(broker, **settings):
    """The settings of a model for `events`, on two new topics."""
    topics = {role: settings.pop(role, None) or broker.topic() for role in ("predictions", "labels")}
    return {
        "task": "binary",
        "label_wait": "2h",
        "windows": ["6h"],
        "segments": ["country"],
        **topics,
        **settings,
    }


def one_partition_each(kafka, **settings):
    return model(
        kafka, **{role: settings.get(role) or kafka.topic(1) for role in ("predictions", "labels")} | settings
    )


def send(broker, settings, predictions, labels, **options):
    broker.send(settings["predictions"], predictions, **options)
    broker.send(settings["labels"], labels, **options)


def assert_as_replayed(readings, config_file, predictions, labels, name="m"):
    """Every live reading is, to the bit, what `replay` makes of the same events at the same clock."""
    live = [row for row in readings if row["model"] == name]
    at = live[0]["at"]
    # Steps are multiples of their size from the epoch, so the first one of this size falls on the clock.
    step = timedelta(microseconds=one_time(at))
    frames = (
        each if isinstance(each, pl.DataFrame) else pl.DataFrame(each) for each in (predictions, labels)
    )
    replayed = monitor.replay(*frames, config=config_file, model=name, step=step, start=at, end=at)
    assert replayed.filter(metric="labelled")["value"].max() > 0
    times = {column: pl.col(column).dt.epoch("us") for column in ("at", "start", "end")}
    assert [row | {column: row[column] and one_time(row[column]) for column in times} for row in live] == (
        replayed.with_columns(**times).to_dicts()
    )


class Bench:
    """The daemon's loop and routes in the test's own process, turned by hand."""

    def __init__(self, folder, **config):
        folder.mkdir(exist_ok=True)
        self.config, self.config_file = config, folder / "monitor.yaml"
        self._open = contextlib.ExitStack()
        self.database = self.loop = None

    def start(self, rebuild=(), discard_history=False):
        """A second start is a crash: the loop gets no chance to save."""
        self.close()
        self.config_file.write_text(yaml.safe_dump(self.config))
        config = load_config(self.config_file)
        self.worker, self.database = self._open.enter_context(opened(config, rebuild, discard_history))
        self.loop = Loop(config, self.worker)
        self.routes = routes(self.loop, config)
        return self

    def reload(self):
        self.config_file.write_text(yaml.safe_dump(self.config))
        self.loop.reloads.append(lambda: load_config(self.config_file))
        self.loop.turn()
        return self

    def close(self):
        if self.loop:
            self.loop.close()
        self._open.close()
        self.database = self.loop = None

    def turn_until(self, condition):
        def turned():
            self.loop.turn()
            return condition()

        wait_until(turned, explain=lambda: self.page("/readyz"))
        return self

    def catch_up(self, *names):
        now = time.monotonic()
        return self.turn_until(
            lambda: all((self.report(each).covered or 0) > now for each in names or self.config["models"])
        )

    def complaints(self):
        return unready(self.loop.status)

    def page(self, path, **query):
        return self.routes[path](query).body.decode()

    def gauge(self, name, **labels):
        return gauge(self.page("/metrics"), name, **labels)

    def readings(self, **wanted):
        return [row for row in json.loads(self.page("/api/readings")) if wanted.items() <= row.items()]

    def report(self, name="m"):
        return self.loop.status.reports[name]

    def assert_as_replayed(self, predictions, labels, name="m"):
        assert_as_replayed(self.readings(), self.config_file, predictions, labels, name)
        outcomes = self.report(name).outcomes
        assert sum(outcomes.values()) - outcomes["rejected"] == len(predictions) + len(labels)
