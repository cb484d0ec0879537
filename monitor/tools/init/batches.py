"""Which lists are batches rather than one answer each, and how their rows join."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from monitor.base import values
from monitor.base.errors import InputError
from monitor.base.settings import listed
from monitor.sources import paths
from monitor.sources.rows import INDEX, unwrapped
from monitor.sources.settings import Source
from monitor.tools.init import words
from monitor.tools.init.draft import Draft, Guess
from monitor.tools.init.profile import ROWS, Column, overlap, within, without_parts
from monitor.tools.init.sample import Sample, is_batch_text, kept, with_inside

_MOST = 0.9
_LIST_TASKS = ("ranking", "multilabel", "detection")


class _List(NamedTuple):
    column: Column
    cells: list[list[Any] | None]

    @property
    def lengths(self) -> np.ndarray:
        return np.array([-1 if each is None else len(each) for each in self.cells])


@dataclass
class _Reading:
    """A sample's records as they stand, or with some of their lists as a batch."""

    shared: list[Column]  # by all the rows of a record
    own: list[Column] = field(default_factory=list)
    lists: list[_List] = field(default_factory=list)
    index: Column | None = None
    is_sure: bool = False  # that the lists are a batch

    @property
    def columns(self) -> list[Column]:
        return self.shared + self.own

    @cached_property
    def sizes(self) -> set[int]:
        return set(self.lists[0].lengths.tolist()) - {-1} if self.lists else set()

    @cached_property
    def items(self) -> list[Column]:
        """The columns that never repeat within a record, as the things in a ranking do not."""
        if self.index is None or max(self.sizes) < 2:
            return []
        records = (self.index.raw == 0).cum_sum().to_list()
        return [
            each
            for each in self.own
            if each.is_discrete
            and not (each.is_truth or each.says(*words.REQUEST))
            and len(set(zip(records, values.text(each.raw), strict=True))) >= 0.99 * len(each.given)
        ]

    def where(self, rows: Sequence[int]) -> "_Reading":
        shared, own = within(self.shared, rows), within(self.own, rows)
        return replace(self, shared=shared, own=own, index=self.index and self.index.at(rows))


class _Join(NamedTuple):
    id: Any
    label_id: Any
    why: str


def unfold(
    samples: Sequence[Sample], sources: Sequence[Source], given: Mapping[str, Any]
) -> dict[str, Guess]:
    """Makes rows of the samples' batches. Returns the fields that name such a row."""
    options = [_readings(sample, source, given) for sample, source in zip(samples, sources, strict=True)]
    ways = [way for way in product(*options) if any(each.lists for each in way)]
    joins = [(way, _joined(way)) for way in ways]
    way, join = next(((way, join) for way, join in joins if join), (None, None))
    if way is None:
        made = next((each for each in options[0] if _seems_batch(each, given)), options[0][0])
        way = (made, *(each[0] for each in options[1:]))
        join = _by_record(way, given)
    for sample, source, reading in zip(samples, sources, way, strict=True):
        if reading.lists:
            sample.columns = kept(reading.columns, source.where)
        if reading.lists and not sample.tensors:
            names = [each.column.name for each in reading.lists]
            is_plain = join is not None and not join.why.startswith("CHECK")
            why = "each record holds a batch" if is_plain else "CHECK: each record seems to hold a batch"
            sample.settings["each"] = Guess(names if names[1:] else names[0], why)
    return _fields(join, given) if join else {}


def doubt_lists(draft: Draft) -> None:
    """One place of a list may be one row of a batch, unless the list is the chances of the classes."""
    for key in ("fields.score", "fields.prediction"):
        name, _, place = str(draft.value(key)).rpartition(".")
        whole = next((each for each in draft.predictions if each.name == name and each.width), None)
        if whole and paths.is_place(place) and not whole.sums_to_one:
            draft.doubt(key, f"if {values.shown(name)} is a batch, add --set predictions.each={name}")
    for each in draft.columns(draft.predictions, "scores"):
        if draft.value("multi_hot") and each.words[-1:] == ["predictions"]:
            draft.doubt("task", f"if {values.shown(each.name)} is a batch, set `each` for both sources")


def _fields(join: _Join, given: Mapping[str, Any]) -> dict[str, Guess]:
    found = {"fields.id": Guess(join.id, join.why)}
    is_alike = len(listed(given.get("fields.id", join.id))) == len(listed(join.id))
    if is_alike and join.label_id not in (None, given.get("fields.id", join.id)):
        found["fields.label_id"] = Guess(join.label_id, "the labels' name for the id")
    return found


