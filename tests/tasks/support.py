"""A task on its own, with no join and no windows: columns in, metrics out."""

import numpy as np
import polars as pl
import pytest

from monitor import values
from monitor.tally import Words, gather, merge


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
    everyone = Words(["all"], np.zeros(len(rows), np.int64))
    with np.errstate(all="ignore"):
        return merge([gather(tally_rows(rows), [], [everyone], sign).pooled()])


def estimates(task, rows):
    outputs = merge([tallied(task.tally_outputs, rows), tallied(task.tally_samples, rows)])
    labelled = tallied(task.tally_labelled, rows) if "label" in rows else merge([])
    return task.output_metrics(outputs) | task.label_metrics(labelled)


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
