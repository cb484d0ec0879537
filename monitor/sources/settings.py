"""Where a model's events come from, and how their records are spelt."""

import codecs
from collections.abc import Sequence
from functools import cached_property
from itertools import permutations
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainValidator, field_validator, model_validator

from monitor.base.errors import suggest
from monitor.base.settings import SettingError, Settings, listed
from monitor.base.values import one_text
from monitor.engine.fields import EVENT_FIELDS, Constant, Origin, beginnings, one_path, paths
from monitor.engine.settings import EngineSettings
from monitor.sources.decoders import FORMATS, Batching, Encoding
from monitor.sources.kafka.settings import File

_SUMS = ", or is {from: TIME, to: TIME, unit: 1d} or {time: TIME, minus: NUMBER, unit: 1d}"


class Condition(NamedTuple):
    values: tuple[str | None, ...]  # None for a missing value
    negated: bool


def _condition(given: Any) -> Condition:
    negated = isinstance(given, dict) and list(given) == ["not"]
    wanted = given["not"] if negated else given
    if isinstance(wanted, dict):
        raise ValueError("write a value, a list of values, or {not: ...} of either")
    choices = wanted if isinstance(wanted, list | tuple) else [wanted]
    return Condition(tuple(None if each in (None, "") else one_text(each) for each in choices), negated)


Where = dict[str, Annotated[Condition, PlainValidator(_condition)]]


def _format(given: Any) -> str:
    if not isinstance(given, str) or given not in FORMATS:
        raise ValueError(f"there is no format {given!r}. {suggest(str(given), FORMATS)}")
    return given


class Source(Settings):
    topic: str = ""  # files need none
    format: Annotated[str, PlainValidator(_format)] = "json"
    descriptor: File | None = None
    message: str | None = None
    key_format: Literal["long"] | None = None
    each: Annotated[tuple[Annotated[str, PlainValidator(one_path)], ...], BeforeValidator(listed)] = ()
    where: Where = Field(default_factory=dict)

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.format, self.descriptor, self.message, self.key_format)

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if (self.descriptor or self.message) and self.format != "protobuf":
            raise SettingError("format", problem="only `protobuf` takes a `descriptor` and a `message`")
        if self.descriptor and not self.message:
            raise SettingError("message", problem="it is required, to read by a descriptor")
        if self.message and not self.descriptor:
            problem = "it is required with a `message`. With the registry, give neither"
            raise SettingError("descriptor", problem=problem)
        for one, other in permutations(self.each, 2):
            if other.startswith(f"{one}."):
                raise SettingError(
                    "each", problem=f"{other!r} is inside {one!r}, and a batch has only one level"
                )
        return self

    @field_validator("topic", mode="before")
    @classmethod
    def _legal(cls, given: Any) -> str:
        name = str(given)
        if not (
            0 < len(name) < 250 and name.isascii() and all(each.isalnum() or each in "._-" for each in name)
        ):
            raise ValueError(
                f"{name!r} is not a topic's name, which has only letters, digits, '.', '_' and '-'"
            )
        return name


def _sources(given: Any) -> list[Any]:
    return [each if isinstance(each, dict | Source) else {"topic": each} for each in listed(given)]


class Roles(NamedTuple):
    """What a source's records can be. One that can be both a prediction and a label is what it holds."""

    predictions: tuple[Where, ...]  # a record can be one if any of these keeps it
    labels: tuple[Where, ...]
    live: bool = True  # whether a label needs a time of its own, which Kafka always has
    joined: bool = True  # whether events need an id
    timed: bool = True  # whether predictions need a time
    batching: Batching = Batching()


def encoding_named(given: Any) -> str | None:
    if given is None:
        return None
    try:
        "a".encode(str(given))  # `lookup` also knows codecs that are not for text
    except (LookupError, ValueError):
        raise ValueError(f"there is no encoding {given!r}. Write one such as utf-8 or cp1252") from None
    return codecs.lookup(str(given)).name


