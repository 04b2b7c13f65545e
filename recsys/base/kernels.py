"""The one way that kernels are compiled."""

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numba.extending
import platformdirs
import xxhash

Function = TypeVar("Function", bound=Callable[..., Any])
# Inside a kernel, numba tells Python's integers from NumPy's only by their width and sign.
Integer: TypeAlias = Any

_CACHE = Path(
    os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("recsys") / "kernels"
)
_compiled_modules: set[str] = set()


def intrinsic(lowering: Callable[..., Any]) -> Callable[..., Any]:
    """Machine code for kernels to call, which pass it all its arguments but the first."""
    _compiled_modules.add(lowering.__module__)
    return numba.extending.intrinsic(lowering)


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, so that `map_blocks` can thread it.

    The machine code is kept in the user's cache, so each install compiles it once.
    """
    _compiled_modules.add(function.__module__)
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    config: Any = numba.config
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(_CACHE / _sources(function.__module__))
    with suppress(RuntimeError):  # With nowhere to write, each process compiles for itself.
        compiled.enable_caching()
    config.CACHE_DIR = theirs
    return cast(Function, compiled)


@cache
def _sources(name: str) -> str:
    """A hash of a module and of the kernels that it imports, which numba's cache would overlook."""
    module = sys.modules[name]
    imported = {
        own.__name__ if inspect.ismodule(own) else getattr(own, "__module__", "")
        for own in vars(module).values()
    }
    called = sorted(imported & _compiled_modules - {name})
    return xxhash.xxh3_64_hexdigest(
        (inspect.getsource(module) + "".join(map(_sources, called))).encode()
    )
