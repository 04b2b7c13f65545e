"""Skip-gram item vectors from gensim, searched by cosine with FAISS."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from recsys.base.blocks import thread_count
from recsys.base.files import load_array, save_arrays
from recsys.base.ids import ABSENT
from recsys.base.ragged import ItemLists, offsets_of
from recsys.base.top import best_first
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.views import in_window
from recsys.retrievers.contract import Retriever, RetrieverSettings
from recsys.retrievers.extras import require_extra

_ARRAYS = ("items", "vectors", "centres", "cells")
_MIN_CELL_SIZE = 256


class Word2VecSettings(RetrieverSettings):
    width: int = Field(64, ge=2, le=1024)
    """The length of each item's vector."""
    context: PositiveInt = 5
    """Events on each side that an item's vector learns to predict."""
    negatives: PositiveInt = 5
    """Negative samples for each such event."""
    epochs: PositiveInt = 5
    """Passes over the histories."""
    min_events: PositiveInt = 3
    """An item with fewer events gets no vector."""
    probes: PositiveInt = 32
    """Cells of the FAISS index that a query searches, each of a few hundred items."""

    @model_validator(mode="after")
    def _is_installed(self) -> Self:
        require_extra("embeddings", "gensim", "faiss")
        return self

    def history_views(self) -> tuple[str, ...]:
        return ("weight",)


@dataclass(frozen=True)
class Word2Vec(Retriever):
    """The cosine between an item and the weighted mean of the history's items."""

    Settings = Word2VecSettings
    reads = ()

    settings: Word2VecSettings
    items: np.ndarray
    """The codes that have a vector, ascending."""
    vectors: np.ndarray
    centres: np.ndarray
    cells: np.ndarray
    """For each vector, its nearest centre."""

    @classmethod
    def fit(cls, past: Past, settings: Word2VecSettings) -> Self:
        items, vectors = _learn(past, settings)
        return cls(settings, items, vectors, *_cluster(vectors, past.config.seed))

    @property
    def columns(self) -> tuple[str, ...]:
        return ("score",)

    def propose(self, queries: Queries, k: int) -> ItemLists:
        import faiss

        tastes, excluded = self._tastes(queries), queries.excluded
        bits = np.packbits(queries.allowed[self.items], bitorder="little")
        search = faiss.SearchParametersIVF(
            sel=faiss.IDSelectorBitmap(bits), nprobe=self.settings.probes
        )
        found = [np.empty(0, np.int64)] * len(queries)
        # Single queries keep FAISS off its own threads, and each fetches past its own seen items.
        for user in np.flatnonzero(tastes.any(1)):
            wanted = min(k + int(np.diff(excluded.offsets[user : user + 2])[0]), len(self.items))
            rows = self._index.search(tastes[user : user + 1], wanted, params=search)[1][0]
            found[user] = rows[rows >= 0]
        rows = np.concatenate([np.empty(0, np.int64), *found])
        offsets = offsets_of(np.array([len(own) for own in found], np.int64))
        lists = ItemLists.unscored(offsets, self.items[rows])
        lists = lists.where(~lists.within(excluded))
        return best_first(ItemLists(lists.offsets, lists.items, self._cosines(tastes, lists)), k)

    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        return self._cosines(self._tastes(queries), candidates)[np.newaxis]

    def _tastes(self, queries: Queries) -> np.ndarray:
        """A unit vector for each user, or zeros if none of their items has one."""
        history = queries.views.lists("weight")
        history = history.where(self._rows(history.items) != ABSENT)
        parts = history.scores, self._rows(history.items), history.offsets
        return _units(csr_array(parts, (len(history), len(self.items))) @ self.vectors)

    def _cosines(self, tastes: np.ndarray, lists: ItemLists) -> np.ndarray:
        rows, cosines = self._rows(lists.items), np.full(len(lists.items), np.nan, np.float32)
        known = (rows != ABSENT) & np.any(tastes, axis=1).take(lists.owners)
        cosines[known] = np.vecdot(tastes[lists.owners[known]], self.vectors[rows[known]])
        return cosines

    def _rows(self, codes: np.ndarray) -> np.ndarray:
        return self._row_of_code.take(codes, mode="clip")

    @cached_property
    def _row_of_code(self) -> np.ndarray:
        """Its last entry stands for every code beyond the last vector's."""
        rows = np.full(self.items.max(initial=0) + 2, ABSENT, np.int32)
        rows[self.items] = np.arange(len(self.items))
        return rows

    @cached_property
    def _index(self) -> Any:
        import faiss
        from faiss.contrib.ivf_tools import add_preassigned

        centres = faiss.IndexFlatIP(self.settings.width)
        centres.add(self.centres)
        index = faiss.IndexIVFFlat(centres, centres.d, centres.ntotal, faiss.METRIC_INNER_PRODUCT)
        add_preassigned(index, self.vectors, self.cells)
        return index

    def save(self, folder: Path) -> None:
        save_arrays(folder, **{name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def load(cls, folder: Path, settings: Word2VecSettings) -> Self:
        return cls(settings, *(load_array(folder, name) for name in _ARRAYS))

    def summary(self) -> dict[str, int | float | str]:
        return {"modelled_items": len(self.items), "cells": len(self.centres)}


@dataclass(frozen=True)
class _Sentences:
    """Each user's latest items, made anew in each of gensim's passes."""

    histories: ItemLists
    length: int

    def __iter__(self) -> Iterator[list[int]]:
        offsets, items = self.histories.offsets.tolist(), self.histories.items
        for start, end in pairwise(offsets):
            if end - start > 1:
                yield items[max(start, end - self.length) : end].tolist()


def _learn(past: Past, settings: Word2VecSettings) -> tuple[np.ndarray, np.ndarray]:
    """Ascending item codes and their unit vectors."""
    import gensim.models

    events = in_window(past.log.histories, past.rules)
    sentences = _Sentences(
        ItemLists.unscored(events.offsets, events.items), past.config.history.max_items_fitted
    )
    # gensim's workers race, so that only a single one gives the same vectors twice.
    model = gensim.models.Word2Vec(
        vector_size=settings.width,
        window=settings.context,
        negative=settings.negatives,
        min_count=settings.min_events,
        sg=1,
        seed=past.config.seed,
        workers=1,
    )
    model.build_vocab(sentences)
    if len(model.wv):
        model.train(sentences, total_examples=model.corpus_count, epochs=settings.epochs)
    items = np.array(model.wv.index_to_key, np.int32)
    return np.sort(items), _units(model.wv.vectors[np.argsort(items)])


def _cluster(vectors: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres of an inverted index, and each vector's cell."""
    import faiss

    count = min(len(vectors) // _MIN_CELL_SIZE, 4 * int(len(vectors) ** 0.5))
    if count < 2:
        return np.ones((1, vectors.shape[1]), np.float32), np.zeros(len(vectors), np.int64)
    means = faiss.Kmeans(vectors.shape[1], count, niter=10, spherical=True, seed=seed)
    with threadpool_limits(thread_count()):
        means.train(vectors)
        return means.centroids, means.assign(vectors)[1]


def _units(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
