"""Forecasts: what each is for, how far ahead it was made, and its quantiles."""

import re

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


def guess_target(draft: Draft) -> list[object]:
    """Where the two sources share a time, and one says how long before it: the dimensions that follow."""
    if not draft.apart or draft.value("ids") not in (None, "target"):
        return []
    theirs = {folded(each.name): each for each in draft.labels}
    shared = [
        (each, other)
        for each in draft.predictions
        if (other := theirs.get(folded(each.name))) and overlap(each.texts, other.texts) > 0
    ]
    times = [pair for pair in shared if pair[0].kind == pair[1].kind == "time"]
    if len(times) != 1:
        return []
    [(target, actual)], series = times, list[Column]()
    for each, other in sorted(shared, key=lambda pair: len(pair[0].classes)):
        known = [actual, *(theirs[folded(own.name)] for own in series)]
        if (
            each.is_discrete
            and not other.says(*words.LABEL, "y")
            and distinct([*known, other]) > distinct(known)
        ):
            series.append(each)
    own = [each for each in draft.predictions if folded(each.name) not in theirs]
    cutoff = max((each for each in own if _comes_before(each, target)), key=_says_cutoff, default=None)
    steps = max(
        (each for each in own if each.is_whole and each.says(*words.HORIZON)), key=_says_horizon, default=None
    )
    if not (cutoff or steps) or distinct([*series, target]) < 2 * max(
        1, distinct(series)
    ):  # the series are ids
        return []

    unit, later = (
        _unit(target, steps),
        [each for each in draft.labels if each.kind == "time" and each is not actual],
    )
    draft.put("ids", "target", "each forecast of a target counts, against its latest actual")
    draft.put("fields.id", [each.name for each in (*series, target)], "together these name what is forecast")
    if cutoff:
        draft.put("fields.ts", cutoff.name, "when the forecast was made")
    elif steps:
        made = {"time": target.name, "minus": steps.name, "unit": unit}
        draft.put("fields.ts", made, f"CHECK: when the forecast was made, if {steps.name} counts in {unit}")
    draft.put("fields.label_ts", (later or [actual])[0].name, "when the actual was known")
    if not later:
        draft.put(
            "grace", "2d" if unit[-1] == "d" else "1d", "CHECK: how long after its time an actual may be sent"
        )
    if draft.is_given("segments"):
        return []
    if steps:
        horizon, count = steps.name, len(steps.classes)
    else:
        assert cutoff
        draft.put(
            "fields.horizon", {"from": cutoff.name, "to": target.name, "unit": unit}, f"counted in {unit}"
        )
        horizon, count = "horizon", len(target.raw) // distinct([*series, cutoff])
    edges = [2**power for power in range(1, count.bit_length())]
    few = [each.name for each in series if 1 < len(each.classes) <= _MOST_SERIES]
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


def _comes_before(column: Column, target: Column) -> bool:
    if column.kind != "time" or not len(column.stamps):
        return False
    return bool(_says_cutoff(column)) or np.median(column.stamps.to_numpy()) < np.median(
        target.stamps.to_numpy()
    )


def _unit(target: Column, steps: Column | None) -> str:
    """As the horizon's name says, or else the step from one target to the next."""
    for word, unit in {"hours": "1h", "days": "1d", "weeks": "7d", "months": "30.4375d"}.items():
        if steps and steps.says(word):
            return unit
    step = float(np.median(np.diff(np.unique(target.stamps.to_numpy()))))
    if step >= 28 * DAY:
        return f"{round(step / _MONTH) * _MONTH / DAY:g}d"
    return spell(round(step / DAY) * DAY if step > 20 * HOUR else step)
