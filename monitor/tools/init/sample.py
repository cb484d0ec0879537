"""A source's records as columns, with what their envelopes, texts and tensors hold."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from monitor.base import values
from monitor.base.errors import InputError
from monitor.sources import paths
from monitor.sources.decoders import format_of, inference, json
from monitor.sources.decoders.framing import Schema, SchemaId, unframed
from monitor.sources.records import Documents, Records
from monitor.sources.settings import Source, Where
from monitor.tools.init import words
from monitor.tools.init.draft import Guess
from monitor.tools.init.outputs import is_record
from monitor.tools.init.profile import MOST_COLUMNS, Column, profile, within, without_parts

if TYPE_CHECKING:
    from monitor.sources.kafka.batches import Record

TENSORS = Guess("open_inference", "the records are responses of the Open Inference Protocol")

_LOOKED_AT = 200  # records, or cells of a column
_MOST_PLACES = 50
_FRACTION = re.compile(r" *[-+]?\d*\.\d+(?:[eE][-+]?\d+)? *")
_RAW_TENSORS = ("raw_output_contents", "rawOutputContents")


@dataclass
class Sample:
    columns: list[Column]
    settings: dict[str, Guess] = field(default_factory=dict)  # of its source, as far as they are guessed
    tensors: list[Column] = field(default_factory=list)


def topic_format(
    raws: Sequence[bytes | None], schemas: Mapping[SchemaId, Schema] | None, topic: str, role: str
) -> Guess | None:
    """That of most of the `framed` values, unless it is JSON. `schemas` is None without a registry."""
    given = [raw for raw in raws if raw]
    votes = Counter(_format(raw, schemas or {}) for raw in given[:: len(given) // _LOOKED_AT + 1])
    if 10 * votes[TENSORS.value] > votes.total():
        return TENSORS
    best = max(votes, key=votes.__getitem__, default="json")
    if best == "framed":
        cure = "The registry lacks it: is `kafka.schema_registry` the right one?"
        raise InputError(
            f"topic {topic}: its records name a schema in a registry. "
            + (what_to_give(role) if schemas is None else cure)
        )
    if best == "bare":
        raise InputError(f"topic {topic}: its records are not JSON, and name no schema. {_descriptor(role)}")
    return None if best == "json" else Guess(best, "the type of its schema in the registry")


def what_to_give(role: str) -> str:
    return f"Give --kafka a file whose `kafka` section has `schema_registry`. {_descriptor(role)}"


def _descriptor(role: str) -> str:
    return (
        "For Protobuf without a registry, run `protoc --include_imports -o events.desc events.proto`, "
        f"and add --set {role}.descriptor=events.desc --set {role}.message=PACKAGE.MESSAGE."
    )


def _format(raw: bytes, schemas: Mapping[SchemaId, Schema]) -> str:
    with contextlib.suppress(ValueError):
        found = Documents([inference.read(raw)], str)
        if type(found.documents[0]) is dict and _has_tensors(found):
            return str(TENSORS.value)
    with contextlib.suppress(ValueError):
        if type(json.read(raw)) is dict:
            return "json"
    if (id := unframed(raw)[0]) is None:
        return "json" if raw.lstrip(b" ").startswith((b"{", b"[")) else "bare"
    return (id in schemas and format_of(schemas[id])) or "framed"


def envelope_paths(records: Sequence["Record"]) -> list[str]:
    headers = dict.fromkeys(name for record in records[:1000] for name, _ in record.headers)
    return ["$key", *(f"$header.{name}" for name in headers if not name.startswith("__"))]


def sample_of(
    batches: Iterable[Records], source: Source, asked: Collection[str], envelope: Sequence[str] = ()
) -> Sample:
    """`asked` are the paths that the user has named, and their beginnings, which are never hidden."""
    tensors: set[str] = set()
    may_have_tensors = source.format == TENSORS.value or "format" not in source.model_fields_set

    def cells(records: Records) -> dict[str, pl.Series]:
        lists: Mapping[str, Sequence[Any]] = {}
        if may_have_tensors and _has_tensors(records):
            records, lists, _ = inference.tensors(records, None)
            tensors.update(lists)
        names = [
            *_shown(records.names(), {*asked, *source.where}, bool(tensors))[:MOST_COLUMNS],
            *_enveloped(records, envelope),
        ]
        found = {name: column for name in names if (column := records.column(name)) is not None}
        found |= {name: values.series(each) for name, each in lists.items()}
        if not (gone := _gone(records, found)):
            return found
        rows = [row for row in range(len(records)) if row not in gone]
        return {name: Column(name, each).at(rows).raw for name, each in found.items()}

    columns = without_parts([part for each in profile(map(cells, batches)) for part in with_inside(each)])
    settings = {"format": TENSORS} if tensors else {}
    columns = kept(columns, source.where)
    if "where" not in source.model_fields_set and (
        where := _undeleted(columns) or _answers_only(columns, tensors)
    ):
        settings["where"] = where
        columns = kept(columns, Source.model_validate({"where": where.value}).where)
    columns = _telling(columns, asked)
    return Sample(columns, settings, [each for each in columns if each.name in tensors])


def kept(columns: list[Column], where: Where) -> list[Column]:
    """The rows that pass the conditions on these columns."""
    for name, (choices, negated) in where.items():
        if column := next((each for each in columns if each.name == name), None):
            rows = [row for row, text in enumerate(values.text(column.raw)) if (text in choices) != negated]
            columns = within(columns, rows)
    return columns


def with_inside(column: Column, of_batch: bool = False, is_inner: bool = False) -> list[Column]:
    """The column, and the fields or the numbers that its text holds. A batch's rows offer theirs too."""
    cells = column.given.head(_LOOKED_AT).to_list()
    if not cells or column.is_enveloped or not (of_batch or is_inner or type(cells[0]) is str):
        return [column]
    held = paths.opened(cells)
    if 2 * len(records := [each for each in held if type(each) is dict]) > len(held):
        whole = replace(column, raw=values.series(paths.opened(column.raw.to_list())))
        if not is_record(whole):
            return [whole]
        counts = Counter(name for each in records for name in each)
        names = [name for name, count in counts.items() if 5 * count >= len(records)][:MOST_COLUMNS]
        return [whole, *(part for name in names for part in with_inside(whole.inside(name), of_batch, True))]
    widths = {len(each) if type(each) is list else 0 for each in held}
    if len(widths) > 1 or not 1 < (width := widths.pop()) <= _MOST_PLACES:
        return [column]
    if column.nested:
        is_input = of_batch and column.says(*words.REQUEST) and type(held[0][0]) not in (list, dict)
        is_line = of_batch and any(type(cell) is str and _FRACTION.fullmatch(cell) for cell in held[0])
        return [column.inside(place) for place in range(width)] if is_input or is_line else [column]
    is_line = of_batch or (column.kind != "number" and column.texts.str.contains(r"\.|=$").any())
    if is_line and not any(type(each) is str and is_batch_text(each) for each in column.given):
        return [column.inside(place) for place in range(width)]
    return [column]


