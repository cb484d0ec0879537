"""The configuration: each layer's settings put together, and errors that say where to look."""

from collections.abc import Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, PlainValidator, SecretStr, ValidationError, ValidationInfo

from monitor.analysis.settings import AnalysisSettings
from monitor.base import yaml_file
from monitor.base.errors import InputError, suggest
from monitor.base.settings import SettingError, Settings, refuse_unknown
from monitor.base.values import Text
from monitor.base.written import Configuration, document_of
from monitor.engine.segments import VERSION
from monitor.outputs.export import ExportSettings
from monitor.sources.decoders import FORMATS
from monitor.sources.kafka.settings import KafkaSettings
from monitor.sources.rows import INDEX
from monitor.sources.settings import EventSettings
from monitor.stores import references
from monitor.tasks import TASKS, forecast
from monitor.tasks.classifier import Classifier
from monitor.tasks.regression import Regression


class ModelConfig(AnalysisSettings, EventSettings, ExportSettings):
    on_gap: Literal["stop", "skip"] | None = None  # by default, as under `kafka`

    def fingerprint(self) -> dict[str, Any]:
        """The settings that shape the state, by name. Defaults are left out, so that more can be added."""
        shaping = {"fields", "timezone", "time_format", "label_wait", "grace", "ids"}
        found = {
            "task": self.task.name,
            **self.task.model_dump(mode="json", exclude_defaults=True, exclude=set(self.task.free)),
            **self.model_dump(mode="json", exclude_defaults=True, include=shaping),
            "default_label": None if self.default is None else self.default.to_list(),
            "windows": sorted(each.size for each in self.windows),
            "segments": sorted(
                [[cut.field, list(cut.edges)] for cut in dimension] for dimension in self.segments
            ),
            "baselines": self.baselines.get(VERSION),  # the others have no tallies of their own
            "outputs": sorted(self.task.outputs) if self.task.is_own_label else None,
            "costs": list(self.task.cost_fields),
            "features": sorted([each.field, each.kind or "", list(each.edges)] for each in self.features),
            "reference": self.fixed and list(self.fixed),
            # The nowcast is the one view with tallies of its own.
            "views": "without nowcast" if isinstance(self.task, Classifier) and not self.classifier else None,
        }
        for name, sources in {"predictions": self.predictions, "labels": self.labels}.items():
            found[name] = [
                [
                    each.topic,
                    {field: [list(values), negated] for field, (values, negated) in each.where.items()},
                    *(
                        [each.format, sorted(each.each)]
                        if FORMATS[each.format].tensors
                        else sorted(each.each)
                    ),
                ]
                for each in sorted(sources, key=lambda each: each.topic)
            ]
        return {name: value for name, value in found.items() if value not in (None, [])}


def _model(given: Any, info: ValidationInfo) -> ModelConfig:
    """A model's own settings and its task's are written side by side."""
    if not isinstance(given, Mapping):
        raise ValueError("write the model's settings, starting with `task`")
    if not isinstance(name := given.get("task"), str) or name not in TASKS:
        problem = "it is required." if name is None else f"there is no task {name!r}."
        raise SettingError("task", problem=f"{problem} {suggest(str(name or ''), TASKS)}")
    own = TASKS[name].model_fields
    refuse_unknown(given, [*ModelConfig.model_fields, *own])
    task = TASKS[name].model_validate({key: value for key, value in given.items() if key in own})
    rest = {key: value for key, value in given.items() if key not in own}
    if isinstance(task, Regression):
        task = forecast.with_fields(task, rest.get("fields"))
    if not task.waits:
        rest.setdefault("label_wait", 0)
    return ModelConfig.model_validate(rest | {"task": task}, context=info.context)


def _state(given: Any, info: ValidationInfo) -> Path | SecretStr:
    if not isinstance(given, str | Path):
        raise ValueError("write a folder, or postgresql://...")
    if str(given).startswith(("postgresql://", "postgres://")):
        return SecretStr(str(given))
    if "://" in str(given):
        raise ValueError("write a folder, or postgresql://...")
    return Path((info.context or {}).get("folder", "")) / Path(given).expanduser()


