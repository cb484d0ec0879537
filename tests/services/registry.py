"""The two calls of a schema registry's REST interface that a reader makes."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro

from tests.services.brokers import PASSWORD, USER


class SchemaRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://{USER}:{PASSWORD}@127.0.0.1:{self.server_port}"
        self.pages = {}
        self.away = False
        self.requests = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def register(self, schema, **details):
        """A function that frames a record of this schema."""
        number = len(self.pages) + 1
        self.pages[f"/schemas/ids/{number}"] = {"schema": json.dumps(schema), **details}

        def encode(record, whole_schema=schema):
            body = io.BytesIO()
            if isinstance(record, bytes):
                body.write(record)
            else:
                fastavro.schemaless_writer(body, whole_schema, record)
            return b"\0" + number.to_bytes(4) + body.getvalue()

        return encode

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
        path = self.path.partition("?")[0]
        login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.server.away:
            status, page = 503, {}
        elif self.headers["Authorization"] != login:
            status, page = 401, {"error_code": 401}
        elif path in self.server.pages:
            status, page = 200, self.server.pages[path]
        else:
            status, page = 404, {"error_code": 40403 if path.startswith("/schemas/ids/") else 404}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *arguments):
        pass
