"""The settings that follow from when events come, once their fields are known."""

import numpy as np
import polars as pl

from monitor.engine.events import Events
from monitor.offline.init.draft import Draft, Guess
from monitor.settings import DAY, duration, spell

_WAITS = [
    *(f"{minutes}m" for minutes in (1, 5, 15, 30)),
    *(f"{hours}h" for hours in (1, 2, 3, 6, 12)),
    *(f"{days}d" for days in (1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 365)),
]
_ENOUGH = 1000  # predictions, for the longest window to show a change


def measure(draft: Draft, events: Events, predictions: int) -> None:
    """`events` are all those of some ids, from a sample that has so many `predictions`."""
    made, labels = (each.drop_nulls(["id", "ts"]).sort("ts") for each in events)
    distinct = made.unique(["id", "version", "ts"])
    if len(distinct) > 1.5 * len(distinct.unique(["id", "version"])):
        draft.put("ids", "recurring", "an id is predicted again and again")
    pairs = made.join_asof(
        labels.select("id", "label", label_ts="ts"),
        left_on="ts",
        right_on="label_ts",
        by="id",
        strategy="forward" if draft.value("ids") == "recurring" else "nearest",
        check_sortedness=False,
    ).drop_nulls("label_ts")
    stamps = made["ts"].to_numpy()
    span = int(np.subtract(*np.quantile(stamps, [0.99, 0.01]))) if len(stamps) else 0
    if draft.value("task") != "feedback":
        draft.put("label_wait", *wait_for((pairs["label_ts"] - pairs["ts"]).to_numpy(), span))
    if span:
        daily = predictions * DAY / span
        windows = (
            ["1h", "1d"] if daily >= _ENOUGH else ["1d", "7d"] if 7 * daily >= _ENOUGH / 4 else ["7d", "30d"]
        )
        draft.put("windows", windows, f"the sample has about {daily:,.0f} predictions a day")
    _side_with_the_scores(draft, events)


def wait_for(delays: np.ndarray, span: int) -> Guess:
    """Room for 99% of the delays and half as much again, or for all of them if that takes little more.

    >>> wait_for(np.array([duration("40m"), duration("50m")]), DAY).value
    '2h'
    """
    if not delays.any():
        return Guess("1d", "ONLY A GUESS, as the sample shows no delay: how long may a label take?")
    half, most, longest = np.quantile(np.abs(delays), [0.5, 0.99, 1])
    needed = max(1.5 * most, longest if longest < 4 * most else 0)
    wait = next((each for each in _WAITS if duration(each) >= needed), f"{-(-needed // DAY):.0f}d")
    why = f"half of the labels took up to {spell(half)}, 99% {spell(most)}, the slowest {spell(longest)}"
    if np.median(delays) < 0:
        why += ". Most are stamped BEFORE their prediction: check the time zones"
    elif most > span / 2:
        why += ". The sample is too short to show slower ones"
    return Guess(wait, why)


def _side_with_the_scores(draft: Draft, events: Events) -> None:
    """The rarer class was a guess at the positive one. The scores know better."""
    guessed = draft.guesses.get("positive")
    if not guessed or guessed.why == draft.GIVEN or not events.predictions["score"].count():
        return
    key = "id" if draft.apart else "row"
    means = dict(events.predictions.join(events.labels, key).group_by("label").agg(pl.mean("score")).rows())
    [label] = [each for each in draft.labels if each.name == draft.value("fields.label")]
    if len(label.classes) == 2 and (means.get(False) or 0) > (means.get(True) or 0):
        draft.guesses["positive"] = Guess(label.classes[0], "the class that scores higher")
