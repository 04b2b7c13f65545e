"""EASE, EDLAE, RLAE and RDLAE, each with or without DAN, from one inverse.

With item penalties L = lambda + p / (1 - p) * diag(X'X) and user degrees m, let
Z = diag(m^(-beta/2)) X diag(L^(-1/2)) and Q = (I + Z'Z)^-1. Off the diagonal,

    W[i, j] = -n[i]^alpha / sqrt(L[i]) * Q[i, j] * sqrt(L[j]) / n[j]^alpha * k[j]

where n are the item degrees and k = max(1, (1 - xi) / diag(Q)) holds the diagonal to xi.
"""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys.base.blocks import map_blocks
from recsys.base.errors import InputError
from recsys.base.memory import require_memory
from recsys.base.needs import Need, Size
from recsys.retrievers.linear.inverse import bytes_needed, cheapest_route
from recsys.retrievers.linear.lists import Slots
from recsys.retrievers.linear.model import LinearModel
from recsys.retrievers.linear.products import (
    column_squares,
    sparse_times_dense,
    sparse_times_dense_at,
)
from recsys.retrievers.linear.settings import LinearSettings


class AutoencoderSettings(LinearSettings):
    max_items: PositiveInt = 10_000
    """The most items, or nodes, in the model. W takes 4 * max_items^2 bytes."""
    regularization: PositiveFloat = 100.0
    """The ridge penalty, lambda."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The denoising probability p, which penalises popular items more. Above 0 it gives EDLAE."""
    diagonal: float = Field(0.0, ge=0, le=1)
    """The bound xi on W's diagonal: 0 gives EASE, more gives RLAE, and 1 leaves it free."""
    item_exponent: float = Field(0.0, ge=0, le=1)
    """DAN's alpha: the larger, the lower popular candidates score."""
    user_exponent: float = Field(0.0, ge=0, le=1)
    """DAN's beta: the larger, the less heavy users count in the fit."""

    def need(self, size: Size) -> Need:
        weights = 4 * min(self.max_items, size.active_items) ** 2
        return Need(
            45 * size.events + 1.2 * weights, weights + 4 * size.items, "lower its max_items"
        )


class LinearAutoencoder(LinearModel):
    """A dense W in closed form."""

    Settings = AutoencoderSettings
    reads = ()

    @staticmethod
    def learn(matrix: csr_array, settings: AutoencoderSettings, seed: int) -> dict[str, np.ndarray]:
        count = matrix.shape[1]
        require_memory(
            bytes_needed(matrix),
            f"a linear retriever of {count:,} items",
            'lower its max_items, or give it type = "sansa", which is sparse',
        )
        squares = column_squares(matrix)
        roots = np.sqrt(
            settings.regularization + squares * settings.dropout / (1 - settings.dropout)
        )
        lengths = np.diff(matrix.indptr)
        scaled = matrix.copy()
        scaled.data *= (lengths ** (-settings.user_exponent / 2)).repeat(lengths)
        scaled.data /= roots[matrix.indices]
        try:
            weights = cheapest_route(scaled)(scaled)
            diagonal = weights.diagonal().astype(float)
            if not (diagonal > 0).all():
                raise np.linalg.LinAlgError("rounding has swamped the inverse")
        except np.linalg.LinAlgError:
            raise InputError(
                f"a linear retriever's regularization of {settings.regularization:g} is too small "
                "to solve this log in float32; raise it"
            ) from None
        left = np.bincount(matrix.indices) ** settings.item_exponent / roots
        right = -np.maximum(1, (1 - settings.diagonal) / diagonal) / left
        left, right = left.astype(np.float32), right.astype(np.float32)

        def rescale(rows: slice) -> None:
            weights[rows] *= left[rows, np.newaxis] * right

        list(map_blocks(rescale, count, 32))
        np.fill_diagonal(weights, np.clip(1 - diagonal, 0, settings.diagonal))
        return {"weights": weights}

    def multiply(self, offsets: np.ndarray, slots: np.ndarray, values: np.ndarray) -> np.ndarray:
        return sparse_times_dense(offsets, slots, values, self.arrays["weights"])

    def multiply_at(self, history: Slots, values: np.ndarray, wanted: Slots) -> np.ndarray:
        weights = self.arrays["weights"]
        return sparse_times_dense_at(
            history.offsets, history.slots, values, weights, wanted.offsets, wanted.slots
        )
