"""Readings: the one long table that every output shows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.engine.segments import Segment
from monitor.engine.windows import View
from monitor.tally import Bools, Floats, Ints
from monitor.tasks.stats import Texts

ALL = "all"  # the dimension and segment of the whole population, and the window of the reference
CHECK_FAILING = "check_failing"

_TIME = pl.Datetime("us", "UTC")
COLUMNS = pl.Schema(
    [
        ("at", _TIME),
        *((name, pl.String) for name in ("model", "view", "window")),
        *((name, _TIME) for name in ("start", "end")),
        *((name, pl.String) for name in ("dimension", "segment", "metric", "class", "predicted_class")),
        *((name, pl.Float64) for name in ("value", "lower", "upper")),
        ("reason", pl.String),
    ]
)
_WHOLE = f"{ALL}\0{ALL}"


class Row(NamedTuple):
    dimension: str
    segment: str
    metric: str
    class_: str | None  # for a check, its name
    predicted_class: str | None
    value: float | None
    lower: float | None
    upper: float | None
    reason: str | None


@dataclass(frozen=True, eq=False)
class Rows:
    """Readings as columns, in their order. Each text is a place in a vocabulary, or -1."""

    segments: Sequence[str]  # a tally's words. -1 is the whole population.
    metrics: Sequence[str]
    classes: Sequence[str]
    codes: Ints  # the segment, metric, class and predicted class
    numbers: Floats  # the value and its bounds, or NaN
    reason: Texts
    span: Ints  # which of the spans that were measured together

    def __len__(self) -> int:
        return len(self.reason)

    def __getitem__(self, rows: slice | Bools | Ints) -> "Rows":
        columns = self.codes[:, rows], self.numbers[:, rows], self.reason[rows], self.span[rows]
        return Rows(self.segments, self.metrics, self.classes, *columns)

    def __iter__(self) -> Iterator[Row]:
        """For the few that are put into words."""
        segments, classes = (*self.segments, _WHOLE), (*self.classes, None)
        numbers = np.where(np.isnan(self.numbers), None, self.numbers)  # type: ignore[call-overload]
        for segment, metric, class_, predicted, *rest in zip(
            *self.codes.tolist(), *numbers, self.reason, strict=True
        ):
            dimension, _, value = segments[segment].partition("\0")
            yield Row(dimension, value, self.metrics[metric], classes[class_], classes[predicted], *rest)

    @property
    def value(self) -> Floats:
        value: Floats = self.numbers[0]
        return value

    @property
    def of_whole(self) -> Bools:
        whole: Bools = self.codes[0] < 0
        return whole

    @property
    def plain(self) -> Bools:
        """The rows with no class."""
        plain: Bools = self.codes[2] < 0
        return plain

    @property
    def check(self) -> str | None:
        """Its name, if these are a check's verdicts."""
        return self.classes[0] if CHECK_FAILING in self.metrics[:1] else None

    def of_metric(self, *names: str) -> Bools:
        wanted: Bools = np.array([each in names for each in self.metrics], bool)[self.codes[1]]
        return wanted

    def of_segment(self, dimension: str, segment: str) -> Bools:
        word = f"{dimension}\0{segment}"
        wanted: Bools = np.array([each == word for each in (*self.segments, _WHOLE)])[self.codes[0]]
        return wanted

    def by_span(self, spans: int) -> list["Rows"]:
        return [
            self[start:end] for start, end in pairwise(self.span.searchsorted(np.arange(spans + 1)).tolist())
        ]

    def noting(self, note: str | Texts | None, where: Bools | bool = True) -> "Rows":
        """With a note beside each value: the same one, or each row's own."""
        if note is None:
            return self
        notes = np.broadcast_to(np.asarray(note, object), len(self))
        reason, defined = self.reason.copy(), ~np.isnan(self.value) & where & notes.astype(bool)
        has_own = defined & reason.astype(bool)
        reason[has_own] = notes[has_own] + "; " + reason[has_own]
        reason[defined & ~has_own] = notes[defined & ~has_own]
        return replace(self, reason=reason)


class Block(NamedTuple):
    """Rows that share a span. A view of a window has several: its metrics, its drift, its feeds, each check.

    Rows that have not changed since the last snapshot are the same object, so outputs can cache by identity.
    """

    view: str
    window: str
    start: int | None
    end: int | None
    rows: Rows


