"""What changed between two tallies and why, as one table and in sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.analysis import candidates, catalog, causes, drift, ranking, signals
from monitor.analysis.candidates import Read
from monitor.analysis.causes import Cause, Kind, Level, Sides
from monitor.analysis.margins import least_difference
from monitor.analysis.measure import Measures, measure, values_of
from monitor.analysis.moved import moved
from monitor.analysis.readings import ALL
from monitor.analysis.segments import versions
from monitor.analysis.settings import MIN_LABELLED, AnalysisSettings
from monitor.base.figures import figure, percent
from monitor.engine import slices
from monitor.engine.features import BINS
from monitor.tally import Groups, Tally
from monitor.tasks import stats
from monitor.tasks.metric import Metric
from monitor.tasks.stats import Estimates

_FALSE_CHANGES = 0.005
_SEGMENT_BITS = 7
_FAITHFUL = 0.03  # how far coarse scores may move the whole population's value, as a part of it
_PLAIN = 4  # standard errors, from which a slice that held the change would show
_SHOWN = 10  # inputs in a sentence


class Row(NamedTuple):
    metric: str
    dimension: str
    segment: str
    kind: Kind
    share: float
    reference_share: float
    value: float | None
    reference: float | None
    explained: float
    sentence: str


COLUMNS = pl.Schema(
    [("rank", pl.Int64)]
    + [(name, pl.String if kind in (str, Kind) else pl.Float64) for name, kind in Row.__annotations__.items()]
)


class Explanation(NamedTuple):
    summary: str  # what changed, or that nothing did
    rows: Sequence[Row] = ()
    notes: Sequence[str] = ()
    first: Cause | None = None
    at: int | None = None  # the period in which the first cause began, if the metric gave another

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame([(rank, *row) for rank, row in enumerate(self.rows, 1)], COLUMNS, orient="row")


class Comparison(NamedTuple):
    """The tallies of two sets of predictions, with their features' slices."""

    before: Tally
    now: Tally
    since: str = ""  # such as " since 2026-03-21"
    earlier: str = "before"  # or "in the reference"


def explainable(settings: AnalysisSettings) -> list[Metric]:
    """Chance can be told from a change only where there is an interval, or a fraction."""
    return [each for each in catalog.comparable(settings.task) if not each.classes]


@np.errstate(all="ignore")
def explain(of: Comparison, settings: AnalysisSettings, metric: Metric) -> Explanation:
    """Why the metric is worse. Until labels can show that, which inputs moved with the model's outputs."""
    both = [measure(side, settings, [metric]) for side in of[:2]]
    found = _of_quality(of, both, settings, metric)
    if not found.rows and _labels_are_out(*both):
        early = _of_outputs(of, both, settings)
        unknown = "Labels are still out" + ", so it is not yet known to matter" * bool(early.summary) + "."
        rows = [each._replace(sentence=f"{each.sentence} {unknown}") for each in early.rows]
        summary = " ".join(filter(None, [found.summary, early.summary, unknown]))
        found = Explanation(summary, rows, found.notes, early.first)
    if drifted := [f"{each.feature} (PSI {figure(each.psi)})" for each in moved(of.before, of.now, settings)]:
        names = ", ".join(drifted[:_SHOWN]) + f" and {len(drifted) - _SHOWN:,} more" * (len(drifted) > _SHOWN)
        found = found._replace(notes=[*found.notes, f"Inputs that drifted, harmful or not: {names}."])
    return found


@np.errstate(all="ignore")
def of_outputs(of: Comparison, settings: AnalysisSettings) -> Explanation:
    """Which inputs moved together with the model's outputs, whatever the labels show."""
    return _of_outputs(of, [measure(side, settings, []) for side in of[:2]], settings)


