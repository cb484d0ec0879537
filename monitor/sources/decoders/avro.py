"""Avro, read with the schema that it was written with."""

import json
from datetime import datetime, timedelta
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
import numpy as np
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from monitor.base.values import Unreadable, plain
from monitor.sources.decoders.framing import Read, Schema
from monitor.sources.decoders.json import decimal

_MAX_DEPTH = 100  # well inside Python's recursion limit, so that the caller's own depth cannot matter
_OURS = "monitored"  # the logical type that stands in for all others
_SCALARS = ("int", "long", "float", "string", "bytes", "fixed")


def reader(schema: Schema) -> Read:
    named: dict[str, Any] = {}
    for _, text in schema.references:
        fastavro.parse_schema(_prepared(json.loads(text)), named)
    # Only a record carries the types that it refers to along, and the schema may be a union of those.
    field = {"name": "value", "type": _prepared(json.loads(schema.text))}
    whole = fastavro.parse_schema({"type": "record", "name": "_Whole", "fields": [field]}, named)
    parse: Any = _read_recursive if _refers_to_itself(whole, named) else fastavro.schemaless_reader

    def read(raw: bytes) -> Any:
        body = BytesIO(raw)
        try:
            found = parse(body, whole)
        except RecursionError:
            raise ValueError(f"the record is nested more than {_MAX_DEPTH} levels deep") from None
        except Exception as error:  # fastavro lets through whatever the bytes happen to cause
            raise ValueError(f"the record does not fit its schema ({type(error).__name__})") from None
        if body.read(1):
            raise ValueError("the record is longer than its schema allows")
        return found["value"]

    return read


def _prepared(schema: Any) -> Any:
    """With our own reading of logical types: fastavro's would fail a record for a field that nobody reads."""
    if isinstance(schema, list):
        return list(map(_prepared, schema))
    if not isinstance(schema, dict):
        return _prepared({"type": schema}) if schema == "float" else schema
    if schema.get("type") == "float" or (schema.get("type") in _SCALARS and "logicalType" in schema):
        return schema | {"logicalType": _OURS, "readAs": schema.get("logicalType")}
    parts = {part: _prepared(schema[part]) for part in ("items", "values") if part in schema}
    if "fields" in schema:
        # Defaults go: a writer's schema has no use for them, and fastavro would now refuse a float's `0`.
        parts["fields"] = [
            {"name": each["name"], "type": _prepared(each["type"])} for each in schema["fields"]
        ]
    return schema | parts


def _logical(value: Any, schema: Any, _: Any) -> Any:
    try:
        match schema["type"], schema["readAs"]:
            case "float", _:
                return plain(np.float32(value))  # the shortest decimal that gives it, as in every source
            case "bytes" | "fixed", "decimal":
                return decimal(value, schema.get("scale", 0))
            case "fixed", "uuid":
                return str(UUID(bytes=value))
            case "long", "local-timestamp-nanos":
                return datetime(1970, 1, 1) + timedelta(microseconds=value // 1000)
            case "int" | "long" as kind, name if read := LOGICAL_READERS.get(f"{kind}-{name}"):
                return read(value, schema, None)
    except (ValueError, OverflowError):
        return Unreadable(f"{value!r}, which is no {schema['readAs']}")
    return value


LOGICAL_READERS.update({f"{each}-{_OURS}": _logical for each in _SCALARS})


def _read_recursive(body: BytesIO, writer_schema: Any) -> Any:
    """Deep nesting overflows the compiled reader's stack; the plain one raises an error."""
    document = _read_py.schemaless_reader(body, writer_schema)
    level: list[Any] = [document]
    for _ in range(_MAX_DEPTH + 1):
        held = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [inner for values in held for inner in values if isinstance(inner, dict | list)]):
            return document
    raise RecursionError


def _refers_to_itself(schema: Any, named: dict[str, Any], inside: tuple[str, ...] = ()) -> bool:
    """Also refuses an array of items that take no bytes, of which ten bytes could ask for 2^63."""
    if isinstance(schema, str):
        return schema in inside or (schema in named and _refers_to_itself(named[schema], named, inside))
    if isinstance(schema, list):
        children = schema
    elif "fields" in schema:
        children, inside = [field["type"] for field in schema["fields"]], (*inside, schema["name"])
    else:
        children = [schema[part] for part in ("items", "values") if part in schema]
        if "items" in schema and _takes_no_bytes(schema["items"], named):
            raise ValueError("it has an array of items that hold nothing")
    return sum(_refers_to_itself(child, named, inside) for child in children) > 0


def _takes_no_bytes(schema: Any, named: dict[str, Any]) -> bool:
    if isinstance(schema, str):
        return schema == "null" or (schema in named and _takes_no_bytes(named[schema], named))
    if isinstance(schema, list):
        return False
    if "fields" in schema:
        return all(_takes_no_bytes(field["type"], named) for field in schema["fields"])
    return bool(schema["type"] == "null" or schema.get("size") == 0)
