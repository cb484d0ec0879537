"""The health of the two feeds, which tells a broken pipe from a broken model."""

from collections.abc import Mapping

from monitor import stats
from monitor.analysis import catalog
from monitor.analysis.checks import PASSING, failing
from monitor.analysis.sheets import Sheet
from monitor.engine import feeds
from monitor.engine.feeds import Feed
from monitor.engine.segments import WHOLE
from monitor.engine.settings import EngineSettings
from monitor.metric import Values
from monitor.settings import SECOND, spell
from monitor.stats import Estimate, undefined
from monitor.tally import Tally

_METRICS = {metric.name: metric for metric in catalog.FEEDS}


def feed_sheet(tally: Tally, both: Mapping[str, Feed], clock: int) -> Sheet:
    received, matched = tally.amount("received"), tally.amount("matched")
    unmatched = received - matched
    values: Values = {
        "labels_received": Estimate(received),
        "unmatched_ratio": stats.proportion(unmatched, matched, unmatched, matched, "no labels received"),
    }
    for name, feed in both.items():
        values[f"{name}_age_seconds"] = (
            undefined(f"no {name} has come yet")
            if feed.newest is None
            else Estimate(max(clock - feed.newest, 0) / SECOND)
        )
    return Sheet(_METRICS, {}, {WHOLE: values})


def allowed_silence(feed: Feed, settings: EngineSettings) -> int:
    patience = feeds.patience(settings)
    young = feed.age < 2 * patience
    return settings.grace + 2 * max(feed.longest_pause, patience if young else feeds.slots(settings)[0])


def quiet(both: Mapping[str, Feed], settings: EngineSettings, clock: int) -> Estimate:
    """Failing when a feed has been silent for twice the longest pause that it has shown, and `grace` more."""
    earliest = min((feed.earliest for feed in both.values() if feed.earliest is not None), default=None)
    if earliest is None:
        return undefined("no event has come yet")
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
    return failing("; ".join(reasons)) if reasons else PASSING
