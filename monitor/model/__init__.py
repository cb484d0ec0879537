"""One model: events in, readings out, and all of it in a store."""

from monitor.model.model import Model

__all__ = ["Model"]
