"""The shared store: a PostgreSQL database that any number of replicas write to."""

from importlib.util import find_spec

from monitor.base.errors import InputError

if not find_spec("psycopg"):
    raise InputError(
        "state: PostgreSQL needs the extra `postgres`. In a clone of the project: pip install '.[postgres]'"
    )
