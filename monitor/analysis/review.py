"""What the panes add to a check on a change: a fall that is still young, one that is not over, and its start.

Nothing here remembers a verdict. Earlier ones are worked out again, from the panes and today's reference.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from monitor.analysis.margins import Criterion, Side, Subjects
from monitor.analysis.measure import Measures
from monitor.analysis.panes import WHOLE, Wanted
from monitor.analysis.settings import MIN_LABELLED
from monitor.analysis.stretches import Memo, Past
from monitor.base.settings import DAY, SECOND
from monitor.base.times import EPOCH, MICROSECOND
from monitor.engine.windows import REFERENCE_WINDOWS, Span
from monitor.tally import Bools, Floats, Ints
from monitor.tally.arrays import distinct

# Tails: a check goes on failing while a short stretch is suspect, or the window is not cleared.
_SUSPECT, _UNCLEARED = 0.03, 0.75
_WEEK = 7 * DAY
_ROWS_AT_ONCE = 2**19


class Failures(NamedTuple):
    """For each subject, the newest stretch that failed. Its length is 0 where the subject passes."""

    length: Ints
    end: Ints
    value: Floats
    rows: Floats
    chance: Floats


@dataclass(frozen=True, eq=False)
class Review:
    """A check's subjects through the past. Methods take and give rows of `subjects`."""

    past: Past
    criterion: Criterion
    now: Measures
    subjects: Subjects
    reference: Measures
    like: Ints  # the reference's group for each group
    tail: float

    @cached_property
    def sides(self) -> tuple[Side, Side]:
        """The window's and the reference's."""
        return self.criterion.sides(self.now, self.subjects, self.reference, self.like, self._tails)

    def failures(self, rows: Ints) -> Failures:
        """Going back pane by pane, a subject fails if a stretch that failed comes before any all-clear."""
        size, window = len(self.subjects.group), self.past.stretches.window
        lengths = np.array(self.past.lengths(self.criterion.metric))
        found = Failures(*np.zeros((2, size), np.int64), *np.full((3, size), np.nan))
        for ends in _in_chunks(np.arange(self.past.end, self.past.floor + window.size - 1, -window.pane)):
            if not len(rows):
                break
            row, end, length = (each.ravel() for each in np.meshgrid(rows, ends, lengths, indexing="ij"))
            own = self._own(row, end, length)
            fails, holds = self._judged(own, row, end, length).reshape(2, len(rows), len(ends), -1)
            decides: Bools = np.asarray(fails.any(axis=2) | ~holds.any(axis=2))
            each = np.arange(len(rows))
            newest = decides.argmax(axis=1)
            failed = fails[each, newest]
            # The window tells it if it can, and otherwise the stretch that shows it best.
            clearest = np.where(failed, self._strength(own, row).reshape(fails.shape)[each, newest], -np.inf)
            told = np.where(failed[:, -1], len(lengths) - 1, clearest.argmax(axis=1))
            cell = np.ravel_multi_index((each, newest, told), fails.shape)[failed.any(axis=1)]
            for column, values in zip(found, (length, end, own.value, own.rows, own.chance[0]), strict=True):
                column[row[cell]] = values[cell]
            rows = rows[~decides[each, newest]]
        return found

    def began(self, rows: Ints) -> Ints:
        """The start from which the data are most clearly beyond the bound, by ever finer steps."""
        past, window = self.past, self.past.stretches.window
        most, each = (past.end - past.floor) // window.pane, np.arange(len(rows))
        steps = 2 ** np.arange(most.bit_length() + 1)
        panes, step = np.tile(steps, (len(rows), 1)), None
        while True:
            length = panes.clip(1, most) * window.pane
            # What is longer than the window leaves out the newest pane, so it is measured once a pane.
            unused = (length > window.size) * window.pane
            row = rows.repeat(panes.shape[1])
            own = self._own(row, (past.end - unused).ravel(), (length - unused).ravel())
            chosen = self._strength(own, row).reshape(panes.shape).argmax(axis=1)
            best = length[each, chosen] // window.pane
            if step is not None and (step == 1).all():
                began: Ints = past.end - best * window.pane
                return began
            # A step is a power of two, and starts lie on its grid, so the answer stays put.
            reach = best if step is None else np.where(step > 1, step, 0)
            step = 2 ** np.frexp(np.maximum(reach // 4, 1) * 2 - 1)[1].astype(np.int64) // 2
            centre = np.where(reach > 0, best + (past.end // window.pane - best) % step, best)
            panes = centre[:, None] + np.where(reach > 0, step, 0)[:, None] * np.arange(-4, 5)

    def before_the_fall(self, rows: Ints) -> Floats:
        """Where the reference's oldest window shows a change: its value, or the drift from it."""
        assert self.past.oldest is not None
        criterion, of, (segments, place) = self.criterion, self.subjects.take(rows), self._segments
        oldest = self.past.stretches.measure_oldest(criterion, segments, self.past.oldest)
        tails = [self.tail]
        like = np.zeros(len(self.now.segments), np.int64)
        like[self.subjects.group] = place
        own, before = criterion.sides(self.now, of, oldest, like, tails)
        beyond = (criterion.excess(own.value, before.value) > 0) & (before.rows >= self._needed)
        shown = criterion.margins(own, before)[0] > 0
        if (unsure := beyond & ~shown).any():
            # A window may be too small to show what the reference, now that it has caught up, does show.
            theirs = np.zeros(len(self.reference.segments), np.int64)
            theirs[self.like[of.group[unsure]]] = like[of.group[unsure]]
            alike = Subjects(self.like[of.group[unsure]], of.class_[unsure])
            shown[unsure] = (
                criterion.margins(*criterion.sides(self.reference, alike, oldest, theirs, tails))[0] > 0
            )
        return np.where(
            beyond & shown, own.value if criterion.check.rule == "drift" else before.value, np.nan
        )

    @property
    def _tails(self) -> tuple[float, ...]:
        return self.tail, _SUSPECT, _UNCLEARED

    @property
    def _needed(self) -> int:
        return max(self.criterion.check.min_labelled, MIN_LABELLED)

    @cached_property
    def _segments(self) -> tuple[tuple[str, ...], Ints]:
        """Their words, and each subject's place among those."""
        groups, place = np.unique(self.subjects.group, return_inverse=True)
        words = (*self.now.segments.words, WHOLE)
        return tuple(words[code] for code in self.now.segments.word[groups].tolist()), place

    @cached_property
    def _identity(self) -> Ints:
        """A number for each subject, which it keeps from one reading to the next."""
        segments, place = self._segments
        numbers = self.past.stretches.numbered(segments)[place]
        return numbers * max(len(self.criterion.check.classes), 1) + self.subjects.class_

    @cached_property
    def _memo(self) -> Memo:
        """The newest window has been measured already."""
        basis = self.tail, self.reference if self.criterion.check.rule == "drift" else None
        memo = self.past.stretches.memo(self.criterion.metric.name, basis)
        keys = np.stack(np.broadcast_arrays(self.past.end, self.past.stretches.window.size, self._identity))
        memo(keys, lambda new: np.vstack(self.sides[0])[:, new])
        return memo

    def _strength(self, own: Side, row: Ints) -> Floats:
        """The excess over the bound, in units of what chance gives."""
        found = self.criterion.excess(own.value, self.sides[1].value[row]) / own.chance[0]
        return np.where(np.isnan(found), -np.inf, found)

    def _judged(self, own: Side, row: Ints, end: Ints, length: Ints) -> Bools:
        """Whether each stretch fails, and whether it keeps an earlier failure in force."""
        window = self.past.stretches.window
        fails, suspect, uncleared = self.criterion.margins(
            own, Side(*(each[..., row] for each in self.sides[1]))
        )
        is_window = length == window.size
        enough = own.rows >= np.where(is_window, self.criterion.check.min_labelled, self._needed)
        found = np.stack(
            [enough & (fails > 0), np.where(is_window, ~(uncleared <= 0), enough & (suspect > 0))]
        )
        found[1] |= found[0]
        if window.size >= DAY and not self.criterion.check.baseline:  # a baseline shares its night
            by_window = found[0, is_window].repeat(len(row) // is_window.sum())
            if len(doubted := (found[1] & ~is_window & ~by_window).nonzero()[0]):
                found[:, doubted] &= self._against_same_hours(row[doubted], end[doubted], length[doubted]) > 0
        for cell in found[0].nonzero()[0].tolist():
            found[0, cell] = not self.past.lost(Span(int(end[cell] - length[cell]), int(end[cell])))
        return found

    def _own(self, row: Ints, end: Ints, length: Ints) -> Side:
        def make(new: Ints) -> Floats:
            edges, found = np.stack([end - length, end], axis=1)[new, None], np.empty((5, len(new)))
            for batch, first, of in self._batches(row[new], edges):
                measured = self._measure(row[new[first]], edges[first], of)
                like = self.like[self.subjects.group[row[new[first]]]][measured.segments.span]
                found[:, batch] = np.vstack(
                    self.criterion.later(measured, of, self.reference, like, self._tails)
                )
            return found

        found = self._memo(np.stack([end, length, self._identity[row]]), make)
        return Side(found[0], found[1], found[2:])

    def _against_same_hours(self, row: Ints, end: Ints, length: Ints) -> Floats:
        """The margins of stretches over the same hours of earlier days, or weeks. A night may be no day."""
        ends, place = np.unique(end, return_inverse=True)
        earlier = np.array([self._same_hours(each) for each in ends.tolist()])[place]
        is_kept = earlier - length[:, None] >= self.past.floor

        def make(new: Ints) -> Floats:
            edges, found = np.stack([end - length, end], axis=1)[new, None], np.empty((2, len(new)))
            others = np.stack([earlier - length[:, None] * is_kept, earlier], axis=2)[new]
            for batch, first, of in self._batches(row[new], np.hstack([edges, others])):
                own, before = (self._measure(row[new[first]], each[first], of) for each in (edges, others))
                sides = self.criterion.sides(own, of, before, own.segments.span, self._tails[:2])
                found[:, batch] = np.where(
                    sides[1].rows >= self._needed, self.criterion.margins(*sides), np.nan
                )
            return found

        memo = self.past.stretches.memo((self.criterion.metric.name, "same hours"), self.tail)
        return memo(np.stack([end, length, self._identity[row], is_kept.sum(axis=1)]), make)

    def _same_hours(self, end: int) -> list[int]:
        """By the model's own clocks, which move in spring and autumn."""
        window, zone = self.past.stretches.window, ZoneInfo(self.past.stretches.settings.timezone)
        period = window.size // _WEEK * _WEEK or window.size // DAY * DAY
        local = datetime.fromtimestamp(end // SECOND, zone)
        earlier = (local - turn * period * MICROSECOND for turn in range(1, REFERENCE_WINDOWS + 1))
        return [round((each - EPOCH) / MICROSECOND / window.pane) * window.pane for each in earlier]

    def _batches(self, row: Ints, edges: Ints) -> Iterator[tuple[Ints, Ints, Subjects]]:
        """Some of the rows at a time, to spare the memory; one for each stretch; and them as its subjects."""
        of = self.subjects.take(row)
        keys, stretch = distinct(np.stack([edges[:, 0, 1], edges[:, 0, 0], of.group]))
        example = np.empty(keys.shape[1], np.int64)
        example[stretch] = np.arange(len(row))
        windows = np.diff(edges[example]).sum(axis=(1, 2)) / self.past.stretches.window.size
        rows = np.minimum(self.now.tally.amount("predictions")[keys[2]] * windows, _ROWS_AT_ONCE // 16)
        number = rows.cumsum() // _ROWS_AT_ONCE
        for each in np.unique(number):
            [stretches], [batch] = (number == each).nonzero(), (number[stretch] == each).nonzero()
            yield batch, example[stretches], Subjects(stretch[batch] - stretches[0], of.class_[batch])

    def _measure(self, row: Ints, edges: Ints, of: Subjects) -> Measures:
        segments, place = self._segments
        used, own = np.unique(place[row], return_inverse=True)
        wanted = Wanted([segments[each] for each in used], own, self.criterion.features(np.unique(of.class_)))
        return self.past.stretches.own.measure(self.criterion.needs, wanted, edges)


def _in_chunks(ends: Ints) -> list[Ints]:
    """Most subjects are decided by the newest few."""
    return [each for each in np.split(ends, [1, 5, 21, 85]) if len(each)]
