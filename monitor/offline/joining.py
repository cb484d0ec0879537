"""What `evaluate` and `replay` do to each part before and after its join."""

from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from monitor.analysis import warnings
from monitor.engine import limits, segments
from monitor.engine.events import Events
from monitor.engine.join import Changes
from monitor.engine.segments import MISSING, OTHER
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER, REFERENCE_WINDOWS
from monitor.errors import InputError
from monitor.offline.inputs import Inputs, Progress
from monitor.values import shown

Places = Mapping[
    str, list[str]
]  # for each dimension past its limit, the "period value" pairs that have a segment


def prepared(inputs: Inputs, period: int | None, progress: Progress) -> Iterator[Events]:
    """The parts, ready to join. With a period, segments that fall out of use give up their places."""
    settings, limit = inputs.settings, inputs.settings.limits.segments
    crowded = [name for name, seen in inputs.segments.items() if len(seen - {MISSING}) > limit]
    places = {name: _places(inputs, name, period) for name in crowded}
    for done, part in enumerate(inputs.parts):
        progress("joining", done / len(inputs.parts))
        yield prepare(part, settings, places, period) if inputs.joined else _placed(part, places, period)
    progress("joining", 1)


def prepare(part: Events, settings: EngineSettings, places: Places, period: int | None) -> Events:
    predictions, labels = _placed(part, places, period)
    if predictions["ts"].has_nulls():  # with no wait, nothing depends on when they were made
        predictions = predictions.with_columns(pl.col("ts").fill_null(0))
    if labels["ts"].has_nulls():
        stamps = predictions.select("id", "ts")
        if settings.ids == "unique" and not stamps["id"].is_unique().all():
            stamps = stamps.sort("ts").filter(
                (pl.col("ts").diff().over("id") > settings.wait).fill_null(True)
            )
        stamped = labels.filter(pl.col("ts").is_null()).drop("ts").join(stamps, on="id")
        labels = pl.concat([labels.drop_nulls("ts"), stamped[labels.columns]])
    return Events(predictions, labels)


def counted(given: Events, changes: Changes) -> Counter[str]:
    """What the summary needs to know of one part."""
    made, received, matched = (
        int(each["sign"].sum()) for each in (changes.made, changes.received, changes.matched)
    )
    counts = Counter(
        repeated=len(given.predictions) - made + len(given.labels) - received,
        unmatched=received - matched,
        matched=matched,
        differing=changes.differing,
    )
    return +counts


def conclude(inputs: Inputs, counts: Counter[str]) -> None:
    """Complete the summary, or refuse an input whose two sides have nothing to do with each other."""
    summary = inputs.summary
    summary.repeated, summary.unmatched = counts["repeated"], counts["unmatched"]
    if inputs.joined and inputs.stampless:
        lone = (
            part.labels.filter(pl.col("ts").is_null()).join(part.predictions, "id", "anti")
            for part in inputs.parts
        )
        summary.unmatched += sum(each["id"].n_unique() for each in lone)
    summary.warn(warnings.of_repeats(counts["differing"], inputs.predictions))
    if counts["matched"] or not summary.unmatched:
        return
    if not inputs.joined:
        summary.warn(["The labels are on rows of their own. To join them by id, set label_wait."])
    elif any(part.labels["id"].is_in(part.predictions["id"].implode()).any() for part in inputs.parts):
        summary.warn(
            ["No label is stamped within label_wait of its prediction: check the wait, and `timezone`."]
        )
    elif inputs.sources > 1:
        ids = [pl.concat(part[side]["id"].head(3) for part in inputs.parts).head(3) for side in (0, 1)]
        predictions, labels = (", ".join(map(shown, each)) for each in ids)
        raise InputError(
            f"the predictions and the labels share no id. The predictions have ids like {predictions}, "
            f"and the labels like {labels}. Name the right columns with --field id=COLUMN and "
            "--field label_id=COLUMN."
        )


def _period(period: int | None) -> pl.Expr:
    return pl.col("ts").fill_null(0) // period if period else pl.lit(0, pl.Int64)


def _places(inputs: Inputs, dimension: str, period: int | None) -> list[str]:
    """Give out a dimension's places in the order of the stamps, as a daemon that read them in order would."""
    settings, limit = inputs.settings, inputs.settings.limits.segments
    found: list[pl.DataFrame] = []
    for part in inputs.parts:
        named = part.predictions.with_columns(name=segments.column(dimension), period=_period(period))
        seen = named.filter(pl.col("name") != MISSING).select(
            "period", "name", first=pl.col("ts").fill_null(0)
        )
        merged = pl.concat([*found, seen.with_columns(last="first")]).group_by("period", "name")
        ordered = merged.agg(pl.col("first").min(), pl.col("last").max()).sort("first", "name")
        found = [ordered.filter(pl.int_range(pl.len()).over("period") <= limit)]
    held = (REFERENCE_WINDOWS + 1) * settings.longest.size + 2 * settings.wait + settings.grace
    roster: limits.Roster = {}
    places = []
    for (number,), seen in sorted(found[0].partition_by("period", as_dict=True).items()):
        limits.release(roster, (number + 1) * period - held if period else -FOREVER)
        if limits.admit(roster, seen, limit):
            inputs.summary.warn([limits.overflow_warning(dimension, limit)])
        places += [f"{number} {name}" for name in roster]
    return places


def _placed(part: Events, places: Places, period: int | None) -> Events:
    def or_other(dimension: str) -> pl.Expr:
        value = pl.col(segments.column(dimension))
        has_place = pl.concat_str(_period(period), value, separator=" ").is_in(places[dimension])
        return pl.when(has_place | (value == MISSING)).then(value).otherwise(pl.lit(OTHER))

    return part._replace(predictions=part.predictions.with_columns(map(or_other, places)))
