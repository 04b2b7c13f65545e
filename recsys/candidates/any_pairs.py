"""The ranker columns of any pairs of user and item, retrieved or not."""

import numpy as np
import pyarrow as pa

from recsys.base.blocks import map_blocks
from recsys.base.ids import Vocabulary
from recsys.base.ragged import ItemLists, find_in_lists
from recsys.candidates.matrix import FeatureMatrix
from recsys.candidates.snapshot import USERS_PER_BLOCK, Snapshot, Users, fetch_users
from recsys.features.source import FeatureSource
from recsys.history.views import distinct_items


def features_of_pairs(
    snapshot: Snapshot, source: FeatureSource, user_ids: pa.Array, item_ids: pa.Array
) -> FeatureMatrix:
    """One column for each pair, in order. It is all NaN if the snapshot does not know the item."""
    codebook, distinct = snapshot.codebook, Vocabulary.of(user_ids)
    owners, items = distinct.codes(user_ids), codebook.items.codes(item_ids)
    known = (owners >= 0) & (items >= 0)
    chosen = distinct_items(owners[known], items[known], len(distinct))
    users = Users.of(fetch_users(source, distinct.ids, codebook.calendar.cutoff), codebook)
    matrix = features_in_blocks(snapshot, users, chosen)
    values = np.full((len(matrix.features), len(items)), np.nan, np.float32)
    values[:, known] = matrix.values[
        :, find_in_lists(chosen.offsets, chosen.items, owners[known], items[known])
    ]
    return FeatureMatrix(matrix.features, values)


def features_in_blocks(
    snapshot: Snapshot, users: Users, chosen: ItemLists, retrieved: ItemLists | None = None
) -> FeatureMatrix:
    """The ranker columns of each user's `chosen` items. Retrieval is run unless it is given."""
    active = np.flatnonzero(chosen.lengths)

    def one_block(block: slice) -> FeatureMatrix:
        rows = active[block]
        own = users.take(rows)
        queries = snapshot.queries(own)
        found = snapshot.retrieve(queries) if retrieved is None else retrieved.take(rows)
        return snapshot.features(own, queries, found, chosen.take(rows))

    blocks = list(map_blocks(one_block, len(active), 2 * USERS_PER_BLOCK, anywhere=True))
    return FeatureMatrix(
        blocks[0].features, np.concatenate([block.values for block in blocks], axis=1)
    )