def is_batch_text(text: str) -> bool:
    """Whether it has several lines of numbers."""
    found = paths.elements(text)
    return type(found) is list and len(found) > 1 and paths.opened([text]) == [text]


def _has_tensors(records: Records) -> bool:
    for path in inference.OUTPUTS:
        column = records.column(path)
        for outputs in () if column is None else paths.opened(column.head(_LOOKED_AT).to_list()):
            match outputs:
                case [{"name": str(), "shape": list(), "datatype": str(kind)}, *_] if kind.isupper():
                    return True
    return False


def _enveloped(records: Records, envelope: Sequence[str]) -> list[str]:
    """A key that is a record is offered by its fields."""
    keys = records.column("$key") if envelope else None
    held = [] if keys is None else paths.opened(keys.head(_LOOKED_AT).to_list())
    plain = [each["payload"] if json.is_envelope(each) else each for each in held]
    inside = dict.fromkeys(f"$key.{name}" for each in plain if type(each) is dict for name in each)
    return [*inside, *(each for each in envelope if not (inside and each == "$key"))]


def _change(names: Collection[str]) -> str | None:
    """What the paths of a change event start with, if the records are such."""
    starts = (each for each in ("", "payload.") if f"{each}after" in names and f"{each}op" in names)
    return next((each for each in starts if f"{each}source" in names or f"{each}before" in names), None)


