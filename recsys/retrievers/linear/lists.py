"""Between lists of item codes and a linear model's slots."""

from typing import NamedTuple, Self

import numpy as np

from recsys.base.kernels import kernel
from recsys.base.ragged import find_in_lists, owners_of
from recsys.base.top import radix_order, top_positions


class Slots(NamedTuple):
    """The modelled part of each user's list, in ascending slots."""

    offsets: np.ndarray
    slots: np.ndarray
    positions: np.ndarray
    """Where each stood in the whole lists."""

    @classmethod
    def of(cls, offsets: np.ndarray, items: np.ndarray, slot_of: np.ndarray) -> Self:
        return cls(*_modelled(offsets, items, slot_of))


@kernel
def _modelled(
    offsets: np.ndarray, items: np.ndarray, slot_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept = np.zeros(len(offsets), np.int64)
    slots, positions = np.empty(len(items), np.int32), np.empty(len(items), np.int64)
    keys, found = np.empty(len(items), np.uint64), np.empty(len(items), np.int64)
    for user in range(len(offsets) - 1):
        size = 0
        for position in range(offsets[user], offsets[user + 1]):
            slot = slot_of[items[position]]
            keys[size], found[size] = slot, position
            size += slot >= 0
        for place, own in enumerate(radix_order(keys[:size])):
            slots[kept[user] + place], positions[kept[user] + place] = keys[own], found[own]
        kept[user + 1] = kept[user] + size
    return kept, slots[: kept[-1]], positions[: kept[-1]]


@kernel
def add_history(
    scores: np.ndarray, offsets: np.ndarray, slots: np.ndarray, values: np.ndarray, sign: int
) -> None:
    """Turn users-by-slots xW into x(W + sign * I)."""
    for user in range(len(scores)):
        for at in range(offsets[user], offsets[user + 1]):
            scores[user, slots[at]] += sign * values[at]


def add_history_at(
    scores: np.ndarray, history: Slots, values: np.ndarray, wanted: Slots, sign: int
) -> None:
    """The same for views-by-wanted scores."""
    found = find_in_lists(wanted.offsets, wanted.slots, owners_of(history.offsets), history.slots)
    scores[:, found[found >= 0]] += sign * values[:, found >= 0]


@kernel
def _is_blank(values: np.ndarray, start: int, end: int) -> bool:
    while start < end and values[start] == 0:
        start += 1
    return start == end


@kernel
def spread_scores(
    scores: np.ndarray,
    history_offsets: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    positions: np.ndarray,
    table: np.ndarray,
) -> None:
    """Put scores at their candidates' places, except where the user's view is blank."""
    for view in range(len(scores)):
        for user in range(len(offsets) - 1):
            if not _is_blank(values[view], history_offsets[user], history_offsets[user + 1]):
                for own in range(offsets[user], offsets[user + 1]):
                    table[view, positions[own]] = scores[view, own]


@kernel
def best_eligible(
    scores: np.ndarray,
    query: tuple[np.ndarray, np.ndarray],
    excluded: tuple[np.ndarray, np.ndarray],
    catalogue: tuple[np.ndarray, np.ndarray, np.ndarray],
    k: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lists of the `k` best in each row of users-by-slots `scores`, which is overwritten.

    `query` is offsets and values, `excluded` offsets and item codes, and `catalogue` each slot's
    item, each item's slot, and whether each slot is allowed. Rows may end before the last slot.
    """
    (query_offsets, values), (excluded_offsets, excluded_items) = query, excluded
    item_of, slot_of, allowed = catalogue
    users, count = scores.shape
    k, barred = min(k, count), np.float32(-np.inf)
    offsets = np.zeros(users + 1, np.int64)
    items, best = np.empty(users * k, np.int32), np.empty(users * k, np.float32)
    rivals, rival_scores = np.empty(count, np.int32), np.empty(count, np.float32)
    for user in range(users):
        row, size = scores[user], 0
        if k and not _is_blank(values, query_offsets[user], query_offsets[user + 1]):
            for slot in range(count):
                row[slot] = row[slot] if allowed[slot] else barred
            for item in excluded_items[excluded_offsets[user] : excluded_offsets[user + 1]]:
                if 0 <= slot_of[item] < count:
                    row[slot_of[item]] = barred
            floor = _floor(row, item_of, k)
            for slot in range(count):
                if row[slot] >= floor:
                    rivals[size], rival_scores[size] = item_of[slot], row[slot]
                    size += 1
        end = offsets[user]
        for rival in top_positions(rival_scores[:size], rivals[:size], k):
            items[end], best[end] = rivals[rival], rival_scores[rival]
            end += 1
        offsets[user + 1] = end
    return offsets, items[: offsets[-1]], best[: offsets[-1]]


@kernel
def _floor(scores: np.ndarray, items: np.ndarray, k: int) -> float:
    """A finite bound that the `k` best scores reach, and few others do.

    It is the k-th best of the maxima of interleaved groups, which one vectorised pass finds.
    """
    width = min((k // 32 + 1) * 64, len(scores))
    maxima = np.full(width, np.finfo(np.float32).min, np.float32)
    for start in range(0, len(scores), width):
        part = scores[start : start + width]
        for group in range(len(part)):
            maxima[group] = part[group] if part[group] > maxima[group] else maxima[group]
    return maxima[top_positions(maxima, items[:width], k)[-1]]
