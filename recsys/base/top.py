"""Pick and order the best items. Everywhere, a higher score wins and ties go to the lower code."""

import numpy as np

from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists

_BINS = 1024


@kernel
def top_positions(scores: np.ndarray, items: np.ndarray, k: int) -> np.ndarray:
    """Positions of the `k` best of these float32 scores, best first. No score may be NaN."""
    bits = scores.view(np.uint32)
    keys = np.empty(len(scores), np.uint32)
    for position in range(len(scores)):
        # An integer that falls as the float rises, with -0.0 equal to 0.0.
        raw = np.uint32(0) if scores[position] == 0 else bits[position]
        keys[position] = raw if raw >> 31 else np.uint32(0x7FFFFFFF) - raw
    chosen = _smallest(keys, k)
    joined = np.empty(len(chosen), np.uint64)
    for slot, position in enumerate(chosen):
        joined[slot] = (np.uint64(keys[position]) << np.uint64(32)) | np.uint64(items[position])
    return chosen[radix_order(joined)[:k]]


@kernel
def _smallest(keys: np.ndarray, k: int) -> np.ndarray:
    """Positions that include the `k` smallest keys and few others, found by one histogram."""
    limit = np.int64(0xFFFFFFFF)
    if len(keys) > k + 64:
        low, high = np.int64(keys[0]), np.int64(keys[0])
        for key in keys:
            low, high = min(low, np.int64(key)), max(high, np.int64(key))
        shift = 0
        while (high - low) >> shift >= _BINS:
            shift += 1
        counts = np.zeros(_BINS, np.int32)
        for key in keys:
            counts[(np.int64(key) - low) >> shift] += 1
        last, found = 0, counts[0]
        while found < k:
            last += 1
            found += counts[last]
        limit = low + ((last + 1) << shift) - 1
    chosen = np.empty(len(keys) + 1, np.int64)
    size = 0
    for position in range(len(keys)):
        chosen[size] = position
        size += keys[position] <= limit
    return chosen[:size]


@kernel
def radix_order(keys: np.ndarray) -> np.ndarray:
    """The stable ascending order of uint64 keys. On short lists it far outruns `argsort`."""
    if len(keys) <= 48:
        order = np.empty(len(keys), np.int64)
        for position in range(len(keys)):
            place = 0
            for other in range(len(keys)):
                place += (keys[other] < keys[position]) | (
                    (keys[other] == keys[position]) & (other < position)
                )
            order[place] = position
        return order
    order, spare = np.arange(len(keys)), np.empty(len(keys), np.int64)
    varying = np.uint64(0)
    for key in keys:
        varying |= key ^ keys[0]
    starts = np.empty(257, np.int32)
    byte = np.uint64(255)
    for digit in range(8):
        shift = np.uint64(8 * digit)
        if (varying >> shift) & byte == 0:
            continue
        starts[:] = 0
        for key in keys:
            starts[np.int64((key >> shift) & byte) + 1] += 1
        for bucket in range(256):
            starts[bucket + 1] += starts[bucket]
        for position in order:
            bucket = np.int64((keys[position] >> shift) & byte)
            spare[starts[bucket]] = position
            starts[bucket] += 1
        order, spare = spare, order
    return order


@kernel
def top_of_lists(
    offsets: np.ndarray, items: np.ndarray, scores: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """New offsets, and the old positions, of the `k` best of each list, best first."""
    kept = np.zeros(len(offsets), np.int64)
    for row in range(len(offsets) - 1):
        kept[row + 1] = kept[row] + min(k, offsets[row + 1] - offsets[row])
    positions = np.empty(kept[-1], np.int64)
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        for slot, position in enumerate(top_positions(scores[start:end], items[start:end], k)):
            positions[kept[row] + slot] = start + position
    return kept, positions


def best_first(lists: ItemLists, k: int) -> ItemLists:
    offsets, positions = top_of_lists(lists.offsets, lists.items, lists.scores, k)
    return ItemLists(offsets, lists.items[positions], lists.scores[positions])


@kernel
def ranks_among(
    offsets: np.ndarray, scores: np.ndarray, rival_offsets: np.ndarray, rivals: np.ndarray
) -> np.ndarray:
    """One plus the number of higher scores in the same user's rival list. NaN has no rank.

    Counting is quadratic, but on lists of hundreds it vectorises and beats a sort.
    """
    ranks = np.empty(len(scores), np.float32)
    for row in range(len(offsets) - 1):
        others = rivals[rival_offsets[row] : rival_offsets[row + 1]]
        for position in range(offsets[row], offsets[row + 1]):
            score, higher = scores[position], np.int32(0)
            for other in range(len(others)):
                higher = np.int32(higher + np.int32(others[other] > score))
            ranks[position] = np.nan if np.isnan(score) else higher + 1
    return ranks
