"""Each segment against its dimension's baseline, over the same span."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from monitor.analysis import catalog
from monitor.analysis.measure import Measures
from monitor.analysis.segments import Segments
from monitor.engine import shadows
from monitor.engine.segments import VERSION, WordRange
from monitor.engine.settings import EngineSettings
from monitor.tally import Bools, Floats, Ints
from monitor.tally.arrays import distinct, find, picked, spread
from monitor.tasks import stats
from monitor.tasks.metric import Metric, Values
from monitor.tasks.pairing import Paired
from monitor.tasks.stats import Bounds, Estimates

PAIRED, UNPAIRED = "paired", "unpaired"
APART = "the versions did not run over the same time"
SHARED = 0.1  # of the smaller side. A canary shares fewer ids than this, by retries.


@dataclass(frozen=True, eq=False)
class Compared(Measures):
    """Its values have keys, since only some groups have a baseline."""

    has_baseline: Bools = field(default_factory=lambda: np.zeros(0, bool))
    sides: Mapping[str, Floats] = field(default_factory=dict)  # by metric: the two values of each difference
    sizes: Mapping[str, Floats] = field(default_factory=dict)  # by metric: the pairs, or the smaller side

    def size(self, metric: Metric) -> Floats:
        return self.sizes[metric.compares or metric.name]


def compared(measures: Measures, settings: EngineSettings) -> Compared:
    own, baseline = _with_baselines(measures.segments, settings)
    return between(measures, settings, own, baseline, _repeats(measures, settings)[own])


def _repeats(measures: Measures, settings: EngineSettings) -> Floats:
    """Each group's rows to an id. One that pools a shadow with its baseline knows less than its size says."""
    segments, rows = measures.segments, measures.tally.amount("predictions")
    ids = rows - measures.tally.under(shadows.series(settings)).amount("predictions")
    of_one = [name for name, cuts in settings.dimensions.items() if any(c.field == VERSION for c in cuts)]
    is_one_version = np.any(list(map(segments.of_dimension, of_one)), axis=0)
    return np.where(is_one_version, 1, (np.maximum(rows, 1) / np.maximum(ids, 1))[segments.span])


@np.errstate(all="ignore")
def between(
    measures: Measures, settings: EngineSettings, own: Ints, baseline: Ints, repeats: Floats
) -> Compared:
    """The groups `own`, in order, each against another, or against -1 where its baseline has no rows."""
    task, pairs = settings.task, measures.tally.under(shadows.series(settings))
    wanted = [each for each in catalog.comparable(task) if each.name in measures.values]
    shared, both = np.zeros(len(measures.segments)), {}
    if settings.paired_with and measures.expected is None and any(each.labels for each in wanted):
        shared = pairs.amount("labelled")
    labelled = measures.size(catalog.PAIRED)
    is_paired = shared[own] >= np.maximum(1, SHARED * np.minimum(labelled[own], picked(labelled, baseline)))
    if is_paired.any():
        is_paired &= pairs.amount(shadows.DISPUTED)[own] == 0
        both = task.paired_metrics(pairs, measures.tally)

    shadowing = own[shared[own] > 0]
    values: Values = {catalog.PAIRED.name: Estimates(shared[shadowing], keys=shadowing[None])}
    sides, sizes = {}, {catalog.PAIRED.name: labelled}
    for metric in wanted:
        rows = measures.size(metric)
        smaller, of_both = np.minimum(rows[own], picked(rows, baseline)), shared[own]
        has_pairs = is_paired & (metric.name in both)
        if metric.among and metric.name in both:  # the versions may have it for different ids
            of_both = np.rint(np.nan_to_num(both[metric.name].rows[own]))
            has_pairs &= of_both >= np.maximum(1, SHARED * smaller)
        sizes[metric.name] = np.zeros(len(measures.segments))
        sizes[metric.name][own] = np.where(has_pairs, of_both, smaller)
        *found, sides[metric.name] = _of_metric(
            measures, metric, own, baseline, both.get(metric.name), has_pairs, repeats
        )
        values |= zip((each.name for each in catalog.comparisons(metric)), found, strict=True)

    metrics = [each for metric in wanted for each in catalog.comparisons(metric)]
    given = measures.segments, measures.tally, values, measures.classes, measures.expected
    has_baseline = np.isin(np.arange(len(measures.segments)), own)
    named = {each.name: each for each in (*metrics, catalog.PAIRED)}
    if (notes := measures.from_scores) is not None:  # a difference is no surer than its baseline
        notes = notes.copy()
        notes[own] = np.where(notes[own].astype(bool), notes[own], picked(notes, baseline, None))
    return Compared(named, *given, (), measures.pooled, has_baseline, sides, sizes, from_scores=notes)


def needs(metrics: Iterable[Metric], settings: EngineSettings) -> list[Metric]:
    """What must be measured, for these to be compared."""
    names = {each.compares or settings.task.headlines[0] for each in metrics}
    return [each for each in catalog.comparable(settings.task) if each.name in names]


def _with_baselines(segments: Segments, settings: EngineSettings) -> tuple[Ints, Ints]:
    words, none = segments.words, -2
    places = dict(zip(words, range(len(words)), strict=True))
    of_word = np.full(len(words) + 1, none)
    for dimension in settings.compared:
        for place in range(*WordRange.of(dimension, words)):
            if word := settings.baseline_of(words[place]):
                of_word[place] = places.get(word, len(words))
    [own] = (of_word[segments.word] != none).nonzero()
    wanted = np.stack([segments.span[own], of_word[segments.word[own]]])
    found = find(np.stack([segments.span, segments.word])[:, segments.wholes :], wanted)
    return own, np.where(found < 0, -1, found + segments.wholes)


