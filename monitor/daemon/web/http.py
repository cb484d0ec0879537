"""A table of routes, each a function of the query, served by waitress."""

import gzip
import socket
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

from waitress import create_server, wasyncore

from monitor.base.errors import RunError
from monitor.daemon.logs import log

_PATIENCE = 20  # seconds for which a client may neither send nor read
_CLIENTS = 256


class Response(NamedTuple):
    body: bytes
    type: str = "text/plain; charset=utf-8"
    status: int = 200


Route = Callable[[Mapping[str, str]], Response]


class Server:
    """Serves inside a `with`. No thread waits for a client, so one that never reads holds up nobody."""

    def __init__(self, listen: tuple[str, int], routes: Mapping[str, Route]) -> None:
        listener = _bound(*listen)
        self.server_address = host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._sockets: dict[int, Any] = {}
        self._server = create_server(
            partial(_application, routes),
            self._sockets,
            sockets=[listener],
            ident="model-quality-monitor",
            threads=32,  # a page waits for the loop, and must not keep the probes waiting
            connection_limit=2 * _CLIENTS,
            channel_timeout=_PATIENCE,
            max_request_body_size=2**16,
            outbuf_overflow=2**31,  # there may be no folder for temporary files
            log_socket_errors=False,
        )
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="http", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopping.set()
        self._server.pull_trigger()
        self._thread.join()
        self._server.task_dispatcher.set_thread_count(0)
        wasyncore.close_all(self._sockets)

    def _run(self) -> None:
        """By itself, waitress keeps a client that never reads, and when it is full turns probes away."""
        while not self._stopping.is_set():
            wasyncore.loop(timeout=1, use_poll=True, map=self._sockets, count=1)
            clients = sorted(self._server.active_channels.values(), key=lambda each: -each.last_activity)
            for rank, client in enumerate(clients):
                if rank >= _CLIENTS or client.last_activity < time.time() - _PATIENCE:
                    client.handle_close()


def _bound(host: str, port: int) -> socket.socket:
    try:
        listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        raise RunError(
            f"Cannot listen on {host}:{port}: {error.strerror}. "
            "Stop the program that does, or set `listen` to another address."
        ) from None
    return listener


def _application(routes: Mapping[str, Route], request: WSGIEnvironment, start: StartResponse) -> list[bytes]:
    body, content_type, status = _answer(routes, request)
    headers = {"Content-Type": content_type, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    if len(body) > 1024 and "gzip" in request.get("HTTP_ACCEPT_ENCODING", ""):
        body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
    start(f"{status} {HTTPStatus(status).phrase}", [*headers.items(), ("Content-Length", str(len(body)))])
    return [] if request["REQUEST_METHOD"] == "HEAD" else [body]


def _answer(routes: Mapping[str, Route], request: WSGIEnvironment) -> Response:
    if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
        return Response(b"Only GET and HEAD are served.\n", status=501)
    if (path := request["PATH_INFO"]) not in routes:
        return Response(f"Not found. There are: {' '.join(routes)}\n".encode(), status=404)
    try:
        return routes[path](dict(parse_qsl(request["QUERY_STRING"])))
    except Exception:
        log.exception("Could not answer %s.", path)
        return Response(b"Internal error. The log has the details.\n", status=500)
