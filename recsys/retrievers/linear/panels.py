"""Panels: float32 arrays of LANES columns, whose rows are handled as single vectors.

numba's own vectoriser keeps such short rows in memory, and runs several times slower.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from recsys.base.kernels import intrinsic, kernel

LANES = 32
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_PANEL = types.float32[:, ::1]


class _RowType(types.Type):
    def __init__(self) -> None:
        super().__init__("PanelRow")


@register_model(_RowType)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_ROW = _RowType()


def _address(context: Any, builder: Any, panel: Any, row: Any) -> Any:
    data = context.make_array(_PANEL)(context, builder, panel).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@intrinsic
def load(typing: Any, panel: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, *arguments), align=4, typ=_VECTOR)

    return _ROW(_PANEL, types.intp), emit


@intrinsic
def store(typing: Any, panel: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(_PANEL, types.intp, _ROW), emit


@intrinsic
def repeated(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _ROW(types.float32), emit


@intrinsic
def plus_product(typing: Any, total: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(*arguments[1:]))

    return _ROW(_ROW, _ROW, _ROW), emit


@kernel
def new_panel(rows: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    cells = np.zeros(rows * LANES + 16, np.float32)
    first = 16 - np.int64(cells.ctypes.data) % 64 // 4
    return cells[first : first + rows * LANES].reshape(rows, LANES)


@kernel
def write_symmetric(matrix: np.ndarray, start: int, end: int, panel: np.ndarray) -> None:
    """Set columns `start:end` from row `start` down, and their mirror image, from a panel."""
    for top in range(start, len(matrix), 64):
        bottom = min(top + 64, len(matrix))
        for row in range(top, bottom):
            target, source = matrix[row, start:end], panel[row - start]
            for lane in range(len(target)):
                target[lane] = source[lane]
        for lane in range(end - start):
            target, part = matrix[start + lane, top:bottom], panel[top - start : bottom - start]
            for place in range(len(target)):
                target[place] = part[place, lane]
