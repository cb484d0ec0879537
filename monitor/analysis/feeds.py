"""The health of the two feeds, which tells a broken pipe from a broken model."""

from collections.abc import Mapping

import numpy as np

from monitor.analysis import catalog, checks
from monitor.analysis.measure import Measures
from monitor.analysis.readings import Rows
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


@np.errstate(all="ignore")
def measures(tally: Tally, both: Mapping[str, Feed], clock: int) -> Measures:
    received, matched = (np.array([float(tally.count(name))]) for name in ("received", "matched"))
    unmatched = received - matched
    values: Values = {
        "labels_received": Estimates(received),
        "unmatched_ratio": stats.proportion(unmatched, matched, unmatched, matched, "no labels received"),
    }
    for name, feed in both.items():
        values[f"{name}_age_seconds"] = (
            undefined(1, f"no {name} has come yet")
            if feed.newest is None
            else Estimates(np.array([max(clock - feed.newest, 0) / SECOND]))
        )
    return Measures(_METRICS, ONLY_WHOLE, Groups(EMPTY, 1), values, (), expected=np.array([np.nan]))


def verdict(check: Check, found: tuple[float, str | None]) -> Rows:
    verdicts = Estimates(np.array(found[:1]), reason=np.array(found[1:], object))
    return checks.rows(check, verdicts, ONLY_WHOLE, ONLY_WHOLE.order)


def allowed_silence(feed: Feed, settings: EngineSettings) -> int:
    patience = feeds.patience(settings)
    young = feed.age < 2 * patience
    return settings.grace + 2 * max(feed.longest_pause, patience if young else feeds.slots(settings)[0])


def quiet(both: Mapping[str, Feed], settings: EngineSettings, clock: int) -> tuple[float, str | None]:
    """Failing when a feed has been silent for twice the longest pause that it has shown, and `grace` more."""
    earliest = min((feed.earliest for feed in both.values() if feed.earliest is not None), default=None)
    if earliest is None:
        return np.nan, "no event has come yet"
    patience, reasons = feeds.patience(settings), []
    for name, feed in both.items():
        if feed.newest is None or feed.earliest is None:
            if (
                clock - earliest > settings.wait + settings.grace + 2 * patience
                and settings.task.needs_labels
            ):
                reasons.append(f"no {name} has ever come")
            continue
        if clock - feed.newest > (allowed := allowed_silence(feed, settings)):
            reasons.append(
                f"no {name} for {spell(clock - feed.newest)}, where its rhythm allows {spell(allowed)}"
            )
    return float(bool(reasons)), "; ".join(reasons) or None
