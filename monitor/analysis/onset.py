"""Since when a metric has been worse, and why: which periods to compare."""

import numpy as np

from monitor.analysis import changes, inputs, signals
from monitor.analysis.causes import Cause
from monitor.analysis.changes import Change
from monitor.analysis.explanation import Comparison, Explanation, explain, explainable
from monitor.analysis.periods import History, Periods
from monitor.analysis.settings import AnalysisSettings
from monitor.base.errors import InputError, suggest
from monitor.base.figures import counted
from monitor.engine.features import BINS
from monitor.engine.segments import WHOLE
from monitor.tally import Tally
from monitor.tasks.metric import Metric


def metric_to_explain(settings: AnalysisSettings, name: str) -> Metric:
    own = {each.name: each for each in explainable(settings)}
    if name not in own:
        why = (
            "cannot be explained"
            if name in settings.metrics
            else f"is no metric of a {settings.task.name} model"
        )
        raise InputError(f"--metric: {name!r} {why}. {suggest(name, own)}")
    return own[name]


def why(history: History, metric: Metric | None = None, since: int | None = None) -> Explanation:
    """From the period that holds the time `since` on, or else from the latest change for the worse."""
    periods = history.periods
    settings, end = periods.settings, len(periods)
    if not end:
        return Explanation("There are no predictions to explain.")
    headlines = [settings.metrics[name] for name in settings.task.headlines]
    metric = metric or next(
        (each for each in headlines if periods.values[each.name].value is not None), headlines[0]
    )
    if since is not None:
        return between(history, metric, 0, sum((each.end or 0) <= since for each in periods), end)
    course = changes.course(periods, signals.of_metric(metric), WHOLE)
    if falls := [each for each in course.changes if changes.harm(metric, each.size) >= 0]:
        return of_change(history, metric, falls[-1])
    # A fall that is too small to be dated can show at the date on which the outputs or the inputs changed.
    if change := _of_outputs(periods) or _of_inputs(periods):
        found = of_change(history, metric, change)
        if found.rows or history.reference is None:
            return found
    if history.reference is not None:
        return between(history, metric, 0, 0, end)
    if end < 2:
        return Explanation("There is only one period, and no reference to compare it with.")
    if (own := periods.values[metric.name]).value is None:
        return Explanation(f"{metric.name} cannot be judged: {own.reason}. The outputs show no change.")
    if not course.judged:
        return Explanation(f"{metric.name} cannot be followed: fewer than two periods have enough rows.")
    others = f" The other {end - course.judged:,} have too few rows to judge." * (course.judged < end)
    return Explanation(
        f"{metric.name} shows no change for the worse in {counted(course.judged, 'period')}.{others}"
    )


def of_change(history: History, metric: Metric, change: Change) -> Explanation:
    """A cause whose share has moved dates the change better than the metric can."""
    start, at, end = change.start, change.at, change.end
    found = between(history, metric, start, at, end)
    if (
        found.first
        and found.first.moved
        and (sharper := _began(history.periods, found.first, start, end)) != at
    ):
        again = between(history, metric, start, sharper, end)
        return again._replace(at=sharper) if again.first else found
    return found


def between(history: History, metric: Metric, start: int, at: int, end: int) -> Explanation:
    periods, reference = history.periods, history.reference
    if fixed := periods.settings.fixed:  # it is a part of the same history
        at = next((place for place in range(at, end) if (periods[place].start or 0) >= fixed.end), at)
    if at >= end or (reference is None and at <= start):
        side = "from then on" if at >= end else "before then, and no reference"
        return Explanation(f"There are no predictions {side}.")
    since = f" since {periods.begins(at)}" if at else ""
    if end < len(periods):
        since = f" from {periods.begins(at)} to {periods.begins(end)}"
    before = history.total(start, at) if reference is None else reference
    earlier = "before" if reference is None else "in the reference"
    return explain(Comparison(before, history.total(at, end), since, earlier), periods.settings, metric)


def _of_outputs(periods: Periods) -> Change | None:
    """The latest change in the mean or the spread of the model's outputs."""
    followed = signals.of_output(periods.settings)
    found = (
        each for signal in followed for each in changes.course(periods, signal, WHOLE, len(followed)).changes
    )
    return max(found, key=lambda each: each.at, default=None)


def _of_inputs(periods: Periods) -> Change | None:
    """The largest drift."""
    return next((each.change for each in inputs.drifted(periods, None)), None)


@np.errstate(all="ignore")
def _began(periods: Periods, cause: Cause, start: int, end: int) -> int:
    """The first period in which the slice's share has moved, if only for a part of it."""

    def rows(tally: Tally, words: frozenset[str]) -> int:
        own = np.array([word in words for word in tally.words])
        found = (tally.series[name] for name in ("predictions", BINS) if name in tally)
        return sum(int(each.n[0, own[each.keys[0]]].sum()) for each in found)

    inside, made = (
        np.array([rows(periods[place].tally, words) for place in range(start, end)], float)
        for words in (cause.candidate.words, cause.candidate.among)
    )
    hits, sizes = inside.cumsum()[:-1], made.cumsum()[:-1]
    gaps = hits / sizes - (inside.sum() - hits) / (made.sum() - sizes)
    at = 1 + int(np.nanargmax(np.append(np.abs(gaps) / np.sqrt(1 / sizes + 1 / (made.sum() - sizes)), 0)))
    if at > 1:
        share, last = hits[at - 2] / sizes[at - 2], made[at - 1]
        at -= abs(inside[at - 1] - share * last) > 4 * np.sqrt(share * (1 - share) * last)
    return start + int(at)
