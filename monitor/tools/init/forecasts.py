"""Forecasts: what each is for, how far ahead it was made, and its quantiles."""

import re
from typing import NamedTuple

import numpy as np

from monitor.base import values
from monitor.base.settings import DAY, HOUR, spell
from monitor.sources.records import folded
from monitor.tools.init import words
from monitor.tools.init.draft import Draft, Guess
from monitor.tools.init.profile import Column, distinct, overlap

_MOST_HORIZONS, _MOST_SERIES = 30, 50  # that each get a segment
_MONTH = 30.4375 * DAY
_LEVEL = re.compile(r"(?:^|[^a-z])(?:p|q|quantile)[ _-]?(0?\.\d+|\d\d?)$|^(0\.\d+)$")
_BOUND = re.compile(r"(?:^|[^a-z])(lo|hi|lower|upper)[ _-]?(\d\d)$")


class _Target(NamedTuple):
    """The time that a forecast is for, and what tells the series apart."""

    time: Column
    actual: Column  # the labels' column for that time
    series: list[Column]


def guess_target(draft: Draft) -> list[object]:
    """Where rows are for one time, and say how long before it they were made: the dimensions that follow."""
    if draft.value("ids") not in (None, "target"):
        return []
    if (found := _shared_target(draft) if draft.apart else _own_target(draft)) is None:
        return []
    target, actual, series = found
    theirs = {folded(each.name) for each in draft.labels if draft.apart}
    own = [each for each in draft.predictions if folded(each.name) not in theirs and each is not target]
    cutoff = max((each for each in own if _comes_before(each, target)), key=_says_cutoff, default=None)
    steps = max(
        (each for each in own if each.is_whole and each.says(*words.HORIZON)), key=_says_horizon, default=None
    )
    are_ids = distinct([*series, target]) < 2 * max(1, distinct(series))
    is_ruled_out = draft.is_given("fields.id") and target not in draft.columns(draft.predictions, "id")
    if not (made := cutoff or steps) or are_ids or is_ruled_out:
        return []

    draft.put("ids", "target", "each forecast of a target counts, against its latest actual")
    draft.put("fields.id", [each.name for each in (*series, target)], "together these name what is forecast")
    if folded(actual.name) != folded(target.name):
        draft.put("fields.label_id", [each.name for each in (*series, actual)], "the labels' names for them")
    for each in draft.free(own):
        known = [*series, target, made]
        if each.kind == "class" and each.says(*words.RIVAL) and distinct([*known, each]) > distinct(known):
            draft.put("fields.version", each.name, "each forecasts the same targets")
    _times(draft, found, cutoff, steps)
    return [] if draft.is_given("segments") else _dimensions(draft, found, cutoff, steps)


def _shared_target(draft: Draft) -> _Target | None:
    """A time that the two sources have under one name, or else the latest of the predictions' times."""
    theirs = {folded(each.name): each for each in draft.labels}
    own, others = (sorted(_of_time(side), key=_middle) for side in (draft.predictions, draft.labels))
    pairs = [(each, theirs[folded(each.name)]) for each in own if theirs.get(folded(each.name)) in others]
    pairs = [(each, other) for each, other in pairs if overlap(each.stamps, other.stamps) > 0]
    if not pairs and own and others and overlap(own[-1].stamps, others[0].stamps) > 0.5:
        pairs = [(own[-1], others[0])]
    if len(pairs) != 1:
        return None
    [(target, actual)], series = pairs, list[Column]()
    for each in sorted(draft.predictions, key=lambda each: len(each.classes)):
        known, other = [actual, *(theirs[folded(own.name)] for own in series)], theirs.get(folded(each.name))
        if (
            other
            and each.is_discrete
            and overlap(each.texts, other.texts) > 0
            and not other.says(*words.LABEL, "y")
            and distinct([*known, other]) > distinct(known)
        ):
            series.append(each)
    return _Target(target, actual, series)


def _own_target(draft: Draft) -> _Target | None:
    """One table, as cross-validation leaves it. Only the names tell it from a log with two times."""
    times = sorted(_of_time(draft.predictions), key=_middle)
    cutoffs = [each for each in times if each.says("cutoff", "origin")]
    steps = [each for each in draft.predictions if each.is_whole and each.says("horizon")]
    later = [each for each in times if each not in cutoffs and (cutoffs or not _says_cutoff(each))]
    if not (later and (made := cutoffs or steps)):
        return None
    known, series = [later[0], made[0]], list[Column]()
    for each in sorted(draft.predictions, key=lambda each: len(each.classes)):
        names = each.kind == "class" or (each.is_whole and each.says(*words.ID, *words.CODE, "item"))
        if names and not each.says(*words.RIVAL, *words.LABEL, *words.PREDICTION, "y"):
            series += [each] * (distinct([*known, *series, each]) > distinct([*known, *series]))
    return _Target(later[0], later[0], series)


