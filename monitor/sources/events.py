"""From records to events: `where`, the field mapping and the value rules."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial, reduce
from itertools import islice

import numpy as np
import polars as pl

from monitor.base import printed, values
from monitor.base.values import NUMBER, TEXT, Rule
from monitor.engine import segments, spellings
from monitor.engine.events import Batch, Events, Rejection, no_events
from monitor.engine.features import Feature
from monitor.engine.fields import Constant, Earlier, Lead, Origin, paths
from monitor.engine.segments import MISSING, VERSION, Cut
from monitor.sources import doubts, leads
from monitor.sources.records import Records
from monitor.sources.settings import EventSettings, Roles, Where
from monitor.tally import Bools, Ints
from monitor.tally.floats import MAX_WEIGHT
from monitor.tasks import costs

_WEIGHT = values.between(0, MAX_WEIGHT)

Parse = Callable[[pl.Series], pl.Series]


class Fields:
    """The fields of a batch, each read once however many models ask for it."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.column = cache(records.column)
        self._parsed: dict[tuple[str, Parse], pl.Series | None] = {}

    def raw(self, path: str, rows: pl.Series | None = None) -> pl.Series:
        found = self.column(path)
        return _among(pl.Series(dtype=pl.String).clear(len(self.records)) if found is None else found, rows)

    def parsed(self, path: str, parse: Parse, rows: pl.Series | None) -> pl.Series:
        """All the rows are parsed only once they are wanted, or a second model asks for some."""
        if (key := (path, parse)) not in self._parsed and rows is not None:
            self._parsed[key] = None
            return _parsed(self.raw(path, rows), parse)
        if (whole := self._parsed.get(key)) is None:
            whole = self._parsed[key] = _parsed(self.raw(path), parse)
        return _among(whole, rows)


def _among(column: pl.Series, rows: pl.Series | None) -> pl.Series:
    return column if rows is None else column.gather(rows)


def read_events(
    records: Records | Fields, settings: EventSettings, roles: Roles, shapes: Events | None = None
) -> Batch:
    """The records' events. One that breaks rules gives none, and is rejected for the first of them.

    `shapes` are the model's `no_events`, from a caller that keeps them.
    """
    fields, task = records if isinstance(records, Fields) else Fields(records), settings.task
    reader = _Reader(fields, settings)
    may_predict, may_label = reader.kept(roles.predictions), reader.kept(roles.labels)
    if 2 * len(own := np.flatnonzero(may_predict | may_label)) < len(reader):
        reader, may_predict, may_label = _Reader(fields, settings, own), may_predict[own], may_label[own]
    reader.pass_over(~(may_predict | may_label))
    deleted = (may_predict | may_label) & reader.good() & reader.deleted()
    may_predict, may_label = (each & reader.good() & ~deleted for each in (may_predict, may_label))
    is_prediction, is_label = _kinds(reader, may_predict, may_label)
    ids = reader.ids("id", is_prediction, roles.joined)
    label_ids = reader.ids("label_id", is_label, roles.joined, instead="id")
    reader.known_as = label_ids.zip_with(pl.Series(is_label & ~is_prediction), ids)
    predictions: dict[str, pl.Series] = {}
    labels: dict[str, pl.Series] = {}
    if is_prediction.any():
        predictions = {"id": ids, "ts": reader.stamps(("ts",), is_prediction, roles.timed)}
        predictions |= _content(reader, is_prediction)
    if is_label.any():
        stamps = reader.stamps(("label_ts", "ts"), is_label, roles.live)
        labels = {"id": label_ids, "ts": stamps, "label": reader.read("label", task.label, is_label)}
    good = reader.good()
    shapes = shapes or no_events(settings)
    batch = Batch(
        _frame(predictions, reader.rows, is_prediction & good, shapes.predictions),
        _frame(labels, reader.rows, is_label & good, shapes.labels),
        reader.rejections(),
        reader.rows[may_label & good & ~is_prediction & ~is_label].tolist(),
        {
            name: reader.spellings(name, events["ts"], rows & good)
            for name, rule, events, rows in (
                ("prediction", task.outputs.get("prediction"), predictions, is_prediction),
                ("label", task.label, labels, is_label),
            )
            if events and rule and not rule.keeps_spelling
        },
        int(deleted.sum()),
    )
    return batch._replace(doubts=list(doubts.about(batch, fields.records, fields.column, settings, roles)))


