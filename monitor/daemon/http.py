"""The HTTP server: a table of routes, each a function of the query."""

import gzip
import socket
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer, ThreadingMixIn
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from monitor.daemon.logs import log
from monitor.errors import RunError

_PATIENCE = 20  # seconds for a client to send its request, and again to take the answer
_CLIENTS = 256


class Response(NamedTuple):
    body: bytes
    type: str = "text/plain; charset=utf-8"
    status: int = 200


Route = Callable[[Mapping[str, str]], Response]


class Server(ThreadingMixIn, TCPServer):
    """Each client has a thread, so one that never reads holds up neither the loop nor another client."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, listen: tuple[str, int], routes: Mapping[str, Route]) -> None:
        self.routes = routes
        self._clients: list[socket.socket] = []
        host, port = listen
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__(listen, _Handler)
        except OSError as error:
            raise RunError(
                f"Cannot listen on {host}:{port}: {error.strerror}. "
                "Stop the program that does, or set `listen` to another address."
            ) from None
        threading.Thread(target=self.serve_forever, name="http", daemon=True).start()

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def process_request(self, request: Any, client_address: Any) -> None:
        # When there are too many the oldest goes, since turning the newest away would fail health probes.
        self._clients = [client for client in self._clients if client.fileno() >= 0] + [request]
        if len(self._clients) > _CLIENTS:
            try:
                self._clients.pop(0).shutdown(socket.SHUT_RDWR)
            except OSError:
                log.debug("A client had already gone.")
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A client went away.", exc_info=True)

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = _PATIENCE

    def do_GET(self) -> None:
        body, content_type, status = self._answer()
        self.send_response(status)
        if len(body) > 1024 and "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, compresslevel=1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self) -> Response:
        path, _, query = self.path.partition("?")
        if path not in self.server.routes:
            return Response(f"Not found. There are: {' '.join(self.server.routes)}\n".encode(), status=404)
        try:
            return self.server.routes[path](dict(parse_qsl(query)))
        except Exception:
            log.exception("Could not answer %s.", path)
            return Response(b"Internal error. The log has the details.\n", status=500)

    def version_string(self) -> str:
        return "model-quality-monitor"

    def log_message(self, format: str, *arguments: Any) -> None:
        """Scrapes and probes would drown the log."""
