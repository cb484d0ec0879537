"""Why a metric differs between two sets of rows.

Each slice is taken out of both sides, and `explained` is the part of the change that goes with it. That
serves any metric, and anybody can check it by filtering those rows out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from monitor.analysis import candidates
from monitor.analysis.candidates import Candidate, Read, Rows
from monitor.analysis.settings import MIN_LABELLED
from monitor.engine.segments import MISSING, VERSION
from monitor.tally import Tally
from monitor.tasks import stats
from monitor.tasks.metric import Metric
from monitor.tasks.stats import Z95, Estimates

Kind = Literal["worse", "mix", "new", "everywhere"]

MOST_CAUSES = 10

_FALSE_CAUSES = 0.02  # the chance that one search blames a slice for a change that is everywhere
_PROMISING = 5  # features, whose every range is tried
_SOME, _MOST = 0.25, 0.75  # of a change
_SWEEPING = 0.5  # a rise in share that leaves too few other rows to go by
_BROKEN = 0.02  # a rise in the share of missing or new values
_DRIVING = 0.9  # of the furthest shift
_ALIKE = 0.2  # how far two slices' shares may differ, as a part of them


class Level(NamedTuple):
    """A value with its standard error, before and now."""

    before: float
    now: float
    errors: tuple[float, float]

    @property
    def change(self) -> float:
        return self.now - self.before

    @property
    def error(self) -> float:
        return float(np.hypot(*self.errors))


@dataclass(frozen=True)
class Sides:
    """Two tallies that are keyed by segment, or by the slices of features."""

    before: Tally
    now: Tally
    rows: Rows
    read: Read
    candidates: Sequence[Candidate]
    whole: Level  # from tallies that are not coarse

    @cached_property
    def offsets(self) -> list[float]:
        """What coarse scores move the whole population's value by. Every slice is corrected for it."""
        everything = [self.candidates[0].among]
        coarse = [
            candidates.measured(side, everything, self.read).value[0] for side in (self.before, self.now)
        ]
        return [self.whole.before - float(coarse[0]), self.whole.now - float(coarse[1])]

    def levels(self, populations: Sequence[frozenset[str]]) -> list[Level]:
        before, now = (candidates.measured(side, populations, self.read) for side in (self.before, self.now))
        earlier, later = self.offsets
        return [Level(each.before + earlier, each.now + later, each.errors) for each in levels(before, now)]

    def count(self, words: Iterable[str]) -> tuple[float, float]:
        before, now = map(sum, zip((0.0, 0.0), *map(self.rows.__getitem__, words), strict=True))
        return before, now


