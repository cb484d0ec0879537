"""From a ledger and a time to readings. What has not changed since the last time is not worked out again."""

from collections.abc import Iterator
from typing import NamedTuple

from monitor.analysis import catalog, checks, feeds, sheets, warnings
from monitor.analysis.cache import Cache, Each
from monitor.analysis.drift import drift
from monitor.analysis.nowcast import Nowcaster
from monitor.analysis.readings import ALL, Block, Row, Snapshot
from monitor.analysis.settings import AnalysisSettings, Check
from monitor.analysis.sheets import INCOMPLETE, Reference, Sheet
from monitor.engine.ledger import Ledger
from monitor.engine.segments import WHOLE
from monitor.engine.windows import Span, View, Window, trailing
from monitor.tally import EMPTY, Tally, merge


class Saved(NamedTuple):
    """A saved reference."""

    tally: Tally
    start: int | None
    end: int | None


class Reader:
    def __init__(self, model: str, settings: AnalysisSettings, ledger: Ledger, saved: Saved | None) -> None:
        self._model, self._settings, self._ledger, self._saved = model, settings, ledger, saved
        self._cached = Cache()
        task = settings.classifier
        self._nowcaster = Nowcaster(settings, task, ledger, saved.tally if saved else None) if task else None

    def read(self, clock: int) -> Snapshot:
        settings = self._settings
        reference, reference_blocks = self._reference(clock)
        blocks: list[Block] = []
        ends: dict[tuple[str, str], int] = {}
        found: list[str] = []
        nowcasts = {}
        if self._nowcaster:
            nowcasts = self._nowcaster.sheets(
                clock, lambda each: self._sheet("recent", each, each.until(clock))
            )
        for view in settings.shown_views:
            for window in settings.windows:
                span = settings.span(view, window, clock)
                sheet = nowcasts[window] if view == "nowcast" else self._sheet(view, window, span)
                blocks += [
                    Block(view, window.name, *span, rows)
                    for rows in self._rows(view, window, span, sheet, reference, clock)
                    if rows
                ]
                ends[view, window.name] = span.end
                if window == settings.longest and view != "nowcast":
                    found += self._cached(("warnings", view), warnings.of_sheet, sheet, settings)
        if (end := reference_blocks[-1].end) is not None:
            ends["reference", ALL] = end
        blocks += [block for block in reference_blocks if block.rows]
        return Snapshot(clock, self._model, tuple(blocks), ends, tuple(dict.fromkeys(found)))

    def _rows(
        self, view: View, window: Window, span: Span, sheet: Sheet, reference: Reference, clock: int
    ) -> Iterator[tuple[Row, ...]]:
        settings, ledger, slot = self._settings, self._ledger, (view, window.name)
        note = INCOMPLETE if ledger.incomplete(span) else None
        measured = [sheet]
        if view != "nowcast":
            measured.append(self._cached.by_key(("drift", slot), drift, sheet, reference, settings.task))
        for place, each in enumerate(measured):
            yield () if sheet.empty else self._cached.by_key(("rows", slot, place), Sheet.rows, each, note)
        of_feeds = []
        if view == "recent":
            of_feeds = [feeds.feed_sheet(ledger.total("feed", slot, span), ledger.feeds, clock)]
            yield of_feeds[0].rows(note)
        for check in settings.all_checks:
            if (check.view, check.window) != slot:
                continue
            if check.rule == "quiet":
                yield (checks.row(check, WHOLE, feeds.quiet(ledger.feeds, settings, clock)),)
            else:
                judged = of_feeds if check.metrics[0] in catalog.FEEDS else measured
                yield self._judged(check, judged, window, reference, clock)

    def _judged(
        self, check: Check, judged: list[Sheet], window: Window, reference: Reference, clock: int
    ) -> tuple[Row, ...]:
        task, view = self._settings.task, check.fallback
        rows = self._cached(("check", check.name), checks.judge, check, judged, reference, task)
        if view is None:
            return rows
        sheet = self._sheet(view, window, self._settings.span(view, window, clock))
        others = self._cached(("fallback", check.name), checks.judge, check, [sheet], reference, task)
        return self._cached(("either", check.name), checks.either, rows, others, view)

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

    def _reference(self, clock: int) -> tuple[Reference, list[Block]]:
        settings, ledger = self._settings, self._ledger
        found, blocks = [], []

        def make(needs_labels: bool, *totals: Tally) -> Sheet:
            return sheets.reference_sheet(merge(totals), settings, needs_labels)

        for needs_labels in (False, True):
            slot = "reference", needs_labels
            if self._saved:
                totals, edges, incomplete = [self._saved.tally], self._saved[1:], False
            elif span := settings.fixed:
                waiting = span.end > settings.horizon(clock)
                totals = [
                    EMPTY if needs_labels and waiting and settings.default is not None else ledger.fixed()
                ]
                edges, incomplete = (
                    span,
                    ledger.incomplete(span) or (waiting if needs_labels else span.end > clock),
                )
            else:
                span = trailing(
                    settings.span("settled" if needs_labels else "recent", settings.longest, clock)
                )
                timelines = _OUTPUTS[:1] + _LABELLED if needs_labels else _OUTPUTS
                totals = [ledger.total(name, slot, span) for name in timelines]
                edges, incomplete = span, ledger.incomplete(span)
            sheet = self._cached(("sheet", slot), make, needs_labels, *totals)
            rows = (
                ()
                if sheet.empty
                else self._cached(("rows", slot), Sheet.rows, sheet, INCOMPLETE if incomplete else None)
            )
            found.append(sheet)
            blocks.append(Block("reference", ALL, edges[0], edges[1], rows))
        return Reference(*found), blocks


_OUTPUTS = ("outputs", "samples")
_LABELLED = ("labelled", "silent")
