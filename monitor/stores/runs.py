"""A timeline's runs in a store.

`r` + timeline + run is an empty entry, so that the runs can be listed without reading them, and
`t` + timeline + run is its tally. A run is six big-endian 64-bit integers.
"""

import struct
from collections.abc import Iterator, MutableMapping
from operator import itemgetter

from cachetools import LRUCache

from monitor.base.errors import RunError
from monitor.engine.timeline import Run
from monitor.stores.memory import MemoryStore
from monitor.stores.store import Store
from monitor.tally import Tally, codec

TALLY = b"t"
_RUN = struct.Struct(">6q")
_CACHED_CELLS, _UNSAVED_CELLS, _CACHED_IN_A_COPY = 2**17, 2**19, 2**21


class StoredRuns(MutableMapping[Run, Tally]):
    def __init__(self, store: Store, timeline: str, cached: int | None = None) -> None:
        self._store, self._name = store, timeline.encode() + b"\0"
        listed = b"r" + self._name
        found = store.scan(listed, listed + b"\xff")
        self._runs = {Run(*_RUN.unpack(key.removeprefix(listed))) for key, _ in found}
        self._cache = LRUCache[Run, tuple[Tally, int]](cached or _CACHED_CELLS, getsizeof=itemgetter(1))
        self._unsaved: dict[Run, Tally] = {}  # most runs are folded away before they need writing

    def save(self) -> None:
        for run, tally in self._unsaved.items():
            self._store.stage([(self._key(b"r", run), b""), (self._key(TALLY, run), codec.encode(tally))])
            self._remember(run, tally)
        self._unsaved = {}

    def copy(self) -> "StoredRuns":
        """One in memory, for another thread. It is quick to make, since nothing is decoded."""
        keys = [self._key(TALLY, run) for run in self._runs - self._unsaved.keys()]
        (store := MemoryStore()).stage(zip(keys, self._store.get(keys), strict=True))
        copy = StoredRuns(store, self._name[:-1].decode(), _CACHED_IN_A_COPY)
        copy._runs, copy._unsaved = set(self._runs), dict(self._unsaved)
        return copy

    def __getitem__(self, run: Run) -> Tally:
        if run in self._unsaved:
            return self._unsaved[run]
        if run in self._cache:
            return self._cache[run][0]
        [data] = self._store.get([self._key(TALLY, run)])
        if data is None:
            raise RunError(
                "the state is damaged: a tally is missing. Restore a backup, or run with --rebuild."
            )
        tally = codec.decode(data)
        self._remember(run, tally)
        return tally

    def __setitem__(self, run: Run, tally: Tally) -> None:
        if sum(each.cells for each in self._unsaved) > _UNSAVED_CELLS:
            self.save()  # as bytes they take a sixth of the memory
        self._runs.add(run)
        self._unsaved[run] = tally

    def __delitem__(self, run: Run) -> None:
        self._runs.remove(run)
        self._cache.pop(run, None)
        if self._unsaved.pop(run, None) is None:
            self._store.stage([(self._key(b"r", run), None), (self._key(TALLY, run), None)])

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def _key(self, kind: bytes, run: Run) -> bytes:
        return kind + self._name + _RUN.pack(*run)

    def _remember(self, run: Run, tally: Tally) -> None:
        if run.cells <= self._cache.maxsize:
            self._cache[run] = tally, run.cells
