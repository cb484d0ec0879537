"""What the charts rest on: the checks' episodes, the labels' delay, the rejected rows and every metric."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from monitor.analysis.readings import ALL, CHECK_FAILING
from monitor.outputs.console import number
from monitor.outputs.report import over_time, plots
from monitor.outputs.report.evidence import Evidence
from monitor.outputs.report.parts import Card, Line, Table, counted, percent
from monitor.settings import DAY, HOUR, MINUTE, SECOND, spell

_MOST_EPISODES = 200
_EXAMPLES = 5  # of each reason
_UNITS = {"days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": SECOND}


def check_cards(evidence: Evidence) -> Iterator[Card]:
    value = pl.col("value")
    verdicts = (
        evidence.readings.filter(pl.col("metric") == CHECK_FAILING)
        .group_by("class")
        .agg(failing=(value == 1).sum(), passing=(value == 0).sum(), undefined=value.null_count())
    )
    counts = {name: rest for name, *rest in verdicts.collect().iter_rows()}
    lines = []
    for check in evidence.settings.all_checks:
        if check.name in counts:
            rule = (
                f"{check.metrics[0].name}: {check.rule} {check.bound:g}"
                if check.metrics
                else "a feed goes quiet"
            )
            rule += " of the reference" if check.relative else ""
            where = [check.view, check.window] if evidence.steps else []
            cells = [
                check.name,
                rule,
                ", ".join([*where, check.dimension]),
                *(f"{each:,}" for each in counts[check.name]),
            ]
            lines.append(Line(cells, "bad" if counts[check.name][0] else "plain"))
    if lines:
        table = Table(["check", "rule", "of", "failing", "passing", "undefined"], lines, (0, 1, 2))
        yield Card("Verdicts", "One for each reading and segment.", table=table, wide=True)
    if evidence.episodes:
        yield _episodes(evidence)


def _episodes(evidence: Evidence) -> Card:
    lines = []
    for each in evidence.episodes[:_MOST_EPISODES]:
        start, end = over_time.lasted(evidence, each) or ("", "")
        where = "" if each.dimension == ALL else f"{each.dimension} = {each.segment}"
        lines.append(
            Line(
                [
                    each.check,
                    where,
                    start,
                    end if each.ended or not evidence.steps else "the end",
                    each.reason,
                ]
            )
        )
    caption = "Readings in a row at which a check failed."
    if len(evidence.episodes) > len(lines):
        caption += f" These are the first {len(lines)} of {len(evidence.episodes):,}."
    table = Table(["check", "segment", "from", "until", "at first"], lines, range(5))
    return Card("Episodes", caption, table=table, wide=True)


def input_cards(evidence: Evidence) -> Iterator[Card]:
    yield from _delay(evidence)
    summary, tally = evidence.summary, evidence.tally
    counts = {
        "rows read": summary.rows,
        "rejected": summary.rejected,
        "repeated": summary.repeated,
        "labels with no prediction": summary.unmatched,
        "predictions judged here": tally.amount("predictions"),
        "with a label": tally.amount("labelled"),
        "with the default label": tally.amount("defaulted"),
    }
    lines = [Line([name, f"{count:,.0f}"]) for name, count in counts.items()]
    yield Card("Rows", "What became of the input.", table=Table(["", "count"], lines))
    if summary.rejected:
        lines = [
            Line([f"{reason} ({count:,})" if not place else "", each.place, each.detail])
            for reason, count in summary.reasons.most_common()
            for place, each in enumerate(
                [each for each in summary.examples if each.reason == reason][:_EXAMPLES]
            )
        ]
        table = Table(["reason", "place", "what is wrong"], lines, range(3))
        yield Card("Rejected rows", "The first few of each reason.", table=table, wide=True)


def _delay(evidence: Evidence) -> Iterator[Card]:
    seconds, counts = evidence.tally.histogram("delay")
    if not seconds.any():
        return
    arrived, made = np.cumsum(counts), evidence.tally.amount("predictions")
    kept = np.unique(arrived.searchsorted(np.linspace(0, arrived[-1], 300)).clip(max=len(counts) - 1))
    median, late = (
        (evidence.values[f"label_delay_p{each}_seconds"].value or 0) * SECOND for each in (50, 95)
    )
    unit = next((name for name, size in _UNITS.items() if late >= 3 * size), "seconds")
    x, y = np.append(0, seconds[kept]) * SECOND / _UNITS[unit], np.append(0, arrived[kept]) / made
    trace = plots.line("labelled", x, y, plots.BLUE, fill="tozeroy", fillcolor=plots.faint(plots.BLUE, 0.08))
    trace["line"]["shape"] = "hv"
    caption = (
        f"Half the labels came within {spell(median)}, and 95% within {spell(late)}. "
        f"{percent(arrived[-1] / made)} of the {counted(made, 'prediction')} got one."
    )
    axes = plots.axis(f"{unit} after the prediction"), plots.axis("predictions labelled", tickformat=".2~%")
    yield Card("Label delay", caption, plots.chart([trace], *axes))


def metric_cards(evidence: Evidence) -> Iterator[Card]:
    lines = []
    for name, metric in evidence.whole.metrics.items():
        if estimate := evidence.values.get(name):
            about = f"{metric.help} ({estimate.reason})" if estimate.reason else metric.help
            value = number(None if estimate.value is None else float(estimate.value))
            lines.append(
                Line(
                    [name, value, " to ".join(number(float(each)) for each in estimate.bounds() or ()), about]
                )
            )
    table = Table(["metric", "value", "95% interval", ""], lines, (0, 3))
    yield Card(
        "The whole population",
        "Over all the periods as one. An undefined value gives its reason.",
        table=table,
        wide=True,
    )
