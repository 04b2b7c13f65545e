"""The one step that decides what a list may hold, for batch and requests, fallbacks included."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recsys.base.hashing import hash_slot, table_size
from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists
from recsys.base.top import best_first
from recsys.candidates.snapshot import Snapshot, Users
from recsys.config.task import TaskSettings
from recsys.features.item_side import ItemSide
from recsys.history.queries import Queries
from recsys.history.views import distinct_items

_NO_GROUPS = np.empty(0, np.int32)


@dataclass(frozen=True)
class Eligibility:
    k: int
    allowed: np.ndarray | None = None
    """For each item code, whether it is available and in an allowed category."""
    exclude: np.ndarray | None = None
    """Item codes to keep off, beside each user's seen items."""
    max_per_category: int | None = None
    max_per_shop: int | None = None

    @classmethod
    def of(cls, task: TaskSettings, allowed: np.ndarray | None = None) -> Self:
        return cls(task.k, allowed, None, task.max_per_category, task.max_per_shop)

    def queries(self, snapshot: Snapshot, users: Users) -> Queries:
        """Retrieval applies the rules too, so that they cost no candidates."""
        queries = snapshot.queries(users, self.allowed)
        if self.exclude is None or not len(self.exclude):
            return queries
        seen, count = queries.excluded, len(queries)
        owners = np.append(seen.owners, np.arange(count).repeat(len(self.exclude)))
        items = np.append(seen.items, np.tile(self.exclude, count))
        return replace(queries, excluded=distinct_items(owners, items, count))

    def lists(self, scored: ItemLists, queries: Queries, item_side: ItemSide) -> ItemLists:
        """The best eligible candidates, filled up to k with popular items, which score 0."""
        caps: list[Any] = []
        for group, cap in (("category", self.max_per_category), ("shop", self.max_per_shop)):
            applies = cap and group in item_side.groups
            caps += [item_side.groups[group].codes, cap] if applies else [_NO_GROUPS, 0]
        scored = scored.where(queries.allowed[scored.items] & ~scored.within(queries.excluded))
        ranked = best_first(scored, len(scored.items) + 1 if caps[1] or caps[3] else self.k)
        excluded = queries.excluded
        return ItemLists(
            *_fill(
                ranked.offsets, ranked.items, ranked.scores, item_side.popular_order,
                queries.allowed, excluded.offsets, excluded.items, self.k, *caps,
            )
        )  # fmt: skip


@kernel
def _fill(
    offsets: np.ndarray,
    ranked: np.ndarray,
    ranked_scores: np.ndarray,
    popular: np.ndarray,
    allowed: np.ndarray,
    excluded_offsets: np.ndarray,
    excluded: np.ndarray,
    k: int,
    categories: np.ndarray,
    per_category: int,
    shops: np.ndarray,
    per_shop: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept = np.zeros(len(offsets), np.int64)
    items = np.empty((len(offsets) - 1) * k, np.int32)
    scores = np.zeros(len(items), np.float32)
    # Hash tables of the list's items, categories and shops, and a count for each slot.
    tables, counts = np.empty((3, table_size(k)), np.int32), np.empty((3, table_size(k)), np.int32)
    for user in range(len(offsets) - 1):
        tables[:], counts[:], end = -1, 0, kept[user]
        seen = excluded[excluded_offsets[user] : excluded_offsets[user + 1]]
        own = offsets[user + 1] - offsets[user]
        for turn in range(own + len(popular)):
            if end - kept[user] == k:
                break
            item = ranked[offsets[user] + turn] if turn < own else popular[turn - own]
            if not allowed[item]:
                continue
            category = categories[item] if per_category else -1
            shop = shops[item] if per_shop else -1
            in_category, in_shop = hash_slot(tables[1], category), hash_slot(tables[2], shop)
            if (category >= 0 and counts[1, in_category] == per_category) or (
                shop >= 0 and counts[2, in_shop] == per_shop
            ):
                continue
            slot, place = hash_slot(tables[0], item), np.searchsorted(seen, item)
            if tables[0, slot] >= 0 or (place < len(seen) and seen[place] == item):
                continue
            tables[0, slot], tables[1, in_category], tables[2, in_shop] = item, category, shop
            counts[1, in_category] += category >= 0
            counts[2, in_shop] += shop >= 0
            items[end] = item
            if turn < own:
                scores[end] = ranked_scores[offsets[user] + turn]
            end += 1
        kept[user + 1] = end
    return kept, items[: kept[-1]], scores[: kept[-1]]
