"""Sparse rows times a dense float32 matrix. Terms are always added in the row's own order."""

import numpy as np
from scipy.sparse import csr_array

from recsys.base.kernels import kernel

# Columns taken at a time, so that the sums stay in the first cache and shared rows in the next.
_TILE = 2048

Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]


def parts(matrix: csr_array) -> Sparse:
    """Offsets, columns and values, in the one set of types that kernels are compiled for."""
    columns, values = matrix.indices.astype(np.int32, copy=False), matrix.data
    return matrix.indptr.astype(np.int64), columns, values.astype(np.float32, copy=False)


def column_squares(matrix: csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, np.square(matrix.data, dtype=float), matrix.shape[1])


@kernel
def _add_tile(
    total: np.ndarray, dense: np.ndarray, first: int, rows: np.ndarray, values: np.ndarray
) -> None:
    """Add to `total` the weighted `rows` of `dense`, from column `first` on."""
    end, whole = first + len(total), len(rows) - len(rows) % 4
    for at in range(0, whole, 4):
        a, b = dense[rows[at], first:end], dense[rows[at + 1], first:end]
        c, d = dense[rows[at + 2], first:end], dense[rows[at + 3], first:end]
        p, q, r, s = values[at], values[at + 1], values[at + 2], values[at + 3]
        for j in range(len(total)):
            total[j] = total[j] + p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for at in range(whole, len(rows)):
        a, p = dense[rows[at], first:end], values[at]
        for j in range(len(total)):
            total[j] += p * a[j]


@kernel
def add_rows(
    totals: np.ndarray, offsets: np.ndarray, rows: np.ndarray, values: np.ndarray, dense: np.ndarray
) -> None:
    """Add to each row of `totals` its weighted `rows` of `dense`."""
    for first in range(0, dense.shape[1], _TILE):
        for user in range(len(totals)):
            own = slice(offsets[user], offsets[user + 1])
            _add_tile(totals[user, first : first + _TILE], dense, first, rows[own], values[own])


def sparse_times_dense(
    offsets: np.ndarray, rows: np.ndarray, values: np.ndarray, dense: np.ndarray
) -> np.ndarray:
    product = np.zeros((len(offsets) - 1, dense.shape[1]), np.float32)
    add_rows(product, offsets, rows, values, dense)
    return product


@kernel
def sparse_times_dense_at(
    offsets: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    column_offsets: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """The product at each user's own columns, for each row of `values`, reading `dense` once."""
    product = np.zeros((len(values), len(columns)), np.float32)
    gathered = np.empty(len(columns), np.float32)
    for user in range(len(offsets) - 1):
        own = slice(column_offsets[user], column_offsets[user + 1])
        wanted = columns[own]
        for at in range(offsets[user], offsets[user + 1]):
            row = dense[rows[at]]
            for j in range(len(wanted)):
                gathered[j] = row[np.uint32(wanted[j])]
            for view in range(len(values)):
                total, value = product[view, own], values[view, at]
                if value != 0:
                    for j in range(len(total)):
                        total[j] += value * gathered[j]
    return product
