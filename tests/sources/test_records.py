import json
import random

import polars as pl
import pytest

from monitor.base import values
from monitor.base.errors import InputError
from monitor.sources.decoders import decode_json
from monitor.sources.decoders.json import MAX_DEPTH
from monitor.sources.records import MAX_RECORD_BYTES, Table, excerpt


def test_a_bad_record_harms_no_other():
    records = decode_json([b'{"a": 1}', b'{"a": ', None, b"\xff", b"[1]", b'\xef\xbb\xbf{"a": 2}'], str)
    assert records.column("a").to_list() == [1, None, None, None, None, 2]
    assert (list(records.broken), records.tombstones) == ([1, 3, 4], {2})
    assert excerpt(records, 3) == "\\xff"


def test_limits_on_size_and_nesting():
    def nested(depth):
        return b'{"a":' * depth + b"1" + b"}" * depth

    large = b'{"a": "' + b"x" * MAX_RECORD_BYTES + b'"}'
    records = decode_json([nested(MAX_DEPTH), nested(MAX_DEPTH + 2), b"[" * 10**6, large], str)
    deep = "the record is nested more than 200 levels deep"
    assert records.broken == {1: deep, 2: deep, 3: "the record is larger than 16 MiB"}


@pytest.mark.parametrize("form", ["json", "struct", "cells"])
def test_dotted_paths(form):
    rows = [{"out": {"p": [0.1, 0.9]}, "a.b": 1, "a": {"b": 2}}, {"out": {"p": []}, "a.b": 3, "a": {"b": 4}}]
    if form == "json":
        records = decode_json([json.dumps(row).encode() for row in rows], str)
    else:
        cells = [{**row, "out": json.dumps(row["out"])} for row in rows]
        records = Table(pl.DataFrame(rows if form == "struct" else cells), str)
    assert records.column("out.p.1").to_list() == [0.9, None]
    assert records.column("a.b").to_list() == [1, 3]
    assert records.column("out.q") is None
    assert "a.b" in records.names()


def test_a_null_field_is_there_and_an_absent_one_is_not():
    records = decode_json([b'{"a": {"b": null}}', b"{}"], str)
    assert records.column("a.b").to_list() == [None, None]
    assert [records.has(row, "a.b") for row in (0, 1)] == [True, False]


def test_headers_match_loosely_and_the_exact_name_wins():
    table = Table(pl.DataFrame({"Request ID": [1], "Score": [2], "score": [3], "-1": [4], "1": [5]}), str)
    assert [table.column(name).item() for name in ("request_id", "score", "Score", "-1")] == [1, 3, 2, 4]
    with pytest.raises(InputError, match="could be the column 'Score' or 'score'"):
        table.column("SCORE")


def test_damaged_json_is_broken_or_read_as_the_standard_library_reads_it():
    rng = random.Random(1)
    lines = []
    for _ in range(5000):
        line = bytearray(
            b'{"id": 17, "ts": "2024-03-01T00:00:00Z", "out": {"p": [0.25, 1e-3]}, "y": "\\u00e9"}'
        )
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(line))
            line[at : at + rng.randrange(3)] = bytes(
                rng.choices(b'{}[]",:\\09e.-\xff\0 d', k=rng.randrange(3))
            )
        lines.append(bytes(line))
    records = decode_json(lines, str)
    assert 500 < len(records.broken) < 4500
    for row, line in enumerate(lines):
        assert row in records.broken or records.document(row) == json.loads(line)
    for path in ("id", "ts", "out.p.1", "out", "y"):
        for rule in (values.text, values.number, values.truth, values.time):
            assert rule(records.column(path)).gather(list(records.broken)).count() == 0
