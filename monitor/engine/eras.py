"""What a model remembers of changes to its settings.

Each change begins an *era*. A prediction is marked with the era in which it came, and counts only in the
parts that were there then. So its label, or a repeat that takes its place, can skew no part that came later.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.engine import parts
from monitor.engine.events import ERA
from monitor.engine.join import Changes
from monitor.engine.parts import PANES, RHYTHM, Part, S
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER, PANE_SIZES, Span
from monitor.tally import Ints


class Start(NamedTuple):
    era: int
    until: int  # the predictions that the part lacks are stamped before this


class Grain(NamedTuple):
    """Stamps before `until` keep the panes that they were first counted in, to be taken out of them again."""

    until: int
    size: int
    of_slices: bool


@dataclass(frozen=True)
class Eras:
    number: int = 0
    added: Mapping[Part, Start] = field(default_factory=dict)
    grains: Sequence[Grain] = ()  # oldest first
    kept: Mapping[int, int] = field(default_factory=dict)  # by size: from when its panes can be told apart
    forgotten: int = -FOREVER  # a longer `grace` brings back no event from before this
    first_grace: int | None = None  # the held events are listed for expiry by it

    @staticmethod
    def restored(stored: Mapping[str, Any]) -> "Eras":
        return Eras(
            **{
                **stored,
                "added": {Part(*each[:2]): Start(*each[2:]) for each in stored.get("added", ())},
                "grains": list(map(Grain._make, stored.get("grains", ()))),
                "kept": dict(stored.get("kept", ())),
            }
        )

    def stored(self) -> dict[str, Any]:
        added = [[*part, *start] for part, start in self.added.items()]
        return vars(self) | {"added": added, "kept": list(self.kept.items())}

    def next(
        self,
        before: EngineSettings,
        now: EngineSettings,
        stamps: Span,
        clock: int | None,
        needed: Mapping[int, int],
    ) -> "Eras":
        """`stamps` are those of all events so far, and `needed` has each grain's earliest pane."""
        ended, begun = parts.changed(before, now)
        horizon = -FOREVER if clock is None else before.horizon(clock)
        kept = {}
        for size in PANE_SIZES:
            since = min((start for grain, start in needed.items() if grain <= size), default=stamps.end)
            has_all = size >= before.grain and since <= stamps.start
            kept[size] = max(self.kept.get(size, -FOREVER), -FOREVER if has_all else since)
        grains = [each for each in self.grains if each.until > horizon]
        for of_slices in (False, True):
            if (size := _grain(before, of_slices)) != _grain(now, of_slices):
                grains.append(Grain(stamps.end, size, of_slices))
        return Eras(
            self.number + 1,
            {part: start for part, start in self.added.items() if part not in ended}
            | dict.fromkeys(begun, Start(self.number + 1, stamps.end)),
            grains,
            kept,
            max(self.forgotten, horizon),
            before.grace if self.first_grace is None else self.first_grace,
        )

    def in_force(self, settings: S, clock: int | None) -> S:
        """A longer `grace` grows with the clock, from what had been forgotten."""
        if clock is None or settings.horizon(clock) >= self.forgotten:
            return settings
        return settings.but(grace=clock - settings.wait - self.forgotten)

    def marked(self, predictions: pl.DataFrame) -> pl.DataFrame:
        era = pl.lit(self.number, pl.Int64).alias(ERA)
        return predictions.with_columns(era) if self.number else predictions

    def divided(self, changes: Changes, settings: EngineSettings) -> Iterator[tuple[Changes, EngineSettings]]:
        """The changes to earlier eras' predictions go with settings that lack what came later."""
        eras = sorted({start.era for part, start in self.added.items() if part != RHYTHM})
        for first, end in pairwise([0, *eras, FOREVER]):
            own = changes.each(partial(_of_eras, first, end)) if eras else changes
            if end == FOREVER:
                yield own, settings
            elif any(map(len, (*own[:3], *own.paired))):
                lacking = [part for part, start in self.added.items() if start.era >= end]
                own = own._replace(paired=()) if parts.PAIRS in lacking else own
                yield own, parts.settings_without(settings, lacking)

    def panes(self, stamps: Ints, settings: EngineSettings, of_slices: bool = False) -> Ints:
        """The start of each stamp's pane."""
        size: Ints | int = _grain(settings, of_slices)
        for each in reversed(self.grains):
            size = np.where(stamps < each.until, each.size, size) if each.of_slices == of_slices else size
        return stamps // size * size

    def unfilled(self, since: int) -> frozenset[Part]:
        """The parts that may lack predictions stamped from then on."""
        return frozenset(part for part, start in self.added.items() if since < start.until and part != RHYTHM)

    def lacking(self, span: Span, reach: int = 0) -> frozenset[Part]:
        """Those too for a span of panes, which may hold predictions from `reach` before it."""
        return self.unfilled(span.start - reach) | ({PANES} if self.served(span) != span else frozenset())

    def served(self, span: Span) -> Span:
        """The most of a span that the panes can give. A coarser one may hold events from beyond its edge."""
        sizes = self.kept.items()
        start = min((-(-max(span.start, since) // size) * size for size, since in sizes), default=span.start)
        ends = [span.end // size * size for size, since in sizes if span.end // size * size >= since]
        return Span(start, max([start, *ends])) if sizes else span


def _grain(settings: EngineSettings, of_slices: bool) -> int:
    return settings.longest.pane if of_slices else settings.grain


def _of_eras(first: int, end: int, rows: pl.DataFrame) -> pl.DataFrame:
    """Labels have no era, and go with the newest."""
    return rows.filter(
        pl.col(ERA).fill_null(0).is_between(first, end, "left") if ERA in rows else end == FOREVER
    )
