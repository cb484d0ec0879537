"""Responses of the Open Inference Protocol, whose tensors have the batch as their first axis."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from numpy.typing import NDArray

from monitor.base.values import shown
from monitor.sources import paths
from monitor.sources.decoders import json, protobuf
from monitor.sources.decoders.framing import text, unframed
from monitor.sources.records import Documents, Records
from monitor.sources.rows import MAX_ROWS, TOO_MANY, Lists

OUTPUTS = ("outputs", "data.outputs")  # the second is that of a CloudEvent which wraps the response

_MAX_AXES = 8
_RAW = {"BOOL": "?", "FP16": "<f2", "BF16": "<u2", "FP32": "<f4", "FP64": "<f8"}
_RAW |= {
    f"{sign}INT{8 * size}": f"<{sign.lower() or 'i'}{size}" for sign in ("", "U") for size in (1, 2, 4, 8)
}
_NARROW: dict[str, Any] = {"FP16": np.float16, "BF16": np.float32, "FP32": np.float32}
# What we read of the protocol's messages, as name:number:type. A `*` repeats a field.
_MESSAGES = {
    "ModelInferResponse": "model_name:1:string model_version:2:string id:3:string "
    "parameters:4:*ModelInferResponse.ParametersEntry outputs:5:*Tensor raw_output_contents:6:*bytes",
    "ModelInferResponse.ParametersEntry": "key:1:string value:2:Parameter",
    "Parameter": "bool_param:1:bool int64_param:2:int64 string_param:3:string double_param:4:double "
    "uint64_param:5:uint64",
    "Tensor": "name:1:string datatype:2:string shape:3:*int64 contents:5:Contents",
    "Contents": "bool_contents:1:*bool int_contents:2:*int32 int64_contents:3:*int64 uint_contents:4:*uint32 "
    "uint64_contents:5:*uint64 fp32_contents:6:*float fp64_contents:7:*double bytes_contents:8:*bytes",
}


def read(raw: bytes) -> Any:
    """JSON or Protobuf, as the protocol's JSON has it."""
    if not unframed(raw)[1].lstrip(b" \t\r\n\xef\xbb\xbf").startswith(b"{"):
        return _document(protobuf.parsed(_response(), protobuf.bare(raw)))
    try:
        return json.read(raw)
    except ValueError:
        if not raw.startswith(b"\n"):  # which is also how Protobuf starts
            raise
    return _document(protobuf.parsed(_response(), raw))


def tensors(records: Records, names: Collection[str] | None) -> tuple[Records, Lists, dict[int, str]]:
    """The records, the rows of the tensors with these names or of all, and the records that have a fault."""
    faults: dict[int, str] = {}
    if isinstance(records, Documents):
        records = _respelt(records, faults)
    lists: dict[str, list[Any]] = defaultdict(lambda: [None] * len(records))
    for path in OUTPUTS:
        column = records.column(path)
        for row, outputs in enumerate(() if column is None else paths.opened(column.to_list())):
            try:
                for name, rows in _named(outputs, names):
                    lists[name][row] = rows
            except ValueError as error:
                faults.setdefault(row, str(error))
    return records, dict(lists), faults


def _respelt(records: Documents, faults: dict[int, str]) -> Documents:
    """Protobuf has a JSON of its own, with `contents` for `data`, and names such as `modelVersion`."""
    documents = list(records.documents)
    for row, document in enumerate(documents):
        match document:
            case (
                {"outputs": [{"contents": dict()}, *_]}
                | {"rawOutputContents": _}
                | {"raw_output_contents": _}
            ):
                try:
                    message = json_format.ParseDict(document, _response()(), ignore_unknown_fields=True)
                    documents[row] = document | _document(message)
                except (json_format.Error, ValueError, TypeError, AttributeError, OverflowError) as error:
                    faults[row] = f"the record is no inference response: {str(error)[:200]}"
    return replace(records, documents=documents)


def _named(outputs: Any, names: Collection[str] | None) -> Iterator[tuple[str, list[Any]]]:
    if outputs in (None, ""):
        return
    if type(outputs) is not list:
        raise ValueError("its outputs are not a list of tensors")
    seen = set[str]()
    for tensor in outputs:
        if type(tensor) is not dict or type(name := tensor.get("name")) is not str:
            raise ValueError("one of its outputs is not a tensor with a name")
        if name in seen:
            raise ValueError(f"it has two tensors called {shown(name)}")
        if (name in names) if names is not None else len(seen) < 100:
            seen.add(name)
            try:
                yield name, _rows(tensor.get("data"), tensor.get("shape"), tensor.get("datatype"))
            except ValueError as error:
                raise ValueError(f"the tensor {shown(name)} {error}") from None