def _kinds(reader: "_Reader", may_predict: Bools, may_label: Bools) -> tuple[Bools, Bools]:
    """Which records are predictions, and which are labels."""
    task = reader.settings.task
    may_label = may_label & (not task.is_own_label)
    is_label = may_label & reader.given("label", task.label) if may_label.any() else may_label
    if not task.outputs:
        return is_label, is_label
    if not may_predict.any():
        return may_predict, is_label
    outputs = [name for name in task.outputs if name not in task.extras]
    has_output = reduce(np.logical_or, (reader.given(name, task.outputs[name]) for name in outputs))
    neither = may_predict & ~has_output & ~is_label
    for row in np.flatnonzero(neither & may_label).tolist():  # {"id": 7, "label": null} says "not yet"
        neither[row] = not reader.names(row, "label") or any(reader.names(row, name) for name in outputs)
    reader.reject(neither, f"missing_{outputs[0]}", lambda row: f"it has no {reader.spelt(*outputs)}")
    return may_predict & has_output, may_predict & has_output if task.is_own_label else is_label


def _content(reader: "_Reader", rows: Bools) -> dict[str, pl.Series]:
    settings = reader.settings
    content = {"version": reader.read(VERSION, TEXT, rows)}
    content |= {name: reader.read(name, rule, rows) for name, rule in settings.task.outputs.items()}
    if "weight" in settings.fields:
        content["weight"] = reader.read("weight", _WEIGHT, rows).fill_null(1.0)
    if "user" in settings.fields:
        content["user"] = reader.read("user", TEXT, rows)
    for name in settings.task.cost_fields:  # a bad amount rejects nothing, or it would move every metric
        content[costs.column(name)] = reader.lenient(name, costs.AMOUNT.parse)
    for name, dimension in settings.dimensions.items():
        parts = [_segment(reader, cut, rows).fill_null(MISSING) for cut in dimension]
        content[segments.column(name)] = segments.crossed(parts)
    for feature in settings.features:
        content |= _feature(reader, feature)
    return content


def _feature(reader: "_Reader", feature: Feature) -> dict[str, pl.Series]:
    """What is neither a number nor a category is missing, and rejects nothing."""
    found = {}
    if feature.numbers:
        found[feature.numbers] = reader.lenient(feature.field, values.number)
    if feature.categories:
        texts = reader.lenient(feature.field, _not_numbers if feature.numbers else values.text)
        found[segments.column(feature.categories)] = texts
    return found


def _not_numbers(raw: pl.Series) -> pl.Series:
    if raw.dtype.is_numeric():
        return pl.Series(dtype=pl.String).clear(len(raw))
    texts = values.text(raw)
    return values.only(texts, texts.cast(pl.Float64, strict=False).is_null())


def _segment(reader: "_Reader", cut: Cut, rows: Bools) -> pl.Series:
    found = reader.read(cut.field, NUMBER if cut.edges else TEXT, rows, reason="segment")
    if not cut.edges:
        return found
    places = np.searchsorted(cut.edges, found.to_numpy(), "right")
    return values.only(pl.Series(cut.ranges).gather(places), found.is_not_null())


def _frame(columns: Mapping[str, pl.Series], rows: Ints, kept: Bools, shape: pl.DataFrame) -> pl.DataFrame:
    if not columns:
        return shape
    frame = pl.DataFrame({"row": rows, **columns})
    frame = frame if frame.schema == shape.schema else frame.cast(shape.schema)
    return frame if kept.all() else frame.filter(kept)


