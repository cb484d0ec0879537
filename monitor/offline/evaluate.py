"""Judging in hindsight: the whole input, or each piece of it, with every label that it will ever have."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from monitor.analysis import blame, checks, comparison, contrasts, warnings
from monitor.analysis.comparison import Compared
from monitor.analysis.drift import drift
from monitor.analysis.explanation import Comparison
from monitor.analysis.measure import Measures, Reference, as_reference, measure
from monitor.analysis.nowcast import FromScores
from monitor.analysis.reader import Saved
from monitor.analysis.readings import ALL, Block, Contrast, Rows, Snapshot
from monitor.analysis.segments import of_version, versions
from monitor.analysis.settings import Check
from monitor.base.errors import InputError
from monitor.base.figures import counted
from monitor.base.settings import SECOND
from monitor.base.values import iso
from monitor.engine import shadows
from monitor.engine.deltas import in_batches, tally_all, tally_predictions, tally_slices, within
from monitor.engine.events import Events
from monitor.engine.join import Changes, join, signed
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER, Span
from monitor.offline import edges, joining, overlap, splits
from monitor.offline import inputs as reading
from monitor.offline.contest import Contest
from monitor.offline.inputs import Inputs, Reader, read_here
from monitor.offline.options import Chosen
from monitor.offline.parts import Progress, Tallied, silently
from monitor.offline.spill import Sorted
from monitor.offline.splits import Piece, Split
from monitor.outputs.summary import Summary
from monitor.stores import references
from monitor.tally import EMPTY, Bools, Tally, merge, summed
from monitor.tally.table import folded
from monitor.tasks.stats import row_count

_TELLING = 200  # rows, from which one piece can show a fault that the whole input hides
_MOST_DOUBTED = 2**17  # cells, after which further pieces are searched for faults only one by one
_FIXED = -FOREVER  # a fixed reference is tallied as a piece before all others

_POOLED = "Several versions answered the same ids, so the whole population and its segments pool them."
Causes = Literal["headline", "every metric"] | None  # what the features' slices are tallied for


@dataclass
class Evaluation:
    model: Chosen
    window: str
    summary: Summary
    span: Span | None  # of the predictions
    split: Split
    tallies: Sorted  # by piece
    reference: Saved | None
    spelt: warnings.Spelt
    progress: Progress = silently
    doubt: str | None = None  # about comparing the versions over the whole input
    candidate: str | None = None  # the version that a gate is to judge

    @cached_property
    def measures(self) -> Measures:
        """All the pieces as one."""
        return measure(self.whole().tally, self.model.settings)

    @property
    def compared(self) -> Compared:
        return comparison.compared(self.measures, self.model.settings)

    @property
    def contrasts(self) -> list[Contrast]:
        settings = self.model.settings
        return contrasts.contrasts(self.compared, settings, None, self.doubt) if settings.baselines else []

    def periods(self) -> Iterator[tuple[int, Tally]]:
        """The pieces of a split, by number. Without one, they are parts of the only piece."""
        for numbers, tally in self._chunks():
            parts = tally.split()
            yield from ((number, merge([parts[number]])) for number in numbers)

    def whole(self) -> Saved:
        """All the pieces as one."""
        return Saved(self.total(range(_FIXED + 1, FOREVER)), *(self.span or (None, None)))

    def total(self, pieces: range) -> Tally:
        """The sum of the pieces with these numbers, with the features' slices."""
        return summed(part.pooled() for part in self.tallies.parts(pieces.start, pieces.stop))

    def snapshots(self) -> Iterator[Snapshot]:
        name, settings = self.model
        saved, reference, wholes = self.reference, None, list[Tally]()
        unjudged: dict[str, str | None] = {}  # why not, until a check has had a verdict
        judged: set[str] = set()
        signs: list[str] = []
        blind = Counter[str]()  # for each check, the pieces whose nowcast gave no verdict
        for numbers, pieces, measured in self._measured():
            blocks: list[Block] = []
            if reference is None and (saved or self.window != ALL):
                saved = saved or Saved(_piece(measured, 0), pieces[0].start, pieces[0].end)
                reference = Reference(*(as_reference(saved.tally, settings, each) for each in (False, True)))
                own = [each for part in reference if not part.empty for each in (part, *self._against(part))]
                blocks = [Block("reference", ALL, *saved[1:], each.rows) for each in own]
            both = self._with_distances(measured, reference)
            alone = self._of_candidate(measured, reference) or both
            lacking, nowcasts = self._nowcasts(measured)
            verdicts = {
                each: self._judged(
                    each, both if settings.between_versions(each) else alone, nowcasts, lacking, reference
                )
                for each in settings.all_checks
                if each.configured
            }
            judged |= {check.name for check, rows in verdicts.items() if not np.isnan(rows.value).all()}
            unjudged |= {check.name: rows.reason[-1] for check, rows in verdicts.items()}
            self.summary.warn(warnings.of_segments(measured.segments, settings))
            self.summary.warn(
                warnings.of_features(measured, settings) + warnings.of_pairs(measured, settings)
            )
            is_pooled = measured.pooled is not None and measured.pooled.any() and not self.candidate
            if is_pooled and _POOLED not in self.summary.notes:
                self.summary.notes.append(_POOLED)
            if self.window != ALL:
                if sum(map(len, wholes)) < _MOST_DOUBTED:
                    wholes = folded([*wholes, versions(measured.tally.whole).pooled()])
                signs = signs or _signs_in_pieces(measured, settings, self.spelt)
            values = zip(*(self._rows(each).by_span(len(pieces)) for each in both), strict=True)
            estimates = [each.rows.by_span(len(pieces)) for each in nowcasts]
            for place, (number, piece, parts) in enumerate(zip(numbers, pieces, values, strict=True)):
                found = [("settled", rows.noting(piece.note)) for rows in parts]
                found += [("nowcast", each[place].noting(piece.note)) for each in estimates if lacking[place]]
                for check, rows in verdicts.items():
                    if lacking[place] and _is_on(check, nowcasts):
                        found.append(("nowcast", told := rows[rows.span == place]))
                        blind[check.name] += bool(np.isnan(told.value).all())
                    else:
                        found.append(("settled", self._explained(rows[rows.span == place], check, number)))
                own_blocks = (
                    Block(view, self.window, piece.start, piece.end, rows)
                    for view, rows in found
                    if len(rows)
                )
                thin = {self.window: nowcasts[0].from_scores_in(place)} if lacking[place] else {}
                yield Snapshot(piece.end, name, (*own_blocks, *blocks), from_scores=thin)
                blocks = []
            if self.window == ALL:
                self._doubt(measured, [])
            elif self.span and (end := pieces[-1].end):
                self.progress(
                    "measuring", min(1, (end - self.span.start) / (self.span.end - self.span.start))
                )
        if self._scores and unjudged.keys() - judged:
            lack = self._scores[0].lack
            advice = "A check judges the estimate from the scores only if it has `view: nowcast`."
            self.summary.notes.append(
                f"There is no estimate from the scores, since {lack}." if lack else advice
            )
        if wholes:
            self._doubt(measure(merge(wholes), settings), signs)
        self.summary.warn(
            [
                f"check {each} could not be judged: {why}."
                for each, why in unjudged.items()
                if each not in judged
            ]
            + [
                f"check {each} could not be judged in {counted(pieces, 'piece')}, for lack of labels."
                for each, pieces in blind.items()
                if pieces and each in judged
            ]
        )

    def _nowcasts(self, measured: Measures) -> tuple[Bools, list[Measures]]:
        """Which pieces get one, since they lack labels. And those of all the pieces, if any does."""
        tally, wholes = measured.tally, measured.segments.wholes
        lacking = (row_count(tally, labels=True) < row_count(tally, labels=False))[:wholes]
        if not lacking.any() or self._scores is None:
            return np.zeros_like(lacking), []
        scores, classes = self._scores
        found = scores.in_hindsight(measured, classes)
        return lacking, [found, *self._against(found)]

    @cached_property
    def _scores(self) -> tuple[FromScores, tuple[str, ...]] | None:
        """With the classes of the whole input, so that it is no matter which pieces are measured together."""
        settings = self.model.settings
        if not (settings.goes_by_scores and settings.classifier and self.reference) or self.candidate:
            return None
        scores = FromScores(settings, settings.classifier, self.reference.tally)
        return scores, scores.training.classes(tally for _, tally in self._chunks())

    def _judged(
        self,
        check: Check,
        measured: list[Measures],
        nowcasts: list[Measures],
        lacking: Bools,
        reference: Reference | None,
    ) -> Rows:
        """A check on the nowcast judges it in the pieces that have one."""
        task = self.model.settings.task
        own = checks.judge(check, measured, reference, task).rows
        if not _is_on(check, nowcasts):
            return own
        other = checks.judge(check, nowcasts, reference, task).rows
        is_other = lacking[own.span]
        return replace(
            own,
            numbers=np.where(is_other, other.numbers, own.numbers),
            reason=np.where(is_other, other.reason, own.reason),
        )

    def _against(self, measured: Measures) -> list[Measures]:
        settings = self.model.settings
        return [comparison.compared(measured, settings)] if settings.baselines else []

    def _with_distances(self, measured: Measures, reference: Reference | None) -> list[Measures]:
        """From the baselines, and from the reference."""
        drifts = [drift(measured, reference, self.model.settings.task)] if reference else []
        return [measured, *self._against(measured), *drifts]

    def _of_candidate(self, measured: Measures, reference: Reference | None) -> list[Measures]:
        """At a gate, checks judge the candidate alone."""
        settings = self.model.settings
        if not (self.candidate and settings.checks):
            return []
        tally = of_version(measured.tally.whole, settings, self.candidate)
        return self._with_distances(measure(tally, settings, spans=measured.segments.spans), reference)

    def _rows(self, measured: Measures) -> Rows:
        rows = measured.rows
        if not isinstance(measured, Compared) or self.window != ALL:
            return rows
        by_version = [word.partition("\0")[0] in self.model.settings.by_version for word in rows.segments]
        return rows.noting(self.doubt, np.array([*by_version, False])[rows.codes[0]])

    def review(self, whole: Measures) -> None:
        """The warnings of `snapshots`, for a caller that has measured the whole input itself."""
        settings = self.model.settings
        self.summary.warn(
            warnings.of_segments(whole.segments, settings) + warnings.of_features(whole, settings)
        )
        self._doubt(whole, [])

    def _explained(self, verdicts: Rows, check: Check, piece: int | None) -> Rows:
        """With the first cause of a failure in one piece, or in them all."""
        settings, [metric] = self.model.settings, check.metrics
        if self.candidate and not settings.between_versions(check):
            failing = verdicts.value == 1
            return replace(
                verdicts,
                reason=np.where(
                    failing, [f"in {self.candidate}, {each}" for each in verdicts.reason], verdicts.reason
                ),
            )
        if not (verdicts.value == 1).any() or not blame.can_have_causes(metric, settings) or not self._before:
            return verdicts
        now = self.whole().tally if piece is None else self.total(range(piece, piece + 1))
        of = Comparison(self._before, now, earlier="in the reference")
        return blame.with_cause(verdicts, check, blame.first_cause(of, settings, metric))

    @cached_property
    def _before(self) -> Tally:
        """The reference, with the features' slices."""
        if self.reference or self.window == ALL:
            return self.reference.tally if self.reference else EMPTY
        [first, *_], _ = next(self._chunks())
        return self.total(range(first, first + 1))

    def _doubt(self, whole: Measures, signs: list[str]) -> None:
        settings = self.model.settings
        self.summary.doubt(
            (warnings.of_whole(whole, settings, self.spelt) or signs) + warnings.of_coverage(whole, settings)
        )

    def _chunks(self) -> Iterator[tuple[list[int], Tally]]:
        """The numbers of some pieces, and their tally."""
        for _, tallies in self.tallies.chunks(without=("fixed", "slices")):
            if tally := merge(tallies.values()):
                yield tally.leading(), tally

    def _measured(self) -> Iterator[tuple[Sequence[int | None], list[Piece], Measures]]:
        settings = self.model.settings
        if self.window != ALL:
            for numbers, tally in self._chunks():
                yield (
                    numbers,
                    list(map(self.split.piece, numbers)),
                    measure(tally, settings, spans=np.array(numbers)),
                )
        elif not self.measures.empty:
            yield [None], [Piece(*(self.span or (None, None)))], self.measures


