"""Retrievers that a release must not let through."""

import numpy as np

from recsys.base.ragged import ItemLists
from recsys.retrievers.popular import Popular


class Unpopular(Popular):
    @classmethod
    def fit(cls, past, settings):
        popular = Popular.fit(past, settings)
        return cls(1 - popular.shares, popular.order[::-1].copy())


class Fickle(Popular):
    """It proposes nothing to a block of one."""

    def propose(self, queries, k):
        lists: ItemLists = super().propose(queries, k)
        return lists.where(np.full(len(lists.items), len(queries) > 1))
