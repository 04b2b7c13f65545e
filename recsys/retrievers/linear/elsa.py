"""ELSA: W = AA' - I, where each item's row of A has unit length, fitted by a cosine loss.

For a unit history x and z = xA, the reconstruction xW has the squared length
z(A'A)z' - 2zz' + 1, and its product with x is zz' - 1. So the loss needs only the small matrix
A'A, never a score for every item, and a step costs little more for many users than for few.
"""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys.base.blocks import map_blocks
from recsys.base.kernels import kernel
from recsys.base.memory import require_memory
from recsys.base.needs import Need, Size
from recsys.retrievers.linear.lists import Slots, add_history, add_history_at
from recsys.retrievers.linear.model import LinearModel
from recsys.retrievers.linear.products import add_rows, column_squares, parts, sparse_times_dense
from recsys.retrievers.linear.settings import LinearSettings

_MIN_BATCHES, _MAX_BATCH = 4, 16_384
_ROWS_PER_BLOCK = 1024
_MOMENTUM, _SQUARES_MOMENTUM, _EPSILON = 0.9, 0.999, 1e-8
# A shorter reconstruction is rounding error.
_MIN_SQUARED_LENGTH = 1e-4


class ElsaSettings(LinearSettings):
    factors: int = Field(512, ge=2, le=8192)
    """The length of each item's vector."""
    epochs: PositiveInt = 10
    """Passes over the users."""
    learning_rate: PositiveFloat = 0.4
    """The step size of NAdam, for vectors whose entries start between -1 and 1."""

    def need(self, size: Size) -> Need:
        vectors = 4 * min(self.max_items or size.items, size.active_items) * self.factors
        return Need(45 * size.events + 5 * vectors, vectors, "lower its max_items or factors")


class Elsa(LinearModel):
    Settings = ElsaSettings
    reads = ()
    scores_held = 2**23  # BLAS needs many users at a time.

    @staticmethod
    def learn(matrix: csr_array, settings: ElsaSettings, seed: int) -> dict[str, np.ndarray]:
        (users, count), factors = matrix.shape, settings.factors
        batches = min(max(_MIN_BATCHES, -(-users // _MAX_BATCH)), users)
        require_memory(
            4 * factors * (5 * count + 4 * users / batches + 2 * factors) + 32 * matrix.nnz,
            f"an elsa retriever of {count:,} items",
            "lower its factors or its max_items",
        )
        lengths = np.sqrt(column_squares(matrix.T.tocsr()))
        matrix.data /= lengths.repeat(np.diff(matrix.indptr))
        random = np.random.default_rng(seed)
        optimiser = _Optimiser(count, factors, random)
        for _ in range(settings.epochs):
            for batch in np.array_split(random.permutation(users), batches):
                gradient = loss_gradient(matrix[np.sort(batch)], optimiser.vectors)
                optimiser.step(gradient, settings.learning_rate)
        return {"vectors": optimiser.vectors}

    def multiply(self, offsets: np.ndarray, slots: np.ndarray, values: np.ndarray) -> np.ndarray:
        vectors = self.arrays["vectors"]
        scores = sparse_times_dense(offsets, slots, values, vectors) @ vectors.T
        add_history(scores, offsets, slots, values, -1)
        return scores

    def multiply_at(self, history: Slots, values: np.ndarray, wanted: Slots) -> np.ndarray:
        vectors = self.arrays["vectors"]
        scores = np.empty((len(values), len(wanted.slots)), np.float32)
        for user in range(len(history.offsets) - 1):
            own, places = (slice(*lists.offsets[user : user + 2]) for lists in (history, wanted))
            hidden = values[:, own] @ vectors.take(history.slots[own], axis=0)
            scores[:, places] = hidden @ vectors.take(wanted.slots[places], axis=0).T
        add_history_at(scores, history, values, wanted, -1)
        return scores


def loss_gradient(batch: csr_array, vectors: np.ndarray) -> np.ndarray:
    """The gradient by A of minus the summed cosines between the unit rows x and their xW."""
    hidden = np.zeros((batch.shape[0], vectors.shape[1]), np.float32)
    _add_product(hidden, batch, vectors)
    spread = hidden @ (vectors.T @ vectors)
    squares = np.vecdot(hidden, hidden)
    lengths = np.maximum(np.vecdot(spread, hidden) - 2 * squares + 1, _MIN_SQUARED_LENGTH)
    pull = ((squares - 1) * lengths**-1.5)[:, np.newaxis]
    gradient = vectors @ (hidden.T @ (pull * hidden))
    spread *= pull
    spread -= 2 * (pull + lengths[:, np.newaxis] ** -0.5) * hidden
    _add_product(gradient, batch.T.tocsr(), spread)
    return gradient


def _add_product(total: np.ndarray, sparse: csr_array, dense: np.ndarray) -> None:
    offsets, columns, values = parts(sparse)

    def add(rows: slice) -> None:
        add_rows(total[rows], offsets[rows.start : rows.stop + 1], columns, values, dense)

    list(map_blocks(add, len(total), _ROWS_PER_BLOCK))


class _Optimiser:
    """NAdam on free vectors, which it keeps as unit `vectors` and their `lengths`."""

    def __init__(self, count: int, factors: int, random: np.random.Generator) -> None:
        self.vectors = random.random((count, factors), np.float32) * 2 - 1
        self.lengths = np.linalg.norm(self.vectors, axis=1)
        self.vectors /= self.lengths[:, np.newaxis]
        self.means, self.squares = np.zeros((2, count, factors), np.float32)
        self.steps = 0

    def step(self, gradient: np.ndarray, rate: float) -> None:
        """Descend, given the gradient by the unit vectors."""
        self.steps += 1
        rates = np.array(
            [
                rate * _MOMENTUM / (1 - _MOMENTUM ** (self.steps + 1)),
                rate * (1 - _MOMENTUM) / (1 - _MOMENTUM**self.steps),
                1 / (1 - _SQUARES_MOMENTUM**self.steps),
            ],
            np.float32,
        )

        def update(rows: slice) -> None:
            vectors, own = self.vectors[rows], gradient[rows]
            state = self.lengths[rows], self.means[rows], self.squares[rows]
            _update(vectors, own, np.vecdot(own, vectors), *state, rates)
            self.lengths[rows] = np.sqrt(np.vecdot(vectors, vectors))
            vectors /= self.lengths[rows, np.newaxis]

        list(map_blocks(update, len(gradient), _ROWS_PER_BLOCK))


@kernel
def _update(
    vectors: np.ndarray,
    gradient: np.ndarray,
    radial: np.ndarray,
    lengths: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Replace unit vectors by the free vectors after a step. The radial gradient has no effect."""
    mean_rate, slope_rate, correction = rates[0], rates[1], rates[2]
    for item in range(len(vectors)):
        vector, mean, square, own = vectors[item], means[item], squares[item], gradient[item]
        length, along = lengths[item], radial[item]
        for j in range(len(vector)):
            slope = (own[j] - along * vector[j]) / length
            mean[j] += np.float32(1 - _MOMENTUM) * (slope - mean[j])
            square[j] += np.float32(1 - _SQUARES_MOMENTUM) * (slope * slope - square[j])
            scale = np.sqrt(square[j] * correction) + np.float32(_EPSILON)
            vector[j] = vector[j] * length - (mean_rate * mean[j] + slope_rate * slope) / scale