@dataclass(frozen=True)
class Cause:
    candidate: Candidate
    sides: Sides
    rest: Level  # without the slice
    shares: tuple[float, float]  # before and now
    rows: tuple[float, float]  # of the whole population
    twins: tuple[Candidate, ...] = ()  # others that are nearly the same rows

    @cached_property
    def within(self) -> Level:
        return self.sides.levels([self.candidate.words])[0]

    @property
    def share(self) -> float:
        return self.shares[1]

    @property
    def growth(self) -> float:
        return self.shares[1] - self.shares[0]

    @property
    def leaves_enough(self) -> bool:
        left = min(rows * (1 - share) for rows, share in zip(self.rows, self.shares, strict=True))
        return left >= MIN_LABELLED and not np.isnan(self.rest.change + self.rest.error)

    @property
    def explained(self) -> float:
        """A slice that has taken over all the rows holds all of the change."""
        return 1 - self.rest.change / self.sides.whole.change if self.leaves_enough else 1.0

    @property
    def score(self) -> float:
        return min(self.explained, 1) - self.share

    @property
    def clarity(self) -> float:
        """How many standard errors what goes with the slice is from nothing.

        On each side, the whole's variance is the slice's own part and (1 - share)² of the rest's.
        """
        if not self.leaves_enough:
            return 0.0
        variance = sum(
            max(whole**2 + (2 * share - 1) * rest**2, whole**2 * share / (1 - share))
            for whole, rest, share in zip(self.sides.whole.errors, self.rest.errors, self.shares, strict=True)
        )
        return float(self.explained * abs(self.sides.whole.change) / max(np.sqrt(variance), 1e-300))

    @cached_property
    def moved(self) -> bool:
        """Whether chance does not explain the change in its share."""
        pooled = (self.shares[0] * self.rows[0] + self.shares[1] * self.rows[1]) / sum(self.rows)
        error = np.sqrt(pooled * (1 - pooled) * (1 / self.rows[0] + 1 / self.rows[1]))
        return bool(abs(self.growth) > 4 * error)

    @property
    def is_new(self) -> bool:
        """Whether most of its rows have values that the reference lacks."""
        unseen = self.sides.count(word for word in self.candidate.words if not self.sides.rows[word][0])[1]
        return unseen > _MOST * self.share * self.rows[1]

    @cached_property
    def is_broken(self) -> bool:
        """Whether many rows have suddenly no value, or one that was never seen."""
        return self.growth > _BROKEN and self.moved and (self.candidate.segment == MISSING or self.is_new)

    @property
    def is_all(self) -> bool:
        """Whether chance explains what is left."""
        return not self.leaves_enough or abs(self.rest.change) <= Z95 * self.rest.error

    @property
    def has_slid(self) -> bool:
        """Numbers that have moved nearly all together leave no others: those are the same numbers' tail."""
        return self.candidate.is_range and self.growth > _MOST

    @property
    def kind(self) -> Kind:
        """Kitagawa's split: the slice's own change counts for its mean share, and the rest is mix."""
        if self.is_new or (self.has_slid and self.shares[0] < _BROKEN):
            return "new"
        if not self.moved:
            return "worse"
        own = np.mean(self.shares) * (self.within.change - np.nan_to_num(self.rest.change))
        return "worse" if own / self.sides.whole.change > self.explained / 2 else "mix"


def levels(before: Estimates, now: Estimates) -> list[Level]:
    errors = [(upper / 2 - lower / 2) / Z95 for lower, upper in (each.bounds() for each in (before, now))]
    return list(
        map(
            Level,
            before.value.tolist(),
            now.value.tolist(),
            zip(*(each.tolist() for each in errors), strict=True),
        )
    )


@np.errstate(all="ignore")
def find(searched: Sequence[Sides], metric: Metric, outputs_moved: bool) -> list[Cause]:
    """The causes of a change that chance does not explain, in the order of their rank."""
    tried = [cause for sides in searched for cause in _tried(sides)]
    # Few slices are ever broken, so they get a half of the chance of an error to themselves.
    counts = sum(len(each.candidates) for each in searched), sum(each.is_broken for each in tried)
    z = stats.deviate(_FALSE_CAUSES / 2 / np.maximum(counts, 1))
    with_new = {each.candidate.dimension for each in tried if each.is_broken}
    clear = _apart(
        each
        for each in tried
        if each.clarity > z[int(each.is_broken)]
        and _stands_out(each, metric)
        and (each.growth > 0 or each.candidate.dimension not in with_new)  # else it was only displaced
    )
    versions = [each for each in tried if each.candidate.dimension == VERSION]
    found = sorted(_drivers(list(filter(_is_local, clear)), tried), key=lambda each: -each.score)
    # Where one slice holds the change, or has moved the outputs, others only show where that is felt.
    if leading := [
        each
        for each in found
        if each.moved and (each.explained >= _MOST or (each.is_broken and outputs_moved))
    ]:
        found = _beside(leading[0], [each for each in found if each.moved or _alike(each, leading[0])])
    elif sweeping := _sweeping(tried if outputs_moved else versions):
        found = sweeping
    elif found:
        found = _beside(found[0], found)
    others = {each.candidate: each for each in (*found, *clear)}
    return [
        replace(each, twins=tuple(name for name, other in others.items() if _alike(each, other)))
        for each in found[:MOST_CAUSES]
    ]


