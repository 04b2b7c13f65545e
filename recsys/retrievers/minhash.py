"""Item CF on Jaccard similarities that MinHash estimates and banded LSH finds."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt
from scipy.sparse import csc_array, csr_array

from recsys.base.blocks import map_blocks
from recsys.base.ids import Vocabulary
from recsys.base.ragged import ItemLists, offsets_of
from recsys.history.past import Past
from recsys.retrievers.contract import RetrieverSettings
from recsys.retrievers.item_cf import ItemCF
from recsys.retrievers.item_cf.index import build_index

_MAX_PAIRS = 50_000_000


class MinHashSettings(RetrieverSettings):
    bands: int = Field(128, ge=1, le=1024)
    """Chances for two items to meet. More bands find weaker neighbours."""
    rows: int = Field(1, ge=1, le=8)
    """Hashes that must all agree in a band. Above 1, only close neighbours meet."""
    neighbours: PositiveInt = 500
    """The most neighbours kept for an item."""
    combine: Literal["max", "sum"] = "sum"
    """A candidate that several history items reach scores its strongest match, or their sum."""

    def history_views(self) -> tuple[str, ...]:
        return ("weight",)


class MinHash(ItemCF):
    """Items of Jaccard similarity J share a band's bucket with probability J ** rows."""

    Settings: ClassVar[Any] = MinHashSettings
    reads = ()

    @classmethod
    def fit(cls, past: Past, settings: Any) -> Self:
        buckets = lsh_buckets(past.matrix("seen").tocsc(), settings, past.config.seed)
        # With buckets in the place of users, confidence is the share of bands that two items share.
        shared, threshold = build_index(buckets, "confidence", settings.neighbours, 0, _MAX_PAIRS)
        index = ItemLists(shared.offsets, shared.items, shared.scores ** (1 / settings.rows))
        return cls(index, threshold, settings)

    def neighbours(self, items: Vocabulary) -> None:
        """Feast's `item_neighbours` view stays the exact index."""


def lsh_buckets(matrix: csc_array, settings: MinHashSettings, seed: int) -> csr_array:
    """Buckets by items, from users by items. An item with a user is in one bucket of each band."""
    users, count = matrix.shape
    used = np.flatnonzero(np.diff(matrix.indptr)).astype(np.int32)

    def one_band(band: slice) -> tuple[np.ndarray, np.ndarray]:
        random, keys = np.random.default_rng([seed, band.start]), np.zeros(len(used), np.uint64)
        for _ in range(settings.rows):
            hashes = random.integers(2**64, size=users, dtype=np.uint64)
            keys += np.minimum.reduceat(hashes[matrix.indices], matrix.indptr[used])
        return np.unique(keys, return_counts=True)[1], used[np.argsort(keys, kind="stable")]

    sizes, items = map(np.concatenate, zip(*map_blocks(one_band, settings.bands, 1), strict=True))
    return csr_array(
        (np.ones(len(items), np.float32), items, offsets_of(sizes)), (len(sizes), count)
    )
