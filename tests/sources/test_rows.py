"""`each`, paths into text, and change streams."""

import base64
import json
import random

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import monitor
from monitor.base.errors import InputError
from monitor.config import model_config
from monitor.sources.records import excerpt
from monitor.sources.rows import MAX_ROWS
from tests.commands.cli import refusal, succeeds
from tests.sources.wire import Record, faults, read

BY_PLACE = {"id": ["request", "$index"], "score": "out"}


def scores(batch):
    return batch.predictions["id", "score"].rows()


def test_each_element_is_a_row_and_the_other_fields_repeat():
    records = [
        {"request": "a", "v": 1, "out": {"rows": [{"p": [0.9, 0.1]}, {"p": [0.2, 0.8]}]}, "at": ["DE", "FR"]},
        {"request": "b", "out": {"rows": []}, "at": []},
        {"request": "c", "v": 2, "out": {"rows": [{"p": [0.5, 0.5]}]}},
    ]
    fields = BY_PLACE | {"score": "out.rows.p.1", "version": "v"}
    batch, rows = read(records, {"each": ["out.rows", "at"]}, fields=fields, segments=["at"])
    assert scores(batch) == [("a,0", 0.1), ("a,1", 0.8), ("c,0", 0.5)]
    assert batch.predictions["version"].to_list() == ["1", "1", "2"]
    assert rows.column("at").to_list() == ["DE", "FR", None]
    assert batch.rejected == batch.doubts == []


def test_a_bad_row_is_rejected_alone_and_a_bad_batch_whole():
    records = [
        {"request": "a", "out": [0.1, "x", None, 0.4]},
        {"request": "b", "out": [0.1, 0.2], "ids": [1]},
        {"request": "c", "out": 0.5},
        {"request": "d", "out": [0] * (MAX_ROWS + 1)},
        b"{",
        {"request": "e", "out": [0.6]},
    ]
    batch, rows = read(records, {"each": ["out", "ids"]}, fields=BY_PLACE)
    assert scores(batch) == [("a,0", 0.1), ("a,3", 0.4), ("e,0", 0.6)]
    assert [each[:2] for each in faults(batch, rows)[:2]] == [
        ("offset 0, index 1", "invalid_score"),
        ("offset 0, index 2", "missing_score"),
    ]
    assert faults(batch, rows)[2:5] == [
        ("offset 1", "malformed", "its lists differ in length: out has 2, ids has 1"),
        ("offset 2", "malformed", "out: 0.5 is not a list, as `each` needs"),
        ("offset 3", "malformed", "out has more than 100,000 rows, which is the limit"),
    ]
    assert json.loads(excerpt(rows, 1)) == {"request": "a", "out": "x"}


def test_where_picks_rows_and_spares_the_faults_of_other_models():
    def logged(kind, value):
        return Record(value, headers=[("kind", kind)])

    records = [
        logged(b"request", b"\xff"),
        logged(b"request", b'{"out": "no list"}'),
        logged(b"response", b'{"request": "a", "out": [0.1, 0.2], "live": [false, true]}'),
        logged(b"response", b"\xff"),
    ]
    source = {"each": ["out", "live"], "where": {"$header.kind": "response", "live": True}}
    batch, rows = read(records, source, fields=BY_PLACE)
    assert (scores(batch), [each[0] for each in faults(batch, rows)]) == ([("a,1", 0.2)], ["offset 3"])


def test_predictions_and_labels_on_one_topic_may_have_lists_of_their_own():
    records = [{"request": "a", "out": [0.1, 0.2]}, {"request": "a", "truths": [0, 1]}]
    fields = BY_PLACE | {"label": "truths"}
    batch, _ = read(records, {"each": "out"}, labels={"topic": "t", "each": "truths"}, fields=fields)
    assert scores(batch) == [("a,0", 0.1), ("a,1", 0.2)]
    assert batch.labels["id", "label"].rows() == [("a,0", False), ("a,1", True)]


