"""What a failing check leads to: its bound, since when it has been passed, and why."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import gt, lt
from typing import NamedTuple

from monitor.analysis import catalog, explanation, history
from monitor.analysis.blame import Blame
from monitor.analysis.history import Since, Subject
from monitor.analysis.moved import Moved, moved
from monitor.analysis.past import Frozen
from monitor.analysis.readings import ALL, Failure, Snapshot
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.tasks.metric import Metric

MOST_TOLD = 5  # of one check's failing segments


class Case(NamedTuple):
    check: Check
    failure: Failure
    bound: float | None


class Diagnosis(NamedTuple):
    summary: str
    causes: Sequence[explanation.Row] = ()
    inputs: Sequence[Moved] = ()


Onsets = Mapping[tuple[str, str], Since]  # by check and segment


def subject_of(failure: Failure) -> Subject:
    return Subject(failure.view, failure.metric, failure.dimension, failure.segment, failure.class_)


def reference_of(subject: Subject, snapshot: Snapshot) -> float | None:
    """A segment that the reference lacks is held to the whole population."""
    known = {
        row[:2]: row.value
        for row in snapshot.rows("reference", ALL, subject.metric)
        if row[3:5] == subject[4:]
    }
    return known.get((subject.dimension, subject.segment), known.get((ALL, ALL)))


def bound_of(check: Check, reference: float | None) -> float | None:
    """The value that it allows, before any allowance for chance."""
    if check.rule in ("min", "max", "drift"):
        return check.bound
    reference = 0.0 if check.baseline else reference
    if reference is None or check.rule == "quiet":
        return None
    room = check.bound * (abs(reference) if check.relative else 1)
    return reference - room if check.rule == "max_drop" else reference + room


def cases(snapshot: Snapshot, settings: AnalysisSettings) -> list[Case]:
    """Each check's worst few failures."""
    return [
        Case(check, each, bound_of(check, reference_of(subject_of(each), snapshot)))
        for check in settings.all_checks
        for each in snapshot.failures.get(check.name, ())[:MOST_TOLD]
    ]


def onsets(of: Frozen, found: Sequence[Case]) -> Onsets:
    """The start of the change, where the check has dated it, and else of the windows beyond the bound."""
    return {(each.check.name, each.failure.segment): at for each in found if (at := _onset(of, *each))}


def dated(failure: Failure, snapshot: Snapshot) -> Failure:
    """A bound is crossed some time after the change. Another check may know when that began."""
    known = (
        each.began for own in snapshot.failures.values() for each in own[:1] if each.view == failure.view
    )
    return failure._replace(began=failure.began or min(filter(None, known), default=None))


def diagnosis(of: Frozen, check: Check, failure: Failure, headline: Metric, delay: float) -> Diagnosis:
    """Causes are found in the whole population. The headline stands in for a metric that can have none."""
    settings, metric = of.settings, of.settings.metrics[failure.metric]
    blame = Blame(settings, of.timelines, of.saved)
    if not (sides := blame.comparison(check, failure, settings.window_of(check), of.clock, delay)):
        return Diagnosis("There are no earlier predictions to compare these with.")
    if not metric.labels and metric in catalog.distances(settings.task):
        found = explanation.of_outputs(sides, settings)
    elif metric in explanation.explainable(settings):
        found = explanation.explain(sides, settings, metric)
    else:
        found = explanation.explain(sides, settings, headline)
        lead = f"Causes cannot be found for {metric.name} itself, so these are of {headline.name}."
        found = found._replace(summary=f"{lead} {found.summary}")
    named = [each.dimension for each in found.rows] + [failure.class_ or ""] * (
        metric.name in catalog.OF_FEATURES
    )
    return Diagnosis(found.summary, found.rows, moved(sides.before, sides.now, settings, named))


def _onset(of: Frozen, check: Check, failure: Failure, bound: float | None) -> Since | None:
    if failure.began is not None:
        return Since(failure.began)
    if bound is None:
        return None
    is_beyond = partial(gt if check.rule in ("min", "max_drop") else lt, bound)
    return history.since(of, of.settings.window_of(check), subject_of(failure), is_beyond)
