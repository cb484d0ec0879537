"""Calls to the web services that the configuration names."""

import ssl
from base64 import b64encode
from http.client import HTTPResponse
from pathlib import Path
from urllib.request import Request, urlopen

_PATIENCE = 3  # seconds


def trusting(ca_file: Path | None = None) -> ssl.SSLContext:
    """Python 3.13 began to refuse many private authorities, which other clients accept."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def call(request: Request, login: tuple[str, str] | None) -> HTTPResponse:
    """The user and the password do not follow a redirect."""
    if login:
        request.add_unredirected_header(
            "Authorization", f"Basic {b64encode(':'.join(login).encode()).decode()}"
        )
    response: HTTPResponse = urlopen(
        request, timeout=_PATIENCE, context=trusting() if request.type == "https" else None
    )
    return response
