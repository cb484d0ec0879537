"""The settings that follow from when events come, once their fields are known."""

import numpy as np

from monitor.base.settings import DAY, duration, spell
from monitor.engine.events import Events
from monitor.tools.init.draft import Draft, Guess
from monitor.tools.init.profile import overlap

_WAITS = [
    *(f"{minutes}m" for minutes in (1, 5, 15, 30)),
    *(f"{hours}h" for hours in (1, 2, 3, 6, 12)),
    *(f"{days}d" for days in (1, 2, 3, 5, 7, 10, 14, 21, 30, 45)),
]
_ENOUGH = 1000  # labels, for the longest window to show a change


def measure(draft: Draft, events: Events, predictions: int) -> None:
    """`events` are all those of some ids, from a sample that has so many `predictions`."""
    made, labels = (each.drop_nulls(["id", "ts"]).sort("ts") for each in events)
    distinct = made.unique(["id", "version", "ts"])
    if len(distinct) > 1.5 * len(distinct.unique(["id", "version"])):
        draft.put("ids", "recurring", "an id is predicted again and again")
    if draft.value("ids") == "target":  # the wait must reach the last restatement
        labels = labels.unique("id", keep="last", maintain_order=True)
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
    waits = draft.value("task") not in ("feedback", "signals")
    if waits and len(stamps):
        draft.put("label_wait", *wait_for((pairs["label_ts"] - pairs["ts"]).to_numpy(), span))
    elif waits and "label_wait" not in draft.guesses:
        draft.hints += [
            "The sample has no times. `run` takes Kafka's, and needs to know how long a label may take:",
            "label_wait: 1d",
        ]
    if span:
        daily = predictions * DAY / span
        labelled = overlap(events.labels["id"], made["id"])
        if not labelled or draft.value("default_label") is not None:
            labelled = 1
        why = f"the sample has about {daily:,.0f} predictions a day, and {labelled * daily:,.0f} to judge"
        draft.put("windows", windows_for(labelled * daily, span), why)


def windows_for(daily: float, span: int) -> list[str]:
    """The shortest pair whose longer window holds enough of so many labels a day.

    >>> windows_for(5000, DAY), windows_for(40, 200 * DAY), windows_for(4, 200 * DAY)
    (['1h', '1d'], ['7d', '30d'], ['30d', '90d'])
    """
    if daily >= _ENOUGH:
        return ["1h", "1d"]
    if 7 * daily >= _ENOUGH:
        return ["1d", "7d"]
    return ["7d", "30d"] if 30 * daily >= _ENOUGH / 2 or span < 90 * DAY else ["30d", "90d"]


def wait_for(delays: np.ndarray, span: int) -> Guess:
    """Room for 99% of the delays and half as much again, up to a week; for all, if that takes little more.

    >>> wait_for(np.array([duration("40m"), duration("50m")]), DAY).value
    '2h'
    >>> wait_for(np.array([80 * DAY, 90 * DAY]), 365 * DAY).value
    '100d'
    """
    if not delays.any():
        return Guess("1d", "CHECK: only a guess, as the sample shows no delay: how long may a label take?")
    half, most, longest = np.quantile(np.abs(delays), [0.5, 0.99, 1])
    needed = max(most + min(most / 2, 7 * DAY), 1.05 * longest if longest < 4 * most else 0)
    wait = next(
        (each for each in _WAITS if duration(each) >= needed), f"{10 * -(-needed // (10 * DAY)):.0f}d"
    )
    why = f"half of the labels took up to {spell(half)}, 99% {spell(most)}, the slowest {spell(longest)}"
    if np.median(delays) < 0:
        why = f"CHECK: {why}. Most are stamped BEFORE their prediction: are the time zones right?"
    elif most > span / 2:
        why = f"CHECK: {why}. The sample is too short to show slower ones"
    return Guess(wait, why)
