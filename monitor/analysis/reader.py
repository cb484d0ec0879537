"""From a ledger and a time to readings. What has not changed since the last time is not worked out again."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from monitor.analysis import catalog, checks, feeds, sheets, warnings
from monitor.analysis.cache import Cache, Each
from monitor.analysis.damage import INCOMPLETE, Contents, Damage, damage
from monitor.analysis.drift import drift
from monitor.analysis.nowcast import Nowcaster
from monitor.analysis.readings import ALL, Block, Row, Snapshot
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.analysis.sheets import Reference, Sheet
from monitor.engine.ledger import Ledger
from monitor.engine.losses import Loss
from monitor.engine.segments import WHOLE, apart
from monitor.engine.windows import Span, View, Window, trailing
from monitor.tally import EMPTY, Tally, merge


class Saved(NamedTuple):
    """A saved reference."""

    tally: Tally
    start: int | None
    end: int | None


class _Now(NamedTuple):
    clock: int
    losses: Sequence[Loss]


class _Baseline(NamedTuple):
    sheets: Reference
    damage: Mapping[bool, str | None]  # the reason, for the metrics that need labels and for the others


class Reader:
    def __init__(self, model: str, settings: AnalysisSettings, ledger: Ledger, saved: Saved | None) -> None:
        self._model, self._settings, self._ledger, self._saved = model, settings, ledger, saved
        self._cached = Cache()
        task = settings.classifier
        self._nowcaster = Nowcaster(settings, task, ledger, saved.tally if saved else None) if task else None

    def read(
        self, clock: int, open_gaps: Sequence[Loss] = (), spelt: warnings.Spelt | None = None
    ) -> Snapshot:
        settings, now = self._settings, _Now(clock, (*self._ledger.losses, *open_gaps))
        baseline, reference_blocks = self._reference(now)
        blocks: list[Block] = []
        ends: dict[tuple[str, str], int] = {}
        damaged: dict[tuple[str, str], str | None] = {}
        longest: dict[View, Sheet] = {}
        nowcasts = {}
        if self._nowcaster:
            nowcasts = self._nowcaster.sheets(
                clock, lambda each: self._sheet("recent", each, each.until(clock))
            )
        for view in settings.shown_views:
            for window in settings.windows:
                span = settings.span(view, window, clock)
                sheet = nowcasts[window] if view == "nowcast" else self._sheet(view, window, span)
                harm = self._damage(view, window, now)
                blocks += [
                    Block(view, window.name, *span, rows)
                    for rows in self._rows(view, window, sheet, harm, baseline, now)
                    if rows
                ]
                ends[view, window.name], damaged[view, window.name] = span.end, harm.reason
                if window == settings.longest and view != "nowcast":
                    longest[view] = sheet
        if (end := reference_blocks[-1].end) is not None:
            ends["reference", ALL], damaged["reference", ALL] = (
                end,
                baseline.damage[True] or baseline.damage[False],
            )
        blocks += [block for block in reference_blocks if block.rows]
        reasons = {slot: reason for slot, reason in damaged.items() if reason}
        return Snapshot(
            clock, self._model, tuple(blocks), ends, self._warnings(longest, spelt or {}), reasons
        )

    def _warnings(self, longest: Mapping[View, Sheet], spelt: warnings.Spelt) -> tuple[str, ...]:
        """`arrived` lacks the unlabelled predictions. In `recent`, a class's labels may only be slower."""
        settings, found = self._settings, []
        whole = {view: sheet for view, sheet in longest.items() if view != "arrived" and not sheet.empty}
        for view, sheet in (whole or longest).items():
            found += self._cached(("warnings", view), warnings.of_sheet, sheet, settings, spelt)
            found += self._cached(("segments", view), warnings.of_segments, sheet, settings)
        if ripest := whole.get("settled", whole.get("recent")):
            found += self._cached("coverage", warnings.of_coverage, ripest, settings)
        return tuple(dict.fromkeys(found))

    def _rows(
        self, view: View, window: Window, sheet: Sheet, harm: Damage, baseline: _Baseline, now: _Now
    ) -> Iterator[tuple[Row, ...]]:
        settings, ledger, slot = self._settings, self._ledger, (view, window.name)
        measured = [sheet]
        if view != "nowcast":
            measured.append(
                self._cached.by_key(("drift", slot), drift, sheet, baseline.sheets, settings.task)
            )
        for place, each in enumerate(() if sheet.empty else measured):
            rows = self._cached.by_key(("rows", slot, place), Sheet.rows, each, harm.note)
            if place and not harm.reason and any(baseline.damage.values()):
                rows = tuple(
                    row._replace(reason=baseline.damage[each.metrics[row.metric].labels] or row.reason)
                    for row in rows
                )
            yield rows
        of_feeds = []
        if view == "recent":
            total = ledger.total("feed", slot, window.until(now.clock))
            of_feeds = [feeds.feed_sheet(total, ledger.feeds, now.clock)]
            yield of_feeds[0].rows(harm.note)
        for check in settings.all_checks:
            if (check.view, check.window) != slot:
                continue
            if check.rule == "quiet":
                yield (checks.row(check, WHOLE, feeds.quiet(ledger.feeds, settings, now.clock)),)
            elif check.metrics[0] in catalog.FEEDS:  # they tell what did come
                yield self._judged(check, view, of_feeds, None, baseline)
            else:
                yield self._with_fallback(check, measured, harm, window, baseline, now)

    def _with_fallback(
        self, check: Check, judged: list[Sheet], harm: Damage, window: Window, baseline: _Baseline, now: _Now
    ) -> tuple[Row, ...]:
        lost = _lost(check, check.view, harm, baseline)
        rows = self._judged(check, check.view, judged, lost, baseline)
        if (view := check.fallback) is None:
            return rows
        sheet = self._sheet(view, window, self._settings.span(view, window, now.clock))
        lost_there = _lost(check, view, self._damage(view, window, now), baseline)
        others = self._judged(check, view, [sheet], lost_there, baseline)
        return self._cached(("either", check.name), checks.either, rows, others, view, lost or lost_there)

    def _judged(
        self, check: Check, view: View, judged: list[Sheet], lost: str | None, baseline: _Baseline
    ) -> tuple[Row, ...]:
        slot = "check", check.name, view
        return self._cached(slot, checks.judge, check, judged, baseline.sheets, self._settings.task, lost)

    def _damage(self, view: View, window: Window, now: _Now) -> Damage:
        """The nowcast rests on `recent`, and on the settled labels that it learns from."""
        own: View = "recent" if view == "nowcast" else view
        span = self._settings.span(own, window, now.clock)
        tally = self._sheet(own, window, span).tallies[WHOLE] if now.losses else EMPTY
        found = self._damage_of(own, span, window.pane, tally, now)
        if view != "nowcast" or found.labels or not (now.losses and self._nowcaster):
            return found
        spans, totals = zip(*self._nowcaster.teaching(now.clock, "outputs").items(), strict=True)
        totals += tuple(self._nowcaster.teaching(now.clock, "labelled").values())
        taught = self._cached("taught", _whole, *totals)
        span = Span(min(spans).start, max(spans).end)
        return found._replace(
            labels=self._damage_of("settled", span, self._settings.longest.pane, taught, now).labels
        )

    def _damage_of(self, view: View, span: Span, pane: int | None, tally: Tally, now: _Now) -> Damage:
        contents = Contents(view, span, pane, tally.amount("predictions"), tally.amount("labelled"))
        return damage(now.losses, contents, self._ledger, self._settings)

    def _sheet(self, view: View, window: Window, span: Span) -> Sheet:
        settings, slot = self._settings, (view, window.name)
        timelines = {
            "recent": _OUTPUTS + _LABELLED[:1],
            "arrived": ("arrived",),
            "settled": _OUTPUTS + _LABELLED,
        }[view]

        def make(*totals: Tally, each: Each) -> Sheet:
            metrics = [metric for metric in catalog.of_sheet(settings) if settings.shows(view, metric)]
            if view == "arrived":  # samples are kept by the prediction's own time, which it does not go by
                sampled = {catalog.ACTIVE_USERS, *(one for one in settings.task.metrics if not one.labels)}
                metrics = [metric for metric in metrics if metric not in sampled]
            return sheets.sheet(merge(totals), settings, metrics, each)

        totals = (self._ledger.total(name, slot, span) for name in timelines)
        return self._cached.by_key(("sheet", slot), make, *totals)

    def _reference(self, now: _Now) -> tuple[_Baseline, list[Block]]:
        settings, ledger, clock = self._settings, self._ledger, now.clock
        found, damaged, blocks = [], {}, []

        def make(needs_labels: bool, *totals: Tally) -> Sheet:
            return sheets.reference_sheet(merge(totals), settings, needs_labels)

        for needs_labels in (False, True):
            slot, unfinished = ("reference", needs_labels), False
            if self._saved:
                totals, span, pane = [self._saved.tally], None, None
            elif span := settings.fixed:
                waiting, pane = span.end > settings.horizon(clock), None
                totals = [
                    EMPTY if needs_labels and waiting and settings.default is not None else ledger.fixed()
                ]
                unfinished = waiting if needs_labels else span.end > clock
            else:
                span = trailing(
                    settings.span("settled" if needs_labels else "recent", settings.longest, clock)
                )
                timelines = _OUTPUTS[:1] + _LABELLED if needs_labels else _OUTPUTS
                totals, pane = [ledger.total(name, slot, span) for name in timelines], settings.longest.pane
            sheet = self._cached(("sheet", slot), make, needs_labels, *totals)
            harm = self._damage_of("reference", span, pane, sheet.tallies[WHOLE], now) if span else Damage()
            damaged[needs_labels] = harm.to(needs_labels)
            note = damaged[needs_labels] or (INCOMPLETE if harm.partial or unfinished else None)
            rows = () if sheet.empty else self._cached(("rows", slot), Sheet.rows, sheet, note)
            found.append(sheet)
            start, end = self._saved[1:] if self._saved else span or (None, None)
            blocks.append(Block("reference", ALL, start, end, rows))
        return _Baseline(Reference(*found), damaged), blocks


def _lost(check: Check, view: View, harm: Damage, baseline: _Baseline) -> str | None:
    """The reason, if a check rests on lost events."""
    needs_labels = check.metrics[0].labels
    own = harm.to(needs_labels or view == "arrived")
    return own or (baseline.damage[needs_labels] if check.compares else None)


def _whole(*totals: Tally) -> Tally:
    counts = (
        {name: each.series[name] for name in ("predictions", "labelled") if name in each} for each in totals
    )
    return apart(merge(map(Tally, (each.words for each in totals), counts)))[WHOLE]


_OUTPUTS = ("outputs", "samples")
_LABELLED = ("labelled", "silent")
