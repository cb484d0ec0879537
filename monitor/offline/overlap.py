"""The time in which two versions both ran. One that came after a fall has missed the good days."""

import polars as pl

from monitor.analysis.comparison import APART, SHARED
from monitor.base.errors import InputError, suggest
from monitor.base.figures import moment
from monitor.base.values import shown
from monitor.engine import segments
from monitor.engine.events import Events
from monitor.engine.segments import MISSING, VERSION
from monitor.engine.windows import FOREVER, Span
from monitor.offline.inputs import Inputs

_MOSTLY = 0.9  # of the time that either ran
_VERSION = pl.col(segments.column(VERSION))


def candidate(inputs: Inputs, named: str | None) -> str:
    """That version, or the only one beside the baseline. Both must have predictions."""
    baseline, seen = inputs.settings.baselines[VERSION], sorted(inputs.segments[VERSION])
    if seen == [MISSING]:
        raise InputError(
            "no prediction has a version. Name its column with --field version=COLUMN, or give "
            "--baseline and --candidate two columns of outputs, or two files."
        )
    for flag, name in {"--baseline": baseline, "--candidate": named}.items():
        if name is not None and name not in seen:
            raise InputError(f"{flag}: no prediction has the version {shown(name)}. {suggest(name, seen)}")
    if named == baseline:
        raise InputError(f"--candidate: {shown(named)} is the baseline.")
    others = [each for each in seen if each != baseline]
    if named is None and len(others) != 1:
        raise InputError(f"--candidate: name the version to judge. {suggest('', others)}")
    return named or others[0]


def chosen(inputs: Inputs, candidate: str | None) -> tuple[Span, str | None]:
    """The predictions to keep, which are all unless a `candidate` is gated; and any doubt that is left."""
    always, zone = Span(-FOREVER, FOREVER), inputs.settings.timezone
    for name, (start, end) in _shared(inputs, candidate).items():
        both = f"{inputs.settings.baselines[VERSION]} and {name}"
        when = f"from {moment(start, zone)} to {moment(end, zone)} {zone}"
        if start >= end:
            inputs.summary.warn(
                [f"{both} never ran at the same time, so a difference may lie in the traffic."]
            )
        elif candidate:
            inputs.summary.notes.append(f"{both} both ran only {when}. The other predictions are left out.")
            return Span(start, end), None
        else:
            inputs.summary.warn([f"{both} both ran only {when}. `monitor compare` keeps to that time."])
        return always, APART
    return always, None


def _shared(inputs: Inputs, only: str | None) -> dict[str, Span]:
    """For each candidate that shares neither its ids nor its time with the baseline: the span of both."""
    settings = inputs.settings
    baseline = settings.baselines.get(VERSION)
    if baseline is None or inputs.timeless:
        return {}
    sums = pl.col("start").min(), pl.col("end").max(), pl.col("rows", "pairs").sum()

    def of_part(part: Events) -> pl.DataFrame:
        key = pl.col("id") if settings.ids == "unique" else pl.struct("id", "ts")
        is_pair = pl.col("id").is_not_null() & key.is_in(key.filter(_VERSION.eq(baseline)).implode())
        rows = part.predictions.select(name=_VERSION, start="ts", end=pl.col("ts") + 1, rows=1, pairs=is_pair)
        return rows.group_by("name").agg(*sums).cast({"rows": pl.Int64, "pairs": pl.Int64})

    table = inputs.parts.reduce(of_part, lambda *both: pl.concat(both).group_by("name").agg(*sums))
    versions = {
        name: (Span(start, end), rows, pairs) for name, start, end, rows, pairs in sorted(table.rows())
    }
    if baseline not in versions:
        return {}
    found, (theirs, size, _) = {}, versions.pop(baseline)
    for name, (own, rows, pairs) in versions.items():
        both = Span(max(own.start, theirs.start), min(own.end, theirs.end))
        either = max(own.end, theirs.end) - min(own.start, theirs.start)
        is_shadow = settings.paired_with and pairs >= SHARED * min(rows, size)
        if only in (None, name) and not is_shadow and both.end - both.start < _MOSTLY * either:
            found[name] = both
    return found