def _is_on(check: Check, nowcasts: list[Measures]) -> bool:
    """Where no nowcast can be made, the labels that there are stand in."""
    return check.view == "nowcast" and bool(nowcasts) and nowcasts[0].from_scores is not None


def _piece(measured: Measures, place: int) -> Tally:
    assert measured.segments.spans is not None
    number = measured.segments.spans[place]
    return merge([measured.tally.whole.between(number, number + 1).pooled()])


def _signs_in_pieces(measured: Measures, settings: EngineSettings, spelt: warnings.Spelt) -> list[str]:
    """The first that a large piece shows."""
    sizes = measured.tally.amount("predictions")[: measured.segments.wholes]
    large = np.flatnonzero(sizes >= _TELLING).tolist()
    signs = (warnings.of_whole(measured, settings, spelt, span) for span in large)
    return next(filter(None, signs), [])[:1]


def evaluate(
    model: Chosen,
    predictions: Any,
    labels: Any = None,
    split: str | None = None,
    as_of: int | None = None,
    max_rejected: float = 0.01,
    progress: Progress = silently,
    in_periods: bool = False,
    reader: Reader = read_here,
    choose_edges: bool = False,
    causes: Causes = None,
    contest: Contest | None = None,
) -> Evaluation:
    """`in_periods` keeps the time of the predictions, for a report, even where there is no split.

    A `contest` says where the predictions are, and keeps only the time in which both of its versions ran.
    """
    settings = model.settings
    splits.refuse_ambiguous(split or "")
    by_time = splits.by_time(split, settings.timezone) if split and not splits.is_rows(split) else None
    saved = references.load(settings)
    roles = reading.roles_of(
        settings, labels is not None, timed=bool(by_time or settings.fixed) or as_of is not None
    )
    labelled = settings.task.needs_labels and settings.default is None and not settings.goes_by_scores
    until = FOREVER if as_of is None else as_of
    inputs = reading.read(
        settings,
        (contest.entries if contest else predictions, labels),
        roles,
        until,
        max_rejected,
        labelled,
        progress,
        reader,
    )
    model = edges.chosen(model, inputs.parts) if choose_edges else model
    if settings.goes_by_scores and labels is None and not inputs.has_labels:
        reading.tell_if_unlabelled(inputs)
        # With no labels at all, silence says nothing.
        model = model._replace(settings=model.settings.but(default_label=None))
    settings = model.settings

    span = None if inputs.timeless else inputs.spans["prediction"]
    ripe = ripe_span(settings, inputs.span, as_of)
    candidate = overlap.candidate(inputs, contest.candidate) if contest else None
    kept, doubt = overlap.chosen(inputs, candidate)
    span = span and Span(max(span.start, kept.start), min(span.end, ripe.end, kept.end))
    prepare, joined, timed = joining.preparation(inputs, None), inputs.joined, not inputs.timeless

    def changed(part: Events) -> tuple[Changes, Counter[str]]:
        changes, counts = changes_of(prepare(part), settings, joined, ripe, timed)
        return within(changes, kept) if kept.end < FOREVER else changes, counts

    if by_time and span:
        cut = by_time(span)
    elif split:
        cut = splits.by_rows(
            int(split), inputs.parts, lambda part: changed(part)[0].made, span is not None, joined
        )
    elif in_periods and span:
        cut = splits.automatic(span, inputs.summary.rows, settings.timezone)
    else:
        cut = splits.whole(span)

    def tallied(part: Events) -> Tallied:
        changes, counts = changed(part)
        return tally_part(changes, settings, cut.numbers, causes), counts

    tallies, counts = inputs.parts.tally(tallied, progress)
    joining.conclude(inputs, counts)
    inputs.summary.warn(warnings.of_baselines(inputs.segments, settings))
    tell_unripe(inputs, counts["unripe"], ripe)
    if settings.fixed:
        _, first = next(iter(tallies), (_FIXED, {}))
        saved = Saved(merge([first.get("fixed", EMPTY)]), *settings.fixed)
        if not saved.tally:
            inputs.summary.warn(["No prediction is stamped within the reference's `from` and `to`."])
    return Evaluation(
        model,
        split or ALL,
        inputs.summary,
        span,
        cut,
        tallies,
        saved,
        inputs.spelt,
        progress,
        doubt,
        candidate,
    )


