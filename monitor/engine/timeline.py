"""A tally keyed by pane, too large to rewrite for each batch, with running totals over the spans in use.

Deltas are appended as runs, and runs of like size are folded together. Now and then the fresh runs, which can
reach across the whole wait, are filed into chunks of neighbouring panes, so that a window can slide by
reading one chunk. Panes that only the coarser windows still need are added up into theirs.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.engine.windows import FOREVER, Span
from monitor.tally import EMPTY, Tally, merge

_FRESH = 0  # in place of the grain, for runs that are not yet filed
_MOST_FRESH = 2**18  # cells
_MOST_LOOSE = 2**19  # cells that are filed, or added up, at a time
_MOST_PENDING = 2**17  # cells that each running total keeps apart between two readings
_FAN = 4
_REWRITES = 8  # cells that may be folded, for each that is filed
_CHUNK_PANES = 60  # at least
_CHUNKS = 256  # about this many to the wait


class Run(NamedTuple):
    """Where a tally is stored. Times here are in seconds, as panes are."""

    serial: int
    grain: int
    chunk: int
    start: int
    end: int
    cells: int


Storage = MutableMapping[Run, Tally]


@dataclass
class _Total:
    span: Span
    tally: Tally = EMPTY
    pending: list[Tally] = field(default_factory=list)
    cells: int = 0

    def add(self, parts: Iterable[Tally], room: int) -> None:
        for part in filter(None, parts):
            self.pending.append(part.pooled())
            self.cells += len(part)
            if self.cells > max(room, len(self.tally)) or len(self.pending) > 500:
                self.fold()

    def fold(self) -> Tally:
        if self.pending:
            self.tally, self.pending, self.cells = merge([self.tally, *self.pending]), [], 0
        return self.tally


class Timeline:
    def __init__(self, storage: Storage, wait: int, subtracts: bool = True) -> None:
        self._storage, self._wait, self._subtracts = storage, wait, subtracts
        self._runs = sorted(storage)
        self._serial = max((run.serial for run in self._runs), default=0)
        self._totals: dict[Hashable, _Total] = {}
        self._changed: dict[Hashable, int] = {}

    def add(self, delta: Tally) -> None:
        for total in self._totals.values():
            total.add([delta.between(*total.span)], _MOST_PENDING)
        if delta and self._changed:
            first, _ = delta.extent()
            self._changed = {name: min(pane, first) for name, pane in self._changed.items()}
        self._append(delta)

    def changed(self, name: Hashable) -> int:
        """The earliest pane that has been added to since this was last asked under this name."""
        found, self._changed[name] = self._changed.get(name, -FOREVER), FOREVER
        return found

    def reload(self, storage: Storage, since: Iterable[Tally], needed: Mapping[int, int]) -> None:
        """Go over to other runs, which with the deltas `since` add up to the same where it is `needed`."""
        self._drop_stranded(needed)
        self._storage, self._runs = storage, sorted(storage)
        self._serial = max((run.serial for run in self._runs), default=0)
        for delta in since:
            self._append(delta)

    def total(self, name: Hashable, span: Span) -> Tally:
        """The sum over a span that only moves forward. While nothing in it changes, it is the same object."""
        total = self._totals.get(name)
        if total is None or total.span != span:
            total = self._totals[name] = self._moved(total, span)
        return total.fold()

    def panes(self, span: Span) -> Iterator[Tally]:
        """Parts, still keyed by pane, that add up to the span."""
        for run in self._runs:
            if run.start < span.end and span.start < run.end and (part := self._storage[run].between(*span)):
                yield part

    def rewrite(self, change: Callable[[Tally], Tally]) -> None:
        """Before any total is asked for. `change` gives the same object for a run that is to stay."""
        for run in list(self._runs):
            if (changed := change(tally := self._storage[run])) is not tally:
                self._remove(run)
                self._put(changed, run.grain, run.chunk)

    @property
    def crowded(self) -> bool:
        return sum(run.cells for run in self._runs if run.grain == _FRESH) > _MOST_FRESH

    def tidy(self, needed: Mapping[int, int]) -> None:
        """File the fresh runs, given the earliest pane that is needed at each grain, finest first."""
        self._drop_stranded(needed)
        loose: list[Tally] = []
        for run in [run for run in self._runs if run.end <= needed.get(run.grain, FOREVER)]:
            loose.append(self._remove(run))
            if sum(map(len, loose)) > _MOST_LOOSE:
                self._file(loose, needed)
                loose = []
        self._file(loose, needed)

    def _drop_stranded(self, needed: Mapping[int, int]) -> None:
        """A total that has fallen behind cannot slide once the panes at its edges are gone, or added up."""

        def is_kept(edge: int) -> bool:
            return next((edge % grain == 0 for grain, earliest in needed.items() if earliest <= edge), False)

        self._totals = {name: each for name, each in self._totals.items() if all(map(is_kept, each.span))}

    def _moved(self, total: _Total | None, span: Span) -> _Total:
        if total is not None and total.span.overlaps(span):
            left = self.panes(Span(total.span.start, span.start))
            if self._subtracts or next(left, None) is None:
                total.add((-part for part in left), _MOST_LOOSE)
                total.add(self.panes(Span(total.span.end, span.end)), _MOST_LOOSE)
                total.span = span
                return total
        total = _Total(span)
        total.add(self.panes(span), _MOST_LOOSE)
        return total

    def _file(self, loose: list[Tally], needed: Mapping[int, int]) -> None:
        """Scattered labels bring all chunks to a fold at once. Those with the most runs get the allowance."""
        until, allowance = FOREVER, _REWRITES * max(_MOST_FRESH, sum(map(len, loose)))
        runs = Counter((run.grain, run.chunk) for run in self._runs)
        for grain, earliest in needed.items():
            width = grain * max(_CHUNK_PANES, self._wait // grain // _CHUNKS)
            kept = [part.between(earliest, until) for part in loose]
            chunks = {pane // width for part in kept for pane in part.leading()}
            for _, chunk in sorted((-runs[grain, chunk], chunk) for chunk in chunks):
                parts = [part.between(chunk * width, (chunk + 1) * width) for part in kept]
                parts = parts if until == FOREVER else [part.floored(grain) for part in parts]
                folded = self._take_like(sum(map(len, parts)), grain, chunk) if allowance > 0 else []
                allowance -= sum(map(len, folded))
                self._put(merge(parts + folded), grain, chunk)
            until = earliest

    def _append(self, delta: Tally) -> None:
        folded = self._take_like(len(delta), _FRESH, 0)
        self._put(merge([delta, *folded]) if folded else delta, _FRESH, 0)

    def _take_like(self, cells: int, grain: int, chunk: int) -> list[Tally]:
        """Runs fold when `_FAN` of like size have gathered, so a cell is rewritten only a few times."""
        taken, neighbours = [], [run for run in self._runs if run[1:3] == (grain, chunk)]
        while len(small := [run for run in neighbours if run.cells <= _FAN * cells // 2]) >= _FAN - 1:
            neighbours = [run for run in neighbours if run not in small]
            taken += [self._remove(run) for run in small]
            cells += sum(run.cells for run in small)
        return taken

    def _put(self, tally: Tally, grain: int, chunk: int) -> None:
        if tally:
            self._serial += 1
            run = Run(self._serial, grain, chunk, *tally.extent(), len(tally))
            self._storage[run] = tally
            self._runs.append(run)

    def _remove(self, run: Run) -> Tally:
        self._runs.remove(run)
        return self._storage.pop(run)
