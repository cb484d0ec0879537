"""All of a model's state that is small. It is stored as one JSON document, beside the tallies."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from monitor.engine.limits import Roster
from monitor.engine.spellings import Spellings
from monitor.engine.windows import FOREVER


@dataclass
class Consumed:
    """How far the topics have been read, and what came of it."""

    topics: dict[str, Any] | None = None  # the offsets. None until a daemon has saved the model.
    started: bool = False  # whether `kafka.start` has been applied
    outcomes: dict[str, int] = field(default_factory=dict)
    rejections: dict[str, int] = field(default_factory=dict)
    gaps: int = 0
    arrivals: dict[str, Any] = field(default_factory=dict)
    # Older events came from logs, by `replay --state`. Those in the topics are taken for copies.
    replayed_until: int = -FOREVER

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass
class Checkpoint:
    clock: int | None = None
    consumed: Consumed = field(default_factory=Consumed)
    nowcasts: dict[str, list[Any]] = field(default_factory=dict)  # by window: what it said as each one closed
    counts: Counter[str] = field(default_factory=Counter)
    rosters: dict[str, Roster] = field(default_factory=dict)  # by dimension
    classes: Roster = field(default_factory=dict)
    spellings: Spellings = field(default_factory=dict)
    serial: int = 0  # of the held events' last write
    ledger: dict[str, Any] | None = None

    @staticmethod
    def restored(stored: dict[str, Any]) -> "Checkpoint":
        own, consumed = dict(stored), dict(stored.get("marks", {}))
        own.pop("marks", None)
        own.update(nowcasts=consumed.pop("nowcasts", {}), counts=Counter(own.get("counts")))
        return Checkpoint(consumed=Consumed(**consumed), **own)

    def stored(self) -> dict[str, Any]:
        own = dict(vars(self))
        return {"marks": own.pop("consumed").stored() | {"nowcasts": own.pop("nowcasts")}} | own
