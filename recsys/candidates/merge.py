"""Share one candidate budget among the retrievers."""

from collections.abc import Sequence

import numpy as np

from recsys.base.hashing import hash_slot, table_size
from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists, offsets_of


def merge(proposals: Sequence[ItemLists], shares: Sequence[float], budget: int) -> ItemLists:
    """Retrievers take turns, in proportion to their shares, until the budget or they run out.

    An item's score is the largest share / rank that any retriever gives it.
    """
    starts = offsets_of(np.array([len(lists.items) for lists in proposals]))
    offsets = np.stack([lists.offsets for lists in proposals]) + starts[:-1, np.newaxis]
    items = np.concatenate([lists.items for lists in proposals])
    return ItemLists(*_take_turns(offsets, items, np.array(shares, np.float64), budget))


@kernel
def _take_turns(
    offsets: np.ndarray, items: np.ndarray, shares: np.ndarray, budget: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    merged_offsets = np.zeros(offsets.shape[1], np.int64)
    merged, scores = np.empty(len(items), np.int32), np.empty(len(items), np.float32)
    taken, ranks = np.empty(table_size(budget), np.int32), np.empty(len(shares), np.int64)
    for user in range(offsets.shape[1] - 1):
        taken[:], ranks[:], end = -1, 0, merged_offsets[user]
        while end - merged_offsets[user] < budget:
            turn, priority = -1, 0.0
            for source, share in enumerate(shares):
                has_more = offsets[source, user] + ranks[source] < offsets[source, user + 1]
                if has_more and share / (ranks[source] + 1) > priority:
                    turn, priority = source, share / (ranks[source] + 1)
            if turn < 0:
                break
            item = items[offsets[turn, user] + ranks[turn]]
            ranks[turn] += 1
            slot = hash_slot(taken, item)
            if taken[slot] < 0:
                taken[slot], merged[end], scores[end] = item, item, priority
                end += 1
        merged_offsets[user + 1] = end
    return merged_offsets, merged[: merged_offsets[-1]], scores[: merged_offsets[-1]]
