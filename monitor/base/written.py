"""Settings that a Python program gives, as a flag or a configuration file would give them."""

import os
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from monitor.base import values, yaml_file
from monitor.base.errors import InputError

Configuration = str | Path | Mapping[str, Any]


def document_of(
    config: Configuration, only: yaml_file.Where | None = None, model: str | None = None
) -> yaml_file.Document:
    """A file, or a copy of a dict. One with no `models` holds the settings of `model`."""
    if isinstance(config, str | os.PathLike):
        return yaml_file.read(Path(config), only)
    if not isinstance(config, Mapping):
        raise InputError(f"config: give a file's path or a dict, not a {type(config).__name__}.")
    if "models" in config:
        return yaml_file.Document(as_written(config))
    name = model or "model"
    return yaml_file.Document({"models": {name: as_written(config)}}, outside=("models", name))


def as_written(given: Any) -> Any:
    """A copy, at any depth."""
    match given:
        case timedelta():
            return _length(given)
        case np.floating() | np.ndarray() if given.dtype == np.float32:
            return values.plain(given)
        case Mapping():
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
