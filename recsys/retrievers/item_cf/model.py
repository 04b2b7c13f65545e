"""Items that the users of a history's items also had."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import NonNegativeFloat, PositiveInt

from recsys.base.files import load_array, load_json, save_arrays, save_json
from recsys.base.ids import Vocabulary
from recsys.base.needs import Need, Size
from recsys.base.ragged import ItemLists
from recsys.base.tables import Feature, entity_table, list_column
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.visits import visit_matrix
from recsys.retrievers.contract import Retriever, RetrieverSettings
from recsys.retrievers.item_cf.index import Similarity, build_index
from recsys.retrievers.item_cf.paths import best_reached, score_reached

_IDS = Feature("neighbour_ids", "The most similar items, best first", nulls="never", role="label")
_SIMILARITIES = Feature(
    "similarities", "The similarity of each neighbour", high=1.0, nulls="never", role="stored"
)


class ItemCFSettings(RetrieverSettings):
    similarity: Similarity = "weighted"
    """Plain confidence, or the form in QDU's report or notebook, where busy users weigh less."""
    together: Literal["user", "visit"] = "user"
    """Whether two items are paired by sharing a user, or only by sharing one visit."""
    neighbours: PositiveInt = 500
    """The most neighbours kept for an item."""
    min_pair_weight: NonNegativeFloat | None = None
    """A pair's users must weigh more than this: by default, the least that meets `max_pairs`."""
    max_pairs: PositiveInt = 50_000_000
    """The most pairs in the index, at 8 bytes each. It can raise `min_pair_weight`."""
    combine: Literal["max", "sum"] = "max"
    """A candidate that several history items reach scores its strongest match, or their sum."""

    def history_views(self) -> tuple[str, ...]:
        return ("weight",)

    def need(self, size: Size) -> Need:
        pairs = min(
            self.max_pairs,
            size.active_items * min(self.neighbours, size.active_items),
            20 * size.events,
        )
        return Need(
            45 * size.events + 24 * pairs, 16 * pairs + 40 * size.items, "lower its max_pairs"
        )


@dataclass(frozen=True)
class ItemCF(Retriever):
    """A path from a history item to a neighbour scores the item's weight times their similarity."""

    Settings = ItemCFSettings
    reads = ()

    index: ItemLists
    min_pair_weight: float
    settings: ItemCFSettings

    @classmethod
    def fit(cls, past: Past, settings: ItemCFSettings) -> Self:
        index, threshold = build_index(
            visit_matrix(past) if settings.together == "visit" else past.matrix("count"),
            settings.similarity,
            settings.neighbours,
            settings.min_pair_weight or 0.0,
            settings.max_pairs,
        )
        return cls(index, threshold, settings)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("score",)

    def propose(self, queries: Queries, k: int) -> ItemLists:
        excluded = queries.excluded
        return ItemLists(
            *best_reached(
                *self._paths(queries), excluded.offsets, excluded.items, queries.allowed, k
            )
        )

    def score(self, queries: Queries, candidates: ItemLists) -> np.ndarray:
        scores = score_reached(*self._paths(queries), candidates.offsets, candidates.items)
        return scores[np.newaxis]

    def save(self, folder: Path) -> None:
        index = self.index
        save_arrays(folder, offsets=index.offsets, items=index.items, similarities=index.scores)
        save_json(folder / "index.json", {"min_pair_weight": self.min_pair_weight})

    @classmethod
    def load(cls, folder: Path, settings: ItemCFSettings) -> Self:
        index = ItemLists(*(load_array(folder, n) for n in ("offsets", "items", "similarities")))
        return cls(index, load_json(folder / "index.json")["min_pair_weight"], settings)

    def summary(self) -> dict[str, int | float | str]:
        return {
            "indexed_items": int(np.count_nonzero(self.index.lengths)),
            "pairs": len(self.index.items),
            "min_pair_weight": self.min_pair_weight,
        }

    def neighbours(self, items: Vocabulary) -> pa.Table:
        index = self.index
        indexed = np.flatnonzero(index.lengths)
        offsets = np.append(index.offsets[indexed], len(index.items))
        columns = [
            (_IDS, list_column(offsets, items.coded(index.items))),
            (_SIMILARITIES, list_column(offsets, index.scores)),
        ]
        description = "Each item's nearest neighbours by Item CF."
        return entity_table("item_id", items.decode(indexed), description, columns)

    def _paths(self, queries: Queries) -> tuple[tuple, tuple, bool]:
        index, views = self.index, queries.views
        return (
            (index.offsets, index.items, index.scores),
            (views.offsets, views.items, views["weight"]),
            self.settings.combine == "sum",
        )
