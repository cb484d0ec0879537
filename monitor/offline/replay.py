"""What the daemon would have shown at each step, from the events stamped before it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from monitor.analysis.reader import Reader, Saved
from monitor.analysis.readings import Contrast, Snapshot
from monitor.analysis.settings import AnalysisSettings
from monitor.analysis.warnings import Spelt
from monitor.base.errors import InputError
from monitor.base.settings import SettingError, spell
from monitor.base.values import iso
from monitor.engine.deltas import deltas, in_batches
from monitor.engine.events import Events
from monitor.engine.history import history
from monitor.engine.timelines import Timelines
from monitor.engine.windows import Span
from monitor.offline import inputs as reading
from monitor.offline import joining
from monitor.offline.inputs import Inputs
from monitor.offline.options import Chosen
from monitor.offline.parts import Progress, Tallied, silently
from monitor.offline.scratch import ScratchStore, scratch_database
from monitor.offline.spill import Sorted
from monitor.outputs.summary import Summary
from monitor.stores import references
from monitor.stores.runs import StoredRuns
from monitor.stores.store import Store

_MOST_STEPS = 200_000  # unless both ends are given; more is nearly always one bad stamp


@dataclass
class Replay:
    model: Chosen
    summary: Summary
    span: Span  # of the predictions
    steps: range
    deltas: Sorted  # by the number of the step at which they are known
    reference: Saved | None
    spelt: Spelt
    progress: Progress = silently
    stampless: bool = False  # whether some labels have no time of their own
    contrasts: Sequence[Contrast] = ()  # those of the longest window, at the last step so far

    def snapshots(self) -> Iterator[Snapshot]:
        with scratch_database() as database:
            yield from self._snapshots(ScratchStore(database))

    def _snapshots(self, store: Store) -> Iterator[Snapshot]:
        name, settings = self.model
        timelines = Timelines(settings, partial(StoredRuns, store))
        shown = _without_arrivals(settings) if self.stampless else settings
        reader = Reader(name, shown, timelines, self.reference, timed=not self.stampless)
        coming = self.deltas.portions()
        due = next(coming, None)
        warned, busy = Counter[str](), 0
        for done, clock in enumerate(self.steps):
            while due and due[0] * self.steps.step <= clock:
                timelines.add(due[1])
                due = next(coming, None)
                if not done or (due and due[0] * self.steps.step <= clock):  # much may come before a reading
                    timelines.tidy(clock)
                    store.commit()
            snapshot = reader.read(clock, spelt=self.spelt)
            timelines.tidy(clock)
            store.commit()
            for (_, window), own in snapshot.contrasts.items():
                if window == settings.longest.name:
                    self.contrasts = own
            warned.update(snapshot.warnings)
            busy += any("predictions" in block.rows.metrics for block in snapshot.blocks)
            self.progress("replaying", (done + 1) / len(self.steps))
            yield snapshot
        # A fault in the set-up shows most of the time. Among many windows, some look odd by chance.
        self.summary.doubt([warning for warning, steps in warned.items() if steps > busy / 4])


def read(
    model: Chosen,
    predictions: Any,
    labels: Any,
    until: int,
    max_rejected: float,
    progress: Progress = silently,
    reader: reading.Reader = reading.read_here,
) -> Inputs:
    settings = model.settings
    roles = [
        each._replace(joined=True) for each in reading.roles_of(settings, labels is not None, timed=True)
    ]
    return reading.read(settings, (predictions, labels), roles, until, max_rejected, False, progress, reader)


def require_wait(model: Chosen) -> None:
    if model.settings.label_wait is None:
        raise InputError(
            "label_wait: replay needs it. Say how long a label may take, as in --set label_wait=7d."
        )


def replay(
    model: Chosen,
    inputs: Inputs,
    step: int,
    start: int | None,
    end: int | None,
    progress: Progress = silently,
) -> Replay:
    settings = model.settings
    assert inputs.span is not None
    clocks = steps(inputs.span, step, start, end)
    if inputs.stampless:
        _without_arrivals(settings)
        more = ", and a nowcast from the scores" * settings.goes_by_scores
        inputs.summary.warn(
            [f"{inputs.stampless:,} labels have no time, so only the view `settled` is replayed{more}."]
        )
    reading.tell_if_unlabelled(inputs)
    saved, prepare = references.load(settings), joining.preparation(inputs, settings.longest.size)

    def tallied(part: Events) -> Tallied:
        changes = history(part := prepare(part), settings)
        # In order, a batch's tallies belong to few steps, and a step's come from few batches.
        in_order = changes.each(lambda rows: rows.sort("known"))
        tallies = (deltas(each, settings, step) for each in in_batches(in_order, settings))
        return tallies, joining.counted(part, changes, settings)

    tallies, counts = inputs.parts.tally(tallied, progress)
    joining.conclude(inputs, counts)
    span = inputs.spans["prediction"]
    return Replay(
        model, inputs.summary, span, clocks, tallies, saved, inputs.spelt, progress, bool(inputs.stampless)
    )


def steps(events: Span, step: int, start: int | None, end: int | None) -> range:
    """By default, from the first step that has seen an event to the first that has seen them all."""
    first = events.start // step + 1 if start is None else -(-start // step)
    last = (events.end - 1) // step + 1 if end is None else end // step
    stamped = f"The events are stamped from {iso(events.start)} to {iso(events.end - 1)}."
    if first > last:
        raise InputError(f"no step of {spell(step)} lies between --from and --to. {stamped}")
    if last - first > _MOST_STEPS and (start is None or end is None):
        advice = "Choose a longer --step, or give both --from and --to."
        raise InputError(f"that is {last - first + 1:,} steps of {spell(step)}. {stamped} {advice}")
    return range(first * step, last * step + 1, step)


def _without_arrivals(settings: AnalysisSettings) -> AnalysisSettings:
    try:
        return settings.with_views(("settled", "nowcast") if settings.goes_by_scores else ("settled",))
    except SettingError as error:
        raise InputError(
            f"checks: the labels have no time, so {error}. Name it with --field label_ts=COLUMN."
        ) from None
