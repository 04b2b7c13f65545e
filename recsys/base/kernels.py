"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numba.extending

Function = TypeVar("Function", bound=Callable[..., Any])
# Inside a kernel, numba tells Python's integers from NumPy's only by their width and sign.
Integer: TypeAlias = Any


def intrinsic(lowering: Callable[..., Any]) -> Callable[..., Any]:
    """Machine code for kernels to call, which pass it all its arguments but the first."""
    return numba.extending.intrinsic(lowering)


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, so that `map_blocks` can thread it.

    numba's disk cache watches only the file of the function itself: after changing a kernel
    that other files call, delete the `__pycache__` folders.
    """
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
