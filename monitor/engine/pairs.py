"""Which predictions count, and which labels are within their reach.

Predictions have `id`, `ts`, `version`, and their content. Labels have `id`, `ts` and `label`. Events that an
earlier batch left also carry what forgetting must not undo: a prediction its `repeat`, `label` and
`label_ts` and its partner's outputs, and a label its `matched`. In a new event those are null.
"""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.engine import shadows
from monitor.engine.events import ERA
from monitor.engine.settings import EngineSettings
from monitor.tally import Bools, Ints, words
from monitor.tally.arrays import pack, picked, runs, starts

CARRIED = ("repeat", "label", "label_ts")


class Pairs(NamedTuple):
    """One prediction for each id, version and stamp, and the distinct labels by id, stamp and value."""

    predictions: Ints  # their rows in the frame that was given
    carriers: Ints  # for each, the row that holds what it carries
    repeat: Bools
    labels: Ints  # their rows in the frame that was given
    low: Ints  # each prediction's reach is labels[low:high]
    high: Ints
    best: Ints  # the place in `labels` of the one that it takes, where it reaches any
    partner: Ints  # the place in `predictions` of the baseline's, or -1
    differing: int  # how many new repeats say something else than the prediction that they repeat


def pair(predictions: pl.DataFrame, labels: pl.DataFrame, settings: EngineSettings) -> Pairs:
    ids = _numbered(pl.concat([predictions["id"], labels["id"]]))
    of_predictions, of_labels = ids[: len(predictions)], ids[len(predictions) :]
    chosen, carriers, repeat, differing = _counted(predictions, of_predictions, settings)
    label_ts = labels["ts"].to_numpy()
    order, _, rank = _ordered(labels, [of_labels, label_ts], _value, labels["matched"].is_not_null())
    distinct = order[_ends(starts(pack([of_labels[order], label_ts[order], rank[order]])[0]), len(order))]

    ts, recurring = predictions["ts"].to_numpy()[chosen], settings.ids == "recurring"
    reach = ts - (0 if recurring else settings.wait), ts + settings.wait
    low, high, place = _reach(of_labels[distinct], label_ts[distinct], of_predictions[chosen], *reach)
    best = high - 1
    if recurring and not settings.task.labels_add_up and len(place):
        best = place.searchsorted(place[np.minimum(low, len(place) - 1)], "right") - 1
    partner = np.full(len(chosen), -1)
    if settings.paired_with:
        is_baseline = predictions.select(shadows.is_baseline(settings)).to_series().to_numpy()[chosen]
        partner = _partners(
            of_predictions[chosen], ts, is_baseline, settings.wait * (settings.ids == "unique")
        )
    return Pairs(chosen, carriers, repeat, distinct, low, high, best, partner, differing)


def _partners(ids: Ints, ts: Ints, is_baseline: Bools, reach: int) -> Ints:
    """For each of the others, the earliest of the baseline's predictions within reach."""
    [own] = is_baseline.nonzero()
    low, high, _ = _reach(ids[own], ts[own], ids, ts - reach, ts + reach)
    return np.where(is_baseline | (low == high), -1, picked(own, low))


def _numbered(ids: pl.Series) -> Ints:
    first = ids.to_frame("id").select(pl.int_range(pl.len()).alias("row"), "id")
    return first.select(pl.col("row").first().over("id")).to_series().to_numpy()


def _counted(predictions: pl.DataFrame, ids: Ints, settings: EngineSettings) -> tuple[Ints, Ints, Bools, int]:
    ts, versions = predictions["ts"].to_numpy(), words(predictions["version"].fill_null("")).codes
    held = predictions["repeat"].is_not_null()
    order, first, rank = _ordered(predictions, [ids, versions, ts], _content, held)
    last, was_held = _ends(first, len(order)), held.to_numpy()
    chosen, carriers = order[last], order[last]
    run = np.repeat(np.arange(len(first)), last - first + 1)
    carriers[run[was_held[order]]] = order[was_held[order]]
    differing = int(np.count_nonzero(rank[order] != rank[chosen][run]))

    repeat = np.zeros(len(chosen), bool)
    if settings.ids == "unique":
        same = (np.diff(ids[chosen]) == 0) & (np.diff(versions[chosen]) == 0)
        repeat[1:] = same & (np.diff(ts[chosen]) <= settings.wait)
        if len(new := np.flatnonzero(repeat & ~was_held[chosen])):
            differs = _content(predictions[chosen[new]]) != _content(predictions[chosen[new - 1]])
            differing += int(differs.sum())
    repeat |= predictions["repeat"].fill_null(False).to_numpy()[carriers]
    return chosen, carriers, repeat, differing


def _ordered(
    events: pl.DataFrame, keys: Sequence[Ints], content: Callable[[pl.DataFrame], pl.Series], held: pl.Series
) -> tuple[Ints, Ints, Ints]:
    """The order by keys and then content, where each run of equal keys begins, and the contents' ranks.

    Among copies of one event, the held one comes last.
    """
    order, first = runs(keys)
    rank = np.zeros(len(order), np.int64)
    if len(first) < len(order):
        sizes = np.diff(first, append=len(order))
        tied = order[np.repeat(sizes > 1, sizes)]
        rank[tied] = content(events[tied]).rank("dense").to_numpy()
        order, _ = runs([*keys, rank, held.to_numpy().astype(np.int64)])
    return order, first, rank


def _ends(first: Ints, size: int) -> Ints:
    return np.append(first[1:] - 1, size - 1)[: len(first)]


def _content(predictions: pl.DataFrame) -> pl.Series:
    partner = (name for name in predictions.columns if name.startswith(shadows.PREFIX))
    return (
        predictions.drop("row", "id", "ts", *CARRIED, *partner, ERA, strict=False)
        .to_struct()
        .struct.json_encode()
    )


def _value(labels: pl.DataFrame) -> pl.Series:
    label = labels["label"]
    return label.to_frame().to_struct().struct.json_encode() if label.dtype.is_nested() else label


def _reach(ids: Ints, stamps: Ints, wanted: Ints, earliest: Ints, latest: Ints) -> tuple[Ints, Ints, Ints]:
    """Where the sorted labels of each wanted id and range begin and end, and each label's sort key."""
    if not len(ids):
        return np.zeros_like(wanted), np.zeros_like(wanted), ids
    bounds = [each.clip(stamps.min() - 1, stamps.max() + 1) for each in (earliest, latest)]
    code, _ = pack([np.concatenate([ids, wanted, wanted]), np.concatenate([stamps, *bounds])])
    place, low, high = np.split(code, [len(ids), len(ids) + len(wanted)])
    return place.searchsorted(low, "left"), place.searchsorted(high, "right"), place


def added_up(labels: pl.Series, groups: Sequence[Sequence[int]], settings: EngineSettings) -> pl.Series:
    """One label for each group of rows, for a task whose labels add up."""
    given = labels.to_list() if groups else []
    sums = [json.dumps(settings.task.add_labels([given[row] for row in group])) for group in groups]
    return pl.Series("label", sums, pl.String).str.json_decode(labels.dtype) if sums else labels.clear()
