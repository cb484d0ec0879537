"""The columns that a source must have, and those that it may."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.base.errors import InputError, suggest
from monitor.engine.fields import Earlier, Lead, beginnings, paths
from monitor.sources.decoders import Batching
from monitor.sources.files import Wanted
from monitor.sources.records import Place, Records, Table
from monitor.sources.rows import INDEX
from monitor.sources.settings import EventSettings, Roles


class Need(NamedTuple):
    field: str
    choices: tuple[str, ...]  # one of these must be there
    advice: str
    of_tables_only: bool = False  # where each record has its own fields, its absence is only a missing value
    beside: tuple[str, ...] = ()  # if any, it is needed only where one of these columns is


def wanted(models: Sequence[EventSettings], roles: Roles) -> Wanted:
    """For one model's settings, or for several that differ only in their `fields`."""
    settings = models[0]

    def of(*names: str) -> frozenset[str]:
        return frozenset(path for each in models for name in names for path in paths(each.origin(name)))

    task, cuts = settings.task, [cut for dimension in settings.dimensions.values() for cut in dimension]
    rules = {**(task.outputs if roles.predictions else {}), **({"label": task.label} if roles.labels else {})}
    conditions = [name for where in (*roles.predictions, *roles.labels) for name in where]
    names = [*rules, "ts", "label_ts", *conditions]
    numbers = [name for name, rule in rules.items() if rule.numeric]
    if roles.joined or task.samples or settings.paired_with:
        names += ["id", "label_id"]
    if roles.predictions or not task.outputs:
        names += [*(cut.field for cut in cuts), *({"weight", "user"} & settings.fields.keys())]
        numbers += [*(cut.field for cut in cuts if cut.edges), *({"weight"} & settings.fields.keys())]
    inputs = settings.features if roles.predictions or not task.outputs else ()
    sums = [each for each in settings.fields.values() if isinstance(each, Lead | Earlier)]
    counts = frozenset(each.minus for each in sums if isinstance(each, Earlier))
    operands = frozenset(path for each in sums for path in paths(each))
    times = (of("ts", "label_ts") | operands) - counts
    amounts = task.cost_fields if roles.predictions else ()
    return Wanted(
        paths=of(*names, *amounts, *(each.field for each in inputs)) | frozenset(conditions),
        features=of(*amounts, *(each.field for each in inputs if each.numbers)) - of(*names) - times,
        categories=of(*(each.field for each in inputs if not each.numbers)) - of(*names),
        numbers=(of(*numbers) - operands) | counts,
        times=times,
        decimal=settings.decimal,
        time_format=settings.time_format,
        encoding=settings.encoding,
        outputs=of(*(() if task.is_own_label else task.outputs), *({"weight"} & settings.fields.keys())),
        classes=of(*(name for name, rule in rules.items() if not (rule.numeric or rule.empty_is_value))),
        named=None if task.class_names is None else frozenset(task.class_names),
        batching=_batching(models, roles),
    )


def _batching(models: Sequence[EventSettings], roles: Roles) -> Batching:
    if roles.batching.names is None:
        return roles.batching
    return roles.batching._replace(
        names=roles.batching.names.union(*(beginnings(each.paths) for each in models))
    )


