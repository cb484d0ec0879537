"""What a reader should know first, in sentences."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from monitor.analysis import changes, signals, standings, story
from monitor.analysis.changes import Change, Course
from monitor.analysis.episodes import Episode
from monitor.analysis.explanation import Explanation
from monitor.analysis.inputs import Drift
from monitor.analysis.nowcast import ALONE, MOSTLY
from monitor.analysis.settings import tolerance
from monitor.analysis.signals import Signal
from monitor.analysis.story import Fall
from monitor.base.figures import counted, figure, percent
from monitor.base.times import MICROSECOND
from monitor.engine.features import Slice
from monitor.engine.segments import MISSING, WHOLE, Segment
from monitor.outputs.report import comparisons, over_time
from monitor.outputs.report.parts import Finding, Tone
from monitor.outputs.report.results import Results
from monitor.outputs.wording import interval, segment
from monitor.tasks.metric import Metric

_ORDER: tuple[Tone, ...] = ("bad", "warning", "good", "plain")
_CAUSES = 2  # of one change
NAMED_INPUTS, _DESCRIBED = 20, 5  # of those that drifted
_OTHERS = 3  # segments that are named after the first
_HARDLY_EVER = 0.1
_LEAST_SHIFT = 0.02  # of its level, for a shift in the data to be worth a sentence


def findings(results: Results) -> list[Finding]:
    found = list(comparisons.findings(results))
    if metric := results.periods.headline:
        found += [
            *(_of_a_fall(results, each) for each in results.falls),
            *_of_the_headline(results, metric, results.course),
            *_within_segments(results, metric),
            *_between_segments(results, metric),
            *_of_the_nowcast(results, metric),
        ]
    else:
        name = results.settings.task.headlines[0]
        empty = (
            "the steps hold no prediction"
            if results.settings.default is None
            else "no prediction has settled"
        )
        reason = results.periods.values[name].reason if results.periods else empty
        if not results.estimated:
            found.append(
                Finding("warning", "Quality cannot be judged yet.", f"{name} is undefined: {reason}.")
            )
    found += [
        *_from_scores(results),
        *_without_a_fall(results),
        *_baseline(results),
        *_overlooked(results),
        *_of_checks(results),
        *_of_the_features(results),
        *_shifts(results),
        *_of_the_input(results),
    ]
    # Nothing is known to be good with a doubtful set-up or no labels. Beside a problem, the word misleads.
    if results.summary.doubts or results.estimated or any(each.tone == "bad" for each in found):
        found = [each._replace(tone="plain") if each.tone == "good" else each for each in found]
    return [*comparisons.verdict(results), *sorted(found, key=lambda each: _ORDER.index(each.tone))]


def _move(signal: Signal, change: Change) -> str:
    return "from {} to {}".format(*map(signal.spell, change.levels))


def _moved(signal: Signal, change: Change) -> str:
    return f"{signal.name} {'rose' if change.size > 0 else 'fell'} {_move(signal, change)}"


def changed(results: Results, signal: Signal, change: Change) -> str:
    return f"{_moved(signal, change)} around {results.periods.begins(change.at)}."


def _again(results: Results, change: Change) -> str:
    if change.end == len(results.periods):
        return ""
    return f" It changed again around {results.periods.begins(change.end)}."


# Changes over time.


def _of_a_fall(results: Results, fall: Fall) -> Finding:
    metric, change, why = fall
    support = f"Chance does not explain it. {_causes(results, why)}"
    told = {each.change.at for each in results.falls}
    if metric != results.periods.headline and change.end not in told:  # those are findings of their own
        support += _again(results, change)
    if others := story.beside(results.periods, fall, told).items():
        moves = (_moved(signals.of_metric(each), own) for each, own in others)
        support += f" At the same time, {'; '.join(moves)}."
    return Finding("bad", changed(results, signals.of_metric(metric), change), support, _blamed(why))


def _of_the_headline(results: Results, metric: Metric, course: Course) -> Iterator[Finding]:
    """Apart from its falls."""
    signal = signals.of_metric(metric)
    for change, why in zip(course.changes, results.story.why, strict=True):
        if not why:
            yield Finding("good", changed(results, signal, change), "Chance does not explain it.")
    if largest := course.largest:
        scatter = f"its scatter, {course.scatter:.1f} times that of sampling alone,"
        support = (
            f"Its clearest move is {_move(signal, largest)} around {results.periods.begins(largest.at)}, "
            f"and {'chance' if course.scatter < 1.5 else scatter} could explain that."
        )
        if spell := course.spell:
            when = results.periods.span(spell.start, spell.at)
            support = f"It was unusually good{when}, at {signal.spell(spell.levels[0])}."
        some = f"{course.judged} of the " * (course.judged < len(results.periods))
        claim = f"{metric.name} shows no lasting change in {some}{counted(len(results.periods), 'period')}."
        yield Finding("good", claim, support if largest.size else "")
    elif not course.changes:
        advice = "Fewer than two periods have enough rows. Choose your own with evaluate --split."
        if not results.timed:
            advice = "Name the predictions' time with --field ts=COLUMN, or cut them with --split ROWS."
        yield Finding("plain", "Changes over time were not looked for.", advice)


def _causes(results: Results, found: Explanation) -> str:
    if not found.rows:  # it was compared with a reference, or is too small a part of the rows
        return found.summary
    if not found.first:  # that row's sentence repeats the change
        if results.settings.features:
            return "No one segment or input was found to explain that."
        return "No one segment explains that."
    more = f" All {len(found.rows)} causes are given below." * (len(found.rows) > _CAUSES)
    return " ".join(each.sentence for each in found.rows[:_CAUSES]) + more


def _blamed(found: Explanation) -> list[Segment]:
    """A slice of a feature is among them, and matches no segment."""
    if not found.first:
        return []
    causes = [Segment(each.dimension, each.segment) for each in found.rows[:_CAUSES]]
    return causes + [Segment(each.dimension, each.segment) for each in found.first.twins]


def _within_segments(results: Results, metric: Metric) -> Iterator[Finding]:
    for part, change in story.hidden(results.periods, metric, results.course.changes):
        claim = f"In {segment(*part)}, {changed(results, signals.of_metric(metric), change)}"
        support = "Chance does not explain it. The whole population shows no such change."
        yield Finding("bad", claim, support, [part])


def _without_a_fall(results: Results) -> Iterator[Finding]:
    if (found := results.without_a_fall) and found.rows:
        yield explained(results, found)
    elif found and results.reference and results.periods.headline:
        tone: Tone = "good" if results.compared else "plain"
        yield Finding(tone, "No fall from the reference was found.", found.summary)


def explained(results: Results, found: Explanation) -> Finding:
    """Of causes that belong to no dated fall."""
    name, causes = found.rows[0].metric, _causes(results, found)
    if all(name != each.name for each in results.periods.featured):
        return Finding("warning", "Inputs moved together with the model's outputs.", causes)
    claim = f"{name} is worse than {'in the reference' if results.reference else 'before'}."
    return Finding("bad", claim, f"{found.summary} {causes}", _blamed(found))


def _shifts(results: Results) -> Iterator[Finding]:
    """The clearest change in what the model says, and in what it is told."""
    judged = {each.name for each in results.settings.task.metrics if each.better}
    unjudged = [each for each in results.settings.task.distributions if f"{each.name}_mean" not in judged]
    for labelled in (False, True):
        watched = [each for each in unjudged if each.labels == labelled]
        followed = [signal for each in watched for signal in signals.of_distribution(results.periods, each)]
        found = [
            (change.margin(course.z) / abs(change.size), signal, change)
            for signal in followed
            for course in [changes.course(results.periods, signal, WHOLE, len(followed))]
            for change in course.changes
            if abs(change.size) > _LEAST_SHIFT * abs(change.levels[0] or 0)
        ]
        if found:
            _, signal, change = max(found, key=lambda each: each[0])
            claim = changed(results, signal, change)
            support = "Chance does not explain it." + _again(results, change)
            yield Finding("warning", claim[0].upper() + claim[1:], support)


def _of_the_features(results: Results) -> Iterator[Finding]:
    if not (found := results.drifts):
        return
    names = ", ".join(each.slice.feature for each in found[:NAMED_INPUTS])
    more = f", and {len(found) - NAMED_INPUTS:,} more" if len(found) > NAMED_INPUTS else ""
    support = [_drift(results, each) for each in found[:_DESCRIBED]]
    blamed = {row.dimension for each in results.falls for row in each.why.rows}
    causes = ", ".join(each.slice.feature for each in found if each.slice.feature in blamed)
    harm = (
        f". Among the causes of a fall: {causes}." if causes else ", but drift alone is no fall in quality."
    )
    yield Finding(
        "warning",
        f"{counted(len(found), 'input')} drifted: {names}{more}.",
        " ".join([*support, f"Chance does not explain it{harm}"]),
    )


def _drift(results: Results, drift: Drift) -> str:
    feature, what = drift.slice.feature, _values(drift.slice)
    before, after = map(percent, drift.change.levels)
    if not drift.dated:
        return f"{feature} is {what} in {after} of rows, against {before} in the reference."
    when = results.periods.span(drift.change.at, drift.change.end)
    return f"{feature} is {what} in {after} of rows{when}, against {before} before."


def _values(of: Slice) -> str:
    """
    >>> [_values(Slice("x", None, *each)) for each in [(-math.inf, 13e3), (6 * 2.0**64, math.inf)]]
    ['below 13,000', '1.11e+20 or more']
    >>> [_values(Slice("x", None, *each)) for each in [(-math.inf, 5e-324), (5e-324, math.inf)]]
    ['0 or less', 'above 0']
    """
    if of.category is not None:
        return "missing" if of.category == MISSING else f"“{of.category}”"
    is_below = math.isfinite(of.high)
    edge = of.high if is_below else of.low
    if edge == math.ulp(0):  # zero has a bin to itself
        return "0 or less" if is_below else "above 0"
    spelt = f"{edge:,.14g}" if abs(edge) < 1e14 else f"{edge:.3g}"
    return f"below {spelt}" if is_below else f"{spelt} or more" if math.isfinite(edge) else "a number"


# Comparisons.


def _between_segments(results: Results, metric: Metric) -> Iterator[Finding]:
    # A dimension with a baseline is held to that, and not to the whole.
    judged = [
        each
        for each in results.standings
        if each.span and each.segment.dimension not in results.settings.compared
    ]
    if not judged:
        return
    worst, *others = [each for each in judged if each.worse] or judged[:1]
    if not worst.worse:
        yield Finding(
            "good", "No segment is clearly worse than the whole.", "Each is compared at the same times."
        )
        return
    assert worst.span
    shared = standings.side(results.periods.stretches(worst.span, None), metric)
    support = (
        f"There {metric.name} is {figure(shared.value(worst.segment))}, "
        f"against {figure(shared.value(WHOLE))} overall{results.periods.span(*worst.span)}, "
        f"on {counted(shared.rows[worst.segment], 'row')}. Chance does not explain it."
    )
    named = [each.segment for each in (worst, *others)]
    support += _also("Also worse than the whole:", named[1:])
    claim = f"The model does clearly worse for {segment(*worst.segment)}."
    yield Finding("warning", claim, support, named[: 1 + _OTHERS])


def _also(lead: str, others: Sequence[Segment]) -> str:
    more = f"; and {len(others) - _OTHERS:,} more" * (len(others) > _OTHERS)
    return f" {lead} {'; '.join(segment(*each) for each in others[:_OTHERS])}{more}." if others else ""


def _baseline(results: Results) -> Iterator[Finding]:
    values, task = results.periods.values, results.settings.task.name
    if task == "regression" and (r2 := values["r2"].value) is not None and r2 <= 0:
        yield Finding(
            "bad", "The model is no better than always answering the mean label.", f"r2 is {figure(r2)}."
        )
    if task not in ("binary", "multiclass") or (lower := values["accuracy"].lower) is None:
        return
    labels, accuracy = results.periods.tally.counts("label_ratio"), values["accuracy"].value or 0.0
    [largest], weight = max(labels.items(), key=lambda each: each[1])
    if lower <= (share := weight / sum(labels.values())):
        how = "no better" if accuracy <= share else "not clearly better"
        yield Finding(
            "warning",
            f"Accuracy is {how} than always answering “{largest}”.",
            f"The model is right for {percent(accuracy)} of the rows, and that answer for {percent(share)}. "
            "Judge it by each class's precision and recall.",
        )


def _overlooked(results: Results) -> Iterator[Finding]:
    """Classes that an average hides."""
    found = sorted(
        (row.value, name)
        for name, row in results.periods.by_class("class_recall").items()
        if row.upper is not None and row.upper < _HARDLY_EVER
    )
    if found:
        (recall, name), *others = found
        support = f"Its recall is {percent(recall)}."
        if others:
            support += f" That of {len(others):,} more is also clearly below {_HARDLY_EVER:.0%}."
        yield Finding("warning", f"The class “{name}” is hardly ever found.", support)


def _of_the_nowcast(results: Results, metric: Metric) -> Iterator[Finding]:
    estimated, settled = (
        over_time.by_window(results, view, metric.name).drop_nulls("value") for view in ("nowcast", "settled")
    )
    # Unless the wait is a whole number of steps, no settled window ends just where an estimated one does.
    near = results.settings.longest.size // 12
    final = settled.select("end", final="value")
    both = estimated.join_asof(final, on="end", strategy="nearest", tolerance=near * MICROSECOND).drop_nulls(
        "final"
    )
    if results.steps and len(both):
        miss = (pl.col("value") - pl.col("final")).abs().mean()
        held = pl.col("final").is_between(pl.col("lower"), pl.col("upper")).mean()
        off, share = both.select(miss, held.alias("held")).row(0)
        support = "It is an estimate, made before the labels are in."
        if share is not None:
            support += (
                f" Its interval held the settled value in {share:.0%} of {counted(len(both), 'window')}."
            )
        yield Finding("plain", f"The nowcast of {metric.name} was off by {figure(off)} on average.", support)


def _from_scores(results: Results) -> Iterator[Finding]:
    if results.steps:
        name = results.settings.task.headlines[0]
        read = over_time.by_window(results, "nowcast", name).drop_nulls("value")
        if len(noted := read.filter(pl.col("reason").str.contains_any([ALONE, MOSTLY]))):
            end, value, reason = noted["end", "value", "reason"].row(-1)
            yield Finding(
                "warning",
                f"The nowcast rests mostly on scores in {len(noted):,} of {counted(len(read), 'window')}.",
                f"In the last, to {results.periods.when(end)}, {name} is {figure(value)} ({reason}).",
            )
    elif results.estimated:
        whole, by_period = results.estimated
        if whole.value is None:
            yield Finding(
                "warning", "Quality cannot be estimated from the scores.", f"{whole.metric}: {whole.reason}."
            )
            return
        before = results.reference.values[whole.metric].value[0] if results.reference else math.nan
        against = "" if math.isnan(before) else f", against {figure(before)} in the reference"
        last = by_period[-1].value
        against += (
            f", and at {figure(last)} in the last period" if len(by_period) > 1 and last is not None else ""
        )
        noted_in = sum(bool(each.reason) for each in by_period)
        how = f"In {noted_in:,} of {counted(len(by_period), 'period')} it is mostly from scores"
        margin, _ = tolerance(results.settings.metrics[whole.metric])
        yield Finding(
            "bad" if whole.upper is not None and whole.upper < before - margin else "warning",
            f"{whole.metric} is estimated at {figure(whole.value)}{against}.",
            f"{f'It is {whole.reason}' if whole.reason else how}. Its 95% interval is "
            f"{interval(whole.lower, whole.upper, figure)}, if the scores mean what they did before.",
        )


# Checks, and the input.


def _of_checks(results: Results) -> Iterator[Finding]:
    by_check: dict[str, list[Episode]] = defaultdict(list)
    for episode in results.episodes:
        by_check[episode.check].append(episode)
    for check in results.settings.all_checks:
        if not (own := by_check[check.name]):
            continue
        lasting = [each for each in own if results.steps and not each.ended]
        told = lasting or own[:1]
        named = [Segment(each.dimension, each.segment) for each in told]
        times = "once" if len(own) == 1 else f"{len(own):,} times"
        if not results.steps and (pieces := sum(each.readings for each in own)) > len(own):
            times = f"{pieces:,} times"
        yield Finding(
            "bad" if check.configured else "warning",
            f"The check {check.name} failed {times}{', and still does at the end' * bool(lasting)}.",
            _episode(results, told[0], bool(lasting)) + _also("It also still fails for", named[1:]),
            named[: 1 + _OTHERS],
        )


def _episode(results: Results, episode: Episode, lasts: bool) -> str:
    at = episode.first if results.steps else episode.start
    where, reason = segment(episode.dimension, episode.segment, " for "), episode.reason.removesuffix(".")
    if lasts and at:
        return f"It has failed{where} since {results.periods.when(at)}. At first: {reason}."
    when = f" at {results.periods.when(at)}" if at else ""
    return f"First{where}{when}: {reason}." if where or when else f"{reason}."


def _of_the_input(results: Results) -> Iterator[Finding]:
    summary = results.summary
    if summary.rejected:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in summary.reasons.most_common(3))
        claim = f"{summary.rejected:,} of {counted(summary.rows, 'row')} could not be used."
        yield Finding("warning", claim, f"The commonest reasons: {reasons}.")
    for warning in summary.warnings:
        yield Finding("warning", "Check the input.", warning)
