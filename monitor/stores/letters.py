"""Dead letters in a store: `d` + serial holds one as JSON, and `l` + reason the last with that reason."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from monitor.stores.store import Store

KEPT = 10_000

_EXAMPLES, _SEARCHED = 3, 1000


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


def keep_examples(store: Store, letters: Sequence[DeadLetter]) -> None:
    """One for each reason, which no flood of another reason can push out."""
    store.stage((_example(letter.reason), json.dumps(letter).encode()) for letter in letters)


def examples(store: Store, reasons: Collection[str], total: int) -> dict[str, list[DeadLetter]]:
    """For each reason a few, newest first. Those that differ in their detail are preferred."""
    last = [DeadLetter(*json.loads(data)) for data in store.get(list(map(_example, reasons))) if data]
    letters, found = dict.fromkeys([*newest(store, _SEARCHED, total), *last]), {}
    for reason in reasons:
        own = [each for each in letters if each.reason == reason]
        differing = {each.detail: each for each in reversed(own)}
        chosen = set(
            [*dict.fromkeys([*(each for each in own if differing[each.detail] is each), *own])][:_EXAMPLES]
        )
        found[reason] = [each for each in own if each in chosen]
    return found


def _example(reason: str) -> bytes:
    return b"l" + reason.encode()


def _key(serial: int) -> bytes:
    return b"d" + (serial % KEPT).to_bytes(4, "big")
