"""A PostgreSQL server of its own, which asks for a password."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.services import Process, free_port

USER, PASSWORD = "monitor", "correct-horse-staple"


def programs():
    """The folder of the server's programs, or None. Debian keeps them off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    found = shutil.which("initdb") or next(iter(debian), None)
    return found and Path(found).resolve().parent


class Server(Process):
    """A program that refuses to be root. Its folder is its own, since no other user may enter pytest's."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        super().__init__(self.folder / "server.log")
        self._as = {"cwd": self.folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in self._as:
            shutil.chown(self.folder, "nobody")
        self.port = free_port()

    def remove(self):
        self.kill()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return url_of([self], database)

    def _answers(self):
        try:
            return query(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False


class Postgres(Server):
    def __init__(self, standby_of=None, **settings):
        super().__init__()
        self._settings = {"listen_addresses": "127.0.0.1", "port": self.port, **settings}
        (self.folder / "password").write_text(PASSWORD)
        program, *options = (
            f"pg_basebackup -d {standby_of.url()} --write-recovery-conf --checkpoint fast"
            if standby_of
            else f"initdb -U {USER} --pwfile password -A scram-sha-256 -E UTF8 --no-locale"
        ).split()
        command = [programs() / program, *options, "-D", "data", "--no-sync"]
        subprocess.run(command, check=True, capture_output=True, **self._as)

    def start(self):
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        self.launch([programs() / "postgres", "-D", "data", "-k", "", *settings], **self._as)
        self.wait_until(self._answers)

    def kill(self):
        """As a crash would: the next start has to recover."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def database(self):
        """The URL of a new, empty one."""
        name = f"state_{uuid.uuid4().hex[:8]}"
        query(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


def url_of(servers, database):
    return (
        f"postgresql://{USER}:{PASSWORD}@{','.join(f'127.0.0.1:{each.port}' for each in servers)}/{database}"
    )


def query(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
