"""One model's settings, from a configuration file and whatever the caller lays over it."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monitor.base import values, yaml_file
from monitor.base.errors import InputError, suggest
from monitor.base.settings import listed
from monitor.config import ModelConfig, validated
from monitor.tally.floats import EXACT


class Chosen(NamedTuple):
    name: str
    settings: ModelConfig


def choose(
    config: Path | str | None,
    model: str | None,
    task: str | None,
    fields: Mapping[str, Any] | None = None,
    segments: Sequence[Any] | str = (),
    settings: Mapping[str, Any] | None = None,
    exact: bool = False,
    features: Sequence[Any] | str = (),
) -> Chosen:
    """`exact` keeps every bit of the scores, unless a configuration file says how many to keep."""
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
        document = yaml_file.read(Path(config), only=("models", model) if model else ("models",))
        name, given = _model(document, model)
    for key, value in overrides.items():
        if (role := key.partition(".")[0]) in ("predictions", "labels") and isinstance(given.get(role), str):
            given = {**given, role: {"topic": given[role]}}
        given = _laid_over(given, key.split("."), value)
        document.given_outside(("models", name, *key.split(".")))
    for key, origin in (fields or {}).items():
        path = ["fields", *key.split(".", 1)] if key.startswith(("scores.", "label.")) else ["fields", key]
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


def as_written(given: Any) -> Any:
    """Python's values, at any depth, as a flag or a configuration file would give them."""
    match given:
        case timedelta():
            return _length(given)
        case np.floating() | np.ndarray() if given.dtype == np.float32:
            return values.plain(given)
        case dict():
            return {key: as_written(each) for key, each in given.items()}
        case list() | tuple():
            return list(map(as_written, given))
    return given


def _length(given: timedelta) -> str:
    """
    >>> _length(timedelta(hours=25, microseconds=50)), _length(timedelta(0)), _length(timedelta(days=-7))
    ('1d1h0.00005s', '0s', '-7d')
    """
    size = abs(given)
    seconds = f"{size.seconds % 60}.{size.microseconds:06}".rstrip("0").rstrip(".")
    parts = {"d": size.days, "h": size.seconds // 3600, "m": size.seconds // 60 % 60, "s": seconds}
    spelt = "".join(f"{count}{unit}" for unit, count in parts.items() if count not in (0, "0")) or "0s"
    return spelt if size == given else f"-{spelt}"


def _model(document: yaml_file.Document, name: str | None) -> tuple[str, dict[str, Any]]:
    models = document.data.get("models") if isinstance(document.data, dict) else None
    if (
        not isinstance(models, dict)
        or not all(isinstance(each, dict) for each in models.values())
        or not models
    ):
        validated(document)  # which says what is wrong
    assert isinstance(models, dict)
    if name is None and len(models) > 1:
        raise InputError(f"{document.file} has several models: name one with --model. {suggest('', models)}")
    name = next(iter(models)) if name is None else name
    if name not in models:
        raise InputError(f"--model: {document.file} has no model {name!r}. {suggest(name, models)}")
    return name, models[name]


def _laid_over(given: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    given = given if isinstance(given, dict) else {}
    return {**given, path[0]: _laid_over(given.get(path[0]), path[1:], value)}