def _labels_are_out(before: Measures, now: Measures) -> bool:
    """Whether the later predictions have under half of the labels that they can expect, or next to none."""
    made, labelled, defaulted = (
        np.array([each.tally.amount(name)[0] for each in (before, now)])
        for name in ("predictions", "labelled", "defaulted")
    )
    coverage = (labelled + defaulted) / np.maximum(made, 1)
    return bool(made.all() and (coverage[1] < coverage[0] / 2 or (labelled + defaulted).min() < MIN_LABELLED))


def _of_quality(
    of: Comparison, both: Sequence[Measures], settings: AnalysisSettings, metric: Metric
) -> Explanation:
    read = partial(_read, settings, metric)
    before, now = (read(each.tally.only(0)) for each in both)
    for side, when, each in zip((before, now), (of.earlier, of.since.strip() or "now"), both, strict=True):
        if np.isnan(side.value[0]) or each.size(metric)[0] < MIN_LABELLED:
            why = side.reasons[0] or f"it needs {MIN_LABELLED} rows, and has {each.size(metric)[0]:,.0f}"
            return Explanation(f"{metric.name} cannot be judged {when}: {why}.")
    [whole] = causes.levels(before, now)
    told = _told(metric.name, whole, of)
    is_clear, is_better = _is_clear(before, now), metric.better == ("higher" if whole.change > 0 else "lower")
    if is_better or not is_clear:
        verdict = "It has got better." if is_clear else "Chance could explain that."
        return Explanation(f"{told} {verdict}", notes=_others_worse(both, settings, metric))
    by_feature, notes = _by_feature(
        of, settings, metric, read, whole, [each.size(replace(metric, among=None))[0] for each in both]
    )
    searched = [_by_segment(of, settings, metric, read, whole), by_feature]
    found = causes.find(
        [each for each in searched if each.candidates], metric, _outputs_moved(both[0], both[1], settings)
    )
    rows = [_row(each, metric.name, of, _sentence(each, metric.name, of)) for each in found]
    if not rows:
        sentence = f"{told} {_no_slice(whole, metric, 'segment' + ' or input' * bool(by_feature.candidates))}"
        rows = [Row(metric.name, ALL, ALL, "everywhere", 1.0, 1.0, whole.now, whole.before, 1.0, sentence)]
    return Explanation(f"{told} Chance does not explain that.", rows, notes, next(iter(found), None))


def _no_slice(whole: Level, metric: Metric, what: str) -> str:
    if metric.better == "lower" and whole.errors[1] > whole.now / 2:
        return "A few rows with extreme errors hold that change."
    if abs(whole.change) < _PLAIN * whole.error:
        return f"No one {what} was found to explain that, but the rows are too few to rule one out."
    return f"No one {what} explains that."


def _others_worse(both: Sequence[Measures], settings: AnalysisSettings, metric: Metric) -> list[str]:
    """One metric can hold while others fall, as AUC does when every score shifts."""
    others = [
        each for each in explainable(settings) if each.name in settings.task.featured and each != metric
    ]
    z, worse = stats.deviate(_FALSE_CHANGES / 10), []
    for each in others:
        before, now = (_read(settings, each, side.tally.only(0)) for side in both)
        higher, lower = (before, now) if each.better == "higher" else (now, before)
        enough = min(side.size(each)[0] for side in both) >= MIN_LABELLED
        if each.better and enough and least_difference(higher, lower, z)[0] > 0:
            worse.append(f"{each.name} ({figure(now.value[0])}, against {figure(before.value[0])})")
    return [f"Other metrics have got worse: {', '.join(worse)}. Name one with --metric."] * bool(worse)


def _read(settings: AnalysisSettings, metric: Metric, tally: Groups) -> Estimates:
    found = values_of(tally, settings.task, {metric.name: metric})[metric.name]
    if metric.interval:
        return found
    rows = np.asarray(sum(map(tally.amount, ranking.counts(metric))))
    return stats.fraction(found.value, 0.0, rows)._replace(reason=found.reason)


def _told(name: str, level: Level, of: Comparison) -> str:
    return f"{name} is {figure(level.now)}{of.since}, against {figure(level.before)} {of.earlier}."


