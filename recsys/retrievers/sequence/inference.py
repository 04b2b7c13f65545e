"""A fitted network's predictions, in NumPy: a request cannot afford PyTorch's cost per call."""

from dataclasses import dataclass

import numpy as np

from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists
from recsys.retrievers.sequence.batches import latest
from recsys.retrievers.sequence.network import NORM_EPSILON, encode
from recsys.retrievers.sequence.settings import SasRecSettings

_SCORES_HELD = 2**21


class Predictions:
    """The probabilities of the next token after each of some sequences; 0 after an empty one."""

    def __init__(
        self, weights: dict[str, np.ndarray], sequences: ItemLists, settings: SasRecSettings
    ) -> None:
        self.vectors, self.present = weights["tokens"], sequences.lengths > 0
        self.states = np.zeros((len(sequences), settings.width), np.float32)
        if len(sequences.items):
            read = latest(sequences, settings.max_length)
            inputs = self.vectors[read.items], weights["positions"][read.places]
            layers = _ArrayLayers(np.unique(read.offsets), settings.heads)
            self.states[self.present] = encode(weights, *inputs, layers, settings.blocks)
        # Whichever of `table` and `at` comes first pays for the softmax's denominators.
        self._log_totals = np.where(self.present, np.float32(np.nan), np.float32(np.inf))

    def chunks(self) -> list[slice]:
        """Runs of sequences whose tables are small. There is always one."""
        step = max(_SCORES_HELD // len(self.vectors), 1)
        return [slice(start, start + step) for start in range(0, max(len(self.states), 1), step)]

    def table(self, chunk: slice) -> np.ndarray:
        """A row for each sequence of the chunk, and a column for each token."""
        present = self.present[chunk]
        if not present.any():
            return np.zeros((len(present), len(self.vectors)), np.float32)
        table = self.states[chunk] @ self.vectors.T
        highest = table.max(1)
        table -= highest[:, np.newaxis]
        totals = np.where(present, np.exp(table, out=table).sum(1), np.float32(np.inf))
        table *= 1 / totals[:, np.newaxis]
        self._log_totals[chunk] = highest + np.log(totals)
        return table

    def at(self, owners: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        for chunk in self.chunks():
            if np.isnan(self._log_totals[chunk]).any():
                self.table(chunk)
        logits = np.vecdot(self.states[owners], self.vectors[tokens])
        return np.exp(logits - self._log_totals[owners])


@dataclass(frozen=True)
class _ArrayLayers:
    offsets: np.ndarray
    """Of sequences that are not empty."""
    heads: int

    def linear(self, rows: np.ndarray, matrix: np.ndarray, bias: np.ndarray) -> np.ndarray:
        return rows @ matrix + bias

    def norm(self, rows: np.ndarray, gain: np.ndarray, bias: np.ndarray) -> np.ndarray:
        return _norm(rows, gain, bias)

    def relu(self, rows: np.ndarray) -> np.ndarray:
        return np.maximum(rows, 0)

    def drop(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def attend(self, queries: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        return _attend(queries, keys, values, self.offsets, self.heads)

    def wanted(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.offsets[1:] - 1]


@kernel
def _norm(rows: np.ndarray, gain: np.ndarray, bias: np.ndarray) -> np.ndarray:
    normed, width = np.empty_like(rows), rows.shape[1]
    for number in range(len(rows)):
        row, total, squares = rows[number], 0.0, 0.0
        for j in range(width):
            total += row[j]
            squares += np.float64(row[j]) ** 2
        variance = max(squares / width - (total / width) ** 2, 0.0)
        mean, scale = np.float32(total / width), np.float32(1 / np.sqrt(variance + NORM_EPSILON))
        for j in range(width):
            normed[number, j] = (row[j] - mean) * scale * gain[j] + bias[j]
    return normed


@kernel
def _attend(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, offsets: np.ndarray, heads: int
) -> np.ndarray:
    """`queries` has a row for each event, or for each sequence's last event alone."""
    attended, width = np.zeros_like(queries), keys.shape[1]
    span, only_last = width // heads, len(queries) < len(keys)
    scale = np.float32(span**-0.5)
    for sequence in range(len(offsets) - 1):
        start, length = offsets[sequence], offsets[sequence + 1] - offsets[sequence]
        # With the keys transposed, both inner loops vectorise.
        columns, shares = np.empty((width, length), np.float32), np.empty(length, np.float32)
        for event in range(length):
            for j in range(width):
                columns[j, event] = keys[start + event, j]
        for place in range(length - 1 if only_last else 0, length):
            row = sequence if only_last else start + place
            for low in range(0, width, span):
                shares[:] = 0
                for j in range(low, low + span):
                    query, column = queries[row, j] * scale, columns[j]
                    for event in range(length):
                        shares[event] += query * column[event]
                highest, total = shares[0], np.float32(0)
                for event in range(place + 1):
                    highest = max(highest, shares[event])
                for event in range(place + 1):
                    shares[event] = np.exp(shares[event] - highest)
                    total += shares[event]
                out = attended[row, low : low + span]
                for event in range(place + 1):
                    share, value = shares[event] / total, values[start + event, low : low + span]
                    for j in range(span):
                        out[j] += share * value[j]
    return attended
