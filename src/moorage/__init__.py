"""Moorage: a fleet scheduler for Kubernetes.

The names here and in `moorage.plugins` are the public API. Everything else may change.
"""

from typing import TYPE_CHECKING

from moorage.model.core.errors import InputError, MoorageError, PluginError

__all__ = ["InputError", "MoorageError", "Plan", "PluginError", "load", "plan"]

if TYPE_CHECKING:
    from moorage._api import Plan, load, plan
else:

    def __getattr__(name: str) -> object:
        """The engine is imported on first use, so that --help and shell completion stay quick."""
        if name in __all__:
            from moorage import _api

            return getattr(_api, name)
        raise AttributeError(f"module 'moorage' has no attribute {name!r}")
