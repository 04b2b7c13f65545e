"""A hint that lets a kernel fetch the next sparse row while it works on this one."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from recsys.base.kernels import intrinsic


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start to load `array[position]` into the cache. A position out of range does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, into_every_level, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(hint, [address, for_reading, into_every_level, as_data])

    return types.void(array, types.int64), emit
