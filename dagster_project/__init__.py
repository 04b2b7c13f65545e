"""The asset graph and the command line. Importing this package does not import Dagster."""

from recsys.base.plugins import lazy_names

_MODULES = {
    "Project": "project",
    "build_definitions": "graph",
    "check": "runs",
    "run": "runs",
    "tune": "tuning",
}
__all__ = list(_MODULES)
__getattr__ = lazy_names(__name__, _MODULES)
