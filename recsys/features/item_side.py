"""The stored features of items and their groups, fetched once and indexed by item code."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys.base.ids import Vocabulary
from recsys.base.tables import declared
from recsys.features.columns import label_numbers, ranker_columns
from recsys.features.label_counts import LABELS_SUFFIX, LabelCounts
from recsys.log.catalogue import GROUPS
from recsys.log.events import Coded

ATTRIBUTE, LINE = "attribute", "line"

Fetch = Callable[[str, pa.Array], pa.Table]


class ItemSide:
    def __init__(self, items: Vocabulary, fetch: Fetch) -> None:
        """`fetch(view, keys)` gives one row for each key, without the key column."""
        table = fetch("item_features", items.ids)
        names = table.schema.names
        self.groups = {g: Coded.of(table[f"{g}_id"]) for g in GROUPS if f"{g}_id" in names}
        self.columns = {"item": ranker_columns("item", table)}
        for group, coded in self.groups.items():
            self.columns[group] = ranker_columns(
                group, fetch(f"{group}_features", coded.vocabulary.ids)
            )
        own = [f for f in declared(table.schema) if f.name.startswith(f"{ATTRIBUTE}_")]
        labels = [LINE, *(feature.name for feature in own if feature.role == "category")]
        self.attribute_labels = {name: Coded.of(table[name]) for name in labels if name in names}
        self.attribute_numbers = [f.name for f in own if f.role == "number"]
        self._labels = self.groups | self.attribute_labels
        self._event_shares: dict[str, np.ndarray] = {}
        counted = [name for name in names if name + LABELS_SUFFIX in names]
        self.label_counts = {name: LabelCounts(table, name) for name in counted}
        self.event_counts, shares = (table[n].to_numpy() for n in ("event_count", "recent_share"))
        self.popular_order = np.lexsort((-self.event_counts, -shares)).astype(np.int32)
        """All items, by their share of recent events and then by their count."""

    def rows(self, entity: str, items: np.ndarray) -> np.ndarray:
        """For each item, its row in `columns[entity]`. ABSENT is the last row, which is NaN."""
        return items if entity == "item" else self._labels[entity].codes.take(items)

    def event_shares(self, entity: str) -> np.ndarray:
        """For each row of a group or label, its share of the events. None is quite 0."""
        if entity not in self._event_shares:
            labels, counts = self._labels[entity], self.event_counts
            totals = np.bincount(labels.codes + 1, counts, len(labels.vocabulary) + 1)
            self._event_shares[entity] = (np.roll(totals, -1) + 1) / (counts.sum() + 1)
        return self._event_shares[entity]

    def column(self, entity: str, name: str, items: np.ndarray) -> np.ndarray:
        return self.columns[entity][1][self.rows(entity, items), self._positions[entity, name]]

    @cached_property
    def _positions(self) -> dict[tuple[str, str], int]:
        return {
            (entity, feature.name.removeprefix(f"{entity}_")): position
            for entity, (features, _) in self.columns.items()
            for position, feature in enumerate(features)
        }

    @cached_property
    def category_numbers(self) -> np.ndarray:
        """`label_numbers` by category code; ABSENT gives NaN."""
        return np.append(label_numbers(self.groups["category"].vocabulary.ids), np.float32(np.nan))
