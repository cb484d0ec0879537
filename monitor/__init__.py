"""Rolling quality metrics for production models, the same live and offline.

Only the names in `__all__` are public. Every submodule is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monitor.base.errors import InputError, RunError

if TYPE_CHECKING:
    from monitor.api import compare, evaluate, explain, replay, report
    from monitor.river_adapter import RiverMetric

__all__ = ["InputError", "RiverMetric", "RunError", "compare", "evaluate", "explain", "replay", "report"]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """Polars and NumPy load on first use, so that `monitor --help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module("monitor.river_adapter" if name == "RiverMetric" else "monitor.api"), name)
