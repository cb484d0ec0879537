"""Tallies: tables of integer counts that add, subtract and merge exactly, in any order, on any machine."""

from monitor.tally.arrays import Bools, Floats, Ints
from monitor.tally.groups import Groups, Histogram
from monitor.tally.runs import Runs
from monitor.tally.table import EMPTY, Tally, merge, summed
from monitor.tally.terms import (
    Terms,
    Words,
    at,
    count,
    gather,
    histogram,
    means,
    sample,
    total,
    weighed,
    weights,
    words,
)

__all__ = [
    "EMPTY",
    "Bools",
    "Floats",
    "Groups",
    "Histogram",
    "Ints",
    "Runs",
    "Tally",
    "Terms",
    "Words",
    "at",
    "count",
    "gather",
    "histogram",
    "means",
    "merge",
    "sample",
    "summed",
    "total",
    "weighed",
    "weights",
    "words",
]
