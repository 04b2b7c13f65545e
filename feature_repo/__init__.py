"""Feast definitions and store plug-ins. Importing this package does not import Feast."""

from recsys.base.plugins import lazy_names

_MODULES = {
    "FeastSource": "source",
    "drop_online": "publishing",
    "drop_erased": "publishing",
    "erase_users": "publishing",
    "feast_objects": "definitions",
    "feature_table": "rows",
    "load_online": "publishing",
    "open_repo": "repo",
    "open_service": "serving",
    "open_store": "repo",
    "register": "repo",
}
__all__ = list(_MODULES)
__getattr__ = lazy_names(__name__, _MODULES)