class _Reader:
    """Reads each field of a batch once, and notes the records that break a rule.

    It may be given only some `rows`. Its methods count within those.
    """

    def __init__(self, fields: Fields, settings: EventSettings, rows: Ints | None = None) -> None:
        self._fields, self.settings = fields, settings
        self._index = None if rows is None else pl.Series(rows, dtype=pl.UInt32)
        self.rows = np.arange(len(fields.records)) if rows is None else rows
        self.known_as = self._nothing()
        broken = fields.records.broken
        self._faults = {
            row: ("malformed", broken[int(self.rows[row])])
            for row in np.flatnonzero(self._among(broken)).tolist()
        }
        self._columns: dict[str, pl.Series] = {}
        self._parsed: dict[tuple[str, int], tuple[Rule, pl.Series]] = {}
        self._time = _time(settings.timezone, settings.time_format)

    def __len__(self) -> int:
        return len(self.rows)

    def good(self) -> Bools:
        good = np.ones(len(self), bool)
        good[list(self._faults)] = False
        return good

    def rejections(self) -> list[Rejection]:
        rows = sorted(self._faults)
        ids = self.known_as.gather(rows).to_list() if rows else []
        return [
            Rejection(int(self.rows[row]), *self._faults[row], id) for row, id in zip(rows, ids, strict=True)
        ]

    def reject(self, rows: Bools, reason: str, detail: Callable[[int], str]) -> None:
        for row in np.flatnonzero(rows).tolist():
            if row not in self._faults:
                self._faults[row] = reason, detail(row)

    def pass_over(self, rows: Bools) -> None:
        """The faults of these records are another model's."""
        self._faults = {row: fault for row, fault in self._faults.items() if not rows[row]}

    def deleted(self) -> Bools:
        """Tombstones, and the changes that have nothing `after` them for the model to read."""
        deleted = self._among(self._fields.records.tombstones)
        for holder in self.settings.holders("after"):
            if self._fields.column(holder) is not None:
                for row in np.flatnonzero(~self._given(holder, TEXT)).tolist():
                    deleted[row] |= self._fields.records.has(int(self.rows[row]), holder)
        return deleted

    def kept(self, wheres: Sequence[Where]) -> Bools:
        """A record that has no value to read is kept, unless its key or a header rules it out."""
        kept = np.zeros(len(self), bool)
        unread = ~self.good() | self._among(self._fields.records.tombstones)
        for where in wheres:
            passes = np.ones(len(kept), bool)
            for name, (choices, negated) in where.items():
                origin = self._origin(name) if self._fields.column(name) is None else name
                texts = self._text(origin)
                found = texts.is_in(pl.Series(choices, dtype=pl.String).implode(), nulls_equal=True)
                passes &= (found.to_numpy() != negated) | (
                    unread.any() and unread & texts.is_null().to_numpy()
                )
            kept |= passes
        return kept

    def names(self, row: int, name: str) -> bool:
        """Whether a record has a field, even as a null."""
        return any(self._fields.records.has(int(self.rows[row]), path) for path in paths(self._origin(name)))

    def spelt(self, *names: str) -> str:
        return " or ".join(", ".join(map(repr, paths(self._origin(name)))) or name for name in names)

    def given(self, name: str, rule: Rule) -> Bools:
        return self._given(self._origin(name), rule)

    def read(self, name: str, rule: Rule, rows: Bools, reason: str | None = None) -> pl.Series:
        """A field's values, null where it is blank. Among `rows`, those that break its rule are rejected."""
        return self._read(self._origin(name), rule, rows, f"invalid_{reason or name}")

    def lenient(self, name: str, parse: Parse) -> pl.Series:
        """A field's values, null where it breaks its rule."""
        return self._parse(self._origin(name), parse)

    def spellings(self, name: str, stamps: pl.Series, rows: Bools) -> dict[str, int]:
        return spellings.of_column(self._text(self._origin(name)).filter(rows), stamps.filter(rows))

    def ids(self, name: str, rows: Bools, required: bool, instead: str | None = None) -> pl.Series:
        found = self._nothing()
        for each in (name, instead):
            if each and (lacking := rows & found.is_null().to_numpy()).any():
                origin = self._origin(each)
                parts = origin if isinstance(origin, list) else [origin]
                texts = [self._read(part, TEXT, lacking, "invalid_id") for part in parts]
                if self.settings.ids == "target":
                    texts = [values.one_spelling_of_time(text, self.settings.timezone) for text in texts]
                read = segments.crossed(texts)
                found = read if found.null_count() == len(found) else found.fill_null(read)
        if required:
            wanted = self.spelt(name if name in self.settings.fields else "id")
            self.reject(rows & found.is_null().to_numpy(), "missing_id", lambda row: f"it has no {wanted}")
        return found

    def stamps(self, names: Sequence[str], rows: Bools, required: bool) -> pl.Series:
        """The first of these fields that a record gives, or else Kafka's timestamp."""
        found = self._nothing().cast(pl.Int64)
        for origin in (*map(self._origin, names), "$timestamp"):
            if not (lacking := rows & found.is_null().to_numpy()).any():
                break
            if origin == "$timestamp" and self._raw(origin).dtype.is_integer():
                found = found.fill_null(values.only(self._raw(origin) * 1000, self._raw(origin) >= 0))
            elif self._given(origin, self._time).any():
                found = found.fill_null(self._read(origin, self._time, lacking, "invalid_ts"))
        if required:
            wanted = self.spelt(names[-1])
            self.reject(rows & found.is_null().to_numpy(), "missing_ts", lambda row: f"it has no {wanted}")
        return found

    def _among(self, rows: Collection[int]) -> Bools:
        return np.isin(self.rows, list(rows)) if rows else np.zeros(len(self), bool)

    def _origin(self, name: str) -> Origin:
        return self.settings.origin(name)

    def _nothing(self) -> pl.Series:
        return pl.Series(dtype=pl.String).clear(len(self))

    def _text(self, origin: Origin) -> pl.Series:
        if isinstance(origin, list):
            return segments.crossed([self._text(part) for part in origin])
        return self._parse(origin, values.text)

    def _parse(self, origin: Origin, parse: Parse) -> pl.Series:
        if isinstance(origin, str):
            return self._fields.parsed(origin, parse, self._index)
        return _parsed(self._raw(origin), parse)

    def _given(self, origin: Origin, rule: Rule) -> Bools:
        if isinstance(origin, list | dict | Lead | Earlier):
            parts = origin if isinstance(origin, list) else paths(origin)
            return reduce(np.logical_or, (self._given(part, rule) for part in parts))
        blank = self._parse(origin, _null if rule.empty_is_value else values.blank)
        return ~(blank.fill_null(True) if blank.has_nulls() else blank).to_numpy()

    def _read(self, origin: Origin, rule: Rule, rows: Bools, reason: str) -> pl.Series:
        key = repr(origin), id(rule)
        if key not in self._parsed:
            self._parsed[key] = rule, self._parse(origin, rule.parse)
        _, parsed = self._parsed[key]
        if not (parsed.has_nulls() or parsed.dtype.is_nested()):
            return parsed
        given = self._given(origin, rule)
        if (bad := rows & given & parsed.is_null().to_numpy()).any():
            is_derived = isinstance(origin, Lead | Earlier)
            raw_values = self._raw(list(paths(origin)) if is_derived else origin).to_list()
            name = ", ".join(paths(origin)) or "the constant"

            def detail(row: int) -> str:
                value = raw_values[row]
                if isinstance(origin, Lead | Earlier):
                    return f"{name}: {values.shown(value)} are not {origin.expected}"
                advice = _advice(name, value, parsed.dtype) if isinstance(origin, str) else ""
                return f"{name}: {values.shown(value)} {rule.why(value)}{advice and '. '}{advice}"

            self.reject(bad, reason, detail)
        return values.only(parsed, pl.Series(given)) if parsed.dtype.is_nested() else parsed

    def _raw(self, origin: Origin) -> pl.Series:
        if isinstance(origin, Constant):
            return values.series([origin.value] * len(self))
        if isinstance(origin, list):
            return pl.select(
                pl.concat_list([values.verbatim(self._raw(part)) for part in origin])
            ).to_series()
        if isinstance(origin, dict):
            return pl.DataFrame({name: _typed(self._raw(path)) for name, path in origin.items()}).to_struct()
        if isinstance(origin, Lead):
            start, end = (self._parse(each, self._time.parse) for each in paths(origin))
            return leads.between(start, end, origin.unit, self.settings.timezone)
        if isinstance(origin, Earlier):
            time, units = self._parse(origin.time, self._time.parse), self._parse(origin.minus, values.number)
            return leads.earlier(time, units, origin.unit, self.settings.timezone)
        if origin not in self._columns:
            self._columns[origin] = self._fields.raw(origin, self._index)
        return self._columns[origin]