def _is_clear(before: Estimates, now: Estimates) -> bool:
    z = stats.deviate(_FALSE_CHANGES)
    return bool(least_difference(now, before, z)[0] > 0 or least_difference(before, now, z)[0] > 0)


def _outputs_moved(before: Measures, now: Measures, settings: AnalysisSettings) -> bool:
    """Where a task shows no distribution of them, they may have."""
    earlier, later = before.tally.only(0), now.tally.only(0)
    counts = {
        of: drift.counts(of, earlier, later, np.array([0]))
        for of in settings.task.distributions
        if not of.labels and earlier.has(of.name)[0] and later.has(of.name)[0]
    }
    beyond = [
        drift.psi(each)
        > drift.chance_psi(each.runs.lengths, of.rows(later), of.rows(earlier), _FALSE_CHANGES)
        for of, each in counts.items()
    ]
    return not counts or bool(np.any(beyond))


def _by_segment(
    of: Comparison, settings: AnalysisSettings, metric: Metric, read: Read, whole: Level
) -> Sides:
    task, rows = settings.task, candidates.rows_by_word(*of[:2], ranking.counts(metric))
    before, now = ({word.partition("\0")[0] for word in side.words if "\0" in word} for side in of[:2])
    shared = (before & now) - settings.implied.keys()
    own = [each for each in candidates.of_segments(rows) if each.dimension in shared]
    sides = [
        Tally(each.words, {name: series for name, series in each.series.items() if name not in task.ranked})
        for each in map(partial(_of_segments, settings), of[:2])
    ]
    found = Sides(sides[0], sides[1], rows, read, own, whole)
    if not own or not any(found.offsets):  # the scores are most of a tally, and few metrics need them
        return found
    sides = [
        _of_segments(settings, each).rebinned(min(_SEGMENT_BITS, task.score_bits), task.ranked)
        for each in of[:2]
    ]
    return replace(found, before=sides[0], now=sides[1])


def _of_segments(settings: AnalysisSettings, tally: Tally) -> Tally:
    own = {name: each for name, each in versions(tally).series.items() if each.n.size}
    return Tally(tally.words, {name: tally.series[name] for name in own}).knowing(
        settings.task.class_names or ()
    )


def _by_feature(
    of: Comparison, settings: AnalysisSettings, metric: Metric, read: Read, whole: Level, sizes: list[float]
) -> tuple[Sides, list[str]]:
    before, now = (slices.within(each).knowing(settings.task.class_names or ()) for each in of[:2])
    rows = candidates.rows_by_word(before, now, [slices.ROWS])
    found = Sides(before, now, rows, read, [], whole)
    own = [each for each in candidates.of_features(rows) if each.dimension in settings.feature_names]
    lacking = {
        each.dimension
        for each in {each.among: each for each in own}.values()
        if list(found.count(each.among)) != sizes
    }
    found = replace(found, candidates=[each for each in own if each.dimension not in lacking])
    if not settings.features or (rows and not found.candidates and not lacking):
        return found, []
    if not settings.task.sliced:
        return found, [f"A {settings.task.name} model has causes by segment only."]
    if found.candidates and not (np.abs(found.offsets) <= _FAITHFUL * np.abs(whole[:2]).max()).all():
        return replace(found, candidates=[]), [
            f"The inputs were not searched: what is kept for them cannot give {metric.name}."
        ]
    names = ", ".join(sorted(lacking) or settings.feature_names)
    return found, [f"Not searched, since the earlier rows lack them: {names}."] * bool(lacking or not rows)


def _row(cause: Cause, metric: str, of: Comparison, sentence: str) -> Row:
    before, now = (None if np.isnan(each) else each for each in cause.within[:2])
    where = cause.candidate.dimension, cause.candidate.segment
    return Row(
        metric, *where, cause.kind, cause.share, cause.shares[0], now, before, cause.explained, sentence
    )


