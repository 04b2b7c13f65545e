"""Retrieve, assemble, rank and blend. A request is a block of one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.base.blocks import map_blocks
from recsys.base.ids import as_id_type
from recsys.base.ragged import ItemLists
from recsys.candidates.snapshot import USERS_PER_BLOCK, Snapshot, Users, fetch_users
from recsys.features.source import FeatureSource
from recsys.lists.eligibility import Eligibility
from recsys.ranking.ranker import Blend

_USERS_PER_FETCH = 16 * USERS_PER_BLOCK


def listed_users(known: pa.Array, chosen: pa.Array | None) -> pa.Array:
    """By default, everyone. If some chosen id is no number, all keep their spelling."""
    users = known if chosen is None else as_id_type(chosen, known.type)
    return chosen if users.null_count else users


@dataclass(frozen=True)
class Recommender:
    snapshot: Snapshot
    blend: Blend

    def recommend(self, users: Users, eligibility: Eligibility) -> ItemLists:
        """A user without a history gets the popular items."""
        snapshot, offsets = self.snapshot, users.histories.offsets
        queries = eligibility.queries(snapshot, users)
        found = snapshot.retrieve(queries, eligibility.k)
        has_history = offsets[1:] > offsets[:-1]
        if not has_history.all():
            found = found.where(has_history[found.owners])
        if len(found.items):
            scores = self.blend.scores(snapshot.features(users, queries, found))["blend"]
            found = ItemLists(found.offsets, found.items, scores.astype(np.float32))
        return eligibility.lists(found, queries, snapshot.item_side)

    def batches(
        self, user_ids: pa.Array, source: FeatureSource, eligibility: Eligibility
    ) -> Iterator[pa.RecordBatch]:
        """The lists of these distinct users as `user_id, item_id, rank, score`, in their order."""
        codebook = self.snapshot.codebook

        def one_batch(rows: slice) -> pa.RecordBatch:
            ids = user_ids[rows]
            users = Users.of(fetch_users(source, ids, codebook.calendar.cutoff), codebook)
            lists = self._in_blocks(users, eligibility)
            return pa.record_batch(
                {
                    "user_id": ids.take(lists.owners),
                    "item_id": codebook.items.decode(lists.items),
                    "rank": lists.places + 1,
                    "score": lists.scores,
                }
            )

        return map_blocks(one_batch, len(user_ids), _USERS_PER_FETCH, anywhere=True)

    def _in_blocks(self, users: Users, eligibility: Eligibility) -> ItemLists:
        blocks = map_blocks(
            lambda block: self.recommend(users.block(block), eligibility),
            len(users),
            USERS_PER_BLOCK,
        )
        return ItemLists.concatenate(blocks)
