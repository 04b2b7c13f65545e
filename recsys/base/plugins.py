"""Names that are imported only when they are needed: a package's, or a class in the config."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from recsys.base.errors import InputError

Base = TypeVar("Base")


def lazy_names(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the module of each name."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find


def find_class(
    name: str, built_in: Mapping[str, str], base: type[Base], setting: str
) -> type[Base]:
    """The subclass of `base` that `name` stands for: a key of `built_in`, or `module:Class`."""
    module, _, attribute = built_in.get(name, name).partition(":")
    if not (module and attribute):
        choices = ", ".join(built_in)
        raise InputError(f"{setting}: {name!r} is unknown; use one of {choices}, or module:Class")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{setting}: cannot load {name!r} ({error}); install its module or put it on PYTHONPATH"
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{setting}: {name!r} must be a subclass of {base.__name__}")
    return found
