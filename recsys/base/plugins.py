"""Classes named in the config, built in or from the user's own module."""

import importlib
from collections.abc import Mapping
from typing import TypeVar

from recsys.base.errors import InputError

Base = TypeVar("Base")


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
