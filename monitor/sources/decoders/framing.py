"""What a schema registry's serializers put before a value: a zero and a number, or a one and a GUID."""

from collections.abc import Callable
from typing import Any, NamedTuple
from uuid import UUID

Read = Callable[[bytes], Any]  # raises ValueError to say what is wrong with the bytes
SchemaId = int | UUID

_LENGTHS = (5, 17)


class Schema(NamedTuple):
    """As the registry has it."""

    type: str
    text: str
    references: tuple[tuple[str, str], ...] = ()  # each one's name and text, after those that it refers to


def unframed(raw: bytes) -> tuple[SchemaId | None, bytes]:
    r"""No JSON or Protobuf starts with either byte.

    >>> unframed(b"\0\0\0\0\7{}"), unframed(b"{}")
    ((7, b'{}'), (None, b'{}'))
    """
    if not raw or raw[0] > 1 or len(raw) < (end := _LENGTHS[raw[0]]):
        return None, raw
    return UUID(bytes=raw[1:end]) if raw[0] else int.from_bytes(raw[1:end], signed=True), raw[end:]


def message_indexes(body: bytes) -> tuple[list[int], bytes]:
    r"""Protobuf's frame goes on to say which message of the schema it is: its place at each level.

    >>> message_indexes(b"\4\2\0..."), message_indexes(b"\0...")
    (([1, 0], b'...'), ([0], b'...'))
    """
    numbers: list[int] = []
    number = shift = 0
    for at, byte in enumerate(body[:256], 1):
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            if number & 1:  # the sign
                break
            numbers.append(number >> 1)
            if len(numbers) > numbers[0]:
                return numbers[1:] or [0], body[at:]
            number = shift = 0
    raise ValueError("the record does not say which message of its schema it is")


def text(raw: bytes) -> str | bytes:
    """Bytes that are not text stay as they are, for the value rules to refuse."""
    try:
        return raw.decode()
    except UnicodeError:
        return raw
