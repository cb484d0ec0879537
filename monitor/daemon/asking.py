"""Asking a running daemon, for `status` and `explain`."""

from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

from pydantic import TypeAdapter, ValidationError

from monitor.analysis.explanation import Explanation, Row
from monitor.base.errors import InputError, RunError
from monitor.base.written import Configuration
from monitor.config import Config, load_config

T = TypeVar("T")

_USUAL = Path("monitor.yaml")
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_PATIENCE = 150  # seconds


def listening(config: Configuration | None) -> str:
    """Where a daemon with this configuration answers on this machine."""
    given = _USUAL if config is None and _USUAL.exists() else config
    host, port = Config.model_fields["listen"].default if given is None else load_config(given).listen
    host = _EVERYWHERE.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def explanation(address: str, model: str | None, since: object, metric: str | None) -> Explanation:
    query = {"format": "full", "model": model, "since": since, "metric": metric}
    return Explanation(*fetch(address, "api/explain", query, tuple[str, list[Row], list[str]]))


def fetch(address: str, route: str, query: Mapping[str, object], shape: type[T]) -> T:
    url, given = _url(address), {name: value for name, value in query.items() if value is not None}
    try:
        with build_opener(ProxyHandler({})).open(
            f"{url}{route}?{urlencode(given)}", timeout=_PATIENCE
        ) as answer:
            return TypeAdapter(shape).validate_json(answer.read())
    except HTTPError as error:
        with error:
            if refusal := {400: InputError, 503: RunError}.get(error.code):
                raise refusal(error.read(2000).decode(errors="replace").strip()) from None
        raise RunError(f"{url} answers with status {error.code}. Is it the daemon's address?") from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise RunError(
            f"no daemon answers at {url}: {getattr(cause, 'strerror', None) or cause}. "
            "Start one with `monitor run`, or give its address."
        ) from None
    except ValidationError:
        raise RunError(f"{url} is not a daemon of this version. Open it in a browser instead.") from None


def _url(address: str) -> str:
    """
    >>> [_url(each) for each in ("9108", "box:80", "https://box/monitor")]
    ['http://127.0.0.1:9108/', 'http://box:80/', 'https://box/monitor/']
    """
    hosted = f"127.0.0.1:{address}" if address.isdigit() else address
    try:
        parts = urlsplit(hosted if "://" in hosted else f"http://{hosted}")
        plain = (
            address.isascii() and " " not in address and not (parts.username or parts.query or parts.fragment)
        )
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            return parts.geturl().rstrip("/") + "/"
    except ValueError:
        pass
    raise InputError("ADDRESS: write HOST:PORT, as in 127.0.0.1:9108, or an http(s) URL without a password.")
