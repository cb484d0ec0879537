"""The readings of input features. Each is a class of the whole population."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.analysis.segments import Segments
from monitor.engine.features import BINS, SUM, slice_of
from monitor.engine.segments import MISSING
from monitor.tally import Bools, Floats, Groups, Ints, Runs, Tally
from monitor.tasks import stats
from monitor.tasks.metric import Values


class Cells(NamedTuple):
    """The rows in each slice, by span and then by feature, in the order of the features' names."""

    runs: Runs  # one for each span and feature
    word: Ints
    rows: Floats
    missing: Bools
    low: Floats  # NaN for a category


def cells(tally: Tally, segments: Segments, names: Sequence[str]) -> Cells:
    series = tally.series.get(BINS)
    keys, rows = (series.keys, series.amounts()) if series else (np.zeros((3, 0), np.int64), np.zeros(0))
    used, place = np.unique(keys[-2], return_inverse=True)
    slices, numbers = (
        [slice_of(tally.words[word]) for word in used.tolist()],
        {n: i for i, n in enumerate(names)},
    )
    feature = np.array([numbers.get(each.feature, -1) for each in slices], np.int64)[place]
    span = 0 if segments.spans is None else segments.spans.searchsorted(keys[0])
    run = span * len(names) + feature
    [own] = (feature >= 0).nonzero()  # a saved reference may have other features too
    own = own[run[own].argsort(kind="stable")]
    missing = np.array([each.category == MISSING for each in slices], bool)[place[own]]
    low = np.array([each.low for each in slices])[place[own]]
    return Cells(Runs(run[own], segments.wholes * len(names)), keys[-2, own], rows[own], missing, low)


def of_span(tally: Groups, segments: Segments, names: Sequence[str]) -> Values:
    own = cells(tally.whole, segments, names)
    spans, codes = np.arange(segments.wholes), [tally.code(name) for name in names]
    keys = np.stack([spans.repeat(len(names)), np.tile(codes, len(spans))])
    rows, missing, numbers = (own.runs.sum(own.rows * each) for each in (1, own.missing, ~np.isnan(own.low)))
    sums = segments.of_whole(tally.whole)
    mean, square = (sums.table(name).at(keys)[0] / numbers for name in (SUM, f"{SUM}^2"))
    present = rows - missing
    return {
        "feature_missing_ratio": stats.proportion(missing, present, missing, present, "no values").by(keys),
        "feature_mean": stats.around(mean, square - mean * mean, numbers)
        .unless(numbers == 0, "it has no numbers")
        .by(keys),
    }


def unseen(now: Cells, before: Cells, is_known: Bools) -> Bools:
    """A category that the reference lacks, or a number beyond its outermost bins. Missing is neither."""
    feature = now.runs.group % before.runs.size
    lowest, highest = (before.runs.reduce(how, before.low, np.nan)[feature] for how in (np.fmin, np.fmax))
    within = (lowest <= now.low) & (now.low <= highest)
    return ~(is_known | within | now.missing)
