"""Build the neighbour index one source item at a time, so that no pair matrix ever exists."""

from typing import Literal

import numpy as np
import scipy.sparse

from recsys.base.blocks import map_blocks
from recsys.base.kernels import kernel
from recsys.base.prefetch import prefetch
from recsys.base.ragged import ItemLists
from recsys.base.top import KEY_PADDING, pack, sort_smallest, unpack

Similarity = Literal["confidence", "weighted", "notebook"]

# Each block clears one sum for every item, so a larger catalogue gets larger blocks.
_MAX_BLOCKS, _MIN_BLOCK = 512, 512
# The index may outgrow its limit by this factor before its lightest pairs are dropped.
_SLACK = 1.25


def build_index(
    counts: scipy.sparse.csr_array,
    similarity: Similarity,
    neighbours: int,
    min_pair_weight: float,
    max_pairs: int,
) -> tuple[ItemLists, float]:
    """Each item's best neighbours from users-by-items event counts, and the threshold used.

    A pair's weight is that of the users who have both items. Pairs must weigh more than the
    threshold: the lowest one from `min_pair_weight` up that leaves at most `max_pairs`.
    """
    item_count = counts.shape[1]
    neighbours = min(neighbours, item_count)
    user_offsets, user_items = counts.indptr.astype(np.int64), counts.indices
    user_items = user_items.astype(np.int32, copy=False).view(np.uint32)
    user_weights = _user_weights(counts, similarity)
    item_offsets, item_users, item_weights = _transpose(
        user_offsets, user_items, user_weights, item_count
    )
    block_size = max(_MIN_BLOCK, item_count // _MAX_BLOCKS)
    most = min(item_count * neighbours, int(np.square(np.diff(user_offsets)).sum()))
    capacity = min(most, int(max_pairs * _SLACK) + block_size * neighbours)
    pairs, threshold = _Pairs(item_count, capacity, min_pair_weight), float(min_pair_weight)

    def one_block(items: slice) -> ItemLists:
        # The threshold only rises, so a worker with an old one has more work, but the same index.
        return ItemLists(
            *_heaviest_pairs(
                (user_offsets, user_items, user_weights),
                (item_offsets, item_users, item_weights),
                items.start,
                items.stop,
                neighbours,
                threshold,
                np.zeros(item_count, np.float32),
            )
        )

    for block in map_blocks(one_block, item_count, block_size, anywhere=True):
        pairs.append(block)
        if pairs.size > max_pairs * _SLACK:
            pairs.shrink(max_pairs)
            threshold = pairs.threshold
    if pairs.size > max_pairs or pairs.threshold > min_pair_weight:
        pairs.shrink(max_pairs)
    if similarity == "notebook":
        item_weights = np.bincount(counts.indices, counts.data, item_count).astype(np.float32)
    index = pairs.lists()
    _divide(index.offsets, index.scores, item_weights)
    return index, pairs.threshold


def _user_weights(counts: scipy.sparse.csr_array, similarity: Similarity) -> np.ndarray:
    if similarity == "confidence":
        return np.ones(counts.shape[0], np.float32)
    if similarity == "weighted":
        return (1 / (1 + np.log(np.maximum(np.diff(counts.indptr), 1)))).astype(np.float32)
    return (1 / np.log1p(np.maximum(counts.sum(axis=1), 1), dtype=float)).astype(np.float32)


class _Pairs:
    """The lists of the first items, with their weights, in buffers that are never copied."""

    def __init__(self, item_count: int, capacity: int, threshold: float) -> None:
        self.offsets = np.zeros(item_count + 1, np.int64)
        self.items, self.weights = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
        self.count, self.threshold = 0, float(threshold)

    @property
    def size(self) -> int:
        return int(self.offsets[self.count])

    def append(self, block: ItemLists) -> None:
        start, end = self.size, self.size + len(block.items)
        self.items[start:end], self.weights[start:end] = block.items, block.scores
        self.offsets[self.count : self.count + len(block) + 1] = block.offsets + start
        self.count += len(block)

    def shrink(self, limit: int) -> None:
        """Raise the threshold just enough to leave at most `limit` pairs, and apply it."""
        last = self.size - limit - 1
        if last >= 0:
            heaviest_dropped = _nth_smallest(self.weights[: self.size], last)
            self.threshold = max(self.threshold, float(heaviest_dropped))
        _drop_light(self.offsets[: self.count + 1], self.items, self.weights, self.threshold)

    def lists(self) -> ItemLists:
        return ItemLists(self.offsets, self.items[: self.size], self.weights[: self.size])


@kernel
def _transpose(
    offsets: np.ndarray, items: np.ndarray, weights: np.ndarray, item_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets and ascending users for each item, and those users' total weight."""
    starts = np.zeros(item_count + 2, np.int64)
    for item in items:
        starts[item + 2] += 1
    for item in range(item_count):
        starts[item + 2] += starts[item + 1]
    free = starts[1:]
    users, totals = np.empty(len(items), np.uint32), np.zeros(item_count, np.float32)
    for user in range(len(weights)):
        for position in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
            item = items[position]
            users[np.uint64(free[item])] = user
            free[item] += 1
            totals[item] += weights[user]
    return starts[:-1], users, totals


@kernel
def _heaviest_pairs(
    by_user: tuple,
    by_item: tuple,
    first: int,
    end: int,
    k: int,
    threshold: float,
    sums: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the items from `first` to `end`, lists of their `k` heaviest partners, best first."""
    user_offsets, user_items, user_weights = by_user
    item_offsets, item_users, item_weights = by_item
    offsets = np.zeros(end - first + 1, np.int64)
    items = np.empty((end - first) * k, np.int32)
    weights = np.empty(len(items), np.float32)
    touched = np.empty(len(sums) + 1, np.uint32)
    keys = np.empty(len(sums) + KEY_PADDING, np.uint64)
    for item in range(first, end):
        start = offsets[item - first]
        offsets[item - first + 1] = start
        if item_weights[item] <= threshold:
            continue
        sums[item] = 1  # Not being 0, the item never counts as newly touched.
        reached = np.uint64(0)
        for entry in range(np.uint64(item_offsets[item]), np.uint64(item_offsets[item + 1])):
            # Users' rows lie far apart, so ask for the coming ones, and earlier for their offsets.
            later = item_users[min(np.int64(entry) + 8, len(item_users) - 1)]
            prefetch(user_offsets, later)
            prefetch(user_weights, later)
            soon = item_users[min(np.int64(entry) + 2, len(item_users) - 1)]
            for ahead in range(0, 64, 16):
                prefetch(user_items, user_offsets[soon] + ahead)
            user = item_users[entry]
            weight = user_weights[user]
            for position in range(np.uint64(user_offsets[user]), np.uint64(user_offsets[user + 1])):
                other = user_items[position]
                before = sums[other]
                sums[other] = before + weight
                touched[reached] = other
                reached += np.uint64(before == 0)
        sums[item] = 0
        size = np.uint64(0)
        for position in range(reached):
            other = touched[position]
            weight = sums[other]
            sums[other] = 0
            keys[size] = pack(weight, other)
            size += np.uint64(weight > threshold)
        kept = sort_smallest(keys, np.int64(size), k)
        unpack(keys, kept, items[start:], weights[start:])
        offsets[item - first + 1] += kept
    return offsets, items[: offsets[-1]], weights[: offsets[-1]]


@kernel
def _nth_smallest(weights: np.ndarray, n: int) -> float:
    """Of positive float32, by a histogram of each half of their bits. It needs no copy."""
    found = 0
    for shift in (16, 0):
        counts = np.zeros(1 << 16, np.int64)
        for bits in weights.view(np.uint32):
            counts[(bits >> shift) & 0xFFFF] += (bits >> shift >> 16) == found
        half = 0
        while n >= counts[half]:
            n, half = n - counts[half], half + 1
        found = found << 16 | half
    return float(np.uint32(found).view(np.float32))


@kernel
def _drop_light(
    offsets: np.ndarray, items: np.ndarray, weights: np.ndarray, threshold: float
) -> None:
    """Close up the descending lists in place, without the pairs of at most `threshold`."""
    size, start = np.uint64(0), np.uint64(0)
    for row in range(1, len(offsets)):
        end = np.uint64(offsets[row])
        for position in range(start, end):
            if weights[position] <= threshold:
                break
            items[size], weights[size] = items[position], weights[position]
            size += np.uint64(1)
        offsets[row], start = size, end


@kernel
def _divide(offsets: np.ndarray, weights: np.ndarray, divisors: np.ndarray) -> None:
    for row, divisor in enumerate(divisors):
        for position in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            weights[position] /= divisor
