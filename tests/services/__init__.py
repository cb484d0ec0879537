"""Real programs for the tests, each on a free port of the loopback address."""

import contextlib
import itertools
import os
import random
import socket
import subprocess
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

PATIENCE = 300  # seconds. It only ends a test that hangs, so it is far more than a slow machine needs.

_BLOCK = 10_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 22)
_PORTS = itertools.cycle(random.sample(range(_BLOCK, _BLOCK + 1000), 1000))


def wait_until(condition, timeout=PATIENCE, explain=lambda: ""):
    """The first true result of `condition()`. `explain()` adds to the failure if none comes."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s\n{explain()}"
        time.sleep(0.05)
    return result


def free_port():
    """From this worker's own block. The system could give one that it chose to a client meanwhile."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def get(url):
    """The status and text of a page, or (None, "") while nothing answers."""
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


class Process:
    """A program whose output goes to a file, and that can be stopped and started again."""

    def __init__(self, log_file):
        self.log_file = log_file
        self.process = None

    def launch(self, command, **options):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_until(self, condition, timeout=PATIENCE):
        """Like `wait_until`, but fails at once, with the log, if the program ends."""

        def while_alive():
            result = condition()
            assert result or self.process.poll() is None, (
                f"exit {self.process.returncode}\n{self.log[-5000:]}"
            )
            return result

        return wait_until(while_alive, timeout, lambda: self.log[-5000:])

    def exit_status(self, timeout=PATIENCE):
        wait_until(lambda: self.process.poll() is not None, timeout, lambda: self.log[-5000:])
        return self.process.returncode

    def stop(self):
        self.process.terminate()
        return self.exit_status()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
