"""The dense inverse of I + Z'Z by conjugate gradients, for a very sparse Z.

Columns are solved in stages, popular items first. By symmetry, a stage already knows the rows of
all earlier items, so it solves only among the later ones. Without the popular items, that system
has far fewer entries and is far better conditioned: a few iterations finish it.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from recsys.base.blocks import map_blocks
from recsys.base.kernels import kernel
from recsys.retrievers.linear.panels import (
    LANES,
    load,
    new_panel,
    plus_product,
    repeated,
    store,
    write_symmetric,
)
from recsys.retrievers.linear.products import Sparse, column_squares, parts

_TOLERANCE = 1e-6
_MAX_ITERATIONS = 1000


@dataclass(frozen=True)
class _Stage:
    """The system among the items from `start` on, scaled by `scales` to a unit diagonal.

    It is diag(alone) + S'S, where S is `shared`: the users with two or more of those items.
    `earlier` and `later` are the two sides of the users who link them to the items before.
    """

    start: int
    scales: np.ndarray
    alone: np.ndarray
    shared: Sparse
    earlier: Sparse
    later: Sparse

    @classmethod
    def of(cls, matrix: csr_array, start: int) -> Self:
        earlier, later = matrix[:, :start], matrix[:, start:]
        scales = (1 + column_squares(later)) ** -0.5
        later.data *= scales[later.indices]
        lengths = np.diff(later.indptr)
        alone = scales**2 + column_squares(later[lengths == 1])
        links = (lengths > 0) & (np.diff(earlier.indptr) > 0)
        sides = parts(later[lengths > 1]), parts(-earlier[links]), parts(later[links])
        return cls(start, scales.astype(np.float32), alone.astype(np.float32), *sides)

    def units(self, places: np.ndarray) -> np.ndarray:
        panel = new_panel(len(self.scales))
        panel[places, np.arange(len(places))] = self.scales[places]
        return panel

    def solve_into(self, inverse: np.ndarray, places: slice) -> None:
        first, end = self.start + places.start, self.start + places.stop
        known, wanted = new_panel(self.start), self.units(np.arange(places.start, places.stop))
        known[:, : end - first] = inverse[: self.start, first:end]
        _add_product(wanted, self.later, self.earlier, known)
        solution, iterations = _solve(wanted, self.scales, self.alone, self.shared)
        if iterations == _MAX_ITERATIONS:
            raise np.linalg.LinAlgError("conjugate gradients do not converge in this precision")
        write_symmetric(inverse, first, end, solution[places.start :])


def by_conjugate_gradients(matrix: csr_array) -> np.ndarray:
    count = matrix.shape[1]
    inverse, start = np.empty((count, count), np.float32), 0
    while start < count:
        size = min((start // (3 * LANES) + 2) * LANES, count - start)
        list(map_blocks(partial(_Stage.of(matrix, start).solve_into, inverse), size, LANES))
        start += size
    return inverse


def estimate_work(matrix: csr_array) -> float:
    """The multiplications that the inverse would take, from a trial of one typical panel."""
    count = matrix.shape[1]
    stage = _Stage.of(matrix, count // 4)
    wanted = stage.units(np.arange(min(LANES, len(stage.scales))))
    iterations = _solve(wanted, stage.scales, stage.alone, stage.shared)[1]
    return count * (matrix.nnz + iterations * (2 * len(stage.shared[1]) + 5 * count))


@kernel
def _add_product(total: np.ndarray, left: Sparse, right: Sparse, panel: np.ndarray) -> None:
    """total += left' (right panel), one user at a time."""
    (offsets, items, values), (right_offsets, right_items, right_values) = left, right
    for user in range(len(offsets) - 1):
        inner = repeated(0)
        for at in range(np.uint64(right_offsets[user]), np.uint64(right_offsets[user + 1])):
            inner = plus_product(inner, repeated(right_values[at]), load(panel, right_items[at]))
        for at in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
            item = items[at]
            store(total, item, plus_product(load(total, item), repeated(values[at]), inner))


@kernel
def _solve(
    residual: np.ndarray, scales: np.ndarray, alone: np.ndarray, shared: Sparse
) -> tuple[np.ndarray, int]:
    """The unscaled solution for each lane of `residual`, and the iterations taken."""
    count, zero = len(residual), repeated(0)
    solution, direction, image = new_panel(count), new_panel(count), new_panel(count)
    norms, previous, factors = new_panel(1), new_panel(1), new_panel(1)
    store(norms, 0, _dot(residual, residual))
    iterations = 0
    while iterations < _MAX_ITERATIONS and not norms.max() <= _TOLERANCE**2:
        turn = _ratio(norms, previous, factors)
        for item in range(count):
            step = plus_product(load(residual, item), turn, load(direction, item))
            store(direction, item, step)
            store(image, item, plus_product(zero, repeated(alone[item]), step))
        _add_product(image, shared, shared, direction)
        store(factors, 0, _dot(direction, image))
        forward = _ratio(norms, factors, factors)
        backward, total = plus_product(zero, repeated(-1), forward), zero
        for item in range(count):
            store(
                solution, item, plus_product(load(solution, item), forward, load(direction, item))
            )
            left = plus_product(load(residual, item), backward, load(image, item))
            store(residual, item, left)
            total = plus_product(total, left, left)
        store(previous, 0, load(norms, 0))
        store(norms, 0, total)
        iterations += 1
    for item in range(count):
        store(solution, item, plus_product(zero, repeated(scales[item]), load(solution, item)))
    return solution, iterations


@kernel
def _dot(left: np.ndarray, right: np.ndarray) -> object:
    total = repeated(0)
    for row in range(len(left)):
        total = plus_product(total, load(left, row), load(right, row))
    return total


@kernel
def _ratio(norms: np.ndarray, below: np.ndarray, out: np.ndarray) -> object:
    """norms / below, and 0 in the lanes that have converged or not yet begun."""
    for lane in range(LANES):
        is_active = norms[0, lane] > _TOLERANCE**2 and below[0, lane] > 0
        out[0, lane] = norms[0, lane] / below[0, lane] if is_active else 0
    return load(out, 0)
