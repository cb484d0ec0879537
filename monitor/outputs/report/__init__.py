"""One HTML file that opens offline: the findings first, then what they rest on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from monitor.analysis.readings import Row
from monitor.base.figures import counted
from monitor.base.settings import DAY, spell
from monitor.outputs import html, tables
from monitor.outputs.report import (
    anatomy,
    causes,
    comparisons,
    findings,
    over_time,
    plots,
    records,
    standings,
)
from monitor.outputs.report.parts import MARKS, Card, Finding
from monitor.outputs.report.results import Results

__all__ = ["Contents", "Results", "contents", "page", "write"]

_NAMELESS = "model"  # what a model is called without a configuration


class Section(NamedTuple):
    title: str
    about: str
    cards: Sequence[Card]


class Contents(NamedTuple):
    """All that a report says. The page, the table of findings and the figures only present it."""

    model: str
    facts: Sequence[str]
    findings: Sequence[Finding]
    tiles: Sequence[tuple[str, str, Row]]  # a metric's name, its help and its reading
    sections: Sequence[Section]


def write(of: Contents, path: Path) -> None:
    text = page(of)
    with tables.replacing(path) as file:
        file.write_text(text, encoding="utf-8")


def page(of: Contents) -> str:
    from plotly.offline import get_plotlyjs  # it loads IPython, where that is installed

    return (
        html.environment(__name__)
        .get_template("page.html")
        .render(
            **of._asdict(),
            marks=MARKS,
            style=plots.STYLE,
            version=version("model-quality-monitor"),
            plotly=get_plotlyjs(),
        )
    )


def contents(results: Results) -> Contents:
    found, along_time = findings.findings(results), list(over_time.cards(results))
    named = [segment for each in found for segment in each.segments]
    sections = {
        "Baselines": ("", comparisons.cards(results)),
        "Over time": (over_time.about(results, along_time), along_time),
        "Causes and drift": (causes.about(results), causes.cards(results)),
        "Checks": ("", records.check_cards(results)),
        "In detail": ("All the periods as one, in hindsight.", anatomy.cards(results)),
        "Segments": (
            standings.order(results),
            chain(standings.segment_cards(results), over_time.segment_cards(results, named)),
        ),
        "Input": ("", records.input_cards(results)),
        "All metrics": ("", records.metric_cards(results)),
    }
    return Contents(
        model=f"{results.settings.task.name.capitalize()} model"
        if results.model == _NAMELESS
        else results.model,
        facts=_facts(results),
        findings=found,
        tiles=[(each.name, each.help, results.leading(each.name)) for each in results.periods.featured],
        sections=[
            Section(title, about, laid)
            for title, (about, cards) in sections.items()
            if (laid := _laid_out(cards))
        ],
    )


def _laid_out(cards: Iterable[Card]) -> list[Card]:
    """Cards stand in pairs, and one that would stand alone takes the whole row."""
    laid: list[Card] = []
    alone = False
    for card in [*cards, Card("the end", "", wide=True)]:
        if alone and card.wide:
            laid[-1] = replace(laid[-1], wide=True)
        alone = not (alone or card.wide)
        laid.append(card)
    return laid[:-1]


def _facts(results: Results) -> list[str]:
    settings, periods = results.settings, results.periods
    kind = f"replayed in steps of {spell(results.steps.step)}" if results.steps else "evaluated in hindsight"
    made = counted(results.periods.amount("predictions"), "prediction" if settings.task.outputs else "rating")
    facts = [*[settings.task.name] * (results.model != _NAMELESS), kind, made]
    if periods and (start := periods[0].start) is not None and (end := periods[-1].end) is not None:
        days = end - start > 3 * DAY
        ends = [periods.local(each)[:10] if days else periods.local(each) for each in (start, end - days)]
        facts.append(f"{' to '.join(ends)} ({settings.timezone})")
    return facts
