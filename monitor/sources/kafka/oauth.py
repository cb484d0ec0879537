"""Tokens for SASL's OAUTHBEARER, by OAuth's grant of client credentials (RFC 6749, section 4.4)."""

import contextlib
import json
import logging
import math
import re
import threading
from functools import cache
from http.client import HTTPException, HTTPResponse
from time import monotonic
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode, urlsplit
from urllib.request import Request

from kafka.errors import RetriableError
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.base.https import call
from monitor.sources.kafka.settings import OAuth

_ASSUMED_LIFE = 60  # seconds, where the server does not say
# A broker may refuse a token long before it expires, as after a change of keys.
_LONGEST_REUSE = 300  # seconds
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1, 30  # seconds between two attempts
_MOST_BYTES = 2**20
_REFUSALS = (400, 401, 403)
# Nothing else that a server says is shown, since it may repeat the secret.
_CODES = (
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
    "access_denied",
)


class NoToken(RetriableError):  # type: ignore[misc]
    """kafka-python closes the connection with it, and tries again."""

    def __str__(self) -> str:
        return str(self.args[0])


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """kafka-python asks at each new connection, and again shortly before the broker ends its session."""

    def __init__(self, settings: OAuth) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._token = self._problem = ""
        self._expires = self._next_attempt = -math.inf
        self._pause = _SHORTEST_PAUSE
        self._in_body = False

    def token(self) -> str:
        with self._lock:
            if monotonic() >= self._next_attempt:
                self._renew()
            if self._problem and monotonic() >= self._expires:
                server = urlsplit(self._settings.token_url.get_secret_value()).netloc
                raise NoToken(f"the token server at {server} {self._problem}")
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._settings.extensions

    def _renew(self) -> None:
        asked = monotonic()
        try:
            self._token, life = _granted(self._answer())
        except NoToken as error:
            self._problem, self._next_attempt = str(error), monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        else:
            self._problem, self._pause, self._expires = "", _SHORTEST_PAUSE, asked + life
            self._next_attempt = asked + max(_SHORTEST_PAUSE, min(life / 2, _LONGEST_REUSE))

    def _answer(self) -> dict[str, Any]:
        """Every server should take the login in a header, but some take it only in the body."""
        refusals = set()
        for in_body in (self._in_body, not self._in_body):
            try:
                with self._post(in_body) as response:
                    self._in_body = in_body
                    return _parsed(response)
            except HTTPError as error:
                with error:
                    if error.code not in _REFUSALS:
                        raise NoToken(
                            f"answers HTTP {error.code} (check it, and kafka.sasl.token_url)"
                        ) from None
                    code = _parsed(error).get("error")
                refusals.add(f"HTTP {error.code} {code}" if code in _CODES else f"HTTP {error.code}")
            except (OSError, HTTPException, ValueError) as error:
                cause = (
                    getattr(error, "reason", error) if isinstance(error, OSError) else type(error).__name__
                )
                raise NoToken(f"does not answer: {cause} (check it, and kafka.sasl.token_url)") from None
        raise NoToken(
            f"refuses the login: {' and '.join(sorted(refusals))} "
            "(check kafka.sasl.client_id, client_secret and scope)"
        )

    def _post(self, in_body: bool) -> HTTPResponse:
        settings = self._settings
        client, secret = settings.client_id, settings.client_secret.get_secret_value()
        form = {"grant_type": "client_credentials"}
        form |= {"scope": settings.scope} if settings.scope else {}
        form |= {"client_id": client, "client_secret": secret} if in_body else {}
        request = Request(
            settings.token_url.get_secret_value(), urlencode(form).encode(), {"Accept": "application/json"}
        )
        return call(request, None if in_body else (quote_plus(client), quote_plus(secret)))


@cache
def shared_tokens(settings: OAuth) -> Tokens:
    """One for all the connections with these settings."""
    for name in ("kafka.net.connection", "kafka.protocol.parser"):
        logging.getLogger(name).addFilter(_has_no_token)
    return Tokens(settings)


def _has_no_token(record: logging.LogRecord) -> bool:
    """At the level DEBUG, kafka-python logs every request whole."""
    return "auth=Bearer " not in record.getMessage()


def _parsed(response: HTTPResponse | HTTPError) -> dict[str, Any]:
    with contextlib.suppress(OSError, HTTPException, ValueError, RecursionError):
        if isinstance(found := json.loads(response.read(_MOST_BYTES)), dict):
            return found
    return {}


def _granted(answer: dict[str, Any]) -> tuple[str, float]:
    """The token, and the seconds that it lasts."""
    token = answer.get("access_token")
    if not (isinstance(token, str) and re.fullmatch("[!-~]+", token)):
        raise NoToken("answers without a usable access_token (check kafka.sasl.token_url)")
    with contextlib.suppress(ValueError):
        if 0 < (life := float(str(answer.get("expires_in")))) < math.inf:
            return token, life
    return token, _ASSUMED_LIFE
