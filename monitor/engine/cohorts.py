"""What only the nowcast needs tallied: predictions by stratum and cohort, and how long labels take.

A *stratum* is a predicted class and a coarse bin of the score. A *cohort* is the predictions of one hour, or
of one pane where the longest window has finer ones.
"""

import numpy as np
import polars as pl

from monitor.base.settings import DAY, HOUR, SECOND
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import pane
from monitor.tally import Floats, Ints, Terms, Words, at, count, floats, histogram, weights
from monitor.tasks.classifier import Classifier

SERIES = frozenset({"strata", "class_scores", "cohorts", "outcomes", "delays", "rhythm"})
DELAY_BITS = 5
HOURS = [f"{hour:02}" for hour in range(24)]

_SCORE_BITS = 4
_CODE_BITS = 18  # room for any float's bin. Code 0 is for no score, and a cohort's number goes above these.
_ZERO = 1 << _CODE_BITS - 1


def width(settings: EngineSettings) -> int:
    return pane(min(DAY, settings.longest.size))


def codes(scores: Floats) -> Ints:
    """Codes rise with the score."""
    return np.where(np.isnan(scores), 0, floats.to_bins(scores, _SCORE_BITS) + _ZERO)


def joined(numbers: Ints, codes: Ints | int) -> Ints:
    return numbers << _CODE_BITS | codes


def numbers_and_codes(bins: Ints) -> tuple[Ints, Ints]:
    return bins >> _CODE_BITS, bins & (1 << _CODE_BITS) - 1


def of_predictions(rows: pl.DataFrame, task: Classifier) -> dict[str, Terms]:
    predicted, scores = task.strata(rows)
    return {"strata": count(predicted, weight=weights(rows), bins=codes(scores)), **task.tally_unranked(rows)}


def by_cohort(strata: Terms, rows: pl.DataFrame, settings: EngineSettings) -> dict[str, Terms]:
    assert strata.bins is not None
    return {"cohorts": strata._replace(bins=joined(rows["ts"].to_numpy() // width(settings), strata.bins))}


def of_labelled(rows: pl.DataFrame, task: Classifier) -> dict[str, Terms]:
    predicted, scores = task.strata(rows)
    return {"outcomes": count(task.actual(rows), predicted, weight=weights(rows), bins=codes(scores))}


def delays(rows: pl.DataFrame, task: Classifier, settings: EngineSettings) -> dict[str, Terms]:
    """Each class's delays, and its daily rhythm: the whole hours to a label, by the prediction's hour."""
    timed = np.flatnonzero(rows["label_ts"].is_not_null().to_numpy())
    if not len(timed):
        return {}
    actual = task.actual(rows).take(timed)
    made, came = (rows[name].gather(timed).to_numpy() for name in ("ts", "label_ts"))
    came = np.maximum(made, came)
    terms = {"delays": histogram((came - made) / SECOND, DELAY_BITS, actual)}
    if width(settings) == HOUR:
        hours = (came // HOUR - made // HOUR).astype(float)
        terms["rhythm"] = histogram(hours, DELAY_BITS, actual, Words(HOURS, made // HOUR % 24))
    return at(timed, terms)
