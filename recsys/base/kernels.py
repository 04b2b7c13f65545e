"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, so that `map_blocks` can thread it.

    numba's disk cache watches only the file of the function itself: after changing a kernel
    that other files call, delete the `__pycache__` folders.
    """
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
