"""What a PostgreSQL state refuses before it connects."""

import subprocess
import sys

import pytest

from monitor.errors import InputError
from monitor.stores.postgres.database import Database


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
