"""Each format, on bytes that the real libraries wrote, and on damaged ones."""

import json
import random
import ssl
import subprocess
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import IntegerSerializer, MessageField

from monitor.base.errors import InputError
from monitor.sources.decoders.registry import Registry
from monitor.sources.kafka.client import Unavailable
from monitor.sources.records import excerpt
from tests.commands.cli import refusal, succeeds
from tests.services.registry import SchemaRegistry, record_schema
from tests.sources import wire
from tests.sources.wire import BY_TOPIC, STYLES, Record, decoded, faults, message, read, response, serialized

INFERENCE = {"format": "open_inference"}
FIELDS = {"id": ["id", "$index"], "score": "proba.1", "version": "model_version"}
PROBA = {"proba": ("FP32", [[0.3, 0.7], [0.9, 0.1]])}
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}


def record(serializer, value):
    raw, headers = serialized(serializer, value)
    return Record(raw, headers=headers)


# Open Inference


def test_responses_in_every_spelling_may_share_a_topic():
    records = [response(style, PROBA, id=style, model_version="3") for style in STYLES]
    wrapped = {"specversion": "1.0", "id": "event", "model_version": 3, "data": json.loads(records[0])}
    batch, _ = read([*records, wrapped], INFERENCE, fields=FIELDS)
    assert batch.predictions["id", "score", "version"].rows() == [
        (f"{id},{index}", score, "3") for id in (*STYLES, "event") for index, score in enumerate((0.7, 0.1))
    ]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("BOOL", [False, True]),
        ("INT8", [[-128], [7]]),
        ("INT64", [[[2**62, 0]], [[-1, 1]]]),
        ("UINT16", [65_535, 0]),
        ("UINT64", [2**64 - 1, 0]),
        ("FP64", [0.699999988079071, 0.1]),
        ("BYTES", [["", "é"], ["cat", "dog"]]),
    ],
)
def test_each_datatype_keeps_its_values(style, kind, rows):
    _, found = read([response(style, {"out.x": (kind, rows)})], INFERENCE, fields={"score": "out.x"})
    assert found.elements["out.x"] == rows


def test_half_floats_and_a_column_of_one():
    tensors = {"half": ("FP16", [[0.7], [0.25]]), "brain": ("UINT16", [0x3F40, 0x3E00])}
    raw = response("raw", tensors).replace(b"\x12\x06UINT16", b"\x12\x04BF16\x38\0")
    _, rows = read([raw], INFERENCE, fields={"score": "half", "weight": "brain"})
    assert rows.column("half").to_list() == rows.column("half.0").to_list() == [0.7, 0.25]
    assert rows.column("brain").to_list() == [0.75, 0.125]


def test_only_the_tensors_that_are_read_must_be_sound():
    tensors = PROBA | {"seconds": ("FP32", [1.5]), "id": ("BYTES", ["a", "b"])}
    records = [response("raw", tensors, id="request", parameters={"arm": {"string_param": "x"}})]
    batch, _ = read(records, INFERENCE, fields={"score": "proba.1", "version": "parameters.arm"})
    assert batch.predictions["id", "version"].rows() == [("a", "x"), ("b", "x")]
    batch, _ = read(records, INFERENCE, fields={"score": "proba.1", "weight": "seconds"})
    assert batch.rejected[0].detail == "its lists differ in length: proba has 2, seconds has 1, id has 2"


@pytest.mark.parametrize(
    ("tensor", "said"),
    [
        ({"shape": [3, 2], "data": [1, 2]}, "do not fill its shape"),
        ({"shape": [10**30], "data": []}, "do not fill its shape"),
        ({"shape": [10**9, 0], "data": []}, "more than 100,000 rows"),
        ({"shape": [1, 10**9, 0], "data": []}, "more than 2,000,000 values"),
        ({"shape": [1] * 30, "data": [1]}, "has no shape"),
        ({"shape": [1]}, "has no data"),
    ],
)
def test_a_faulty_tensor_rejects_its_record(tensor, said):
    records = [{"id": "a", "outputs": [{"name": "proba", "datatype": "FP32", **tensor}]}]
    batch, _ = read([*records, response("raw", PROBA, id="b")], INFERENCE, fields=FIELDS)
    assert (len(batch.predictions), len(batch.rejected)) == (2, 1)
    assert said in batch.rejected[0].detail


@pytest.mark.parametrize("score", ["outputs.0.data.1", "proba.1"])
def test_a_batch_that_is_read_as_plain_json_earns_a_warning(score):
    def doubts(rows):
        return read([response("json", {"proba": ("FP32", rows)}, id="a")], fields={"score": score})[0].doubts

    assert not doubts([[0.3, 0.7]])
    assert "format: open_inference" in doubts([[0.3, 0.7], [0.9, 0.1]])[0]


