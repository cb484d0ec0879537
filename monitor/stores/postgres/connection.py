"""One connection, made when it is needed, and what its failures mean. No message holds the password."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any

import psycopg
from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict

from monitor.base.errors import InputError, RunError
from monitor.stores.store import Away

# The URL may override these. With them, a server that has vanished is noticed in half a minute.
_DEFAULTS = {
    "application_name": "model-quality-monitor",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
_OLDEST_SERVER = 14  # the first that can scan a range of pages
# Statistics lag behind tables that grow this fast, and only an index scan locks rows in key order.
_SETTINGS = """
    SET {0} enable_seqscan = off; SET {0} enable_bitmapscan = off; SET {0} jit = off;
    SET {0} plan_cache_mode = force_generic_plan; SET {0} application_name = {{}};
    SET {0} lock_timeout = '2s'; SET {0} idle_in_transaction_session_timeout = '10min';
"""
_FOR_SESSION = sql.SQL(_SETTINGS.format("SESSION") + "SET default_transaction_isolation = 'read committed'")
_FOR_TRANSACTION = sql.SQL(_SETTINGS.format("LOCAL") + "SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
# No timeout of the server's own reaches a client that froze while rows were on their way.
_END_STALLED = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND application_name = current_setting('application_name')
        AND wait_event_type = 'Client' AND xact_start IS NOT NULL
        AND state_change < now() - make_interval(secs => %s)
        AND pid IN (
            SELECT pid FROM pg_locks JOIN pg_class ON oid = relation WHERE starts_with(relname, 'monitor_')
        )
"""
_AWAY = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    errors.IdleInTransactionSessionTimeout,
    errors.ReadOnlySqlTransaction,  # a standby, until it is promoted
    errors.UndefinedTable,  # a rebuild has replaced it, which opening the state again will show
)


class Conflict(Away):
    """The transaction is rolled back, and may be tried again."""

    def __init__(self) -> None:
        super().__init__("another replica is in the way")


class Connection:
    """`patience` is how many seconds a replica that has gone silent may keep the others waiting.

    Of several hosts it takes the first that can be written to, or if `read_only` the first that answers.
    """

    def __init__(self, url: str, patience: float, *, read_only: bool = False) -> None:
        self._options: dict[str, Any] = _DEFAULTS | _parsed(url)
        if not read_only and "PGTARGETSESSIONATTRS" not in os.environ:
            self._options.setdefault("target_session_attrs", "read-write")
        # PgBouncer would pass a name that is given at login on to the clients that have none.
        self._name = self._options.pop("application_name")
        self._patience = patience
        self._open: psycopg.Connection[Any] | None = None
        self._pooled = False  # if so, the session is ours only while a transaction lasts
        self._depth = 0
        self.breaks = 0  # after one, nobody knows whether the last commit went through

    def __str__(self) -> str:
        hosts, ports, name = (self._options.get(each, "") for each in ("host", "port", "dbname"))
        servers = zip(hosts.split(","), cycle(ports.split(",")))
        places = ",".join(f"{host or 'localhost'}:{port or 5432}" for host, port in servers)
        return f"PostgreSQL at {places}" + (f"/{name}" if name else "")

    def run(self, statement: str, *values: object) -> list[Any]:
        """The rows of one statement, if it gives any."""
        with self._configured() as connection:
            cursor = connection.execute(statement, values or None, binary=True)
            return cursor.fetchall() if cursor.description else []

    def copy(self, table: str, types: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        statement = f"COPY {table} FROM STDIN (FORMAT BINARY)"
        with self._configured() as connection, connection.cursor().copy(statement) as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)

    @contextlib.contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[None]:
        """Within another it is part of that one. A `snapshot` only reads, and sees a single moment."""
        if self._depth:
            yield
            return
        with self._explained() as connection, connection.transaction():
            self._depth += 1
            try:
                if self._pooled:
                    connection.execute(_FOR_TRANSACTION.format(self._name))
                if snapshot:
                    connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield
            finally:
                self._depth -= 1

    def broken(self, cause: str) -> Away:
        self.close()
        self.breaks += 1
        return Away(f"{self}: {cause}")

    def close(self) -> None:
        if self._open:
            self._open.close()
        self._open = None

    @contextlib.contextmanager
    def _configured(self) -> Iterator[psycopg.Connection[Any]]:
        """With our settings in force, which behind a pooler takes a transaction."""
        with (
            self._explained() as connection,
            self.transaction() if self._pooled else contextlib.nullcontext(),
        ):
            yield connection

    @contextlib.contextmanager
    def _explained(self) -> Iterator[psycopg.Connection[Any]]:
        """Inside a transaction, errors pass on to its end, where it has been rolled back."""
        if self._open and self._depth:
            yield self._open
            return
        try:
            self._open = self._open or self._connect()
            try:
                yield self._open
            except errors.LockNotAvailable:
                self.run(_END_STALLED, self._patience)
                raise Conflict from None
        except (errors.UniqueViolation, errors.DeadlockDetected):
            raise Conflict from None
        except _AWAY as error:
            raise self.broken(_cause(error)) from None
        except errors.InsufficientPrivilege as error:
            advice = "The user must be able to create tables, and own those named monitor_*"
            raise RunError(f"{self}: {_cause(error)}. {advice}.") from None
        except psycopg.Error as error:
            raise RunError(f"{self}: {_cause(error)}. The state is as it was at the last commit.") from None

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)
        if (version := connection.info.server_version // 10_000) < _OLDEST_SERVER:
            connection.close()
            raise RunError(f"{self} is version {version}. Use {_OLDEST_SERVER} or later.")
        # A pooler greets its clients with process ids of its own making.
        [(pid,)] = connection.execute("SELECT pg_backend_pid()")
        self._pooled = pid != connection.info.backend_pid
        if not self._pooled:
            connection.execute(_FOR_SESSION.format(self._name))
            connection.prepare_threshold = 1
        return connection


def _parsed(url: str) -> dict[str, Any]:
    """libpq quotes a URL that it cannot parse, and takes the rest of a password with @ or / for the host."""
    login = url.partition("://")[2].rpartition("@")[0]
    with contextlib.suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        if not set(login) & set("@/") and set(str(options.get("port", ""))) <= set("0123456789,"):
            return options
    raise InputError(
        "state: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, then any of libpq's parameters. "
        "Percent-encode special characters: @ is %40, / is %2F and % is %25."
    )


def _cause(error: psycopg.Error) -> str:
    """Where several hosts failed, psycopg lists them under the last one's failure, which may matter least."""
    first, *more = (error.diag.message_primary or str(error)).strip().split("\n")
    each_host = [line.partition("connection failed: ")[2] or line[2:] for line in more if line[:2] == "- "]
    return ("; ".join(each_host) or first).rstrip(".")
