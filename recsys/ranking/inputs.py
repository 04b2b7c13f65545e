"""The columns that one ranker reads, and its codes for their categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recsys.base.errors import RecsysError
from recsys.base.kernels import kernel
from recsys.candidates.matrix import FeatureMatrix

_MAX_CATEGORIES = 255
_MIN_ROWS = 50
_PRIOR_ROWS = 200


@dataclass(frozen=True)
class RankerInputs:
    names: list[str]
    categories: dict[str, list[int]]
    """For each category column, the label numbers that have a code, in the order of their codes."""

    @classmethod
    def fit(cls, matrix: FeatureMatrix, labels: np.ndarray, names: Sequence[str]) -> Self:
        """Codes rise with the label rate, so that a numeric split can part good from bad."""
        categories = {}
        for feature, column in zip(matrix.features, matrix.values, strict=True):
            if feature.role == "category" and feature.name in names:
                known = ~np.isnan(column)
                numbers, codes, rows = np.unique(
                    column[known], return_inverse=True, return_counts=True
                )
                rates = (np.bincount(codes, labels[known]) + _PRIOR_ROWS * labels.mean()) / (
                    rows + _PRIOR_ROWS
                )
                common = np.argsort(-rows, kind="stable")[
                    : min(_MAX_CATEGORIES, (rows >= _MIN_ROWS).sum())
                ]
                categories[feature.name] = (
                    numbers[common[rates[common].argsort(kind="stable")]].astype(int).tolist()
                )
        return cls(list(names), categories)

    @property
    def category_positions(self) -> list[int]:
        return [self.names.index(name) for name in self.categories]

    def values(self, matrix: FeatureMatrix) -> np.ndarray:
        """A row for each of `names`. A category without a code is missing."""
        available = matrix.names
        if available == self.names:
            values = matrix.values.copy() if self.categories else matrix.values
        else:
            positions = {name: position for position, name in enumerate(available)}
            if missing := [name for name in self.names if name not in positions]:
                raise RecsysError(
                    f"the ranker needs the feature {missing[0]}, which is gone; train it again"
                )
            values = matrix.values[[positions[name] for name in self.names]]
        for position, numbers, codes in self._lookups:
            _recode(values[position], numbers, codes)
        return values

    @cached_property
    def _lookups(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        arrays = [np.array(numbers, np.float32) for numbers in self.categories.values()]
        return [
            (at, np.sort(own), own.argsort())
            for at, own in zip(self.category_positions, arrays, strict=True)
        ]


@kernel
def _recode(column: np.ndarray, numbers: np.ndarray, codes: np.ndarray) -> None:
    for row, number in enumerate(column):
        low, length = 0, len(numbers)
        while length > 1:
            half = length // 2
            low += half if numbers[low + half] <= number else 0
            length -= half
        column[row] = codes[low] if length and numbers[low] == number else np.nan