def test_a_file_of_responses_is_read_as_a_topic_is(tmp_path):
    path = tmp_path / "responses.jsonl"
    lines = (
        json.loads(response(style, PROBA | {"label": ("BOOL", [1, 0])})) for style in ("json", "protojson")
    )
    path.write_text("\n".join(map(json.dumps, lines)))
    flags = "evaluate", path, "--task=binary", "--field"
    assert (
        "4 rows read: 0 rejected"
        in succeeds(*flags, "score=proba.1", "--set=predictions.format=open_inference").err
    )
    misspelt = "score=prob.1", "--set=predictions.format=open_inference"
    assert "no column 'prob.1'. Did you mean 'proba'" in refusal(*flags, *misspelt)
    path.write_text(json.dumps(json.loads(response("json", PROBA)) | {"label": 1}))
    assert "format: open_inference" in succeeds(*flags, "score=outputs.0.data.1").err


# Protobuf


def scored():
    made = message("shop.Scored")(
        id="a",
        score=0.7,
        country="FR",
        scores={"cat": 0.1},
        prices=[{"cents": 5}, {}],
        weight={},
        day={"year": 1},
    )
    made.ts.FromMilliseconds(1500)
    made.extra.update({"shop": "x"})
    return made


@pytest.mark.parametrize("way", ["prefix", "header", "descriptor", "bare"])
def test_protobuf_gives_plain_values_and_its_absent_zeros(way, server, descriptor):
    messages = [scored(), message("shop.Scored")(id="b", label=False)]
    serializer = ProtobufSerializer(
        type(messages[0]), server.client(), BY_TOPIC | (IN_HEADER if way == "header" else {})
    )
    records = [each.SerializeToString() if way == "bare" else record(serializer, each) for each in messages]
    own = {"descriptor": descriptor, "message": "Scored"} if way in ("descriptor", "bare") else {}
    found = decoded(records, "protobuf", None if own else server.url, **own)
    assert not found.broken
    for path, expected in {
        "score": [0.7, 0.0],
        "label": [None, False],
        "ts": ["1970-01-01T00:00:01.500Z", None],
        "country": ["FR", "UNKNOWN"],
        "scores.cat": [0.1, None],
        "prices.1.cents": [0, None],
        "weight": [0.0, None],
        "extra.shop": ["x", None],
    }.items():
        assert found.column(path).to_list() == expected


def test_a_frame_names_a_nested_message_and_a_false_label_counts(server):
    kind = message("shop.Scored.Outcome")
    value = record(ProtobufSerializer(kind, server.client(), BY_TOPIC), kind(id="a", ts=5))
    source = {"topic": "t", "format": "protobuf"}
    batch, _ = read([value], registry=server.url, predictions="other", labels=source)
    assert batch.labels["id", "ts", "label"].rows() == [("a", 5_000_000, False)]


def test_another_message_is_not_taken_for_zeros(descriptor):
    other = message("shop.Scored.Outcome")(id="a", label=True).SerializeToString()
    deep = b""
    for _ in range(60):
        deep = b"\x5a" + bytes([len(deep)]) + deep
    found = decoded(
        [other, b"\x3a\0" * 1_100_000, deep], "protobuf", descriptor=descriptor, message="shop.Scored"
    )
    assert found.broken == {
        0: "the record is no Scored: its score has another type",
        1: "the record has more than 2,000,000 values",
    }


def test_a_wrong_descriptor_is_named(descriptor, tmp_path):
    (tmp_path / "events.proto").write_text('syntax = "proto3";')
    for path, name, said in [
        (descriptor, "shop.Scorde", "Did you mean 'shop.Scored'"),
        (tmp_path / "events.proto", "Scored", "protoc --include_imports"),
        (tmp_path / "absent", "Scored", "No such file"),
    ]:
        with pytest.raises(InputError, match=said):
            decoded([], "protobuf", descriptor=path, message=name)


# Keys


