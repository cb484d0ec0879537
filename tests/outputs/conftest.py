import pytest

from tests.services import PATIENCE


@pytest.fixture(autouse=True)
def _whole_pages(monkeypatch):
    """On a slow machine a page would go out with parts missing."""
    monkeypatch.setattr("monitor.daemon.web.answers._PATIENCE", PATIENCE)
