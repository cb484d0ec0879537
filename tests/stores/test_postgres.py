"""Reaching PostgreSQL: what is refused beforehand, several hosts, and a pooler."""

import contextlib
import json
import subprocess
import sys

import pytest

from monitor.base.errors import InputError
from monitor.config import load_config
from monitor.stores.postgres.connection import Conflict
from monitor.stores.postgres.database import Database
from monitor.stores.postgres.journal import Journal
from monitor.stores.store import Away
from tests.commands.cli import succeeds
from tests.daemon.scenes import START
from tests.daemon.test_shared import Hand, prediction
from tests.services import pgbouncer, wait_until
from tests.services.postgres import PASSWORD, Postgres, programs, query, url_of

SETTINGS = "SELECT name, setting FROM pg_settings"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:se@cret@127.0.0.1/state",
        "postgresql://user:se/cret@127.0.0.1/state",
        "postgresql://user:se%zzcret@127.0.0.1/state",
        "postgresql://user:se%ffcret@127.0.0.1/state",
        "postgresql://user:secret/state",
        "postgresql://user:secret@[::1/state",
        "postgresql://127.0.0.1/state?password=se&cret",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="Percent-encode") as refusal:
        Database(url)
    assert "cret" not in str(refusal.value)
    assert refusal.value.__context__ is None


def test_a_database_is_named_without_its_password():
    for url in ("postgresql://user:se%40cret@127.0.0.1/state", "postgres://127.0.0.1/state?password=secret"):
        assert str(Database(url)) == "PostgreSQL at 127.0.0.1:5432/state"


def test_without_the_extra_the_message_says_which_to_install():
    without = "import sys; sys.modules['psycopg'] = None; import monitor.stores.postgres"
    failure = subprocess.run([sys.executable, "-c", without], capture_output=True, text=True).stderr
    assert "InputError: state: PostgreSQL needs the extra `postgres`" in failure


@pytest.mark.parametrize(
    ("hosts", "named"),
    [("a:1,b:2/s", "a:1,b:2/s"), ("a,b:2/s", "a:5432,b:2/s"), ("a,b/s?port=7", "a:7,b:7/s")],
)
def test_each_of_several_hosts_is_named_with_its_port(hosts, named):
    assert str(Database(f"postgresql://{hosts}")) == f"PostgreSQL at {named}"


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def started(stack, server):
    stack.callback(server.remove)
    server.start()
    return server


def replica(stack, url, **options):
    hand = Hand(url, **options)
    stack.enter_context(hand.database)
    return hand


@pytest.fixture
def pair(stack):
    """A standby and its primary."""
    if not programs():
        pytest.skip("PostgreSQL is not installed")
    primary = started(stack, Postgres())
    return started(stack, Postgres(standby_of=primary)), primary


def catch_up(standby, primary):
    [(written,)] = query(primary.url(), "SELECT pg_current_wal_lsn()::text")
    wait_until(lambda: query(standby.url(), f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0])


@pytest.mark.service
def test_a_replica_passes_over_a_standby_until_it_is_promoted(stack, pair):
    standby, primary = pair
    hand = replica(stack, url_of(pair, "postgres"))
    hand.send(0, prediction("a"))
    catch_up(standby, primary)
    primary.kill()
    with pytest.raises(Away):
        hand.send(0, prediction("b"))
    with pytest.raises(Away, match=f"{standby.port} failed: session is read-only; .*{primary.port}") as away:
        hand.send(0, prediction("b"))
    assert PASSWORD not in str(away.value)
    query(standby.url(), "SELECT pg_promote()")
    hand.send(0, prediction("b"))
    assert hand.value("predictions") == 2


@pytest.mark.service
def test_a_standby_serves_inspect_and_whoever_asks_for_it(pair, tmp_path, monkeypatch):
    standby, primary = pair
    model = {"task": "binary", "predictions": "events", "label_wait": "1h"}
    (file := tmp_path / "monitor.yaml").write_text(
        json.dumps({"state": standby.url(), "models": {"m": model}})
    )
    with Database(primary.url()) as database, database.catalog() as catalog:
        Journal(database, catalog.open("m", load_config(file).models["m"].fingerprint()).prefix, "m")
        catalog.commit()
    catch_up(standby, primary)
    shown = succeeds("inspect", "--rejected", "--config", file)
    file.write_text(json.dumps({"state": primary.url(), "models": {"m": model}}))
    assert shown == succeeds("inspect", "--rejected", "--config", file)

    def is_standby(url):
        with Database(url) as database:
            return database.run("SELECT pg_is_in_recovery()")[0][0]

    url = url_of(pair, "postgres")
    assert not is_standby(url)
    assert is_standby(f"{url}?target_session_attrs=any")
    monkeypatch.setenv("PGTARGETSESSIONATTRS", "any")
    assert is_standby(url)


@pytest.fixture
def pooled(postgres, stack):
    """`pooled(mode, size)` is the URL of a new database, by way of that many server connections."""
    if not pgbouncer.program():
        pytest.skip("PgBouncer is not installed")
    name = postgres.database().rpartition("/")[2]
    query(postgres.url(), f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    return lambda mode, size: started(stack, pgbouncer.PgBouncer(postgres, mode, size)).url(name)


@pytest.mark.parametrize(("mode", "size"), [("session", 2), ("transaction", 1), ("transaction", 2)])
def test_replicas_start_and_work_behind_a_pooler(pooled, stack, mode, size):
    url = pooled(mode, size)
    first, second = replica(stack, url), replica(stack, url)
    for number in range(10):
        first.send(0, prediction(number))
        second.send(1, {"id": number, "ts": START + 1, "label": int(number < 7)})
    first.model.sync()
    first.model.fold()
    assert first.value("precision") == second.value("precision") == 0.7


def test_our_settings_hold_for_us_and_for_no_other_client_of_the_pooler(pooled, stack):
    url = pooled("transaction", 1)
    before = query(url, SETTINGS)
    hand = replica(stack, url)
    for number in range(3):
        hand.send(0, prediction(number))
    ours = {("lock_timeout", "2000"), ("enable_seqscan", "off"), ("transaction_isolation", "read committed")}
    assert ours <= set(hand.database.run(SETTINGS))
    with hand.database.transaction(snapshot=True):
        assert hand.database.run("SHOW transaction_isolation") == [("repeatable read",)]
    assert query(url, SETTINGS) == before
    assert query(url, "SELECT name FROM pg_prepared_statements") == []
    assert query(url, "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()") == []


def test_a_replica_that_freezes_behind_a_pooler_is_cut_off(pooled, stack):
    url = pooled("transaction", 2)
    frozen, other = replica(stack, url), replica(stack, url, patience=0)

    def freeze():
        with frozen.model.amending(), pytest.raises(Conflict):
            other.model.journal.advance(1)  # a statement outside any transaction

    with pytest.raises(Away):
        freeze()
    assert (frozen.database.breaks, other.database.breaks) == (1, 0)
    other.send(0, prediction("a"))
    assert other.value("predictions") == 1


def test_a_pooler_in_statement_mode_is_named_as_the_cause(pooled):
    url = pooled("statement", 1)
    before = query(url, SETTINGS)
    with pytest.raises(Away, match="statement pooling mode"):
        Hand(url)
    assert query(url, SETTINGS) == before
