import json

import pytest

from monitor.config import model_config
from monitor.sources.decoders import decode_json
from monitor.sources.events import read_events

GOOD = {"id": "a", "ts": 1, "score": 0.5}


def read(documents, topic="events", envelope=None, **settings):
    config = model_config({"task": "binary", "predictions": "events", "label_wait": "1h", **settings})
    records = decode_json([json.dumps(each).encode() for each in documents], str)
    records.envelope = (envelope or {}).get
    return read_events(records, config, config.roles(topic))


def test_in_a_shared_source_a_record_is_what_it_holds():
    batch = read([GOOD, {"id": "a", "ts": 2, "label": 1}, GOOD | {"label": 0}, {"id": "a", "label": None}])
    assert (batch.predictions["row"].to_list(), batch.labels["row"].to_list()) == ([0, 2], [1, 2])
    assert not batch.rejected


def test_a_source_of_its_own_decides_what_a_record_is():
    both = [GOOD | {"label": 1}]
    found = [read(both, topic, labels="labels") for topic in ("events", "labels")]
    assert [(len(each.predictions), len(each.labels)) for each in found] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"meta.env": "prod"}, [0]),
        ({"meta.env": ["prod", 7]}, [0, 2]),
        ({"meta.env": {"not": "prod"}}, [1, 2, 3]),
        ({"meta.env": {"not": ["prod", "test"]}, "id": "a"}, [2, 3]),
        ({"$header.kind": "score"}, [1]),
    ],
)
def test_where(where, kept):
    documents = [GOOD | {"meta": {"env": each}} for each in ("prod", "test", 7.0)] + [GOOD]
    envelope = {"$header.kind": [None, "score", "other", None]}
    batch = read(documents, envelope=envelope, predictions={"topic": "events", "where": where})
    assert (batch.predictions["row"].to_list(), batch.rejected) == (kept, [])


def test_every_form_of_field():
    fields = {"id": ["$key", "shop"], "score": "outputs.0.data.1", "version": {"value": 3}, "user": "a.b"}
    document = {"shop": 7.0, "outputs": [{"data": [0.25, 0.75]}], "a.b": "literal", "a": {"b": "nested"}}
    batch = read([document], envelope={"$key": ["k"], "$timestamp": [5]}, fields=fields)
    assert batch.predictions["id", "ts", "score", "version", "user"].rows() == [
        ("k,7", 5000, 0.75, "3", "literal")
    ]


def test_a_label_may_keep_its_id_and_time_elsewhere():
    fields = {"label_id": "ref", "label_ts": "at", "label": {"value": 1}}
    batch = read([{"id": "own", "ref": "a", "ts": 1, "at": 2}], "clicks", labels="clicks", fields=fields)
    assert batch.labels["id", "ts", "label"].rows() == [("a", 2_000_000, True)]


def test_weight_is_read_only_where_it_is_named():
    patient = GOOD | {"weight": "heavy"}
    assert not read([patient]).rejected
    assert [each.reason for each in read([patient], fields={"weight": "weight"}).rejected] == [
        "invalid_weight"
    ]


def test_a_column_that_one_output_takes_is_not_read_as_another():
    batch = read([{"id": "a", "ts": 1, "prediction": 0.3}], fields={"score": "prediction"})
    assert batch.predictions["score", "prediction"].rows() == [(0.3, None)]


@pytest.mark.parametrize(
    ("change", "reason", "detail"),
    [
        ({"id": None}, "missing_id", "it has no 'id'"),
        ({"id": ["a"]}, "invalid_id", "id: ['a']"),
        ({"ts": None}, "missing_ts", "it has no 'ts'"),
        ({"ts": "soon"}, "invalid_ts", "ts: 'soon'"),
        ({"score": None}, "missing_score", "it has no 'score' or 'prediction'"),
        ({"score": 1.5}, "invalid_score", "probabilities: false"),
        ({"label": "maybe"}, "invalid_label", "`positive`"),
    ],
)
def test_a_record_that_breaks_a_rule_is_rejected_alone(change, reason, detail):
    batch = read([GOOD, GOOD | change, GOOD])
    [rejection] = batch.rejected
    assert (rejection.row, rejection.reason) == (1, reason)
    assert detail in rejection.detail
    assert batch.predictions["row"].to_list() == [0, 2]
