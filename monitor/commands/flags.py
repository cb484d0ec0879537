"""The flags that the offline commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.base.errors import InputError

if TYPE_CHECKING:
    from monitor.offline.options import Chosen

_FILES = "a file, a folder, a glob, or - for standard input"

Predictions = Annotated[str, typer.Argument(help=f"Predictions, perhaps with their labels: {_FILES}.")]
Labels = Annotated[str | None, typer.Argument(help="Labels, if they are kept apart.", show_default=False)]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A configuration, as for `run`.")]
ModelName = Annotated[str | None, typer.Option(metavar="NAME", help="Which of the configuration's models.")]
TaskName = Annotated[
    str | None,
    typer.Option("--task", metavar="TASK", help="The kind of model, as in binary, without --config."),
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field", metavar="NAME=COLUMN", help="What the data calls a field. Also scores.CLASS=COLUMN."
    ),
]
Segments = Annotated[
    list[str] | None,
    typer.Option("--segment", metavar="COLUMN", help="Break down by a column, or by A,B crossed."),
]
Features = Annotated[
    list[str] | None,
    typer.Option("--feature", metavar="COLUMN", help="Watch one of the model's inputs, or each of A,B."),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting of the model, as YAML.")
]
MetricName = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the task's headline.")]
Split = Annotated[
    str | None, typer.Option(metavar="1d|1mo|5000|DATE,DATE", help="Judge each period, or each so many rows.")
]
Strict = Annotated[bool, typer.Option("--strict", help="A configured check that cannot be judged fails.")]
AsOf = Annotated[str | None, typer.Option(metavar="TIME", help="Read only the events stamped before.")]
SaveReference = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save the whole input for a model's `reference`.")
]
Thresholds = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write what a binary model does at each threshold, as a table."),
]
MaxRejected = Annotated[
    float, typer.Option(metavar="FRACTION", help="Stop if more of the rows are rejected.")
]
Spark = Annotated[
    str | None,
    typer.Option(metavar="MASTER", help="Read and join on Apache Spark, as in 'local[*]' or yarn."),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Write .jsonl, .csv, .parquet, .html or .om, not a table."
    ),
]
SeriesLabels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="KEY=VALUE", help="A label for every series of an .om file."),
]


def pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    found = {}
    for each in given or ():
        key, equals, value = each.partition("=")
        if not (key and equals):
            raise InputError(f"{flag}: {each!r} should be a name, = and a value.")
        found[key.strip()] = value
    return found


def chosen(
    config: Path | None,
    model: str | None,
    task: str | None,
    fields: list[str] | None,
    segments: list[str] | None,
    settings: list[str] | None,
    features: list[str] | None,
    exact: bool = False,
) -> "Chosen":
    from monitor.offline.options import choose

    return choose(config, model, task, *parsed(fields, segments, settings), exact, named_features(features))


def named_features(given: list[str] | None) -> list[Any]:
    from monitor.base import yaml_file

    found: list[Any] = []
    for spelt in given or ():
        is_yaml = spelt.startswith("{")
        found += [yaml_file.value(spelt, "--feature")] if is_yaml else map(str.strip, spelt.split(","))
    return found


def parsed(
    fields: list[str] | None, segments: list[str] | None, settings: list[str] | None
) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    from monitor.base import yaml_file

    def column(spelt: str, flag: str) -> Any:
        return yaml_file.value(spelt, flag) if spelt.startswith(("[", "{")) else spelt

    def dimension(spelt: str) -> Any:
        is_crossed = "," in spelt and spelt[0] not in "[{"
        return [name.strip() for name in spelt.split(",")] if is_crossed else column(spelt, "--segment")

    return (
        {name: column(spelt, f"--field {name}") for name, spelt in pairs(fields, "--field").items()},
        [dimension(each) for each in segments or ()],
        {key: yaml_file.value(value, f"--set {key}") for key, value in pairs(settings, "--set").items()},
    )
