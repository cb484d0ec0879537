"""The `export` setting: how much of a model's readings becomes Prometheus series."""

from typing import Literal

from pydantic import NonNegativeInt

from monitor.base.settings import Settings


class Export(Settings):
    segments: NonNegativeInt = 20  # the largest segments of each dimension
    # What those segments get beyond plain values. The whole population always gets all three.
    per_segment: tuple[Literal["intervals", "classes", "confusion"], ...] = ()


class ExportSettings(Settings):
    export: Export = Export()
