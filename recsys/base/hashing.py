"""Small open-addressing tables of codes, for kernels. An empty slot holds -1."""

import numpy as np

from recsys.base.kernels import kernel


@kernel
def table_size(keys: int) -> int:
    """A power of two that leaves this many keys far apart."""
    size = 16
    while size < 4 * keys:
        size *= 2
    return size


@kernel
def hash_slot(table: np.ndarray, key: int) -> int:
    """Where `key` is, or the empty slot where it would go."""
    mask = len(table) - 1
    slot = (key * 2654435761 >> 12) & mask
    while table[slot] >= 0 and table[slot] != key:
        slot = (slot + 1) & mask
    return slot
