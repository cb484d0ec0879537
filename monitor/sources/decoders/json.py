"""JSON: plain, framed by a schema registry, or with Kafka Connect's schema beside it."""

from base64 import b64decode
from codecs import BOM_UTF8
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from pydantic_core import from_json

from monitor.base.values import Unreadable
from monitor.sources.decoders.framing import unframed

MAX_DEPTH = 200  # the parser's own limit

_DECIMAL_BYTES, _DECIMAL_PLACES = 400, 1000


def read(raw: bytes) -> Any:
    """None for Connect's envelope around nothing."""
    try:
        found = from_json(
            raw.removeprefix(BOM_UTF8) if raw >= b"\2" else unframed(raw)[1], cache_strings="keys"
        )
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise ValueError(f"the record is nested more than {MAX_DEPTH} levels deep") from None
        advice = ". If it is Avro or Protobuf, set the source's `format`" * (b"" < raw[:1] < b" ")
        raise ValueError(str(error).replace("at line 1 column", "in JSON at column") + advice) from None
    if found is None:
        raise ValueError("the record is not a JSON object")
    return _unwrapped(found) if is_envelope(found) else found


def is_envelope(found: Any) -> bool:
    return (
        type(found) is dict
        and len(found) == 2
        and "payload" in found
        and "schema" in found
        and (found["schema"] is None or (type(found["schema"]) is dict and "type" in found["schema"]))
    )


def decimal(digits: bytes, scale: Any) -> Decimal | Unreadable:
    """From two's complement, as Connect and Avro hold it."""
    if not 0 < len(digits) <= _DECIMAL_BYTES or type(scale) is not int or abs(scale) > _DECIMAL_PLACES:
        return Unreadable("a decimal out of range")
    return Decimal(f"{int.from_bytes(digits, signed=True)}e{-scale}")


def _unwrapped(envelope: dict[str, Any]) -> dict[str, Any] | None:
    """A path may start at the payload or at the envelope, so that turning schemas on changes nothing."""
    if (payload := _typed(envelope["payload"], envelope["schema"])) is None:
        return None
    return {**(payload if type(payload) is dict else {}), "payload": payload, "schema": envelope["schema"]}


def _typed(value: Any, schema: Any) -> Any:
    """With the values that only their schema explains: a decimal is base64, and a date a count of days."""
    if value is None or type(schema) is not dict:
        return value
    name = schema.get("name")
    kind = name.rpartition(".")[2] if type(name) is str else None
    try:
        match value:
            case str() if kind == "Decimal":
                return decimal(b64decode(value, validate=True), int(schema["parameters"]["scale"]))
            case {"scale": scale, "value": digits} if kind == "VariableScaleDecimal":
                return decimal(b64decode(digits, validate=True), scale)
            case int() if kind == "Date":
                return (date(1970, 1, 1) + timedelta(value)).isoformat()
    except (ValueError, TypeError, LookupError, OverflowError):
        return Unreadable(f"a faulty {kind}")
    if type(value) is list:
        return [_typed(each, schema.get("items")) for each in value]
    if type(value) is dict and type(fields := schema.get("fields")) is list:
        for each in fields:
            if type(each) is dict and type(field := each.get("field")) is str and field in value:
                value[field] = _typed(value[field], each)
    return value
