"""The recipes of docs/sources.md and each format, on Apache Kafka, against the same events in plain JSON."""

import json
import random
import re
from base64 import b64encode
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

import pytest
import yaml
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField

from monitor.model.checkpoint import Consumed
from tests.commands.cli import succeeds
from tests.daemon.scenes import START, assert_as_replayed, model
from tests.services import PATIENCE
from tests.services.registry import SchemaRegistry, record_schema
from tests.sources import wire
from tests.sources.wire import BY_TOPIC, STYLES, message, response, serialized

PAGE = (Path(__file__).parents[2] / "docs" / "sources.md").read_text(encoding="utf-8")
RECIPES = {
    name.lower(): yaml.safe_load(text)
    for name, text in re.findall(r"^### (\w+).*?```yaml\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL)
}
AVRO = json.dumps(record_schema(id="string", ts="double", score="float"))


def requests(count):
    """Each is a list of rows. Some scores are 0, and half the labels."""
    chance = random.Random(0)

    def row(number, place):
        ts, score = START + 60 * number, max(0.0, round(chance.uniform(-0.05, 1), 3))
        own = {"request_id": f"r{number}", "row": place, "id": f"r{number}-{place}", "ts": ts, "score": score}
        return own | {"label": int(chance.random() < score), "label_ts": ts + chance.randrange(3000)}

    return [[row(number, place) for place in range(chance.randint(1, 6))] for number in range(count)]


def written(batches, client, plain):
    """Each record as its topic and what else a producer takes."""
    rows = [row for batch in batches for row in batch]
    for number, batch in enumerate(batches):
        id, ts, scores = batch[0]["request_id"], batch[0]["ts"], [each["score"] for each in batch]
        iso, pairs = datetime.fromtimestamp(ts, UTC).isoformat(), [[1 - each, each] for each in scores]
        for kind, body in (("request", {"instances": pairs}), ("response", {"predictions": pairs})):
            headers = {"ce_id": id, "ce_time": iso, "ce_type": f"org.kubeflow.serving.inference.{kind}"}
            yield "inference-log", {"value": json.dumps(body), "headers": headers}
        value = response(STYLES[number % len(STYLES)], {"predict_proba": ("FP32", pairs)}, model_version="1")
        envelope = {"headers": {"x-request-id": id}, "timestamp": ts * 1000}
        yield "seldon.default.model.fraud.outputs", {"value": value, **envelope}
        lines = "".join(f"{each}\n" for each in scores)
        output = {"data": b64encode(lines.encode()).decode() if number % 2 else lines}
        captured = {
            "captureData": {"endpointOutput": output},
            "eventMetadata": {"inferenceId": id, "inferenceTime": iso},
        }
        yield "capture", {"value": json.dumps(captured)}
        request = json.dumps({"dataframe_records": [{"id": each["id"], "country": "DE"} for each in batch]})
        for status, body in ((500, {"error": "busy"}), (200, {"predictions": scores})):
            logged = {
                "request_time": iso,
                "status_code": status,
                "request": request,
                "response": json.dumps(body),
            }
            yield "payload", {"value": json.dumps(logged)}

    scored, outcome = message("shop.Scored"), message("shop.Scored.Outcome")
    of_scored, of_outcome = (ProtobufSerializer(each, client, BY_TOPIC) for each in (scored, outcome))
    by_header = AvroSerializer(
        client, AVRO, conf=BY_TOPIC | {"schema.id.serializer": header_schema_id_serializer}
    )
    of_json = JSONSerializer('{"title": "Outcome"}', client, conf=BY_TOPIC)
    of_key = AvroSerializer(client, json.dumps(record_schema("Key", id="string")), conf=BY_TOPIC)
    for row in rows:
        prediction = {name: row[name] for name in ("id", "ts", "score")}
        label = {"id": row["id"], "ts": row["label_ts"], "label": bool(row["label"])}
        plain["predictions"].append(prediction), plain["labels"].append(label)
        yield "scores", {"value": json.dumps(prediction)}
        yield "outcomes", {"value": json.dumps(label | {name: row[name] for name in ("request_id", "row")})}
        made = scored(**prediction | {"ts": {"seconds": row["ts"]}})
        yield "proto-scores", {"value": serialized(of_scored, made, "proto-scores")[0]}
        yield "proto-labels", {"value": serialized(of_outcome, outcome(**label), "proto-labels")[0]}
        yield "bare-scores", {"value": made.SerializeToString()}
        yield (
            "avro-scores",
            dict(zip(("value", "headers"), serialized(by_header, prediction, "avro-scores"), strict=True)),
        )
        key, _ = serialized(of_key, {"id": label["id"]}, "keyed-labels", MessageField.KEY)
        yield (
            "keyed-labels",
            {"key": key, "value": serialized(of_json, label | {"id": None}, "keyed-labels")[0]},
        )

    lines = [
        (str(at % 2 == 0).lower(), op, row["id"], row["label_ts"] * 1000, row["label"], "1.50")
        for at, row in enumerate(rows)
        for op in ("cd" if at % 5 == 0 else "c")
    ]
    for (_, op, *_), (key, value) in zip(lines, wire.changes(lines), strict=True):
        for each in (value, None) if op == "d" else (value,):
            yield "shop.public.outcomes", {"key": key, "value": each}


def produce(broker, records):
    producer = broker.producer()
    for topic, record in records:
        producer.produce(topic, **record)
    assert producer.flush(PATIENCE) == 0


def test_every_recipe_and_format_gives_the_bits_of_plain_json_through_kills(kafka, daemon, tmp_path):
    (tmp_path / "events.desc").write_bytes(wire.descriptor())
    bare = {"format": "protobuf", "descriptor": str(tmp_path / "events.desc"), "message": "shop.Scored"}
    usual = {"task": "binary", "label_wait": "2h", "labels": "outcomes"}
    models = RECIPES | {
        "plain": usual | {"predictions": "scores"},
        "protobuf": usual
        | {
            role: {"topic": f"proto-{topic}", "format": "protobuf"}
            for role, topic in (("predictions", "scores"), ("labels", "labels"))
        },
        "descriptor": usual | {"predictions": {"topic": "bare-scores", **bare}},
        "avro": usual
        | {
            "predictions": {"topic": "avro-scores", "format": "avro"},
            "labels": "keyed-labels",
            "fields": {"label_id": "$key.id"},
        },
    }
    assert len(RECIPES) == 5
    plain, topics = {"predictions": [], "labels": []}, defaultdict(list)
    with SchemaRegistry() as registry:
        for topic, record in written(requests(120), registry.client(), plain):
            topics[topic].append((topic, record))
        for topic in topics:
            kafka.topic(name=topic, retention_ms=-1)
        monitor = daemon(
            kafka, {name: each | {"grace": "1d"} for name, each in models.items()}, clock="events"
        )
        monitor.config["kafka"]["schema_registry"] = registry.url
        for part in range(3):
            before = monitor.gauge("monitor_events_total") or 0
            produce(
                kafka,
                [
                    each
                    for own in topics.values()
                    for each in own[len(own) * part // 3 : len(own) * (part + 1) // 3]
                ],
            )
            if part:
                monitor.kill()
            monitor.start().wait_until(
                lambda before=before: (monitor.gauge("monitor_events_total") or 0) > before
            )
        count, newest = len(plain["labels"]), max(each["ts"] for each in plain["labels"])
        monitor.wait_until(
            lambda: monitor.gauge("monitor_events_total", outcome="used") == 2 * count * len(models)
        )
        monitor.wait_until(
            lambda: all(
                monitor.gauge("monitor_clock_timestamp_seconds", model=each) > newest for each in models
            )
        )
        readings = monitor.ready().readings()
        assert "error" not in succeeds("validate", "--config", monitor.config_file).out
    assert_as_replayed(readings, monitor.config_file, plain["predictions"], plain["labels"], "plain")
    whole = {
        name: [row | {"model": None} for row in readings if (row["model"], row["dimension"]) == (name, "all")]
        for name in models
    }
    assert [name for name in models if whole[name] != whole["plain"]] == []
    assert monitor.gauge("monitor_events_total", outcome="tombstone") == 2 * len(range(0, count, 5))
    assert monitor.gauge("monitor_events_total") == 2 * count * len(models) + 2 * len(range(0, count, 5))


@pytest.mark.slow
def test_a_file_of_batches_is_sent_whole_and_a_misread_one_earns_a_warning(embedded, bench, tmp_path):
    batches, topic = requests(40), embedded.topic()
    rows = [row for batch in batches for row in batch]
    tensors = [
        {"id": ("BYTES", [each["id"] for each in batch]), "p": ("FP32", [each["score"] for each in batch])}
        for batch in batches
    ]
    files = {
        "predictions": [
            response("json", own, ts=batch[0]["ts"]) for own, batch in zip(tensors, batches, strict=True)
        ],
        "labels": [
            json.dumps({"id": row["id"], "ts": row["label_ts"], "label": row["label"]}).encode()
            for row in rows
        ],
    }
    for name, lines in files.items():
        (tmp_path / f"{name}.jsonl").write_bytes(b"\n".join(lines))
    source = {"topic": topic, "format": "open_inference"}
    daemon = bench(embedded, model(embedded, predictions=source, fields={"score": "p"}, segments=[]))
    misread = {"predictions": topic, "fields": {"id": "outputs.0.data.0", "score": "outputs.1.data.0"}}
    daemon.config["models"]["misread"] = daemon.config["models"]["m"] | misread
    paths = [tmp_path / f"{name}.jsonl" for name in files]
    succeeds("send", *paths, "--config", daemon.start().config_file, "--model", "m")
    daemon.catch_up()
    assert daemon.report().outcomes["used"] == 2 * len(rows)
    assert (
        sum(
            mark.offset for (own, _), mark in daemon.worker.runners[0].bookmarks.marks.items() if own == topic
        )
        == 40
    )
    daemon.assert_as_replayed(
        [{name: row[name] for name in ("id", "ts")} | {"p": row["score"]} for row in rows],
        list(map(json.loads, files["labels"])),
    )
    warned = {
        name: any(
            "open_inference" in each for each in daemon.start().catch_up().report(name).snapshot.warnings
        )
        for name in ("m", "misread")
    }
    assert warned == {"m": False, "misread": True}


@pytest.mark.parametrize("state", ["folder", pytest.param("postgres", marks=pytest.mark.service)])
def test_events_that_the_first_release_holds_still_join(state, request, bench, monkeypatch):
    broker = request.getfixturevalue("embedded" if state == "folder" else "kafka")
    settings = {} if state == "folder" else {"state": request.getfixturevalue("postgres").database()}
    topics, user = [broker.topic(), broker.topic()], "0A1B2C3D-0000-4000-8000-00000000ABCD"
    keys = [b'"k1"', b'{"schema":{"type":"int64","optional":false},"payload":2}', b"k3"]
    with SchemaRegistry() as registry:
        uuid = {"type": "string", "logicalType": "uuid"}
        encode = registry.register(record_schema(user="string", ts="long", score="double"))
        told = registry.register(record_schema(user=uuid, ts="long", label="int"))
        sources = {
            role: {"topic": topic, "format": "avro"}
            for role, topic in zip(("predictions", "labels"), topics, strict=True)
        }
        own = model(broker, **sources, fields={"id": ["$key", "user"]}, segments=[])
        daemon = bench(broker, own, {"schema_registry": registry.url}, **settings)
        with monkeypatch.context() as release:  # its state: the ids as it spelt them, and no word of that
            stored = Consumed.stored
            release.setattr(
                Consumed,
                "stored",
                lambda self: {
                    name: each for name, each in stored(self).items() if name != "former_ids_until"
                },
            )
            value = encode({"user": str(UUID(user)), "ts": START, "score": 0.9})
            produce(broker, [(topics[0], {"key": json.dumps(key.decode()), "value": value}) for key in keys])
            daemon.start().catch_up()
        for key in keys:  # each after a restart
            value = told(
                {"user": user, "ts": START + 60, "label": 1},
                record_schema(user="string", ts="long", label="int"),
            )
            produce(broker, [(topics[1], {"key": key, "value": value})])
            daemon.start().catch_up()
    [labelled] = daemon.readings(view="recent", dimension="all", metric="labelled")
    assert labelled["value"] == 3
