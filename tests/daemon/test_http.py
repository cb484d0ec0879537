import gzip
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from monitor.base.errors import RunError
from monitor.daemon.web import http
from monitor.daemon.web.http import Response, Server
from tests.services import get, wait_until

LARGE = b"x" * 2**24  # more than a socket's buffers take
ROUTES = {
    "/large": lambda query: Response(LARGE),
    "/echo": lambda query: Response(query["text"].encode()),
}


@pytest.fixture(scope="module")
def server():
    with Server(("127.0.0.1", 0), ROUTES) as running:
        yield running


def test_a_route_gets_the_query_and_its_failure_stays_its_own(server):
    assert get(f"{server.url}/echo")[0] == 500
    assert get(f"{server.url}/echo?text=a%20b") == (200, "a b")
    assert get(f"{server.url}/nothing") == (404, "Not found. There are: /large /echo\n")


def test_a_large_answer_is_compressed_on_request(server):
    client = HTTPConnection(*server.server_address)
    client.request("GET", "/large", headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(client.getresponse().read()) == LARGE


def test_clients_that_never_read_hold_up_nobody_and_do_not_pile_up(server, monkeypatch):
    monkeypatch.setattr(http, "_CLIENTS", 4)
    with ExitStack() as stack:
        stuck = [stack.enter_context(socket.create_connection(server.server_address, 10)) for _ in range(8)]
        for client in stuck[4:]:
            client.sendall(b"GET /large HTTP/1.1\r\n\r\n")
        assert get(f"{server.url}/echo?text=served") == (200, "served")
        assert stuck[0].recv(1) == b""


def test_a_port_in_use_is_explained(server):
    with pytest.raises(RunError, match=r"Cannot listen on 127\.0\.0\.1:\d+: Address already in use"):
        Server(server.server_address, {})


def test_a_client_that_stops_reading_is_dropped(monkeypatch):
    with Server(("127.0.0.1", 0), ROUTES) as own, socket.create_connection(own.server_address, 10) as client:
        client.sendall(b"GET /large HTTP/1.1\r\n\r\n")
        assert client.recv(1)
        monkeypatch.setattr(http, "_PATIENCE", 0)
        wait_until(lambda: not own._server.active_channels)


def test_head_has_the_headers_alone_and_other_methods_are_refused(server):
    with closing(HTTPConnection(*server.server_address)) as client:
        client.request("HEAD", "/large")
        with client.getresponse() as answer:
            assert answer.headers["Content-Length"] == str(len(LARGE))
            assert answer.headers["Cache-Control"] == "no-store"
            assert answer.headers["X-Content-Type-Options"] == "nosniff"
            assert answer.headers["Server"] == "model-quality-monitor"
        client.request("POST", "/large")
        assert client.getresponse().status == 501


def test_ipv6_is_served_and_the_port_is_free_afterwards():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    with Server(("::1", 0), ROUTES) as first:
        assert get(f"{first.url}/echo?text=six") == (200, "six")
    with Server(first.server_address, ROUTES) as second:
        assert second.url == first.url
