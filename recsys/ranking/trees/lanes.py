"""Vector operations on a block of rows, with one uint16 lane for each row.

numba's loops would keep the lanes in memory between steps. These stay in registers, on whatever
vector unit LLVM finds. Nothing here checks bounds.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from recsys.base.kernels import intrinsic

# LLVM handles a vector well only if its length is a power of two, so a block is several of them.
WIDTH, _PARTS = 64, 5
LANES = WIDTH * _PARTS  # A request's usual 300 candidates are one block.

_VECTOR = ir.VectorType(ir.IntType(16), WIDTH)
_BLOCK = ir.ArrayType(_VECTOR, _PARTS)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BLOCK))


@intrinsic
def zeros(typing: Any) -> Any:
    return _lanes(), lambda *_: _BLOCK(None)


@intrinsic
def move(typing: Any, leaves: Any, bins: Any, low: Any, width: Any, old: Any, new: Any) -> Any:
    """Rows in leaf `old` whose bin is in [low, low + width] go to leaf `new`."""

    def change(builder: Any, leaves: Any, inside: Any, old: Any, new: Any) -> Any:
        moving = builder.and_(inside, builder.icmp_unsigned("==", leaves, old))
        return builder.select(moving, new, leaves)

    return _lanes(_lanes, _lanes, *[types.uint16] * 4), partial(_emit_step, change)


@intrinsic
def add(typing: Any, leaves: Any, bins: Any, low: Any, width: Any, amount: Any) -> Any:
    """Rows whose bin is in [low, low + width] go `amount` leaves further."""

    def change(builder: Any, leaves: Any, inside: Any, amount: Any) -> Any:
        return builder.select(inside, builder.add(leaves, amount), leaves)

    return _lanes(_lanes, _lanes, *[types.uint16] * 3), partial(_emit_step, change)


@intrinsic
def ones(typing: Any) -> Any:
    return _lanes(), lambda *_: _BLOCK([_VECTOR([1] * WIDTH)] * _PARTS)


@intrinsic
def clear_inside(typing: Any, marks: Any, bins: Any, low: Any, width: Any) -> Any:
    """Rows whose bin is in [low, low + width] get the mark 0. It needs no comparison masks."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def call(name: str, *operands: Any) -> Any:
            kind = ir.FunctionType(_VECTOR, [_VECTOR] * 2)
            function = cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{WIDTH}i16")
            return builder.call(function, operands)

        marks, bins = (cgutils.unpack_tuple(builder, block) for block in arguments[:2])
        low, width = (_spread(builder, number) for number in arguments[2:])
        beyond = [call("llvm.usub.sat", builder.sub(part, low), width) for part in bins]
        parts = [call("llvm.umin", *pair) for pair in zip(marks, beyond, strict=True)]
        return cgutils.pack_array(builder, parts)

    return _lanes(_lanes, _lanes, types.uint16, types.uint16), emit


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """`array[at : at + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.load(_address(builder, data, arguments[1], _BLOCK), align=2)

    return _lanes(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """`array[at : at + LANES] = lanes`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        builder.store(arguments[2], _address(builder, data, arguments[1], _BLOCK), align=2)

    return types.void(array, types.int64, _lanes), emit


@intrinsic
def find_bins(typing: Any, values: Any, start: Any, edges: Any, bins: Any, at: Any) -> Any:
    """From `bins[at]` on, write the bins of WIDTH floats from `values[start]` on.

    A bin is 0 for NaN, and otherwise 1 plus the number of edges below the value.
    """
    floats, counts = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, steps, target = (
            context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 2, 3)
        )
        block = builder.load(_address(builder, source.data, arguments[1], floats), align=4)
        is_number = builder.fcmp_ordered("==", block, block)
        total = cgutils.alloca_once_value(builder, builder.zext(is_number, counts))
        with cgutils.for_range(builder, steps.nitems) as loop:
            edge = builder.load(builder.gep(steps.data, [loop.index]))
            above = builder.fcmp_ordered(">", block, _spread(builder, edge))
            builder.store(builder.add(builder.load(total), builder.zext(above, counts)), total)
        found = builder.trunc(builder.load(total), _VECTOR)
        builder.store(found, _address(builder, target.data, arguments[4], _VECTOR), align=2)

    return types.void(values, types.int64, edges, bins, types.int64), emit


def _emit_step(change: Callable, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    leaves, bins = (cgutils.unpack_tuple(builder, block) for block in arguments[:2])
    low, width, *numbers = (_spread(builder, number) for number in arguments[2:])
    inside = [builder.icmp_unsigned("<=", builder.sub(part, low), width) for part in bins]
    parts = [change(builder, *pair, *numbers) for pair in zip(leaves, inside, strict=True)]
    return cgutils.pack_array(builder, parts)


def _address(builder: Any, data: Any, at: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


def _spread(builder: Any, number: Any) -> Any:
    empty = ir.VectorType(number.type, WIDTH)(None)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))
