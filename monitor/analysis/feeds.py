"""The health of the two feeds, which tells a broken pipe from a broken model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog, checks
from monitor.analysis.checks import Verdicts
from monitor.analysis.measure import Measures
from monitor.analysis.readings import ALL, Failure
from monitor.analysis.segments import ONLY_WHOLE
from monitor.analysis.settings import Check
from monitor.base.settings import SECOND, spell
from monitor.engine import feeds
from monitor.engine.feeds import Feed
from monitor.engine.settings import EngineSettings
from monitor.tally import EMPTY, Groups, Tally
from monitor.tasks import stats
from monitor.tasks.metric import Values
from monitor.tasks.stats import Estimates, undefined

_METRICS = {metric.name: metric for metric in catalog.FEEDS}


class Quiet(NamedTuple):
    value: float
    reason: str | None
    failures: tuple[Failure, ...] = ()


@np.errstate(all="ignore")
def of_labels(tallies: Sequence[Tally]) -> Values:
    """For each of some spans of the timeline `feed`."""
    received, matched = (
        np.array([float(each.count(name)) for each in tallies]) for name in ("received", "matched")
    )
    unmatched = received - matched
    return {
        "labels_received": Estimates(received),
        "unmatched_ratio": stats.proportion(unmatched, matched, unmatched, matched, "no labels received"),
    }


def measures(tally: Tally, both: Mapping[str, Feed], clock: int) -> Measures:
    values = of_labels([tally])
    for name, feed in both.items():
        values[f"{name}_age_seconds"] = (
            undefined(1, f"no {name} has come yet")
            if feed.newest is None
            else Estimates(np.array([max(clock - feed.newest, 0) / SECOND]))
        )
    return Measures(_METRICS, ONLY_WHOLE, Groups(EMPTY, 1), values, (), expected=np.array([np.nan]))


def verdict(check: Check, found: Quiet) -> Verdicts:
    verdicts = Estimates(np.array([found.value]), reason=np.array([found.reason], object))
    return Verdicts(checks.rows(check, verdicts, ONLY_WHOLE, ONLY_WHOLE.order), found.failures)


def allowed_silence(feed: Feed, settings: EngineSettings) -> int:
    patience = feeds.patience(settings)
    young = feed.age < 2 * patience
    return settings.grace + 2 * max(feed.longest_pause, patience if young else feeds.slots(settings)[0])


def quiet(both: Mapping[str, Feed], settings: EngineSettings, clock: int) -> Quiet:
    """Failing when a feed has been silent for twice the longest pause that it has shown, and `grace` more."""
    earliest = min((feed.earliest for feed in both.values() if feed.earliest is not None), default=None)
    if earliest is None:
        return Quiet(np.nan, "no event has come yet")
    patience, reasons = feeds.patience(settings), {}
    for name, feed in both.items():
        if feed.newest is None or feed.earliest is None:
            is_awaited = settings.task.needs_labels and not settings.is_off("label")
            if is_awaited and clock - earliest > settings.wait + settings.grace + 2 * patience:
                reasons[name] = f"no {name} has ever come"
            continue
        if clock - feed.newest > (allowed := allowed_silence(feed, settings)):
            reasons[name] = (
                f"no {name} for {spell(clock - feed.newest)}, where its rhythm allows {spell(allowed)}"
            )
    failures = (
        Failure(ALL, ALL, f"{name}_age_seconds", None, "recent", both[name].newest) for name in reasons
    )
    return Quiet(float(bool(reasons)), "; ".join(reasons.values()) or None, tuple(failures))
