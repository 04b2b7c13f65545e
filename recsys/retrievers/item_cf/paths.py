"""Follow the paths from each history's items to their neighbours.

`index` and `histories` are (offsets, items, values). Every table here is sized by one user's
paths or candidates, never by the catalogue. Indices are unsigned where it matters, which spares
numba's test for negative ones.
"""

import numpy as np

from recsys.base.kernels import kernel
from recsys.base.top import KEY_PADDING, pack, sort_smallest, unpack

_GOLDEN = 0x9E3779B1
# Each round takes the paths that score at least this share of the best one left.
_ROUND = np.float32(0.75)
_FILTER_SLOTS_PER_CANDIDATE = 64


@kernel
def best_reached(
    index: tuple,
    histories: tuple,
    adds: bool,
    excluded_offsets: np.ndarray,
    excluded: np.ndarray,
    allowed: np.ndarray,
    k: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, items and scores of each user's `k` best eligible items.

    Neighbours are stored best first. So unless paths add up, the strongest few settle the result:
    more are taken only until they reach `k` eligible items.
    """
    starts, _, similarities = index
    history_offsets, history_items, history_weights = histories
    k = min(k, len(allowed))
    offsets = np.zeros(len(history_offsets), np.int64)
    items = np.empty((len(offsets) - 1) * k, np.int32)
    scores = np.empty(len(items), np.float32)
    for user in range(len(offsets) - 1):
        own = slice(history_offsets[user], history_offsets[user + 1])
        sources, weights = history_items[own], history_weights[own]
        unwanted = excluded[excluded_offsets[user] : excluded_offsets[user + 1]]
        # The paths taken from source n are its neighbours from spans[0, n] up to spans[1, n].
        spans, total = np.empty((3, len(sources)), np.uint64), 0
        for n, source in enumerate(sources):
            spans[0, n], spans[1, n], spans[2, n] = (
                starts[source],
                starts[source],
                starts[source + 1],
            )
            total += starts[source + 1] - starts[source]
        taken, wanted = np.int64(0), total if adds else 2 * k
        while True:
            if 2 * wanted >= total:
                for n in range(len(sources)):
                    spans[1, n] = spans[2, n]
                taken = total
            else:
                taken += _take_strongest(similarities, weights, spans, wanted - taken)
            keys, size = _combine(index, weights, spans, taken, adds, unwanted, allowed)
            if size >= k or taken == total:
                break
            wanted = taken * min(2 * k // (size + 1), 8)
            wanted = max(wanted, 2 * taken)
        kept = sort_smallest(keys, size, k)
        unpack(keys, kept, items[offsets[user] :], scores[offsets[user] :])
        offsets[user + 1] = offsets[user] + kept
    return offsets, items[: offsets[-1]], scores[: offsets[-1]]


@kernel
def _take_strongest(
    similarities: np.ndarray, weights: np.ndarray, spans: np.ndarray, wanted: int
) -> int:
    """Extend the spans by at least `wanted` paths, all stronger than any path that is left."""
    heads = np.empty(len(weights), np.float32)
    best, taken = np.float32(0), 0
    for n, weight in enumerate(weights):
        heads[n] = weight * similarities[spans[1, n]] if spans[1, n] < spans[2, n] else -1
        best = max(best, heads[n])
    while taken < wanted:
        floor, best = best * _ROUND, np.float32(0)
        for n, weight in enumerate(weights):
            if heads[n] >= floor:
                position, end = spans[1, n], spans[2, n]
                while position < end and weight * similarities[position] >= floor:
                    position += np.uint64(1)
                taken += np.int64(position - spans[1, n])
                spans[1, n] = position
                heads[n] = weight * similarities[position] if position < end else -1
            best = max(best, heads[n])
    return taken


@kernel
def _combine(
    index: tuple,
    weights: np.ndarray,
    spans: np.ndarray,
    paths: int,
    adds: bool,
    excluded: np.ndarray,
    allowed: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Sort keys of the eligible items that the paths taken reach, and how many there are."""
    _, neighbours, similarities = index
    tags, factor, shift = _table(paths + len(excluded), len(allowed))
    values = np.zeros(len(tags), np.float32)
    for item in excluded:  # Being there already, they are never listed as new.
        tags[_slot(tags, factor, shift, item)] = item + 1
    listed, count = np.empty(min(paths, len(allowed)) + 1, np.uint32), np.uint64(0)
    for n, weight in enumerate(weights):
        for position in range(spans[0, n], spans[1, n]):
            item, score = neighbours[position], weight * similarities[position]
            slot = _slot(tags, factor, shift, item)
            listed[count] = slot
            count += np.uint64(tags[slot] == 0)
            tags[slot] = item + 1
            values[slot] = values[slot] + score if adds else max(values[slot], score)
    keys, size = np.empty(np.int64(count) + KEY_PADDING, np.uint64), np.uint64(0)
    for slot in listed[:count]:
        code = np.uint32(tags[slot] - 1)
        keys[size] = pack(values[slot], code)
        size += np.uint64(allowed[code])
    return keys, np.int64(size)


@kernel
def score_reached(
    index: tuple, histories: tuple, adds: bool, offsets: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Each candidate's score, or NaN where no path reaches it."""
    starts, neighbours, similarities = index
    history_offsets, history_items, history_weights = histories
    item_count = len(starts) - 1
    scores = np.empty(len(candidates), np.float32)
    passed = np.empty(512, np.uint64)
    for user in range(len(offsets) - 1):
        own = candidates[offsets[user] : offsets[user + 1]]
        tags, factor, shift = _table(2 * len(own), item_count)
        values = np.full(len(tags), -1, np.float32)
        # Most paths lead to no candidate. A filter on the code's low bits drops them unbranched.
        mask = np.uint32((1 << _bits(min(_FILTER_SLOTS_PER_CANDIDATE * len(own), item_count))) - 1)
        marks = np.zeros(mask + 1, np.uint8)
        for item in own:
            tags[_slot(tags, factor, shift, item)] = item + 1
            marks[np.uint32(item) & mask] = 1
        for entry in range(history_offsets[user], history_offsets[user + 1]):
            source, weight = history_items[entry], history_weights[entry]
            for start in range(starts[source], starts[source + 1], len(passed)):
                end, count = min(start + len(passed), starts[source + 1]), np.uint64(0)
                for position in range(np.uint64(start), np.uint64(end)):
                    passed[count] = position
                    count += marks[np.uint32(neighbours[position]) & mask]
                for n in range(count):
                    # One that passed by chance lands on a free slot, which nothing reads.
                    slot = _slot(tags, factor, shift, neighbours[passed[n]])
                    score, before = weight * similarities[passed[n]], values[slot]
                    values[slot] = max(before + score if adds else before, score)
        for n, item in enumerate(own):
            score = values[_slot(tags, factor, shift, item)]
            scores[offsets[user] + n] = score if score >= 0 else np.nan
    return scores


@kernel
def _table(entries: int, item_count: int) -> tuple[np.ndarray, int, int]:
    """An empty hash table of item codes plus 1, and its hash: the code itself, if there is room."""
    bits = _bits(4 * entries + 1)
    if item_count <= 1 << bits:
        return np.zeros(item_count, np.uint32), np.uint32(1), np.uint32(0)
    return np.zeros(1 << bits, np.uint32), np.uint32(_GOLDEN), np.uint32(32 - bits)


@kernel
def _slot(tags: np.ndarray, factor: int, shift: int, item: int) -> int:
    """Where the item is in the table, or else the free slot where it would go."""
    slot, tag = np.uint64(np.uint32(np.uint32(item) * factor) >> shift), np.uint32(item + 1)
    while min(tags[slot], np.uint32(tags[slot] ^ tag)) != 0:  # One test that is rarely true.
        slot = (slot + np.uint64(1)) & np.uint64(len(tags) - 1)
    return slot


@kernel
def _bits(count: int) -> int:
    bits = 0
    while 1 << bits < count:
        bits += 1
    return bits