def _times(draft: Draft, of: _Target, cutoff: Column | None, steps: Column | None) -> None:
    unit = _unit(of.time, steps)
    if cutoff:
        draft.put("fields.ts", cutoff.name, "when the forecast was made")
    elif steps:
        made = {"time": of.time.name, "minus": steps.name, "unit": unit}
        draft.put("fields.ts", made, f"CHECK: when the forecast was made, if {steps.name} counts in {unit}")
    later = [each for each in _of_time(draft.labels) if each not in (of.actual, cutoff)]
    draft.put("fields.label_ts", (later or [of.actual])[0].name, "when the actual was known")
    if not later:
        grace = "2d" if unit.endswith(("d", "mo")) else "1d"
        draft.put("grace", grace, "CHECK: how long after its time an actual may be sent")


def _dimensions(draft: Draft, of: _Target, cutoff: Column | None, steps: Column | None) -> list[object]:
    if steps:
        horizon, count = steps.name, len(steps.classes)
    else:
        assert cutoff
        lead = {"from": cutoff.name, "to": of.time.name, "unit": _unit(of.time, None)}
        draft.put("fields.horizon", lead, f"counted in {lead['unit']}")
        horizon, count = "horizon", len(of.time.raw) // distinct([*of.series, cutoff])
    edges = [2**power for power in range(1, count.bit_length())]
    few = [each.name for each in of.series if 1 < len(each.classes) <= _MOST_SERIES]
    return [horizon if count <= _MOST_HORIZONS else {"field": horizon, "edges": edges}, *few[:2]]


def lead_segments(draft: Draft, first: list[object]) -> None:
    if first:
        others = [each for each in draft.value("segments") or () if each not in first]
        draft.guesses["segments"] = Guess([*first, *others][:3], "errors grow with the horizon")


def guess_quantiles(draft: Draft) -> None:
    """Columns such as p10 and p90, or lo-80 and hi-80, whose values rise with their levels."""
    free = [each for each in draft.free(draft.predictions) if each.kind == "number"]
    levels = dict(sorted({level: each for each in free if (level := _level(each.name))}.items()))
    others = [each for each in free if each not in levels.values()]
    is_forecast = draft.value("ids") == "target" or draft.value("task") == "regression"
    if draft.value("task") not in (None, "regression") or "fields.quantiles" in draft.guesses:
        return
    naive = next((each for each in others if each.says("naive")), None)
    if is_forecast and naive and len(free) > 1:
        draft.put("fields.naive", naive.name, "the forecast to beat")
    elif draft.value("ids") == "target" and (earlier := [each for each in others if each.says("last")]):
        draft.put(
            "fields.naive", earlier[0].name, "CHECK: it seems an earlier actual, and so a forecast to beat"
        )
    if (
        is_forecast
        and len(levels) < 2
        and (ends := [each.name for each in others if each.says("lower", "upper")])
    ):
        draft.hints.append(
            f"To judge {' and '.join(map(values.shown, ends))}, give their levels in fields.quantiles."
        )
    has_answer = any(each.says(*words.PREDICTION, *words.SCORE) for each in others)
    if len(levels) < 2 or (has_answer and not is_forecast):
        return
    table = np.array([values.number(each.raw).to_numpy() for each in levels.values()])
    if (np.diff(table, axis=0) < 0).any(axis=0).mean() > 0.1:
        return
    draft.put("task", "regression", "it forecasts quantiles")
    draft.put(
        "fields.quantiles", {level: each.name for level, each in levels.items()}, "a column for each level"
    )
    if 0.5 in levels and not has_answer:
        draft.put("fields.prediction", levels[0.5].name, "the median")


def _level(name: str) -> float | None:
    """
    >>> [_level(each) for each in ("p10", "q_0.025", "0.9", "ARIMA-lo-80", "yhat_upper_95", "top10")]
    [0.1, 0.025, 0.9, 0.1, 0.975, None]
    """
    if bound := _BOUND.search(name.lower()):
        return (100 + int(bound[2]) * (-1 if bound[1].startswith("lo") else 1)) / 200
    if found := _LEVEL.search(name.lower()):
        number = found[1] or found[2]
        return float(number) if "." in number else int(number) / 100
    return None


def _says_cutoff(column: Column) -> int:
    return column.says(*words.CUTOFF)


def _says_horizon(column: Column) -> int:
    return column.says(*words.HORIZON)


def _of_time(columns: list[Column]) -> list[Column]:
    return [each for each in columns if each.kind == "time" and len(each.stamps)]


def _middle(column: Column) -> float:
    return float(column.stamps.to_numpy().mean())


def _comes_before(column: Column, target: Column) -> bool:
    return bool(_of_time([column]) and (_says_cutoff(column) or _middle(column) < _middle(target)))


def _unit(target: Column, steps: Column | None) -> str:
    """As the horizon's name says, or else the step from one target to the next."""
    for word, unit in {"hours": "1h", "days": "1d", "weeks": "7d", "months": "1mo"}.items():
        if steps and steps.says(word):
            return unit
    step = float(np.median(np.diff(np.unique(target.stamps.to_numpy()))))
    if step >= 28 * DAY:
        return f"{round(step / _MONTH)}mo"
    return spell(round(step / DAY) * DAY if step > 20 * HOUR else step)
