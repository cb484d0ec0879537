"""Records as the real libraries write them."""

import json
import struct
import subprocess
import tempfile
from collections import namedtuple
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
from confluent_kafka.schema_registry import topic_subject_name_strategy
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.json_format import MessageToJson
from grpc_tools import protoc

from monitor.config import model_config
from monitor.sources.decoders import Encoding, rows_of
from monitor.sources.decoders.registry import Registry
from monitor.sources.events import read_events
from monitor.sources.kafka.decode import Decoder
from tests.services.brokers import JARS

Record = namedtuple(
    "Record", "value key headers timestamp offset topic partition", defaults=(None, (), -1, 0, "t", 0)
)
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}

PROTOS = {
    "common.proto": """package shop.common;
        enum Country { UNKNOWN = 0; DE = 1; FR = 2; }
        message Money { int64 cents = 1; }""",
    "events.proto": """package shop;
        import "common.proto";
        import "google/protobuf/struct.proto";
        import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto";
        import "google/type/date.proto";
        message Key { string id = 1; }
        message Scored {
          message Outcome { string id = 1; double ts = 2; bool label = 3; }
          string id = 1; google.protobuf.Timestamp ts = 2; float score = 3; common.Country country = 4;
          optional bool label = 5; map<string, float> scores = 6; repeated common.Money prices = 7;
          google.protobuf.DoubleValue weight = 8; google.protobuf.Struct extra = 9; google.type.Date day = 10;
          Scored next = 11;
        }""",
    "google/type/date.proto": "package google.type; message Date { int32 year = 1; }",
    "inference.proto": """package inference;
        message InferParameter {
          oneof parameter_choice { bool bool_param = 1; int64 int64_param = 2; string string_param = 3; }
        }
        message InferTensorContents {
          repeated bool bool_contents = 1; repeated int32 int_contents = 2; repeated int64 int64_contents = 3;
          repeated uint32 uint_contents = 4; repeated uint64 uint64_contents = 5;
          repeated float fp32_contents = 6; repeated double fp64_contents = 7;
          repeated bytes bytes_contents = 8;
        }
        message ModelInferResponse {
          message InferOutputTensor {
            string name = 1; string datatype = 2; repeated int64 shape = 3;
            map<string, InferParameter> parameters = 4; InferTensorContents contents = 5;
          }
          string model_name = 1; string model_version = 2; string id = 3;
          map<string, InferParameter> parameters = 4;
          repeated InferOutputTensor outputs = 5; repeated bytes raw_output_contents = 6;
        }""",
}
CONTENTS = {"BOOL": "bool", "INT8": "int", "INT64": "int64", "UINT16": "uint", "UINT64": "uint64"}
CONTENTS |= {"FP32": "fp32", "FP64": "fp64", "BYTES": "bytes"}
STYLES = ("json", "nested", "typed", "raw", "framed", "protojson")


@cache
def descriptor():
    """What `protoc --include_imports -o` writes."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in PROTOS.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(f'syntax = "proto3"; {text}')
        paths = [f"-I{folder}", f"-I{files('grpc_tools') / '_proto'}"]
        assert protoc.main(["protoc", *paths, "--include_imports", f"-o{folder}/out", *PROTOS]) == 0
        return Path(folder, "out").read_bytes()


@cache
def _pool():
    pool = descriptor_pool.DescriptorPool()
    for each in descriptor_pb2.FileDescriptorSet.FromString(descriptor()).file:
        pool.Add(each)
    return pool


def message(name):
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(name))


def serialized(serializer, value, topic="t", part=MessageField.VALUE):
    """The bytes, and any headers that the serializer sets."""
    context = SerializationContext(topic, part, [])
    return serializer(value, context), context.headers


def response(style, tensors, **fields):
    """`tensors` has a datatype and rows for each name."""
    arrays = {
        name: (kind, np.array(rows, object if kind == "BYTES" else kind.lower().replace("fp", "float")))
        for name, (kind, rows) in tensors.items()
    }
    outputs = [{"name": name, "datatype": kind, "shape": rows.shape} for name, (kind, rows) in arrays.items()]
    raws = []
    for output, (kind, rows) in zip(outputs, arrays.values(), strict=True):
        flat = [each.encode() if kind == "BYTES" else each for each in rows.ravel().tolist()]
        if style in ("json", "nested"):
            output["data"] = (rows if style == "nested" else rows.ravel()).tolist()
        elif style != "raw":
            output["contents"] = {f"{CONTENTS[kind]}_contents": flat}
        elif kind == "BYTES":
            raws.append(b"".join(struct.pack("<I", len(each)) + each for each in flat))
        else:
            raws.append(rows.tobytes())
    if style in ("json", "nested"):
        return json.dumps({**fields, "outputs": outputs}).encode()
    made = message("inference.ModelInferResponse")(**fields, outputs=outputs, raw_output_contents=raws)
    if style == "protojson":
        return MessageToJson(made).encode()
    return b"\0\0\0\0\5\2\4" * (style == "framed") + made.SerializeToString()


def changes(lines):
    """A key and a value from Kafka Connect's JsonConverter, for each of the lines that Changes.java takes."""
    source = Path(__file__).parents[1] / "services" / "Changes.java"
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", JARS / "*", source]
    text = "\n".join(" ".join(map(str, each)) for each in lines)
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    return [tuple(map(bytes.fromhex, line.split())) for line in done.stdout.splitlines()]


def as_record(given):
    if isinstance(given, Record):
        return given
    return Record(json.dumps(given).encode() if isinstance(given, dict) else given)


def decoded(records, format="json", registry=None, **encoding):
    return Decoder(Encoding(format, **encoding), registry and Registry(registry))(
        list(map(as_record, records))
    )


def read(records, source=(), registry=None, **settings):
    """The batch that a model makes of one topic's records, and its rows. A record with no time has 1 s."""
    given = {"task": "binary", "predictions": {"topic": "t", **dict(source)}, "label_wait": "1h"}
    config = model_config(given | settings)
    records = [as_record(each)._replace(timestamp=1000, offset=at) for at, each in enumerate(records)]
    whole = Decoder(config.topics["t"], registry and Registry(registry))(records)
    rows = rows_of(whole, config.roles("t").batching)
    return read_events(rows, config, config.roles("t")), rows


def faults(batch, rows):
    return [
        (rows.place(each.row).removeprefix("topic t, partition 0, "), each.reason, each.detail)
        for each in batch.rejected
    ]
