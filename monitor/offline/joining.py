"""What `evaluate` and `replay` do to each part before and after its join."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from operator import add, or_

import polars as pl

from monitor.analysis import warnings
from monitor.base.errors import InputError
from monitor.base.values import shown
from monitor.engine import limits, segments
from monitor.engine.events import Events
from monitor.engine.join import Changes
from monitor.engine.segments import MISSING, OTHER
from monitor.engine.settings import EngineSettings
from monitor.engine.windows import FOREVER, REFERENCE_WINDOWS
from monitor.offline.inputs import Inputs

Places = Mapping[
    str, list[str]
]  # for each dimension past its limit, the "period value" pairs that have a segment


def preparation(inputs: Inputs, period: int | None) -> Callable[[Events], Events]:
    """What makes a part ready to join. With a period, segments that fall out of use give up their places."""
    settings = inputs.settings
    crowded = [
        name for name, seen in inputs.segments.items() if len(seen - {MISSING}) > settings.limited[name]
    ]
    places = {name: _places(inputs, name, period) for name in crowded}
    ready = partial(_prepared, settings=settings) if inputs.joined else _placed
    return partial(ready, places=places, period=period)


def _prepared(part: Events, settings: EngineSettings, places: Places, period: int | None) -> Events:
    predictions, labels = _placed(part, places, period)
    if predictions["ts"].has_nulls():  # with no wait, nothing depends on when they were made
        stamp = pl.col("row") if settings.ids == "target" else 0  # and so none is another's repeat
        predictions = predictions.with_columns(pl.col("ts").fill_null(stamp))
    if labels["ts"].has_nulls():
        stamps = predictions.select("id", "ts")
        if settings.ids == "unique" and not stamps["id"].is_unique().all():
            stamps = stamps.sort("ts").filter(
                (pl.col("ts").diff().over("id") > settings.wait).fill_null(True)
            )
        stamped = labels.filter(pl.col("ts").is_null()).drop("ts").join(stamps, on="id")
        labels = pl.concat([labels.drop_nulls("ts"), stamped[labels.columns]])
    return Events(predictions, labels)


def counted(given: Events, changes: Changes, settings: EngineSettings) -> Counter[str]:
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
    if settings.ids == "target" and not settings.task.labels_add_up:
        counts.update(_restatements(given, settings.wait))
    return +counts


def _restatements(given: Events, wait: int) -> dict[str, int]:
    """Where a forecast may not have the actual that its target ended with."""
    ts, label = pl.col("ts"), pl.col("label")
    actuals = given.labels.group_by("id", "label").agg(ts.max(), known=ts.min())
    last = actuals.filter(ts == ts.max().over("id"))
    targets = last.group_by("id").agg(pl.col("known").min(), values=label.len())
    forecasts = given.predictions.select("id", "ts").join(targets, "id")
    return {
        "tied": len(targets.filter(pl.col("values") > 1)),
        "overtaken": len(forecasts.filter(pl.col("known") - pl.col("ts") > wait)),
    }


def conclude(inputs: Inputs, counts: Counter[str]) -> None:
    """Complete the summary, or refuse an input whose two sides have nothing to do with each other."""
    summary = inputs.summary
    summary.repeated, summary.unmatched = counts["repeated"], counts["unmatched"]
    if inputs.joined and inputs.stampless:
        summary.unmatched += inputs.parts.reduce(_lone_labels, add)
    summary.warn(warnings.of_repeats(counts["differing"], inputs.predictions))
    if inputs.joined:
        summary.warn(list(warnings.of_restatements(counts["tied"], counts["overtaken"])))
    if inputs.sources == 1 and summary.unmatched:
        rows = "1 labelled row has" if summary.unmatched == 1 else f"{summary.unmatched:,} labelled rows have"
        outputs = " or ".join(
            name for name in inputs.settings.task.outputs if name not in inputs.settings.task.extras
        )
        summary.notes.append(f"{rows} no {outputs}, and cannot be judged.")
    if counts["matched"] or not summary.unmatched:
        return
    if not inputs.joined:
        summary.warn(["The labels are on rows of their own. To join them by id, set label_wait."])
    elif inputs.parts.reduce(_shares_an_id, or_):
        summary.warn(
            ["No label is stamped within label_wait of its prediction: check the wait, and `timezone`."]
        )
    elif inputs.sources > 1:
        first = inputs.parts.reduce(
            _first, lambda *both: _first(Events(*map(pl.concat, zip(*both, strict=True))))
        )
        predictions, labels = (", ".join(map(shown, each["id"])) for each in first)
        raise InputError(
            f"the predictions and the labels share no id. The predictions have ids like {predictions}, "
            f"and the labels like {labels}. Name the right columns with --field id=COLUMN and "
            "--field label_id=COLUMN."
        )


def _lone_labels(part: Events) -> int:
    return part.labels.filter(pl.col("ts").is_null()).join(part.predictions, "id", "anti")["id"].n_unique()


def _shares_an_id(part: Events) -> bool:
    return part.labels["id"].is_in(part.predictions["id"].implode()).any()


def _first(part: Events) -> Events:
    return Events(*(each.select("row", "id").sort("row").head(3) for each in part))


def _period(period: int | None) -> pl.Expr:
    return pl.col("ts").fill_null(0) // period if period else pl.lit(0, pl.Int64)


def _places(inputs: Inputs, dimension: str, period: int | None) -> list[str]:
    """Give out a dimension's places in the order of the stamps, as a daemon that read them in order would."""
    settings, limit = inputs.settings, inputs.settings.limited[dimension]

    def sightings(part: Events) -> pl.DataFrame:
        stamp = pl.col("ts").fill_null(0)
        seen = part.predictions.select(period=_period(period), name=segments.column(dimension), first=stamp)
        return seen.filter(pl.col("name") != MISSING).with_columns(last="first")

    def earliest(*seen: pl.DataFrame) -> pl.DataFrame:
        merged = pl.concat(seen).group_by("period", "name").agg(pl.col("first").min(), pl.col("last").max())
        return merged.sort("first", "name").filter(pl.int_range(pl.len()).over("period") <= limit)

    found = early = inputs.parts.reduce(lambda part: earliest(sightings(part)), earliest)
    if period:  # a part in which a value was not among the earliest may still have seen it last
        found = inputs.parts.reduce(
            lambda part: earliest(sightings(part).join(early, ["period", "name"], "semi")), earliest
        )
    held = (REFERENCE_WINDOWS + 1) * settings.longest.size + 2 * settings.wait + settings.grace
    last_seen: limits.LastSeen = {}
    places = []
    for (number,), seen in sorted(found.partition_by("period", as_dict=True).items()):
        limits.release(last_seen, (number + 1) * period - held if period else -FOREVER)
        if limits.admit(last_seen, seen, limit):
            inputs.summary.warn([limits.overflow_warning(dimension, settings)])
        places += [f"{number} {name}" for name in last_seen]
    return places


def _placed(part: Events, places: Places, period: int | None) -> Events:
    def or_other(dimension: str) -> pl.Expr:
        value = pl.col(segments.column(dimension))
        has_place = pl.concat_str(_period(period), value, separator=" ").is_in(places[dimension])
        return pl.when((has_place | (value == MISSING)).fill_null(True)).then(value).otherwise(pl.lit(OTHER))

    return part._replace(predictions=part.predictions.with_columns(map(or_other, places)))