def needs(settings: EventSettings, roles: Roles, labelled: bool) -> Iterator[Need]:
    """`labelled` says whether the source is of no use without labels."""
    task = settings.task
    fields = {name: origin for name, origin in settings.fields.items() if origin is not None}
    predicts = bool(roles.predictions) or not task.outputs

    def each_of(name: str, advice: str = "", of_tables_only: bool = False) -> Iterator[Need]:
        for path in paths(fields.get(name, name)):
            yield Need(
                name, (path,), advice or f"Name the right one with --field {name}=COLUMN.", of_tables_only
            )

    own_sources = settings.predictions if roles.predictions else settings.labels
    for path in own_sources[0].each if len(own_sources) == 1 else ():
        yield Need("each", (path,), "It is named in `each`.")
    if roles.joined:
        joins = "With two files or a label_wait, events are joined by id: name it with --field {}=COLUMN."
        if not task.waits:
            joins = "An event needs an id, so that it counts once: name it with --field {}=COLUMN."
        own = "label_id" if not predicts and "label_id" in fields else "id"
        for need in each_of(own, joins.format("id" if predicts else "label_id")):
            yield need if predicts else need._replace(choices=(*need.choices, "label_id"))
    elif settings.paired_with and "id" in fields:
        yield from each_of("id", of_tables_only=True)
    if predicts:
        if roles.timed and settings.is_off("ts"):
            raise InputError(
                "fields.ts: it is turned off, but label_wait, replay and a split by time need each "
                "prediction's time. Name it with --field ts=COLUMN, or go without: --set label_wait=null."
            )
        if roles.timed or ("ts" in fields and fields["ts"] != "$timestamp"):
            yield from each_of("ts")
        for name in fields.keys() & {*task.outputs, "version", "weight", "user"}:
            yield from each_of(name, of_tables_only=name not in task.outputs or name in task.extras)
        outputs = tuple(
            name for name in task.outputs if name not in task.extras and not settings.is_off(name)
        )
        if task.is_own_label:
            advice = f"Name the columns to watch, as in --set '{task.name}={{judge: higher, cost: lower}}'."
            for name in outputs:
                yield from each_of(name, advice)
        elif outputs and not fields.keys() & set(outputs):
            flags = " or ".join(f"--field {name}=COLUMN" for name in outputs)
            yield Need(outputs[0], outputs, f"Name the model's output with {flags}.")
        for dimension in settings.segments:
            for cut in dimension:
                yield from each_of(cut.field, "It is named as a segment.", of_tables_only=True)
        for name in settings.feature_names:
            yield from each_of(name, "It is named as a feature.", of_tables_only=True)
        for name in task.cost_fields:
            yield from each_of(name, "It is named in `costs`, which are read from the predictions.", True)
    if roles.labels and settings.goes_by_scores and not labelled:
        labels = tuple(paths(settings.origin("label")))
        if labels and fields.get("label_ts", "$timestamp") != "$timestamp":
            yield from (each._replace(beside=labels) for each in each_of("label_ts", of_tables_only=True))
    elif roles.labels:
        if (labelled and not settings.is_off("label")) or "label" in fields:
            yield from each_of("label", of_tables_only=not labelled)
        if fields.get("label_ts", "$timestamp") != "$timestamp":
            yield from each_of("label_ts")
    for where in (*roles.predictions, *roles.labels):
        for name in where:
            choices = (name, *paths(fields.get(name, name)))
            yield Need(name, tuple(dict.fromkeys(choices)), "It is named in `where`.", of_tables_only=True)


@dataclass
class Search:
    """Finds that a column is missing: a table's at once, a log's at its end."""

    source: str
    needs: list[Need]
    met: set[Need] = field(default_factory=set)
    names: list[str] = field(default_factory=list)  # those of the first records that lack one

    def __post_init__(self) -> None:
        self.needs.sort(key=lambda each: INDEX in each.choices)  # its absence follows from another's

    def look(self, records: Records) -> None:
        is_table = isinstance(records, Table)
        for need in self.needs:
            if not is_table and need in self.met:
                continue
            if need.beside and all(records.column(each) is None for each in need.beside):
                continue
            if any(records.column(each) is not None for each in need.choices):
                self.met.add(need)
            elif is_table:
                first = records.place(0) if len(records) else None
                source = first.source if isinstance(first, Place) else self.source
                raise missing(source, need, records.names())
            else:
                self.names = self.names or records.names()

    def conclude(self) -> None:
        for need in self.needs:
            if self.names and need not in self.met and not need.of_tables_only:
                raise missing(self.source, need, self.names)


def missing(source: str, need: Need, names: list[str]) -> InputError:
    spelt = " or ".join(map(repr, need.choices if need.choices[-1] != "label_id" else need.choices[:1]))
    if need.choices[0] == INDEX:
        return InputError(
            f"{source}: there is no {INDEX}, since no batch was read. Set the source's `each` or `format`."
        )
    if need.choices[0].startswith("$"):
        need = need._replace(
            advice="Only Kafka's records have it. Save it as a column of that name, or change `fields`."
        )
    return InputError(
        f"{source}: there is no column {spelt}. {suggest(need.choices[0], names)} {need.advice}"
    )
