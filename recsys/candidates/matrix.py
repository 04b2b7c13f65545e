"""The rankers' input."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.base.ids import contiguous
from recsys.base.tables import Feature


@dataclass(frozen=True)
class FeatureMatrix:
    features: tuple[Feature, ...]
    values: np.ndarray
    """A contiguous float32 row for each feature, with a column for each candidate."""

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def to_table(self, **first: pa.Array) -> pa.Table:
        """The columns `first`, and then the features, with NaN for missing."""
        fields = [pa.field(name, column.type) for name, column in first.items()]
        fields += [feature.field(pa.float32()) for feature in self.features]
        return pa.table([*first.values(), *self.values], pa.schema(fields))

    @classmethod
    def from_tables(cls, tables: list[pa.Table]) -> Self:
        fields = [field for field in tables[-1].schema if field.metadata]
        values = np.empty((len(fields), sum(map(len, tables))), np.float32)
        for row, field in zip(values, fields, strict=True):
            np.concatenate([contiguous(table[field.name]).to_numpy() for table in tables], out=row)
        return cls(tuple(map(Feature.of, fields)), values)