def test_rows_that_share_an_id_earn_a_warning():
    batch, _ = read([{"id": "a", "score": [0.1, 0.2]}], {"each": "score"})
    assert "id: [id, $index]" in batch.doubts[0]


@pytest.mark.parametrize("other", [[0.5] * 20_000, "0" * 10**6])
def test_a_long_value_is_not_read_once_for_every_row(other):
    batch, _ = read([{"id": list(range(20_000)), "score": other}], {"each": "id"})
    assert len(batch.rejected) == 20_000
    assert "<a value too long to repeat in 20,000 rows>" in batch.rejected[0].detail


@pytest.mark.parametrize("hide", [str, lambda text: base64.b64encode(text.encode()).decode()])
@pytest.mark.parametrize(
    ("text", "each", "score"),
    [
        ('{"predictions": [{"p": 0.25}, {"p": 0.5}]}', "data.predictions", "data.predictions.p"),
        (json.dumps({"inner": "[0.25, 0.5]"}), "data.inner", "data.inner"),
        ("0.25\n0.5\n", "data", "data"),
        ("0.75,0.25\r\n0.5,0.5", "data", "data.1"),
    ],
)
def test_a_path_goes_into_text(hide, text, each, score):
    batch, _ = read(
        [{"request": "a", "data": hide(text)}], {"each": each}, fields=BY_PLACE | {"score": score}
    )
    assert scores(batch) == [("a,0", 0.25), ("a,1", 0.5)]


def test_a_place_is_not_taken_from_several_lines():
    batch, _ = read([{"id": 1, "p": "0.1,0.9"}, {"id": 2, "p": "0.1,0.9\n0.2,0.8"}], fields={"score": "p.1"})
    assert (scores(batch), batch.rejected[0].reason) == ([("1", 0.9)], "missing_score")


@pytest.mark.parametrize(
    "wrap", [lambda each: each, lambda each: {"schema": {"type": "struct"}, "payload": each}]
)
def test_a_delete_and_its_tombstone_are_no_faults(wrap):
    records = [
        wrap({"before": None, "after": {"id": 1, "score": 0.5}, "op": "c"}),
        wrap({"before": {"id": 1}, "after": None, "op": "d"}),
        Record(None, b"1"),
        {"schema": None, "payload": None},
        wrap({"op": "c"}),
    ]
    batch, rows = read(records, fields={"id": "after.id", "score": "after.score"})
    assert (scores(batch), batch.tombstones) == ([("1", 0.5)], 3)
    assert [each[:2] for each in faults(batch, rows)] == [("offset 4", "missing_score")]


def test_a_tombstone_is_no_label_but_a_delete_may_be_one():
    records = [{"before": {"id": 1}, "after": None, "op": "d"}, Record(None, b"2")]
    for id, expected in (("before.id", ["1"]), ("$key", []), ("after.id", [])):
        fields = {"label_id": id, "label": {"value": 1}}
        batch, _ = read(records, predictions="other", labels="t", fields=fields)
        assert batch.labels["id"].to_list() == expected


def served(count=60, seed=0):
    """Records of an inference table, and the same events flat."""
    chance, records, flat = random.Random(seed), [], []
    for number in range(count):
        rows = [
            {"id": f"{number}-{at}", "ts": 1_700_000_000 + 60 * number, "score": round(chance.random(), 3)}
            for at in range(chance.randrange(5))
        ]
        flat += [row | {"label": int(chance.random() < row["score"])} for row in rows]
        request, out = [{"id": row["id"]} for row in rows], {"predictions": [row["score"] for row in rows]}
        records.append({"ts": 1_700_000_000 + 60 * number, "request": request, "response": json.dumps(out)})
    return records, pl.DataFrame(flat)


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet", "pandas"])
def test_files_of_batches_give_what_flat_ones_do(kind, tmp_path):
    (records, flat), path = served(), tmp_path / f"served.{kind}"
    frame = pd.DataFrame(records)
    if kind == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif kind == "csv":
        frame.to_csv(path, sep=";")
    elif kind == "parquet":
        frame.to_parquet(path)
    found = monitor.evaluate(
        frame if kind == "pandas" else path,
        flat["id", "label"],
        task="binary",
        fields={"id": "request.id", "label_id": "id", "score": "response.predictions"},
        settings={"predictions.each": ["request", "response.predictions"]},
    )
    assert_frame_equal(found, monitor.evaluate(flat.drop("label"), flat["id", "label"], task="binary"))
    assert found.filter(metric="roc_auc")["value"][0] == pytest.approx(
        roc_auc_score(flat["label"], flat["score"])
    )


