"""The network's operations in PyTorch, on a packed batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsys.retrievers.sequence.network import NORM_EPSILON

_MASK_OFFSETS = 2**18


class Dropout:
    """Masks are slices of one long random mask: on a CPU, drawing them costs more than a layer."""

    def __init__(self, rate: float, random: np.random.Generator, device: torch.device) -> None:
        self.rate, self.random, self.device = rate, random, device
        self.masks: dict[torch.dtype, Tensor] = {}

    def __call__(self, rows: Tensor) -> Tensor:
        return rows * self.mask(rows.shape, rows.dtype) if self.rate else rows

    def mask(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        size = int(np.prod(shape))
        if len(self.masks.get(dtype, ())) < size + _MASK_OFFSETS:
            kept = self.random.random(2 * (size + _MASK_OFFSETS), np.float32) >= self.rate
            self.masks[dtype] = torch.from_numpy(kept).to(self.device, dtype) / (1 - self.rate)
        start = int(self.random.integers(len(self.masks[dtype]) - size))
        return self.masks[dtype][start : start + size].view(shape)


class TensorLayers:
    """Products are in `dtype`; norms and residuals stay in float32."""

    def __init__(self, places: Tensor, heads: int, dtype: torch.dtype, drop: Dropout) -> None:
        self.heads, self.dtype, self.dropout = heads, dtype, drop
        length = places.shape[1]
        columns = torch.arange(length, device=places.device)
        # Row n of `before` bars the columns before n; its transpose bars those after n.
        before = torch.full((length, length), -torch.inf, dtype=dtype, device=places.device)
        before = before.tril(-1)
        self.barred = functional.embedding(columns - places, before).add_(before.T.contiguous())

    def linear(self, rows: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias.to(self.dtype), rows.to(self.dtype), matrix.to(self.dtype))

    def norm(self, rows: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(rows, gain.shape, gain, bias, NORM_EPSILON)

    def relu(self, rows: Tensor) -> Tensor:
        return rows.relu()

    def drop(self, rows: Tensor) -> Tensor:
        return self.dropout(rows)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        queries, keys, values = (
            part.view(*self.barred.shape[:2], self.heads, -1).transpose(1, 2)
            for part in (queries, keys, values)
        )
        if self.dropout.rate:
            # To each query, a dropped value is the same as a dropped attention weight.
            values = values * self.dropout.mask((*values.shape[:3], 1), self.dtype)
        logits = (queries * queries.shape[3] ** -0.5) @ keys.mT
        attended = logits.add_(self.barred.unsqueeze(1)).softmax(3) @ values
        return attended.transpose(1, 2).flatten(2).flatten(0, 1)

    def wanted(self, rows: Tensor) -> Tensor:
        return rows