def _shown(names: list[str], asked: Collection[str], has_tensors: bool) -> list[str]:
    """Without what only wraps the data."""
    known, start = set(names), _change(names)
    is_wrapped = {"schema.type", "payload"} <= known

    def is_data(name: str) -> bool:
        if start is not None:
            own = name in (f"{start}op", f"{start}source", f"{start}source.ts_ms")
            return own or f"{name}.".startswith(f"{start}after.")
        head, _, rest = name.partition(".")
        if is_wrapped and (head == "schema" or (head == "payload" and (not rest or rest in known))):
            return False
        return not (has_tensors and name in (*inference.OUTPUTS, *_RAW_TENSORS, "modelVersion", "modelName"))

    return [name for name in names if name in asked or is_data(name)]


def _gone(records: Records, columns: Mapping[str, pl.Series]) -> set[int]:
    """Tombstones and deletes."""
    if (start := _change(columns)) is None:
        return set(records.tombstones)
    return {*records.tombstones, *values.blank(columns[f"{start}after"]).arg_true()}


def _undeleted(columns: list[Column]) -> Guess | None:
    """A change stream that is flattened keeps its deletes as rows, with a mark."""
    if any(each.name == "__deleted" for each in columns):
        return Guess({"__deleted": {"not": True}}, "a delete takes no label back")
    return None


def _answers_only(columns: list[Column], tensors: Collection[str]) -> Guess | None:
    """Where a record's type or status tells the model's answers from requests and failures."""

    def kinds_with(column: Column, kinds: pl.Series) -> set[str]:
        return set(kinds.filter(~values.blank(column.raw)).drop_nulls())

    outputs = [each for each in columns if each.name in tensors or each.says(*words.ANSWER)]
    for column in columns:
        if not column.says("type", "status") or not 1 < len(column.classes) <= 20:
            continue
        answer = next((each for each in column.classes if each.lower().endswith(words.ANSWERED)), None)
        kinds = values.text(column.raw)
        if answer and any(kinds_with(each, kinds) == {answer} for each in outputs):
            labelled = {
                kind for each in columns if each.says(*words.LABEL) for kind in kinds_with(each, kinds)
            }
            if others := [each for each in column.classes if each not in (answer, *labelled)]:
                wanted = answer if len(others) == len(column.classes) - 1 else {"not": others}
                return Guess({column.name: wanted}, "the other records hold no prediction")
    return None


def _is_unused(column: Column) -> bool:
    """Protobuf gives an empty list for a repeated field that is never set."""
    return (
        bool(column.nested)
        and not any(column.nested)
        and column.is_constant
        and not column.says(*words.LABEL)
    )


def _telling(columns: list[Column], asked: Collection[str]) -> list[Column]:
    """What surrounds the data may give the id, the version or the time, where the data do not."""
    columns = [each for each in columns if each.name in asked or not _is_unused(each)]
    start = _change([each.name for each in columns])
    row = "" if start is None else f"{start}after."
    data = [each for each in columns if each.name.startswith(row) and not each.is_enveloped]
    has_time = any(each.kind == "time" and not each.is_constant for each in data)
    found = [replace(each, known_as=each.name.removeprefix(row)) for each in data] if row else list(data)
    for each in columns:
        if each in data:
            continue
        if each.name in asked:
            found.append(each)
        elif each.kind == "time" and not has_time:
            found.append(replace(each, known_as="time"))
        elif each.is_enveloped and each.kind != "time":
            is_twin = any(each.texts.equals(other.texts) for other in data if other.is_discrete)
            if not is_twin and (each.says(*words.ID) or (each.says("model") and each.says("version"))):
                found.append(each)
    return found
