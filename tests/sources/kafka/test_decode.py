import json
import random

import pytest

from monitor.config import model_config
from monitor.sources.events import read_events
from monitor.sources.kafka.client import Unavailable
from monitor.sources.records import excerpt
from tests.services.brokers import PASSWORD
from tests.services.registry import record_schema
from tests.sources.wire import Record
from tests.sources.wire import decoded as decode


def avro(server, *values, url=None):
    return decode([Record(value) for value in values], "avro", url or server.url)


def test_the_envelope_gives_key_timestamp_and_headers():
    records = decode(
        [
            Record(b"{}", b"k", [("model", b"old"), ("model", b"v2")], 1_700_000_000_000, offset=41),
            Record(b"{}"),
        ]
    )
    assert records.column("$key").to_list() == ["k", None]
    assert records.column("$timestamp").to_list() == [1_700_000_000_000, None]
    assert records.column("$header.model").to_list() == ["v2", None]
    assert records.place(0) == "topic t, partition 0, offset 41"


def test_json_from_a_registrys_serializer_is_read():
    assert decode([Record(b'\0\0\0\0\7{"id": 1}')]).documents == [{"id": 1}]


def test_each_record_is_read_with_its_own_schema_which_is_fetched_once(server):
    old = server.register(record_schema(id="long"))
    new = server.register(record_schema(id="string", score=["null", "double"]))
    records = avro(server, old({"id": 1}), new({"id": "a", "score": 0.5}), old({"id": 2}))
    assert records.documents == [{"id": 1}, {"id": "a", "score": 0.5}, {"id": 2}]
    assert server.requests == 2


def test_a_schema_may_refer_to_another_subject(server):
    inner = record_schema("Output", score="double")
    server.pages["/subjects/out/put/versions/3"] = {"schema": json.dumps(inner)}
    references = [{"name": "Output", "subject": "out/put", "version": 3}]
    encode = server.register(record_schema(output="Output"), references=references)
    value = encode({"output": {"score": 0.25}}, record_schema(output=inner))
    assert avro(server, value).column("output.score").to_list() == [0.25]


def test_keys_may_be_avro_or_plain(server):
    key, value = server.register("string"), server.register(record_schema(id="long"))({"id": 1})
    records = decode([Record(value, key("a")), Record(value, b"b"), Record(value)], "avro", server.url)
    assert records.column("$key").to_list() == ["a", "b", None]


def test_bad_records_harm_no_other(server):
    event = server.register(record_schema(id="string"))
    good = event({"id": "abc"})
    bad = {
        b'{"id": 1}': "does not start with a zero byte",
        good[:-1]: "does not fit schema 1",
        good + b"x": "is longer than schema 1 allows",
        b"\0\0\0\0\x63": "schema 99 is not in the registry",
        server.register("syntax", schemaType="PROTOBUF")(
            b""
        ): "is PROTOBUF, not avro. Set `format: protobuf`",
        server.register("long")(7): "is a single value",
        server.register({"type": "nonsense"})(b""): "cannot be used",
    }
    records = avro(server, good, *bad, good)
    assert records.documents == [{"id": "abc"}, *[{}] * len(bad), {"id": "abc"}]
    for row, why in enumerate(bad.values(), 1):
        assert why in records.broken[row]


def test_endless_nesting_and_endless_arrays_are_refused(server):
    chain = server.register(record_schema("Link", next=["null", "Link"]))
    nulls = server.register(record_schema(many={"type": "array", "items": record_schema("Void", no="null")}))
    huge = b"\xfe" + b"\xff" * 7 + b"\x7f"
    records = avro(server, chain({"next": {"next": None}}), chain(b"\2" * 10**6 + b"\0"), nulls(huge))
    assert records.documents == [{"next": {"next": None}}, {}, {}]
    assert records.broken.keys() == {1, 2}


@pytest.mark.parametrize("more", [{}, {"next": ["null", "Event"]}])
def test_a_32_bit_float_is_the_decimal_that_was_written(server, more):
    scores = {"type": "map", "values": {"type": "array", "items": {"type": "float"}}}
    encode = server.register(record_schema("Event", p="float", q=["null", "float"], scores=scores, **more))
    event = {"p": 0.7, "q": 0.1, "scores": {"a": [0.9]}, **dict.fromkeys(more)}
    assert avro(server, encode(event)).documents == [event]


