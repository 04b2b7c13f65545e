"""What everyone, guests included, is looking at now."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import PositiveFloat

from recsys.base.files import load_array, save_arrays
from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.totals import listing_ages, recent_shares
from recsys.log.calendar import SECOND
from recsys.retrievers.contract import Retriever, RetrieverSettings


class PopularSettings(RetrieverSettings):
    half_life: PositiveFloat = 1.0
    """An event counts half after this many horizons."""


@dataclass(frozen=True)
class Popular(Retriever):
    """Items by their share of recent events."""

    Settings = PopularSettings
    reads = ()

    shares: np.ndarray
    order: np.ndarray

    @classmethod
    def fit(cls, past: Past, settings: PopularSettings) -> Self:
        shares = recent_shares(past, settings.half_life).astype(np.float32)
        return cls(shares, np.argsort(-shares, kind="stable").astype(np.int32))

    @property
    def columns(self) -> tuple[str, ...]:
        return ("score",)

    def propose(self, queries: Queries, k: int) -> ItemLists:
        excluded = queries.excluded
        offsets, items = first_eligible(
            self.order, queries.allowed, excluded.offsets, excluded.items, k
        )
        return ItemLists(offsets, items, self.shares[items])

    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        return self.shares[candidates.items][np.newaxis]

    def save(self, folder: Path) -> None:
        save_arrays(folder, shares=self.shares, order=self.order)

    @classmethod
    def load(cls, folder: Path, settings: PopularSettings) -> Self:
        return cls(load_array(folder, "shares"), load_array(folder, "order"))


class Newest(Popular):
    """The catalogue's latest items by `created_at`, which may have no event yet."""

    @classmethod
    def fit(cls, past: Past, settings: PopularSettings) -> Self:
        ages = listing_ages(past) / (settings.half_life * past.rules.horizon / SECOND)
        scores = np.nan_to_num(1 / (1 + ages)).astype(np.float32)
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
        return cls(scores, order.astype(np.int32))


@kernel
def first_eligible(
    order: np.ndarray, allowed: np.ndarray, offsets: np.ndarray, excluded: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each user, the first `k` items of `order` that are allowed and not excluded."""
    kept = np.zeros(len(offsets), np.int64)
    items = np.empty((len(offsets) - 1) * min(k, len(order)), np.int32)
    for user in range(len(offsets) - 1):
        own, size = excluded[offsets[user] : offsets[user + 1]], kept[user]
        for item in order:
            if size - kept[user] == k:
                break
            if allowed[item]:
                place = np.searchsorted(own, item)
                if place == len(own) or own[place] != item:
                    items[size] = item
                    size += 1
        kept[user + 1] = size
    return kept, items[: kept[-1]]
