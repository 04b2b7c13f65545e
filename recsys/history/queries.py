"""A block of histories with all that retrieval needs to know about them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.base.ragged import ItemLists
from recsys.history.histories import Histories
from recsys.history.rules import EventRules
from recsys.history.views import HistoryViews, seen_items


@dataclass(frozen=True)
class Queries:
    histories: Histories
    views: HistoryViews
    excluded: ItemLists
    """Items that each user must not get, ascending."""
    allowed: np.ndarray
    """For each item code, whether anyone in this block may get it."""

    @classmethod
    def of(cls, histories: Histories, rules: EventRules, allowed: np.ndarray | None = None) -> Self:
        views = HistoryViews.of(histories, rules, rules.settings.max_items)
        allowed = np.ones(len(rules.codebook.items), bool) if allowed is None else allowed
        return cls(histories, views, seen_items(histories, rules), allowed)

    def __len__(self) -> int:
        return len(self.histories)
