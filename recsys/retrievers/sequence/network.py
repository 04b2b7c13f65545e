"""The network's weights and wiring, written once for training in PyTorch and serving in NumPy."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from recsys.retrievers.sequence.settings import SasRecSettings

NORM_EPSILON = 1e-8
_INITIAL_DEVIATION = 0.02
_PROJECTIONS = ("query", "key", "value", "merge", "inner", "outer")


class Layers(Protocol):
    """The operations of one array library, on one batch with a row for each event."""

    def linear(self, rows: Any, matrix: Any, bias: Any) -> Any: ...

    def norm(self, rows: Any, gain: Any, bias: Any) -> Any: ...

    def relu(self, rows: Any) -> Any: ...

    def drop(self, rows: Any) -> Any: ...

    def attend(self, queries: Any, keys: Any, values: Any) -> Any:
        """Each event attends to itself and to the earlier events of its own sequence."""

    def wanted(self, rows: Any) -> Any:
        """The rows whose final states are of use. The last block works on these alone."""


def initial_weights(
    tokens: int, settings: SasRecSettings, random: np.random.Generator
) -> dict[str, np.ndarray]:
    width = settings.width
    heights = {"tokens": tokens, "positions": settings.max_length}
    norms = ["final_norm"]
    biased = []
    for block in range(settings.blocks):
        norms += [f"{block}.attention_norm", f"{block}.forward_norm"]
        biased += [f"{block}.{name}" for name in _PROJECTIONS]
    weights = {
        name: random.standard_normal((height, width), np.float32) * _INITIAL_DEVIATION
        for name, height in (heights | dict.fromkeys(biased, width)).items()
    }
    weights |= {name: np.ones(width, np.float32) for name in norms}
    return weights | {f"{name}.bias": np.zeros(width, np.float32) for name in norms + biased}


def encode(
    weights: Mapping[str, Any], tokens: Any, positions: Any, layers: Layers, blocks: int
) -> Any:
    """The wanted final states, from the vectors of each event's token and position."""

    def linear(name: str, rows: Any) -> Any:
        return layers.linear(rows, weights[name], weights[f"{name}.bias"])

    def norm(name: str, rows: Any) -> Any:
        return layers.norm(rows, weights[name], weights[f"{name}.bias"])

    rows = layers.drop(tokens * tokens.shape[1] ** 0.5 + positions)
    for block in range(blocks):
        keys, values = linear(f"{block}.key", rows), linear(f"{block}.value", rows)
        # As in the original SASRec, only queries are normalised, and residuals follow the norms.
        rows = norm(f"{block}.attention_norm", layers.wanted(rows) if block == blocks - 1 else rows)
        attended = layers.attend(linear(f"{block}.query", rows), keys, values)
        rows = norm(f"{block}.forward_norm", rows + linear(f"{block}.merge", attended))
        inner = layers.relu(layers.drop(linear(f"{block}.inner", rows)))
        rows = rows + layers.drop(linear(f"{block}.outer", inner))
    return norm("final_norm", rows)
