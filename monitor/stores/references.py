"""Saved references.

A file is a line that says what it is, a line of JSON, and a tally compressed by zlib.
"""

import contextlib
import json
import re
import zlib
from pathlib import Path
from typing import Any, TypeVar

from monitor.analysis.reader import Saved
from monitor.base.errors import InputError
from monitor.engine.features import Feature, slice_of
from monitor.engine.settings import EngineSettings
from monitor.tally import codec
from monitor.tasks import Task

FORMAT = 1

_MAGIC = b"model-quality-monitor reference"

S = TypeVar("S", bound=EngineSettings)


def encode(reference: Saved, settings: EngineSettings) -> bytes:
    task = settings.task
    header = {
        "format": FORMAT,
        "task": task.name,
        "settings": _shaping(task),
        "score_bits": task.score_bits,
        "start": reference.start,
        "end": reference.end,
        "features": [each.model_dump() for each in settings.features],
    }
    return b"\n".join([_MAGIC, json.dumps(header).encode(), zlib.compress(codec.encode(reference.tally))])


def load(settings: EngineSettings) -> Saved | None:
    """The model's saved reference, if it has one."""
    path, task = settings.reference, settings.task
    if not isinstance(path, Path):
        return None
    try:
        magic, line, body = path.read_bytes().split(b"\n", 2)
        header = json.loads(line) if magic == _MAGIC else {}
        newer = header["format"] > FORMAT
        saved = None if newer else Saved(codec.decode(zlib.decompress(body)), header["start"], header["end"])
    except OSError as error:
        problem = f"{error.strerror}. Make it with `monitor evaluate --save-reference`."
    except (ValueError, KeyError, TypeError, zlib.error):
        problem = "this is not a saved reference, or it is damaged."
    else:
        if saved is None:
            problem = "a newer version of monitor saved it. Upgrade, or save it again."
        elif not (problem := _misfit(header, saved, task) or _other_kind(saved, settings)):
            same = header["score_bits"] == task.score_bits
            return saved if same else saved._replace(tally=saved.tally.rebinned(task.score_bits, task.ranked))
    raise InputError(f"reference: {path}: {problem}")


def features(settings: EngineSettings) -> dict[str, Feature]:
    """Those that the model's saved reference holds. `load` says what is wrong with a file."""
    if settings.features and isinstance(settings.reference, Path):
        with (
            contextlib.suppress(OSError, ValueError, KeyError, TypeError),
            settings.reference.open("rb") as file,
        ):
            if file.readline(len(_MAGIC) + 1).strip() == _MAGIC:
                return {each["field"]: Feature(**each) for each in json.loads(file.readline())["features"]}
    return {}


def with_saved_edges(settings: S) -> S:
    """A reference cannot be binned again, so its edges win."""
    saved = features(settings)
    own = tuple(
        each.with_edges(saved[each.field].edges) if each.numbers and each.field in saved else each
        for each in settings.features
    )
    return settings.model_copy(update={"features": own}) if saved else settings


def _other_kind(saved: Saved, settings: EngineSettings) -> str:
    """The same numbers as bins on one side and as categories on the other would look like drift."""
    own = {each.field: each for each in settings.features}
    for each in (slice_of(word) for word in saved.tally.words if word.startswith("\0")):
        if (feature := own.get(each.feature)) is None:
            continue
        if each.category is None and not feature.numbers:
            return f"it holds the feature {each.feature!r} as numbers. Save it again with `kind: category`."
        if feature.numbers and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", each.category or ""):
            return f"it holds the feature {each.feature!r} as categories. Give it `kind: category`."
    return ""


def _shaping(task: Task) -> dict[str, Any]:
    return task.model_dump(mode="json", exclude_defaults=True, exclude={*task.free, "score_bits"})


def _misfit(header: dict[str, Any], saved: Saved, task: Task) -> str:
    if header["task"] != task.name:
        return f"it was saved for the task {header['task']}, and this model's task is {task.name}."
    theirs, ours = header["settings"], _shaping(task)
    classes, own_classes = theirs.pop("classes", None), ours.pop("classes", None)
    if own_classes and classes is None:
        counted = [saved.tally.series.get(each.name) for each in task.distributions if not each.numeric]
        seen = {
            saved.tally.words[index] for series in counted if series for index in series.keys[-2].tolist()
        }
        classes = None if seen <= set(own_classes) else seen
    if classes and own_classes and set(classes) != set(own_classes):
        theirs["classes"], ours["classes"] = sorted(classes), sorted(own_classes)
    for name in sorted(theirs.keys() | ours.keys()):
        if theirs.get(name) != ours.get(name):
            default = getattr(type(task).model_fields.get(name), "default", None)
            was, now = theirs.get(name, default), ours.get(name, default)
            return f"it was saved with {name}: {was}, and this model has {name}: {now}. Save it again."
    if task.ranked and header["score_bits"] < task.score_bits:
        return (
            f"it keeps score_bits: {header['score_bits']}. Set that, or save it again with {task.score_bits}."
        )
    return ""
