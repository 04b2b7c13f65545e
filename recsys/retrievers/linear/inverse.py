"""The dense inverse of I + Z'Z, for a sparse users-by-items Z, by the cheapest of three routes."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from recsys.base.blocks import map_blocks
from recsys.base.kernels import kernel
from recsys.retrievers.linear.conjugate import by_conjugate_gradients, estimate_work
from recsys.retrievers.linear.panels import (
    LANES,
    load,
    new_panel,
    plus_product,
    repeated,
    store,
    write_symmetric,
)
from recsys.retrievers.linear.products import Sparse, parts, sparse_times_dense
from recsys.retrievers.linear.sweep import PIVOT, invert_in_place

# How many multiplications BLAS does in the time of one in a sparse product.
_SPARSE_COST = 4
# With more users than this for each item, their matrix would add over a third to the memory.
_MAX_USER_SHARE = 0.57


def bytes_needed(matrix: csr_array) -> int:
    users, items = matrix.shape
    beside = users**2 if users <= _MAX_USER_SHARE * items else 0
    return 4 * (items * (items + 2 * PIVOT) + beside) + 48 * matrix.nnz


def cheapest_route(matrix: csr_array) -> Callable[[csr_array], np.ndarray]:
    """The choice rests on counts of operations, not on timings, so that a fit is repeatable."""
    users, items = matrix.shape
    costs = {by_items: items**3 / 2}
    if users <= _MAX_USER_SHARE * items:
        costs[by_users] = users**3 / 2 + _SPARSE_COST * matrix.nnz * (users + items / 4)
    if 4 * _SPARSE_COST * matrix.nnz * items < min(costs.values()):
        costs[by_conjugate_gradients] = _SPARSE_COST * estimate_work(matrix)
    return min(costs, key=costs.__getitem__)


def by_items(matrix: csr_array) -> np.ndarray:
    count = matrix.shape[1]
    sides = parts(matrix), parts(matrix.T.tocsr())
    gram = np.zeros((count, count), np.float32)
    list(map_blocks(lambda rows: _fill(gram, rows.start, rows.stop, *sides), count, 64))
    invert_in_place(gram)
    return gram


def by_users(matrix: csr_array) -> np.ndarray:
    """Woodbury's identity: the inverse is I - Z'(I + ZZ')^-1 Z."""
    count, transposed = matrix.shape[1], matrix.T.tocsr()
    inner, by_item = by_items(transposed), parts(transposed)
    inverse = np.empty((count, count), np.float32)
    offsets, users, values = by_item

    def fill(items: slice) -> None:
        rows = sparse_times_dense(offsets[items.start : items.stop + 1], users, values, inner)
        panel = new_panel(len(inner))
        panel[:, : len(rows)] = -rows.T
        columns = _rows_times_panel(offsets[items.start :], users, values, panel)
        columns[range(len(rows)), range(len(rows))] += 1
        write_symmetric(inverse, items.start, items.stop, columns)

    list(map_blocks(fill, count, LANES))
    return inverse


@kernel
def _rows_times_panel(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, panel: np.ndarray
) -> np.ndarray:
    product = new_panel(len(offsets) - 1)
    for row in range(len(product)):
        total = repeated(0)
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            total = plus_product(total, repeated(values[at]), load(panel, columns[at]))
        store(product, row, total)
    return product


@kernel
def _fill(gram: np.ndarray, start: int, end: int, by_user: Sparse, by_item: Sparse) -> None:
    """These rows of the lower triangle of I + Z'Z, summed in float64."""
    (offsets, items, values), (item_offsets, users, item_values) = by_user, by_item
    for item in range(start, end):
        sums = np.zeros(item + 1)
        sums[item] = 1
        for entry in range(item_offsets[item], item_offsets[item + 1]):
            user, value = users[entry], np.float64(item_values[entry])
            for other in range(offsets[user], offsets[user + 1]):
                if items[other] > item:
                    break
                sums[items[other]] += value * values[other]
        for other in range(item + 1):
            gram[item, other] = sums[other]
