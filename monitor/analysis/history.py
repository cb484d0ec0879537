"""Any reading over time, worked out again from the panes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.analysis import catalog, feeds, views
from monitor.analysis.drift import drift
from monitor.analysis.measure import Measures
from monitor.analysis.panes import WHOLE, Wanted, measured
from monitor.analysis.past import Frozen
from monitor.analysis.readings import ALL
from monitor.analysis.settings import AnalysisSettings
from monitor.base.settings import SECOND
from monitor.engine.parts import PANES, Part
from monitor.engine.segments import VERSION
from monitor.engine.timelines import Timelines
from monitor.engine.windows import Span, View, Window
from monitor.tally import Ints, Tally, merge
from monitor.tasks.metric import Metric

_POINTS = 72  # at most this many steps to a line
_COARSE_WINDOWS = 24
_AGES = {"prediction_age_seconds": "outputs", "label_age_seconds": "feed"}  # the timeline of each feed


class Subject(NamedTuple):
    """A reading, but for its window and its time."""

    view: View
    metric: str
    dimension: str = ALL
    segment: str = ALL
    class_: str | None = None
    predicted_class: str | None = None


class Point(NamedTuple):
    at: int  # where its window ends
    value: float | None
    lower: float | None = None
    upper: float | None = None


class Since(NamedTuple):
    at: int
    or_earlier: bool = False


History = Mapping[Subject, Sequence[Point]]  # oldest first


def timelines_of(subjects: Iterable[Subject], settings: AnalysisSettings) -> set[str]:
    """Those that must be copied, to draw these."""
    found: set[str] = set()
    for each in subjects:
        metric = settings.metrics[each.metric]
        if metric in catalog.FEEDS:
            found.add(_AGES.get(metric.name, "feed"))
        elif each.view != "nowcast":
            found.update(views.behind(metric, each.view), ["samples"] * (metric in views.sampled(settings)))
    return found


def history(of: Frozen, window: Window, subjects: Collection[Subject]) -> History:
    """Distances are from today's reference."""
    return _at(of, window, subjects, ends(of.timelines, of.settings, window, of.clock))


def since(of: Frozen, window: Window, subject: Subject, is_beyond: Callable[[float], bool]) -> Since | None:
    """The end of the first of the windows that have all been beyond a bound. Old ones are less exact."""
    fine, coarse = _kept(of.timelines, of.settings, window, of.clock)
    last = of.settings.span(subject.view, window, of.clock).end
    # The step doubles with the age, so there are few of them however long the wait is.
    near = (
        end
        for power in range(32)
        for pane in [window.pane << power]
        for end in _multiples(pane, max(fine.start, last - _POINTS * pane), min(fine.stop, last))
    )
    found = Since(min(last, of.clock), or_earlier=True)
    points = _at(of, window, [subject], sorted({*coarse, *near}))[subject]
    if subject.view == "nowcast" and not points:
        return None
    for point in reversed(points):
        if point.value is None or not is_beyond(point.value):
            return found._replace(or_earlier=False)
        found = found._replace(at=point.at)
    return found._replace(or_earlier=(of.timelines.earliest or 0) < found.at - window.size)


def if_empty(metric: Metric) -> float | None:
    """The value of a window that has no row for it."""
    return 0.0 if metric.unit == "count" else None


def ends(timelines: Timelines, settings: AnalysisSettings, window: Window, clock: int) -> list[int]:
    """Where the windows to draw end: as far back as the panes reach, and before the clock."""
    fine, coarse = _kept(timelines, settings, window, clock)
    return [*coarse, *_multiples(step(window, clock - fine.start), fine.start, clock)]


def step(window: Window, length: int) -> int:
    """It only doubles, so that as a history grows its points stay where they are."""
    found = window.pane
    while length > _POINTS * found:
        found *= 2
    return found


def _kept(
    timelines: Timelines, settings: AnalysisSettings, window: Window, clock: int
) -> tuple[range, range]:
    """The ends that the window's own panes can give, and some before those that the longest window's can."""
    first = clock if timelines.earliest is None else timelines.earliest + 1
    first, longest = max(first, timelines.start(clock) + window.size), settings.longest
    own = first if window == longest else max(first, window.before(settings.horizon(clock)).end)
    start = own if window.size % longest.pane else max(first, own - _COARSE_WINDOWS * window.size)
    return _multiples(window.pane, own, clock), _multiples(step(longest, own - start), start, own)


