"""SANSA: EASE's inverse as a product of two sparse factors, for catalogues of any size.

With X'X + lambda * I ~ L D L' and E ~ D^(-1/2) L^-1, the inverse is P ~ E'E, and
W = I - P / diag(P). The columns of X are first scaled, as in SANSA's incomplete variant.
"""

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.sparse import csr_array, eye_array

from recsys.base.blocks import map_blocks
from recsys.base.kernels import Integer, kernel
from recsys.base.memory import require_memory
from recsys.base.needs import Need, Size
from recsys.base.ragged import offsets_of
from recsys.retrievers.linear.cholesky import (
    Columns,
    gram_norms,
    incomplete_cholesky,
    invert_columns,
)
from recsys.retrievers.linear.lists import Slots, add_history, add_history_at
from recsys.retrievers.linear.model import LinearModel
from recsys.retrievers.linear.products import Sparse, column_squares, parts
from recsys.retrievers.linear.settings import LinearSettings

_ITEMS_PER_BLOCK = 2048
_BYTES_PER_ENTRY = 48
_PARTS = ("offsets", "columns", "values")


class SansaSettings(LinearSettings):
    regularization: PositiveFloat = 8.0
    """The ridge penalty, which is far smaller than EASE's because the items are scaled first."""
    entries_per_item: int = Field(64, ge=1, le=10_000)
    """The most weights that an item keeps in each sparse factor."""
    scans: int = Field(2, ge=0, le=100)
    """Refinements of the factor's approximate inverse."""

    def need(self, size: Size) -> Need:
        entries = min(self.max_items or size.items, size.active_items) * self.entries_per_item
        memory = _BYTES_PER_ENTRY * (entries + size.events)
        return Need(memory, 16 * entries, "lower its max_items or entries_per_item")


class Sansa(LinearModel):
    """The encoder is E', a row for each slot; the decoder is E, a row for each hidden unit."""

    Settings = SansaSettings
    reads = ()

    @staticmethod
    def learn(matrix: csr_array, settings: SansaSettings, seed: int) -> dict[str, np.ndarray]:
        count = matrix.shape[1]
        limit = min(settings.entries_per_item, count)
        require_memory(
            _BYTES_PER_ENTRY * (count * limit + matrix.nnz),
            f"a sansa retriever of {count:,} items",
            "lower its entries_per_item or its max_items",
        )
        # Eliminating the rarest items first, as a minimum-degree order would, makes little fill.
        matrix = matrix[:, ::-1]
        matrix.sort_indices()
        encoder = _encoder(_scaled(matrix), settings, limit)[::-1]
        decoder = encoder.T.tocsr()
        arrays = {"scales": (-1 / column_squares(decoder)).astype(np.float32)}
        for name, factor in (("encoder", encoder), ("decoder", decoder)):
            arrays |= {f"{name}_{p}": array for p, array in zip(_PARTS, parts(factor), strict=True)}
        return arrays

    def _factor(self, name: str) -> Sparse:
        offsets, columns, values = (self.arrays[f"{name}_{part}"] for part in _PARTS)
        return offsets, columns, values

    def multiply(self, offsets: np.ndarray, slots: np.ndarray, values: np.ndarray) -> np.ndarray:
        scores = _multiply(offsets, slots, values, self._factor("encoder"), self._factor("decoder"))
        scores *= self.arrays["scales"]
        add_history(scores, offsets, slots, values, 1)
        return scores

    def multiply_at(self, history: Slots, values: np.ndarray, wanted: Slots) -> np.ndarray:
        scores = _multiply_at(
            history.offsets, history.slots, values, self._factor("encoder"), *wanted[:2]
        )
        scores *= self.arrays["scales"].take(wanted.slots)
        add_history_at(scores, history, values, wanted, 1)
        return scores


def _scaled(matrix: csr_array) -> csr_array:
    """Each column over the root of its norm in X'X, so that no entry of X'X passes 1."""
    sides = parts(matrix), parts(matrix.T.tocsr())
    norms = map_blocks(
        lambda items: gram_norms(*sides, items.start, items.stop), matrix.shape[1], _ITEMS_PER_BLOCK
    )
    matrix.data /= np.sqrt(np.concatenate(list(norms)))[matrix.indices]
    return matrix


def _encoder(matrix: csr_array, settings: SansaSettings, limit: int) -> csr_array:
    count = matrix.shape[1]

    def empty() -> Columns:
        shape = (count, limit)
        return np.zeros(count, np.int64), np.zeros(shape, np.int32), np.zeros(shape, np.float32)

    factor, inverse, pivots, extra = empty(), empty(), np.empty(count), 0.0
    sides = parts(matrix), parts(matrix.T.tocsr())
    # Dropping entries can cost the matrix its definiteness; a larger diagonal restores it.
    while not incomplete_cholesky(*sides, settings.regularization + extra, factor, pivots):
        extra = max(2 * extra, settings.regularization / 4, 0.001)

    def invert(items: slice) -> None:
        invert_columns(factor, settings.scans, inverse, items.start, items.stop)

    list(map_blocks(invert, count, _ITEMS_PER_BLOCK))
    lengths, rows, values = inverse
    filled = np.arange(limit) < lengths[:, np.newaxis]
    encoder = csr_array((values[filled], rows[filled], offsets_of(lengths)), (count, count))
    encoder += eye_array(count, dtype=np.float32)
    encoder.data /= np.sqrt(pivots).astype(np.float32)[encoder.indices]
    return encoder


@kernel
def _add_row(total: np.ndarray, factor: Sparse, row: Integer, weight: float) -> None:
    offsets, columns, values = factor
    for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
        total[np.uint32(columns[at])] += weight * values[at]


@kernel
def _multiply(
    offsets: np.ndarray, slots: np.ndarray, values: np.ndarray, encoder: Sparse, decoder: Sparse
) -> np.ndarray:
    count = len(encoder[0]) - 1
    scores, hidden = np.zeros((len(offsets) - 1, count), np.float32), np.zeros(count, np.float32)
    for user in range(len(scores)):
        for at in range(offsets[user], offsets[user + 1]):
            _add_row(hidden, encoder, np.int64(slots[at]), values[at])
        for unit in range(count):
            if hidden[unit] != 0:
                _add_row(scores[user], decoder, unit, hidden[unit])
                hidden[unit] = 0
    return scores


@kernel
def _multiply_at(
    offsets: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
    encoder: Sparse,
    wanted_offsets: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    """A candidate's column of the decoder is its row of the encoder."""
    starts, units, weights = encoder
    scores = np.zeros((len(values), len(wanted)), np.float32)
    hidden = np.zeros((len(values), len(starts) - 1), np.float32)
    for user in range(len(offsets) - 1):
        for at in range(offsets[user], offsets[user + 1]):
            for view in range(len(values)):
                _add_row(hidden[view], encoder, np.int64(slots[at]), values[view, at])
        for place in range(wanted_offsets[user], wanted_offsets[user + 1]):
            first, end = np.uint64(starts[wanted[place]]), np.uint64(starts[wanted[place] + 1])
            for view in range(len(values)):
                total = np.float32(0)
                for entry in range(first, end):
                    total += hidden[view, np.uint32(units[entry])] * weights[entry]
                scores[view, place] = total
        for slot in slots[offsets[user] : offsets[user + 1]]:
            for view in range(len(values)):
                for unit in units[starts[slot] : starts[slot + 1]]:
                    hidden[view, np.uint32(unit)] = 0
    return scores
