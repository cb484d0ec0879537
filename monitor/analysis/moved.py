"""Which input features differ between two sets of predictions, and how their values are spread in each."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.analysis import candidates, catalog, drift
from monitor.analysis.candidates import Rows
from monitor.analysis.measure import measure
from monitor.analysis.settings import DRIFT_BOUND, DRIFT_CONFIDENCE
from monitor.engine.features import BINS, slice_of
from monitor.engine.settings import EngineSettings
from monitor.tally import Tally

_BARS = 8  # about this many for a feature's numbers, and as many for its categories


class Share(NamedTuple):
    name: str  # a category, or a range
    before: float
    now: float


class Moved(NamedTuple):
    feature: str
    psi: float
    shares: Sequence[Share]


@np.errstate(all="ignore")
def moved(before: Tally, now: Tally, settings: EngineSettings, also: Collection[str] = ()) -> list[Moved]:
    """Those that pass the bound of the check `feature_drift`, furthest first. The `also` lead in any case."""
    if not (settings.features and BINS in before and BINS in now):
        return []
    sides = [Tally(each.words, {BINS: each.series[BINS]}) for each in (now, before)]
    both, _ = drift.compared(*(measure(each, settings, catalog.FEATURES[:1]) for each in sides))
    names, psi, sizes = settings.feature_names, drift.psi(both), list(map(both.runs.sum, both[1:]))
    chance = drift.chance_psi(both.runs.lengths, sizes[0], sizes[1], (1 - DRIFT_CONFIDENCE) / len(names))
    is_named = np.array([each in also for each in names])
    is_shown = (is_named | (psi > DRIFT_BOUND + chance)) & (sizes[0] * sizes[1] > 0)
    by_feature: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
    for word, rows in candidates.rows_by_word(before, now, [BINS]).items() if is_shown.any() else ():
        by_feature[slice_of(word).feature][word] = rows
    order = (each for each in np.lexsort((-psi, ~is_named)).tolist() if is_shown[each])
    return [Moved(names[each], float(psi[each]), _shares(by_feature[names[each]])) for each in order]


def _shares(rows: Rows) -> list[Share]:
    """Ranges in their order, then the categories that moved most."""
    totals = np.sum(list(rows.values()), axis=0)

    def share(name: str, words: Sequence[str]) -> Share:
        return Share(name, *(np.sum([rows[word] for word in words], axis=0) / totals).tolist())

    categories = {word: name for word in rows if (name := slice_of(word).category) is not None}
    found = []
    if bins := sorted(rows.keys() - categories.keys(), key=lambda word: slice_of(word).low):
        steps = candidates.steps(bins, rows, _BARS)
        edges = [None, *(slice_of(each[0]).low for each in steps[1:]), None]
        names = [candidates.named(*each)[0] for each in pairwise(edges)] if len(steps) > 1 else ["a number"]
        found = list(map(share, names, steps))
    order = sorted(categories, key=lambda word: -abs(float(np.subtract(*(rows[word] / totals)))))
    named, others = (order, []) if len(order) <= _BARS else (order[: _BARS - 1], order[_BARS - 1 :])
    found += [share(categories[word], [word]) for word in named]
    return [*found, share(f"{len(others):,} more", others)] if others else found
