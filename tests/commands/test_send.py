import json
import random
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import polars as pl
import pytest
import yaml
from typer.testing import CliRunner

from monitor.base.errors import InputError, RunError
from monitor.commands import app
from monitor.config import model_config
from monitor.sources.kafka.consumer import Consumer
from monitor.sources.kafka.settings import KafkaSettings
from monitor.tools.send import Message, gathered, send
from tests.services import PATIENCE, free_port, wait_until

MODEL = {"task": "binary", "predictions": "p", "labels": "l", "label_wait": "1h"}


def planned(first, second=None, **settings):
    tables = (pl.DataFrame(each) if isinstance(each, list) else each for each in (first, second))
    with gathered(model_config(MODEL | settings), *tables) as outbox:
        return [(each.topic, each.document) for each in outbox.in_order()]


def test_two_files_are_merged_in_stamp_order():
    late, early = {"id": 1, "ts": 30, "score": 0.1}, {"id": 2, "ts": 10, "score": 0.2}
    label = {"id": 2, "ts": 20, "label": 1}
    assert planned([late, early], [label]) == [("p", early), ("l", label), ("p", late)]


@pytest.mark.parametrize("topic", ["l", "p"])
def test_a_row_that_is_both_events_becomes_two_records(topic):
    rows = [
        {"id": 1, "ts": 10, "out": {"p": 0.1, "by": "a"}, "label": 1, "label_ts": 50},
        {"id": 2, "ts": 20, "out": {"p": 0.2, "by": "b"}, "label": None, "label_ts": None},
    ]
    assert planned(rows, labels=topic, fields={"score": "out.p"}) == [
        ("p", {"id": 1, "ts": 10, "out": {"p": 0.1, "by": "a"}}),
        ("p", rows[1]),
        (topic, {"id": 1, "ts": 10, "out": {"by": "a"}, "label": 1, "label_ts": 50}),
    ]


def test_a_label_without_a_time_is_given_its_predictions():
    predictions = [{"id": 1, "at": 60, "score": 0.1}, {"id": 2, "at": 120, "score": 0.1}]
    assert planned(predictions, [{"id": 1, "label": 0}], fields={"ts": "at"})[1] == (
        "l",
        {"id": 1, "label": 0, "at": "1970-01-01T00:01:00Z"},
    )


def test_at_one_stamp_predictions_come_first_and_then_the_order_is_the_files(monkeypatch):
    monkeypatch.setattr("monitor.sources.files.tables.BATCH_ROWS", 7)
    chance = random.Random(0)
    predictions = [
        {
            "n": n,
            "id": chance.randrange(30),
            "ts": chance.randrange(1, 9),
            "score": chance.choice([0, 1, 1, 7]),
        }
        for n in range(60)
    ]
    labels = [
        {"n": n, "id": chance.randrange(40), "ts": chance.choice([None, chance.randrange(10)]), "label": 1}
        for n in range(60, 120)
    ]
    valid = [each for each in predictions if each["score"] <= 1]
    stamps = [each["ts"] for each in valid + labels if each["ts"] is not None]

    def place(row):
        if "score" in row:
            return (row["ts"], 0) if row in valid else (min(stamps), 2)
        predicted = min((each["ts"] for each in valid if each["id"] == row["id"]), default=max(stamps))
        return predicted if row["ts"] is None else row["ts"], 1

    expected = [each["n"] for each in sorted(predictions + labels, key=place)]
    assert [record["n"] for _, record in planned(predictions, labels)] == expected


def test_a_full_disk_is_a_failure_that_says_what_to_do(monkeypatch):
    monkeypatch.setattr("monitor.offline.scratch._SETTINGS", "PRAGMA max_page_count = 3")
    with pytest.raises(RunError, match=r"disk is full\. Set TMPDIR"):
        planned([{"id": id, "ts": 1, "score": 0.5} for id in range(1000)])


