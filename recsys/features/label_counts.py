"""Counts by item and label, such as an item's events by the users' age, as two list columns."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from recsys.base.ids import Ids, Vocabulary
from recsys.base.ragged import find_in_lists, offsets_of
from recsys.base.tables import Column, Feature, list_column, list_parts
from recsys.log.catalogue import count_labels
from recsys.log.events import Coded

LABELS_SUFFIX = "_labels"


def label_count_columns(
    name: str, description: str, items: np.ndarray, labels: Coded, item_count: int
) -> Iterator[Column]:
    """From rows that each have an item code and a label."""
    item, label, counts = count_labels(items, labels.codes, len(labels.vocabulary))
    offsets = offsets_of(np.bincount(item, minlength=item_count))
    yield (
        Feature(name, description, low=1, nulls="any", role="stored"),
        list_column(offsets, counts.astype(np.float32)),
    )
    yield (
        Feature(
            name + LABELS_SUFFIX, f"The labels of `{name}`, ascending", nulls="any", role="label"
        ),
        list_column(offsets, labels.vocabulary.decode(label)),
    )


class LabelCounts:
    def __init__(self, item_features: pa.Table, name: str) -> None:
        self._offsets, labels = list_parts(item_features[name + LABELS_SUFFIX])
        self._vocabulary = Vocabulary.of(labels)
        self._labels = self._vocabulary.codes(labels)
        self._counts = np.append(list_parts(item_features[name])[1], np.float32(np.nan))

    def lookup(self, items: np.ndarray, owners: np.ndarray, owner_labels: Ids) -> np.ndarray:
        """The count of each item under its owner's label; NaN where there is none."""
        if owner_labels.null_count == len(owner_labels):
            return np.full(len(items), np.nan, np.float32)
        wanted = self._vocabulary.codes(owner_labels)[owners]
        return self._counts[find_in_lists(self._offsets, self._labels, items, wanted)]
