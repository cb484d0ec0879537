"""Judging checks. A verdict is a value of 1 (failing, and why), 0, or none (and why not)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog
from monitor.analysis.comparison import Compared
from monitor.analysis.margins import Criterion, Subjects
from monitor.analysis.measure import Measures, Reference, like
from monitor.analysis.readings import CHECK_FAILING, Failure, Rows
from monitor.analysis.review import Failures, Review
from monitor.analysis.segments import Segments
from monitor.analysis.settings import Check
from monitor.analysis.stretches import Past
from monitor.base.settings import DAY, spell
from monitor.tally import Bools, Floats, Ints
from monitor.tasks import Task
from monitor.tasks.stats import Estimates, Texts, undefined

_MOST_NAMED = 10  # features, in one reason


class Verdicts(NamedTuple):
    rows: Rows
    failures: tuple[Failure, ...] = ()  # worst first


class _Failed(NamedTuple):
    severity: float
    metric: str
    class_: str | None
    began: int | None


class _Found(NamedTuple):
    """One metric's verdicts on some subjects, with no reasons yet for those that are defined."""

    verdicts: Estimates
    value: Floats  # that which failed
    severity: Floats
    why: Callable[[int], str]
    review: Review | None = None


@np.errstate(all="ignore")
def judge(
    check: Check,
    measured: Sequence[Measures],
    reference: Reference | None,
    task: Task,
    lost: str | None = None,
    past: Past | None = None,
) -> Verdicts:
    """A row for each span and segment of the check's dimension, given the measures of its view and window.

    `lost` is the reason, if it rests on events that may have been lost. Without a `past`, each span is
    judged alone, and as a whole.
    """
    metric = check.metrics[0]
    now = next((each for each in measured if metric.name in each.metrics), None)
    segments = (now or measured[0]).segments
    own = segments.of_dimension(check.dimension) & (now is not None)
    if isinstance(now, Compared):
        own &= now.has_baseline
    in_span = np.bincount(segments.span[own], minlength=segments.wholes)
    lacking = (segments.word < 0) & (in_span == 0)[segments.span]
    groups = segments.order[(own | lacking)[segments.order]]
    if now is None or lost:
        verdicts = undefined(len(groups), (now and lost) or f"{metric.name} is not measured here")
        return Verdicts(rows(check, verdicts, segments, groups))
    classes = max(len(check.classes), 1)
    subjects = Subjects(groups.repeat(classes), np.tile(np.arange(classes), len(groups)))
    tail = (1 - check.confidence) / classes / np.maximum(in_span, 1)[segments.span[subjects.group]]
    past = None if lacking.any() else past
    for place, each in enumerate(check.metrics):
        criterion = Criterion(check, each, task)
        if check.rule in ("min", "max"):
            found = _bounded(criterion, now, subjects)
        else:
            found = _compared(criterion, now, subjects, reference, tail, past)
        told, own_failed = _told(criterion, found, classes)
        if not place:
            verdicts, failed = told, own_failed
        elif (stands_in := np.isnan(verdicts.value) & ~np.isnan(told.value)).any():
            verdicts = _replaced(verdicts, stands_in, told)
            failed = own_failed | failed
        if not np.isnan(verdicts.value).any():
            break
        past = past if np.isnan(found.severity).any() else None  # a small window needs no other metric
    if now.from_scores is not None:
        verdicts = _unproven(verdicts, now.from_scores[groups])
    others = " other than the baseline" * catalog.is_compared(metric)
    verdicts = verdicts.unless(lacking[groups], f"no predictions have a {check.dimension}{others}")
    failures = (
        Failure(*segments.name(groups[row]), each.metric, each.class_, check.view, each.began)
        for row, each in sorted(failed.items(), key=lambda item: -item[1].severity)
        if verdicts.value[row] == 1
    )
    return Verdicts(rows(check, verdicts, segments, groups), tuple(failures))


def either(own: Verdicts, fallback: Verdicts, view: str, lost: str | None) -> Verdicts:
    """The verdicts of a check's own view, except where its fallback has a worse one, or the only one.

    Where one of the two has `lost` events, the other can fail the check, but not pass it.
    """
    first, second = (Estimates(each.rows.value, reason=each.rows.reason) for each in (own, fallback))
    told = [f"in the view {view}" + (f", {reason}" if reason else "") for reason in second.reasons]
    worse = ~np.isnan(second.value) & ~(first.value >= second.value)
    found = _replaced(first, worse, second._replace(reason=np.array(told, object)))
    found = found.unless(found.value != 1, lost) if lost else found
    both = replace(own.rows, numbers=np.vstack([found.value, own.rows.numbers[1:]]), reason=found.reasons)
    others = {each[:2]: each for each in fallback.failures}
    dated = [each._replace(began=others.pop(each[:2], each).began or each.began) for each in own.failures]
    return Verdicts(both, (*dated, *others.values()))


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


