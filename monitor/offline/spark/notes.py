"""What reading a share showed besides its events, and what all shares show together."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from logging.handlers import BufferingHandler
from operator import attrgetter

from monitor.base.errors import InputError
from monitor.offline.inputs import Inputs, Source
from monitor.offline.parts import Held
from monitor.offline.spark.shares import Share
from monitor.sources.files import Wanted, read_files, spelling_of
from monitor.sources.files.blocks import Lines, Rows
from monitor.sources.files.streams import File
from monitor.sources.records import Place, Records
from monitor.sources.rows import whole_records

_MOST_LOGGED = 1000


@dataclass
class Note:
    share: Share
    name: str
    inputs: Inputs  # without the events
    source: Source
    ways: dict[str, str] = field(default_factory=dict)  # how it was spelt
    places: int = 0  # its lines or rows, where the next share's places count from its end
    is_last: bool = True
    logged: list[str] = field(default_factory=list)
    warning: str | None = None  # of its file, which the last share may be the one to show
    doubt: str | None = None  # why it could not be read apart from the rest of its file
    error: InputError | None = None


@dataclass
class Outcome:
    inputs: Inputs
    sources: list[Source]
    logged: list[str] = field(default_factory=list)
    error: InputError | None = None
    uncut: dict[int, str] = field(default_factory=dict)  # the parts to read again, whole, each with a warning
    past_class_limit: bool = False


def read(share: Share, unread: Inputs, source: Source, held: Held) -> Note:
    inputs, source = unread.blank(share.first_row), deepcopy(source)
    inputs.held, file = held, share.content
    note = Note(share._replace(content=None), getattr(file, "name", ""), inputs, source)
    with _logged() as handler:
        try:
            source.read(_records(note, file, source.wanted), inputs)
        except InputError as error:
            note.error = error
        note.logged = [each.getMessage() for each in handler.buffer]
    # One more than `Inputs` needs, to know that a dimension is past its limit.
    enough = max(inputs.settings.limited.values()) + 2
    note.inputs = replace(inputs, segments={k: set(islice(v, enough)) for k, v in inputs.segments.items()})
    return note


def _records(note: Note, file: object, wanted: Wanted) -> Iterator[Records]:
    if not isinstance(file, File):
        yield from read_files(file, wanted)
        return
    places = 0
    try:
        spelling = file.spelling(wanted) if isinstance(file, Lines | Rows) else spelling_of(file, wanted)
        for batch in spelling:
            places += len(whole_records(batch)[0])
            yield batch
    except InputError:
        if not note.share.is_cut:
            raise
        note.doubt = "a share of it cannot be read without the rest"
        return
    note.ways, note.is_last, note.warning = spelling.ways, file.is_last, file.warning
    if isinstance(file, Lines):
        note.places = file.count()
        note.doubt = None if file.encoding in (None, "utf-8") else "it is not UTF-8"
    elif not isinstance(file, Rows):
        note.places = places


@contextlib.contextmanager
def _logged() -> Iterator[BufferingHandler]:
    log, handler = logging.getLogger("monitor"), BufferingHandler(_MOST_LOGGED)
    log.addHandler(handler)
    try:
        yield handler
    finally:
        log.removeHandler(handler)


def sum_up(notes: Iterable[Note], unread: Inputs, sources: list[Source]) -> Outcome:
    """As if one process had read the shares in order."""
    outcome, limit = Outcome(unread.blank(), deepcopy(sources)), unread.settings.limits.classes
    named: set[str] = set()
    unsure = {}  # parts in which the order of the batches may decide which classes get a place
    in_order = sorted(notes, key=attrgetter("share.first_row"))
    for part, group in groupby(in_order, attrgetter("share.part")):
        found, before = list(group), 0
        if why := _doubt(found):
            outcome.uncut[part] = _warning(found[0], why)
        if found[0].share.by_spark and len(outcome.inputs.classes) < limit:
            unsure[part] = _warning(found[0], "it may have more classes than limits.classes")
        logged = found[0].logged + [note.warning for note in found if note.warning]
        outcome.logged = (outcome.logged + logged)[:_MOST_LOGGED]
        for note in found:
            note.inputs.summary.examples = [
                each._replace(place=each.place.moved(before)) if isinstance(each.place, Place) else each
                for each in note.inputs.summary.examples
            ]
            before += note.places
            outcome.inputs.absorb(note.inputs)
            outcome.sources[note.share.source].absorb(note.source)
            outcome.error = outcome.error or note.error
            named.update(note.inputs.classes if len(named) <= limit else ())
    outcome.past_class_limit = len(named) > limit or "too_many_classes" in outcome.inputs.summary.reasons
    if outcome.past_class_limit and not unread.classes:
        outcome.uncut |= unsure
    return outcome


def _doubt(notes: list[Note]) -> str | None:
    """Why the shares of one part may not have been read as the whole would be."""
    if any(note.error for note in notes):
        return None
    ways: dict[str, str] = {}
    for note in notes:
        if note.doubt:
            return note.doubt
        for column, way in note.ways.items():
            if ways.setdefault(column, way) != way:
                return f"its shares spell {column!r} in two ways"
    return None if notes[-1].is_last else "its last line could not be told from the others"


def _warning(note: Note, why: str) -> str:
    return f"{note.name} is read again by one task, which is slower: {why}."