def _readings(sample: Sample, source: Source, given: Mapping[str, Any]) -> list[_Reading]:
    """The ways to read a sample, the plainest first."""
    columns = sample.columns
    if source.each:
        named = [Draft.named(path, columns, "each") for path in source.each]
        lists = [found for each in named if each and (found := _list(each))]
        return [_unfolded(columns, lists, True) if lists else _Reading(columns)]
    if sample.tensors:
        tensors = [_List(each, each.raw.to_list()) for each in sample.tensors]
        group = max(_groups(tensors), key=lambda own: max(each.column.says(*words.ANSWER) for each in own))
        others = [each for each in columns if each not in sample.tensors]
        return [_unfolded(others, [_without_single_axis(each) for each in group], True)]
    if "each" in source.model_fields_set:
        return [_Reading(columns)]
    lists = [found for each in columns if _may_be_list(each) and (found := _list(each))]
    groups = [each for each in _groups(lists) if _may_be_batch(each, given.get("task"))]
    return [_Reading(columns), *(_unfolded(columns, each, False) for each in groups)]


def _may_be_list(column: Column) -> bool:
    if column.nested:
        return column.kind not in ("map", "boxes")
    texts = [each for each in column.given.head(2000) if type(each) is str]
    if column.says(*words.ANSWER) and not column.says(*words.ID):
        return any(is_batch_text(each) or _is_encoded_list(each) for each in texts)
    return any("\n" in each and is_batch_text(each) for each in texts) or (
        column.says(*words.REQUEST) > 0 and any(map(is_batch_text, texts))
    )


def _is_encoded_list(text: str) -> bool:
    return text[:1].isalpha() and type(paths.opened([text])[0]) is list


def _list(column: Column) -> _List | None:
    cells = [each if type(each) is list else None for each in map(paths.elements, column.raw.to_list())]
    return _List(column, cells) if any(cells) else None


def _without_single_axis(tensor: _List) -> _List:
    return tensor._replace(cells=[cell and list(map(unwrapped, cell)) for cell in tensor.cells])


def _groups(lists: list[_List]) -> list[list[_List]]:
    """Those whose lengths agree, record by record."""
    groups: list[tuple[np.ndarray, list[_List]]] = []
    for each in lists:
        own = each.lengths
        for lengths, group in groups:
            if (both := (own >= 0) & (lengths >= 0)).any() and (own == lengths)[both].mean() >= _MOST:
                group.append(each)
                break
        else:
            groups.append((own, [each]))
    return [group for _, group in groups]


def _may_be_batch(group: list[_List], task: Any) -> bool:
    firsts = {type(next(filter(None, each.cells))[0]) for each in group}
    if any(each.column.says("box", "boxes", "bbox", "bboxes") for each in group):
        return False
    if task in _LIST_TASKS:
        return list in firsts
    names = (*words.ANSWER, *words.LABEL, *words.MAYBE_LABEL, *words.ID, "ids")
    return dict in firsts or any(each.column.says(*names) or not each.column.nested for each in group)


def _unfolded(columns: list[Column], lists: list[_List], is_sure: bool) -> _Reading:
    """As the readers have it: a record with none of the lists is one row."""
    lengths = np.array([each.lengths for each in lists])
    longest = lengths.max(axis=0)
    is_sound = ((lengths == longest) | (lengths < 0)).all(axis=0)
    sizes = np.abs(longest) * is_sound
    sizes[sizes.cumsum() - sizes >= ROWS] = 0
    owners = np.repeat(np.arange(len(sizes)), sizes).tolist()
    places = [
        place if length >= 0 else None
        for size, length in zip(sizes, longest, strict=True)
        for place in range(size)
    ]
    own = []
    for column, cells in lists:
        rows = [
            (cell := cells[owner]) and cell[place or 0] for owner, place in zip(owners, places, strict=True)
        ]
        known_as = " ".join("id" if each == "ids" else each for each in column.words)
        own += _parts(
            Column(column.name, values.series([None if each == [] else each for each in rows]), known_as)
        )
    names = [f"{each.column.name}." for each in lists]
    shared = [
        each.at(owners)
        for each in columns
        if not any(name.startswith(f"{each.name}.") or each.name.startswith(name) for name in names)
    ]
    return _Reading(shared, own, lists, Column(INDEX, values.series(places)), is_sure)


def _parts(elements: Column) -> list[Column]:
    """Elements with an id and an answer are whole events, so the list's name says nothing of a field."""
    parts = [each for each in without_parts(with_inside(elements, True)) if len(each.given)]
    alone = [
        replace(each, known_as=each.name[len(elements.name) :])
        for each in parts
        if each.name != elements.name
    ]
    has_answer = any(
        each.says(*words.PREDICTION, *words.SCORE, *words.LABEL) or each.is_truth for each in alone
    )
    return alone if has_answer and any(each.says(*words.ID) for each in alone) else parts


