"""What model servers and databases write, as `init` meets it."""

import json
import random
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from monitor.config import load_config
from tests.commands.cli import refusal, succeeds
from tests.services.registry import SchemaRegistry, record_schema
from tests.sources import wire
from tests.sources.wire import Record

START = 1_770_000_000
slow = pytest.mark.slow


class Row(NamedTuple):
    request: str
    place: int
    id: str
    ts: int
    score: float
    label: int
    country: str


def _batches(sizes):
    rng, made = random.Random(0), []
    for number in range(60):
        labels = [int(rng.random() < 0.4) for _ in range(rng.choice(sizes))]
        made.append(
            [
                Row(
                    f"r{number}",
                    place,
                    f"t{number}-{place}",
                    START + 60 * number,
                    round(0.05 + 0.6 * rng.random() + 0.3 * label, 2),
                    label,
                    rng.choice(["DE", "FR"]),
                )
                for place, label in enumerate(labels)
            ]
        )
    return made


BATCHES = _batches([1, 2, 3, 5])
ROWS = [row for batch in BATCHES for row in batch]
FLAT = [{"id": row.id, "ts": row.ts, "score": row.score} for row in ROWS]
BY_ID = [{"id": row.id, "ts": row.ts + 600, "label": row.label} for row in ROWS]


def by_place(batches=BATCHES, first=0):
    return [
        {"request_id": row.request, "row": row.place + first, "ts": row.ts + 600, "label": row.label}
        for batch in batches
        for row in batch
    ]


def each(make, batches=BATCHES):
    return [{"id": batch[0].request, "ts": batch[0].ts, **make(batch)} for batch in batches]


def scores(batch):
    return [row.score for row in batch]


def pairs(batch):
    return [[round(1 - row.score, 2), row.score] for row in batch]


def lines(rows):
    return "\n".join(",".join(map(str, row)) for row in rows)


def encoded(text):
    return b64encode(text.encode()).decode()


def iso(ts):
    return datetime.fromtimestamp(ts, UTC).isoformat()


def response(style, batch, ids=False, **fields):
    tensors = {"proba": ("FP32", pairs(batch))} | (
        {"txn": ("BYTES", [row.id for row in batch])} if ids else {}
    )
    return wire.response(style, tensors, id=batch[0].request, **fields)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(*sides):
    for number, records in enumerate(sides):
        Path(f"{number}.jsonl").write_text("\n".join(map(json.dumps, records)))
    return [f"{number}.jsonl" for number in range(len(sides))]


def topics(broker, *sides, **kafka):
    names, producer = [broker.topic() for _ in sides], broker.producer()
    for name, records in zip(names, sides, strict=True):
        for record in map(wire.as_record, records):
            stamp = {"timestamp": record.timestamp} if record.timestamp > 0 else {}
            producer.produce(name, record.value, record.key, headers=list(record.headers), **stamp)
    assert producer.flush(30) == 0
    Path("kafka.yaml").write_text(json.dumps({"kafka": broker.settings | kafka})[1:-1])
    return [*names, "--kafka", "kafka.yaml"]


def judged(sources, *flags, rows=ROWS, config="monitor.yaml"):
    """The model that `init` writes, which must count every row and rank them as scikit-learn does."""
    assert " 0 rejected" in succeeds("init", *sources, *flags, "-o", config).err
    command = ["replay"] if "--kafka" in sources else ["evaluate", *sources]
    succeeds(*command, "--config", config, "-o", "out.jsonl")
    readings = pl.read_ndjson("out.jsonl", infer_schema_length=None).filter(dimension="all")
    most = dict(readings.group_by("metric").agg(pl.max("value")).rows())
    assert most["predictions"] == most["labelled"] == len(rows), Path(config).read_text()
    expected = roc_auc_score([row.label for row in rows], [row.score for row in rows])
    assert (readings.filter(metric="roc_auc")["value"] - expected).abs().min() < 1e-9
    return load_config(config).models["model"]


