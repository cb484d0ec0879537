"""The settings that shape events, the join, the panes and the windows."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

import polars as pl
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from monitor.base import values
from monitor.base.errors import suggest
from monitor.base.settings import HOUR, Duration, SettingError, Settings, listed
from monitor.base.values import Text
from monitor.engine import segments as segmenting
from monitor.engine.features import Features
from monitor.engine.fields import Fields
from monitor.engine.segments import OTHER, VERSION, WHOLE, Cut, Dimension
from monitor.engine.windows import FOREVER, Span, View, Window, window
from monitor.tasks import Task
from monitor.tasks.classifier import Classifier


class Limits(Settings):
    segments: PositiveInt = 200
    categories: PositiveInt = 100
    classes: PositiveInt = 1000
    events_per_id: PositiveInt = 25_000


class Fixed(Settings):
    """A reference that is a span of the model's own events."""

    start: Any = Field(alias="from")
    end: Any = Field(alias="to")


def _reference(given: Any, info: ValidationInfo) -> Path | Fixed | None:
    if isinstance(given, str | Path):
        return Path((info.context or {}).get("folder", "")) / Path(given).expanduser()
    if given is None or isinstance(given, dict):
        return None if given is None else Fixed.model_validate(given)
    raise ValueError("write the file of a saved evaluation, or {from: TIME, to: TIME}")


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"{name!r} is not a time zone. {suggest(name, sorted(available_timezones()))}"
        ) from None
    return name


