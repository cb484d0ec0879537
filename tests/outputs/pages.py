"""The daemon's page, over models that have no broker."""

import json
from functools import cache
from types import SimpleNamespace

import numpy as np
from pydantic import TypeAdapter
from scipy.special import expit

from monitor.daemon.loop import Status
from monitor.daemon.runner import Report
from monitor.daemon.web.page import Page
from monitor.outputs.page import Details
from tests.engine.driver import Driver

HOUR, DAY, START = 3600, 86_400, 1_767_225_600
BROKEN, NOW = START + 6 * DAY, START + 7 * DAY + 12 * HOUR


class Site:
    def __init__(self, **drivers):
        self.drivers = drivers
        self.read()
        models = {name: each.settings for name, each in drivers.items()}
        self._page = Page(self, SimpleNamespace(models=models), lambda *_: [])

    def read(self):
        reports = {
            name: Report(each.model.read(), newest=each.model.newest, rejections=dict(each.rejections))
            for name, each in self.drivers.items()
        }
        self.status = Status(reports, {}, {}, 0, 0)

    def ask(self, question, timeout):
        return question({name: each.model for name, each in self.drivers.items()})

    def __call__(self, query):
        return self._page(query)

    def text(self, **query):
        return self(query).body.decode()

    def details(self, **query):
        [found] = json.loads(self.text(format="json", **query))
        return TypeAdapter(Details).validate_python(found)


@cache
def loans(rows=12_000):
    """From BROKEN on, most predictions for two countries lack the income. `unused` drifts then too."""
    rng = np.random.default_rng(0)
    ts, country = np.sort(rng.integers(START, NOW, rows)), rng.choice(["AT", "DE", "FR", "PL", "US"], rows)
    income, age = rng.lognormal(10, 0.5, rows).round(), rng.integers(18, 80, rows)
    lost = (ts >= BROKEN) & (rng.random(rows) < 0.95 * (country == "PL") + 0.7 * (country == "DE"))
    logit = 4 * (np.log(income) - 10)
    return {
        "id": np.arange(rows),
        "ts": ts,
        "country": country,
        "income": np.where(lost, None, income),
        "age": age,
        "unused": rng.normal(size=rows) + (ts >= BROKEN),
        "score": expit(logit * ~lost + (age - 49) / 60),
        "label": logit + (age - 49) / 60 + rng.logistic(size=rows) > 0,
    }


def records(columns):
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(each.tolist() for each in columns.values()), strict=True)
    ]


def incident(**settings):
    check = {
        "name": "each_country",
        "metric": "roc_auc",
        "min": 0.78,
        "dimension": "country",
        "severity": "critical",
    }
    usual = {
        "windows": ["6h", "1d"],
        "segments": ["country"],
        "features": ["income", "age", "unused"],
        "checks": [check],
    }
    driver = Driver(task="binary", label_wait="2h", **(usual | settings))
    driver.send(*records(loans()))
    driver.advance(NOW)
    return driver