def captured(write):
    return [
        {
            "captureData": {
                "endpointInput": {"data": write(lines([row.place + 0.5, row.ts % 7] for row in batch))},
                "endpointOutput": {"mode": "OUTPUT", "data": write(lines([row.score] for row in batch))},
            },
            "eventMetadata": {"inferenceId": batch[0].request, "inferenceTime": iso(batch[0].ts)},
        }
        for batch in BATCHES
    ]


def records(batch):
    return [{"id": row.id, "score": row.score, "country": row.country} for row in batch]


SHAPES = {
    "scores": (each(lambda batch: {"predictions": scores(batch)}), by_place()),
    "pairs": (each(lambda batch: {"predictions": pairs(batch)}), by_place()),
    "lists of one": (each(lambda batch: {"predictions": [[row.score] for row in batch]}), by_place()),
    "records": (each(lambda batch: {"predictions": records(batch)}), BY_ID),
    "parallel": (each(lambda batch: {"ids": [row.id for row in batch], "scores": scores(batch)}), BY_ID),
    "labels as records": (FLAT, [{"outcomes": BY_ID[at : at + 7]} for at in range(0, len(ROWS), 7)]),
    "parallel labels": (
        FLAT,
        each(lambda batch: {"ids": [row.id for row in batch], "labels": [row.label for row in batch]}),
    ),
    "both": (
        each(lambda batch: {"scores": scores(batch)}),
        each(lambda batch: {"labels": [row.label for row in batch]}),
    ),
    "one file": (each(lambda batch: {"scores": scores(batch), "labels": [row.label for row in batch]}),),
    "labels among them": (each(lambda batch: {"predictions": scores(batch)}) + by_place(),),
    "lines": (captured(str), by_place()),
    "base64": (captured(encoded), by_place()),
    "lines of pairs": (each(lambda batch: {"output": lines(pairs(batch))}), by_place()),
    "json in base64": (
        each(lambda batch: {"body": encoded(json.dumps({"predictions": scores(batch)}))}),
        by_place(),
    ),
    "tensors": (each(lambda batch: json.loads(response("json", batch))), by_place()),
    "an id tensor": (each(lambda batch: json.loads(response("protojson", batch, ids=True))), BY_ID),
    "cloud events": (
        each(lambda batch: {"type": "inference.request", "data": {"instances": pairs(batch)}})
        + each(lambda batch: {"type": "inference.response", "data": {"predictions": pairs(batch)}}),
        by_place(),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_row_of_a_batch_counts(shape):
    judged(files(*SHAPES[shape]))


@pytest.mark.parametrize("size", [1, 2])
def test_batches_of_one_size_are_told_by_the_labels_place(size):
    batches = _batches([size])
    made = each(lambda batch: {"predictions": scores(batch)}, batches)
    model = judged(files(made, by_place(batches)), rows=[row for batch in batches for row in batch])
    assert model.fields["id"] == ["id", "$index"]


def test_batches_of_one_need_no_place():
    batches = _batches([1])
    made = each(lambda batch: json.loads(response("json", batch)), batches)
    labels = each(lambda batch: {"label": batch[0].label}, batches)
    judged(files(made, labels), rows=[row for [row] in batches])


def test_an_inference_table_has_its_ids_and_segments_in_the_request():
    rows = [
        {
            "request_time": iso(batch[0].ts),
            "status_code": status,
            "request": json.dumps(
                {"dataframe_records": [{"id": row.id, "country": row.country} for row in batch]}
            ),
            "response": json.dumps({"predictions": scores(batch)} if status == 200 else {"error": "busy"}),
        }
        for batch in BATCHES
        for status in (503, 200)
    ]
    pl.DataFrame(rows).write_parquet("table.parquet")
    model = judged(["table.parquet", *files(BY_ID)])
    assert "request.dataframe_records.country" in model.dimensions


def test_a_table_of_tensors():
    made = each(lambda batch: json.loads(response("json", batch, model_version=str(batch[0].ts % 120))))
    pl.DataFrame(made).write_parquet("table.parquet")
    model = judged(["table.parquet", *files(by_place())])
    assert (model.fields["score"], model.fields["version"]) == ("proba.1", "model_version")


@pytest.mark.parametrize(
    ("labels", "said"),
    [(each(lambda batch: {"label": batch[0].label}), "one of its rows"), (by_place(first=1), "from 1")],
)
def test_labels_that_name_no_row_are_refused(labels, said):
    assert said in refusal("init", *files(SHAPES["scores"][0], labels))


@pytest.mark.parametrize(
    ("shape", "id", "label_id"),
    [("scores", ["id", "$index"], ["request_id", "row"]), ("records", "predictions.id", "id")],
)
def test_samples_with_no_id_in_common_join_by_names(shape, id, label_id):
    made, labels = SHAPES[shape]
    said = succeeds("init", *files(made[:30], labels[-60:])).err
    model = load_config("monitor.yaml").models["model"]
    assert (model.fields["id"], model.fields["label_id"]) == (id, label_id)
    assert "fields.id" in said.partition("Marked CHECK")[2]


def test_a_where_on_the_labels_keeps_the_predictions_beside_them():
    made = [{"id": row.id, "ts": row.ts, "risk": row.score, "kind": "made"} for row in ROWS]
    judged(files(made + [label | {"kind": "known"} for label in BY_ID]), "--set", "labels.where.kind=known")


def test_one_place_of_a_list_is_in_doubt():
    batches = _batches([2])
    made = each(lambda batch: {"scores": scores(batch)}, batches)
    labels = each(lambda batch: {"label": batch[0].label}, batches)
    assert "predictions.each=scores" in succeeds("init", *files(made, labels)).out


def test_a_ranking_whose_clicks_have_a_position_is_no_batch():
    made = each(lambda batch: {"recommended": [row.id for row in batch]})
    clicks = each(lambda batch: {"position": batch[-1].place, "clicked": batch[-1].id})
    succeeds("init", *files(made, clicks))
    model = load_config("monitor.yaml").models["model"]
    assert (model.task.name, model.predictions[0].each) == ("ranking", ())


def test_flags_settle_the_source_and_may_name_any_path():
    made = each(lambda batch: {"env": "live", "body": json.dumps({"out": pairs(batch)})})
    made += each(lambda batch: {"env": "test", "body": json.dumps({"out": pairs(batch)[::-1]})})
    labels = [{"of": json.dumps([*label.values()])} for label in by_place()]
    flags = ["--set", "predictions.each=body.out", "--set", "predictions.where.env=live"]
    flags += ["--field", "id=[id, $index]", "--field", "score=body.out.1", "--field", "label=of.3"]
    judged(files(made, labels), *flags, "--field", "label_id=[of.0, of.1]", "--field", "label_ts=of.2")


def changes(wrapped):
    def change(row, op, before, after):
        source = {"ts_ms": (row.ts + 600 + (op == "u")) * 1000, "table": "outcomes", "snapshot": op == "c"}
        event = {"before": before, "after": after, "source": source, "op": op, "ts_ms": START * 1000}
        return {"schema": {"type": "struct", "fields": []}, "payload": event} if wrapped else event

    for row in ROWS:
        first, last = ({"id": row.id, "fraud": bool(label)} for label in (0, row.label))
        yield row, change(row, "c", None, first)
        yield row, change(row, "u", first, last)
        yield row, change(row, "d", last, None)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_change_stream_in_a_file(wrapped):
    model = judged(files(FLAT, [event for _, event in changes(wrapped)]))
    assert model.fields["label"].endswith("after.fraud")


@pytest.mark.parametrize("wrapped", [pytest.param(False, marks=slow), True])
def test_a_change_stream(embedded, wrapped):
    events = [
        Record(value, json.dumps({"id": row.id}).encode())
        for row, event in changes(wrapped)
        for value in (json.dumps(event).encode(), None)
    ]
    model = judged(topics(embedded, FLAT, events))
    assert (model.fields["label"], model.fields["label_ts"]) == ("after.fraud", "source.ts_ms")


def test_requests_and_responses_with_their_ids_in_headers(embedded):
    made = [
        Record(
            json.dumps({name: pairs(batch)}).encode(),
            headers={
                "ce_id": batch[0].request,
                "ce_type": f"inference.{kind}",
                "ce_time": iso(batch[0].ts),
            }.items(),
        )
        for batch in BATCHES
        for kind, name in (("request", "instances"), ("response", "predictions"))
    ]
    model = judged(topics(embedded, made, by_place()))
    assert (model.fields["id"], model.fields["ts"]) == (["$header.ce_id", "$index"], "$header.ce_time")


def test_responses_in_every_style_on_one_topic(embedded):
    made = [
        Record(response(wire.STYLES[at % len(wire.STYLES)], batch), timestamp=batch[0].ts * 1000)
        for at, batch in enumerate(BATCHES)
    ]
    model = judged(topics(embedded, made, by_place()))
    assert (model.fields["score"], model.fields["ts"]) == ("proba.1", "$timestamp")


@slow
def test_ids_that_are_only_in_keys(embedded):
    made = [Record(json.dumps({"ts": row.ts, "score": row.score}).encode(), row.id.encode()) for row in ROWS]
    labels = [
        Record(
            json.dumps({"ts": row.ts + 60, "label": row.label}).encode(), json.dumps({"id": row.id}).encode()
        )
        for row in ROWS
    ]
    model = judged(topics(embedded, made, labels))
    assert (model.fields["id"], model.fields["label_id"]) == ("$key", "$key.id")


@slow
def test_a_key_that_names_the_customer_is_no_id(embedded):
    sides = [
        [Record(json.dumps(record).encode(), b"c%d" % (at // 2)) for at, record in enumerate(side)]
        for side in (FLAT, BY_ID)
    ]
    assert judged(topics(embedded, *sides)).fields["id"] == "id"


@slow
@pytest.mark.parametrize("in_header", [False, True])
def test_each_topic_has_its_own_format(embedded, in_header):
    with SchemaRegistry() as registry:
        encode = registry.register(record_schema(id="string", ts="long", score="double"))
        made = [
            Record(raw[5:], headers=[("__value_schema_id", raw[:5])]) if in_header else raw
            for raw in map(encode, FLAT)
        ]
        assert "schema_registry" in refusal("init", *topics(embedded, made, BY_ID))
        model = judged(topics(embedded, made, BY_ID, schema_registry=registry.url))
    assert [each.format for each in model.topics.values()] == ["avro", "json"]


def scored():
    return [wire.message("shop.Scored")(id=row.id, ts={"seconds": row.ts}, score=row.score) for row in ROWS]


@slow
def test_protobuf_by_the_registry(embedded):
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

    with SchemaRegistry() as registry:
        serializer = ProtobufSerializer(wire.message("shop.Scored"), registry.client(), wire.BY_TOPIC)
        made = [wire.serialized(serializer, record)[0] for record in scored()]
        model = judged(topics(embedded, made, BY_ID, schema_registry=registry.url))
    assert model.predictions[0].format == "protobuf"


def test_bare_protobuf_needs_a_descriptor(embedded):
    sources = topics(embedded, [record.SerializeToString() for record in scored()], BY_ID)
    assert "--set predictions.descriptor=" in refusal("init", *sources)
    Path("events.desc").write_bytes(wire.descriptor())
    Path("conf").mkdir()
    flags = ["--set", "predictions.descriptor=events.desc", "--set", "predictions.message=shop.Scored"]
    judged(sources, *flags, config="conf/monitor.yaml")
    assert "../events.desc" in Path("conf/monitor.yaml").read_text()
