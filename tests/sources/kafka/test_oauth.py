import itertools
import logging
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from kafka.net.sasl.oauth import SaslMechanismOAuth

from monitor.base.errors import RunError
from monitor.sources.kafka import connection, oauth
from monitor.sources.kafka.client import Unavailable
from monitor.sources.kafka.consumer import Consumer
from monitor.sources.kafka.group import Group
from monitor.sources.kafka.oauth import NoToken, shared_tokens
from monitor.sources.kafka.producer import Producer, scratch_topics
from monitor.sources.kafka.settings import KafkaSettings, OAuth
from tests.services import PATIENCE, free_port, wait_until
from tests.services.brokers import SCOPE
from tests.services.tokens import TokenServer


@pytest.fixture
def server(caplog):
    """No token or secret may reach the log, at any level."""
    caplog.set_level(logging.DEBUG)
    with TokenServer() as running:
        yield running
    log = "\n".join(map(caplog.handler.format, caplog.get_records("call")))
    assert not [secret for secret in ("staple", "hunter2", *running.granted) if secret in log]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(oauth, "monotonic", lambda: clock.now)
    return clock


def provider(server, **changes):
    return shared_tokens(OAuth(**server.sasl | changes))


def secured(kafka, server, options=None, **changes):
    return KafkaSettings(
        bootstrap_servers=kafka.listeners["SASL_SSL"],
        tls={"ca_file": kafka.certificate},
        sasl=server.sasl | changes,
        options=options or {},
    )


def problem(consumer):
    try:
        consumer.metadata()
    except Unavailable as error:
        return str(error)
    return ""


def failure(consumer, cause):
    """The first tries may time out before the cause has shown."""
    found = wait_until(lambda: re.search(cause, problem(consumer)), explain=lambda: problem(consumer))
    return found.string


def value_at(consumer, topic, offset):
    def fetched():
        with suppress(Unavailable):
            metadata = consumer.metadata()
            return metadata.logs and consumer.read({(topic, 0): offset}, metadata).fetched

    return wait_until(fetched)[topic, 0].records[0].value


def renewals(caplog):
    """For each client, how many of its connections have logged in again without closing."""
    logins = Counter(
        each.args[0]
        for each in caplog.records
        if each.name == "kafka.net.connection" and "Authenticated via" in each.getMessage()
    )
    return Counter(each.config["client_id"] for each, count in logins.items() if count > 1)


def test_every_client_goes_on_past_the_expiry_of_its_token(kafka, server, monkeypatch, caplog):
    monkeypatch.setattr(connection, "PATIENCE", PATIENCE)
    server.life, topic = 3, kafka.topic(1)

    def settings(name):
        return secured(kafka, server, {"client_id": name}, extensions={"logicalCluster": "lkc-1"})

    def is_renewed():
        offset = next(offsets)
        producer.send(topic, b"%d" % offset)
        producer.flush()
        assert value_at(consumer, topic, offset) == b"%d" % offset
        # A token is replaced at half its life, so the first has expired when the third comes.
        return len(server.granted) >= 3 and renewals(caplog) >= Counter(writer=1, reader=2, member=2)

    group, offsets = Group(settings("member"), [topic]), itertools.count()
    group.join(topic)
    try:
        with (
            Producer(settings("writer")) as producer,
            closing(Consumer(settings("reader"), [topic])) as consumer,
        ):
            wait_until(is_renewed, explain=lambda: renewals(caplog))
            assert is_renewed()
        assert wait_until(group.share, explain=lambda: group.problem) == {(topic, 0)}
    finally:
        group.leave()


def test_reading_waits_for_a_token_server_that_is_away(kafka, server, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 1)
    monkeypatch.setattr(oauth, "_LONGEST_PAUSE", 1)
    server.life, topic = 2, kafka.topic(1)
    kafka.send(topic, ["hello"])
    with closing(Consumer(secured(kafka, server), [topic])) as consumer:
        wait_until(lambda: not problem(consumer))
        server.away = True
        assert "broker hangs up" not in failure(consumer, r"token server at 127\.0\.0\.1:\d+ does not answer")
        server.away, server.life = False, 3600
        wait_until(lambda: not problem(consumer))
        monkeypatch.setattr(connection, "PATIENCE", PATIENCE)
        assert value_at(consumer, topic, 0) == b"hello"