def _joined(way: Sequence[_Reading]) -> _Join | None:
    if len(way) == 2:
        return _join(*way)
    [reading] = way
    assert reading.index
    apart = reading.index.raw.is_null()
    if apart.any():  # labels among the predictions
        others = _Reading(reading.where(apart.arg_true().to_list()).shared)
        return _join(reading.where((~apart).arg_true().to_list()), others)
    return None


def _join(made: _Reading, known: _Reading) -> _Join | None:
    """How a label names one row of a batch, or one row of a batch of labels names its prediction."""
    if made.lists and not made.is_sure and not any(map(_may_answer, made.own)):
        return None
    record = _link(product(_keys(made.shared), _keys(known.shared)))
    is_ranked = bool(made.items and record and not made.is_sure)
    if is_ranked and not any(_is_verdict(each, made.items) for each in known.columns):
        return None
    doubt = "CHECK: if the list is a ranking, give --task ranking. Here " * is_ranked
    unique = (
        (own, other)
        for own, other in product(_keys(made.columns), _keys(known.columns))
        if (own in made.own or other in known.own) and own.uniqueness > _MOST and other.uniqueness > 0.5
    )
    if row := _link(unique):
        return _Join(row[0].name, row[1].name, f"{doubt}it joins a label to one row of a batch")
    if record is None:
        return None
    if made.lists and known.lists and not (made.is_sure or known.is_sure) and len(made.sizes) < 2:
        return None  # as with a score and a 1 or 0 for each class
    for own, other in product(_telling_apart(made), _telling_apart(known)):
        if (own in made.shared and other in known.shared) or not _fits(record, own, other):
            continue
        if own is made.index and other is known.index and not _fits(record[::-1], other, own):
            continue
        why = f"{doubt}together these name one row of a batch"
        return _Join([record[0].name, own.name], [record[1].name, other.name], why)
    return None


def _may_answer(column: Column) -> bool:
    return not column.says(*words.ID) and column.kind not in ("time", "map")


def _is_verdict(column: Column, items: list[Column]) -> bool:
    """Whether it judges a row, where a ranking's label would name one of the items."""
    is_label = column.says(*words.LABEL, *words.MAYBE_LABEL) or (column.is_truth and len(column.classes) > 1)
    names_item = not column.is_truth and any(overlap(each.texts, column.texts) > 0.5 for each in items)
    return bool(is_label) and not (names_item or column.says(*words.PLACE, *words.ID) or column.nested)


def _keys(columns: list[Column]) -> list[Column]:
    return [
        each
        for each in columns
        if each.is_discrete
        and not each.is_truth
        and (each.says(*words.ID) or (each.kind == "class" and len(each.classes) > 20))
    ]


def _link(pairs: Iterator[tuple[Column, Column]]) -> tuple[Column, Column] | None:
    """The two columns that have the most values in common, if those are a fair share."""
    common = {pair: len({*pair[0].classes} & {*pair[1].classes}) for pair in pairs}
    fair = [
        pair for pair, count in common.items() if count > max(1, min(len(each.classes) for each in pair) / 10)
    ]
    return max(fair, key=common.__getitem__, default=None)


def _telling_apart(reading: _Reading) -> list[Column]:
    """What may tell the rows of one record apart."""
    ids = [each for each in reading.own or reading.shared if each.is_discrete and each.says(*words.ID)]
    return [*([reading.index] if reading.index else _places(reading)), *ids]


def _places(reading: _Reading) -> list[Column]:
    return [
        each
        for each in reading.shared
        if each.is_whole and each.says(*words.PLACE) and not each.says(*words.LABEL, "class")
    ]


def _fits(record: tuple[Column, Column], own: Column, other: Column) -> bool:
    """Whether, of the labels whose record is in the sample, nearly all find one row there."""
    if own is record[0] or other is record[1]:
        return False
    rows, named = (
        list(zip(values.text(id.raw), values.text(part.raw), strict=True))
        for id, part in zip(record, (own, other), strict=True)
    )
    known, ids = set(rows), set(record[0].classes)
    named = [each for each in named if each[0] in ids]
    found = sum(each in known for each in named)
    if own.name == INDEX and other.is_whole and other.says(*words.PLACE) and "0" not in other.classes:
        earlier = sum(
            (id, str(int(place) - 1)) in known for id, place in named if place and place.isdecimal()
        )
        if earlier > max(found, _MOST * len(named)):
            raise InputError(
                f"the labels' {values.shown(other.name)} seems to count the rows of a batch from 1, but "
                f"`{INDEX}` counts from 0. Log the place from 0, or an id for each row."
            )
    return found >= _MOST * len(named) > 0 and len(known) > 0.5 * len(rows)


