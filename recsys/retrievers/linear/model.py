"""What the linear models share: the modelled items, the query, and the retriever's duties.

A subclass only learns W and multiplies by it. It sees items as slots: their places in the model,
most popular first, which keeps the entries of W that are read most often close together.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from recsys.base.files import load_array, load_json, save_arrays, save_json
from recsys.base.ids import ABSENT
from recsys.base.ragged import ItemLists
from recsys.history.contacts import count_users, smoothed_ratio
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.totals import trend_ratios
from recsys.retrievers.contract import Retriever
from recsys.retrievers.linear.lists import Slots, best_eligible, spread_scores
from recsys.retrievers.linear.settings import LinearSettings


@dataclass(frozen=True)
class LinearModel(Retriever):
    Settings: ClassVar[type[LinearSettings]] = LinearSettings
    scores_held: ClassVar[int] = 2**20
    """`propose` holds this many scores at a time, so that they stay in the processor's cache."""

    settings: LinearSettings
    slots: np.ndarray
    """For each item code, its slot or ABSENT."""
    factors: np.ndarray
    """For each slot, what scales it in the query, and what scales its score."""
    arrays: dict[str, np.ndarray]
    """W, in the subclass's own form."""
    events_covered: float

    @staticmethod
    @abstractmethod
    def learn(matrix: csr_array, settings: Any, seed: int) -> dict[str, np.ndarray]:
        """W from a float32 users-by-slots matrix that has no empty row or column."""

    @abstractmethod
    def multiply(self, offsets: np.ndarray, slots: np.ndarray, values: np.ndarray) -> np.ndarray:
        """xW for each sparse row x, as a users-by-slots array. `offsets` need not start at 0."""

    @abstractmethod
    def multiply_at(self, history: Slots, values: np.ndarray, wanted: Slots) -> np.ndarray:
        """xW at the wanted slots alone: one row for each view, as in `values`."""

    @classmethod
    def fit(cls, past: Past, settings: LinearSettings) -> Self:
        matrix = past.matrix(settings.fit_view)
        matrix.eliminate_zeros()
        items = modelled_items(past, matrix, settings)
        matrix = matrix[:, items]
        matrix = matrix[np.diff(matrix.indptr) > 0]
        matrix.sort_indices()
        slots = np.full(len(past.items), ABSENT, np.int32)
        slots[items] = np.arange(len(items))
        factors = np.ones((2, len(items)), np.float32)
        if settings.contact_weighting != "none":
            users = count_users(past, slots, len(items))
            side = int(settings.contact_weighting == "output")
            factors[side] = np.log1p(smoothed_ratio(*users, past.config.history))
        if settings.trend:
            factors[1] *= trend_ratios(past)[items] ** settings.trend
        events = past.log.events.items
        covered = np.count_nonzero(slots[events] != ABSENT) / max(len(events), 1)
        arrays = cls.learn(matrix, settings, past.config.seed) if len(items) else {}
        return cls(settings, slots, factors, arrays, float(covered))

    @cached_property
    def items(self) -> np.ndarray:
        """For each slot, its item code."""
        codes = np.flatnonzero(self.slots != ABSENT).astype(np.int32)
        return codes[np.argsort(self.slots[codes])]

    @property
    def columns(self) -> tuple[str, ...]:
        return ("score", *self.settings.views)

    def propose(self, queries: Queries, k: int) -> ItemLists:
        history, values = self._history(queries, ())
        if not len(history.slots):
            return ItemLists.unscored(history.offsets, history.slots)
        allowed, excluded = queries.allowed.take(self.items), queries.excluded
        step, parts = max(self.scores_held // len(self.items), 1), []
        for start in range(0, len(queries), step):
            users = slice(start, start + step + 1)
            scores = self.multiply(history.offsets[users], history.slots, values[0])
            if self.settings.trend or self.settings.contact_weighting == "output":
                scores *= self.factors[1]
            best = best_eligible(
                scores,
                (history.offsets[users], values[0]),
                (excluded.offsets[users], excluded.items),
                (self.items, self.slots, allowed),
                k,
            )
            parts.append(ItemLists(*best))
        return parts[0] if len(parts) == 1 else ItemLists.concatenate(parts)

    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        history, values = self._history(queries, self.settings.views)
        table = np.full((len(values), len(candidates.items)), np.nan, np.float32)
        if len(history.slots):
            wanted = Slots.of(candidates.offsets, candidates.items, self.slots)
            scores = self.multiply_at(history, values, wanted)
            scores[0] *= self.factors[1].take(wanted.slots)
            spread_scores(scores, history.offsets, values, wanted.offsets, wanted.positions, table)
        return table

    def _history(self, queries: Queries, names: tuple[str, ...]) -> tuple[Slots, np.ndarray]:
        """The users' modelled items, with a row of values for the query and for each view."""
        views, settings = queries.views, self.settings
        history = Slots.of(views.offsets, views.items, self.slots)
        values = np.empty((1 + len(names), len(history.slots)), np.float32)
        for row, name in enumerate((settings.query, *names)):
            values[row] = views[name].take(history.positions)
        if settings.contact_boost:
            values[0] *= 1 + settings.contact_boost * views["contact"].take(history.positions)
        if settings.contact_weighting == "input":
            values[0] *= self.factors[0].take(history.slots)
        return history, values

    def save(self, folder: Path) -> None:
        save_arrays(folder, slots=self.slots, factors=self.factors, **self.arrays)
        facts = {"arrays": list(self.arrays), "events_covered": self.events_covered}
        save_json(folder / "model.json", facts)

    @classmethod
    def load(cls, folder: Path, settings: LinearSettings) -> Self:
        facts = load_json(folder / "model.json")
        return cls(
            settings,
            load_array(folder, "slots"),
            load_array(folder, "factors"),
            {name: load_array(folder, name) for name in facts["arrays"]},
            facts["events_covered"],
        )

    def models(self, items: np.ndarray) -> np.ndarray:
        return self.slots[items] != ABSENT

    def summary(self) -> dict[str, int | float | str]:
        return {
            "modelled_items": len(self.items),
            "events_covered": self.events_covered,
            "megabytes": sum(array.nbytes for array in self.arrays.values()) / 1e6,
        }


def modelled_items(past: Past, matrix: csr_array, settings: LinearSettings) -> np.ndarray:
    """The codes of the items that the cap keeps, those with most users in `matrix` first."""
    count, events = len(past.items), past.log.events
    users = merit = np.bincount(matrix.indices, minlength=count)
    if settings.items_by == "contacts":
        merit = count_users(past, np.arange(count), count)[0]
    age = np.full(count, np.iinfo(np.int64).max)
    np.minimum.at(age, events.items, past.rules.calendar.cutoff - events.times)
    order = np.lexsort((age, -merit))
    kept = order[users[order] > 0][: settings.max_items]
    return kept[np.argsort(-users[kept], kind="stable")]