def _replaced(own: Estimates, where: Bools, other: Estimates) -> Estimates:
    return Estimates(
        np.where(where, other.value, own.value), reason=np.where(where, other.reasons, own.reasons)
    )


def _unproven(verdicts: Estimates, notes: Texts) -> Estimates:
    """Scores can show that a model's inputs got harder, but not that it is still right about them."""
    noted, reasons = notes.astype(bool), verdicts.reasons
    return verdicts.noting(
        noted & (verdicts.value == 1), lambda row: f"{reasons[row]}; the estimate is {notes[row]}"
    ).unless(noted & (verdicts.value == 0), lambda row: f"it would pass, but the estimate is {notes[row]}")


def _bounded(criterion: Criterion, now: Measures, of: Subjects) -> _Found:
    check, own, size = criterion.check, criterion.estimates(now, of), criterion.rows(now, of)
    excess, way = (
        (check.bound - own.value, "below") if check.rule == "min" else (own.value - check.bound, "above")
    )

    def why(row: int) -> str:
        sample = f" ({_sample(criterion, now, size[row])}{_kind(criterion, now, of, row)})" * bool(
            size[row] >= 0
        )
        return f"{_name(criterion, of, row)} is {own.value[row]:.4g}, {way} {check.bound:g}{sample}"

    return _Found(
        _if_measured(Estimates((excess > 0).astype(float)), criterion, now, of), own.value, excess, why
    )


def _compared(
    criterion: Criterion,
    now: Measures,
    of: Subjects,
    reference: Reference | None,
    tail: Floats,
    past: Past | None,
) -> _Found:
    check, metric, nothing = criterion.check, criterion.metric, np.full(len(of.group), np.nan)
    if reference is None and not check.baseline:
        verdicts = undefined(len(nothing), "there is no reference")
        return _Found(_if_measured(verdicts, criterion, now, of), nothing, nothing, str)
    earlier = reference.of(metric.labels) if reference and not check.baseline else now
    lengths, needed = past.lengths(metric) if past else [], max(check.min_labelled, 1)
    # Two versions may be compared with no margin at all, so each of a day's panes is a chance to be wrong.
    looks = max(len(lengths), DAY // past.stretches.window.pane if past and check.baseline else 1)
    alike, tail = np.arange(len(now.segments)) if check.baseline else like(now, earlier), tail / looks
    review = Review(past, criterion, now, of, earlier, alike, tail[0]) if past else None
    own, before = review.sides if review else criterion.sides(now, of, earlier, alike, [tail])
    margin = criterion.margins(own, before)[0]
    verdicts = Estimates((margin > 0).astype(float)).unless(
        np.isnan(margin), lambda row: f"too few rows to show the spread of {_name(criterion, of, row)}"
    )
    if np.isnan(before.value).any():
        theirs = criterion.estimates(earlier, of._replace(group=alike[of.group]))
        verdicts = _lacking(verdicts, theirs, criterion, of, "is undefined in the reference")
    verdicts = verdicts.unless(
        before.rows < needed,
        lambda row: f"the reference has {before.rows[row]:,.0f} rows, and it needs {needed:,}",
    )
    verdicts = _if_measured(verdicts, criterion, now, of)
    never = np.zeros(len(nothing), np.int64)
    failed = Failures(never, never, own.value, own.rows, own.chance[0])
    if review and lengths:
        known = ~np.isnan(own.value if check.rule == "drift" else before.value)
        past_failures = review.failures(np.flatnonzero(known & (before.rows >= needed) & (own.rows > 0)))
        fails = past_failures.length > 0
        failed = Failures._make(np.where(fails, *each) for each in zip(past_failures, failed, strict=True))
        verdicts = Estimates(np.where(fails, 1, verdicts.value * 0), reason=verdicts.reason)
    bound = criterion.bound(before.value)

    def why(row: int) -> str:
        way = "down" if check.rule == "max_drop" else "up"
        how = f"{way} from {before.value[row]:.4g} by more than {bound[row]:.4g}"
        if check.baseline:
            side = "below" if check.rule == "max_drop" else "above"
            how = f"more than {bound[row]:.4g} {side} the baseline, {check.baseline}"
        if check.rule == "drift":
            how = f"above {bound[row] + failed.chance[row]:.4g}"
        name, value, length = _name(criterion, of, row), f"{failed.value[row]:.4g}", failed.length[row]
        how += f" ({_sample(criterion, now, failed.rows[row])}{_kind(criterion, now, of, row)})"
        if not past or not length or (failed.end[row], length) == (past.end, lengths[-1]):
            return f"{name} is {value}, {how}"
        if failed.end[row] == past.end:
            return f"{name} is {value} in the newest {spell(length)}, {how}"
        then = f"in the {spell(length)} to {past.moment(failed.end[row])}"
        since = "" if np.isnan(own.value[row]) else f": it is {own.value[row]:.4g}"
        return f"{name} was {value} {then}, {how}, and has not clearly recovered{since}"

    # Means have units of their own, so only their distances from chance can be ranked.
    scale = failed.chance if metric.interval and metric.unit != "fraction" else 1
    return _Found(verdicts, failed.value, criterion.excess(failed.value, before.value) / scale, why, review)


def _told(criterion: Criterion, found: _Found, classes: int) -> tuple[Estimates, dict[int, _Failed]]:
    """A verdict for each group, which is its worst subject's, with its reason. And the groups that fail."""
    value, review = found.verdicts.value, found.review
    worst_first = np.lexsort((-found.severity.reshape(-1, classes), -value.reshape(-1, classes)))
    worst = worst_first[:, 0] + np.arange(0, len(value), classes)
    verdicts, is_many = found.verdicts.take(worst), bool(criterion.check.features)
    failing, began = verdicts.value == 1, {}
    if review and failing.any() and review.past.lengths(criterion.metric):
        began = dict(zip(worst[failing].tolist(), review.began(worst[failing]).tolist(), strict=True))

    def why(group: int) -> str:
        row = int(worst[group])
        sentence = found.why(row) + (f"; {review.past.start(began[row])}" if review and began else "")
        if not is_many:
            return sentence
        own = worst_first[group][value[group * classes + worst_first[group]] == 1]
        named = [
            f"{criterion.check.classes[each]} ({found.value[group * classes + each]:.3g})"
            for each in own[:_MOST_NAMED]
        ]
        more = f", and {len(own) - _MOST_NAMED:,} more" * (len(own) > _MOST_NAMED)
        return f"{len(own):,} of {classes:,} features: {', '.join(named)}{more}. {sentence}"

    verdicts = verdicts.noting(failing, why)
    if review and review.past.oldest and (passing := (value == 0) & ~failing.repeat(classes)).any():
        verdicts = _caught_up(verdicts, review, np.flatnonzero(passing), found.value, classes)
    names = criterion.check.classes or (None,)
    return verdicts, {
        row // classes: _Failed(
            found.severity[row], criterion.metric.name, names[row % classes], began.get(row)
        )
        for row in worst[failing].tolist()
    }