def _seems_batch(reading: _Reading, given: Mapping[str, Any]) -> bool:
    """By the lists alone, where nothing joins to their rows."""
    if reading.is_sure or not reading.lists:
        return reading.is_sure
    answers = [each for each in reading.own if each.says(*words.ANSWER) and _may_answer(each)]
    if INDEX in listed(given.get("fields.id")):
        return bool(answers)
    flat = [each for each in reading.shared if not each.is_constant and each.kind != "time"]
    if not answers or any(each.says(*words.PREDICTION, *words.SCORE) and _may_answer(each) for each in flat):
        return False
    if not all(each.column.nested for each in reading.lists):  # lines of numbers
        return True
    if reading.sizes == {1}:
        return any(each.column.words[-1:] == ["predictions"] for each in reading.lists)
    if ids := _row_ids(reading):
        return not any(each.says(*words.LABEL, "relevant") or _link(product(ids, [each])) for each in flat)
    if reading.items and not all(each.is_whole and each in answers for each in reading.items):
        return False
    is_labelled = any(each.says(*words.LABEL) and each not in answers for each in reading.own)
    is_measured = any(each.sums_to_one or (each.kind == "number" and not each.is_whole) for each in answers)
    is_scored = any(each.column.kind == "scored" for each in reading.lists)
    if len(reading.sizes) < 2:
        return any(each.sums_to_one for each in answers)
    return not is_scored and (is_measured or (is_labelled and not reading.items))


def _row_ids(reading: _Reading) -> list[Column]:
    return [each for each in _keys(reading.own) if each.says(*words.ID) and each.uniqueness > _MOST]


def _by_record(way: Sequence[_Reading], given: Mapping[str, Any]) -> _Join | None:
    """The id of a batch's row, where no label is seen to name one."""
    made, known = way[0], way[-1]
    if not made.index:
        return None
    if len(way) == 1:
        return _own_id(made, given)
    record = _link(product(_keys(made.shared), _keys(known.shared)))
    if record and made.sizes == {1} and not known.index:
        why = "CHECK: each batch has one row so far. For more, a label must give its row's place"
        return _Join([record[0].name, INDEX], [record[1].name, {"value": 0}], why)
    if "fields.id" in given:
        return None
    if not record and (join := _by_names(made, known)):
        return join
    names = ", ".join(each.column.name for each in made.lists)
    raise InputError(
        f"each record holds a batch, in {names}, but no label seems to name one of its rows. Say how they "
        f"join, as in --field 'id=[id, {INDEX}]' --field 'label_id=[request_id, row]'. "
        "If the list is one answer, add --set 'predictions.each=[]'."
    )


def _by_names(made: _Reading, known: _Reading) -> _Join | None:
    """The samples may be of different times, and then have no id in common."""

    def likeness(pair: tuple[Column, Column]) -> tuple[int, int]:
        lengths = [set(each.texts.str.len_chars()) for each in pair]
        return bool(lengths[0] & lengths[1]), len({*pair[0].words} & {*pair[1].words})

    why = "CHECK: only their names say that these join, as the samples have no id in common"
    places = [each for each in _places(known) if "0" in each.classes and each.uniqueness < 0.5]
    own = _keys(made.shared) if places else _row_ids(made)
    pairs = product(own, [each for each in _keys(known.columns) if each not in places])
    if (pair := max(pairs, key=likeness, default=None)) is None:
        return None
    if places:
        return _Join([pair[0].name, INDEX], [pair[1].name, places[0].name], why)
    return _Join(pair[0].name, pair[1].name, why)


def _own_id(made: _Reading, given: Mapping[str, Any]) -> _Join | None:
    if ids := _row_ids(made):
        return _Join(ids[0].name, None, "it names each row of a batch")
    assert made.index
    records = int((made.index.raw == 0).sum())
    keys = [each for each in _keys(made.shared) if len(each.classes) > _MOST * records]
    if keys := sorted(keys, key=lambda each: -each.says(*words.ID)):
        return _Join([keys[0].name, INDEX], None, "the record's id, and the row's place in it")
    if times := [each for each in made.shared if each.kind == "time"]:
        time = max(times, key=lambda each: len(each.classes))
        return _Join([time.name, INDEX], None, "CHECK: no column names a record, so its time must")
    if "fields.id" in given:
        return None
    raise InputError(f"no column seems to name a batch. Name one, as in --field 'id=[COLUMN, {INDEX}]'.")
