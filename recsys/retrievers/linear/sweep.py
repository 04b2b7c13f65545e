"""Invert a dense positive definite matrix in place.

LAPACK's `potrf` would do, but OpenBLAS's threaded one crashes at 30,000 rows. A symmetric block
sweep (Gauss-Jordan) takes the same n^3 operations, and needs only matrix products.
"""

import numpy as np
from scipy.linalg import lapack

from recsys.base.blocks import map_blocks
from recsys.base.kernels import kernel

PIVOT = 1024
_TILE_ROWS, _TILE_COLUMNS = 512, 4096


def invert_in_place(matrix: np.ndarray) -> None:
    """Read the lower triangle, and leave the whole inverse."""
    size = len(matrix)
    for start in range(0, size, PIVOT):
        end = min(start + PIVOT, size)
        inverse = _invert_pivot(matrix[start:end, start:end]).astype(matrix.dtype)
        column = np.empty((size, end - start), matrix.dtype)
        column[:start], column[end:] = matrix[start:end, :start].T, matrix[end:, start:end]
        others = ((0, start), (end, size))
        for low, high in others:
            for top in range(low, high, _TILE_ROWS):
                rows = slice(top, min(top + _TILE_ROWS, high))
                solved = column[rows] @ inverse
                for first, last in others:
                    last = min(last, rows.stop)
                    for left in range(first, last, _TILE_COLUMNS):
                        columns = slice(left, min(left + _TILE_COLUMNS, last))
                        matrix[rows, columns] -= solved @ column[columns].T
                if top < start:
                    matrix[start:end, rows] = solved.T
                else:
                    matrix[rows, start:end] = solved
        matrix[start:end, start:end] = -inverse
    mirror(matrix)
    np.negative(matrix, out=matrix)


def _invert_pivot(block: np.ndarray) -> np.ndarray:
    factor, failure = lapack.dpotrf(block, lower=True)
    if failure:
        raise np.linalg.LinAlgError("the matrix is not positive definite in this precision")
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    return lower + np.tril(lower, -1).T


def mirror(matrix: np.ndarray) -> None:
    """Copy the lower triangle onto the upper."""
    list(map_blocks(lambda rows: _mirror(matrix, rows.start, rows.stop), len(matrix), 64))


@kernel
def _mirror(matrix: np.ndarray, start: int, end: int) -> None:
    for left in range(start, len(matrix), 64):
        for row in range(start, end):
            for column in range(max(left, row + 1), min(left + 64, len(matrix))):
                matrix[row, column] = matrix[column, row]
