"""A block of histories with all that retrieval needs to know about them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

from recsys.base.ragged import ItemLists
from recsys.history.histories import Histories
from recsys.history.rules import EventRules
from recsys.history.views import HistoryViews, seen_items

Result = TypeVar("Result")


@dataclass(frozen=True)
class Queries:
    histories: Histories
    views: HistoryViews
    excluded: ItemLists
    """Items that each user must not get, ascending."""
    allowed: np.ndarray
    """For each item code, whether anyone in this block may get it."""
    _kept: dict[int, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, histories: Histories, rules: EventRules, allowed: np.ndarray | None = None) -> Self:
        views = HistoryViews.of(histories, rules, rules.settings.max_items)
        allowed = np.ones(len(rules.codebook.items), bool) if allowed is None else allowed
        return cls(histories, views, seen_items(histories, rules), allowed)

    def once(self, model: object, compute: Callable[[Self], Result]) -> Result:
        """What a model needs both to propose and to score, worked out once for this block."""
        if id(model) not in self._kept:
            self._kept[id(model)] = model, compute(self)  # Holding the model keeps its id its own.
        return self._kept[id(model)][1]

    def __len__(self) -> int:
        return len(self.histories)
