"""Item vectors from the smoothest eigenvectors of the graph of users, visits and items.

With R the users' and visits' rows, N = R scaled by one over the root of each row's and column's
sum, and N'N = V L V', an item's vector is its row of V L^smoothing, at unit length. Unlike Item CF
and the linear models, it relates items that no user shares, which matters most on sparse logs.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import scipy.sparse
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys.base.blocks import map_blocks, thread_count
from recsys.base.files import load_array, save_arrays
from recsys.base.ids import ABSENT
from recsys.base.kernels import kernel
from recsys.base.needs import Need, Size
from recsys.base.ragged import ItemLists
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.totals import recent_events, recent_shares
from recsys.history.visits import visit_matrix
from recsys.retrievers.contract import Retriever, RetrieverSettings
from recsys.retrievers.linear.lists import Slots, best_eligible
from recsys.retrievers.linear.products import Sparse, parts, sparse_times_dense

# Added to the sums of rows and columns, so that an item of one or two users is no cluster.
_ROW_PRIOR, _COLUMN_PRIOR = 1.0, 2.5
# A candidate is compared one by one with this many of the user's items, those of most weight.
_COMPARED = 16
_SCORES_HELD = 2**21


class SpectralSettings(RetrieverSettings):
    max_items: PositiveInt = 40_000
    """The most items in the model: those with most recent events."""
    width: int = Field(128, ge=1, le=1024)
    """The length of the item vectors."""
    iterations: PositiveInt = 10
    """Rounds of subspace iteration."""
    smoothing: NonNegativeFloat = 0.75
    """The larger, the more the broadest patterns count against finer ones."""
    visit_weight: NonNegativeFloat = 0.7
    """The weight of sharing a visit, beside that of sharing a user."""
    popularity: NonNegativeFloat = 0.4
    """The score is the cosine times the item's recent events to this power."""
    half_life: PositiveFloat = 0.25
    """There, an event counts half after this many horizons."""
    max_entries: PositiveInt = 20_000_000
    """A larger graph is fitted on a sample of its users and visits, which bounds the time."""

    def history_views(self) -> tuple[str, ...]:
        return ("seen", "weight")

    def need(self, size: Size) -> Need:
        vectors = 4 * min(self.max_items, size.active_items) * self.width
        return Need(60 * size.events + 6 * vectors, vectors + 4 * size.items, "lower its max_items")