def _typed(raw: pl.Series) -> pl.Series:
    """A struct cannot hold Python's objects. What is no scalar becomes JSON, so that it is not lost."""
    if raw.dtype != pl.Object:
        return raw
    cells = zip(values.verbatim(raw), raw.to_list(), strict=True)
    spelt = [
        text if text is not None or cell is None else json.dumps(cell, default=str) for text, cell in cells
    ]
    return pl.Series(spelt, dtype=pl.String)


def _advice(path: str, value: object, wanted: pl.DataType) -> str:
    """For a refused value that holds more than its field takes.

    >>> _advice("p", "[1 10]", pl.Float64())  # doctest: +ELLIPSIS
    "To read one of its values, name it in `fields`, as p.0 or p.1. If it is a batch, ..."
    """
    found = values.one_object(value)
    steps: Iterable[object]
    match found:
        case str():
            return printed.advice(found) if wanted.is_nested() else ""
        case list() | dict() if not wanted.is_nested():
            steps = range(len(found)) if isinstance(found, list) else found
        case [dict() as record, *_] if not any(isinstance(each, list) for each in record.values()):
            steps = record
        case _:
            return ""
    paths = " or ".join(f"{path}.{step}"[:200] for step in islice(steps, 2))
    advice = paths and f"To read one of its values, name it in `fields`, as {paths}"
    return advice + ". If it is a batch, add it to the source's `each`" * (
        isinstance(found, list) and bool(paths)
    )


def _null(raw: pl.Series) -> pl.Series:
    if raw.dtype != pl.Object:
        return raw.is_null()
    return pl.Series([each is None for each in raw.to_list()], dtype=pl.Boolean)


def _parsed(raw: pl.Series, parse: Parse) -> pl.Series:
    """All null, if no record has a value."""
    absent = raw.dtype != pl.Object and raw.null_count() == len(raw)
    return parse(pl.Series(dtype=pl.String)).clear(len(raw)) if absent else parse(raw)


@cache
def _time(zone: str, time_format: str | None) -> Rule:
    """Models that spell times alike get the same rule, and so share its work."""
    what = f"a time like {time_format!r}" if time_format else "an ISO 8601 or epoch time"
    parse = partial(values.time, zone=zone, time_format=time_format)
    return Rule(parse, values.expects(f"{what} (see `time_format`)"))