def _of_metric(
    measures: Measures,
    metric: Metric,
    own: Ints,
    baseline: Ints,
    both: Paired | None,
    is_paired: Bools,
    repeats: Floats,
) -> tuple[Estimates, Estimates, Floats]:
    """The differences, the ratios, and the values that they are between."""
    keys, place = _keys(measures.values[metric.name], own, baseline)
    candidate, base = (
        _widened(measures.at(metric, np.vstack([groups[place], keys[1:]])), repeats[place])
        for groups in (own, baseline)
    )
    found, sides = (
        [_difference(candidate, base), _relative(candidate, base)],
        np.stack([candidate.value, base.value]),
    )
    is_paired = is_paired[place] & (both is not None)
    if both and is_paired.any():
        paired = (each.take(keys[0]) for each in (both.difference(), both.relative()))
        found = list(map(partial(_either, is_paired), paired, found))
        sides = np.where(is_paired, np.stack(both[:2])[:, keys[0]], sides)

    def told(each: Estimates, lacking: Bools) -> Estimates:
        each = each._replace(reason=np.where(is_paired, PAIRED, UNPAIRED).astype(object), keys=keys)
        return (
            each.unless(~np.isfinite(each.value), stats.TOO_LARGE)
            .unless(lacking, "the baseline's value is not above zero")
            .unless(np.isnan(sides[0] + sides[1]), "it is undefined on the ids that both answered")
            .unless(
                np.isnan(base.value), lambda row: f"it is undefined for the baseline: {base.reasons[row]}"
            )
            .unless(baseline[place] < 0, "the baseline has no predictions")
            .unless(np.isnan(candidate.value), candidate.reasons)
        )

    return told(found[0], np.zeros(len(place), bool)), told(found[1], sides[1] <= 0), sides


def _widened(of: Estimates, repeats: Floats) -> Estimates:
    if not (interval := of.interval) or (repeats == 1).all():
        return of
    return of._replace(
        interval=lambda z, by, *given: interval(z * by, *given), given=(np.sqrt(repeats), *of.given)
    )


def _keys(values: Estimates, own: Ints, baseline: Ints) -> tuple[Ints, Ints]:
    """Each group, with each class that either side has; and the groups' places in `own`."""
    if values.keys is None:
        return own[None], np.arange(len(own))
    groups, either = values.keys[0], np.append(own, baseline)
    side, cell = spread(groups.searchsorted(either), groups.searchsorted(either, "right"))
    place, class_ = distinct(np.stack([np.tile(np.arange(len(own)), 2)[side], values.keys[1, cell]]))[0]
    return np.stack([own[place], class_]), place


def _of_two(
    value: Floats, one: Estimates, other: Estimates, combine: Callable[..., Bounds], *more: Floats | Bools
) -> Estimates:
    """An interval that `combine` makes of `more` and of these two's bounds."""
    edges = np.cumsum([len(more), len(one.given)])

    def interval(z: Floats, *given: Floats) -> Bounds:
        own, first, second = given[: edges[0]], given[edges[0] : edges[1]], given[edges[1] :]
        lacking = (np.full(len(own[0]), np.nan),) * 2
        ends = (
            each.interval(z, *rest) if each.interval else lacking
            for each, rest in ((one, first), (other, second))
        )
        return combine(*own, *ends)

    return Estimates(value, interval, (*more, *one.given, *other.given))


def _either(is_paired: Bools, paired: Estimates, unpaired: Estimates) -> Estimates:
    def chosen(is_paired: Bools, paired: Bounds, unpaired: Bounds) -> Bounds:
        lower, upper = np.where(is_paired, paired, unpaired)
        return lower, upper

    if is_paired.all():
        return paired
    return _of_two(np.where(is_paired, paired.value, unpaired.value), paired, unpaired, chosen, is_paired)


def _reaches(value: Floats, bounds: Bounds) -> Bounds:
    return np.maximum(value - bounds[0], 0), np.maximum(bounds[1] - value, 0)


def _difference(candidate: Estimates, baseline: Estimates) -> Estimates:
    """Zou and Donner's MOVER."""

    def bounds(a: Floats, b: Floats, of_a: Bounds, of_b: Bounds) -> Bounds:
        (a_down, a_up), (b_down, b_up) = _reaches(a, of_a), _reaches(b, of_b)
        return a - b - np.hypot(a_down, b_up), a - b + np.hypot(a_up, b_down)

    a, b = candidate.value, baseline.value
    return _of_two(a - b, candidate, baseline, bounds, a, b)


def _relative(candidate: Estimates, baseline: Estimates) -> Estimates:
    """The ratios r for which the interval of a - r * b holds zero. There is none if that of b does."""

    def bounds(a: Floats, b: Floats, of_a: Bounds, of_b: Bounds) -> Bounds:
        (a_down, a_up), (b_down, b_up) = (np.array(_reaches(*each)) / b for each in ((a, of_a), (b, of_b)))
        r = a / b
        low, high = (np.sqrt((r * y) ** 2 + x * x * (1 - y * y)) for x, y in ((a_down, b_up), (a_up, b_down)))
        lower = np.where(r > 0, (r * r - a_down**2) / (r + low), np.minimum(r, (r - low) / (1 - b_up**2)))
        return np.where(a_down > 0, lower, r), np.where(b_down < 1, (r + high) / (1 - b_down**2), np.nan)

    a, b = candidate.value, baseline.value
    return _of_two(a / b, candidate, baseline, bounds, a, b)