@dataclass(frozen=True)
class Spectral(Retriever):
    """Items near the user's taste in the graph of users and visits, weighted by popularity."""

    Settings = SpectralSettings
    reads = ()

    items: np.ndarray
    """For each slot, its item code. Boosts fall from slot to slot."""
    slots: np.ndarray
    vectors: np.ndarray
    boosts: np.ndarray

    @classmethod
    def fit(cls, past: Past, settings: SpectralSettings) -> Self:
        rng = np.random.default_rng(past.config.seed)
        rows = past.matrix("seen")
        if settings.visit_weight:
            rows = scipy.sparse.vstack([rows, settings.visit_weight * visit_matrix(past)], "csr")
        if rows.nnz > settings.max_entries:
            rows = rows[rng.random(rows.shape[0]) < settings.max_entries / rows.nnz]
        merit = recent_shares(past, 4.0) * (np.bincount(rows.indices, minlength=rows.shape[1]) > 0)
        kept = min(settings.max_items, np.count_nonzero(merit))
        items = np.sort(np.argsort(-merit, kind="stable")[:kept]).astype(np.int32)
        vectors, values = top_eigenvectors(normalised(rows[:, items]), settings, rng)
        recent = recent_events(past, settings.half_life)[items]
        boosts = ((recent + 0.5) / (recent.max(initial=0) + 0.5)) ** settings.popularity
        vectors = _unit_rows(vectors * values**settings.smoothing)
        order, slots = (
            np.argsort(-boosts, kind="stable"),
            np.full(len(past.items), ABSENT, np.int32),
        )
        slots[items[order]] = np.arange(len(items))
        return cls(items[order], slots, vectors[order], boosts[order].astype(np.float32))

    @property
    def columns(self) -> tuple[str, ...]:
        return ("score", "cosine", "closest", "heaviest")

    def propose(self, queries: Queries, k: int) -> ItemLists:
        history, weights, tastes = queries.once(self, self._tastes)
        if not len(history.slots):
            return ItemLists.unscored(history.offsets, history.slots)
        excluded, allowed = queries.excluded, queries.allowed.take(self.items)
        step, found = max(_SCORES_HELD // len(self.items), 1), []

        def best(start: int, slots: int) -> ItemLists:
            users = slice(start, start + step + 1)
            lists = best_eligible(
                tastes[start : start + step] @ self._boosted[:slots].T,
                (history.offsets[users], weights),
                (excluded.offsets[users], excluded.items),
                (self.items, self.slots, allowed),
                k,
            )
            return ItemLists(*lists)

        for start in range(0, len(queries), step):
            # No score exceeds its item's boost, so the first slots show how many more can matter.
            head = len(self.items) // 8 + 1
            lists = best(start, head)
            floor = lists.scores.min() if len(lists.items) == k * len(lists) else -np.inf
            needed = int(np.count_nonzero(self.boosts >= floor - 1e-5))
            found.append(lists if needed <= head else best(start, needed))
        return found[0] if len(found) == 1 else ItemLists.concatenate(found)

    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        history, weights, tastes = queries.once(self, self._tastes)
        wanted = candidates.offsets, self.slots[candidates.items]
        own = history.offsets, history.slots, weights
        return _compare(self.vectors, self.boosts, tastes, own, wanted)

    def _tastes(self, queries: Queries) -> tuple[Slots, np.ndarray, np.ndarray]:
        views = queries.views
        history = Slots.of(views.offsets, views.items, self.slots)
        weights = views["weight"].take(history.positions)
        tastes = sparse_times_dense(history.offsets, history.slots, weights, self.vectors)
        return history, weights, _unit_rows(tastes)

    @cached_property
    def _boosted(self) -> np.ndarray:
        return self.vectors * self.boosts[:, np.newaxis]

    def save(self, folder: Path) -> None:
        save_arrays(folder, **{name: getattr(self, name) for name in self.__dataclass_fields__})

    @classmethod
    def load(cls, folder: Path, settings: SpectralSettings) -> Self:
        return cls(*(load_array(folder, name) for name in cls.__dataclass_fields__))

    def models(self, items: np.ndarray) -> np.ndarray:
        return self.slots[items] != ABSENT

    def summary(self) -> dict[str, int | float | str]:
        return {"modelled_items": len(self.items), "width": self.vectors.shape[1]}


def normalised(rows: csr_array) -> csr_array:
    by_row, by_column = rows.sum(1) + _ROW_PRIOR, rows.sum(0) + _COLUMN_PRIOR
    scales = by_row.repeat(np.diff(rows.indptr)) * by_column[rows.indices]
    return csr_array((rows.data / np.sqrt(scales), rows.indices, rows.indptr), rows.shape)


def top_eigenvectors(
    rows: csr_array, settings: SpectralSettings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Of rows' rows, as columns, with their eigenvalues. Fewer than `width` if its rank is less."""
    sparse, count = parts(rows), rows.shape[1]

    def times_gram(basis: np.ndarray) -> np.ndarray:
        def some_columns(own: slice) -> np.ndarray:
            return _times_gram(sparse, np.ascontiguousarray(basis[:, own]))

        width = basis.shape[1]
        return np.hstack(list(map_blocks(some_columns, width, -(-width // thread_count()) or 1)))

    basis = rng.standard_normal((count, min(settings.width, count)), np.float32)
    for _ in range(settings.iterations):
        basis = times_gram(basis)
        squares, axes = np.linalg.eigh(basis.T @ basis)
        is_real = squares > 1e-6 * squares.max(initial=0)
        basis = basis @ (axes[:, is_real] / np.sqrt(squares[is_real]))
    values, axes = np.linalg.eigh(basis.T @ times_gram(basis))
    return basis @ axes, np.maximum(values, 0)


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.vecdot(vectors, vectors))[:, np.newaxis]
    return vectors / np.maximum(lengths, np.float32(1e-20))


@kernel
def _times_gram(rows: Sparse, basis: np.ndarray) -> np.ndarray:
    """rows' (rows basis), without a vector for every user."""
    offsets, columns, values = rows
    product, total = np.zeros_like(basis), np.empty(basis.shape[1], np.float32)
    for row in range(len(offsets) - 1):
        total[:] = 0
        for at in range(offsets[row], offsets[row + 1]):
            source, value = basis[columns[at]], values[at]
            for n in range(len(total)):
                total[n] += value * source[n]
        for at in range(offsets[row], offsets[row + 1]):
            target, value = product[columns[at]], values[at]
            for n in range(len(total)):
                target[n] += value * total[n]
    return product


@kernel
def _compare(
    vectors: np.ndarray, boosts: np.ndarray, tastes: np.ndarray, history: Sparse, wanted: tuple
) -> np.ndarray:
    """The rows of `Spectral.columns`."""
    (history_offsets, history_slots, weights), (offsets, slots) = history, wanted
    table = np.full((4, len(slots)), np.nan, np.float32)
    for user in range(len(tastes)):
        start, end = history_offsets[user], history_offsets[user + 1]
        if not weights[start:end].any():
            continue
        heaviest = np.argsort(-weights[start:end], kind="mergesort")[:_COMPARED]
        probes = np.vstack(
            (tastes[user : user + 1], _rows(vectors, history_slots[start + heaviest]))
        )
        known = offsets[user] + np.flatnonzero(slots[offsets[user] : offsets[user + 1]] >= 0)
        products = np.dot(_rows(vectors, slots[known]), probes.T)
        for row, at in enumerate(known):
            cosines = products[row]
            table[0, at], table[1, at] = cosines[0] * boosts[slots[at]], cosines[0]
            table[2, at] = table[3, at] = cosines[1]
            for n in range(2, len(cosines)):
                table[2, at] = max(table[2, at], cosines[n])
    return table


@kernel
def _rows(vectors: np.ndarray, slots: np.ndarray) -> np.ndarray:
    taken = np.empty((len(slots), vectors.shape[1]), np.float32)
    for row, slot in enumerate(slots):
        source, target = vectors[slot], taken[row]
        for n in range(len(source)):
            target[n] = source[n]
    return taken
