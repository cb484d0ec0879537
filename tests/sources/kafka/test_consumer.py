import re
from contextlib import closing

import pytest
from kafka.cluster import ClusterMetadata

from monitor.base.errors import InputError
from monitor.sources.kafka import connection
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.consumer import Consumer
from monitor.sources.kafka.producer import Producer
from monitor.sources.kafka.settings import KafkaSettings
from tests.services import PATIENCE, free_port, wait_until
from tests.services.brokers import PASSWORD, USER, certificate


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", PATIENCE)


@pytest.fixture
def impatient(patient, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 1)


def connect(settings, *topics):
    return closing(Consumer(KafkaSettings(**settings), topics))


def failure(consumer, cause):
    """The message that names the cause. The first tries may time out before the broker has shown it."""
    messages = []

    def named():
        with pytest.raises(Unavailable) as raised:
            consumer.metadata()
        messages.append(str(raised.value))
        return re.search(cause, messages[-1]) and messages[-1]

    return wait_until(named, explain=lambda: messages[-1])


def read_all(consumer, topic):
    """The values in partition 0."""
    partition, offset, values = (topic, 0), 0, []
    metadata = consumer.metadata()
    while offset < metadata.logs[partition].stable:
        [part] = wait_until(lambda: consumer.read({partition: offset}, metadata).fetched).values()  # noqa: B023
        values += [record.value for record in part.records]
        offset = part.end.offset
    return values


def test_every_codec_is_read(kafka):
    topic, codecs = kafka.topic(1), ["none", "gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        kafka.send(topic, [codec * 200] * 20, compression=codec)
    with connect(kafka.settings, topic) as consumer:
        assert read_all(consumer, topic) == [codec.encode() * 200 for codec in codecs for _ in range(20)]


def test_aborted_and_open_transactions_are_not_read(kafka):
    topic = kafka.topic(1)
    producer = kafka.transactional(topic)
    for value, finish in [
        ("aborted", producer.abort_transaction),
        ("committed", producer.commit_transaction),
        ("aborted last", producer.abort_transaction),
        ("open", producer.flush),
    ]:
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush(60)
        finish(60)
    with connect(kafka.settings, topic) as consumer:
        assert read_all(consumer, topic) == [b"committed"]
        producer.commit_transaction(60)
        wait_until(lambda: read_all(consumer, topic) == [b"committed", b"open"])


def test_deleted_records_give_nothing_and_the_metadata_shows_why(kafka):
    topic = kafka.topic(1)
    kafka.send(topic, "abc")
    kafka.delete_records(topic, 0, before=2)
    with connect(kafka.settings, topic) as consumer:
        metadata = consumer.metadata()
        assert consumer.read({(topic, 0): 0}, metadata) == ({}, {})
        assert metadata.logs[topic, 0].start == 2


def test_a_missing_topic_is_reported_and_not_made(kafka):
    with connect(kafka.settings, "misspelt") as consumer:
        assert consumer.metadata() == (
            {},
            {},
            {"misspelt": ("missing_topic", "topic misspelt does not exist")},
        )
        assert not consumer._connections[0]._manager.cluster.metadata_request().allow_auto_topic_creation


def secured(kafka, mechanism=None, password=PASSWORD, **tls):
    tls = {"ca_file": kafka.certificate, **tls}
    if not mechanism:
        return {"bootstrap_servers": kafka.listeners["SSL"], "tls": tls}
    sasl = {"mechanism": mechanism, "username": USER, "password": password}
    return {"bootstrap_servers": kafka.listeners["SASL_SSL"], "tls": tls, "sasl": sasl}


@pytest.mark.parametrize("mechanism", [None, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_tls_with_a_client_certificate_or_sasl(kafka, mechanism):
    own = {} if mechanism else {"cert_file": kafka.certificate, "key_file": kafka.key}
    topic, settings = kafka.topic(1), secured(kafka, mechanism, **own)
    with Producer(KafkaSettings(**settings)) as producer:
        producer.send(topic, b"hello")
    with connect(settings, topic) as consumer:
        assert read_all(consumer, topic) == [b"hello"]


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_suspected_and_not_shown(kafka, mechanism, impatient):
    with connect(secured(kafka, mechanism, "hunter2"), "any") as consumer:
        assert "hunter2" not in failure(consumer, r"kafka\.sasl is wrong")


def test_a_broker_with_an_unknown_certificate_is_not_trusted(kafka, tmp_path, impatient):
    other, _ = certificate(tmp_path, "other")
    with connect(secured(kafka, "PLAIN", ca_file=other), "any") as consumer:
        assert failure(consumer, "certificate verify failed")


@pytest.mark.parametrize("options", [{}, {"api_version": [2, 3]}])
def test_an_unreachable_broker_is_named_with_the_cause(impatient, options):
    address = f"127.0.0.1:{free_port()}"
    with connect({"bootstrap_servers": address, "options": options}, "any") as consumer:
        assert failure(consumer, f"Kafka at {address}: .*(?i:refused)")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"options": {"fetch_max_byte": 1}},
            r"kafka\.options\.fetch_max_byte: .* Did you mean 'fetch_max_bytes'",
        ),
        ({"options": {"request_timeout_ms": 1}}, r"kafka\.options: .*request_timeout_ms"),
        ({"tls": {"ca_file": "absent.pem"}}, r"kafka\.tls\.ca_file: cannot use absent\.pem: No such file"),
    ],
)
def test_bad_settings_are_named(settings, message):
    unused = {"bootstrap_servers": f"127.0.0.1:{free_port()}"}
    with pytest.raises(InputError, match=message), connect(unused | settings, "any") as consumer:
        consumer.metadata()


def test_an_answer_to_an_earlier_request_does_not_make_a_topic_missing(embedded, monkeypatch):
    topic, real, overtaken = embedded.topic(), ClusterMetadata.metadata_request, []

    def request(cluster):
        made = real(cluster)
        if made.topics and not overtaken:  # as if it had left just before the topic was added
            overtaken.append(made)
            return real(ClusterMetadata())
        return made

    monkeypatch.setattr(ClusterMetadata, "metadata_request", request)
    with connect(embedded.settings, topic) as consumer:
        assert list(consumer.metadata().topics) == [topic]
    assert overtaken
