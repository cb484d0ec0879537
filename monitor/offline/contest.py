"""Where two versions' predictions are: under their names in one table, in two columns, or in two files."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from monitor.base.errors import InputError
from monitor.base.settings import listed
from monitor.base.values import one_text
from monitor.engine.fields import Constant, Origin, paths
from monitor.engine.segments import VERSION
from monitor.offline import columns, spark
from monitor.offline.inputs import Entry
from monitor.sources.files import paths_of, read_files, rereadable
from monitor.sources.files.paths import is_data, is_url
from monitor.sources.settings import EventSettings, Roles


class Contest(NamedTuple):
    baseline: str
    candidate: str | None  # None for the only other version
    entries: Sequence[Entry]
    labels: Any

    @property
    def predictions(self) -> list[Any]:
        return [part for each in self.entries for part in listed(each.given)]


def contest(
    given: Sequence[Any], baseline: Any, candidate: Any, settings: EventSettings, copies: contextlib.ExitStack
) -> Contest:
    """`given` are the files that no flag names. Each of the two is a version, a column, a file or None."""
    if _is_source(baseline) or _is_source(candidate):
        if not (_is_source(baseline) and _is_source(candidate)) or len(given) > 1:
            raise InputError(
                "if --baseline or --candidate is a file, both must be. Beside them, name only the labels."
            )
        return _of_files([baseline, candidate], None, None, *given)
    if not given:
        raise InputError(
            "name the predictions: one table with both versions, or the baseline's and the candidate's."
        )

    given = [rereadable(each, copies) for each in given]
    names = [None if each is None else str(each) for each in (baseline, candidate)]
    versions = list(paths(settings.origin(VERSION)))
    outputs = [path for name in settings.task.outputs for path in paths(settings.origin(name))]
    first, *others = (
        _sample(each, [*filter(None, names), *versions, *outputs], settings) for each in given[:2]
    )
    if names[0] and names[1] and names[0] in first and names[1] in first and len(given) < 3:
        return _of_columns(names[0], names[1], first, settings, *given)

    has_versions = any(each in first for each in versions) or not first
    if not has_versions and len(given) < 3 and any(each in first for each in filter(None, names)):
        flag, name = ("--candidate", names[1]) if names[0] in first else ("--baseline", names[0])
        lacking = f"there is no column {name!r}" if name else "name its column too"
        raise InputError(f"{flag}: {lacking}. The other version is a column of the table.")
    named = names[0] or settings.baselines.get(VERSION)
    in_second = any(each in sample for sample in others for each in outputs) or not outputs
    if len(given) == 3 or (len(given) == 2 and in_second and not (has_versions and named)):
        return _of_files(given[:2], names[0], names[1], *given[2:])
    if not named:
        raise InputError(
            "name the version to compare with, as in --baseline v1. It may also be a column or a file."
        )
    baseline, candidate = _version(named, "--baseline"), names[1] and _version(names[1], "--candidate")
    if len(given) == 2 and in_second and all(_only_version(each, versions) for each in (first, *others)):
        return Contest(baseline, candidate, [Entry(given)], None)
    return Contest(baseline, candidate, [Entry(given[0])], given[1] if others else None)


def _is_source(given: Any) -> bool:
    """A folder may share its name with a version, so it is written with a slash."""
    if not isinstance(given, str):
        return given is not None and not isinstance(given, int | float)
    if is_data(Path(given)) or is_url(given) or os.path.isfile(given):
        return True
    return os.sep in given and (os.path.isdir(given) or "*" in given)


def _sample(source: Any, names: Sequence[str], settings: EventSettings) -> dict[str, pl.Series]:
    """Those of these columns that the first rows have. Nothing, where only Spark can read them."""
    if spark.is_asked(None, source) or is_url(source):
        return {}
    wanted = columns.wanted(
        [settings], Roles(({},), (), batching=settings.batching(settings.predictions)._replace(names=None))
    )
    numbers = set(names) - set(paths(settings.origin(VERSION)))  # any of them may have decimal commas
    wanted = replace(
        wanted, paths=frozenset(names), outputs=wanted.outputs | set(names), numbers=frozenset(numbers)
    )
    with contextlib.closing(read_files(source, wanted)) as batches:
        records = next(batches, None)
    found = {name: records.column(name) for name in names} if records is not None else {}
    return {"": pl.Series()} | {name: each for name, each in found.items() if each is not None}


def _only_version(sample: Mapping[str, pl.Series], versions: Sequence[str]) -> bool:
    return any(len(set(map(str, sample[each]))) == 1 for each in versions if each in sample)


def _version(name: str, flag: str) -> str:
    try:
        return one_text(name)
    except ValueError as error:
        raise InputError(f"{flag}: {error}.") from None


def _of_files(
    files: Sequence[Any], baseline: str | None, candidate: str | None, labels: Any = None
) -> Contest:
    stems = [found[0].name.partition(".")[0] if len(found := paths_of(each)) == 1 else "" for each in files]
    stems = stems if all(stems) and stems[0] != stems[1] else ["baseline", "candidate"]
    names = _version(baseline or stems[0], "--baseline"), _version(candidate or stems[1], "--candidate")
    entries = [Entry(file, [{VERSION: Constant(name)}]) for file, name in zip(files, names, strict=True)]
    return Contest(*names, entries, labels)


def _of_columns(
    baseline: str,
    candidate: str,
    sample: Mapping[str, pl.Series],
    settings: EventSettings,
    table: Any,
    labels: Any = None,
) -> Contest:
    """The model's other outputs are turned off, since they would be the same for both."""
    if not settings.task.outputs:
        raise InputError(f"a {settings.task.name} model has no outputs, so its versions cannot be columns.")
    output, off = (
        _output_in(sample[baseline], settings),
        dict[str, Origin | None].fromkeys(settings.task.outputs),
    )
    names = _version(baseline, "--baseline"), _version(candidate, "--candidate")
    ways: list[dict[str, Origin | None]] = [
        off | {output: column, VERSION: Constant(name)}
        for column, name in zip((baseline, candidate), names, strict=True)
    ]
    return Contest(*names, [Entry(table, ways)], labels)


def _output_in(column: pl.Series, settings: EventSettings) -> str:
    """Scores, if the values can be that and there are more than two of them. Otherwise, predictions."""
    task, texts = (
        settings.task,
        column.drop_nulls().head(1000) if column.dtype != pl.Object else column.head(1000),
    )
    for name in (each for each in task.outputs if each != "prediction" and each not in task.extras):
        parsed = task.outputs[name].parse(texts).drop_nulls()
        is_varied = parsed.dtype.is_nested() or not parsed.is_in([0.0, 1.0]).all()
        if (2 * len(parsed) > len(texts) and is_varied) or "prediction" not in task.outputs:
            return name
    return "prediction"