def test_keys_of_every_kind(server):
    def key(serializer, value):
        raw, headers = serialized(serializer, value, part=MessageField.KEY)
        return Record(b"{}", raw, headers)

    client, schema = server.client(), json.dumps(record_schema(id="string"))
    wholes = [
        *(Record(b"{}", each) for each in (b"k1", b'"k1"', b'{"schema":{"type":"string"},"payload":"k1"}')),
        key(AvroSerializer(client, '"string"', conf=BY_TOPIC), "k1"),
        *(Record(b"{}", each.to_bytes(8, signed=True)) for each in (7, -7, 1_700_000_000_000, 2**62 + 1)),
        key(IntegerSerializer(), 7),
        *(Record(b"{}", each) for each in (b"12345678", b'{"id": 7}')),
    ]
    assert decoded(wholes, registry=server.url).column("$key").to_list() == [
        *["k1"] * 4,
        *(7, -7, 1_700_000_000_000, 2**62 + 1, 7),
        *("12345678", '{"id": 7}'),
    ]
    parts = [
        Record(b"{}", b'{"id": "k1"}'),
        key(AvroSerializer(client, schema, conf=BY_TOPIC), {"id": "k1"}),
        key(AvroSerializer(client, schema, conf=BY_TOPIC | IN_HEADER), {"id": "k1"}),
        key(ProtobufSerializer(message("shop.Key"), client, BY_TOPIC), message("shop.Key")(id="k1")),
        key(JSONSerializer('{"title": "Key"}', client, conf=BY_TOPIC), {"id": "k1"}),
    ]
    assert decoded(parts, registry=server.url).column("$key.id").to_list() == ["k1"] * 5
    assert decoded(parts[-1:]).column("$key.id").to_list() == ["k1"]
    assert decoded(wholes[3:4], registry=server.url, key_format="long").column("$key")[0] == 0x0104_6B31


# Connect


@pytest.mark.service
def test_connects_schema_gives_a_decimal_its_scale(kafka_programs):
    lines = [("true", "c", "a", 86_400_001, 0, amount) for amount in ("12.30", "-0.05")]
    found = decoded([Record(value, key) for key, value in wire.changes(lines)])
    for start in ("", "payload."):
        assert found.column(f"{start}after.amount").to_list() == [Decimal("12.3"), Decimal("-0.05")]
        assert found.column(f"{start}after.day").to_list() == ["1970-01-02"] * 2
        assert found.column(f"$key.{start}id").to_list() == ["a"] * 2


# Avro and the registry


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def test_a_topic_may_have_a_union_of_referenced_types(server):
    kinds = [
        record_schema("shop.Scored", id="string", score="float"),
        record_schema("shop.Told", label="int"),
    ]
    references = []
    for each in kinds:
        page = server.add({"schema": json.dumps(each)}, each["name"])
        references.append({"name": each["name"], "subject": each["name"], "version": page["version"]})
    encode = server.register([each["name"] for each in kinds], references=references)
    events = [{"id": "a", "score": 0.7}, {"label": 1}]
    assert decoded([encode(each, kinds) for each in events], "avro", server.url).documents == events


def test_a_faulty_logical_value_harms_only_a_model_that_reads_it(server):
    plain = {
        "id": "string",
        "score": "double",
        "until": "long",
        "user": "string",
        "amount": "bytes",
        "day": "int",
    }
    typed = {
        "until": logical("long", "timestamp-millis"),
        "user": logical("string", "uuid"),
        "amount": logical("bytes", "decimal", scale=2),
        "day": logical("int", "date"),
    }
    event = {"id": "a", "score": 0.5, "until": 2**63 - 1, "user": "", "amount": b"\4\xd2", "day": 2**31 - 1}
    records = [server.register(record_schema(**plain | typed))(event, record_schema(**plain))]
    batch, _ = read(records, {"format": "avro"}, server.url, fields={"weight": "amount"})
    assert batch.predictions["id", "weight"].rows() == [("a", 12.34)]
    batch, rows = read(records, {"format": "avro"}, server.url, fields={"ts": "until"})
    assert faults(batch, rows)[0][1] == "invalid_ts"
    assert "9223372036854775807, which is no timestamp-millis" in batch.rejected[0].detail


def test_uuids_and_local_times_are_read_as_in_json(server):
    id, fixed = "0A1B2C3D-0000-4000-8000-00000000ABCD", {"type": "fixed", "name": "Id", "size": 16}
    plain = record_schema(id=["string", fixed], ts="long", score="double")
    typed = record_schema(
        id=[logical("string", "uuid"), fixed | {"logicalType": "uuid"}],
        ts=logical("long", "local-timestamp-nanos"),
        score="double",
    )
    noon = int(datetime(2026, 1, 5, 12, tzinfo=UTC).timestamp())
    records = [
        server.register(typed)({"id": each, "ts": noon * 10**9, "score": 0}, plain)
        for each in (id, UUID(id).bytes)
    ]
    batch, _ = read(records, {"format": "avro"}, server.url, timezone="Europe/Berlin")
    assert batch.predictions["id", "ts"].rows() == [
        (each, (noon - 3600) * 10**6) for each in (id, id.lower())
    ]


def test_a_schema_that_was_lacking_is_asked_for_again(server):
    registry = Registry(server.url)
    assert registry.schemas("t-value", [1, UUID(int=1)]) == {}
    server.register("long")
    assert list(registry.schemas("t-value", [1, UUID(int=1)])) == [1, UUID(int=1)]