class Failure(NamedTuple):
    """Where a check fails."""

    dimension: str
    segment: str
    metric: str  # the one that was judged, which may be a stand-in
    class_: str | None  # of several, the worst
    view: View
    began: int | None = None  # only a change that the panes show has a start


class Difference(NamedTuple):
    """One metric of one segment, against its baseline. If it is paired, both values are on the shared ids."""

    dimension: str
    segment: str
    who: str  # the segment; or for one that is crossed with the version, that version
    where: str  # and the rest of it, as in "country = DE"
    metric: str
    class_: str | None = None
    value: float | None = None
    baseline: float | None = None
    difference: float | None = None
    lower: float | None = None
    upper: float | None = None
    relative: float | None = None
    rows: int = 0  # the pairs, or the smaller side
    paired: bool = False
    clearly: str = ""  # "worse" or "better", allowing for the number of segments
    reason: str = ""  # "paired", "unpaired", or why there is no difference


class Contrast(NamedTuple):
    """A dimension's segments against its baseline."""

    dimension: str
    baseline: str
    differences: Sequence[Difference]  # the worst segment's first, and its headline first
    worse_in: Sequence[Difference]  # where a version's headline is clearly worse
    pooled: bool  # whether the whole population holds several answers to an id
    doubt: str | None = None


class Snapshot(NamedTuple):
    """A model's readings at one time."""

    at: int | None
    model: str
    blocks: tuple[Block, ...] = ()
    ends: Mapping[tuple[str, str], int] = {}  # by view and window, empty windows too
    warnings: tuple[str, ...] = ()  # what looks wrong with the set-up
    damaged: Mapping[tuple[str, str], str] = {}  # by view and window: why it may have lost events
    failures: Mapping[str, Sequence[Failure]] = {}  # by check, worst first
    contrasts: Mapping[tuple[str, str], Sequence[Contrast]] = {}  # by view and window, for the soonest view
    filling: Sequence[str] = ()  # what a change of settings has left incomplete
    from_scores: Mapping[str, Sequence[Segment]] = {}  # by window: where the nowcast rests mostly on scores

    def rows(self, view: str, window: str, metric: str) -> Iterator[Row]:
        for block in self.blocks:
            if (block.view, block.window) == (view, window):
                yield from block.rows[block.rows.of_metric(metric)]


def table(snapshots: Iterable[Snapshot]) -> pl.DataFrame:
    blocks = [
        ((snapshot.at, snapshot.model, *block[:4]), block.rows)
        for snapshot in snapshots
        for block in snapshot.blocks
    ]
    if not blocks:
        return pl.DataFrame(schema=COLUMNS)
    heads, parts = zip(*blocks, strict=True)
    owner = np.arange(len(parts), dtype=np.uint32).repeat(list(map(len, parts)))
    codes, numbers = (
        np.concatenate([getattr(each, name) for each in parts], axis=1) for name in ("codes", "numbers")
    )

    def spelt(vocabulary: str, lacking: str | None, *columns: int) -> tuple[pl.Series, list[pl.Series]]:
        """The distinct vocabularies as one, and the rows' places in that."""
        words, firsts = list[str | None](), {}
        for own in (getattr(each, vocabulary) for each in parts):
            if id(own) not in firsts:
                firsts[id(own)] = len(words) + 1
                words += [lacking, *own]
        first = np.array([firsts[id(getattr(each, vocabulary))] for each in parts])[owner]
        return pl.Series(words, dtype=pl.String), [
            pl.Series(first + codes[each], dtype=pl.UInt32) for each in columns
        ]

    (segments, [segment]), (metrics, [metric]) = spelt("segments", _WHOLE, 0), spelt("metrics", None, 1)
    classes, of_classes = spelt("classes", None, 2, 3)
    columns = [
        *pl.DataFrame(heads, list(COLUMNS.items())[:6], orient="row")[owner],
        *segments.str.splitn("\0", 2).struct.unnest()[segment],
        metrics.gather(metric),
        *map(classes.gather, of_classes),
        *(pl.Series(each, nan_to_null=True) for each in numbers),
        pl.Series(np.concatenate([each.reason for each in parts]).tolist(), dtype=pl.String),
    ]
    return pl.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