def _sentence(cause: Cause, name: str, of: Comparison) -> str:
    return " ".join(_sentences(cause, name, of))


def _sentences(cause: Cause, name: str, of: Comparison) -> Iterator[str]:
    where, within, rest = f"{cause.candidate.dimension} {cause.candidate.phrase}", cause.within, cause.rest
    before, now = (percent(each) if each else "none" for each in cause.shares)
    if cause.moved or np.isnan(within.change):
        yield f"{where} in {now} of rows{of.since}, against {before} {of.earlier}."
        if (cause.kind == "worse" or not cause.is_broken) and not np.isnan(within.change):
            yield f"There {name} is {figure(within.now)}, and was {figure(within.before)}."
    else:
        yield (
            f"Where {where}, in {now} of rows, {name} is {figure(within.now)}{of.since}, "
            f"against {figure(within.before)} {of.earlier}."
        )
    if not cause.leaves_enough:
        yield "Too few other rows are left to compare."
    elif cause.has_slid and not cause.is_all:
        yield "Nearly all its values have moved, so the other rows are no guide."
    elif figure(rest.now) == figure(rest.before):
        yield f"Without them {name} is {figure(rest.now)}, as it was."
    elif cause.is_all and abs(1 - cause.explained) < 1 / 3:
        yield f"Without them {name} is {figure(rest.now)}, much as it was ({figure(rest.before)})."
    else:
        yield f"Without them {name} is {figure(rest.now)}, and was {figure(rest.before)}."
    if cause.twins:
        others = ", or ".join(f"{each.dimension} {each.phrase}" for each in cause.twins[:3])
        yield f"The rows where {others} are as many and also hold the change: they may be nearly the same."


# The model's outputs, which can be judged while the labels are out.


def _moved_output(
    both: Sequence[Measures], settings: AnalysisSettings
) -> tuple[signals.Signal, Level] | None:
    """The mean or the spread of the model's outputs, whichever has moved more clearly."""
    found = []
    for signal in signals.of_output(settings):
        before, now = (signal.read(each).take(np.array([0])) for each in both)
        if _is_clear(before, now):
            found.append((signal, causes.levels(before, now)[0]))
    return max(found, key=lambda each: abs(each[1].change) / (each[1].error or 1e-300), default=None)


def _of_outputs(of: Comparison, both: Sequence[Measures], settings: AnalysisSettings) -> Explanation:
    if (shift := _moved_output(both, settings)) is None:
        return Explanation("")
    (signal, whole), sides = shift, []
    for each in of[:2]:
        rows = {slices.ROWS: each.series[BINS]} if BINS in each else {}
        sides.append(Tally(each.words, {**slices.within(each).series, **rows}))
    sizes = [each.tally.amount("predictions")[0] for each in both]
    variance = max(error**2 * size for error, size in zip(whole.errors, sizes, strict=True))

    def read(tally: Groups) -> Estimates:
        rows = tally.amount(slices.ROWS)
        mean, square = (tally.amount(name) / rows for name in (slices.OUTPUT, f"{slices.OUTPUT}^2"))
        value = np.sqrt(np.maximum(square - mean * mean, 0)) if "spread" in signal.name else mean
        return stats.around(value, np.full(len(rows), variance), rows)

    counts = candidates.rows_by_word(sides[0], sides[1], [slices.ROWS])
    searched = Sides(sides[0], sides[1], counts, read, [], whole)
    own = [each for each in candidates.of_features(counts) if list(searched.count(each.among)) == sizes]
    found = causes.find([replace(searched, candidates=own)] * bool(own), signal.metric, outputs_moved=True)
    found, name = [each for each in found if each.moved], signal.name.removeprefix("the ")
    table = [_row(each, name.replace(" ", "_"), of, _sentence(each, signal.name, of)) for each in found]
    return Explanation(_told(signal.name.capitalize(), whole, of), table, first=next(iter(found), None))
