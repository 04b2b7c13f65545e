"""The asset graph and the command line. Importing this package does not import Dagster."""

import importlib
from typing import Any

_MODULES = {
    "Project": "project",
    "build_definitions": "graph",
    "check": "runs",
    "run": "runs",
    "tune": "tuning",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
