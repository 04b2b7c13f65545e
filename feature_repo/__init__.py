"""Feast definitions and store plug-ins. Importing this package does not import Feast."""

import importlib
from typing import Any

_MODULES = {
    "FeastSource": "source",
    "drop_online": "redis_store",
    "feast_objects": "definitions",
    "feature_table": "rows",
    "load_online": "redis_store",
    "open_repo": "repo",
    "open_service": "serving",
    "open_store": "repo",
    "register": "repo",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
