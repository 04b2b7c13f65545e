"""Sparse approximations to the Cholesky factor of X'X + lambda * I, and to the factor's inverse.

Both are lower triangular and stored by column. X'X is never stored: a column of it is summed
from X when it is needed.
"""

import numpy as np

from recsys.base.kernels import kernel
from recsys.base.top import top_positions
from recsys.retrievers.linear.products import Sparse

# A sparse vector while it is summed: its values, whether each place is in use, the places in
# use, and their number.
Sums = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
# Columns of equal capacity, in ascending rows below the diagonal: lengths, rows and values.
Columns = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def _new_sums(count: int) -> Sums:
    places = np.empty(count + 1, np.int32)
    return np.zeros(count), np.zeros(count, np.bool_), places, np.zeros(1, np.int64)


@kernel
def _add(sums: Sums, rows: np.ndarray, values: np.ndarray, factor: float) -> None:
    totals, used, places, size = sums
    end = size[0]
    for at in range(len(rows)):
        row = np.uint32(rows[at])
        places[end] = row
        end += not used[row]
        used[row] = True
        totals[row] += factor * values[at]
    size[0] = end


@kernel
def _drain(sums: Sums) -> tuple[np.ndarray, np.ndarray, float]:
    """The rows and values summed so far and their squared norm, leaving `sums` empty."""
    totals, used, places, size = sums
    rows, values = places[: size[0]].copy(), np.empty(size[0], np.float32)
    squares = 0.0
    for at, row in enumerate(rows):
        squares += totals[row] * totals[row]
        values[at], totals[row], used[row] = totals[row], 0, False
    size[0] = 0
    return rows, values, squares


@kernel
def _largest(sums: Sums, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Drain `sums`, and keep the `limit` values of most magnitude, in ascending rows."""
    rows, values, _ = _drain(sums)
    kept = top_positions(np.abs(values), rows, limit)
    kept = kept[top_positions(np.zeros(len(kept), np.float32), rows[kept], limit)]
    return rows[kept], values[kept]


@kernel
def gram_norms(by_user: Sparse, by_item: Sparse, start: int, end: int) -> np.ndarray:
    """The Euclidean norms of these columns of X'X."""
    (offsets, items, values), (item_offsets, users, item_values) = by_user, by_item
    sums, norms = _new_sums(len(item_offsets) - 1), np.zeros(end - start)
    for item in range(start, end):
        for at in range(item_offsets[item], item_offsets[item + 1]):
            own = slice(offsets[users[at]], offsets[users[at] + 1])
            _add(sums, items[own], values[own], np.float64(item_values[at]))
        norms[item - start] = _drain(sums)[2]
    return np.sqrt(norms)


@kernel
def incomplete_cholesky(
    by_user: Sparse, by_item: Sparse, shift: float, factor: Columns, pivots: np.ndarray
) -> bool:
    """Fill in L and D of X'X + shift * I ~ L D L', where L has a unit diagonal.

    Each column keeps the largest entries that it has room for. False means a breakdown.
    """
    (offsets, items, values), (item_offsets, users, item_values) = by_user, by_item
    lengths, rows, entries = factor
    count, limit = rows.shape
    sums, unread = _new_sums(count), offsets[:-1].copy()
    # Each finished column waits in a linked list at the next row in which it has an entry.
    waiting, behind, used = np.full(count, -1), np.full(count, -1), np.full(count, -1)
    for item in range(count):
        pivot = shift
        for at in range(item_offsets[item], item_offsets[item + 1]):
            user, value = users[at], np.float64(item_values[at])
            unread[user] += 1
            later = slice(unread[user], offsets[user + 1])
            _add(sums, items[later], values[later], value)
            pivot += value * value
        column = waiting[item]
        while column >= 0:
            value = np.float64(entries[column, used[column]])
            rest = slice(used[column] + 1, lengths[column])
            _add(sums, rows[column, rest], entries[column, rest], -value * pivots[column])
            pivot -= value * value * pivots[column]
            column = _advance(column, factor, waiting, behind, used)
        # No pivot of the exact factor is below the shift; far below it, entries blow up.
        if not pivot > shift / 2:
            return False
        kept, column_values = _largest(sums, limit)
        lengths[item], pivots[item] = len(kept), pivot
        for at in range(len(kept)):
            rows[item, at], entries[item, at] = kept[at], column_values[at] / pivot
        _advance(item, factor, waiting, behind, used)
    return True


@kernel
def _advance(
    column: int, factor: Columns, waiting: np.ndarray, behind: np.ndarray, used: np.ndarray
) -> int:
    """Move a column to the list of its next row, and give the column that was behind it."""
    following = behind[column]
    used[column] += 1
    if used[column] < factor[0][column]:
        row = factor[1][column, used[column]]
        behind[column], waiting[row] = waiting[row], column
    return following


@kernel
def _add_lower_times(
    sums: Sums, factor: Columns, rows: np.ndarray, values: np.ndarray, sign: float
) -> None:
    """Add sign * L v, for the sparse vector v."""
    lengths, factor_rows, entries = factor
    _add(sums, rows, values, sign)
    for at, column in enumerate(rows):
        own = slice(0, lengths[column])
        _add(sums, factor_rows[column, own], entries[column, own], sign * values[at])


@kernel
def invert_columns(factor: Columns, scans: int, inverse: Columns, start: int, end: int) -> None:
    """Fill in these columns of K ~ L^-1: from 2I - L, by steps that each minimise the residual."""
    lengths, factor_rows, entries = factor
    count, limit = inverse[1].shape
    sums, minus = _new_sums(count), np.float64(-1)
    for item in range(start, end):
        own_rows, own_values = factor_rows[item, : lengths[item]], entries[item, : lengths[item]]
        rows, values = own_rows.copy(), -own_values
        for _ in range(scans):
            _add(sums, own_rows, own_values, minus)
            _add_lower_times(sums, factor, rows, values, minus)
            residual_rows, residual = _largest(sums, limit)
            _add_lower_times(sums, factor, residual_rows, residual, -minus)
            along = 0.0
            for at, row in enumerate(residual_rows):
                along += residual[at] * sums[0][row]
            length = _drain(sums)[2]
            if length == 0:
                break
            _add(sums, rows, values, -minus)
            _add(sums, residual_rows, residual, along / length)
            rows, values = _largest(sums, limit)
        inverse[0][item] = len(rows)
        for at in range(len(rows)):
            inverse[1][item, at], inverse[2][item, at] = rows[at], values[at]
