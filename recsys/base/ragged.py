"""Lists of items, one per user, held as flat arrays and offsets."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recsys.base.hashing import hash_slot, table_size
from recsys.base.kernels import kernel


@dataclass(frozen=True)
class ItemLists:
    """List `n` is `items[offsets[n]:offsets[n + 1]]`, with one score for each item."""

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32 codes
    scores: np.ndarray  # float32

    @classmethod
    def unscored(cls, offsets: np.ndarray, items: np.ndarray) -> Self:
        return cls(offsets, items, np.zeros(len(items), np.float32))

    @classmethod
    def concatenate(cls, parts: Iterable["ItemLists"]) -> Self:
        parts = list(parts)
        return cls(
            offsets_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.items for part in parts]),
            np.concatenate([part.scores for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owners(self) -> np.ndarray:
        """For each item, the number of its list."""
        return owners_of(self.offsets)

    @property
    def places(self) -> np.ndarray:
        """For each item, its place in its list, from 0."""
        return np.arange(len(self.items)) - self.offsets[self.owners]

    def where(self, keep: np.ndarray) -> Self:
        """The same lists with only the items that the mask `keep` marks."""
        return type(self)(offsets_of(keep)[self.offsets], self.items[keep], self.scores[keep])

    def take(self, lists: np.ndarray) -> Self:
        offsets, positions = take_ragged(self.offsets, lists)
        return type(self)(offsets, self.items[positions], self.scores[positions])

    def within(self, others: "ItemLists") -> np.ndarray:
        """Whether each item is in the same user's list in `others`, which must be ascending."""
        return find_in_lists(others.offsets, others.items, self.owners, self.items) >= 0

    def positions_in(self, others: "ItemLists") -> np.ndarray:
        """Where in `others`, in any order, each item stands in the same user's list, or -1."""
        return _positions(self.offsets, self.items, others.offsets, others.items)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners_of(offsets: np.ndarray) -> np.ndarray:
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(offsets[1:] - offsets[:-1])


def take_ragged(offsets: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """New offsets, and the old positions of the members, of `lists`. A negative one is empty."""
    starts = offsets[lists]
    lengths = np.where(lists < 0, 0, offsets[lists + 1] - starts)
    taken = offsets_of(lengths)
    return taken, np.arange(taken[-1]) + (starts - taken[:-1]).repeat(lengths)


@kernel
def group_by(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and a stable order that group rows by code. Negative codes form a last group."""
    offsets = np.zeros(count + 2, np.int64)
    for code in codes:
        offsets[(code if code >= 0 else count) + 1] += 1
    for group in range(count + 1):
        offsets[group + 1] += offsets[group]
    free = offsets.copy()
    order = np.empty(len(codes), np.int64)
    for row, code in enumerate(codes):
        group = code if code >= 0 else count
        order[free[group]] = row
        free[group] += 1
    return offsets, order


@kernel
def _positions(
    offsets: np.ndarray, items: np.ndarray, other_offsets: np.ndarray, others: np.ndarray
) -> np.ndarray:
    found = np.empty(len(items), np.int64)
    for user in range(len(offsets) - 1):
        size = table_size(other_offsets[user + 1] - other_offsets[user])
        keys, positions = np.full(size, -1, np.int32), np.full(size, -1, np.int64)
        for position in range(other_offsets[user], other_offsets[user + 1]):
            slot = hash_slot(keys, others[position])
            keys[slot], positions[slot] = others[position], position
        for position in range(offsets[user], offsets[user + 1]):
            found[position] = positions[hash_slot(keys, items[position])]
    return found


@kernel
def find_in_lists(
    offsets: np.ndarray, members: np.ndarray, lists: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """The position in `members` of each `wanted` value in its ascending list, or -1."""
    found = np.empty(len(wanted), np.int64)
    for row, value in enumerate(wanted):
        low, end = offsets[lists[row]], offsets[lists[row] + 1]
        length = end - low
        while length > 1:  # Without a branch on the values, which no processor could predict.
            half = length // 2
            low += half if members[low + half] <= value else 0
            length -= half
        found[row] = low if low < end and members[low] == value else -1
    return found
