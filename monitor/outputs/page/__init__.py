"""The daemon's pages. Each is one document, with its style, its script and its charts inside."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import urlencode

from monitor.analysis.history import Since
from monitor.analysis.incident import Diagnosis
from monitor.base.figures import moment
from monitor.outputs import comparing, html, wording
from monitor.outputs.focus import Choices, Focus
from monitor.outputs.overview import Fact, Overview
from monitor.outputs.page import charts
from monitor.outputs.trends import Trend
from monitor.outputs.verdicts import Health, Verdict
from monitor.stores.letters import DeadLetter


class Rejection(NamedTuple):
    reason: str
    records: int
    examples: Sequence[DeadLetter]


class Details(NamedTuple):
    """What the page and `monitor status` both show of one model."""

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
    rejections: list[Rejection]  # the commonest first

    def when(self, stamp: int | None) -> str:
        return moment(stamp, self.timezone)

    def since(self, since: Since) -> str:
        return f"since {self.when(since.at)}" + " or earlier" * since.or_earlier


class Inquiry(NamedTuple):
    """What only the page adds: the large chart, and why a check fails."""

    focus: Focus
    trend: Trend
    is_one: bool  # whether its lines are the views of one reading
    choices: Choices
    address: Mapping[str, str]  # as it was asked for
    check: str | None = None
    diagnosis: Diagnosis | None = None  # None while it is being worked out


class Entry(NamedTuple):
    """A model among the others."""

    model: str
    window: str | None  # the one that was asked for, if the model has it
    health: Health


class Glance(NamedTuple):
    task: str
    headline: Trend
    notices: Sequence[str]
    rejected: int


def page(shown: Details, inquiry: Inquiry, entries: Sequence[Entry]) -> str:
    return _render(
        "model.html",
        **shown._asdict(),
        **shown.overview._asdict(),
        **inquiry._asdict(),
        entries=entries,
        when=shown.when,
        since=shown.since,
        chart=partial(charts.chart, zone=shown.timezone),
    )


def models(entries: Sequence[Entry], glances: Mapping[str, Glance]) -> str:
    return _render("models.html", entries=sorted(entries, key=lambda each: each.health.rank), glances=glances)


def refusal(message: str, entries: Sequence[Entry]) -> str:
    return _render("refusal.html", message=message, entries=entries)


def link(**query: str | None) -> str:
    """
    >>> link(model="a&b", class_="x", segment=None)
    '?model=a%26b&class=x'
    """
    return "?" + urlencode({key.rstrip("_"): value for key, value in query.items() if value is not None})


def _render(template: str, **given: object) -> str:
    shared = {
        "link": link,
        "scale_of": charts.scale_of,
        "wording": wording,
        "comparing": comparing,
        **_script(),
    }
    return html.environment(__name__).get_template(template).render(shared | given)


@cache
def _script() -> dict[str, object]:
    script = files(__name__).joinpath("page.js").read_text("utf-8")
    return {
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
