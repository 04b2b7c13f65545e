"""Pick and order the best items. Everywhere, a higher score wins and ties go to the lower code."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from recsys.base.kernels import Integer, intrinsic, kernel
from recsys.base.ragged import ItemLists

_BINS = 1024
_LANES = 8
_SAMPLES = 64
# The room that `sort_smallest` needs after the keys.
KEY_PADDING = _SAMPLES + _LANES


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
    size, high = len(chosen), np.uint64(32)
    joined = np.empty(size + _LANES, np.uint64)
    for slot, position in enumerate(chosen):
        joined[slot] = (np.uint64(keys[position]) << high) | np.uint64(position)
    _sort_network(joined, size)
    # A key has no room for the item too, so each run of ties is sorted again.
    tied, start = np.empty(size + KEY_PADDING, np.uint64), 0
    while start < min(k, size):
        end = start + 1
        while end < size and joined[end] >> high == joined[start] >> high:
            end += 1
        chosen[start] = np.uint32(joined[start])
        if end - start > 1:
            for slot in range(start, end):
                own = np.uint32(joined[slot])
                tied[slot - start] = (np.uint64(items[own]) << high) | np.uint64(own)
            for slot in range(sort_smallest(tied, end - start, k - start)):
                chosen[start + slot] = np.uint32(tied[slot])
        start = end
    return chosen[:k]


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
        for row in order:
            group = np.int64((keys[row] >> shift) & byte)
            spare[starts[group]] = row
            starts[group] += 1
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


@kernel
def pack(score: float, item: Integer) -> Integer:
    """A uint64 key that is smaller for a better item. The float32 score may not be negative."""
    falling = np.uint32(~np.float32(score).view(np.uint32))
    return (np.uint64(falling) << np.uint64(32)) | np.uint64(item)


@kernel
def unpack(keys: np.ndarray, size: int, items: np.ndarray, scores: np.ndarray) -> None:
    """Write the items and scores of the first `size` keys."""
    for position in range(size):
        items[position] = np.int32(keys[position])
        scores[position] = np.uint32(~keys[position] >> np.uint64(32)).view(np.float32)


@kernel
def sort_smallest(keys: np.ndarray, size: Integer, k: int) -> int:
    """Put the `k` smallest of the first `size` uint64 keys first, ascending, and say how many.

    The other keys are lost, and KEY_PADDING more places are overwritten.
    """
    while size > k + k // 2 + _SAMPLES:
        # Bisect a sorted sample for the lowest key that has at least k keys up to it.
        sample = keys[size:]
        for n in range(_SAMPLES):
            sample[n] = keys[n * size // _SAMPLES]
        _sort_network(sample, np.int64(_SAMPLES))
        low, high, kept = 0, _SAMPLES, size
        middle = min(k * _SAMPLES // size + 1, _SAMPLES - 1)
        while low < high:
            pivot, count = sample[middle], 0
            for position in range(size):
                count += keys[position] <= pivot
            if count >= k:
                high, kept = middle, count
            else:
                low = middle + 1
            middle = min((low + high) // 2, 2 * low + 1)
        if kept == size:
            break
        pivot, free = sample[high], np.uint64(0)
        for position in range(size):
            key = keys[position]
            keys[free] = key
            free += np.uint64(key <= pivot)
        size = kept
    _sort_network(keys, size)
    return min(size, k)


@kernel
def _sort_network(keys: np.ndarray, size: Integer) -> None:
    """Bitonic sort, a vector at a time and without a branch on the keys. It pads by _LANES."""
    for position in range(size, size + _LANES):
        keys[position] = ~np.uint64(0)
    for at in range(0, size, _LANES):
        _sort_vector(keys, at)
    run = _LANES
    while run < size:
        for middle in range(run, size, 2 * run):
            for at in range(middle, min(middle + run, size), _LANES):
                _exchange_mirrored(keys, 2 * middle - _LANES - at, at)
        gap = run // 2
        while gap >= _LANES:
            at = gap
            while at < size:
                _exchange(keys, at - gap, at)
                at = (at + _LANES) | gap
            gap //= 2
        for at in range(0, size, _LANES):
            _merge_vector(keys, at)
        run *= 2


def _vector_at(context: Any, builder: Any, kind: Any, keys: Any, at: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, keys).data, [at])
    return builder.bitcast(first, ir.VectorType(ir.IntType(64), _LANES).as_pointer())


def _picked(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), _LANES)(lanes))


def _ordered(builder: Any, first: Any, second: Any, flip: int) -> tuple[Any, Any]:
    """The lower and the higher of lane n of `first` and lane n ^ flip of `second`."""
    second = _picked(builder, second, second, [lane ^ flip for lane in range(_LANES)])
    is_lower = builder.icmp_unsigned("<", first, second)
    return builder.select(is_lower, first, second), builder.select(is_lower, second, first)


def _within_vector(*flips: int) -> Any:
    """An operation on the vector at `keys[at]` that orders lanes n and n ^ flip, for each flip."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _vector_at(context, builder, signature.args[0], *arguments)
        vector = builder.load(address, align=8)
        for flip in flips:
            lanes = [lane + _LANES * (lane > lane ^ flip) for lane in range(_LANES)]
            vector = _picked(builder, *_ordered(builder, vector, vector, flip), lanes)
        builder.store(vector, address, align=8)

    return intrinsic(lambda typing, keys, at: (types.void(keys, types.int64), emit))


def _between_vectors(flip: int) -> Any:
    """An operation that orders lane n at `keys[low]` and lane n ^ flip at `keys[high]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        keys, *places = arguments
        low, high = (_vector_at(context, builder, signature.args[0], keys, at) for at in places)
        vectors = builder.load(low, align=8), builder.load(high, align=8)
        lower, higher = _ordered(builder, *vectors, flip)
        higher = _picked(builder, higher, higher, [lane ^ flip for lane in range(_LANES)])
        builder.store(lower, low, align=8)
        builder.store(higher, high, align=8)

    return intrinsic(
        lambda typing, keys, low, high: (types.void(keys, types.int64, types.int64), emit)
    )


_sort_vector, _merge_vector = _within_vector(1, 3, 1, 7, 2, 1), _within_vector(4, 2, 1)
_exchange, _exchange_mirrored = _between_vectors(0), _between_vectors(_LANES - 1)