def _address(given: Any) -> tuple[str, int]:
    """A port alone is on loopback."""
    try:
        address = urlsplit(f"//:{given}" if type(given) is int else f"//{given}")
        if address.port is not None and not (address.path or address.username):
            return address.hostname or "127.0.0.1", address.port
    except ValueError:
        pass
    raise ValueError("write HOST:PORT, as in 127.0.0.1:9108")


class Config(Settings):
    kafka: KafkaSettings = KafkaSettings()
    state: Annotated[Path | SecretStr, PlainValidator(_state)] = Field(Path("state"), validate_default=True)
    listen: Annotated[tuple[str, int], PlainValidator(_address)] = ("127.0.0.1", 9108)
    clock: Literal["wall", "events"] = "wall"
    models: dict[Text, Annotated[ModelConfig, PlainValidator(_model)]] = Field(min_length=1)


def load_config(given: Configuration, offline: bool = False) -> Config:
    """A configuration whose every model can run live. One read `offline` is only to be checked."""
    document = document_of(given, ("models",) if offline else None)
    for *within, name in document.unset:
        reduce(getitem, within, document.data)[name] = _STAND_INS.get(name, "1")
    config = validated(document)
    for name, model in config.models.items():
        needed = "predictions" if model.task.outputs else "labels"
        for setting, lacking in {
            needed: not getattr(model, needed),
            "label_wait": model.label_wait is None,
        }.items():
            if lacking:
                raise InputError(f"{document.place(('models', name, setting))}: it is required.")
        _require_readable(model, config.kafka, document, name)
        config.models[name] = references.with_saved_edges(model)
    return config


def _require_readable(
    model: ModelConfig, kafka: KafkaSettings, document: yaml_file.Document, name: str
) -> None:
    """Files need none of this."""
    for role in ("predictions", "labels"):
        place = document.place(("models", name, role))
        for source in getattr(model, role):
            if not source.topic:
                raise InputError(f"{place}: name its `topic`.")
            if source.encoding.needs_registry and kafka.schema_registry is None:
                other = " Or name a `descriptor` and a `message`." * (source.format == "protobuf")
                wanted = document.place(("kafka", "schema_registry"))
                raise InputError(f"{wanted}: it is required, to read {source.format.title()}.{other}")
            try:
                source.encoding.reader()
            except ValueError as error:
                raise InputError(f"{place}: {_ended(str(error))}") from None
    if INDEX in model.paths and not model.batching([*model.predictions, *model.labels]):
        fields = document.place(("models", name, "fields"))
        raise InputError(f"{fields}: {INDEX} needs `each`, or `format: open_inference`.")


def model_config(settings: Mapping[str, Any]) -> ModelConfig:
    """One model, from settings that are in no file."""
    document = yaml_file.Document({"models": {"model": settings}}, outside=("models", "model"))
    return references.with_saved_edges(validated(document).models["model"])


def validated(document: yaml_file.Document) -> Config:
    try:
        return Config.model_validate(document.data, context={"folder": document.folder})
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        cause = first.get("ctx", {}).get("error")
        path = (*first["loc"], *getattr(cause, "path", ()))
        problem = str(cause) if cause else _PLAINER.get(first["type"], first["msg"].replace("Input", "it", 1))
        raise InputError(f"{document.place(path)}: {_ended(problem)}") from None


def _ended(problem: str) -> str:
    return problem if problem[-1] in ".?" else f"{problem}."


_STAND_INS: dict[str | int, str] = {
    "state": "postgresql://",
    "schema_registry": "http://registry",
    "token_url": "https://tokens",
    "listen": "host:1",
}
_PLAINER = {
    "missing": "it is required",
    "too_short": "it must not be empty",
    "model_type": "write its settings as `name: value`",
    "dict_type": "write its entries as `name: value`",
    "tuple_type": "write a list, as in [a, b]",
    "float_parsing": "it should be a number",
    "int_parsing": "it should be a whole number",
    "bool_parsing": "it should be true or false",
}
