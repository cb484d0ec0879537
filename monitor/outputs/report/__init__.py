"""One HTML file that opens offline: the findings first, then what they rest on."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from monitor.base.settings import DAY, spell
from monitor.base.terminal import printable
from monitor.engine.segments import WHOLE
from monitor.outputs import tables, wording
from monitor.outputs.report import anatomy, changes, over_time, records, signals, standings
from monitor.outputs.report.evidence import Evidence, Period
from monitor.outputs.report.findings import findings
from monitor.outputs.report.parts import Card

__all__ = ["Evidence", "Period", "write"]

_NAMELESS = "model"  # what a model is called without a configuration


def write(evidence: Evidence, path: Path) -> None:
    text = page(evidence)
    with tables.replacing(path) as file:
        file.write_text(text, encoding="utf-8")


def page(evidence: Evidence) -> str:
    course = changes.Course([], None)
    if evidence.headline:
        course = changes.course(evidence, signals.of_metric(evidence.headline), WHOLE)
    sections = {
        "Over time": (_about_time(evidence), over_time.cards(evidence, course.changes)),
        "Checks": ("", records.check_cards(evidence)),
        "In detail": ("All the periods as one, in hindsight.", anatomy.cards(evidence)),
        "Segments": (
            "Worst first, by the kinder end of the interval.",
            chain(standings.segment_cards(evidence), over_time.segment_cards(evidence)),
        ),
        "Input": ("", records.input_cards(evidence)),
        "All metrics": ("", records.metric_cards(evidence)),
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": wording.figure, "interval": _interval, "printable": printable}
    return templates.get_template("page.html").render(
        model=f"{evidence.settings.task.name.capitalize()} model"
        if evidence.model == _NAMELESS
        else evidence.model,
        facts=_facts(evidence),
        findings=findings(evidence, course),
        tiles=[(metric, evidence.values[metric.name]) for metric in evidence.featured],
        sections=[
            (title, about, laid) for title, (about, cards) in sections.items() if (laid := _laid_out(cards))
        ],
        version=version("model-quality-monitor"),
        plotly=get_plotlyjs(),
    )


def _interval(of: wording.Reading) -> str:
    return wording.interval(of.lower, of.upper, wording.figure)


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


def _facts(evidence: Evidence) -> list[str]:
    settings, periods = evidence.settings, evidence.periods
    kind = (
        f"replayed in steps of {spell(evidence.steps.step)}" if evidence.steps else "evaluated in hindsight"
    )
    made = wording.counted(
        evidence.amount("predictions"), "prediction" if settings.task.outputs else "rating"
    )
    facts = [*[settings.task.name] * (evidence.model != _NAMELESS), kind, made]
    if periods and (start := periods[0].start) is not None and (end := periods[-1].end) is not None:
        days = end - start > 3 * DAY
        ends = [evidence.local(each)[:10] if days else evidence.local(each) for each in (start, end - days)]
        facts.append(f"{' to '.join(ends)} ({settings.timezone})")
    return facts


def _about_time(evidence: Evidence) -> str:
    if evidence.steps is None:
        return "Each point is one period's predictions. Bands are 95% intervals."
    return (
        f"What the daemon would have shown for the window {evidence.settings.longest.name}, drawn where the "
        "window ends. Only the view “settled” is final. Bands are 95% intervals."
    )