def test_a_file_names_the_place_of_a_bad_row_and_a_list_that_it_lacks(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"score": [0.1, 0.9], "label": [0, 1]}\n{"score": [0.2, 7], "label": [0, 1]}\n')
    flags = "evaluate", path, "--task=binary", "--max-rejected=0.5", "--set"
    assert "line 2, index 1: score: 7" in succeeds(*flags, "predictions.each=[score, label]").err
    assert "no column 'scroe'. Did you mean 'score'?" in refusal(*flags, "predictions.each=scroe")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"each": ["a", "a.b"]}, "'a.b' is inside 'a'"),
        ({"format": "protobuff"}, "Did you mean 'protobuf'"),
        ({"format": "protobuf", "descriptor": "x"}, "message: it is required"),
        ({"descriptor": "x", "message": "y"}, "only `protobuf` takes"),
    ],
)
def test_a_source_that_cannot_be_read_is_refused(source, said):
    with pytest.raises(InputError, match=said):
        model_config({"task": "binary", "predictions": {"topic": "t", **source}})


def test_only_a_change_of_rows_needs_a_rebuild():
    def fingerprint(**source):
        return model_config({"task": "binary", "predictions": {"topic": "t", **source}}).fingerprint()

    assert fingerprint()["predictions"] == fingerprint(format="protobuf")["predictions"] == [["t", {}]]
    assert fingerprint() not in (fingerprint(each="a"), fingerprint(format="open_inference"))


def test_one_place_of_a_batch_earns_a_warning_and_one_of_a_vector_none():
    records = [{"id": list(range(size)), "out": [0.5] * size, "p": [[0.4, 0.6]] * size} for size in (1, 2, 3)]
    source = {"each": ["id", "p"]}
    assert "'out' seems to be a batch" in read(records, source, fields={"score": "out.0"})[0].doubts[0]
    assert not read(records, source, fields={"score": "p.1"})[0].doubts
    assert (
        "add it to the source's `each`"
        in read(records, source, fields={"score": "out"})[0].rejected[0].detail
    )
    plain = [{"id": size, "predictions": [0.5] * size} for size in (1, 2, 3)]
    assert read(plain, fields={"score": "predictions.0"})[0].doubts


@pytest.mark.parametrize("first", [0, 1])
def test_labels_that_count_from_one_earn_a_warning(first):
    labels = [{"request": number, "row": first + at, "label": 1} for number in range(30) for at in range(3)]
    batch, _ = read(labels, {"each": "out"}, fields=BY_PLACE | {"label_id": ["request", "row"]})
    assert len(batch.doubts) == first


def test_a_line_of_two_whole_numbers_is_no_decimal_and_one_line_of_json_is_a_batch(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"prediction": "100,50", "label": 100}')
    assert "invalid_prediction" in refusal(
        "evaluate", path, "--task=regression", "--set=predictions.each=prediction"
    )
    batch, _ = read(
        [{"request": "a", "out": '{"p": 0.5}\n'}], {"each": "out"}, fields=BY_PLACE | {"score": "out.p"}
    )
    assert scores(batch) == [("a,0", 0.5)]