def ripe_span(settings: EngineSettings, events: Span | None, as_of: int | None) -> Span:
    """The stamps of the predictions that can be judged. Silence means nothing until the wait is over."""
    if settings.default is None or settings.label_wait is None or events is None:
        return Span(-FOREVER, FOREVER)
    return Span(-FOREVER, (events.end if as_of is None else as_of) - settings.label_wait)


def tell_unripe(inputs: Inputs, unripe: int, ripe: Span) -> None:
    if not unripe:
        return
    last = iso((ripe.end - 1) // SECOND * SECOND)
    left_out = f"{unripe:,} predictions, after {last}, are left out: their wait for a label is not over."
    if ripe.end <= inputs.spans["prediction"].start:
        raise InputError(f"all {left_out} If every label has come, give a later --as-of.")
    inputs.summary.warn([f"{left_out} If every label has come, give a later --as-of."])


def changes_of(
    part: Events, settings: EngineSettings, joined: bool, ripe: Span, timed: bool
) -> tuple[Changes, Counter[str]]:
    """The predictions of one part that count, and what the summary needs to know."""
    changes = join(part, None, settings)[1] if joined else _as_they_stand(part, settings)
    counts = joining.counted(part, changes, settings)
    if not timed:
        changes = changes._replace(labelled=changes.labelled.with_columns(label_ts=pl.lit(None, pl.Int64)))
    if ripe.end < FOREVER:
        made, changes = len(changes.made), within(changes, ripe)
        counts["unripe"] = made - len(changes.made)
    return changes, counts


def tally_part(
    changes: Changes,
    settings: EngineSettings,
    numbers: Callable[[pl.DataFrame], np.ndarray],
    causes: Causes = None,
) -> Iterator[dict[str, Tally]]:
    """Tallies by piece."""
    for some in in_batches(changes, settings):
        yield tally_predictions(some, settings, lambda rows: [numbers(rows)])
        if causes:
            yield {
                "slices": tally_slices(some, settings, lambda rows: [numbers(rows)], causes == "every metric")
            }
        if settings.fixed:
            inside = within(some, settings.fixed)
            yield {"fixed": tally_all(inside, settings, lambda rows: [np.full(len(rows), _FIXED)])}


def _as_they_stand(part: Events, settings: EngineSettings) -> Changes:
    """Each row is a prediction with its own label."""
    made, labels = signed(part.predictions, 1), signed(part.labels, 1)
    if settings.task.samples and made["id"].has_nulls():
        content = made.select(pl.struct(pl.exclude("row")).struct.json_encode().alias("content"))
        # Equal rows are numbered, or a sample would take them for one.
        names = content.select(pl.concat_str("content", pl.int_range(pl.len()).over("content"))).to_series()
        made = made.with_columns(pl.col("id").fill_null(names))
    own = labels.select("row", "label", label_ts="ts")
    labelled = made.hstack(own.drop("row")) if made["row"].equals(own["row"]) else made.join(own, on="row")
    labelled = labelled.with_columns(pl.col("label_ts").fill_null(pl.col("ts")))
    changes = Changes(made, made, labelled, labels, labelled)
    if not settings.paired_with:
        return changes
    pairs = shadows.by_id(made.join(own, on="row", how="left"), settings)
    return changes._replace(paired=(pairs.drop("label", "label_ts"), pairs.drop_nulls("label")))
