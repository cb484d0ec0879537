"""Judging checks. A verdict is a value of 1 (failing, and why), 0, or none (and why not)."""

import math
from collections.abc import Sequence

from monitor import stats
from monitor.analysis import drift
from monitor.analysis.readings import CHECK_FAILING, Row
from monitor.analysis.settings import Check
from monitor.analysis.sheets import Reference, Sheet
from monitor.engine.segments import WHOLE, Segment
from monitor.metric import Key, Metric
from monitor.stats import Estimate, undefined
from monitor.tally import EMPTY, Tally
from monitor.tasks import Task

PASSING = Estimate(0.0)

_DRIFT_TAIL = 1e-4  # windows overlap, so a day brings several chances of a false alarm


def judge(
    check: Check, sheets: Sequence[Sheet], reference: Reference | None, task: Task, lost: str | None = None
) -> tuple[Row, ...]:
    """A row for each segment of the check's dimension, given the sheets of its view and window.

    `lost` is the reason, if it rests on events that may have been lost.
    """
    sheet = next((each for each in sheets if check.metrics[0].name in each.metrics), None)
    if sheet is None:
        return (row(check, WHOLE, undefined(f"{check.metrics[0].name} is not measured here")),)
    segments = [segment for segment in sheet.values if segment.dimension == check.dimension]
    if lost:
        return tuple(row(check, segment, undefined(lost)) for segment in segments or [WHOLE])
    if not segments:
        return (row(check, WHOLE, undefined(f"no predictions have a {check.dimension}")),)
    z = stats.deviate((1 - check.confidence) / len(segments))
    rows = []
    for segment in segments:
        verdicts = [_verdict(check, metric, sheet, segment, reference, z, task) for metric in check.metrics]
        rows.append(
            row(check, segment, next((each for each in verdicts if each.value is not None), verdicts[0]))
        )
    return tuple(rows)


def either(rows: Sequence[Row], fallback: Sequence[Row], view: str, lost: str | None) -> tuple[Row, ...]:
    """The verdicts of a check's own view, except where its fallback has a worse one, or the only one.

    Where one of the two has `lost` events, the other can fail the check, but not pass it.
    """

    def chosen(own: Row, other: Row) -> Row:
        if lost and not (own.value or other.value):
            return own._replace(value=None, reason=lost)
        if other.value is None or (own.value is not None and own.value >= other.value):
            return own
        return other._replace(reason=f"in the view {view}" + (f", {other.reason}" if other.reason else ""))

    return tuple(map(chosen, rows, fallback))


def row(check: Check, segment: Segment, verdict: Estimate) -> Row:
    return Row(*segment, CHECK_FAILING, check.name, None, verdict.value, None, None, verdict.reason)


def failing(reason: str) -> Estimate:
    return Estimate(1.0, reason=reason)


def _verdict(
    check: Check,
    metric: Metric,
    sheet: Sheet,
    segment: Segment,
    reference: Reference | None,
    z: float,
    task: Task,
) -> Estimate:
    key: Key = metric.name if check.class_ is None else (metric.name, check.class_)
    name = metric.name if check.class_ is None else f"{metric.name} of {check.class_!r}"
    tally = sheet.tallies.get(segment, EMPTY)
    now, rows = _estimate(sheet, segment, key), _rows(tally, metric)
    sample = f"{rows:,} {'labelled' if metric.labels else 'predictions'}"
    if segment in sheet.expected:
        rows = sheet.expected[segment]
        sample = f"an estimate for {rows:,} predictions"
    if sheet.tallies and rows < check.min_labelled:
        return undefined(f"{sample}, and it needs {check.min_labelled:,}")
    if now.value is None:
        return undefined(f"{name} is undefined: {now.reason}")
    stated, sample = f"{name} is {now.value:.4g}", f" ({sample})" if sheet.tallies else ""
    if check.rule == "min":
        return failing(f"{stated}, below {check.bound:g}{sample}") if now.value < check.bound else PASSING
    if check.rule == "max":
        return failing(f"{stated}, above {check.bound:g}{sample}") if now.value > check.bound else PASSING
    if reference is None:
        return undefined("there is no reference")

    earlier = reference.of(metric.labels)
    earlier_tally = earlier.tallies[earlier.like(segment)]
    earlier_rows = _rows(earlier_tally, metric)
    if earlier_rows < max(check.min_labelled, 1):
        return undefined(
            f"the reference has {earlier_rows:,} rows, and it needs {max(check.min_labelled, 1):,}"
        )
    if check.rule == "drift":
        bound = check.bound + _chance_psi(metric, earlier_tally, tally, task)
        return failing(f"{stated}, above {bound:.4g}{sample}") if now.value > bound else PASSING

    before = _estimate(earlier, earlier.like(segment), key)
    if before.value is None:
        return undefined(f"{name} is undefined in the reference: {before.reason}")
    sides = [_with_interval(before, metric, earlier_rows), _with_interval(now, metric, rows)]
    high, low = sides if check.rule == "max_drop" else sides[::-1]
    change = least_difference(high, low, z)
    if change is None:
        return undefined(f"too few rows to show the spread of {name}")
    bound = check.bound * abs(before.value) if check.relative else check.bound
    way = "down" if check.rule == "max_drop" else "up"
    return (
        failing(f"{stated}, {way} from {before.value:.4g} by more than {bound:.4g}{sample}")
        if change > bound
        else PASSING
    )


def _estimate(sheet: Sheet, segment: Segment, key: Key) -> Estimate:
    values = sheet.values[segment]
    if key in values:
        return values[key]
    if isinstance(key, str):  # a headline's stand-in, such as the silhouette in `arrived`
        return undefined("this view does not measure it")
    # A class that has vanished from the predictions has a share all the same.
    if sheet.metrics[key[0]].name.endswith("_ratio") and key[0] in sheet.tallies[segment]:
        return stats.fraction(0.0, 0.0, stats.size(sheet.tallies[segment], key[0]))
    return undefined("the class was not seen")


def _rows(tally: Tally, metric: Metric) -> int:
    if metric.labels and metric.name != "label_coverage":
        return int(tally.amount("labelled") + tally.amount("defaulted"))
    return int(tally.amount("predictions"))


def _with_interval(estimate: Estimate, metric: Metric, rows: int) -> Estimate:
    """A fraction with no interval of its own takes a proportion's, the widest that an average can have."""
    if metric.interval or estimate.value is None:
        return estimate
    return stats.fraction(estimate.value, 0.0, rows)


def least_difference(high: Estimate, low: Estimate, z: float) -> float | None:
    """The lower confidence bound of high - low, from the two intervals (Zou and Donner's MOVER)."""
    above, below = high.bounds(z), low.bounds(z)
    if above is None or below is None or high.value is None or low.value is None:
        return None
    return high.value - low.value - math.hypot(high.value - above[0], below[1] - low.value)


def _chance_psi(metric: Metric, reference: Tally, window: Tally, task: Task) -> float:
    [of] = [each for each in task.distributions if f"{each.name}_psi" == metric.name]

    def rows(tally: Tally) -> float:
        weighed = [each.name for each in task.distributions if not each.labels and f"{each.name}^2" in tally]
        return max(1.0, stats.size(tally, weighed[0]) if weighed else tally.amount("predictions"))

    return drift.chance_psi(
        len(drift.counts(of, reference, window).window), rows(window), rows(reference), _DRIFT_TAIL
    )