class EventSettings(EngineSettings):
    predictions: Annotated[tuple[Source, ...], BeforeValidator(_sources)] = ()
    labels: Annotated[tuple[Source, ...], BeforeValidator(_sources)] = ()
    time_format: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str | None, BeforeValidator(encoding_named)] = None

    @model_validator(mode="after")
    def _readable(self) -> Self:
        known = self._field_names
        for name, origin in self.fields.items():
            if name not in known and (origin is not None or name not in ("quantiles", "naive")):
                more = ["quantiles", "naive"] * (self.task.name == "regression")
                problem = f"a {self.task.name} model has no such field. {suggest(name, [*known, *more])}"
                raise SettingError("fields", name, problem=problem)
            if origin is None and (need := self.need_for(name)):
                raise SettingError("fields", name, problem=f"it cannot be turned off: {need}")
            composite = name in ("id", "label_id") and isinstance(origin, list)
            if isinstance(origin, list | dict) and not (composite or name in ("label", *self.task.outputs)):
                raise SettingError(
                    "fields",
                    name,
                    problem=f"this field is read from one column{_SUMS * isinstance(origin, dict)}",
                )
        if "label" in self.feature_names:
            raise SettingError("features", problem="the label is not one of the model's inputs")
        for source in (*self.predictions, *self.labels):
            if source.topic and source.encoding != self.topics[source.topic]:
                raise SettingError("labels", problem=f"the topic {source.topic!r} is given two formats")
        for topic in self.topics:
            self.refuse_constant_label(self.roles(topic))
        return self

    def need_for(self, name: str) -> str | None:
        """Why a field cannot be off."""
        outputs = [each for each in self.task.outputs if each not in self.task.extras]
        if name == "id":
            return "a label meets its prediction by it. Name a column, or a list of columns"
        if name == "label" and self.task.needs_labels and not self.goes_by_scores:
            return f"a {self.task.name} model is judged by its labels"
        if name in outputs and self.task.is_own_label:
            return f"it is named in `{self.task.name}`"
        if name in outputs and all(self.is_off(each) for each in outputs):
            return f"a prediction needs {' or '.join(f'`{each}`' for each in outputs)}"
        if any(cut.field == name for dimension in self.segments for cut in dimension):
            return "it is named in `segments`"
        if name in self.feature_names:
            return "it is named in `features`"
        if name in self.task.cost_fields:
            return "it is named in `costs`"
        return None

    def refuse_constant_label(self, roles: Roles) -> None:
        if self.task.is_own_label:
            if not roles.predictions or "label" in self.fields:
                raise SettingError("labels", problem=f"a {self.task.name} model has no labels")
            return
        if self.is_off("label") and roles.labels and not roles.predictions:
            raise SettingError("fields", "label", problem="it is turned off, but labels are given")
        shared = any(not where or where in roles.predictions for where in roles.labels) and roles.predictions
        if shared and self.task.outputs and isinstance(self.fields.get("label"), Constant):
            problem = "a constant label needs a source of its own, or every prediction would be its own label"
            raise SettingError("fields", "label", problem=problem)

    def origin(self, name: str) -> Origin:
        """A field is its own column, unless another output has taken that: `score: prediction`."""
        if name == "label" and self.task.is_own_label:
            return Constant(1)
        if name in self.fields or name not in self.task.outputs or self.task.is_own_label:
            return self.fields.get(name, name) or Constant(None)
        taken = any(self.fields.get(other) == name for other in self.task.outputs)
        return Constant(None) if taken else name

    @property
    def topics(self) -> dict[str, Encoding]:
        return {source.topic: source.encoding for source in (*self.predictions, *self.labels)}

    @cached_property
    def paths(self) -> frozenset[str]:
        """All that the model may read of a record."""
        conditions = [name for source in (*self.predictions, *self.labels) for name in source.where]
        names = (*self._field_names, *conditions)
        return frozenset({*conditions, *(path for name in names for path in paths(self.origin(name)))})

    def holders(self, name: str) -> list[str]:
        """The paths that end in this name, and that the model reads something inside."""
        return sorted(
            {path[: at + len(name)] for path in self.paths if (at := f".{path}".find(f".{name}.")) >= 0}
        )

    @property
    def _field_names(self) -> list[str]:
        cuts = [cut.field for dimension in self.segments for cut in dimension]
        return [*EVENT_FIELDS, *self.task.outputs, *cuts, *self.feature_names, *self.task.cost_fields]

    def batching(self, sources: Sequence[Source]) -> Batching:
        """Sources that share a topic or a file pool their lists. A record is read by those that it has."""
        each = tuple(dict.fromkeys(path for source in sources for path in source.each))
        format = next((source.format for source in sources if FORMATS[source.format].tensors), None)
        return Batching(each, format, frozenset(beginnings({*self.paths, *each})) if format else None)

    def roles(self, topic: str) -> Roles:
        return Roles(
            tuple(source.where for source in self.predictions if source.topic == topic),
            tuple(source.where for source in self.labels or self.predictions if source.topic == topic),
            batching=self.batching(
                [each for each in (*self.predictions, *self.labels) if each.topic == topic]
            ),
        )