class EngineSettings(Settings):
    task: Task
    fields: Fields = Field(default_factory=dict)
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    reference: Annotated[Path | Fixed | None, PlainValidator(_reference)] = None
    label_wait: Duration | None = None
    grace: Duration = HOUR
    default_label: Any = None
    ids: Literal["unique", "recurring", "target"] = "unique"
    windows: Annotated[
        tuple[Annotated[Window, PlainValidator(window)], ...], BeforeValidator(listed), Field(min_length=1)
    ] = (window("1h"), window("1d"))
    views: Annotated[tuple[View, ...], BeforeValidator(listed), Field(min_length=1)] = (
        "recent",
        "arrived",
        "settled",
        "nowcast",
    )
    segments: Annotated[tuple[Dimension, ...], BeforeValidator(listed)] = ()
    baselines: dict[Annotated[str, BeforeValidator(segmenting.named)], Text] = Field(default_factory=dict)
    features: Features = ()
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if len({each.size for each in self.windows}) < len(self.windows):
            raise SettingError("windows", problem="two windows have the same size")
        names = [segmenting.name(dimension) for dimension in self.segments]
        for place, name in enumerate(names):
            if name in names[:place]:
                raise SettingError("segments", place, problem=f"{name!r} is listed twice")
            if name == WHOLE.dimension:
                problem = "'all' is the whole population. Give the column another name under `fields`"
                raise SettingError("segments", place, problem=problem)
        for name, value in self.baselines.items():
            if name != VERSION and name not in names:
                problem = (
                    f"there is no such dimension. {suggest(name, [VERSION, *names])} Or add it to `segments`"
                )
                raise SettingError("baselines", name, problem=problem)
            [first, *others] = self.dimensions[name]
            if first.ranges and not others and value not in first.ranges:
                raise SettingError(
                    "baselines", name, problem=f"there is no such range. {suggest(value, first.ranges)}"
                )
        for place, name in enumerate(self.feature_names):
            if name in self.feature_names[:place]:
                raise SettingError("features", place, problem=f"{name!r} is listed twice")
        if self.default is not None and self.default.has_nulls():
            problem = f"{values.shown(self.default_label)} {self.task.label.why(self.default_label)}"
            raise SettingError("default_label", problem=problem)
        if self.fixed and self.fixed.start >= self.fixed.end:
            raise SettingError("reference", problem="`from` must be before `to`")
        return self

    @cached_property
    def dimensions(self) -> dict[str, Dimension]:
        """By name, starting with the version."""
        listed = {segmenting.name(each): each for each in self.segments}
        return {VERSION: (Cut(field=VERSION),)} | listed | self.implied

    @cached_property
    def implied(self) -> dict[str, Dimension]:
        """With a baseline version, each dimension is crossed with it, to show where a candidate is worse."""
        others = (each for each in self.segments if all(cut.field != VERSION for cut in each))
        crossed = ((Cut(field=VERSION), *each) for each in others if VERSION in self.baselines)
        listed = set(map(segmenting.name, self.segments))
        return {name: each for each in crossed if (name := segmenting.name(each)) not in listed}

    @cached_property
    def by_version(self) -> list[str]:
        """The dimensions whose segments are compared with the baseline version's."""
        return [
            name
            for name, cuts in self.dimensions.items()
            if VERSION in self.baselines and (name == VERSION or name not in self.baselines)
            if any(cut.field == VERSION for cut in cuts)
        ]

    @property
    def compared(self) -> list[str]:
        """The dimensions whose segments have a baseline."""
        return [name for name in self.dimensions if name in self.baselines or name in self.by_version]

    def baseline_of(self, word: str) -> str | None:
        """The segment that one is compared with, both as a tally's words."""
        dimension, _, value = word.partition("\0")
        if (baseline := self.baselines.get(dimension)) is None and dimension in self.by_version:
            place = [cut.field for cut in self.dimensions[dimension]].index(VERSION)
            baseline = None if value == OTHER else segmenting.with_part(value, place, self.baselines[VERSION])
        return None if baseline in (None, value) else f"{dimension}\0{baseline}"

    @property
    def paired_with(self) -> str | None:
        """The baseline version, if the task can be paired."""
        return self.baselines.get(VERSION) if self.task.means else None

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(each.field for each in self.features)

    @cached_property
    def limited(self) -> dict[str, int]:
        """The dimensions and the features with categories, each with the most values that it may have."""
        categories = {each.categories: self.limits.categories for each in self.features if each.categories}
        crossed = dict.fromkeys(self.implied, 2 * self.limits.segments)  # a baseline's, and a candidate's
        return dict.fromkeys(self.dimensions, self.limits.segments) | crossed | categories

    @cached_property
    def default(self) -> pl.Series | None:
        """`default_label` as a column of one parsed label."""
        if self.default_label is None:
            return None
        return self.task.label.parse(values.series([self.default_label]))

    @property
    def classifier(self) -> Classifier | None:
        """The task, if the model has a nowcast."""
        return self.task if isinstance(self.task, Classifier) and "nowcast" in self.views else None

    def is_off(self, name: str) -> bool:
        return self.fields.get(name, name) is None

    @property
    def goes_by_scores(self) -> bool:
        """Whether a saved reference lets it estimate its quality with no labels."""
        return self.classifier is not None and isinstance(self.reference, Path)

    @property
    def wait(self) -> int:
        return FOREVER if self.label_wait is None else self.label_wait

    @cached_property
    def longest(self) -> Window:
        return max(self.windows, key=lambda each: each.size)

    @property
    def grain(self) -> int:
        """The finest pane. Every other pane is a multiple of it."""
        return min(each.pane for each in self.windows)

    @cached_property
    def fixed(self) -> Span | None:
        """The span of a fixed reference."""
        if not isinstance(self.reference, Fixed):
            return None
        try:
            return Span(
                *(values.one_time(each, self.timezone) for each in (self.reference.start, self.reference.end))
            )
        except ValueError as error:
            raise SettingError("reference", problem=str(error)) from None

    def horizon(self, clock: int) -> int:
        """Events stamped before this are forgotten, and the panes before it are final."""
        return clock - self.wait - self.grace

    def span(self, view: View, of: Window, clock: int) -> Span:
        return of.before(self.horizon(clock)) if view == "settled" else of.until(clock)
