"""From timelines and a time to readings. What has not changed is not worked out again."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog, checks, comparison, contrasts, feeds, filling, views, warnings
from monitor.analysis.blame import Blame
from monitor.analysis.cache import Latest
from monitor.analysis.checks import Verdicts
from monitor.analysis.comparison import Compared
from monitor.analysis.damage import INCOMPLETE, Contents, Damage, damage
from monitor.analysis.drift import drift
from monitor.analysis.filling import Lacking
from monitor.analysis.measure import Measures, Reference, as_reference, measure
from monitor.analysis.nowcast import Nowcaster
from monitor.analysis.readings import ALL, Block, Contrast, Failure, Rows, Snapshot
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.analysis.stretches import Past, Stretches
from monitor.engine.losses import Loss
from monitor.engine.parts import PANES, Part
from monitor.engine.timelines import Timelines
from monitor.engine.windows import Span, View, Window, trailing
from monitor.tally import EMPTY, Bools, Tally, merge


class Saved(NamedTuple):
    """A saved reference."""

    tally: Tally
    start: int | None
    end: int | None


class _Now(NamedTuple):
    clock: int
    losses: Sequence[Loss]


class _Reference(NamedTuple):
    measures: Reference
    damage: Mapping[bool, str | None]  # the reason, for the metrics that need labels and for the others
    lacking: Mapping[bool, Lacking]


class Reader:
    def __init__(
        self,
        model: str,
        settings: AnalysisSettings,
        timelines: Timelines,
        saved: Saved | None,
        timed: bool = True,
    ) -> None:
        self._model, self._settings, self._timelines, self._saved = model, settings, timelines, saved
        self._latest = Latest()
        self._metrics = {view: views.metrics(view, settings) for view in views.TIMELINES}
        self._blame = Blame(settings, timelines, saved.tally if saved else None)
        task = settings.classifier
        self._nowcaster = (
            Nowcaster(settings, task, timelines, saved.tally if saved else None, timed) if task else None
        )

    def read(
        self, clock: int, open_gaps: Sequence[Loss] = (), spelt: warnings.Spelt | None = None
    ) -> Snapshot:
        settings, now = self._settings, _Now(clock, (*self._timelines.losses, *open_gaps))
        reference, reference_blocks = self._reference(now)
        blocks: list[Block] = []
        ends: dict[tuple[str, str], int] = {}
        damaged: dict[tuple[str, str], str | None] = {}
        failures: dict[str, Sequence[Failure]] = {}
        longest: dict[View, Measures] = {}
        told: dict[tuple[str, str], Sequence[Contrast]] = {}
        nowcasts, unfilled = {}, reference.lacking[False] | reference.lacking[True]
        names = filling.names(unfilled, "the reference")
        if self._nowcaster:
            nowcasts = self._nowcaster.measures(clock, lambda window: self._measures("recent", window, clock))
        for view in settings.shown_views:
            for window in settings.windows:
                span, harm = settings.span(view, window, clock), self._damage(view, window, now)
                measures = nowcasts[window] if view == "nowcast" else self._measures(view, window, clock)
                lacking = filling.of_window(view, window, clock, settings, self._timelines)
                found = list(self._rows(view, window, measures, harm, lacking, reference, now))
                unfilled |= lacking
                names |= filling.names(lacking, f"{view} {window.name}")
                blocks += [Block(view, window.name, *span, rows) for rows, _ in found if len(rows)]
                failures |= {rows.check or "": failed for rows, failed in found if failed}
                ends[view, window.name], damaged[view, window.name] = span.end, harm.reason
                if settings.baselines and view == settings.soonest(
                    settings.metrics[settings.task.headlines[0]]
                ):
                    given = self._compared((view, window.name), measures), settings, None, harm.reason
                    told[view, window.name] = self._latest(("contrasts", window), contrasts.contrasts, *given)
                if window == settings.longest and view != "nowcast":
                    longest[view] = measures
        if (end := self._reference_span(clock, needs_labels=True)[1]) is not None:
            ends["reference", ALL] = end
            damaged["reference", ALL] = reference.damage[True] or reference.damage[False]
        reasons = {slot: reason for slot, reason in damaged.items() if reason}
        signs, every = self._warnings(longest, spelt or {}, unfilled), (*blocks, *reference_blocks)
        thin = {window.name: each.from_scores_in(0) for window, each in nowcasts.items()}
        return Snapshot(clock, self._model, every, ends, signs, reasons, failures, told, sorted(names), thin)

    def reference(self, clock: int) -> Reference:
        return self._reference(_Now(clock, self._timelines.losses))[0].measures

    def _measures(self, view: View, window: Window, clock: int) -> Measures:
        slot, span = (view, window.name), self._settings.span(view, window, clock)
        totals = (self._total(name, slot, span) for name in views.TIMELINES[view])
        return self._latest(
            slot, lambda *own: measure(merge(own), self._settings, self._metrics[view]), *totals
        )

    def _total(self, timeline: str, slot: Hashable, span: Span) -> Tally:
        """Of as much as the panes can give. The nowcast shares the totals of whole spans."""
        served = self._timelines.eras.served(span)
        return self._timelines.total(timeline, slot if served == span else ("served", slot), served)

    def _compared(self, slot: Hashable, measures: Measures) -> Compared:
        return self._latest(
            ("compared", slot), partial(comparison.compared, settings=self._settings), measures
        )

    def _with_comparisons(self, slot: Hashable, measures: Measures) -> list[Measures]:
        return [measures, self._compared(slot, measures)] if self._settings.baselines else [measures]

    def _rows(
        self,
        view: View,
        window: Window,
        measures: Measures,
        harm: Damage,
        lacking: Lacking,
        reference: _Reference,
        now: _Now,
    ) -> Iterator[tuple[Rows, Sequence[Failure]]]:
        settings, timelines, slot = self._settings, self._timelines, (view, window.name)
        measured = self._with_comparisons(slot, measures)
        if view != "nowcast":
            measured.append(self._latest(("drift", slot), drift, measures, reference.measures, settings.task))
        for place, each in enumerate(() if measures.empty else measured):
            is_drift = place and not isinstance(each, Compared)
            of_reference = reference.damage if is_drift and not harm.reason else {}
            own = {
                labels: lacking | theirs if is_drift else lacking
                for labels, theirs in reference.lacking.items()
            }
            yield self._latest(("rows", slot, place), self._noted, each, harm.note, of_reference, own), ()
        if view == "recent":
            of_feeds = feeds.measures(
                self._total("feed", slot, window.until(now.clock)), timelines.feeds, now.clock
            )
            yield filling.noted(of_feeds.rows.noting(harm.note), lacking & {PANES}, settings), ()
        for check in settings.all_checks:
            if (check.view, check.window) != slot:
                continue
            if check.rule == "quiet":
                quiet = feeds.quiet(timelines.feeds, settings, now.clock)
                found = self._latest("quiet", partial(feeds.verdict, check), quiet)
                unfilled = filling.of_rhythm(timelines)
            elif check.metrics[0] in catalog.FEEDS:  # they tell what did come
                _, too_early = filling.meanwhile(check, unfilled := lacking & {PANES})
                found = checks.judge(check, [of_feeds], None, settings.task, too_early)
            else:
                found = self._verdicts(check, measured, harm, window, reference, now)
                found = found._replace(rows=self._blame.explained(found, check, window, now.clock, measures))
                unfilled = filling.of_check(check, now.clock, settings, timelines, reference.lacking)
            rows = self._latest(("filling", check.name), filling.noted, found.rows, unfilled, settings)
            yield rows, found.failures

    def _verdicts(
        self,
        check: Check,
        measured: list[Measures],
        harm: Damage,
        window: Window,
        reference: _Reference,
        now: _Now,
    ) -> Verdicts:
        def judged(view: View, measured: list[Measures], harm: Damage) -> tuple[Verdicts, str | None]:
            needs_labels = check.metrics[0].labels
            lost = harm.to(needs_labels or view == "arrived") or (
                reference.damage[needs_labels] if check.compares else None
            )
            if check.compares and Part("dimension", check.dimension) in reference.lacking[needs_labels]:
                is_known = reference.measures.of(needs_labels).segments.of_dimension(check.dimension).any()
                lost = lost if is_known else lost or f"the reference has no {check.dimension} yet"
            span = self._settings.span(view, window, now.clock)
            lacking = filling.of_span(view, span, self._settings, self._timelines)
            own, too_early = filling.meanwhile(replace(check, view=view), lacking)
            lost, past = lost or too_early, self._past(own, view, window, now)
            given = own, measured, reference.measures, self._settings.task, lost, past
            return self._latest(("check", check.name, view), checks.judge, *given), lost

        found, lost = judged(check.view, measured, harm)
        if view := check.fallback:
            others, lost_there = judged(
                view, [self._measures(view, window, now.clock)], self._damage(view, window, now)
            )
            found = self._latest(
                ("either", check.name), checks.either, found, others, view, lost or lost_there
            )
        return found

    def _past(self, check: Check, view: View, window: Window, now: _Now) -> Past | None:
        start = self._settings.span(view, window, now.clock).start
        if check.rule in ("min", "max") or start < self._timelines.eras.kept.get(window.pane, start):
            return None

        def lost(span: Span) -> bool:
            if not now.losses:
                return False
            of_counts = (
                views.behind(check.metrics[0], view)[0],
                "arrived" if view == "arrived" else "labelled",
            )
            held = map(self._timelines.count, of_counts, ("predictions", "labelled"), (span, span))
            harm = self._damage_of(Contents(view, span, window.pane, *held), now)
            return bool(harm.to(check.metrics[0].labels or view == "arrived"))

        slot, given = ("stretches", check.name, view), (check, view, self._settings, self._timelines)
        stretches = self._latest(slot, lambda _: Stretches(*given), check.features)
        return stretches.at(now.clock, now.losses and (now.losses, self._timelines.revision), lost)

    def _warnings(
        self, longest: Mapping[View, Measures], spelt: warnings.Spelt, unfilled: Lacking
    ) -> tuple[str, ...]:
        """`arrived` lacks the unlabelled predictions. In `recent`, a class's labels may only be slower."""
        settings, found = self._settings, []
        whole = {view: each for view, each in longest.items() if view != "arrived" and not each.empty}
        for view, each in (whole or longest).items():
            found += self._latest(("warnings", view), warnings.of_whole, each, settings, spelt)
            found += self._latest(("segments", view), warnings.of_segments, each.segments, settings)
            found += self._latest(("features", view), warnings.of_features, each, settings)
        if settings.baselines and (newest := next(iter(whole.values()), None)):
            seen = {name: newest.segments.values(name) for name in settings.baselines}
            known = {
                name: each for name, each in seen.items() if each or Part("dimension", name) not in unfilled
            }
            found += warnings.of_baselines(known, settings)
        if ripest := whole.get("settled", whole.get("recent")):
            found += self._latest("coverage", warnings.of_coverage, ripest, settings)
        return tuple(dict.fromkeys(found))

    def _damage(self, view: View, window: Window, now: _Now) -> Damage:
        """The nowcast rests on `recent`, and on the settled labels that it learns from."""
        own: View = "recent" if view == "nowcast" else view
        span = self._settings.span(own, window, now.clock)
        held = _held(self._measures(own, window, now.clock)) if now.losses else (0, 0)
        found = self._damage_of(Contents(own, span, window.pane, *held), now)
        if view != "nowcast" or found.labels or not (now.losses and self._nowcaster):
            return found
        training = Contents("settled", *self._nowcaster.trained_on(now.clock))
        return found._replace(labels=self._damage_of(training, now).labels)

    def _damage_of(self, contents: Contents, now: _Now) -> Damage:
        return damage(now.losses, contents, self._timelines, self._settings)

    def _reference_span(self, clock: int, needs_labels: bool) -> tuple[int | None, int | None]:
        settings = self._settings
        longest = settings.span("settled" if needs_labels else "recent", settings.longest, clock)
        return self._saved[1:] if self._saved else settings.fixed or trailing(longest)

    def _reference(self, now: _Now) -> tuple[_Reference, list[Block]]:
        settings, timelines, clock = self._settings, self._timelines, now.clock
        found, damaged, blocks = [], {}, []
        lacking: dict[bool, Lacking] = dict.fromkeys((False, True), frozenset())

        def make(needs_labels: bool, *totals: Tally) -> Measures:
            return as_reference(merge(totals), settings, needs_labels)

        for needs_labels in (False, True):
            slot, span, unfinished = (
                ("reference", needs_labels),
                self._reference_span(clock, needs_labels),
                False,
            )
            if not isinstance(span, Span):
                totals = [self._saved.tally] if self._saved else []
            elif settings.fixed:
                unfinished = span.end > (settings.horizon(clock) if needs_labels else clock)
                totals = [
                    EMPTY
                    if needs_labels and unfinished and settings.default is not None
                    else timelines.fixed()
                ]
            else:
                names = views.TIMELINES["settled"] if needs_labels else views.OUTPUTS
                # The metrics that need labels need no samples, which are slow to add up.
                totals = [
                    self._total(name, slot, span)
                    for name in names
                    if name not in ("samples", "features") or not needs_labels
                ]
            measures, harm = self._latest(slot, make, needs_labels, *totals), Damage()
            if isinstance(span, Span):
                pane = None if settings.fixed else settings.longest.pane
                harm = self._damage_of(Contents("reference", span, pane, *_held(measures)), now)
                lacking[needs_labels] = filling.of_span("reference", span, settings, timelines)
                lacking[needs_labels] -= {PANES} if settings.fixed else set()
            damaged[needs_labels] = harm.to(needs_labels)
            note = damaged[needs_labels] or (INCOMPLETE if harm.partial or unfinished else None)
            found.append(measures)
            if not measures.empty:
                own = enumerate(self._with_comparisons(slot, measures))
                notes = note, dict[bool, str | None](), dict.fromkeys(lacking, lacking[needs_labels])
                rows = (self._latest(("rows", slot, place), self._noted, each, *notes) for place, each in own)
                blocks += [Block("reference", ALL, *span, each) for each in rows if len(each)]
        return _Reference(Reference(*found), damaged, lacking), blocks

    def _noted(
        self,
        measures: Measures,
        note: str | None,
        of_reference: Mapping[bool, str | None],
        lacking: Mapping[bool, Lacking],
    ) -> Rows:
        """A distance from a damaged or unfilled reference says so, as one from such a window does."""
        rows, told = measures.rows, np.zeros(len(measures.rows), bool)

        def of_kind(needs_labels: bool) -> Bools:
            return rows.of_metric(
                *(name for name, each in measures.metrics.items() if each.labels == needs_labels)
            )

        for needs_labels, reason in of_reference.items():
            if reason:
                rows, told = rows.noting(reason, own := of_kind(needs_labels)), told | own
        rows = rows.noting(note, ~told)
        if not any(lacking.values()):
            return rows
        reasons = (filling.noted(rows, lacking[each], self._settings).reason for each in (True, False))
        return replace(rows, reason=np.where(of_kind(True), *reasons))


def _held(measures: Measures) -> tuple[float, float]:
    return measures.tally.amount("predictions")[0], measures.tally.amount("labelled")[0]
