"""The next-token loss and the Barlow Twins loss."""

import torch
from torch import Tensor

_EPSILON = 1e-6
# A chunk has this many logits, within these bounds on its rows.
_LOGITS_HELD, _FEWEST_ROWS, _MOST_ROWS = 2**21, 256, 2048
_ROW_STEP = 32


class SoftmaxLoss:
    """The gradients of the mean cross-entropy of each state's target against shared rivals.

    A chunk of logits turns into its gradients in place, so the whole table never exists.
    """

    def __init__(self, rivals: int, dtype: torch.dtype, device: torch.device) -> None:
        rows = min(max(_LOGITS_HELD // rivals, _FEWEST_ROWS), _MOST_ROWS) // _ROW_STEP * _ROW_STEP
        self.logits = torch.empty(rows, rivals + 1, dtype=dtype, device=device)

    @torch.no_grad()
    def gradients(
        self, states: Tensor, targets: Tensor, rivals: Tensor, own_columns: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """By the states, by their targets' vectors and by the rivals' vectors.

        `own_columns` gives each target's place among the rivals, or their number if it is not one.
        """
        count, dtype = len(states), self.logits.dtype
        # The last column is the target's. Whole steps of rows keep the matrix shapes few, and each
        # new shape costs the CPU's library a compilation.
        padded_rivals = torch.nn.functional.pad(rivals.to(dtype), (0, 0, 0, 1))
        padded = torch.nn.functional.pad(states.to(dtype), (0, 0, 0, -count % _ROW_STEP))
        own_logits = torch.linalg.vecdot(states, targets)
        by_states, own_shares = torch.empty_like(padded), torch.empty_like(own_logits)
        by_rivals = torch.zeros_like(padded_rivals, dtype=torch.float32)
        for start in range(0, count, len(self.logits)):
            rows = slice(start, start + len(self.logits))
            logits = torch.mm(padded[rows], padded_rivals.T, out=self.logits[: len(padded[rows])])
            real = logits[: count - start]
            real.scatter_(1, own_columns[rows, None], -torch.inf)
            real[:, -1] = own_logits[rows]
            shares = torch.softmax(logits, 1, out=logits)
            own_shares[rows] = real[:, -1]
            torch.mm(shares, padded_rivals, out=by_states[rows])
            by_rivals += shares.T @ padded[rows]
        pull = (own_shares[:, None] - 1) / count
        return by_states[:count] / count + pull * targets, pull * states, by_rivals[:-1].div_(count)


def barlow_twins(first: Tensor, second: Tensor, redundancy: float) -> Tensor:
    """How far the cross-correlation of two views' states is from the identity, per dimension."""

    def standardised(states: Tensor) -> Tensor:
        units = torch.nn.functional.normalize(states)
        return (units - units.mean(0)) * (units.var(0) + _EPSILON**2).rsqrt()

    correlations = standardised(first).T @ standardised(second) / len(first)
    diagonal = correlations.diagonal()
    between = correlations.square().sum() - diagonal.square().sum()
    return ((1 - diagonal).square().sum() + redundancy * between) / len(diagonal)