def _multiples(of: int, start: int, end: int) -> range:
    return range(-(-start // of) * of, end, of)


def _at(of: Frozen, window: Window, subjects: Collection[Subject], times: Sequence[int]) -> History:
    together: dict[tuple[View, str, bool, frozenset[str]], list[Subject]] = defaultdict(list)
    found: dict[Subject, Sequence[Point]] = {}
    for each in subjects:
        if each.view == "nowcast":
            found[each] = list(_as_recorded(of, window, each))
        elif of.settings.metrics[each.metric] in catalog.FEEDS:
            found[each] = _of_feeds(of, window, each.metric, times)
        else:
            kind = each.view, each.dimension, catalog.is_compared(of.settings.metrics[each.metric])
            together[*kind, frozenset(timelines_of([each], of.settings))].append(each)
    for (view, dimension, _, names), own in together.items():
        until = of.settings.horizon(of.clock) if view == "settled" else of.clock
        spans, needed = (
            (Span(end - window.size, end) for end in times if end <= until),
            {PANES, Part("dimension", dimension)},
        )
        found |= _measured(
            of, names, own, [each for each in spans if not needed & of.timelines.eras.lacking(each)]
        )
    return found


def _as_recorded(of: Frozen, window: Window, subject: Subject) -> Iterator[Point]:
    for end, said in of.nowcasts.get(window.name, ()) if subject.dimension == ALL else ():
        if subject.metric in said:
            yield Point(end, *said[subject.metric])


def _of_feeds(of: Frozen, window: Window, metric: str, times: Sequence[int]) -> list[Point]:
    """The panes give an age only to within one of them, so it is the least that they allow."""
    if not times:
        return []
    parts = of.timelines.parts(_AGES.get(metric, "feed"), Span(of.timelines.start(of.clock), times[-1]))
    if metric in _AGES:
        panes = np.unique([pane * SECOND for part in parts for pane in part.leading()])
        fine = of.timelines.kept(window, of.clock)
        return [
            Point(end, least, least, most)
            for end in times
            for pane in panes[: panes.searchsorted(end)][-1:].tolist()
            for most in [(end - pane) / SECOND]
            for least in [max(0, most - (window if pane >= fine else of.settings.longest).pane / SECOND)]
        ]
    tally = merge(parts)
    own = feeds.of_labels([tally.between((end - window.size) // SECOND, end // SECOND) for end in times])[
        metric
    ]
    numbers = np.array([own.value, *own.bounds()])
    return list(map(Point, times, *np.where(np.isnan(numbers), None, numbers).tolist()))  # type: ignore[call-overload]


def _measured(
    of: Frozen, timelines: Iterable[str], subjects: Sequence[Subject], spans: Sequence[Span]
) -> History:
    """Each segment's each span is measured as a population of its own, and all at once."""
    found = {
        each: [Point(span.end, if_empty(of.settings.metrics[each.metric])) for span in spans]
        for each in subjects
    }
    if not spans:
        return found
    metrics = [of.settings.metrics[name] for name in dict.fromkeys(each.metric for each in subjects)]
    segments = sorted(
        {WHOLE if each.dimension == ALL else f"{each.dimension}\0{each.segment}" for each in subjects}
    )
    features = [each.class_ or "" for each in subjects if each.metric in catalog.OF_FEATURES]
    wanted = Wanted(segments, np.arange(len(segments)).repeat(len(spans)), features)
    reach = Span(spans[0].start, spans[-1].end)
    needed = wanted._replace(segments=[*segments, *filter(None, map(of.settings.baseline_of, segments))])
    parts = [_narrowed(part, needed) for name in timelines for part in of.timelines.parts(name, reach)]
    edges = np.tile(np.array(spans)[:, None] // SECOND, (len(segments), 1, 1))
    classes = {each.class_ for each in subjects}
    for measures in _measures(of, parts, wanted, edges, metrics):
        rows = measures.rows
        is_wanted = np.array([each in classes for each in (*rows.classes, None)])[rows.codes[2]]
        rows = rows[is_wanted & rows.of_metric(*(each.name for each in metrics))]
        for row, place in zip(rows, (rows.span % len(spans)).tolist(), strict=True):
            if points := found.get(
                Subject(subjects[0].view, row.metric, *row[:2], row.class_, row.predicted_class)
            ):
                points[place] = Point(spans[place].end, row.value, row.lower, row.upper)
    return found


def _measures(
    of: Frozen, parts: Sequence[Tally], wanted: Wanted, edges: Ints, metrics: Sequence[Metric]
) -> Iterator[Measures]:
    """With each group under its segment's name, so that it is compared with that segment's reference."""
    settings, plain = of.settings, catalog.of_span(of.settings)
    own = [each for each in metrics if each in plain or catalog.is_compared(each)]
    distances = [each for each in metrics if each not in own]
    if any(each.labels for each in distances):
        own.append(settings.metrics[settings.task.headlines[0]])
    if wanted.features:
        own += catalog.FEATURES
    found = measured(parts, wanted, edges, settings, own)
    if wanted.segments != [WHOLE]:
        word = wanted.segment[found.segments.span]
        found = replace(found, segments=replace(found.segments, words=tuple(wanted.segments), word=word))
    yield found
    if distances:
        yield drift(found, of.reference, settings.task)


def _narrowed(part: Tally, wanted: Wanted) -> Tally:
    """A timeline can be far larger than the memory that a chart may take."""
    starts = (*[f"{VERSION}\0"] * (WHOLE in wanted.segments), *(f"\0{name}\0" for name in wanted.features))
    kept = np.array([word in wanted.segments or word.startswith(starts) for word in part.words])
    cells = {name: each.cells(kept[each.keys[1]].nonzero()[0]) for name, each in part.series.items()}
    return Tally(part.words, {name: each for name, each in cells.items() if each.n.size})
