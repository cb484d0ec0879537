"""One model's settings, from a configuration and whatever the caller lays over it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from monitor.base import yaml_file
from monitor.base.errors import InputError, suggest
from monitor.base.settings import listed
from monitor.base.written import Configuration, as_written, document_of
from monitor.config import ModelConfig, validated
from monitor.tally.floats import EXACT


class Chosen(NamedTuple):
    name: str
    settings: ModelConfig


def choose(
    config: Configuration | None,
    model: str | None,
    task: str | None,
    fields: Mapping[str, Any] | None = None,
    segments: Sequence[Any] | str = (),
    settings: Mapping[str, Any] | None = None,
    exact: bool = False,
    features: Sequence[Any] | str = (),
) -> Chosen:
    """`exact` keeps every bit of the scores, unless a configuration says how many to keep."""
    overrides = {**({"task": task} if task else {}), **(settings or {})}
    overrides, segments = as_written(overrides), as_written(segments)
    if isinstance(overrides.get("reference"), str | Path):
        overrides["reference"] = Path(overrides["reference"]).expanduser().absolute()
    if config is None:
        if "task" not in overrides:
            raise InputError("name the kind of model with --task, or give a configuration with --config.")
        name = model or "model"
        given: dict[str, Any] = {"score_bits": EXACT} if exact else {}
        document = yaml_file.Document(None, outside=("models", name))
    else:
        document = document_of(config, ("models", model) if model else ("models",), model)
        name, given = _model(document, model)
    for key, value in overrides.items():
        if (role := key.partition(".")[0]) in ("predictions", "labels") and isinstance(given.get(role), str):
            given = {**given, role: {"topic": given[role]}}
        given = _laid_over(given, key.split("."), value)
        document.given_outside(("models", name, *key.split(".")))
    for key, origin in (fields or {}).items():
        path = (
            ["fields", *key.split(".", 1)]
            if key.startswith(("scores.", "label.", "quantiles."))
            else ["fields", key]
        )
        given = _laid_over(given, path, field_origin(origin))
        document.given_outside(("models", name, *path))
    known: list[Any] = list(listed(given.get("segments")))
    if more := [each for each in listed(segments) if each not in known]:
        given = {**given, "segments": known + more}
    if more := list(listed(as_written(features))):
        known = list(listed(given.get("features")))
        named = [each.get("field") if isinstance(each, dict) else each for each in known]
        given = {**given, "features": known + [each for each in more if each not in named]}
    # Kafka's settings, and their passwords, are not needed here.
    document.data = {
        **(document.data or {}),
        "kafka": {},
        "state": "state",
        "listen": 0,
        "models": {name: given},
    }
    [(name, chosen)] = validated(document).models.items()
    return Chosen(name, chosen)


def field_origin(given: Any) -> Any:
    """`--field` takes a column's name as it stands, but `null` turns the field off as it does in YAML."""
    return None if isinstance(given, str) and given == "null" else given


def _model(document: yaml_file.Document, name: str | None) -> tuple[str, dict[str, Any]]:
    models = document.data.get("models") if isinstance(document.data, dict) else None
    if (
        not isinstance(models, dict)
        or not all(isinstance(each, dict) for each in models.values())
        or not models
    ):
        validated(document)  # which says what is wrong
    assert isinstance(models, dict)
    models, source = {str(key): each for key, each in models.items()}, document.file or "config"
    if name is None and len(models) > 1:
        raise InputError(f"{source} has several models: name one with --model. {suggest('', models)}")
    name = next(iter(models)) if name is None else name
    if name not in models:
        raise InputError(f"--model: {source} has no model {name!r}. {suggest(name, models)}")
    return name, models[name]


def _laid_over(given: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    given = given if isinstance(given, dict) else {}
    return {**given, path[0]: _laid_over(given.get(path[0]), path[1:], value)}