def _rows(data: Any, shape: Any, datatype: Any) -> list[Any]:
    """
    >>> _rows([0.699999988079071, 0.1, 3, 4], [2, 2], "FP32"), _rows([[1], [2]], [-1], "INT8")
    ([[0.7, 0.1], [3.0, 4.0]], [1, 2])
    """
    if data is None:
        raise ValueError("has no data")
    if not (type(shape) is list and len(shape) <= _MAX_AXES and all(type(each) is int for each in shape)):
        raise ValueError(f"has no shape of up to {_MAX_AXES} whole numbers")
    flat = _from_raw(data, datatype) if type(data) is bytes else data
    try:
        found = np.asarray(flat, None if isinstance(flat, np.ndarray) else object).reshape(shape or [1])
    except (ValueError, OverflowError):
        raise ValueError(f"has data that do not fill its shape, {shown(shape)}") from None
    if len(found) > MAX_ROWS:
        raise ValueError(f"has {TOO_MANY}")
    if sum(accumulate(found.shape, mul)) > protobuf.MAX_VALUES:
        raise ValueError(f"has more than {protobuf.MAX_VALUES:,} values and lists, which is the limit")
    if type(datatype) is str and datatype in _NARROW:
        found = _shortest(found, _NARROW[datatype])
    return list(found.tolist())


def _shortest(found: NDArray[Any], narrow: Any) -> NDArray[Any]:
    """Narrow floats as the shortest decimals that give them. Servers print them with 17 digits."""
    if found.dtype == object and not all(
        type(each) is float or (type(each) is int and abs(each) < 2**53) for each in found.flat
    ):
        return np.frompyfunc(lambda each: _one_shortest(each, narrow), 1, 1)(found)  # type: ignore[no-any-return]
    with np.errstate(all="ignore"):
        wide = found.astype(float)
        short = wide.astype(narrow)
        return np.where(short == wide, short.astype(str).astype(float), wide)


def _one_shortest(value: Any, narrow: Any) -> Any:
    return _shortest(np.array([value]), narrow).item() if type(value) is float else value


def _from_raw(raw: bytes, datatype: Any) -> Any:
    if datatype == "BYTES":
        return list(map(text, _elements(raw)))
    if datatype not in _RAW:
        raise ValueError(f"has the unknown datatype {shown(datatype)}")
    if len(raw) % np.dtype(_RAW[datatype]).itemsize:
        raise ValueError(f"has {len(raw):,} bytes, which are no whole number of {datatype}")
    found = np.frombuffer(raw, _RAW[datatype])
    return (found.astype("<u4") << 16).view("<f4") if datatype == "BF16" else found


def _elements(raw: bytes) -> Iterator[bytes]:
    """Each comes after its length."""
    end = 0
    while end < len(raw):
        start, end = end + 4, end + 4 + int.from_bytes(raw[end : end + 4], "little")
        if end > len(raw):
            raise ValueError("has an element that is cut off")
        yield raw[start:end]


def _document(response: Any) -> dict[str, Any]:
    """Raw data stay bytes, since most tensors are never read."""
    raws = list(response.raw_output_contents)
    if raws and len(raws) != len(response.outputs):
        raise ValueError(
            f"the response has {len(response.outputs):,} tensors, but {len(raws):,} raw contents"
        )
    if len(response.outputs) + len(response.parameters) > MAX_ROWS:
        raise ValueError(f"the response has more than {MAX_ROWS:,} tensors and parameters")
    return {
        **{name: getattr(response, name) or None for name in ("id", "model_name", "model_version")},
        "parameters": {
            name: value for name, each in response.parameters.items() for _, value in each.ListFields()
        },
        "outputs": [
            {
                "name": each.name,
                "datatype": each.datatype,
                "shape": list(each.shape),
                "data": raws[place] if raws else _contents(each.contents),
            }
            for place, each in enumerate(response.outputs)
        ],
    }


def _contents(contents: Any) -> list[Any]:
    for field, found in contents.ListFields():
        return list(map(text, found)) if field.type == Field.TYPE_BYTES else list(found)
    return []


@cache
def _response() -> Any:
    file = FileDescriptorProto(name="inference.proto")
    for name, fields in _MESSAGES.items():
        parent, _, own = name.rpartition(".")
        message = (file.message_type[0].nested_type if parent else file.message_type).add(name=own)
        message.options.map_entry = own.endswith("Entry")
        for own, number, kind in (each.split(":") for each in fields.split()):
            label = Field.LABEL_REPEATED if kind.startswith("*") else Field.LABEL_OPTIONAL
            field, kind = message.field.add(name=own, number=int(number), label=label), kind.lstrip("*")
            if kind in _MESSAGES:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
    pool = DescriptorPool()
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName("ModelInferResponse"))
