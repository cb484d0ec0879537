"""The calls of a schema registry's REST interface that a reader and Confluent's serializers make."""

import base64
import io
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from uuid import UUID

import fastavro

from tests.services.brokers import PASSWORD, USER


class SchemaRegistry(ThreadingHTTPServer):
    def __init__(self, certificate=None, key=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://{USER}:{PASSWORD}@127.0.0.1:{self.server_port}"
        self.pages = {}  # by path, or by path and subject
        self.away = False
        self.requests = self._count = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def register(self, schema, **details):
        """A function that frames a record of this schema."""
        number = self.add({"schema": json.dumps(schema), **details})["id"]

        def encode(record, whole_schema=schema):
            body = io.BytesIO()
            if isinstance(record, bytes):
                body.write(record)
            else:
                fastavro.schemaless_writer(body, whole_schema, record)
            return b"\0" + number.to_bytes(4) + body.getvalue()

        return encode

    def add(self, page, subject=None):
        self._count += 1
        page = page | {"id": self._count, "guid": str(UUID(int=self._count)), "version": self._count}
        self.pages[f"/schemas/ids/{page['id']}"] = self.pages[f"/schemas/guids/{page['guid']}"] = page
        if subject:
            page["subject"] = subject
            self.pages[f"/subjects/{subject}/versions/{page['version']}"] = page
        return page

    def client(self):
        from confluent_kafka.schema_registry import SchemaRegistryClient

        return SchemaRegistryClient({"url": self.url})

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def record_schema(name="Event", **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": kind} for key, kind in fields.items()],
    }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        path, query = unquote(urlsplit(self.path).path), dict(parse_qsl(urlsplit(self.path).query))
        pages = self.server.pages
        page = pages.get((path, query.get("subject")), pages.get(path))
        if self.server.away:
            self._answer(503, {})
        elif (
            self.headers["Authorization"]
            != "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        ):
            self._answer(401, {"error_code": 401})
        elif page is None:
            self._answer(
                404, {"error_code": 40403 if path.startswith("/schemas/ids/") else 404, "message": ""}
            )
        elif page.get("schemaType") == "PROTOBUF" and query.get("format") != "serialized":
            self._answer(200, page | {"schema": 'syntax = "proto3";'})
        else:
            self._answer(200, page)

    def do_POST(self):
        """Registers a schema, or looks one up."""
        subject = unquote(urlsplit(self.path).path.split("/")[2])
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        own = (each for each in self.server.pages.values() if each.get("subject") == subject)
        known = next((each for each in own if each["schema"] == given["schema"]), None)
        self._answer(200, known or self.server.add(given, subject))

    def _answer(self, status, page):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *arguments):
        pass
