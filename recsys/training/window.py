"""A past cutoff's sampled users, what they went on to do, and what retrieval would have found."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import xxhash

from recsys.base.blocks import map_blocks
from recsys.base.files import load_array, load_table, save_arrays, save_table
from recsys.base.ids import Vocabulary, contiguous
from recsys.base.ragged import ItemLists, find_in_lists
from recsys.base.tables import list_column, list_parts
from recsys.candidates.snapshot import USER_VIEWS, USERS_PER_BLOCK, Retrieval, Users, fetch_users
from recsys.features.source import FeatureSource
from recsys.history.histories import Codebook
from recsys.history.views import distinct_items, seen_items
from recsys.log.cutoffs import is_target
from recsys.log.events import EventLog


@dataclass(frozen=True)
class Window:
    """Users are in random order, and each has a history and at least one target."""

    codebook: Codebook
    targets: pa.Table
    """`user_id`, and the `item_ids` that they went on to, items new to the snapshot included."""
    views: dict[str, pa.Table]
    candidates: ItemLists

    @classmethod
    def sample(
        cls,
        future: EventLog,
        known: Vocabulary,
        retrieval: Retrieval,
        source: FeatureSource,
        most: int,
    ) -> Self:
        """`future` holds the horizon's events, and `known` the users with an earlier one.

        Nothing is retrieved yet.
        """
        config, codebook = retrieval.config, retrieval.codebook
        cutoff, user_ids, item_ids = (
            codebook.calendar.cutoff,
            future["user_id"].vocabulary,
            future["item_id"].vocabulary,
        )
        events = is_target(future, config)
        targets = distinct_items(
            future["user_id"].codes[events], future["item_id"].codes[events], len(user_ids)
        )
        eligible = np.flatnonzero((targets.lengths > 0) & (known.codes(user_ids.ids) >= 0))
        # Twice the cap, because some turn out to have only targets that they had already seen.
        drawn = seeded(config.seed, cutoff).permutation(eligible)[: 2 * most]
        views = fetch_users(source, user_ids.decode(drawn), cutoff)
        users, targets = Users.of(views, codebook), targets.take(drawn)

        seen = seen_items(users.histories, retrieval.rules)
        codes = codebook.items.codes(item_ids.ids)[targets.items]
        targets = targets.where(find_in_lists(seen.offsets, seen.items, targets.owners, codes) < 0)
        kept = np.flatnonzero(targets.lengths)[:most]
        targets = targets.take(kept)

        return cls(
            codebook,
            pa.table(
                {
                    "user_id": user_ids.decode(drawn[kept]),
                    "item_ids": list_column(targets.offsets, item_ids.decode(targets.items)),
                }
            ),
            {view: table.take(kept) for view, table in views.items()},
            targets.where(np.zeros(len(targets.items), bool)),
        )

    def retrieved(self, retrieval: Retrieval) -> Self:
        def retrieve(block: slice) -> ItemLists:
            return retrieval.retrieve(retrieval.queries(users.block(block)))

        users = self.users
        found = map_blocks(retrieve, len(self), USERS_PER_BLOCK, anywhere=True)
        return replace(self, candidates=ItemLists.concatenate(found))

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def user_ids(self) -> pa.Array:
        return contiguous(self.targets["user_id"])

    @cached_property
    def users(self) -> Users:
        return Users.of(self.views, self.codebook)

    @cached_property
    def target_lists(self) -> ItemLists:
        """All targets in the order of `targets`; ABSENT for an item new to the snapshot."""
        offsets, ids = list_parts(self.targets["item_ids"])
        return ItemLists.unscored(offsets, self.codebook.items.codes(ids))

    def hits(self, lists: ItemLists) -> np.ndarray:
        """Whether each item of these lists, one for each user, is a target."""
        return lists.within(self.target_lists.where(self.target_lists.items >= 0))

    def recalls(self, lists: ItemLists) -> np.ndarray:
        """Each user's hits over all their targets, retrieved or not."""
        return np.bincount(lists.owners, self.hits(lists), len(self)) / self.target_lists.lengths

    def take(self, users: np.ndarray) -> Self:
        views = {view: table.take(users) for view, table in self.views.items()}
        return type(self)(
            self.codebook, self.targets.take(users), views, self.candidates.take(users)
        )

    def save(self, folder: Path) -> None:
        for name, table in (self.views | {"targets": self.targets}).items():
            save_table(folder / f"{name}.arrow", table)
        found = self.candidates
        save_arrays(folder, offsets=found.offsets, items=found.items, scores=found.scores)

    @classmethod
    def load(cls, folder: Path, codebook: Codebook) -> Self:
        views = {view: load_table(folder / f"{view}.arrow") for view in USER_VIEWS}
        found = ItemLists(*(load_array(folder, name) for name in ("offsets", "items", "scores")))
        return cls(codebook, load_table(folder / "targets.arrow"), views, found)


def seeded(seed: int, cutoff: int, stream: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, cutoff % 2**63, stream])


def folds_of(user_ids: pa.Array, folds: int, seed: int) -> np.ndarray:
    """A user is in the same fold at every cutoff."""
    hashes = [xxhash.xxh3_64_intdigest(str(user).encode(), seed) for user in user_ids.to_pylist()]
    return (np.array(hashes, np.uint64) % np.uint64(folds)).astype(np.int64)
