"""Rolling quality metrics for production models, the same live and offline.

Only the names in `__all__` are public. Every submodule is private and may change.
"""
