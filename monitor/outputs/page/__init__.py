"""The daemon's page: one document, with its style, its script and its charts inside."""

import base64
import hashlib
from datetime import timedelta
from functools import cache, partial
from typing import NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from monitor.base.figures import figure, moment, number
from monitor.base.terminal import printable
from monitor.base.times import EPOCH
from monitor.outputs.overview import Fact, Overview, Verdict
from monitor.outputs.page import charts
from monitor.stores.letters import DeadLetter


class Details(NamedTuple):
    """All that is shown of one model."""

    model: str
    task: str
    window: str
    windows: list[str]
    at: int | None
    timezone: str
    notices: list[str]
    checks: list[Verdict]
    overview: Overview
    events: list[Fact]
    letters: list[DeadLetter]

    def when(self, stamp: int | None) -> str:
        return moment(None if stamp is None else EPOCH + timedelta(microseconds=stamp), self.timezone)


def page(shown: Details, checks: dict[str, list[Verdict]]) -> str:
    """`checks` are those of every model, for the row of links."""
    return (
        _environment()
        .get_template("page.html")
        .render(
            **shown._asdict(),
            **shown.overview._asdict(),
            all_checks=checks,
            when=shown.when,
            chart=partial(charts.chart, zone=shown.timezone),
        )
    )


@cache
def _environment() -> Environment:
    loader = PackageLoader(__name__, ".")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    script = loader.get_source(environment, "page.js")[0]
    environment.filters |= {"number": number, "figure": figure, "text": printable}
    environment.globals |= {
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "link": lambda **query: f"?{urlencode(query)}",
        "scale_of": charts.scale_of,
    }
    return environment
