"""The dense inverse of I + Z'Z, for a sparse users-by-items matrix Z."""

import numpy as np
from scipy.sparse import csr_array

from recsys.base.blocks import map_blocks
from recsys.base.kernels import kernel
from recsys.retrievers.linear.sweep import invert_in_place


def ridge_inverse(matrix: csr_array) -> np.ndarray:
    return by_items(matrix)


def parts(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A matrix's arrays, in the one set of types that kernels are compiled for."""
    indices, values = matrix.indices.astype(np.int32, copy=False), matrix.data
    return matrix.indptr.astype(np.int64), indices, values.astype(np.float32, copy=False)


def by_items(matrix: csr_array) -> np.ndarray:
    count = matrix.shape[1]
    by_row, by_column = parts(matrix), parts(matrix.T.tocsr())
    gram = np.zeros((count, count), np.float32)
    list(
        map_blocks(lambda rows: _fill(gram, rows.start, rows.stop, *by_row, *by_column), count, 64)
    )
    invert_in_place(gram)
    return gram


@kernel
def _fill(
    gram: np.ndarray,
    start: int,
    end: int,
    offsets: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    item_offsets: np.ndarray,
    users: np.ndarray,
    item_values: np.ndarray,
) -> None:
    """These rows of the lower triangle of I + Z'Z, summed in float64."""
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
