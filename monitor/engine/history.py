"""Every change that the join would make if events came in the order of their stamps, worked out at once."""

import numpy as np
import polars as pl

from monitor.engine import shadows
from monitor.engine.events import Events
from monitor.engine.join import Changes, signed, together
from monitor.engine.pairs import Pairs, added_up, pair
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER
from monitor.tally.arrays import spread


def history(events: Events, settings: EngineSettings) -> Changes:
    """The changes, each with the stamp of the event that makes it `known`."""
    predictions, labels = together(events, None, settings)
    pairs = pair(predictions, labels, settings)
    predictions, labels = predictions[pairs.predictions], labels[pairs.labels]
    if settings.paired_with:
        predictions = predictions.with_columns(shadows.offered(predictions, pairs.partner, settings))
    at_once = pl.col("ts").alias("known")
    changes = Changes(
        seen=signed(events.predictions.with_columns(at_once), 1),
        made=signed(predictions.filter(~pairs.repeat).with_columns(at_once), 1),
        labelled=_labelled(predictions, labels, pairs, settings),
        received=signed(labels.select("ts", at_once), 1),
        matched=signed(_matched(predictions, labels, pairs), 1),
        differing=pairs.differing,
    )
    # A partner is the earliest within reach, so no later event takes its place.
    known = pl.max_horizontal("known", shadows.STAMP)
    both = (changes.made, changes.labelled) if settings.paired_with else ()
    return changes._replace(paired=tuple(rows.drop_nulls(shadows.STAMP).with_columns(known) for rows in both))


def _labelled(
    predictions: pl.DataFrame, labels: pl.DataFrame, pairs: Pairs, settings: EngineSettings
) -> pl.DataFrame:
    """A prediction takes each label up to its best one in turn, and gives up the one before."""
    ts, label_ts = predictions["ts"].to_numpy(), labels["ts"].to_numpy()
    counts = ~pairs.repeat & (pairs.low < pairs.high)
    owner, place = spread(pairs.low, np.where(counts, pairs.best + 1, pairs.low))
    known = np.maximum(ts[owner], label_ts[place])
    shown = np.ones(len(owner), bool)
    shown[:-1] = (np.diff(owner) != 0) | (np.diff(known) != 0)
    owner, place, known = owner[shown], place[shown], known[shown]

    choices, taken = labels["label"], place.copy()
    if settings.task.labels_add_up:
        several = np.flatnonzero(place > pairs.low[owner])
        groups = [range(pairs.low[owner[row]], place[row] + 1) for row in several]
        taken[several] = len(choices) + np.arange(len(several))
        choices = pl.concat([choices, added_up(choices, groups, settings)])
    rows = predictions[owner].with_columns(
        label=choices.gather(taken), label_ts=pl.Series(label_ts[place]), known=pl.Series(known)
    )
    replaced = np.flatnonzero(np.diff(owner) == 0)
    given_up = rows[replaced].with_columns(known=pl.Series(known[replaced + 1]))
    return pl.concat([signed(rows, 1), signed(given_up, -1)])


def _matched(predictions: pl.DataFrame, labels: pl.DataFrame, pairs: Pairs) -> pl.DataFrame:
    """A label is matched once it and the earliest prediction that reaches it have both come."""
    ts, label_ts = predictions["ts"].to_numpy(), labels["ts"].to_numpy()
    # Later predictions reach later labels, so the first range that ends after a label is the earliest's.
    order = np.lexsort((ts, pairs.low, pairs.high))
    order = order[pairs.low[order] < pairs.high[order]]
    place = np.arange(len(labels))
    first = pairs.high[order].searchsorted(place, "right")
    reached = np.append(pairs.low[order], FOREVER)[first] <= place
    known = np.maximum(label_ts[reached], ts[order[first[reached]]])
    return pl.DataFrame({"ts": label_ts[reached], "known": known})
