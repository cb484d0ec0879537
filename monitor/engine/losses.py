"""Events that never met their partners, or never came in at all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import polars as pl

from monitor.engine.join import Changes
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER

Role = Literal["prediction", "label"]
Cause = Literal[
    "gap",  # records left Kafka unread
    "cut",  # a topic had lost its oldest records before the model began
    "late",  # they were rejected
    "delayed",  # a label and its prediction were never held at the same time
]

UNCOUNTED = 2**50  # more than any window holds

_DETAIL = 16  # late events are kept apart down to this part of their distance from the horizon


class Loss(NamedTuple):
    cause: Cause
    role: Role
    start: int  # the lost events are stamped in [start, end)
    end: int
    events: int  # at most
    before: int = FOREVER  # lost labels were those of predictions stamped before this


def stored(notes: Mapping[str, Any]) -> list[Loss]:
    """`gaps` are spans that do not say what was lost in them. One from time 0 is what a rebuild gave up."""
    roles: tuple[Role, ...] = ("prediction", "label")
    return [Loss(*each) for each in notes.get("losses", ())] + [
        Loss("gap" if start else "cut", role, start or -FOREVER, end, UNCOUNTED)
        for start, end in notes["gaps"]
        for role in roles
    ]


def of_late(role: Role, stamps: pl.Series, settings: EngineSettings) -> Iterator[Loss]:
    return (Loss("late", role, *each) for each in _by_pane(stamps, settings))


def of_delayed(
    changes: Changes, settings: EngineSettings, clock: int, lead: int, since: int
) -> Iterator[Loss]:
    """New events, stamped from `since` on, whose partners may have been forgotten when they came."""
    horizon = settings.horizon(clock)
    labels = changes.received.filter(pl.col("ts").is_between(since, clock - settings.grace, "left"))
    if len(labels) and settings.ids == "unique":  # any other label may have had more predictions
        numbered = pl.int_range(pl.len()).over("ts").alias("copy")
        labels = labels.select("ts", numbered).join(
            changes.matched.select("ts", numbered), on=["ts", "copy"], how="anti"
        )
    yield from (Loss("delayed", "label", *each, horizon) for each in _by_pane(labels["ts"], settings))
    overtaken = changes.made.filter(pl.col("ts").is_between(since, horizon + lead, "left"), sign=1)
    for start, _, events in _by_pane(overtaken["ts"], settings):
        yield Loss("delayed", "label", start - lead, horizon, events)


def lead(changes: Changes) -> int:
    """The most by which one of these labels is stamped before its prediction."""
    return int((changes.labelled["ts"] - changes.labelled["label_ts"]).to_numpy().max(initial=0))


def merged(losses: Iterable[Loss], settings: EngineSettings, horizon: int) -> list[Loss]:
    """A trickle of late events makes a few hundred entries at most, since the older ones are added up."""
    groups: dict[tuple[Cause, Role, int, int], list[Loss]] = defaultdict(list)
    for loss in losses:
        if loss.cause in ("late", "delayed"):
            width = max(settings.grain, 1 << (abs(horizon - loss.end) // _DETAIL).bit_length())
            groups[loss.cause, loss.role, width, loss.end // width].append(loss)
        else:
            groups[loss.cause, loss.role, loss.start, loss.end].append(loss)
    found = []
    for (cause, role, *_), group in groups.items():
        _, _, starts, ends, events, befores = zip(*group, strict=True)
        found.append(Loss(cause, role, min(starts), max(ends), sum(events), max(befores)))
    return found


def _by_pane(stamps: pl.Series, settings: EngineSettings) -> list[tuple[int, int, int]]:
    """The span and the number of the stamps in each pane."""
    if stamps.is_empty():
        return []
    ts = pl.col("ts")
    panes = stamps.to_frame("ts").group_by(pane=ts // settings.grain)
    return panes.agg(start=ts.min(), end=ts.max() + 1, events=pl.len()).drop("pane").sort("start").rows()
