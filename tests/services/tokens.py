"""An OAuth server that grants client credentials. Its tokens are JWTs with no signature."""

import base64
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

from tests.services.brokers import SCOPE

CLIENT, SECRET = "the:monitor", "staple+battery &=%41é"


class TokenServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.sasl = {
            "mechanism": "OAUTHBEARER",
            # A port may come again, and clients keep their tokens by URL.
            "token_url": f"http://127.0.0.1:{self.server_port}/{uuid.uuid4().hex}",
            "client_id": CLIENT,
            "client_secret": SECRET,
            "scope": SCOPE,
        }
        self.life = 3600  # seconds
        self.login_in = "header"  # or "body"
        self.away = False
        self.answer = None  # a status and a body, in place of a token
        self.requests, self.granted = 0, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def grant(self, form, authorization):
        if self.login_in == "body":
            login = [form.get("client_id"), form.get("client_secret")]
        else:
            pair = base64.b64decode(authorization.removeprefix("Basic ")).decode()
            login = list(map(unquote_plus, pair.split(":")))
        if login != [CLIENT, SECRET]:
            return 401, {"error": "invalid_client", "error_description": f"{login} is unknown"}
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        claims = {"sub": CLIENT, "exp": time.time() + self.life, "scope": form.get("scope", "none")}
        parts = [base64.urlsafe_b64encode(json.dumps(each).encode()) for each in ({"alg": "none"}, claims)]
        self.granted.append(b".".join([*parts, b""]).replace(b"=", b"").decode())
        return 200, {"access_token": self.granted[-1], "token_type": "Bearer", "expires_in": self.life}

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests += 1
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.server.away:
            return
        status, page = self.server.answer or self.server.grant(form, self.headers.get("Authorization", ""))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(page if isinstance(page, bytes) else json.dumps(page).encode())

    def log_message(self, *arguments):
        pass
