"""What a command will ask of a file, which is all that a reader knows of the model."""

from dataclasses import dataclass

from monitor.engine.fields import beginnings
from monitor.sources.decoders import Batching


@dataclass(frozen=True)
class Wanted:
    paths: frozenset[str] = frozenset()  # the columns or dotted paths that will be asked for
    numbers: frozenset[str] = frozenset()  # those that hold numbers
    times: frozenset[str] = frozenset()  # those that hold times
    decimal: str | None = None
    time_format: str | None = None
    encoding: str | None = None
    whole: bool = False  # whether any column may be asked for
    outputs: frozenset[str] = frozenset()  # the paths where NaN is a fault to reject, not a missing value
    classes: frozenset[str] = frozenset()  # the paths that hold one class each
    features: frozenset[str] = frozenset()  # inputs that may hold numbers, where no value is a fault
    categories: frozenset[str] = frozenset()  # inputs that hold categories
    named: frozenset[str] | None = None  # the classes that the settings name; None if any text may be one
    batching: Batching = Batching()  # noqa: RUF009

    @property
    def columns(self) -> set[str]:
        """Each path and its beginnings: any of them may be a column's name."""
        return beginnings({*self.paths, *self.numbers, *self.times, *self.classes, *self.batching.paths})
