"""Rolling quality metrics for production models, the same live and offline.

Only the names in `__all__` are public. Every submodule is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monitor.base.errors import InputError, RunError

if TYPE_CHECKING:
    from monitor.api import compare, evaluate, explain, replay
    from monitor.river_adapter import RiverMetric

__all__ = ["InputError", "RiverMetric", "RunError", "compare", "evaluate", "explain", "replay"]

_HOMES = dict.fromkeys(("compare", "evaluate", "explain", "replay"), "api") | {"RiverMetric": "river_adapter"}


def __getattr__(name: str) -> Any:
    """Polars and NumPy load on first use, so that `monitor --help` is quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(f"monitor.{_HOMES[name]}"), name)
