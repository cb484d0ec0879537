"""Protobuf, by a schema from the registry or from a descriptor file."""

from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from monitor.base.errors import suggest
from monitor.base.values import Unreadable, plain
from monitor.sources.decoders.framing import Read, Schema, message_indexes, unframed

MAX_VALUES = 2_000_000  # in one record's messages. Two bytes can stand for any number of absent zeros.
_CHECKED_BYTES = 2**20  # listing the unknown fields of a larger record could take seconds
_UNTYPED = "?"  # starts the JSON name of a field whose type is in none of the files
_WELL_KNOWN = ("any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")

Convert = Callable[[Any, "_Room"], Any]


def reader(schema: Schema) -> Read:
    """For what follows the schema's id. The registry knows a file by the name that refers to it."""
    files = []
    for name, text in (*schema.references, ("", schema.text)):
        files.append(FileDescriptorProto.FromString(b64decode(text)))
        files[-1].name = name
    pool = _pool(files)

    @cache
    def of_message(*indexes: int) -> Read:
        names, among = [files[-1].package], files[-1].message_type
        for index in indexes:
            if index >= len(among):
                raise ValueError("the record names a message that its schema does not have")
            names.append(among[index].name)
            among = among[index].nested_type
        return _reader(pool.FindMessageTypeByName(".".join(filter(None, names))))

    def read(raw: bytes) -> Any:
        indexes, body = message_indexes(raw)
        return of_message(*indexes)(body)

    return read


def described(path: Path, message: str) -> Read:
    """For one message of a descriptor file, bare or framed."""
    try:
        files = FileDescriptorSet.FromString(path.read_bytes()).file
        pool = _pool(files)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except (DecodeError, TypeError):
        files = FileDescriptorSet().file
    names = [name for each in files for name, _ in _messages(each.message_type, each.package)]
    if not names:
        raise ValueError(
            f"{path} is not a descriptor file. Make one with `protoc --include_imports -o FILE NAME.proto`"
        )
    found = [message] if message in names else [each for each in names if each.endswith(f".{message}")]
    if len(found) != 1:
        raise ValueError(f"{path} has no message {message!r}. {suggest(message, found or names)}")
    read = _reader(pool.FindMessageTypeByName(found[0]))
    return lambda raw: read(bare(raw))


def bare(raw: bytes) -> bytes:
    schema, body = unframed(raw)
    return body if schema is None else message_indexes(body)[1]


def parsed(kind: Any, raw: bytes) -> Any:
    try:
        message = kind.FromString(raw)
    except DecodeError:
        raise ValueError(f"the record is not the Protobuf message {kind.DESCRIPTOR.name}") from None
    # The parser passes over a field of another type. It would then read as a zero.
    unknown: Any = UnknownFieldSet(message) if len(raw) < _CHECKED_BYTES else ()
    for each in unknown:
        field = kind.DESCRIPTOR.fields_by_number.get(each.field_number)
        if field and not (field.enum_type or field.json_name.startswith(_UNTYPED)):
            raise ValueError(f"the record is no {kind.DESCRIPTOR.name}: its {field.name} has another type")
    return message


def _pool(given: Iterable[FileDescriptorProto]) -> DescriptorPool:
    """Serializers leave out files that they take for granted. A field of a type from one is not read."""
    files = {each.name: each for each in (*_well_known(), *given)}
    types = {f".{name}" for each in files.values() for name in _types(each)}
    pool, added = DescriptorPool(), set[str]()

    def add(file: FileDescriptorProto) -> None:
        added.add(file.name)
        file.dependency[:] = [name for name in file.dependency if name in files]
        for unused in ("public_dependency", "weak_dependency", "service", "extension"):
            file.ClearField(unused)
        for name in file.dependency:
            if name not in added:
                add(files[name])
        for _, message in _messages(file.message_type, file.package):
            message.ClearField("extension")
            for field in message.field:
                if field.type_name and not _is_among(field.type_name, types):
                    field.ClearField("type_name")
                    field.ClearField("default_value")
                    field.ClearField("options")
                    field.type, field.json_name = FieldDescriptorProto.TYPE_BYTES, _UNTYPED + field.name
        pool.Add(file)

    for file in files.values():
        if file.name not in added:
            add(file)
    return pool


