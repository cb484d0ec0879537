"""From the join's changes to tallies, one for each timeline."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from monitor.base.settings import SECOND
from monitor.engine import cohorts, features, feeds, segments, shadows, slices
from monitor.engine.eras import Eras
from monitor.engine.join import Changes
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import Span
from monitor.tally import EMPTY, Ints, Tally, Terms, Words, at, count, gather, histogram, merge, sample
from monitor.tasks import Task
from monitor.tasks.stats import QUANTILE_BITS

USERS_KEPT = 2**15  # `active_users` is exact below this, and has a standard error of 0.55% beyond
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 2**16, 2**19
_UNCHANGED = Eras()

Keys = Callable[[pl.DataFrame], list[Ints]]  # each row's leading keys


def deltas(
    changes: Changes, settings: EngineSettings, step: int | None = None, eras: Eras = _UNCHANGED
) -> dict[str, Tally]:
    """What the changes add to each timeline, keyed by pane in seconds.

    With a step, each is first keyed by the number of the first step at which it is `known`.
    """
    found, *later = (_of_era(*each, step, eras) for each in eras.divided(changes, settings))
    for name, tally in chain.from_iterable(each.items() for each in later):
        found[name] = merge([found[name], tally]) if name in found else tally
    return {name: tally for name, tally in found.items() if tally}


def _of_era(changes: Changes, settings: EngineSettings, step: int | None, eras: Eras) -> dict[str, Tally]:
    def keyed(stamps: Callable[[pl.DataFrame], Ints], of_slices: bool = False) -> Keys:
        def keys(rows: pl.DataFrame) -> list[Ints]:
            panes = eras.panes(stamps(rows), settings, of_slices) // SECOND
            return [panes] if step is None else [rows["known"].to_numpy() // step + 1, panes]

        return keys

    own = keyed(_stamps)
    later = keyed(lambda rows: np.maximum(rows["ts"].to_numpy(), rows["label_ts"].to_numpy()))
    timeless = keyed(lambda rows: np.zeros(len(rows), np.int64))
    found = tally_predictions(changes, settings, own, later)
    found["slices"] = tally_slices(changes, settings, keyed(_stamps, of_slices=True))
    if settings.fixed:
        found["fixed"] = tally_all(within(changes, settings.fixed), settings, timeless)
    found["feed"] = merge(
        _unsegmented({name: count()}, rows, own)
        for name, rows in {"received": changes.received, "matched": changes.matched}.items()
    )
    slot = math.gcd(feeds.slots(settings)[0], step or 0)
    marks = {"prediction": changes.seen, "label": changes.received}
    marks = {name: rows[feeds.landmarks(rows["ts"].to_numpy(), slot)] for name, rows in marks.items()}
    found["stamps"] = merge(
        _unsegmented({name: count(bins=rows["ts"].to_numpy())}, rows, timeless)
        for name, rows in marks.items()
    )
    return found


def within(changes: Changes, span: Span) -> Changes:
    """The changes to the predictions that are stamped in a span."""
    inside = pl.col("ts").is_between(span.start, span.end, closed="left")
    seen, made, labelled, *paired = (rows.filter(inside) for rows in (*changes[:3], *changes.paired))
    return changes._replace(seen=seen, made=made, labelled=labelled, paired=tuple(paired))


def in_batches(changes: Changes, settings: EngineSettings) -> Iterator[Changes]:
    """Some rows at a time, to spare the memory: each row makes a cell or more for each feature."""
    size = min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // max(len(settings.features), 1))
    for offset in range(0, max(map(len, (*changes[:5], *changes.paired))), size):
        yield changes.each(partial(pl.DataFrame.slice, offset=offset, length=size))


def tally_all(changes: Changes, settings: EngineSettings, keys: Keys) -> Tally:
    """All that a reference holds."""
    return merge(
        [*tally_predictions(changes, settings, keys).values(), tally_slices(changes, settings, keys)]
    )


def tally_predictions(
    changes: Changes, settings: EngineSettings, keys: Keys, arrival: Keys | None = None
) -> dict[str, Tally]:
    """The tallies that segments divide. Those that only windows use come with the keys of `arrived`."""
    task, (seen, made, labelled, *_) = settings.task, changes
    found, classifier = {}, settings.classifier
    grouped = partial(_grouped, keys=keys, dimensions=settings.dimensions)

    with np.errstate(all="ignore"):  # a term that overflows is tallied as such
        if len(made):
            tally, strata = grouped(made), cohorts.of_predictions(made, classifier) if classifier else {}
            found["outputs"] = tally(_outputs(made, task) | strata)
            if strata and arrival:
                found["cohorts"] = tally(cohorts.by_cohort(strata["strata"], made, settings))
        if len(labelled):
            tally, terms = grouped(labelled), _labels(labelled, task)
            outcomes = cohorts.of_labelled(labelled, classifier) if classifier else {}
            found["labelled"] = tally(terms | outcomes)
            if classifier and (delays := cohorts.delays(labelled, classifier, settings)):
                found["delays"] = tally(delays)
            if outcomes and arrival:
                found["cohorts"] = merge([found.get("cohorts", EMPTY), tally(outcomes)])
            if arrival:
                found["arrived"] = tally(terms | _outputs(labelled, task), groups=arrival(labelled))
        if len(silent := _silent(made, labelled, settings)):
            found["silent"] = grouped(silent)({"defaulted": count(), **task.tally_labelled(silent)})
        if len(seen) and (terms := _samples(seen, task)):
            found["samples"] = grouped(seen)(terms)
        if len(made) and settings.features:
            sums = _unsegmented(features.sums(made, settings.features), made, keys, made["sign"].to_numpy())
            found["features"] = merge([_sliced({features.BINS: count()}, made, settings, keys), sums])
        for name, own in _pairs(changes.paired, settings, keys, arrival) if changes.paired else ():
            found[name] = merge([found.get(name, EMPTY), own])
    return found


def _pairs(
    paired: Sequence[pl.DataFrame], settings: EngineSettings, keys: Keys, arrival: Keys | None
) -> Iterator[tuple[str, Tally]]:
    made, labelled = paired
    grouped, counted = (
        partial(_grouped, keys=keys, dimensions=settings.by_version),
        shadows.of_predictions(settings),
    )
    if len(made):
        yield "outputs", grouped(made)(counted)
    if len(labelled):
        tally, terms = grouped(labelled), shadows.of_labelled(labelled, settings)
        yield "labelled", tally(terms)
        if arrival:
            yield "arrived", tally(terms | counted, groups=arrival(labelled))
    if len(silent := _silent(made, labelled, settings)):
        yield "silent", grouped(silent)(shadows.of_labelled(silent, settings))


def _grouped(rows: pl.DataFrame, keys: Keys, dimensions: Iterable[str]) -> Callable[..., Tally]:
    coded = [segments.coded(rows, name) for name in dimensions]
    return partial(gather, groups=keys(rows), dimensions=coded, sign=rows["sign"].to_numpy())


@np.errstate(all="ignore")
def tally_slices(changes: Changes, settings: EngineSettings, keys: Keys, every_metric: bool = False) -> Tally:
    """With a default label, these hold the silent predictions too, and so say nothing until they settle."""
    task, found = settings.task, []
    if settings.features and len(made := changes.made) and (terms := slices.of_predictions(made, task)):
        found.append(_sliced(terms, made, settings, keys))
    if settings.features and task.sliced:
        for rows in filter(len, (changes.labelled, _silent(changes.made, changes.labelled, settings))):
            found.append(_sliced(slices.of_labelled(rows, task, every_metric), rows, settings, keys))
    return merge(found)


def _silent(made: pl.DataFrame, labelled: pl.DataFrame, settings: EngineSettings) -> pl.DataFrame:
    """The predictions with the default label, less those that got one of their own."""
    if settings.default is None:
        return pl.DataFrame()
    silent = pl.concat([made, labelled.with_columns(-pl.col("sign"))], how="diagonal")
    return silent.with_columns(label=settings.default.gather(np.zeros(len(silent), np.int64)))


def _stamps(rows: pl.DataFrame) -> Ints:
    return rows["ts"].to_numpy()


def _sliced(terms: Mapping[str, Terms], rows: pl.DataFrame, settings: EngineSettings, keys: Keys) -> Tally:
    by_feature = [features.coded(rows, each) for each in settings.features]
    return gather(terms, keys(rows), by_feature, rows["sign"].to_numpy())


def _outputs(rows: pl.DataFrame, task: Task) -> dict[str, Terms]:
    return {"predictions": count(), **task.tally_outputs(rows)}


def _labels(rows: pl.DataFrame, task: Task) -> dict[str, Terms]:
    delay = (rows["label_ts"] - rows["ts"]).to_numpy()
    timed = np.flatnonzero(~np.isnan(delay))
    delays = at(timed, {"delay": histogram(delay[timed].clip(min=0) / SECOND, QUANTILE_BITS)})
    return {"labelled": count(), **delays, **task.tally_labelled(rows)}


def _samples(rows: pl.DataFrame, task: Task) -> dict[str, Terms]:
    terms = task.tally_samples(rows)
    if "user" in rows:
        known = np.flatnonzero(rows["user"].is_not_null().to_numpy())
        terms |= at(known, {"users": sample(rows["user"].drop_nulls(), USERS_KEPT)})
    return terms


def _unsegmented(
    terms: Mapping[str, Terms], rows: pl.DataFrame, keys: Keys, sign: Ints | None = None
) -> Tally:
    return gather(terms, keys(rows), [Words([""], np.zeros(len(rows), np.int64))], sign)
