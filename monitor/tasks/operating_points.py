"""The most recall that a threshold can give, within a limit on precision, false positives or flagged rows."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from monitor.base.settings import Settings, listed
from monitor.tally import Floats, Ints, floats
from monitor.tally.arrays import picked
from monitor.tasks import curves
from monitor.tasks.curves import Curves
from monitor.tasks.metric import Metric, Values
from monitor.tasks.stats import Z95, Estimates

_Shares = Annotated[
    tuple[Annotated[float, Field(ge=1e-6, le=1)], ...],
    BeforeValidator(listed),
    AfterValidator(lambda shares: tuple({_spelt(each): each for each in shares}.values())),
]
_LIMITS = {
    "precision": "precision is at least {}%",
    "fpr": "at most {}% of the negatives are flagged",
    "top": "at most {}% of the rows are flagged",
}


class OperatingPoints(Settings):
    precision: _Shares = ()
    fpr: _Shares = ()
    top: _Shares = ()

    def each(self) -> Iterator[tuple[str, str, float]]:
        """The ending of its metrics' names, its kind and its share."""
        for kind in _LIMITS:
            for share in getattr(self, kind):
                yield f"at_{kind}_{_spelt(share).replace('.', '_')}", kind, share

    @property
    def metrics(self) -> Iterator[Metric]:
        for name, kind, share in self.each():
            limit = _LIMITS[kind].format(_spelt(share))
            yield Metric(f"recall_{name}", f"The most recall at which {limit}.", better="higher")
            yield Metric(f"threshold_{name}", f"The threshold of recall_{name}.", "number", interval=False)

    def measure(self, of: Curves) -> Values:
        found = {}
        for name, kind, share in self.each():
            found[f"recall_{name}"], found[f"threshold_{name}"] = _point(of, kind, share)
        return found


def _spelt(share: float) -> str:
    """
    >>> _spelt(0.9), _spelt(0.001), _spelt(0.07)
    ('90', '0.1', '7')
    """
    return f"{100 * share:.6f}".rstrip("0").rstrip(".")


def _point(of: Curves, kind: str, share: float) -> tuple[Estimates, Estimates]:
    """Each limit says that a sum over the rows is at most zero, to which each outcome adds its own amount."""
    amounts = {  # of a true positive, a false positive, a false negative and a true negative
        "precision": (share - 1, share, 0, 0),
        "fpr": (0, 1 - share, 0, -share),
        "top": (1 - share, 1 - share, -share, -share),
    }
    runs, each = of.runs, np.array(amounts[kind], float)[:, None]

    def outcomes(hits: Floats, misses: Floats, positives: Floats, negatives: Floats) -> Floats:
        return np.stack([hits, misses, positives - hits, negatives - misses])

    def lowest(room: Floats) -> Ints:
        """The last cell whose sum is within this, or -1."""
        cells = np.where(excess <= runs.spread(room), np.arange(len(excess)), -1)
        return runs.reduce(np.maximum, cells, -1)

    def recall(cell: Ints) -> Floats:
        found: Floats = picked(of.hits, cell) / of.positives
        return found

    terms = each * outcomes(of.hits, of.misses, runs.spread(of.positives), runs.spread(of.negatives))
    excess = terms.sum(axis=0) - 1e-12 * np.abs(terms).sum(axis=0)  # 29% of 100 rows are not 28.999
    cell = lowest(np.zeros(runs.size))
    value = recall(cell)

    # The delta method. The slope is read between the thresholds that chance could have chosen instead.
    spreads = np.stack([of.positive_spread, of.negative_spread] * 2)
    squares = spreads * outcomes(picked(of.hits, cell), picked(of.misses, cell), of.positives, of.negatives)
    reach = Z95 * np.sqrt((squares * each**2).sum(axis=0) + spreads.max(axis=0) ** 2 * (each**2).max())
    slope = (recall(lowest(reach)) - recall(lowest(-reach))) / (2 * reach)
    own = np.stack([1 - value, 0 * value, -value, 0 * value]) / of.positives
    variance = (squares * (own - slope * each) ** 2).sum(axis=0)
    found = curves.cautious(value, variance, of.positives / of.positive_spread).estimates

    if kind != "top":  # the highest threshold with that recall
        last_hit = np.where(
            (of.positive > 0) & (np.arange(len(excess)) <= runs.spread(cell)), np.arange(len(excess)), -1
        )
        cell = runs.reduce(np.maximum, last_hit, -1)
    threshold = Estimates(floats.from_bins(picked(of.bins, cell), of.bits))
    return found, threshold.unless(
        cell < 0,
        "no threshold within the limit finds a positive"
        if kind != "top"
        else "more rows than that share the highest score",
    )