def _is_among(name: str, types: set[str]) -> bool:
    return name in types if name.startswith(".") else any(each.endswith(f".{name}") for each in types)


def _well_known() -> Iterator[FileDescriptorProto]:
    for name in _WELL_KNOWN:
        yield FileDescriptorProto.FromString(
            import_module(f"google.protobuf.{name}_pb2").DESCRIPTOR.serialized_pb
        )


def _messages(among: Iterable[DescriptorProto], prefix: str) -> Iterator[tuple[str, DescriptorProto]]:
    for each in among:
        name = f"{prefix}.{each.name}".lstrip(".")
        yield name, each
        yield from _messages(each.nested_type, name)


def _types(file: FileDescriptorProto) -> Iterator[str]:
    yield from (f"{file.package}.{each.name}".lstrip(".") for each in file.enum_type)
    for name, message in _messages(file.message_type, file.package):
        yield from (name, *(f"{name}.{each.name}" for each in message.enum_type))


class _Room:
    left = MAX_VALUES


def _reader(descriptor: Any) -> Read:
    kind, plans = GetMessageClass(descriptor), dict[Any, list[tuple[str, bool, Convert | None]]]()

    def document(message: Any, room: _Room) -> dict[str, Any]:
        """A field that cannot be absent is there, though the wire has nothing for a zero or a false."""
        if (plan := plans.get(own := message.DESCRIPTOR)) is None:
            plan = plans[own] = [
                (each.name, each.has_presence and not each.has_default_value, _converter(each, document))
                for each in own.fields
            ]
        room.left -= len(plan) + 1
        if room.left < 0:
            raise ValueError(f"the record has more than {MAX_VALUES:,} values")
        found = {}
        for name, may_lack, convert in plan:
            value = None if may_lack and not message.HasField(name) else getattr(message, name)
            found[name] = value if convert is None or value is None else convert(value, room)
        return found

    return lambda raw: document(parsed(kind, raw), _Room())


def _converter(field: Any, document: Convert) -> Convert | None:
    """None for a value that is plain already."""
    if field.message_type and field.message_type.GetOptions().map_entry:
        item = _of_one(field.message_type.fields_by_name["value"], document) or (lambda value, _: value)
        return lambda found, room: {str(key): item(found[key], room) for key in found}
    one = _of_one(field, document)
    if field.default_value != []:  # `is_repeated` is new, and `label` is gone
        return one
    return lambda found, room: [one(each, room) for each in found] if one else list(found)


def _of_one(field: Any, document: Convert) -> Convert | None:
    if field.json_name.startswith(_UNTYPED):
        return lambda *_: Unreadable("a message whose type the schema does not give")
    if field.type == FieldDescriptorProto.TYPE_FLOAT:
        return lambda value, _: plain(np.float32(value))
    if field.enum_type:
        names = {each.number: each.name for each in reversed(field.enum_type.values)}
        return lambda number, _: names.get(number, number)
    if not field.message_type:
        return None
    match field.message_type.file.name.removeprefix("google/protobuf/"):
        case "wrappers.proto":
            return lambda message, room: document(message, room)["value"]
        case "duration.proto":
            return lambda message, _: message.seconds + message.nanos / 1e9
        case "timestamp.proto" | "struct.proto":
            return _as_json
    return document


def _as_json(message: Any, _: _Room) -> Any:
    with suppress(ValueError, json_format.Error):
        return json_format.MessageToDict(message)
    return Unreadable(f"a faulty {message.DESCRIPTOR.name}")