def _caught_up(verdicts: Estimates, review: Review, passing: Ints, value: Floats, classes: int) -> Estimates:
    criterion, past, then = review.criterion, review.past, np.full(len(value), np.nan)
    then[passing] = review.before_the_fall(passing)
    shown = ~np.isnan(then).reshape(-1, classes)

    def why(group: int) -> str:
        assert past.oldest is not None
        row, days = (
            group * classes + int(np.nanargmax(then.reshape(-1, classes)[group])),
            past.between(past.oldest),
        )
        what = f"is {value[row]:.4g}, and was {then[row]:.4g} {days}"
        if criterion.check.rule == "drift":
            what = f"is {then[row]:.4g} against the data {days}"
        others = f", and {shown[group].sum() - 1:,} more changed too" * bool(shown[group].sum() > 1)
        name = _name(criterion, review.subjects, row)
        return f"it passes only because the reference has caught up with a change: {name} {what}{others}"

    return verdicts.noting(shown.any(axis=1), why)


def _if_measured(verdicts: Estimates, criterion: Criterion, now: Measures, of: Subjects) -> Estimates:
    size, needed = criterion.rows(now, of), criterion.check.min_labelled
    own = criterion.estimates(now, of)
    has_no_side = (size == 0) & np.isnan(own.value) & bool(criterion.metric.compares)
    return _lacking(verdicts, own, criterion, of, "is undefined").unless(
        (size < needed) & ~has_no_side,
        lambda row: f"{_sample(criterion, now, size[row])}, and it needs {needed:,}",
    )


def _lacking(
    verdicts: Estimates, values: Estimates, criterion: Criterion, of: Subjects, words: str
) -> Estimates:
    reasons = values.reasons
    return verdicts.unless(
        np.isnan(values.value), lambda row: f"{_name(criterion, of, row)} {words}: {reasons[row]}"
    )


def _name(criterion: Criterion, of: Subjects, row: int) -> str:
    classes = criterion.check.classes
    return criterion.metric.name + (f" of {classes[of.class_[row]]!r}" if classes else "")


def _kind(criterion: Criterion, now: Measures, of: Subjects, row: int) -> str:
    """Whether a comparison is paired."""
    own = criterion.estimates(now, of.take(np.array([row]))) if criterion.metric.compares else None
    return "" if own is None or np.isnan(own.value[0]) else f", {own.reasons[0]}"


def _sample(criterion: Criterion, now: Measures, size: float) -> str:
    if now.expected is not None:
        return f"an estimate for {size:,.0f} predictions"
    return f"{size:,.0f} {'labelled' if criterion.metric.labels else 'predictions'}"