def test_a_wrong_secret_is_named_and_not_shown(kafka, server):
    settings = secured(kafka, server, {"bootstrap_timeout_ms": 500}, client_secret="hunter2")
    cause = r"refuses the login: HTTP 401 invalid_client \(check kafka\.sasl\.client_id, client_secret"
    with closing(Consumer(settings, ["any"])) as consumer:
        assert "hunter2" not in failure(consumer, cause)

    def explained(start):
        with pytest.raises(RunError) as raised, start():
            pass
        assert "hunter2" not in str(raised.value)
        return re.search(cause, str(raised.value))

    wait_until(lambda: explained(lambda: Producer(settings)))
    wait_until(lambda: explained(lambda: scratch_topics(settings, ["any"])))


@pytest.mark.parametrize(("life", "scope"), [(-1, SCOPE), (60, "other")])
def test_a_token_that_the_broker_refuses_is_not_shown(kafka, server, life, scope):
    server.life, settings = life, secured(kafka, server, {"bootstrap_timeout_ms": 500}, scope=scope)
    with closing(Consumer(settings, ["any"])) as consumer:
        message = failure(consumer, r"kafka\.sasl is wrong")
    assert server.granted[0] not in message


def test_connections_share_one_token(server, clock):
    provider(server)
    with ThreadPoolExecutor(8) as threads:
        tokens = set(threads.map(lambda _: provider(server).token(), range(8)))
    assert [*tokens] == server.granted


def test_extensions_go_with_the_token(server):
    tokens = provider(server, extensions={"logicalCluster": "lkc-1", "identityPoolId": 7})
    sent = SaslMechanismOAuth(sasl_oauth_token_provider=tokens).auth_bytes()
    assert sent.endswith(b"\x01logicalCluster=lkc-1\x01identityPoolId=7\x01\x01")


@pytest.mark.parametrize(
    ("expires_in", "reuse"), [(100, 50), ("100", 50), (86_400, 300), (None, 30), ("soon", 30), (0, 30)]
)
def test_a_token_is_renewed_well_before_it_expires(server, clock, expires_in, reuse):
    server.answer = (
        200,
        {"access_token": "first"} | ({} if expires_in is None else {"expires_in": expires_in}),
    )
    tokens = provider(server)
    assert tokens.token() == "first"
    server.answer, clock.now = None, reuse - 1
    assert tokens.token() == "first"
    clock.now = reuse
    assert [tokens.token()] == server.granted


def test_a_server_may_take_the_login_only_in_the_body(server, clock):
    server.login_in, tokens = "body", provider(server)
    first = tokens.token()
    clock.now = server.life
    assert [first, tokens.token()] == server.granted
    assert server.requests == 3


def test_a_server_that_is_away_is_seldom_asked_and_the_old_token_serves_meanwhile(server, clock):
    server.life, tokens = 100, provider(server)
    first, server.away = tokens.token(), True
    for clock.now in range(100):
        assert tokens.token() == first
    for clock.now in range(100, 200):
        with pytest.raises(NoToken, match="does not answer"):
            tokens.token()
    assert server.requests == 1 + 9
    server.away, clock.now = False, 230
    assert tokens.token() == server.granted[1]


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (200, b"<html>hunter2", "without a usable access_token"),
        (200, ["hunter2"], "without a usable access_token"),
        (200, {"access_token": 7}, "without a usable access_token"),
        (200, {"access_token": "hunter2\x01a=b"}, "without a usable access_token"),
        (400, {"error": "invalid_scope"}, "refuses the login: HTTP 400 invalid_scope"),
        (401, {"error": "hunter2"}, r"refuses the login: HTTP 401 \("),
        (404, b"hunter2", r"HTTP 404 .*kafka\.sasl\.token_url"),
        (503, b"hunter2", "HTTP 503"),
        (7, b"hunter2", "does not answer: BadStatusLine"),
    ],
)
def test_a_bad_answer_is_named_and_not_repeated(server, status, body, cause):
    server.answer = status, body
    with pytest.raises(NoToken, match=cause) as raised:
        provider(server).token()
    assert "hunter2" not in str(raised.value)


def test_a_server_that_does_not_listen_is_named(server):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(NoToken, match=f"at {address} does not answer: .*refused"):
        provider(server, token_url=f"https://{address}/token").token()
