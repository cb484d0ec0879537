"""From a place in a partition where records are missing, to the events that they may have been."""

from collections.abc import Sequence

import numpy as np

from monitor.daemon.bookmarks import Bookmark
from monitor.engine.feeds import STRAY
from monitor.engine.losses import Loss, Role
from monitor.engine.windows import FOREVER
from monitor.sources.settings import EventSettings

CUT = -FOREVER  # where a gap starts that was there before the model

_SPACINGS = 4  # a partition's first record may come so many of its usual spacings after the last deleted one


def first_stamp(stamps: Sequence[int]) -> int:
    return next(each for each in stamps if max(stamps[:10]) - each < STRAY)


def losses(
    topic: str, mark: Bookmark, after: Sequence[int], settings: EventSettings, counted_until: int
) -> list[Loss]:
    """What a bookmark's gap may have held, given the stamps that come `after` it, in the partition's order.

    Where they are out of order, as a loader's may be, the lost ones were as likely to be.
    """
    assert mark.lost_since is not None
    first, stamps = first_stamp(after), np.array(after)
    stamps = stamps[stamps > first - STRAY]
    disorder = min(settings.grace, int((np.maximum.accumulate(stamps) - stamps).max()))
    roles = settings.roles(topic)
    kinds: dict[Role, object] = {"prediction": roles.predictions, "label": roles.labels}
    if mark.lost_since != CUT:
        start, end = sorted((mark.lost_since, first))
        return [
            Loss("gap", role, start - disorder, end + disorder + 1, mark.lost)
            for role in kinds
            if kinds[role]
        ]
    spacing = int(np.median(np.diff(np.sort(stamps[:101])))) if len(stamps) > 1 else 0
    end = first + disorder - _SPACINGS * spacing
    return [
        Loss("cut", role, counted_until, end, mark.lost)
        for role in kinds
        if kinds[role] and counted_until < end
    ]
