"""The user's own items, for shops where people buy again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import PositiveFloat

from recsys.base.ragged import ItemLists, find_in_lists
from recsys.base.top import best_first
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.views import distinct_items
from recsys.retrievers.contract import Retriever, RetrieverSettings


class RepeatSettings(RetrieverSettings):
    half_life: PositiveFloat = 6.0
    """An event counts half after this many horizons."""


@dataclass(frozen=True)
class Repeat(Retriever):
    """The items of the whole history by recent events, as far as `task.exclude_seen` lets them."""

    Settings = RepeatSettings
    reads = ()

    settings: RepeatSettings

    @classmethod
    def fit(cls, past: Past, settings: RepeatSettings) -> Self:
        return cls(settings)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("score", "events", "recency", "due")

    def propose(self, queries: Queries, k: int) -> ItemLists:
        own, table = queries.once(self, self._own_items)
        own = ItemLists(own.offsets, own.items, table[0, :-1])
        return best_first(own.where(queries.allowed[own.items] & ~own.within(queries.excluded)), k)

    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        own, table = queries.once(self, self._own_items)
        return table[:, find_in_lists(own.offsets, own.items, candidates.owners, candidates.items)]

    def _own_items(self, queries: Queries) -> tuple[ItemLists, np.ndarray]:
        """Each user's distinct items, and the columns of each with a last one of NaN."""
        histories, rules = queries.histories, queries.views.rules
        own = distinct_items(histories.owners, histories.items, len(histories))
        pairs = find_in_lists(own.offsets, own.items, histories.owners, histories.items)
        ages, count = (rules.calendar.cutoff - histories.times) / rules.horizon, len(own.items)
        newest, oldest = np.full(count, np.inf), np.zeros(count)
        np.minimum.at(newest, pairs, ages)
        np.maximum.at(oldest, pairs, ages)
        events = np.bincount(pairs, minlength=count)
        table = np.full((len(self.columns), count + 1), np.nan, np.float32)
        table[0, :-1] = np.bincount(pairs, np.exp2(-ages / self.settings.half_life), count)
        table[1, :-1], table[2, :-1] = events, 1 / (1 + newest)
        # The time since the latest event, over the mean time between events.
        np.divide(newest * (events - 1), oldest - newest, table[3, :-1], where=oldest > newest)
        return own, table

    def save(self, folder: Path) -> None:
        """It learns nothing: the history comes with each query."""

    @classmethod
    def load(cls, folder: Path, settings: RepeatSettings) -> Self:
        return cls(settings)
