"""A task on its own, with no join and no windows: columns in, metrics out."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from monitor.analysis import measure as analysis
from monitor.base import values
from monitor.engine.segments import MISSING, VERSION
from monitor.engine.settings import EngineSettings
from monitor.tally import Words, gather, merge


class Reading(NamedTuple):
    value: float | None
    bounds: tuple[float, float] | None
    reason: str | None


def everyone(rows):
    """The dimension that every row has."""
    return Words([f"{VERSION}\0{MISSING}"], np.zeros(len(rows), np.int64))


def parsed(task, **columns):
    """The rows as the engine hands them to a task. Every value must be accepted."""
    size = len(next(iter(columns.values())))
    rules = {**task.outputs, "label": task.label, "weight": values.NUMBER}
    rows = {"id": pl.int_range(size, eager=True).cast(pl.String)}
    for name, rule in rules.items():
        if name in columns or name in task.outputs:
            given = columns.get(name, [None] * size)
            raw = values.series(given.tolist() if isinstance(given, np.ndarray) else list(given))
            rows[name] = rule.parse(raw)
            assert rows[name].null_count() == raw.null_count(), f"{name} was refused"
    return pl.DataFrame(rows)


def tallied(tally_rows, rows, sign=None):
    """The tally of one segment."""
    with np.errstate(all="ignore"):
        return merge([gather(tally_rows(rows), [], [everyone(rows)], sign)])


def terms(task, rows):
    with np.errstate(all="ignore"):
        labelled = task.tally_labelled(rows) if "label" in rows else {}
        return task.tally_outputs(rows) | task.tally_samples(rows) | labelled


def measures(task, rows):
    """The task's own metrics, for the whole population."""
    tally = merge([gather(terms(task, rows), [], [everyone(rows)])])
    return analysis.measure(tally, EngineSettings(task=task), task.metrics)


def by_key(rows):
    """One segment's readings, under the metric's name, or a tuple of that and its classes."""
    found = {}
    for row in rows:
        classes = tuple(each for each in (row.class_, row.predicted_class) if each is not None)
        key = (row.metric, *classes) if classes else row.metric
        assert key not in found
        assert (row.lower is None) == (row.upper is None)
        found[key] = Reading(row.value, None if row.lower is None else (row.lower, row.upper), row.reason)
    return found


def metric_of(key):
    return key if isinstance(key, str) else key[0]


def estimates(task, rows):
    return by_key(measures(task, rows).rows)


def warnings(task, rows):
    found = measures(task, rows)
    return task.warnings(found.tally, found.values)


def measure(task, **columns):
    """Each metric's value."""
    found = estimates(task, parsed(task, **columns))
    assert all(each.reason for each in found.values() if each.value is None)
    return {key: each.value for key, each in found.items()}


def agree(found, expected, **tolerance):
    __tracebackhide__ = True
    tolerance = tolerance or {"rel": 1e-8, "abs": 1e-12}
    assert {key: found[key] for key in expected} == {
        key: None if value is None else pytest.approx(float(value), **tolerance)
        for key, value in expected.items()
    }


def refusal(rule, value):
    """Why the rule refuses a value."""
    assert rule.parse(values.series([value])).to_list() == [None]
    return rule.why(value)


def weighing(rng, size, weighted):
    """A `weight` column, or none. The weights have few digits, so that rounding them changes nothing."""
    return {"weight": rng.gamma(2, 1, size).round(3) + 0.001} if weighted else {}
