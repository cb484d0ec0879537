"""The join: new events and the held ones of their ids go in, and what that changes comes out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.engine import shadows
from monitor.engine.events import Events
from monitor.engine.pairs import CARRIED, Pairs, added_up, pair
from monitor.engine.settings import EngineSettings
from monitor.tally import Bools, Ints


class Changes(NamedTuple):
    """Rows that begin to count (`sign` 1) or cease to (-1)."""

    seen: pl.DataFrame  # the new predictions, repeats included
    made: pl.DataFrame  # predictions
    labelled: pl.DataFrame  # predictions with their `label` and `label_ts`
    received: pl.DataFrame  # labels' stamps
    matched: pl.DataFrame  # labels' stamps
    differing: int = 0  # repeats that say something else than the prediction that they repeat
    paired: tuple[pl.DataFrame, ...] = ()  # with a baseline version: as `made` and `labelled`, of the pairs

    def each(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Changes":
        seen, made, labelled, received, matched = map(change, self[:5])
        return Changes(seen, made, labelled, received, matched, 0, tuple(map(change, self.paired)))


def join(new: Events, held: Events | None, settings: EngineSettings) -> tuple[Events, Changes]:
    """The events to hold from now on, and what has changed."""
    predictions, labels = together(new, held, settings)
    pairs = pair(predictions, labels, settings)
    was_held = predictions["repeat"].is_not_null().to_numpy()
    labels = labels[pairs.labels]
    is_new = labels["matched"].is_null().to_numpy()
    label, label_ts, relabelled = _labels(
        predictions[CARRIED][pairs.carriers], labels, is_new, pairs, settings
    )
    after = predictions[pairs.predictions].with_columns(
        repeat=pl.Series(pairs.repeat), label=label, label_ts=label_ts
    )
    if partners := list(shadows.columns(settings).values()):
        offered, carried = (
            shadows.offered(after, pairs.partner, settings),
            predictions[partners][pairs.carriers],
        )
        partner, repaired = shadows.best(offered, carried, ~was_held[pairs.predictions][pairs.partner])
        after = after.with_columns(partner)

    # A held prediction that still counts as it did is neither taken out nor put in.
    stays = ~pairs.repeat & was_held[pairs.predictions]
    counted = predictions["repeat"].not_().fill_null(False).to_numpy()

    def changed(kept: Bools, before: Bools, now: Bools) -> pl.DataFrame:
        out = before.copy()
        out[pairs.predictions[kept]] = False
        return pl.concat([signed(predictions.filter(out), -1), signed(after.filter(now & ~kept), 1)])

    had_label, has_label = (each["label_ts"].is_not_null().to_numpy() for each in (predictions, after))
    was_matched = labels["matched"].fill_null(False).to_numpy()
    matched = was_matched | _reached(pairs)
    changes = Changes(
        seen=signed(new.predictions, 1),
        made=changed(stays, counted, ~pairs.repeat),
        labelled=changed(stays & ~relabelled, counted & had_label, ~pairs.repeat & has_label),
        received=signed(labels[["ts"]].filter(is_new), 1),
        matched=signed(labels[["ts"]].filter(matched & ~was_matched), 1),
        differing=pairs.differing,
    )
    if partners:
        before, now = (each[shadows.STAMP].is_not_null().to_numpy() for each in (predictions, after))
        before, now, stays = before & counted, now & ~pairs.repeat, stays & ~repaired
        paired = (
            changed(stays, before, now),
            changed(stays & ~relabelled, before & had_label, now & has_label),
        )
        changes = changes._replace(paired=paired)
    return Events(after, labels.with_columns(matched=pl.Series(matched))), changes


def together(new: Events, held: Events | None, settings: EngineSettings) -> Events:
    """New and held events in the form that `pair` takes."""
    predictions = new.predictions.drop("user", strict=False).with_columns(
        *(
            pl.lit(None, new.predictions[name].dtype).alias(own)
            for name, own in shadows.columns(settings).items()
        ),
        repeat=pl.lit(None, pl.Boolean),
        label=pl.lit(None, new.labels["label"].dtype),
        label_ts=pl.lit(None, pl.Int64),
    )
    labels = new.labels.select("id", "ts", "label", matched=pl.lit(None, pl.Boolean))
    if held is None:
        return Events(predictions, labels)
    return Events(
        pl.concat([held.predictions[predictions.columns], predictions], rechunk=True),
        pl.concat([held.labels[labels.columns], labels], rechunk=True),
    )


def signed(rows: pl.DataFrame, sign: int) -> pl.DataFrame:
    return rows.with_columns(sign=pl.lit(sign, pl.Int64))


def _labels(
    carried: pl.DataFrame, labels: pl.DataFrame, is_new: Bools, pairs: Pairs, settings: EngineSettings
) -> tuple[pl.Series, pl.Series, Bools]:
    """Each prediction's label and its stamp, and whether that is news.

    A label that a prediction carries but no longer reaches is forgotten, and so older than any that it does.
    """
    choices = pl.concat([labels["label"], carried["label"]])
    reaches, own = pairs.low < pairs.high, len(labels) + np.arange(len(carried))
    taken = np.where(reaches, pairs.best, own)
    stamps = pl.concat([labels["ts"], carried["label_ts"]]).gather(taken)
    if not settings.task.labels_add_up:
        return choices.gather(taken), stamps, np.append(is_new, np.zeros(len(carried), bool))[taken]

    so_far = np.append(0, np.cumsum(is_new))
    carries = carried["label_ts"].is_not_null().to_numpy()
    relabelled = so_far[pairs.high] > so_far[pairs.low]
    taken = np.where(carries, own, taken)
    several = np.flatnonzero(np.where(carries, relabelled, pairs.high - pairs.low > 1))
    groups = [[*range(pairs.low[row], pairs.high[row]), taken[row]] for row in several]
    taken[several] = len(choices) + np.arange(len(several))
    return pl.concat([choices, added_up(choices, groups, settings)]).gather(taken), stamps, relabelled


def _reached(pairs: Pairs) -> Bools:
    size = len(pairs.labels) + 1
    open_ranges: Ints = np.cumsum(
        np.bincount(pairs.low, minlength=size) - np.bincount(pairs.high, minlength=size)
    )
    return open_ranges[:-1] > 0
