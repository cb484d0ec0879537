"""The `monitor` command, called in this process."""

import contextlib
import io
import logging
import sys
from typing import NamedTuple
from unittest import mock

from monitor.commands import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def monitor(*arguments, stdin=b""):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.multiple(
            sys, argv=["monitor", *map(str, arguments)], stdin=io.TextIOWrapper(io.BytesIO(stdin))
        ),
        mock.patch.object(logging.getLogger("monitor"), "handlers", [logging.StreamHandler(err)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit:
            status = exit.code or 0
    return Outcome(status, out.getvalue(), err.getvalue())


def succeeds(*arguments, **options):
    outcome = monitor(*arguments, **options)
    assert outcome.status == 0, outcome.err
    return outcome


def refusal(*arguments, **options):
    """The message of a command that must end with exit status 2."""
    outcome = monitor(*arguments, **options)
    assert outcome.status == 2, outcome
    return outcome.err
