"""Judging checks. A verdict is a value of 1 (failing, and why), 0, or none (and why not)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from monitor.analysis import drift
from monitor.analysis.measure import Measures, Reference, like
from monitor.analysis.readings import CHECK_FAILING, Rows
from monitor.analysis.segments import Segments
from monitor.analysis.settings import Check
from monitor.tally import Bools, Floats, Groups, Ints
from monitor.tasks import Task, stats
from monitor.tasks.metric import Metric
from monitor.tasks.stats import Estimates, undefined

_DRIFT_TAIL = 1e-4  # windows overlap, so a day brings several chances of a false alarm


@np.errstate(all="ignore")
def judge(
    check: Check,
    measured: Sequence[Measures],
    reference: Reference | None,
    task: Task,
    lost: str | None = None,
) -> Rows:
    """A row for each span and segment of the check's dimension, given the measures of its view and window.

    `lost` is the reason, if it rests on events that may have been lost.
    """
    now = next((each for each in measured if check.metrics[0].name in each.metrics), None)
    segments = (now or measured[0]).segments
    own = segments.of_dimension(check.dimension) & (now is not None)
    in_span = np.bincount(segments.span[own], minlength=segments.wholes)
    lacking = (segments.word < 0) & (in_span == 0)[segments.span]
    groups = segments.order[(own | lacking)[segments.order]]
    if now is None or lost:
        why = lost if now else f"{check.metrics[0].name} is not measured here"
        return rows(check, undefined(len(groups), why or ""), segments, groups)
    z = stats.deviate((1 - check.confidence) / np.maximum(in_span, 1))[segments.span[groups]]
    verdicts, *stand_ins = (
        _verdicts(check, metric, now, groups, reference, z, task) for metric in check.metrics
    )
    for other in stand_ins:
        verdicts = _replaced(verdicts, np.isnan(verdicts.value) & ~np.isnan(other.value), other)
    return rows(
        check, verdicts.unless(lacking[groups], f"no predictions have a {check.dimension}"), segments, groups
    )


def either(own: Rows, fallback: Rows, view: str, lost: str | None) -> Rows:
    """The verdicts of a check's own view, except where its fallback has a worse one, or the only one.

    Where one of the two has `lost` events, the other can fail the check, but not pass it.
    """
    first, second = (Estimates(each.value, reason=each.reason) for each in (own, fallback))
    told = [f"in the view {view}" + (f", {reason}" if reason else "") for reason in fallback.reason]
    second = second._replace(reason=np.array(told, object))
    found = _replaced(first, ~np.isnan(second.value) & ~(first.value >= second.value), second)
    found = found.unless(found.value != 1, lost) if lost else found
    return replace(own, numbers=np.vstack([found.value, own.numbers[1:]]), reason=found.reasons)


def rows(check: Check, verdicts: Estimates, segments: Segments, groups: Ints) -> Rows:
    codes = np.stack(np.broadcast_arrays(segments.word[groups], 0, 0, -1))
    numbers = np.stack(np.broadcast_arrays(verdicts.value, np.nan, np.nan))
    return Rows(
        segments.words,
        (CHECK_FAILING,),
        (check.name,),
        codes,
        numbers,
        verdicts.reasons,
        segments.span[groups],
    )


def failing(where: Bools, why: Callable[[int], str]) -> Estimates:
    return Estimates(where.astype(float)).noting(where, why)


def least_difference(high: Estimates, low: Estimates, z: Floats | float) -> Floats:
    """The lower confidence bound of high - low, from the two intervals (Zou and Donner's MOVER)."""
    down, up = high.value - high.bounds(z)[0], low.bounds(z)[1] - low.value
    return high.value - low.value - np.hypot(down, up)


def _replaced(own: Estimates, where: Bools, other: Estimates) -> Estimates:
    return Estimates(
        np.where(where, other.value, own.value), reason=np.where(where, other.reasons, own.reasons)
    )


def _verdicts(
    check: Check,
    metric: Metric,
    now: Measures,
    groups: Ints,
    reference: Reference | None,
    z: Floats,
    task: Task,
) -> Estimates:
    name = metric.name if check.class_ is None else f"{metric.name} of {check.class_!r}"
    own = _estimates(now, metric, check.class_, groups)
    size = (now.size(metric) if now.expected is None else now.expected)[groups]

    def sample(row: int) -> str:
        if now.expected is not None:
            return f"an estimate for {size[row]:,.0f} predictions"
        return f"{size[row]:,.0f} {'labelled' if metric.labels else 'predictions'}"

    def fails(where: Bools, how: Callable[[int], str]) -> Estimates:
        return failing(
            where,
            lambda row: (
                f"{name} is {own.value[row]:.4g}, {how(row)}" + f" ({sample(row)})" * bool(size[row] >= 0)
            ),
        )

    if check.rule == "min":
        found = fails(own.value < check.bound, lambda row: f"below {check.bound:g}")
    elif check.rule == "max":
        found = fails(own.value > check.bound, lambda row: f"above {check.bound:g}")
    elif reference is None:
        found = undefined(len(groups), "there is no reference")
    else:
        earlier = reference.of(metric.labels)
        alike, needed = like(now, earlier), max(check.min_labelled, 1)
        earlier_size = earlier.size(metric)[alike[groups]]
        if check.rule == "drift":
            bound = check.bound + _chance_psi(metric, earlier.tally, now.tally, alike, task)[groups]
            found = fails(own.value > bound, lambda row: f"above {bound[row]:.4g}")
        else:
            before = _estimates(earlier, metric, check.class_, alike[groups])
            sides = [_with_interval(before, metric, earlier_size), _with_interval(own, metric, size)]
            (high, low), way = (sides, "down") if check.rule == "max_drop" else (sides[::-1], "up")
            change = least_difference(high, low, z)
            bound = check.bound * (np.abs(before.value) if check.relative else np.ones(len(groups)))
            found = fails(
                change > bound,
                lambda row: f"{way} from {before.value[row]:.4g} by more than {bound[row]:.4g}",
            )
            found = found.unless(np.isnan(change), f"too few rows to show the spread of {name}")
            found = _lacking(found, before, f"{name} is undefined in the reference: ")
        found = found.unless(
            earlier_size < needed,
            lambda row: f"the reference has {earlier_size[row]:,.0f} rows, and it needs {needed:,}",
        )
    found = _lacking(found, own, f"{name} is undefined: ")
    return found.unless(
        size < check.min_labelled, lambda row: f"{sample(row)}, and it needs {check.min_labelled:,}"
    )


def _lacking(verdicts: Estimates, of: Estimates, lead: str) -> Estimates:
    reasons = of.reasons
    return verdicts.unless(np.isnan(of.value), lambda row: f"{lead}{reasons[row]}")


def _estimates(measures: Measures, metric: Metric, class_: str | None, groups: Ints) -> Estimates:
    if metric.name not in measures.values:  # a headline's stand-in, such as the silhouette in `arrived`
        return undefined(len(groups), "this view does not measure it")
    found = measures.values[metric.name]
    if class_ is None:
        return found.take(groups)
    code = measures.classes.index(class_) if class_ in measures.classes else -2
    found = found.at(np.stack(np.broadcast_arrays(groups, code)), "the class was not seen")
    if not metric.name.endswith("_ratio") or measures.expected is not None:
        return found
    # A class that has vanished has a share all the same.
    vanished = np.isnan(found.value) & measures.tally.has(metric.name)[groups]
    share, size = found.given
    given = (
        np.where(vanished, 0, share),
        np.where(vanished, stats.size(measures.tally, metric.name)[groups], size),
    )
    return found._replace(value=np.where(vanished, 0, found.value), given=given)


def _with_interval(estimates: Estimates, metric: Metric, size: Floats) -> Estimates:
    """A fraction with no interval of its own takes a proportion's, the widest that an average can have."""
    return estimates if metric.interval else stats.fraction(estimates.value, 0.0, size)


def _chance_psi(metric: Metric, reference: Groups, window: Groups, alike: Ints, task: Task) -> Floats:
    [of] = [each for each in task.distributions if f"{each.name}_psi" == metric.name]

    def size(tally: Groups) -> Floats:
        found = tally.amount("predictions")
        for each in task.distributions:
            if not each.labels and (weighed := tally.has(f"{each.name}^2")).any():
                found = np.where(weighed, stats.size(tally, each.name), found)
        return np.maximum(1.0, found)

    bins = drift.counts(of, reference, window, alike).runs.lengths
    return drift.chance_psi(bins, size(window), size(reference)[alike], _DRIFT_TAIL)
