"""From a place in a partition where records are missing, to the events that they may have been."""

from collections.abc import Sequence
from statistics import median_low

import numpy as np

from monitor.daemon.bookmarks import Bookmark
from monitor.engine.feeds import STRAY
from monitor.engine.losses import Loss, Role
from monitor.engine.windows import FOREVER
from monitor.sources.settings import EventSettings
from monitor.tally import Ints

CUT = -FOREVER  # where a gap starts that was there before the model


def first_stamp(stamps: Sequence[int]) -> int:
    return next(each for each in stamps if max(stamps[:10]) - each < STRAY)


def losses(
    topic: str, mark: Bookmark, after: Sequence[int], settings: EventSettings, counted_until: int
) -> list[Loss]:
    """What a bookmark's gap may have held, given the stamps that come `after` it, in the partition's order.

    Where they are out of order, as a loader's may be, the lost ones were as likely to be.
    """
    assert mark.lost_since is not None
    stamps = _usual(np.array(after), settings.grace)
    first, disorder = int(stamps[0]), min(settings.grace, int((np.maximum.accumulate(stamps) - stamps).max()))
    until = min(first + disorder, int(stamps.max()))
    roles = settings.roles(topic)
    kinds: dict[Role, object] = {"prediction": roles.predictions, "label": roles.labels}
    if mark.lost_since != CUT:
        span = min(mark.lost_since, first) - disorder, max(mark.lost_since, until) + 1
        return [Loss("gap", role, *span, mark.lost) for role in kinds if kinds[role]]
    # Had nothing been deleted since, the first record might have come this much later all the same.
    until -= 2 * _spacing(stamps[:101], 0.9)
    return [
        Loss("cut", role, counted_until, until, mark.lost)
        for role in kinds
        if kinds[role] and counted_until < until
    ]


def _usual(stamps: Ints, grace: int) -> Ints:
    """Without the stamps that are far older than those around them, as a record that was sent again has."""
    oldest = max(
        median_low(some.tolist()) - grace - 2 * len(some) * _spacing(some, 0.5)
        for some in (stamps[:11], stamps[:101])
    )
    return stamps[stamps >= int(oldest)]


def _spacing(stamps: Ints, quantile: float) -> int:
    return (
        int(np.quantile(np.diff(np.sort(stamps)).astype(float), quantile, method="lower"))
        if len(stamps) > 1
        else 0
    )
