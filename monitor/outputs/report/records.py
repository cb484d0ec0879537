"""What the charts rest on: the checks' episodes, the labels' delay, the rejected rows and every metric."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from monitor.analysis.readings import CHECK_FAILING
from monitor.base.figures import counted, number, percent
from monitor.base.settings import DAY, HOUR, MINUTE, SECOND, spell
from monitor.outputs.report import over_time, plots
from monitor.outputs.report.parts import Card, Line, Table
from monitor.outputs.report.results import Results
from monitor.outputs.wording import interval, rule, segment

_MOST_EPISODES = 200
_EXAMPLES = 5  # of each reason
_UNITS = {"days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": SECOND}


def check_cards(results: Results) -> Iterator[Card]:
    value = pl.col("value")
    verdicts = (
        results.readings.filter(pl.col("metric") == CHECK_FAILING)
        .group_by("class")
        .agg(failing=(value == 1).sum(), passing=(value == 0).sum(), undefined=value.null_count())
    )
    counts = {name: rest for name, *rest in verdicts.collect().iter_rows()}
    lines = []
    for check in results.settings.all_checks:
        if check.name in counts:
            where = [check.view, check.window] if results.steps else []
            cells = [
                check.name,
                rule(check),
                ", ".join([*where, check.dimension]),
                *(f"{each:,}" for each in counts[check.name]),
            ]
            lines.append(Line(cells, "bad" if counts[check.name][0] else "plain"))
    if lines:
        table = Table(["check", "rule", "of", "failing", "passing", "undefined"], lines, (0, 1, 2))
        yield Card("Verdicts", "One for each reading and segment.", table=table, wide=True)
    if results.episodes:
        yield _episodes(results)


def _episodes(results: Results) -> Card:
    lines = []
    for each in results.episodes[:_MOST_EPISODES]:
        start, end = over_time.lasted(results, each) or ("", "")
        until = end if each.ended or not results.steps else "the end"
        lines.append(Line([each.check, segment(each.dimension, each.segment), start, until, each.reason]))
    caption = "Readings in a row at which a check failed."
    if len(results.episodes) > len(lines):
        caption += f" These are the first {len(lines)} of {len(results.episodes):,}."
    table = Table(["check", "segment", "from", "until", "at first"], lines, range(5))
    return Card("Episodes", caption, table=table, wide=True)


def input_cards(results: Results) -> Iterator[Card]:
    yield from _delay(results)
    summary = results.summary
    counts = {
        "rows read": summary.rows,
        "rejected": summary.rejected,
        "repeated": summary.repeated,
        "labels with no prediction": summary.unmatched,
        "predictions judged here": results.periods.amount("predictions"),
        "with a label": results.periods.amount("labelled"),
        "with the default label": results.periods.amount("defaulted"),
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


def _delay(results: Results) -> Iterator[Card]:
    seconds, counts = results.periods.tally.bins("delay")
    if not seconds.any():
        return
    arrived, made = np.cumsum(counts), results.periods.amount("predictions")
    kept = np.unique(arrived.searchsorted(np.linspace(0, arrived[-1], 300)).clip(max=len(counts) - 1))
    median, late = (
        (results.periods.values[f"label_delay_p{each}_seconds"].value or 0) * SECOND for each in (50, 95)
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


def metric_cards(results: Results) -> Iterator[Card]:
    lines = []
    for name, row in results.periods.values.items():
        about = results.periods.whole.metrics[name].help + (f" ({row.reason})" if row.reason else "")
        lines.append(Line([name, number(row.value), interval(row.lower, row.upper), about]))
    table = Table(["metric", "value", "95% interval", ""], lines, (0, 3))
    yield Card(
        "The whole population",
        "Over all the periods as one. An undefined value gives its reason.",
        table=table,
        wide=True,
    )
