"""Dead letters in a store: `d` + serial holds one as JSON."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from monitor.stores.store import Store

KEPT = 10_000


class DeadLetter(NamedTuple):
    at: int  # the wall clock when it was rejected
    place: str
    reason: str
    detail: str
    id: str | None
    record: str


def keep(store: Store, letters: Sequence[DeadLetter], total: int) -> None:
    """Stage the newest letters, over the oldest. `total` counts all there have ever been, these included."""
    numbered = enumerate(letters, total - len(letters))
    store.stage((_key(serial), json.dumps(letter).encode()) for serial, letter in numbered)


def newest(store: Store, count: int, total: int) -> list[DeadLetter]:
    serials = range(total - 1, max(total - min(count, KEPT), 0) - 1, -1)
    return [DeadLetter(*json.loads(data)) for data in store.get([_key(serial) for serial in serials]) if data]


def _key(serial: int) -> bytes:
    return b"d" + (serial % KEPT).to_bytes(4, "big")
