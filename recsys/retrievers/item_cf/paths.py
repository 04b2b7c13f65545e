"""Follow the paths from each history's items to their neighbours.

`index` and `histories` are (offsets, items, values). A user's `paths` are the weights of their
items, where each one's neighbours start and end in the index, and the number of those in all.

No table here exceeds a fixed multiple of one user's paths or candidates, however large the
catalogue. Indices are unsigned where it matters, which spares numba's test for negative ones.
"""

import numpy as np

from recsys.base.kernels import Integer, kernel
from recsys.base.prefetch import prefetch
from recsys.base.top import KEY_PADDING, pack, sort_smallest, unpack

_UNREACHED = np.float32(-1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# Each round takes the paths that score at least this share of the best one left.
_ROUND = np.float32(0.75)
# Up to this many items for each path, a table of all items beats hashing.
_DIRECT_ITEMS_PER_PATH, _DIRECT_ITEMS_PER_SCORED_PATH = 2, 24
_MARKS_PER_SLOT = 8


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
    k = min(k, len(allowed))
    offsets = np.zeros(len(excluded_offsets), np.int64)
    items = np.empty((len(offsets) - 1) * k, np.int32)
    scores = np.empty(len(items), np.float32)
    for user in range(len(offsets) - 1):
        weights, starts, ends, total = _paths_of(index, histories, user)
        unwanted = excluded[excluded_offsets[user] : excluded_offsets[user + 1]]
        stops, taken, wanted = starts.copy(), np.int64(0), total if adds else 2 * k
        while True:
            if 2 * wanted >= total:
                stops, taken = ends, total
            else:
                taken += _take_strongest(index[2], weights, stops, ends, wanted - taken)
            paths = weights, starts, stops, taken
            if _DIRECT_ITEMS_PER_PATH * taken >= len(allowed):
                keys, size = _direct_keys(_direct_scores(index, paths, adds), unwanted, allowed)
            else:
                keys, size = _hashed_keys(index, paths, adds, unwanted, allowed)
            if size >= k or taken == total:
                break
            wanted = taken * max(2, min(2 * k // (size + 1), 8))
        kept = sort_smallest(keys, size, k)
        unpack(keys, kept, items[offsets[user] :], scores[offsets[user] :])
        offsets[user + 1] = offsets[user] + kept
    return offsets, items[: offsets[-1]], scores[: offsets[-1]]


@kernel
def score_reached(
    index: tuple, histories: tuple, adds: bool, offsets: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Each candidate's score, or NaN where no path reaches it."""
    scores = np.empty(len(candidates), np.float32)
    for user in range(len(offsets) - 1):
        own = candidates[offsets[user] : offsets[user + 1]]
        if not len(own):
            continue
        paths = _paths_of(index, histories, user)
        if _DIRECT_ITEMS_PER_SCORED_PATH * paths[3] >= len(index[0]):
            found = _direct_scores(index, paths, adds)[own]
        else:
            found = _filtered_scores(index, paths, adds, own)
        for n, score in enumerate(found):
            scores[offsets[user] + n] = np.nan if score == _UNREACHED else score
    return scores


@kernel
def _paths_of(index: tuple, histories: tuple, user: int) -> tuple:
    offsets, items, weights = histories
    sources = items[offsets[user] : offsets[user + 1]]
    starts, ends = np.empty(len(sources), np.uint64), np.empty(len(sources), np.uint64)
    total = np.int64(0)
    for n, source in enumerate(sources):
        starts[n], ends[n] = index[0][source], index[0][source + 1]
        total += np.int64(ends[n] - starts[n])
        prefetch(index[1], starts[n])
        prefetch(index[2], starts[n])
    return weights[offsets[user] : offsets[user + 1]], starts, ends, total


@kernel
def _take_strongest(
    similarities: np.ndarray,
    weights: np.ndarray,
    stops: np.ndarray,
    ends: np.ndarray,
    wanted: Integer,
) -> Integer:
    """Move `stops` past at least `wanted` paths, all stronger than any path that is left."""
    heads = np.empty(len(weights), np.float32)
    best, taken = np.float32(0), np.int64(0)
    for n, weight in enumerate(weights):
        heads[n] = weight * similarities[stops[n]] if stops[n] < ends[n] else _UNREACHED
        best = max(best, heads[n])
    while taken < wanted:
        floor, best = best * _ROUND, np.float32(0)
        for n, weight in enumerate(weights):
            if heads[n] >= floor:
                position, end = stops[n], ends[n]
                while position < end and weight * similarities[position] >= floor:
                    position += np.uint64(1)
                taken += np.int64(position - stops[n])
                stops[n] = position
                heads[n] = weight * similarities[position] if position < end else _UNREACHED
            best = max(best, heads[n])
    return taken


@kernel
def _combined(before: float, score: float, adds: bool) -> float:
    return max(before + score if adds else before, score)


@kernel
def _fetch_next(array: np.ndarray, starts: np.ndarray, ends: np.ndarray, n: int) -> None:
    following = min(n + 1, len(starts) - 1)
    for position in range(np.int64(starts[following]), np.int64(ends[following]), 16):
        prefetch(array, position)


@kernel
def _direct_scores(index: tuple, paths: tuple, adds: bool) -> np.ndarray:
    """A score for every item, for when the paths are about as many as the items."""
    offsets, neighbours, similarities = index
    weights, starts, ends, _ = paths
    scores = np.full(len(offsets) - 1, _UNREACHED, np.float32)
    for n, weight in enumerate(weights):
        _fetch_next(neighbours, starts, ends, n)
        _fetch_next(similarities, starts, ends, n)
        for position in range(starts[n], ends[n]):
            item = np.uint32(neighbours[position])
            scores[item] = _combined(scores[item], weight * similarities[position], adds)
    return scores


@kernel
def _direct_keys(
    scores: np.ndarray, excluded: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, Integer]:
    """Sort keys of the eligible items that have a score, and how many there are."""
    for item in excluded:
        scores[item] = _UNREACHED
    keys, size = np.empty(len(scores) + KEY_PADDING, np.uint64), np.uint64(0)
    for item in range(len(scores)):
        keys[size] = pack(scores[item], np.uint32(item))
        size += np.uint64(allowed[item] & (scores[item] >= 0))
    return keys, np.int64(size)


@kernel
def _hashed_keys(
    index: tuple, paths: tuple, adds: bool, excluded: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, Integer]:
    """Sort keys of the eligible items that the paths reach, and how many there are."""
    _, neighbours, similarities = index
    weights, starts, ends, total = paths
    tags, scores, shift = _table(total + len(excluded))
    for item in excluded:  # Being there already, they are never listed as new.
        tags[_slot(tags, shift, item)] = item + 1
    listed, count = np.empty(total + 1, np.uint32), np.uint64(0)
    for n, weight in enumerate(weights):
        for position in range(starts[n], ends[n]):
            slot = _slot(tags, shift, neighbours[position])
            listed[count] = slot
            count += np.uint64(tags[slot] == 0)
            tags[slot] = neighbours[position] + 1
            scores[slot] = _combined(scores[slot], weight * similarities[position], adds)
    keys, size = np.empty(np.int64(count) + KEY_PADDING, np.uint64), np.uint64(0)
    for slot in listed[:count]:
        code = np.uint32(tags[slot] - 1)
        keys[size] = pack(scores[slot], code)
        size += np.uint64(allowed[code])
    return keys, np.int64(size)


@kernel
def _filtered_scores(index: tuple, paths: tuple, adds: bool, candidates: np.ndarray) -> np.ndarray:
    """Most paths lead to no candidate. A filter on the code's low bits drops them unbranched."""
    _, neighbours, similarities = index
    weights, starts, ends, total = paths
    tags, scores, shift = _table(2 * len(candidates))
    marks = np.zeros(_MARKS_PER_SLOT * len(tags), np.uint8)
    mask = np.uint32(len(marks) - 1)
    for item in candidates:
        tags[_slot(tags, shift, item)] = item + 1
        marks[np.uint32(item) & mask] = 1
    passed = np.empty(total + 1, np.uint64)
    for n, weight in enumerate(weights):
        _fetch_next(neighbours, starts, ends, n)
        count = np.uint64(0)
        for position in range(starts[n], ends[n]):
            passed[count] = position
            count += marks[np.uint32(neighbours[position]) & mask]
        for hit in range(count):
            # A path that passed by chance lands on a free slot, which nothing reads.
            slot = _slot(tags, shift, neighbours[passed[hit]])
            scores[slot] = _combined(scores[slot], weight * similarities[passed[hit]], adds)
    found = np.empty(len(candidates), np.float32)
    for n, item in enumerate(candidates):
        found[n] = scores[_slot(tags, shift, item)]
    return found


@kernel
def _table(entries: int) -> tuple[np.ndarray, np.ndarray, Integer]:
    """An empty hash table, of item codes plus 1 and their scores, and the shift of its hash."""
    bits = 1
    while 1 << bits <= 4 * entries:
        bits += 1
    scores = np.full(1 << bits, _UNREACHED, np.float32)
    return np.zeros(len(scores), np.uint32), scores, np.uint64(64 - bits)


@kernel
def _slot(tags: np.ndarray, shift: Integer, item: int) -> Integer:
    """Where the item is in the table, or else the free slot where it would go."""
    slot, tag = np.uint64(item) * _GOLDEN >> shift, np.uint32(item + 1)
    while min(tags[slot], np.uint32(tags[slot] ^ tag)) != 0:  # One test that is rarely true.
        slot = (slot + np.uint64(1)) & np.uint64(len(tags) - 1)
    return slot
