"""The stored features of items and their groups, fetched once and indexed by item code."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys.base.ids import Vocabulary
from recsys.features.columns import label_numbers, ranker_columns
from recsys.features.label_counts import LABELS_SUFFIX, LabelCounts
from recsys.log.catalogue import GROUPS
from recsys.log.events import Coded

Fetch = Callable[[str, pa.Array], pa.Table]


class ItemSide:
    def __init__(self, items: Vocabulary, fetch: Fetch) -> None:
        """`fetch(view, keys)` gives one row for each key, without the key column."""
        table = fetch("item_features", items.ids)
        names = table.schema.names
        self.item_features = table
        self.groups = {g: Coded.of(table[f"{g}_id"]) for g in GROUPS if f"{g}_id" in names}
        self.columns = {"item": ranker_columns("item", table)}
        for group, coded in self.groups.items():
            self.columns[group] = ranker_columns(
                group, fetch(f"{group}_features", coded.vocabulary.ids)
            )
        counted = [name for name in names if name + LABELS_SUFFIX in names]
        self.label_counts = {name: LabelCounts(table, name) for name in counted}

    def rows(self, entity: str, items: np.ndarray) -> np.ndarray:
        """For each item, its row in `columns[entity]`. ABSENT is the last row, which is NaN."""
        return items if entity == "item" else self.groups[entity].codes[items]

    def column(self, entity: str, name: str, items: np.ndarray) -> np.ndarray:
        features, values = self.columns[entity]
        position = [feature.name for feature in features].index(f"{entity}_{name}")
        return values[self.rows(entity, items), position]

    @cached_property
    def category_numbers(self) -> np.ndarray:
        """`label_numbers` by category code; ABSENT gives NaN."""
        return np.append(label_numbers(self.groups["category"].vocabulary.ids), np.float32(np.nan))

    @cached_property
    def popular_order(self) -> np.ndarray:
        """All items, by their share of recent events and then by their count."""
        shares, counts = (self.item_features[n].to_numpy() for n in ("recent_share", "event_count"))
        return np.lexsort((-counts, -shares)).astype(np.int32)
