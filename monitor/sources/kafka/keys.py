"""A record's key: text, JSON, a number, or whatever a schema registry's frame holds."""

import contextlib
import re
from typing import Any

from monitor.sources.decoders import json
from monitor.sources.decoders.framing import Read, SchemaId, text, unframed

_NUMBER_BYTES = (4, 8)  # Java's int and long
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")


def schema_of(raw: bytes) -> SchemaId | None:
    """A small long has the look of a frame for schema 0."""
    return unframed(raw)[0] or None


def number(raw: bytes) -> int | bytes:
    return int.from_bytes(raw, signed=True) if len(raw) in _NUMBER_BYTES else raw


def key(raw: bytes, framed: Read, whole: bool) -> Any:
    r"""A `whole` key that is a JSON object stays text, and can so be an id.

    >>> [key(each, json.read, True) for each in (b"k1", b'"k1"', (7).to_bytes(8), b"12345678", b'{"id": 7}')]
    ['k1', 'k1', 7, '12345678', '{"id": 7}']
    """
    if schema_of(raw):
        with contextlib.suppress(ValueError):
            return framed(raw)
    found = text(raw)
    if len(raw) in _NUMBER_BYTES and (isinstance(found, bytes) or _CONTROL.search(found)):
        return number(raw)
    if raw.lstrip().startswith((b'"', b"{")) or schema_of(raw):
        with contextlib.suppress(ValueError):
            match json.read(raw):
                case {"schema": dict(), "payload": payload} if whole and not isinstance(payload, dict):
                    return payload
                case dict() if whole:
                    return text(unframed(raw)[1])
                case parsed:
                    return parsed
    return found
