"""Avro values in the schema registry's framing. Each is read with the schema it was written with."""

import json
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from http.client import HTTPException
from io import BytesIO
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen

import fastavro
import numpy as np
from fastavro import _read_py

from monitor.base.values import plain
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.decode import FRAME, text
from monitor.sources.records import MAX_RECORD_BYTES, TOO_LARGE, Documents

_NO_SUCH_SCHEMA = 40403  # the registry's own code; a bare 404 only says that the URL is wrong
_MAX_DEPTH = 100  # well inside Python's recursion limit, so that the caller's own depth cannot matter

Reader = Callable[[BytesIO], Any]

# A 32-bit float is the shortest decimal that gives it, as in every other source.
fastavro.read.LOGICAL_READERS["float-shortest"] = lambda value, *schemas: plain(np.float32(value))


class Registry:
    """Raises `Unavailable` while the registry is away: its absence says nothing against a record."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._login = parts.username and f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        self._reader = lru_cache(maxsize=10_000)(self._fetch_reader)

    def decode(self, values: Sequence[bytes | None], locate: Callable[[int], str]) -> Documents:
        records = Documents([], locate)
        for row, value in enumerate(values):
            try:
                if type(document := self._read(value)) is not dict:
                    raise ValueError("the value is not an Avro record")
            except ValueError as error:
                document = {}
                records.broken[row] = str(error)
                records.originals[row] = (value or b"")[:500].decode(errors="backslashreplace")
            records.documents.append(document)
        return records

    def key(self, raw: bytes | None) -> Any:
        """An Avro topic's keys may be Avro too, or plain."""
        try:
            return self._read(raw)
        except ValueError:
            return text(raw)

    def _read(self, value: bytes | None) -> Any:
        if value is None:
            raise ValueError("the record has no value")
        if len(value) > MAX_RECORD_BYTES:
            raise ValueError(TOO_LARGE)
        if len(value) < FRAME or value[0]:
            raise ValueError("the record does not start with a zero byte and a schema's number")
        number = int.from_bytes(value[1:FRAME], signed=True)
        reader = self._reader(number)
        if isinstance(reader, str):
            raise ValueError(f"schema {number} {reader}")
        body = BytesIO(value[FRAME:])
        try:
            document = reader(body)
        except RecursionError:
            raise ValueError(f"the record is nested more than {_MAX_DEPTH} levels deep") from None
        except Exception as error:  # fastavro lets through whatever the bytes happen to cause
            raise ValueError(f"the record does not fit schema {number} ({type(error).__name__})") from None
        if body.read(1):
            raise ValueError(f"the record is longer than schema {number} allows")
        return document

    def _fetch_reader(self, number: int) -> Reader | str:
        """A reader for a schema, or why there is none."""
        found = self._get(f"/schemas/ids/{number}")
        if found is None:
            return "is not in the registry"
        if (kind := found.get("schemaType", "AVRO")) != "AVRO":
            return f"is {kind}, not Avro"
        named: dict[str, Any] = {}
        try:
            schema = self._parse(found, named)
            recursive = _refers_to_itself(schema, named)
        except Unavailable:
            raise
        except Exception as error:
            return f"cannot be used: {error}"
        read: Any = _read_recursive if recursive else fastavro.schemaless_reader
        return partial(read, writer_schema=schema)

    def _parse(self, found: dict[str, Any], named: dict[str, Any]) -> Any:
        for reference in found.get("references") or ():
            if reference["name"] not in named:
                path = (
                    f"/subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
                )
                self._parse(self._get(f"{path}?deleted=true") or {}, named)
        return fastavro.parse_schema(_with_short_floats(json.loads(found["schema"])), named)

    def _get(self, path: str) -> dict[str, Any] | None:
        request = Request(self._url + path, headers={"Accept": "application/vnd.schemaregistry.v1+json"})
        if self._login:
            request.add_unredirected_header(
                "Authorization", f"Basic {b64encode(self._login.encode()).decode()}"
            )
        try:
            try:
                with urlopen(request, timeout=3) as response:
                    found = json.load(response)
            except HTTPError as error:
                with error:
                    if error.code == 404 and str(_NO_SUCH_SCHEMA).encode() in error.read(1000):
                        return None
                raise
            if not isinstance(found, dict) or "schema" not in found:
                raise ValueError("its answer holds no schema")
        except (OSError, HTTPException, ValueError) as error:
            raise Unavailable(f"the schema registry at {self._url} is not available: {error}") from None
        return found


def _with_short_floats(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_with_short_floats, schema))
    if not isinstance(schema, dict):
        return _with_short_floats({"type": schema}) if schema == "float" else schema
    if schema.get("type") == "float":
        return schema | {"logicalType": "shortest"}
    parts = {part: _with_short_floats(schema[part]) for part in ("items", "values") if part in schema}
    if "fields" in schema:
        # Defaults go: a writer's schema has no use for them, and fastavro would now refuse a float's `0`.
        parts["fields"] = [
            {"name": each["name"], "type": _with_short_floats(each["type"])} for each in schema["fields"]
        ]
    return schema | parts


def _read_recursive(body: BytesIO, writer_schema: Any) -> Any:
    """Deep nesting overflows the compiled reader's stack; the plain one raises an error."""
    document = _read_py.schemaless_reader(body, writer_schema)
    level: list[Any] = [document]
    for _ in range(_MAX_DEPTH):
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
