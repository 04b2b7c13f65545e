"""From stored columns to the float32 columns that rankers read."""

import dataclasses
import zlib
from functools import lru_cache

import numpy as np
import pyarrow as pa

from recsys.base.ids import Ids, contiguous
from recsys.base.tables import Feature

_FEW = 16


def ranker_columns(entity: str, table: pa.Table) -> tuple[list[Feature], np.ndarray]:
    """The table's numbers and categories, a row for each of its rows and a last one of NaN."""
    chosen = [
        (position, feature)
        for position, field in enumerate(table.schema)
        if (feature := _as_ranker_column(entity, field.metadata[b"feature"]))
    ]
    values = np.full((len(table) + 1, len(chosen)), np.nan, np.float32)
    for slot, (position, feature) in enumerate(chosen):
        column = table.column(position)
        if column.null_count < len(column):
            values[:-1, slot] = (
                label_numbers(column) if feature.role == "category" else column.to_numpy()
            )
    return [feature for _, feature in chosen], values


@lru_cache(4096)
def _as_ranker_column(entity: str, metadata: bytes) -> Feature | None:
    feature = Feature.parse(metadata)
    if feature.role not in ("number", "category"):
        return None
    return dataclasses.replace(feature, name=f"{entity}_{feature.name}", nulls="any")


def label_numbers(labels: Ids) -> np.ndarray:
    """A number that stands for each label at every cutoff, with no vocabulary to keep in step.

    It is a 24-bit hash, which float32 holds exactly. Null gives NaN.
    """
    if len(labels) <= _FEW:
        return _hashes(labels)
    coded = contiguous(labels).dictionary_encode(null_encoding="encode")
    return _hashes(coded.dictionary)[coded.indices.to_numpy()]


def _hashes(labels: Ids) -> np.ndarray:
    texts = labels.to_pylist()
    return np.array(
        [np.nan if text is None else zlib.crc32(str(text).encode()) & 0xFFFFFF for text in texts],
        np.float32,
    )
