"""What accounts for each fall, and the inputs that drifted."""

from collections.abc import Iterator

from monitor.analysis import inputs, signals
from monitor.analysis.periods import Periods
from monitor.outputs.report import findings
from monitor.outputs.report.parts import Card
from monitor.outputs.report.results import Results


def about(results: Results) -> str:
    cause = "A cause is where a change lies, and no proof of why."
    drift = "Inputs often drift and do no harm."
    shown = len(results.drifts[: findings.NAMED_INPUTS])
    if shown < len(results.drifts):
        drift += f" These are the {shown} that drifted most, of {len(results.drifts):,}."
    return " ".join([cause] * any(_causes(results)) + [drift] * bool(shown))


def cards(results: Results) -> Iterator[Card]:
    yield from _causes(results)
    periods = results.periods
    for before, now, moved in inputs.compared(results.history, results.drifts[: findings.NAMED_INPUTS]):
        when = "the reference" if before is None else periods.begins(now.start)
        earlier = "the reference" if before is None else _span(periods, before)
        caption = f"“Now” is {_span(periods, now)}, and “before” is {earlier}."
        yield Card(f"Drift from {when}", caption, inputs=moved, wide=len(moved) > 1)


def _causes(results: Results) -> Iterator[Card]:
    for metric, change, why in results.falls:
        if why.rows:
            title = findings.changed(results, signals.of_metric(metric), change)
            yield Card(title.removesuffix("."), why.summary, causes=why.rows, wide=True)
    if (gap := results.without_a_fall) and gap.rows:
        title = findings.explained(results, gap).claim
        yield Card(title.removesuffix("."), gap.summary, causes=gap.rows, wide=True)


def _span(periods: Periods, places: range) -> str:
    if periods[0].start is None:
        first, last = places.start + 1, places.stop
        pieces = f"piece {first}" if first == last else f"pieces {first} to {last}"
        return "all the rows" if len(places) == len(periods) else pieces
    end = periods.begins(places.stop) if places.stop < len(periods) else "the end"
    return f"from {periods.begins(places.start)} until {end}"