def test_a_number_is_looked_up_in_the_context_of_its_topic(server):
    value = server.register(record_schema(other="long"))({"other": 7})
    server.pages["/schemas/ids/1", "t-value"] = {"schema": json.dumps(record_schema(id="long"))}
    assert decoded([value], "avro", server.url).documents == [{"id": 7}]
    assert decoded([Record(value, topic="u")], "avro", server.url).documents == [{"other": 7}]


def test_a_flood_of_unknown_schemas_is_worked_off_in_turns(server, monkeypatch):
    monkeypatch.setattr("monitor.sources.decoders.registry.time.monotonic", lambda: server.requests)
    registry, ids = Registry(server.url, patience=5), [*range(10, 16), 1]
    server.register("long")
    for _ in range(2):
        with pytest.raises(Unavailable, match="is still being asked"):
            registry.schemas("t-value", ids)
    assert list(registry.schemas("t-value", ids)) == [1]


def test_a_private_authority_is_trusted_where_python_is_strict(program, tmp_path, monkeypatch):
    """As most are made, it has no key usage, which Python 3.13 asks for."""
    request = (
        f"{program('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    )
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=registry -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(f"{request} {options}".split(), cwd=tmp_path, check=True, capture_output=True)

    def strict(usual=ssl.create_default_context, **options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    monkeypatch.setattr(ssl, "_create_default_https_context", strict)
    with SchemaRegistry(tmp_path / "own.pem", tmp_path / "own.key") as server:
        server.register("long")
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            Registry(server.url).schemas("t-value", [1])
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert list(Registry(server.url).schemas("t-value", [1])) == [1]


# Damage


def damaged(raw, chance):
    at = chance.randrange(len(raw))
    alphabet = chance.choice([range(256), range(16), b'{}[]",:-1e9 ', raw])
    return raw[:at] + bytes(chance.choices(alphabet, k=chance.randrange(6))) + raw[at + chance.randrange(4) :]


def mutated(value, chance):
    """Sound JSON with something else in one place."""
    if isinstance(value, dict | list) and value and chance.random() < 0.85:
        at = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[at] = mutated(value[at], chance)
        return value
    return chance.choice(
        [None, True, -1, 10**400, 1e308, np.nan, "", "AQ==", "[", [], [[]], [1, [2]], {}, {"a": 1}]
    )


CHANGE = {
    "schema": {
        "type": "struct",
        "fields": [
            {"field": "id", "name": "connect.Date"},
            {"field": "p", "items": {"name": "connect.Decimal", "parameters": {"scale": "1"}}},
            {"field": "model_version", "name": "data.VariableScaleDecimal"},
        ],
    },
    "payload": {"id": 1, "p": ["Bw==", "AQ=="], "model_version": {"scale": 0, "value": "Aw=="}},
}


@pytest.mark.parametrize("kind", [*STYLES, "registry", "descriptor", "connect", "text"])
def test_damage_only_ever_rejects_its_own_record(kind, server, descriptor):
    source, fields = INFERENCE, FIELDS
    if kind in STYLES:
        good = response(kind, PROBA | {"country": ("BYTES", ["DE", "FR"])}, id="a", model_version="3")
    elif kind in ("connect", "text"):
        inner = {"id": "a", "r": json.dumps({"p": [0.7, 0.1]})}
        good, each = (
            json.dumps(CHANGE if kind == "connect" else inner).encode(),
            "p" if kind == "connect" else "r.p",
        )
        source, fields = {"each": each}, FIELDS | {"score": each}
    else:
        good = record(ProtobufSerializer(message("shop.Scored"), server.client(), BY_TOPIC), scored()).value
        source = {"format": "protobuf", "each": "prices"}
        source |= {"descriptor": descriptor, "message": "Scored"} if kind == "descriptor" else {}
        fields = FIELDS | {"score": "score", "weight": "weight"}
    chance, records = random.Random(0), []
    for _ in range(400):
        is_json = good.startswith(b"{") and chance.random() < 0.6
        bad = json.dumps(mutated(json.loads(good), chance)).encode() if is_json else damaged(good, chance)
        records += [Record(good, b"k"), Record(bad, damaged(b'{"id": "k"}', chance))]
    settings = {"fields": fields | {"user": "$key.id"}, "segments": ["country"], "features": ["extra"]}
    batch, rows = read(records, source, server.url, **settings)
    [alone, _] = read(records[:1], source, server.url, **settings)
    assert len(batch.rejected) > 50
    assert all(excerpt(rows, each.row).encode() and rows.place(each.row) for each in batch.rejected)
    untouched = batch.predictions.filter(rows.owners[batch.predictions["row"].to_numpy()] % 2 == 0)
    assert untouched.drop("row").rows() == alone.predictions.drop("row").rows() * 400
    assert len(alone.predictions) == 2