def _drivers(found: list[Cause], tried: Sequence[Cause]) -> list[Cause]:
    """When one input shifts, those that go with it shift too, but less far. They are left out."""
    reach: dict[str, float] = defaultdict(float)
    for each in tried:
        reach[each.candidate.dimension] = max(reach[each.candidate.dimension], each.growth)
    furthest = max(
        (reach[each.candidate.dimension] for each in found if each.moved and each.explained >= 2 * _SOME),
        default=0,
    )
    return [
        each
        for each in found
        if each.is_broken or not each.moved or reach[each.candidate.dimension] >= _DRIVING * furthest
    ]


def _beside(first: Cause, found: list[Cause]) -> list[Cause]:
    """Once one slice holds most of the change, only those that do about as well."""
    if first.explained < _MOST:
        return found
    return [
        each for each in found if each.explained >= _MOST and each.score >= min(first.score / 2, first.score)
    ]


def _tried(sides: Sides) -> list[Cause]:
    def taken_out(own: Sequence[Candidate]) -> list[Cause]:
        totals = {among: sides.count(among) for among in {each.among for each in own}}
        rests = sides.levels([each.rest for each in own]) if own else []
        return [
            Cause(each, sides, rest, (inside[0] / rows[0], inside[1] / rows[1]), rows)
            for each, rest in zip(own, rests, strict=True)
            for inside, rows in [(sides.count(each.words), totals[each.among])]
        ]

    first = taken_out([each for each in sides.candidates if each.screens])
    clearest: dict[str, float] = defaultdict(float)
    for each in first:
        name = each.candidate.dimension
        clearest[name] = max(clearest[name], np.inf if each.growth > _SWEEPING else each.clarity)
    promising = sorted(clearest, key=lambda name: -clearest[name])[:_PROMISING]
    return first + taken_out(
        [each for each in sides.candidates if not each.screens and each.dimension in promising]
    )


def _stands_out(cause: Cause, metric: Metric) -> bool:
    """Where all errors have grown by one factor, the slices with large errors hold more, and are no cause."""
    whole, rest = cause.sides.whole, cause.rest
    if metric.better == "lower" and min(*whole[:2], *rest[:2]) > 0:
        left = np.log(rest.now / rest.before) / np.log(whole.now / whole.before)
        return bool(min(cause.explained, 1 - left) >= _SOME)
    return cause.explained >= _SOME


def _is_local(cause: Cause) -> bool:
    """A slice that has kept its share must hold more than that of the change.

    Averages over classes do not add up by slice, so if the rest has changed too, it must have changed more.
    """
    if cause.moved:
        return True
    return cause.score > 0 and (cause.is_all or cause.within.change / cause.sides.whole.change > 1 + _SOME)


def _apart(causes: Iterable[Cause]) -> list[Cause]:
    """In each dimension, the best slices that do not overlap. One that grew goes before what it displaced."""
    found, taken, explained = [], defaultdict[str, set[str]](set), Counter[str]()
    for each in sorted(causes, key=lambda each: max(each.shares) - min(each.explained, 1)):
        name = each.candidate.dimension
        words = {*each.candidate.words, each.candidate.segment}  # a field can be a dimension and a feature
        if explained[name] < _MOST and taken[name].isdisjoint(words):
            found.append(each)
            taken[name] |= words
            explained[name] += each.explained  # type: ignore[assignment]
    return found


def _sweeping(tried: Sequence[Cause]) -> list[Cause]:
    """Slices that have taken over most rows, and that the few others do not clear."""
    found: dict[str, Cause] = {}
    for each in sorted(tried, key=lambda each: (not each.is_broken, -each.growth)):
        is_suspect = each.explained >= _MOST or (each.is_all and (each.is_broken or each.explained >= _SOME))
        if each.growth > _SWEEPING and (is_suspect or each.has_slid):
            found.setdefault(each.candidate.dimension, each)
    return list(found.values())


def _alike(one: Cause, other: Cause) -> bool:
    """Tallies do not cross two dimensions. But slices of one size that both hold the change must overlap."""
    apart = np.abs(np.subtract(one.shares, other.shares)).max() / max(*one.shares, *other.shares)
    both = min(one.explained, other.explained) >= _MOST
    return one.candidate.dimension != other.candidate.dimension and both and bool(apart < _ALIKE)
