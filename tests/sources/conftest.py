import pytest

from tests.services.registry import SchemaRegistry
from tests.sources import wire


@pytest.fixture
def server():
    with SchemaRegistry() as registry:
        yield registry


@pytest.fixture
def descriptor(tmp_path):
    (tmp_path / "events.desc").write_bytes(wire.descriptor())
    return tmp_path / "events.desc"
