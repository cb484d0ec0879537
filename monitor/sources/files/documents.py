"""JSON: one object to a line, an array of objects, or objects that each take several lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from monitor.base.errors import InputError
from monitor.sources.decoders import decode_json
from monitor.sources.files import text
from monitor.sources.files.streams import File
from monitor.sources.files.wanted import Wanted
from monitor.sources.records import MAX_RECORD_BYTES, TOO_LARGE, Documents, Place

_BATCH_ROWS = 100_000  # Python's objects take several times the room of their text
_PREAMBLE = r"(?:\s|```.*|//.*)*+"
_BETWEEN = re.compile(r"(?:[\s,]++|```.*|//.*)*+")
_FILLER = r"[ \t-\r,]*|[ \t\v\f]*+(?:```.*|//.*|\x1a)"
# Numbers are left as text: this pass only finds where each value ends.
_SCANNER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


def is_json(opening: str) -> bool:
    return bool(re.match(_PREAMBLE + r'(?:\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$', opening))


def is_spread(opening: str) -> bool:
    return bool(re.match(_PREAMBLE + r"(?:\[\s*[{\]]|\{ *\n)", opening))


def read_lines(file: File) -> Iterator[Documents]:
    return _batches(_lines(file), partial(Place, file.name, "line"))


def read_json(file: File, opening: str, wanted: Wanted) -> Iterator[Documents]:
    batches = _batches(_values(file), str) if is_spread(opening) else read_lines(file)
    first = list(islice(batches, 2))
    if len(first) == 1 and len(first[0]) == 1 and (inner := _unwrapped(first[0].documents[0], wanted)):
        first = [Documents(inner, lambda row: Place(file.name, "record", row + 1))]
    while first:
        yield first.pop(0)
    yield from batches


def _batches(
    pieces: Iterator[tuple[list[bytes], list[Any]]], locate: Callable[[Any], str]
) -> Iterator[Documents]:
    def batch(records: list[bytes], lines: list[Any]) -> Documents:
        return decode_json(records, lambda row: locate(lines[row]))

    for records, lines in pieces:
        for start in range(0, len(records), _BATCH_ROWS):
            yield batch(records[start : start + _BATCH_ROWS], lines[start : start + _BATCH_ROWS])


def _lines(file: File) -> Iterator[tuple[list[bytes], list[int]]]:
    first = 1
    for block in text.blocks(file):
        lines, indexes, _ = text.filled_lines(block, _FILLER)
        yield lines, (indexes + first).tolist()
        first += block.count(b"\n") + 1


def _values(file: File) -> Iterator[tuple[list[bytes], list[str]]]:
    """Each value's text and place. Past a fault there is no telling where the next starts, so it is fatal."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="surrogateescape")
    chunks = text.chunks(file, text.CHUNK_BYTES)
    buffer, line, count, in_array, ended = "", 1, 0, False, False
    while not ended:
        chunk = next(chunks, None)
        ended = chunk is None
        buffer += decoder.decode(chunk or b"", final=ended)
        records, places, done = [], [], 0
        while (start := _next_value(buffer, done)) < len(buffer):
            if buffer[start] == "[]"[in_array]:
                in_array, end = not in_array, start + 1
            else:
                try:
                    end = _SCANNER.raw_decode(buffer, start)[1]
                except (json.JSONDecodeError, RecursionError) as error:
                    if ended or len(buffer) - start > MAX_RECORD_BYTES:
                        raise _fault(file, error, line + buffer.count("\n", done, start), start) from None
                    break
                if end == len(buffer) and not ended:
                    break
                count += 1
                records.append(buffer[start:end].encode(errors="surrogateescape"))
                places.append(
                    f"{file.name}, line {line + buffer.count(chr(10), done, start)}, record {count}"
                )
            line += buffer.count("\n", done, end)
            done = end
        buffer = buffer[done:]
        if start >= len(buffer) + done and len(buffer) > MAX_RECORD_BYTES:
            line, buffer = line + buffer.count("\n"), ""
        yield records, places
    if in_array:
        raise InputError(f"{file.name}, line {line}: the file is cut off: its JSON array is not closed.")


def _next_value(buffer: str, start: int) -> int:
    between = _BETWEEN.match(buffer, start)
    assert between
    return between.end()


def _fault(file: File, error: Exception, line: int, start: int) -> InputError:
    if not isinstance(error, json.JSONDecodeError):
        return InputError(f"{file.name}, line {line}: the record is nested too deeply.")
    if error.pos - start > MAX_RECORD_BYTES // 2 and len(error.doc) - start > MAX_RECORD_BYTES:
        return InputError(f"{file.name}, line {line}: {TOO_LARGE}.")
    line += error.doc.count("\n", start, error.pos)
    return InputError(f"{file.name}, line {line}: not valid JSON: {error.msg.removesuffix(' at').lower()}.")


def _unwrapped(document: dict[str, Any], wanted: Wanted) -> list[dict[str, Any]] | None:
    """The records inside a file's only object: as an API wraps them, or in one of pandas' `orient`s."""
    parts = list(document.values())
    if parts and all(type(part) is dict and part.keys() == parts[0].keys() for part in parts):
        if "0" in parts[0] or (parts[0] and all(map(str.isdecimal, parts[0]))):
            return [{name: column[row] for name, column in document.items()} for row in parts[0]]
        if all(map(str.isdecimal, document)):
            return parts
    match document:
        case {"columns": list(names), "data": list(rows)} if all(
            type(row) is list and len(row) == len(names) for row in rows
        ):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    lists = [
        part for part in parts if type(part) is list and part and all(type(each) is dict for each in part)
    ]
    is_record = ((wanted.columns or {"label"}) - {"id", "ts", "version"}) & document.keys()
    return lists[0] if len(lists) == 1 and not is_record else None
