"""Vector operations on a block of rows, with one uint16 lane for each row.

numba's loops would keep the lanes in memory between steps. These stay in registers, on whatever
vector unit LLVM finds. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 256
BINNED_AT_ONCE = 64

_VECTOR = ir.VectorType(ir.IntType(16), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@intrinsic
def zeros(typing: Any) -> Any:
    return _lanes(), lambda *_: _VECTOR(None)


@intrinsic
def move(typing: Any, leaves: Any, bins: Any, low: Any, width: Any, old: Any, new: Any) -> Any:
    """Rows in leaf `old` whose bin is in [low, low + width] go to leaf `new`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        leaves, bins, *numbers = arguments
        low, width, old, new = (_spread(builder, number, LANES) for number in numbers)
        inside = builder.icmp_unsigned("<=", builder.sub(bins, low), width)
        moving = builder.and_(inside, builder.icmp_unsigned("==", leaves, old))
        return builder.select(moving, new, leaves)

    return _lanes(_lanes, _lanes, *[types.uint16] * 4), emit


@intrinsic
def add(typing: Any, leaves: Any, bins: Any, low: Any, width: Any, amount: Any) -> Any:
    """Rows whose bin is in [low, low + width] go `amount` leaves further."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        leaves, bins, *numbers = arguments
        low, width, amount = (_spread(builder, number, LANES) for number in numbers)
        inside = builder.icmp_unsigned("<=", builder.sub(bins, low), width)
        return builder.select(inside, builder.add(leaves, amount), leaves)

    return _lanes(_lanes, _lanes, *[types.uint16] * 3), emit


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """`array[at : at + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.load(_address(builder, data, arguments[1], _VECTOR), align=2)

    return _lanes(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """`array[at : at + LANES] = lanes`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        builder.store(arguments[2], _address(builder, data, arguments[1], _VECTOR), align=2)

    return types.void(array, types.int64, _lanes), emit


@intrinsic
def find_bins(typing: Any, values: Any, start: Any, edges: Any, bins: Any, at: Any) -> Any:
    """From `bins[at]` on, write the bins of BINNED_AT_ONCE floats from `values[start]` on.

    A bin is 0 for NaN, and otherwise 1 plus the number of edges below the value.
    """
    floats, counts, shorts = (
        ir.VectorType(kind, BINNED_AT_ONCE)
        for kind in (ir.FloatType(), ir.IntType(32), ir.IntType(16))
    )

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, steps, target = (
            context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 2, 3)
        )
        block = builder.load(_address(builder, source.data, arguments[1], floats), align=4)
        is_number = builder.fcmp_ordered("==", block, block)
        total = cgutils.alloca_once_value(builder, builder.zext(is_number, counts))
        with cgutils.for_range(builder, steps.nitems) as loop:
            edge = builder.load(builder.gep(steps.data, [loop.index]))
            above = builder.fcmp_ordered(">", block, _spread(builder, edge, BINNED_AT_ONCE))
            builder.store(builder.add(builder.load(total), builder.zext(above, counts)), total)
        found = builder.trunc(builder.load(total), shorts)
        builder.store(found, _address(builder, target.data, arguments[4], shorts), align=2)

    return types.void(values, types.int64, edges, bins, types.int64), emit


def _address(builder: Any, data: Any, at: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


def _spread(builder: Any, number: Any, count: int) -> Any:
    empty = ir.VectorType(number.type, count)(None)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), count)(None))
