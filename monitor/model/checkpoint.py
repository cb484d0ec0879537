"""All of a model's state that is small. It is stored as one JSON document, beside the tallies."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from monitor.engine.limits import LastSeen
from monitor.engine.spellings import Spellings
from monitor.engine.windows import FOREVER

_KEYS = {name: name for name in ("clock", "counts", "classes", "spellings", "serial")}
_KEYS |= {"segments": "rosters", "timelines": "ledger"}  # as format 1 stores them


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
    # Events up to this stamp may be held under ids as the first release read them. None if it left the state.
    former_ids_until: int | None = -FOREVER

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass
class Checkpoint:
    clock: int | None = None
    consumed: Consumed = field(default_factory=Consumed)
    nowcasts: dict[str, list[Any]] = field(default_factory=dict)  # by window: what it said as each one closed
    counts: Counter[str] = field(default_factory=Counter)
    segments: dict[str, LastSeen] = field(default_factory=dict)  # by dimension
    classes: LastSeen = field(default_factory=dict)
    spellings: Spellings = field(default_factory=dict)
    serial: int = 0  # of the held events' last write
    timelines: dict[str, Any] | None = None

    @staticmethod
    def restored(stored: dict[str, Any]) -> "Checkpoint":
        own = {name: stored[key] for name, key in _KEYS.items() if key in stored}
        consumed = {"former_ids_until": None if stored else -FOREVER} | stored.get("marks", {})
        own.update(nowcasts=consumed.pop("nowcasts", {}), counts=Counter(stored.get("counts")))
        return Checkpoint(consumed=Consumed(**consumed), **own)

    def stored(self) -> dict[str, Any]:
        marks = self.consumed.stored() | {"nowcasts": self.nowcasts}
        return {"marks": marks} | {key: getattr(self, name) for name, key in _KEYS.items()}