@pytest.mark.parametrize("default", [0, 0.5, "NaN"])
def test_a_float_may_have_any_valid_default(server, default):
    fields = [{"name": "p", "type": "float", "default": default}]
    encode = server.register({"type": "record", "name": "Event", "fields": fields})
    assert avro(server, encode({"p": 0.7})).documents == [{"p": 0.7}]


def test_avro_has_limits_on_nesting_and_size(server):
    chain = server.register(record_schema("Link", next=["null", "Link"]))
    large = server.register(record_schema(id="bytes"))({"id": bytes(2**24)})
    records = avro(server, chain(b"\2" * 99 + b"\0"), chain(b"\2" * 100 + b"\0"), large)
    assert records.broken == {
        1: "the record is nested more than 100 levels deep",
        2: "the record is larger than 16 MiB",
    }


def test_random_damage_is_only_ever_a_broken_record(server):
    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    scores = {"type": "map", "values": {"type": "array", "items": "double"}}
    encode = server.register(record_schema(id=["null", "string"], ts=stamp, scores=scores))
    good, chance, values = encode({"id": "é", "ts": 1, "scores": {"a": [0.5]}}), random.Random(0), []
    for _ in range(3000):
        at = chance.randrange(5, len(good))
        values.append(good[:at] + chance.randbytes(chance.randrange(10)) + good[at + chance.randrange(3) :])
    records = avro(server, *values)
    assert 0 < len(records.broken) < 3000
    assert all(bool(document) != (row in records.broken) for row, document in enumerate(records.documents))


@pytest.mark.parametrize("format_", ["json", "avro"])
def test_random_bytes_in_any_part_of_a_record_harm_no_other(server, format_):
    fields = {"id": "$key", "version": "$header.model", "score": "out.p", "ts": "at"}
    settings = {"task": "binary", "predictions": "t", "label_wait": "1h", "segments": ["extra"]}
    config = model_config(settings | {"fields": fields})
    extras = [
        "null",
        "bytes",
        {"type": "string", "logicalType": "uuid"},
        {"type": "int", "logicalType": "date"},
        {"type": "long", "logicalType": "time-micros"},
        {"type": "fixed", "name": "Money", "size": 4, "logicalType": "decimal", "precision": 8, "scale": 2},
        {"type": "array", "items": "float"},
    ]
    stamp = {"type": "long", "logicalType": "timestamp-micros"}
    avro_schema = record_schema(extra=extras, at=stamp, out=record_schema("Out", p=["double", "boolean"]))
    encode = server.register(avro_schema) if format_ == "avro" else lambda event: json.dumps(event).encode()
    event = {"extra": None, "at": 1_700_000_000_000_000, "out": {"p": 0.25}}
    good, chance = Record(encode(event), b"key", [("model", b"v1")]), random.Random(0)

    def damaged(part, start=0):
        at = chance.randrange(start, len(part))
        noise = bytes(chance.randrange(chance.choice([14, 256])) for _ in range(chance.randrange(6)))
        return part[:at] + noise + part[at + chance.randrange(3) :]

    records = []
    for _ in range(1500):
        records += [
            good,
            good._replace(value=damaged(good.value, 5 if format_ == "avro" else 0)),
            good._replace(key=damaged(good.key), headers=[("model", chance.choice([None, damaged(b"v1")]))]),
        ]
    decoded = decode(records, format_, server.url if format_ == "avro" else None)
    batch = read_events(decoded, config, config.roles("t"))
    assert len(batch.rejected) > 500
    assert all(excerpt(decoded, each.row).encode() for each in batch.rejected)
    assert sorted([*batch.predictions["row"], *(each.row for each in batch.rejected)]) == list(range(4500))
    untouched = batch.predictions.filter(batch.predictions["row"] % 3 == 0)
    assert untouched["id", "ts", "score"].rows() == [("key", event["at"], 0.25)] * 1500


@pytest.mark.parametrize("fault", ["away", "wrong password", "wrong path"])
def test_a_registry_that_cannot_answer_is_waited_for(server, fault):
    value = server.register(record_schema(id="long"))({"id": 1})
    server.away = fault == "away"
    url = {"wrong password": server.url.replace("@", "x@"), "wrong path": server.url + "/api"}.get(fault)
    with pytest.raises(Unavailable, match=r"the schema registry at http://127\.0\.0\.1") as failure:
        avro(server, value, url=url)
    assert PASSWORD not in str(failure.value)