def test_a_files_spelling_is_not_passed_on(tmp_path):
    (file := tmp_path / "export.csv").write_text("ID;TS;Score\n7;31.01.2026 10:00;0,25\n")
    [(_, record)] = planned(file)
    assert (record["id"], float(record["score"])) == ("7", 0.25)
    assert datetime.fromisoformat(record["ts"]) == datetime(2026, 1, 31, 10)


def test_features_are_read_from_the_records_as_from_the_file(tmp_path):
    features = ["spend", "rate", {"field": "deposit", "kind": "category"}]
    (file := tmp_path / "export.csv").write_text(
        "id;ts;score;label;Spend;rate;deposit\n1;1;0,5;1;1.234,5;40%;40%\n2;2;0,5;0;NA;7%;NULL\n"
    )
    sent = [record for topic, record in planned(file, features=features) if topic == "p"]
    assert [(each.get("spend"), each["deposit"]) for each in sent] == [("1234.5", "40%"), (None, None)]
    assert float(sent[0]["rate"]) == 0.4


def test_where_chooses_the_topic_and_other_models_records_keep_their_place():
    rows = [
        {"id": ts, "ts": ts, "score": 0.5, "site": site} for ts, site in enumerate(["us", "shadow", "eu"])
    ]
    sources = [{"topic": site, "where": {"site": site}} for site in ("eu", "us")]
    assert planned(rows, predictions=sources) == list(zip(["us", "eu", "eu"], rows, strict=True))


def test_an_input_with_no_events_is_refused():
    with pytest.raises(InputError, match=r"no events to send\.\n  invalid_score: 1"):
        planned([{"id": 1, "ts": 0, "score": 7}])


def test_no_record_can_overtake_one_older_than_the_slack():
    class Recorder(list):
        def send(self, topic, *record):
            self.append(topic)

        def flush(self):
            self.append("|")

    list(send([Message(str(stamp), {}, stamp=stamp) for stamp in (0, 1, 2, 3, 9)], producer := Recorder(), 2))
    assert "".join(producer) == "012|3|9|"


def run_send(tmp_path, kafka, model, lines):
    (config := tmp_path / "monitor.yaml").write_text(yaml.safe_dump({"kafka": kafka, "models": {"m": model}}))
    (file := tmp_path / "log.jsonl").write_text("".join(line + "\n" for line in lines))
    return CliRunner().invoke(app, ["send", str(file), "--config", str(config)], catch_exceptions=False)


def test_records_reach_the_broker_with_their_envelope_and_todays_timestamp(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.sources.kafka.connection.PATIENCE", PATIENCE)
    topic, started = embedded.topic(), datetime.now(UTC).timestamp()
    model = MODEL | {"predictions": topic, "fields": {"id": "$key", "version": "$header.model"}}
    lines = [json.dumps({"$key": "k", "$header.model": "v1", "ts": 1, "score": 0.5}), '{"cut']
    result = run_send(tmp_path, embedded.settings, model, lines)
    assert f"sent 2 records to {topic}" in result.stderr
    assert "malformed: 1" in result.stderr
    assert "set `clock: events`" in result.stderr
    with closing(Consumer(KafkaSettings(**embedded.settings), [topic])) as consumer:
        metadata = consumer.metadata()

        def read(partition):
            return consumer.read({partition: 0}, metadata).fetched

        records = {
            record.value: record
            for partition, log in metadata.logs.items()
            if log.end
            for record in wait_until(partial(read, partition))[partition].records
        }
    assert records.keys() == {b'{"ts":1,"score":0.5}', b'{"cut'}
    good = records[b'{"ts":1,"score":0.5}']
    assert (good.key, good.headers) == (b"k", [("model", b"v1")])
    assert good.timestamp >= started * 1000 - 1


def test_an_unreachable_broker_is_a_failure_with_its_address(tmp_path):
    kafka = {"bootstrap_servers": f"127.0.0.1:{free_port()}", "options": {"bootstrap_timeout_ms": 200}}
    with pytest.raises(RunError, match=f"Cannot write to the topics: Kafka at {kafka['bootstrap_servers']}"):
        run_send(tmp_path, kafka, MODEL, [json.dumps({"id": 1, "ts": 1, "score": 0.5})])
